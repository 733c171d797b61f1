"""A fragment: neighbouring rows, stored as one value whose key is the first id that it spans.

Its columns lie in one or more *column sets*, each of which can be decoded without the others.
"""

import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from index.format.rows.packing import Packer
from index.format.type_codes import type_of
from persist import CorruptionError
from persist.bulk import unpack

# Layout id, ids spanned, rows. Its length, and the padding after any offsets, keep Arrow aligned.
HEADER = struct.Struct("<8sII")
MALFORMED = (struct.error, ValueError, LookupError, TypeError, OSError, pa.ArrowException)

_SIZE_BYTES = 4  # What `pack` puts first: the size once decompressed, or zero for plain data.
_ARRAY_BYTES = 500  # What Arrow and Python spend on an array, beyond its data.

Offsets = NDArray[np.uint16]
StoredColumn = tuple[bytes, int, bytes]
"""A field's id, how many of its casts the values have been through, and their type's code."""


class Place(NamedTuple):
    column_set: int
    column: int
    casts_done: int


class Layout:
    """Which columns a fragment has, and where. A field that it lacks is null in all its rows."""

    def __init__(self, column_sets: Sequence[Sequence[StoredColumn]], compressed: bool) -> None:
        self.compressed = compressed
        self.packers = [
            Packer([type_of(code) for _, _, code in column_set]) for column_set in column_sets
        ]
        # What decoding makes anew for each row: its numbers, and the offsets of its texts.
        self.copied_bytes = sum(packer.copied_bytes for packer in self.packers)
        self.columns = {
            own: (casts, code) for column_set in column_sets for own, casts, code in column_set
        }
        self.places = {
            field_id: Place(number, at, casts_done)
            for number, column_set in enumerate(column_sets)
            for at, (field_id, casts_done, _) in enumerate(column_set)
        }


class Fragment:
    """The rows among `span` ids from `first` on. If some are absent, `offsets` lists the rest."""

    __slots__ = ("_column_sets", "_decoded", "first", "layout", "offsets", "rows", "sizes", "span")

    def __init__(
        self,
        first: int,
        span: int,
        offsets: Offsets | None,
        layout: Layout,
        column_sets: Sequence[memoryview],
    ) -> None:
        self.first, self.span, self.offsets, self.layout = first, span, offsets, layout
        self.rows = span if offsets is None else len(offsets)
        self._column_sets = column_sets
        self._decoded: list[pa.RecordBatch | None] = [None] * len(column_sets)
        self.sizes = [  # The bytes of each column set once it is decompressed.
            (layout.compressed and int.from_bytes(data[:_SIZE_BYTES], "little")) or len(data)
            for data in column_sets
        ]

    @property
    def footprint(self) -> int:
        """A bound on its memory once every column set is decoded, when numbers are held twice."""
        decoded = self.layout.copied_bytes * self.rows + _ARRAY_BYTES * len(self.layout.places)
        return sum(map(len, self._column_sets)) + sum(self.sizes) + decoded

    def column_set(self, number: int, raw: memoryview | None = None) -> pa.RecordBatch:
        """Decode a column set, and keep it unless it is given `raw`, from `decompressed`."""
        if (batch := self._decoded[number]) is None:
            packer, data = self.layout.packers[number], self._column_sets[number]
            try:
                if raw is not None:
                    return packer.unpack(raw, self.rows)
                batch = packer.unpack(unpack(data) if self.layout.compressed else data, self.rows)
            except MALFORMED as error:
                raise unreadable(error) from error
            self._decoded[number] = batch
        return batch

    def compressed_column_set(self, number: int) -> memoryview | None:
        """Return a column set's zstd data, unless it is stored plain or has been decoded."""
        data = self._column_sets[number]
        is_due = self.layout.compressed and self._decoded[number] is None
        return data[_SIZE_BYTES:] if is_due and any(data[:_SIZE_BYTES]) else None


def decompressed(fragments: Sequence[Fragment], number: int) -> list[memoryview | None]:
    """Decompress one column set of many fragments in a single call, which another thread can make.

    This works because zstd reads any number of its frames one after another.
    """
    packed = [fragment.compressed_column_set(number) for fragment in fragments]
    sizes = [f.sizes[number] if data else 0 for f, data in zip(fragments, packed, strict=True)]
    try:
        head = sum(sizes).to_bytes(_SIZE_BYTES, "little")
        raw = memoryview(unpack(b"".join([head, *filter(None, packed)])))
    except (*MALFORMED, OverflowError) as error:
        raise unreadable(error) from error
    return [raw[a:b] if a < b else None for a, b in pairwise(accumulate(sizes, initial=0))]


def fragment_key(first_id: int) -> bytes:
    return first_id.to_bytes(8)


def unreadable(error: Exception) -> CorruptionError:
    return CorruptionError(f"a fragment of rows cannot be read: {error!r}")


def read_header(data: memoryview) -> tuple[bytes, int, Offsets | None, int]:
    """Return a fragment's layout id, span and offsets, and where the rest begins."""
    layout_id, span, rows = HEADER.unpack_from(data)
    if not 0 < rows <= span <= 1 << 16:
        raise ValueError(f"it claims {rows} rows of {span}")
    if rows == span:
        return layout_id, span, None, HEADER.size
    offsets = np.frombuffer(data, "<u2", rows, HEADER.size)
    return layout_id, span, offsets, HEADER.size + 2 * rows + -2 * rows % 8
