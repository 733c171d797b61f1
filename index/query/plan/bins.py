"""The bins of a histogram: reading `every`, choosing it, and finding the bin of each value.

Bins of time start where DuckDB's `time_bucket` starts them: a whole number of widths after Monday
2000-01-03, or for months after 2000-01-01, at midnight in the zone.
"""

import datetime as dt
import math
import re
import zoneinfo
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from index.errors import QueryError
from index.values import encode_keys, ordinals
from index.values.buffers import from_integers, from_numpy, raw_values
from index.values.domain import DAY, NANOSECONDS, SECOND, domain_of
from index.values.readings import BIG_INTEGER, as_floats
from persist.bulk import Ints

ABOUT_BINS = 60

UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "mo": 2_629_746}
_ROUND_TIMES = (
    *("1s", "2s", "5s", "10s", "15s", "30s", "1m", "2m", "5m", "10m", "15m", "30m"),
    *("1h", "2h", "3h", "6h", "12h", "1d", "2d", "1w", "2w", "1mo", "3mo", "6mo"),
    *(f"{12 * years * 10**power}mo" for power in range(5) for years in (1, 2, 5)),
)
_TIME = re.compile(r"\s*([0-9]{1,9})\s*(s|m|h|d|w|mo)\s*")
_ORIGIN_DAY, _ORIGIN_MONTH = 10_959, 360  # Counted from 1970.
_EPOCH = dt.datetime(1970, 1, 1)
_MOST_STEPS = 10**36  # The start of a wider bin might not fit a decimal.
_KNOWN_DAYS = (-718_000, 2_932_000)  # Python's dates end about here.


class Bins(Protocol):
    @property
    def type(self) -> pa.DataType:
        """The type of the bins' starts."""

    def keys(self, values: pa.Array) -> pa.Array:
        """Return a number for each value's bin, rising with the bins. No value may be null."""

    def starts(self, keys: pa.Array) -> pa.Array: ...


def is_duration(every: object) -> bool:
    return isinstance(every, dt.timedelta) or bool(
        isinstance(every, str) and _TIME.fullmatch(every)
    )


def _is_instant(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def read_zone(name: object) -> dt.tzinfo | None:
    """Return a time zone, or None for UTC."""
    if isinstance(name, dt.tzinfo):
        name = getattr(name, "key", None) or str(name)
    if isinstance(name, str) and name.upper() in ("UTC", "Z", "GMT"):
        return None
    try:
        if not isinstance(name, str) or not name[:1].isupper():  # "localtime" is a host's file.
            raise ValueError
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise QueryError(
            f"unknown time zone {name!r:.80}. Give UTC, or a name such as Europe/Paris"
        ) from None


def round_width(kind: pa.DataType, low: pa.Scalar, high: pa.Scalar) -> str:
    """Return a round `every` that cuts the values from `low` to `high` into about 60 bins."""
    if _is_instant(kind):
        span = (high.value - low.value) * domain_of(kind).unit / SECOND if low.is_valid else 0
        choices = _ROUND_TIMES[_ROUND_TIMES.index("1d") if pa.types.is_date(kind) else 0 :]
        return min(choices, key=lambda every: _misfit(span, _seconds_in(every)))
    span = float(high.as_py()) / 2 - float(low.as_py()) / 2 if low.is_valid else 0.0
    if not span:
        return "1"
    power = max(-300, math.floor(math.log10(span) + math.log10(2 / ABOUT_BINS)))
    widths = [Decimal(digit).scaleb(power) for digit in (1, 2, 5, 10)]
    width = min(widths, key=lambda each: _misfit(Decimal(span) * 2, each))
    if not pa.types.is_floating(kind):
        width = max(width, Decimal(1).scaleb(-getattr(kind, "scale", 0)))
    return f"{width.normalize():f}" if abs(power) < 20 else str(width)


def _misfit(span: Any, width: Any) -> float:
    """Return how far a width is from giving `ABOUT_BINS` bins. With no span, narrower is better."""
    return abs(math.log(max(float(span / width), 1e-9) / ABOUT_BINS)) if span else float(width)


def _seconds_in(every: str) -> int:
    count, unit = _read_time(every)
    return count * UNIT_SECONDS[unit]


def _read_time(every: object) -> tuple[int, str]:
    if isinstance(every, dt.timedelta) and every.total_seconds() % 1 == 0:
        every = f"{int(every.total_seconds())}s" if every.seconds else f"{every.days}d"
    found = _TIME.fullmatch(every) if isinstance(every, str) else None
    if found is None or not int(found[1]):
        raise QueryError(
            f"every must be a whole number of s, m, h, d, w or mo, such as '15m', not {every!r:.80}"
        )
    return int(found[1]), found[2]


def bins_for(kind: pa.DataType, every: object, zone: dt.tzinfo | None) -> Bins:
    if pa.types.is_null(kind):
        return _FloatBins(1.0, kind)  # It has no values yet, so any width will do.
    if _is_instant(kind):
        return _time_bins(kind, *_read_time(every), zone)
    try:
        if isinstance(every, bool) or not isinstance(every, str | Decimal | Real):
            raise InvalidOperation
        width = Decimal(str(every).strip())
        if not (width.is_finite() and 0 < float(width) < math.inf):
            raise InvalidOperation
    except InvalidOperation:
        raise QueryError(
            f"for a column of numbers, every must be a number above zero, not {every!r:.80}"
        ) from None
    if not pa.types.is_floating(kind):
        domain = domain_of(kind)
        ranks = Fraction(width) / domain.unit
        if ranks.denominator == 1 and ranks < _MOST_STEPS:
            return _ExactBins(kind, int(ranks))
    return _FloatBins(float(width))


class _FloatBins(NamedTuple):
    width: float
    type: pa.DataType = pa.float64()

    def keys(self, values: pa.Array) -> pa.Array:
        with np.errstate(all="ignore"):
            floats = raw_values(as_floats(values, pa.float64()), "f8")
            return from_numpy(np.floor(floats / self.width) * self.width + 0.0, self.type)

    def starts(self, keys: pa.Array) -> pa.Array:
        return keys


class _ExactBins(NamedTuple):
    """Integers or decimals, in bins that are a whole number of their smallest step wide."""

    given: pa.DataType
    steps: int

    @property
    def type(self) -> pa.DataType:
        if pa.types.is_decimal(self.given):
            wide = self.given.precision > 36
            return (
                pa.decimal256(76, self.given.scale) if wide else pa.decimal128(38, self.given.scale)
            )
        return pa.uint64() if self.given == pa.uint64() else pa.int64()

    def keys(self, values: pa.Array) -> pa.Array:
        domain = domain_of(self.given)
        if domain.width > 8 or self.steps >= 2**63:
            ranks = (int.from_bytes(key) - domain.bias for key in encode_keys(values).to_pylist())
            return from_integers([rank // self.steps for rank in ranks], pa.decimal256(76, 0))
        numbers = ordinals(values) - np.uint64(domain.bias)
        if not domain.bias:
            return from_numpy(numbers // self.steps, pa.uint64())
        return from_numpy(numbers.view(np.int64) // self.steps, pa.int64())

    def starts(self, keys: pa.Array) -> pa.Array:
        ranks = [int(key) * self.steps for key in keys.to_pylist()]
        if ranks[0] <= -(10**76):
            raise QueryError("the lowest bin would start below the least decimal")
        is_too_low = self.type == pa.int64() and ranks[0] < -(2**63)
        return from_integers(ranks, BIG_INTEGER if is_too_low else self.type)


def _time_bins(kind: pa.DataType, count: int, unit: str, zone: dt.tzinfo | None) -> Bins:
    if pa.types.is_date(kind):
        if unit in ("s", "m", "h") and count * UNIT_SECONDS[unit] % 86_400:
            raise QueryError("a column of dates takes whole days, such as '1d', '1w' or '1mo'")
        result, zone = pa.date32(), None
    else:
        name = str(zone) if zone else "UTC" if kind.tz else None
        result = pa.timestamp(kind.unit, name)
    per_day = DAY // int(domain_of(kind).unit)
    width = count * UNIT_SECONDS[unit] * per_day // 86_400
    if width >= 2**62:
        raise QueryError(f"{count}{unit} is too wide for a column of the type {kind}")
    if unit == "mo" or (zone and unit in ("d", "w")):
        return _CalendarBins(result, per_day, count * (7 if unit == "w" else 1), unit == "mo", zone)
    return _EvenBins(result, per_day, width, _midnight(_ORIGIN_DAY, zone) * per_day // 86_400)


def _ticks(values: pa.Array) -> Ints:
    return raw_values(values, f"i{values.type.byte_width}").astype(np.int64, copy=False)


def _instants(ticks: list[int], per_day: int, kind: pa.DataType) -> pa.Array:
    if pa.types.is_date(kind):
        return from_numpy(np.array([max(t // per_day, -(2**31)) for t in ticks], np.int32), kind)
    if ticks and ticks[0] < -(2**63) and kind.unit == "ns":
        return _instants(
            [t // NANOSECONDS["us"] for t in ticks], per_day, pa.timestamp("us", kind.tz)
        )
    return from_numpy(np.array([max(t, -(2**63)) for t in ticks], np.int64), kind)


def _midnight(day: int, zone: dt.tzinfo | None) -> int:
    """Return the second, since 1970 UTC, at which a day begins in a zone.

    As in DuckDB, that is the second midnight if clocks go back, and the jump if they skip it.
    """
    if zone is None:
        return day * 86_400
    wall = _EPOCH + dt.timedelta(days=min(max(day, _KNOWN_DAYS[0]), _KNOWN_DAYS[1]))
    offsets = (wall.replace(tzinfo=zone, fold=fold).utcoffset() for fold in (0, 1))
    least = min(offset or dt.timedelta() for offset in offsets)
    return day * 86_400 - least // dt.timedelta(seconds=1)


class _EvenBins(NamedTuple):
    """Bins of time that all have one `width`, counted in the column's own unit."""

    type: pa.DataType
    per_day: int
    width: int
    origin: int

    def keys(self, values: pa.Array) -> pa.Array:
        ticks, shift = _ticks(values), self.origin % self.width
        numbers = ticks // self.width
        if shift:  # Subtracting it first could overflow.
            numbers -= ticks - numbers * self.width < shift
        return from_numpy(numbers, pa.int64())

    def starts(self, keys: pa.Array) -> pa.Array:
        shift = self.origin % self.width
        return _instants(
            [n * self.width + shift for n in keys.to_pylist()], self.per_day, self.type
        )


class _CalendarBins(NamedTuple):
    """Days or months, whose length varies. A key is the number of a bin since the origin."""

    type: pa.DataType
    per_day: int
    length: int
    months: bool
    zone: dt.tzinfo | None

    def keys(self, values: pa.Array) -> pa.Array:
        ticks = _ticks(values)
        days = ticks // self.per_day
        low, high = int(days.min()), int(days.max())
        days = np.arange(low, high + 1) if high - low < 1000 else np.unique(days)
        # No zone is more than a day from UTC.
        numbers = np.unique(self._numbers(np.concatenate([days - 1, days, days + 1])))
        starts = map(self._start, numbers.tolist())
        edges = [max(start, -(2**63)) for start in starts if start < 2**63]
        return from_numpy(numbers[np.array(edges).searchsorted(ticks, "right") - 1], pa.int64())

    def starts(self, keys: pa.Array) -> pa.Array:
        return _instants(list(map(self._start, keys.to_pylist())), self.per_day, self.type)

    def _numbers(self, days: Ints) -> NDArray[np.int64]:
        if not self.months:
            return (days - _ORIGIN_DAY) // self.length
        months = days.astype("M8[D]").astype("M8[M]").astype(np.int64)
        return (months - _ORIGIN_MONTH) // self.length

    def _start(self, number: int) -> int:
        day = _ORIGIN_DAY + number * self.length
        if self.months:
            month = np.datetime64(_ORIGIN_MONTH + number * self.length, "M")
            day = int(month.astype("M8[D]").astype(np.int64))
        return _midnight(day, self.zone) * self.per_day // 86_400
