"""Dates and times from ISO 8601 text, and from numbers that count from 1970."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.values.buffers import from_numpy, raw_values
from index.values.parsing import dates
from index.values.parsing.checks import Trust, all_match, require, strings

_UNITS = ["s", "ms", "us", "ns"]


def parse_moment(values: pa.Array, kind: pa.DataType, trust: Trust) -> pa.Array:
    """`values` have been through `to_iso`."""
    require(all_match(values, dates.ISO))
    if pa.types.is_date(kind):
        if trust >= Trust.KNOWN:
            values = pc.replace_substring_regex(values, r"[T ]00:00(:00(\.0+)?)?$", "")
        return values.cast(pa.date32()).cast(kind)
    if trust > Trust.GUESSED:
        # Spare zeros would make Arrow refuse a coarser unit.
        values = pc.replace_substring_regex(values, r"(?:(\.\d*[1-9])|\.)0*($|[-+Z])", r"\1\2")
        zoned = pc.match_substring_regex(values, dates.ZONED)
        aware = pc.if_else(zoned, values, pa.NA).cast(pa.timestamp(kind.unit, "UTC"))
        naive = pc.if_else(zoned, pa.NA, values).cast(pa.timestamp(kind.unit))
        return pc.coalesce(aware.cast(kind), naive.cast(kind))
    return values.cast(kind)


def from_epoch(numbers: pa.Array, kind: pa.DataType, unit: str | None) -> pa.Array:
    """Timestamps from text that counts from 1970.

    With no `unit`, each number counts in the one that puts it between 1973 and 5138. Smaller
    numbers are seconds.
    """
    require(all_match(numbers, r"^-?\d{1,19}(\.\d{0,9})?([eE]\+?\d\d?)?$"))
    exact = numbers.cast(pa.decimal256(29, 9))
    if unit is None:
        size = np.abs(raw_values(numbers.cast(pa.float64()), "f8"))
        steps = np.searchsorted([1e11, 1e14, 1e17], size, side="right")
    else:
        steps = np.full(len(numbers), _UNITS.index(unit))
    factors = strings([f"1e{3 * (_UNITS.index(kind.unit) - step)}" for step in range(4)])
    chosen = from_numpy(steps, pa.int64())
    counts = pc.multiply(exact, factors.cast(pa.decimal256(19, 9)).take(chosen))
    return counts.cast(pa.int64()).cast(kind)


def parse_clock(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Times of day, such as 13:05 or 13:05:09.25."""
    stamps = pc.replace_substring_regex(values, r"^(.*)$", r"1970-01-01 \1")
    return stamps.cast(pa.timestamp(kind.unit)).cast(kind)


def parse_exact_moment(values: pa.Array, kind: pa.DataType) -> pa.Array:
    return parse_moment(exact_iso(values), kind, Trust.KNOWN)


def exact_iso(values: pa.Array) -> pa.Array:
    """Times in any spelling that has one meaning, as ISO 8601. No placeholder becomes null."""
    iso = values if all_match(values, dates.ISO) else dates.to_iso(values, "", sure=True)
    require(iso.null_count == values.null_count)
    return iso
