"""Rewrites the common spellings of dates and times as ISO 8601.

Arrow cuts the time of day out of each value. What is left, the date and the zone, takes few
different values in a column, so each of those is worked out once, in Python.
"""

import re
import zoneinfo
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from index.values.parsing.checks import all_match, any_match, strings

_ISO_YEAR = r"(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
ISO = (
    rf"^{_ISO_YEAR}-\d\d-\d\d"
    r"([T ]([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d(:?[0-5]\d)?)?)?$"
)
ZONED = r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$"
# What Go, .NET, MySQL and JavaScript write where there is no time.
NO_TIME = (
    r"(?i)^(0000-00-00([T ]00:00:00(\.0+)?Z?)?|invalid date|"
    r"(0001-01-01[T ]00|0?1/0?1/0001 (00|12)):00:00(\.0+)?( AM)? ?(Z|\+00(:?00)?)?( UTC)?)$"
)
NOT_A_DATE = "?"

_MONTHS = "january february march april may june july august september october november december"
MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3])
} | {"sept": 9}
# Only names that mean one thing. IST, BST and CST each stand for several zones.
_HOURS_AHEAD = {
    "z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2,
    "eest": 3, "msk": 3, "hkt": 8, "sgt": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11,
    "nzst": 12, "nzdt": 13, "edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7,
    "pst": -8, "akdt": -8, "akst": -9, "hst": -10,
}  # fmt: skip

_PARTS = (
    r"(?is)^(?P<before>.*?)(?:[T :_](?P<hour>\d\d?)(?P<minutes>:\d\d(?::\d\d)?)"
    r"(?:[.,:](?P<fraction>\d{1,9}))?(?P<after>.*?))?(?: m=[+-][\d.]+)?$"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?(,?) ")
_HALF = re.compile(r" ?([ap])\.?m\.?(?![a-z])")
_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-])(\d\d?)(?::?(\d\d))?(?: [a-z]{2,5}| [+-]\d+)?")
_COMMENT = re.compile(r" ?(\([^()]*\)|\[[\w/+-]+\])$")
_DAY, _NAME, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[a-z]{3,9})\.?", r"(?P<y>\d{4}|\d\d)"
_UNAMBIGUOUS = [
    re.compile(r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)"),
    re.compile(rf"{_DAY}\.?[-/ ]?{_NAME},?[-/ ]?{_YEAR}"),
    re.compile(rf"{_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}"),
    re.compile(rf"(?P<y>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}"),
]
_NUMERIC = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)")
_COMPACT = re.compile(r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)")
_DOTNET = r"^/Date\((-?\d{1,14})([+-]\d{4})?\)/$"
_DOTTED = re.compile(r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<y>\d{4})")  # Nobody puts the month first.
_ZONE_NAME = re.compile(r"[A-Z][\w/+-]{1,60}")  # "localtime" and its like are files of the host.
_HINT = re.compile(r"\d\d?[-/.]\d|\d{8}|\d.*[a-z]{3}|[a-z]{3}.*\d\d|invalid date", re.I)
# Every date that needs no order starts like this, and little else does. The pattern is short, since
# Arrow compiles it for each array.
START = (
    r"^\W*(\d{4}[-/. ]+\w+\W+\d|\d{8}[Tt]\d|Date\(|\d\d?\.\d\d?\.\d{4}|"
    r"([A-Za-z]+\W+)?(\d\d?[A-Za-z]*\W*[A-Za-z]{3}\D*\d\d+|[A-Za-z]{3}\D*\d\d?\D+\d\d+)([T\W_]|$))"
)


@lru_cache(16)
def may_be_date(text: str, order: str, sure: bool) -> bool:
    """A quick test of one value, which lets every date through and stops most other text."""
    if len(text) >= 100 or not _HINT.search(text):
        return False
    return all_match(to_iso(strings([text]), order, sure), ISO)


def to_iso(values: pa.Array, order: str, sure: bool) -> pa.Array:
    """The values as ISO 8601. One that is no date comes out as something else.

    `order` is "dmy", "mdy" or "ymd", or empty to admit no date that needs one. `sure` says that
    the values are meant as dates, which admits spellings that version numbers and codes share,
    such as 10.11.12 and 20250304. A placeholder for "no time" becomes null.
    """
    if not all_match(values, ISO.replace(_ISO_YEAR, r"[1-8]\d{3}")):
        values = pc.if_else(pc.match_substring_regex(values, NO_TIME), pa.NA, values)
        # The greatest time of .NET has a seventh digit, but nanoseconds end in the year 2262.
        values = pc.replace_substring_regex(values, r"^(9999-12-31.23:59:59\.9{6})9+", r"\1")
        if not all_match(values, ISO):
            return respelled(values, order, sure)
    return values


def respelled(values: pa.Array, order: str = "", sure: bool = False) -> pa.Array:
    """Like `to_iso`, but placeholders are not set apart."""
    values = values.cast(pa.string())
    if (dotnet := pc.match_substring_regex(values, _DOTNET)).true_count:
        counts = pc.replace_substring_regex(values.filter(dotnet), _DOTNET, r"\1").cast(pa.int64())
        naive = counts.cast(pa.timestamp("ms")).cast(pa.string())
        iso = pc.replace_substring_regex(naive, "(.+)", r"\1Z")
        values = pc.replace_with_mask(values, dotnet, iso)
    if any_match(values, r"^\d{8}[tT]?\d{6}"):
        compact = rf"^(\d{{4}})(\d\d)(\d\d)[tT]{'?' * sure}(\d\d)(\d\d)(\d\d)($|\D)"
        values = pc.replace_substring_regex(values, compact, r"\1-\2-\3T\4:\5:\6\7")
    before, hour, minutes, fraction, after = pc.extract_regex(values, _PARTS).flatten()
    bar, nothing = strings(["|", ""])
    # The offset of a zone such as Pacific/Chatham may change in the middle of an hour.
    minute = pc.if_else(pc.match_substring(after, "/"), minutes, nothing)
    minute = pc.utf8_slice_codeunits(minute, 1, 3)
    frames = pc.binary_join_element_wise(before, hour, minute, after, bar).dictionary_encode()
    pairs = [_frame(text, order, sure) for text in frames.dictionary.to_pylist()]
    starts, zones = (strings([pair[i] for pair in pairs]).take(frames.indices) for i in (0, 1))
    fraction = pc.replace_substring_regex(fraction, "(.+)", r".\1")
    return pc.binary_join_element_wise(starts, minutes, fraction, zones, nothing)


def _frame(text: str, order: str, sure: bool) -> tuple[str, str]:
    """From "date|hour|minute|rest" to the ISO text that goes before the minutes, and the zone."""
    parts = " ".join(text.lower().split()).split("|") if len(text) < 100 else []
    if len(parts) != 4:
        return NOT_A_DATE, ""
    before, hour, minute, after = parts
    if before.startswith("[") and after.endswith("]"):
        before, after = before[1:], after[:-1]
    weekday = _WEEKDAY.match(before)
    before = _WEEKDAY.sub("", before).strip().removesuffix(" at").rstrip(",")
    if half := _HALF.match(after):
        if int(hour) > 12:
            return NOT_A_DATE, ""
        hour, after = str(int(hour) % 12 + 12 * (half[1] == "p")), after[half.end() :]
    if year := re.search(r" (\d{4})(?= |$)", after):  # C, Java and git write it after the time.
        before, after = f"{before} {year[1]}", after[: year.start()] + after[year.end() :]
    day = _date(before, order, sure)
    after = _COMMENT.sub("", after).strip()
    # The standard for mail, whose dates have a comma after the weekday, gives CST one meaning.
    zone = "-06:00" if after == "cst" and weekday and weekday[1] else offset_of(after)
    if day and zone is None:
        name = text.rpartition("|")[2].split()[-1]
        wall = f"{day}T{int(hour):02}:{minute or '00'}"
        zone = _offset_in(name, wall) if name.lower() == after else None
    if day is None or zone is None:
        return NOT_A_DATE, ""
    return (f"{day}T{int(hour):02}", zone) if hour else (day, "")


def offset_of(zone: str) -> str | None:
    """A zone in lower case, as an ISO offset. It is empty if the zone is, and None if unknown."""
    if zone in _HOURS_AHEAD:
        return f"{_HOURS_AHEAD[zone]:+03}:00"
    if found := _OFFSET.fullmatch(zone):
        return f"{found[1]}{int(found[2]):02}:{found[3] or '00'}"
    return None if zone else ""


def _offset_in(name: str, wall: str) -> str | None:
    """The ISO offset of a zone such as Europe/Paris, when its clocks show `wall`."""
    if (zone := _zone(name)) is None:
        return None
    try:
        moments = [datetime.fromisoformat(wall).replace(tzinfo=zone, fold=n) for n in (0, 1)]
        # Where clocks change, DuckDB takes the later of the two instants.
        return f"{max(moments, key=datetime.timestamp):%z}"
    except (ValueError, OverflowError):
        return None


@lru_cache(256)
def _zone(name: str) -> zoneinfo.ZoneInfo | None:
    try:
        return zoneinfo.ZoneInfo(name) if _ZONE_NAME.fullmatch(name) else None
    except (KeyError, ValueError, OSError):
        return None


def _date(text: str, order: str, sure: bool) -> str | None:
    patterns = [*_UNAMBIGUOUS, _COMPACT] if sure else _UNAMBIGUOUS
    patterns = patterns if order or sure else [*patterns, _DOTTED]
    if found := next(filter(None, (pattern.fullmatch(text) for pattern in patterns)), None):
        parts = found.groupdict()
    elif order and (found := _NUMERIC.fullmatch(text)):
        first, mark, second, last = found.groups()
        if len(last) == 4:
            # Nobody puts the month first between dots.
            usual = order == "dmy" or (order == "mdy" and (mark != "." or sure))
        else:
            usual = mark == "/" or sure
        if not usual:
            return None
        parts = dict(zip(order, (first, second, last), strict=True))
    else:
        return None
    year = int(parts["y"])
    if len(parts["y"]) <= 2:
        year += 1900 if year >= 69 else 2000  # This is how POSIX reads a year of two digits.
    month = int(parts["m"]) if parts["m"].isdigit() else MONTHS.get(parts["m"])
    return None if month is None else f"{year:04}-{month:02}-{int(parts['d']):02}"


def latest_year(month: int, day: int, written: float) -> int:
    """The year of a date that has none: the latest that is not after the date was written.

    Two days are allowed for time zones and wrong clocks. An impossible date raises ValueError.
    """
    limit = (datetime.fromtimestamp(written, UTC) + timedelta(days=2)).date()
    year = limit.year - (date(2000, month, day) > limit.replace(2000))
    while (month, day) == (2, 29) and year % 4:
        year -= 1
    return year
