"""One handle's machinery: log, history, cache and codecs, and the upkeep that follows a commit.

Users reach it through `Store`, and `index` through `persist.bulk`.
"""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from persist.batch.cache import Cache
from persist.batch.fetch import Fetcher
from persist.batch.latest import MAP_VALUES
from persist.batch.reader import Reader
from persist.batch.writer import Stage
from persist.blob import Backend
from persist.checks import whole_number
from persist.codecs import BulkCodec, Codec, Codecs, folds
from persist.compaction import jobs
from persist.compaction.claims import Claims, Held
from persist.compaction.jobs import Job
from persist.compaction.merging import perform
from persist.errors import DestroyedError, ExpiredError, PersistError, RejectedError
from persist.forking import reset_on_fork
from persist.log.committer import Claiming, Committed, Committer, Draft
from persist.log.creation import find_head
from persist.log.follower import Follower, missing
from persist.log.history import History
from persist.runtime import Runtime
from persist.state.meta import (
    ArrangementMeta,
    BlobMeta,
    StreamRegistration,
    arrangement_of,
    check_retained,
    registration_of,
)

CACHE_BYTES = 256 * 1024 * 1024
# Replaying entries from a folder costs no round trips, so snapshots there are this much rarer.
_LOCAL_SNAPSHOT_FACTOR = 3
# A state with many streams takes longer to write, so it gets a snapshot less often.
_STREAMS_PER_ENTRY = 16
_MAX_SNAPSHOT_EVERY = 1024
_UPKEEP_STEPS = 3

_Choice = Callable[[ArrangementMeta], Job | None]

_log = logging.getLogger("persist")


class Engine:
    def __init__(
        self,
        blob: Backend,
        *,
        read_only: bool = False,
        create: bool = True,
        codecs: Iterable[Codec] = (),
        cache_bytes: int = CACHE_BYTES,
        runtime: Runtime | None = None,
    ) -> None:
        self.blob = blob
        self.runtime = runtime or Runtime()
        self.codecs = Codecs(codecs)
        self.codecs.add(MAP_VALUES)
        self.cache = Cache(whole_number("cache_bytes", cache_bytes))
        head = find_head(blob, self.runtime, create and not read_only)
        self.follower = Follower(blob, head, self.runtime.limits)
        self.history = History(self.follower)
        self._committer = Committer(self.follower, self.runtime)
        self.read_only = read_only
        self._closed = self._wrote = False
        self.after_fork()
        reset_on_fork(self)

    def after_fork(self) -> None:
        self._claims = Claims(self.runtime.limits, self._can_merge)

    def check_open(self) -> None:
        if self._closed:
            raise RejectedError(f"the store at {self.blob} is closed")

    def check_writable(self) -> None:
        self.check_open()
        if self.read_only:
            raise RejectedError(f"the store at {self.blob} was opened read-only")

    def refresh(self) -> BlobMeta:
        self.check_open()
        return self.follower.refresh()

    def first_look(self) -> BlobMeta | None:
        """If the log has not been read yet, return an unconfirmed state after one round trip.

        Nothing may be answered from it, or kept under its seqno, until `refresh` returns it too.
        """
        self.check_open()
        return self.follower.first_look()

    def guess(self) -> BlobMeta:
        """Return the best state known, without any I/O. It may be stale, unconfirmed or empty."""
        return self.follower.guess()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self.cache.clear()
        if not self._wrote:
            return
        meta = self.follower.meta
        if meta.seqno - self.follower.head.snapshot > self.runtime.limits.closing_tail:
            # Reading the head first prevents this: 1. The store is deleted, and another is made in
            # its place. 2. This snapshot lands there. 3. That store's `gc` takes it for its own.
            with suppress(PersistError):
                if self.follower.read_head().snapshot < meta.seqno:
                    self._snapshot(meta)  # Every later opening then has less to replay.

    def stage(self, seqno: int | None = None, inline: bool = True) -> Stage:
        self.check_writable()

        def staged() -> int:
            return self.refresh().seqno if seqno is None else seqno

        return Stage(self.blob, self.runtime, staged, inline)

    def fetcher(self, seqno: int) -> Fetcher:
        """Return a reader of the objects that one version names."""

        def explain(key: str) -> PersistError:
            # A missing part is damage, unless `gc` has given up the version that names it.
            try:
                check_retained(self.follower.refresh(), seqno)
            except ExpiredError as expired:
                return expired
            return missing(key)

        return Fetcher(self.blob, self.cache, explain, self.runtime.limits)

    def value_codec(self, stream: StreamRegistration) -> Codec:
        codec = self.codecs.require(stream.val_codec_name)
        if folds(codec) != stream.folds:
            raise RejectedError(
                f"stream {stream.name!r} needs a codec {codec.name!r} "
                f"{'with' if stream.folds else 'without'} merge"
            )
        return codec

    def reader(self, meta: BlobMeta, stream: StreamRegistration) -> Reader:
        arrangement = arrangement_of(meta, stream.id)
        return Reader.of(self.fetcher(meta.seqno), arrangement, self.value_codec(stream))

    def commit(self, draft: Draft) -> Committed:
        """Commit, then do the upkeep that has come due. A failure of the upkeep is only logged."""
        self.check_writable()
        # `held` is filled in place, so that `finally` lets go of the claims even after Ctrl-C.
        held: Held = set()
        running, claiming = self._claims.running, partial(self._claims.after, held)
        try:
            running[id(held)] = held
            committed = self._commit(draft, claiming)
            if committed.claims:
                self._keep_up(committed, claiming)
        finally:
            running.pop(id(held), None)
        return committed

    def compact(self) -> None:
        """Merge each stream whose codec is known into one trace batch and one unsealed batch."""
        self.check_writable()
        spill = partial(jobs.spill_fully, self.runtime.limits)
        for stream in self.refresh().arrangements:
            self._compact_stream(stream.id, partial(jobs.merge_fully, stream), retry=True)
            self._compact_stream(stream.id, spill, retry=False)

    def _commit(self, draft: Draft, claiming: Claiming | None = None) -> Committed:
        committed = self._committer.commit(draft, claiming)
        if committed.leads:
            self._wrote = True
            meta = committed.meta
            every = self.runtime.limits.snapshot_every
            every *= 1 if self.blob.concurrency > 1 else _LOCAL_SNAPSHOT_FACTOR
            every = max(every, len(meta.arrangements) // _STREAMS_PER_ENTRY)
            behind = meta.seqno - self.follower.head.snapshot
            # Only the writer of every Nth entry takes a snapshot. If it crashes, the writer of
            # entry 2N does.
            if behind > 0 and behind % min(every, _MAX_SNAPSHOT_EVERY) == 0:
                self._snapshot(meta)
        return committed

    def _snapshot(self, meta: BlobMeta) -> None:
        try:
            self.follower.write_snapshot(meta)
            self.follower.raise_head(snapshot=meta.seqno)
            _log.debug("wrote the snapshot of version %d", meta.seqno)
        except PersistError as error:
            _log.warning("writing a snapshot failed, and will be tried again: %s", error)

    def _keep_up(self, committed: Committed, claiming: Claiming) -> None:
        """Do the work that a commit has claimed, and then what that work's commit claims."""
        try:
            for steps_left in reversed(range(_UPKEEP_STEPS)):
                meta = committed.meta
                work = [
                    _job(meta, c.stream, partial(self._claims.job, c)) for c in committed.claims
                ]
                if not (todo := [job for job in work if job]):
                    return
                committed = self._run(meta, todo, claiming if steps_left else None)
        except (RejectedError, ExpiredError) as lost:
            _log.debug("compaction lost a race: %s", lost)
        except Exception as error:
            _log.warning("compaction failed, and will be tried again: %s", error)

    def _compact_stream(self, stream_id: int, choose: _Choice, retry: bool) -> None:
        meta = self.follower.meta
        while self._can_merge(meta, stream_id) and (job := _job(meta, stream_id, choose)):
            try:
                self._run(meta, [job], None)
                return
            except (RejectedError, ExpiredError) as lost:
                self.check_writable()
                _log.debug("compaction lost a race: %s", lost)
            if not retry:
                return
            meta = self.refresh()

    def _can_merge(self, meta: BlobMeta, stream_id: int) -> bool:
        try:
            stream = registration_of(meta, stream_id)
        except DestroyedError:
            return False
        codec = self.codecs.find(stream.val_codec_name)
        if codec is None or (isinstance(codec, BulkCodec) and codec.transient):
            return False
        return folds(codec) == stream.folds

    def _run(self, meta: BlobMeta, todo: list[Job], claiming: Claiming | None) -> Committed:
        """Do jobs that were chosen in the state `meta`, and commit them together."""
        fetcher, stage = (
            self.fetcher(meta.seqno),
            Stage(self.blob, self.runtime, lambda: meta.seqno),
        )
        commands = []
        for job in todo:
            stream = registration_of(meta, job.stream.id)
            _log.info(
                "compacting stream %r: a %s of %d parts, %d bytes",
                *(stream.name, job.kind, len(job.parts), job.size_bytes),
            )
            commands.append(perform(job, self.value_codec(stream), fetcher, stage))
        return self._commit(lambda _: commands, claiming)


def _job(meta: BlobMeta, stream_id: int, choose: _Choice) -> Job | None:
    try:
        return choose(arrangement_of(meta, stream_id))
    except DestroyedError:
        return None
