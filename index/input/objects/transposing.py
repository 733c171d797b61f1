"""From rows to columns, in time proportional to the values present, not to rows times keys."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from index.values.buffers import bitmap
from index.values.members import Members

_COLUMN_COST = 2000  # Making one more array costs about as much as this many empty cells.
_MOST_CELLS = 8 << 20


class Present(NamedTuple):
    """The values that some objects have under one key."""

    values: Any  # A list, or an Arrow array.
    rows: NDArray[np.intp] | None = None  # The objects' positions, sorted. None if all.

    def positions(self) -> NDArray[np.intp]:
        return np.arange(len(self.values)) if self.rows is None else self.rows

    def select(self, wanted: list[bool]) -> "Present":
        if all(wanted):
            return self
        values = [value for value, keep in zip(self.values, wanted, strict=True) if keep]
        return Present(values, self.positions()[np.array(wanted)])

    def spread(self, values: pa.Array, length: int) -> pa.Array:
        """Put an array of these values in their rows, with nulls between them."""
        if self.rows is None:
            return values
        sources = np.full(length, -1, np.int32)
        sources[self.rows] = np.arange(len(self.rows))
        buffers = [bitmap(sources >= 0), pa.py_buffer(np.maximum(sources, 0))]
        return values.take(pa.Array.from_buffers(pa.int32(), length, buffers))


def transpose(objects: Sequence[dict[Any, Any]]) -> dict[Any, Present]:
    """The values of each key, with the keys in the order first seen."""
    members = Members()
    values = np.fromiter(members.add(objects), object)
    return {key: Present(values[places].tolist(), rows) for key, places, rows in members.columns()}


def dense_runs(
    columns: dict[str, Present], start: int, stop: int
) -> Iterator[tuple[range, dict[str, Present]]]:
    """Cut rows into runs, each with only the columns that it uses, where that saves padding."""
    length, half = stop - start, (stop - start) // 2
    cells = len(columns) * length
    if half and cells > 4 * sum(len(column.values) for column in columns.values()) + _COLUMN_COST:
        left, right = _halves(columns, half)
        saves = (len(left) + len(right)) * (_COLUMN_COST + half) < 0.9 * (
            len(columns) * _COLUMN_COST + cells
        )
        if left and right and (saves or cells > _MOST_CELLS):
            yield from dense_runs(left, start, start + half)
            yield from dense_runs(right, start + half, stop)
            return
    yield range(start, stop), columns


def _halves(
    columns: dict[str, Present], half: int
) -> tuple[dict[str, Present], dict[str, Present]]:
    left, right = {}, {}
    for name, column in columns.items():
        rows = column.positions()
        cut = int(rows.searchsorted(half))
        if cut:
            left[name] = Present(column.values[:cut], rows[:cut])
        if cut < len(rows):
            right[name] = Present(column.values[cut:], rows[cut:] - half)
    return left, right
