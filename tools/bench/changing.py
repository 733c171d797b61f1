"""bitstrata against itself: beside a writer, and at ten times the rows.

Each side is measured in a new process, so that both meet the same filters for the first time.
"""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache
from typing import Any

import index
from tools.bench.answers import check
from tools.bench.data import Dataset
from tools.bench.measuring import Row, Timings, in_new_process, peak_megabytes, timed, warm_up
from tools.bench.stores import Stores
from tools.bench.systems import Bitstrata, DuckDbOnParquet
from tools.bench.work import Query, Task

APPEND_ROWS = 100
_REPEATS = 101
_ELSEWHERE = "after a commit elsewhere"

Source = Callable[[int, int], Any]  # `Events` or `Logs`.


def idle(place: str, tasks: list[Task]) -> tuple[list[Timings], float]:
    """Return the timings of new filters on a running handle, and the process's peak memory."""
    warm_up(handle := Bitstrata(place), tasks)
    return [Timings().ask(handle, task.measured) for task in tasks], peak_megabytes()


@cache
def _table_and_rows(place: str, source: Source) -> tuple[index.Table, Any]:
    table = index.open(place).table("t")
    return table, source(2, table.count())


def _append(place: str, source: Source) -> int:
    table, rows = _table_and_rows(place, source)
    return table.append(rows.take(APPEND_ROWS))


def _beside(place: str, written: str, source: Source, tasks: list[Task]) -> list[Timings]:
    warm_up(handle := Bitstrata(place), tasks)
    results, versions = [Timings() for _ in tasks], {}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as writer:
        for task, timings in zip(tasks, results, strict=True):
            for query in task.measured:
                versions[task.name] = writer.submit(_append, written, source).result()
                timings.ask(handle, [query])
    if written != place:
        return results
    for task, timings in zip(tasks, results, strict=True):
        with closing(Bitstrata(place, versions[task.name])) as fixed:
            expected = Timings().ask(fixed, task.measured[-1:]).answers
        check(task.name, {"a new handle": expected, "the running one": timings.answers[-1:]})
    return results


def beside_a_writer(
    stores: Stores, data: Dataset, source: Source, tasks: list[Task]
) -> Iterator[Row]:
    """Another process appends before each query, and has finished when the query begins.

    A commit also pushes the reader out of the processor's caches. Commits to another store show
    how much of the loss that explains.
    """
    place, other_store = stores.copy(data, "beside"), stores.copy(data, "elsewhere")
    quiet, _ = in_new_process(idle, place, tasks)
    control = in_new_process(_beside, place, other_store, source, tasks)
    busy = in_new_process(_beside, place, place, source, tasks)
    for task, one, apart, other in zip(tasks, quiet, control, busy, strict=True):
        figures = {"idle": one.median, _ELSEWHERE: apart.median, "after a commit": other.median}
        yield Row(task.name, "ms", figures, other.median / one.median, at_most=2)
    if tasks and tasks[0].kind in ("count", "look_up"):
        yield _after_own_append(stores.copy(data, "beside"), other_store, source, tasks[0])


def _after_own_append(place: str, other_store: str, source: Source, task: Task) -> Row:
    query: Query = task.measured[0]
    with index.open(place) as db, index.open(other_store) as other:
        table = db.table("t")
        rows = source(2, table.count())

        def counts_after_appends_to(written: index.Table | None) -> float:
            timings = Timings()
            for _ in range(_REPEATS):
                if written is not None:
                    written.append(rows.take(1))
                timings.times.append(timed(table.count, query.sql)[0] * 1e3)
            return timings.median

        quiet, apart, busy = map(counts_after_appends_to, (None, other.table("t"), table))
    figures = {"idle": quiet, _ELSEWHERE: apart, "after a commit": busy}
    work = f"{task.name}: one count, repeated after the handle's own append of a row"
    return Row(work, "ms", figures, busy / quiet, at_most=2)


def scale(
    stores: Stores, small: Dataset, large: Dataset, tasks: list[Task], referee: Any = None
) -> Iterator[Row]:
    """A page must take about the same time at any size, and all else the same time a row.

    The answers are checked by the system `referee`, or else by DuckDB on the Parquet file.
    """

    def row(
        work: str, unit: str, one: float, ten: float, most: float | None, note: str = ""
    ) -> Row:
        return Row(work, unit, {"1x": one, "10x": ten}, ten / one, at_most=most, note=note)

    one, ten = (stores.load(data, Bitstrata) for data in (small, large))
    note = stores.note((small, Bitstrata), (large, Bitstrata))
    nanoseconds = one.seconds / small.rows * 1e9, ten.seconds / large.rows * 1e9
    yield row("load time a row", "ns", *nanoseconds, 1.3, note)
    yield row("peak memory of the load", "MB", one.peak, ten.peak, 1.3, note)
    (few, low), (many, high) = (
        in_new_process(idle, stores.place(data, Bitstrata), tasks) for data in (small, large)
    )
    duck = referee(stores.place(large, referee)) if referee else DuckDbOnParquet(str(large.path))
    with closing(duck):
        for task, short, long in zip(tasks, few, many, strict=True):
            expected = Timings().ask(duck, task.measured[:1]).answers
            check(task.name, {"DuckDB": expected, "bitstrata": long.answers[:1]})
            is_by_time = task.kind == "top" and task.measured[0].column in ("ts", "eventTime")
            if is_by_time or task.kind in ("first", "newest"):
                yield row(task.name, "ms", short.median, long.median, 2)
            else:
                each = short.median / small.rows * 1e6, long.median / large.rows * 1e6
                yield row(f"{task.name}, time a row", "ns", *each, 1.3)
    yield row("peak memory of those queries, with the handle's cache", "MB", low, high, None)
