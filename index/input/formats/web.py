"""The access logs of web servers: the combined format, and the extended format of the W3C."""

import csv
import re
from typing import Any

from index.input.formats.declaration import INTEGER, TEXT, TIME, Sample, typed
from index.input.formats.lines import LineFormat, LineParser, Row
from index.input.formats.plain import IN_QUOTES
from index.input.text.header import column_names

_COMBINED = re.compile(
    r"(?:([^\s,]++) (?=[\da-fA-F]*+[.:][\da-fA-F.:]++[, ]))?([^\s,]++)((?:, ?[^\s,]++)++)? "
    rf'(\S++) (\S.{{0,200}}?) \[([^]]++)\] "({IN_QUOTES})" (\d{{3}}|-) (\d++|-)'
    rf'(?: "({IN_QUOTES})" "({IN_QUOTES})")?(?: +(.*))?'
)
_USUAL_TIME = re.compile(r'\[(\d\d/\w{3}/\d{4}:|\d{4}-\d\d-\d\dT)\d\d:\d\d:[^]]+\] "')
_REQUEST = re.compile(r"([A-Z][A-Z_-]*) (\S.*?)(?: (HTTP/[\d.]+))?")
_ESCAPE = re.compile(r'\\(["\\])|(?:\\x[0-9a-fA-F]{2})+')
_FIELDS = re.compile(r"#Fields: ?(.*)")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d(\.\d+)?)?")


def unescaped(text: str) -> str:
    """Undo `\\"`, `\\\\` and `\\xAB`. Bytes that are not printable text stay as they are."""

    def plain(found: re.Match[str]) -> str:
        if found[1]:
            return found[1]
        decoded = bytes.fromhex(found[0].replace("\\x", "")).decode(errors="surrogateescape")
        return decoded if decoded.isprintable() else found[0]

    return _ESCAPE.sub(plain, text)


def request_parts(request: str | None) -> tuple[str | None, ...]:
    """The method, the target and the protocol. A malformed request is all target."""
    found = _REQUEST.fullmatch(request or "")
    return found.groups() if found else (None, request, None)


def status_code(written: str | None) -> str | None:
    """Servers write 000 if the client left before there was an answer, and 009 for HTTP/0.9."""
    return written and (written.lstrip("0") or "0")


def _combined(line: str) -> Row | None:
    if (found := _COMBINED.fullmatch(line)) is None:
        return None
    values: list[Any] = [None if value == "-" else value for value in found.groups()]
    if "\\" in line:
        values = [value and unescaped(value) for value in values]
    host, ip, proxies, ident, user, time, request, status, size, referer, agent, extra = values
    method, path, protocol = request_parts(request)
    row = {"ip": ip, "ident": ident, "user": user, "time": time, "method": method, "path": path}
    row |= {"protocol": protocol, "status": status_code(status), "bytes": size}
    row |= {"referer": referer, "user_agent": agent}
    if host or proxies or extra:
        others = {"host": host, "forwarded_for": proxies and found[2] + proxies, "extra": extra}
        row |= {name: value for name, value in others.items() if value}
    return row


def _is_combined(sample: Sample) -> bool:
    lines = [line for line in sample.lines[:30] if line.strip()]
    found = (_USUAL_TIME.search(line) and _COMBINED.fullmatch(line) for line in lines)
    # Other text before the address, such as the header of syslog, would be taken for a user.
    plain = sum(bool(each and (" " not in each[5] or each[4] == "-")) for each in found)
    return 3 * plain >= max(2 * len(lines), 1)


def fields_line(sample: Sample) -> str:
    """What the `#Fields:` line at the start of a file names. It is empty if there is none."""
    if not sample.lines or not sample.lines[0].startswith("#"):
        return ""
    return next((found[1] for found in map(_FIELDS.match, sample.lines[:20]) if found), "")


def extended(sample: Sample) -> LineParser:
    """Each `#Fields:` line names the columns of the lines after it."""
    names: list[str] = []
    commas = False

    def parse(line: str) -> Row | None:
        nonlocal names, commas
        if line.startswith("#"):
            if found := _FIELDS.match(line):
                commas = "," in found[1]
                names = column_names(found[1].split(",") if commas else found[1].split())[0]
            return {}
        mark = "," if commas else "\t" if "\t" in line else " "
        values = line.split(mark)
        if '"' in line and mark != "\t":
            try:
                values = next(csv.reader([line], delimiter=mark))
            except csv.Error:
                return None
        if len(values) == len(names) + 1 and not values[-1]:
            values.pop()
        if len(values) != len(names):
            return None
        row = {n: None if v in ("-", "") else v for n, v in zip(names, values, strict=True)}
        if _MOMENT.fullmatch(moment := f"{row.get('date')} {row.get('time')}"):
            row.setdefault("timestamp", moment + "Z")
        if row.get("sc-status") == "000":
            row["sc-status"] = "0"
        return row

    return parse


COMBINED = LineFormat(
    parser=lambda sample: _combined,
    sign=_is_combined,
    types={"time": TIME}
    | typed(INTEGER, "status bytes")
    | typed(TEXT, "host ip forwarded_for ident user method path protocol referer user_agent extra"),
    time="time",
)
W3C = LineFormat(
    parser=extended, sign=lambda sample: bool(fields_line(sample)), header=True, time="timestamp"
)
