"""Which streams of a store are a table's, and what each is for."""

from typing import Literal, NamedTuple

from index.bitmap.posting import POSTINGS
from persist import BlobMeta, NotFoundError, StreamRegistration
from persist.bulk import (
    RESERVED_PREFIX,
    BulkCodec,
    Columns,
    Destination,
    LatestCodec,
    Part,
    PartWriter,
    binary_array,
)

_MOST_LISTED = 20

Role = Literal[
    "manifest", "summaries", "slabs", "fresh", "postings", "receipts", "files", "history",
    "origins", "consumers", "given",
    "catalog", "rows", "zones", "lanes",  # Only the older formats wrote to these.
]  # fmt: skip


class _TransientCodec(LatestCodec):
    """For a stream that is never merged. Commits drop its old parts."""

    transient = True


LATEST, TRANSIENT = LatestCodec("bitstrata.latest"), _TransientCodec("bitstrata.transient")

# A new table registers its streams in this order.
CODECS: dict[Role, BulkCodec] = {
    "manifest": TRANSIENT,
    "summaries": TRANSIENT,
    "slabs": TRANSIENT,
    "fresh": TRANSIENT,
    "postings": POSTINGS,
    "receipts": LATEST,
    "files": LATEST,
    "history": LATEST,
    "origins": LATEST,
    "consumers": LATEST,
    "given": POSTINGS,
}


class Streams(NamedTuple):
    """One table's streams. Its `id`, that of its first stream, is never used for another table."""

    id: int
    name: str
    by_role: dict[Role, StreamRegistration]


def stream_name(table_id: int, name: str, role: Role) -> str:
    return f"{RESERVED_PREFIX}{name}/{table_id}/{role}"


def tables_in(meta: BlobMeta) -> dict[int, Streams]:
    found: dict[int, Streams] = {}
    for stream in meta.id_mapping:
        if stream.name.startswith(RESERVED_PREFIX):
            name, number, role = stream.name.removeprefix(RESERVED_PREFIX).rsplit("/", 2)
            table = found.setdefault(int(number), Streams(int(number), name, {}))
            table.by_role[role] = stream  # type: ignore[index]
    return found


def table_names(meta: BlobMeta) -> list[str]:
    return sorted(table.name for table in tables_in(meta).values())


def find_table(meta: BlobMeta, name: str) -> Streams | None:
    return next((table for table in tables_in(meta).values() if table.name == name), None)


def require_table(meta: BlobMeta, name: str, when: str = "") -> Streams:
    if (streams := find_table(meta, name)) is None:
        names = table_names(meta)
        listed = ", ".join(map(repr, names[:_MOST_LISTED])) + ", ..." * (len(names) > _MOST_LISTED)
        known = f"The tables are {listed}" if names else "The store has no tables"
        raise NotFoundError(f"there is no table {name!r}{when}. {known}")
    return streams


def sorted_pairs(pairs: dict[bytes, bytes]) -> Columns:
    keys = sorted(pairs)
    return Columns.of(binary_array(keys), binary_array([pairs[key] for key in keys]))


def parts_of_pairs(destination: Destination, pairs: dict[bytes, bytes]) -> list[Part]:
    """Store keys and values as parts for a stream with the codec `LATEST`."""
    writer = PartWriter(destination, LATEST)
    writer.add(sorted_pairs(pairs))
    return writer.finish()
