"""`histogram`: counts of the matches in bins of time or of numbers."""

from datetime import tzinfo

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from index.errors import QueryError
from index.filters import Path
from index.filters.paths import innermost
from index.query.kinds import Holds
from index.query.matcher import Matcher
from index.query.plan.bins import Bins, bins_for, is_duration, round_width
from index.query.summaries.aggregates import note_left_out
from index.query.summaries.batches import Values, by_keys, summarise
from index.query.summaries.grouping import Grouped, extreme_values
from index.query.summaries.lists import spread
from index.values import is_number, is_text, show_type
from index.values.buffers import raw_values, valid
from index.values.ordering import in_key_order
from index.values.types import is_moment
from persist.bulk import indices, take


def histogram(
    matcher: Matcher, path: Path, every: object, by: Path | None, zone: tzinfo | None
) -> pa.Table:
    """Return the columns `start`, that of `by` if given, and `count`."""
    path = _binned(matcher, Holds(matcher, path, "make a histogram of"), every)
    held = [] if by is None else [Holds(matcher, by, "split by")]
    others = [holds.values for holds in held]
    if by is not None and by.name in ("start", "count"):
        raise QueryError(
            f"a histogram has a column {by.name!r} of its own, so it cannot split by one"
        )
    if every is None:
        every = round_width(innermost(path.type), *_finite_bounds(matcher, path))
    bins = bins_for(innermost(path.type), every, zone)
    most = matcher.version.limits.most_bins

    def check(groups: int) -> None:
        if groups > most:
            raise QueryError(
                f"the histogram would have over {most:,} bars. "
                "Give a wider every, or a narrower filter"
            )

    def rows_of(arrays: Values, rows: int) -> Grouped:
        *keys, values = spread(rows, [arrays[each] for each in (*others, path)], len(others))[1]
        if values.null_count:
            present = np.flatnonzero(valid(values))
            values, keys = take(values, present), [take(each, present) for each in keys]
        if not len(values):
            return Grouped(0, [], [])
        if keys:
            return Grouped(len(values), [bins.keys(values), *keys], [("count", None)])
        return _runs(bins.keys(values))

    found = summarise(matcher, [path, *others], rows_of, check)
    names = ["start", *(each.name for each in others), "count"]
    table = pa.table(_bars(found, bins, others), names)
    table = in_key_order(table, [False, *(holds.is_mixed for holds in held)])
    return table.replace_schema_metadata({"every": str(every)})


def _runs(keys: pa.Array) -> Grouped:
    """Count neighbours that share a bin at once, as nearly all do in rows that come by time."""
    if keys.type == pa.int64():
        numbers = raw_values(keys, "i8")
        is_first = np.concatenate([[True], numbers[1:] != numbers[:-1]])
        if 4 * np.count_nonzero(is_first) < len(keys):
            starts = np.flatnonzero(is_first)
            lengths = np.diff(starts, append=len(keys))
            return Grouped(len(starts), [take(keys, starts)], [("add", lengths)])
    return Grouped(len(keys), [keys], [("count", None)])


def _binned(matcher: Matcher, holds: Holds, every: object) -> Path:
    """Return the view of a path that is binned. Numbers and text become times for a duration."""
    values = holds.values
    kind = innermost(values.type)
    if is_number(kind) or is_text(kind):
        if is_duration(every) or (every is None and holds.is_event_time) or holds.spells_times:
            return holds.times
        if (numbers := holds.numbers) is not None:
            note_left_out(matcher, holds, "the histogram")
            return numbers
        if holds.is_empty:
            return replace(values, view="number", type=pa.null())
    if is_moment(kind) or pa.types.is_null(kind):
        return values
    raise QueryError(
        f"a histogram needs timestamps, dates or numbers, but {values} has the type "
        f"{show_type(values.type)}. A facet counts any other values"
    )


def _bars(found: Grouped | None, bins: Bins, others: list[Path]) -> list[pa.Array]:
    if found is None:
        kinds = bins.type, *(innermost(path.type) for path in others), pa.int64()
        return [pa.nulls(0, kind) for kind in kinds]
    types = [found.keys[0].type, *(path.type for path in others)]
    keys, counts = by_keys(found.keys, types, [indices(found.columns[0][1])])
    return [bins.starts(keys[0]), *keys[1:], *counts]


def _finite_bounds(matcher: Matcher, path: Path) -> tuple[pa.Scalar, pa.Scalar]:
    kind = innermost(path.type)

    def rows_of(arrays: Values, rows: int) -> Grouped:
        (values,) = spread(rows, [arrays[path]], 0)[1]
        if pa.types.is_floating(kind):
            finite = np.isfinite(raw_values(values, f"f{kind.byte_width}"))
            values = values if finite.all() else take(values, np.flatnonzero(finite))
        return Grouped(len(values), [], [("min", values), ("max", values)])

    found = summarise(matcher, [path], rows_of)
    if found is None:
        return (pa.nulls(1, kind)[0],) * 2
    low, high = (extreme_values(own, kind) for _, own in found.columns)
    return low[0], high[0]
