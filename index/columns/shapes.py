"""Working out from its leaves which one type fits all the values of a `LOOSE` column."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from index.columns.leaves import ELEMENT, POOLED, QUOTED, Leaves, Place
from index.columns.splitting import Splitter
from index.values import LOOSE
from index.values.buffers import raw_values
from index.values.drift import MAX_FIELDS
from index.values.readings import BIG_INTEGER, EXACT_IN_FLOAT
from index.values.shapes import WIDE_INTEGER, joined_shape
from index.values.types import LIST, OBJECT

_MOST_DEPTH = 62  # Arrow cannot write a type that nests any deeper.

Kinds = Iterable[tuple[Place, pa.DataType]]


def kind_in_shape(leaves: Leaves) -> tuple[Place, pa.DataType]:
    kind = leaves.values.type
    if (
        kind == pa.int64()
        and np.abs(raw_values(leaves.values, "i8").astype(np.float64)).max() >= EXACT_IN_FLOAT
    ):
        kind = WIDE_INTEGER
    return leaves.place, kind


def shape_of_column(column: pa.Array) -> pa.DataType:
    splitter = Splitter(None).add(column, np.arange(len(column), dtype=np.uint32))
    return shape_of(map(kind_in_shape, splitter.leaves()))


def shape_of(kinds: Kinds) -> pa.DataType:
    """Return the shape of values that have leaves of these types at these places."""
    types: dict[Place, pa.DataType] = {(): pa.null()}
    inner: dict[Place, list[Place]] = {}
    for place, kind in kinds:
        if QUOTED in place:
            continue
        if POOLED in place or len(place) > _MOST_DEPTH or kind == BIG_INTEGER:
            return LOOSE
        if place not in types:
            inner.setdefault(place[:-1], []).append(place)
        types[place] = joined_shape(types.get(place, pa.null()), kind)
    if LOOSE in types.values() or sum(p[-1:] != (ELEMENT,) for p in types) > 2 * MAX_FIELDS:
        return LOOSE

    def shape_at(place: Place) -> pa.DataType:
        shape = types[place]
        for each in inner.get(place, ()):
            if (own := shape_at(each)) == LOOSE:
                return LOOSE
            if shape == LIST:
                return pa.list_(own)
            fields[place][each[-1][1:]] = joined_shape(fields[place].get(each[-1][1:], own), own)
        if shape != OBJECT:
            return shape
        return LOOSE if LOOSE in fields[place].values() else pa.struct(fields[place])

    fields: dict[Place, dict[str, pa.DataType]] = {place: {} for place in types}
    return joined_shape(pa.null(), shape_at(()))
