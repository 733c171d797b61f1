"""Making many calls to storage at once, so that together they take one round trip."""

import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

from persist.blob.deadline import workers
from persist.forking import reset_on_fork

_T = TypeVar("_T")
_R = TypeVar("_R")

Check = Callable[[], None]  # Raises if the work is no longer wanted.

_CHECK_SECONDS = 0.02
_WIDEST = 512


def widest() -> int:
    """Return how many requests the waves of a process may have under way."""
    # Each takes a socket. Bursts may take as many again, and the program needs files of its own.
    files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return min(_WIDEST, files // 3) if files > 0 else _WIDEST


class Quota:
    """Counts the threads or sockets in use, so that many waves take no more than one may."""

    def __init__(self) -> None:
        self.after_fork()
        reset_on_fork(self)

    def after_fork(self) -> None:
        self._lock, self._taken = threading.Lock(), 0

    def take(self, wanted: int, at_least: int = 0) -> int:
        """Return how many the caller may use now. It must give them back."""
        with self._lock:
            granted = min(wanted, max(widest() - self._taken, at_least))
            self._taken += granted
            return granted

    def give_back(self, count: int) -> None:
        with self._lock:
            self._taken -= count


_threads = Quota()


def wave(call: Callable[[_T], _R], items: Sequence[_T], width: int, check: Check) -> list[_R]:
    """Return `call` of each item, making up to `width` calls at once.

    The caller only waits, and calls `check` meanwhile. It leaves at the first error, without
    waiting for the calls that are under way, and then no more are begun.
    """
    waiting, results = deque(enumerate(items)), dict[int, _R]()
    ended = SimpleQueue[BaseException | None]()  # An item for each thread that has stopped.

    def work() -> None:
        error = None
        while True:
            try:
                at, item = waiting.popleft()
            except IndexError:
                break
            try:
                check()
                results[at] = call(item)
            except BaseException as failure:
                error = failure
                waiting.clear()
        _threads.give_back(1)
        ended.put(error)

    running = 0
    try:
        while waiting or running:
            # A wave always gets one thread, so that others which hang cannot stop it.
            while waiting and running < width and _threads.take(1, at_least=int(not running)):
                workers.start(partial(contextvars.copy_context().run, work), lambda: None)
                running += 1
            try:
                error = ended.get(timeout=_CHECK_SECONDS)
            except Empty:
                check()
                continue
            if error is not None:
                raise error
            running -= 1
    finally:
        waiting.clear()
    return [results[at] for at in range(len(items))]
