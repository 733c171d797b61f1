"""Turns the dicts that JSON and logs give into `Cells`. Small files are batched together."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa

from index.input.columns import check_width
from index.input.objects.transposing import dense_runs, transpose
from index.input.options import Settings
from index.input.text.cells import Cells, Style
from index.input.text.json_values import coded, json_columns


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
    held: list[tuple[int, Records]] = []
    size = 0
    for origin, document in enumerate(documents):
        for records in document:
            held.append((origin, records))
            size += records.size
            if size >= settings.limits.block_bytes // 2:
                yield from _cells(held, style, settings)
                held, size = [], 0
    yield from _cells(held, style, settings)


def _cells(held: list[tuple[int, Records]], style: Style, settings: Settings) -> Iterator[Cells]:
    lengths = [len(records.rows) for _, records in held]
    starts = [0, *accumulate(lengths)]
    if not starts[-1]:
        return

    def place(start: int, row: int) -> str:
        at = bisect_right(starts, start + row) - 1
        records = held[at][1]
        return f"{records.name}, line {records.line_of(start + row - starts[at])}"

    origins = np.repeat(np.array([origin for origin, _ in held], np.int32), lengths)
    rows = list(chain.from_iterable(records.rows for _, records in held))
    columns = json_columns(rows, settings, partial(place, 0)) if style.json else transpose(rows)
    check_width(columns, settings.limits.columns, held[-1][1].name)
    for run, present in dense_runs(columns, 0, starts[-1]):
        cells = Cells(len(run), {}, style, partial(place, run.start), origins[run.start : run.stop])
        for name, column in present.items():
            if style.json:
                text = coded(column.values)
            else:
                text = pa.array(column.values, pa.string()).dictionary_encode()
            cells.columns[name] = column.spread(text, len(run))
        yield cells
