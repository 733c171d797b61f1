"""Formats whose rows are delimited fields."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.input.formats.declaration import Format, Sample
from index.input.notes import Notes
from index.input.options import Settings
from index.input.origins.contents import Content
from index.input.text import delimited
from index.input.text.cells import Cells
from index.input.text.decoding import line_blocks
from index.input.text.dialect import Dialect
from index.values.parsing.checks import strings


@dataclass(frozen=True, kw_only=True)
class Csv(Format):
    """A table whose dialect and types are found out. Its documents must come one at a time."""

    tabs: bool

    def recognises(self, sample: Sample) -> bool:
        return False  # A table has no mark of its own. It is what is left if text is no log.

    def read(
        self, contents: Iterable[Content], name: str, settings: Settings, notes: Notes
    ) -> Iterator[Cells]:
        for content in contents:
            yield from delimited.read_cells(content, self.tabs, settings, notes)

    def last_record(self, sample: Sample, tail: str) -> int:
        return delimited.last_record(sample.content, self.tabs, tail, sample.settings)


@dataclass(frozen=True, kw_only=True)
class SpacedFormat(Format):
    """A log whose fields are parted by spaces, with `-` for null."""

    is_header: Callable[[list[str]], bool]
    is_row: Callable[[str], object]  # Whether a line is a row that has the `usual` columns.
    usual: list[str]  # The columns of a file that has no header.

    def recognises(self, sample: Sample) -> bool:
        first = "".join(sample.lines[:1])
        return self.is_header(first.split(" ")) or bool(self.is_row(first))

    def read(
        self, contents: Iterable[Content], name: str, settings: Settings, notes: Notes
    ) -> Iterator[Cells]:
        style = self.style(json=False)
        for origin, content in enumerate(contents):
            dialect = self._dialect(Sample(content, settings))
            blocks = line_blocks(content, settings, notes)
            for cells in delimited.read_rows(content, blocks, dialect, settings, notes):
                columns = {name: _without_dashes(each) for name, each in cells.columns.items()}
                origins = np.full(cells.rows, origin, np.int32)
                yield replace(cells, columns=columns, style=style, origins=origins)

    def _dialect(self, sample: Sample) -> Dialect:
        first = "".join(sample.lines[:1])
        names = first.split()
        if not names or not all(name[0].isalpha() for name in names):
            return Dialect(" ", "", self.usual)
        line = sample.text.count("\n", 0, sample.text.find(first)) + 1
        return Dialect(" ", "", names, header=names, skip=line)


def _without_dashes(column: pa.DictionaryArray) -> pa.DictionaryArray:
    dashes = pc.is_in(column.dictionary, strings(["-"]))
    if not dashes.true_count:
        return column
    return pc.if_else(dashes, pa.NA, column.dictionary).take(column.indices).dictionary_encode()
