"""The codec of a stream that is a map from keys to values."""

import numpy as np
import pyarrow as pa

from persist.batch.columns import Ints, binary_buffers, replaced, take
from persist.codecs import BulkCodec

DELETED = b""  # What a map stores for a key that is deleted. No MessagePack value is empty.


class LatestCodec(BulkCodec):
    """A key has its newest value, and an empty value deletes the key."""

    def __init__(self, name: str) -> None:
        self.name = name

    def merge(self, older: bytes, newer: bytes) -> bytes:
        return newer

    def merge_many(self, vals: pa.Array, sizes: Ints) -> pa.Array:
        return take(vals, np.cumsum(sizes) - 1)

    def settle(self, vals: pa.Array) -> pa.Array:
        empty = np.diff(binary_buffers(vals)[0]) == 0
        if not empty.any():
            return vals
        return replaced(vals, np.arange(len(vals)), empty, pa.nulls(empty.sum(), vals.type))


MAP_VALUES = LatestCodec("bitstrata.map")
