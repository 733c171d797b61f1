"""Whole arrays as sortable bytes (keys) and as sortable uint64s (ordinals).

Keys are stored, so their bytes are part of the format: the value itself for text and binary, and
otherwise the biased rank, big-endian.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from index.values.buffers import Mask, binary_array, bitmap, raw_values, true, valid, whole
from index.values.domain import Domain, domain_of, has_ordinals


def encode_keys(array: pa.Array) -> pa.LargeBinaryArray:
    """One key for each value, ordered as the values are. A null stays null."""
    array = whole(array)
    domain = domain_of(array.type)
    if not domain.width:
        return array.cast(pa.large_binary())
    if domain.width <= 8:
        data = _biased_ranks(array, domain).astype(f">u{domain.width}")
    else:
        data = _words(array)[:, : domain.width // 8][:, ::-1].astype(">u8", order="C")
        data[:, 0] ^= np.uint64(1 << 63)
    offsets = np.arange(0, (len(array) + 1) * domain.width, domain.width, dtype=np.int64)
    validity = bitmap(valid(array)) if array.null_count else None
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(data.reshape(-1))]
    return pa.Array.from_buffers(pa.large_binary(), len(array), buffers)


def decode_keys(keys: pa.LargeBinaryArray | list[bytes], type: pa.DataType) -> pa.Array:
    """The values that `encode_keys` turned into these keys, none of which is null."""
    domain = domain_of(type)
    keys = binary_array(keys) if isinstance(keys, list) else keys
    if not domain.width:
        return keys.cast(type)
    if domain.width <= 8:
        return from_ordinals(ordinals_of_keys(keys, domain.width), type)
    ranks = (int.from_bytes(key) - domain.bias for key in keys.to_pylist())
    data = b"".join(rank.to_bytes(type.byte_width, "little", signed=True) for rank in ranks)
    return pa.Array.from_buffers(type, len(keys), [None, pa.py_buffer(data)])


def from_ordinals(
    numbers: NDArray[np.uint64], type: pa.DataType, present: Mask | None = None
) -> pa.Array:
    """The values that have these ordinals, with a null wherever `present` is false."""
    domain = domain_of(type)
    unsigned = np.dtype(f"u{domain.width}")
    bias = unsigned.type(domain.bias)
    bits = numbers.astype(unsigned, copy=False) ^ bias
    if domain.kind == "float":
        is_nan = bits == domain.high - 1
        bits = np.where(bits >= bias, -bits | bias, bits)
        bits.view(f"f{domain.width}")[is_nan] = np.nan
    elif domain.kind == "decimal" and type.byte_width < 8:
        bits = bits.astype(np.uint32)
    elif domain.kind == "decimal":
        words = np.repeat(bits.view(np.int64) >> 63, type.byte_width // 8)
        words[:: type.byte_width // 8] = bits.view(np.int64)
        bits = words
    data = bitmap(bits != 0) if domain.kind == "boolean" else pa.py_buffer(bits)
    validity = None if present is None else bitmap(present)
    return pa.Array.from_buffers(type, len(numbers), [validity, data])


def ordinals(array: pa.Array) -> NDArray[np.uint64]:
    """One uint64 for each value, ordered as the values are. Null slots hold anything."""
    if not has_ordinals(array.type):
        raise TypeError(f"values of type {array.type} have no ordinals")
    return _biased_ranks(whole(array), domain_of(array.type)).astype(np.uint64, copy=False)


def ordinals_of_keys(keys: pa.LargeBinaryArray, width: int) -> NDArray[np.uint64]:
    """The ordinals that keys of up to 8 bytes spell. None of the keys may be null."""
    start = int(raw_values(keys, "i8")[0]) if len(keys) else 0
    data = keys.buffers()[2] or b""
    return np.frombuffer(data, f">u{width}", len(keys), start).astype(np.uint64)


def _biased_ranks(array: pa.Array, domain: Domain) -> NDArray[Any]:
    unsigned = np.dtype(f"u{domain.width}")
    bias = unsigned.type(domain.bias)
    if domain.kind == "boolean":
        return true(array).view(np.uint8)
    if domain.kind != "decimal":
        bits = raw_values(array, unsigned.str)
    elif array.type.byte_width == 4:
        bits = raw_values(array, "i4").astype(np.uint64)
    else:
        bits = _words(array)[:, 0]
    nan = unsigned.type(domain.high - 1) if domain.kind == "float" else None
    if nan is not None and bits.max(initial=0) > nan:  # Some are negative, or NaN of another kind.
        magnitude = np.minimum(bits & ~bias, nan)
        bits = np.where((bits >= bias) & (magnitude != nan), -magnitude, magnitude)
    biased: NDArray[Any] = bits ^ bias
    return biased


def _words(decimals: pa.Array) -> NDArray[np.uint64]:
    """A row of 64-bit words for each decimal, the lowest word first."""
    count = decimals.type.byte_width // 8
    return raw_values(decimals, "u8", count).reshape(-1, count)
