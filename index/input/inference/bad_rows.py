"""Reads cells, less the rows that `--skip-bad-rows` leaves out for the type of a value."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import pyarrow as pa

from index.input.formats import FORMATS
from index.input.inference.candidates import readings_for, target_of
from index.input.inference.reading import Reading, takes_text, without_nulls
from index.input.notes import PLACES_SHOWN, Notes
from index.input.options import Settings
from index.input.origins.contents import Content
from index.input.text.cells import Cells
from index.input.text.json_values import as_cells
from index.values import show_type
from index.values.buffers import raw_values, valid


def read_cells(
    contents: Iterable[Content], format: str, settings: Settings, notes: Notes
) -> Iterator[Cells]:
    """The cells of documents of one format. Those in `DELIMITED` must come one at a time."""
    cells = FORMATS[format].read(contents, format, settings, notes)
    return _without_misfits(cells, settings, notes) if settings.skip_bad_rows else cells


def _without_misfits(runs: Iterable[Cells], settings: Settings, notes: Notes) -> Iterator[Cells]:
    """Leave out the rows with a value that its column's fixed type cannot take."""
    for cells in runs:
        keep = np.ones(cells.rows, bool)
        reasons: dict[int, str] = {}  # For the first few bad rows of each column.
        for name, column in cells.columns.items():
            target = target_of(name, cells.style, settings)
            if not target.fixed or takes_text(target.type) or not len(column.dictionary):
                continue
            readings = readings_for(name, target, cells.style, settings)
            texts = column.dictionary
            texts = as_cells(texts, target.type) if cells.style.json else texts
            bad = _misfits(without_nulls(texts, settings.nulls, text=False), readings)
            codes, rows = raw_values(column.indices, "i4"), np.flatnonzero(valid(column))
            rows = rows[bad[codes[rows]]]
            keep[rows] = False
            for row in rows[:PLACES_SHOWN].tolist():
                value, kind = texts[codes[row]].as_py()[:40], show_type(target.type)
                reasons.setdefault(row, f"{value!r} in column {name!r} does not fit {kind}")
        for row in np.flatnonzero(~keep).tolist():
            notes.skip(cells.place(row) if notes.wants_place else "", reasons.get(row, ""))
        yield cells if keep.all() else cells.filter(keep)


def _misfits(values: pa.Array, readings: list[Reading]) -> np.ndarray:
    """Which values fit none of the readings."""
    respelled = cache(lambda reading: reading.respell(values))
    bad = np.zeros(len(values), bool)
    pending = [(0, len(values))]
    while pending:
        start, stop = pending.pop()
        if any(reading.fits(respelled(reading)[start:stop]) for reading in readings):
            continue
        middle = (start + stop) // 2
        if middle == start:
            bad[start] = True
        else:
            pending += [(start, middle), (middle, stop)]
    return bad
