"""One simulated process: its clock, and its unreliable way to the storage that all share."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from index.format.streams import CODECS
from persist import StorageError, Store
from persist.blob.backend import Backend, Span
from persist.blob.memory import MemoryBlob
from persist.engine import Engine
from persist.limits import Limits
from persist.log.objects import ENTRIES
from persist.runtime import Runtime, gather
from persist.view import View
from tools.simulation.ledger import Joined, Ledger, Text
from tools.simulation.scheduler import Baton, Condition, Scheduler

_T = TypeVar("_T")

MILLISECOND = 1000
_EPOCH = 1_800_000_000 * 10**6
_SKEWS = (0, 0, 0, 30 * MILLISECOND, -30 * MILLISECOND, 3600 * 10**6, -3600 * 10**6)

# Values so small that a run of a few dozen commits passes every limit. Each run picks its own.
_LIMITS = {
    "block_bytes": (128, 4000),
    "inline_bytes": (0, 100, 200),
    "part_bytes": (300, 4000),
    "buffer_bytes": (700, 4000),
    "whole_bytes": (200, 4000),
    "unsealed_batches": (2, 3, 5),
    "spill_bytes": (200, 4000),
    "level_bytes": (32, 256),
    "large_bytes": (1, 120, 4000),
    "snapshot_every": (1, 2, 5, 16),
    "closing_tail": (2,),
    "round_slots": (2, 64),
    "near_entries": (1, 8),
    "kept_states": (1, 16),
    "remembered_writers": (1, 2, 64),
}


class Crashed(BaseException):
    """The process is dead. Whatever it tries while its stack unwinds raises this again."""


@dataclass(frozen=True)
class Weather:
    """The chance of each mishap, for each call to the storage."""

    stall: float = 0
    failure: float = 0
    crash: float = 0


class World:
    """What the processes of one run share."""

    def __init__(self, seed: int, trace: Callable[[str], object] | None) -> None:
        self.random = random.Random(seed)
        self.scheduler = Scheduler(trace)
        self.storage = MemoryBlob()
        self.ledger = Ledger(self.scheduler, self.storage)
        self.weather = Weather()
        self.limits = Limits(**{name: self.random.choice(some) for name, some in _LIMITS.items()})
        self.skews: Sequence[int] = _SKEWS
        # An outage begins as one of these threads next writes to the log, which leaves it in doubt.
        self.unlucky: set[Baton] = set()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def long_time(self) -> int:
        """Return long enough for others to commit, compact and collect."""
        return self.random.randrange(10 * MILLISECOND, 150 * MILLISECOND)

    def create(self, key: str, data: bytes) -> bool:
        if created := self.storage.put_if_absent(key, data):
            self.ledger.created(key, data)
        return created


class Clock(Runtime):
    """A clock that is wrong by up to an hour, and now and then jumps."""

    def __init__(self, world: World) -> None:
        super().__init__(world.limits)
        self._world = world
        self._skew = world.random.choice(world.skews)

    def now(self) -> int:
        if self._world.chance(0.01):
            self._skew = self._world.random.choice(self._world.skews)
        return _EPOCH + self._world.scheduler.now + self._skew

    def sleep(self, seconds: float) -> None:
        self._world.scheduler.sleep(seconds)

    def token(self) -> bytes:
        return self._world.random.randbytes(8)


class Process(Backend):
    """A `Blob` at whose every call any other thread may run, and anything may go wrong."""

    def __init__(self, world: World, read_only: bool = False) -> None:
        self.concurrency = world.random.choice((1, 1, 3))
        self.dead = False
        self._outage_ends = 0
        self._world, self._read_only = world, read_only
        self._store: Store | None = None

    def __str__(self) -> str:
        return "the simulated storage"

    def store(self) -> Store:
        """Return the handle that this process's threads share, opening it on first use."""
        if self._store is None:
            world = self._world
            engine = Engine(
                self,
                read_only=self._read_only,
                codecs=[Text(), Joined(), *CODECS.values()],
                cache_bytes=world.random.choice((0, 1 << 20)),
                runtime=Clock(world),
            )
            committer = engine._committer
            committer._turn = committer._lock = Condition(world.scheduler)  # type: ignore[assignment]
            self._store = self._store or Store(View(engine))
            # The log is read at once, looked at without confirming, or left for the first step.
            world.random.choice((engine.refresh, engine.first_look, engine.guess))()
        return self._store

    def get(self, key: str, start: int = 0, stop: int | None = None) -> bytes | None:
        return self._call(f"get {key}", lambda: self._world.storage.get(key, start, stop))

    def get_many(self, spans: Sequence[Span], check: Callable[[], None]) -> Sequence[bytes | None]:
        """Read in an order that the seed chooses, where a real wave would use threads."""
        check()
        return gather(lambda span: self.get(*span), spans, self.concurrency)

    def put_if_absent(self, key: str, data: bytes) -> bool:
        return self._write(f"put {key}", lambda: self._world.create(key, data))

    def compare_and_swap(self, key: str, expected: bytes, data: bytes) -> bool:
        swap = self._world.storage.compare_and_swap
        return self._write(f"swap {key}", lambda: swap(key, expected, data))

    def list(self, prefix: str = "", after: str = "") -> Iterator[tuple[str, int]]:
        """List in two pages, between which the storage may change, and in no order."""

        def page(past: str) -> Sequence[tuple[str, int]]:
            listing = self._world.storage.list
            return self._call(f"list {prefix}", lambda: sorted(listing(prefix, past)))

        found = [*page(after)]
        if found and self._world.chance(0.3):
            del found[self._world.random.randrange(len(found)) + 1 :]
            found += page(found[-1][0])
        self._world.random.shuffle(found)
        return iter(found)

    def delete(self, keys: Sequence[str]) -> dict[str, str]:
        """Delete in two goes and in no order, and fail for single keys."""
        world = self._world
        failed = {key: "injected" for key in keys if world.chance(world.weather.failure)}
        doomed = [key for key in keys if key not in failed]
        world.random.shuffle(doomed)
        for half in filter(None, (doomed[::2], doomed[1::2])):
            self._write(f"delete {half}", lambda half=half: world.storage.delete(half))  # type: ignore[misc]
        return failed

    def _write(self, what: str, effect: Callable[[], _T]) -> _T:
        world = self._world
        world.ledger.require(not self._read_only, f"a reader tried to {what}")
        if world.chance(3 * world.weather.stall):  # Writes are where a stall does most harm.
            world.scheduler.pause(world.long_time())
        outage = world.scheduler.current in world.unlucky and what.startswith(f"put {ENTRIES}")
        if not (outage or world.chance(3 * world.weather.failure)):
            return self._call(what, effect)
        if world.chance(0.5):
            self._call(f"{what}, and its reply is lost", effect)
        else:
            delay = world.long_time() // world.random.choice((1, 20))
            self._call(f"{what} is delayed", lambda: world.scheduler.later(delay, effect))
        if outage:
            world.unlucky.remove(world.scheduler.current)
            self._outage_ends = world.scheduler.now + world.long_time()
        if outage or world.chance(0.5):
            raise StorageError(f"injected: {what} timed out")
        try:
            return self._call(f"{what} again", effect)  # As an S3 client does, unseen.
        except StorageError as error:
            raise StorageError(str(error), unapplied=False) from error

    def _call(self, what: str, effect: Callable[[], _T]) -> _T:
        world = self._world
        stalls = world.chance(world.weather.stall)
        world.scheduler.pause(world.long_time() if stalls else world.random.randrange(MILLISECOND))
        self._survive(what)
        if world.scheduler.now < self._outage_ends or world.chance(world.weather.failure):
            world.scheduler.note(f"{what} is refused")
            raise StorageError(f"injected: {what} was refused", unapplied=True)
        result = effect()
        world.scheduler.note(f"{what}: {len(result) if isinstance(result, bytes) else result}")
        # A slow reply matters to threads that share a handle: its news may be old when it comes.
        if world.chance(world.weather.stall / 2):
            world.scheduler.pause(world.long_time())
        self._survive(what)
        return result

    def _survive(self, what: str) -> None:
        if self.dead or self._world.chance(self._world.weather.crash):
            self._world.scheduler.note(f"crashes at {what}")
            self.dead = True
            raise Crashed
