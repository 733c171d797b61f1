import gzip
import io
import json
import socket
import sys
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import index
from index.cli import executors
from index.cli.commands import load
from persist.blob import Bucket
from tests.index.cli.conftest import EVENTS


def test_a_second_load_appends(run):
    Path("a.csv").write_text(EVENTS)
    assert run("load", "s", "t", "a.csv") == (0, "t: added 4 rows (version 1)\n", "")
    assert run("load", "s", "t", "a.csv", "*.csv", "--json").json["added"] == 8
    assert run("count", "s", "t").out == "12\n"


def test_the_flags_that_say_how_to_read(run):
    text = "title\nzip|when|cost|name\n123|03/04/2025|1,5|Ян\n?|!|2,5|?\n"
    Path("a.dat").write_bytes(text.encode("cp1251"))
    flags = "--format csv --type zip=string --null ? --null ! --delimiter | --encoding cp1251"
    more = "--date-order dmy --decimal , --header-line 2"
    run("load", "s", "t", "a.dat", *flags.split(), *more.split())
    assert run("query", "s", "t", "--format", "jsonl").rows == [
        {"zip": "123", "when": "2025-04-03", "cost": 1.5, "name": "Ян"},
        {"zip": None, "when": None, "cost": 2.5, "name": None},
    ]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["gone.csv"], 1, "gone.csv: no such file"),
        (["a.csv", "--type", "id"], 2, "NAME=VALUE"),
        (["a.csv", "--type", "id=huge"], 2, "not a type"),
        (["a.csv", "--date-order", "x"], 2, "--date-order"),
        (["a.csv", "--upsert"], 1, "no store"),
        (["-", "--new-only"], 2, "pipe"),
        (["a.csv", "--stream"], 2, "one pipe"),
        (["-", "--stream", "--idempotency-key", "k"], 2, "many commits"),
        (["a.csv", "--upsert", "--on-conflict", "ignore"], 2, "either"),
        (["a.csv", "--jobs", "0"], 2, "--jobs"),
        (["-", "--jobs", "2"], 2, "cannot read a pipe"),
        (["a.csv", "--jobs", "2", "--scheduler", "x"], 2, "either"),
        (["a.csv", "--scheduler", "tcp://127.0.0.1:1"], 1, "the extra 'dask'"),
    ],
)
def test_a_mistake_makes_no_store(run, monkeypatch, arguments, code, message):
    monkeypatch.setitem(sys.modules, "distributed", None)
    Path("a.csv").write_text(EVENTS)
    assert message in run("load", "s", "t", *arguments, code=code).err
    assert not Path("s").exists()


def test_index_and_key_must_agree_with_the_table(run):
    Path("a.csv").write_text(EVENTS)
    load = ("load", "s", "t", "a.csv", "--upsert")
    run(*load, "--index", "user,type", "--key", "id")
    run(*load, "--index", "TYPE", "--index", "user", "--key", "ID")
    assert "indexes id, user, type" in run(*load, "--index", "user", code=1).err
    assert "has the key 'id'" in run(*load, "--key", "user", code=1).err


def test_upsert_replaces_what_append_refuses(run, events):
    Path("b.csv").write_text("id,user\n4,di\n5,x\n5,ed\n")
    assert "id = " in run("load", "s", "t", "events.csv", code=1).err
    assert "added 2 rows, deleted 1 row " in run("load", "s", "t", "b.csv", "--upsert").out
    assert "add --key" in run("load", "s", "new", "b.csv", "--upsert", code=1).err
    run("load", "s", "new", "b.csv", "--upsert", "--key", "id")
    assert run("query", "s", "new", "--format", "csv").out == "id,user\n4,di\n5,ed\n"


def test_a_replayed_load_does_nothing(run):
    Path("a.csv").write_text(EVENTS)
    first, again = (run("load", "s", "t", "a.csv", "--idempotency-key", "k") for _ in range(2))
    assert "added 4" in first.out
    assert "used this idempotency key (version 1)" in again.out


@pytest.mark.parametrize(("path", "code", "rows"), [("a.csv", 0, "5\n"), ("-", 1, "1\n")])
def test_losing_the_race_to_make_a_table(run, monkeypatch, path, code, rows):
    def overtaken(fraction):
        with index.open("s") as rival:
            rival.create_table("t", [{"id": 9}], exist_ok=True)

    Path("a.csv").write_text(EVENTS)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(EVENTS.encode())))
    monkeypatch.setattr(load, "progress_bar", lambda title: nullcontext(overtaken))
    assert ("load it again" in run("load", "s", "t", path, code=code).err) == bool(code)
    assert run("count", "s", "t").out == rows


def test_the_loser_of_a_race_checks_its_flags_against_the_winners_table(run, monkeypatch):
    def overtaken(fraction):
        with index.open("s") as rival:
            rival.create_table("t", [{"id": 9}], exist_ok=True)

    Path("a.csv").write_text(EVENTS)
    monkeypatch.setattr(load, "progress_bar", lambda title: nullcontext(overtaken))
    assert "has no key" in run("load", "s", "t", "a.csv", "--key", "id", code=1).err
    assert run("count", "s", "t").out == "1\n"


def test_jobs_give_the_same_table(run):
    Path("a.csv").write_text(EVENTS)
    Path("b.csv").write_text("id,user\n5,di\n")
    run("load", "s", "one", "*.csv")
    run("load", "s", "two", "*.csv", "--jobs", "2")
    assert run("query", "s", "two").out == run("query", "s", "one").out


def test_a_dask_scheduler(run):
    distributed = pytest.importorskip("distributed")
    Path("a.csv").write_text(EVENTS)
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **local) as cluster:
        run("load", "s", "t", "a.csv", "--scheduler", cluster.scheduler_address)
    assert run("count", "s", "t", "user = 'ann'").out == "2\n"


def test_a_cluster_with_no_worker_is_waited_for_aloud(run, monkeypatch):
    distributed = pytest.importorskip("distributed")
    Path("a.csv").write_text(EVENTS)
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, processes=False, **local) as cluster:
        notes = []
        monkeypatch.setattr(executors, "note", lambda text: (notes.append(text), cluster.scale(1)))
        run("load", "s", "t", "a.csv", "--scheduler", cluster.scheduler_address)
        assert notes == [f"waiting for a worker to join the cluster at {cluster.scheduler_address}"]
    assert run("count", "s", "t").out == "4\n"


def test_a_scheduler_that_is_not_there(run, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(executors, "_CONNECT_SECONDS", 0.1)
    Path("a.csv").write_text(EVENTS)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{deaf.getsockname()[1]}", "127.0.0.1:x"):
            assert (
                "cannot reach" in run("load", "s", "t", "a.csv", "--scheduler", address, code=1).err
            )
    assert not Path("s").exists()


def test_progress_shows_on_a_terminal(on_terminal):
    Path("a.csv").write_text(EVENTS)
    assert "100%" in on_terminal("load", "s", "t", "a.csv")


def test_nested_fields_can_be_filtered_and_added_to(run):
    Path("1.jsonl").write_text('{"actor": {"name": "ann"}}\n')
    Path("2.jsonl").write_text('{"actor": {"name": "ann", "role": "admin"}}\n')
    run("load", "s", "t", "1.jsonl", "--flatten", "actor", "--index", "actor.name")
    run("load", "s", "t", "2.jsonl", "--flatten", "actor")
    assert run("count", "s", "t", "\"actor.name\" = 'ann'").out == "2\n"


def test_new_only_takes_each_file_once(run):
    Path("in").mkdir()
    Path("in/a.csv").write_text(EVENTS)
    load = ("load", "s", "t", "in", "--new-only", "--index", "user", "--search", "type")
    run(*load)
    assert run(*load).out == "t: nothing new to load (version 1)\n"
    Path("in/a.csv").write_text(EVENTS + "9,di,login,1\n")
    Path("in/b.csv").write_text("id\n7\n")
    assert [row["id"] for row in run(*load, "--dry-run", "--json").json["rows"]] == [9, 7]
    assert run(*load)[1:] == ("t: added 2 rows (version 2)\n", "")
    assert (
        "alter STORE t --add-search user --drop-search type" in run(*load[:-1], "user", code=1).err
    )


@pytest.mark.parametrize("exists", [False, True])
def test_the_loser_of_a_race_for_new_files_claims_no_rows(run, monkeypatch, exists):
    def overtaken(fraction):
        with index.open("s") as rival:
            rival.load("t", index.Files("a.csv", new_only=True))

    Path("a.csv").write_text(EVENTS)
    if exists:
        Path("b.csv").write_text("id\n7\n")
        run("load", "s", "t", "b.csv")
    monkeypatch.setattr(load, "progress_bar", lambda title: nullcontext(overtaken))
    assert "nothing new" in run("load", "s", "t", "a.csv", "--new-only").out
    assert run("count", "s", "t").out == f"{4 + exists}\n"


def test_a_source_on_s3_is_listed_once_when_the_store_exists(
    events, run, moto, s3_url, monkeypatch
):
    bucket, prefix = s3_url.removeprefix("s3://").split("/", 1)
    moto.client().put_object(Bucket=bucket, Key=f"{prefix}/logs/a.csv", Body=EVENTS.encode())
    listings, real = [], Bucket.objects
    monkeypatch.setattr(Bucket, "objects", lambda *a, **k: listings.append(a) or real(*a, **k))
    for loads, said in enumerate(("added 4 rows", "nothing new"), 1):
        assert said in run("load", "s", "logs", f"{s3_url}/logs/", "--new-only").out
        assert len(listings) == loads


def test_conflicts_and_replacements(run, events):
    Path("b.csv").write_text("id,user\n4,di\n5,ed\n")
    assert "added 1 row (" in run("load", "s", "t", "b.csv", "--on-conflict", "ignore").out
    replaced = run("load", "s", "t", "b.csv", "--replace-where", "id > :n", "--param", "n=2")
    assert "added 2 rows, deleted 3 rows" in replaced.out


def test_the_flags_for_logs_and_their_notes(run):
    Path("a\x1b.log").write_text("14 Mar 25|up\nnoise\n")
    flags = ("--pattern", r"(?P<ts>.*)\|(?P<state>\w+)", "--time-format", "ts=%d %b %y")
    result = run("load", "s", "t", "a\x1b.log", *flags, "--filename", "file", "--skip-bad-rows")
    assert result.err.startswith("note: --skip-bad-rows skipped 1 bad row: a\\x1b.log")
    (row,) = run("query", "s", "t", "--format", "jsonl").rows
    assert (row["ts"][:10], row["state"], row["file"][-6:]) == ("2025-03-14", "up", "a\x1b.log")
    Path("b.csv").write_text("a,b\n'x\\',y',1\n")
    run("load", "s", "u", "b.csv", "--quote", "'", "--escape", "\\")
    assert run("query", "s", "u", "--format", "jsonl").rows == [{"a": "x',y", "b": 1}]


def test_a_dry_run_makes_no_store(run):
    Path("a.csv").write_text(EVENTS)
    shown = run("load", "s", "t", "a.csv", "--dry-run").out
    assert "delta   int64" in shown
    assert "logout" in shown
    assert "nope" in run("load", "s", "t", "a.csv", "--dry-run", "--key", "nope", code=1).err
    assert not Path("s").exists()


def test_a_dry_run_shows_mixed_values_as_the_table_will(run):
    Path("a.jsonl").write_text('{"ms": 9, "m": {"v": 1}}\n{"ms": "slow", "m": {"v": "x"}}\n')
    shown = run("load", "s", "t", "a.jsonl", "--dry-run", "--json").json
    run("load", "s", "t", "a.jsonl")
    with index.open("s") as database:
        rows = database.table("t").scan().read_all()
    assert shown["columns"] == {field.name: str(field.type) for field in rows.schema}
    assert shown["rows"] == rows.to_pylist()


def test_a_column_with_an_empty_name_is_not_taken_for_the_time(run):
    Path("a.jsonl").write_text('{"": 2, "ts": "2025-03-14T09:30:00Z"}\n')
    run("load", "s", "t", "a.jsonl")
    with index.open("s") as database:
        assert database.table("t").time == "ts"


def test_a_limit_of_any_size_gives_the_whole_history(run, events):
    assert len(run("history", "s", "t", "--limit", 10**20, "--json").json) == 1


def test_lack_of_memory_keeps_its_message(run, events, monkeypatch):
    def fail(*arguments, **options):
        raise MemoryError("there is not enough memory to read events.csv")

    monkeypatch.setattr(index.Database, "load", fail)
    assert "to read events.csv" in run("load", "s", "t", "events.csv", code=1).err


def test_from_a_bucket_of_cloudtrail_to_answers(run, moto, s3_url):
    bucket, prefix = s3_url.removeprefix("s3://").split("/", 1)
    for age, name, error in ((1, "ann", "Access denied"), (30, "ann", None), (2, "bob", None)):
        event = {
            "eventTime": f"{datetime.now(UTC) - timedelta(days=age):%Y-%m-%dT%H:%M:%SZ}",
            "userIdentity": {"userName": name},
            "sourceIPAddress": "10.0.0.1",
            **({"errorMessage": error} if error else {}),
        }
        body = gzip.compress(json.dumps({"Records": [event]}).encode())
        moto.client().put_object(Bucket=bucket, Key=f"{prefix}/AWSLogs/{age}.json.gz", Body=body)
    trail, jsonl = (f"{s3_url}/audit", "trail"), ("--format", "jsonl")
    assert run("load", *trail, f"{s3_url}/AWSLogs/", "--new-only").err == ""
    recent = "userIdentity.userName = 'ann' AND eventTime > now() - INTERVAL 7 DAY"
    assert len(run("query", *trail, recent, "--order-by", "eventTime", "--desc", *jsonl).rows) == 1
    denied = ("eventTime", "search(errorMessage, 'denied')", "--every", "1h")
    assert [row["count"] for row in run("histogram", *trail, *denied, *jsonl).rows] == [1]
    seen = ("count(*), min(eventTime), max(eventTime)", "--by", "sourceIPAddress")
    assert [row["count(*)"] for row in run("aggregate", *trail, *seen, *jsonl).rows] == [3]
