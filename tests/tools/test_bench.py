"""The benchmark's own arithmetic, data and comparing of answers. Its timings are not tests."""

import json
from collections import Counter
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from tools.bench import data, report, work
from tools.bench.answers import agree, comparable
from tools.bench.logs import Logs
from tools.bench.measuring import Row, Timings
from tools.bench.remote import in_a_row
from tools.bench.side_by_side import rows_of
from tools.bench.systems import Bitstrata, DuckDbOnParquet
from tools.bench.trail import Trail
from tools.bench.work import Query, Task
from tools.servers import Request


def test_round_trips_are_the_longest_chain_of_requests():
    spans = [(0, 3), (3, 6), (3, 9), (4, 7), (7, 10)]
    assert in_a_row([Request("GET", "/", start, end) for start, end in spans]) == 3


def test_a_target_is_missed_on_either_side():
    assert [Row("", "", {}, ratio, at_least=2).met for ratio in (1.9, 2)] == [False, True]
    assert [Row("", "", {}, ratio, at_most=2).met for ratio in (2, 2.1)] == [True, False]


def test_the_ratio_is_against_the_fastest_rival_and_only_if_all_agree():
    times = {"bitstrata": 2, "Lance": 18, "DuckDB": 8, "ClickHouse": 1, "floor": 0.5}
    results = {name: Timings([took], [7]) for name, took in times.items()}
    task = Task("count", [], [], [], [("", ("Lance", "DuckDB"), 5), (", all", (), None)])
    table = report.markdown("Counts", list(rows_of(task, results, judged=True)))
    assert table.splitlines()[-2:] == [
        "| count | 2 ms | 18 ms | 8 ms | 1 ms | 0.5 ms | 4 | ≥ 5: **missed**; faster: ClickHouse |",
        "| count, all | 2 ms | 18 ms | 8 ms | 1 ms | 0.5 ms | 0.5 | faster: ClickHouse |",
    ]
    with pytest.raises(AssertionError, match="Lance and bitstrata disagree"):
        list(rows_of(task, results | {"Lance": Timings([18], [8])}, judged=True))


@pytest.mark.parametrize(
    ("kind", "one", "other", "same"),
    [
        ("top", {"n": [9, 9, 5], "id": "abc"}, {"n": [9, 9, 5], "id": "bad"}, True),
        ("top", {"n": [9, 9, 5], "id": "abc"}, {"n": [9, 9, 5], "id": "adc"}, False),
        ("top", {"n": [9, 5], "id": "ab"}, {"n": [5, 9], "id": "ba"}, False),
        ("export", {"n": "aab"}, {"n": "aba"}, True),
        ("export", {"n": "aab"}, {"n": "abb"}, False),
        ("export", {"n": [1, 4]}, {"n": [2, 3]}, False),
        ("aggregate", {"n": [0.1 + 0.2]}, {"n": [0.3]}, True),
        ("aggregate", {"n": [0.3001]}, {"n": [0.3]}, False),
        ("aggregate", {"n": [1, 2]}, {"n": [1]}, False),
        (
            "histogram",
            {"n": [datetime(2025, 1, 1, tzinfo=UTC)]},
            {"n": [datetime(2025, 1, 1)]},
            True,
        ),
    ],
)
def test_answers_may_differ_only_where_both_are_right(kind, one, other, same):
    tables = (pa.table({name: list(v) for name, v in each.items()}) for each in (one, other))
    assert agree(*(comparable(Query(kind, "", "n"), table) for table in tables)) == same


def test_the_logs_are_seeded_with_unique_ids_and_times_slightly_out_of_order():
    rows = Logs().take(1000)
    assert rows == Logs().take(1000) and rows.num_columns == 15
    assert len(rows["id"].unique()) == 1000
    places = pa.compute.sort_indices(rows["ts"]).to_pylist()
    assert 0 < max(abs(at - place) for at, place in enumerate(places)) <= 10


@pytest.mark.parametrize(
    ("make", "ask"), [(data.events, work.on_events), (data.logs, work.on_logs)]
)
def test_no_filter_comes_twice_and_duckdb_agrees_on_each_kind(tmp_path, make, ask):
    dataset, place = make(tmp_path, 10_000), str(tmp_path / "store")
    tasks = ask(dataset, runs=2, seed=1)
    filters = [q.sql for t in tasks for q in (*t.warm_ups, *t.unread, *t.measured) if q.sql]
    assert len(set(filters)) == len(filters)
    Bitstrata.load(dataset, place)
    queries = [query for task in tasks for query in task.measured]
    handles = Bitstrata(place), DuckDbOnParquet(str(dataset.path))
    ours, theirs = (Timings().ask(handle, queries).answers for handle in handles)
    assert agree(ours, theirs) and all(ours)


def leaves(value, path=()):
    if isinstance(value, dict):
        return [leaf for key, inner in value.items() for leaf in leaves(inner, (*path, key))]
    if isinstance(value, list):
        return [leaf for inner in value for leaf in leaves(inner, path)]
    return [path]


def test_the_nested_events_are_seeded_and_have_the_shape_of_cloudtrail():
    lines = Trail().take(5000) + Trail(first=500_000).take(5000)
    assert lines[:50] == Trail().take(50) != Trail(seed=2).take(50)
    paths = Counter(path for line in lines for path in leaves(json.loads(line)))
    assert 1150 < sum(map(len, lines)) / len(lines) < 1300
    assert 29 < paths.total() / len(lines) < 32 and 1000 < len(paths) < 1200
    assert 0.87 < sum(count for _, count in paths.most_common(44)) / paths.total() < 0.93
