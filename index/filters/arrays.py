"""Builds and takes apart the Arrow arrays that filters work on, without importing pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from index.values.buffers import Mask, bitmap, raw_values, valid, whole

Bytes = NDArray[np.uint8]


def stored_form(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The array in one chunk. JSON text becomes plain text."""
    array = whole(array)
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def text_bytes(texts: pa.Array) -> tuple[Bytes, NDArray[Any]]:
    """The bytes of all the texts, and the offset at which each starts, followed by the end."""
    if not len(texts):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    width = 8 if pa.types.is_large_string(texts.type) else 4
    _, starts, data = texts.buffers()
    offsets = np.frombuffer(starts, f"i{width}", len(texts) + 1, texts.offset * width)
    first, end = int(offsets[0]), int(offsets[-1])
    return np.frombuffer(data or b"", np.uint8)[first:end], offsets - first if first else offsets


def texts_of(data: Bytes, offsets: NDArray[Any]) -> pa.Array:
    """The large_string array that `text_bytes` would take apart into these."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int64, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def boolean_array(mask: Mask) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, bitmap(mask)])


def list_lengths(lists: pa.Array) -> NDArray[Any]:
    """How many elements each list has. A null list has none."""
    lengths = lists.value_lengths()
    return np.where(valid(lists), raw_values(lengths, f"i{lengths.type.byte_width}"), 0)


def offsets_of(lengths: NDArray[Any] | Sequence[int]) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def expanded(starts: NDArray[Any], counts: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Every place in some stretches, as two arrays: the number of its stretch, and the place."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (starts - counts.cumsum() + counts)[owners]


def equal_pairs(numbers: NDArray[Any], rising: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Every pair of equal numbers, as its place in the first array and its place in the second."""
    starts = rising.searchsorted(numbers)
    return expanded(starts, rising.searchsorted(numbers, "right") - starts)


def places_after(order: NDArray[Any]) -> NDArray[np.uint32]:
    """Where each value lies once the values are taken in this order."""
    places = np.empty(len(order), np.uint32)
    places[order] = np.arange(len(order), dtype=np.uint32)
    return places


def list_array(elements: pa.Array, offsets: NDArray[Any], present: Mask) -> pa.Array:
    buffers = [bitmap(present), pa.py_buffer(offsets.astype(np.int32))]
    return pa.Array.from_buffers(
        pa.list_(elements.type), len(present), buffers, children=[elements]
    )
