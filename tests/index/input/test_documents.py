import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from index.errors import InputError
from index.input import InputLimits
from index.values import LOOSE
from tests.index.input.reading import columns, read, rows, table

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
    assert rows(load(content, "data")) == ROWS


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ('"1" "2"', ["1", "2"]),
        ('"true"', ["true"]),
        ('"3/14/2025"', [date(2025, 3, 14)]),
        ('"-" ""', ["-", ""]),
        ('"2025-03-14" "" "-"', [date(2025, 3, 14), None, None]),
        (r'"a\"b" "\u00e9"', ['a"b', "é"]),
        ('"2025-03-14T01:00:00Z" null', [datetime(2025, 3, 14, 1, tzinfo=UTC), None]),
        ('"2025-03-14" "x"', ["2025-03-14", "x"]),
        ("1 2.5", [1.0, 2.5]),
    ],
)
def test_types(load, values, expected):
    content = "".join(f'{{"x": {value}}}\n' for value in values.split())
    assert load(content, "data.jsonl")["x"].combine_chunks() == pa.array(expected)


@pytest.mark.parametrize(
    "values",
    [
        '"x" 3.10 1e5 [1.50] NaN',
        r'{"a":null,"b":5.0} {"c":"é\n"} [] {}',
        '1 "2"',
        '1 "NA" ""',
        "1 true",
        '"2025-03-14" 5',
        "9007199254740993 0.5",
        f"{10**30} 12345678901234567.89",
        "[" * 130 + "]" * 130,
    ],
    ids=range(9),
)
def test_objects_lists_and_mixed_values_come_as_written(load, values):
    content = "".join(f'{{"x": {value}}}\n' for value in [*values.split(), "null"])
    column = load(content + "{}", "data.jsonl")["x"]
    assert (column.type, column.to_pylist()) == (LOOSE, [*values.split(), None, None])


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_only_the_spaces_between_values_are_dropped(load, indent):
    value = {"a, b": [1, {"c": ": { } \n"}], "d": {}}
    column = load(json.dumps({"x": value, "y": "a, b"}, indent=indent))["x"]
    assert column.to_pylist() == [json.dumps(value, separators=(",", ":"))]


@pytest.mark.usefixtures("small_blocks")
def test_late_keys_and_late_types_count(load):
    table = load('{"a": 1, "o": {"k": 1}}\n' * 100 + '{"a": "x", "o": {"j": 2}, "b": true}\n')
    assert rows(table)[-2:] == [
        {"a": 1, "o": {"k": 1}, "b": None},
        {"a": "x", "o": {"j": 2}, "b": True},
    ]


def test_long_numbers_keep_their_digits(load):
    exact = Decimal("12345678901234567.89")
    table = load(f'{{"a": {exact}, "b": [{exact}]}}', types={"a": "decimal(20,2)"})
    assert table.to_pylist() == [{"a": exact, "b": f"[{exact}]"}]


def test_given_nulls_are_no_other_kind(load):
    table = load('{"a": 1, "b": [1]} {"a": "?", "b": "?"} {"a": -1}', null=["?", "-1"])
    assert table["a"].type == pa.int64()
    assert columns(table) == {"a": [1, None, None], "b": [[1], None, None]}


def test_named_types(load):
    struct = pa.struct({"k": pa.float64(), "j": pa.string()})
    known = {"a": pa.string(), "b": pa.float64(), "c": pa.list_(pa.string()), "d": struct}
    text = '{"a": 7, "b": "5", "c": ["x"], "d": {"k": 1, "new": true}}'
    table = load(text, known=known, named=known)
    assert table.to_pylist() == [{"a": "7", "b": 5, "c": ["x"], "d": {"k": 1, "new": True}}]
    assert table["d"].type.field("k").type == pa.float64()
    for name, bad in (("b", '"x"'), ("c", "5"), ("d", '{"k":"x"}'), ("d", "5")):
        with pytest.raises(InputError, match=f"line 3: .* in column '{name}' does not fit"):
            load(f'{{}}\n\n{{"{name}": {bad}}}\n', known=known, named=known)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n' * 99 + '{"a": }\n', "line 100: this object is not valid JSON"),
        ('{"a": 1}\n{"a": "cut', "line 2: this object never closes"),
        ('[{"a": 1},\n{"a": 2}', "the array never closes"),
        ('{"a": "cut\n{"a": 1}\n{"b": "x"}\n', "line 1: this object is not valid JSON"),
        ("[1, 2]", "line 1: each row must be a JSON object"),
        ('{"a": ' + "[" * 5000 + "]" * 5000 + "}", "nests too deeply"),
    ],
    ids=range(6),
)
def test_bad_json_is_named(load, content, message):
    with pytest.raises(InputError, match=f"data.json.*{message}"):
        load(content, "data.json")


@pytest.mark.parametrize("row", [{"Records": [1, 2]}, {"Records": [{"a": 1}], "n": 1}])
def test_a_column_named_records_is_no_envelope(load, row):
    assert rows(load(json.dumps(row), "data")) == [row]


@pytest.mark.parametrize("odd", ["null", "5", '"x"', "[]"])
def test_an_envelope_with_a_value_among_its_events_is_refused(load, odd):
    with pytest.raises(InputError, match=r"line 2: 'Records' has a value .* not an object"):
        load(f'{{"Records": [{{"n": 1}}]}}\n{{"Records": [{{"n": 2}}, {odd}]}}', "data.json")


@pytest.mark.parametrize("limits", [None, InputLimits(block_bytes=4, keep_bytes=0, spool_bytes=0)])
def test_names_in_another_letter_case_are_one_column_unless_a_row_has_both(write, limits):
    paths = [write('{"Id": 1}\n{"id": "x"}', "1.json"), write('{"ID": 3}', "2.json")]
    assert columns(table(paths, limits=limits)) == {"Id": [1, "x", 3]}
    both = write('{"Id": 1}\n{"id": 2}\n{"id": 3, "Id": 4}')
    assert columns(table(both, limits=limits)) == {"Id": [1, None, 4], "id": [None, 2, 3]}
    assert {frozenset(b.schema.names) for b in read(both, limits=limits)} == {
        frozenset(["Id", "id"])
    }
    known = {"Id": pa.int64(), "id": pa.int64()}
    apart = table(write('{"Id": 1}\n{"id": 2}'), known, limits=limits)
    assert columns(apart) == {"Id": [1, None], "id": [None, 2]}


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
        load(text, known={"n": pa.int64()}, named=["n"])


@pytest.mark.parametrize("other", ["1", "NaN"])
@pytest.mark.parametrize("form", ["{}\n{}\n", "[{},\n{}]"])
def test_a_repeated_key_keeps_its_last_value_with_a_note(load, notes, form, other):
    text = form.format(f'{{"level": "\\"", "n": {other}}}', '{"level": "a", "n": 2, "level": "b"}')
    assert load(text)["level"].to_pylist() == ['"', "b"]
    assert ["line 2: an object has the key 'level' twice" in note for note in notes] == [True]


@pytest.mark.parametrize("indent", [None, 0])
def test_a_block_that_is_parsed_in_parts_keeps_its_rows_and_lines(load, indent):
    objects = [{"n": n, "in": [{"text": "x " * 1000}]} for n in range(600)]
    text = "".join(json.dumps(each, indent=indent) + "\n" for each in objects)
    assert rows(load(text, "data.json")) == objects
    with pytest.raises(InputError, match=f"line {text.count(chr(10)) + 1}: 'x'"):
        load(text + '{"n": "x"}', "data.json", types={"n": "int64"})


def test_a_first_line_that_lost_its_start_gives_no_rows(load, notes):
    text = 'er": {"n": 0}}\n{"n": 1}\n'
    with pytest.raises(InputError, match=r"line 1: .*its start may be cut off"):
        load(text, "data.json")
    assert rows(load(text, "data.json", skip_bad_rows=True)) == [{"n": 1}]
    assert "line 1 (not a whole JSON object)" in notes[0]


@pytest.mark.parametrize("types", [{}, {"a": "string"}, {"a": "json"}])
def test_an_object_is_the_same_text_whatever_its_writer_escapes(load, types):
    plain = r'{"città":["São 😀","a/b","\\u00e9\\/","\"\n\u001b"],"n":1.50}'
    escaped = r'{"citt\u00e0":["S\u00E3o \ud83d\ude00","a\/b","\\u00e9\\\/",'
    escaped += r'"\u0022\u000a\u001B"],"n":1.50}'
    table = load(f'{{"a":{plain}}}\n{{"a":null}}\n{{"a":{escaped}}}\n', types=types)
    assert table["a"].to_pylist() == [plain, None, plain]
