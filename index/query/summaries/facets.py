"""Counting the matches by the values of one path."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyroaring import BitMap

from index.columns.results import plain
from index.errors import QueryError
from index.filters import Path
from index.filters.paths import innermost
from index.indexes.slab import SlabIndex
from index.indexes.values import VALUE_INDEX, count_values
from index.query.fetch import lanes_for
from index.query.kinds import Holds
from index.query.matcher import Matcher
from index.query.ranks import sorting_order
from index.query.summaries.batches import Values, summarise
from index.query.summaries.grouping import Grouped
from index.query.summaries.lists import spread
from index.values.types import is_list
from persist.bulk import indices, take

_LANE_VALUES_PER_POSTING = 300  # Intersecting one takes about as long as reading this many.


def facet(matcher: Matcher, path: Path, limit: int | None) -> pa.Table:
    """Return the columns `value` and `count`: the commonest first, then by value, null last."""
    path = Holds(matcher, path, "count by").values
    kind = innermost(path.type)

    def rows_of(arrays: Values, rows: int) -> Grouped:
        rows, (values,) = spread(rows, [arrays[path]], distinct=1, keep_empty=False)
        return Grouped(rows, [values], [("count", None)])

    def from_postings(index: SlabIndex, matches: BitMap) -> Grouped | None:
        lanes = lanes_for(index, path) or []
        if len(lanes) != 1 or is_list(path.type) or lanes[0].type != kind:
            return None
        head = lanes[0].head
        if not VALUE_INDEX.covers(head) or head.has_several:
            return None
        if not 0 < head.distinct * _LANE_VALUES_PER_POSTING < len(matches):
            return None
        values, counts = count_values(lanes[0], matches)
        values = pa.concat_arrays([values, pa.nulls(1, kind)])
        counts = np.r_[counts, len(matches) - counts.sum()]
        found = np.flatnonzero(counts)
        return Grouped(len(found), [take(values, found)], [("add", counts[found])])

    if (found := summarise(matcher, [path], rows_of, shortcut=from_postings)) is None:
        return pa.table({"value": pa.nulls(0, kind), "count": pa.nulls(0, pa.int64())})
    values, counts = found.keys[0], found.columns[0][1]
    if limit is not None and limit < len(counts):  # Only these need sorting.
        kept = np.flatnonzero(counts >= np.partition(counts, -limit)[-limit])
        values, counts = take(values, kept), counts[kept]
    values = plain(values, kind)
    order = sorting_order([indices(-counts), values])[:limit]
    return pa.table({"value": take(values, order), "count": indices(counts[order])})


def as_dict(counted: pa.Table, name: str) -> dict[Any, int]:
    """Return a facet as Python's values, none of which may swallow another's count."""
    values, counts = counted.column(0), counted.column(1).to_pylist()
    refusal = f"Python has no type for the values of {name!r}"
    try:
        found = dict(zip(values.to_pylist(), counts, strict=True))
        if len(found) < len(counts) and pa.types.is_timestamp(values.type):
            # Within one zone, Python takes both passes of an hour that clocks repeat as equal.
            in_utc = values.cast(pa.timestamp(values.type.unit, "UTC"))
            found = dict(zip(in_utc.to_pylist(), counts, strict=True))
    except (ValueError, OverflowError) as error:
        raise QueryError(f"{refusal}: {error}. Use value_counts") from error
    if len(found) < len(counts):
        raise QueryError(f"{refusal}: some differ by less than a microsecond. Use value_counts")
    return found
