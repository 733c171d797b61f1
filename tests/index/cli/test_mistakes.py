import os
import shlex
from importlib.metadata import version
from pathlib import Path

import pytest

from index.cli.parser import COMMANDS
from tools.servers import Fault, proxy_server


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("count s other", "no table 'other'"),
        ("count s t 'usr = 1'", "did you mean user"),
        ("count s t 'user = :u'", "parameter :u"),
        ("query s t --columns nope", "unknown column"),
        ("query s t --cursor junk", "cursor"),
        ("query s t --as-of nope", "no pin 'nope'"),
        ("query s t --as-of 99", "no version 99"),
        ("query s t -o nowhere/o.csv", "cannot write to nowhere/o.csv"),
        ("query s t -o s", "cannot write to s"),
        ("query s t -o new/", "cannot write"),
        ("facet s t nope", "unknown column"),
        ("follow s t --columns nope", "unknown column"),
        ("pin s 2025", "neither a number nor a date"),
        ("unpin s nope", "nope"),
        ("backup s s", "empty place"),
        ("load events.csv t events.csv", "events.csv"),
    ],
)
def test_a_failure_is_exit_1(run, events, line, message):
    result = run(*shlex.split(line), code=1)
    assert result.out == ""
    assert result.err.startswith("error: ")
    assert message in result.err.splitlines()[0]


@pytest.mark.parametrize(
    "line",
    [
        "",
        "frobnicate",
        "count s",
        "count s t --nope",
        "count s t a = 1",
        "count s t --param x",
        "count s t --as-of 03/04/2025",
        "delete s t",
        "delete s t ' '",
        "diff s t",
        "diff s t --since 1 -o o.csv",
        "query s t --limit 0",
        "query s t --limit 5 --all",
        "query s t --format xml",
        "query s t --columns ''",
        "query s t -o o.xlsx",
        "follow s t --timeout nan",
        "gc s --retention 7",
        "gc s --retention -1d",
    ],
)
def test_wrong_usage_is_exit_2(run, line):
    result = run(*shlex.split(line), code=2)
    assert result.out == ""
    assert "--help" in result.err


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "load"])
def test_only_load_makes_a_missing_store(run, name):
    Path("list").write_text("x")
    rest = dict.fromkeys(("facet", "histogram", "aggregate", "delete"), "t c")
    rest |= {"diff": "t --since 1", "update": "t TRUE --set a=1", "restore": "t --to 1"}
    rest |= {"compare": "t c", "context": "t 0", "hunt": "list", "detect": "t --rule a=c"}
    rest = (rest | {"alter": "t --add-index a"}).get(name, "t")
    alone = name in ("status", "log", "compact", "gc", "verify", "ui")
    result = run(name, "s", *([] if alone else rest.split()), code=1)
    assert result.err.startswith("error: there is no store at ")
    assert result.err.count("\n") == 1
    assert os.listdir() == ["list"]


def test_a_missing_bucket(run, s3_url):
    (line,) = run("count", "s3://no-such-bucket/x", "t", code=1).err.splitlines()
    assert "no-such-bucket" in line


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(run, name):
    assert f"\n    bitstrata {name} " in run(name, "--help").out


def test_version(run):
    assert run("--version").out.startswith(f"bitstrata {version('bitstrata')}")


def test_refused_credentials(run, moto, s3_url, monkeypatch):
    with proxy_server(moto) as proxy:
        proxy.inject(Fault(times=None, status=403, code="InvalidAccessKeyId"))
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        (line,) = run("count", s3_url, "t", code=1).err.splitlines()
    assert "credentials" in line
