import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from index.errors import InputError
from index.input import InputLimits
from tests.index.input.reading import read, table

ROWS = [{"n": n, "text": f'é, "{n}" ]', "tags": ["a"] * (n % 3)} for n in range(60)]
FORMS = {
    "lines": "".join(json.dumps(row) + "\n" for row in ROWS),
    "crlf and blanks": "".join(json.dumps(row) + "\r\n\r\n" for row in ROWS),
    "array on one line": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=2),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "records": json.dumps({"Records": ROWS[:50]}) + json.dumps({"Records": ROWS[50:]}),
    "utf-16": json.dumps(ROWS, ensure_ascii=False).encode("utf-16"),
}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_every_form_is_told_by_its_content(load, content):
    assert load(content, "data").to_pylist() == ROWS


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ('"1" "2"', ["1", "2"]),
        ('"true"', ["true"]),
        ('"3/14/2025"', [date(2025, 3, 14)]),
        ('"x" 3.10 1e5 [1.50] NaN', ["x", "3.10", "1e5", "[1.50]", "NaN"]),
        ('{"a":1} {"a":"x"}', ['{"a":1}', '{"a":"x"}']),
        ('{"a":1} [1] {"b":null}', ['{"a":1}', "[1]", '{"b":null}']),
        ('"2025-03-14T01:00:00Z" null', [datetime(2025, 3, 14, 1, tzinfo=UTC), None]),
        ('"2025-03-14" "x"', ["2025-03-14", "x"]),
        ("1 2.5", [1.0, 2.5]),
        ('1 "NA"', [1, None]),
        ('1 "2" true [1] {"a":1}', ["1", "2", "true", "[1]", '{"a":1}']),
        ("1 true", ["1", "true"]),
        ("9007199254740993 0.5", ["9007199254740993", "0.5"]),
        (f"{10**30}", [str(10**30)]),
        ("12345678901234567.89", ["12345678901234567.89"]),
        ("[1] [] [2.5,null]", [[1.0], [], [2.5, None]]),
        ('{"a":1} {"b":["x"]}', [{"a": 1, "b": None}, {"a": None, "b": ["x"]}]),
    ],
)
def test_types(load, values, expected):
    content = "".join(f'{{"x": {value}}}\n' for value in values.split())
    assert load(content, "data.jsonl")["x"].combine_chunks() == pa.array(expected)


@pytest.mark.usefixtures("small_blocks")
def test_late_keys_and_late_types_count(load):
    table = load('{"a": 1, "o": {"k": 1}}\n' * 100 + '{"a": "x", "o": {"j": 2}, "b": true}\n')
    assert table.to_pylist()[-2:] == [
        {"a": "1", "o": {"k": 1, "j": None}, "b": None},
        {"a": "x", "o": {"k": None, "j": 2}, "b": True},
    ]


def test_long_numbers_keep_their_digits(load):
    exact = Decimal("12345678901234567.89")
    table = load(f'{{"a": {exact}, "b": [{exact}]}}', types={"a": "decimal(20,2)"})
    assert table.to_pylist() == [{"a": exact, "b": [exact]}]


def test_known_types(load):
    struct = pa.struct({"k": pa.float64(), "j": pa.string()})
    known = {"a": pa.string(), "b": pa.float64(), "c": pa.list_(pa.string()), "d": struct}
    table = load('{"a": "2025-01-01", "b": 5, "c": [], "d": {"k": 1}}', known=known)
    assert table.schema.types[:2] == [pa.string(), pa.float64()]
    assert table["d"].type == pa.struct({"k": pa.float64()})
    with pytest.raises(InputError, match="line 3: 'x' in column 'b'"):
        load('{"b": 1}\n\n{"b": "x"}\n', known=known)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n' * 99 + '{"a": }\n', "line 100: this object is not valid JSON"),
        ('{"a": 1}\n{"a": "cut', "line 2: this object never closes"),
        ('[{"a": 1},\n{"a": 2}', "the array never closes"),
        ('{"a": "cut\n{"a": 1}\n{"b": "x"}\n', "line 1: this object is not valid JSON"),
        ("[1, 2]", "line 1: each row must be a JSON object"),
        ('{"n": 1}\n{"a": ' + "[" * 130 + "]" * 130 + "}", "line 2: column 'a' nests too deeply"),
        ('{"a": ' + "[" * 5000 + "]" * 5000 + "}", "nests too deeply"),
    ],
    ids=range(7),
)
def test_bad_json_is_named(load, content, message):
    with pytest.raises(InputError, match=f"data.json.*{message}"):
        load(content, "data.json")


@pytest.mark.parametrize("row", [{"Records": [1, 2]}, {"Records": [{"a": 1}], "n": 1}])
def test_a_column_named_records_is_no_envelope(load, row):
    assert load(json.dumps(row), "data").to_pylist() == [row]


def test_names_in_another_letter_case_are_one_column_unless_a_file_has_both(write):
    paths = [write('{"Id": 1}', "1.json"), write('{"id": 2}', "2.json")]
    for limits in (None, InputLimits(block_bytes=4)):
        assert table(paths, limits=limits).to_pydict() == {"Id": [1, 2]}
        both = read(write('{"Id": 1}\n{"id": 2}\n'), limits=limits)
        assert {frozenset(batch.schema.names) for batch in both} == {frozenset(["Id", "id"])}


def test_text_does_not_depend_on_the_writer_s_spaces_and_escapes(load):
    text = '{"a": {"k" : "\\u00e9\\/", "n": [ 1.50 ]}, "b": "tab\there"}'
    row = {"a": '{"k":"é/","n":[1.50]}', "b": "tab\there"}
    assert load(text, types={"a": "string"}).to_pylist() == [row]


def test_a_json_column_takes_values_and_json_text(load):
    text = '{"a": {"k": 1}}\n{"a": "[1]"}\n{"a": "x"}\n{"a": 5}\n{"a": null}'
    column = load(text, known={"a": pa.json_()})["a"]
    assert (column.type, column.to_pylist()) == (pa.json_(), ['{"k":1}', "[1]", '"x"', "5", None])


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("indent", [None, 1])
def test_a_row_far_into_an_array_is_named_by_line(load, indent):
    text = (
        "[\n" + ",\n".join(json.dumps({"n": n}, indent=indent) for n in [*range(99), "x", 1]) + "]"
    )
    line = 2 + 99 * (3 if indent else 1)
    with pytest.raises(InputError, match=f"line {line}: 'x'"):
        load(text, known={"n": pa.int64()})


@pytest.mark.parametrize("other", ["1", "NaN"])
@pytest.mark.parametrize("form", ["{}\n{}\n", "[{},\n{}]"])
def test_a_repeated_key_keeps_its_last_value_with_a_note(load, notes, form, other):
    text = form.format(f'{{"level": "\\"", "n": {other}}}', '{"level": "a", "n": 2, "level": "b"}')
    assert load(text)["level"].to_pylist() == ['"', "b"]
    assert ["line 2: an object has the key 'level' twice" in note for note in notes] == [True]
