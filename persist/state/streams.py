"""What the commands that change one stream do to its frontiers and batches."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import attrgetter

from msgspec.structs import replace

from persist.errors import ConflictError, ExpiredError, InvalidMetaError, RejectedError
from persist.state import commands as c
from persist.state.meta import (
    MAX_TIME,
    ArrangementMeta,
    BlobMeta,
    ClaimMeta,
    Part,
    TraceBatchMeta,
    UnsealedBatchMeta,
    check_batch_keys,
    check_retained,
    check_spans,
    check_unsealed,
    name_of,
    writer_of,
)

# `write` and `unlink` take a run of commands, so that thousands of them copy a stream only once.
# They return the stream, and those of the commands that changed it.
Applied = tuple[ArrangementMeta, Sequence[c.Command]]

_lower = attrgetter("lower")


def _check_staged(meta: BlobMeta, parts: Iterable[Part]) -> None:
    # Prevents this race: 1. A writer uploads a part. 2. `gc` finds it in no state, and deletes it.
    # 3. The writer commits it.
    for part in parts:
        if part.inline is None and part.staged < meta.floor:
            raise ExpiredError(
                f"gc raised the floor to {meta.floor} while data staged at version {part.staged} "
                "was still uncommitted. Nothing was committed: write it again"
            )


def _unsealed(part: Part, lower: int, upper: int) -> UnsealedBatchMeta:
    return UnsealedBatchMeta(part.key, lower, upper, part.ts_min, part.ts_max, part.size, (part,))


def write(meta: BlobMeta, stream: ArrangementMeta, commands: Sequence[c.Write]) -> Applied:
    parts = [command.part for command in commands]
    for part in parts:
        if part.ts_min < stream.seal:
            raise RejectedError(
                f"stream {name_of(meta, stream.id)} is sealed at {stream.seal}, "
                f"so it takes no write at time {part.ts_min}"
            )
    _check_staged(meta, parts)
    added = tuple([_unsealed(part, meta.seqno - 1, meta.seqno) for part in parts])
    check_unsealed(stream.id, stream.unsealed_batches[-1:] + added, meta.seqno)
    return replace(stream, unsealed_batches=stream.unsealed_batches + added), commands


def check_expected(meta: BlobMeta, command: c.Seal, actual: int) -> None:
    """Raise `ConflictError` if a command expects another seal than the `actual` one."""
    if command.expect not in (None, actual):
        raise ConflictError(
            f"stream {name_of(meta, command.stream)} is sealed at {actual}, "
            f"not at the expected {command.expect}",
            actual,
        )


def seal(meta: BlobMeta, stream: ArrangementMeta, command: c.Seal) -> ArrangementMeta:
    check_expected(meta, command, stream.seal)
    if command.time < stream.seal:
        raise RejectedError(
            f"the seal of stream {name_of(meta, stream.id)} cannot go back "
            f"from {stream.seal} to {command.time}"
        )
    return stream if command.time == stream.seal else replace(stream, seal=command.time)


def allow_compaction(
    meta: BlobMeta, stream: ArrangementMeta, command: c.AllowCompaction
) -> ArrangementMeta:
    since = command.since
    if not stream.since <= since <= stream.seal:
        raise RejectedError(
            f"since of stream {name_of(meta, stream.id)} can neither go back from {stream.since} "
            f"nor pass the seal {stream.seal}, so it cannot be {since}"
        )
    return stream if since == stream.since else replace(stream, since=since)


def _checked(meta: BlobMeta, stream: ArrangementMeta) -> ArrangementMeta:
    check_batch_keys((stream,))
    check_spans(stream, meta.seqno)
    return stream


def _claims_outside(stream: ArrangementMeta, after: int, through: int) -> tuple[ClaimMeta, ...]:
    return tuple(held for held in stream.claims if held.through <= after or held.after >= through)


def claim(meta: BlobMeta, stream: ArrangementMeta, command: c.Claim) -> ArrangementMeta:
    if not command.after < command.through <= meta.seqno:
        raise RejectedError(f"there are no entries ({command.after}, {command.through}] to claim")
    others = _claims_outside(stream, command.after, command.through)
    own = ClaimMeta(writer_of(meta.commit_id), command.after, command.through, command.until)
    return replace(stream, claims=(*others, own))


def _overtaken(meta: BlobMeta, stream: ArrangementMeta) -> RejectedError:
    return RejectedError(f"another writer compacted stream {name_of(meta, stream.id)} first")


def spill(meta: BlobMeta, stream: ArrangementMeta, command: c.Spill) -> ArrangementMeta:
    if not command.replaces:
        raise RejectedError(f"a spill of stream {name_of(meta, stream.id)} must replace something")
    batches = stream.unsealed_batches
    keys = tuple(batch.key for batch in batches)
    start = keys.index(command.replaces[0]) if command.replaces[0] in keys else 0
    stop = start + len(command.replaces)
    if keys[start:stop] != command.replaces:
        raise _overtaken(meta, stream)
    _check_staged(meta, command.parts)
    span = batches[start].seqno_lower, batches[stop - 1].seqno_upper
    # A drain may have landed since the merge, and then the trace can hold all that is left.
    merged = [_unsealed(p, *span) for p in command.parts if p.ts_max >= stream.trace_upper]
    unsealed = (*batches[:start], *merged, *batches[stop:])
    claims = _claims_outside(stream, *span)
    return _checked(meta, replace(stream, unsealed_batches=unsealed, claims=claims))


def compact(meta: BlobMeta, stream: ArrangementMeta, command: c.Compact) -> ArrangementMeta:
    batch, trace = command.batch, stream.trace_batches
    if len(batch.parts) != len(batch.keys):
        raise InvalidMetaError(f"rule 4: the batch {batch.keys} does not describe its parts")
    # Prevents this race: 1. A drain reads an unsealed part, which `replaces` does not name. 2. That
    # part is unlinked. 3. The drain puts its rows into the trace.
    if command.unlinks != stream.unlinks:
        raise RejectedError(f"parts of stream {name_of(meta, stream.id)} were unlinked meanwhile")
    older = [other for other in trace if other.upper <= batch.lower]
    newer = [other for other in trace if other.lower >= batch.upper]
    replaced = trace[len(older) : len(trace) - len(newer)]
    if (
        batch.lower != (older[-1].upper if older else 0)
        or (replaced and replaced[-1].upper > batch.upper)
        or command.replaces != tuple(key for other in replaced for key in other.keys)
    ):
        raise _overtaken(meta, stream)

    upper = max(batch.upper, stream.trace_upper)
    unsealed = tuple(other for other in stream.unsealed_batches if other.ts_max >= upper)
    # A part that the state names already is safe from `gc`, however long ago it was staged.
    known = {part.key for part in stream.parts()}
    _check_staged(meta, (part for part in batch.parts if part.key not in known))

    batch = replace(batch, level=max([batch.level, *(other.level for other in newer)]))
    older = [replace(other, level=max(other.level, batch.level)) for other in older]
    drained = (other.seqno_upper for other in stream.unsealed_batches if other.ts_max < upper)
    after = replace(
        stream,
        trace_batches=(*older, batch, *newer),
        unsealed_batches=unsealed,
        unsealed_ts_lower=min([upper, *(other.ts_min for other in unsealed)]),
        claims=_claims_outside(stream, 0, max(drained, default=1)),
    )
    return _checked(meta, after)


def unlink(meta: BlobMeta, stream: ArrangementMeta, commands: Sequence[c.Unlink]) -> Applied:
    parts = sorted(stream.parts(), key=_lower)
    reach = list(accumulate([part.upper for part in parts], max))  # Of the parts up to each one.
    gone: set[str] = set()
    effective = []
    for command in commands:
        last = len(parts) if command.stop is None else bisect_left(parts, command.stop, key=_lower)
        near = parts[bisect_right(reach, command.start) : last]
        met = [part for part in near if part.upper > command.start and part.key not in gone]
        _check_whole(meta, command, met)
        if met:
            gone.update(part.key for part in met)
            effective.append(command)
    if not effective:
        return stream, ()
    return replace(
        stream,
        unsealed_batches=tuple([b for b in stream.unsealed_batches if b.key not in gone]),
        trace_batches=tuple(_without(batch, gone) for batch in stream.trace_batches),
        claims=(),
        unlinks=stream.unlinks + len(effective),
    ), effective


def _check_whole(meta: BlobMeta, command: c.Unlink, parts: Iterable[Part]) -> None:
    start, stop = command.start, command.stop
    if stop is not None and stop <= start:
        raise RejectedError(f"there are no keys in [{start!r}, {stop!r}) to unlink")
    for part in parts:
        if part.lower < start or (stop is not None and part.upper > stop):
            raise RejectedError(
                f"cannot unlink [{start!r}, {stop!r}) from stream {name_of(meta, command.stream)}: "
                f"the part {part.key} may have keys both inside and outside it"
            )


def _without(batch: TraceBatchMeta, gone: set[str]) -> TraceBatchMeta:
    if gone.isdisjoint(batch.keys):
        return batch
    parts = tuple([part for part in batch.parts if part.key not in gone])
    keys, size = tuple([part.key for part in parts]), sum([part.size for part in parts])
    return replace(batch, keys=keys, size_bytes=size, parts=parts)


def restore(meta: BlobMeta, stream: ArrangementMeta, command: c.Restore) -> ArrangementMeta:
    if command.seqno > meta.seqno:
        raise RejectedError(f"cannot restore version {command.seqno}, which does not exist yet")
    # Prevents this race: 1. A writer reads an old version. 2. `gc` raises the floor past it, and
    # starts to delete its parts. 3. The writer puts those parts back into the state.
    check_retained(meta, command.seqno)
    time = stream.seal
    if time == MAX_TIME:
        raise RejectedError(f"stream {name_of(meta, stream.id)} is sealed at the last time")
    parts = tuple(replace(part, ts_min=time, ts_max=time) for part in command.parts)
    keys, size = tuple(part.key for part in parts), sum(part.size for part in parts)
    # The batch ends past the old seal. A merge that was prepared earlier would have to cut it in
    # two, so `compact` refuses every such merge.
    batch = TraceBatchMeta(keys, 0, time + 1, time + 1, 0, size, parts)
    return _checked(meta, ArrangementMeta(stream.id, time + 1, time + 1, time + 1, (), (batch,)))
