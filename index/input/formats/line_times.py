"""Finds the time near the start of a log's line, and writes it as ISO 8601."""

import re
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache
from typing import NamedTuple

from index.input.formats.declaration import Sample
from index.values.parsing.dates import MONTHS, latest_year, offset_of
from index.values.times import read_time

LEVEL = r"(?:TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|SEVERE|FATAL|CRITICAL)\b"
COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")

_REACH = 100  # A time that starts later than this is part of the message.
_YEAR, _MONTH = r"(?:19|20)\d\d", r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_ISO_DAY, _OFFSET = rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?", r"[+-](?:0\d|1[0-4])"
# After a space, " -12" is more often a number than a zone, unless PostgreSQL's process id follows.
_ZONE = (
    rf"Z\b|(?: ?(?:UTC|GMT)?{_OFFSET}:?(?:00|30|45)| ?(?:UTC|GMT)[+-]\d\d?|{_OFFSET})\b"
    rf"| {_OFFSET}(?= \[)| [A-Z]{{3,4}}\b"
)


def _spelling(day: str, gap: str, mark: str = ":", needs_seconds: bool = True) -> str:
    """A pattern for a day, what follows it, and a time of day with `mark` between its parts."""
    sixty = r"[0-5]?\d" if mark else r"[0-5]\d"
    seconds = rf"(?:{mark}(?P<second>{sixty})(?P<fraction>[.,]\d+|:\d{{1,3}})?)"
    return (
        rf"(?P<day>{day})(?:{gap})(?P<hour>[01]?\d|2[0-3]){mark}(?P<minute>{sixty})"
        rf"{seconds}{'' if needs_seconds else '?'}(?!\d)(?: ?(?P<half>[AP]M)\b)?(?P<zone>{_ZONE})?"
    )


_SPELLINGS = [
    _spelling(_ISO_DAY, r"[T_\t-]|,? +| - ", needs_seconds=False),
    _spelling(_ISO_DAY, "[T_ -]", r"\."),
    _spelling(rf"\d\d?[-/ ]{_MONTH}[-/ ]{_YEAR}|{_YEAR}[-/ ]{_MONTH}[-/ ]\d\d?", "[: ]"),
    _spelling(rf"{_MONTH} +\d\d?(?:,? {_YEAR})?", ",? +") + rf"(?: (?P<year>{_YEAR})\b(?![-/.]))?",
    _spelling(rf"{_YEAR}[01]\d[0-3]\d", "[-T _]"),
    _spelling(r"(?:19|20)?\d\d[01]\d[0-3]\d", "[T _-]", ""),
    _spelling(rf"\d\d?[-/.]\d\d?[-/.](?:{_YEAR}|\d\d)", "[-:]|,? +"),
    _spelling(r"\d\d[-/.]\d\d|(?<=^[IWEF])[01]\d[0-3]\d", " "),
]
_EPOCH = r"(?P<epoch>1\d{9})(?P<fraction>\.\d+|\d{3})?(?![\w.])"
# Brackets, a level, a priority or a day of the week may stand before a time that starts a line.
_START = r"(?:<\d+>|[^\w\s]* ?(?:[A-Z]+\W+)?(?:[MTWFS][a-z]{2},? )?|[IWEF])"
_HAS_CLOCK = re.compile(r"\d[:.]\d\d?[:.]\d|\d:\d\d|\d{6}")
_SPARK = re.compile(rf"\d\d/\d\d/\d\d \S+ {LEVEL} \S+: ")
_NUMBERS = re.compile(r"(\d\d?)[-/.](\d\d?)(?:[-/.](\d\d|\d{4}))?")


class _Patterns(NamedTuple):
    at_start: list[re.Pattern[str]]
    # Any id may look like a count of seconds, so one is a time only where a log has no other.
    counted: re.Pattern[str]
    further_on: list[re.Pattern[str]]


@cache
def _patterns() -> _Patterns:
    """These are slow to compile, and most loads need none of them."""
    return _Patterns(
        [re.compile(_START + each) for each in _SPELLINGS],
        re.compile(rf"(?:{_START}|.{{0,{_REACH}}}?msg=audit\(){_EPOCH}"),
        [re.compile(rf" ?\S.{{0,{_REACH}}}?(?<![\d.])(?<!\d[-/]){each}") for each in _SPELLINGS],
    )


def has_time(line: str) -> bool:
    line = COLOUR.sub("", line[: 4 * _REACH])
    found = _first_time(line)
    return found is not None and found.re is not _patterns().counted


def _first_time(line: str) -> re.Match[str] | None:
    if _HAS_CLOCK.search(line) is None:
        return None
    at_start, counted, further_on = _patterns()
    if found := next(filter(None, (each.match(line) for each in (*at_start, counted))), None):
        return found
    later = filter(None, (each.match(line) for each in further_on))
    return min(later, key=lambda each: each.start("day"), default=None)


class LineTimes:
    """The times of one log, whose first lines show how they are spelled and where they stand."""

    def __init__(self, sample: Sample) -> None:
        self._sample, self._written = sample, sample.content.document.entry.modified
        # Indented lines belong to the one before.
        lines = [line for line in sample.lines if line.removeprefix(" ")[:1].strip()]
        at_start, self._counted, further_on = _patterns()
        firsts = [_first_time(COLOUR.sub("", line[: 4 * _REACH])) for line in lines]
        found = [each for each in firsts if each]
        usual = [pattern for pattern, _ in Counter(each.re for each in found).most_common(1)]
        # If lines start with their times, one further on is a part of a stack trace's message.
        others = further_on if set(usual) & set(further_on) else []
        self._patterns = list(dict.fromkeys([*usual, *at_start, *others]))
        self._order = self._settled_order(found)
        self._days: dict[tuple[str, str | None, str | None], tuple[str, str] | None] = {}
        timed = sum(each.re in self._patterns for each in found)
        starts = bool(found) and firsts[0] is not None and firsts[0].re not in further_on
        # Whether the lines have times. Prose that mentions a time or two does not.
        self.are_usual = starts or timed >= 10 or 0 < len(lines) <= (4 if timed > 1 else 2) * timed

    def time_of(self, line: str) -> str | None:
        """The line's time, or None if it has none. It is empty if it has two meanings."""
        if "\x1b" in line:
            line = COLOUR.sub("", line)
        for pattern in self._patterns:
            if found := pattern.match(line):
                return _counted(found) if pattern is self._counted else self._iso(found)
        return None

    def _iso(self, found: re.Match[str]) -> str | None:
        day, hour, minute, second, fraction, half, zone = found.group(
            "day", "hour", "minute", "second", "fraction", "half", "zone"
        )
        key = day, found["year"] if found.lastgroup == "year" else None, zone
        if key not in self._days:
            self._days[key] = self._day_and_zone(*key)
        if (known := self._days[key]) is None or not known[0]:
            return known and ""
        if half:
            hour = str(int(hour) % 12 + 12 * (half == "PM"))
        if fraction:
            # Milliseconds after a colon are a count, which may lack its leading zeros.
            fraction = "." + (fraction[1:].zfill(3) if fraction[0] == ":" else fraction[1:10])
        return f"{known[0]}T{hour:0>2}:{minute:0>2}:{second or '':0>2}{fraction or ''}{known[1]}"

    def _day_and_zone(self, day: str, year: str | None, zone: str | None) -> tuple[str, str] | None:
        name, notes = self._sample.content.name, self._sample.notes
        days = _meanings(f"{day} {year}" if year else day, self._written)
        if len(set(days.values())) > 1 and self._order not in days:
            text = f"{day!r} has more than one meaning, so 'time' is null. Give --date-order"
            notes.add("order", f"{name}: {text}")
            return "", ""
        if not days:
            return None
        meant = days.get(self._order) or next(iter(days.values()))
        offset = offset_of((zone or "").strip().lower())
        if self._sample.settings.known.get("time") is None:
            if not year and _lacks_year(day):
                text = f"{day!r} has no year, and was read as in {meant.year}"
                notes.add_once("year", f"{name}: {text}")
            if not offset:
                notes.add_once("no zone", f"{name}: its times have no zone, and were read as UTC")
        return meant.isoformat(), offset or "Z"

    def _settled_order(self, found: list[re.Match[str]]) -> str:
        """The order of day, month and year: the given one, or the only one that the file allows."""
        settings = self._sample.settings
        if settings.given.date_order:
            return settings.given.date_order
        written = datetime.fromtimestamp(self._written, UTC).date()
        days = {each["day"] for each in found if each.re is not self._counted}
        meanings = [_meanings(day, self._written) for day in days if _NUMBERS.fullmatch(day)]
        orders = [o for o in ("dmy", "mdy", "ymd") if all(o in each for each in meanings)]
        spark = "ymd" if found and _SPARK.match(found[0].string) else None
        for choices in (
            orders,
            [o for o in orders if o == (settings.earlier.date_order or spark)],
            [o for o in orders if all(m[o] <= written + timedelta(2) for m in meanings)],
            # A log's last change is at the time of its last line.
            [o for o in orders if any(abs(m[o] - written).days <= 1 for m in meanings)],
        ):
            if len(choices) == 1:
                return choices[0]
        return ""


def _counted(found: re.Match[str]) -> str:
    moment = datetime.fromtimestamp(int(found["epoch"]), UTC)
    fraction = (found["fraction"] or "").lstrip(".")[:9]
    return f"{moment:%Y-%m-%dT%H:%M:%S}{'.' * bool(fraction)}{fraction}Z"


def _lacks_year(day: str) -> bool:
    return re.fullmatch(r"\D+\d\d?|\d\d[-/.]?\d\d", day) is not None


@lru_cache(1024)
def _meanings(day: str, written: float) -> dict[str, date]:
    """The dates that a text may be, by the order of their parts."""
    if day.isdigit():
        parts = re.findall(r"^\d+?(?=\d{4}$)|\d\d", day)
        choices = {"ymd": parts} if len(parts) == 3 else {"mdy": parts}
    elif numbers := _NUMBERS.fullmatch(day):
        parts = [part for part in numbers.groups() if part]
        choices = {"dmy": parts, "mdy": parts}
        if len(parts) == 3 and len(parts[2]) == 2:
            choices["ymd"] = parts
        elif len(parts) == 3 and "." in day:
            del choices["mdy"]  # Nobody puts the month first between dots.
        elif len(parts) == 2 and "-" in day:
            del choices["dmy"]  # This is ISO 8601 without its year, as Android writes it.
    elif _lacks_year(day):
        choices = {"mdy": [str(MONTHS[day[:3].lower()]), day.split()[-1]]}
    else:
        time = read_time(" ".join(day.split()))
        return {"": date(1970, 1, 1) + timedelta(seconds=time[0] // 10**9)} if time else {}
    dates = {order: _date(order, parts, written) for order, parts in choices.items()}
    return {order: each for order, each in dates.items() if each}


def _date(order: str, parts: list[str], written: float) -> date | None:
    numbers = dict(zip(order, map(int, parts), strict=False))
    try:
        year = numbers["y"] if "y" in numbers else latest_year(numbers["m"], numbers["d"], written)
        century = 0 if year > 99 else 1900 if year >= 69 else 2000
        return date(century + year, numbers["m"], numbers["d"])
    except ValueError:
        return None
