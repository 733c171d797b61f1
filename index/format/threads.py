"""Working ahead on other threads.

A thread pays only for calls that leave the interpreter's lock free for long: a request to remote
storage, or NumPy or zstd on a megabyte or more. With many short calls, handing the lock back and
forth costs more than a second core gains.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import TypeVar

from persist.bulk import Task

_T = TypeVar("_T")
_R = TypeVar("_R")

# More would mostly wait for the interpreter's lock, and each adds to a load's memory.
THREADS = min(4, os.cpu_count() or 1)
_REMOTE_THREADS = 8  # These mostly wait for replies.


def on_threads(
    function: Callable[[_T], _R], items: Iterable[_T], remote: bool = False
) -> Iterator[_R]:
    """Yield `function` of each item in order, working on the next few meanwhile."""
    rest = iter(items)
    first = list(islice(rest, 2))
    if len(first) < 2:
        yield from map(function, first)
        return
    pending: deque[Task[_R]] = deque()
    for item in chain(first, rest):
        pending.append(Task(partial(function, item)))
        if len(pending) > (_REMOTE_THREADS if remote else THREADS):
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def on_threads_if_remote(
    function: Callable[[_T], _R], items: Iterable[_T], remote: bool
) -> Iterator[_R]:
    """Like `map`, for work that gains from threads only while it waits for storage."""
    return on_threads(function, items, remote=True) if remote else map(function, items)
