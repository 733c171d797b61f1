"""`hunt`."""

from pathlib import Path

import pytest

LIST = "# feed\r\n\r\n  192.0.2[.]7  # c2\r\n192.0.2.7\r\n10.0.0.0/8\r\nabsent\r\nCafé\r\n"


@pytest.fixture
def store(run):
    Path("a.jsonl").write_text(
        '{"ts": "2025-03-01T10:00:00Z", "from": {"ip": "192.0.2.7"}, "ok": true}\n'
        '{"ts": "2025-03-02T10:00:00Z", "from": {"ip": "192.0.2.7:80"}, "ok": false}\n'
    )
    Path("b.csv").write_text("at,ip,note\n2025-03-03 10:00:00,10.1.2.3,le café\n", encoding="utf-8")
    run("load", "s", "a", "a.jsonl")
    run("load", "s", "b", "b.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_as_people_save_it_is_hunted_in_every_table(run, store, encoding):
    Path("list.txt").write_bytes(LIST.encode(encoding))
    result = run("hunt", "s", "list.txt", "--format", "csv")
    assert result.out.splitlines() == [
        "table,indicator,path,count,first,last",
        "a,192.0.2.7,from.ip,2,2025-03-01T10:00:00Z,2025-03-02T10:00:00Z",
        "b,10.0.0.0/8,ip,1,2025-03-03T10:00:00Z,2025-03-03T10:00:00Z",
        "b,Café,note,1,2025-03-03T10:00:00Z,2025-03-03T10:00:00Z",
    ]
    assert result.err == "hunted in a, b: 3 of the indicators occur\n"


@pytest.mark.parametrize(
    "form", ['"{}"', "{},", "{}#c2", "- {}", "  '{}', # seen", "{}\u200b", "`{}`\t"]
)
def test_the_marks_of_a_list_are_no_part_of_an_indicator(run, store, form):
    Path("list.txt").write_text(form.format("192.0.2.7"), encoding="utf-8")
    assert [row["count"] for row in run("hunt", "s", "list.txt", "--format", "jsonl").rows] == [2]


@pytest.mark.parametrize("form", ["{},ip", "ip,{}", "{}\tC2", "{0}, {0}", "{0} {0}", '["{}"]'])
def test_several_values_on_a_line_are_refused(run, store, form):
    Path("list.txt").write_text("Mozilla (KHTML, like Gecko)\n" + form.format("192.0.2.7"))
    assert "line 2: this looks like several" in run("hunt", "s", "list.txt", code=1).err


def test_a_table_a_filter_and_a_version(run, store):
    Path("list.txt").write_text(LIST, encoding="utf-8")

    def counts(*flags):
        result = run("hunt", "s", "list.txt", "--format", "jsonl", *flags)
        return [(row["table"], row["count"]) for row in result.rows], result.err

    assert counts("--table", "b")[0] == [("b", 1), ("b", 1)]
    found, notes = counts("--where", "ok = :ok", "--param", "ok=true")
    assert found == [("a", 1)] and "b is left out" in notes and "hunted in a:" in notes
    run("pin", "s", "before")
    run("delete", "s", "a", "ok")
    assert counts("--table", "a")[0] == [("a", 1)]
    assert counts("--table", "a", "--as-of", "before")[0] == [("a", 2)]
    assert "unknown column" in run("hunt", "s", "list.txt", "--where", "no = 1", code=1).err


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"# only this\n\n", "has no indicators"), (b"# caf\xe9\ncaf\xe9\n", "line 2: this is not")],
)
def test_lists_that_are_refused(run, store, data, message):
    Path("list.txt").write_bytes(data)
    assert message in run("hunt", "s", "list.txt", code=1).err


def test_a_fragment_of_a_url_is_no_comment(run):
    Path("t.csv").write_text("url\nhttp://192.0.2.7/a#b\nhttp://192.0.2.7/a#c\n")
    Path("list.txt").write_text("http://192.0.2.7/a#b")
    run("load", "s", "t", "t.csv")
    assert [row["count"] for row in run("hunt", "s", "list.txt", "--format", "jsonl").rows] == [1]


def test_the_hits_of_several_tables_line_up(run, store):
    Path("list.txt").write_text("192.0.2.7\n10.1.2.3\nle café", "utf-8")
    run("load", "s", "c long name", "b.csv")
    lines = run("hunt", "s", "list.txt").out.splitlines()[2:]
    assert len(lines) > 3 and len({line.index("2025") for line in lines}) == 1
