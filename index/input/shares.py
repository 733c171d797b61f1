"""Cuts a large file of JSON Lines into shares, which workers read side by side."""

import re
from collections.abc import Iterable, Iterator

from index.input.origins.listing import InputFile, Span
from index.input.text.decoding import count_of

# Inside a JSON value a comma would stand here, so this is between two rows, even indented ones.
_BETWEEN_ROWS = re.compile(rb"\}\r?\n(?=\{)")


class Cutter:
    """Takes the blocks of a file, and notes a place to cut after each `share_bytes` of them."""

    def __init__(self, share_bytes: int) -> None:
        self.cuts: list[tuple[int, int]] = []  # As in `InputFile.cuts`.
        self._share_bytes = self._due = share_bytes
        self._offset, self._line = 0, 1

    def add(self, block: bytes) -> None:
        while self._due < self._offset + len(block) and (
            found := _BETWEEN_ROWS.search(block, max(self._due - self._offset, 0))
        ):
            at, line = found.end(), self._line + count_of("\n", memoryview(block)[: found.end()])
            self.cuts.append((self._offset + at, line))
            self._due = self._offset + at + self._share_bytes
        self._offset += len(block)
        self._line += count_of("\n", block)


def shares(entries: Iterable[InputFile]) -> Iterator[InputFile]:
    """The entries, with one for each share of a file that has cuts."""
    for entry in entries:
        start, stop, line = entry.span
        for cut, next_line in entry.cuts:
            if start < cut and (stop is None or cut < stop):
                yield entry._replace(span=Span(start, cut, line), cuts=())
                start, line = cut, next_line
        yield entry._replace(span=Span(start, stop, line), cuts=())


def share_size(entry: InputFile) -> int:
    """About how many stored bytes an entry stands for."""
    start, stop, _ = entry.span
    return max(0, min(entry.ref.size, (entry.ref.size if stop is None else stop) - start))
