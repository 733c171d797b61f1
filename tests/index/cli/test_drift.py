"""Loads of files that differ from the earlier ones, and the questions asked afterwards."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest

import index

JSONL = ("--format", "jsonl")


def write_rows(name, *rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def ids(run, where):
    return [row["id"] for row in run("query", "s", "t", where, *JSONL).rows]


@pytest.mark.parametrize("value", ["200", "1.5", "true", "2025-03-01", "2025-03-01T10:00:00Z"])
def test_skipping_bad_rows_drops_no_row_for_a_type_that_was_only_inferred(run, value):
    Path("a.csv").write_text(f"id,status\n1,{value}\n")
    Path("b.csv").write_text(f"id,status\n2,OK\n3,{value}\n")
    run("load", "s", "t", "a.csv")
    note = run("load", "s", "t", "b.csv", "--skip-bad-rows", "--dry-run").err
    assert "b.csv, line 2: 'OK' in column 'status' does not fit " in note
    assert run("load", "s", "t", "b.csv", "--skip-bad-rows").err == note
    assert ids(run, "status = 'OK'") == [2]
    constant = f"'{value}'" if "-" in value else value
    assert ids(run, f"status = {constant}") == [1, 3]


@pytest.mark.parametrize("strict", [False, True])
def test_a_remembered_type_or_a_strict_table_makes_a_misfit_a_bad_row(run, strict):
    write_rows("a.jsonl", {"id": 1, "status": 200})
    write_rows("b.jsonl", {"id": 2, "status": "OK"}, {"id": 3, "status": 404})
    with index.open("s") as db:
        types = None if strict else {"status": pa.int64()}
        db.create_table("t", index.Files("a.jsonl", types=types), strict=strict)
    assert "skipped 1 bad row" in run("load", "s", "t", "b.jsonl", "--skip-bad-rows").err
    assert ids(run, "TRUE") == [1, 3]


@pytest.mark.parametrize("name", ["events", "app.log", "app.jsonl"])
def test_json_lines_cut_anywhere_in_the_first_line(run, name):
    first = '{"id":1,"who":"é","to":[{"id":8}],"of":{"id":9}}'.encode()
    rest = '\n{"id":2,"who":"é"}\n{"id":3,"who":"ü"}\n'.encode()
    for cut in range(1, len(first)):
        Path(name).write_bytes(first[cut:] + rest)
        error = run("load", "s", "t", name, "--dry-run", code=1).err
        assert f"{name}, line 1: " in error and "--skip-bad-rows" in error
        result = run("load", "s", "t", name, "--dry-run", "--skip-bad-rows", "--json")
        assert result.json["rows"] == [{"id": 2, "who": "é"}, {"id": 3, "who": "ü"}]
        assert f"skipped 1 bad row: {name}, line 1 " in result.err


def test_a_banner_above_json_lines_is_no_header(run):
    Path("out").write_text('starting,now\n{"id":2,"n":1}')
    assert "out, line 1: " in run("load", "s", "t", "out", code=1).err
    run("load", "s", "t", "out", "--skip-bad-rows")
    assert ids(run, "n = 1") == [2]


@pytest.fixture
def drifted(run):
    """The table `t`, whose two list columns have become JSON text."""
    write_rows("a.jsonl", {"id": 1, "resources": [{"ARN": "x"}, {"ARN": "y"}], "tags": ["a", "b"]})
    write_rows(
        "b.jsonl",
        {"id": 2, "resources": {"ARN": "x"}, "tags": "a"},
        {"id": 3, "resources": "nothing", "tags": ["c"]},
    )
    assert run("load", "s", "t", "a.jsonl", "--index", "resources.ARN,tags").err == ""
    assert run("load", "s", "t", "b.jsonl").err == ""


def test_list_contains_still_works_in_json_text(run, drifted):
    assert ids(run, "list_contains(resources.ARN, 'x')") == [1, 2]
    assert ids(run, "NOT list_contains(resources.ARN, 'y')") == [2]
    assert ids(run, "list_contains(tags, 'a')") == [1, 2]
    assert ids(run, "NOT list_contains(tags, 'a')") == [3]


def test_sql_reads_json_text(run, drifted):
    query = "SELECT resources->>'ARN' AS one, resources->>'$[*].ARN' AS every FROM t ORDER BY id"
    assert run("sql", "s", query, *JSONL).rows == [
        {"one": None, "every": ["x", "y"]},
        {"one": "x", "every": []},
        {"one": None, "every": None},
    ]


@pytest.mark.parametrize(
    ("condition", "advice"),
    [
        ("resources.ARN = 'x'", "list_contains(path, value)"),
        ("(resources->'ARN') IS NULL", "column->>'$.field'"),
        ("list_contains(tags, 'a')", "column->>'$[*]'"),
        ("search(tags, 'a')", "ILIKE '%word%'"),
        ("tags <<= '10.0.0.0/8'", "LIKE '10.%'"),
        ("tags::INET IS NULL", "LIKE '10.%'"),
    ],
)
def test_sql_says_what_to_write_instead(run, drifted, condition, advice):
    error = run("sql", "s", f"SELECT id FROM t WHERE {condition}", code=1).err
    assert advice in error and "INSTALL" not in error


@pytest.mark.parametrize("flags", [[], ["--type", "session=string"], ["--index", "session.at"]])
def test_nested_times_compare_with_now(run, flags):
    recent = datetime.now(UTC) - timedelta(hours=1)
    times = [recent.isoformat(), "2020-01-01T00:00:00Z", "soon", None]
    write_rows("a.jsonl", *({"id": n, "session": {"at": at}} for n, at in enumerate(times)))
    run("load", "s", "t", "a.jsonl", *flags)
    assert ids(run, "session.at > now() - INTERVAL 1 DAY") == [0]
    assert ids(run, "NOT session.at > now() - INTERVAL 1 DAY") == [1]
    assert ids(run, "(session.at < now()) IS NULL") == [2, 3]


def test_a_mistyped_source_on_s3_makes_no_store(run, s3_url):
    assert "no data file" in run("load", "s", "t", f"{s3_url}/lgos/", code=1).err
    run("load", "s", "t", "s3://no-such-bucket/logs/", "--new-only", code=1)
    result = run("load", "s", "t", f"{s3_url}/lgos/", "--new-only")
    assert "the store was not made" in result.err and "nothing new" in result.out
    assert not Path("s").exists()
