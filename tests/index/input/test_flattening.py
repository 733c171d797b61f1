import json

import pyarrow as pa
import pytest

from index import InputError
from tests.index.input.reading import columns, table


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_fields_become_typed_columns(load):
    text = lines(
        {"Actor": {"name": "ann", "from": {"port": 22}, "roles": ["a"]}, "rest": {"k": 1}},
        {"Actor": "system"},
        {"Actor.name": "bob", "Actor": {}},
    )
    assert columns(load(text, flatten="actor")) == {
        "Actor": [None, "system", None],
        "Actor.name": ["ann", None, "bob"],
        "Actor.from.port": [22, None, None],
        "Actor.roles": [["a"], None, None],
        "rest": [{"k": 1}, None, None],
    }


def test_a_field_that_comes_late(load, small_blocks):
    table = load(lines(*[{"a": {"x": 1}}] * 99, {"a": {"y": True}}), flatten=["a"])
    assert table.to_pydict() == {"a.x": [1] * 99 + [None], "a.y": [None] * 99 + [True]}


def test_objects_follow_a_table_whose_columns_are_their_fields(load):
    known = {"a.x": pa.string()}
    assert load(lines({"a": {"x": 1}}), known=known).to_pydict() == {"a.x": ["1"]}
    rows = [{"a": {"x": "1"}}]
    for data in (rows, {"a": [{"x": "1"}]}, pa.Table.from_pylist(rows)):
        assert table(data, known).to_pydict() == {"a.x": ["1"]}
        assert table(data, remembered={"flatten": ["A"]}).to_pydict() == {"a.x": ["1"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines({"a.x": 1}, {"a.x": 1, "a": {"x": 2}}), "line 2: .* two values for 'a.x'"),
        (lines(*({"a": {f"k{n}": 1}} for n in range(1001))), "more than 1000 different keys"),
    ],
    ids=["clash", "keys as data"],
)
def test_refusals(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text, flatten="a")
