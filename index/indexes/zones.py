"""Zones: the least and the greatest value in each chunk of a lane, so that ranges skip it.

They lie in the lane's head. For a few paths, a slab's summary has the bounds of all its zones.
"""

from bisect import bisect_right

from pyroaring import BitMap

from index.columns.chunks import edges_of
from index.columns.lane_data import LaneData
from index.columns.lanes import Lane
from index.columns.leaves import path_hash, place_of
from index.filters import Condition, Path
from index.format.ids import both
from index.format.manifest import Field
from index.format.slabs import Bounds, Slab
from index.format.type_codes import type_of
from index.indexes.interface import IndexKind, Traits, Verdict
from index.values import has_ordinals
from index.values.types import is_moment

_ZONE_BYTES = 24


def bounds_name(field: Field, steps: tuple[str, ...]) -> bytes:
    return path_hash(field.id + b"%d" % len(field.casts), place_of(steps))


def bounds_of(slab: Slab, field: Field, path: Path) -> Bounds | None:
    return slab.bounds.get(bounds_name(field, path.steps)) if slab.bounds else None


def bounded_truth(slab: Slab, field: Field, condition: Condition) -> bool | None:
    """Say from a summary alone that all of a slab's rows pass, or that none does, if it can."""
    if (bounds := bounds_of(slab, field, condition.path)) is None or condition.reads_whole:
        return None
    kind = type_of(bounds.code)
    if (bounds.spelled or field.respelled) and not (is_moment(kind) and condition.is_on_times):
        return None
    if (values := condition.passing(kind)) is None:
        return None
    truth = _truth(edges_of(values, kind), bounds.low, bounds.high)
    return None if truth and not bounds.full else truth


def _truth(edges: list[int], low: int, high: int) -> bool | None:
    flips = bisect_right(edges, low)
    return flips % 2 == 1 if flips == bisect_right(edges, high) else None


class _Zones(IndexKind):
    name = "zones"

    def suits(self, data: LaneData, traits: Traits) -> bool:
        return has_ordinals(data.type)

    def size(self, lane: Lane) -> int:
        return _ZONE_BYTES * len(lane.head.zones)

    def cost(self, lane: Lane, condition: Condition) -> float | None:
        return None if condition.passing(lane.type) is None else 0

    def lookup(self, lane: Lane, condition: Condition) -> Verdict:
        values, start = condition.passing(lane.type), lane.head.first
        assert values is not None
        edges, sure, maybe = edges_of(values, lane.type), BitMap(), BitMap()
        for stop, low, high in lane.head.zones:
            if (truth := _truth(edges, low, high)) is not False:
                (sure if truth else maybe).add_range(start, stop)
            start = stop
        return Verdict(both(sure, lane.rows) if sure else sure, maybe)


ZONE_INDEX = _Zones()
