"""A 28-bit hash of keys."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from index.values.buffers import binary_buffers

_HASH_BITS = 28
_HASHED_BYTES = 256  # Of a longer value, only this many leading bytes and the last eight count.
_AT_ONCE = 1 << 13  # So many stay in the processor's cache.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_KEPT_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def hashed(keys: pa.Array) -> NDArray[np.uint64]:
    """Return the hash of each key. It is stored, so docs/format-tables.md defines it."""
    some = (_hashed(keys[at : at + _AT_ONCE]) for at in range(0, len(keys), _AT_ONCE))
    return np.concatenate([np.empty(0, np.uint64), *some])


def _hashed(keys: pa.Array) -> NDArray[np.uint64]:
    offsets, data = binary_buffers(keys)
    padded = np.zeros(offsets[-1] - offsets[0] + 8, np.uint8)
    padded[:-8] = np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]]
    words = np.ndarray((len(padded) - 7,), "<u8", padded, strides=(1,))
    starts, lengths = offsets[:-1] - offsets[0], np.diff(offsets)
    state = _mixed(lengths.astype(np.uint64))
    shortest, longest = int(lengths.min()), int(lengths.max())
    for at in range(0, min(longest, _HASHED_BYTES), 8):
        if at + 8 <= shortest:
            state = _mixed(state ^ words[starts + at])
        else:
            rows = np.flatnonzero(lengths > at)
            word = words[starts[rows] + at] & _KEPT_BYTES.take(lengths[rows] - at, mode="clip")
            state[rows] = _mixed(state[rows] ^ word)
    if longest > _HASHED_BYTES:
        rows = np.flatnonzero(lengths > _HASHED_BYTES)
        state[rows] = _mixed(state[rows] ^ words[starts[rows] + lengths[rows] - 8])
    return state * _MULTIPLIER >> np.uint64(64 - _HASH_BITS)


def _mixed(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    state *= _MULTIPLIER
    state ^= state >> np.uint64(32)
    return state
