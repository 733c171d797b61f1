"""A table's history: what each commit did, as it is stored and as it is shown."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice

import msgspec

from index.format.legacy.commits import old_commits
from index.format.version import TableVersion
from persist import ExpiredError

COMMITS, FILE_LISTS = b"c", b"f"  # What the keys of the history stream start with.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Commit:
    """One change to a table.

    Attributes:
        version: The version that it made.
        time: When it was committed, in UTC, by its writer's clock.
        action: The method that made it, such as `create`, `append`, `delete` or `rename_column`.
        added: How many rows it added.
        deleted: How many rows it deleted.
        files: The files that it loaded.
        detail: What else there is to say, such as the column that it changed. It may be empty.
    """

    version: int
    time: datetime
    action: str
    added: int
    deleted: int
    files: list[str]
    detail: str


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """A commit as stored. It holds no value of any row, since those must be erasable."""

    action: str
    added: int = 0
    deleted: int = 0
    files: bytes = b""  # The key of the list of the files that it loaded, which is stored apart.
    detail: str = ""
    stamp: int = 0


def record_key(seqno: int, edits: int) -> bytes:
    """Commits of several threads may share a seqno, so the count of edits tells them apart."""
    return COMMITS + seqno.to_bytes(8) + edits.to_bytes(8)


def records(version: TableVersion, reverse: bool = False) -> Iterator[tuple[bytes, int, Record]]:
    """Yield each stored record, with its key and its seqno."""
    for key, values in version.reader("history").values(COMMITS, COMMITS + b"\xff", reverse):
        if values[-1]:
            yield key, int.from_bytes(key[1:9]), msgspec.msgpack.decode(values[-1], type=Record)


def file_lists(version: TableVersion) -> list[bytes]:
    """Return the keys of the lists of files."""
    found = version.reader("history").values(FILE_LISTS, FILE_LISTS + b"\xff")
    return [key for key, values in found if values[-1]]


def read_history(version: TableVersion, limit: int | None) -> list[Commit]:
    """Return the newest commits that `gc` has not passed."""
    return list(islice(_commits(version), limit and min(limit, sys.maxsize)))


def _commits(version: TableVersion) -> Iterator[Commit]:
    floor, older = min(version.handle.last_seen().floor, version.meta.seqno), version
    for _, seqno, record in records(version, reverse=True):
        if seqno < floor:
            return
        if (files := _files(older, record)) is None:
            # `compact` has removed the list. The commit's own version has it, and the earlier ones.
            try:
                older = version.at(version.handle.at(seqno).current())
                files = _files(older, record) or []
            except ExpiredError:
                return
        time = time_of(record.stamp)
        yield Commit(seqno, time, record.action, record.added, record.deleted, files, record.detail)
    if (old := version.manifest.format1) is not None:
        with suppress(ExpiredError):  # A pin outlives the entries that led to it.
            last = min(old.last_version, version.meta.seqno)
            for entry, action, added, deleted in old_commits(version, floor, last):
                time = time_of(entry.advance.stamp)
                yield Commit(entry.seqno, time, action, added, deleted, [], "")


def encode_names(names: list[str]) -> bytes:
    return msgspec.msgpack.encode([name.encode(errors="surrogateescape") for name in names])


def _files(version: TableVersion, record: Record) -> list[str] | None:
    if not record.files:
        return []
    for _, values in version.reader("history").values(record.files, record.files + b"\0"):
        if values[-1]:
            names = msgspec.msgpack.decode(values[-1])
            return [name.decode(errors="surrogateescape") for name in names]
    return None


def time_of(stamp: int) -> datetime:
    """Return a log entry's stamp, which is in microseconds since 1970, as a time in UTC."""
    return _EPOCH + timedelta(microseconds=stamp)
