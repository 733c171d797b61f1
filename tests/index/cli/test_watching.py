"""`detect` and `follow --consumer`."""

import os
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.index.cli.conftest import finished, spawn

pytestmark = pytest.mark.usefixtures("events")

FOLLOW = "follow", "s", "t", "type = 'login'", "--timeout", "0", "--format", "jsonl"


def more(run):
    Path("more.csv").write_text("id,user,type\n5,ann,login\n")
    run("load", "s", "t", "more.csv")


def test_a_consumer_goes_on_where_it_left_off(run):
    assert [row["id"] for row in run(*FOLLOW, "--consumer", "c").rows] == [1, 2, 4]
    assert run(*FOLLOW, "--consumer", "late", "--start", "now").out == ""
    more(run)
    for name in ("c", "late"):
        assert run(*FOLLOW, "--consumer", name, "--columns", "id").rows == [{"id": 5}]
        assert run(*FOLLOW, "--consumer", name).out == ""
    assert "either" in run(*FOLLOW, "--consumer", "c", "--after", "1", code=2).err
    assert "needs --consumer" in run(*FOLLOW, "--start", "now", code=2).err


def test_rows_that_could_not_be_written_come_again(run):
    closed, pipe = os.pipe()
    os.close(closed)
    finished(spawn(*FOLLOW, "--consumer", "c", stdout=pipe))
    os.close(pipe)
    assert len(run(*FOLLOW, "--consumer", "c").rows) == 3


def test_detect_takes_sigma_and_filters_and_writes_the_new_alerts(run):
    Path("rules").mkdir()
    Path("rules/out.yml").write_text(
        "title: Left\nlevel: low\ndetection: {s: {type: LOGOUT}, condition: s}"
    )
    Path("rules/many.yml").write_text("title: Many\ncorrelation: {type: event_count}")
    command = "detect", "s", "t", "rules/", "--rule", "who=user IN :u", "--param", "u=ann"
    first = run(*command, "--format", "jsonl")
    found = [(row["rule"], row["level"], row["row"]) for row in first.rows]
    assert found == [("who", None, 0), ("who", None, 2), ("Left", "low", 2)]
    assert "'Many' (rules/many.yml) cannot run" in first.err
    assert first.err.endswith("3 new alerts from 2 rules\n")
    more(run)
    run(*command, "-o", "new.parquet")
    assert pq.read_table("new.parquet")["row"].to_pylist() == [4]
    assert run("count", "s", "alerts").out == "4\n"


def test_a_dry_run_counts_each_rule(run):
    run("pin", "s", "before")
    more(run)
    command = "detect", "s", "t", "--rule", "none=FALSE", "--rule", "ann=user = 'ann'"
    assert run(*command, "--dry-run", "--format", "csv").out.split() == [
        "rule,count",
        "ann,3",
        "none,0",
    ]
    assert "ann,2" in run(*command, "--dry-run", "--as-of", "before", "--format", "csv").out
    assert "--dry-run" in run(*command, "--as-of", "before", code=2).err
    assert "no table 'alerts'" in run("count", "s", "alerts", code=1).err


def test_mistakes_store_nothing(run):
    assert "--rule" in run("detect", "s", "t", code=2).err
    assert (
        "two rules" in run("detect", "s", "t", "--rule", "r=TRUE", "--rule", "r=FALSE", code=1).err
    )
    assert "no file or folder" in run("detect", "s", "t", "none", code=1).err
    run("detect", "s", "t", "--rule", "r=TRUE", "-o", "none/new.csv", code=1)
    assert "no table 'alerts'" in run("count", "s", "alerts", code=1).err
