"""The standard spelling of each type that is not nested.

Results are shown in it, and stored values take it when their column becomes text.
"""

from collections.abc import Callable
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from index.values.buffers import raw_values, text_array
from index.values.types import is_text

_TEXT = pa.large_string()
# The spelling of a blob in a filter: printable ASCII as it is, and other bytes as \xAB.
_BYTE_ESCAPES = {byte: f"\\x{byte:02X}" for byte in (*range(32), ord("\\"), *range(127, 256))}


def spelled(values: pa.Array) -> pa.Array:
    """Each value as a `large_string` that loses nothing. Nulls stay null."""
    kind = values.type
    if is_text(kind) or types.is_integer(kind) or types.is_boolean(kind) or types.is_null(kind):
        return values.cast(_TEXT)
    if types.is_floating(kind):
        return (values.cast(pa.float32()) if types.is_float16(kind) else values).cast(_TEXT)
    if types.is_decimal(kind):
        texts = values.cast(_TEXT)
        return _with(texts, pc.match_substring(texts, "E"), values, _without_exponent)
    if types.is_date(kind):
        return _calendar(values.cast(pa.date32(), safe=False), "D")
    if types.is_timestamp(kind):
        return _timestamps(values)
    if types.is_time(kind):
        return _trimmed(values.cast(_TEXT), kind.unit)
    if types.is_duration(kind):
        return values.cast(_TEXT)
    return text_array(map(_one, values.to_pylist()))


def printed(values: pa.Array) -> pa.Array:
    """Each value as the text that a query sees in it.

    A float has no exponent where it may stand for an integer, since a fraction in any other row
    makes floats of a column of integers.
    """
    texts = spelled(values)
    if not types.is_floating(values.type):
        return texts
    is_long = pc.match_substring_regex(texts, r"e\+1[0-5]$")
    return _with(texts, is_long, texts, _without_exponent)


def _one(value: object) -> str | None:
    if isinstance(value, bytes):
        return value.decode("latin-1").translate(_BYTE_ESCAPES)
    if isinstance(value, pa.MonthDayNano):  # An interval of DuckDB's, as an ISO 8601 duration.
        seconds = Decimal(value.nanoseconds).scaleb(-9).normalize()
        return f"P{value.months}M{value.days}DT{seconds:f}S"
    return None if value is None else str(value)


def _without_exponent(numbers: pa.Array) -> pa.Array:
    return text_array(f"{Decimal(text):f}" for text in numbers.cast(_TEXT).to_pylist())


def _timestamps(values: pa.Array) -> pa.Array:
    unit = values.type.unit
    texts = _trimmed(_calendar(values.view(pa.timestamp(unit)), unit), unit)
    texts = pc.replace_substring(texts, " ", "T", max_replacements=1)
    return pc.binary_join_element_wise(texts, *text_array(["Z", ""])) if values.type.tz else texts


def _trimmed(clocks: pa.Array, unit: str) -> pa.Array:
    """Drop the zeros at the end of the fractions of a second."""
    return clocks if unit == "s" else pc.ascii_rtrim(pc.ascii_rtrim(clocks, "0"), ".")


def _calendar(values: pa.Array, unit: str) -> pa.Array:
    """Arrow gives up past the year 32767, where some systems keep "infinity". NumPy does not."""

    def by_numpy(far: pa.Array) -> pa.Array:
        return text_array(
            map(str, raw_values(far, f"i{far.type.byte_width}").astype(f"M8[{unit}]"))
        )

    texts = values.cast(_TEXT)
    return _with(texts, pc.starts_with(texts, "<"), values, by_numpy)


def _with(
    texts: pa.Array, where: pa.Array, values: pa.Array, spell: Callable[[pa.Array], pa.Array]
) -> pa.Array:
    """The texts, with some of the values spelled in another way."""
    if not where.true_count:
        return texts
    return pc.replace_with_mask(texts, where, spell(values.filter(where)))
