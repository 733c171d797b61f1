"""`open`, and the `Store` that it returns."""

import inspect
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any, Self, TypeVar, overload

from persist.batch.latest import MAP_VALUES
from persist.blob import Location, open_blob
from persist.checks import check_name
from persist.codecs import Codec, folds
from persist.engine import CACHE_BYTES, Engine
from persist.errors import ExpiredError, NotFoundError, RejectedError
from persist.log.history import Version, check_pin_name
from persist.maintenance.backup import back_up
from persist.maintenance.collection import GcReport, collect
from persist.maintenance.verification import verify
from persist.map_values import ValueCodec
from persist.maps import Map
from persist.retries import transact
from persist.state.commands import Destroy, Pin, Register, Unpin
from persist.state.meta import BlobMeta, find_stream
from persist.stream import Stream, check_not_reserved
from persist.transaction import Transaction
from persist.view import View

_V = TypeVar("_V")


def open(
    location: Location,
    *,
    read_only: bool = False,
    create: bool = True,
    codecs: Iterable[Codec] = (),
    client: Any = None,
    cache_bytes: int = CACHE_BYTES,
    timeout: float | None = None,
) -> "Store":
    """Open a store, and read its newest state.

    Args:
        location: A folder's path, `s3://bucket/prefix`, `memory://` or a `Blob` of your own.
        read_only: Refuse every write, and never create the store.
        create: Whether an empty place becomes a new store.
        codecs: Codecs of your own, for the streams that were registered with them.
        client: A boto3 S3 client to use in place of the default one.
        cache_bytes: The size of the block cache.
        timeout: Seconds for which a commit, or one read, waits for an S3 server that fails or
            hangs. By default `$BITSTRATA_STORAGE_TIMEOUT`, or else 60.

    Returns:
        A handle on the store.

    Raises:
        NotFoundError: There is no store there, and none may be created.
        StorageError: The storage failed, holds something else, or has a newer format.
        CorruptionError: An object that the newest state needs is damaged or missing.
    """
    store = open_lazily(
        location,
        read_only=read_only,
        create=create,
        codecs=codecs,
        client=client,
        cache_bytes=cache_bytes,
        timeout=timeout,
    )
    store.refresh()
    return store


def open_lazily(
    location: Location, *, client: Any = None, timeout: float | None = None, **options: Any
) -> "Store":
    """Do as `open` does, but read only the head. The log is read when it is first needed.

    It takes the arguments of `open`, and a `runtime`.
    """
    return Store(View(Engine(open_blob(location, client, timeout=timeout), **options)))


def _check_text(what: str, name: object) -> None:
    if not isinstance(name, str):
        raise RejectedError(f"give the {what}'s name as text, not {name!r}")


class Store:
    """Streams, maps and their history. A handle is safe across threads and after `fork`."""

    def __init__(self, view: View) -> None:
        self._view = view

    def __repr__(self) -> str:
        return f"Store({str(self._view.engine.blob)!r}, seqno={self.meta.seqno})"

    @property
    def meta(self) -> BlobMeta:
        """The state that this handle last saw."""
        return self._view.last_seen()

    def refresh(self) -> BlobMeta:
        """Return the newest state, after catching up with the log."""
        return self._view.current()

    def register(
        self, name: str, key_codec: str | Codec = "str", val_codec: str | Codec = "msgpack"
    ) -> Stream:
        """Create a stream, or find the one of this name if its codecs are the same.

        Args:
            name: Any text. The name of a destroyed stream cannot be used again.
            key_codec: `"str"`, `"bytes"`, `"msgpack"`, or a codec of your own.
            val_codec: The same, for values.

        Returns:
            The stream.

        Raises:
            RejectedError: The name is retired, reserved, or in use with other codecs.
        """
        check_name("stream", name)
        check_not_reserved(name)
        engine = self._view.writer()
        keys, vals = engine.codecs.require(key_codec), engine.codecs.require(val_codec)
        command = Register(name, keys.name, vals.name, folds(vals))
        meta = engine.commit(lambda _: [command]).meta
        engine.codecs.add(keys)
        engine.codecs.add(vals)
        # Another thread may have destroyed it within the same entry.
        streams = (*reversed(meta.id_mapping), *meta.graveyard)
        return Stream(self._view, next(stream for stream in streams if stream.name == name))

    def stream(self, name: str) -> Stream:
        """Find a live stream.

        Args:
            name: The stream's name.

        Returns:
            The stream.

        Raises:
            NotFoundError: There is no such stream.
        """
        if (registration := find_stream(self._view.current(), name)) is None:
            raise NotFoundError(f"there is no stream {name!r}")
        return Stream(self._view, registration)

    @overload
    def map(self, name: str, type: type[_V]) -> Map[_V]: ...
    @overload
    def map(self, name: str, type: Any = ...) -> Map[Any]: ...
    def map(self, name: str, type: Any = Any) -> Map[Any]:
        """Return a map from text keys to values, and create it if this is its first use.

        Args:
            name: The name of the map, and of the stream that holds it.
            type: The values' type, which may be a pydantic model or any that msgspec decodes. It
                is not stored.

        Returns:
            The map. On a view from `at`, it is as it was then.

        Raises:
            NotFoundError: There is no such map, and this handle is read-only.
            RejectedError: The name belongs to another kind of stream, or to a destroyed one.
        """
        check_name("map", name)
        values, view = ValueCodec(type), self._view
        if (stream := find_stream(view.current(), name)) is None:
            if view.fixed is not None or view.engine.read_only:
                raise NotFoundError(f"there is no map {name!r}")
            stream = self.register(name, "str", MAP_VALUES)._registration
        if (stream.key_codec_name, stream.val_codec_name) != ("str", MAP_VALUES.name):
            raise RejectedError(f"stream {name!r} is not a map. Open it with store.stream()")
        return Map(view, stream, values)

    def destroy(self, name: str) -> bool:
        """Drop a stream or a map, and retire its name.

        Args:
            name: The stream's or the map's name.

        Returns:
            False if it was destroyed already.

        Raises:
            NotFoundError: There never was such a stream.
        """
        _check_text("stream", name)
        check_not_reserved(name)
        return bool(self._view.writer().commit(lambda _: [Destroy(name)]).commands)

    def transaction(self) -> Transaction:
        """Return a new transaction, for use in a `with` block."""
        return Transaction(self._view.writer())

    def transact(self, fn: Callable[[Transaction], _V]) -> _V:
        """Run a function in a transaction, and again for as long as what it read has changed.

        Args:
            fn: Takes the transaction. It may run several times, so it should have no other effects.

        Returns:
            What `fn` returned in the run that was committed.

        Raises:
            RejectedError: `fn` is not a plain function.
            ConflictError: A condition other than a read failed, such as the `expect` of a seal.
            CommitUnknownError: The commit may or may not have landed, and is not repeated. What
                `fn` raises passes through, and then nothing is committed.
        """
        if not callable(fn) or inspect.iscoroutinefunction(fn) or inspect.isgeneratorfunction(fn):
            raise RejectedError(f"transact takes a plain function, not {fn!r:.80}")
        return transact(self._view.writer(), fn)

    def pin(self, name: str, at: Version | None = None) -> int:
        """Keep a version safe from `gc`.

        Args:
            name: A new name, which looks like neither a number nor a date.
            at: A pin, a seqno or a datetime. By default it is the newest version.

        Returns:
            The seqno of the pinned version.

        Raises:
            RejectedError: The name is in use, or the version is unknown or below the floor.
        """
        check_name("pin", name)
        check_pin_name(name)
        engine = self._view.writer()
        try:
            seqno = None if at is None else engine.history.state(at).seqno
        except (ExpiredError, NotFoundError) as error:
            raise RejectedError(f"cannot pin {name!r}: {error}") from error

        def plan(meta: BlobMeta) -> list[Pin]:
            # Another thread's `gc` may share this entry, and make the entry itself the floor.
            return [Pin(name, max(meta.seqno - 1, meta.floor) if seqno is None else seqno)]

        (pin,) = engine.commit(plan).commands
        assert isinstance(pin, Pin)
        return pin.seqno

    def unpin(self, name: str) -> None:
        """Drop a pin.

        Args:
            name: The pin's name.

        Raises:
            NotFoundError: There is no such pin.
        """
        _check_text("pin", name)
        self._view.writer().commit(lambda _: [Unpin(name)])

    def at(self, version: Version) -> "Store":
        """Look at the store as it was.

        Args:
            version: A pin, a seqno or a datetime. A naive datetime is UTC.

        Returns:
            A read-only view of that version.

        Raises:
            NotFoundError: There is no such pin or seqno.
            ExpiredError: `gc` has given that version up.
        """
        return Store(self._view.at(version))

    def compact(self) -> None:
        """Merge each stream as far as it can go. Those whose codec is unknown are left alone."""
        self._view.writer().compact()

    def gc(self, retention: timedelta = timedelta(days=7), *, dry_run: bool = False) -> GcReport:
        """Give up old versions, pins aside, and delete what only they held.

        Args:
            retention: The version that was current this long ago becomes the oldest readable one.
            dry_run: Only report what would be deleted.

        Returns:
            The new floor, and what was deleted or could not be.

        Raises:
            CorruptionError: Something that a kept version needs is damaged. Nothing was deleted.
        """
        return collect(self._view.engine if dry_run else self._view.writer(), retention, dry_run)

    def verify(self) -> list[str]:
        """Return the problems in all that the readable versions need. A sound store has none."""
        return verify(self._view.engine)

    def backup(self, dest: Location, as_of: Version | None = None, *, client: Any = None) -> int:
        """Copy one version to an empty place, as a store of its own.

        Args:
            dest: A location, as for `open`.
            as_of: A pin, a seqno or a datetime. By default it is the newest version.
            client: A boto3 S3 client for `dest`.

        Returns:
            The seqno of the version that was copied.

        Raises:
            RejectedError: `dest` is not empty.
            ExpiredError: `gc` gave the version up before the copy was complete.
        """
        view = self._view

        def choose() -> BlobMeta:
            return (view if as_of is None else view.at(as_of)).current()

        place = open_blob(dest, client, timeout=view.engine.blob.timeout)
        return back_up(view.engine, place, choose)

    def close(self) -> None:
        """End this handle's use. Every commit was durable already. Closing a view does nothing."""
        if self._view.fixed is None:
            self._view.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def view_of(store: Store) -> View:
    """Give the layers above `persist` the machinery behind a store."""
    return store._view
