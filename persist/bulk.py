"""What `index` needs from `persist` in order to read and write whole columns at a time.

Through a `Handle` it reads a stream at a version, uploads parts, and commits commands. This module
is not public: it changes together with `index`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self, TypeVar

from persist.batch.cache import Cache
from persist.batch.columns import (
    Columns,
    Ints,
    Mask,
    binary_array,
    binary_buffers,
    binary_from,
    indices,
    order_of,
    repeats,
    replaced,
    span_of,
    take,
)
from persist.batch.fetch import Fetcher
from persist.batch.format import MAX_ROW_BYTES, Block, pack, unpack, unpacked_size
from persist.batch.latest import LatestCodec
from persist.batch.lookup import Lookup
from persist.batch.merge import merge_runs
from persist.batch.reader import KeyRange
from persist.batch.runs import RunWriter
from persist.batch.traffic import NotCachedError, Traffic
from persist.batch.writer import Destination, Inline, PartWriter, Stage, successor, timed
from persist.blob import Backend, Bucket, Location
from persist.checks import check_name, whole_number
from persist.codecs import BulkCodec, BytesCodec, Codec
from persist.engine import CACHE_BYTES, Engine
from persist.errors import RejectedError, StorageError
from persist.forking import reset_on_fork
from persist.joining import Plan, Prepare, StaleError, Then
from persist.limits import Limits
from persist.log.history import Version
from persist.log.objects import HEAD, Entry, decode_head
from persist.log.tail import tail
from persist.runtime import Runtime, Task
from persist.state.commands import AllowCompaction, Command, Seal, Unlink, Write
from persist.state.meta import ArrangementMeta, BlobMeta, Part, arrangement_of, find_stream
from persist.store import Store, open_lazily, view_of
from persist.stream import RESERVED_PREFIX
from persist.transaction import Transaction
from persist.view import View

__all__ = [
    "CACHE_BYTES",
    "MAX_ROW_BYTES",
    "RESERVED_PREFIX",
    "Block",
    "Bucket",
    "BulkCodec",
    "BytesCodec",
    "Cache",
    "Columns",
    "Command",
    "Destination",
    "Entry",
    "Fetcher",
    "Handle",
    "Ints",
    "KeyRange",
    "LatestCodec",
    "Limits",
    "Location",
    "Lookup",
    "Mask",
    "NotCachedError",
    "Part",
    "PartWriter",
    "Plan",
    "RunWriter",
    "Stage",
    "StaleError",
    "Task",
    "Ticket",
    "Traffic",
    "Unlink",
    "Version",
    "arrangement_of",
    "binary_array",
    "binary_buffers",
    "binary_from",
    "check_name",
    "find_stream",
    "indices",
    "merge_runs",
    "open_lazily",
    "order_of",
    "pack",
    "publish",
    "repeats",
    "replaced",
    "reset_on_fork",
    "span_of",
    "successor",
    "take",
    "timed",
    "unpack",
    "unpacked_size",
    "whole_number",
]

_E = TypeVar("_E")


class Handle:
    """A store, either at the log's end or `fixed` at one version."""

    def __init__(self, view: View, readers: dict[int, tuple[ArrangementMeta, Lookup]]) -> None:
        self._view, self._engine, self._readers = view, view.engine, readers
        self.fixed = view.fixed
        self.cache = view.engine.cache
        self.limits = view.engine.runtime.limits
        self.remote = view.engine.blob.concurrency > 1
        self.inline: Destination = Inline(view.engine.runtime)

    @classmethod
    def of(cls, store: Store, codecs: Iterable[Codec]) -> Self:
        """Return a handle on a store, which knows these codecs from now on."""
        view = view_of(store)
        for codec in codecs:
            view.engine.codecs.add(codec)
        return cls(view, {})

    def __str__(self) -> str:
        return str(self._engine.blob)

    @property
    def store_id(self) -> bytes:
        return self._engine.follower.head.store_id

    def now(self) -> int:
        """Return microseconds since 1970 UTC."""
        return self._engine.runtime.now()

    def current(self) -> BlobMeta:
        """Poll the log, and return a state with every commit acknowledged before this call."""
        return self._view.current()

    def last_seen(self) -> BlobMeta:
        """Return the newest state that is known to have been committed."""
        return self._view.last_seen()

    def guess(self) -> BlobMeta:
        """Return, with no request, the state that `current` is most likely to give."""
        return self.fixed or self._engine.guess()

    def first_look(self) -> BlobMeta | None:
        """If the log has not been read yet, return a state after one round trip. Else None.

        The state is unconfirmed: give no answer from it until `current` returns it too.
        """
        return None if self.fixed else self._engine.first_look()

    def at(self, version: Version) -> "Handle":
        return Handle(self._view.at(version), self._readers)

    def fixed_at(self, meta: BlobMeta) -> "Handle":
        """Like `at`, for a committed state that the caller has in hand."""
        return Handle(View(self._engine, meta), self._readers)

    def keep(self, meta: BlobMeta) -> None:
        """Remember a state that is likely to be asked for again by its seqno."""
        self._engine.history.keep(meta)

    def entries(self, after: int, last: int) -> list[Entry]:
        """Read the log's entries in `(after, last]`."""
        return self._engine.follower.entries(after, last)

    def tail(
        self,
        start: BlobMeta,
        timeout: float | None,
        event_of: Callable[[Entry, BlobMeta], _E | None],
    ) -> Iterator[_E]:
        """Yield the event of each entry after `start`, until `timeout` passes with none."""
        engine = self._engine
        return tail(engine.follower, engine.runtime, start, timeout, event_of, engine.refresh)

    def reader(self, meta: BlobMeta, stream_id: int, codec: Codec) -> Lookup:
        """Return a reader of a stream that is written with `publish`.

        What a reader has worked out is kept for as long as commits leave its stream alone.
        """
        arrangement, fetcher = arrangement_of(meta, stream_id), self._engine.fetcher(meta.seqno)
        known = self._readers.get(stream_id)
        if known is not None and known[0] is arrangement:
            return known[1].through(fetcher)
        reader = Lookup(fetcher, arrangement.parts(), codec)
        self._readers[stream_id] = arrangement, reader
        return reader

    def reader_of(self, parts: Iterable[Part], codec: Codec, seqno: int) -> Lookup:
        """Return a reader of parts that are safe from `gc` for as long as version `seqno` is."""
        return Lookup(self._engine.fetcher(seqno), parts, codec)

    def check_writable(self) -> None:
        self._view.writer()

    def stage(self, seqno: int | None = None, inline: bool = True) -> Stage:
        """Begin the uploads for one commit. It is refused once `gc` has passed version `seqno`.

        By default that is the newest version when the first upload begins, which costs a poll.
        """
        return self._view.writer().stage(seqno, inline)

    def commit(self, plan: Plan) -> BlobMeta:
        """Commit the commands that `plan` gives for the state that they meet, and return the next.

        Other threads' commits wait while a plan runs, and it runs again after each lost race. So it
        may read only what is in memory: anything else raises `NotCachedError`.
        """

        def in_memory(meta: BlobMeta) -> Sequence[Command]:
            with Traffic(allowed=False):
                return plan(meta)

        return self._view.writer().commit(in_memory).meta

    def transaction(self) -> Transaction:
        return Transaction(self._view.writer())

    @contextmanager
    def step(self, tx: Transaction) -> Iterator[None]:
        """Run a block as a step of a transaction, which cannot commit if the block fails."""
        if not isinstance(tx, Transaction):
            raise RejectedError(f"tx must come from store.transaction(), not {tx!r:.80}")
        with tx._step():
            self.check_writable()
            self._view.check_same_store(tx._engine, "what is changed in this transaction")
            yield

    def join(self, tx: Transaction, prepare: Prepare, then: Then | None = None) -> None:
        """Make a change part of a transaction, to be committed with it or not at all.

        `prepare` does the I/O and returns a plan, as for `commit`. It is called now, with the last
        state seen. The plan meets the state that the transaction's earlier steps leave. If it
        raises `StaleError` or `NotCachedError`, `prepare` is called again, with a state that has
        those steps in it. That state is not committed, so keep nothing under its seqno.
        `then` is called after the commit, and must not raise.
        """
        with self.step(tx):
            tx._joined.add(prepare, tx._engine.follower.meta, then)

    def ticket(self, seqno: int) -> "Ticket":
        return Ticket(self._engine.blob, self.store_id, seqno, self.limits)


@dataclass(frozen=True, slots=True)
class Ticket:
    """What another process needs in order to work on one version of a store."""

    blob: Backend
    store_id: bytes
    seqno: int
    limits: Limits

    def stage(self, inline: bool = True) -> Stage:
        """Begin uploads that the ticket's owner will commit."""
        # Prevents this: a worker on another machine writes to a folder of the same name on its own
        # disk, and the commit then names objects that the store does not have.
        head = self.blob.get(HEAD)
        if head is None or decode_head(head).store_id != self.store_id:
            raise StorageError(
                f"a worker does not see this store at {self.blob}. "
                "Use S3 or a folder that all share"
            )
        return Stage(self.blob, Runtime(self.limits), lambda: self.seqno, inline)

    def open(self, codecs: Iterable[Codec]) -> Handle:
        """Return a handle that is fixed at the ticket's version."""
        engine = Engine(self.blob, read_only=True, codecs=codecs, runtime=Runtime(self.limits))
        return Handle(View(engine), {}).at(self.seqno)


def publish(meta: BlobMeta, stream_id: int, parts: Sequence[Part]) -> list[Command]:
    """Return the commands that write parts at a stream's seal, and seal that time.

    The next commit thus writes at a later time, and write order is time order, as `Lookup` needs.
    The commands also raise `since` to the new seal. That loses nothing, because old versions of
    such a stream are read by seqno and not by time.
    """
    time = arrangement_of(meta, stream_id).seal
    if not parts:
        return []
    writes = [Write(stream_id, timed(part, time)) for part in parts]
    return [*writes, Seal(stream_id, time + 1), AllowCompaction(stream_id, time + 1)]
