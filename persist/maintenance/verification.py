"""`verify`: reading every object that a readable version needs, and listing what is wrong."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from persist.batch.cache import Cache
from persist.batch.columns import Columns
from persist.batch.fetch import Fetcher, parts_at_once
from persist.batch.format import Block, damaged
from persist.engine import Engine
from persist.errors import CorruptionError, ExpiredError, InvalidMetaError
from persist.limits import Limits
from persist.log import objects
from persist.log.follower import missing
from persist.log.objects import SNAPSHOTS, Head, entry_key, snapshot_key
from persist.runtime import gather
from persist.state.commands import parts_added
from persist.state.meta import ArrangementMeta, BlobMeta, Part

_LISTED_GAP = 100


def verify(engine: Engine) -> list[str]:
    engine.check_open()
    while True:
        check = _Check(engine)
        with check.noting():
            head = engine.follower.read_head()
            check.run(head)
            # What a `gc` deleted meanwhile is not damage.
            if check.problems and check.overtaken(head):
                continue
        return list(dict.fromkeys(check.problems))


class _Check:
    """One pass over a store. It trusts nothing that the handle has cached."""

    def __init__(self, engine: Engine) -> None:
        self._follower, self._blob = engine.follower, engine.blob
        self._fetcher = Fetcher(
            engine.blob, Cache(16 * 1024 * 1024), missing, engine.runtime.limits
        )
        self._folds: dict[int, bool] = {}
        self._parts: dict[str, tuple[Part, int]] = {}
        self._latest = engine.follower.meta
        self.problems: list[str] = []

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except (CorruptionError, InvalidMetaError, ExpiredError) as problem:
            self.problems.append(str(problem))

    def overtaken(self, head: Head) -> bool:
        known = self._latest
        return (
            self._follower.read_head().floor != head.floor
            or self._follower.refresh().pins != known.pins
        )

    def run(self, head: Head) -> None:
        with self.noting():
            self._latest = self._follower.refresh()
        self._note(self._latest)
        snapshots = self._snapshots(head)
        self._log(head, snapshots)
        width = parts_at_once((part for part, _ in self._parts.values()), self._blob.concurrency)
        self.problems += filter(None, gather(self._problem_in, list(self._parts), width))

    def _problem_in(self, key: str) -> str | None:
        (part, stream_id), limits = self._parts[key], self._follower.limits
        try:
            check_part(self._fetcher, part, self._folds.get(stream_id), limits.group_bytes)
        except CorruptionError as problem:
            return str(problem)
        return None

    def _listed(self, prefix: str, after: str) -> set[int]:
        keys = (key for key, _ in self._blob.list(prefix, after) if not objects.is_leftover(key))
        return {seqno for key in keys if (seqno := objects.seqno_in(key)) is not None}

    def _note(self, meta: BlobMeta) -> None:
        self._note_streams(meta)
        for stream in meta.arrangements:
            self._parts.update((part.key, (part, stream.id)) for part in stream.parts())
            self.problems += _misdescribed(stream)

    def _note_streams(self, meta: BlobMeta) -> None:
        if len(meta.id_mapping) + len(meta.graveyard) > len(self._folds):
            self._folds.update((s.id, s.folds) for s in (*meta.id_mapping, *meta.graveyard))

    def _snapshots(self, head: Head) -> dict[int, int]:
        """Check each snapshot alone, and return a digest of those that are sound."""
        wanted = {head.floor, head.snapshot} | self._listed(SNAPSHOTS, snapshot_key(head.floor))
        wanted.update(seqno for _, seqno in self._latest.pins if seqno < head.floor)
        digests = {}
        while wanted:
            wanted.remove(seqno := max(wanted))
            with self.noting():
                if (snapshot := self._follower.read_snapshot(seqno)) is None:
                    raise missing(snapshot_key(seqno))
                if head.floor < snapshot.previous < seqno:
                    wanted.add(snapshot.previous)
                self._note(snapshot.meta)
                digests[seqno] = _digest(snapshot.meta)
        return digests

    def _log(self, head: Head, snapshots: dict[int, int]) -> None:
        """Replay the log against the snapshots, and go on from the next one after any damage."""
        listed = self._listed(objects.ENTRIES, entry_key(head.floor))
        last = max(listed | {head.snapshot, self._latest.seqno})
        meta: BlobMeta | None = None
        for seqno in _slots_to_read(head.floor, listed, last):
            before, meta = meta if meta and meta.seqno == seqno - 1 else None, None
            with self.noting():
                if before is None and seqno - 1 in snapshots:
                    snapshot = self._follower.read_snapshot(seqno - 1)
                    before = snapshot.meta if snapshot else None
                if (data := self._blob.get(entry_key(seqno))) is None:
                    raise missing(entry_key(seqno))
                entry = objects.decode_entry(seqno, data)
                for command in entry.commands:
                    stream_id = getattr(command, "stream", -1)
                    self._parts.update((p.key, (p, stream_id)) for p in parts_added(command))
                if before is not None:
                    meta = objects.replay(before, entry)
                    self._note_streams(meta)
                    if seqno in snapshots and snapshots[seqno] != _digest(meta):
                        raise CorruptionError(
                            f"the object {snapshot_key(seqno)} differs from the log's state"
                        )
        with self.noting():
            self._latest.validate()


def _slots_to_read(floor: int, listed: set[int], last: int) -> Iterator[int]:
    """Yield the seqnos in `(floor, last]`, but cut long gaps short: a stray name can be huge."""
    for after, seqno in pairwise(sorted({floor, last, *(n for n in listed if n > floor)})):
        yield from range(after + 1, min(seqno, after + 1 + _LISTED_GAP))
        yield seqno


def _misdescribed(stream: ArrangementMeta) -> Iterator[str]:
    """Name the batches whose parts are absent, or hold times that the batch does not span."""
    spans = [(b.keys, b.parts, b.lower, b.upper) for b in stream.trace_batches]
    spans += [((b.key,), b.parts, b.ts_min, b.ts_max + 1) for b in stream.unsealed_batches]
    for keys, parts, lower, upper in spans:
        if len(parts) != len(keys):
            yield f"the state names the batch {', '.join(keys)}, but does not describe it"
        for part in parts:
            if not lower <= part.ts_min <= part.ts_max < upper:
                yield f"the batch {part.key} has times outside its span [{lower}, {upper})"


def _digest(meta: BlobMeta) -> int:
    return zlib.crc32(objects.encode(objects.StoredState(0, meta))[:-4])


def _is_sorted(rows: Columns, folding: bool) -> bool:
    ordered = rows.sorted(folding)
    return bool(
        ordered.keys.equals(rows.keys)
        and ordered.vals.equals(rows.vals)
        and np.array_equal(ordered.times, rows.times)
    )


def check_part(
    fetcher: Fetcher, part: Part, folding: bool | None, group_bytes: int = Limits().group_bytes
) -> None:
    """Raise `CorruptionError` unless a part is whole, sorted and as its metadata says.

    `folding` is None if damage elsewhere hides which of the two orders its stream uses.
    """
    index = fetcher.index(part)
    if fetcher.read(part, part.size, part.size + 1):
        raise damaged(part, f"it is longer than its {part.size} bytes")
    lows, highs = [part.lower, *index.lows], [*index.highs, part.upper]
    number = count = 0
    last: list[Columns] = []
    for blocks in fetcher.stream(part, range(len(lows)), group_bytes):
        for block in blocks:
            if block.key(0) < lows[number] or block.key(block.rows - 1) >= highs[number]:
                raise damaged(part, f"block {number} has keys outside its bounds")
            if (keys := index.listed.get(number)) is not None and keys != [
                block.key(row) for row in range(block.rows) if len(block.val(row))
            ]:
                raise damaged(part, f"its index lists other keys than block {number} has")
            number, count = number + 1, count + block.rows
        rows = Columns.concat([*last, Block.join(part, blocks)])
        if not any(_is_sorted(rows, order) for order in (False, True) if folding in (order, None)):
            raise damaged(part, "its rows are out of order")
        if int(rows.times.min()) < part.ts_min or int(rows.times.max()) > part.ts_max:
            raise damaged(part, "it has times outside its bounds")
        last = [rows[len(rows) - 1 :]]
    if count != part.rows:
        raise damaged(part, f"it has {count} rows, not {part.rows}")
