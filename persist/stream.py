"""A handle on one stream: writing, sealing, snapshots and listening."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeVar

from persist.batch.latest import MAP_VALUES
from persist.batch.reader import Reader
from persist.codecs import Codec
from persist.engine import Engine
from persist.errors import ExpiredError, RejectedError
from persist.log.objects import Entry
from persist.log.tail import tail
from persist.retries import commit_alone
from persist.snapshot import Snapshot
from persist.state.commands import Restore, Seal, Unlink, Write
from persist.state.meta import (
    BlobMeta,
    Part,
    StreamRegistration,
    arrangement_of,
    position_of,
    was_registered,
)
from persist.updates import Update, decoded, encoded_rows
from persist.view import View

RESERVED_PREFIX = "bitstrata/table/"

_E = TypeVar("_E")


def check_not_reserved(name: str) -> None:
    """Refuse to change a stream whose contents a layer above keeps consistent."""
    if name.startswith(RESERVED_PREFIX):
        raise RejectedError(
            f"{name!r} starts with {RESERVED_PREFIX!r}, which is reserved for the streams of "
            "tables. Those can be read here, but changed only through their table"
        )


class Event(NamedTuple):
    """What one log entry wrote to a stream, and the stream's seal after it."""

    seqno: int
    updates: list[Update]
    seal: int


class Stream:
    """A named collection of `(key, val, time, diff)` updates. Get one from a `Store`."""

    def __init__(self, view: View, registration: StreamRegistration) -> None:
        self._view, self._registration = view, registration
        self.name = registration.name
        self.id = registration.id

    def __repr__(self) -> str:
        return f"Stream({self.name!r}, id={self.id})"

    def write(self, updates: Iterable[tuple[Any, Any, int, int]]) -> int:
        """Commit updates.

        Args:
            updates: Tuples of `(key, val, time, diff)`.

        Returns:
            The commit's seqno.

        Raises:
            RejectedError: A time is below the seal, or a codec cannot encode a key or a value.
            ExpiredError: `gc` overtook the upload. Nothing was committed.
        """
        repeatable = isinstance(updates, Sequence)
        return commit_alone(self._view.writer(), lambda tx: tx.write(self, updates), repeatable)

    def seal(self, time: int, expect: int | None = None) -> int:
        """Close the times below `time` to writes.

        Args:
            time: The new seal.
            expect: Commit only if the seal is here.

        Returns:
            The commit's seqno.

        Raises:
            ConflictError: The seal is not at `expect`.
            RejectedError: The seal is past `time` already.
        """
        return commit_alone(self._view.writer(), lambda tx: tx.seal(self, time, expect))

    def allow_compaction(self, since: int) -> int:
        """Give up reading as of times below `since`.

        Args:
            since: A time from the present `since` up to the seal.

        Returns:
            The commit's seqno.

        Raises:
            RejectedError: `since` is outside that range.
        """
        return commit_alone(self._view.writer(), lambda tx: tx.allow_compaction(self, since))

    def snapshot(self) -> Snapshot:
        """Return the stream as of the log's end, or of the view that it came from."""
        meta, engine = self._view.current(), self._view.engine
        engine.history.keep(meta)
        reader = engine.reader(meta, self._registration)
        return Snapshot(meta.seqno, arrangement_of(meta, self.id), reader, self._codecs())

    def listen(self, after: int | None = None, timeout: float | None = None) -> Iterator[Event]:
        """Follow the commits that write to the stream or move its seal.

        Args:
            after: The seqno to start after. By default it is the present one.
            timeout: End after this many seconds without an event. None never ends.

        Returns:
            An iterator with one event for each such commit, in order.

        Raises:
            ExpiredError: `gc` has deleted entries that were not read yet.
            NotFoundError: The stream was destroyed.
            RejectedError: `timeout` is not a number of seconds.
        """

        def event_of(meta: BlobMeta, parts: list[Part]) -> Event:
            updates = []
            fetcher, codecs = self._view.engine.fetcher(meta.seqno), self._codecs()
            for part in parts:
                for rows in Reader(fetcher, [part], codecs[1]).unmerged(b"", None):
                    updates += decoded(encoded_rows(rows), *codecs)
            return Event(meta.seqno, updates, arrangement_of(meta, self.id).seal)

        return follow(self._view, self._registration, after, timeout, event_of)

    def _check_changeable(self, engine: Engine) -> None:
        self._view.check_same_store(engine, f"stream {self.name!r}")
        check_not_reserved(self.name)
        if self._registration.val_codec_name == MAP_VALUES.name:
            raise RejectedError(f"stream {self.name!r} holds a map. Change it through store.map()")

    def _codecs(self) -> tuple[Codec, Codec]:
        engine, stream = self._view.engine, self._registration
        return engine.codecs.require(stream.key_codec_name), engine.value_codec(stream)


def follow(
    view: View,
    stream: StreamRegistration,
    after: int | None,
    timeout: float | None,
    event_of: Callable[[BlobMeta, list[Part]], _E | None],
) -> Iterator[_E]:
    """Return the events of the commits that write or seal a stream, made from their new parts."""
    if timeout is not None and not (isinstance(timeout, Real) and float(timeout) >= 0):
        raise RejectedError(f"timeout must be None or seconds, zero or more, not {timeout!r}")

    def exists(meta: BlobMeta) -> bool:
        if made := was_registered(meta, stream.id):
            position_of(meta, stream.id)  # A destroyed stream would never have an event again.
        return made

    def event(entry: Entry, meta: BlobMeta) -> _E | None:
        if not exists(meta):
            return None
        own = [c for c in entry.commands if getattr(c, "stream", None) == stream.id]
        if any(isinstance(command, Restore | Unlink) for command in own):
            raise ExpiredError(
                f"version {meta.seqno} restored or unlinked parts of stream {stream.name!r}. "
                "Take a new snapshot, and listen from there"
            )
        if not any(isinstance(command, Write | Seal) for command in own):
            return None
        return event_of(meta, [command.part for command in own if isinstance(command, Write)])

    engine = view.engine
    exists(start := (view if after is None else view.at(after)).current())
    return tail(engine.follower, engine.runtime, start, timeout, event, engine.refresh)
