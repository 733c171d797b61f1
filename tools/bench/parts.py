"""The parts of the benchmark. Each yields titled tables, and loads only what it needs."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import index
from tools.bench import (
    changing,
    compare,
    costs,
    data,
    nested,
    remote,
    report,
    rules,
    side_by_side,
    small_files,
    starting,
    work,
    writing,
    year,
)
from tools.bench.data import Dataset, Events
from tools.bench.logs import Logs
from tools.bench.measuring import Row
from tools.bench.stores import Stores, against_release_1, key_of, load_rows
from tools.bench.systems import (
    ClickHouse,
    DuckDb,
    Floor,
    Lance,
    NestedClickHouse,
    NestedDuckDb,
    Release1,
    TunedDuckDb,
)
from tools.bench.work import Query, Task
from tools.servers import find_minio

Tables = Iterator[tuple[str, Iterable[Row]]]

PEERS = (DuckDb, TunedDuckDb, ClickHouse, Lance, Floor)
REGIMES = ("new", "repeated", "unread")
_EVENT_RUNS, _LOG_RUNS = 31, 9
_ON_S3 = "at 30 ms a request"


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._folder = options, options.folder
        self._stores = Stores(options.folder, options.reload, options.loads)

    def nested(self) -> Tables:
        (events, tasks), seed = self._nested(), self._options.seed
        peers = self._peers(NestedDuckDb, NestedClickHouse)
        loads = [*self._loads(events, peers, NestedDuckDb, (None, 0.7, 0.5))]
        if NestedDuckDb in peers:
            loads += nested.load_by_command(self._stores, events)
        yield "Nested events: load (DuckDB's over ours)", loads
        title = "Nested events: {} (DuckDB's time over ours)"
        yield from self._regimes(title, events, peers, tasks, Query("count", "readOnly"))
        if NestedDuckDb in peers and self._options.regimes:
            yield title.format("a hunt"), nested.hunt(self._stores, events, seed)
            yield title.format("compare"), compare.compare(self._stores, events)
            yield title.format("detections"), rules.detection(self._stores, events, seed)
            yield title.format("an investigation"), nested.investigation(self._stores, events, seed)

    def nested_s3(self) -> Tables:
        yield from self._cold_searches(self._nested()[0])

    def scale_nested(self) -> Tables:
        small, tasks = self._nested()
        large = data.nested(self._folder, 10 * small.rows)
        rows = changing.scale(self._stores, small, large, tasks, NestedDuckDb)
        yield "Nested events: ten times the rows", rows
        yield from self._cold_searches(large)

    def _cold_searches(self, events: Dataset) -> Tables:
        if _has_minio():
            absent, rare = nested.from_cold(events, self._options.seed)
            with remote.slow_s3(remote.COUNTING_DELAY) as proxy:
                tasks = [(absent, 5, 1 if events.rows == self._options.nested_rows else None)]
                rows = remote.cold(proxy, self._stores, events, [], [*tasks, (rare, 8, None)])
                yield f"{events.rows:,} nested events on S3: a new process opens and asks", rows

    def events(self) -> Tables:
        events, tasks = self._events()
        peers = self._peers(Lance, TunedDuckDb, Floor)
        yield "Events: load (Lance's over ours)", self._loads(events, peers, Lance, (2, None, 1))
        opener = Query("count", "package = 'package-0001'")
        title = "Events: {} (the faster peer's time over ours)"
        yield from self._regimes(title, events, peers, tasks, opener, mean=4)

    def logs(self) -> Tables:
        logs, tasks = self._logs()
        peers = self._peers(DuckDb, TunedDuckDb, ClickHouse, Lance)
        yield (
            "Logs: load (DuckDB's over ours)",
            self._loads(logs, peers, DuckDb, (0.55, None, 0.85)),
        )
        title = "Logs: {} (the faster DuckDB's time over ours)"
        yield from self._regimes(title, logs, peers, tasks, Query("count", "level = 'WARN'"))

    def size(self) -> Tables:
        if Release1.is_available():
            yield "Logs: against release 1", against_release_1(self._stores, self._logs()[0])
        else:
            print("Skipped: release 1 is taken from the git history, which is not here.\n")

    def beside(self) -> Tables:
        for name, source, (dataset, tasks) in [
            ("Events", Events, self._events()),
            ("Logs", Logs, self._logs()),
        ]:
            rows = changing.beside_a_writer(self._stores, dataset, source, tasks)
            yield f"{name}: new filters beside a writer of {changing.APPEND_ROWS} rows", rows

    def scale(self) -> Tables:
        small, tasks = self._logs()
        large = data.logs(self._folder, 10 * small.rows)
        # An export's result grows with the rows.
        tasks = [task for task in tasks if task.measured[0].sql]
        yield "Logs: ten times the rows", changing.scale(self._stores, small, large, tasks)

    def scale_events(self) -> Tables:
        small, tasks = self._events()
        large = data.events(self._folder, 10 * small.rows)
        yield "Events: ten times the rows", changing.scale(self._stores, small, large, tasks)

    def s3(self) -> Tables:
        if not _has_minio():
            return
        (events, counts), (logs, tasks) = self._events(), self._logs()
        counts = [(task, 5, None) for task in counts if task.kind == "count"][:3]
        tasks = [(t, 6, None) for t in tasks if t.kind == "search" or t.measured[0].column == "ts"]
        with remote.slow_s3(remote.COUNTING_DELAY) as proxy:
            rows = remote.cold(proxy, self._stores, events, self._peers(Lance), counts)
            yield "Events on S3: a new process opens and counts", rows if counts else []
            rows = remote.cold(proxy, self._stores, logs, [], tasks)
            yield "Logs on S3: a new process opens and asks", rows if tasks else []

    def requests(self) -> Tables:
        if _has_minio():
            with remote.slow_s3(0) as proxy:
                yield "Requests on S3", costs.requests(proxy, f"s3://{remote.BUCKET}/requests")

    def writer(self) -> Tables:
        if _has_minio():
            with remote.slow_s3():
                yield f"The writer on a keyed table of logs, {_ON_S3}", remote.writer()

    def commits(self) -> Tables:
        yield "Many streams", writing.many_streams(self._folder)
        if _has_minio():
            with remote.slow_s3() as proxy:
                yield f"Commits, {_ON_S3}", remote.commits(proxy)

    def appends(self) -> Tables:
        events, tasks = self._events()
        yield "Events: 1,000 small appends", writing.after_appends(self._stores, events, tasks)
        yield "Events: compaction", writing.compaction(self._folder, events.rows)

    def flights(self) -> Tables:
        flights, peers = data.flights(self._folder), self._peers(Lance, TunedDuckDb, Floor)
        tasks = self._tasks(work.on_flights, flights, _EVENT_RUNS)
        yield "Flights: load (Lance's over ours)", self._loads(flights, peers, Lance, (None,) * 3)
        title = "Flights: {} (the faster peer's time over ours)"
        yield from self._regimes(title, flights, peers, tasks, Query("count", "month = 1"))
        if tasks and Lance in peers:
            yield (
                "Flights: a whole process",
                starting.whole_process(self._stores, flights, tasks[0]),
            )

    def small_files(self) -> Tables:
        rows = small_files.side_by_side(self._folder, self._options.files, runs=self._options.loads)
        yield "Nested JSON in small files (our rate over DuckDB's)", rows

    def year(self) -> Tables:
        yield "A year of a feed: the last month over the second", year.year(self._folder)

    def explorer(self) -> Tables:
        from tools import browser
        from tools.bench.explorer import redraws

        if browser.find_chromium() is None:
            print(f"Skipped the explorer: {browser.MISSING}\n")
            return
        store = self._stores.copy(self._logs()[0], "explored")
        with index.open(store) as db:
            db.rename_table("t", "logs")
        yield "The explorer, on the logs", redraws(Path(store))

    def _nested(self) -> tuple[Dataset, list[Task]]:
        events = data.nested(self._folder, self._options.nested_rows)
        return events, self._tasks(nested.on_nested, events, _LOG_RUNS)

    def _events(self) -> tuple[Dataset, list[Task]]:
        events = data.events(self._folder, self._options.rows)
        return events, self._tasks(work.on_events, events, _EVENT_RUNS)

    def _logs(self) -> tuple[Dataset, list[Task]]:
        logs = data.logs(self._folder, self._options.log_rows)
        return logs, self._tasks(work.on_logs, logs, _LOG_RUNS)

    def _tasks(self, make: Callable[..., list[Task]], dataset: Dataset, runs: int) -> list[Task]:
        tasks = make(dataset, self._options.runs or runs, self._options.seed)
        return [task for task in tasks if any(text in task.name for text in self._options.only)]

    def _peers(self, *able: Any) -> list[Any]:
        return [system for system in able if key_of(system) in self._options.peers]

    def _loads(self, dataset: Dataset, peers: list[Any], rival: Any, targets: Any) -> Iterator[Row]:
        stored = [system for system in peers if system is not Floor]
        return load_rows(self._stores, dataset, stored, rival, targets)

    def _regimes(
        self,
        title: str,
        dataset: Dataset,
        peers: list[Any],
        tasks: list[Task],
        opener: Query,
        mean: float | None = None,
    ) -> Tables:
        def finished(rows: list[Row], target: float | None = None) -> list[Row]:
            return side_by_side.with_mean(rows, target) if mean else rows

        wanted, given = self._options.regimes, (self._stores, dataset, peers, tasks)
        if tasks and {"new", "repeated"} & set(wanted):
            rounds = self._options.rounds if "repeated" in wanted else 0
            new, repeated = side_by_side.running(*given, rounds)
            yield title.format("new filters on a running handle"), finished(new, mean)
            yield title.format("repeated filters"), finished(repeated)
            report.chart(self._folder / f"{dataset.name}.png", new)
        if "unread" in wanted:
            rows = list(side_by_side.unread(*given, opener))
            yield title.format("blocks not yet read"), finished(rows)


def _has_minio() -> bool:
    if find_minio() is None:
        print("Skipped what needs S3: set MINIO_BINARY to a MinIO server.\n")
    return find_minio() is not None
