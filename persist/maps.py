"""Typed maps from text to values. Each is a stream in which a key's newest value stands."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, Generic, TypeVar, cast, overload

import msgspec

from persist.batch.latest import DELETED
from persist.batch.map_reader import END, MapReader
from persist.batch.writer import successor
from persist.engine import Engine
from persist.errors import ExpiredError, PersistError, RejectedError
from persist.map_values import ValueCodec
from persist.retries import commit_alone, transact
from persist.state.meta import BlobMeta, Part, StreamRegistration, arrangement_of
from persist.stream import follow
from persist.transaction import Transaction
from persist.updates import encode_one
from persist.view import View

_V = TypeVar("_V")
_D = TypeVar("_D")


class Map(Generic[_V]):
    """A durable map from text keys to values. Get one from `Store.map`.

    Every read sees all commits that were acknowledged before it, unless the map came from a view
    of the past. A stored value that does not decode as the map's type raises `PersistError`.
    """

    def __init__(self, view: View, registration: StreamRegistration, values: ValueCodec) -> None:
        self._view, self._registration, self._values = view, registration, values
        self._keys = view.engine.codecs.require(registration.key_codec_name)
        self.name = registration.name

    def __repr__(self) -> str:
        return f"Map({self.name!r})"

    def put(self, key: str, value: _V) -> int:
        """Set a key's value.

        Args:
            key: Any text.
            value: A value of the map's type.

        Returns:
            The commit's seqno.

        Raises:
            RejectedError: The key is not text, the value has another type, or the map is read-only.
        """
        return commit_alone(self._view.writer(), lambda tx: tx.put(self, key, value))

    def delete(self, key: str) -> int:
        """Remove a key, whether or not it is there.

        Args:
            key: Any text.

        Returns:
            The commit's seqno.

        Raises:
            RejectedError: The key is not text, or the map is read-only.
        """
        return commit_alone(self._view.writer(), lambda tx: tx.delete(self, key))

    @overload
    def get(self, key: str) -> _V | None: ...
    @overload
    def get(self, key: str, default: _D) -> _V | _D: ...
    def get(self, key: str, default: Any = None) -> Any:
        """Look a key up.

        Args:
            key: Any text.
            default: What to return if the key is absent.

        Returns:
            The key's value, or `default`.

        Raises:
            ExpiredError: The map came from a view of a version that `gc` has since deleted.
        """
        encoded = self._key(key)
        data = self._latest(lambda reader: reader.value(encoded))
        return self._decoded(encoded, data) if data else default

    def __getitem__(self, key: str) -> _V:
        if (value := self.get(key, self)) is self:
            raise KeyError(key)
        return cast(_V, value)

    def __contains__(self, key: str) -> bool:
        encoded = self._key(key)
        return self._latest(lambda reader: [*reader.keys(encoded, encoded + b"\0")]) != []

    def __iter__(self) -> Iterator[str]:
        return self.keys()

    def items(
        self,
        prefix: str = "",
        start: str | None = None,
        stop: str | None = None,
        reverse: bool = False,
    ) -> Iterator[tuple[str, _V]]:
        """Read keys with their values lazily, as they are when this is called.

        Args:
            prefix: Only keys that start with this are read.
            start: The least key to read, or None for no bound.
            stop: The key to stop before, or None for no bound.
            reverse: Give the greatest key first.

        Returns:
            An iterator of `(key, value)`, sorted by key.

        Raises:
            ExpiredError: From the iterator, if `gc` deletes that version before it has been read.
        """
        found = self._reader().items(*self._range(prefix, start, stop), reverse)
        return ((key.decode(), self._decoded(key, data)) for key, data in found if data != DELETED)

    def keys(
        self,
        prefix: str = "",
        start: str | None = None,
        stop: str | None = None,
        reverse: bool = False,
    ) -> Iterator[str]:
        """Give the keys that `items` would, without reading large values.

        Args:
            prefix: Only keys that start with this are read.
            start: The least key to read, or None for no bound.
            stop: The key to stop before, or None for no bound.
            reverse: Give the greatest key first.

        Returns:
            An iterator of keys, sorted.

        Raises:
            ExpiredError: From the iterator, if `gc` deletes that version before it has been read.
        """
        return map(bytes.decode, self._reader().keys(*self._range(prefix, start, stop), reverse))

    def watch(
        self, prefix: str = "", after: int | None = None, timeout: float | None = None
    ) -> Iterator[tuple[int, str, _V | None]]:
        """Follow the puts and deletions of keys, in the order of their commits.

        Args:
            prefix: Only keys that start with this are followed.
            after: The seqno to start after. By default it is the present one.
            timeout: End after this many seconds without a change. None never ends.

        Returns:
            An iterator of `(seqno, key, value)`. The value is None for a deletion.

        Raises:
            ExpiredError: `gc` has deleted entries that were not read yet.
            NotFoundError: The map was destroyed.
            RejectedError: `timeout` is not a number of seconds.
        """
        keys = self._range(prefix, None, None)

        def changes(meta: BlobMeta, parts: list[Part]) -> list[tuple[int, str, _V | None]] | None:
            reader = MapReader(self._view.engine.fetcher(meta.seqno), parts)
            return [
                (meta.seqno, key.decode(), None if data == DELETED else self._decoded(key, data))
                for key, data in reader.items(*keys)
            ] or None

        return chain.from_iterable(follow(self._view, self._registration, after, timeout, changes))

    def update(self, key: str, fn: Callable[[_V | None], _V]) -> _V:
        """Replace a key's value by a function of it, atomically.

        Args:
            key: Any text.
            fn: Takes the value, or None if the key is absent, and returns the new one. It runs
                again if another writer changes the key first, so it should have no other effects.

        Returns:
            The new value. If it is the same as the old one, nothing is committed.

        Raises:
            RejectedError: The new value has another type, or the map is read-only. What `fn`
                raises passes through. Either way nothing is committed.
        """
        engine, encoded = self._view.writer(), self._key(key)
        if not callable(fn):
            raise RejectedError(f"update takes a function, not {fn!r:.80}. For a value, use put")

        def step(tx: Transaction) -> _V:
            old = tx._stored(self, encoded)
            data = self._value(key, fn(self._decoded(encoded, old) if old else None))
            # What was stored may be spelled otherwise, as when the type has since gained a field.
            if not old or data not in (old, self._values.plain(self._decoded(encoded, old))):
                tx._changes(self).add(encoded, data)
            return self._decoded(encoded, data)

        return transact(engine, step, outlast_gc=True)

    def _latest(self, read: Callable[[MapReader], _D]) -> _D:
        while True:
            try:
                return read(self._reader())
            except ExpiredError:
                if self._view.fixed is not None:  # Otherwise there is a newer version to read.
                    raise

    def _reader(self) -> MapReader:
        meta = self._view.current()
        parts = arrangement_of(meta, self._registration.id).parts()
        return MapReader(self._view.engine.fetcher(meta.seqno), parts)

    def _range(self, prefix: str, start: str | None, stop: str | None) -> tuple[bytes, bytes]:
        first = self._key(prefix)
        low = first if start is None else max(first, self._key(start))
        high = min(successor(first) or END, END if stop is None else self._key(stop))
        return low, max(low, high)

    def _key(self, key: str) -> bytes:
        return encode_one(self._keys, "key", key)

    def _value(self, key: str, value: Any) -> bytes:
        try:
            return encode_one(self._values, "value", value)
        except RejectedError as error:
            raise RejectedError(f"for {key!r:.80} in the map {self.name!r}, {error}") from error

    def _decoded(self, key: bytes, data: bytes) -> _V:
        try:
            value: _V = self._values.decode(data)
        except msgspec.DecodeError as error:
            raise PersistError(
                f"the value of {key.decode()!r:.80} in the map {self.name!r} "
                f"does not have the map's type: {error}"
            ) from error
        return value

    def _id_in(self, engine: Engine) -> int:
        """Return the id of the map's stream, if `engine` is a handle on the same store."""
        self._view.check_same_store(engine, f"the map {self.name!r}")
        return self._registration.id
