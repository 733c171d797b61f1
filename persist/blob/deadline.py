"""How long to wait for storage that fails or hangs, and how to stop waiting."""

import contextvars
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

from persist.errors import StorageError
from persist.forking import reset_on_fork

T = TypeVar("T")

DEFAULT_TIMEOUT = 60.0
TIMEOUT_VARIABLE = "BITSTRATA_STORAGE_TIMEOUT"
_LONGEST_TIMEOUT = 86_400.0


def choose_timeout(timeout: float | None) -> float:
    """Return the caller's timeout in seconds, or else the environment's, or else the default."""
    name = "timeout" if timeout is not None else TIMEOUT_VARIABLE
    given = timeout if timeout is not None else os.environ.get(name) or DEFAULT_TIMEOUT
    try:
        seconds = math.nan if isinstance(given, bool) else float(given)
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if not 0 < seconds <= _LONGEST_TIMEOUT:
        raise StorageError(
            f"{name} must be a number of seconds above 0 and at most {_LONGEST_TIMEOUT:.0f}, "
            f"not {given!r}"
        )
    return seconds


@dataclass
class _Shared:
    ends: float | None  # None once the block is over, for background work that outlives it.


_shared = contextvars.ContextVar[_Shared | None]("persist deadline", default=None)


def deadline_in(timeout: float) -> float:
    """Return when a call that starts now must end, on the clock of `time.monotonic`."""
    shared = _shared.get()
    inherited = shared.ends if shared else None
    return min(time.monotonic() + timeout, math.inf if inherited is None else inherited)


@contextmanager
def shared_deadline(timeout: float) -> Iterator[None]:
    """Give all calls in the block one deadline, `timeout` seconds from now."""
    ends, shared = deadline_in(timeout), _Shared(None)
    token = _shared.set(shared)
    try:
        shared.ends = ends  # Set inside `try`, so that Ctrl-C cannot leave it on the thread.
        yield
    finally:
        shared.ends = None
        _shared.reset(token)


class AbandonedError(Exception):
    """An attempt was still running at its deadline. It may yet take effect."""


_Inbox = SimpleQueue[tuple[Callable[[], None], Callable[[], None]]]


class _Workers:
    """Threads that run one attempt after another, and never end.

    Prevents this race: 1. A request's thread hands over its result, and exits. 2. The caller forks
    while OpenSSL cleans up after that thread, under a global lock. 3. The child's first request
    waits for that lock for ever.
    """

    def __init__(self) -> None:
        self.after_fork()
        reset_on_fork(self)

    def after_fork(self) -> None:
        self._idle: list[_Inbox] = []

    def start(self, work: Callable[[], None], then: Callable[[], None]) -> None:
        """Call `work` on another thread, and `then` once that thread is free again."""
        try:
            self._free().put((work, then))
        except RuntimeError:  # No thread can start, as when the interpreter is shutting down.
            work()
            then()

    def _free(self) -> _Inbox:
        if sys.is_finalizing():
            raise RuntimeError("the interpreter has stopped its threads")
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            # A daemon thread, because one that hangs must not keep the process from exiting.
            threading.Thread(None, self._serve, "persist-request", (inbox,), daemon=True).start()
        return inbox

    def _serve(self, inbox: _Inbox) -> None:
        while True:
            work, then = inbox.get()
            work()
            del work  # An idle thread must not keep a request's data in memory.
            self._idle.append(inbox)
            then()


workers = _Workers()


class Attempt:
    """One try at a request, run on another thread so that the caller can stop waiting.

    Socket time-outs cannot keep a deadline: they do not cover name look-ups or fetching
    credentials, and a caller's client has its own time-outs and retries.
    """

    def __init__(self, deadline: float, timeout: float) -> None:
        # Even past the deadline an attempt gets a moment. A writer whose reply was lost can then
        # still learn that its commit landed, and a healthy server is never refused.
        self._ends = max(deadline, time.monotonic() + min(1.0, timeout / 10))
        self._extension = timeout / 2

    def made_progress(self) -> None:
        """Extend the wait, so that a large transfer is not cut off while it is moving."""
        self._ends = max(self._ends, time.monotonic() + self._extension)

    def run(self, request: Callable[[], T]) -> T:
        """Return or raise what `request` does, or raise `AbandonedError` at the deadline."""
        results: list[T] = []
        errors: list[BaseException] = []
        running = threading.Lock()
        running.acquire()

        def work() -> None:
            try:
                results.append(request())
            except BaseException as error:
                errors.append(error)

        workers.start(partial(contextvars.copy_context().run, work), running.release)
        while not running.acquire(timeout=max(self._ends - time.monotonic(), 0)):
            if time.monotonic() >= self._ends:
                raise AbandonedError
        if errors:
            raise errors.pop()
        return results.pop()
