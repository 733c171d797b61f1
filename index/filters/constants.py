"""The values that a filter can hold, and how literals, casts and parameters become them.

An int or Decimal is exact and a float is SQL's DOUBLE. A str has no type yet: it is read as the
type of whatever it is compared with. The caller adds the position to any error from here.
"""

import datetime as dt
import math
import re
import uuid
from collections.abc import Collection, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import TypeAlias, TypeGuard

import numpy as np
import pyarrow as pa

from index.deadline import checked
from index.errors import QueryError
from index.filters.intervals import read_interval, shifted
from index.filters.moments import Moment, from_datetime, from_numpy, read_clock, read_timestamp
from index.values.display import show_text
from index.values.domain import DAY, domain_of, find_domain

Number: TypeAlias = int | Decimal | float
Constant: TypeAlias = Number | str | bytes | Moment | None

_MOST_DIGITS = 400  # Past every column type, and small enough for exact arithmetic to be quick.
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}
_DIGITS = r"[0-9]++(?:_[0-9]++)*+"
_NUMBER = rf"[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:e[-+]?[0-9]{{1,9}})?"
_INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}
_INTEGERS = {
    **{name: range(-(2 ** (bits - 1)), 2 ** (bits - 1)) for name, bits in _INTEGER_BITS.items()},
    **{"U" + name: range(2**bits) for name, bits in _INTEGER_BITS.items()},
}
_OTHER_TYPES = "BOOLEAN FLOAT DOUBLE DECIMAL TEXT BLOB DATE TIME TIMESTAMP TIMESTAMPTZ TIMESTAMP_NS"

# Each spelling of a type, and the name that `cast` knows it by.
TYPES = {
    **{name: name for name in (*_INTEGERS, *_OTHER_TYPES.split())},
    "INTERVAL": "INTERVAL",
    "INT": "INTEGER",
    "BOOL": "BOOLEAN",
    "REAL": "FLOAT",
    "NUMERIC": "DECIMAL",
    "VARCHAR": "TEXT",
    "STRING": "TEXT",
    "BYTEA": "BLOB",
    "DATETIME": "TIMESTAMP",
}


def number(token: str) -> Number:
    """A numeric literal. As in DuckDB, an exponent makes it a DOUBLE."""
    if len(token) > _MOST_DIGITS or "e" in token or "E" in token:
        return float(token)
    return Decimal(token) if "." in token else int(token)


def signed(value: Constant, negative: bool) -> Constant:
    if value is None:
        return None
    if _is_interval(value):
        return value.negated() if negative else value
    if isinstance(value, bool) or not isinstance(value, Number):
        raise QueryError(f"a sign goes before a number, not before {describe(value)}")
    if not negative:
        return value
    return value.copy_negate() if isinstance(value, Decimal) else -value


def added(left: Constant, right: Constant, subtract: bool) -> Constant:
    """`left + right` or `left - right`: a moment and an interval, or a date and a count of days."""
    if left is None or right is None:
        return None
    if isinstance(left, str) and _is_interval(right):
        left = cast(left, "TIMESTAMPTZ", 0, 0)
    elif isinstance(left, Moment) and isinstance(right, str):
        right = read_interval(right)
    if _is_interval(left) and not subtract:
        left, right = right, left
    if isinstance(left, Moment) and _is_interval(right):
        return shifted(left, right.negated() if subtract else right)
    if isinstance(left, Moment) and left.kind == "date" and type(right) is int:
        return Moment("date", left.nanoseconds + (-right if subtract else right) * DAY)
    raise QueryError(
        "arithmetic is supported only for a time and an interval, as in now() - INTERVAL 7 DAY"
    )


def _is_interval(value: Constant) -> TypeGuard[Moment]:
    return isinstance(value, Moment) and value.kind == "duration"


def describe(value: Constant) -> str:
    if isinstance(value, Moment):
        return f"a {value.kind}"
    names = {bool: "a boolean", str: "a string", bytes: "a blob", type(None): "NULL"}
    return names.get(type(value), "a number")


def read_number(text: str) -> Number:
    """The number that a string spells, exactly. Only infinities and NaN come out as floats."""
    word = text.strip().lower()
    if re.fullmatch(_NUMBER, word):
        return _bounded(Decimal(word))
    if re.fullmatch(r"0x[0-9a-f]{1,64}|0b[01]{1,256}", word):
        return int(word, 0)
    if re.fullmatch(r"[-+]?(?:inf|infinity|nan)", word):
        return float(word)
    raise QueryError(f"{show_text(text)} is not a number")


def read_boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise QueryError(f"{show_text(text)} is not a boolean; write TRUE or FALSE")
    return _BOOLEANS[text.lower()]


def read_blob(text: str) -> bytes:
    if not text.isascii() or re.search(r"\\(?!x[0-9a-fA-F]{2})", text):
        raise QueryError(
            f"{show_text(text)} is not a blob; write a backslash or a byte outside ASCII as \\xAB"
        )
    return text.encode().decode("unicode_escape").encode("latin-1")


def from_hex(digits: str) -> bytes:
    try:
        return bytes.fromhex(digits)
    except ValueError:
        raise QueryError(f"{show_text(digits)} is not pairs of hexadecimal digits") from None


def utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise QueryError(f"{show_text(text)} is not valid Unicode") from None


def rounded(value: int | Decimal | Fraction, unit: int | Fraction) -> int:
    """The nearest whole number of units; halves go away from zero, as in SQL's casts."""
    top, bottom = value.as_integer_ratio()
    top, bottom = top * unit.denominator, bottom * unit.numerator
    magnitude = (2 * abs(top) + bottom) // (2 * bottom)
    return -magnitude if top < 0 else magnitude


def to_float(value: Number) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _bounded(value: Decimal) -> Number:
    """Clamps extreme numbers such as 1e999999999, which changes no comparison with a column."""
    if not value.is_finite():
        return math.nan if value.is_nan() else float(value)
    if value and abs(value.adjusted()) > _MOST_DIGITS:
        return Decimal(f"1e{_MOST_DIGITS if value.adjusted() > 0 else -_MOST_DIGITS}").copy_sign(
            value
        )
    if len(value.as_tuple().digits) > 4 * _MOST_DIGITS:
        raise QueryError(f"a number has more than {4 * _MOST_DIGITS} digits")
    return value or 0


def cast(value: Constant, type: str, precision: int, scale: int) -> Constant:
    """`value::type`, for a name from `TYPES`. Only DECIMAL looks at precision and scale."""
    result: Constant = None
    if value is None:
        return None
    if type == "TEXT":
        result = value if isinstance(value, str) else None
    elif type == "BLOB":
        result = read_blob(value) if isinstance(value, str) else value
        result = result if isinstance(result, bytes) else None
    elif type == "INTERVAL":
        result = read_interval(value) if isinstance(value, str) else value
        result = result if _is_interval(result) else None
    elif type == "DATE" or type.startswith("TIME"):
        result = _cast_moment(value, type)
    elif type == "BOOLEAN" and isinstance(value, str):
        result = read_boolean(value)
    elif isinstance(value, str | Number):
        numeric = read_number(value) if isinstance(value, str) else value
        result = _cast_number(numeric, type, precision, scale)
    if result is None:
        raise QueryError(f"cannot cast {describe(value)} to {type}")
    return result


def _cast_number(value: Number, type: str, precision: int, scale: int) -> Number:
    if type == "BOOLEAN":
        return value != 0
    if type == "DOUBLE":
        return to_float(value)
    if type == "FLOAT":
        floats = domain_of(pa.float32())
        return floats.float_at(floats.nearest_float(to_float(value)))
    if not isinstance(value, float) or math.isfinite(value):
        if type == "DECIMAL":
            digits = rounded(Fraction(value), Fraction(1, 10**scale))
            if abs(digits) < 10**precision:
                return Decimal(f"{digits}e-{scale}")
        else:
            whole = round(value) if isinstance(value, float) else rounded(value, 1)
            if whole in _INTEGERS[type]:
                return whole
    raise QueryError(f"the number is out of range for {type}")


def _cast_moment(value: Constant, type: str) -> Moment | None:
    if isinstance(value, str) and type == "TIME":
        value = Moment("time", read_clock(value, "time"))
    elif isinstance(value, str):
        local, offset = read_timestamp(value)
        value = Moment("timestamp", local - offset if type == "TIMESTAMPTZ" else local)
    if not isinstance(value, Moment):
        return None
    if value.kind not in (("time",) if type == "TIME" else ("date", "timestamp")):
        return None
    unit = {"DATE": DAY, "TIMESTAMP_NS": 1}.get(type, 1000)
    nanoseconds = value.nanoseconds // unit * unit
    if type == "TIME":
        return Moment("time", nanoseconds)
    return Moment("date" if type == "DATE" else "timestamp", nanoseconds)


def from_python(value: object) -> Constant:
    """A parameter's value. Subclasses, such as enums and NumPy's, become the plain type."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, np.datetime64 | np.timedelta64):  # The latter is a NumPy integer too.
        return from_numpy(value)
    if isinstance(value, int | np.integer):
        whole = int(value)
        return whole if whole.bit_length() < 4 * _MOST_DIGITS else _bounded(Decimal(whole))
    if isinstance(value, float | np.floating):
        return float(value)
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, Decimal):
        return _bounded(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, dt.date | dt.time | dt.timedelta):
        return from_datetime(value)
    if isinstance(value, pa.Scalar):
        return _from_arrow(value)
    if isinstance(value, uuid.UUID):
        return str(value)  # As a load stores it.
    if type(value).__name__ in ("NAType", "MaskedConstant"):  # The nulls of pandas and NumPy.
        return None
    advice = "a list goes after IN" if is_list(value) else "pass a number, string, bytes or time"
    raise QueryError(f"a value of type {type(value).__name__} cannot be used here; {advice}")


def _from_arrow(value: pa.Scalar) -> Constant:
    """Times skip Python's types, which have fewer years and no nanoseconds."""
    domain = find_domain(value.type)
    if value.is_valid and domain is not None and pa.types.is_temporal(value.type):
        return Moment(domain.kind, int(value.value * domain.unit))
    return from_python(value.as_py())


def is_list(value: object) -> TypeGuard[Collection[object]]:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    if isinstance(value, str | bytes | bytearray | memoryview | Mapping):
        return False
    return hasattr(value, "__len__") and hasattr(value, "__iter__")


def from_python_list(values: object) -> list[Constant]:
    if not is_list(values):
        raise QueryError(
            f"this parameter must be a list, tuple or set, not {type(values).__name__}; "
            "for one value, write IN (:name)"
        )
    return [from_python(value) for value in checked(values)]
