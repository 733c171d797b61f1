"""Reading what format 2 recorded of loaded files: under each one's name, its size and edition.

Such a record becomes one of format 3 whose edition stands in for the digest of its bytes.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from index.format.file_records import FileRecord, described, edition_of, name_hash, pairs_of
from index.format.version import TableVersion
from index.input.origins.listing import FileRef
from index.input.origins.names import unpacked_name

_FIRST_KEY = b"\4"  # A name sorts after every key of format 3.
_EDITION_BYTES = 8


def has_old_records(version: TableVersion) -> bool:
    return any(True for _ in _old_pairs(version))


def old_keys(names: Iterable[str]) -> dict[bytes, str]:
    return {name.encode(errors="surrogateescape"): name for name in names}


def converted(key: bytes, value: bytes) -> FileRecord:
    name = key.decode(errors="surrogateescape")
    size, _, written = value.decode().partition(" ")
    edition = edition_of(FileRef(name, int(size), written))
    record = FileRecord(name_hash(name), edition, 0, digest=edition)
    if not name.startswith("s3://"):
        record = replace(record, time=int(written) // 1000, inode=0)
    # The size of a compressed file says nothing of its plain bytes.
    return replace(described(record, name), length=int(size) * (unpacked_name(name) == name))


def is_converted(record: FileRecord) -> bool:
    """Whether nothing is known of the file's bytes but their number."""
    return len(record.digest) == _EDITION_BYTES


def converting_pairs(version: TableVersion) -> dict[bytes, bytes]:
    """Return the writes that replace the old records, which hold names, by ones of hashes."""
    old = dict(_old_pairs(version))
    return dict.fromkeys(old, b"") | pairs_of(converted(*pair) for pair in old.items())


def _old_pairs(version: TableVersion) -> Iterator[tuple[bytes, bytes]]:
    found = version.reader("files").values(_FIRST_KEY, None)
    return ((key, bytes(values[-1])) for key, values in found if values[-1])
