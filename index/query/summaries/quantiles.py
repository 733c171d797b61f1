"""Exact medians and quantiles, from the count of each distinct value in each group.

As in DuckDB, a quantile is the least value that has at least that fraction of the values at or
below it. A median lies halfway between the two middle values, where their type has such a place.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np
import pyarrow as pa

from index.columns.results import plain
from index.filters import Path
from index.filters.paths import innermost
from index.query.matcher import Matcher
from index.query.plan.measures import Measure
from index.query.ranks import ranks_of, sorting_order
from index.query.summaries.batches import Values, summarise
from index.query.summaries.grouping import Grouped
from index.query.summaries.lists import spread
from index.values import decode_keys, encode_keys
from index.values.buffers import from_numpy, raw_values, valid
from index.values.domain import domain_of, find_domain
from persist.bulk import Ints, binary_array, take

_NARROW_DIGITS = 18  # DuckDB rounds the median of wider decimals down, and of these towards zero.


def quantiles(
    matcher: Matcher,
    path: Path,
    measures: Sequence[Measure],
    by: Sequence[Path],
    check: Callable[[int], None],
) -> tuple[list[pa.Array], list[pa.Array]]:
    """Return the groups' keys in order, and a column for each measure of one path."""
    paths = [*by, path]
    *key_types, kind = [innermost(each.type) for each in paths]

    def rows_of(arrays: Values, rows: int) -> Grouped:
        return Grouped(*spread(rows, [arrays[each] for each in paths], len(by)), [("count", None)])

    if (pairs := summarise(matcher, paths, rows_of)) is None:
        empty = [pa.nulls(0 if by else 1, _result_type(each, kind)) for each in measures]
        return [pa.nulls(0, each) for each in key_types], empty
    *keys, values = pairs.keys
    order = sorting_order(pairs.keys)
    starts = _group_starts(keys, order)
    check(len(starts))
    counts = np.where(valid(values), pairs.columns[0][1], 0)[order]
    sizes, running = np.add.reduceat(counts, starts), counts.cumsum()
    earlier, filled = sizes.cumsum() - sizes, sizes > 0

    def nth(ranks: Ints) -> pa.Array:
        """Return the value of a rank, which counts from 1, in each group that has values."""
        return plain(take(values, order[running.searchsorted((earlier + ranks)[filled])]), kind)

    def column(measure: Measure) -> pa.Array:
        if not filled.any():
            return pa.nulls(len(starts), _result_type(measure, kind))
        found = nth(_ranks(sizes, measure.fraction))
        if measure.function == "median":
            found = _halfway(found, nth(sizes // 2 + 1), _result_type(measure, kind))
        return found.take(from_numpy(filled.cumsum() - 1, pa.int64(), filled))

    keys = [
        plain(take(each, order[starts]), own) for each, own in zip(keys, key_types, strict=True)
    ]
    return keys, [column(measure) for measure in measures]


def _group_starts(keys: list[pa.Array], order: Ints) -> Ints:
    differs = np.zeros(len(order) - 1, np.bool_)
    for ranks in (ranks_of(each, ordered=False) for each in keys):
        present = np.ones(len(order), np.bool_) if ranks.present is None else ranks.present[order]
        numbers = ranks.numbers[order] * present
        differs |= (numbers[1:] != numbers[:-1]) | (present[1:] != present[:-1])
    return np.flatnonzero(np.r_[True, differs])


def _ranks(sizes: Ints, fraction: Fraction) -> Ints:
    ceilings = -(-sizes.astype(object) * fraction.numerator // fraction.denominator)
    return np.asarray(np.maximum(ceilings, 1), np.int64)


def _result_type(measure: Measure, kind: pa.DataType) -> pa.DataType:
    domain = find_domain(kind)
    if measure.function != "median" or domain is None:
        return kind
    return {"integer": pa.float64(), "date": pa.timestamp("us")}.get(domain.kind, kind)


def _halfway(low: pa.Array, high: pa.Array, kind: pa.DataType) -> pa.Array:
    domain = domain_of(kind)
    if domain.kind in ("text", "binary", "boolean"):
        return low
    low, high = low.cast(kind, safe=False), high.cast(kind, safe=False)
    if domain.kind == "float":
        lows, highs = (raw_values(each, f"f{domain.width}") for each in (low, high))
        with np.errstate(all="ignore"):
            return from_numpy(np.where(lows == highs, lows, lows / 2 + highs / 2), kind)
    keys = zip(encode_keys(low).to_pylist(), encode_keys(high).to_pylist(), strict=True)
    sums = [int.from_bytes(one) + int.from_bytes(other) - 2 * domain.bias for one, other in keys]
    if domain.kind != "decimal":
        halves = [(each + 1) // 2 for each in sums]
    else:
        halves = [(each + (each < 0 and kind.precision <= _NARROW_DIGITS)) // 2 for each in sums]
    return decode_keys(binary_array([domain.key(each) for each in halves]), kind)
