"""The one grammar for times written as text, in data and in filters alike.

A time is text that a load would read as one without being told anything: ISO 8601, or a spelling
of `parsing.dates` that has one meaning. So neither 03/04/2025 nor 20140328 is a time. One with no
zone is in UTC, and a date is its midnight.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.values.buffers import from_numpy, raw_values, text_array, true
from index.values.domain import SECOND
from index.values.parsing import dates

TIME_TYPE = pa.timestamp("us", "UTC")

_EPOCH = datetime(1970, 1, 1)
_is_iso = re.compile(dates.ISO, re.ASCII).fullmatch
_may_be_time = re.compile(dates.START, re.ASCII).match
_FRACTION = re.compile(r"\.(\d+)")


def read_time(text: str) -> tuple[int, int] | None:
    """Nanoseconds since 1970 on the text's own clock, and that clock's lead over UTC.

    Returns None if the text is not a time.
    """
    text = text.strip()
    if not _is_iso(text) and _may_be_time(text):
        text = dates.respelled(text_array([text.encode(errors="replace")]))[0].as_py()
    return _from_iso(text) if _is_iso(text) else None


def _from_iso(text: str) -> tuple[int, int] | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:  # There is no such day.
        return None
    second = timedelta(seconds=1)
    seconds = (moment.replace(tzinfo=None) - _EPOCH) // second
    fraction = int(found[1].ljust(9, "0")) if (found := _FRACTION.search(text)) else 0
    return seconds * SECOND + fraction, (moment.utcoffset() or timedelta()) // second * SECOND


def read_times(texts: pa.Array) -> pa.Array:
    """Each text as a timestamp in microseconds and UTC, or null if it is not a time.

    This gives what `read_time` gives for each value, whatever its neighbours are.
    """
    rows = np.flatnonzero(true(pc.match_substring_regex(_as_bytes(texts), dates.START)))
    if not len(rows):
        return pa.nulls(len(texts), TIME_TYPE)
    likely = texts if len(rows) == len(texts) else texts.take(from_numpy(rows, pa.int64()))
    counts, found = np.zeros(len(texts), np.int64), np.zeros(len(texts), np.bool_)

    def read_iso(rows: np.ndarray, values: pa.Array) -> pa.Array:
        """Read those that are ISO 8601, and return which they are."""
        iso = pc.match_substring_regex(_as_bytes(values), dates.ISO)
        if iso.true_count:
            own = rows[true(iso)]
            counts[own], found[own] = _microseconds(values.filter(iso))
        return iso

    if (rest := pc.invert(read_iso(rows, likely))).true_count:
        read_iso(rows[true(rest)], dates.respelled(pc.utf8_trim_whitespace(likely.filter(rest))))
    return from_numpy(counts, TIME_TYPE, None if found.all() else found)


def _as_bytes(texts: pa.Array) -> pa.Array:
    """Patterns for bytes are compiled more quickly than those for UTF-8."""
    return texts.view(pa.large_binary() if pa.types.is_large_string(texts.type) else pa.binary())


def _microseconds(iso: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The instant of each ISO text, and whether there is such a day."""
    everywhere = np.ones(len(iso), np.bool_)
    # Arrow reads times that all have a zone, or all have none, and have no spare digits.
    first = iso[0].as_py()
    kind = TIME_TYPE if re.search(dates.ZONED, first) else pa.timestamp("us")
    if not re.search(r"\.\d{7}", first):
        with suppress(pa.ArrowInvalid):
            return raw_values(iso.cast(kind), "i8"), everywhere
    with suppress(pa.ArrowInvalid):
        short = pc.replace_substring_regex(iso, r"(\.\d{6})\d+", r"\1")
        zoned = pc.match_substring_regex(short, dates.ZONED)
        aware = pc.if_else(zoned, short, pa.NA).cast(TIME_TYPE)
        naive = pc.if_else(zoned, pa.NA, short).cast(pa.timestamp("us"))
        return raw_values(pc.coalesce(aware, naive.cast(TIME_TYPE)), "i8"), everywhere
    times = [_from_iso(text) for text in iso.to_pylist()]
    counts = [(time[0] - time[1]) // 1000 if time else 0 for time in times]
    return np.array(counts, np.int64), np.array([time is not None for time in times])
