"""Nested JSON in many small gzip files, as CloudTrail writes it.

Each system reads the same files and every field of them, on one thread, in a new process.
"""

import gzip
import random
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from tools.bench.measuring import Row, in_new_process
from tools.bench.trail import Trail

_CHECK = "userIdentity.type = 'AssumedRole'"


def _write(folder: Path, files: int, events: int) -> int:
    """Write files of `events` events on average, and return how many events there are."""
    rng, source = random.Random(1), Trail()
    counts = [rng.randint(1, 2 * events - 1) for _ in range(files)]
    folder.mkdir(parents=True)
    for number, count in enumerate(counts):
        text = '{"Records":[' + ",".join(source.take(count)) + "]}"
        (folder / f"{number:06}.json.gz").write_bytes(gzip.compress(text.encode(), 6))
    return sum(counts)


def _bitstrata(logs: Path, place: Path) -> tuple[float, tuple[int, int]]:
    import pandas  # noqa: F401  Arrow imports it on first use, and imports are not timed.
    import pyarrow as pa

    import index

    pa.set_cpu_count(1)
    began = time.process_time()
    with index.open(place / "bitstrata") as db:
        table = db.create_table("trail", logs)
        return time.process_time() - began, (table.count(), table.count(_CHECK))


def _duckdb(logs: Path, place: Path) -> tuple[float, tuple[int, int]]:
    import duckdb

    began = time.process_time()
    with duckdb.connect(place / "trail.duckdb", config={"threads": 1}) as db:
        db.execute("SET enable_progress_bar = false")
        rows = "SELECT unnest(Records) AS event FROM read_json(?, maximum_sample_files = -1)"
        db.execute(f"CREATE TABLE trail AS SELECT event.* FROM ({rows})", [f"{logs}/*.gz"])
        db.execute("CHECKPOINT")
        seconds = time.process_time() - began
        return seconds, db.sql(
            f"SELECT count(*), count(*) FILTER ({_CHECK}) FROM trail"
        ).fetchall()[0]


def side_by_side(folder: Path, files: int = 3000, events: int = 20, runs: int = 3) -> Iterator[Row]:
    logs, place = folder / "trail", folder / "trail-stores"
    shutil.rmtree(logs, ignore_errors=True)
    total = _write(logs, files, events)
    rates: dict[str, float] = {}
    answers = set()
    for name, load in [("bitstrata", _bitstrata), ("DuckDB", _duckdb)] * runs:
        shutil.rmtree(place, ignore_errors=True)
        place.mkdir()
        seconds, answer = in_new_process(load, logs, place)
        rates[name] = max(rates.get(name, 0), total / seconds)
        answers.add(answer)
    if len(answers) > 1 or answers.pop()[0] != total:
        raise AssertionError("the systems disagree on what the files hold")
    work = f"Load {total:,} nested events from {files:,} .json.gz files"
    yield Row(work, "events per CPU-second", rates, rates["bitstrata"] / rates["DuckDB"], 0.5)
