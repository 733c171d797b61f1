"""Rows as aligned columns, for people. It streams: columns widen when a later batch needs it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from index.cli.output.amounts import some_of
from index.cli.output.streams import note, standard_output
from index.render.escapes import ACTIVE, visible
from index.render.sinks import Sink
from index.render.text_arrays import as_lines, constant, filled, joined, matching, rewritten
from index.render.values import plain_columns, text_of
from index.values import is_number
from index.values.buffers import from_numpy, raw_values, text_array, true
from index.values.readings import JSON_NUMBER
from index.values.types import AS_LOADED

GAP = "  "

_NARROWEST = 24  # To fit a terminal, long values are cut to no less than this.
_MOST_PADDED = 200  # One huge value must not pad every other row to its size.
_CUT = "..."


class Grid:
    """Writes a header with the first rows, then more rows. Only a terminal crops them.

    If some columns have no room, those named in `leading` move to the front. A column whose `right`
    is None goes to the right if its first values are numbers.
    """

    def __init__(
        self,
        sink: Sink,
        names: Sequence[str],
        right: Sequence[bool | None],
        leading: Sequence[str] = (),
    ) -> None:
        self._sink, self._right = sink, list(right)
        self._leading = [names.index(name) for name in leading if name in names]
        self._order = list(range(len(names)))
        self._names = [visible(name) for name in names]
        self._widths: list[int] = []

    @classmethod
    def of(cls, sink: Sink, schema: pa.Schema, leading: Sequence[str] = ()) -> "Grid":
        right = [None if f.metadata == AS_LOADED else is_number(f.type) for f in schema]
        return cls(sink, schema.names, right, leading)

    def write(self, columns: Sequence[pa.Array], crop: bool = True) -> None:
        if not columns:
            return
        cells = [cells_of(column) for column in columns]
        for at in (at for at, right in enumerate(self._right) if right is None):
            numbers = matching(cells[at], f"^{JSON_NUMBER}$").true_count
            self._right[at] = 0 < numbers == len(cells[at]) - columns[at].null_count
        first, limit = not self._widths, self._sink.width if crop else None
        names = [text_array([name]) for name in self._names]
        needed = [max(widest(pair[0]), widest(pair[1])) for pair in zip(names, cells, strict=True)]
        self._widths = list(map(max, needed, self._widths or needed))
        if first and limit and len(_fitted(self._widths, limit)) < len(cells):
            self._order = list(dict.fromkeys([*self._leading, *self._order]))
        widths = [self._widths[at] for at in self._order]
        shown = dict(zip(self._order, _fitted(widths, limit) if limit else widths, strict=False))
        if first:
            self._write(names, shown)
            lengths = [min(shown.get(at, 0), _MOST_PADDED) for at in range(len(names))]
            if not crop and not self._right[-1]:  # A long last value may wrap. Its rule should not.
                lengths[-1] = min(lengths[-1], max(_NARROWEST, len(self._names[-1])))
            self._write([text_array(["-" * length]) for length in lengths], shown)
        self._write(cells, shown)
        if first and (hidden := [self._names[at] for at in self._order[len(shown) :]]):
            advice = "use --vertical, --columns, --format or a pipe"
            note(f"no room for {some_of(hidden)}: {advice}")

    def _write(self, cells: list[pa.Array], widths: dict[int, int]) -> None:
        padded = []
        for at, width in widths.items():
            texts = _cropped(cells[at], width) if width < self._widths[at] else cells[at]
            spaces = _padding(texts, width)
            padded.append(joined(spaces, texts) if self._right[at] else joined(texts, spaces))
        self._sink.write_text(as_lines(pc.ascii_rtrim(joined(*padded, between=GAP), " ")))


class RecordWriter:
    """Writes each row as a heading and then a line for each column. Nothing is cropped."""

    def __init__(self, sink: Sink, names: Sequence[str]) -> None:
        self._sink, self._written = sink, 0
        labels = text_array(map(visible, names))
        self._labels = joined(labels, _padding(labels, widest(labels)), GAP).to_pylist()

    def write(self, batch: pa.RecordBatch) -> None:
        numbers = range(self._written + 1, self._written + len(batch) + 1)
        self._written += len(batch)
        headings = text_array(f"--- row {number} ---" for number in numbers)
        pairs = zip(self._labels, plain_columns(batch), strict=True)
        lines = [joined(label, cells_of(column)) for label, column in pairs]
        self._sink.write_text(as_lines(joined(headings, *lines, between="\n")))


def _padding(texts: pa.Array, width: int) -> pa.Array:
    missing = np.maximum(min(width, _MOST_PADDED) - _widths_of(texts), 0)
    return pc.binary_repeat(constant(" "), from_numpy(missing, pa.int64()))


def say_grid(names: Sequence[str], rows: Sequence[Sequence[str | int]]) -> None:
    """Write a part of a report. Numbers go to the right."""
    right = [bool(rows) and isinstance(rows[0][at], int) for at in range(len(names))]
    columns = [text_array(str(row[at]) for row in rows) for at in range(len(names))]
    Grid(standard_output(), names, right).write(columns, crop=False)


def cells_of(values: pa.Array) -> pa.Array:
    """The values as a grid shows them."""
    texts = rewritten(
        text_of(values), f"^NULL$|{ACTIVE}", lambda t: '"NULL"' if t == "NULL" else visible(t)
    )
    return filled(texts, "NULL")


def widest(texts: pa.Array) -> int:
    return int(_widths_of(texts).max(initial=0))


def _widths_of(texts: pa.Array) -> NDArray[np.int64]:
    widths = raw_values(pc.binary_length(texts), "i8").copy()
    if (foreign := pc.invert(pc.string_is_ascii(texts))).true_count:
        from rich.cells import cell_len

        widths[true(foreign)] = list(map(cell_len, texts.filter(foreign).to_pylist()))
    return widths


def _fitted(widths: list[int], limit: int) -> list[int]:
    """Narrow the widest columns, and then leave out the last ones, until a line fits."""

    def fits(shown: list[int], most: int) -> bool:
        return sum(min(width, most) + len(GAP) for width in shown) - len(GAP) <= limit

    shown = widths[:limit]
    while len(shown) > 1 and not fits(shown, _NARROWEST):
        shown.pop()
    most = next((most for most in range(limit, _NARROWEST, -1) if fits(shown, most)), _NARROWEST)
    return [min(width, most) for width in shown]


def _cropped(texts: pa.Array, width: int) -> pa.Array:
    from rich.cells import cell_len, set_cell_size

    return text_array(
        text if cell_len(text) <= width else set_cell_size(text, width - len(_CUT)) + _CUT
        for text in texts.to_pylist()
    )
