"""The index of hashes, for lanes in which nearly every value is different.

It lists each row under a 28-bit hash of its value, and so takes about 4 bytes a row however long
the values are. Different values may share a hash, so what it finds must be confirmed.
"""

from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from index.columns.directory import HASHES
from index.columns.lane_data import LaneData
from index.columns.lanes import Lane
from index.filters import Condition
from index.format.ids import NO_ROWS, both, less
from index.indexes.interface import IndexKind, Traits, Verdict
from index.indexes.postings import Listing
from index.indexes.values import Keys, keys_for
from index.values import has_ordinals
from index.values.hashing import hashed
from persist.bulk import binary_from


def as_terms(hashes: NDArray[np.uint64]) -> pa.Array:
    return binary_from(np.full(len(hashes), 4), hashes.astype(">u4"))


def terms_for(keys: pa.Array) -> pa.Array:
    """Return the sorted terms under which some keys would be listed."""
    return as_terms(np.unique(hashed(keys)))


@lru_cache(maxsize=64)  # A query asks the same for each slab.
def terms_of(keys: Keys) -> pa.Array:
    return terms_for(keys.singles)


class _Hashes(IndexKind):
    name, record = "hashes", HASHES

    def suits(self, data: LaneData, traits: Traits) -> bool:
        is_id = not has_ordinals(data.type) or pa.types.is_integer(data.type)
        return traits.wanted == "auto" and is_id and traits.is_unique and not traits.is_ordered

    def listing(self, data: LaneData) -> Listing:
        pairs = data.hashes.astype(np.uint64) << np.uint64(32) | data.rows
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
