"""The stored form of a lane: chunks of small integer codes, and dictionaries for those of text.

A number is `base + step * code`. That is its ordinal or, for a float, either its digits without the
decimal point or its bits. Text is a place in a sorted dictionary. The codes are split into byte
planes, and a plane is compressed only where that gains enough to pay for decompressing it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from index.format.ids import CHUNK_ROWS
from index.format.rows.fragment import MALFORMED
from index.format.type_codes import type_of
from index.values import ordinals
from index.values.buffers import from_numpy, slots
from index.values.domain import domain_of
from index.values.keys import from_ordinals
from persist import CorruptionError
from persist.bulk import Mask, binary_buffers, binary_from, pack, unpack

ORDINALS, DIGITS, BITS, DICTIONARY = range(4)
SIGN = 1 << 63  # Digits are stored with this added, so that they sort as ordinals do.

_MOST_DECIMALS = 6
_SAMPLE = 64
_WORTH_COMPRESSING = 0.8
_RAW = bytes(4)


class _Stored(msgspec.Struct, array_like=True):
    form: int
    code: bytes  # Of the values' type.
    base: int
    step: int
    detail: int  # The decimal places of `DIGITS`, or the slot of a `DICTIONARY`.
    count: int
    present: memoryview  # Empty if no slot is null.
    planes: list[memoryview]


_decode = msgspec.msgpack.Decoder(_Stored).decode


class Chunk(NamedTuple):
    """A code for each of a chunk's ids. One with no row, or past the last row, is null."""

    form: int
    type: pa.DataType
    base: int
    step: int
    detail: int
    codes: NDArray[Any]
    present: Mask | None

    @property
    def footprint(self) -> int:
        return self.codes.nbytes + (0 if self.present is None else CHUNK_ROWS) + 500

    def reads_like(self, other: "Chunk") -> bool:
        """Say whether the two can be read as one array."""
        is_same_type = self.type is other.type or self.type == other.type
        return self.form == other.form and self.detail == other.detail and is_same_type

    def room_for(self, count: int) -> NDArray[Any]:
        """Return an array for `expand` to fill. Arrow's pool reuses memory, which is quicker."""
        kind = np.dtype(np.int32 if self.form == DICTIONARY else np.uint64)
        return np.frombuffer(pa.allocate_buffer(count * kind.itemsize), kind)

    def expand(self, codes: NDArray[Any], bias: int, numbers: NDArray[Any]) -> None:
        """Write what some codes stand for into `numbers`, for `values` to finish."""
        numbers[:] = codes
        if self.step != 1:
            numbers *= np.uint64(self.step)
        if start := (self.base - bias) % 2**64:
            numbers += np.uint64(start)

    def values(self, numbers: NDArray[np.uint64], present: Mask | None) -> pa.Array:
        """Return the values of numbers that chunks of this form have expanded. Not for text."""
        if self.form == ORDINALS and not self.bias():
            return from_ordinals(numbers, self.type, present)
        width = self.type.byte_width
        if self.form == DIGITS:
            floats = _as_floats(numbers.view(np.int64), self.detail, width)
            return from_numpy(floats, self.type, present)
        return from_numpy(numbers.astype(f"u{width}", copy=False), self.type, present)

    def bias(self) -> int:
        """Return what was added to plain signed integers to make them sort as unsigned ones."""
        if self.form == ORDINALS and not pa.types.is_decimal(self.type):
            return domain_of(self.type).bias
        return SIGN if self.form == DIGITS else 0


def _as_floats(digits: NDArray[Any], decimals: int, width: int) -> NDArray[Any]:
    floats: NDArray[Any] = (digits / 10.0**decimals).astype(f"f{width}", copy=False)
    return floats


def encode_numbers(values: pa.Array, offsets: NDArray[Any], code: bytes) -> bytes:
    """Return a chunk that has these values, none of them null, at these rising offsets."""
    form, detail = ORDINALS, 0
    if pa.types.is_floating(values.type):
        form, detail, numbers = _float_numbers(slots(values, f"f{values.type.byte_width}"))
    else:
        numbers = ordinals(values)
    base = numbers.min()
    codes = numbers - base
    step = int(np.gcd.reduce(codes[:_SAMPLE]))
    if step > 1 and not (codes % np.uint64(step)).any():
        codes //= np.uint64(step)
    else:
        step = 1
    return _encode(form, code, int(base), step, detail, codes, offsets)


def encode_places(places: NDArray[Any], offsets: NDArray[Any], code: bytes, slot: int) -> bytes:
    """Return a chunk that has these places in a dictionary at these rising offsets."""
    return _encode(DICTIONARY, code, 0, 1, slot, places, offsets)


def _float_numbers(floats: NDArray[Any]) -> tuple[int, int, NDArray[np.uint64]]:
    width = floats.itemsize

    def digits_of(some: NDArray[Any], decimals: int) -> NDArray[np.int64] | None:
        with np.errstate(all="ignore"):
            digits = np.rint(some.astype(np.float64) * 10.0**decimals).astype(np.int64)
            same = _as_floats(digits, decimals, width).view(f"u{width}") == some.view(f"u{width}")
        return digits if same.all() and np.abs(some).max() < 2**50 / 10**decimals else None

    for decimals in range(_MOST_DECIMALS + 1) if width > 2 else ():
        fits = digits_of(floats[:_SAMPLE], decimals) is not None
        if fits and (digits := digits_of(floats, decimals)) is not None:
            return DIGITS, decimals, digits.view(np.uint64) ^ np.uint64(SIGN)
    return BITS, 0, floats.view(f"u{width}").astype(np.uint64)


def _encode(
    form: int,
    code: bytes,
    base: int,
    step: int,
    detail: int,
    codes: NDArray[Any],
    offsets: NDArray[Any],
) -> bytes:
    count, present = int(offsets[-1]) + 1, b""
    if count > len(codes):
        mask, spread = np.zeros(count, np.bool_), np.zeros(count, codes.dtype)
        mask[offsets], spread[offsets] = True, codes
        codes, present = spread, pack(np.packbits(mask, bitorder="little").tobytes())
    planes = _planes(codes)
    return msgspec.msgpack.encode([form, code, base, step, detail, count, present, planes])


def _planes(codes: NDArray[Any]) -> list[bytes]:
    width = (int(codes.max(initial=0)).bit_length() + 7) // 8
    matrix = np.ascontiguousarray(codes).view(np.uint8).reshape(len(codes), codes.itemsize)
    raws = (matrix[:, at].tobytes() for at in range(width))
    pairs = ((raw, pack(raw)) for raw in raws)
    return [own if len(own) < _WORTH_COMPRESSING * len(raw) else _RAW + raw for raw, own in pairs]


def _joined(planes: Sequence[memoryview], count: int, size: int) -> NDArray[Any]:
    """Return `size` numbers, of which the planes give the first `count`."""
    if len(planes) == 1 and count == size:
        return np.frombuffer(bytes(unpack(planes[0])), np.uint8, count)
    width = 1 << max(len(planes) - 1, 0).bit_length()
    matrix = np.zeros((size, width), np.uint8)
    for at, plane in enumerate(planes):
        matrix[:count, at] = np.frombuffer(unpack(plane), np.uint8, count)
    return matrix.view(f"<u{width}").reshape(size)


def decode_chunk(data: memoryview) -> Chunk:
    try:
        stored = _decode(data)
        present = None
        if len(stored.present):
            bits = np.frombuffer(unpack(stored.present), np.uint8)
            present = np.unpackbits(bits, count=CHUNK_ROWS, bitorder="little").view(np.bool_)
        elif stored.count < CHUNK_ROWS:
            present = np.arange(CHUNK_ROWS) < stored.count
        codes = _joined(stored.planes, stored.count, CHUNK_ROWS)
        kind = type_of(stored.code)
    except (*MALFORMED, msgspec.MsgspecError) as error:
        raise CorruptionError(f"a chunk of a lane cannot be read: {error!r}") from error
    return Chunk(stored.form, kind, stored.base, stored.step, stored.detail, codes, present)


def encode_dictionary(keys: pa.Array) -> bytes:
    offsets, data = binary_buffers(keys)
    joined = pack(bytes(data[offsets[0] : offsets[-1]]))
    return msgspec.msgpack.encode([len(keys), _planes(np.diff(offsets)), joined])


def decode_dictionary(data: memoryview) -> pa.Array:
    """Return a dictionary's sorted keys."""
    try:
        shape = tuple[int, list[memoryview], memoryview]
        count, planes, joined = msgspec.msgpack.decode(data, type=shape)
        keys = binary_from(_joined(planes, count, count), bytes(unpack(joined)))
        keys.validate()
    except (*MALFORMED, msgspec.MsgspecError) as error:
        raise CorruptionError(f"the dictionary of a lane cannot be read: {error!r}") from error
    return keys
