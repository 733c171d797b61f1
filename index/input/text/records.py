"""Turns the dicts that JSON and logs give into `Cells`. Small files are batched together."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from index.input.columns import check_width
from index.input.objects.transposing import Present, dense_runs
from index.input.options import Settings
from index.input.text.cells import Cells, Style
from index.input.text.json_values import coded, json_columns
from index.values.buffers import binary_array, from_numpy
from index.values.members import Members

_BLOCKS_IN_A_BATCH = 6  # Each column costs a little for each batch, whatever its length.


@dataclass(slots=True)
class Records:
    """Some rows of one document."""

    name: str
    rows: list[dict[str, Any]]  # The values are text. Those of JSON are still encoded.
    line_of: Callable[[int], int]
    size: int  # The bytes of text that they were read from.


def read_cells(
    documents: Iterable[Iterable[Records]], style: Style, settings: Settings
) -> Iterator[Cells]:
    batch = _Batch(style, settings)
    for origin, document in enumerate(documents):
        for records in document:
            batch.add(origin, records)
            if batch.is_full:
                yield from batch.cells()
                batch = _Batch(style, settings)
    yield from batch.cells()


class _Batch:
    """Gathers rows. Their values go into Arrow at once, since dicts take ten times the memory."""

    def __init__(self, style: Style, settings: Settings) -> None:
        self._style, self._settings = style, settings
        self._members = Members()
        self._values: list[pa.Array] = []
        # For each `Records`: its first row, its document, and what it takes to name a row's place.
        self._starts = [0]
        self._origins: list[int] = []
        self._lines: list[tuple[str, Callable[[int], int]]] = []
        self._size = 0  # Of the values, and of the text that is kept to find their lines.

    def add(self, origin: int, records: Records) -> None:
        values = list(self._members.add(records.rows))
        texts = binary_array(values) if self._style.json else pa.array(values, pa.large_string())
        self._values.append(texts)
        self._starts.append(self._starts[-1] + len(records.rows))
        self._origins.append(origin)
        self._lines.append((records.name, records.line_of))
        self._size += records.size + texts.nbytes

    @property
    def is_full(self) -> bool:
        limits = self._settings.limits
        large = self._size >= _BLOCKS_IN_A_BATCH * limits.block_bytes
        return large or self._starts[-1] >= limits.batch_rows

    def cells(self) -> Iterator[Cells]:
        if not (rows := self._starts[-1]):
            return
        columns = self._columns()
        check_width(columns, self._settings.limits.columns, self._lines[-1][0])
        origins = np.repeat(np.array(self._origins, np.int32), np.diff(self._starts))
        encode = coded if self._style.json else pa.Array.dictionary_encode
        for run, present in dense_runs(columns, 0, rows):
            own = {
                name: each.spread(encode(each.values), len(run)) for name, each in present.items()
            }
            place = partial(self._place, run.start)
            yield Cells(len(run), own, self._style, place, origins[run.start : run.stop])

    def _columns(self) -> dict[str, Present]:
        values = pa.concat_arrays(self._values).view(pa.large_string()).cast(pa.string())
        self._values.clear()
        columns = {
            name: Present(values.take(from_numpy(places, pa.int64())), rows)
            for name, places, rows in self._members.columns()
        }
        if not self._style.json:
            return columns
        return json_columns(columns, self._settings, partial(self._place, 0))

    def _place(self, start: int, row: int) -> str:
        at = bisect_right(self._starts, start + row) - 1
        name, line_of = self._lines[at]
        return f"{name}, line {line_of(start + row - self._starts[at])}"
