"""What one running query carries: its budget, its deadline, and the count of what it has done."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real

from index.deadline import CHECK
from index.errors import QueryError
from index.filters import ComparePaths, Condition, Path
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
        self.pulled = self.seeks = self.rows_checked = self.stripes_checked = 0
        self.used: dict[Condition | ComparePaths, list[str]] | None = None  # Kept for `explain`.
        self.open_paths: set[Path] = set()  # Those in JSON text that it names, beside its filter.
        self.notes: list[str] = []
        self.traffic = Traffic()
        self.abandoned = False  # Set from another thread, to end a run on an outdated version.

    def again(self, budgeted: bool = True) -> "Context":
        """Return a context for another run, which shares this one's deadline and its traffic."""
        other = Context(self._timeout, self.budget if budgeted else None)
        other._deadline, other.traffic = self._deadline, self.traffic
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

    @contextmanager
    def running(self) -> Iterator[None]:
        """Count the reads made in the block, and let the deadline end its waits and long loops."""
        token = CHECK.set(self.check if self.is_timed else None)
        self.traffic.check = self.check
        try:
            with self.traffic:
                yield
        finally:
            CHECK.reset(token)

    def served(self, condition: Condition | ComparePaths, way: str) -> None:
        if self.used is not None and way not in (ways := self.used.setdefault(condition, [])):
            ways.append(way)

    def metrics(self) -> PageMetrics:
        sizes = self.traffic.sizes
        return PageMetrics(self.pulled, self.seeks, self.rows_checked, len(sizes), sum(sizes))
