"""From rows to columns, in time proportional to the values present, not to rows times keys."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from index.values.buffers import bitmap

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
    layout = Layout()
    values = np.fromiter(layout.add(objects), object)
    return {key: Present(values[places].tolist(), rows) for key, places, rows in layout.columns()}


class _Codes(dict[tuple[Any, ...], bytes]):
    """The numbers of an object's keys. Many objects have the same keys, and share the answer."""

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {}

    def __missing__(self, keys: tuple[Any, ...]) -> bytes:
        numbers = self.numbers
        self[keys] = array("I", [numbers.setdefault(key, len(numbers)) for key in keys]).tobytes()
        return self[keys]


class Layout:
    """Remembers whose key each value was, so that the objects themselves need not be kept."""

    def __init__(self) -> None:
        self._known = _Codes()
        self._codes: list[bytes] = []  # For each object.

    def add(self, objects: Sequence[dict[Any, Any]]) -> Iterator[Any]:
        """Return the objects' values, one object after another."""
        self._codes += map(self._known.__getitem__, map(tuple, objects))
        return chain.from_iterable(map(dict.values, objects))

    def columns(self) -> Iterator[tuple[Any, NDArray[np.intp], NDArray[np.intp] | None]]:
        """Each key, its places among all the values that `add` gave, and its `Present.rows`."""
        keys, count = list(self._known.numbers), len(self._codes)
        if len(self._known) == 1:
            for at, key in enumerate(keys):
                yield key, np.arange(at, len(keys) * count, len(keys)), None
            return
        codes = np.frombuffer(b"".join(self._codes), np.uint32)
        # NumPy sorts 16-bit integers in linear time.
        order = np.argsort(codes.astype(np.uint16) if len(keys) <= 2**16 else codes, kind="stable")
        lengths = np.fromiter(map(len, self._codes), np.intp, count) // codes.itemsize
        rows = np.repeat(np.arange(count), lengths)
        stops = np.cumsum(np.bincount(codes)).tolist()
        for key, start, stop in zip(keys, [0, *stops], stops, strict=False):
            places = order[start:stop]
            yield key, places, None if len(places) == count else rows[places]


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
