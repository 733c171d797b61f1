"""Moves between Arrow arrays and NumPy or bytes, through their buffers.

`pa.array`, `pa.scalar` and `to_numpy` import pandas where it is installed, which takes longer
than a whole query from the command line.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from persist.bulk import Mask as Mask
from persist.bulk import binary_array as binary_array
from persist.bulk import binary_buffers as binary_buffers
from persist.bulk import binary_from

_LARGE_TEXT = pa.large_string()


def whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The same values in one chunk."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks == 1:
        return array.chunk(0)
    return pa.concat_arrays(array.chunks) if array.num_chunks else pa.nulls(0, array.type)


def raw_values(array: pa.Array, dtype: str, per_value: int = 1) -> NDArray[Any]:
    """A view of a fixed-width array's data. Null slots hold anything."""
    if not len(array):
        return np.empty(0, dtype)
    start = array.offset * per_value * np.dtype(dtype).itemsize
    return np.frombuffer(array.buffers()[1], dtype, len(array) * per_value, start)


def _bits(array: pa.Array, buffer: int) -> Mask:
    if not len(array):
        return np.empty(0, np.bool_)
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8, offset=first)
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view("?")


def valid(array: pa.Array) -> Mask:
    """Where an array is not null."""
    if pa.types.is_union(array.type):
        return _valid_in_union(array)
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count == 0)
    return _bits(array, 0)


def _valid_in_union(array: pa.Array) -> Mask:
    """A union keeps its nulls in its children, where `is_valid` looks only from pyarrow 26 on."""
    codes, present = raw_values(array, "i1"), np.zeros(len(array), np.bool_)
    places = np.arange(len(array))
    if array.type.mode == "dense" and len(array):
        places = np.frombuffer(array.buffers()[2], np.int32, len(array), 4 * array.offset)
    for number, code in enumerate(array.type.type_codes):
        own = codes == code
        present[own] = valid(array.field(number))[places[own]]
    return present


def true(array: pa.Array) -> Mask:
    """Where a boolean array is true, which a null is not."""
    return _bits(array, 1) & valid(array) if array.null_count else _bits(array, 1)


def bitmap(mask: Mask) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def from_numpy(numbers: NDArray[Any], type: pa.DataType, present: Mask | None = None) -> pa.Array:
    """An array over numbers of the type's width, with a null wherever `present` is false."""
    validity = None if present is None else bitmap(present)
    data = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(type, len(numbers), [validity, data])


def from_integers(numbers: list[int], type: pa.DataType, present: Mask | None = None) -> pa.Array:
    """An array of integers of any size, or of the decimals that have these digits."""
    signed = not pa.types.is_unsigned_integer(type)
    data = b"".join([each.to_bytes(type.byte_width, "little", signed=signed) for each in numbers])
    validity = None if present is None else bitmap(present)
    return pa.Array.from_buffers(type, len(numbers), [validity, pa.py_buffer(data)])


def text_array(texts: Iterable[str | bytes | None], type: pa.DataType = _LARGE_TEXT) -> pa.Array:
    """An array of texts, or of their UTF-8. A lone surrogate is spelled out, as `\\ud83d`."""
    given: list[Any] = list(texts)
    try:  # Encoding them all at once is many times quicker.
        joined = "".join(given).encode("ascii")
        data = binary_from(np.fromiter(map(len, given), np.int64, len(given)), joined)
        validity = None
    except (TypeError, UnicodeEncodeError):
        data = binary_array([_encoded(text) for text in given])
        validity = bitmap(np.array([t is not None for t in given])) if None in given else None
    if pa.types.is_string(type):
        data = data.cast(pa.binary())
    return pa.Array.from_buffers(type, len(given), [validity, *data.buffers()[1:]])


def _encoded(text: str | bytes | None) -> bytes:
    return text.encode(errors="backslashreplace") if isinstance(text, str) else text or b""
