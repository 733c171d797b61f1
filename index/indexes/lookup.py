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
from index.indexes.zones import bounded_truth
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
        served(condition, "zones")
        return Verdict(among if truth else NO_ROWS, NO_ROWS)
    if isinstance(condition, Search):
        found = index.searched(condition)
        lanes, keyed = (None, []) if found is None else found
        if lanes == []:
            served(condition, "words")
    else:
        lanes, keyed = index.lanes(path, condition.reads_quoted), []
    if lanes is None:
        return Verdict(NO_ROWS, among)
    sure, maybe = NO_ROWS, both(among, index.unnamed(path)) if index.slab.pooled else NO_ROWS
    for lane in keyed:
        sure = either(sure, both(among, lane.rows))
    for lane in lanes:
        if (way := way_to_read(condition, lane.head.code)) == "whole":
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


@lru_cache(maxsize=256)
def way_to_read(condition: Condition, code: bytes) -> Literal["", "whole", "presence", "values"]:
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


def offers(lane: Lane, condition: Condition) -> list[tuple[float, IndexKind]]:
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
    for cost, kind in offers(lane, condition):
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
