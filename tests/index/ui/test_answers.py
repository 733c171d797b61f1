"""What the server answers: exact values, conditions that select them, exports and commands."""

import csv
import io
import json
import os
import shlex
import subprocess
import sys
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import index
from index.ui import catalogue, listings, selection
from tests.index.ui.conftest import START
from tests.index.ui.tables import TEXTS, logs


@pytest.fixture(scope="module")
def database(store):
    with index.open(store, read_only=True) as database:
        yield database


def walk(nodes):
    for node in nodes:
        yield node
        yield from walk(node.get("children", ()))


def selected(table, value):
    """Return the ids that a value includes, having checked that it excludes all the others."""
    included, excluded = table.ids(value["include"]), table.ids(value["exclude"])
    assert included == table.ids() - excluded, value
    return included


@pytest.mark.parametrize(("name", "unnamed"), [("awkward", {"7", "8"}), ("untidy", {"1", "2"})])
def test_each_value_of_a_row_has_conditions_that_select_it(site, database, name, unnamed):
    table, matches, without = database.table(name), site.matches(name), set()
    for id in table.ids():
        for node in walk(site.ask("row", **matches, id=str(id))["nodes"]):
            if "include" in node:
                assert id in selected(table, node), node
            elif node["kind"] != "json" and node["text"] not in (None, "[]", "{}"):
                without.add(node["text"])
    assert without == unnamed  # No path reaches the elements of an array that is inside a string.


@pytest.mark.parametrize(
    ("name", "some"),
    [("awkward", {"a.b", '"a"."b"', 'a."c d".e', "tags", "json.a"}), ("untidy", {"o.l.id"})],
)
def test_a_click_on_a_facet_selects_as_many_rows_as_it_counted(site, database, name, some):
    table, at = database.table(name), site.ask("view", table=name)["at"]
    fields = [each for each in site.ask("fields", **at)["fields"] if each["rows"]]
    assert some <= {each["name"] for each in fields}
    for field in filter(lambda each: each["countable"], fields):
        for value in site.ask("facet", **at, column=field["name"], limit=20)["values"]:
            if not (value["text"] or "").startswith("{"):
                assert len(selected(table, value)) == value["count"], (field, value)


def test_large_integers_and_nanoseconds_are_sent_exactly(site):
    page = site.ask(
        "rows", **site.matches("awkward"), columns=["at", "not"], order_by="at", limit=2
    )
    assert page["columns"] == [
        ["2023-11-14T22:13:20.12345679", "2023-11-14T22:13:20.123456789"],
        ["0", "18446744073709551615"],
    ]
    bounded = site.matches("awkward", start="2023-11-14T22:13:20.12345679Z")
    assert site.ask("count", **bounded) == {"matches": 1, "total": len(TEXTS), "notes": []}


def test_a_huge_value_is_cut_in_the_table_and_whole_in_its_row(serve, tmp_path):
    text, numbers = "x" * 50_000, list(range(5000))
    with index.open(tmp_path) as database:
        database.create_table("t", [{"text": text, "numbers": numbers}])
    site = serve(tmp_path)
    page = site.ask("rows", **site.matches("t"), columns=["text"])
    assert page["columns"] == [["x" * 340 + "…" + "x" * 60]]
    first, second = site.ask("row", **site.matches("t"), id=page["ids"][0])["nodes"]
    assert (first["text"], json.loads(second["text"])) == (text, numbers)


@pytest.mark.parametrize("where", ["n = 1 OR n = 200", "n IN (1, 200) -- a comment"])
def test_the_range_bounds_the_whole_filter(site, where):
    matches = site.matches("logs", where=where, end="2025-03-02T00:00:00Z")
    assert site.ask("count", **matches)["matches"] == 1


def test_a_mistake_is_placed_in_the_users_own_text(site):
    view = site.ask("view", table="logs", where=" n = 1) OR (n = 2", start="2025-03-02T00:00:00Z")
    assert view["mistake"]["position"] == 6


def test_a_split_counts_the_commonest_values_in_each_bin(site):
    found = site.ask("histogram", **site.matches("logs"), column="ts", every="1d", by="level")
    assert found["starts"] == ["2025-03-01T00:00:00Z", "2025-03-02T00:00:00Z"]
    assert found["counts"] == [144, 144]
    series = {each["text"]: each["counts"] for each in found["series"]}
    assert series == {"info": [72, 72], "warn": [24, 24], "error": [24, 24], None: [24, 24]}
    unique = site.ask("histogram", **site.matches("logs"), column="ts", every="1d", by="n")
    assert [each["counts"] for each in unique["series"]] == [[1, 0]] * 6


def test_a_wide_table_opens_with_its_telling_columns(serve, tmp_path):
    rows = [
        {"message": f"the request number {n} was answered", "same": "x", "id": f"{n * 7919:032x}"}
        | {"level": "ab"[n % 2], "who": {"kind": "user", "name": f"u{n % 9}"}, "rare": None}
        | {"updated": START, "tags": ["a"], "ts": START + timedelta(seconds=n)}
        for n in range(400)
    ]
    with index.open(tmp_path) as database:
        database.create_table("t", rows)
    view = serve(tmp_path).ask("view", table="t")
    assert view["columns"] == ["ts", "level", "who.name", "message"]
    assert (view["order_by"], view["facets"]) == ("ts", ["level", "who.name"])


def test_the_version_of_a_format_is_the_last_choice_of_facet(serve, tmp_path):
    rows = [dict.fromkeys(["eventVersion", *"abcd"], "xy"[n % 2]) for n in range(20)]
    with index.open(tmp_path) as database:
        database.create_table("t", rows)
    assert serve(tmp_path).ask("view", table="t")["facets"] == list("abcd")


def test_a_table_opens_whatever_its_maps_hold(serve, tmp_path):
    far = pa.array([[("k", 2**62)], None], pa.map_(pa.string(), pa.timestamp("us")))
    numbered = pa.array([[(1, "x")], []], pa.map_(pa.int64(), pa.string()))
    with index.open(tmp_path) as database:
        database.create_table("t", pa.table({"far": far, "numbered": numbered}))
    site = serve(tmp_path)
    fields = site.ask("fields", **site.ask("view", table="t")["at"])["fields"]
    assert [field["name"] for field in fields] == ["far", "far.k", "numbered", 'numbered."1"']


def test_a_long_list_has_the_commonest_fields_and_a_search_finds_any(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(listings, "_MOST_FIELDS", 3)
    monkeypatch.setattr(catalogue, "_RECENT_ROWS", 10)
    texts = [json.dumps({f"own{n}": {"x": 1}, "usual": n}) for n in range(150)]
    with index.open(tmp_path) as database:
        database.create_table("t", pa.table({"j": [*texts, "{broken", '{"a":' * 5000]}))
    site = serve(tmp_path)
    view = site.ask("view", table="t", where="usual = 1")
    assert view["hints"] == ["j.usual = 1"]
    listed = site.ask("fields", **view["at"])
    assert [each["name"] for each in listed["fields"]] == ["j", "j.own0.x", "j.usual"]
    assert listed["others"] == 299
    found = site.ask("fields", **view["at"], search="N17")
    assert [each["name"] for each in found["fields"]] == ["j.own17", "j.own17.x"]


def test_the_requests_of_one_view_read_one_version(location, serve):
    with index.open(location) as database:
        table = database.create_table("t", logs([START] * 6))
        site = serve(location)
        before = site.matches("t")
        table.append(logs([START] * 6))
    assert site.ask("count", **before)["matches"] == 6
    assert len(site.ask("rows", **before, columns=["n"])["ids"]) == 6
    assert site.ask("histogram", **before, column="ts")["counts"] == [6]
    assert site.ask("facet", **before, column="level")["values"][0]["count"] == 3
    assert site.ask("count", **site.matches("t"))["matches"] == 12


@pytest.mark.parametrize("is_slow", [False, True])
def test_a_slow_filter_is_run_once_for_the_count_the_histogram_and_the_facets(
    site, monkeypatch, is_slow
):
    where, filters = f"message LIKE '%try%' AND n != -{1 + is_slow}", []

    def spy_on(name):
        method = getattr(index.Table, name)

        def spy(table, *arguments, **options):
            filters.extend(each for each in arguments if where in str(each))
            return method(table, *arguments, **options)

        monkeypatch.setattr(index.Table, name, spy)

    for name in ("ids", "count", "histogram", "value_counts"):
        spy_on(name)
    monkeypatch.setattr(selection, "_QUICK_SECONDS", -1 if is_slow else 1000)
    matches = site.matches("logs", where=where)
    assert site.ask("count", **matches)["matches"] == 24
    assert site.ask("facet", **matches, column="actor.name")["values"][0]["count"] == 24
    split = site.ask("histogram", **matches, column="ts", every="1d", by="level")
    assert split["counts"] == split["series"][0]["counts"] == [12, 12]
    assert len(filters) == (1 if is_slow else 5)


READERS = {
    "csv": lambda data: [int(row["n"]) for row in csv.DictReader(io.StringIO(data.decode()))],
    "jsonl": lambda data: [json.loads(line)["n"] for line in data.splitlines()],
    "parquet": lambda data: pq.read_table(pa.BufferReader(data))["n"].to_pylist(),
}


@pytest.mark.parametrize("format", READERS)
def test_an_export_has_every_match_in_order(site, format):
    matches = site.matches("logs", where="n >= 8")
    reply = site.get(site.path("export", **matches, format=format, order_by="ts"))
    assert reply.headers["Content-Disposition"] == f'attachment; filename="logs.{format}"'
    assert READERS[format](reply.body) == list(range(287, 7, -1))


def test_the_command_gives_the_rows_of_the_view(serve, tmp_path):
    name, texts = 'x, "y" $z', [text for text in TEXTS if text != "\0"]
    with index.open(tmp_path) as database:
        database.create_table("-t", [{name: text, "n": n} for n, text in enumerate(texts)])
        database.store.pin("then")
        database.table("-t").delete("n = 0")
    site = serve(tmp_path)
    values = site.ask("facet", **site.matches("-t", as_of="then"), column=name, limit=9)["values"]
    where = " OR ".join(value["include"] for value in values if value["text"] != "null")
    view = site.matches("-t", as_of="then") | {"columns": ["n", name], "order_by": "n"}
    command = site.ask("command", **view | {"where": where})["command"]
    assert command.isprintable()
    script = f'bitstrata() {{ "$PYTHON" -m index.cli "$1" --format jsonl "${{@:2}}"; }}; {command}'
    output = subprocess.check_output(
        ["bash", "-c", script], env=os.environ | {"PYTHON": sys.executable}
    )
    expected = [{"n": n, name: text} for n, text in enumerate(texts) if text != "null"]
    assert list(map(json.loads, output.splitlines())) == expected[::-1]
    assert site.ask("command", **view | {"where": "n = '\0'"})["command"] is None


def test_the_command_gives_more_than_one_page(site):
    command = shlex.split(site.ask("command", **site.matches("logs"))["command"])
    output = subprocess.check_output([sys.executable, "-m", "index.cli", *command[1:]], text=True)
    assert len(output.splitlines()) == 2 + 288
