"""The data sets, as the files that every system loads."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tools.bench import trail
from tools.bench.logs import write as write_logs
from tools.flights import flights_file

START = datetime(2025, 1, 1)
STEP_MICROSECONDS = 3_000_000
VALUES = {"sender": 1_000_000, "package": 5_000, "type": 50, "status": 4, "region": 20}
_ZIPF = ("sender", "package", "type")
_GROUP_ROWS = 250_000


@dataclass(frozen=True)
class Dataset:
    """A file or a folder, and what the peers are told about it. bitstrata is told nothing."""

    name: str
    path: Path
    rows: int
    few_valued: tuple[str, ...] = ()  # These get Lance's BITMAP index and DuckDB's ENUM type.
    many_valued: str = ""  # This gets Lance's BTREE, DuckDB's index and ClickHouse's Bloom filter.
    ranged: tuple[str, ...] = ()  # These get Lance's BTREE too.
    searched: str | None = None  # This gets a full-text index, after the load has been measured.


class Events:
    """Seeded events. Value n of a Zipf column is drawn in proportion to 1/n."""

    def __init__(self, seed: int = 1, first: int = 0) -> None:
        self._random, self._next = np.random.default_rng(seed), first
        self._names, self._shares = {}, {}
        for column, count in VALUES.items():
            # Shuffled, so that a value's name says nothing of how common it is.
            labels = np.random.default_rng(0).permutation(count)
            width = len(str(count - 1))
            self._names[column] = pa.array([f"{column}-{n:0{width}d}" for n in labels.tolist()])
            weights = 1 / np.arange(1, count + 1) if column in _ZIPF else np.ones(count)
            self._shares[column] = np.cumsum(weights / weights.sum())

    def take(self, rows: int) -> pa.Table:
        columns = {}
        for column, shares in self._shares.items():
            ranks = np.searchsorted(shares, self._random.random(rows))
            columns[column] = self._names[column].take(np.minimum(ranks, len(shares) - 1))
        columns["amount"] = self._random.integers(1, 1_000_000, rows)
        ticks = np.arange(self._next, self._next + rows) * STEP_MICROSECONDS
        ticks += self._random.integers(0, STEP_MICROSECONDS, rows)
        columns["ts"] = np.datetime64(START, "us") + ticks
        self._next += rows
        return pa.table(columns)


def events(folder: Path, rows: int) -> Dataset:
    path = folder / f"events-{rows}.parquet"
    if not path.exists():
        source, partial = Events(), path.with_suffix(".partial")
        with pq.ParquetWriter(partial, Events().take(0).schema) as writer:
            for done in range(0, rows, _GROUP_ROWS):
                writer.write_table(source.take(min(_GROUP_ROWS, rows - done)))
        partial.rename(path)
    return Dataset(f"events-{rows}", path, rows, tuple(VALUES)[1:], "sender", ("ts",))


def logs(folder: Path, rows: int) -> Dataset:
    path = folder / f"logs-{rows}.parquet"
    if not path.exists():
        write_logs(path, rows)
    few_valued = ("level", "service", "region", "host")
    return Dataset(f"logs-{rows}", path, rows, few_valued, "id", ("bytes",), "message")


def nested(folder: Path, rows: int) -> Dataset:
    path = folder / f"nested-{rows}"
    if not path.exists():
        trail.write(path, rows)
    return Dataset(path.name, path, rows, searched="line")


def flights(folder: Path) -> Dataset:
    path = folder / "flights.parquet"
    if not path.exists():
        import index

        with index.open("memory://") as db:
            table = db.create_table("t", index.Files(flights_file(), null="NA"), index=[])
            pq.write_table(table.scan().read_all(), path)
    rows = pq.ParquetFile(path).metadata.num_rows
    return Dataset("flights", path, rows, ("carrier", "dest", "origin", "month"), "tailnum")
