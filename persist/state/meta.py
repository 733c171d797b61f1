"""The state of a store at one seqno, and the rules that every such state keeps."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Annotated, NoReturn, TypeVar

from msgspec import Meta, Struct

from persist.errors import DestroyedError, ExpiredError, InvalidMetaError

MAX_TIME = 2**64 - 1
_WRITER_ID_BYTES = 8

# Decoding checks these constraints, so a damaged number or key is refused before it is used.
Unsigned = Annotated[int, Meta(ge=0)]
_Offset = Annotated[int, Meta(ge=0, le=2**40)]
_PartKey = Annotated[str, Meta(pattern=r"\A[a-z]+/[0-9a-f-]{1,64}\Z")]

_T = TypeVar("_T")
_by_id = attrgetter("id")


class Part(Struct, frozen=True, omit_defaults=True):
    """One immutable, sorted object of a batch: where it is and what bounds its rows."""

    key: _PartKey
    size: _Offset
    index_offset: _Offset
    index_checksum: Unsigned  # The index holds the blocks' checksums, so this covers every byte.
    rows: Unsigned
    lower: bytes  # At or below every key.
    upper: bytes  # Above every key.
    ts_min: Unsigned  # When these two are equal they are the rows' time, whatever the object says.
    ts_max: Unsigned
    staged: Unsigned = 0  # The seqno that its writer had last seen.
    tidy: bool = False  # Merging it alone would change nothing but times.
    inline: bytes | None = None


class StreamRegistration(Struct, frozen=True, omit_defaults=True):
    """A stream's name, id and codecs. `folds` says that the value codec has a `merge`."""

    name: str
    id: Unsigned
    key_codec_name: str
    val_codec_name: str
    folds: bool = False


class UnsealedBatchMeta(Struct, frozen=True, omit_defaults=True):
    """Rows written by the entries `(seqno_lower, seqno_upper]`, and not yet in the trace."""

    key: str
    seqno_lower: Unsigned
    seqno_upper: Unsigned
    ts_min: Unsigned
    ts_max: Unsigned
    size_bytes: Unsigned
    parts: tuple[Part, ...] = ()  # Exactly one part, which `key` names.


class TraceBatchMeta(Struct, frozen=True, omit_defaults=True):
    """Every row with a time in `[lower, upper)`."""

    keys: tuple[str, ...]
    lower: Unsigned
    upper: Unsigned
    since: Unsigned
    level: Unsigned
    size_bytes: Unsigned
    parts: tuple[Part, ...] = ()  # Those that `keys` name, in write order. They may overlap.
    merged: bool = False  # False if its parts were moved here as they were written.


class ClaimMeta(Struct, frozen=True):
    """A writer's notice that it is merging the batches of the entries `(after, through]`.

    If `after` is 0, that includes the trace. Others respect it until the stamp `until`.
    """

    writer: bytes
    after: Unsigned
    through: Unsigned
    until: Unsigned


class ArrangementMeta(Struct, frozen=True, omit_defaults=True):
    """A stream's frontiers and batches."""

    id: Unsigned
    seal: Unsigned = 0
    since: Unsigned = 0
    unsealed_ts_lower: Unsigned = 0
    unsealed_batches: tuple[UnsealedBatchMeta, ...] = ()
    trace_batches: tuple[TraceBatchMeta, ...] = ()
    claims: tuple[ClaimMeta, ...] = ()  # Hints for upkeep. No answer depends on them.
    unlinks: Unsigned = 0  # How many `Unlink` commands have dropped parts.

    @property
    def trace_upper(self) -> int:
        """The time below which the trace holds every row."""
        return self.trace_batches[-1].upper if self.trace_batches else 0

    def parts(self) -> Iterator[Part]:
        """Yield the parts of every batch, oldest first."""
        for traced in self.trace_batches:
            yield from traced.parts
        for unsealed in self.unsealed_batches:
            yield from unsealed.parts


# `dict=True` lets keys.py attach its record to a state. That record is neither compared nor stored.
class BlobMeta(Struct, frozen=True, omit_defaults=True, dict=True):
    """The whole state of a store after the first `seqno` entries of its log."""

    seqno: Unsigned = 0
    id_mapping: tuple[StreamRegistration, ...] = ()
    graveyard: tuple[StreamRegistration, ...] = ()
    arrangements: tuple[ArrangementMeta, ...] = ()
    floor: Unsigned = 0  # The oldest readable seqno, pins aside. The head's floor follows it.
    pins: tuple[tuple[str, Unsigned], ...] = ()
    stamp: Unsigned = 0  # Of entry `seqno`, in microseconds since 1970 UTC. It never goes back.
    commit_id: bytes = b""  # Of entry `seqno`.
    writers: tuple[tuple[bytes, int], ...] = ()  # Recent writers' last commit id and seqno.
    forgotten: Unsigned = 0  # Writers whose last commit is above this are all in `writers`.

    def next_stream_id(self) -> int:
        """Return the id that the next registration takes."""
        return max(map(_by_id, (*self.id_mapping, *self.graveyard)), default=-1) + 1

    def validate(self) -> None:
        """Raise `InvalidMetaError`, naming the rule and the offender, if a rule is broken."""
        _check_registrations(self)
        check_batch_keys(self.arrangements)
        for arrangement in self.arrangements:
            check_spans(arrangement, self.seqno)
        _check_history(self)


def writer_of(commit_id: bytes) -> bytes:
    return commit_id[:_WRITER_ID_BYTES]


def find_stream(meta: BlobMeta, name: str) -> StreamRegistration | None:
    """Return the live stream of this name, if there is one."""
    return next((stream for stream in meta.id_mapping if stream.name == name), None)


def was_registered(meta: BlobMeta, stream_id: int) -> bool:
    """Say whether a stream had been made by this state, even if it has been destroyed since."""
    return stream_id < len(meta.id_mapping) + len(meta.graveyard)  # Ids are given out in order.


def position_of(meta: BlobMeta, stream_id: int) -> int:
    """Return where a live stream is in `meta.arrangements`."""
    return _position(meta, meta.arrangements, stream_id)


def registration_of(meta: BlobMeta, stream_id: int) -> StreamRegistration:
    """Return a live stream's name and codecs."""
    return meta.id_mapping[_position(meta, meta.id_mapping, stream_id)]


def _position(
    meta: BlobMeta, streams: Sequence[ArrangementMeta | StreamRegistration], stream_id: int
) -> int:
    at = bisect_left(streams, stream_id, key=_by_id)
    if at < len(streams) and streams[at].id == stream_id:
        return at
    # `apply` keeps them in id order, but no rule says that a valid state must be.
    for at, stream in enumerate(streams):
        if stream.id == stream_id:
            return at
    raise DestroyedError(f"stream {name_of(meta, stream_id)} does not exist any more")


def arrangement_of(meta: BlobMeta, stream_id: int) -> ArrangementMeta:
    """Return a live stream's arrangement."""
    return meta.arrangements[position_of(meta, stream_id)]


def name_of(meta: BlobMeta, stream_id: int) -> str:
    """Name a stream for a message."""
    names = (s.name for s in (*meta.id_mapping, *meta.graveyard) if s.id == stream_id)
    return repr(next(names, stream_id))


def parts_of(meta: BlobMeta) -> Iterator[Part]:
    """Yield every part that a state names."""
    for arrangement in meta.arrangements:
        yield from arrangement.parts()


def check_retained(latest: BlobMeta, seqno: int) -> None:
    """Raise `ExpiredError` if `gc` has given a version up."""
    if seqno < latest.floor and all(seqno != pinned for _, pinned in latest.pins):
        raise ExpiredError(
            f"version {seqno} has expired: gc has raised the floor to {latest.floor}"
        )


def _broken(rule: int, problem: str) -> NoReturn:
    raise InvalidMetaError(f"rule {rule}: {problem}")


def _first_repeat(values: Iterable[_T]) -> _T | None:
    seen = set()
    for value in values:
        if value in seen:
            return value
        seen.add(value)
    return None


def _check_registrations(meta: BlobMeta) -> None:
    streams = (*meta.id_mapping, *meta.graveyard)
    if (name := _first_repeat(stream.name for stream in streams)) is not None:
        _broken(1, f"the stream name {name!r} is a duplicate")
    if (repeated := _first_repeat(map(_by_id, streams))) is not None:
        _broken(1, f"the stream id {repeated} is a duplicate")
    if len(streams) != meta.next_stream_id() or any(stream.id < 0 for stream in streams):
        _broken(2, f"{len(streams)} streams are known, but the next id is {meta.next_stream_id()}")
    if (repeated := _first_repeat(map(_by_id, meta.arrangements))) is not None:
        _broken(3, f"stream {name_of(meta, repeated)} (id {repeated}) has two arrangements")
    live, arranged = set(map(_by_id, meta.id_mapping)), set(map(_by_id, meta.arrangements))
    for stream_id in live - arranged:
        _broken(3, f"stream {name_of(meta, stream_id)} (id {stream_id}) has no arrangement")
    for stream_id in arranged - live:
        _broken(3, f"id {stream_id} has an arrangement, but is not a live stream")


def check_batch_keys(arrangements: Iterable[ArrangementMeta]) -> None:
    """Check that no part's key appears twice in these streams."""
    keys: list[str] = []
    for arrangement in arrangements:
        named: list[tuple[tuple[str, ...], tuple[Part, ...]]]
        named = [((batch.key,), batch.parts) for batch in arrangement.unsealed_batches]
        named += [(tuple(batch.keys), batch.parts) for batch in arrangement.trace_batches]
        for batch_keys, parts in named:
            if parts and batch_keys != tuple([part.key for part in parts]):
                _broken(4, f"the batch {batch_keys} describes the parts of another")
            keys += batch_keys
    if (key := _first_repeat(keys)) is not None:
        _broken(4, f"the batch key {key!r} appears twice")


def check_spans(arrangement: ArrangementMeta, seqno: int) -> None:
    """Check the rules on the seqnos and times that one stream's batches span."""
    check_unsealed(arrangement.id, arrangement.unsealed_batches, seqno)
    if arrangement.unsealed_ts_lower > arrangement.trace_upper:
        _broken(
            6,
            f"stream {arrangement.id}: unsealed_ts_lower {arrangement.unsealed_ts_lower} is past "
            f"the trace's upper {arrangement.trace_upper}",
        )
    _check_trace(arrangement)


def check_unsealed(stream_id: int, batches: Iterable[UnsealedBatchMeta], seqno: int) -> None:
    """Check that neighbouring unsealed batches are in the order of their entries."""
    lower, upper = 0, 0
    for batch in batches:
        span = (batch.seqno_lower, batch.seqno_upper)
        if span[0] >= span[1]:
            problem = f"has the empty span {span}"
        elif span[0] < upper and not (span == (lower, upper) and upper - lower == 1):
            problem = "overlaps or is out of order"
        elif span[1] > seqno:
            problem = f"ends past seqno {seqno}"
        else:
            lower, upper = span
            continue
        _broken(5, f"stream {stream_id}: the unsealed batch {batch.key!r} {problem}")


def _check_trace(arrangement: ArrangementMeta) -> None:
    def broken(batch: TraceBatchMeta, problem: str) -> NoReturn:
        span = f"[{batch.lower}, {batch.upper})"
        _broken(7, f"stream {arrangement.id}: the trace batch {span} {batch.keys} {problem}")

    for batch in arrangement.trace_batches:
        if batch.lower >= batch.upper:
            broken(batch, "has an empty span")
        if batch.upper > arrangement.seal:
            broken(batch, f"ends past the seal {arrangement.seal}")
        if batch.since > arrangement.since:
            broken(batch, f"has since {batch.since}, past the stream's {arrangement.since}")
    for older, newer in pairwise(arrangement.trace_batches):
        if older.upper != newer.lower:
            broken(newer, f"is not contiguous with the one before, which ends at {older.upper}")
        if older.level < newer.level:
            broken(newer, f"has level {newer.level}, above the {older.level} before it")


def _check_history(meta: BlobMeta) -> None:
    if meta.floor > meta.seqno:
        _broken(8, f"the floor {meta.floor} is past seqno {meta.seqno}")
    if (name := _first_repeat(name for name, _ in meta.pins)) is not None:
        _broken(8, f"the pin name {name!r} is a duplicate")
    for name, seqno in meta.pins:
        if seqno > meta.seqno:
            _broken(8, f"the pin {name!r} is past seqno {meta.seqno}")
