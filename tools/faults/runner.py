"""Starting and killing the workers: the run with faults, and the race of eight writers."""

import itertools
import multiprocessing
import random
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path

import pyarrow as pa

import index
from persist.blob import open_blob
from tools.faults import alerts, workers
from tools.faults.audit import audit, step_of
from tools.faults.journal import Record, records_in
from tools.faults.logs import Logs
from tools.servers import MinioServer, minio_server

_CAST = (
    *[workers.write, workers.take_turn, workers.collect, workers.load_files, workers.load_logs] * 2,
    *[workers.append, workers.upsert, workers.add_rows, workers.read],
    *[alerts.add_events, alerts.detect, alerts.forward] * 2,
)
_SLOW_IMPORTS = (
    "persist.blob.s3",
    "index.api.database",
    "index.api.writer",
    "index.cli.commands.load",
    "index.watch.consuming",
    "index.watch.detecting",
    "pandas",
)
_RACERS = 8
_RESTART_EVERY = 15  # Seconds.
_PATIENCE = 60  # Seconds for the workers to get going, on a busy machine.


@dataclass
class Report:
    figures: list[str]
    problems: list[str]


class Site:
    """A new store, and the worker processes that use it."""

    def __init__(self, home: Path, server: MinioServer | None) -> None:
        self.server = server
        self.journals = home / "journals"
        self.journals.mkdir()
        self._inbox = workers.inbox_beside(self.journals)
        self._inbox.mkdir()
        self.logs = Logs(workers.logs_beside(self.journals))
        self._location = "s3://faults/store" if server else str(home / "store")
        self._environment = server.environment if server else {}
        if server:
            server.create_bucket("faults")
        self._blob = open_blob(self._location, server.client() if server else None)
        with index.open(self._blob) as database:
            database.create_table(workers.TABLE, [{"key": workers.HOT, "tag": ""}], key="key")
            for name in (workers.SINGLE_ROWS, workers.FROM_FILES, workers.FROM_LOGS):
                database.create_table(name, pa.schema({"tag": pa.string()}))
            for name in (alerts.WATCHED, alerts.FORWARDED):
                database.create_table(name, alerts.SCHEMA)
            for name in (workers.LEFT, workers.RIGHT, workers.TURNS):
                database.store.register(name, "str", "bytes")
        # Forked from a process that has done the imports, a killed worker is back at once.
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload([workers.__name__, *_SLOW_IMPORTS])
        self._running: dict[int, BaseProcess] = {}
        self._numbers = itertools.count()

    def start(self, place: int, step: workers.Step) -> None:
        """Start a worker, after a SIGKILL to the one that had this place."""
        self._kill(place)
        name = f"{step.__name__}-{next(self._numbers)}"
        arguments = (step, self._location, self._environment, self.journals, name)
        process = self._context.Process(target=workers.work, args=arguments, daemon=True)
        process.start()
        self._running[place] = process

    def stop(self) -> None:
        self.logs.stop()
        for place in list(self._running):
            self._kill(place)

    def wait_for(self, *kinds: str) -> list[str]:
        """Wait until each kind of event has happened anew."""
        began = time.monotonic()
        return self.wait_until(
            f"something is {' and '.join(kinds)}",
            lambda records: {r.kind for r in records if r.time > began}.issuperset(kinds),
        )

    def wait_until(self, what: str, holds: Callable[[list[Record]], bool]) -> list[str]:
        """Return no problem as soon as the records show something, and one if they never do."""
        deadline = time.monotonic() + _PATIENCE
        while not holds(records_in(self.journals)):
            if time.monotonic() > deadline:
                return [f"gave up after {_PATIENCE} s of waiting until {what}"]
            time.sleep(0.2)
        return []

    def audit(self) -> tuple[list[Record], list[str]]:
        self.stop()
        if self.server:
            self.server.restart()  # Ends any request of a killed worker that is still under way.
        records = records_in(self.journals)
        with index.open(self._blob) as database:
            return records, list(audit(database, self._blob, records, self._inbox, self.logs))

    def _kill(self, place: int) -> None:
        if process := self._running.pop(place, None):
            process.kill()
            process.join()


@contextmanager
def new_site(backend: str) -> Iterator[Site]:
    with tempfile.TemporaryDirectory(prefix="faults-") as home, _server(backend, home) as server:
        site = Site(Path(home), server)
        try:
            yield site
        finally:
            site.stop()


@contextmanager
def _server(backend: str, home: str) -> Iterator[MinioServer | None]:
    if backend == "folder":
        yield None
    else:
        with minio_server(home) as server:
            yield server


def run_faults(site: Site, seconds: float) -> Report:
    """Kill a worker about twice a second, and the server now and then."""
    for place, step in enumerate(_CAST):
        site.start(place, step)
    problems = site.wait_for("acknowledged")
    site.logs.start()
    began, kills, restarts = time.monotonic(), 0, 0
    while (passed := time.monotonic() - began) < seconds:
        if site.server and passed > (restarts + 0.5) * min(_RESTART_EVERY, seconds):
            site.server.restart()
            restarts += 1
        time.sleep(random.uniform(0, min(1, seconds / 4)))
        place = random.randrange(len(_CAST))
        site.start(place, _CAST[place])
        kills += 1
    site.logs.stop()  # On a busy machine, the jobs would otherwise never catch up.
    problems += site.wait_for("acknowledged", "read", "collected")
    problems += site.wait_until("writers and jobs have had their turn", _tables_are_written)
    records, broken = site.audit()
    n = Counter(record.kind for record in records)
    done = Counter(step_of(record) for record in records if record.kind == "acknowledged")
    by_command = sum(
        r.kind == "acknowledged" and not r.seqno and step_of(r) == "load_files" for r in records
    )
    ended = {record.tag for record in records if record.kind != "begun"}
    cut = sum(record.kind == "begun" and record.tag not in ended for record in records)
    figures = [
        f"{kills} workers killed, {restarts} server restarts",
        f"writes: {n['acknowledged']} acknowledged, "
        f"{n['refused']} refused, {n['unknown']} unknown, {cut} cut short",
        f"acknowledged to tables: {done['append'] + done['upsert']} loads, "
        f"{done['add_rows']} rows through writers, {done['load_files']} files by racing jobs "
        f"({by_command} by the command)",
        f"{len(site.logs.tags)} lines of logs, {site.logs.rotations} rotations, "
        f"{done['load_logs']} runs of racing jobs",
        f"{done['detect']} runs of detect with alerts, {done['forward']} batches forwarded",
        f"{n['read']} reads, {n['collected']} collections",
    ]
    return Report(figures, problems + broken)


def run_race(site: Site, seconds: float) -> Report:
    """Have eight processes commit as fast as they can, with no faults."""
    for place in range(_RACERS):
        site.start(place, workers.race)
    time.sleep(seconds)
    problems = site.wait_until("every writer commits", _all_have_committed)
    ended = time.monotonic()
    records, broken = site.audit()
    figures = []
    for racer in (f"race-{place}" for place in range(_RACERS)):
        own = [record for record in records if record.tag.startswith(f"{racer}:")]
        done = {record.tag: record.time for record in own if record.kind == "acknowledged"}
        waits = [done.get(r.tag, ended) - r.time for r in own if r.kind == "begun"]
        figures.append(f"{racer}: {len(done)} commits, worst wait {max(waits, default=0):.2f} s")
        if any(record.kind in ("refused", "unknown") for record in own):
            problems.append(f"{racer} had a commit fail")
    return Report(figures, problems + broken)


def _tables_are_written(records: list[Record]) -> bool:
    done = {step_of(record) for record in records if record.kind == "acknowledged"}
    return done >= {"add_rows", "load_files", "load_logs", "detect", "forward"}


def _all_have_committed(records: list[Record]) -> bool:
    return len({r.tag.partition(":")[0] for r in records if r.kind == "acknowledged"}) == _RACERS
