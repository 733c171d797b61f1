"""How a column's type follows its data, and the changes of type that a user asks for."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

from index.errors import InputError
from index.values import (
    LOOSE,
    NeedsText,
    always_converts,
    common_type,
    convert,
    recast,
    type_for,
    without_empty_structs,
)

JSON = pa.json_()
NOON = dt.datetime(2025, 3, 1, 12)
MAP = pa.map_(pa.string(), pa.int8())


@pytest.mark.parametrize(
    ("old", "new", "kind", "values"),
    [
        ([5], [2.0], pa.int64(), [5, 2]),
        ([5], [3.7], pa.float64(), [5, 3.7]),
        ([5], pa.array([2**63], pa.uint64()), pa.uint64(), [5, 2**63]),
        ([5], pa.array([None], pa.string()), pa.int64(), [5, None]),
        ([NOON], pa.array([NOON], pa.timestamp("ns")), pa.timestamp("us"), [NOON, NOON]),
        ([NOON.date()], [NOON], pa.timestamp("us"), [NOON.replace(hour=0), NOON]),
        (
            [{"a": 1, "c": "x"}, None],
            [{"b": True, "a": 2.5}],
            pa.struct({"a": pa.float64(), "c": pa.string(), "b": pa.bool_()}),
            [{"a": 1, "c": "x", "b": None}, None, {"a": 2.5, "c": None, "b": True}],
        ),
        (
            [{"a": 5.0}, {"a": None}],
            [{"a": "50"}],
            LOOSE,
            ['{"a":5}', "{}", '{"a":"50"}'],
        ),
        (pa.array([[1]], pa.list_(pa.int64(), 1)), [[2]], pa.list_(pa.int64(), 1), [[1], [2]]),
        ([[]], [[1]], pa.list_(pa.int64()), [[], [1]]),
        ([[0.5]], [[2**53 + 1]], LOOSE, ["[0.5]", f"[{2**53 + 1}]"]),
        (
            [{"a": [1, None], "b": None, "t": NOON}],
            ["x"],
            LOOSE,
            ['{"a":[1,null],"t":"2025-03-01T12:00:00"}', '"x"'],
        ),
        (["x"], [[float("nan")]], pa.string(), ["x", '["NaN"]']),
        (pa.array([{"k": 1}, {}, None], MAP), [7], LOOSE, ['{"k":1}', "{}", None, "7"]),
        (
            pa.array([None, {"k": 1}], MAP)[1:],
            pa.array([{"j": 999}], pa.map_(pa.string(), pa.int64())),
            pa.map_(pa.string(), pa.int64()),
            [[("k", 1)], [("j", 999)]],
        ),
        (pa.array(["[]"], JSON), [{"a": 1}], JSON, ["[]", '{"a":1}']),
        (pa.array(["[]"], JSON), ['{"a": 1}'], JSON, ["[]", '{"a": 1}']),
    ],
)
def test_a_column_follows_its_data(old, new, kind, values):
    old, new = (each if isinstance(each, pa.Array) else pa.array(each) for each in (old, new))
    assert type_for(old.type, new) == kind
    both = pa.concat_arrays([convert(old, kind), convert(new, kind)])
    both.validate(full=True)
    assert both.to_pylist() == values


def test_nanoseconds_are_taken_only_when_a_value_needs_them():
    finer = pa.array([1], pa.timestamp("ns"))
    assert type_for(pa.timestamp("us", "UTC"), finer) == pa.timestamp("ns", "UTC")


def test_objects_that_keep_gaining_keys_become_text():
    old = pa.struct({f"k{n}": pa.int64() for n in range(1000)})
    assert type_for(old, pa.array([{"k1": 1}])) == old
    assert type_for(old, pa.array([{"new": 1}])) == LOOSE


def test_refusals_are_short_and_name_the_field():
    with pytest.raises(NeedsText):
        type_for(pa.int64(), pa.array(["x"]))
    with pytest.raises(InputError, match="cannot take int64"):
        type_for(pa.string(), pa.array([1]))
    wide = {f"k{n}": pa.int64() for n in range(500)} | {"p": pa.struct({"q": pa.binary()})}
    with pytest.raises(
        InputError, match=r"^its field 'p.q' is binary, and cannot take int64\. [^<]+$"
    ):
        type_for(pa.struct(wide), pa.array([{"p": {"q": 1}}]))
    with pytest.raises(InputError, match="'x' is not JSON"):
        convert(pa.array(["x"]), JSON)


@pytest.mark.parametrize(
    ("a", "b", "common", "always"),
    [
        (pa.int32(), pa.float64(), pa.float64(), True),
        (pa.int64(), pa.float64(), pa.float64(), False),
        (pa.int64(), pa.decimal128(5, 2), pa.decimal128(21, 2), True),
        (pa.timestamp("s"), pa.timestamp("us"), pa.timestamp("us"), True),
        (pa.list_(pa.timestamp("us")), *[pa.list_(pa.timestamp("ns"))] * 2, False),
        (pa.struct({"a": pa.string()}), pa.struct({"a": pa.int8()}), LOOSE, True),
        (pa.struct({"a": pa.int8()}), pa.string(), LOOSE, True),
    ],
    ids=str,
)
def test_racing_loads(a, b, common, always):
    assert common_type(a, b) == common_type(b, a) == common
    assert always_converts(a, common) == always


def test_numbers_and_text_have_no_common_type():
    assert common_type(pa.int64(), pa.string()) is common_type(pa.string(), pa.int64()) is None


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([5, None], pa.string(), ["5", None]),
        ([NOON.replace(tzinfo=dt.UTC)], pa.string(), ["2025-03-01T12:00:00Z"]),
        (["5", "6.0", None], pa.int8(), [5, 6, None]),
        (["1.50"], pa.decimal128(4, 2), [Decimal("1.5")]),
        (["yes", "false"], pa.bool_(), [True, False]),
        (["1 Mar 2025 12:00"], pa.timestamp("s"), [NOON]),
        (["12:00"], pa.time64("us"), [NOON.time()]),
        ([1740830400, None, 1740830400000], pa.timestamp("us"), [NOON, None, NOON]),
        ([[1], None, [2, 3]], pa.list_(pa.string()), [["1"], None, ["2", "3"]]),
        ([NOON.replace(hour=0)], pa.date32(), [NOON.date()]),
    ],
)
def test_recast(values, kind, expected):
    assert recast(pa.array(values), kind) == pa.array(expected, kind)


@pytest.mark.parametrize(
    ("values", "kind", "named"),
    [
        (["1", "0870"], pa.int64(), "0870"),
        ([1, 300], pa.int8(), "300"),
        (["Invalid Date"], pa.date32(), "Invalid Date"),
        (["03/04/2025"], pa.date32(), "03/04/2025"),
        ([NOON], pa.date32(), "12:00"),
        ([1, 2], pa.bool_(), "'2'"),
        ([{"a": 1, "b": 2}], pa.struct({"a": pa.int64()}), "'b'"),
    ],
)
def test_recast_names_what_would_be_lost(values, kind, named):
    with pytest.raises(InputError, match=named):
        recast(pa.array(values), kind)


def test_empty_structs_can_be_written_as_json():
    array = pa.array([{"a": [{}]}, None])
    assert convert(array, without_empty_structs(array.type)).to_pylist() == [{"a": ["{}"]}, None]


def test_json_inside_lists_that_are_all_empty():
    kind = pa.list_(pa.struct({"a": JSON}))
    empty = convert(pa.array([[]]), kind)
    assert type_for(pa.list_(pa.struct({"b": pa.int8()})), empty).value_type.names == ["b", "a"]
    assert convert(empty, pa.string()).to_pylist() == ["[]"]
