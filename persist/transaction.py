"""Reads of maps, and changes to many streams and maps, committed as one."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any, Protocol, Self, TypeVar, overload

from persist.batch.fetch import Fetcher
from persist.batch.latest import DELETED
from persist.batch.traffic import NotCachedError, Traffic
from persist.batch.writer import write_parts
from persist.checks import whole_number
from persist.codecs import Codec
from persist.engine import Engine
from persist.errors import ExpiredError, RejectedError
from persist.joining import Joined, StaleError
from persist.reads import Reads
from persist.state.commands import Advance, AllowCompaction, Command, Seal, Write
from persist.state.machine import apply
from persist.state.meta import BlobMeta, arrangement_of, position_of
from persist.state.streams import check_expected
from persist.updates import Encoder, MapChanges

_V = TypeVar("_V", covariant=True)
_D = TypeVar("_D")


class _Stream(Protocol):
    @property
    def id(self) -> int: ...
    def _check_changeable(self, engine: Engine) -> None: ...
    def _codecs(self) -> tuple[Codec, Codec]: ...


class _Map(Protocol[_V]):
    def _id_in(self, engine: Engine) -> int: ...
    def _key(self, key: str) -> bytes: ...
    def _value(self, key: str, value: Any) -> bytes: ...
    def _decoded(self, key: bytes, data: bytes) -> _V: ...
    def _range(self, prefix: str, start: str | None, stop: str | None) -> tuple[bytes, bytes]: ...


class Transaction:
    """Steps that take effect in order, all or none, when the `with` block ends without an error.

    If what `get` or `items` read has changed by then, nothing is committed, and that is a
    `ConflictError`. Afterwards `seqno` is the commit's.
    """

    def __init__(self, engine: Engine) -> None:
        self._commands: list[Command] = []
        self._encoders: dict[int, Encoder] = {}
        self._maps: dict[int, MapChanges] = {}
        self._reads, self._joined = Reads(engine), Joined()
        self._over: str | None = None
        self.seqno: int | None = None
        self._engine, self._stage = engine, engine.stage()

    def write(self, stream: _Stream, updates: Iterable[tuple[Any, Any, int, int]]) -> None:
        """Add updates. Large ones are uploaded as they come.

        Args:
            stream: A stream of this store.
            updates: Tuples of `(key, val, time, diff)`.

        Raises:
            RejectedError: An update is malformed, or a codec cannot encode it.
        """
        with self._step():
            self._check_stream(stream)
            if stream.id not in self._encoders:
                self._encoders[stream.id] = Encoder(*stream._codecs())
            encoder = self._encoders[stream.id]
            if not isinstance(updates, Iterable):
                raise RejectedError(f"updates must be an iterable, not {updates!r:.80}")
            for update in updates:
                encoder.add(update)
                if encoder.size >= self._engine.runtime.limits.buffer_bytes:
                    self._flush(stream.id)

    def seal(self, stream: _Stream, time: int, expect: int | None = None) -> None:
        """Close the times below `time` to writes.

        Args:
            stream: A stream of this store.
            time: The new seal.
            expect: If the seal is not here, the commit raises `ConflictError`. That is checked
                before any of the transaction's writes.
        """
        with self._step():
            self._check_stream(stream)
            expect = None if expect is None else whole_number("expect", expect)
            self._flush(stream.id)
            self._commands.append(Seal(stream.id, whole_number("a seal", time), expect))

    def allow_compaction(self, stream: _Stream, since: int) -> None:
        """Give up reading as of times below `since`.

        Args:
            stream: A stream of this store.
            since: A time from the present `since` up to the seal.
        """
        with self._step():
            self._check_stream(stream)
            self._commands.append(AllowCompaction(stream.id, whole_number("since", since)))

    @overload
    def get(self, map: _Map[_V], key: str) -> _V | None: ...
    @overload
    def get(self, map: _Map[_V], key: str, default: _D) -> _V | _D: ...
    def get(self, map: _Map[Any], key: str, default: Any = None) -> Any:
        """Look a key up, as of the transaction's first read and with its own writes.

        Args:
            map: A map of this store.
            key: Any text.
            default: What to return if the key is absent.

        Returns:
            The key's value, or `default`.

        Raises:
            ConflictError: `gc` has deleted that version, and an earlier read has changed since.
        """
        self._id_of(map)
        data = self._stored(map, encoded := map._key(key))
        return default if data == DELETED else map._decoded(encoded, data)

    def items(
        self,
        map: _Map[_V],
        prefix: str = "",
        start: str | None = None,
        stop: str | None = None,
        reverse: bool = False,
    ) -> Iterator[tuple[str, _V]]:
        """Read a range of keys lazily, as `get` would read them at this call.

        The range counts as read as far as you iterate. A new key there is a conflict too.

        Args:
            map: A map of this store.
            prefix: Only keys that start with this are read.
            start: The least key to read, or None for no bound.
            stop: The key to stop before, or None for no bound.
            reverse: Give the greatest key first.

        Returns:
            An iterator of `(key, value)`, sorted by key.

        Raises:
            ConflictError: As for `get`.
        """
        stream_id, keys = self._id_of(map), map._range(prefix, start, stop)
        self._reads.version()
        found = self._reads.items(stream_id, *keys, reverse)
        if changes := self._maps.get(stream_id):
            found = changes.over(found, self._own_parts(), *keys, reverse)

        def decoded() -> Iterator[tuple[str, _V]]:
            self._check_usable()
            for key, data in found:
                if data != DELETED:
                    yield key.decode(), map._decoded(key, data)
                    self._check_usable()

        return decoded()

    def put(self, map: _Map[Any], key: str, value: Any) -> None:
        """Set a key's value in a map.

        Args:
            map: A map of this store.
            key: Any text.
            value: A value of the map's type.

        Raises:
            RejectedError: The key is not text, or the value has another type.
        """
        with self._step():
            self._changes(map).add(map._key(key), map._value(key, value))

    def delete(self, map: _Map[Any], key: str) -> None:
        """Remove a key from a map, whether or not it is there.

        Args:
            map: A map of this store.
            key: Any text.

        Raises:
            RejectedError: The key is not text.
        """
        with self._step():
            self._changes(map).add(map._key(key), DELETED)

    def __del__(self) -> None:
        if not self._over and (self._commands or self._encoders or self._maps or self._joined):
            message = "a transaction was never committed. Take its steps inside a `with` block"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind is None:
            self._check_usable()
        self._over = "it has ended"
        if kind is None:
            for stream_id in self._encoders:
                self._flush(stream_id)
            for changes in self._maps.values():
                changes.flush()
            self.seqno = (meta := self._commit()).seqno
            self._joined.committed(meta)

    def _commit(self) -> BlobMeta:
        while True:
            try:
                return self._engine.commit(self._draft).meta
            except (NotCachedError, StaleError):
                self._prepare_again()

    def _prepare_again(self) -> None:
        """Do the reading that a commit needs and may not do, as other threads wait for it."""
        latest = self._reads.catch_up()
        meta = apply(latest, Advance(latest.commit_id, self._engine.runtime.now()))
        try:
            self._joined.commands(meta, self._own_commands(meta), renew=True)
        except StaleError:
            pass  # Another round follows.
        except ExpiredError:
            # Another round helps only if `gc` has removed the version that was being read.
            if self._engine.refresh().floor <= latest.seqno:
                raise

    def _draft(self, meta: BlobMeta) -> list[Command]:
        with Traffic(allowed=False):
            self._reads.check(meta)
        return self._joined.commands(meta, self._own_commands(meta), renew=False)

    def _own_commands(self, meta: BlobMeta) -> list[Command]:
        for stream_id in self._encoders:
            position_of(meta, stream_id)  # Even an empty write to a destroyed stream is refused.
        self._check_expectations(meta)
        of_maps = (command for map in self._maps.values() for command in map.commands(meta))
        return [*self._commands, *of_maps]

    def _check_expectations(self, meta: BlobMeta) -> None:
        # The loser of a race also writes below the seal. If that were found first, its caller would
        # get a plain refusal, and not the conflict that tells it to read again.
        seals: dict[int, int] = {}
        for command in self._commands:
            if isinstance(command, Seal):
                seal = seals.get(command.stream, arrangement_of(meta, command.stream).seal)
                check_expected(meta, command, seal)
                seals[command.stream] = max(seal, command.time)

    def _check_stream(self, stream: _Stream) -> None:
        if not hasattr(stream, "_check_changeable"):
            raise RejectedError(f"expected a stream from store.stream(), not {stream!r:.80}")
        stream._check_changeable(self._engine)

    def _stored(self, map: _Map[Any], key: bytes) -> bytes:
        changes = self._maps.get(stream_id := self._id_of(map))
        own = changes.value(self._own_parts(), key) if changes else None
        return self._reads.value(stream_id, key) if own is None else own

    def _own_parts(self) -> Fetcher:
        return self._engine.fetcher(self._stage.staged or 0)

    def _id_of(self, map: _Map[Any]) -> int:
        self._check_usable()
        if not hasattr(map, "_id_in"):
            raise RejectedError(f"expected a map from store.map(), not {map!r:.80}")
        return map._id_in(self._engine)

    def _changes(self, map: _Map[Any]) -> MapChanges:
        if (stream_id := self._id_of(map)) not in self._maps:
            self._maps[stream_id] = MapChanges(stream_id, self._stage)
        return self._maps[stream_id]

    def _check_usable(self) -> None:
        if self._over:
            raise RejectedError(f"this transaction cannot go on: {self._over}")

    @contextmanager
    def _step(self) -> Iterator[None]:
        self._check_usable()
        try:
            yield
        except BaseException as error:
            # A caller who catches this must not go on to commit half of the step.
            self._over = f"an earlier step failed ({error})"
            raise

    def _flush(self, stream_id: int) -> None:
        encoder = self._encoders.get(stream_id)
        if encoder is not None and encoder.size:
            parts = write_parts(self._stage, encoder.val_codec, encoder.take())
            self._commands += [Write(stream_id, part) for part in parts]
