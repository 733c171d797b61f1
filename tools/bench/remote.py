"""Round trips and commit rates on S3: MinIO, behind a proxy that delays each request."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import index
import persist
from persist.blob import open_blob
from tools.bench.answers import check
from tools.bench.data import Dataset
from tools.bench.logs import Logs
from tools.bench.measuring import Row, Timings, in_new_process, timed
from tools.bench.stores import Stores, key_of
from tools.bench.systems import Bitstrata
from tools.bench.work import Query, Task
from tools.bench.writing import commit_many
from tools.servers import Proxy, Request, minio_server, proxy_server

DELAY = 0.030
# Counts do not depend on the delay, but with a short one, requests that a busy client sends
# together can look as if one had waited for another.
COUNTING_DELAY = 0.1
BUCKET = "bench"
_COLD_RUNS = 3
_CALLERS = 64
# The writer's table starts with the first number of rows. The others are written by `append`, by
# the callers that await, and by the thread that does not.
_WRITER_ROWS = (100_000, 64, 64 * _CALLERS, 100_000)


@contextmanager
def slow_s3(delay: float = DELAY) -> Iterator[Proxy]:
    """Run the server, and point this process and its children at it and at nothing else."""
    with minio_server() as minio, proxy_server(minio) as proxy:
        minio.create_bucket(BUCKET)
        proxy.delay = delay
        others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        for_lance = {"AWS_ALLOW_HTTP": "true", "AWS_ENDPOINT": proxy.endpoint}
        with patch.dict(os.environ, others | proxy.environment | for_lance, clear=True):
            yield proxy


def in_a_row(requests: list[Request]) -> int:
    """Return the longest chain of requests in which each began after the one before had ended."""
    count, free = 0, 0.0
    for request in sorted(requests, key=lambda request: request.end):
        if request.start >= free:
            count, free = count + 1, request.end
    return count


def _upload(proxy: Proxy, place: str, prefix: str) -> str:
    client, location = proxy.upstream.client(), f"s3://{BUCKET}/{prefix}"
    if prefix.endswith(key_of(Bitstrata)):
        with index.open(place) as db:
            db.store.backup(open_blob(location, client))
    else:
        for file in filter(Path.is_file, Path(place).rglob("*")):
            client.upload_file(str(file), BUCKET, f"{prefix}/{file.relative_to(place)}")
    return location


def _open_and_ask(system: Any, place: str, query: Query) -> Any:
    return Timings().ask(system(place), [query]).answers[0]


def cold(
    proxy: Proxy,
    stores: Stores,
    data: Dataset,
    peers: Sequence[Any],
    tasks: list[tuple[Task, int, float | None]],
) -> Iterator[Row]:
    """Count what a new process asks of S3 to open a table and answer one query.

    Each task comes with its most round trips, and its most MB. A peer's MB replace those.
    """
    places = {
        system: _upload(proxy, stores.place(data, system), f"{data.name}.{key_of(system)}")
        for system in (Bitstrata, *peers)
    }
    local = Bitstrata(stores.place(data, Bitstrata))
    for task, most, megabytes in tasks:
        queries, trips, requests, size = task.unread[:_COLD_RUNS], {}, {}, {}
        answers = {"the folder": Timings().ask(local, queries).answers}
        for system, place in places.items():
            runs, answers[system.name] = [], []
            for query in queries:
                proxy.requests.clear()
                answers[system.name].append(in_new_process(_open_and_ask, system, place, query))
                seen = list(proxy.requests)
                runs.append((in_a_row(seen), len(seen), sum(r.bytes_down for r in seen) / 1e6))
            name = system.name
            trips[name], requests[name], size[name] = map(median, zip(*runs, strict=True))
        check(task.name, answers)
        yield Row(f"{task.name}: round trips", "", trips, trips[Bitstrata.name], at_most=most)
        yield Row(f"{task.name}: requests", "", requests)
        ratio = size[Bitstrata.name] / (size[peers[0].name] if peers else 1)
        yield Row(f"{task.name}: bytes", "MB", size, ratio, at_most=1 if peers else megabytes)


def commits(proxy: Proxy) -> Iterator[Row]:
    with persist.open(f"s3://{BUCKET}/commits") as store:
        stream, each = store.register("s"), []
        for number in range(128):
            proxy.requests.clear()
            stream.write([("key", number, 0, 1)])
            each.append((sum(r.method == "PUT" for r in proxy.requests), in_a_row(proxy.requests)))
        for what, counts, most in zip(
            ("PUTs", "round trips"), zip(*each, strict=True), (1, 2), strict=True
        ):
            figures = {"median": median(counts), "mean": sum(counts) / len(counts)}
            yield Row(f"{what} of a small commit", "", figures, median(counts), at_most=most)
        one, many = commit_many(stream, 64), commit_many(stream, 2048, threads=32)
    yield Row("commits a second", "", {"1 thread": one, "32 threads": many}, many / one, 10)


def writer() -> Iterator[Row]:
    # In another process, so that it does not share the interpreter's lock with the proxy.
    alone, awaiting, flooding = in_new_process(_writer_rates, f"s3://{BUCKET}/writer")
    yield Row("one caller's `append`", "", {"rows a second": alone})
    work = f"{_CALLERS} tasks that each await their own row (over `append`)"
    yield Row(work, "", {"rows a second": awaiting}, awaiting / alone, 20)
    work = "one thread that does not wait (over the tasks)"
    yield Row(work, "", {"rows a second": flooding}, flooding / awaiting, 20)


def _writer_rates(location: str) -> list[float]:
    """Write log rows to a keyed table in three ways. Each rate includes the upkeep."""
    first, *shares = map(Logs().take, _WRITER_ROWS)
    with index.open(location) as db:
        table = db.create_table("t", first, key="id")
        ways = zip((_append_each, _await_each, _add_all), shares, strict=True)
        rates = [len(rows) / timed(way, table, rows.to_pylist())[0] for way, rows in ways]
        (counts,) = table.aggregate(["count(*)", "count(DISTINCT id)"]).to_pylist()
    if set(counts.values()) != {sum(_WRITER_ROWS)}:
        raise AssertionError(f"{sum(_WRITER_ROWS)} rows were written, and the table has {counts}")
    return rates


def _append_each(table: index.Table, rows: list[dict[str, Any]]) -> None:
    for row in rows:
        table.append([row])


def _await_each(table: index.Table, rows: list[dict[str, Any]]) -> None:
    async def caller(number: int) -> None:
        for row in rows[number::_CALLERS]:
            await writer.add(row)

    async def callers() -> None:
        await asyncio.gather(*map(caller, range(_CALLERS)))

    with table.writer() as writer:
        asyncio.run(callers())


def _add_all(table: index.Table, rows: list[dict[str, Any]]) -> None:
    with table.writer() as writer:
        for row in rows:
            writer.add(row)
