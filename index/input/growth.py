"""The end of a file that may still be written to: what must wait, and where to go on later."""

import re
from bisect import bisect_left
from contextlib import closing, suppress
from dataclasses import replace
from itertools import accumulate
from typing import Literal, NamedTuple

import msgspec

from index.errors import InputError
from index.input.formats import DELIMITED, format_of, is_json, last_record
from index.input.inference.bad_rows import read_cells
from index.input.notes import Notes
from index.input.options import Settings
from index.input.origins.contents import Content, open_contents, reopen
from index.input.origins.listing import Document, InputFile, Span
from index.values.times import read_time

WINDOW_BYTES = 1 << 20  # The start of a file's last record is looked for this far back.

# A "log" has a record on each line, and a "table" has a header too. None is for files that cannot
# be appended to, such as Parquet and JSON arrays.
Kind = Literal["log", "table"] | None

_LAST_FIELDS = re.compile(r"(?<![^,;|\t\n])([^,;|\t\r\n]+)\r?\n(?:.*[,;|\t])?([^,;|\t\n]+)\Z")
_HEADER_LINES = 50
_BOOLEANS = ("true", "false")
_skim_lines = msgspec.json.Decoder(msgspec.Raw).decode_lines


class Continuation(NamedTuple):
    """Where to go on in a file that is longer than it was."""

    after: Span  # What follows the record that was the last.
    grown: Span | None = None  # The same with that record, if it has changed.
    had_row: bool = False  # That record gave a row before it changed.
    added: Span | None = None  # Just the new lines, if the file had ended with a whole one.


class Ending:
    """Tells where the records of one document end."""

    def __init__(self, content: Content, settings: Settings) -> None:
        self._content, self._settings = content, settings
        self._format = format_of(content, settings, Notes())
        self._is_json = is_json(self._format)

    @property
    def kind(self) -> Kind:
        first, ended, _ = self._content.head.lstrip(b"\xef\xbb\xbf \t\r\n").partition(b"\n")
        if self._format == "parquet" or b"\r" in first.rstrip(b"\r\0"):
            return None
        if self._is_json:
            first = first.replace(b"\0", b"").strip(b"\xff\xfe \r")
            return "log" if first[:1] == b"{" and (not ended or first[-1:] == b"}") else None
        return "table" if self._format in DELIMITED else "log"

    def waiting(self, tail: bytes, length: int) -> int:
        """How many bytes at the end of the `tail` are a record that is still being written."""
        in_quotes = self._format in DELIMITED and tail.count(b'"') % 2
        if _is_ended(tail) and not in_quotes:
            return 0
        if len(tail) == length and b"\n" not in tail and self._is_unrecognised():
            return length
        start = self._last_record(tail, len(tail) == length)
        is_cut = self._ends_in_a_value(tail) or self._may_end_in_a_key()
        if start < 0 or (self._parses(tail[start:], length) and not is_cut):
            return 0
        return len(tail) - start

    def continuation(self, length: int, stop: int | None) -> Continuation:
        """Read up to `length`, where the file ended before, and a little past it."""
        content, offset = self._content, self._content.start
        line = 1 + sum(block.count(b"\n") for block in content.passed())
        tail, more = content.read(length - offset), content.read(WINDOW_BYTES)
        data = tail + more

        def span(at: int) -> Span:
            return Span(offset + at, stop, line + data.count(b"\n", 0, at))

        start = self._last_record(tail, not offset)
        if start < 0 and not (self._is_json or _is_ended(tail)):
            raise InputError(f"{content.name} has grown within a line that is too long to mend")
        had_row = start >= 0 and self._parses(tail[start:], length)
        if start in (-1, len(tail)) or (self._is_json and (had_row or _is_ended(tail))):
            return Continuation(span(len(tail)))
        # Each further line either belongs to that record, or shows where the next one starts.
        ends = list(accumulate(map(len, _lines(more)), initial=len(tail)))[1:]
        at = bisect_left(ends, True, key=lambda n: self._last_record(data[:n], not offset) > start)
        end = self._last_record(data[: ends[at]], not offset) if at < len(ends) else len(data)
        if data[start:end].rstrip(b"\r\n\0") == tail[start:].rstrip(b"\r\n\0"):
            return Continuation(span(end))
        return Continuation(
            span(end), span(start), had_row, span(len(tail)) if _is_ended(tail) else None
        )

    def _is_unrecognised(self) -> bool:
        """Whether a lone first line is only too short to show its format."""
        known = self._settings.known
        if self._format not in ("lines", "log") or known.spelling("line"):
            return False
        # A table that began with half a line of an access log would keep whole lines for good.
        may_grow = self._format == "log" and not self._content.document.entry.is_quiet
        return not self._settings.given.format and bool(
            known.entries or may_grow or self._content.head[:1] == b"{"
        )

    def _ends_in_a_value(self, tail: bytes) -> bool:
        """Whether a table stops within a time or a boolean, which would turn its column to text."""
        text = tail[-4096:].decode(errors="replace").lower()
        if self._format not in DELIMITED or not (found := _LAST_FIELDS.search(text)):
            return False
        above, value = found.groups()
        if above in _BOOLEANS:
            return value not in _BOOLEANS and any(word.startswith(value) for word in _BOOLEANS)
        alike = re.sub(r"\d", "0", above).startswith(re.sub(r"\d", "0", value))
        return alike and read_time(above.upper()) is not None and read_time(value.upper()) is None

    def _may_end_in_a_key(self) -> bool:
        """Whether half a key could be taken for another row's, and replace that row for good."""
        key, content = self._settings.replacing_key, self._content
        entry = content.document.entry
        if key is None or self._format not in DELIMITED or entry.is_quiet or entry.bucket:
            return False
        lines = content.head.replace(b"\0", b"").decode(errors="replace").lower().splitlines()
        return any(line.rstrip("\"' ").endswith(key.lower()) for line in lines[:_HEADER_LINES])

    def _last_record(self, tail: bytes, whole: bool) -> int:
        return last_record(self._format, self._content, tail, self._settings, whole)

    def _parses(self, record: bytes, end: int) -> bool:
        """Whether a record, which ends at this offset, gives a row that its columns can take."""
        if self._is_json:
            with suppress(msgspec.DecodeError, RecursionError):
                return bool(_skim_lines(record))
        # The file's head stands in for all that comes before the record.
        before, document = self._content.head[: end - len(record)], self._content.document
        span = Span(len(before), None, 1 + before.count(b"\n"))
        alone = [Document(document.entry._replace(data=before + record, span=span, witness=(0, 0)))]

        def has_rows(skip_bad_rows: bool) -> bool:
            settings = replace(self._settings, skip_bad_rows=skip_bad_rows)
            runs = read_cells(reopen(alone, settings.limits), self._format, settings, Notes())
            return sum(cells.rows for cells in runs) > 0

        with suppress(InputError):
            return has_rows(False) and has_rows(True)  # Only the second checks the types.
        return False


def continuation(entry: InputFile, length: int, settings: Settings) -> Continuation:
    """Where to go on in a file whose first `length` plain bytes have been loaded."""
    start = max(length - WINDOW_BYTES, 0) & ~3  # No character of UTF-16 or UTF-32 is cut.
    window = entry._replace(span=entry.span._replace(start=start))
    with closing(open_contents([window], settings.limits, Notes())) as contents:
        return Ending(next(contents), settings).continuation(length, entry.span.stop)


def _is_ended(data: bytes) -> bool:
    return data[-4:].rstrip(b"\0").endswith(b"\n")


def _lines(data: bytes) -> list[bytes]:
    return re.findall(rb"[^\n]*\n\0{0,3}|[^\n]+", data)
