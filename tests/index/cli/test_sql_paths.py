"""Dotted paths in `sql` mean what they do in a filter."""

import json
from pathlib import Path

import pyarrow as pa
import pytest

import index

EVENTS = [
    {"id": 1, "req": {"ms": 9, "user": "ann", "a b": {"ok": True}}, "s3": {"bucketName": "a"}},
    {
        "id": 2,
        "req": {"ms": 1200, "User": "ann", "items": [{"n": 1}, {"n": 2}]},
        "s3": {"BucketName": "b"},
    },
    {"id": 3, "req": "none", "s3": {"bucketName": "a", "BucketName": "b"}, "res": [{"arn": "x"}]},
    {"id": 4, "note": '{"level": "warn"}'},
]


@pytest.fixture
def ask(run):
    Path("t.jsonl").write_text("\n".join(map(json.dumps, EVENTS)))
    run("load", "s", "t", "t.jsonl")
    return lambda query, *flags: run("sql", "s", query, "--format", "jsonl", *flags).rows


@pytest.mark.parametrize(
    "where",
    [
        "req.user = 'ann'",
        "req.ms > 50",
        'req."a b".ok',
        "req.no IS NULL",
        "note.level = 'warn'",
        "s3.bucketName = 'a'",
        "s3.BucketName = 'b'",
        "s3.bucketname = 'b'",
        "list_contains(req.items.n, 2)",
        "list_contains(res.arn, 'x')",
    ],
)
def test_a_path_selects_the_rows_that_a_filter_does(run, ask, where):
    expected = run("query", "s", "t", where, "--columns", "id", "--format", "jsonl").rows
    assert ask(f"SELECT id FROM t WHERE {where} ORDER BY id") == expected != []


def test_paths_go_wherever_columns_do(ask):
    query = "SELECT e.req.user, max(req.ms), sum(req.ms) s FROM t e WHERE req.user = :u GROUP BY 1"
    assert ask(query, "--param", "u=ann") == [{"user": "ann", "max(req.ms)": 1200, "s": 1209}]
    inner = "WITH w AS (SELECT req FROM t LIMIT 1) SELECT req.user.upper() u, 'req.ms' t FROM w"
    assert ask(inner) == [{"u": "ANN", "t": "req.ms"}]
    assert list(ask("SELECT * FROM t WHERE req.ms = 9")[0]) == ["id", "req", "s3", "res", "note"]


def test_an_alias_that_is_named_as_a_column_stays_an_alias(ask):
    assert ask("SELECT note.id FROM t note WHERE note.id = 4") == [{"id": 4}]


def test_tables_that_differ_in_a_paths_kind_lose_no_value(run, ask):
    with index.open("s") as db:
        db.create_table("u", pa.table({"req": pa.array(['{"ms": "slow"}']).cast(pa.json_())}))
    query = "SELECT req.ms FROM t WHERE id = 1 UNION SELECT req.ms FROM u ORDER BY 1"
    assert ask(query) == [{"ms": "9"}, {"ms": "slow"}]


def test_an_error_shows_the_path_as_it_was_written(run, ask):
    error = run("sql", "s", "SELECT id FROM t WHERE req.items.n = 2", code=1).err
    assert (
        "WHERE req.items.n = 2" in error
        and "list_contains(path, value)" in error
        and "bitstrata_path" not in error
    )


def test_a_mixed_path_gives_its_numbers_to_a_sum_and_is_otherwise_text_with_a_note(run):
    events = [{"ms": ms, "req": {"ms": ms}} for ms in (9, 1200, "85", "timeout")]
    Path("m.jsonl").write_text("\n".join(map(json.dumps, events)))
    run("load", "s", "m", "m.jsonl")
    query = "SELECT max(req.ms) a, SUM( m.req.ms ) b, quantile_disc(req.ms, 0) c FROM m"
    summed = run("sql", "s", query, "--format", "jsonl")
    assert (summed.rows, summed.err) == ([{"a": 1200, "b": 1209, "c": 9}], "")
    for name in ("req.ms", "ms"):
        listed = run("sql", "s", f"SELECT {name} FROM m ORDER BY 1", "--format", "jsonl")
        assert [row["ms"] for row in listed.rows] == ["1200", "85", "9", "timeout"]
        assert f"TRY_CAST({name} AS DOUBLE)" in listed.err
