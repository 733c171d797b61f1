"""The queries. No filter comes twice, so each is new to a handle the first time that it runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from tools.bench.data import START, STEP_MICROSECONDS, Dataset
from tools.bench.logs import vocabulary

PAGE, COMMONEST = 100, 10
WARM_UPS, UNREAD = 3, 5  # How many filters of each kind get a handle going, and meet a new one.
_SAMPLE_ROWS = 250_000
_MOST_DRAWS = 10_000
_FIVE = ("count(*)", "sum(bytes)", "avg(ms)", "min(ms)", "max(bytes)")


@dataclass(frozen=True)
class Is:
    column: str
    value: Any
    negated: bool = False

    def __str__(self) -> str:
        value = f"'{self.value}'" if isinstance(self.value, str) else self.value
        return f"{'NOT ' * self.negated}{self.column} = {value}"


@dataclass(frozen=True)
class During:
    start: datetime
    stop: datetime

    def __str__(self) -> str:
        return f"ts >= TIMESTAMP '{self.start}' AND ts < TIMESTAMP '{self.stop}'"


@dataclass(frozen=True)
class Query:
    """`kind` names the method of a system that answers it, and `sql` is its filter."""

    kind: str
    sql: str
    column: str = ""  # What it orders by, groups by, searches or exports.
    aggregates: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    compared: tuple[str, ...] = ()  # The columns of the answer that must agree, if not all.
    terms: tuple[list[Is | During], ...] = ()  # The filter as an OR of ANDs, if it is one.

    @classmethod
    def of(cls, kind: str, *terms: list[Is | During]) -> "Query":
        parts = [" AND ".join(map(str, term)) for term in terms]
        sql = parts[0] if len(parts) == 1 else " OR ".join(f"({part})" for part in parts)
        return cls(kind, sql, terms=terms)


@dataclass(frozen=True)
class Task:
    """One kind of query, with different filters for each use."""

    name: str
    warm_ups: list[Query]
    unread: list[Query]
    measured: list[Query]
    # For each line of the report: the end of its name, the peers whose fastest counts, and the
    # least ratio that meets the target. With no peers named, all count.
    targets: list[tuple[str, tuple[str, ...], float | None]] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.measured[0].kind


class Drawing:
    """Makes tasks of queries that are drawn at random, and never the same one twice."""

    def __init__(self, runs: int, seed: int) -> None:
        self._runs, self._used = runs, {""}
        self.random = np.random.default_rng(seed)

    def task(
        self, name: str, draw: Callable[[], Query], *targets: tuple[str, tuple[str, ...], Any]
    ) -> Task:
        queries = []
        for _ in range(_MOST_DRAWS):
            if not (query := draw()).sql or query.sql not in self._used:
                self._used.add(query.sql)
                queries.append(query)
            if len(queries) == WARM_UPS + UNREAD + self._runs:
                # The first draws are the likeliest values, which no use should get more of.
                queries = [queries[at] for at in self.random.permutation(len(queries))]
                warm_ups, rest = queries[:WARM_UPS], queries[WARM_UPS:]
                return Task(name, warm_ups, rest[:UNREAD], rest[UNREAD:], list(targets))
        raise SystemExit(f"{name}: there are not enough different filters. Lower --runs")


class _Draws(Drawing):
    """Draws values from random rows, so that a common value is asked for more often."""

    def __init__(self, data: Dataset, runs: int, seed: int) -> None:
        super().__init__(runs, seed)
        self._rows = next(pq.ParquetFile(data.path).iter_batches(_SAMPLE_ROWS)).drop_null()

    def row(self) -> dict[str, Any]:
        return self._rows.slice(self.random.integers(len(self._rows)), 1).to_pylist()[0]

    def __call__(self, column: str, negated: bool = False) -> Is:
        return Is(column, self.row()[column], negated)

    def row_where(self, column: str, least: float, most: float) -> Callable[[], dict[str, Any]]:
        """Return a source of rows whose value in `column` is that of such a share of the sample."""
        codes = self._rows[column].dictionary_encode().indices.to_numpy()
        counts = np.bincount(codes)[codes]
        places = np.flatnonzero(
            (counts >= least * len(codes)) & (counts <= max(1, most * len(codes)))
        )
        return lambda: self._rows.slice(self.random.choice(places), 1).to_pylist()[0]


def on_events(data: Dataset, runs: int, seed: int) -> list[Task]:
    value = _Draws(data, runs, seed)
    span = timedelta(microseconds=data.rows * STEP_MICROSECONDS)
    rare, middling = value.row_where("sender", 0, 0), value.row_where("package", 0.001, 0.01)

    def dnf(kind: str) -> Query:
        return Query.of(
            kind,
            [value("type"), value("status")],
            [value("package"), value("region", negated=True)],
            [value("sender"), value("status")],
        )

    def one_percent() -> During:
        start = (START + span * value.random.uniform(0, 0.99)).replace(microsecond=0)
        return During(start, (start + span / 100).replace(microsecond=0))

    def equal(row: dict[str, Any], *columns: str) -> list[Is | During]:
        return [Is(column, row[column]) for column in columns]

    draws = {
        "count, one rare sender": lambda: Query.of("count", equal(rare(), "sender")),
        "count, type AND status AND NOT region": lambda: Query.of(
            "count", [value("type"), value("status"), value("region", True)]
        ),
        "count, three-term DNF": lambda: dnf("count"),
        "count, type within 1% of the time span": lambda: Query.of(
            "count", [value("type"), one_percent()]
        ),
        "facet of type under a filter that keeps 24%": lambda: Query.of(
            "facet", [value("status"), value("region", negated=True)]
        ),
        "facet of type under a filter that keeps 0.1 to 1%": lambda: Query.of(
            "facet", equal(middling(), "package")
        ),
        "first 100 rows, rare sender AND type": lambda: Query.of(
            "first", equal(rare(), "sender", "type")
        ),
        "newest 100 rows of the DNF": lambda: dnf("newest"),
    }
    return [value.task(name, draw, ("", (), 1.5)) for name, draw in draws.items()]


def on_flights(data: Dataset, runs: int, seed: int) -> list[Task]:
    value = _Draws(data, runs, seed)

    def route() -> Query:
        row = value.row()
        terms = [Is("carrier", row["carrier"]), Is("dest", row["dest"]), value("origin", True)]
        return Query.of("count", terms)

    draws = {
        "count, carrier AND dest AND NOT origin": route,
        "count, two-term DNF": lambda: Query.of(
            "count", [value("origin"), value("month"), value("carrier", True)], [value("tailnum")]
        ),
        "count, NOT tailnum": lambda: Query.of("count", [value("tailnum", True)]),
    }
    return [value.task(name, draw, ("", (), 1)) for name, draw in draws.items()]


def on_logs(data: Dataset, runs: int, seed: int) -> list[Task]:
    value, duck = _Draws(data, runs, seed), ("DuckDB", "tuned DuckDB")

    def task(name: str, draw: Callable[[], Query], target: float) -> Task:
        return value.task(name, draw, ("", duck, target))

    def wide_range() -> Query:
        least = value.random.integers(700_000)
        return Query("count", f"bytes BETWEEN {least} AND {least + 300_000}")

    def browser() -> Query:  # Such as "Firefox/57."
        return Query("count", f"agent LIKE '%{value.row()['agent'].split()[-1].split('.')[0]}.%'")

    def with_words(kind: str, count: int) -> Query:
        while len(found := sorted(set(filter(_is_whole, value.row()["message"].split())))) < count:
            pass
        words = tuple(value.random.choice(found, count, replace=False).tolist())
        sql = " AND ".join(f"message LIKE '%{word}%'" for word in sorted(words))
        return Query(kind, sql, "message", words=words)

    def filtered(kind: str, column: str, *aggregates: str) -> Callable[[], Query]:
        # One service is 5% of the rows. Leaving out one host in 200 makes each filter a new one.
        return lambda: Query(
            kind, f"{value('service')} AND host <> '{value('host').value}'", column, aggregates
        )

    return [
        value.task(
            "the row with one unique id",
            lambda: Query("look_up", str(value("id"))),
            (", against DuckDB's scan", ("DuckDB",), 10),
            (", against DuckDB with an index on it", ("tuned DuckDB",), None),
        ),
        task("count in 30% of a scattered number's range", wide_range, 1),
        task("LIKE on the user agent", browser, 1),
        task("LIKE on the message", lambda: with_words("count", 1), 0.5),
        value.task(
            "search for two words",
            lambda: with_words("search", 2),
            (", against DuckDB's LIKE", duck, 30),
            (", against Lance's full-text index", ("Lance",), 1),
        ),
        task("5%: newest 100 by time", filtered("top", "ts"), 2),
        task("5%: top 100 by a number", filtered("top", "bytes"), 1.2),
        task("5%: hourly histogram", filtered("histogram", "ts"), 2),
        task("5%: five aggregates by 200 hosts", filtered("aggregate", "host", *_FIVE), 1.2),
        task(
            "5%: distinct users by region",
            filtered("aggregate", "region", "count(DISTINCT usr)"),
            1.5,
        ),
        task("export of a number column (no filter)", lambda: Query("export", "", "bytes"), 0.4),
        task("export of a text column (no filter)", lambda: Query("export", "", "path"), 0.4),
    ]


def _is_whole(word: str) -> bool:
    """Say whether a word is part of no other, so that LIKE and a search for it must agree."""
    return _all_words().count(word) == 1


@cache
def _all_words() -> str:
    return " ".join(vocabulary())
