"""Doing a job: reading its parts, writing merged ones, and returning the command to commit."""

from collections.abc import Sequence

import numpy as np

from persist.batch.columns import Columns
from persist.batch.fetch import Fetcher
from persist.batch.reader import Reader, drained
from persist.batch.writer import PartWriter, Stage, timed
from persist.codecs import BulkCodec, Codec
from persist.compaction.jobs import Job
from persist.runtime import gather, one_ahead
from persist.state.commands import Compact, Spill
from persist.state.meta import Part, TraceBatchMeta

_THREADED_BYTES = 4 * 1024 * 1024  # A larger merge reads on one thread and writes on another.
_PROBES_AT_ONCE = 16


def perform(job: Job, codec: Codec, fetcher: Fetcher, stage: Stage) -> Compact | Spill:
    stream = job.stream
    if job.kind == "spill":
        writer = PartWriter(stage, codec, one_part=True)
        for rows in Reader(fetcher, job.parts, codec, drained(stream)).merged():
            writer.add(rows)
        return Spill(stream.id, job.replaces, tuple(writer.finish()))
    merged = job.kind == "merge"
    parts = tuple(_Merge(job, codec, fetcher, stage).parts() if merged else job.parts)
    keys, size = tuple(part.key for part in parts), sum(part.size for part in parts)
    since, level = stream.since if merged else 0, (size // stage.limits.level_bytes).bit_length()
    batch = TraceBatchMeta(keys, job.lower, job.upper, since, level, size, parts, merged)
    return Compact(stream.id, job.replaces, batch, stream.unlinks)


class _Merge:
    """Merges parts into one sorted run, without rewriting those that it would only copy.

    A large part stays as it is if no other part has a key in its range. The key ranges between such
    parts are the *gaps*, and each gap is merged by itself.
    """

    def __init__(self, job: Job, codec: Codec, fetcher: Fetcher, stage: Stage) -> None:
        self._job, self._codec, self._fetcher, self._stage = job, codec, fetcher, stage
        self._drained = drained(job.stream)
        # Raise no time past the batch's own span, or its rows would look like a newer batch's.
        self._since = min(job.stream.since, job.upper - 1)
        # An earlier merge left these parts consolidated, but a bulk codec may have more to drop.
        earlier = () if isinstance(codec, BulkCodec) else job.stream.trace_batches
        self._consolidated = {key for batch in earlier if batch.merged for key in batch.keys}

    def parts(self) -> list[Part]:
        parts, large_bytes = self._job.parts, self._stage.limits.large_bytes
        large = [part for part in parts if part.size >= large_bytes and self._can_stay(part)]
        touched = gather(self._is_touched, large, _PROBES_AT_ONCE if self._fetcher.remote else 1)
        kept = [part for part, hit in zip(large, touched, strict=True) if not hit]
        names = {part.key for part in kept}
        rest = [part for part in parts if part.key not in names]
        merged, start = [], b""
        for part in sorted(kept, key=lambda part: part.lower):
            merged += [*self._gap(rest, start, part.lower), self._raised(part)]
            start = part.upper
        return merged + self._gap(rest, start, None)

    def _can_stay(self, part: Part) -> bool:
        """Say whether merging a part alone would give the same rows, once `_raised` has run."""
        if part.ts_max >= self._job.upper or part.key in self._drained:
            return False
        if part.tidy:
            return not part.ts_min < self._since < part.ts_max
        # A key may have several rows here, and raising their times could make two of them equal.
        unraised = part.ts_min == part.ts_max or part.ts_min >= self._since
        return unraised and part.key in self._consolidated

    def _raised(self, part: Part) -> Part:
        return timed(part, self._since) if part.ts_max <= self._since else part

    def _is_touched(self, part: Part) -> bool:
        others = (other for other in self._job.parts if other is not part)
        return any(self._has_keys(other, part.lower, part.upper) for other in others)

    def _has_keys(self, part: Part, start: bytes, stop: bytes | None) -> bool:
        """Say whether a part may have a key in `[start, stop)`. False is always certain."""
        if part.upper <= start or (stop is not None and max(start, part.lower) >= stop):
            return False
        if start <= part.lower or stop is None or part.upper <= stop:
            return True
        # Its first key is before the range and its last one after, so only its blocks can tell.
        numbers = self._fetcher.index(part).span(start, stop)
        return len(numbers) > 2 or any(
            self._fetcher.block(part, number).span(start, stop) for number in numbers
        )

    def _gap(self, parts: Sequence[Part], start: bytes, stop: bytes | None) -> list[Part]:
        """Return parts with the merged rows of the keys in `[start, stop)`."""
        parts = [part for part in parts if self._has_keys(part, start, stop)]
        within = all(start <= part.lower and (stop is None or part.upper <= stop) for part in parts)
        if len(parts) <= 1 and within and all(map(self._can_stay, parts)):
            return [self._raised(part) for part in parts]
        size = sum(part.size for part in parts)
        writer = PartWriter(self._stage, self._codec, part_bytes=self._part_bytes(size))
        reader = Reader(self._fetcher, parts, self._codec, self._drained)
        pieces = reader.merged(start, stop, self._since)
        for rows in one_ahead(pieces) if size > _THREADED_BYTES else pieces:
            sealed = rows.where(rows.times < np.uint64(self._job.upper))
            writer.add(self._settled(sealed) if self._job.lower == 0 else sealed)
        return writer.finish()

    def _part_bytes(self, size: int) -> int:
        """Return where to cut about `size` bytes into equal parts, so that no sliver is left."""
        limits = self._stage.limits
        wanted = limits.part_size(sum(part.size for part in self._job.stream.parts()))
        share = max(wanted, size // max(1, size // wanted))
        return min(limits.part_bytes, share + share // 16)

    def _settled(self, rows: Columns) -> Columns:
        """Let the codec drop deletions and the like, since no batch is older than this one."""
        codec = self._codec
        if not isinstance(codec, BulkCodec) or (rows.times > np.uint64(self._since)).any():
            return rows
        if (vals := codec.settle(rows.vals)) is rows.vals:
            return rows
        # As bytes, because `to_numpy` would import pandas.
        valid = vals.is_valid().cast("uint8")
        kept = np.frombuffer(valid.buffers()[1], np.bool_, len(valid), valid.offset)
        return Columns(rows.keys, vals, rows.times, rows.diffs).where(kept)
