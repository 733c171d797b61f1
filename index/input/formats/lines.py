"""Logs whose events are lines: each is parsed, and some are joined to the one before."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from index.errors import InputError
from index.input.formats.declaration import Format, Sample
from index.input.notes import Notes
from index.input.options import Settings
from index.input.origins.contents import Content
from index.input.text import records
from index.input.text.cells import Cells
from index.input.text.decoding import line_blocks, passed_lines, row_too_long
from index.input.text.records import Records

Row = dict[str, Any]
# Gives a line's row, an empty one if the line holds no data, or None if it is not in the format.
LineParser = Callable[[str], Row | None]

PARTIAL = ""  # A row with this key is continued by the next row of its stream.
_MOST_JOINED = 10_000  # Lines. Output that has no times at all must not become one endless row.


@dataclass(frozen=True, kw_only=True)
class LineFormat(Format):
    parser: Callable[[Sample], LineParser]
    # By default a file is recognised if most of its lines parse.
    sign: Callable[[Sample], bool] | None = None
    joins: str | None = None  # The column to which a line that does not parse is added.
    parts: bool = False  # Rows have a `stream` and a `message`, and some have `PARTIAL`.
    header: bool = False  # Lines that start with "#" name the columns.
    json: bool = False  # The parser gives its values as JSON.

    def recognises(self, sample: Sample) -> bool:
        if self.sign is not None:
            return self.sign(sample)
        lines = [line for line in sample.lines[:30] if line.strip()]
        return 3 * sum(map(bool, map(self.parser(sample), lines))) >= max(2 * len(lines), 1)

    def parses(self, sample: Sample) -> bool:
        """Whether any of the first lines is in this format."""
        return any(map(self.parser(sample), filter(str.strip, sample.lines)))

    def read(
        self, contents: Iterable[Content], name: str, settings: Settings, notes: Notes
    ) -> Iterator[Cells]:
        style = self.style(self.json)
        samples = (Sample(content, settings, notes, style.types) for content in contents)
        return records.read_cells((self._records(s, name) for s in samples), style, settings)

    def _records(self, sample: Sample, name: str) -> Iterator[Records]:
        content, settings = sample.content, sample.settings
        named = name in (settings.given.format, settings.earlier.format)
        if self.joins:
            # Any text would pass for one long stack trace, so some line has to be in the format.
            is_new = settings.known.get(self.joins) is None
            strict = named and is_new and not self.parses(Sample(content, settings))
        else:
            strict = named or self.header or settings.skip_bad_rows
        events = _Events(self, sample, name if strict else None, content.first_line)
        if self.header and content.start:
            events.feed(passed_lines(content, settings, "#"))
            events.line = content.first_line
        for block in chain(line_blocks(content, settings, sample.notes, lenient=True), [None]):
            rows, numbers = events.feed(block.decode().split("\n")[:-1]) if block else events.end()
            yield Records(content.name, rows, numbers.__getitem__, len(block or b""))

    def last_record(self, sample: Sample, tail: str) -> int:
        lines = tail.removesuffix("\n").split("\n")
        # A line that is only half written cannot yet tell whose part it is.
        if not self.joins and not (self.parts and self.parser(sample)(lines[-1].rstrip("\r"))):
            return super().last_record(sample, tail)

        def starts(first: int) -> list[int]:
            events = _Events(self, sample, None, first)
            return events.feed(lines[first:])[1] + events.end()[1]

        last = (starts(0) or [0])[-1]
        # The parts of a message that lie among other rows cannot be read again by themselves.
        return sum(len(line) + 1 for line in lines[:last]) if len(starts(last)) < 2 else len(tail)


class _Events:
    """Turns one document's lines into rows, each with the number of its first line.

    `strict` names the format if a line that is not in it is a bad row. Otherwise it is kept.
    """

    def __init__(self, format: LineFormat, sample: Sample, strict: str | None, line: int) -> None:
        self._format, self._sample, self._strict, self.line = format, sample, strict, line
        self._parse = format.parser(sample)
        # The rows that later lines may add to, by stream, and what has been added so far.
        self._open: dict[str, tuple[Row, int, list[str]]] = {}
        self._rows: list[Row] = []
        self._numbers: list[int] = []

    def feed(self, lines: list[str]) -> tuple[list[Row], list[int]]:
        """The rows that these lines complete."""
        parse, rows, numbers = self._parse, self._rows, self._numbers
        joins, parts = self._format.joins, self._format.parts
        for number, written in enumerate(lines, self.line):
            # A crash leaves zero bytes where the end of the file was.
            line = written.rstrip("\r").lstrip("\0")
            row = parse(line) if line and not line.isspace() else {}
            if row and parts:
                self._add_part(row, number)
            elif row and not joins:
                rows.append(row)
                numbers.append(number)
            elif row:
                self._close("")
                self._open[""] = row, number, []
            elif joins and not self._strict:
                self._join(line, number, joins)
            elif row is None:
                self._misfit(line, number)
        content, settings = self._sample.content, self._sample.settings
        for _, number, added in self._open.values():
            if sum(map(len, added)) > settings.limits.row_bytes:
                raise row_too_long(content.name, number, settings)
        self.line += len(lines)
        self._rows, self._numbers = [], []
        return rows, numbers

    def end(self) -> tuple[list[Row], list[int]]:
        for stream in list(self._open):
            self._close(stream)
        return self._rows, self._numbers

    @cached_property
    def _nulls(self) -> Row:
        """The usual columns. They come first in a new table, even if its first line is odd."""
        sample = Sample(self._sample.content, self._sample.settings)
        usual = next(filter(None, map(self._format.parser(sample), sample.lines)), {})
        return {name: None for name in usual if name != PARTIAL}

    def _join(self, line: str, number: int, column: str) -> None:
        if "" in self._open and len(added := self._open[""][2]) < _MOST_JOINED:
            added.append("\n" + line)
        elif line.strip():
            self._close("")
            self._open[""] = self._nulls | {column: line}, number, []

    def _add_part(self, row: Row, number: int) -> None:
        stream, unfinished = row["stream"], row.pop(PARTIAL, False)
        if stream in self._open:
            self._open[stream][2].append(row["message"])
        else:
            self._open[stream] = row, number, []
        if not unfinished:
            self._close(stream)

    def _close(self, stream: str) -> None:
        if (held := self._open.pop(stream, None)) is None:
            return
        row, number, added = held
        while self._format.joins and added and added[-1].isspace():
            added.pop()
        if added:
            column = self._format.joins or "message"
            row[column] = (row[column] or "") + "".join(added)
        self._rows.append(row)
        self._numbers.append(number)

    def _misfit(self, line: str, number: int) -> None:
        place, notes = f"{self._sample.content.name}, line {number}", self._sample.notes
        if self._strict is None:
            text = f"{place} is not in the format of the others, and is kept in the column 'line'"
            notes.add("other line", text)
            self._rows.append(self._nulls | {"line": line})
            self._numbers.append(number)
            return
        wanted = "--pattern" if self._strict == "pattern" else f"--format {self._strict}"
        problem = f"does not match {'the #Fields line' if self._format.header else wanted}"
        if not self._sample.settings.skip_bad_rows:
            raise InputError(
                f"{place} {problem}: {line[:80]!r}. Give --skip-bad-rows to leave such lines out, "
                "or --format lines to keep every line whole"
            )
        notes.skip(place, problem)
