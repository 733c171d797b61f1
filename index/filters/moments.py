"""Dates, timestamps, times and durations in filters, read from text and from Python objects.

The host's time zone is never consulted: a time without a zone is in UTC.
"""

import datetime as dt
import re

import numpy as np
from msgspec import Struct

from index.errors import QueryError
from index.values.display import show_text
from index.values.domain import DAY, NANOSECONDS, SECOND, Kind
from index.values.times import read_time

_EPOCH = dt.datetime(1970, 1, 1)
_FOREVER = DAY * 10**30
_SPECIAL = {"epoch": 0, "infinity": _FOREVER, "-infinity": -_FOREVER}
_NUMPY_UNITS = {"W": 7 * DAY, "D": DAY, "h": 3600 * SECOND, "m": 60 * SECOND, **NANOSECONDS}

_CLOCK = r"(\d{1,9}):([0-5]?\d)(?::([0-5]?\d)(?:\.(\d*))?)?"
_FAR_YEAR = re.compile(r"(?as)(\d{5,6})([-/].*)")
_CYCLE_DAYS = 146_097  # The calendar repeats every 400 years.


class Moment(Struct, frozen=True):
    kind: Kind
    nanoseconds: int  # Since 1970 for a date or timestamp, since midnight for a time.
    months: int = 0  # Only an interval has these, besides its nanoseconds.

    def negated(self) -> "Moment":
        return Moment(self.kind, -self.nanoseconds, -self.months)


def read_timestamp(text: str) -> tuple[int, int]:
    """Nanoseconds since 1970 on the clock that the text is in, and that clock's lead over UTC."""
    stripped, cycles = text.strip(), 0
    # A bound may lie beyond every time that data can spell.
    if stripped.lower() in _SPECIAL:
        return _SPECIAL[stripped.lower()], 0
    if far := _FAR_YEAR.fullmatch(stripped):
        cycles, year = divmod(int(far[1]) - 2000, 400)
        stripped = f"{2000 + year}{far[2]}"
    if (time := read_time(stripped)) is None:
        raise QueryError(
            f"{show_text(text)} is not a date or timestamp; write it like '2025-03-04' or "
            "'2025-03-04 15:30:00', with any time zone like +02:00 or Europe/Paris"
        )
    return time[0] + cycles * _CYCLE_DAYS * DAY, time[1]


def read_clock(text: str, kind: Kind) -> int:
    """A time of day, or a duration written the same way, in nanoseconds."""
    match = re.fullmatch(f"(?a)(-?){_CLOCK}", text.strip())
    if match is not None:
        sign, *clock = match.groups()
        value = -_clock(*clock) if sign else _clock(*clock)
        if kind == "duration" or 0 <= value <= DAY:
            return value
    raise QueryError(f"{show_text(text)} is not a {kind}; write it like '15:30:00'")


def _clock(
    hours: str, minutes: str, seconds: str | None = None, fraction: str | None = None
) -> int:
    whole = int(hours) * 3600 + int(minutes) * 60 + int(seconds or 0)
    return whole * SECOND + int((fraction or "")[:9].ljust(9, "0"))


def days_since_1970(year: int, month: int, day: int) -> int | None:
    cycles, year = divmod(year - 2000, 400)  # This takes it past Python's year 9999.
    try:
        return (dt.datetime(2000 + year, month, day) - _EPOCH).days + cycles * _CYCLE_DAYS
    except ValueError:
        return None


def _length(delta: dt.timedelta | None) -> int:
    if delta is None:
        return 0
    whole = delta.days * DAY + delta.seconds * SECOND + delta.microseconds * 1000
    return whole + getattr(delta, "nanoseconds", 0)  # pandas has them.


def from_datetime(value: dt.date | dt.time | dt.timedelta) -> Moment | None:
    if value != value:  # pandas' NaT
        return None
    if isinstance(value, dt.timedelta):
        return Moment("duration", _length(value))
    days = (value.toordinal() - _EPOCH.toordinal()) * DAY if isinstance(value, dt.date) else 0
    if not isinstance(value, dt.datetime | dt.time):
        return Moment("date", days)
    seconds = value.hour * 3600 + value.minute * 60 + value.second
    time = seconds * SECOND + value.microsecond * 1000 + getattr(value, "nanosecond", 0)
    kind: Kind = "time" if isinstance(value, dt.time) else "timestamp"
    return Moment(kind, days + time - _length(value.utcoffset()))


def from_numpy(value: np.datetime64 | np.timedelta64) -> Moment | None:
    if np.isnat(value):
        return None
    is_instant = isinstance(value, np.datetime64)
    if is_instant and np.datetime_data(value.dtype)[0] in ("Y", "M"):
        value = value.astype("datetime64[D]")
    unit, step = np.datetime_data(value.dtype)
    if unit not in _NUMPY_UNITS:
        raise QueryError(f"a parameter cannot be a {value.dtype}; use a unit from weeks to ns")
    nanoseconds = int(value.astype(np.int64)) * step * _NUMPY_UNITS[unit]
    return Moment("timestamp" if is_instant else "duration", nanoseconds)
