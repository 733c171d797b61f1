"""Logs that any program may write: raw lines, logfmt, and lines that fit the user's pattern."""

import re

from index.input.formats.declaration import TEXT, TIME, Sample
from index.input.formats.line_times import LineTimes
from index.input.formats.lines import LineFormat, LineParser, Row

IN_QUOTES = r'(?:[^"\\]++|\\.)*+'

_PAIR = rf'([^\s="]++)(?:(=)(?:"({IN_QUOTES})"|(?!")(\S*+)))?'
_PAIRS, _LOGFMT = re.compile(_PAIR), re.compile(rf"\s*+(?:{_PAIR}(?:\s++|$))++")
_ESCAPE = re.compile(r'\\(["\\nrt]|u(?![dD][89a-fA-F])[0-9a-fA-F]{4})')
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


def _timed_lines(sample: Sample) -> LineParser:
    time_of = LineTimes(sample).time_of

    def parse(line: str) -> Row | None:
        time = time_of(line)
        return None if time is None else {"time": time or None, "line": line}

    return parse


def _pattern(sample: Sample) -> LineParser:
    search = re.compile(sample.settings.pattern).search
    return lambda line: found.groupdict() if (found := search(line)) else None


def _logfmt(sample: Sample) -> LineParser:
    def parse(line: str) -> Row | None:
        if _LOGFMT.fullmatch(line) is None:
            return None
        pairs = _PAIRS.findall(line)
        # A key alone is a flag. A line that starts with such words is prose, and they are not keys.
        if not pairs[0][1] or not all(equals or key.isidentifier() for key, equals, _, _ in pairs):
            return None
        row = {
            k: (bare or _unescaped(text)) if is_set else "true" for k, is_set, text, bare in pairs
        }
        if len(row) < len(pairs):
            keys = [pair[0] for pair in pairs]
            twice = next(key for key in keys if keys.count(key) > 1)
            text = f"a line has the key {twice!r} twice. The last value was kept"
            sample.notes.add("twice", f"{sample.content.name}: {text}")
        return row

    return parse


def _unescaped(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        code = found[1]
        return chr(int(code[1:], 16)) if code[0] == "u" else _CONTROLS.get(code, code)

    return _ESCAPE.sub(character, text) if "\\" in text else text


def _is_logfmt(sample: Sample) -> bool:
    """Whether nearly every line is several pairs and nothing else, or has the table's keys."""

    def is_plain(line: str) -> bool:
        pairs = _PAIRS.findall(line) if _LOGFMT.fullmatch(line) else []
        keys = {key for key, equals, _, _ in pairs if equals and re.fullmatch(r"[\w.@/-]+", key)}
        if pairs and pairs[0][1] and all(sample.settings.known.spelling(pair[0]) for pair in pairs):
            return True
        # The kernel's audit log looks alike, but its time is inside a value.
        return len(keys) == len(pairs) > 1 and "msg=audit(" not in line

    lines = [line[:10_000] for line in sample.lines[:30] if line.strip()]
    return 5 * sum(map(is_plain, lines)) >= max(4 * len(lines), 1)


LINES = LineFormat(
    parser=lambda sample: lambda line: {"line": line},
    sign=lambda sample: True,
    types={"line": TEXT},
)
LOG = LineFormat(
    parser=_timed_lines,
    sign=lambda sample: LineTimes(sample).are_usual,
    joins="line",
    types={"time": TIME, "line": TEXT},
    time="time",
)
LOGFMT = LineFormat(parser=_logfmt, sign=_is_logfmt)
PATTERN = LineFormat(parser=_pattern, sign=lambda sample: False)
