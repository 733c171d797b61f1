"""Counting, forbidding or cancelling the reads that one piece of work sends to storage."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Self


class NotCachedError(Exception):
    """Work that may not touch storage needs something that is not in the cache."""


class Traffic:
    """The reads of parts made in a `with` block, by this thread and by tasks given its context.

    With `allowed=False`, any such read raises `NotCachedError` instead. `check` ends the work by
    raising. It is called before each request, on any thread, and every few hundredths of a second
    during a wait for remote storage.
    """

    __slots__ = ("_allowed", "_token", "check", "sizes")

    def __init__(self, allowed: bool = True, check: Callable[[], None] | None = None) -> None:
        self._allowed, self.check = allowed, check
        self.sizes: list[int] = []  # The bytes of each reply.

    def check_allowed(self) -> None:
        if not self._allowed:
            raise NotCachedError

    def __enter__(self) -> Self:
        self._token = TRAFFIC.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        TRAFFIC.reset(self._token)


TRAFFIC: ContextVar[Traffic | None] = ContextVar("traffic", default=None)
