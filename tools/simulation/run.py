"""One run: small limits, a cast of processes, and the audit when they have all finished."""

import logging
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any
from unittest.mock import patch

from persist import CommitUnknownError, StorageError, Store
from persist.log.objects import HEAD, snapshot_key
from persist.state.meta import parts_of
from tools.simulation import maps as m
from tools.simulation import reading as r
from tools.simulation import writing as w
from tools.simulation.process import MILLISECOND, Crashed, Process, Weather, World
from tools.simulation.scheduler import Baton
from tools.simulation.table_model import counted_upkeep
from tools.simulation.tables import Tables
from tools.simulation.watchers import Watchers
from tools.simulation.writers import simulated_writers

Step = Callable[[World, Store], None]
Roles = dict[str, Sequence[Step]]

_WRITER = (
    *(w.write, w.write, w.write, w.transact, w.transact, w.advance, w.prune, w.prune),
    *(m.put, m.update, m.transact, m.transact),
)
_READER = (r.read_latest, r.read_latest, r.read_past, r.read_pin, r.read_by_time, r.listen, m.get)
_KEEPER = (w.pin, w.pin, w.pin, w.unpin, w.compact, w.compact, r.back_up, r.verify, w.destroy)
_COLLECTOR = (w.collect, w.collect, w.collect, w.compact)
_ROLES: Roles = {"writer": _WRITER, "reader": _READER, "keeper": _KEEPER, "collector": _COLLECTOR}
_STEPS = 6
_BEAT = 20 * MILLISECOND


@dataclass(frozen=True)
class Outcome:
    """`seen` counts the paths taken. `fingerprint` is equal for runs that stored the same bytes."""

    seed: int
    tables: bool
    failure: str | None
    seen: Counter[str]
    fingerprint: int

    def __str__(self) -> str:
        verdict = f"failed. {self.failure}" if self.failure else "passed"
        options = f"--seed {self.seed}" + " --tables" * self.tables
        return f"seed {self.seed} {verdict}\nReplay: python -m tools.simulation {options}"


def simulate(
    seed: int, trace: Callable[[str], object] | None = None, tables: bool = False
) -> Outcome:
    """Run one seed. It patches `persist` meanwhile, so a process can run only one at a time."""
    world = World(seed, trace)
    scheduler, choose = world.scheduler, world.random.choice
    begin, roles, audit = _table_play(world) if tables else (w.register, _ROLES, _audit)
    with _patched(world):
        scheduler.attempt(lambda: begin(world, Process(world).store()))
        world.weather = Weather(
            stall=choose((0.005, 0.02, 0.05)),
            failure=choose((0, 0.01, 0.04)),
            crash=choose((0, 0.001, 0.004)),
        )
        extras = [choose(list(roles)) for _ in range(2)]
        for number, role in enumerate(["writer", *roles, *extras]):
            _start(world, f"{role}{number}", role, roles)
        scheduler.join()
        world.weather = Weather()
        scheduler.attempt(lambda: audit(world, Process(world).store()))
    stored = [(key, world.storage.get(key)) for key, _ in sorted(world.storage.list())]
    fingerprint = zlib.crc32(repr((scheduler.now, stored)).encode())
    return Outcome(seed, tables, scheduler.failure, +world.ledger.seen, fingerprint)


def _table_play(world: World) -> tuple[Step, Roles, Step]:
    """Return the first step, the roles and the last step of a run with a table."""
    table = Tables(world)
    watch = Watchers(world)

    def begin(world: World, store: Store) -> None:
        table.create(world, store)
        watch.create(world, store)

    def audit(world: World, store: Store) -> None:
        watch.audit(world, store)
        table.audit(world, store)

    roles: Roles = {
        "writer": (*[table.load] * 4, table.add_rows, table.delete, table.update),
        "reader": (table.query,),
        "alterer": (table.index, table.index, table.alter, table.alter, table.restore),
        "collector": (w.collect, table.purge, table.purge),
        "watcher": (watch.consume, watch.detect),
    }
    return begin, roles, audit


def _start(world: World, name: str, role: str, roles: Roles) -> None:
    """Start a process. Some have further threads, which share its handle and its fate."""
    read_only = role == "reader"
    current = [Process(world, read_only)]

    def live(steps: Sequence[Step], count: int) -> None:
        for _ in range(count):
            # Threads of one process begin their steps together, or they would seldom meet.
            scheduler = world.scheduler
            scheduler.pause(world.random.randrange(_BEAT) if alone else -scheduler.now % _BEAT)
            process, closes = current[0], world.chance(0.1)
            _take_step(world, process, world.random.choice(steps))
            if process is current[0] and (process.dead or closes):
                current[0] = Process(world, read_only)
                if alone:
                    _take_step(world, process, lambda _, store: store.close())

    alone = read_only or world.chance(0.8)
    world.scheduler.spawn(Baton(name), partial(live, roles[role], _STEPS))
    for suffix in "" if alone else "abc":
        steps = world.random.choice((*[roles["writer"]] * 3, *roles.values()))
        world.scheduler.spawn(Baton(name + suffix), partial(live, steps, _STEPS // 2))


def _take_step(world: World, process: Process, step: Step) -> None:
    ledger = world.ledger
    world.scheduler.note(f"begins {step.__name__}")
    try:
        step(world, process.store())
    except Crashed:
        ledger.seen["crash"] += 1
    except StorageError as error:
        ledger.require("injected" in str(error), f"the storage did not fail, yet: {error}")
        ledger.seen[type(error).__name__] += 1
    except CommitUnknownError as error:
        ledger.require(process.dead or "forgotten" in str(error), f"wrong: {error}")
        ledger.seen["CommitUnknownError"] += 1


def _audit(world: World, store: Store) -> None:
    """With the faults over: all that is retained reads right, and `gc` leaves nothing else."""
    ledger = world.ledger
    r.verify(world, store)
    r.check_version(world, store, ledger.end)
    for seqno in sorted({ledger.latest.floor, *ledger.latest.pins.values()}):
        r.check_version(world, store.at(seqno), seqno)
    store.gc(timedelta(0))
    states = [store.meta, *(store.at(name).meta for name in ledger.latest.pins)]
    needed = {HEAD, *(snapshot_key(meta.seqno) for meta in states if meta.seqno)}
    needed |= {part.key for meta in states for part in parts_of(meta) if part.inline is None}
    stored = {key for key, _ in world.storage.list()}
    ledger.require(stored == needed, f"gc left {stored - needed}, and took {needed - stored}")


class _Pool:
    """Runs a parallel request at once, or leaves it for the thread that asks for its result."""

    def __init__(self, world: World) -> None:
        self._world = world

    def submit(self, call: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        if self._world.chance(0.5):
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)
        return future


@contextmanager
def _patched(world: World) -> Iterator[None]:
    def watch(record: logging.LogRecord) -> bool:
        """Upkeep fails quietly, which must not hide a failure that no fault explains."""
        if record.module == "committing":  # A writer's failed rows are checked by their futures.
            return False
        for error in record.args or ():
            if isinstance(error, Exception) and record.levelno >= logging.WARNING:
                excused = isinstance(error, StorageError | CommitUnknownError)
                world.ledger.require(excused, record.getMessage())
        return False

    with (
        patch("persist.runtime._pool", _Pool(world)),
        patch.object(logging.getLogger("persist"), "filters", [watch]),
        patch.object(logging.getLogger("index"), "filters", [watch]),
        simulated_writers(world),
        counted_upkeep(world.ledger.seen),
    ):
        yield
