"""What only a whole process shows: its imports, signals, pipes and locale."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

import index
from tests.index.cli.conftest import finished, spawn
from tools import demo

COUNTS = ["2475", "6192", "334153", "2512"]


def in_new_process(*commands):
    """Run commands in one new process, and return their output and the modules it loaded."""
    script = (
        f"import sys, index.cli\nfor each in {commands!r}: assert index.cli.main(each) == 0\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, set(done.stderr.split())


def test_the_flights(run, location):
    run("load", location, "flights", demo.flights_file(), "--null", "NA")
    out, modules = in_new_process(
        *(["count", location, "flights", where] for where in demo.FILTERS)
    )
    assert out.split() == COUNTS
    assert not modules & {"pandas"}


def test_the_demo_starts_afresh_and_finds_the_intruder(tmp_path, capsys):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/stale").touch()
    demo.main(tmp_path / "store", events=1000)
    _, load, detect, query, hunt, compare = capsys.readouterr().out.split("$ bitstrata ")
    assert "added 1,043 rows" in load
    assert detect.count("made an administrator") == detect.count("read from outside") == 1
    assert query.count(" backup ") == 5
    assert re.search(r"203.0.113.7 +sourceIPAddress +43 ", hunt)
    assert re.search(r"sourceIPAddress +203.0.113.7 +40 ", compare)
    assert re.findall(r"(\d+) .* ms .* ms ", compare) == COUNTS


def test_queries_import_nothing_heavy(run):
    Path("a.jsonl").write_text(
        '{"a": "=x,", "b": [1.0], "c": {"d": true}, "e": "2025-01-01T10:00Z"}\n{}'
    )
    run("load", "s", "t", "a.jsonl")
    _, modules = in_new_process(
        ["count", "s", "t", "a > 'a' OR e < '2026-01-01'"],
        *(["query", "s", "t", "--desc", "--format", name] for name in ("table", "csv", "jsonl")),
        ["query", "s", "t", "--order-by", "e", "--vertical"],
        ["histogram", "s", "t", "e"],
        ["aggregate", "s", "t", "count(*), max(e)", "--by", "a", "--desc"],
        *([name, "s", "t"] for name in ("schema", "history")),
        *([name, "s"] for name in ("status", "log")),
    )
    assert not modules & {"pandas", "rich", "boto3", "dask", "pyarrow.parquet", "pyarrow.csv"}
    assert not modules & {"duckdb", "index.input", "index.write"}


def test_ctrl_c_during_imports_is_quiet(events):
    script = (
        "import os, signal, sys\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "slow = lambda event, given: event == 'import' and given[0] in ('numpy', 'click')\n"
        "sys.addaudithook(lambda *what: slow(*what) and os.kill(os.getpid(), signal.SIGINT))\n"
        "from index.cli import main\nmain()"
    )
    done = subprocess.run([sys.executable, "-c", script, "count", "s", "t"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, b"", b"")


def test_a_closed_pipe_is_no_error(run):
    with index.open("s") as database:
        database.create_table("t", pa.table({"n": range(100_000)}), index=[])
    process = spawn("query", "s", "t", "--all", "--format", "csv")
    assert process.stdout.readline() == b"n\n"
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_one_line(events):
    with open("/dev/full", "wb") as full:
        result = finished(spawn("count", "s", "t", stdout=full))
    assert result == (1, "", "error: cannot write to standard output: No space left on device\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_follow_flushes_and_a_signal_ends_it_quietly(events, number):
    # A test run in the background would pass on that it ignores Ctrl-C.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = spawn("follow", "s", "t", "id = 1", "--after", "0", "--format", "jsonl")
    signal.signal(signal.SIGINT, before)
    assert b'"ann"' in process.stdout.readline()
    assert process.stderr.readline() == b"version 1: 1 row\n"
    process.send_signal(number)
    assert finished(process) == (128 + number, "", "")


def test_a_signal_ends_a_long_sql_query(events):
    endless = "SELECT range FROM range(1000000000000) WHERE range < 3000000 OR hash(range) = 1"
    process = spawn("sql", "s", endless, "--format", "csv")
    try:
        assert process.stdout.readline() == b"range\n"
        process.terminate()
        result = finished(process)
    finally:
        process.kill()
    assert (result.code, result.err) == (143, "")


def test_an_ascii_locale(run):
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    load = spawn("load", "s", "tablé", "-", stdin=subprocess.PIPE, env=env)
    assert finished(load, "é,n\n日本,1\nx,2\n".encode()).code == 0
    result = finished(spawn("query", "s", "tablé", "é = '日本'", "--format", "csv", env=env))
    assert result == (0, "é,n\n日本,1\n", "")
    Path("é.csv").write_text("x§\ny§\n", "utf-8")
    assert finished(spawn("load", "ş", "t", "é.csv", "--pattern", "(?P<é>.)§", env=env)).code == 0
    assert finished(spawn("pin", "ş", "é", env=env)).code == 0
    query = spawn("query", "ş", "t", "--as-of", "é", "--columns", "é", "-o", "ö.csv", env=env)
    assert finished(query).code == 0
    assert Path("ö.csv").read_text("utf-8").split() == ["é", "x", "y"]
