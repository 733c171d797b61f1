import math
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from index.errors import InputError
from index.values import LOOSE, NeedsText
from tests.index.input.reading import columns, read, table, values


def lines(values, delimiter=","):
    return f"k{delimiter}x\n" + "".join(f'r{delimiter}"{value}"\n' for value in values)


@pytest.mark.parametrize(
    "values",
    [
        ["0870", "12"],
        ["+4412", "12"],
        ["1" + "0" * 29],
        ["9007199254740993", "1.5"],
        ["1234567890123456.7"],
        ["0.1234567890123456789"],
        ["1e999"],
        ["1e-999"],
        ["0x10"],
        ["NA", "EU"],
        ["Nan", "Inf"],
        ["yes", "no"],
        ["192.168.100.200"],
        ["555 123 456"],
        ["1.2.10", "1.3.11"],
        ["2025-02-30"],
        ["13/04/2025", "04/13/2025"],
        ["03/04/2025", "soon"],
        ["2025-01-01T00:00:00", "2025-01-01T00:00:00Z"],
    ],
    ids=str,
)
def test_what_a_type_would_change_stays_text(load, values):
    assert load(lines(values))["x"].to_pylist() == values


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["1", "NA", " -2 ", ""], pa.int64(), [1, None, -2, None]),
        ([str(2**64 - 1)], pa.uint64(), [2**64 - 1]),
        (["1", ".5", "1e3", "-inf"], pa.float64(), [1, 0.5, 1000, -math.inf]),
        (
            ["0.30000000000000004", "1735689600000.125"],
            pa.float64(),
            [0.1 + 0.2, 1735689600000.125],
        ),
        (["1.234"], pa.float64(), [1.234]),
        (["1,234,567", "1,000"], pa.int64(), [1234567, 1000]),
        (["TRUE", "false"], pa.bool_(), [True, False]),
    ],
)
def test_numbers_and_booleans(load, values, kind, expected):
    assert load(lines(values))["x"].combine_chunks() == pa.array(expected, kind)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (text, date(2025, 3, 14))
            for text in ("2025/3/14", "14/3/25", "03-14-2025", "14-Mar-25", "March 14th, 2025")
        ),
        ("04.03.2025", date(2025, 3, 4)),
        ("3/3/2025", date(2025, 3, 3)),
        ("3/14/2025 1:05 PM", datetime(2025, 3, 14, 13, 5)),
        ("3/14/2025 12:05:09 AM", datetime(2025, 3, 14, 0, 5, 9)),
        ("2025-03-14 13:05:00,25", datetime(2025, 3, 14, 13, 5, 0, 250_000)),
        ("2025-03-14T13:05:00+02:00", datetime(2025, 3, 14, 11, 5, tzinfo=UTC)),
        ("Fri, 14 Mar 2025 13:05:00 GMT", datetime(2025, 3, 14, 13, 5, tzinfo=UTC)),
        ("14/Mar/2025:13:05:00 -0100", datetime(2025, 3, 14, 14, 5, tzinfo=UTC)),
    ],
)
def test_date_spellings(load, text, expected):
    assert load(lines([text]))["x"].to_pylist() == [expected]


def test_nanoseconds_are_kept(load):
    column = load(lines(["1970-01-01 00:00:00.000000001"]))["x"]
    assert (column.type, column[0].value) == (pa.timestamp("ns"), 1)


@pytest.mark.parametrize(
    ("content", "flag", "option", "expected"),
    [
        (
            lines(["1/1/2025", "03/04/2025"]),
            "--date-order",
            {"date_order": "dmy"},
            date(2025, 4, 3),
        ),
        (
            lines(["1/1/2025", "03/04/2025"]),
            "--date-order",
            {"date_order": "mdy"},
            date(2025, 3, 4),
        ),
        (lines(["1", "1.234"], ";"), "--decimal", {"decimal": ","}, 1234),
        (lines(["1", "1,234"]), "--decimal", {"decimal": "."}, 1234),
        (lines(["1", "1,5"]), "--decimal", {"decimal": ","}, 1.5),
    ],
)
def test_ambiguity_is_refused_with_the_flag_that_settles_it(load, content, flag, option, expected):
    with pytest.raises(InputError, match=f"data.csv, line 3: .* in column 'x' .*{flag}"):
        load(content)
    assert load(content, **option)["x"][1].as_py() == expected


def test_other_columns_settle_an_ambiguity(load):
    row = load("a;b;c;d\n1.234;0,5;03/04/2025;13/04/2025\n").to_pylist()[0]
    assert (row["a"], row["c"]) == (1234, date(2025, 4, 3))


def test_given_nulls_hold_in_text_too(load):
    table = load("a,b,c\nNA,-999,NA\nEU,1,NA\n", null=["NA", "-999"])
    assert table.to_pydict() == {"a": [None, "EU"], "b": [None, 1], "c": [None, None]}
    assert table["c"].type == pa.null()


@pytest.mark.parametrize(
    ("text", "known", "kind", "expected"),
    [
        ("123", pa.string(), None, "123"),
        ("5", pa.float64(), None, 5.0),
        ("5.0", pa.int8(), None, 5),
        ("300", pa.int8(), pa.int64(), 300),
        ("1.5", pa.int32(), pa.float64(), 1.5),
        ("0.1", pa.float32(), None, pa.scalar(0.1, pa.float32()).as_py()),
        ("0.123456789", pa.float32(), pa.float64(), 0.123456789),
        ("1.50", pa.decimal128(5, 2), None, Decimal("1.5")),
        ("NA", pa.int64(), None, None),
        ("yes", pa.bool_(), None, True),
        ("13:05:00", pa.time64("us"), None, time(13, 5)),
        ("2025-03-14", pa.timestamp("s", "UTC"), None, datetime(2025, 3, 14, tzinfo=UTC)),
        ("2025-03-14 01:00:00.000", pa.timestamp("s"), None, datetime(2025, 3, 14, 1)),
        ("2025-03-14 01:00", pa.date32(), pa.timestamp("us"), datetime(2025, 3, 14, 1)),
        ("[1, 2]", pa.list_(pa.int32()), None, [1, 2]),
    ],
)
def test_a_known_type_is_taken_if_nothing_is_lost(load, text, known, kind, expected):
    column = load(lines([text]), known={"X": known}, named=["X"])["x"]
    assert (column.type, column.to_pylist()) == (known if kind is None else kind, [expected])


@pytest.mark.parametrize(
    ("good", "bad", "known"),
    [("1.5", "x", pa.int32()), ("1", "0870", pa.int64()), ("2025-01-01", "x", pa.date32())],
)
def test_a_value_of_another_kind_is_refused_only_by_a_named_column(load, notes, good, bad, known):
    with pytest.raises(InputError, match=f"line 3: '{bad}' in column 'x' does not fit"):
        load(lines([good, bad]), known={"x": known}, named=["x"])
    column = load(lines([good, bad]), known={"x": known})["x"]
    assert (column.type, values(column)[1]) == (LOOSE, bad)
    assert [f"line 3: '{bad}' in column 'x'" in note for note in notes] == [True]


def test_a_cell_of_a_mixed_column_is_a_number_if_it_spells_one(load):
    numbers = ["9", "-1.50", "1e5", "2.5E-3"]
    texts = ["timeout", "007", "+5", "1234e56", "1" * 25, "true", "NA", "a\\b", "é\t"]
    column = load(lines([*numbers, *texts]))["x"]
    assert (column.to_pylist()[:4], values(column)[4:]) == (numbers, texts)
    assert values(load("k;x\na;1,5\nb;slow\nc;7\n")["x"]) == [1.5, "slow", 7]
    assert load("n,version\n1,3.10\n2,beta\n")["version"].type == pa.string()
    assert load(lines(["a1", "123"]), named=["x"])["x"].type == pa.string()


@pytest.mark.parametrize(
    ("stored", "cells"),
    [(["0870"], ["1234"]), (["timeout"], ["9", "1200"]), (["0870"], ["1", "x"]), (["a"], ["007"])],
    ids=str,
)
def test_cells_that_meet_text_are_read_as_they_would_be_together(load, write, stored, cells):
    together = load(lines([*stored, *cells]))["x"][len(stored) :]
    texts = {"X": pa.array(stored)}
    later = table(write(lines(cells)), {"X": pa.string()}, stored_texts=texts.get)["x"]
    assert (later.type, later.to_pylist()) == (together.type, together.to_pylist())


@pytest.mark.parametrize("name", ["data.csv", "data.jsonl"])
@pytest.mark.parametrize("kind", [pa.date32(), pa.timestamp("us")])
def test_a_column_of_dates_takes_only_what_would_be_inferred_as_one(load, name, kind):
    for text in ("20140328", "10.11.12", "2020_05_31"):
        content = lines([text]) if name == "data.csv" else f'{{"x": "{text}"}}'
        column = load(content, name, known={"x": kind})["x"]
        assert (column.type, str(values(column)[0])) == (LOOSE, text)


def test_a_column_of_words_for_null_has_no_type_yet(load):
    assert load("a,b\n-,1\nNA,2\n")["a"].type == pa.null()
    assert columns(load("a,b\nNA,1\n", known={"a": pa.string()}))["a"] == ["NA"]


def test_declared_types(load):
    types = {"A": "string", "b": "int32", "c": "decimal(30,0)", "d": pa.date32()}
    row = load(f"a,b,c,d\n1,0870,{10**29},20250314\n", types=types).to_pylist()[0]
    assert row == {"a": "1", "b": 870, "c": 10**29, "d": date(2025, 3, 14)}
    with pytest.raises(InputError, match=r"line 3: '1\.5' .* given by --type"):
        load(lines(["1", "1.5"]), types={"x": "int"})


def test_a_column_has_one_type_in_all_files(write):
    paths = [
        write("a,b,c\n1,1,\n", "1.csv"),
        write("A;b;c\nx;2,5;\n", "2.csv"),
        write('{"a": 3, "b": 3, "c": true}', "3.json"),
    ]
    batches = list(read(paths, {}))
    assert {tuple(b.schema.types) for b in batches} == {(LOOSE, pa.float64(), pa.bool_())}
    rows = [list(batch.to_pylist()[0].values()) for batch in batches]
    assert rows == [["1", 1, None], ['"x"', 2.5, None], ["3", 3, True]]


def test_a_number_that_the_table_cannot_take_is_named_by_line(load):
    assert load("ms\n5\n5.5\n", known={"ms": pa.int64()})["ms"].to_pylist() == [5, 5.5]
    with pytest.raises(NeedsText, match=f"line 3: '{2**53 + 1}' in column 'MS'") as refusal:
        load(f"MS\n5\n{2**53 + 1}\n", known={"ms": pa.float64()}, named=["ms"])
    assert refusal.value.column == "ms"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('n,app\n1,"2.4"\n2,"2.40"\n', ["2.4", "2.40"]),
        ("n,python_version\n1,3.9\n2,3.10\n", ["3.9", "3.10"]),
        ("n,commit\n1,1234e56\n2,7654321\n", ["1234e56", "7654321"]),
        ("n,price\n1,1.5\n2,1.50\n", [1.5, 1.5]),
        ('n,price\n1,"12.50"\n2,"3.25"\n', [12.5, 3.25]),
        ('n,price\n1,"1,200.50"\n2,3.5\n', [1200.5, 3.5]),
        ("n,conversion\n1,0.50\n2,0.125\n", [0.5, 0.125]),
    ],
)
def test_codes_keep_their_spelling_and_quantities_are_numbers(load, notes, content, expected):
    assert load(content).column(1).to_pylist() == expected
    assert notes == []
