"""Runs the real `Table.writer` under the scheduler, which stands in for its threads and clock."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from index.write.writer import buffer as buffering
from index.write.writer import group as committing
from index.write.writer.pending import Pending
from tools.simulation.process import Crashed, World
from tools.simulation.scheduler import Baton, Condition, Scheduler
from tools.simulation.table_model import Change, Contents, TableLedger


class _Thread(Baton):
    """Stands in for `threading.Thread`. As a baton, it is also the scheduler's current thread."""

    def __init__(
        self, scheduler: Scheduler, target: Callable[[], object], name: str, daemon: bool
    ) -> None:
        super().__init__(f"{scheduler.current.name}+")
        self.start = partial(scheduler.spawn, self, target)


class _Executor:
    """Stands in for a `ThreadPoolExecutor` with one thread."""

    def __init__(self, scheduler: Scheduler, *settings: object) -> None:
        self._scheduler, self._idle = scheduler, Condition(scheduler)
        self._calls: deque[tuple[Callable[[], object], Future[None]]] = deque()

    def submit(self, call: Callable[[], object]) -> Future[None]:
        future: Future[None] = Future()
        self._calls.append((call, future))
        if len(self._calls) == 1:
            self._scheduler.spawn(Baton(f"{self._scheduler.current.name}+"), self._work)
        return future

    def shutdown(self) -> None:
        self._idle.wait_for(lambda: not self._calls)

    def _work(self) -> None:
        while self._calls:
            with suppress(Crashed):
                self._calls[0][0]()
            self._calls.popleft()[1].set_result(None)
        self._idle.notify_all()


@contextmanager
def simulated_writers(world: World) -> Iterator[None]:
    """Give writers the scheduler's threads and time, and tell the ledger of each batch."""
    scheduler, ledger = world.scheduler, world.ledger

    class WatchedGroup(committing.CommitGroup):
        def _commit(self, rows: list[Pending], data: object) -> None:
            assert isinstance(ledger, TableLedger)
            compared = [{k: v for k, v in each.row.items() if k != "note"} for each in rows]

            def effect(old: Contents) -> Contents | None:
                new = old.changed([], compared)
                return new if len(new.rows) == len(old.rows) + len(rows) else None

            ledger.watch(self._live.handle, change := Change("writer batch", effect))
            for each in rows:
                ledger.batches[each.future].append(change)
            if world.chance(0.2):
                world.unlucky.add(scheduler.current)
            super()._commit(rows, data)

    threading = SimpleNamespace(
        RLock=nullcontext,
        Condition=lambda lock: Condition(scheduler),
        Thread=partial(_Thread, scheduler),
        current_thread=lambda: scheduler.current,
    )
    time = SimpleNamespace(monotonic=lambda: scheduler.now / 1e6, sleep=scheduler.sleep)
    with (
        patch.multiple(
            buffering,
            threading=threading,
            time=time,
            ThreadPoolExecutor=partial(_Executor, scheduler),
            CommitGroup=WatchedGroup,
        ),
        patch.multiple(committing, time=time, os=SimpleNamespace(urandom=world.random.randbytes)),
    ):
        yield
