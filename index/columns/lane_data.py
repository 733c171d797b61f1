"""A lane in memory, from which its records and its indexes are built."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from index.bitmap.posting import Positions
from index.columns import chunks as stored
from index.columns.directory import CHUNK, DICTIONARY, PRESENCE, Head
from index.columns.leaves import Leaves
from index.filters.arrays import places_after
from index.format.ids import CHUNK_BITS
from index.format.lazy import lazy
from index.values import encode_keys, has_ordinals, is_text, ordinals
from index.values.buffers import from_numpy, raw_values
from index.values.hashing import hashed
from index.values.keys import from_ordinals
from persist.bulk import Ints, order_of, take

_UNIQUE_SHARE = 0.75
_SAMPLE = 1 << 14


class LaneData:
    def __init__(self, leaves: Leaves) -> None:
        self.leaves = leaves
        self.place, self.rows, self.values = leaves
        self.type, self.count = self.values.type, len(self.rows)
        self.row_count = 1 + int(np.count_nonzero(self.rows[1:] != self.rows[:-1]))

    @lazy
    def ordinals(self) -> NDArray[np.uint64]:
        return ordinals(self.values)

    @lazy
    def _encoded(self) -> pa.DictionaryArray:
        # Ordinals settle which values are equal: the two zeros, say, or two NaNs.
        if has_ordinals(self.type):
            return pc.dictionary_encode(from_numpy(self.ordinals, pa.uint64()))
        return pc.dictionary_encode(self.values if is_text(self.type) else encode_keys(self.values))

    @property
    def distinct(self) -> int:
        return len(self._encoded.dictionary)

    @lazy
    def hashes(self) -> NDArray[np.uint32]:
        return hashed(encode_keys(self.values)).astype(np.uint32)

    @lazy
    def _hash_counts(self) -> Ints | None:
        """How often each hash occurs, if nearly all differ. That spares a copy of the values."""
        sample = encode_keys(self.values[:_SAMPLE]) if self.count > _SAMPLE else None
        if sample is None or len(pc.unique(sample)) <= _UNIQUE_SHARE * _SAMPLE:
            return None
        counts = np.unique(self.hashes, return_counts=True)[1]
        return counts if len(counts) > _UNIQUE_SHARE * self.count else None

    @property
    def is_unique(self) -> bool:
        """Whether nearly all its values differ."""
        return self._hash_counts is not None or self.distinct > _UNIQUE_SHARE * self.count

    @property
    def commonest(self) -> int:
        """No value occurs more often than this."""
        if (counts := self._hash_counts) is None:
            counts = np.bincount(raw_values(self._encoded.indices, "i4"))
        return int(counts.max())

    @lazy
    def coded(self) -> tuple[pa.Array, Positions]:
        """The distinct values' keys in order, and each value's place among them."""
        distinct = self._encoded.dictionary
        if has_ordinals(self.type):
            order = np.argsort(raw_values(distinct, "u8"))
            keys = encode_keys(from_ordinals(raw_values(distinct, "u8")[order], self.type))
        else:
            keys = distinct.cast(pa.large_binary())
            keys = take(keys, order := order_of(keys, presorted=False))
        return keys, places_after(order).take(raw_values(self._encoded.indices, "i4"))

    def cuts(self, most: int) -> list[int]:
        """Return where among its values each chunk begins, and their end."""
        if self.count <= most:
            return [0, self.count]
        edges = range(int(self.rows[0]) >> CHUNK_BITS, (int(self.rows[-1]) >> CHUNK_BITS) + 2)
        starts = self.rows.searchsorted(np.array(edges, np.uint32) << CHUNK_BITS)
        return list(dict.fromkeys(starts.tolist()))

    def zones(self, cuts: list[int]) -> tuple[tuple[int, int, int], ...]:
        numbers = self.ordinals if has_ordinals(self.type) else self.coded[1]
        lows, highs = (each.reduceat(numbers, cuts[:-1]) for each in (np.minimum, np.maximum))
        stops = self.rows[np.array(cuts[1:]) - 1] + 1
        return tuple(zip(stops.tolist(), lows.tolist(), highs.tolist(), strict=True))

    def records(self, head: Head, cuts: list[int]) -> Iterator[tuple[bytes, bytes]]:
        """Yield the records that hold its rows and, if the head has zones, its values."""
        if head.rows < head.stop - head.first:
            yield head.name_of(PRESENCE), stored.encode_presence(self.rows)
        if head.zones and not has_ordinals(self.type):
            yield head.name_of(DICTIONARY), stored.encode_dictionary(self.coded[0])
        for number, (start, stop) in enumerate(pairwise(cuts)) if head.zones else ():
            repeats = None
            if head.count > head.rows:
                repeats = np.unique(self.rows[start:stop], return_counts=True)[1]
            if has_ordinals(self.type):
                data = stored.encode_numbers(self.values[start:stop], repeats)
            else:
                data = stored.encode_places(self.coded[1][start:stop], repeats)
            yield head.name_of(CHUNK) + bytes([number]), data
