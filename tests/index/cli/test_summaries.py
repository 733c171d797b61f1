"""Ordering, `histogram`, `aggregate` and `sql`."""

import os
import shlex
import sys
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

import index

JSONL = ("--format", "jsonl")


def at(day, hour=0, month=1):
    return datetime(2025, month, day, hour, tzinfo=UTC)


@pytest.fixture
def visits(run):
    rows = [
        {"n": 1, "ts": at(3), "who": {"name": "ann"}, "ms": 5.0},
        {"n": 2, "ts": at(1, 10), "who": {"name": "bob"}, "ms": float("nan")},
        {"n": 3, "ts": None, "who": {"name": "ann"}, "ms": 1.0},
        {"n": 4, "ts": at(1, 13), "who": {"name": "cy"}, "ms": None},
    ]
    with index.open("s") as database:
        database.create_table("t", rows)


def numbers(result):
    return [row["n"] for row in result.rows]


def test_order_by_pages_and_streams(run, visits):
    ordered = ("query", "s", "t", "--order-by", "ts", "--desc", *JSONL)
    first = run(*ordered, "--limit", "2")
    cursor = first.err.removeprefix("next cursor: ").strip()
    assert numbers(first) + numbers(run(*ordered, "--cursor", cursor)) == [1, 4, 2, 3]
    assert numbers(run(*ordered, "--all")) == [1, 4, 2, 3]
    assert numbers(run(*ordered, "--all", "--cursor", cursor)) == [2, 3]
    assert "timeout" in run(*ordered, "--all", "--timeout", "0", code=1).err


def test_vertical_rows_and_paths(run, visits):
    shown = run("query", "s", "t", "n < 3", "--columns", "n,who.name", "--vertical").out
    assert shown.splitlines() == [
        *("--- row 1 ---", "n         1", "who.name  ann"),
        *("--- row 2 ---", "n         2", "who.name  bob"),
    ]
    run("query", "s", "t", "--vertical", *JSONL, code=2)


def test_a_table_too_wide_shows_its_order_and_filter_columns_first(on_terminal):
    with index.open("s") as database:
        database.create_table("t", [{f"column{n}": n for n in range(30)}])
    shown = on_terminal("query", "s", "t", "column20 > 1", "--order-by", "column25")
    assert shown.split()[:3] == ["column25", "column20", "column0"]
    assert "--vertical" in shown
    fits = on_terminal("query", "s", "t", "column2 > 1", "--columns", "column1,column2")
    assert fits.split()[:2] == ["column1", "column2"]


def test_json_columns_and_empty_structs(run):
    texts = pa.array(['{"a":\n 1.10, "b": "\u202e"}', None], pa.json_())
    with index.open("s") as database:
        database.create_table("t", pa.table({"j": texts, "e": pa.array([{}, None], pa.struct([]))}))
    lines = run("query", "s", "t", *JSONL).out.splitlines()
    assert lines == ['{"j":{"a":1.10,"b":"\\u202e"},"e":{}}', '{"j":null,"e":null}']
    run("query", "s", "t", "-o", "o.parquet")
    assert parquet.read_table("o.parquet")["e"].to_pylist() == ["{}", None]


def test_a_histogram_in_a_pipe_has_only_bins_with_rows(run, visits):
    assert run(
        "histogram", "s", "t", "ts", "n > :n", "--param", "n=1", "--every", "1d", *JSONL
    ).rows == [{"start": "2025-01-01T00:00:00Z", "count": 2}]


def chart(on_terminal, *arguments):
    lines = on_terminal("histogram", "s", "t", *arguments).splitlines()[2:]
    return [" ".join(line.replace("\N{FULL BLOCK}", "").split()) for line in lines]


def test_a_histogram_on_a_terminal_shows_its_gaps(on_terminal, visits):
    assert chart(on_terminal, "ts", "--every", "1h") == [
        *("2025-01-01T10:00:00Z 1", "2025-01-01T11:00:00Z 0", "2025-01-01T12:00:00Z 0"),
        *("2025-01-01T13:00:00Z 1", "(34 empty bins) 0", "2025-01-03T00:00:00Z 1"),
    ]
    assert chart(on_terminal, "ts", "--every", "1d", "--by", "who.name") == [
        *("2025-01-01 bob 1", "2025-01-01 cy 1", "2025-01-02 0", "2025-01-03 ann 1")
    ]
    assert chart(on_terminal, "ms", "--every", "1.5") == [
        "0.0 1",
        "1.5 0",
        "3.0 0",
        "4.5 1",
        "NaN 1",
    ]
    assert chart(on_terminal, "ts", "FALSE") == []


def test_a_chart_follows_the_calendar_of_its_zone(on_terminal):
    with index.open("s") as database:
        database.create_table(
            "t", [{"ts": at(25, 12, 10)}, {"ts": at(28, 12, 10)}, {"ts": at(31, 12, 12)}]
        )
    zone = ("--tz", "Europe/Paris")  # Its clocks go back on 26 October.
    days = chart(on_terminal, "ts", "--every", "1d", *zone)
    assert days[:4] == ["2025-10-25 1", "2025-10-26 0", "2025-10-27 0", "2025-10-28 1"]
    months = chart(on_terminal, "ts", "--every", "1mo", *zone)
    assert months == ["2025-10-01 2", "2025-11-01 0", "2025-12-01 1"]


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("", ["ann", "bob", "cy"]),
        ("--desc", ["cy", "bob", "ann"]),
        ("--order-by 'MAX(ms)'", ["ann", "bob", "cy"]),
        ("--order-by 'max(ms)' --desc", ["bob", "ann", "cy"]),
        ("--order-by n --desc --limit 1", ["ann"]),
    ],
)
def test_aggregate_orders_as_queries_do(run, visits, flags, names):
    grouped = ("aggregate", "s", "t", "count(*) AS n, max(ms)", "--by", "who.name", *JSONL)
    assert [row["who.name"] for row in run(*grouped, *shlex.split(flags)).rows] == names


@pytest.mark.parametrize(
    ("flags", "keys"),
    [
        ("", ["9", "1200", "-", "timeout"]),
        ("--desc", ["1200", "9", "timeout", "-"]),
        ("--order-by ms", ["9", "1200", "-", "timeout"]),
    ],
)
def test_aggregate_puts_the_numbers_among_mixed_keys_first(run, flags, keys):
    Path("a.jsonl").write_text('{"ms": "timeout"}\n{"ms": 1200}\n{"ms": "-"}\n{"ms": 9}\n')
    run("load", "s", "t", "a.jsonl")
    grouped = run("aggregate", "s", "t", "count(*)", "--by", "ms", *JSONL, *shlex.split(flags))
    assert [row["ms"] for row in grouped.rows] == keys


def test_sql_joins_the_tables_of_one_version(run, visits):
    with index.open("s") as database:
        database.create_table("people", [{"name": "ann", "team": "a'b"}])
        database.table("t").delete("n = 1")
    query = (
        "SELECT count(*) AS n, max(ts)::TEXT AS last, ':team' AS kept FROM t JOIN people "
        "ON who.name = name WHERE team IN :team AND t.n < :n"
    )
    flags = ("--param", "team=a'b", "--param", "n=10", *JSONL)
    assert run("sql", "s", query, *flags).rows == [{"n": 1, "last": None, "kept": ":team"}]
    assert run("sql", "s", query, *flags, "--as-of", "2").rows == [
        {"n": 2, "last": "2025-01-03 00:00:00+00", "kept": ":team"}
    ]
    assert (
        run("sql", "s", "SELECT * FROM range(200000)", "--format", "csv").out.count("\n") == 200_001
    )


def test_sql_spells_intervals_and_pivots(run, visits):
    assert run("sql", "s", "SELECT max(ts) - min(ts) AS d FROM t", *JSONL).rows == [
        {"d": "P0M1DT50400S"}
    ]
    pivot = "PIVOT (SELECT who.name, n FROM t) ON name USING max(n)"
    assert run("sql", "s", pivot, *JSONL).rows == [{"ann": 3, "bob": 2, "cy": 4}]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("COPY t TO 'o.csv'", "only reads"),
        ("EXPLAIN ANALYZE COPY t TO 'o.csv'", "only reads"),
        ("ATTACH 'o.db'", "only reads"),
        ("DELETE FROM t", "only reads"),
        ("SET TimeZone = 'Asia/Tokyo'", "only reads"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("", "one statement"),
        ("SELECT * FROM 'a.csv'", "disabled"),
        ("SELECT nope FROM t", "nope"),
        ("SELECT * FROM nope", "nope"),
        ("SELECT who.name::INT FROM t", "ann"),
        ("SELECT if(range < 900000, 1, error('late')) FROM range(1000000)", "late"),
    ],
)
def test_sql_refuses_briefly_and_writes_nothing(run, visits, query, message):
    Path("a.csv").write_text("a\n1\n")
    error = run("sql", "s", query, "-o", "o.csv", code=1).err
    assert message in error
    assert error.count("\n") <= 5
    assert sorted(os.listdir()) == ["a.csv", "s"]


def test_sql_without_duckdb_says_what_to_install(run, visits, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert "bitstrata[sql]" in run("sql", "s", "SELECT 1", code=1).err
