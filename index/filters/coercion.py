"""Where a constant falls among a column's values, by DuckDB's rules for mixing types."""

import math
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa

from index.errors import QueryError
from index.filters import constants
from index.filters.constants import Constant, Number
from index.filters.moments import Moment, read_clock, read_timestamp
from index.values.domain import DAY, Domain, domain_of
from index.values.sets import Edge

# The kinds of value that can be compared with each other.
FAMILIES = {
    **dict.fromkeys(("boolean", "integer", "decimal", "float"), "number"),
    **dict.fromkeys(("date", "timestamp"), "instant"),
    **{kind: kind for kind in ("text", "binary", "time", "duration")},
}

_BEYOND = 1e100  # Larger than any integer or decimal.


def locate(domain: Domain, value: Constant) -> tuple[Edge, Edge]:
    """The half-open interval of the domain that equals a non-null constant.

    It is empty, but still in the right place, for a constant that no value equals.
    """
    if isinstance(value, str):
        if domain.kind == "text":
            key = constants.utf8(value)
            return key, key + b"\0"
        return _locate_string(domain, value)
    family = FAMILIES[domain.kind]
    if family == "number" and isinstance(value, Number):
        return _locate_number(domain, value)
    if isinstance(value, Moment) and FAMILIES[value.kind] == family:
        # In a comparison, DuckDB counts an interval's month as 30 days.
        return _locate_exact(value.nanoseconds + value.months * 30 * DAY, domain.unit)
    if isinstance(value, bytes) and family == "binary":
        return value, value + b"\0"
    advice = "; put the value in single quotes" if family != "number" else ""
    raise QueryError(
        f"cannot compare {domain.kind} values with {constants.describe(value)}{advice}"
    )


def _locate_string(domain: Domain, text: str) -> tuple[Edge, Edge]:
    """A string is cast to the column's type, and so rounded, before it is compared."""
    match domain.kind:
        case "binary":
            return locate(domain, constants.read_blob(text))
        case "boolean":
            return locate(domain, constants.read_boolean(text))
        case "time" | "duration":
            return _locate_exact(_truncated(read_clock(text, domain.kind), domain), domain.unit)
        case "date":
            return _locate_exact(read_timestamp(text)[0] // DAY * DAY, domain.unit)
        case "timestamp":
            local, offset = read_timestamp(text)
            instant = _truncated(local - offset, domain)
            if domain.zoned:  # DuckDB has no zoned type coarser than microseconds to round to.
                return _locate_exact(instant, domain.unit)
            rank = constants.rounded(instant, domain.unit)
            return rank, rank + 1
    number = constants.read_number(text)
    if domain.kind == "float" or isinstance(number, float):
        return _locate_number(domain, number)
    rank = constants.rounded(number, domain.unit)
    return rank, rank + 1


def _truncated(nanoseconds: int, domain: Domain) -> int:
    return nanoseconds if domain.unit == 1 else nanoseconds // 1000 * 1000


def _locate_exact(value: int | Decimal, unit: int | Fraction) -> tuple[int, int]:
    top, bottom = value.as_integer_ratio()
    below, rest = divmod(top * unit.denominator, bottom * unit.numerator)
    return below + (rest > 0), below + 1


def _locate_number(domain: Domain, value: Number) -> tuple[int, int]:
    if domain.kind == "float":
        rank = domain.nearest_float(constants.to_float(value))
        # An exact number is rounded to the column's type, but a DOUBLE widens the column.
        if isinstance(value, float):
            nearest = domain.float_at(rank)
            return rank + (nearest < value), rank + 1 - (nearest > value)
        return rank, rank + 1
    if not isinstance(value, float):
        return _locate_exact(value, domain.unit)
    if not abs(value) < _BEYOND:
        edge = domain.low if value < 0 else domain.high
        return edge, edge
    above = math.nextafter(value, math.inf)
    return _first_rounding_to(value, domain.unit), _first_rounding_to(above, domain.unit)


def _first_rounding_to(value: float, unit: int | Fraction) -> int:
    """The lowest rank that is at least `value` once it is cast to DOUBLE."""
    midpoint = (Fraction(math.nextafter(value, -math.inf)) + Fraction(value)) / 2
    rank = midpoint // unit
    return rank + (float(rank * unit) < value)


def unify(domain: Domain, values: list[Constant]) -> list[Constant]:
    """Gives the constants of one IN or BETWEEN a common type, which their widest one decides."""
    types = set(map(type, values)) - {type(None)}
    if len(types) < 2:
        return values
    if FAMILIES[domain.kind] == "number" and float in types:
        numbers = [constants.read_number(v) if isinstance(v, str) else v for v in values]
        return [constants.to_float(v) if isinstance(v, Number) else v for v in numbers]
    if domain.kind in ("integer", "decimal") and types >= {str, Decimal}:
        scale = max(-int(v.as_tuple().exponent) for v in values if isinstance(v, Decimal))
        if Fraction(10) ** -scale < domain.unit:
            return [_with_scale(v, scale) if isinstance(v, str) else v for v in values]
    if FAMILIES[domain.kind] == "instant" and any(
        isinstance(v, Moment) and v.kind == "timestamp" for v in values
    ):
        return [_as_timestamp(v, domain) if isinstance(v, str) else v for v in values]
    return values


def _with_scale(text: str, scale: int) -> Number:
    number = constants.read_number(text)
    if isinstance(number, float):
        return number
    return Decimal(f"{constants.rounded(number, Fraction(10) ** -scale)}e{-scale}")


def _as_timestamp(text: str, domain: Domain) -> Moment:
    local, offset = read_timestamp(text)
    return Moment("timestamp", _truncated(local - offset, domain))


def domain_for(values: list[Constant]) -> Domain:
    """A domain in which constants can be compared with each other, when no column is involved."""
    typed = [value for value in values if not isinstance(value, str | None)]
    if not typed:
        return Domain("text")
    if any(isinstance(value, float) for value in typed):
        return domain_of(pa.float64())
    if all(isinstance(value, bool) for value in typed):
        return Domain("boolean", 1, 0, 2)
    if isinstance(typed[0], bytes):
        return Domain("binary")
    if isinstance(typed[0], Moment):
        dates = all(isinstance(value, Moment) and value.kind == "date" for value in typed)
        return Domain("timestamp" if typed[0].kind == "date" and not dates else typed[0].kind)
    scales = [-int(value.as_tuple().exponent) for value in typed if isinstance(value, Decimal)]
    return Domain("decimal", unit=Fraction(1, 10 ** max([0, *scales])))
