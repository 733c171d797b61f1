"""What a transaction has read from maps, and whether a later state would give the same.

Values are compared, and not the parts that hold them. So a merge is no change, and neither is a
write that leaves a value as it was.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from persist.batch.latest import DELETED
from persist.batch.map_reader import Item, MapReader
from persist.engine import Engine
from persist.errors import ConflictError, ExpiredError
from persist.state.meta import BlobMeta, Part, arrangement_of, name_of, was_registered

_DIGEST_BYTES = 32


@dataclass(slots=True)
class _Range:
    start: bytes
    stop: bytes


@dataclass(slots=True)
class _Seen:
    """The ranges that were read from one map, and a digest of each value that was in them."""

    ranges: list[_Range] = field(default_factory=list)
    values: dict[bytes, bytes] = field(default_factory=dict)

    def disjoint_ranges(self) -> list[tuple[bytes, bytes]]:
        joined: list[tuple[bytes, bytes]] = []
        for start, stop in sorted((r.start, r.stop) for r in self.ranges if r.start < r.stop):
            if joined and start <= joined[-1][1]:
                joined[-1] = joined[-1][0], max(stop, joined[-1][1])
            else:
                joined.append((start, stop))
        return joined


class Reads:
    """Reads maps at one version, which is the newest at the first read.

    It moves to a later version only if all that it has read is the same there.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._meta: BlobMeta | None = None
        self._seen: dict[int, _Seen] = {}
        self.conflict: ConflictError | None = None  # The last that it has raised.

    def version(self) -> BlobMeta:
        self._meta = self._meta or self._engine.refresh()
        return self._meta

    def value(self, stream_id: int, key: bytes) -> bytes:
        while True:
            try:
                value = self._reader(self.version(), stream_id).value(key) or DELETED
                break
            except ExpiredError:
                self.catch_up()
        seen = self._seen.setdefault(stream_id, _Seen())
        seen.ranges.append(_Range(key, key + b"\0"))
        if value != DELETED:
            seen.values[key] = _digest(value)
        return value

    def items(self, stream_id: int, start: bytes, stop: bytes, reverse: bool) -> Iterator[Item]:
        """Yield the live items of a range. It counts as read only as far as the caller has come."""
        read = _Range(stop, stop) if reverse else _Range(start, start)
        seen = self._seen.setdefault(stream_id, _Seen())
        seen.ranges.append(read)
        while (read.start, read.stop) != (start, stop):
            meta, rest = self.version(), (start, read.start) if reverse else (read.stop, stop)
            try:
                for key, value in self._reader(meta, stream_id).items(*rest, reverse):
                    if value == DELETED:
                        continue
                    read.start, read.stop = (key, stop) if reverse else (start, key + b"\0")
                    seen.values[key] = _digest(value)
                    yield key, value
                    if self._meta is not meta:  # Another read has moved on, so the rest must too.
                        break
                else:
                    read.start, read.stop = start, stop
            except ExpiredError:
                self.catch_up()

    def catch_up(self) -> BlobMeta:
        """Move to the newest version and return it, or raise `ConflictError`."""
        while True:
            meta = self._engine.refresh()
            try:
                self.check(meta)
            except ExpiredError:
                continue
            self._meta = meta
            return meta

    def check(self, meta: BlobMeta) -> None:
        """Raise `ConflictError` if something that was read is different in a later state."""
        # Prevents this race: 1. A transaction reads a key, or finds a range empty. 2. Another
        # changes it. 3. The first commits what it has worked out from the old answer.
        for stream_id, seen in self._seen.items():
            for key in self._changed(stream_id, seen, meta):
                self.conflict = ConflictError(
                    f"{key.decode()!r:.80} in the map {name_of(meta, stream_id)} has changed "
                    "since this transaction read it. Nothing was committed"
                )
                raise self.conflict

    def _changed(self, stream_id: int, seen: _Seen, meta: BlobMeta) -> Iterator[bytes]:
        before = {part.key for part in _parts(self.version(), stream_id)}
        parts = _parts(meta, stream_id)
        # While no part has gone, the new parts hold just the writes that have come since.
        only_added = before <= {part.key for part in parts}
        if only_added and not (parts := [part for part in parts if part.key not in before]):
            return
        unmet = set() if only_added else set(seen.values)
        reader = MapReader(self._engine.fetcher(meta.seqno), parts)
        for key, value in reader.find(seen.disjoint_ranges()):
            unmet.discard(key)
            if _digest(value) != seen.values.get(key, DELETED):
                yield key
        yield from sorted(unmet)

    def _reader(self, meta: BlobMeta, stream_id: int) -> MapReader:
        return MapReader(self._engine.fetcher(meta.seqno), _parts(meta, stream_id))


def _parts(meta: BlobMeta, stream_id: int) -> list[Part]:
    """Return a map's parts. One that is made after the first read was empty at its version."""
    return list(arrangement_of(meta, stream_id).parts()) if was_registered(meta, stream_id) else []


def _digest(value: bytes) -> bytes:
    if len(value) < _DIGEST_BYTES:
        return value
    return hashlib.blake2b(value, digest_size=_DIGEST_BYTES).digest()
