"""The index of hashes, for lanes in which nearly every value is different.

It lists each row under a 28-bit hash of its value, and so takes about 4 bytes a row however long
the values are. Different values may share a hash, so what it finds must be confirmed.
"""

from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from index.columns.directory import HASHES
from index.columns.lanes import Lane, LaneData
from index.filters import Condition
from index.format.ids import NO_ROWS, both, less
from index.indexes.interface import IndexKind, Traits, Verdict
from index.indexes.postings import Listing
from index.indexes.values import Keys, keys_for
from index.values import encode_keys, has_ordinals
from persist.bulk import binary_buffers, binary_from

_HASH_BITS = 28
_HASHED_BYTES = 256  # Of a longer value, only this many leading bytes and the last eight count.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_KEPT_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def hashed(keys: pa.Array) -> NDArray[np.uint64]:
    """Return the hash of each key. It is stored, so docs/format-tables.md defines it."""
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


def as_terms(hashes: NDArray[np.uint64]) -> pa.Array:
    return binary_from(np.full(len(hashes), 4), hashes.astype(">u4"))


def terms_for(keys: pa.Array) -> pa.Array:
    """Return the sorted terms under which some keys would be listed."""
    return as_terms(np.unique(hashed(keys))) if len(keys) else keys


@lru_cache(maxsize=64)  # A query asks the same for each slab.
def terms_of(keys: Keys) -> pa.Array:
    return terms_for(keys.singles)


class _Hashes(IndexKind):
    name, record = "hashes", HASHES

    def suits(self, data: LaneData, traits: Traits) -> bool:
        is_id = not has_ordinals(data.type) or pa.types.is_integer(data.type)
        return traits.wanted == "auto" and is_id and traits.is_unique and not traits.is_ordered

    def listing(self, data: LaneData) -> Listing:
        pairs = hashed(encode_keys(data.values)) << np.uint64(32) | data.rows
        pairs.sort()
        pairs = pairs[np.r_[True, pairs[1:] != pairs[:-1]]]
        hashes = pairs >> np.uint64(32)
        starts = np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1], True])
        return Listing(as_terms(hashes[starts[:-1]]), starts, pairs.astype(np.uint32))

    def cost(self, lane: Lane, condition: Condition) -> float | None:
        keys = keys_for(lane, condition)
        return None if keys is None or not keys.are_single else 0.2 + len(keys.ranges) / 64

    def lookup(self, lane: Lane, condition: Condition) -> Verdict:
        keys = keys_for(lane, condition)
        assert keys is not None
        hits = self.postings(lane).holders_of(terms_of(keys))
        if keys.is_inverse:
            return Verdict(less(lane.rows, hits), both(lane.rows, hits))
        return Verdict(NO_ROWS, hits)


HASH_INDEX = _Hashes()
