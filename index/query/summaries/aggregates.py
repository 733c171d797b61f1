"""`aggregate`: counts, sums, means, extremes and quantiles of the matches, by group."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray

from index.errors import QueryError
from index.filters import Path
from index.filters.paths import innermost
from index.query.kinds import Holds
from index.query.matcher import Matcher
from index.query.plan.measures import Measure
from index.query.summaries.batches import Values, by_keys, summarise
from index.query.summaries.grouping import Grouped, Operation, extreme_values, reduce
from index.query.summaries.lists import spread
from index.query.summaries.quantiles import quantiles
from index.values import is_keyed, is_number, ordinals, show_type
from index.values.buffers import from_integers, from_numpy, raw_values, valid
from index.values.display import printable
from index.values.domain import domain_of
from index.values.ordering import in_key_order
from index.values.types import is_list
from persist.bulk import Ints, indices

_MOST_IN_ONE_LIMB = 2**40  # A bucket's sum of numbers up to this size fits 64 bits.


def aggregate(matcher: Matcher, measures: Sequence[Measure], by: Sequence[Path]) -> pa.Table:
    names = [*(path.name for path in by), *(measure.name for measure in measures)]
    if repeated := [name for at, name in enumerate(names) if name in names[:at]]:
        raise QueryError(f"two columns would be named {repeated[0]!r}. Name one of them with AS")
    most = matcher.version.limits.most_groups

    def check(groups: int) -> None:
        if groups > most:
            raise QueryError(
                f"the result would have over {most:,} groups. Narrow the filter, group by fewer "
                "columns, or use a facet with a limit"
            )

    held = [Holds(matcher, path, "group by") for path in by]
    by = [holds.values for holds in held]
    measures = [_typed(matcher, measure) for measure in measures]
    columns: dict[Measure, pa.Array] = {}
    keys = None
    # A path with several values in a row gives more rows than the others, so it is a pass apart.
    passes: dict[Path | None, list[Measure]] = {}
    ranked: dict[Path, list[Measure]] = {}
    for measure in measures:
        path = measure.path
        if measure.function == "distinct":
            keys, columns[measure] = _distinct(matcher, measure, by, check)
        elif measure.function in ("median", "quantile"):
            assert path is not None
            ranked.setdefault(path, []).append(measure)
        else:
            passes.setdefault(path if path and is_list(path.type) else None, []).append(measure)
    for own in passes.values():
        keys, values = _simple(matcher, own, by, check)
        columns |= zip(own, values, strict=True)
    for path, own in ranked.items():
        keys, values = quantiles(matcher, path, own, by, check)
        columns |= zip(own, values, strict=True)
    assert keys is not None
    groups = pa.table([*keys, *(columns[measure] for measure in measures)], names)
    return in_key_order(groups, [holds.is_mixed for holds in held])


def _typed(matcher: Matcher, measure: Measure) -> Measure:
    """Give a measure the view of its path that it takes."""
    path, function = measure.path, measure.function
    if path is None or (
        function == "count" and not path.view and not is_keyed(innermost(path.type))
    ):
        return measure
    verb = "count the distinct values of" if function == "distinct" else f"take the {function} of"
    holds = Holds(matcher, path, verb)
    if function in ("count", "distinct"):
        return measure._replace(path=holds.values)
    if function in ("min", "max", "median", "quantile"):
        path = holds.ordered[0]
    elif (path := holds.numbers or holds.values).view == "text" and holds.is_empty:
        path = replace(path, view="number", type=pa.null())
    kind = innermost(path.type)
    if function in ("sum", "avg") and not (is_number(kind) or kind in (pa.bool_(), pa.null())):
        raise QueryError(
            f"{function} needs numbers, but {path} has the type {show_type(path.type)}. "
            "min, max and count take any values that can be compared"
        )
    if path.view == "number":
        note_left_out(matcher, holds, measure.name)
    return measure._replace(path=path)


def note_left_out(matcher: Matcher, holds: Holds, what: str) -> None:
    """Say how many values of the matches something leaves out because they are no numbers."""
    if (others := holds.others) is not None:
        _, (counts,) = _simple(matcher, [Measure("", "count", others)], [], lambda _: None)
        if count := counts[0].as_py():
            many = f"{count:,} values that are not numbers"
            values = "1 value that is not a number" if count == 1 else many
            matcher.context.notes.append(printable(f"{what} leaves out {values}"))


def _simple(
    matcher: Matcher, measures: Sequence[Measure], by: Sequence[Path], check: Callable[[int], None]
) -> tuple[list[pa.Array], list[pa.Array]]:
    # Measures share what they can: an average and a sum of one column add it up once.
    needs = list(dict.fromkeys(need for measure in measures for need in _needs(measure)))
    measured = list(dict.fromkeys(path for _, path in needs if path is not None))

    def rows_of(arrays: Values, rows: int) -> Grouped:
        given = [arrays[path] for path in by] + [arrays[path] for path in measured]
        rows, given = spread(rows, given, len(by))
        values = dict(zip(measured, given[len(by) :], strict=True))
        inputs = [_input(op, None if path is None else values[path]) for op, path in needs]
        return Grouped(rows, given[: len(by)], inputs)

    paths = [*by, *(measure.path for measure in measures if measure.path is not None)]
    if paths:
        found = summarise(matcher, paths, rows_of, check)
    else:
        found = Grouped(1, [], [("add", np.array([matcher.count()]))])
    if found is None:
        rows = 0 if by else 1
        empty = [_of_no_rows(measure, rows) for measure in measures]
        return [pa.nulls(0, innermost(path.type)) for path in by], empty
    states = dict(zip(needs, (state for _, state in found.columns), strict=True))
    values = [_finished(measure, states) for measure in measures]
    return by_keys(found.keys, [path.type for path in by], values)


def _distinct(
    matcher: Matcher, measure: Measure, by: Sequence[Path], check: Callable[[int], None]
) -> tuple[list[pa.Array], pa.Array]:
    """Find the distinct pairs of a key and a value, and then count the values of each key."""
    assert measure.path is not None
    paths, types = [*by, measure.path], [innermost(path.type) for path in by]

    def rows_of(arrays: Values, rows: int) -> Grouped:
        return Grouped(*spread(rows, [arrays[path] for path in paths], len(by)), [])

    pairs = summarise(matcher, paths, rows_of)
    if pairs is None:
        return [pa.nulls(0, kind) for kind in types], _of_no_rows(measure, 0 if by else 1)
    found = reduce(Grouped(pairs.rows, pairs.keys[:-1], [_input("count", pairs.keys[-1])]))
    check(found.rows)
    keys, (counts,) = by_keys(found.keys, types, [indices(found.columns[0][1])])
    return keys, counts


def _needs(measure: Measure) -> list[tuple[Operation, Path | None]]:
    path = measure.path
    if measure.function in ("min", "max"):
        return [(measure.function, path)]
    if measure.function == "count" or path is None or pa.types.is_null(innermost(path.type)):
        return [("count", path)]
    return [
        ("count", path),
        ("add" if pa.types.is_floating(innermost(path.type)) else "exact", path),
    ]


def _input(operation: Operation, array: pa.Array | None) -> tuple[Operation, Any]:
    if array is None or operation in ("min", "max"):
        return operation, array
    present = valid(array) if array.null_count or pa.types.is_union(array.type) else None
    if operation == "count":
        return operation, present
    if operation == "add":
        numbers = raw_values(array, f"f{array.type.byte_width}").astype(np.float64, copy=False)
        return operation, numbers if present is None else np.where(present, numbers, 0.0)
    return operation, _limbs(array, present)


def _limbs(array: pa.Array, present: Any) -> Sequence[Ints]:
    """Split integers, or the digits of decimals, into as few 32-bit limbs as they need."""
    domain = domain_of(array.type)
    if domain.width > 8:
        count = array.type.byte_width // 4
        limbs = raw_values(array, "u4", count).reshape(-1, count).T.astype(np.int64)
        limbs[-1] = limbs[-1].astype(np.uint32).view(np.int32)
        return list(limbs if present is None else limbs * present)
    numbers: NDArray[Any]
    if pa.types.is_signed_integer(array.type):
        numbers = raw_values(array, f"i{domain.width}").astype(np.int64, copy=False)
    else:
        numbers = ordinals(array) - np.uint64(domain.bias)
        numbers = numbers.view(np.int64) if domain.bias else numbers
    numbers = numbers if present is None else numbers * present
    if numbers.min() > -_MOST_IN_ONE_LIMB and numbers.max() < _MOST_IN_ONE_LIMB:
        return [numbers.view(np.int64)]
    return [(numbers & 0xFFFFFFFF).view(np.int64), (numbers >> 32).view(np.int64)]


def _result_type(measure: Measure) -> pa.DataType:
    if measure.function in ("count", "distinct") or measure.path is None:
        return pa.int64()
    kind = innermost(measure.path.type)
    if measure.function in ("min", "max"):
        return kind
    if measure.function == "avg" or pa.types.is_floating(kind):
        return pa.float64()
    scale = getattr(kind, "scale", 0)
    return pa.decimal256(76, scale) if pa.types.is_decimal256(kind) else pa.decimal128(38, scale)


def _of_no_rows(measure: Measure, rows: int) -> pa.Array:
    if measure.function in ("count", "distinct"):
        return indices(np.zeros(rows, np.int64))
    return pa.nulls(rows, _result_type(measure))


def _finished(measure: Measure, states: dict[tuple[Operation, Path | None], Any]) -> pa.Array:
    own, kind = [states[need] for need in _needs(measure)], _result_type(measure)
    if measure.function in ("min", "max"):
        return extreme_values(own[0], kind)
    counts = own[0]
    if measure.function == "count":
        return indices(counts)
    if len(own) == 1:
        return pa.nulls(len(counts), kind)
    if own[1].ndim == 1:
        floats = own[1] / np.maximum(counts, 1) if measure.function == "avg" else own[1]
        return from_numpy(floats, kind, counts > 0)
    totals = sum(limb.astype(object) << 32 * at for at, limb in enumerate(own[1])).tolist()  # type: ignore[union-attr]
    assert measure.path is not None
    if measure.function == "avg":
        unit = Fraction(domain_of(innermost(measure.path.type)).unit)
        pairs = zip(totals, np.maximum(counts, 1).tolist(), strict=True)
        means = [total * unit.numerator / (count * unit.denominator) for total, count in pairs]
        return from_numpy(np.array(means), kind, counts > 0)
    if max(map(abs, totals)) >= 10**kind.precision:
        raise QueryError(f"{measure.name} has more than the {kind.precision} digits of its type")
    return from_integers(totals, kind, counts > 0)
