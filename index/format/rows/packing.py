"""The bytes of some columns of a fragment.

Arrow's own format compresses badly in pieces this small: rising offsets, and numbers whose high
bytes repeat eight apart. So text is stored with lengths and numbers byte by byte, which halves the
size. Columns of one width are packed together, so the cost of a fragment hardly grows with them.
"""

import struct
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from index.values import LOOSE
from index.values.buffers import raw_values, valid

_TEXT = 0  # In place of a width.
_NO_NULLS, _HAS_NULLS = b"\0", b"\1"
_LENGTH = struct.Struct("<Q")


def _width(kind: pa.DataType) -> int | None:
    """Return the group of a column, or None if Arrow's format holds it."""
    types = pa.types
    if types.is_string(kind) or types.is_binary(kind) or kind == LOOSE:
        return _TEXT
    plain = types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)
    if plain or (types.is_temporal(kind) and not types.is_interval(kind)):
        return int(kind.byte_width)
    return None


class Packer:
    """Packs and unpacks columns of the given types."""

    def __init__(self, types: Sequence[pa.DataType]) -> None:
        self.schema = schema = pa.schema([("", kind) for kind in types])
        self._types = list(types)
        widths = [_width(kind) for kind in self._types]
        self.copied_bytes = sum(width or 4 for width in widths if width is not None)
        self._others = [at for at, width in enumerate(widths) if width is None]
        self._other_schema = pa.schema([schema.field(at) for at in self._others])
        self._groups = [
            (width, [at for at, own in enumerate(widths) if own == width])
            for width in sorted({width for width in widths if width is not None})
        ]

    def pack(self, batch: pa.RecordBatch, edges: list[int]) -> Iterator[list[Any]]:
        """Yield, as pieces to join, the bytes of the rows between each edge and the next."""
        columns, others = batch.columns, batch.select(self._others)
        groups = [_Group(width, [columns[at] for at in places]) for width, places in self._groups]
        for start, stop in pairwise(edges):
            pieces = []
            if self._others:
                # A slice is serialized with some bytes of the next rows, which could outlive them.
                message = pa.concat_batches([others.slice(start, stop - start)]).serialize()
                pieces += [_LENGTH.pack(message.size), message]
            for group in groups:
                group.pack(start, stop, pieces)
            yield pieces

    def unpack(self, data: bytes | memoryview, rows: int) -> pa.RecordBatch:
        buffer, at = pa.py_buffer(data), 0
        columns: list[pa.Array] = [None] * len(self._types)
        if self._others:
            at = _LENGTH.size + _LENGTH.unpack_from(data)[0]
            batch = pa.ipc.read_record_batch(buffer[_LENGTH.size : at], self._other_schema)
            for place, column in zip(self._others, batch.columns, strict=True):
                columns[place] = column
        for width, places in self._groups:
            count, validity, nulls = rows * len(places), None, 0
            at += 1
            if data[at - 1]:
                validity, nulls = buffer.slice(at, (count + 7) // 8), -1
                at += validity.size
            if width == _TEXT:
                offsets = np.zeros(count + 1, np.int32)
                np.add.accumulate(np.frombuffer(data, "<i4", count, at), out=offsets[1:])
                text = buffer.slice(at + 4 * count, int(offsets[-1]))
                buffers, at = [validity, pa.py_buffer(offsets), text], at + 4 * count + text.size
            else:
                planes = np.frombuffer(data, np.uint8, width * count, at).reshape(width, count)
                buffers, at = [validity, pa.py_buffer(planes.T.copy())], at + width * count
            for number, place in enumerate(places):
                kind = self._types[place]
                columns[place] = pa.Array.from_buffers(kind, rows, buffers, nulls, number * rows)
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)


class _Group:
    """The columns of one width in one batch, laid out so that each fragment is a few slices."""

    def __init__(self, width: int, columns: list[pa.Array]) -> None:
        self._valid = None
        if any(column.null_count for column in columns):
            self._valid = np.stack([valid(column) for column in columns])
        self._texts: list[tuple[memoryview, memoryview]] = []
        self._values: NDArray[Any]
        if width == _TEXT:
            self._values = np.empty((len(columns), len(columns[0])), "<i4")
            for lengths, column in zip(self._values, columns, strict=True):
                _, offsets, text = column.buffers()
                at = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
                np.subtract(at[1:], at[:-1], out=lengths)
                self._texts.append((at.data, memoryview(text or b"")))
        else:
            self._values = np.empty((width, len(columns), len(columns[0])), np.uint8)
            for number, column in enumerate(columns):
                self._values[:, number] = raw_values(column, "u1", width).reshape(-1, width).T

    def pack(self, start: int, stop: int, pieces: list[Any]) -> None:
        if self._valid is None or (present := self._valid[:, start:stop]).all():
            pieces.append(_NO_NULLS)
        else:
            pieces += [_HAS_NULLS, np.packbits(present, bitorder="little").tobytes()]
        pieces.append(self._values[..., start:stop].tobytes())
        pieces += [text[at[start] : at[stop]] for at, text in self._texts]
