"""`alter`, `update`, `restore`, and the reports of `schema`, `history` and `log`."""

import shlex
from pathlib import Path

import pytest

import index


def test_alter_makes_each_change(run, events):
    flags = (
        "--drop-index type --drop-column delta --rename user=who --add-column n=int64 "
        "--type id=string --add-search who --rename-to u --json"
    )
    report = run("alter", "s", "t", *flags.split()).json
    assert (report["table"], len(report["changes"])) == ("u", 7)
    schema = run("schema", "s", "u", "--json").json
    types = {column["name"]: column["type"] for column in schema["columns"]}
    assert types == {"id": "string", "who": "string", "type": "string", "n": "int64"}
    assert (schema["indexed"], schema["searched"]) == (["id", "who", "n"], ["who"])
    assert {each["bytes"] > 0 for each in schema["indexes"] if each["kind"] == "words"} == {True}
    assert "index, search  " in run("schema", "s", "u").out
    assert "delta" in run("schema", "s", "t", "--as-of", "1").out


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ("--drop-column id", 1, "key"),
        ("--rename user=type", 1, "already"),
        ("--add-index nope", 1, "nope"),
        ("--add-search id", 1, "id"),
        ("--add-column x=huge", 2, "not a type"),
        ("--rename-to t", 1, "exists"),
    ],
)
def test_alter_checks_everything_before_its_first_commit(run, events, flags, code, message):
    assert message in run("alter", "s", "t", "--drop-index", "delta", *flags.split(), code=code).err
    assert run("status", "s", "--json").json["version"] == 1


def test_alter_says_what_it_did_before_a_value_stopped_it(run, events):
    error = run("alter", "s", "t", "--drop-column", "delta", "--type", "user=int64", code=1).err
    assert "ann" in error
    assert "Done before that: dropped the column delta" in error


def test_an_index_build_shows_progress(on_terminal, events):
    assert "Indexing" in on_terminal("alter", "s", "t", "--add-search", "user")


def test_update_delete_and_restore(run, events):
    line = "update s t 'user = :u' --param u=ann --set 'user=a=b, NULL' --set-null delta"
    assert run(*shlex.split(line)).out == "t: updated 2 rows (version 2)\n"
    assert run("count", "s", "t", "user = 'a=b, NULL' AND delta IS NULL").out == "2\n"
    assert "no rows changed" in run("update", "s", "t", "FALSE", "--set", "delta=1").out
    assert "delta" in run("update", "s", "t", "TRUE", "--set", "delta=x", code=1).err
    assert (
        run("delete", "s", "t", "id > 1", "--dry-run").out == "t: would delete 3 rows (version 2)\n"
    )
    assert run("restore", "s", "t", "--to", "1", "--json").json["version"] == 3
    assert run("count", "s", "t", "user = 'ann'").out == "2\n"
    history = run("history", "s", "t", "--json").json
    assert [(c["action"], c["added"], c["deleted"]) for c in history] == [
        *(("restore", 2, 2), ("update", 2, 2), ("create", 4, 0))
    ]
    assert history[-1]["files"] == [str(Path("events.csv").resolve())]
    assert run("history", "s", "t", "--limit", "1", "--format", "jsonl").rows[0]["version"] == 3


def test_the_log_tells_of_dropped_tables_and_of_other_streams(run, events):
    with index.open("s") as database:
        database.store.map("jobs").put("a", 1)
        database.rename_table("t", "u")
        database.drop_table("u")
    run("load", "s", "u", "events.csv")
    changes = [line.split(maxsplit=2)[2] for line in run("log", "s").out.splitlines()[2:]]
    assert changes[0].startswith("table u: create, added 4 rows, from ")
    assert changes[1:3] == ["table u: drop", "table u: rename_table t to u"]
    assert changes[3].startswith("jobs: write")
    assert changes[-1] == changes[0]


def test_gc_says_that_no_retention_ends_history(run, events):
    assert "history" not in run("gc", "s").out
    assert "would end every table's history" in run("gc", "s", "--retention", "0", "--dry-run").out
    assert "ends every table's history" in run("gc", "s", "--retention", "0").out
