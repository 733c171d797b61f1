"""Reads CSV and its kin as text cells. The text is cut into whole records, which Arrow parses."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.errors import InputError
from index.input.notes import Notes
from index.input.options import Settings
from index.input.origins.contents import Content
from index.input.text.cells import Cells, Style
from index.input.text.decoding import line_blocks, row_too_long, sample_text
from index.input.text.dialect import Dialect, detect
from index.input.text.quoting import Cutter, Grammar, grammar_of
from index.values.buffers import true, whole
from index.values.parsing.checks import strings

_TEXT = pa.dictionary(pa.int32(), pa.string())


def read_cells(content: Content, tabs: bool, settings: Settings, notes: Notes) -> Iterator[Cells]:
    blocks = line_blocks(content, settings, notes)
    first = _head(blocks, settings)
    # A file that is read from where an earlier load ended has had its notes.
    head = sample_text(content, settings).encode() if content.start else first
    if dialect := detect(head, content.name, tabs, settings, Notes() if content.start else notes):
        yield from read_rows(content, chain([first], blocks), dialect, settings, notes)


def read_rows(
    content: Content, blocks: Iterator[bytes], dialect: Dialect, settings: Settings, notes: Notes
) -> Iterator[Cells]:
    """The cells of a file whose dialect is known."""
    name, line, rest = content.name, content.first_line, b""
    cutter = Cutter(name, dialect, settings, notes)
    # The first block gives the columns even if there are no rows. None is the end of the file.
    for block in chain([next(blocks, b"")], blocks, [None]):
        data = rest + (block or b"")
        if line <= dialect.skip:
            skipped = min(dialect.skip + 1 - line, data.count(b"\n"))
            data, line = data.split(b"\n", skipped)[-1], line + skipped
        may_wait = block is not None and len(data) <= settings.limits.row_bytes
        still_open = rest and block and dialect.quote and dialect.quote.encode() not in block
        if still_open and may_wait:
            rest = data
            continue
        while data or block is not None:
            records, rest = cutter.cut(data, line, may_wait)
            yield _CsvParser(name, dialect, cutter.grammar, settings, notes).parse(records, line)
            line += records.count(b"\n")
            if not rest or (block is not None and len(rest) <= settings.limits.row_bytes):
                break
            _unclosed(name, line, block is None, settings, notes)
            data, rest, line = rest.partition(b"\n")[2], b"", line + 1


def last_record(content: Content, tabs: bool, tail: str, settings: Settings) -> int:
    """Where the last record begins in some last lines, of which the first starts a record."""
    head = sample_text(content, settings).encode()
    if (dialect := detect(head + b"\n", content.name, tabs, settings, Notes())) is None:
        return 0
    escape = settings.given.escape or settings.earlier.escape or ""
    grammar = grammar_of(dialect.delimiter.encode(), dialect.quote.encode(), escape.encode())
    # One byte for each character keeps the offsets, and every mark is ASCII.
    data, at, last = tail.removesuffix("\n").encode("ascii", "replace") + b"\n", 0, 0
    while at < len(data):
        last, found = at, grammar.record.match(data, at)
        if not found and grammar.unclosed.match(data, at):
            break
        at = found.end() if found else data.index(b"\n", at) + 1
    return last


def _head(blocks: Iterator[bytes], settings: Settings) -> bytes:
    """Enough of the first lines to tell the dialect from."""
    enough = (settings.given.header_line or settings.earlier.header_line or 0) + 20
    head = b""
    for block in blocks:
        head = head + block if head else block
        large = len(head) > settings.limits.row_bytes // 4
        if large or (head.count(b"\n") > enough and not head.isspace()):
            break
    return head


def _unclosed(name: str, line: int, at_end: bool, settings: Settings, notes: Notes) -> None:
    if settings.skip_bad_rows:
        notes.skip(f"{name}, line {line}", "a quote never closes")
    elif at_end:
        raise InputError(
            f"{name}, line {line}: a quote opens in this row and never closes. The file is cut "
            "short, or the quote should be doubled. Give --quote none if quotes are plain text"
        )
    else:
        raise row_too_long(name, line, settings, ". A quote opens in it, and may never close")


class _CsvParser:
    """Parses whole records."""

    def __init__(
        self, name: str, dialect: Dialect, grammar: Grammar, settings: Settings, notes: Notes
    ) -> None:
        self._name, self._dialect, self._settings, self._notes = name, dialect, settings, notes
        self._grammar, self._delimiter = grammar, grammar.delimiter
        self._style = Style(
            dialect.delimiter,
            unnamed=dialect.unnamed,
            quoted=dialect.quoted,
            all_quoted=dialect.all_quoted,
        )

    def parse(self, records: bytes, line: int) -> Cells:
        try:
            columns = self._columns(records)
        except pa.ArrowInvalid:
            records = self._mended(records, line)
            columns = self._columns(records)
        named = dict(zip(self._dialect.names, columns, strict=True))
        cells = Cells(len(columns[0]), named, self._style, partial(self._place, records, line))
        spare = self._spare_rows(columns)
        return cells.filter(~spare) if spare.any() else cells

    def _columns(self, records: bytes) -> list[pa.DictionaryArray]:
        from pyarrow import csv

        names, grammar = self._dialect.names, self._grammar
        records = grammar.for_arrow(records)
        # Arrow refuses an empty input, but not a blank line.
        table = csv.read_csv(
            pa.BufferReader(records or b"\n"),
            csv.ReadOptions(column_names=names, block_size=len(records) + 2, use_threads=False),
            csv.ParseOptions(
                delimiter=self._dialect.delimiter,
                quote_char=grammar.quote.decode() or False,
                escape_char=grammar.escape.decode() or False,
                newlines_in_values=True,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, _TEXT),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=self._dialect.all_quoted,
                check_utf8=False,
            ),
        )
        return [whole(column) for column in table.columns]

    def _mended(self, records: bytes, line: int) -> bytes:
        """Empty the blank lines and drop spare delimiters at the end. Refuse any other width."""
        width = len(self._dialect.names)
        mended = []
        for found in self._grammar.record.finditer(records):
            record, lines = found[0], found[0].count(b"\n")
            fields = self._width(record)
            if fields != width:
                bare = record.rstrip(self._delimiter + b" \r\n")
                if not bare.strip():
                    record = b"\n"
                elif fields > width >= self._width(bare):
                    record = bare + self._delimiter * (width - self._width(bare)) + b"\n"
                elif self._settings.skip_bad_rows:
                    reason = f"expected {width} fields, found {fields}"
                    self._notes.skip(f"{self._name}, line {line}", reason)
                    record = b"\n" * lines
                else:
                    raise self._wrong_width(record, line, fields)
            mended.append(record)
            line += lines
        return b"".join(mended)

    def _width(self, record: bytes) -> int:
        return self._grammar.enclosed.sub(b"", record).count(self._delimiter) + 1

    def _wrong_width(self, record: bytes, line: int, fields: int) -> InputError:
        dialect, start = self._dialect, record[:80].decode(errors="ignore").rstrip()
        return InputError(
            f"{self._name}, line {line}: expected {len(dialect.names)} fields, found {fields}: "
            f"{start!r}. Mend the row or give --skip-bad-rows. Give --delimiter or --header-line "
            f"if {dialect.delimiter!r} and line {dialect.skip} are not the right ones"
        )

    def _spare_rows(self, columns: list[pa.DictionaryArray]) -> Any:
        """Which rows are empty, or are the header again."""
        spare, header = np.zeros(len(columns[0]), bool), self._dialect.header
        if len(columns) > 1 and all(column.null_count for column in columns):
            spare |= np.logical_and.reduce([true(column.is_null()) for column in columns])
        if header and pc.ends_with(columns[0].dictionary, header[0]).true_count:
            same = [
                pc.is_in(pc.utf8_trim(column.dictionary, "\ufeff "), strings([name.strip()])).take(
                    column.indices
                )
                for column, name in zip(columns, header, strict=False)
                if name
            ]
            if len(same) > 1:
                spare |= np.logical_and.reduce([true(mask) for mask in same])
        return spare

    def _place(self, records: bytes, line: int, row: int) -> str:
        filled = (each for each in self._grammar.record.finditer(records) if each[0].strip(b"\r\n"))
        found = next(islice(filled, row, None), None)
        line += records.count(b"\n", 0, found.start() if found else 0)
        return f"{self._name}, line {line}"
