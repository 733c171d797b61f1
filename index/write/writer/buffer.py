"""A bounded buffer of rows, a thread that commits them, and another for upkeep."""

import sys
import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from index.errors import InputError
from index.notes import each_note_once
from index.query.live import LiveTable
from index.write.commit import Outcome, Upkeep
from index.write.staging import OnConflict
from index.write.writer.group import CommitGroup
from index.write.writer.pending import Pending, RowFuture, copied
from persist import RejectedError
from persist.bulk import reset_on_fork

_MAX_BYTES = 64 << 20
# An event loop must not wait, so its rows may overfill the buffer by this much.
_LOOP_ROWS, _LOOP_BYTES = 100_000, 256 << 20
# Callers whose rows shared a commit send their next rows at almost the same time. To catch them
# all, a commit waits for a lull: a pause of a tenth of the last commit's duration, kept within
# these bounds in seconds.
_LEAST_LULL, _MOST_LULL = 0.001, 0.01
_MOST_UPKEEP_BEHIND = 32  # Commits wait for upkeep that falls further behind than this.


class Buffer:
    """The working half of a `Writer`, which describes the public methods."""

    def __init__(
        self,
        live: LiveTable,
        max_delay: float,
        max_rows: int,
        on_conflict: OnConflict,
        upkeep: Upkeep,
    ) -> None:
        self._do_upkeep = upkeep
        self._on_conflict = on_conflict
        self._live, self._max_delay, self._max_rows = live, max_delay, max_rows
        self._closed, self._lull = False, _MOST_LULL
        self._notes: set[str] = set()  # Those written so far, which later commits do not repeat.
        self.after_fork()
        reset_on_fork(self)

    def after_fork(self) -> None:
        # Code takes this lock, and not the condition, since a signal can interrupt
        # `Condition.__enter__` after it has acquired the lock, which would then never be released.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._waiting: list[Pending] = []
        self._bytes = 0
        self._first_came = self._last_came = 0.0
        # Counts of rows: those that have been taken from the buffer, those that have their outcome,
        # and those that a `flush` is waiting for.
        self._taken = self._finished = self._flushing = 0
        self._thread: threading.Thread | None = None  # It runs only while rows wait.
        self._upkeeper = ThreadPoolExecutor(1, "bitstrata-upkeep")
        self._upkeep: deque[Future[None]] = deque()

    def add(self, row: object) -> RowFuture:
        future = RowFuture()
        self._check_open()
        try:
            fields, size = copied(row)
        except InputError as error:
            future.set_exception(error)
            return future
        with self._lock:
            while self._is_full() and not self._closed and self._may_wait():
                self._changed.wait()
            self._check_open()
            # The thread comes first, so that no row is in the buffer if it cannot be started.
            if self._thread is None:
                thread = threading.Thread(target=self._run, name="bitstrata-writer", daemon=False)
                thread.start()
                self._thread = thread
            self._last_came = time.monotonic()
            if not self._waiting:
                self._first_came = self._last_came
            self._waiting.append(Pending(fields, future))
            self._bytes += size
            if self._is_full():
                self._changed.notify_all()
        return future

    def flush(self) -> None:
        with self._lock:
            if threading.current_thread() is self._thread:
                raise RejectedError("a future's callback cannot flush or close its own writer")
            self._flushing = wanted = self._taken + len(self._waiting)
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._finished >= wanted)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self.flush()
        self._upkeeper.shutdown()

    def _check_open(self) -> None:
        if self._closed:
            raise RejectedError(f"the writer of {self._live.latest.name!r} is closed")

    def _is_full(self, more_rows: int = 0, more_bytes: int = 0) -> bool:
        rows, size = len(self._waiting) - more_rows, self._bytes - more_bytes
        return rows >= self._max_rows or size >= _MAX_BYTES

    def _may_wait(self) -> bool:
        if threading.current_thread() is self._thread:  # A callback would be waiting for itself.
            return False
        return not _is_on_event_loop() or self._is_full(_LOOP_ROWS, _LOOP_BYTES)

    def _run(self) -> None:
        while rows := self._next_batch():
            began = time.monotonic()
            with each_note_once(self._notes):
                CommitGroup(self._live, rows, self._on_conflict, self._keep_up).write()
            self._lull = min(max((time.monotonic() - began) / 10, _LEAST_LULL), _MOST_LULL)
            with self._lock:
                self._finished += len(rows)
                self._changed.notify_all()

    def _next_batch(self) -> list[Pending]:
        """Wait until a commit is due, and empty the buffer. With no rows, the thread ends."""
        with self._lock:
            if self._thread is not threading.current_thread():  # Ctrl-C came as it was started.
                return []
            while self._waiting and not self._is_full() and self._flushing <= self._taken:
                due = min(self._first_came + self._max_delay, self._last_came + self._lull)
                if (left := due - time.monotonic()) <= 0:
                    break
                self._changed.wait(left)
            rows, self._waiting, self._bytes = self._waiting, [], 0
            self._taken += len(rows)
            if not rows:
                self._thread = None
            self._changed.notify_all()
            return rows

    def _keep_up(self, outcome: Outcome) -> None:
        """Run a commit's upkeep on another thread, so that the next commits need not wait."""

        def work() -> None:
            self._do_upkeep(outcome.version.at(self._live.handle.last_seen()), outcome.edit)

        try:
            self._upkeep.append(self._upkeeper.submit(work))
        except RuntimeError:  # The interpreter is shutting down, and starts no more threads.
            self._do_upkeep(outcome.version, outcome.edit)
        if len(self._upkeep) > _MOST_UPKEEP_BEHIND:
            self._upkeep.popleft().exception()


def _is_on_event_loop() -> bool:
    asyncio = sys.modules.get("asyncio")  # Importing it is slow, and without it there is no loop.
    try:
        return asyncio is not None and asyncio.get_running_loop() is not None
    except RuntimeError:
        return False
