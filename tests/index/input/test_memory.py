import dataclasses
import enum
import functools
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pydantic
import pytest

from index.errors import InputError
from index.input import InputLimits
from index.values import LOOSE
from tests.index.input.reading import loose, read, table

NOON = datetime(2025, 3, 14, 12)
MAP = pa.map_(pa.int8(), pa.string())


@dataclasses.dataclass
class Record:
    a: int
    b: object = None


class Struct(msgspec.Struct):
    a: int
    b: object = None


class Model(pydantic.BaseModel):
    a: int
    b: object = None


class Colour(enum.Enum):
    RED = "red"


@pytest.mark.parametrize(
    "make",
    [
        lambda: [{"a": 1}, {"b": "x", "a": 2}],
        lambda: iter([{"a": 1}, {"b": "x", "a": 2}]),
        lambda: {"a": np.array([1, 2]), "b": (None, "x")},
        lambda: {"a": range(1, 3), "b": pd.Series([None, "x"])},
        lambda: pa.table({"a": [1, 2], "b": [None, "x"]}).to_reader(),
        lambda: pd.DataFrame({"a": [1, 2], "b": [None, "x"]}, index=[7, 3]),
        lambda: pd.DataFrame({"a": [1, 2], "b": [None, "x"]}).set_index("b"),
        lambda: pl.DataFrame({"a": [1, 2], "b": [None, "x"]}),
        lambda: pd.DataFrame({"b": [None, "x"]}, index=pd.RangeIndex(1, 3, name="a")),
        lambda: pl.LazyFrame({"a": [1, 2], "b": [None, "x"]}),
        lambda: ds.dataset(pa.table({"a": [1, 2], "b": [None, "x"]})),
        lambda: ds.dataset(pa.table({"a": [1, 2], "b": [None, "x"]})).scanner(),
        lambda: (pa.table(part) for part in ({"a": [1]}, {"a": [2], "b": ["x"]})),
        lambda: [Record(1), Record(2, "x")],
        lambda: [Struct(1), Struct(2, "x")],
        lambda: iter([Model(a=1), Model(a=2, b="x")]),
        lambda: duckdb.sql("FROM (VALUES (1, NULL), (2, 'x')) t(a, b)"),
    ],
)
def test_every_kind_of_data(make):
    assert table(make()).to_pydict() == {"a": [1, 2], "b": [None, "x"]}


def test_no_rows():
    assert list(read([], {})) == list(read({}, {})) == []
    assert table({"a": []}).schema == pa.schema({"a": pa.null()})
    empty = pa.schema({"a": pa.int8()}).empty_table()
    assert table(empty) == empty


@pytest.mark.parametrize(
    ("values", "known", "expected"),
    [
        ([None], pa.int8(), pa.nulls(1)),
        ([1, 0.5], None, pa.array([1.0, 0.5])),
        ([2**64 - 1], None, pa.array([2**64 - 1], pa.uint64())),
        ([2**64, -1], None, pa.array([2**64, -1], pa.decimal128(38, 0))),
        ([np.int64(1), pd.NA, 2], None, pa.array([1, None, 2])),
        ([Colour.RED], None, pa.array(["red"])),
        ([(1,), [np.float32(0.5)]], None, pa.array([[1.0], [0.5]])),
        ([pd.Timestamp(1)], None, pa.array([1], pa.timestamp("ns"))),
        ([pd.Timestamp(NOON), NOON], None, pa.array([NOON, NOON])),
        (["2025-03-14"], None, pa.array(["2025-03-14"])),
        ([5], pa.float64(), pa.array([5.0])),
        ([2**53 + 1], pa.float64(), pa.array([2**53 + 1])),
        ([5.0], pa.int8(), pa.array([5], pa.int8())),
        ([5.5], pa.int8(), pa.array([5.5])),
        ([0.1], pa.decimal128(3, 2), pa.array([Decimal("0.1")], pa.decimal128(3, 2))),
        ([True], pa.int64(), pa.array([True])),
        (["2025-03-14T12:00"], pa.timestamp("us"), pa.array([NOON])),
        (["20140328"], pa.date32(), pa.array(["20140328"])),
        ([NOON], pa.date32(), pa.array([NOON])),
        ([{"k": 1}, "x", 5], None, loose('{"k":1}', '"x"', "5")),
        ([{"k": 1}], pa.string(), loose('{"k":1}')),
        ([1, "1"], LOOSE, loose("1", '"1"')),
        ([{"k": 1}, "[2]"], pa.json_(), pa.array(['{"k":1}', "[2]"])),
        ([{1: "a"}, None], MAP, pa.array([{1: "a"}, None], MAP)),
        ([["2025-03-14T12:00"]], pa.list_(pa.timestamp("us")), pa.array([[NOON]])),
    ],
)
def test_types(values, known, expected):
    rows = [{"x": value} for value in values]
    assert table(rows, {} if known is None else {"X": known})["x"].combine_chunks() == expected


def test_objects_with_many_rare_keys_make_no_struct():
    column = table([{"o": {f"c{n % 990}": 1}} for n in range(10_000)])["o"]
    assert (column.type, column[991].as_py()) == (LOOSE, '{"c1":1}')


@pytest.mark.parametrize(
    "values",
    [
        [2**53 + 1, 0.5],
        [1, True],
        ["a", b"a"],
        [1, "1"],
        [NOON, NOON.replace(tzinfo=UTC)],
        [date(2025, 3, 14), NOON],
        [time(1, tzinfo=UTC)],
        [[1], [b"x"]],
        [functools.reduce(lambda inner, _: [inner], range(130), 1)],
        [10**40],
        [Decimal("NaN")],
        ["\ud800"],
        [object()],
    ],
)
def test_values_that_no_type_holds_are_refused(values):
    with pytest.raises(InputError, match="column 'x'"):
        table([{"x": value} for value in values])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (5, "cannot load"),
        ([{"a": 1}, (1,)], "row 1 is not a dict"),
        ([{1: 1}], "names must be text"),
        ([{}], "empty"),
        ({"a": "text"}, "put its dict in a list"),
        ({"a": [1], "b": []}, "differ in length"),
        (pd.DataFrame({"a": [1, "x"]}), "DataFrame cannot be read"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(InputError, match=message):
        table(data)


def test_a_stream_that_fails_half_way():
    batch = pa.record_batch({"a": [1]})

    def batches():
        yield batch
        raise OSError("connection lost")

    with pytest.raises(InputError, match="connection lost"):
        table(pa.RecordBatchReader.from_batches(batch.schema, batches()))


def test_a_generator_is_read_a_run_at_a_time():
    rows = iter([{"a": 0.5}, {"a": 1}, {"a": 2, "b": 1}])
    batches = read(rows, limits=InputLimits(batch_rows=2))
    assert next(batches).num_rows == 2
    assert rows.__length_hint__() == 1
    assert next(batches) == pa.record_batch({"a": [2.0], "b": [1]})


def test_models_may_nest():
    assert table([Record(1, Struct(2, Model(a=3)))])["b"].to_pylist() == [
        {"a": 2, "b": {"a": 3, "b": None}}
    ]


def test_rows_follow_the_remembered_types():
    remembered = {"types": {"zip": "string", "ts": "timestamp", "n": "int8"}}
    known = {"zip": pa.string(), "ts": pa.timestamp("us"), "n": pa.int8()}
    rows = [{"zip": 870, "ts": 1741953600, "n": 0.5}]
    assert table(rows, known, remembered=remembered).to_pylist() == [
        {"zip": "870", "ts": NOON, "n": 0.5}
    ]
