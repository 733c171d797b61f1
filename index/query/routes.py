"""Which columns, and which fields of their structs, some rows have nothing in."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyroaring import BitMap

from index.columns.leaves import ELEMENT, QUOTED, SPELLED, Place
from index.columns.splitting import Splitter
from index.filters.paths import innermost
from index.format.ids import ids_in
from index.format.manifest import Field
from index.format.slabs import Slab
from index.indexes.slab import SlabIndex
from index.query.fields import fields_without_lanes
from index.query.matcher import Matcher
from index.values.types import is_list

Route = tuple[bytes, tuple[str, ...]]
"""A column's id, and the fields on the way down from it."""

_SLABS_AT_ONCE = 256


def absent_routes(
    matcher: Matcher, shares: Sequence[tuple[Slab, BitMap]], fields: Sequence[Field]
) -> set[Route]:
    """Return the routes in some columns that lead to nothing in some rows of some slabs."""
    absent = {(field.id, route) for field in fields for route in routes_in(field.query_type)}
    left, count = shares[::-1], 1

    def held(share: tuple[Slab, BitMap]) -> set[Route]:
        return _held(matcher, *share, absent)

    while absent and left:  # Mostly the newest rows have every field.
        some, left, count = left[:count], left[count:], _SLABS_AT_ONCE
        for found in matcher.version.in_waves(held, some):
            absent -= found
    return absent


def routes_in(kind: pa.DataType, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    yield above
    if pa.types.is_struct(kind := innermost(kind)):
        for field in kind:
            yield from routes_in(field.type, (*above, field.name))


def _route_of(field_id: bytes, place: Place) -> Route | None:
    if QUOTED in place or SPELLED in place:
        return None
    return field_id, tuple([step[1:] for step in place if step != ELEMENT])


def _held(matcher: Matcher, slab: Slab, rows: BitMap, wanted: set[Route]) -> set[Route]:
    """Return those of some routes that lead to something in some rows of a slab."""
    matcher.context.check()
    index, columns = matcher.index_of(slab), {field_id for field_id, _ in wanted}
    unlaned = [field for field in fields_without_lanes(index) if field.id in columns]
    columns -= {field.id for field in unlaned}
    found = set(_in_lanes(index, rows, columns, wanted)) if columns else set()
    for batch in matcher.version.rows.take(ids_in(slab.bucket, rows), unlaned) if unlaned else ():
        matcher.context.check()
        places = np.arange(len(batch.ids), dtype=np.uint32)
        for field, column in zip(unlaned, batch.arrays, strict=True):
            routes = (
                _route_of(field.id, each.place)
                for each in Splitter(None).add(column, places).leaves()
            )
            found.update(filter(None, routes))
    return found


def _in_lanes(
    index: SlabIndex, rows: BitMap, columns: set[bytes], wanted: set[Route]
) -> Iterator[Route]:
    heads = (head for head in index.directory.heads if head.field in columns)
    routed = ((_route_of(head.field, head.place), head) for head in heads)
    lanes = [(route, index.lane(head)) for route, head in routed if route and route in wanted]
    index.records.expect([name for _, lane in lanes for name in lane.names(())])
    return (route for route, lane in lanes if lane.rows.intersect(rows))


def narrowed(kind: pa.DataType, route: Route, absent: set[Route]) -> pa.DataType:
    """Return a type without the fields at the absent routes."""
    if route in absent:
        return pa.null()
    if not pa.types.is_struct(innermost(kind)):
        return kind
    if is_list(kind):
        element = kind.value_field.with_type(narrowed(kind.value_type, route, absent))
        return pa.list_(element, getattr(kind, "list_size", -1))
    inner = ((field, (route[0], (*route[1], field.name))) for field in kind)
    kept = [(field, own) for field, own in inner if own not in absent]
    return pa.struct([field.with_type(narrowed(field.type, own, absent)) for field, own in kept])
