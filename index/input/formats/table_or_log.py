"""Tells a table from a raw log, so that a log's first line never becomes a header."""

import re

from index.input.formats.declaration import Sample
from index.input.formats.line_times import COLOUR, LEVEL, has_time
from index.input.notes import Notes
from index.input.origins.names import named_format
from index.input.text.cells import NULL_WORDS
from index.input.text.dialect import find_delimiter
from index.input.text.header import (
    Row,
    data_in_header,
    kind_of,
    repeated_name,
    sample_rows,
    title_rows,
)
from index.values.times import read_time

DELIMITED = ("csv", "tsv")

# Signs of a log line, which a header would not have: a time, an address, key=value or a level.
_LOGGED = re.compile(
    r"\d\d:\d\d:\d\d|\d[T ]\d\d:\d\d|\b\d{1,3}(\.\d{1,3}){3}\b|\w=\S|^\[ *\d+\.\d+\]"
    rf"|^\[?{LEVEL}[] :]"
)
# Many loggers put a comma before the milliseconds, where it is no delimiter.
_MILLISECONDS = re.compile(r"[^,;\t\"]*\d\d:\d\d:\d\d,\d{3}(?![\d,.])")
_NAME = re.compile(r'"?[^\W\d][\w.-]{0,63}"?')


def is_table(sample: Sample, notes: Notes, after_logs: bool) -> bool:
    """Whether text has a header or a table's shape. `after_logs` says that logs came before."""
    lines, settings, name = sample.lines, sample.settings, sample.content.name
    named = named_format(name)
    expected = named in DELIMITED or settings.earlier.format in DELIMITED
    if COLOUR.search(lines[0]):
        return False
    if expected and not _LOGGED.search(lines[0][:1000]):
        return True
    text = "\n".join(lines) + "\n"
    delimiter = find_delimiter(text, named == "tsv", settings.earlier.delimiter)
    if not (rows := sample_rows(text, delimiter)):
        return True
    titles = title_rows(rows)
    header, body = lines[rows[titles].first - 1], rows[titles + 1 :]
    names = [cell.strip() for cell in rows[titles].cells]
    if all(settings.known.get(each) is not None for each in names):
        return True
    if COLOUR.search(header) or _MILLISECONDS.match(header[:100]):
        return False
    if not expected and after_logs and not any(map(settings.known.spelling, names)):
        return False
    if not expected and _is_logged(rows[titles:], header, delimiter, named == "log"):
        return False
    fitting = sum(len(row.cells) == len(names) for row in body)
    regular = fitting >= 0.9 * len(body)
    if data_in_header(rows[titles:]) is not None:
        return len(names) > 1 and named != "log" and (expected or regular)
    if regular and _heads_typed_values(names, body) and (expected or not has_time(header)):
        return True
    if any(_LOGGED.search(each) or len(each.split()) > 6 for each in names):
        return expected and regular and len(names) > 1 and f"{delimiter} " not in lines[0]
    if expected:
        return True
    if len(names) == 1:
        return named != "log" and _is_lone_name(names[0], name, notes)
    if f"{delimiter} " in header and not all(map(_NAME.fullmatch, names)):
        return False
    if named == "log":
        return regular and not titles and delimiter not in ";|"
    # A table with some bad rows is refused, so that they are named.
    return regular or (
        not titles and (2 * fitting >= len(body) or all(map(_NAME.fullmatch, names)))
    )


def _is_logged(rows: list[Row], header: str, delimiter: str, named_log: bool) -> bool:
    """Whether the first of these rows is a banner or a line like the others, which are a log's."""
    first, body, timed = rows[0].cells, rows[1:20], has_time(header)
    # In lower case, a level may as well be the name of a column.
    is_level = re.compile(rf"\W*{LEVEL}", re.IGNORECASE if timed else re.NOFLAG).match
    for at, cell in enumerate(first):
        below = [row.cells[at] for row in body if at < len(row.cells)]
        if is_level(cell) and 2 * sum(map(bool, map(is_level, below))) > len(below):
            return True
    is_banner = len(first) == 1 and (named_log or not _NAME.fullmatch(first[0].strip()))
    if is_banner and any(len(row.cells) == 1 and _is_timed_text(row.cells[0]) for row in body):
        return True
    if not named_log and delimiter not in ";|":
        return any(map(_is_timed_text, first))
    return timed or repeated_name(rows) is not None


def _is_timed_text(cell: str) -> bool:
    """A table has its times in cells of their own, and a log has them among other text."""
    return has_time(cell) and read_time(cell) is None


def _heads_typed_values(names: list[str], body: list[Row]) -> bool:
    """Whether some cell of text stands above cells that are all numbers, dates or the like."""
    for at, name in enumerate(names):
        below = [row.cells[at].strip() for row in body[:20] if at < len(row.cells)]
        kinds = {kind_of(cell) for cell in below if cell not in NULL_WORDS}
        if kinds and "text" not in kinds and name not in NULL_WORDS and kind_of(name) == "text":
            return not _LOGGED.match(names[0])
    return False


def _is_lone_name(cell: str, name: str, notes: Notes) -> bool:
    if _NAME.fullmatch(cell) is None:
        return False
    text = f"{name}: {cell!r} on line 1 was taken as the header. Give --format lines if it is data"
    notes.add("lone name", text)
    return True
