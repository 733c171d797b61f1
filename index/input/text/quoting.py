"""Cuts delimited text into whole records, and settles how a file quotes. Arrow parses them."""

import re
from functools import cache

import numpy as np

from index.errors import InputError
from index.input.notes import Notes
from index.input.options import Settings
from index.input.text.dialect import Dialect
from index.input.text.header import kind_of


class Grammar:
    """Patterns for the records of one style. `quote` and `escape` are empty if there is none."""

    def __init__(self, delimiter: bytes, quote: bytes, escape: bytes) -> None:
        self.delimiter, self.quote, self.escape = delimiter, quote, escape
        d, q, e = map(re.escape, (delimiter, quote, escape))
        never = b"(?!)"
        mark, escaped = q or never, e + b"(?s:.)" if e else never
        # A quote opens a field only at its start. Anywhere else it is a plain character.
        start = rb"(?<![^%b\n])" % d
        opened = rb"%b(?:[^%b%b]++|%b%b|%b)*+" % (q, q, e, q, q, escaped) if q else never
        quoted = opened + mark

        def text(stops: bytes) -> bytes:
            plain = b"[^%b]++" % (q + e + stops) if q + e + stops else b"(?s:.++)"
            parts = plain, start, quoted, d, d, mark, escaped, mark
            return rb"(?:%b|%b%b(?=[%b\r\n])|(?<=[^%b\n])%b|%b%b*+)*+" % parts

        line = text(rb"\n")
        self.regular = re.compile(text(b""))  # Without regard to lines, which is much quicker.
        self.records = re.compile(rb"(?:%b\n)*+" % line)
        self.unclosed = re.compile(rb"%b(?:%b)?\Z" % (line, opened))
        # One row as Arrow sees it, for which a lone carriage return ends a row too.
        self.record = re.compile(text(rb"\r\n") + rb"(?:\r?\n|\r)")
        self.enclosed = re.compile(b"%b%b|%b%b*+" % (start, quoted, escaped, mark))
        self.padding = re.compile(rb"(?:%b|(?<=%b ))(%b)|(?<=%b) " % (start, d, quoted, d))
        self.loose_field = re.compile(
            rb"%b(?:(%b) *(?=[%b\r\n])|(%b[^%b\r\n]*))" % (start, quoted, d, mark, d)
        )
        self._idle_escape = re.compile(rb"(%b[%b%b%b\r\n])|(%b)" % (e, q, e, d, e))

    def reach(self, data: bytes) -> int:
        """How much of the data is whole records."""
        found = self.records.match(data)
        return found.end() if found else 0

    def for_arrow(self, records: bytes) -> bytes:
        """Double an escape that has nothing to escape, as in `d:\\e`, or Arrow would drop it."""
        if not self.escape or self.escape not in records:
            return records
        return self._idle_escape.sub(rb"\1\2\2", records)


grammar_of = cache(Grammar)


class Cutter:
    """Cuts one file into records. The first block that has quotes settles the `grammar`."""

    def __init__(self, name: str, dialect: Dialect, settings: Settings, notes: Notes) -> None:
        self._name, self._dialect, self._settings, self._notes = name, dialect, settings, notes
        self._delimiter, given = dialect.delimiter.encode(), settings.given
        escape = given.escape if given.escape != dialect.quote else None
        self.grammar = grammar_of(self._delimiter, dialect.quote.encode(), (escape or "").encode())
        self._earlier_escape = (settings.earlier.escape or "").encode() * (given.escape is None)
        self._had_quotes, self._had_escapes = False, given.escape is not None
        self._joins_lines = given.quote is not None or len(dialect.names) == 1 or dialect.spaced

    def cut(self, data: bytes, line: int, may_wait: bool) -> tuple[bytes, bytes]:
        """The whole records that these lines start with, and what is left over.

        With `may_wait`, all is left over if only later lines can tell how the file quotes.
        """
        if self._earlier_escape and self._earlier_escape in data:
            self._try_earlier_escape(data)
        if self.grammar.quote == b'"' and not self.grammar.escape and b'"' in data:
            data = self._without_stray_quotes(data, line)
        regular = self._is_regular(data)
        if not regular and self._reads_further_with_escapes(data):
            standard = self.grammar.reach(data)
            if may_wait and self.grammar.unclosed.match(data, standard):
                return b"", data  # The block may just end inside a field of several lines.
            self._use_escapes(line + data.count(b"\n", 0, standard))
            regular = self._is_regular(data)
        if (quote := self.grammar.quote) and not self._had_quotes:
            opens = data.startswith(quote) or b"\n" + quote in data
            self._had_quotes = opens or self._delimiter + quote in data
        if not self._dialect.spaced:
            return (data, b"") if regular else self._cut(data, line)
        whole, rest = self._cut(self.grammar.padding.sub(rb"\1", data), line)
        # Return the rest unchanged, or spaces inside its open quote would be lost.
        return whole, data.split(b"\n", whole.count(b"\n"))[-1] if rest else b""

    def _is_regular(self, data: bytes) -> bool:
        """Whether the data is whole records that need no mending."""
        quote, escape = self.grammar.quote, self.grammar.escape
        if escape:
            return self.grammar.reach(data) == len(data)
        if not quote or quote not in data:
            return True
        regular = self.grammar.regular.fullmatch(data) is not None
        self._had_escapes |= regular and (b"\\\\" in data or b'\\"' in data)
        return regular

    def _try_earlier_escape(self, data: bytes) -> None:
        """Use the remembered escape character, unless the file reads better without it."""
        escaping = grammar_of(self._delimiter, self.grammar.quote, self._earlier_escape)
        if escaping.reach(data) >= self.grammar.reach(data):
            self.grammar = escaping
        self._earlier_escape = b""

    def _reads_further_with_escapes(self, data: bytes) -> bool:
        """Notice a file that writes a quote inside quotes after a backslash."""
        is_standard = self.grammar.quote == b'"' and not self.grammar.escape
        if self._had_escapes or not is_standard or b'\\"' not in data:
            return False
        return grammar_of(self._delimiter, b'"', b"\\").reach(data) > self.grammar.reach(data)

    def _use_escapes(self, line: int) -> None:
        self.grammar = grammar_of(self._delimiter, b'"', b"\\")
        self._notes.add(
            "escapes",
            f'{self._name}, line {line}: \\" was read as a quote inside a field, as by '
            "--escape '\\'. Give --escape none if a backslash is plain text",
        )

    def _without_stray_quotes(self, data: bytes, line: int) -> bytes:
        """Stop a quote from joining lines of which each is a whole row."""
        if not (strays := self._stray_quotes(data)):
            return data
        problem = "a quote opens and does not close on its line"
        place = f"{self._name}, line {line + strays[0]}"
        # Many writers of tab-separated files quote nothing, so their quotes are plain text.
        if self._delimiter in b"\t|" and not self._had_quotes:
            self.grammar = grammar_of(self._delimiter, b"", b"")
            text = f"{place}: {problem}, so quotes were read as text, as by --quote none"
            self._notes.add("quotes", text)
            return data
        if not self._settings.skip_bad_rows:
            raise InputError(
                f"{place}: {problem}, though each line looks like a whole row. Give --quote none "
                "if quotes are plain text in this file, or --quote '\"' if they enclose fields"
            )
        lines = data.split(b"\n")
        for at in strays:
            self._notes.skip(f"{self._name}, line {line + at}", problem)
            lines[at] = b""
        return b"\n".join(lines)

    def _stray_quotes(self, data: bytes) -> list[int]:
        """The lines where such a quote opens. There are none once a field really spans lines."""
        # Data larger than a few blocks is one long row, whose start has been looked at already.
        if self._joins_lines or len(data) > max(4 * self._settings.limits.block_bytes, 1 << 16):
            return []
        codes = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(codes == ord("\n"))
        quotes = np.diff(np.flatnonzero(codes == ord('"')).searchsorted(ends), prepend=0)
        odd, quoted = np.flatnonzero(quotes % 2).tolist(), np.flatnonzero(quotes)
        lines, strays = data.split(b"\n")[:-1] if odd else [], []
        # An open quote on the last line is more likely the place where the text was cut.
        for at in (each for each in odd if each < len(lines) - 1):
            if self.grammar.unclosed.match(lines[at] + b"\n") and b'\\"' not in lines[at]:
                closing = [*quoted[quoted.searchsorted(at + 1) :][:1], len(lines)][0]
                if not self._are_rows(lines[at : closing + 1]):
                    self._joins_lines = True
                    return []
                strays.append(at)
        return strays

    def _are_rows(self, lines: list[bytes]) -> bool:
        """Whether each line has the width of a row, and starts as the first does."""
        mark = self._dialect.delimiter
        first, *others = (line.decode().split(mark) for line in lines if line.strip())
        # In prose, such as an address, a space follows each comma.
        return len(first) == len(self._dialect.names) and all(
            len(row) == len(first)
            and kind_of(first[0]) in ("text", kind_of(row[0]))
            and not all(cell.startswith(" ") for cell in row[1:])
            for row in others
        )

    def _cut(self, data: bytes, line: int) -> tuple[bytes, bytes]:
        grammar, parts, at = self.grammar, [], 0
        while found := grammar.records.match(data, at):
            parts.append(found[0])
            line += found[0].count(b"\n")
            at = found.end()
            end = data.find(b"\n", at) + 1
            if not end or grammar.unclosed.match(data, at):
                break
            fields = grammar.loose_field.findall(data[at:end])
            escapes = grammar.escape and grammar.escape in data[at:end]
            if escapes or any(loose.count(grammar.quote) % 2 for _, loose in fields):
                parts.append(self._bad_quote(line))
            else:
                parts.append(grammar.loose_field.sub(self._requoted, data[at:end]))
            at, line = end, line + 1
        return b"".join(parts), data[at:]

    def _requoted(self, field: re.Match[bytes]) -> bytes:
        """A field such as `"Stop" he said` only starts with a quote, and keeps it."""
        quote = self.grammar.quote
        return field[1] or quote + field[2].replace(quote, quote * 2) + quote

    def _bad_quote(self, line: int) -> bytes:
        place = f"{self._name}, line {line}"
        if not self._settings.skip_bad_rows:
            raise InputError(
                f"{place}: a quote opens in this row and does not close at the end of a field. "
                'A quote inside a quoted field is written twice (""). If this file does it '
                "another way, give --escape or --quote none"
            )
        self._notes.skip(place, "a quote does not close at the end of a field")
        return b"\n"
