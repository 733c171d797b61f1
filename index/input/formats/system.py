"""The logs of hosts and containers: syslog, the journal of systemd, and CRI."""

import re
from functools import cache

import msgspec

from index.input.formats.declaration import TEXT, TIME, Sample, typed
from index.input.formats.envelopes import JsonFormat
from index.input.formats.line_times import LEVEL, has_time
from index.input.formats.lines import PARTIAL, LineFormat, LineParser, Row
from index.input.formats.plain import IN_QUOTES
from index.values.parsing.dates import MONTHS, latest_year

_SYSLOG = re.compile(
    r"(?:<(?P<priority>\d{1,3})>)?"
    r"(?P<time>[A-Z][a-z]{2} [ \d]?\d \d\d:\d\d:\d\d(?:\.\d+)?|\d{4}-\d\d-\d\dT\d\d:[\d:.Z+-]+)"
    r"(?: (?P<host>[^\s[]++(?<!:)|[\da-f:]+::)(?= |$))?"
    r"(?: +(?P<program>[^\s:[]+)(?:\[(?P<pid>[^]\s]+)\])?:)?(?: (?P<message>.*))?"
)
_SYSLOG_5424 = re.compile(
    r"<(?P<priority>\d{1,3})>1 (?P<time>\S+) (?P<host>\S+) (?P<program>\S+) (?P<pid>\S+) "
    rf'(?P<message_id>\S+) (?P<data>-|(?:\[(?:[^]"]++|"{IN_QUOTES}")*+\])+)'
    r"(?: \ufeff?(?P<message>.*))?"
)
_CRI = re.compile(r"(\d{4}-\d\d-\d\dT\S+) (stdout|stderr) ([PF])(?::\S*)?(?: (.*))?")
_BYTES = re.compile(rb"\[\s*[\d[\"]")


def _syslog(sample: Sample) -> LineParser:
    content, notes, as_written = sample.content, sample.notes, sample.wants_text("time")

    @cache
    def full_date(day: str) -> str:
        month, number = MONTHS[day[:3].lower()], int(day[3:])
        year = latest_year(month, number, content.document.entry.modified)
        notes.add_once(
            "year",
            f"{content.name}: column 'time' has no year and no zone, so {day!r} was read as "
            f"in {year}, in UTC. --type time=string keeps it as written",
        )
        return f"{year}-{month:02}-{number:02}"

    def parse(line: str) -> Row | None:
        if (found := _SYSLOG.fullmatch(line) or _SYSLOG_5424.fullmatch(line)) is None:
            return None
        row = found.groupdict()
        if found.re is _SYSLOG_5424:
            return {k: None if v == "-" and k != "message" else v for k, v in row.items()}
        if row["priority"] is None:
            del row["priority"]
        if row["time"][0].isalpha() and not as_written:
            day, _, clock = row["time"].rpartition(" ")
            try:
                row["time"] = f"{full_date(day)}T{clock}Z"
            except (KeyError, ValueError):
                return None
        return row

    return parse


def _is_syslog(sample: Sample) -> bool:
    """Many programs write a time and then words. Those of syslog are a host and a program."""

    def is_plain(line: str) -> bool:
        if (found := _SYSLOG.fullmatch(line)) is None:
            return _SYSLOG_5424.fullmatch(line) is not None
        host, program, time = found.group("host", "program", "time")
        if any(re.match(f"(?i){LEVEL}$", word or "") for word in (host, program)):
            return False
        usual_time = time[0].isalpha() or time[-5] in "+-" or time[-6] in "+-"
        return bool(found["priority"] or found["pid"] or (host and program and usual_time))

    lines = [line for line in sample.lines[:100] if line[:1].strip()]
    if not (plain := sum(map(is_plain, lines))):
        return False
    return 2 * plain >= sum(map(has_time, lines))


def _cri(line: str) -> Row | None:
    if (found := _CRI.fullmatch(line)) is None:
        return None
    time, stream, tag, message = found.groups("")
    return {"time": time, "stream": stream, "message": message, PARTIAL: tag == "P"}


def _journal_entry(key: str, row: Row) -> list[Row]:
    """A value that is not printable, such as a message in colour, is an array of its bytes."""
    return [{k: _journal_value(v) if _BYTES.match(v) else v for k, v in row.items()}]


def _journal_value(encoded: bytes) -> bytes:
    def text(value: object) -> object:
        if type(value) is not list:
            return value
        if value and all(type(each) is int and 0 <= each < 256 for each in value):
            return bytes(value).decode(errors="backslashreplace")
        return list(map(text, value))  # The entry has the field several times.

    return msgspec.json.encode(text(msgspec.json.decode(encoded)))


SYSLOG = LineFormat(
    parser=_syslog,
    sign=_is_syslog,
    joins="message",
    types={"time": TIME} | typed(TEXT, "host program message message_id data"),
    time="time",
)
CRI = LineFormat(
    parser=lambda sample: _cri,
    parts=True,
    types={"time": TIME} | typed(TEXT, "stream message"),
    time="time",
)
JOURNAL = JsonFormat(
    keys=("__REALTIME_TIMESTAMP",),
    events=_journal_entry,
    types={"__REALTIME_TIMESTAMP": TIME},
    time="__REALTIME_TIMESTAMP",
)
