"""A `Blob` that records its calls, and fails, stalls or delays them on request."""

import random
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

from persist.blob import Backend, Location, open_blob
from persist.errors import StorageError

T = TypeVar("T")
Op: TypeAlias = Literal["get", "put", "swap", "list", "delete"]
When: TypeAlias = Literal["before", "after"]
_OPS = ("get", "put", "swap", "list", "delete")


@dataclass(eq=False)
class BlobCall:
    """One call. `keys` holds its key, a listing's prefix, or every key of a delete."""

    op: Op
    keys: tuple[str, ...]
    effect: Callable[[], Any] = field(repr=False)
    data: bytes | None = field(default=None, repr=False)
    result: Any = field(default=None, repr=False)

    @property
    def key(self) -> str:
        """The first of `keys`, or empty if there is none."""
        return self.keys[0] if self.keys else ""

    def matches(self, op: Op | None, prefix: str) -> bool:
        """Say whether this call has a given name and a key with a given prefix.

        Args:
            op: The name of the calls to match, or None for all.
            prefix: What their key must start with.
        """
        return op in (None, self.op) and any(key.startswith(prefix) for key in self.keys or ("",))

    def land(self) -> Any:
        """Return the call's result, after carrying it out on the inner storage."""
        self.result = self.effect()
        return self.result


Hook: TypeAlias = Callable[[BlobCall], object]


@dataclass(eq=False)
class _Rule:
    when: When
    hook: Hook
    op: Op | None
    prefix: str
    skip: int
    times: int | None


class FaultyBlob(Backend):
    """Wraps a storage, records its calls, and fails those that you choose.

    Give each actor of a test its own, over one inner storage. Calls are named `get`, `put`, `swap`,
    `list` and `delete`, and chosen by name (None for all) and key prefix. A hook runs in the
    caller's thread with no lock held, so it may raise, block, or use the storage itself. The three
    chances below are attributes, which may be changed at any time.

    Args:
        inner: The location or `Blob` to wrap.
        seed: One seed gives the same faults for the same order of calls.
        fail_before: The chance that a call fails before its effect.
        fail_after: The chance that a call fails after its effect.
        hold: The chance that a write fails and joins `held`.
        concurrency: How many requests a store may send at once. With 1, their order is fixed.
        record: Whether to list each call in `calls`.
    """

    def __init__(
        self,
        inner: Location = "memory://",
        *,
        seed: int = 0,
        fail_before: float = 0.0,
        fail_after: float = 0.0,
        hold: float = 0.0,
        concurrency: int = 1,
        record: bool = True,
    ) -> None:
        self.inner = open_blob(inner)
        self.concurrency, self.timeout = concurrency, self.inner.timeout
        self.fail_before, self.fail_after, self.hold = fail_before, fail_after, hold
        self.calls: list[BlobCall] = []
        self.held: list[BlobCall] = []
        self._record = record
        self._random = random.Random(seed)
        self._rules: list[_Rule] = []
        self._lock = threading.Lock()

    def __str__(self) -> str:
        return str(self.inner)

    def count(self, op: Op | None = None, prefix: str = "") -> int:
        """Return how many recorded calls match. `calls.clear()` starts again from zero.

        Args:
            op: The name of the calls to match, or None for all.
            prefix: What their key must start with.
        """
        _check(op)
        return sum(call.matches(op, prefix) for call in self.calls)

    def on(
        self,
        when: When,
        op: Op | None,
        prefix: str,
        hook: Hook,
        *,
        skip: int = 0,
        times: int | None = 1,
    ) -> None:
        """Run a function at matching calls.

        Args:
            when: `before` or `after` the call takes effect.
            op: The name of the calls to match, or None for all.
            prefix: What their key must start with.
            hook: Called with the `BlobCall`. After the call it finds the outcome in `call.result`,
                and may replace it.
            skip: How many matching calls to let pass first.
            times: How many calls to affect, or None for all.

        Raises:
            ValueError: `when` or `op` is unknown.
        """
        _check(op)
        if when not in ("before", "after"):
            raise ValueError(f"when must be 'before' or 'after', not {when!r}")
        with self._lock:
            self._rules.append(_Rule(when, hook, op, prefix, skip, times))

    def fail(
        self, when: When, op: Op | None, prefix: str = "", *, skip: int = 0, times: int | None = 1
    ) -> None:
        """Raise `StorageError` from matching calls. It is `unapplied` if raised before.

        Args:
            when: `before` or `after` the call takes effect.
            op: The name of the calls to match, or None for all.
            prefix: What their key must start with.
            skip: How many matching calls to let pass first.
            times: How many calls to affect, or None for all.
        """
        hook = _refuse if when == "before" else _lose_reply
        self.on(when, op, prefix, hook, skip=skip, times=times)

    def delay(self, op: Op, prefix: str = "", *, skip: int = 0, times: int | None = 1) -> None:
        """Make matching calls time out with no effect yet, and keep them in `held`.

        Args:
            op: The name of the calls to match.
            prefix: What their key must start with.
            skip: How many matching calls to let pass first.
            times: How many calls to affect, or None for all.
        """
        self.on("before", op, prefix, self._hold_back, skip=skip, times=times)

    def land_held(self) -> Sequence[Any]:
        """Let the held calls reach the storage, oldest first.

        Returns:
            Their results.
        """
        with self._lock:
            held, self.held = self.held, []
        return [call.land() for call in held]

    def heal(self) -> None:
        """Drop every hook, and stop the random faults."""
        with self._lock:
            self._rules.clear()
            self.fail_before = self.fail_after = self.hold = 0.0

    def probe(self) -> None:
        self.inner.probe()

    def keeps_deleted(self) -> bool:
        return self.inner.keeps_deleted()

    def get(self, key: str, start: int = 0, stop: int | None = None) -> bytes | None:
        return self._run("get", (key,), lambda: self.inner.get(key, start, stop))

    def put_if_absent(self, key: str, data: bytes) -> bool:
        return self._run("put", (key,), lambda: self.inner.put_if_absent(key, data), data)

    def compare_and_swap(self, key: str, expected: bytes, data: bytes) -> bool:
        swap = self.inner.compare_and_swap
        return self._run("swap", (key,), lambda: swap(key, expected, data), data)

    def list(self, prefix: str = "", after: str = "") -> Iterator[tuple[str, int]]:
        return iter(self._run("list", (prefix,), lambda: tuple(self.inner.list(prefix, after))))

    def delete(self, keys: Sequence[str]) -> dict[str, str]:
        doomed = tuple(keys)
        return self._run("delete", doomed, lambda: self.inner.delete(doomed))

    def _run(
        self, op: Op, keys: tuple[str, ...], effect: Callable[[], T], data: bytes | None = None
    ) -> T:
        call = BlobCall(op, keys, effect, data)
        if self._record:
            self.calls.append(call)
        self._run_hooks("before", call)
        if self._happens(self.fail_before):
            _refuse(call)
        if op in ("put", "swap", "delete") and self._happens(self.hold):
            self._hold_back(call)
        call.land()
        self._run_hooks("after", call)
        if self._happens(self.fail_after):
            _lose_reply(call)
        result: T = call.result
        return result

    def _run_hooks(self, when: When, call: BlobCall) -> None:
        # A rule is spent only as its hook starts, so one that raises leaves the next for later.
        for rule in tuple(self._rules):
            if rule.when == when and call.matches(rule.op, rule.prefix) and self._spend(rule):
                rule.hook(call)

    def _spend(self, rule: _Rule) -> bool:
        with self._lock:
            if rule.skip:
                rule.skip -= 1
                return False
            if rule.times == 0:
                return False
            if rule.times is not None:
                rule.times -= 1
            return True

    def _happens(self, chance: float) -> bool:
        return chance > 0 and self._random.random() < chance

    def _hold_back(self, call: BlobCall) -> None:
        with self._lock:
            self.held.append(call)
        raise StorageError(f"injected fault: {call.op} {call.key} timed out")


def _refuse(call: BlobCall) -> None:
    raise StorageError(f"injected fault: {call.op} {call.key} was refused", unapplied=True)


def _lose_reply(call: BlobCall) -> None:
    raise StorageError(f"injected fault: the reply to {call.op} {call.key} was lost")


def _check(op: str | None) -> None:
    # A misspelt name would match nothing, and its test would pass without a fault.
    if op is not None and op not in _OPS:
        raise ValueError(f"op must be one of {', '.join(_OPS)} or None, not {op!r}")
