"""`fields`, `compare` and `context`, the flag `--time`, and what `compact` reports."""

import json
from pathlib import Path

import pytest

import index


@pytest.fixture
def logs(run):
    rows = [
        {"n": n, "host": "ab"[n % 2], "ms": "slow" if n == 3 else n, "ts": 1_700_000_000 - n}
        | {"meta": {"at": f"2025-01-0{n + 1}T00:00:00Z", "zone": "=x" if n < 3 else "y"}}
        for n in range(8)
    ]
    Path("logs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run("load", "s", "t", "logs.jsonl", "--time", "meta.at")


def numbers(result):
    return [row["n"] for row in result.rows]


def test_fields(run, logs):
    found = run("fields", "s", "t", "n < :n", "--param", "n=4", "--format", "jsonl").rows
    assert {"path": "ms", "kinds": ["number", "text"], "count": 4} in found
    assert [row["path"] for row in found] == ["host", "meta.at", "meta.zone", "ms", "n", "ts"]
    assert ["ms", "number,", "text", "8"] in map(str.split, run("fields", "s", "t").out.split("\n"))


def test_compare(run, logs):
    shown = run("compare", "s", "t", "n < 4", "--limit", 1).out.splitlines()
    assert shown[-1].split() == ["meta.zone", "=x", "3", "75.0%", "0%"]
    run("delete", "s", "t", "n = 2")
    flags = "--baseline", "n IN :b", "--param", "b=7", "--limit", 1, "--as-of", 1, "-o", "c.csv"
    run("compare", "s", "t", "-1 < n AND n < 4", *flags)
    assert Path("c.csv").read_text().splitlines()[1] == "meta.zone,'=x,3,0.75,0.0"
    assert "no row matches" in run("compare", "s", "t", "n > 9").err
    assert "did you mean: host = 'a'" in run("compare", "s", "t", "host:a", code=1).err
    run("compare", "s", "t", " ", code=2)


def test_context(run, logs):
    asked = "context", "s", "t", 4, "--format", "jsonl"
    assert numbers(run(*asked, "--before", 1, "--after", 2)) == [3, 4, 5, 6]
    assert numbers(run(*asked, "--by", "host,meta.zone")) == [4, 6]
    assert numbers(run(*asked, "--where", "n IN :n", "--param", "n=4", "--param", "n=1")) == [1, 4]
    assert run(*asked, "--after", 0, "--columns", "_id,ms").rows[3] == {"_id": 3, "ms": "slow"}
    run("delete", "s", "t", "n = 4")
    assert "no row with the id 4" in run(*asked, code=1).err
    assert len(run(*asked, "--as-of", 1).rows) == 8


def test_the_time_is_set_by_load_and_changed_by_alter(run, logs):
    run("load", "s", "t", "logs.jsonl", "--time", "META.at")
    assert (
        "alter STORE t --time ts" in run("load", "s", "t", "logs.jsonl", "--time", "ts", code=1).err
    )
    assert index.open("s")["t"].time == "meta.at"
    assert (
        "set the time to epoch"
        in run("alter", "s", "t", "--time", "epoch", "--rename", "ts=epoch").out
    )
    assert numbers(run("context", "s", "t", 7, "--after", 2, "--format", "jsonl")) == [7, 7, 6]
    run("alter", "s", "t", "--time", "meta.at", "--add-column", "x=int64")
    run("alter", "s", "t", "--time", "nope", "--add-column", "y=int64", code=1)
    run("load", "s", "u", "logs.jsonl", "--time", "nope", code=1)
    assert (index.open("s").tables(), index.open("s")["t"].schema.names[-1]) == (["t"], "x")


def test_compact_says_what_it_did(run, logs):
    run("compact", "s")
    run("delete", "s", "t", "n < 2")
    assert run("compact", "s").out.startswith("erased 2 deleted rows, and rewrote 6; batches")
    run("delete", "s", "t", "n = 2")
    report = run("compact", "s", "--jobs", 2, "--json").json
    assert (report["erased"], report["rewritten"], run("count", "s", "t").out) == (1, 5, "5\n")
