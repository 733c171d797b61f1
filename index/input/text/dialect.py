"""Works out a delimited file's delimiter, quotes and column names from its first lines."""

import re
from dataclasses import dataclass, field

from index.errors import InputError
from index.input.columns import check_width
from index.input.notes import Notes
from index.input.options import Settings
from index.input.text.header import (
    Row,
    column_names,
    data_in_header,
    kind_of,
    repeated_name,
    sample_rows,
    title_rows,
    usual_width,
)

_SAMPLE_BYTES = 100_000
_MOST_SAMPLE_BYTES = 2 << 20
_SAMPLE_LINES = 200


@dataclass(frozen=True)
class Dialect:
    """How one delimited file is written."""

    delimiter: str
    quote: str
    names: list[str]
    unnamed: frozenset[str] = frozenset()  # The columns that the header leaves blank.
    header: list[str] = field(default_factory=list)  # As written. It is empty if there is none.
    skip: int = 0  # The number of lines before the first row.
    spaced: bool = False  # A space follows every delimiter.
    all_quoted: bool = False  # Even numbers are in quotes, so "" is the only way to write null.
    quoted: frozenset[str] = frozenset()  # The columns whose values are in needless quotes.


def detect(head: bytes, name: str, tabs: bool, settings: Settings, notes: Notes) -> Dialect | None:
    """The dialect of a file that starts with `head`, or None if that is blank."""
    header_line = settings.given.header_line
    if header_line is None and settings.earlier.header_line is not None:
        header_line = _earlier_header_line(head, tabs, settings)
    sample, start, delimiter = _sample(head, header_line, tabs, settings)
    quote = _quote(sample, delimiter, settings)
    rows = sample_rows(sample, delimiter, start, quote, settings.given.escape or "")
    if not rows:
        if settings.given.header_line:
            raise InputError(f"{name} has no header on line {header_line}")
        return None
    if header_line is None:
        rows = _from_header(rows, name, settings, notes)
    header = [] if header_line == 0 else rows[0].cells
    body = rows[1:] if header else rows
    width = usual_width(body) if body else len(header)
    if header and any(row.used > len(header) for row in body):
        width = len(header)
    elif header:
        # A trailing delimiter may be on the header only, or on the rows only.
        width = max(width, rows[0].used)
    check_width(range(width), settings.limits.columns, name)
    names, unnamed = column_names((header + [""] * width)[:width])
    lines = sample.split("\n")[rows[0].first - 1 - start :]
    return Dialect(
        delimiter,
        quote,
        names,
        unnamed,
        header,
        skip=rows[0].last if header else start,
        spaced=_is_spaced(lines[:2], delimiter),
        all_quoted=_is_all_quoted(lines, body, delimiter),
        quoted=_quoted_columns(lines[1:] if header else lines, names, delimiter),
    )


def _sample(
    head: bytes, header_line: int | None, tabs: bool, settings: Settings
) -> tuple[str, int, str]:
    """The lines to judge by, the number of lines before them, and the delimiter."""
    start = max((header_line or 1) - 1, 0)
    text = head.split(b"\n", start)[-1]
    if not start:
        start = text[: len(text) - len(text.lstrip())].count(b"\n")
        text = text.split(b"\n", start)[-1]
    text = text[: text.find(b"\n", _SAMPLE_BYTES) + 1 or None]
    if len(text) > _MOST_SAMPLE_BYTES:
        text = text[: text.rfind(b"\n", 0, _MOST_SAMPLE_BYTES) + 1 or _MOST_SAMPLE_BYTES]
    sample = b"".join(text.splitlines(keepends=True)[:_SAMPLE_LINES]).decode(errors="ignore")
    delimiter = settings.given.delimiter
    if hint := re.match(r'"?sep=([,;|\t])"?\r?\n', sample):
        delimiter, sample, start = delimiter or hint[1], sample[hint.end() :], start + 1
    if delimiter is None and settings.given.format == "tsv":
        delimiter = "\t"
    return sample, start, delimiter or find_delimiter(sample, tabs, settings.earlier.delimiter)


def _earlier_header_line(head: bytes, tabs: bool, settings: Settings) -> int | None:
    """The remembered header line, unless the table's columns are plainly named on another."""
    sample, start, delimiter = _sample(head, None, tabs, settings)
    for row in sample_rows(sample, delimiter, start)[:20]:
        known = sum(settings.known.get(cell.strip()) is not None for cell in row.cells)
        if known * 2 > max(row.filled, min(len(settings.known.entries), 2)):
            return row.first
    return settings.earlier.header_line


def find_delimiter(sample: str, tabs: bool, earlier: str | None) -> str:
    """The delimiter that gives most rows the same width, and the header too."""

    def score(delimiter: str) -> tuple[bool, float, bool, bool, int, bool]:
        rows = sample_rows(sample, delimiter)
        table = rows[title_rows(rows) :] if rows else []
        width = len(table[0].cells) if table else 0
        header = table[0].used if table else 0
        agree = sum(row.used <= width and len(row.cells) >= header for row in table)
        # Commas turn up in names and numbers far more often than tabs or semicolons do.
        preferred = delimiter == earlier, delimiter == "\t", width, delimiter == ";"
        return width > 1, agree / max(len(rows), 1), *preferred

    usual = "\t" if tabs else ","
    present = [
        mark for mark in dict.fromkeys([usual, *";,\t|", earlier]) if mark and mark in sample
    ]
    scores = {delimiter: score(delimiter) for delimiter in present}
    best = max(scores, key=scores.__getitem__, default=None)
    if best and scores[best][0]:
        return best
    return " " if _is_parted_by_spaces(sample) else earlier or usual


def _is_parted_by_spaces(sample: str) -> bool:
    """Whether spaces separate three or more columns, as in VPC flow logs."""
    names, *body = [line.split(" ") for line in sample.splitlines() if line] or [[]]
    if len(names) < 3 or not all(re.fullmatch(r"[A-Za-z_][\w-]*", name) for name in names):
        return False
    regular = bool(body) and all(len(row) == len(names) for row in body)
    return regular and any(kind_of(cell) != "text" for cell in body[0])


def _quote(sample: str, delimiter: str, settings: Settings) -> str:
    if settings.given.quote is not None:
        return settings.given.quote
    mark, earlier = re.escape(delimiter), settings.earlier.quote
    if earlier and re.search(f"(?m)(^|{mark}){re.escape(earlier)}", sample):
        return earlier
    if earlier == "" and not sample.startswith('"'):
        plain, quoted = (_widths(sample, delimiter, quote) for quote in ("", '"'))
        return "" if plain <= quoted else '"'
    if re.search(f'(?m)(^|{mark})"', sample) or not re.search(f"(?m)(^|{mark})'", sample):
        return '"'
    if re.match(rf"'[^'\n]*'({mark}'[^'\n]*')+\r?\n", sample):
        return "'"
    double, single = (_widths(sample, delimiter, quote) for quote in "\"'")
    closed = not re.search(f"(?m)(^|{mark})'", re.sub(r"'(?:[^'\n]|'')*'", "x", sample))
    return "'" if closed and single == 1 < double else '"'


def _widths(sample: str, delimiter: str, quote: str) -> int:
    """How many different widths the rows have with this quote."""
    return len({len(row.cells) for row in sample_rows(sample, delimiter, 0, quote)})


def _from_header(rows: list[Row], name: str, settings: Settings, notes: Notes) -> list[Row]:
    """The rows from the header on. A first row that is data is refused."""
    titles = title_rows(rows)
    above, rows = rows[:titles], rows[titles:]
    line = rows[0].first
    known = [settings.known.spelling(cell.strip()) is not None for cell in rows[0].cells]
    if not all(known) and (cell := data_in_header(rows)) is not None:
        raise InputError(
            f"{name}, line {line}: this looks like data ({cell[:60]!r}), not column names. Give "
            f"--header-line 0 if there is no header, --header-line {line} if this is the header, "
            "or --format lines to keep each line whole"
        )
    if not all(known) and (cell := repeated_name(rows)) is not None:
        notes.add(
            "header",
            f"{name}, line {line} was taken as the header, though {cell[:60]!r} is also a value "
            "of its column. Give --header-line 0 if the file has no header",
        )
    elif len(known) == len(settings.known.entries) and not any(known):
        notes.add(
            "header",
            f"{name}, line {line} was taken as the header, though it names no column of the "
            "table. Give --header-line 0 if the file has no header",
        )
    if above:
        notes.add(
            "title",
            f"{name}, line {above[0].first}: {above[0].cells[0][:40]!r} was skipped as a title, "
            f"with all else above the header on line {line}. --header-line names another header",
        )
    return rows


def _quoted_columns(lines: list[str], names: list[str], delimiter: str) -> frozenset[str]:
    """The columns that have a plain number in quotes, in the first rows."""
    quoted: set[str] = set()
    for line in lines:
        if '"' in line:
            cells = re.sub(r'"([^"]*)"', _mark_number, line.rstrip("\r")).split(delimiter)
            if len(cells) == len(names):
                quoted.update(n for n, c in zip(names, cells, strict=True) if c.strip() == '"')
    return frozenset(quoted)


def _mark_number(found: re.Match[str]) -> str:
    return '"' if re.fullmatch(r"\d+\.\d+", found[1]) else "x"


def _is_spaced(lines: list[str], delimiter: str) -> bool:
    bare = re.sub(r'"[^"]*"', '"', "\n".join(lines))
    tight = re.search(re.escape(delimiter) + r'[^ "\r\n' + re.escape(delimiter) + "]", bare)
    return f"{delimiter} " in bare.partition("\n")[0] and not tight


def _is_all_quoted(lines: list[str], body: list[Row], delimiter: str) -> bool:
    mark = re.escape(delimiter)
    bare = re.sub(r'"[^"]*"', "x", "\n".join(lines))
    return not re.search(rf"[^x\r\n{mark}]|(^|{mark}){mark}|{mark}\r?$", bare, re.M) and any(
        kind_of(cell) == "number" for row in body for cell in row.cells
    )
