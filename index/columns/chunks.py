"""The stored form of a lane: chunks of small integer codes, and a dictionary for those of text.

A number is `base + step * code`. That is its ordinal or, for a float, either its digits without the
decimal point or its bits. Text is a place in the lane's sorted dictionary.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyroaring import BitMap

from index.bitmap.posting import Positions, bitmap_of, positions_of
from index.format.planes import (
    StoredTexts,
    from_planes,
    from_stored,
    joined,
    to_planes,
    to_stored,
    unpacked,
)
from index.format.version import decode_bitmap
from index.values import ValueSet, ordinals
from index.values.buffers import from_numpy, raw_values
from index.values.domain import domain_of
from index.values.keys import from_ordinals
from persist.bulk import pack

ORDINALS, DIGITS, BITS, PLACES = range(4)
SIGN = 1 << 63  # Digits are stored with this added, so that they sort as ordinals do.

_MOST_DECIMALS = 6
_SAMPLE = 64
_LEAST_IN_PLANES = 8192  # The planes of fewer codes could keep a much larger block in memory.
_MOST_SLOTS_PER_VALUE = 4


class _Stored(msgspec.Struct, array_like=True):
    form: int
    base: int
    step: int
    decimals: int
    count: int
    planes: list[memoryview]
    repeats: list[memoryview]  # How many values each row has beyond its first.


_decode = msgspec.msgpack.Decoder(_Stored).decode
_decode_presence = msgspec.msgpack.Decoder(tuple[int, list[memoryview], memoryview]).decode
_decode_texts = msgspec.msgpack.Decoder(StoredTexts).decode


class Chunk:
    """A code for each of some values of a lane, and the row of each.

    In a lane of several chunks, `rows` may be a range that also has rows with no value, whose
    codes mean nothing. Codes of over two bytes stay in their planes for a first read of a few,
    since most of the time of a first read goes to filling new memory.
    """

    def __init__(self, stored: _Stored, holders: range | BitMap, may_have_gaps: bool) -> None:
        self.form, self.decimals = stored.form, stored.decimals
        self.base, self.step, self.has_repeats = stored.base, stored.step, bool(stored.repeats)
        rows = holders if isinstance(holders, range) else positions_of(holders)
        if self.has_repeats:
            counts = from_planes(stored.repeats, len(rows)).astype(np.intp) + 1
            rows = np.repeat(np.array(rows, np.uint32), counts)
        if len(rows) != stored.count:
            raise ValueError("a chunk's values are not as many as its rows")
        planes: list[NDArray[Any]] = unpacked(stored.planes, stored.count)
        if len(planes) < 3 or len(rows) < _LEAST_IN_PLANES or not isinstance(rows, range):
            planes = [joined(planes, len(rows))]
        if may_have_gaps and not self.has_repeats and not isinstance(rows, range):
            span = range(int(rows[0]), int(rows[-1]) + 1)
            if len(span) <= _MOST_SLOTS_PER_VALUE * len(rows):
                codes = np.zeros(len(span), planes[0].dtype)
                codes[np.subtract(rows, span.start, dtype=np.intp)] = planes[0]
                planes, rows = [codes], span
        self.rows, self._planes, self._was_read = rows, planes, False
        width = planes[0].itemsize << (len(planes) - 1).bit_length()
        self.footprint = len(rows) * (width + 4 * (not isinstance(rows, range))) + 500

    @property
    def codes(self) -> NDArray[Any]:
        if len(planes := self._planes) > 1:
            self._planes = planes = [joined(planes, len(self.rows))]
        return planes[0]

    def positions(self) -> Positions:
        if isinstance(rows := self.rows, range):
            return np.arange(rows.start, rows.stop, dtype=np.uint32)
        return rows

    def pick(self, wanted: Positions) -> tuple[Positions, NDArray[Any]]:
        """Return the rows and the codes of the values of some rising rows, all of which it has."""
        rows, planes = self.rows, self._planes
        if len(wanted) == len(rows) and not self.has_repeats:
            return wanted, self.codes
        if isinstance(rows, range):
            at = np.subtract(wanted, rows.start, dtype=np.intp)
        elif not self.has_repeats and 16 * len(wanted) < len(rows):
            at = rows.searchsorted(wanted)
        else:
            is_wanted = np.zeros(int(rows[-1] - rows[0]) + 1, np.bool_)
            is_wanted[np.subtract(wanted, rows[0], dtype=np.intp)] = True
            at = np.flatnonzero(is_wanted.take(np.subtract(rows, rows[0], dtype=np.intp)))
            wanted = rows.take(at) if self.has_repeats else wanted
        if len(planes) == 1 or self._was_read or 4 * len(at) > len(rows):
            return wanted, self.codes.take(at)
        self._was_read = True
        return wanted, joined([plane.take(at) for plane in planes], len(at))

    def code_edges(self, edges: Sequence[int], kind: pa.DataType) -> list[int]:
        """Turn the ordinals at which something flips into codes. Not for the form `BITS`."""
        if self.form == DIGITS:
            edges = [_first_digits(kind, self.decimals, edge) for edge in edges]
        return [-((self.base - edge) // self.step) for edge in edges]


Picked = tuple[Chunk, NDArray[Any]]  # A chunk, and some of its codes.


@lru_cache(maxsize=64)
def edges_of(values: ValueSet, kind: pa.DataType) -> list[int]:
    """Return the ordinals of a type at which membership of a set flips."""
    return values.ordinal_edges(kind)


@lru_cache(maxsize=256)
def _first_digits(kind: pa.DataType, decimals: int, ordinal: int) -> int:
    """Return the least stored digits whose float has at least this ordinal."""
    domain = domain_of(kind)

    def ordinal_of(digits: int) -> int:
        return domain.nearest_float(digits / 10.0**decimals) + domain.bias

    possible = range(-(2**52), 2**52)
    return possible.start + bisect_left(possible, ordinal, key=ordinal_of) + SIGN


def values_of(picked: Sequence[Picked], kind: pa.DataType) -> pa.Array:
    """Return what some codes of chunks that read alike stand for. For text, that is places."""
    form, decimals = picked[0][0].form, picked[0][0].decimals
    # Plain signed integers had this added, to make them sort as unsigned ones.
    bias = SIGN if form == DIGITS else 0
    if form == ORDINALS and not pa.types.is_decimal(kind):
        bias = domain_of(kind).bias
    dtype, stop = np.dtype(np.int32 if form == PLACES else np.uint64), 0
    size = sum([len(codes) for _, codes in picked]) * dtype.itemsize
    numbers = np.frombuffer(pa.allocate_buffer(size), dtype)  # Arrow's pool reuses memory.
    for chunk, codes in picked:
        own, stop = numbers[stop : stop + len(codes)], stop + len(codes)
        own[:] = codes
        if chunk.step != 1:
            own *= np.uint64(chunk.step)
        if start := (chunk.base - bias) % 2**64:
            own += np.uint64(start)
    if form == PLACES:
        return from_numpy(numbers, pa.int32())
    if form == ORDINALS and not bias:
        return from_ordinals(numbers, kind)
    if form == DIGITS:
        return from_numpy(_as_floats(numbers.view(np.int64), decimals, kind.byte_width), kind)
    return from_numpy(numbers.astype(f"u{kind.byte_width}", copy=False), kind)


def _as_floats(digits: NDArray[Any], decimals: int, width: int) -> NDArray[Any]:
    floats: NDArray[Any] = (digits / 10.0**decimals).astype(f"f{width}", copy=False)
    return floats


def encode_numbers(values: pa.Array, repeats: NDArray[Any] | None) -> bytes:
    """Return a chunk of values. `repeats` says how many each row has, unless that is one."""
    form, decimals = ORDINALS, 0
    if pa.types.is_floating(values.type):
        form, decimals, numbers = _float_numbers(raw_values(values, f"f{values.type.byte_width}"))
    else:
        numbers = ordinals(values)
    base = numbers.min()
    codes = numbers - base
    step = int(np.gcd.reduce(codes[:_SAMPLE]))
    if step > 1 and not (codes % np.uint64(step)).any():
        codes //= np.uint64(step)
    else:
        step = 1
    return _encode((form, int(base), step, decimals), codes, repeats)


def encode_places(places: NDArray[Any], repeats: NDArray[Any] | None) -> bytes:
    return _encode((PLACES, 0, 1, 0), places, repeats)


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


def _encode(reading: tuple[int, ...], codes: NDArray[Any], repeats: NDArray[Any] | None) -> bytes:
    more = [] if repeats is None else to_planes(repeats - 1)
    return msgspec.msgpack.encode([*reading, len(codes), to_planes(codes), more])


def decode_chunk(
    data: memoryview, holders: range | BitMap, may_have_gaps: bool
) -> tuple[Chunk, int]:
    chunk = Chunk(_decode(data), holders, may_have_gaps)
    return chunk, chunk.footprint


def encode_presence(positions: Positions) -> bytes:
    """Return the rows of a lane as a bitmap or, where that is much smaller, as their gaps."""
    bitmap = bitmap_of(positions)
    bitmap.run_optimize()
    packed = pack(bitmap.serialize())
    if len(bitmap) < len(packed):  # A dense bitmap takes less than a byte for a row.
        gaps = to_planes(np.diff(positions_of(bitmap), prepend=np.uint32(0)))
        if 4 * sum(map(len, gaps)) < 3 * len(packed):
            return msgspec.msgpack.encode([len(bitmap), gaps, b""])
    return msgspec.msgpack.encode([len(bitmap), [], packed])


def decode_presence(data: memoryview) -> tuple[BitMap, int]:
    count, gaps, packed = _decode_presence(data)
    if not gaps:
        return decode_bitmap(packed)
    return bitmap_of(from_planes(gaps, count).cumsum(dtype=np.uint32)), 2 * count + 500


def encode_dictionary(keys: pa.Array) -> bytes:
    return msgspec.msgpack.encode(to_stored(keys))


def decode_dictionary(data: memoryview) -> tuple[pa.Array, int]:
    keys = from_stored(_decode_texts(data))
    return keys, keys.nbytes + 500
