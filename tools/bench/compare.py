"""`compare` on the nested events, against a GROUP BY in DuckDB for each of the commonest paths."""

from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from statistics import median

import pyarrow as pa

import index
from tools.bench.answers import check
from tools.bench.data import Dataset
from tools.bench.measuring import Row, timed
from tools.bench.stores import Stores
from tools.bench.systems import Bitstrata, NestedDuckDb

PATHS, SHARE = 50, 0.05

_RUNS = 3
_CHOSEN_BY = "eventName"
_LISTS = {"resources", "items"}
_MAPS_OF_JSON = {"requestParameters", "responseElements"}

_Finding = tuple[str, str, int]


def compare(stores: Stores, data: Dataset) -> Iterator[Row]:
    """Explain the events of a few names, each of which about a twentieth of the events have."""
    ours, theirs = [], []
    with (
        index.open(stores.place(data, Bitstrata), read_only=True) as db,
        closing(NestedDuckDb(stores.place(data, NestedDuckDb))) as duck,
    ):
        table = db.table("t")
        fields = table.fields().sort_by([("count", "descending")]).to_pylist()
        valued = (each["path"] for each in fields if each["kinds"] != ["object"])
        paths = [path for path in valued if path != _CHOSEN_BY][:PATHS]
        counts = table.facet(_CHOSEN_BY)
        names = sorted(counts, key=lambda name: abs(counts[name] - SHARE * data.rows))
        table.compare(f"{_CHOSEN_BY} = '{names[_RUNS]}'")  # So that the handle is running.
        for name in names[:_RUNS]:
            where, sizes = f"{_CHOSEN_BY} = '{name}'", (counts[name], data.rows - counts[name])
            seconds, found = timed(table.compare, where)
            ours.append(seconds * 1e3)
            grouped = {path: timed(duck.sql, _grouping(path, where, *sizes)) for path in paths}
            theirs.append(sum(seconds for seconds, _ in grouped.values()) * 1e3)
            rows = [tuple(row.values())[:3] for row in found.to_pylist() if row["path"] in paths]
            best = _best({path: each for path, (_, each) in grouped.items()}, *sizes)
            check(f"compare {where}", {"DuckDB": best[: len(rows)], "bitstrata": rows})
    times = {Bitstrata.name: median(ours), NestedDuckDb.name: median(theirs)}
    work = f"all paths, against a GROUP BY for each of the {PATHS} commonest"
    yield Row(work, "ms", times, median(theirs) / median(ours), 5)


def _grouping(path: str, where: str, matches: int, others: int) -> str:
    column, *steps = path.split(".")
    value = path
    if column in _MAPS_OF_JSON:
        inner = "".join(f".{step}" + "[*]" * (step in _LISTS) for step in steps[1:])
        value = f"({column}['{steps[0]}'] ->> '${inner}')"
    elif column in _LISTS:
        value = f"[each.{steps[0]} FOR each IN {column}]"
    if not _LISTS.isdisjoint([column, *steps]):
        value = f"unnest(list_distinct({value}))"
    return (
        "SELECT value::VARCHAR, count(*) FILTER (hit) AS ours, count(*) - ours AS theirs "
        f"FROM (SELECT {value} AS value, {where} AS hit FROM t) WHERE value IS NOT NULL "
        f"GROUP BY value ORDER BY ours / {matches} - theirs / {others} DESC LIMIT 20"
    )


def _best(grouped: dict[str, pa.Table], matches: int, others: int) -> list[_Finding]:
    ranked = sorted(
        (Fraction(theirs, others) - Fraction(ours, matches), path, value, ours)
        for path, rows in grouped.items()
        for value, ours, theirs in zip(*rows.to_pydict().values(), strict=True)
    )
    return [each[1:] for each in ranked]
