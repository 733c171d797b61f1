"""Putting a condition to a slab: the one loop that chooses among its lanes' indexes."""

from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Literal

from pyroaring import BitMap

from index.columns.lanes import Lane
from index.filters import Among, Condition, IsNull, Search
from index.format import ranges
from index.format.ids import NO_ROWS, both, count_stripes, either, in_bucket, less
from index.format.manifest import ID_COLUMN
from index.format.type_codes import type_of
from index.indexes.building import KINDS
from index.indexes.interface import IndexKind, Verdict
from index.indexes.objects import in_objects
from index.indexes.slab import SlabIndex
from index.indexes.words import WORD_INDEX
from index.indexes.zones import ZONE_INDEX, bounded_truth
from index.values import is_text
from index.values.types import LIST, OBJECT

Served = Callable[[Condition, str], None]
"""Is told of each way in which a condition was decided for some rows."""


def look_up(
    index: SlabIndex, condition: Condition, among: BitMap, scan: bool, served: Served
) -> Verdict:
    """Judge some rows of a slab. With `scan`, lanes are read too, and only rows are left."""
    path, manifest = condition.path, index.version.manifest
    field = manifest.by_name.get(path.column)
    if field is None and path.column == ID_COLUMN and isinstance(condition, Among):
        served(condition, "ids")
        edges = condition.values.edges
        ids = tuple(zip(edges[::2], (*edges[1::2], ranges.END), strict=False))
        return Verdict(both(among, in_bucket(ids, index.slab.bucket)), NO_ROWS)
    if field is not None and (truth := bounded_truth(index.slab, field, condition)) is not None:
        served(condition, ZONE_INDEX.name)
        return Verdict(among if truth else NO_ROWS, NO_ROWS)
    lanes, keyed = _reached(index, condition)
    if lanes == [] and isinstance(condition, Search):
        served(condition, usual_way(condition))
    if lanes is None:
        return Verdict(NO_ROWS, among)
    sure, maybe = NO_ROWS, both(among, index.unnamed(path)) if index.slab.pooled else NO_ROWS
    for lane in keyed:
        sure = either(sure, both(among, lane.rows))
    for lane in lanes:
        if (way := _way_to_read(condition, lane.head.code)) == "whole":
            own = Verdict(NO_ROWS, both(less(among, sure), lane.rows))
            own = in_objects(index, lane, condition, own.maybe) if scan else own
        elif way == "presence":
            served(condition, "presence")
            own = Verdict(lane.rows if among is index.stored else both(among, lane.rows), NO_ROWS)
        elif way and (left := less(among, sure)):
            own = _in_lane(index, lane, condition, left, scan, served)
        else:
            continue
        sure, maybe = either(sure, own.sure), either(maybe, own.maybe)
    maybe = less(maybe, sure)
    if isinstance(condition, IsNull) and not condition.negated:
        return Verdict(less(less(among, sure), maybe), maybe)
    return Verdict(sure, maybe)


def ways_to_decide(index: SlabIndex, condition: Condition) -> list[str]:
    """Return what `look_up` may use in a slab, for `explain`."""
    lanes = _reached(index, condition)[0]
    found = ["rows"] if lanes is None or index.unnamed(condition.path) else []
    for lane in lanes or ():
        if (way := _way_to_read(condition, lane.head.code)) == "whole":
            found.append("rows")
        elif way == "values":
            if condition.is_on_times and is_text(lane.type):
                lane = index.spelled(lane) or lane
            offers = _offers(lane, condition)
            deciding = [(cost, kind) for cost, kind in offers if kind.decides(lane, condition)]
            if deciding and (deciding[0][0] < 1 or not lane.head.zones):
                found.append(deciding[0][1].name)
            else:
                found += [*(kind.name for _, kind in offers), "lane" if lane.head.zones else "rows"]
    return found


def usual_way(condition: Condition) -> str:
    """Return what decides a condition in a slab where it reads the values of no lane."""
    return WORD_INDEX.name if isinstance(condition, Search) else "presence"


def _reached(index: SlabIndex, condition: Condition) -> tuple[list[Lane] | None, list[Lane]]:
    """Return the lanes whose values a condition reads, and those that pass by their keys alone."""
    if isinstance(condition, Search):
        return index.searched(condition) or (None, [])
    return index.lanes(condition.path, condition.reads_quoted), []


@lru_cache(maxsize=256)
def _way_to_read(condition: Condition, code: bytes) -> Literal["", "whole", "presence", "values"]:
    """Say what a condition needs of a lane of some type. Only rows have whole objects and lists."""
    kind = type_of(code)
    if (
        kind in (OBJECT, LIST)
        if condition.reads_whole
        else condition.reads_objects and kind == OBJECT
    ):
        return "whole"
    if not condition.reads(kind):
        return ""
    return "presence" if isinstance(condition, IsNull) or kind == LIST else "values"


def _offers(lane: Lane, condition: Condition) -> list[tuple[float, IndexKind]]:
    """Return the indexes of a lane that can tell something, each after its cost, cheapest first."""
    found = []
    for name in lane.head.indexes:
        if (cost := KINDS[name].cost(lane, condition)) is not None:
            found.append((cost, KINDS[name]))
    return sorted(found, key=itemgetter(0))


def _in_lane(
    index: SlabIndex, lane: Lane, condition: Condition, among: BitMap, scan: bool, served: Served
) -> Verdict:
    """Say in which of some rows a value of one lane passes."""
    head, sure, doubt = lane.head, NO_ROWS, among
    if condition.is_on_times and is_text(lane.type) and (times := index.spelled(lane)) is not None:
        found = _in_lane(index, times, condition, among, scan, served)
        if times.head.count == head.count:
            return found
        if not head.zones:  # Only the rows with text that is no time are left to be read.
            others = lane.rows if head.has_several else less(lane.rows, times.rows)
            return Verdict(found.sure, either(found.maybe, both(among, others)))
    for cost, kind in _offers(lane, condition):
        if doubt and (cost < 1 or cost <= _cost_without_index(lane, doubt)):
            served(condition, kind.name)
            found = kind.lookup(lane, condition)
            sure = either(sure, found.sure if doubt is index.stored else both(doubt, found.sure))
            doubt = both(doubt, found.maybe)
    if doubt and not head.zones:
        return Verdict(sure, both(doubt, lane.rows))
    if doubt and scan:
        served(condition, "lane")
        return Verdict(either(sure, lane.scan(condition, doubt)), NO_ROWS)
    return Verdict(sure, doubt)


def _cost_without_index(lane: Lane, doubt: BitMap) -> int:
    return len(lane.chunks_with(doubt)) if lane.head.zones else count_stripes(doubt)
