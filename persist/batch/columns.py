"""Rows as columns, and the vectorised sort and consolidation that every path shares."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from persist.codecs import BulkCodec, Codec, folds, merge_each
from persist.errors import PersistError

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

_PADDED_SORT_ROWS = 1024
_PADDED_SORT_WIDTH = 64


def binary_from(lengths: NDArray[Any], data: Any) -> pa.Array:
    """Make a large binary array from its values' lengths and their joined bytes."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(lengths), buffers, 0)


def binary_array(values: Sequence[bytes]) -> pa.Array:
    return binary_from(np.fromiter(map(len, values), np.int64, len(values)), b"".join(values))


def binary_buffers(array: pa.Array) -> tuple[Ints, memoryview]:
    """Return a large binary array's offsets and the bytes that they point into."""
    _, offsets, data = array.buffers()
    return (
        np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8),
        memoryview(data or b"").cast("B"),
    )


def indices(numbers: NDArray[Any]) -> pa.Array:
    # `pa.array` would import pandas, which takes longer than a whole command otherwise does.
    data = pa.py_buffer(np.ascontiguousarray(numbers, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, data])


def take(array: pa.Array, at: NDArray[Any]) -> pa.Array:
    return array.take(indices(at))


def replaced(array: pa.Array, at: Ints, where: Mask, others: pa.Array) -> pa.Array:
    """Return `array[at]`, with the values of `others` in the places that `where` marks."""
    picks = at.copy()
    picks[where] = np.arange(len(array), len(array) + len(others))
    return take(pa.concat_arrays([array, others]), picks)


def span_of(array: pa.Array, start: bytes, stop: bytes | None) -> slice:
    """Return where the values in `[start, stop)` are in a sorted large binary array."""
    offsets, data = binary_buffers(array)
    rows, at = range(len(array)), offsets.data

    def value(row: int) -> bytes:
        return bytes(data[at[row] : at[row + 1]])

    first = bisect_left(rows, start, key=value)
    return slice(first, len(rows) if stop is None else bisect_left(rows, stop, first, key=value))


def repeats(array: pa.Array) -> Mask:
    """Say, for each value but the first, whether it equals the one before."""
    if len(array) < 2:
        return np.zeros(0, np.bool_)
    bits = np.frombuffer(pc.equal(array[1:], array[:-1]).buffers()[1], np.uint8)
    return np.unpackbits(bits, count=len(array) - 1, bitorder="little").view(np.bool_)


def order_of(array: pa.Array, presorted: bool = True) -> Ints:
    """Return the indices that sort a large binary array, keeping the order of equal values.

    `presorted` is a hint that the array is made of a few sorted stretches.
    """
    if presorted and len(array) >= _PADDED_SORT_ROWS:
        lengths = np.diff(binary_buffers(array)[0])
        width = int(lengths.max()) + 1
        if width <= _PADDED_SORT_WIDTH:
            # NumPy's stable sort finds the sorted runs that merges are made of, and Arrow's does
            # not. The last byte holds the length, which tells padding from real zeros.
            padded = pc.ascii_rpad(array.view(pa.large_string()), width=width, padding="\0")
            matrix = np.frombuffer(padded.buffers()[2], np.uint8, len(array) * width)
            matrix[width - 1 :: width] = lengths
            return np.argsort(matrix.view(f"S{width}"), kind="stable")
    if presorted or len(array) < _PADDED_SORT_ROWS:
        return _as_ints(pc.array_sort_indices(array))
    # Numbers sort several times faster, so Arrow gets only the values whose first bytes tie.
    starts = _first_bytes(array)
    order = np.argsort(starts)
    same = np.diff(starts[order]) == 0
    is_tied = np.r_[same, False] | np.r_[False, same]
    tied = np.sort(order[is_tied])
    order[is_tied] = tied[_as_ints(pc.array_sort_indices(take(array, tied)))]
    return order


def _first_bytes(array: pa.Array) -> NDArray[np.uint64]:
    """Return the first eight bytes of each value, padded with zeros, as a number."""
    offsets, data = binary_buffers(array)
    padded = np.concatenate([np.frombuffer(data, np.uint8, offsets[-1]), np.zeros(8, np.uint8)])
    words = np.ndarray((len(padded) - 7,), ">u8", padded, strides=(1,))[offsets[:-1]]
    masks = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(9)], np.uint64)
    return words.astype(np.uint64) & masks.take(np.diff(offsets), mode="clip")


def _as_ints(order: pa.Array) -> Ints:
    return np.frombuffer(order.buffers()[1] or b"", np.int64, len(order))


@dataclass(frozen=True, slots=True)
class Columns:
    """Encoded updates. `keys` and `vals` are large binary arrays without nulls.

    Sorted means by key, value and time; for a stream that folds, by key, time and write order.
    """

    keys: pa.Array
    vals: pa.Array
    times: NDArray[np.uint64]
    diffs: Ints

    @classmethod
    def of(cls, keys: pa.Array, vals: pa.Array) -> Self:
        """Make rows of diff +1 whose time will come from their part's metadata."""
        shape = (len(keys),)
        zero, one = np.uint64(0), np.int64(1)
        return cls(keys, vals, np.broadcast_to(zero, shape), np.broadcast_to(one, shape))

    @classmethod
    def concat(cls, pieces: Sequence[Self]) -> Self:
        if len(pieces) == 1:
            return pieces[0]
        return cls(
            pa.concat_arrays([piece.keys for piece in pieces]),
            pa.concat_arrays([piece.vals for piece in pieces]),
            _concatenated([piece.times for piece in pieces]),
            _concatenated([piece.diffs for piece in pieces]),
        )

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice) -> "Columns":
        return Columns(self.keys[rows], self.vals[rows], self.times[rows], self.diffs[rows])

    def take(self, at: Ints) -> "Columns":
        return Columns(take(self.keys, at), take(self.vals, at), self.times[at], self.diffs[at])

    def where(self, keep: Mask) -> "Columns":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def key(self, row: int) -> bytes:
        key: bytes = self.keys[row].as_py()
        return key

    def between(self, start: bytes, stop: bytes | None) -> "Columns":
        """Return the sorted rows whose keys are in `[start, stop)`."""
        return self[span_of(self.keys, start, stop)]

    def raised(self, since: int) -> "Columns":
        """Return the rows, with each time below `since` replaced by `since`."""
        return Columns(self.keys, self.vals, np.maximum(self.times, np.uint64(since)), self.diffs)

    def sorted(self, folding: bool) -> "Columns":
        if len(self) < 2:
            return self
        order = order_of(self.keys)
        keys = take(self.keys, order)
        tied = repeats(keys)
        # A stable sort leaves folding rows in order already, if they came in order of time.
        if tied.any() and not (folding and (self.times[1:] >= self.times[:-1]).all()):
            # Only the rows that share a key need the slower sort on several columns.
            rows = np.flatnonzero(np.r_[tied, False] | np.r_[False, tied])
            among = order[rows]
            by = {"key": indices(np.cumsum(np.r_[True, ~tied])[rows])}
            if not folding:
                by["val"] = take(self.vals, among)
            by["time"] = indices(self.times[among].view(np.int64)).view(pa.uint64())
            within = pc.sort_indices(pa.record_batch(by), [(name, "ascending") for name in by])
            order = order.copy()
            order[rows] = among[_as_ints(within)]
        return Columns(keys, take(self.vals, order), self.times[order], self.diffs[order])

    def consolidated(self, codec: Codec) -> "Columns":
        """Combine sorted rows: add up the diffs of equal ones, or merge the values of one key.

        Values are merged, or *folded*, only if the codec has a `merge`. Rows of different times are
        never combined.
        """
        same = repeats(self.keys) & (self.times[1:] == self.times[:-1])
        if folds(codec):
            return self._folded(same, codec) if same.any() else self
        if same.any():
            same &= repeats(self.vals)
        summed = self._summed(same) if same.any() else self
        return summed.where(summed.diffs != 0)

    def _summed(self, same: Mask) -> "Columns":
        starts = np.flatnonzero(np.r_[True, ~same])
        too_large = np.add.reduceat(np.abs(self.diffs.astype(np.float64)), starts) >= 2.0**62
        if too_large.any():  # Rows whose sum might not fit stay apart, for the reader to add.
            sizes = np.diff(starts, append=len(self))
            starts = np.flatnonzero(np.r_[True, ~same] | np.repeat(too_large, sizes))
        first = self.take(starts)
        return Columns(first.keys, first.vals, first.times, np.add.reduceat(self.diffs, starts))

    def _folded(self, same: Mask, codec: Codec) -> "Columns":
        starts = np.flatnonzero(np.r_[True, ~same])
        sizes = np.diff(starts, append=len(self))
        shared = sizes > 1
        vals = take(self.vals, np.flatnonzero(np.repeat(shared, sizes)))
        try:
            merge = codec.merge_many if isinstance(codec, BulkCodec) else partial(merge_each, codec)
            merged = merge(vals, sizes[shared])
        except Exception as error:
            raise PersistError(f"the codec {codec.name!r} failed to merge: {error!r}") from error
        folded = replaced(self.vals, starts, shared, merged)
        return Columns(take(self.keys, starts), folded, self.times[starts], self.diffs[starts])


def _concatenated(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """Join arrays. If all repeat one broadcast value, so does the result, which takes no memory."""
    filled = [array for array in arrays if len(array)]
    if filled and all(array.strides == (0,) and array[0] == filled[0][0] for array in filled):
        return np.broadcast_to(filled[0][0], (sum(map(len, filled)),))
    return np.concatenate(arrays)
