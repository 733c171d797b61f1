"""`load --stream`: committing the lines of a pipe in small batches, as they arrive."""

import io
import os
import queue
import re
import signal
import sys
import threading
import time
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from click import BadParameter

from index import Database, Files, InputError
from index.cli.errors import CommandError
from index.cli.load_target import LoadTarget
from index.cli.output.commits import say_change
from index.cli.output.notes import forget_notes, without_notes
from index.cli.output.streams import note
from index.cli.signals import SIGNALLED, handling
from index.input import InputLimits, check_options, is_piped
from index.input.formats import DELIMITED, format_of_text, has_directives, is_json, whole_rows

_NAME = "standard input"  # In messages.
_DELAY_SECONDS = 0.5  # A line waits this long for others to share its commit.
_POLL_SECONDS = 0.05
_BATCH_BYTES = 4 << 20
_READ_BYTES = 64 << 10
_WAITING_READS = 64  # With this many reads waiting, the pipe's writer has to wait too.
_MOST_HEADER_LINES = 30
_DIRECTIVE = re.compile(rb"^#.*\n", re.MULTILINE)


def load_stream(store: str, target: LoadTarget, files: Files, as_json: bool) -> None:
    """Load until the pipe ends, or until Ctrl-C or SIGTERM, and then report the totals."""
    path, *others = map(str, files.paths)  # type: ignore[arg-type]
    if others or not is_piped(files):
        raise BadParameter("--stream reads one pipe. Give - for standard input")
    with target.open(store, files) as database:
        target.check(database)
        pipe, batches = _Pipe(path), _Batches(database, target, files)
        # A signal only asks the pipe to end. If it raised, nobody could tell whether the commit
        # that it interrupted had landed, and so whether its lines were still to be committed.
        with handling([signal.SIGINT, signal.SIGTERM], pipe.stop):
            for arrived in pipe.arrivals():
                batches.add(arrived)
            batches.finish(whole=pipe.signal is None)
    say_change(as_json, target.name, batches.version, batches.added, batches.deleted)
    if pipe.signal is not None:
        raise SystemExit(SIGNALLED + pipe.signal)


class _Pipe:
    """Reads on a thread of its own, so that a wait for input can end at a deadline or a signal."""

    def __init__(self, path: str) -> None:
        self.signal: int | None = None
        self._reads: queue.Queue[bytes | OSError] = queue.Queue(_WAITING_READS)
        if path == "-" and sys.stdin is None:
            raise CommandError("cannot read standard input: it is closed")
        descriptor = sys.stdin.fileno() if path == "-" else os.open(path, os.O_RDONLY)
        threading.Thread(target=self._read, args=[descriptor], daemon=True).start()

    def stop(self, number: int) -> None:
        if self.signal is not None:  # A second signal does not wait for the commit.
            raise SystemExit(SIGNALLED + number)
        self.signal = number

    def arrivals(self) -> Iterator[bytes]:
        """Yield what has arrived, once it is old or large enough."""
        held, due, reads_left = bytearray(), 0.0, 2 * _WAITING_READS
        # After a signal, the reads that are on their way are still taken, up to a bounded number.
        while reads_left:
            stopping = self.signal is not None
            reads_left -= stopping
            try:
                data = self._reads.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if stopping:
                    break
            else:
                if isinstance(data, OSError):
                    yield bytes(held)
                    raise data
                if not data:
                    break
                due = due if held else time.monotonic() + _DELAY_SECONDS
                held += data
            if held and (len(held) >= _BATCH_BYTES or time.monotonic() >= due):
                yield bytes(held)
                held.clear()
        yield bytes(held)

    def _read(self, descriptor: int) -> None:
        try:
            while data := os.read(descriptor, _READ_BYTES):
                self._reads.put(data)
            self._reads.put(b"")
        except OSError as error:
            self._reads.put(error)


class _Batches:
    """Cuts text at the ends of rows, and loads each piece as a file with the stream's header."""

    def __init__(self, database: Database, target: LoadTarget, files: Files) -> None:
        self._database, self._target, self._files = database, target, files
        self._options = check_options(files)
        self._rest, self._lines_done = b"", 0
        self._header: bytes | None = None  # None until the first rows have shown what it is.
        self._quoted = False  # Whether a row may have line breaks inside quotes.
        self._has_directives = False
        self.version, self.added, self.deleted = database.store.meta.seqno, 0, 0

    def add(self, data: bytes) -> None:
        self._rest += data
        lines = self._rest[: self._rest.rfind(b"\n") + 1]
        if self._header is None and self._may_have_row(lines):
            self._learn(lines)
        if self._header is not None:
            self._commit(self._whole_rows(lines) if self._quoted else lines)
        if len(self._rest) > InputLimits().row_bytes:
            raise CommandError(f"the row at line {self._lines_done + 1} is over the limit of 64 MB")

    def finish(self, whole: bool) -> None:
        """Commit the last row too, unless a signal may have cut it short."""
        if whole:
            self._commit(self._rest)
        elif self._rest.strip():
            note(f"note: line {self._lines_done + 1} began no complete row, and was not loaded")

    def _commit(self, text: bytes) -> None:
        header = self._missing_header()
        if text.strip():
            forget_notes(_NAME)
            if self.added and (name := self._target.name) not in self._database.tables():
                note(f"note: the table {name!r} was renamed or dropped. The stream makes a new one")
            try:
                report = self._target.commit(self._database, _as_file(header + text, self._files))
            except InputError as error:
                raise self._placed(error, header) from None
            self.version = report.version
            self.added, self.deleted = self.added + report.added, self.deleted + report.deleted
            if self._has_directives:  # A later `#Fields` line may name other columns.
                self._header = header + b"".join(_DIRECTIVE.findall(text.removeprefix(BOM_UTF8)))
        self._rest, self._lines_done = self._rest[len(text) :], self._lines_done + text.count(b"\n")

    def _placed(self, error: InputError, header: bytes) -> Exception:
        if not self._lines_done:
            return error
        first = header.count(b"\n") + 1
        return CommandError(
            f"{error} (line {first} of this batch is line {self._lines_done + 1} of the stream, "
            "and the lines before it are committed)"
        )

    def _may_have_row(self, lines: bytes) -> bool:
        """Lines that start with "#" show no format yet, since `#Fields` may be still to come."""
        is_past_header = lines.count(b"\n") > (self._files.header_line or 0)
        return is_past_header and bool(_DIRECTIVE.sub(b"", lines).strip())

    def _learn(self, lines: bytes) -> None:
        """Settle the header and the format, so that a later batch is never read in another way."""
        if b"\0" in lines[:1024] or self._files.format == "parquet":
            raise CommandError(
                "--stream reads lines of text, not compressed, binary or UTF-16 data"
            )
        try:
            columns = self._columns(lines, self._files)
        except InputError:
            if (cut := self._whole_rows(lines)) == lines:
                raise
            columns = self._columns(cut, self._files)  # A quoted value has yet to end.
        if not columns:
            return
        format = format_of_text(lines, self._options)
        self._has_directives = has_directives(format)
        named = self._files.format is not None or self._files.pattern is not None
        first = lines.split()[0].split(b",")[0].strip(b'"')
        if columns - {"time"} == {"line"} and first not in (b"line", b"time"):
            format, self._header = "log" if "time" in columns else "lines", b""
            if format == "lines" and not named:
                note("note: the stream is loaded as the column `line`. To parse it, give --pattern")
        elif is_json(format):
            self._header = b""
        else:
            self._header = self._header_of(lines, columns)
            may_be_table = format in ("lines", "log", *DELIMITED)
            self._quoted = may_be_table and (bool(self._header) or self._files.header_line == 0)
            if not self._header:
                return  # A log's columns show its format, and a line of another kind is kept.
            format = "csv" if may_be_table else format
        if not named:
            self._files = replace(self._files, format=format)

    def _header_of(self, lines: bytes, columns: set[str]) -> bytes:
        """Take as the header the most leading lines that can be read without giving a row."""
        header, start, strict = b"", b"", replace(self._files, skip_bad_rows=False)
        for line in lines.split(b"\n", _MOST_HEADER_LINES)[:-1]:
            start += line + b"\n"
            with suppress(InputError):
                if not (found := self._columns(start, strict)):
                    header = start
                elif found <= columns:
                    break
        return header if header.strip() else b""

    def _columns(self, text: bytes, files: Files) -> set[str]:
        """Return the columns of the rows in some text, which are none if it has no row."""
        with without_notes():
            rows = self._database.preview(self._target.name, _as_file(text, files), 1)
        return set(rows.column_names) - {files.filename} if len(rows) else set()

    def _whole_rows(self, lines: bytes) -> bytes:
        """Leave out a last row that ends inside quotes."""
        header = self._missing_header()
        return whole_rows(header + lines, self._options)[len(header) :] if lines.strip() else lines

    def _missing_header(self) -> bytes:
        """The first batch begins with the header itself."""
        return self._header if self._header and self._lines_done else b""


def _as_file(text: bytes, files: Files) -> Files:
    file = io.BytesIO(text)
    file.name = _NAME
    return replace(files, paths=file)
