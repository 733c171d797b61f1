"""Compares two arrays value by value, whatever their types."""

import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from index.filters.coercion import FAMILIES
from index.values import encode_keys, has_ordinals, ordinals
from index.values.buffers import Mask, true, valid
from index.values.domain import domain_of, find_domain
from index.values.readings import as_floats, as_integers, as_numbers, as_times
from index.values.times import read_times

COMPARABLE = "?"  # In place of an operator: the comparison is known, whichever way it comes out.
EQUAL_IN_ANY_CASE = "~"  # As `=`, but letter case does not count in text.
COMPARE: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ARROW_FUNCTIONS = {
    "=": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}


def compare_pairs(operator: str, left: pa.Array, right: pa.Array) -> Mask:
    """Say for which pairs a comparison holds. Text is read as the kind that it meets."""
    one, other = find_domain(left.type), find_domain(right.type)
    if one is None or other is None:
        return np.zeros(len(left), np.bool_)
    families = {FAMILIES[one.kind], FAMILIES[other.kind]}
    if operator == EQUAL_IN_ANY_CASE:
        both = map(pc.utf8_lower, (left, right)) if families == {"text"} else (left, right)
        return compare_pairs("=", *both)
    if families == {"text"}:
        times = read_times(left), read_times(right)
        timed, as_texts = valid(times[0]) & valid(times[1]), _present(operator, left, right)
        return np.where(timed, _present(operator, *times), as_texts)
    if len(families) == 1:
        return _present(operator, left, right)
    if "boolean" in (one.kind, other.kind) or not families <= {"text", "number", "instant"}:
        return np.zeros(len(left), np.bool_)
    if "instant" in families:
        return _present(operator, as_times(left), as_times(right))
    exact = as_integers(left), as_integers(right)
    rounded = _present(operator, as_numbers(left), as_numbers(right))
    return np.where(valid(exact[0]) & valid(exact[1]), _present(operator, *exact), rounded)


def _present(operator: str, left: pa.Array, right: pa.Array) -> Mask:
    present = valid(left) & valid(right)
    if operator == COMPARABLE or not present.any():
        return present
    return present & _compare(operator, left, right)


def _compare(operator: str, left: pa.Array, right: pa.Array) -> Mask:
    one, other = domain_of(left.type), domain_of(right.type)
    if one == other and has_ordinals(left.type):
        sides = [ordinals(left), ordinals(right)]
    elif one == other:
        keys = [encode_keys(left), encode_keys(right)]
        return true(pc.call_function(_ARROW_FUNCTIONS[operator], keys))
    elif "float" in (one.kind, other.kind):
        doubles = any(domain.kind == "float" and domain.width == 8 for domain in (one, other))
        type = pa.float64() if doubles else pa.float32()
        sides = [ordinals(as_floats(array, type)) for array in (left, right)]
    else:
        ratio = Fraction(one.unit, other.unit)
        sides = [_scaled(left, ratio.numerator), _scaled(right, ratio.denominator)]
    return np.asarray(COMPARE[operator](*sides), np.bool_)


def _scaled(array: pa.Array, factor: int) -> NDArray[Any]:
    """Each rank times `factor`: as machine integers where they all fit, else as Python's."""
    domain = domain_of(array.type)
    ranks: NDArray[Any]
    if domain.width > 8:
        keys = encode_keys(array).to_pylist()
        ranks = np.array([int.from_bytes(key or b"") - domain.bias for key in keys], object)
    else:
        ranks = ordinals(array)
        if domain.bias:
            ranks = (ranks - np.uint64(domain.bias)).view(np.int64)
        largest = max(1, int(ranks.max()), -int(ranks.min()))
        ranks = ranks.astype(np.int64 if largest * factor < 1 << 63 else object)
    ranks *= factor
    return ranks
