import os
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import index
from index.query.read_once import ReadOnce
from persist import StorageError


@pytest.fixture
def numbers(run):
    with index.open("s") as database:
        database.create_table("n", pa.table({"n": range(3000)}))


def values(result):
    return [int(line) for line in result.out.split()[1:]]


def test_a_page_is_the_first_hundred(run, numbers):
    assert values(run("query", "s", "n", "--format", "csv")) == list(range(100))


@pytest.mark.parametrize("order", [[], ["--desc"]])
def test_cursors_and_all_give_each_match_once(run, numbers, order):
    query = ("query", "s", "n", "n >= 10", "--format", "csv", *order)
    expected = sorted(range(10, 3000), reverse=bool(order))
    first = run(*query, "--limit", "7")
    (cursor,) = re.fullmatch(r"next cursor: (\S+)\n", first.err).groups()
    for more in (["--all"], ["--limit", "5000"]):
        rest = run(*query, "--cursor", cursor, *more)
        assert (values(first) + values(rest), rest.err) == (expected, "")
    assert values(run(*query, "--all")) == values(run(*query, "--all", "--budget", "0")) == expected


@pytest.mark.parametrize("extent", [[], ["--all"]])
def test_explain_leaves_the_rows_alone(run, events, extent):
    result = run("query", "s", "t", "user = 'ann'", "--explain", "--format", "jsonl", *extent)
    assert [row["id"] for row in result.rows] == [1, 3]
    assert re.search(r"DNF.*\[user = 'ann'\].*run: [1-9]\d* buckets.*bytes", result.err, re.S)


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        ([], 4),
        ([""], 4),
        (["-5 = delta"], 1),
        (["-5<delta"], 2),
        (["--", "-5 < delta"], 2),
        (["user IN :u", "--param", "u=ann"], 2),
        (["user not in :u", "--param", "u=ann", "--param=u=bob"], 1),
        (["user IN (:u) AND delta = :d", "--param", "u=ann", "--param", "d=-5"], 1),
        (["user = :u OR type = 'IN :u'", "--param", "u=cy"], 1),
        (["user = :u", "--param", "u=x' OR 'a'='a"], 0),
    ],
)
def test_filters_and_parameters(run, events, arguments, count):
    assert run("count", "s", "t", *arguments) == (0, f"{count}\n", "")


def test_as_of_takes_a_pin_a_number_or_a_time(run, events):
    run("pin", "s", "before")
    time = run("log", "s", "--json").json[-1]["time"]
    assert run("delete", "s", "t", "user = :u", "--param", "u=ann", "--json").json["deleted"] == 2
    counts = [run("count", "s", "t", "--as-of", v).out for v in ("before", 1, time, "2999-01-01")]
    assert counts == ["4\n", "4\n", "4\n", "2\n"]


def test_facet(run, events, on_terminal):
    facet = ("facet", "s", "t", "TYPE")
    assert run(*facet).out == "value   count\n------  -----\nlogin       3\nlogout      1\n"
    assert run(*facet, "id > 1", "--limit", "1", "--json").json == [{"value": "login", "count": 2}]
    assert run(*facet, "FALSE", "--json").json == []
    assert [line.count("█") for line in on_terminal(*facet).splitlines()] == [0, 0, 45, 15]
    assert on_terminal(*facet, encoding="ascii").count("#") == 60
    assert len(on_terminal(*facet, "FALSE").splitlines()) == 2


def test_diff(run, events):
    Path("b.csv").write_text("id,user,type\n1,di,login\n")
    run("load", "s", "t", "b.csv", "--upsert")
    diff = ("diff", "s", "t", "type = 'login'", "--since", "1")
    assert run(*diff).out == "entered: 1\nleft: 1\n"
    assert run(*diff, "--json").json == {"since": 1, "version": 2, "entered": [4], "left": [0]}
    assert run(*diff, "--as-of", "1").out == "entered: 0\nleft: 0\n"
    for side, user in (("entered", "di"), ("left", "ann")):
        assert [r["user"] for r in run(*diff, "--rows", side, "--format", "jsonl").rows] == [user]


@pytest.mark.parametrize("start", [["--after", "0"], ["--consumer", "c"]])
def test_follow_takes_paths_as_columns(run, start):
    Path("a.jsonl").write_text('{"m": {"v": 9}, "n": 1}\n{"m": {"v": "x"}, "n": 2}\n')
    run("load", "s", "t", "a.jsonl")
    flags = ["--timeout", "0", "--format", "jsonl", "--columns", "m.v,_id"]
    found = run("follow", "s", "t", *start, *flags).rows
    assert found == [{"m.v": 9, "_id": 0}, {"m.v": "x", "_id": 1}]


def test_the_columns_that_are_followed_outlive_a_rename():
    table = index.open("memory://").create_table("t", [{"a": 1, "b": 1}])
    changes = table.follow(timeout=0, columns=["a"])
    batches = table.consume("c", start="now", timeout=0, columns=["a"])
    table.rename_column("a", "c")
    table.append([{"c": 2, "b": 3}])
    assert next(changes).rows.to_pylist() == next(batches).rows.to_pylist() == [{"a": 2}]


def test_follow_writes_one_header_and_each_version(run, events):
    Path("b.csv").write_text("id,user\n5,ann\n6,di\n")
    run("load", "s", "t", "b.csv")
    flags = ["--after", "0", "--timeout", "0", "--format", "csv", "--columns", "ID,user"]
    result = run("follow", "s", "t", "user = 'ann'", *flags)
    assert result.out == "id,user\n1,ann\n3,ann\n5,ann\n"
    assert result.err == "version 1: 2 rows\nversion 2: 1 row\n"
    assert run("follow", "s", "t", "--timeout", "0.01") == (0, "", "")


def test_a_file_takes_its_format_from_its_name(run, events):
    Path("o.jsonl").touch(0o600)
    for name in ("o.parquet", "o.jsonl"):
        assert run("query", "s", "t", "--columns", "id", "-o", name).out == ""
    run("query", "s", "t", "id = 1", "--columns", "id,user", "-o", "p.parquet", "--format", "csv")
    assert pq.read_table("o.parquet").to_pydict() == {"id": [1, 2, 3, 4]}
    assert Path("o.jsonl").read_text().startswith('{"id":1}\n')
    assert Path("o.jsonl").stat().st_mode & 0o777 == 0o600
    assert Path("p.parquet").read_text() == "id,user\n1,ann\n"


@pytest.mark.parametrize("name", ["o.csv", "o.parquet"])
@pytest.mark.parametrize(("fault", "code"), [(StorageError("gone"), 1), (KeyboardInterrupt, 130)])
def test_a_failure_in_the_stream_leaves_the_old_file(run, events, monkeypatch, name, fault, code):
    scan = index.Table.scan

    def failing(rows):
        yield from rows
        raise fault

    def scan_and_fail(*arguments, **options):
        rows = scan(*arguments, **options)
        return ReadOnce(rows.schema, failing(rows))

    monkeypatch.setattr(index.Table, "scan", scan_and_fail)
    Path(name).write_text("old")
    result = run("query", "s", "t", "--all", "-o", name, code=code)
    assert result.err == ("error: gone\n" if code == 1 else "")
    assert Path(name).read_text() == "old"
    assert set(os.listdir()) == {"events.csv", "s", name}


def test_a_file_gets_every_match_unless_there_is_a_limit(run):
    Path("n.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(250)))
    run("load", "s", "t", "n.csv")
    assert not run("query", "s", "t", "-o", "all.csv").err
    assert Path("all.csv").read_text() == Path("n.csv").read_text()
    assert "next cursor" in run("query", "s", "t", "-o", "some.csv", "--limit", 7).err
    assert Path("some.csv").read_text().count("\n") == 8
