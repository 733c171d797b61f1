"""What one running query carries: its budget, its deadline, and the count of what it has done."""

import time
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from index.errors import QueryError
from index.filters import Leaf
from index.scan import ScanCancelledError
from persist.bulk import Traffic


@dataclass(frozen=True, slots=True)
class PageMetrics:
    """What a page cost. Requests and bytes are those for data that was not in the cache."""

    buckets_evaluated: int
    seeks: int
    rows_checked: int
    requests: int
    bytes_read: int

    def __str__(self) -> str:
        return (
            f"run: {self.buckets_evaluated:,} buckets, {self.rows_checked:,} rows checked, "
            f"{self.requests:,} requests, {self.bytes_read:,} bytes"
        )


def check_timeout(timeout: object) -> float | None:
    if timeout is None:
        return None
    if isinstance(timeout, bool) or not isinstance(timeout, Real) or not float(timeout) >= 0:
        raise QueryError(f"timeout must be None or seconds, zero or more, not {timeout!r}")
    return float(timeout)


class Context:
    """One run of one query. Its threads share it without a lock, so its counts may fall short."""

    def __init__(self, timeout: float | None = None, budget: int | None = None) -> None:
        self._timeout = timeout = None if timeout is None else check_timeout(timeout)
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self.is_timed = timeout is not None
        self.strict = True  # If false, the caller asks `must_pause`, and stops where it can.
        self.budget, self.budgeted = budget, budget is not None
        self.allowance = budget  # What is left of it for indexes.
        # Work that buckets share. A key may hold a condition's `id`, as the plan keeps it alive.
        self.memo: dict[Hashable, Any] = {}
        self.pulled = self.seeks = self.rows_checked = self.blocks_checked = 0
        self.lane_bytes = 0  # The decoded size of the lanes that it has read.
        self.used: dict[Leaf, list[str]] | None = None  # Filled in for `explain`.
        self.traffic = Traffic()
        self.abandoned = False  # Set from another thread, to end a run on an outdated version.

    def again(self) -> "Context":
        """Return a context for another run, which shares this one's deadline and its traffic."""
        other = Context(self._timeout, self.budget)
        other._deadline, other.traffic = self._deadline, self.traffic
        other.used = None if self.used is None else {}
        return other

    def _is_late(self) -> bool:
        return self._deadline is not None and time.monotonic() >= self._deadline

    def must_pause(self) -> bool:
        """Say whether a page has run out of time, and should return what it has."""
        return not self.strict and self._is_late()

    def check(self) -> None:
        """Raise `ScanCancelledError` if the time is up, or the answer is no longer wanted."""
        if self.abandoned:
            raise ScanCancelledError("a newer version has been committed")
        if self._deadline is not None and self.strict and self._is_late():
            raise ScanCancelledError(
                f"the query took longer than its timeout of {self._timeout:g} s"
            )

    def afford(self, pieces: int) -> bool:
        """Pay for reading some pieces of an index, unless the budget has too little left."""
        if self.allowance is not None and pieces > self.allowance:
            return False
        self.count(pieces)
        return True

    def count(self, pieces: int) -> None:
        self.pulled += pieces
        if self.allowance is not None:
            self.allowance -= pieces

    def served(self, leaf: Leaf, way: str) -> None:
        if self.used is not None and way not in (ways := self.used.setdefault(leaf, [])):
            ways.append(way)

    def metrics(self) -> PageMetrics:
        sizes = self.traffic.sizes
        return PageMetrics(self.pulled, self.seeks, self.rows_checked, len(sizes), sum(sizes))
