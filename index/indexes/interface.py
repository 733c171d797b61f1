"""What every kind of index is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyroaring import BitMap

from index.bitmap.posting import Positions
from index.filters import OnePath
from index.format.lazy import lazy
from index.format.manifest import Index, Variant
from index.format.ranges import Ranges
from index.format.streams import Role
from index.format.version import TableVersion
from index.scan import BitmapKey
from index.values import element_type, encode_keys, has_ordinals, ordinals
from index.values.buffers import from_numpy, slots, valid, whole
from index.values.keys import from_ordinals
from persist.bulk import Columns, KeyRange, binary_array, order_of, take


class PathValues:
    """One path's value in each of some rows of a bucket: what an index is built from.

    The rows lie in the id ranges `spans`, and they are all the rows that are stored there. Unless
    they are new, what is built from them `replaces` what the index may have for them already.
    """

    def __init__(
        self,
        bucket: int,
        spans: Ranges,
        positions: Positions,
        values: pa.ChunkedArray,
        replaces: bool = False,
    ) -> None:
        self.replaces = replaces
        self.bucket, self.spans, self.positions, self.values = bucket, spans, positions, values
        self.type = element_type(values.type)

    @lazy
    def present(self) -> tuple[pa.ChunkedArray, Positions]:
        """The values that are not null, or the elements of the lists, with the position of each."""
        values, positions = self.values, self.positions
        if self.type is not values.type and pa.types.is_nested(values.type):
            lists = whole(values)
            lengths = lists.value_lengths()
            counts = slots(lengths, f"i{lengths.type.byte_width}") * valid(lists)
            values, positions = pa.chunked_array([lists.flatten()]), np.repeat(positions, counts)
        if values.null_count:
            positions = positions[np.concatenate([valid(chunk) for chunk in values.chunks])]
            values = values.drop_null()
        return values, positions

    @lazy
    def coded(self) -> tuple[pa.Array, Positions]:
        """The distinct keys in order, and the place among them of each present value."""
        values = self.present[0]
        if not len(values):
            return binary_array([]), np.empty(0, np.uint32)
        numeric = has_ordinals(self.type)
        if numeric:  # Ordinals settle which values are equal: the two zeros, say, or two NaNs.
            values = pa.chunked_array([from_numpy(ordinals(c), pa.uint64()) for c in values.chunks])
        elif self.type not in (pa.string(), pa.binary()):
            values = pa.chunked_array([encode_keys(chunk) for chunk in values.chunks])
        chunks = pc.dictionary_encode(values).chunks
        distinct = chunks[-1].dictionary
        if numeric:
            order = np.argsort(slots(distinct, "u8"))
            keys = encode_keys(from_ordinals(slots(distinct, "u8")[order], self.type))
        else:
            keys = encode_keys(distinct)
            keys = take(keys, order := order_of(keys, presorted=False))
        places = np.empty(len(keys), np.uint32)
        places[order] = np.arange(len(keys), dtype=np.uint32)
        return keys, places.take(np.concatenate([slots(chunk.indices, "i4") for chunk in chunks]))


class Meter(Protocol):
    """The part of a running query that indexes see."""

    budgeted: bool
    lane_bytes: int
    memo: dict[Hashable, Any]  # What the query has worked out, and may need for another bucket.

    def afford(self, pieces: int) -> bool:
        """Count so many bitmaps, zone maps or chunks as read, unless that would pass the budget."""

    def count(self, pieces: int) -> None:
        """Correct an estimate that `afford` was given."""


class Probe(NamedTuple):
    """A question to one index about some rows of a bucket, all of which it covers."""

    version: TableVersion
    meter: Meter
    bucket: int
    among: BitMap
    # What it would take to decide those rows another way, in units of one block of rows.
    rival_cost: float = float("inf")


class Verdict(NamedTuple):
    """Of the rows asked about, those that match and those that may. Neither may be changed."""

    sure: BitMap
    maybe: BitMap


class IndexKind(ABC):
    role: Role  # The stream that holds its entries.

    @abstractmethod
    def build(self, index: Index, variant: Variant, rows: PathValues) -> Columns | None:
        """Return the entries for some rows, sorted, or None if there are none."""

    @abstractmethod
    def serves(self, leaf: OnePath) -> bool:
        """Say whether a lookup could tell anything about a condition."""

    @abstractmethod
    def lookup(self, index: Index, leaf: OnePath, probe: Probe) -> Verdict | None:
        """Judge rows in which the column is not null. None means that it is not worth its cost."""

    def keys_for(self, index: Index, leaf: OnePath) -> Iterator[BitmapKey]:
        """Yield a few postings that a lookup is sure to read, so that they can be fetched early."""
        return iter(())

    @abstractmethod
    def key_ranges(self, index: Index, buckets: list[int]) -> Iterator[KeyRange]:
        """Yield ranges of stream keys that hold its entries for these buckets, and no others'."""

    @abstractmethod
    def removal(self, stored: pa.Array) -> pa.Array:
        """Return the values that, written under the same keys, remove these stored ones."""
