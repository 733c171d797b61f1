"""Matches in the order of a path, with ties by id. Rows in which it is null are left out here.

Summaries bound the values of each slab, and zones those of each chunk. They are visited best bound
first, so the first rows are known as soon as none that is left could beat them. For rows that are
stored nearly in order, such as events by time, that is after one or two chunks.
"""

import heapq
import itertools
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_BITS
from index.columns.results import takes, viewed
from index.filters import Path
from index.format.ids import both
from index.format.slabs import Slab
from index.format.type_codes import type_of
from index.format.version import TableVersion
from index.indexes.slab import SlabIndex
from index.indexes.zones import bounds_of
from index.query.fetch import from_rows, lanes_for, read
from index.query.matcher import Candidates, Matcher
from index.query.ranks import Ranks, ranks_of
from index.values import has_ordinals, ordinals
from index.values.keys import from_ordinals
from index.values.types import is_moment
from persist.bulk import Ints, Mask, span_of, take

Mark = tuple[Any, int]
"""A row's place in the order: its value, as an ordinal or else as key bytes, and its id."""
_MOST_AT_ONCE = 256
_TOP = 2**64 - 1


class Unit(NamedTuple):
    """Some ids of one slab, and bounds on the ordinals of their values."""

    slab: Slab
    ids: range
    low: int
    high: int
    is_whole: bool  # It has yet to be cut into chunks.


class Share(NamedTuple):
    """Some candidates in one slab."""

    slab: SlabIndex
    candidates: Candidates
    among: BitMap

    def matches(self) -> BitMap:
        return self.candidates.confirm(self.among)


def mark_of(version: TableVersion, path: Path, row_id: int) -> Mark | None:
    """Return a stored row's place, or None if its value is null."""
    (batch,) = from_rows(version, np.array([row_id], np.int64), [path])
    ranks = ranks_of(batch.arrays[0])
    return None if ranks.present is not None else _marks(ranks, np.zeros(1, np.intp), batch.ids)[0]


class Walk:
    """The units of a table in the order in which they may hold the next rows after a mark."""

    def __init__(self, matcher: Matcher, path: Path, descending: bool, after: Mark | None) -> None:
        self._matcher, self._path, self._descending, self._after = matcher, path, descending, after
        self._bounded = has_ordinals(path.type)
        self._candidates: dict[int, Candidates] = {}  # By the `id` of a slab.
        self._heap: list[tuple[int, int, int, Unit]] = []
        self._pushes = itertools.count()  # Breaks ties, so that units are never compared.
        matcher.reads = [path]
        for slab in matcher.slabs():
            self._push(Unit(slab, slab.members, *self._summarised(slab), True))

    def __bool__(self) -> bool:
        return bool(self._heap)

    def bound(self) -> Mark | None:
        """Return a place that no row of the units that are left comes before, if one is known."""
        if not self._heap or not self._bounded:
            return None
        value, row_id, _, _ = self._heap[0]
        return (-value, -row_id) if self._descending else (value, row_id)

    def is_beaten_by(self, cutoff: Mark | None) -> bool:
        if cutoff is None or (bound := self.bound()) is None:
            return False
        return cutoff > bound if self._descending else cutoff < bound

    def take(self, count: int, cutoff: Mark | None = None) -> list[Share]:
        """Return the candidates in the next few units that could beat the cutoff."""
        self._open(self._pop(count, cutoff, whole=True))
        spans: dict[int, tuple[Slab, BitMap]] = {}
        for unit in self._pop(count, cutoff, whole=False):
            base = unit.slab.bucket << BUCKET_BITS
            own = spans.setdefault(id(unit.slab), (unit.slab, BitMap()))[1]
            own.add_range(unit.ids.start - base, unit.ids.stop - base)
        found = []
        for slab, own in spans.values():
            candidates = self._candidates[id(slab)]
            if among := both(candidates.possible, own & slab.positions):
                found.append(Share(self._matcher.index_of(slab), candidates, among))
        return found

    def _pop(self, count: int, cutoff: Mark | None, whole: bool) -> list[Unit]:
        """Take the whole slabs, or else the chunks, that are among the first few units."""
        first: list[tuple[int, int, int, Unit]] = []
        while len(first) < count and self and not self.is_beaten_by(cutoff):
            first.append(heapq.heappop(self._heap))
        for item in first:
            if item[-1].is_whole != whole:
                heapq.heappush(self._heap, item)
        return [item[-1] for item in first if item[-1].is_whole == whole]

    def _open(self, units: list[Unit]) -> None:
        """Find the candidates in some slabs, and replace each slab with its chunks of them."""
        matcher = self._matcher
        slabs = sorted((unit.slab for unit in units), key=lambda slab: slab.spans)
        found = {each.bucket: each for each in matcher.candidates_in(slabs)}
        units = [unit for unit in units if unit.slab.bucket in found]
        kept = [u for u in units if found[u.slab.bucket].possible.intersect(u.slab.positions)]
        for unit, chunks in zip(kept, matcher.version.in_waves(self._chunks, kept), strict=True):
            self._candidates[id(unit.slab)] = found[unit.slab.bucket]
            for chunk in chunks:
                self._push(chunk)

    def _chunks(self, unit: Unit) -> list[Unit]:
        lanes = lanes_for(self._matcher.index_of(unit.slab), self._path) if self._bounded else None
        if lanes == []:
            return []
        if lanes is None or len(lanes) > 1 or not self._is_monotone(lanes[0].type):
            return [unit._replace(is_whole=False)]
        head, base = lanes[0].head, unit.slab.bucket << BUCKET_BITS
        stops, *edges = zip(*head.zones, strict=True)
        lows, highs = (self._converted(each, head.type) for each in edges)
        spans = (range(base + a, base + b) for a, b in itertools.pairwise([head.first, *stops]))
        return [Unit(unit.slab, *each, False) for each in zip(spans, lows, highs, strict=True)]

    def _summarised(self, slab: Slab) -> tuple[int, int]:
        path = self._path
        field = self._matcher.version.manifest.by_name.get(path.column)  # It may be gone.
        if field and self._bounded and (bounds := bounds_of(slab, field, path)) is not None:
            kind = type_of(bounds.code)
            if takes(path, kind) and self._is_monotone(kind):
                low, high = self._converted((bounds.low, bounds.high), kind)
                return low, high
        return 0, _TOP

    def _is_monotone(self, kind: pa.DataType) -> bool:
        """Say whether stored values of a type keep their order when the path's view reads them."""
        return has_ordinals(kind) and is_moment(kind) == is_moment(self._path.type)

    def _converted(self, numbers: tuple[int, ...], kind: pa.DataType) -> list[int]:
        if kind == self._path.type:
            return list(numbers)
        values = viewed(from_ordinals(np.array(numbers, np.uint64), kind), self._path)
        converted: list[int] = ordinals(values).tolist()
        return converted

    def _push(self, unit: Unit) -> None:
        # Negating both parts of a mark turns a descending order into an ascending one.
        first, last, best, worst = unit.ids[0], unit.ids[-1], unit.low, unit.high
        if self._descending:
            first, last, best, worst = -last, -first, -worst, -best
        if self._after is not None and self._bounded:
            value, row_id = (-x for x in self._after) if self._descending else self._after
            best = max(best, value + (last <= row_id))
            if best > worst:
                return
        heapq.heappush(self._heap, (best, first, next(self._pushes), unit))


def top(
    matcher: Matcher, path: Path, descending: bool, after: Mark | None, count: int
) -> list[int]:
    """Return the ids of the first matches after a mark."""
    version, walk = matcher.version, Walk(matcher, path, descending, after)
    best: list[Mark] = []
    cutoff: Mark | None = None

    def visit(share: Share) -> list[Mark]:
        matcher.context.check()
        found: list[Mark] = []
        for ids, (values,) in read(share.slab, own, [path]) if (own := share.matches()) else ():
            matcher.context.check()
            found += _first(ranks_of(values), ids, descending, after, cutoff, count)
            found = sorted(found, reverse=descending)[:count]
        return found

    # Each round takes round trips on remote storage, so there the second takes all that it may.
    units, growth = (2, _MOST_AT_ONCE) if version.handle.remote else (1, 3)
    matcher.context.check()
    while walk and not walk.is_beaten_by(cutoff):
        for found in version.in_waves(visit, walk.take(units, cutoff)):
            best = sorted(best + found, reverse=descending)[:count]
            cutoff = best[-1] if len(best) == count else None
        units = min(growth * units, _MOST_AT_ONCE)
    return [row_id for _, row_id in best]


def past(ranks: Ranks, ids: Ints, mark: Mark, descending: bool) -> Mask:
    """Say which rows come after a mark."""
    low = high = mark[0]  # The numbers that stand for the mark's value, if any does.
    if ranks.keys is not None:
        span = span_of(ranks.keys, mark[0], mark[0] + b"\0")
        low, high = span.start, span.stop - 1
    numbers = ranks.numbers
    if descending:
        return np.asarray((numbers < low) | ((numbers <= high) & (ids < mark[1])))
    return np.asarray((numbers > high) | ((numbers >= low) & (ids > mark[1])))


def _first(
    ranks: Ranks, ids: Ints, descending: bool, after: Mark | None, cutoff: Mark | None, count: int
) -> list[Mark]:
    """Return the places of the first few of some rows that lie between two marks."""
    wanted = ranks.present
    if wanted is not None and not wanted.any():
        return []
    for mark, backwards in ((after, descending), (cutoff, not descending)):
        if mark is not None:
            later = past(ranks, ids, mark, backwards)
            wanted = later if wanted is None else wanted & later
    rows = np.arange(len(ids)) if wanted is None else np.flatnonzero(wanted)
    if len(rows) > count:
        numbers = ranks.numbers if wanted is None else ranks.numbers[rows]
        place = len(rows) - count if descending else count - 1
        edge = np.partition(numbers, place)[place]
        better, tied = rows[numbers > edge if descending else numbers < edge], rows[numbers == edge]
        room = count - len(better)
        rows = np.concatenate([better, tied[-room:] if descending else tied[:room]])
    return _marks(ranks, rows, ids)


def _marks(ranks: Ranks, rows: NDArray[np.intp], ids: Ints) -> list[Mark]:
    numbers = ranks.numbers[rows]
    values = numbers.tolist() if ranks.keys is None else take(ranks.keys, numbers).to_pylist()
    return list(zip(values, ids[rows].tolist(), strict=True))
