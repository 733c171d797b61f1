"""The stored form of a lane: chunks of small integer codes, and a dictionary for those of text.

A number is `base + step * code`. That is its ordinal or, for a float, either its digits without the
decimal point or its bits. Text is a place in the lane's sorted dictionary.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyroaring import BitMap

from index.bitmap.posting import Positions, positions_of
from index.format.planes import StoredTexts, from_planes, from_stored, to_planes, to_stored
from index.values import ValueSet, ordinals
from index.values.buffers import from_numpy, raw_values
from index.values.domain import domain_of
from index.values.keys import from_ordinals

ORDINALS, DIGITS, BITS, PLACES = range(4)
SIGN = 1 << 63  # Digits are stored with this added, so that they sort as ordinals do.

_MOST_DECIMALS = 6
_SAMPLE = 64


class _Stored(msgspec.Struct, array_like=True):
    form: int
    base: int
    step: int
    decimals: int
    count: int
    planes: list[memoryview]
    repeats: list[memoryview]  # How many values each row has beyond its first.


_decode = msgspec.msgpack.Decoder(_Stored).decode
_decode_texts = msgspec.msgpack.Decoder(StoredTexts).decode


class Chunk(NamedTuple):
    """A code for each of some values of a lane, and the row of each."""

    form: int
    base: int
    step: int
    decimals: int
    codes: NDArray[Any]
    rows: range | Positions
    has_repeats: bool

    @property
    def reading(self) -> tuple[int, int]:
        """What chunks must share in order to be read as one array."""
        return self.form, self.decimals

    def positions(self) -> Positions:
        rows = self.rows
        return (
            np.arange(rows.start, rows.stop, dtype=np.uint32) if isinstance(rows, range) else rows
        )

    def pick(self, wanted: Positions) -> tuple[Positions, NDArray[Any]]:
        """Return the rows and the codes of the values that some rising rows have."""
        rows = self.rows
        start, stop = wanted.searchsorted(np.array([rows[0], rows[-1] + 1], np.uint32)).tolist()
        wanted = wanted[start:stop]
        if isinstance(rows, range):
            if len(wanted) == len(rows):
                return wanted, self.codes
            return wanted, self.codes.take(np.subtract(wanted, rows.start, dtype=np.intp))
        if not self.has_repeats and 16 * len(wanted) < len(rows):
            at = rows.searchsorted(wanted)
            at = at[rows[at] == wanted]
        else:
            is_wanted = np.zeros(int(rows[-1]) + 1, np.bool_)
            is_wanted[wanted] = True
            at = np.flatnonzero(is_wanted.take(rows))
        return rows.take(at), self.codes.take(at)

    def code_edges(self, edges: Sequence[int], kind: pa.DataType) -> list[int]:
        """Turn the ordinals at which something flips into codes. Not for the form `BITS`."""
        if self.form == DIGITS:
            edges = [_first_digits(kind, self.decimals, edge) for edge in edges]
        return [-((self.base - edge) // self.step) for edge in edges]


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


def values_of(picked: Sequence[tuple[Chunk, NDArray[Any]]], kind: pa.DataType) -> pa.Array:
    """Return what some codes of chunks that read alike stand for. For text, that is places."""
    form, decimals = picked[0][0].reading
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


def decode_chunk(data: memoryview, holders: range | BitMap) -> tuple[Chunk, int]:
    stored = _decode(data)
    rows = holders if isinstance(holders, range) else positions_of(holders)
    if stored.repeats:
        counts = from_planes(stored.repeats, len(rows)).astype(np.intp) + 1
        rows = np.repeat(np.array(rows, np.uint32), counts)
    if len(rows) != stored.count:
        raise ValueError("a chunk's values are not as many as its rows")
    codes = from_planes(stored.planes, stored.count)
    reading = stored.form, stored.base, stored.step, stored.decimals
    size = codes.nbytes + (0 if isinstance(rows, range) else rows.nbytes) + 500
    return Chunk(*reading, codes, rows, bool(stored.repeats)), size


def encode_dictionary(keys: pa.Array) -> bytes:
    return msgspec.msgpack.encode(to_stored(keys))


def decode_dictionary(data: memoryview) -> tuple[pa.Array, int]:
    keys = from_stored(_decode_texts(data))
    return keys, keys.nbytes + 500
