"""Finding rows by their key in the postings of formats 1 and 2, until `compact` has moved them."""

from collections.abc import Iterator, Sequence
from typing import overload

import pyarrow as pa
import pyarrow.compute as pc

from index.bitmap import posting
from index.bitmap.keys import buckets_of, escape, keys_of
from index.bitmap.posting import BUCKET_BITS
from index.format.records import span_under
from index.values.buffers import raw_values, valid
from persist.bulk import Ints, KeyRange, Lookup, binary_buffers, span_of


def old_holders(
    postings: Lookup, variant: bytes, segment: int, keys: pa.Array
) -> Iterator[tuple[Ints, Ints]]:
    """Yield the places of those sorted keys that a segment lists, and the ids under them."""
    stem = segment.to_bytes(4) + escape(b"\0" + variant)
    for block in postings.around(_SingleKeys(stem, keys)):
        if len(rows := block.between(*span_under(stem))):
            stored = keys_of(rows.keys, len(stem))
            near = span_of(keys, stored[0].as_py(), stored[-1].as_py() + b"\0")
            at = pc.index_in(stored, value_set=keys[near])
            if at.null_count < len(at):
                rows = rows.where(hit := valid(at))
                owners, positions = posting.decode_many(rows.vals).flattened()
                ids = (buckets_of(rows.keys) << BUCKET_BITS)[owners] + positions
                yield (raw_values(at, "i4")[hit] + near.start)[owners], ids


class _SingleKeys(Sequence[KeyRange]):
    """Sorted keys as ranges of stream keys, made only for those that a search looks at."""

    def __init__(self, stem: bytes, keys: pa.Array) -> None:
        self._stem = stem
        self._offsets, self._data = binary_buffers(keys)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @overload
    def __getitem__(self, at: int) -> KeyRange: ...
    @overload
    def __getitem__(self, at: slice) -> list[KeyRange]: ...
    def __getitem__(self, at: int | slice) -> KeyRange | list[KeyRange]:
        if isinstance(at, slice):
            return [self[each] for each in range(len(self))[at]]
        at = range(len(self))[at]
        key = bytes(self._data[self._offsets[at] : self._offsets[at + 1]])
        return self._stem + escape(key), self._stem + escape(key + b"\0")
