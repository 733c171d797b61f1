"""Matches in the order of a column, with ties by id. Rows in which it is null are left out here.

Zones bound the values of each chunk. Chunks are visited best bound first, so the first rows are
known as soon as no chunk that is left could beat them. For rows that are stored nearly in order,
such as events by time, that is after one or two chunks.
"""

import heapq
import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_BITS
from index.filters import Path
from index.format import ranges
from index.format.ids import CHUNK_BITS, CHUNKS_PER_BUCKET, SEGMENT_BITS, in_bucket
from index.format.manifest import Index, Variant
from index.format.ranges import Ranges
from index.format.threads import on_threads_if_remote
from index.format.version import TableVersion
from index.indexes import zones
from index.query.fetch import from_rows, read
from index.query.matcher import Candidates, Matcher
from index.query.prefetch import part_index_loaders, together
from index.query.ranks import Ranks, ranks_of
from index.scan import ScanDirection
from index.values import has_ordinals
from persist.bulk import Ints, Mask, span_of, take

Mark = tuple[Any, int]
"""A row's place in the order: its value, as an ordinal or else as key bytes, and its id."""

_MOST_AT_ONCE = 64
_TOP = 2**64 - 1


class Unit(NamedTuple):
    """Some ids of one chunk, and bounds on the ordinals of their values."""

    ids: Ranges
    low: int
    high: int


def mark_of(version: TableVersion, path: Path, row_id: int) -> Mark | None:
    """Return a stored row's place, or None if its value is null."""
    (batch,) = from_rows(version, np.array([row_id], np.int64), [path])
    ranks = ranks_of(batch.arrays[0])
    return None if ranks.present is not None else _marks(ranks, np.zeros(1, np.intp), batch.ids)[0]


class Walk:
    """The units of a table in the order in which they may hold the next rows after a mark."""

    def __init__(self, matcher: Matcher, path: Path, descending: bool, after: Mark | None) -> None:
        self._matcher, self._descending, self._after = matcher, descending, after
        self._bounded = has_ordinals(path.type)
        self._candidates: dict[int, Candidates | None] = {}
        self._heap: list[tuple[int, int, int, Unit | int]] = []
        self._pushes = itertools.count()  # Breaks ties, so that items are never compared.
        self._units = _Units(matcher.version, path)
        for bucket, whole in self._units.by_bucket():
            self._push(whole, bucket)

    def bound(self) -> Mark | None:
        """Return a place that no row of the units that are left comes before, if one is known."""
        self._expand()
        if not self._heap or not self._bounded:
            return None
        value, row_id, _, _ = self._heap[0]
        return (-value, -row_id) if self._descending else (value, row_id)

    def __bool__(self) -> bool:
        self._expand()
        return bool(self._heap)

    def take(self, count: int, cutoff: Mark | None = None) -> list[tuple[Candidates, BitMap]]:
        """Return, by bucket, the candidates in the next few units that could beat the cutoff."""
        chosen: list[Unit] = []
        while len(chosen) < count and self and not self.is_beaten_by(cutoff):
            unit = heapq.heappop(self._heap)[-1]
            assert isinstance(unit, Unit)
            chosen.append(unit)
        found = []
        for bucket, own in itertools.groupby(
            sorted(chosen), lambda unit: unit.ids[0][0] >> BUCKET_BITS
        ):
            if (candidates := self._candidates_in(bucket)) is not None:
                ids = in_bucket(ranges.union(*(unit.ids for unit in own)), bucket)
                if among := candidates.possible & ids:
                    found.append((candidates, among))
        return found

    def is_beaten_by(self, cutoff: Mark | None) -> bool:
        if cutoff is None or (bound := self.bound()) is None:
            return False
        return cutoff > bound if self._descending else cutoff < bound

    def _expand(self) -> None:
        """Replace a whole bucket that has come first by its chunks."""
        while self._heap and isinstance(bucket := self._heap[0][-1], int):
            heapq.heappop(self._heap)
            for unit in self._units.in_bucket(bucket):
                self._push(unit, unit)

    def _push(self, unit: Unit, item: Unit | int) -> None:
        # Negating both parts of a mark turns a descending order into an ascending one.
        first, last, best, worst = unit.ids[0][0], unit.ids[-1][1] - 1, unit.low, unit.high
        if self._descending:
            first, last, best, worst = -last, -first, -worst, -best
        if self._after is not None and self._bounded:
            value, row_id = (-x for x in self._after) if self._descending else self._after
            best = max(best, value + (last <= row_id))
            if best > worst:
                return
        heapq.heappush(self._heap, (best, first, next(self._pushes), item))

    def _candidates_in(self, bucket: int) -> Candidates | None:
        if bucket not in self._candidates:
            if len(self._candidates) >= _MOST_AT_ONCE:
                self._candidates.clear()
            members = self._matcher.version.members[
                bucket << BUCKET_BITS : (bucket + 1) << BUCKET_BITS
            ]
            found = list(self._matcher.candidates(members, ScanDirection.ASCENDING, lazily=True))
            self._candidates[bucket] = found[0] if found else None
        return self._candidates[bucket]


class _Units:
    """Bounds for whole buckets and for their chunks, from zones where there are any."""

    def __init__(self, version: TableVersion, path: Path) -> None:
        self._version, self._type = version, path.type
        index = version.manifest.indexes_on(path).get("zones")
        self._landed = version.tally.landed
        self._zoned = ranges.common(version.tally.settled, index.covered) if index else ()
        self._unzoned = ranges.minus(self._landed, self._zoned)
        self._maps = self._zone_maps(index) if index else {}

    def by_bucket(self) -> Iterator[tuple[int, Unit]]:
        unbounded = set(ranges.groups(self._unzoned, BUCKET_BITS))
        for bucket in unbounded | self._maps.keys():
            maps, ids = (
                self._maps.get(bucket, []),
                ((bucket << BUCKET_BITS, (bucket + 1) << BUCKET_BITS),),
            )
            if bucket in unbounded:
                yield bucket, Unit(ids, 0, _TOP)
            else:
                yield bucket, Unit(ids, min(m.low for m in maps), max(m.high for m in maps))

    def in_bucket(self, bucket: int) -> Iterator[Unit]:
        unzoned = ranges.within(self._unzoned, bucket, BUCKET_BITS)
        for chunk in ranges.groups(unzoned, CHUNK_BITS):
            yield Unit(ranges.within(unzoned, chunk, CHUNK_BITS), 0, _TOP)
        bounds: dict[int, tuple[int, int]] = {}
        for own in self._maps.get(bucket, ()):
            numbers = own.starts >> CHUNK_BITS
            firsts = np.flatnonzero(np.r_[True, numbers[1:] != numbers[:-1]])
            lows, highs = (
                np.minimum.reduceat(own.lows, firsts),
                np.maximum.reduceat(own.highs, firsts),
            )
            for n, low, high in zip(
                numbers[firsts].tolist(), lows.tolist(), highs.tolist(), strict=True
            ):
                known = bounds.get(n, (low, high))
                bounds[n] = min(low, known[0]), max(high, known[1])
        for number, (low, high) in bounds.items():
            if ids := ranges.within(self._zoned, bucket * CHUNKS_PER_BUCKET + number, CHUNK_BITS):
                yield Unit(ids, low, high)

    def _zone_maps(self, index: Index) -> dict[int, list[zones.ZoneMap]]:
        version = self._version
        found: dict[int, list[zones.ZoneMap]] = {}
        wanted = [(v, s) for v in index.variants for s in ranges.groups(self._zoned, SEGMENT_BITS)]

        def load(pair: tuple[Variant, int]) -> dict[int, zones.ZoneMap]:
            return zones.in_segment(version, *pair)

        loaded = on_threads_if_remote(load, wanted, version.handle.remote)
        for (variant, _), maps in zip(wanted, loaded, strict=True):
            for bucket, own in maps.items():
                found.setdefault(bucket, []).append(zones.widened(own, variant.type, self._type))
        return found


def top(
    matcher: Matcher, path: Path, descending: bool, after: Mark | None, count: int
) -> list[int]:
    """Return the ids of the first matches after a mark."""
    version, remote = matcher.version, matcher.version.handle.remote
    walking = partial(Walk, matcher, path, descending, after)
    if remote and after is None and version.members:
        # While the zones arrive, guess that the first rows lie at one end, as those by time do.
        end = version.members[-1:] if descending else version.members[:1]
        loaders = part_index_loaders(version, end.start >> BUCKET_BITS, [path])
        # This walk is made only to bring the zones into the cache.
        together(walking, partial(matcher.prefetch, end), *loaders)
    walk = walking()
    best: list[Mark] = []
    cutoff: Mark | None = None

    def visit(share: tuple[Candidates, BitMap]) -> list[Mark]:
        matcher.context.check()
        found: list[Mark] = []
        if matches := share[0].confirm(share[1]):
            for ids, (values,) in read(version, matcher.context, share[0].bucket, matches, [path]):
                matcher.context.check()
                found += _first(ranks_of(values), ids, descending, after, cutoff, count)
                found = sorted(found, reverse=descending)[:count]
        return found

    units = 2 if remote else 1
    matcher.context.check()
    while walk and not walk.is_beaten_by(cutoff):
        shares = walk.take(units, cutoff)
        for found in on_threads_if_remote(visit, shares, remote):
            best = sorted(best + found, reverse=descending)[:count]
            cutoff = best[-1] if len(best) == count else None
        units = min(4 * units, _MOST_AT_ONCE)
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
