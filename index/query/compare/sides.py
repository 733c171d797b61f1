"""The matches and the baseline in one slab, and the values that each has at a path."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyroaring import BitMap

from index.columns.directory import Folded, Name, folded
from index.columns.lanes import Lane
from index.columns.leaves import is_at, steps_of
from index.columns.splitting import Splitter
from index.filters import Path
from index.format.ids import NO_ROWS, both, ids_in, less
from index.format.lazy import lazy
from index.format.manifest import Field
from index.indexes.slab import SlabIndex
from index.query.compare.counts import Counts, Rows, added, counted, counted_in, counts_of
from index.query.compare.hashing import as_hashes, counted_hashes, is_hashed, rows_that_may_have
from index.query.context import Context
from index.query.fetch import batches_of
from index.query.fields import fields_without_lanes
from index.values import is_keyed, is_text
from persist.bulk import Ints

_MANY = 4096  # Of more values than this, those that no match has are not worth holding.
_FEW_ROWS = 32  # The blocks of more would push the lanes out of the cache.


class _Wanted(NamedTuple):
    """The values to count, or their hashes. Counting others does no harm."""

    values: pa.Array | None
    hashes: pa.Array | None


_ANY = _Wanted(None, None)


class Sides:
    """Each method answers from lanes where they hold a path's values, and else from the rows."""

    def __init__(
        self, index: SlabIndex, context: Context, matches: BitMap, baseline: BitMap
    ) -> None:
        self._index, self._context = index, context
        self._stop = index.slab.positions.max() + 1
        self._matches, self._baseline = Rows(matches, self._stop), Rows(baseline, self._stop)
        self._fields = index.version.manifest.by_id
        self._found: dict[Name, list[Lane]] = {}
        self._counts: dict[Name, Counts] = {}  # In the matches.

    def listing(self) -> list[dict[Name, int]]:
        """List the paths, with bounds that add up to one on how many matches share a value."""
        is_laned = self._matches.bitmap and self._laned
        return [self._in_rows, self._index.directory.commonest if is_laned else {}]

    def holders(self, names: Sequence[Name]) -> Ints:
        """Count the matches that have each name as it is spelled, and bound those with one value.

        The bounds are for any spelling, and for values that only hashes count.
        """
        found = np.zeros((3, len(names)), np.int64)
        lanes = [self._lanes(name) if self._matches.bitmap else [] for name in names]
        self._expect([lane for own in lanes for lane in own or ()], NO_ROWS)
        for at, (name, own) in enumerate(zip(names, lanes, strict=True)):
            if own is None:
                found[:2, at] = self._in_rows.get(name, 0), self._in_any_spelling[name.folded]
            for lane in own or ():
                rows = lane.rows.intersection_cardinality(self._matches.bitmap)
                if most := min(rows, lane.head.commonest or rows):
                    is_own = lane.head.steps == name.steps
                    found[:, at] += (rows * is_own, most, most * is_hashed(lane))
        return found

    def hashes_in_matches(self, names: Sequence[Name]) -> list[Counts]:
        """Count the matches by the hashes of their values, which spares reading the rows."""
        found = {}
        for name in names:
            lanes = self._lanes(name) or []
            if lanes and all(is_hashed(lane) or lane.head.zones for lane in lanes):
                found[name] = added([counted_hashes(lane, self._matches) for lane in lanes])
        others = self._counted({name: _ANY for name in names if name not in found}, self._matches)
        return [found[name] if name in found else as_hashes(others[name]) for name in names]

    def in_matches(self, hashes: dict[Name, pa.Array | None]) -> list[Counts]:
        """Count the matches by value. One whose hash is not among those given may be left out."""
        wanted = {name: _Wanted(None, own) for name, own in hashes.items()}
        for name, counts in self._counted(wanted, self._matches).items():
            self._counts[name] = counts.at_least(1) if len(counts.counts) > _MANY else counts
        return [self._counts[name] for name in hashes]

    def in_baseline(self, wanted: dict[Name, pa.Array]) -> list[Ints]:
        """Count the rows of the baseline that have each of some values."""
        # A lane's totals never change, so where fewer rows are outside the baseline, read those.
        are_fewer = len(self._outside.bitmap) < len(self._baseline.bitmap)
        coded = {name: lane for name in wanted if are_fewer and (lane := self._counted_lane(name))}
        others = {name: _Wanted(own, None) for name, own in wanted.items() if name not in coded}
        direct = self._counted(others, self._baseline)
        self._expect(list(coded.values()), self._index.stored)
        return [
            self._less_outside(name, coded[name], values)
            if name in coded
            else counts_of(values, direct[name])
            for name, values in wanted.items()
        ]

    @lazy
    def _stored(self) -> Rows:
        return Rows(self._index.stored, self._stop)

    @lazy
    def _outside(self) -> Rows:
        rows = less(self._index.stored, self._baseline.bitmap)
        return self._matches if rows == self._matches.bitmap else Rows(rows, self._stop)

    @lazy
    def _unlaned(self) -> list[Field]:
        return fields_without_lanes(self._index)

    @lazy
    def _laned(self) -> set[bytes]:
        every = self._index.version.manifest.by_name.values()
        return {field.id for field in every} - {field.id for field in self._unlaned}

    @lazy
    def _in_rows(self) -> dict[Name, int]:
        """How many values the matches have under each name that no lane speaks for."""
        found, index = Counter[Name](), self._index
        ids = ids_in(index.slab.bucket, self._matches.bitmap if self._unlaned else NO_ROWS)
        for batch in index.version.rows.take(ids, self._unlaned):
            self._context.check()
            rows = np.arange(len(batch.ids), dtype=np.uint32)
            for field, column in zip(self._unlaned, batch.arrays, strict=True):
                for place, own, values in Splitter(None).add(column, rows).leaves():
                    steps = steps_of(place) or ()
                    if is_at(place, steps) and is_keyed(values.type):
                        found[Name(folded(field.id, steps), steps)] += len(own)
        return found

    @lazy
    def _in_any_spelling(self) -> Counter[Folded]:
        return by_path(self._in_rows)

    def _lanes(self, name: Name) -> list[Lane] | None:
        if name.folded[0] not in self._laned:
            return None
        if (lanes := self._found.get(name)) is None:
            heads = self._index.directory.valued.get(name.folded, ())
            reached = (h for h in heads if h.steps == name.steps or is_at(h.place, name.steps))
            lanes = self._found[name] = list(map(self._index.lane, reached))
        return lanes

    def _counted_lane(self, name: Name) -> Lane | None:
        """Return a name's only lane, if that is stored and its totals are worth keeping."""
        if len(lanes := self._lanes(name) or []) != 1:
            return None
        head = lanes[0].head
        is_few = head.distinct or head.count <= _MANY or head.type == pa.bool_()
        return lanes[0] if head.zones and is_few else None

    def _less_outside(self, name: Name, lane: Lane, wanted: pa.Array) -> Ints:
        self._context.check()
        keeper, key = lane.records.keeper, (self._index.slab.id, lane.head.name_of(b""), "totals")
        if (totals := keeper.get(key)) is None:
            totals = counted_in([lane], self._stored)
            keeper.put(key, totals, totals.counts.nbytes + totals.values.nbytes + 500)
        outside = self._counts.get(name) if self._outside is self._matches else None
        outside = outside or counted_in([lane], self._outside)
        if is_text(lane.type) and len(outside.counts) == len(totals.counts):
            return counts_of(wanted, totals._replace(counts=totals.counts - outside.counts))
        return counts_of(wanted, totals) - counts_of(wanted, outside)

    def _counted(self, wanted: dict[Name, _Wanted], rows: Rows) -> dict[Name, Counts]:
        found: dict[Name, Counts] = {}
        stored: dict[Name, list[Lane]] = {}
        among, unread = rows.bitmap, BitMap()
        for name, own in wanted.items():
            if (lanes := self._lanes(name) if among else []) is None:
                unread |= among
            elif all(lane.head.zones for lane in lanes):
                stored[name] = lanes
            else:
                unread.update(*(both(among, rows_that_may_have(lane, *own)) for lane in lanes))
        self._expect([lane for lanes in stored.values() for lane in lanes], among)
        for name, lanes in stored.items():
            self._context.check()
            found[name] = counted_in(lanes, rows, wanted[name].values)
        others = {name: own for name, own in wanted.items() if name not in stored}
        return found | self._counted_in_rows(others, unread) if others else found

    def _counted_in_rows(self, wanted: dict[Name, _Wanted], rows: BitMap) -> dict[Name, Counts]:
        paths = {name: path_of(self._fields[name.folded[0]], name) for name in wanted}
        pieces: dict[Name, list[Counts]] = {name: [] for name in wanted}
        ids = ids_in(self._index.slab.bucket, rows)
        version, keep = self._index.version, len(ids) <= _FEW_ROWS or not self._index.slab.id
        for batch in batches_of(version, ids, paths.values(), keep) if len(ids) else ():
            for name, own in wanted.items():
                self._context.check()
                pieces[name].append(counted(batch.leaves(paths[name]), own.values))
        return {name: added(own) for name, own in pieces.items()}

    def _expect(self, lanes: list[Lane], rows: BitMap) -> None:
        if self._index.is_remote:
            names = (name for lane in lanes for name in lane.names(lane.chunks_with(rows)))
            self._index.records.expect(names)


def by_path(counts: dict[Name, int]) -> Counter[Folded]:
    """Add up the spellings of each path, since one may reach the values under the others."""
    sums = Counter[Folded]()
    for name, count in counts.items():
        sums[name.folded] += count
    return sums


def path_of(field: Field, name: Name) -> Path:
    return Path(field.name, name.steps, "any", pa.string())
