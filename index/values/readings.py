"""Reads a value as another kind: text as the number that it spells, and either as a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.values.buffers import Mask, bitmap, from_numpy, raw_values, true, valid
from index.values.times import TIME_TYPE, read_times
from index.values.types import is_moment, is_number, is_text

JSON_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,9})?"
EPOCH_SECONDS = range(631_152_000, 4_133_980_800)  # The years 1990 to 2100.
EPOCH_UNITS = (1, 10**3, 10**6, 10**9)  # In a second. Each puts those years in a range of its own.
EXACT_IN_FLOAT = 2**53  # From here on, neighbouring integers may share a float.
BIG_INTEGER = pa.decimal128(38, 0)
_INTEGER = r"^-?(?:0|[1-9][0-9]{0,37})$"


def where_valid(array: pa.Array, mask: Mask) -> pa.Array:
    """The same values, with a null wherever the mask is false."""
    keep = pa.Array.from_buffers(pa.bool_(), len(mask), [None, bitmap(mask)])
    return pc.if_else(keep, array, pa.nulls(1, array.type)[0])


def as_integers(values: pa.Array) -> pa.Array:
    """Numbers as they are, and each text as the integer of up to 38 digits that it is, or null."""
    if not is_text(values.type):
        return values
    return where_valid(values, true(pc.match_substring_regex(values, _INTEGER))).cast(BIG_INTEGER)


def as_numbers(values: pa.Array) -> pa.Array:
    """Numbers as they are, and each text as the float that it spells as JSON would, or null."""
    if not is_text(values.type):
        return values
    spelled = true(pc.match_substring_regex(values, f"^{JSON_NUMBER}$"))
    return where_valid(values, spelled).cast(pa.float64())


def as_floats(numbers: pa.Array, type: pa.DataType) -> pa.Array:
    """The nearest floats of a type."""
    if pa.types.is_decimal(numbers.type):
        numbers = numbers.cast(pa.string())  # The direct cast does not round correctly.
    return numbers.cast(type, safe=False)


def as_times(values: pa.Array) -> pa.Array:
    """Each value as a time, or null. Numbers, and digits in text, count from 1970."""
    if is_moment(values.type):
        return values
    if is_text(values.type):
        times = read_times(values)
        is_whole = times.null_count == values.null_count
        return times if is_whole else pc.coalesce(times, as_times(as_numbers(values)))
    if not is_number(values.type):
        return pa.nulls(len(values), TIME_TYPE)
    is_exact = values.type == pa.int64()
    numbers = (
        raw_values(values, "i8") if is_exact else raw_values(values.cast(pa.float64(), False), "f8")
    )
    counts, found = np.zeros(len(values), np.int64), np.zeros(len(values), np.bool_)
    for unit in EPOCH_UNITS:
        own = (numbers >= EPOCH_SECONDS.start * unit) & (numbers < EPOCH_SECONDS.stop * unit)
        if unit > 10**6:
            counts[own] = numbers[own] // (unit // 10**6)
        else:
            scaled = numbers[own] * (10**6 // unit)
            counts[own] = scaled if is_exact else np.rint(scaled)
        found |= own
    return from_numpy(counts, TIME_TYPE, found & valid(values))
