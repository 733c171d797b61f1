"""`histogram`: counts of the matches in bins of time or of numbers."""

from datetime import tzinfo

import numpy as np
import pyarrow as pa

from index.errors import QueryError
from index.filters import Path
from index.query.matcher import Matcher
from index.query.plan.bins import Bins, bins_for, round_width
from index.query.summaries.batches import Values, by_keys, summarise
from index.query.summaries.grouping import Grouped, extreme_values
from index.values.buffers import slots, valid
from persist.bulk import indices, take


def histogram(
    matcher: Matcher, path: Path, every: object, by: Path | None, zone: tzinfo | None
) -> pa.Table:
    """Return the columns `start`, that of `by` if given, and `count`."""
    others = [] if by is None else [by]
    if by is not None and by.name in ("start", "count"):
        raise QueryError(
            f"a histogram has a column {by.name!r} of its own, so it cannot split by one"
        )
    if every is None:
        every = round_width(path.type, *_finite_bounds(matcher, path))
    bins = bins_for(path.type, every, zone)
    most = matcher.version.limits.most_bins

    def check(groups: int) -> None:
        if groups > most:
            raise QueryError(
                f"the histogram would have over {most:,} bars. "
                "Give a wider every, or a narrower filter"
            )

    def rows_of(arrays: Values, rows: int) -> Grouped:
        values, keys = arrays[path], [arrays[each] for each in others]
        if values.null_count:
            present = np.flatnonzero(valid(values))
            values, keys = take(values, present), [take(each, present) for each in keys]
        if not len(values):
            return Grouped(0, [], [])
        return Grouped(len(values), [bins.keys(values), *keys], [("count", None)])

    found = summarise(matcher, [path, *others], rows_of, check)
    table = pa.table(
        _bars(found, bins, others), ["start", *(each.name for each in others), "count"]
    )
    return table.replace_schema_metadata({"every": str(every)})


def _bars(found: Grouped | None, bins: Bins, others: list[Path]) -> list[pa.Array]:
    if found is None:
        return [pa.nulls(0, kind) for kind in (bins.type, *(p.type for p in others), pa.int64())]
    types = [found.keys[0].type, *(path.type for path in others)]
    keys, counts = by_keys(found.keys, types, [indices(found.columns[0][1])])
    return [bins.starts(keys[0]), *keys[1:], *counts]


def _finite_bounds(matcher: Matcher, path: Path) -> tuple[pa.Scalar, pa.Scalar]:
    def rows_of(arrays: Values, rows: int) -> Grouped:
        values = arrays[path]
        if pa.types.is_floating(path.type):
            finite = np.isfinite(slots(values, f"f{path.type.byte_width}"))
            values = values if finite.all() else take(values, np.flatnonzero(finite))
        return Grouped(len(values), [], [("min", values), ("max", values)])

    found = summarise(matcher, [path], rows_of)
    if found is None:
        return (pa.nulls(1, path.type)[0],) * 2
    low, high = (extreme_values(own, path.type) for _, own in found.columns)
    return low[0], high[0]
