import csv
import datetime as dt
import io
import json
import math
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import index
from index.cli.output.formats import Format, write_rows
from index.render.sinks import Sink
from persist import StorageError

NASTY = "[red]a\x1b[2J\x9b\u202e\n"
SPELLED = r"[red]a\x1b[2J\x9b\u202e\n"

# A value, its type, and its JSON.
VALUES = [
    (2**64 - 1, pa.uint64(), "18446744073709551615"),
    (-(2**63), pa.int64(), "-9223372036854775808"),
    (-2.0, pa.float64(), "-2.0"),
    (0.1 + 0.2, pa.float64(), "0.30000000000000004"),
    (1e300, pa.float64(), "1e+300"),
    (0.1, pa.float32(), "0.1"),
    (-math.inf, pa.float64(), '"-Infinity"'),
    (Decimal("0.0000000001"), pa.decimal128(38, 10), "0.0000000001"),
    (Decimal("9" * 36 + ".10"), pa.decimal128(38, 2), "9" * 36 + ".10"),
    (True, pa.bool_(), "true"),
    ("", pa.string(), '""'),
    (' é,"\\\r\n\x1b\u202e', pa.string(), r'" é,\"\\\r\n\u001b\u202e"'),
    (b"a\\\x00\xff", pa.binary(), r'"a\\x5C\\x00\\xFF"'),
    (dt.date(2025, 3, 4), pa.date32(), '"2025-03-04"'),
    (1, pa.timestamp("ns"), '"1970-01-01T00:00:00.000000001"'),
    (10_000, pa.timestamp("ms", "Asia/Tokyo"), '"1970-01-01T00:00:10Z"'),
    (dt.time(1, 2, 30, 500_000), pa.time64("us"), '"01:02:30.5"'),
    (90, pa.duration("s"), '"90"'),
    (["a", None, '"'], pa.list_(pa.string()), r'["a",null,"\""]'),
    ([], pa.list_(pa.int64()), "[]"),
    ({"a": 1, "b": [2]}, None, '{"a":1,"b":[2]}'),
]
ONE_WAY = [
    (math.nan, pa.float64(), '"NaN"'),
    ([1, 2], pa.list_(pa.int8(), 2), "[1,2]"),
    ([[1], None, []], None, "[[1],null,[]]"),
    ([("k", 1)], pa.map_(pa.string(), pa.int8()), '[{"key":"k","value":1}]'),
    ({"t": 1}, pa.struct({"t": pa.timestamp("ns")}), '{"t":"1970-01-01T00:00:00.000000001"}'),
    (uuid.UUID(int=1).bytes, pa.uuid(), '"00000000-0000-0000-0000-000000000001"'),
    (2**63 - 1, pa.timestamp("us"), '"294247-01-10T04:00:54.775807"'),
    (2**31 - 1, pa.date32(), '"5881580-07-11"'),
    (None, pa.null(), "null"),
]


def stored(values):
    columns = {f"c{at}": pa.array([None, v, v], kind) for at, (v, kind, _) in enumerate(values)}
    return store({"n": [0, 1, 2], **columns})


def store(columns):
    with index.open("s") as database:
        return database.create_table("t", pa.table(columns)).scan().read_all()


def test_json_lines_are_exact(run):
    values = VALUES + ONE_WAY
    stored(values)
    nulls, filled, _ = run("query", "s", "t", "--format", "jsonl").out.splitlines()
    assert set(json.loads(nulls).values()) == {0, None}
    assert filled == '{"n":1,' + ",".join(f'"c{n}":{v[2]}' for n, v in enumerate(values)) + "}"
    assert run("query", "s", "t", "n = 1", "--format", "jsonl").out == filled + "\n"
    for format, lines in (("table", 2), ("csv", 1), ("jsonl", 0)):
        assert run("query", "s", "t", "FALSE", "--format", format).out.count("\n") == lines


@pytest.mark.parametrize("name", ["o.csv", "o.parquet"])
def test_load_reads_back_what_query_wrote(run, name):
    rows = stored(VALUES)
    run("query", "s", "t", "--all", "-o", name)
    run("load", "s", "t", name)
    with index.open("s") as database:
        assert database.table("t").scan().read_all().slice(3).equals(rows)


LOADED = ['{"o":{"a":1.50,"z":null},"v":"x \\"y\\""}', '{"o":{"b":[],"n":12},"v":7}']


@pytest.mark.parametrize(
    "command",
    [
        ["query"],
        ["query", "--all"],
        ["diff", "--since", 0, "--rows", "entered"],
        ["follow", "--after", 0, "--timeout", 0],
    ],
)
def test_nothing_that_was_loaded_as_json_is_respelled(run, command):
    Path("a.jsonl").write_text("\n".join(LOADED).replace(":", ": "))
    run("load", "s", "t", "a.jsonl")

    def lines(format):
        return run(command[0], "s", "t", *command[1:], "--format", format).out.splitlines()

    assert lines("jsonl") == LOADED
    cells = [['{"a":1.50,"z":null}', 'x "y"'], ['{"b":[],"n":12}', "7"]]
    assert list(csv.reader(lines("csv")))[1:] == cells
    assert [line.split(maxsplit=1) for line in lines("table")[2:]] == cells


def test_paths_into_json_are_aligned_and_have_their_notes(run):
    Path("a.jsonl").write_text("\n".join(LOADED))
    run("load", "s", "t", "a.jsonl")
    assert run("query", "s", "t", "--columns", "o.n,v").out.splitlines()[2:] == [
        'NULL  x "y"',
        "  12  7",
    ]
    assert run("aggregate", "s", "t", "max(v)").err.startswith("note: ")
    run("query", "s", "t", "-o", "o.parquet")
    assert pa.types.is_struct(pq.read_schema("o.parquet").field("o").type)


def test_the_guard_against_formulas(run):
    texts = ["=1+1", "+1", "-1+2", "@a", "\tx", " =1", "-5", "a=b"]
    store({"=h": texts, "n": [-1] * len(texts)})

    def cells(*flags):
        return list(csv.reader(io.StringIO(run("query", "s", "t", "--format", "csv", *flags).out)))

    guarded = [f"'{text}" for text in texts[:-2]] + texts[-2:]
    assert cells() == [["'=h", "n"], *([text, "-1"] for text in guarded)]
    said = run("query", "s", "t", "-o", "o.csv").err
    assert "7 values got a '" in said and "JSON Lines and Parquet" in said
    assert not run("query", "s", "t", "-o", "o.csv", "--no-formula-guard").err
    assert [row[0] for row in cells("--no-formula-guard")] == ["=h", *texts]


def test_a_table_aligns_and_tells_nulls_from_text(run):
    store({"text": [None, "", "NULL", "日本語"], "n": [1, 20, 300, None]})
    assert run("query", "s", "t").out.splitlines() == [
        "text       n",
        "------  ----",
        "NULL       1",
        "          20",
        '"NULL"   300',
        "日本語  NULL",
    ]


def test_a_long_type_is_shown_whole_under_a_short_rule(run):
    with index.open("s") as db:
        db.create_table("t", [{"who": {f"field{n}": n for n in range(20)}}])
    *_, rule, line = run("schema", "s", "t").out.splitlines()
    assert set(rule) == {"-", " "} and len(rule) < 80
    assert line.endswith("field19: int64>")


def test_only_a_terminal_crops(run, on_terminal):
    store({"a": ["x" * 300], "b": ["y" * 300], "c": ["z" * 300]})
    assert run("query", "s", "t").out.endswith("  ".join(c * 300 for c in "xyz") + "\n")
    *lines, hint = on_terminal("query", "s", "t").splitlines()
    assert lines[2] == f"{'x' * 26}...  {'y' * 26}..."
    assert hint.startswith("no room for c")


def test_no_text_of_a_user_acts_on_a_terminal(run, on_terminal):
    with index.open("s") as database:
        database.create_table(NASTY, [{NASTY: NASTY}], key=NASTY)
        database.store.register(NASTY)
    for arguments, code in (
        (["pin", "s", NASTY], 0),
        (["query", "s", NASTY, "--explain"], 0),
        (["query", "s", NASTY, "--format", "csv"], 0),
        (["facet", "s", NASTY, NASTY], 0),
        (["status", "s"], 0),
        (["log", "s"], 0),
        (["count", NASTY, "t"], 1),
        (["load", "s", "t", NASTY], 1),
        (["status", "s", NASTY], 2),
        (["drop", "s", NASTY], 0),
    ):
        shown = on_terminal(*arguments, code=code)
        assert SPELLED[:13] in shown
        assert not set(shown) & set("\x1b\x9b\u202e")


def test_parquet_is_refused_on_a_terminal(events, on_terminal):
    assert "-o FILE" in on_terminal("query", "s", "t", "--format", "parquet", code=2)


def test_parquet_that_stops_short_has_no_footer(tmp_path):
    batch = pa.record_batch({"n": [1]})

    def failing():
        yield batch
        raise StorageError("gone")

    with Path(tmp_path / "o").open("wb") as file, pytest.raises(StorageError):
        write_rows(Sink(file, "o"), Format.PARQUET, batch.schema, failing(), False)
    with pytest.raises(pa.ArrowInvalid):
        pq.read_table(tmp_path / "o")
