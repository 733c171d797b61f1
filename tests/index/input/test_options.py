"""What a table remembers of its loads' options, and the notes that guesses leave."""

import json
from concurrent.futures import ProcessPoolExecutor
from datetime import date, datetime
from multiprocessing import get_context

import msgspec
import pyarrow as pa
import pytest

import index
from index import Files
from index.input import InputLimits, prepare
from tests.index.input.reading import joined

WORD = "Жизнь"


@pytest.fixture
def later(write):
    """Loads one file with options, and gives the columns of a second that is loaded without."""

    def later(first, second, names=("1", "2"), **options):
        source = prepare(Files(write(first, names[0]), **options), {})
        schema = joined(source.batches({})).schema
        remembered = msgspec.msgpack.decode(msgspec.msgpack.encode(source.options))
        again = prepare(write(second, names[1]), remembered)
        assert again.options == remembered
        known = dict(zip(schema.names, schema.types, strict=True))
        return joined(again.batches(known)).to_pydict()

    return later


@pytest.mark.parametrize(
    ("options", "first", "second", "expected"),
    [
        ({"types": {"z": pa.int16()}}, "z\n1\n", "z\n007\n", {"z": [7]}),
        ({"types": {"z": "int16"}}, "z\n1\n", "z\n0.5\n", {"z": [0.5]}),
        ({"types": {"z": "string"}}, "a\n1\n", "z\n5\n", {"z": ["5"]}),
        ({"types": {"t": "timestamp"}}, "t\n1\n", "t\n60\n", {"t": [datetime(1970, 1, 1, 0, 1)]}),
        ({"null": "?"}, "a\nx\n", "a\n?\nx\n", {"a": [None, "x"]}),
        ({"flatten": "a"}, '{"b":1}', '{"a":{"x":1}}', {"a.x": [1]}),
        ({"date_order": "mdy"}, "d\n1/2/2025\n", "d\n3/4/2025\n", {"d": [date(2025, 3, 4)]}),
        ({"date_order": "mdy"}, "d\n1/2/2025\n", "d\n13/4/2025\n", {"d": [date(2025, 4, 13)]}),
        ({"decimal": ","}, "a;b\n1;2\n", "a;b\n1.234;2\n", {"a": [1234], "b": [2]}),
        ({"time_format": {"d": "%Y%j"}}, "d\n2025001\n", "d\n2025002\n", {"d": [date(2025, 1, 2)]}),
        (
            {"time_format": {"d": "%Y%j"}},
            "d\n2025001\n",
            "d\n2025-01-02\n",
            {"d": [date(2025, 1, 2)]},
        ),
        ({"delimiter": ":"}, "a:b\n1:2\n", "a:b\n3:4\n", {"a": [3], "b": [4]}),
        ({"delimiter": ":"}, "a:b\n1:2\n", "a,b\n3,4\n", {"a": [3], "b": [4]}),
        ({"encoding": "cp1251"}, "a\nx\n", f"a\n{WORD}\n".encode("cp1251"), {"a": [WORD]}),
        ({"encoding": "cp1251"}, "a\nx\n", f"a\n{WORD}\n", {"a": [WORD]}),
        ({"header_line": 0}, "1,2\n", "3,4\n", {"column_1": [3], "column_2": [4]}),
        ({"header_line": 2}, "x,y\na,b\n1,2\n", "z,w\na,b\n3,4\n", {"a": [3], "b": [4]}),
        ({"header_line": 2}, "x,y\na,b\n1,2\n", "a,b\n3,4\n", {"a": [3], "b": [4]}),
        ({"quote": "none"}, "a,b\n1,x\n", 'a,b\n1,"y"\n', {"a": [1], "b": ['"y"']}),
        ({"quote": "none"}, "a,b\n1,x\n", 'a,b\n1,"y,z"\n', {"a": [1], "b": ["y,z"]}),
        ({"escape": "\\"}, "a,b\n1,x\n", "a,b\n1,y\\,z\n", {"a": [1], "b": ["y,z"]}),
        ({"escape": "\\"}, "a,b\n1,x\n", 'a,b\n1,"c:\\"\n', {"a": [1], "b": ["c:\\"]}),
        ({"format": "logfmt"}, "a=1\n", "a=2\n", {"a": [2]}),
        ({"format": "logfmt"}, "a=1\n", '{"a": 2}', {"a": [2]}),
        ({"pattern": r"got (?P<a>\d)"}, "got 1\n", "got 2\n", {"a": [2]}),
        ({"format": "csv"}, "a\n1\n", '{"a": 2}', {"a": [2]}),
    ],
)
def test_a_later_load_follows_earlier_options_unless_it_differs(
    later, options, first, second, expected
):
    assert later(first, second, **options) == expected


def test_a_remembered_log_format_gives_way_to_a_file_named_otherwise(later):
    assert later("x\n", "a\n1\n", ("1.log", "2.csv"), format="lines") == {"a": [1]}
    assert later("x\n", "a\n1\n", ("1.csv", "2.csv"), format="lines") == {"line": ["a", "1"]}


def test_options_add_up_and_skipping_is_not_remembered(write):
    files = Files(
        write("a\n1\n"), types={"A": "int8"}, flatten="y", skip_bad_rows=True, new_only=True
    )
    earlier = {"types": {"a": "string", "b": "date"}, "flatten": ["x"], "future": 1}
    assert prepare(files, earlier).options == {
        "types": {"A": "int8", "b": "date"},
        "flatten": ["x", "y"],
        "future": 1,
    }


@pytest.mark.parametrize(
    ("content", "options", "said"),
    [
        ("k,ms\na,1\nb,2\nc,#REF!\n", {}, ["line 4", "'#REF!'", "'ms'", "--null"]),
        ('{"ms":1}\n{"ms":2}\n{"ms":"slow"}\n', {}, ["line 3", "'slow'", "'ms'"]),
        ("Sales, March\n\nk,n,m\na,1,2\n", {}, ["line 1", "line 3", "--header-line"]),
        ("ann,GET\nbob,GET\n", {}, ["line 1", "--header-line 0"]),
        (b"k\nx\ncaf\xe9\n", {}, ["line 3", "--encoding"]),
        ('"k","v"\n"1","3.1"\n"2","3.10"\n', {}, ["line 3", "'v'", "--type v=string"]),
        (
            '{"n":1}\n{"n":2,"m":"\\\\ud83d \\ud83d\\ude00 \\ud83d"}',
            {},
            ["line 2", "'m'", "U+FFFD"],
        ),
        ("k,cost\na,$5\nb,$10.50\n", {}, ["line 2", "'cost'", "has a unit"]),
        ("apple\npear\n", {"name": "words.txt"}, ["'apple'", "--format lines"]),
        ("x,y\nz,w\n", {"known": {"a": pa.string(), "b": pa.string()}}, ["--header-line 0"]),
        ('{"items": [{"id": 1, "name": "ann"}, {"id": 2, "name": "bob"}]}', {}, ["'items'"]),
        ("k\n1\n", {"types": {"y": "int"}}, ["--type names 'y'"]),
        ("k\n1\n", {"flatten": "y"}, ["--flatten names 'y'"]),
    ],
)
def test_a_guess_has_one_note(load, notes, content, options, said):
    load(content, **options)
    (note,) = notes
    assert [words for words in said if words not in note] == []


def test_clean_files_have_no_notes(load, notes):
    load(
        "zip,phone,n,word,id\n00870,+4412345678,1,NA,a1\n12345,5551234567,NA,x,17\n54321,,2,y,b2\n"
    )
    load('{"id":"12","o":{"a":1},"t":"2025-03-14"}\n{"id":"13","o":{"a":"x"}}\n{"id":"x"}')
    load("k\n1\n", known={"y": pa.int8(), "k": pa.int8()}, types={"y": "int8"})
    assert notes == []


def test_half_a_character_is_replaced_and_whole_ones_are_kept(load):
    text = json.dumps({"m": "\\ud83d \U0001f600 \ud83d"})
    assert load(text)["m"].to_pylist() == ["\\ud83d \U0001f600 \ufffd"]


def test_notes_from_workers_reach_the_caller_once(write, notes):
    paths = [write("n,m\n1,2\nx\n" + "3,caf\xe9\n", f"{n}.csv") for n in range(3)]
    source = prepare(Files(paths, skip_bad_rows=True), {}, InputLimits(bundle_bytes=1))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pieces = source.pieces({}, pool.map)
    assert [sum(map(len, piece.read())) for piece in pieces] == [2, 2, 2]
    assert len(notes) == 1
    assert "skipped 3 bad rows" in notes[0]


def test_a_preview_has_the_types_of_the_whole_input(write):
    path = write('{"N": 1, "o": {"a": 1}}\n' * 20 + '{"N": 0.5, "late": true, "o": {"b": "x"}}\n')
    db = index.open("memory://")
    db.create_table("t", [{"n": 1}])
    rows = db.preview("t", path, rows=2)
    db.load("t", path)
    assert rows.schema == db.table("t").schema
    assert rows.schema.field("o").type == pa.struct({"a": pa.int64(), "b": pa.string()})
    assert rows.to_pydict() == {"n": [1, 1], "o": [{"a": 1, "b": None}] * 2, "late": [None] * 2}
