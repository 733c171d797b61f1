"""Arrays of integers, and of byte strings, laid out so that they compress well.

A *plane* holds the same byte of every number. Each is compressed only where that gains enough to
pay for decompressing it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from persist.bulk import binary_buffers, binary_from, pack, unpack

StoredTexts = tuple[int, list[memoryview], list[memoryview]]
"""A count, the planes of the lengths, and the bytes: joined, or as planes if all are as long.

The texts are sorted, so such a plane has each byte as its difference from the one before.
"""

_WORTH_COMPRESSING = 0.85
_RAW = bytes(4)
_MOST_TRANSPOSED = 8


def to_planes(numbers: NDArray[Any]) -> list[bytes]:
    """Split unsigned integers into as many planes as the greatest needs, the lowest first."""
    width = (int(numbers.max(initial=0)).bit_length() + 7) // 8
    matrix = np.ascontiguousarray(numbers).view(np.uint8).reshape(len(numbers), numbers.itemsize)
    return [_packed(matrix[:, at].tobytes()) for at in range(width)]


def _packed(raw: bytes) -> bytes:
    packed = pack(raw)
    return packed if len(packed) < _WORTH_COMPRESSING * len(raw) else _RAW + raw


def unpacked(planes: Sequence[memoryview], count: int) -> list[NDArray[np.uint8]]:
    """Return the bytes of some planes. Those that were not compressed are not copied."""
    return [np.frombuffer(unpack(plane), np.uint8, count) for plane in planes]


def joined(planes: Sequence[NDArray[np.uint8]], count: int) -> NDArray[Any]:
    """Return the numbers that have these bytes, in the narrowest type that holds them."""
    if len(planes) == 2:  # Shifting is quicker only for so few.
        numbers = planes[1].astype(np.uint16)
        numbers <<= 8
        numbers |= planes[0]
        return numbers
    width = 1 << max(len(planes) - 1, 0).bit_length()
    return _matrix(planes, count, width).view(f"<u{width}").reshape(count)


def from_planes(planes: Sequence[memoryview], count: int) -> NDArray[Any]:
    return joined(unpacked(planes, count), count)


def _matrix(planes: Sequence[NDArray[np.uint8]], count: int, width: int) -> NDArray[np.uint8]:
    matrix = np.zeros((count, width), np.uint8)
    for at, plane in enumerate(planes):
        matrix[:, at] = plane
    return matrix


def to_stored(texts: pa.Array) -> list[object]:
    """Lay out a large binary array as `StoredTexts`."""
    offsets, data = binary_buffers(texts)
    lengths, joined = np.diff(offsets), data[offsets[0] : offsets[-1]]
    width = len(joined) // len(texts)
    if 1 < width <= _MOST_TRANSPOSED and (lengths == width).all():
        matrix = np.frombuffer(joined, np.uint8).reshape(-1, width)
        steps = np.diff(matrix, axis=0, prepend=np.uint8(0))
        return [len(texts), [], [_packed(steps[:, at].tobytes()) for at in range(width)]]
    return [len(texts), to_planes(lengths), [pack(bytes(joined))]]


def alike_texts(pieces: Sequence[memoryview], count: int) -> NDArray[np.uint8]:
    """Return texts that are stored as planes, with one in each row."""
    return _matrix(
        [each.cumsum(dtype=np.uint8) for each in unpacked(pieces, count)], count, len(pieces)
    )


def from_stored(stored: StoredTexts) -> pa.Array:
    count, lengths, pieces = stored
    if len(pieces) > 1:
        return binary_from(np.full(count, len(pieces)), alike_texts(pieces, count))
    texts = binary_from(from_planes(lengths, count), bytes(unpack(pieces[0])))
    texts.validate()
    return texts
