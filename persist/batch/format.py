"""The bytes of a part: compressed blocks, then their index. See docs/format.md."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from zlib_ng.zlib_ng import crc32

from persist.batch.columns import Columns, binary_buffers, binary_from
from persist.errors import CorruptionError
from persist.state.meta import Part

MAX_ROW_BYTES = 2**30

_Bytes = TypeVar("_Bytes", bytes, memoryview)

_TRAILER = struct.Struct("<IBQ")  # Rows, flags, and the time of all rows if there is no column.
_HAS_TIMES, _HAS_DIFFS = 1, 2
_RAW_SIZE = struct.Struct("<I")  # Zero if what follows is not compressed.
_WORTH_COMPRESSING = 128
_FEW_ROWS = 16  # For so few, Python is done before NumPy has begun.
# No zstd frame expands more than this. A larger stated size is damage, and is never allocated.
_MAX_RATIO = 2**15
_ZSTD, _TIGHTER_ZSTD = pa.Codec("zstd", 1), pa.Codec("zstd", 3)


def pack(raw: bytes, tightly: bool = False) -> bytes:
    """Compress, unless that gains too little to pay for decompressing."""
    if len(raw) >= _WORTH_COMPRESSING:
        packed: bytes = (_TIGHTER_ZSTD if tightly else _ZSTD).compress(raw, asbytes=True)
        if len(packed) < len(raw) * 0.9:
            return _RAW_SIZE.pack(len(raw)) + packed
    return _RAW_SIZE.pack(0) + raw


def unpack(data: _Bytes) -> _Bytes | bytes:
    """Return what `pack` was given. What it did not compress is not copied out of a memoryview."""
    (size,) = _RAW_SIZE.unpack_from(data)
    if not size:
        return data[_RAW_SIZE.size :]
    if size > min(len(data) * _MAX_RATIO, 2 * MAX_ROW_BYTES):
        raise ValueError(f"it claims to hold {size} bytes")
    raw: bytes = _ZSTD.decompress(memoryview(data)[_RAW_SIZE.size :], size, asbytes=True)
    return raw


def unpacked_size(data: bytes | memoryview) -> int:
    size: int = _RAW_SIZE.unpack_from(data)[0]
    return size or len(data) - _RAW_SIZE.size


def _unpack(data: bytes | memoryview, checksum: int) -> bytes:
    if crc32(data) != checksum:
        raise ValueError("its checksum does not match")
    return bytes(unpack(memoryview(data)))


_MALFORMED = (ValueError, OSError, struct.error, pa.ArrowException, msgspec.MsgspecError)


def damaged(part: Part, problem: object) -> CorruptionError:
    return CorruptionError(f"the batch {part.key} is damaged: {problem}")


def encode_blocks(rows: Columns, block_bytes: int) -> Iterator[tuple[int, bytes, bytes, bytes]]:
    """Cut sorted rows into blocks, and yield each one's end row, first key, last key and bytes."""
    key_at, keys = binary_buffers(rows.keys)
    val_at, vals = binary_buffers(rows.vals)
    key_lengths = (key_at[1:] - key_at[:-1]).astype("<u4")
    val_lengths = (val_at[1:] - val_at[:-1]).astype("<u4")
    flags, extra = 0, []
    if (rows.times != rows.times[0]).any():
        flags |= _HAS_TIMES
        extra.append(np.ascontiguousarray(rows.times, "<u8").view("u1"))
    if (rows.diffs != 1).any():
        flags |= _HAS_DIFFS
        extra.append(np.ascontiguousarray(rows.diffs, "<i8").view("u1"))
    time = int(rows.times[0])
    ends = (key_at + val_at + np.arange(0, 8 * len(key_at), 8)).data
    key_of, val_of = key_at.data, val_at.data
    start = 0
    while start < len(rows):
        stop = max(start + 1, bisect_right(ends, ends[start] + block_bytes, start) - 1)
        pieces: list[Any] = [
            vals[val_of[start] : val_of[stop]],
            keys[key_of[start] : key_of[stop]],
            val_lengths[start:stop].data,
            key_lengths[start:stop].data,
            *(column[8 * start : 8 * stop].data for column in extra),
            _TRAILER.pack(stop - start, flags, time),
        ]
        first = bytes(keys[key_of[start] : key_of[start + 1]])
        yield stop, first, bytes(keys[key_of[stop - 1] : key_of[stop]]), pack(b"".join(pieces))
        start = stop


class Block:
    """One decompressed block. Rows are cut out of it on demand."""

    __slots__ = ("_at", "_flags", "_raw", "_time", "rows")

    def __init__(self, part: Part, data: bytes | memoryview, checksum: int) -> None:
        try:
            raw = _unpack(data, checksum)
            rows, flags, time = _TRAILER.unpack_from(raw, len(raw) - _TRAILER.size)
            start = len(raw) - _TRAILER.size - 8 * rows * (1 + flags.bit_count())
            if start < 0 or not rows or flags > _HAS_TIMES | _HAS_DIFFS:
                raise ValueError("a block's trailer is not valid")
            at: Sequence[int]
            if rows <= _FEW_ROWS:
                at = [0, *accumulate(struct.unpack_from(f"<{2 * rows}I", raw, start))]
            else:
                at = (sums := np.zeros(2 * rows + 1, np.int64)).data
                lengths = np.frombuffer(raw, "<u4", 2 * rows, start)
                np.add.accumulate(lengths, dtype=np.int64, out=sums[1:])
            if at[-1] != start:
                raise ValueError("a block's lengths do not add up")
        except _MALFORMED as error:
            raise damaged(part, error) from error
        self._raw, self._at, self._flags, self._time = raw, at, flags, time
        self.rows: int = rows

    @property
    def footprint(self) -> int:
        """The bytes of memory that it takes."""
        return len(self._raw) + 16 * self.rows + 600

    def key(self, row: int) -> bytes:
        row += self.rows
        return self._raw[self._at[row] : self._at[row + 1]]

    def val(self, row: int) -> memoryview:
        return memoryview(self._raw)[self._at[row] : self._at[row + 1]]

    def span(self, start: bytes, stop: bytes | None) -> range:
        """Return the rows whose keys are in `[start, stop)`."""
        rows = range(self.rows)
        first = bisect_left(rows, start, key=self.key)
        if stop is None:
            return rows[first:]
        # Most spans are short, so first look for their end nearby.
        low, reach = first, 1
        while low + reach <= self.rows and self.key(low + reach - 1) < stop:
            low, reach = low + reach, 2 * reach
        high = min(self.rows, low + reach - 1)
        return range(first, bisect_left(rows, stop, low, high, key=self.key))

    def _column(self, flag: int, dtype: str, otherwise: int) -> Any:
        if not self._flags & flag:
            return np.full(self.rows, otherwise, dtype)
        before = 1 + (self._flags & (flag - 1)).bit_count()
        return np.frombuffer(self._raw, dtype, self.rows, self._at[-1] + 8 * self.rows * before)

    @staticmethod
    def join(part: Part, blocks: Sequence["Block"]) -> Columns:
        """Return the rows of some blocks of one part."""
        keys = b"".join([memoryview(b._raw)[b._at[b.rows] : b._at[-1]] for b in blocks])
        vals = b"".join([memoryview(b._raw)[: b._at[b.rows]] for b in blocks])
        rows = sum(block.rows for block in blocks)
        lengths = [
            np.frombuffer(b._raw, "<u4", 2 * b.rows, b._at[-1]).reshape(2, -1) for b in blocks
        ]
        val_lengths, key_lengths = np.concatenate(lengths, axis=1)
        if part.ts_min == part.ts_max:
            times = np.full(rows, part.ts_min, np.uint64)
        else:
            times = np.concatenate([b._column(_HAS_TIMES, "<u8", b._time) for b in blocks])
        return Columns(
            binary_from(key_lengths, keys),
            binary_from(val_lengths, vals),
            times,
            np.concatenate([b._column(_HAS_DIFFS, "<i8", 1) for b in blocks]),
        )


class StoredIndex(msgspec.Struct, array_like=True):
    """A part's index as stored. Fence i is a key that separates block i from block i + 1."""

    sizes: list[int] = []
    checksums: list[int] = []
    fences: list[bytes] = []  # Above the keys before it, and at or below those after it.
    straddled: list[int] = []  # The fences that instead equal a key with rows on both sides.
    listed: dict[int, list[bytes]] = {}  # The keys of some blocks of a map, by block.

    def encode(self) -> bytes:
        return pack(msgspec.msgpack.encode(self))


_INDEX_DECODER = msgspec.msgpack.Decoder(StoredIndex)


class BlockIndex:
    """Where a part's blocks are, and which keys each may hold."""

    __slots__ = ("checksums", "footprint", "highs", "listed", "lows", "offsets", "whole")

    def __init__(self, part: Part, data: bytes, whole: bytes | None = None) -> None:
        try:
            raw = _unpack(data, part.index_checksum)
            stored = _INDEX_DECODER.decode(raw)
            if not (
                len(stored.sizes) == len(stored.checksums) == len(stored.fences) + 1
                and min(stored.sizes) > 0
                and sum(stored.sizes) == part.index_offset
                and all(0 <= fence < len(stored.fences) for fence in stored.straddled)
            ):
                raise ValueError("its index does not describe it")
        except _MALFORMED as error:
            raise damaged(part, error) from error
        self.offsets = [0, *accumulate(stored.sizes)]
        self.checksums, self.listed = stored.checksums, stored.listed
        self.lows = stored.fences  # `lows[i]` is at or below every key of block i + 1.
        # `highs[i]` is above every key of block i.
        self.highs = list(stored.fences) if stored.straddled else stored.fences
        for fence in stored.straddled:
            self.highs[fence] += b"\0"
        self.whole = whole  # All the bytes of a small part.
        items = len(stored.sizes) + sum(map(len, stored.listed.values()))
        self.footprint = len(raw) + 130 * items + len(whole or b"") + 600

    def span(self, start: bytes, stop: bytes | None) -> range:
        """Return the blocks that may hold keys in `[start, stop)`."""
        last = len(self.lows) if stop is None else bisect_left(self.lows, stop)
        return range(bisect_right(self.highs, start), last + 1)


def check_whole(part: Part, data: bytes) -> None:
    """Check every checksum of a part, without decompressing its blocks."""
    index, view = BlockIndex(part, data[part.index_offset :]), memoryview(data)
    for (start, stop), checksum in zip(pairwise(index.offsets), index.checksums, strict=True):
        if crc32(view[start:stop]) != checksum:
            raise damaged(part, "its checksum does not match")
