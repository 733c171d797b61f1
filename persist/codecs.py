"""How keys and values become bytes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import reduce
from itertools import accumulate, islice
from typing import Any, Protocol, runtime_checkable

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from persist.errors import RejectedError


@runtime_checkable
class Codec(Protocol):
    """Turns objects into bytes, whose order and equality are then the objects'.

    A value codec may also have `merge(older, newer)`, an associative function of two decoded
    values. Its streams take only the diff +1, and fold a key's rows in place of summing them.
    """

    @property
    def name(self) -> str:
        """What the store records, to find the codec again in another process."""

    def encode(self, value: Any, /) -> bytes:
        """Return the bytes of a value. Equal values must give equal bytes.

        Args:
            value: A key or a value of a stream.
        """

    def decode(self, data: bytes, /) -> Any:
        """Return the value that `encode` was given.

        Args:
            data: Bytes that `encode` returned.
        """


class BytesCodec:
    name = "bytes"

    def encode(self, value: Any) -> bytes:
        if not isinstance(value, bytes | bytearray | memoryview):
            raise TypeError(f"expected bytes, got {type(value).__name__}")
        return bytes(value)

    def decode(self, data: bytes) -> bytes:
        return data


class BulkCodec(BytesCodec, ABC):
    """A codec that merges, and whose values are worked on as Arrow arrays of their bytes."""

    # True if the stream's owner drops its parts, as with `Unlink`. Neither upkeep nor `compact()`
    # ever merges such a stream.
    transient = False

    @abstractmethod
    def merge(self, older: bytes, newer: bytes) -> bytes:
        """Combine two values of one key. This must be associative."""

    def merge_many(self, vals: pa.Array, sizes: NDArray[np.int64]) -> pa.Array:
        """Merge each group of neighbouring values into one. `sizes` gives the groups' lengths."""
        return merge_each(self, vals, sizes)

    def settle(self, vals: pa.Array) -> pa.Array:
        """Drop from each value what only matters if there are older ones, such as a deletion.

        Return `vals` itself if there is nothing to drop. Otherwise return a new array, with a null
        for each value of which nothing is left.
        """
        return vals


def merge_each(codec: Any, vals: pa.Array, sizes: NDArray[np.int64]) -> pa.Array:
    """Do what `BulkCodec.merge_many` does by calling a codec's `merge` on each pair."""
    rest = map(codec.decode, vals.to_pylist())
    merged = [codec.encode(reduce(codec.merge, islice(rest, size))) for size in sizes.tolist()]
    offsets = np.array([0, *accumulate(map(len, merged))], np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(merged))]
    return pa.Array.from_buffers(pa.large_binary(), len(merged), buffers)


class _StrCodec:
    name = "str"

    def encode(self, value: Any) -> bytes:
        if not isinstance(value, str):
            raise TypeError(f"expected str, got {type(value).__name__}")
        return value.encode()

    def decode(self, data: bytes) -> str:
        return data.decode()


class _MsgpackCodec:
    name = "msgpack"
    _encoder = msgspec.msgpack.Encoder(order="sorted")

    def encode(self, value: Any) -> bytes:
        try:
            data = self._encoder.encode(value)
        except TypeError:  # msgspec sorts only keys that are text.
            data = msgspec.msgpack.encode(self._sorted(value))
        self.decode(data)  # What cannot be read back, such as a map keyed by maps, is refused.
        return data

    def decode(self, data: bytes) -> Any:
        return msgspec.msgpack.decode(data)

    def _sorted(self, value: Any) -> Any:
        if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
            return {key: self._sorted(value[key]) for key in sorted(value, key=self.encode)}
        if isinstance(value, dict):
            return {key: self._sorted(value[key]) for key in sorted(value)}
        if isinstance(value, list | tuple):
            return [self._sorted(item) for item in value]
        return msgspec.Raw(self._encoder.encode(value))


_BUILT_IN: dict[str, Codec] = {c.name: c for c in (BytesCodec(), _StrCodec(), _MsgpackCodec())}


def folds(codec: Codec) -> bool:
    """Say whether a codec has a `merge`."""
    return callable(getattr(codec, "merge", None))


class Codecs:
    """The codecs that one store handle knows, by name."""

    def __init__(self, own: Iterable[Codec] = ()) -> None:
        if isinstance(own, str) or not isinstance(own, Iterable):
            raise RejectedError(f"codecs must be a list of codec objects, not {own!r}")
        self._known = dict(_BUILT_IN)
        for codec in own:
            self.add(codec)

    def add(self, codec: Codec) -> None:
        if not isinstance(codec, Codec) or not isinstance(codec.name, str):
            raise RejectedError(f"a codec needs a name, encode and decode; got {codec!r}")
        if not codec.name or not codec.name.isprintable():
            raise RejectedError(f"a codec's name must be printable text, not {codec.name!r}")
        if _BUILT_IN.get(codec.name, codec) is not codec:
            raise RejectedError(f"the codec name {codec.name!r} belongs to a built-in codec")
        self._known[codec.name] = codec

    def find(self, name: str) -> Codec | None:
        return self._known.get(name)

    def require(self, codec: str | Codec) -> Codec:
        """Return the codec of this name, or the codec given."""
        if not isinstance(codec, str):
            Codecs([codec])
            return codec
        if codec not in self._known:
            raise RejectedError(
                f"unknown codec {codec!r}: pass it to open(codecs=[...]). "
                f"Known here: {', '.join(sorted(self._known))}"
            )
        return self._known[codec]
