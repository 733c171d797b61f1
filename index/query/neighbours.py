"""`context`: the rows just before and after one row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from index.errors import QueryError
from index.filters import Filter, IsNull, Path, compile_filter, quote_name
from index.filters.paths import innermost
from index.filters.tree import all_of
from index.query.fetch import batches_of, table_of
from index.query.kinds import Holds
from index.query.matcher import Matcher
from index.query.order import mark_of, top
from index.query.pages import ids_from
from index.query.plan.projection import Projection


class Surroundings(NamedTuple):
    by: Sequence[Path]
    row_id: int
    before: int
    after: int


def rows_around(matcher: Matcher, asked: Surroundings, shown: Projection) -> pa.Table:
    version, row_id = matcher.version, asked.row_id
    if not (row_id < version.tally.next_id and version.live(((row_id, row_id + 1),))):
        raise QueryError(f"{version.name!r} has no row with the id {row_id}")
    alike = all_of([_shares_value(matcher, path, row_id) for path in asked.by])
    time = version.manifest.time_path
    order = None if time is None else Holds(matcher, time, "order by").ordered[0]
    if order is not None:  # An event with a list of times lies at its first.
        order = replace(order, type=innermost(order.type))
    mark = None if order is None else mark_of(version, order, row_id)

    def nearest(count: int, backwards: bool) -> list[int]:
        if not count:
            return []
        run = Matcher(version, alike, matcher.context)
        if order is None or mark is None:  # With no time, it lies where it was loaded.
            return ids_from(run, row_id + (not backwards), backwards, count)
        return top(run, order, backwards, mark, count)

    ids = [*nearest(asked.before, True)[::-1], row_id, *nearest(asked.after, False)]
    rows = table_of(version, np.array(ids, np.int64), *shown)
    return rows.replace_schema_metadata({"ids": ",".join(map(str, ids))})


def _shares_value(matcher: Matcher, path: Path, row_id: int) -> Filter:
    """Return a filter for the rows that have a row's value at a path, or like it have none."""
    if Holds(matcher, path, "go by").is_several:
        raise QueryError(f"cannot go by {path}, since a row can have several values of it")
    (batch,) = batches_of(matcher.version, np.array([row_id], np.int64), [path])
    found = (each.values for each in batch.leaves(path, as_text=True))
    if (values := next((each for each in found if len(each) > each.null_count), None)) is None:
        return IsNull(path)
    types = matcher.version.manifest.query_types
    return compile_filter(f"{quote_name(path, types)} = :value", {"value": values[0]}, types)
