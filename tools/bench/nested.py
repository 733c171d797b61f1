"""The questions on the nested events: filters on paths, searches, a hunt and an investigation."""

import gzip
import json
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import index
from tools.bench.answers import check
from tools.bench.data import Dataset
from tools.bench.measuring import Row, timed
from tools.bench.starting import compile_ours
from tools.bench.stores import Stores
from tools.bench.systems import Bitstrata, NestedDuckDb
from tools.bench.work import PAGE, Drawing, Query, Task

INDICATORS, PRESENT = 2000, 20

_SAMPLE_FILES = 8
_HUNTS = 3
_OURS = (sys.executable, "-m", "index.cli")
_DUCKDB = """
import duckdb, sys
db = duckdb.connect(sys.argv[1], read_only=True).execute("SET enable_progress_bar = false")
for row in db.execute(sys.argv[2]).fetchall():
    print(*row)
"""
# Whole words and addresses, which DuckDB finds in each row to check a hunt.
_TOKENS = r"regexp_extract_all(t::VARCHAR, 'A[SK]IA\w+|\d+\.\d+\.\d+\.\d+')"


class _Values(Drawing):
    """Draws values from random events, so that a common value is asked for more often."""

    def __init__(self, data: Dataset, runs: int, seed: int) -> None:
        super().__init__(runs, seed)
        self.rng, files = random.Random(seed), sorted(data.path.iterdir())
        chosen = self.rng.sample(files, min(_SAMPLE_FILES, len(files)))
        lines = (
            line for file in chosen for line in gzip.decompress(file.read_bytes()).split(b"\n")
        )
        self._events = [json.loads(line) for line in lines if line]
        counts = Counter(event["sourceIPAddress"] for event in self._events)
        self._rare = [address for address, count in counts.items() if count == 1]

    def __call__(self, path: str) -> Any:
        while True:
            value = self.rng.choice(self._events)
            for step in path.split("."):
                value = (value or {}).get(step)
            if value is not None:
                return value

    def equal(self, path: str) -> str:
        return f"{path} = '{self(path)}'"

    def address(self, rare: bool = False) -> str:
        """Return an address that is part of no other, so that LIKE and a search must agree."""
        while True:
            address = self.rng.choice(self._rare) if rare else self("sourceIPAddress")
            if all(len(octet) == 3 for octet in address.split(".")[::3]):
                return address

    def absent_key(self) -> str:
        return "ASIA" + "".join(self.rng.choices("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", k=16))

    def absent_address(self) -> str:
        return ".".join(map(str, self.rng.randbytes(4)))


def _search(term: str) -> Query:
    return Query("count", f"search('{term}')")


def on_nested(data: Dataset, runs: int, seed: int) -> list[Task]:
    value = _Values(data, runs, seed)
    key, size = "userIdentity.accessKeyId", "additionalEventData.bytesTransferredOut"
    user, bucket = "userIdentity.userName", "requestParameters.bucketName"

    def sizes() -> Query:
        least = value(size)
        return Query("count", f"{size} BETWEEN {least} AND {2 * least + 1000}")

    def newest() -> Query:
        return Query("top", value.equal(key), "eventTime", compared=("eventTime", "eventID"))

    draws = {
        "equality on a struct's field": (lambda: Query("count", value.equal(user)), 5),
        "equality on a path in JSON text": (lambda: Query("count", value.equal(bucket)), 50),
        "a range on a nested number": (sizes, 2),
        "top 10 of a nested field, under a filter": (
            lambda: Query("commonest", value.equal("eventName"), user),
            2,
        ),
        f"newest {PAGE} whole events of one access key": (newest, 1.5),
        "one access key, anywhere": (lambda: _search(value(key)), 100),
        "one address, anywhere": (lambda: _search(value.address()), 100),
    }
    return [
        value.task(name, draw, ("", (NestedDuckDb.name,), target))
        for name, (draw, target) in draws.items()
    ]


def from_cold(data: Dataset, seed: int) -> tuple[Task, Task]:
    """Return searches for values that are absent, and for values that are in a few events."""
    value = _Values(data, 1, seed)
    return (
        value.task("search for an absent value", lambda: _search(value.absent_key())),
        value.task("search for a value in a few events", lambda: _search(value.address(rare=True))),
    )


def hunt(stores: Stores, data: Dataset, seed: int) -> Iterator[Row]:
    """Time hunts for new indicators, against one scan by DuckDB for one of them."""
    value, ours, theirs = _Values(data, 1, seed), [], []
    with (
        index.open(stores.place(data, Bitstrata), read_only=True) as db,
        closing(NestedDuckDb(stores.place(data, NestedDuckDb))) as duck,
    ):
        table = db.table("t")
        known = set(duck.sql(f"SELECT DISTINCT unnest({_TOKENS}) FROM t")[0].to_pylist())
        for _ in range(_HUNTS):
            indicators: set[str] = set()
            while len(indicators) < PRESENT:
                indicators |= {value("userIdentity.accessKeyId"), value("sourceIPAddress")}
            while len(indicators) < INDICATORS:
                indicators |= {value.absent_key(), value.absent_address()} - known
            seconds, found = timed(table.hunt, sorted(indicators))
            answers = {"DuckDB": indicators & known, "bitstrata": set(found[0].to_pylist())}
            check("the hunt", {name: sorted(each) for name, each in answers.items()})
            ours.append(seconds * 1e3)
            theirs.append(timed(duck.count, _search(value.absent_key()))[0] * 1e3)
    times = {Bitstrata.name: median(ours), NestedDuckDb.name: median(theirs)}
    work = f"{INDICATORS:,} indicators, of which {PRESENT} occur, against one scan"
    yield Row(work, "ms", times, median(theirs) / median(ours), 1)


def load_by_command(stores: Stores, data: Dataset) -> Iterator[Row]:
    """The command loads with every core, as DuckDB does."""
    compile_ours()
    with TemporaryDirectory(dir=stores.folder) as place:
        command = [*_OURS, "load", place, "t", str(data.path)]
        seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True))
    theirs = stores.load(data, NestedDuckDb).seconds
    figures = {Bitstrata.name: seconds, NestedDuckDb.name: theirs}
    yield Row("load by the command, on every core", "s", figures, theirs / seconds)


def _steps(value: _Values) -> list[tuple[list[str], str]]:
    """Return an investigation: for each step, the command's arguments and the same in SQL."""
    key, address = value("userIdentity.accessKeyId"), value.address()
    own, there = f"userIdentity.accessKeyId = '{key}'", f"sourceIPAddress = '{address}'"

    def count(where: str) -> tuple[list[str], str]:
        return ["count", where], f"SELECT count(*) FROM t WHERE {where}"

    def facet(path: str, where: str) -> tuple[list[str], str]:
        rows = f"FROM t WHERE {where} AND {path} IS NOT NULL GROUP BY 1"
        arguments = ["facet", path, f"{where} AND {path} IS NOT NULL", "--format", "csv"]
        return arguments, f"SELECT {path}, count(*) {rows}"

    page = ["--order-by", "eventTime", "--desc", "--limit", str(PAGE), "--format", "jsonl"]
    hours = "SELECT date_trunc('hour', eventTime)::VARCHAR, count(*) FROM t"
    return [
        count(f"search('{address}')"),
        facet("userIdentity.userName", there),
        facet("eventName", there),
        count(f"search('{key}')"),
        facet("sourceIPAddress", own),
        facet("requestParameters.bucketName", own),
        count(f"{own} AND errorCode = 'AccessDenied'"),
        count(f"{value.equal('requestParameters.bucketName')} AND NOT {own}"),
        (
            ["histogram", "eventTime", own, "--every", "1h", "--format", "csv"],
            f"{hours} WHERE {own} GROUP BY 1",
        ),
        (
            ["query", own, *page],
            f"SELECT to_json(t) FROM t WHERE {own} ORDER BY eventTime DESC LIMIT {PAGE}",
        ),
    ]


def _counts(output: str) -> list[int]:
    """Return the counts that end a step's lines, in order, and a 1 for each event."""
    ends = [line.replace(",", " ").split()[-1] for line in output.splitlines()]
    return sorted(1 if end[-1] == "}" else int(end) for end in ends if end not in ("count", "0"))


def investigation(stores: Stores, data: Dataset, seed: int) -> Iterator[Row]:
    compile_ours()
    store, file = stores.place(data, Bitstrata), Path(stores.place(data, NestedDuckDb), "t.duckdb")
    totals, steps = Counter[str](), _steps(_Values(data, 1, seed))
    for (verb, *arguments), sql in steps:
        commands = {
            Bitstrata.name: [*_OURS, verb, store, "t", *arguments],
            NestedDuckDb.name: [sys.executable, "-c", _DUCKDB, file, NestedDuckDb.translated(sql)],
        }
        answers = {}
        for name, command in commands.items():
            seconds, output = timed(subprocess.check_output, command)
            totals[name] += seconds
            answers[name] = _counts(output.decode())
        check(sql, answers)
    ratio = totals[NestedDuckDb.name] / totals[Bitstrata.name]
    yield Row(f"{len(steps)} commands, each a new process", "s", dict(totals), ratio, 1.5)
