"""What goes into a table comes out again, and its schema grows without loss."""

from contextlib import suppress
from decimal import Decimal
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import index
from index import InputError, QueryError
from persist import StorageError
from tests.index.filters.strategies import SCALARS
from tests.index.table.driving import BATCHES, BUCKET, column, events, opened, rows, skip_to

_PAIR = pa.struct([("a", pa.int8()), ("b", pa.list_(pa.string()))])
_CODES = pa.array([0, 1, 0], pa.int8())
ODD = [
    pa.array([{"a": 1, "b": ["x", None]}, None, {"a": None, "b": None}], _PAIR),
    pa.array([[{"a": 1, "b": []}], None, []], pa.list_(_PAIR)),
    pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int64())),
    pa.array([[1.0, 2.0], None, [None, 3.0]], pa.list_(pa.float32(), 2)),
    pa.array([[[1], None], None, []], pa.large_list(pa.list_(pa.int8()))),
    pa.array([(1, 2, 3), None, (0, 0, -1)], pa.month_day_nano_interval()),
    pa.array([1, None, -5], pa.duration("ms")),
    pa.array([1.5, None, -2.0], pa.float32()).cast(pa.float16()),
    pa.array([Decimal(10**50), None, Decimal(-1)], pa.decimal256(60, 2)),
    pa.array([Decimal(1), None, Decimal(-1)], pa.decimal32(5, 2)),
    pa.array([UUID(int=1).bytes, None, UUID(int=2).bytes], pa.uuid()),
    pa.array(['{"a": 1}', None, "[]"], pa.json_()),
    pa.nulls(3),
    pa.array([[None], None, []], pa.list_(pa.null())),
    pa.array([{}, None, {}], pa.struct([])),
    pa.UnionArray.from_sparse(_CODES, [pa.array([1, 2, None]), pa.array(["a", "b", "c"])]),
    pa.UnionArray.from_dense(
        _CODES, pa.array([0, 0, 1], pa.int32()), [pa.array([1, None]), pa.array(["b"])]
    ),
]
PLAIN = [pa.array([*values, None], kind) for kind, (_, values) in SCALARS.items()]
_VIEW = pa.string_view()
ENCODED = [
    (pa.array(["a", None, "a"]).dictionary_encode(), pa.string()),
    (pa.array(["a", None, "b"], _VIEW), pa.string()),
    (pa.array([b"a", None, b""], pa.large_binary()), pa.binary()),
    (pa.RunEndEncodedArray.from_arrays([2, 3], [7, None]), pa.int64()),
    (pa.array([["a"], None, []], pa.large_list(_VIEW)), pa.list_(pa.string())),
    (pa.array([{"s": "a"}, None, {}], pa.struct({"s": _VIEW})), pa.struct({"s": pa.string()})),
    (pa.array([["a"], None, ["b"]], pa.list_(_VIEW, 1)), pa.list_(pa.string(), 1)),
    (
        pa.array([[("k", "v")], None, []], pa.map_(pa.string(), _VIEW)),
        pa.map_(pa.string(), pa.string()),
    ),
    (
        pa.array([[[1]], None, []], pa.list_view(pa.list_view(pa.int8()))),
        pa.list_(pa.list_(pa.int8())),
    ),
]


@pytest.mark.parametrize(
    ("given", "stored"),
    [*((array, array.type) for array in (*PLAIN, *ODD)), *ENCODED],
    ids=lambda each: str(getattr(each, "type", "")),
)
def test_values_come_back_through_deletes_and_compaction(db, given, stored):
    size, copies = len(given), 600 // len(given)
    x = pa.chunked_array([given] * copies)
    t = db.create_table("t", pa.table({"n": range(len(x)), "x": x}))
    t.append(pa.table({"n": range(len(x), len(x) + size - 1), "x": given[1:]}))
    t.append([{"n": len(x) + size - 1}])
    values = [*x.to_pylist(), *given[1:].to_pylist(), None]
    assert t.schema.field("x").type == stored
    assert repr(column(t, "x")) == repr(values)

    t.delete("n IN (0, 2, 511, 513)")
    kept = [value for n, value in enumerate(values) if n not in (0, 2, 511, 513)]
    for _ in range(2):
        assert repr(t.page(limit=1000).rows["x"].to_pylist()) == repr(kept[::-1])
        assert t.count("x IS NULL") == kept.count(None)
        assert db.verify() == []
        db.compact()


def test_columns_may_be_added_omitted_reordered_and_widened(db):
    t = db.create_table("t", pa.table({"a": pa.array([1], pa.int8()), "b": ["x"]}))
    old = t.version
    t.append(pa.table({"c": [True], "A": [2**40]}))
    t.append([{"b": "y"}])
    assert t.schema == pa.schema({"a": pa.int64(), "b": pa.string(), "c": pa.bool_()})
    assert rows(t) == [
        {"a": 1, "b": "x", "c": None},
        {"a": 2**40, "b": None, "c": True},
        {"a": None, "b": "y", "c": None},
    ]
    assert t.indexed == ["a", "b", "c"]
    assert db.table("t", as_of=old).schema == pa.schema({"a": pa.int8(), "b": pa.string()})


@pytest.mark.parametrize(
    ("old", "new"), [([1], ["x"]), ([2**53 + 1], [0.5]), ([0.5], [2**53 + 1]), ([True], [[True]])]
)
def test_a_lossy_change_is_refused(db, old, new):
    t = db.create_table("t", pa.table({"x": old}))
    version = t.version
    with pytest.raises(InputError, match="column 'x'"):
        t.append(pa.table({"y": [1], "x": new}))
    assert (t.version, t.schema.names) == (version, ["x"])


def test_a_stale_handle_loads_as_a_fresh_one_would(db, other):
    t = db.create_table("t", [{"n": 0}])
    other.table("t").append(pa.table({"Region": ["eu"], "score": [0.5]}))
    t.append(pa.table({"region": ["us"]}))
    other.table("t").append(pa.table({"weight": [0.5]}))
    t.append(pa.table({"weight": [2]}))
    assert t.schema.names == ["n", "Region", "score", "weight"]
    assert column(t, "Region") == [None, "eu", "us", None, None]
    assert column(t, "weight") == [None, None, None, 0.5, 2.0]


@pytest.mark.parametrize("data", [[], pa.schema({"x": pa.int64()})], ids=["list", "schema"])
def test_an_empty_table_answers_and_grows(db, data):
    t = db.create_table("t", data)
    page = t.page()
    assert (t.count(), rows(t), page.ids, page.cursor, len(t.ids())) == (0, [], [], None, 0)
    db.compact()
    t.append([{"x": 1}])
    assert (t.count("x = 1"), db.verify()) == (1, [])


def test_wide_rows(db):
    texts = [str(n) * 200_000 for n in range(9)]
    t = db.create_table("t", {"n": list(range(9)), "text": texts}, index=["n"])
    t.delete("n = 4")
    db.compact()
    assert column(t, "text") == texts[:4] + texts[5:]
    assert db.verify() == []


def test_projections(db):
    t = db.create_table("t", events(0, 3))
    assert t.page(columns=["KIND", "n"]).rows.to_pydict() == {"kind": [*"cba"], "n": [2, 1, 0]}
    assert t.page("n > 0", columns=[]).ids == [2, 1]
    for columns in (["nn"], [1], 5):
        with pytest.raises(QueryError):
            t.scan(columns=columns)


DATA = {"n": [1, 2, 3], "s": ["a", None, "c"], "tags": [["x"], [], None], "o": [{"k": "v"}] * 3}
SOURCES = {
    "pandas": lambda: pd.DataFrame(DATA),
    "polars": lambda: pl.DataFrame(DATA),
    "duckdb": lambda: duckdb.from_arrow(pa.table(DATA)),
}


def _through_duckdb(reader):
    with duckdb.connect() as connection:
        connection.register("scanned", reader)
        return [n for (n,) in connection.execute("SELECT n FROM scanned").fetchall()]


READERS = {
    "arrow": lambda reader: pa.table(reader)["n"].to_pylist(),
    "loop": lambda reader: [n for batch in reader for n in batch["n"].to_pylist()],
    "pandas": lambda reader: reader.read_pandas()["n"].tolist(),
    "polars": lambda reader: pl.DataFrame(reader)["n"].to_list(),
    "duckdb": _through_duckdb,
}


@pytest.mark.parametrize("source", SOURCES)
def test_data_frames_go_in(db, source):
    t = db.create_table("t", SOURCES[source]())
    t.append(SOURCES[source]())
    assert rows(t) == pa.table(DATA).to_pylist() * 2
    assert t.page("list_contains(tags, 'x')").rows["o"].to_pylist() == [{"k": "v"}] * 2


@pytest.mark.parametrize("reader", READERS)
def test_a_scan_is_read_directly(db, reader):
    t = db.create_table("t", events(0, 2000))
    assert READERS[reader](t.scan("kind = 'b'")) == list(range(1, 2000, 3))


@pytest.mark.parametrize("reader", READERS)
def test_a_spent_scan_says_so(db, reader):
    scan = db.create_table("t", events(0, 5)).scan()
    assert len(READERS[reader](scan)) == 5
    for again in READERS.values():
        with pytest.raises((QueryError, duckdb.Error), match="already"):
            again(scan)


def test_a_closed_scan_says_so(db):
    with db.create_table("t", events(0, 5000)).scan() as scan:
        scan.read_next_batch()
    with pytest.raises(QueryError, match="closed"):
        scan.read_all()


@pytest.mark.parametrize("values", [*PLAIN, *ODD], ids=lambda each: str(each.type))
def test_every_type_is_summarised_or_clearly_refused(values):
    rows = pa.table({"x": pa.chunked_array([values] * (1500 // len(values)))})
    laned = opened("memory://", fresh_rows=1, unique_values=1, chunked_values=1, sort_bytes=9000)
    tables = laned.create_table("t", rows), index.open("memory://").create_table("t", rows, [])
    for ask in (
        lambda t: t.page(limit=3, order_by="x").rows,
        lambda t: t.scan(order_by="x").read_all(),
        lambda t: t.value_counts("x"),
        lambda t: t.histogram("x"),
        lambda t: t.aggregate(["min(x), max(x), count(DISTINCT x)"], by="x"),
        lambda t: t.aggregate(["sum(x), avg(x)"]),
    ):
        with suppress(QueryError):
            first, second = (repr(ask(t).to_pylist()).replace("-0.0", "0.0") for t in tables)
            assert first == second
    for t in tables:
        if "list" not in str(values.type):  # There, each element counts.
            assert t.aggregate("count(x)")[0].to_pylist() == [t.count("x IS NOT NULL")]
        found = t.scan(order_by="_id", descending=True).read_all()
        assert repr(found.to_pylist()) == repr(rows.to_pylist()[::-1])
        assert repr(t.take([2, 0, 2]).to_pylist()) == repr(rows.take([2, 0, 2]).to_pylist())


def test_take_gives_the_live_rows_in_the_order_asked(db):
    t = db.create_table("t", events(0, 5000))
    t.append(events(5000, 5003))
    t.delete("_id IN (4, 5001)")
    asked = [5002, 4, 7, 10**30, 5001, 7, 5003, 0]
    assert t.take(asked, ["n"])["n"].to_pylist() == [5002, 7, 7, 0]
    assert len(t.take(asked, [])) == 4
    assert t.take(t.ids("n < 2")) == t.take(pa.array([0, 1])) == events(0, 5000)[:2]
    assert t.take([]) == events(0, 0)


def test_a_column_named_id_hides_the_rows_id(db):
    t = db.create_table("t", {"_id": [7, 9, 8]})
    assert t.page("_id > 7", order_by="_id").ids == [1, 2]
    assert t.take([0], ["_id"]).to_pylist() == [{"_id": 7}]


def test_a_scan_keeps_its_version_and_may_feed_its_own_table(db):
    t = db.create_table("t", events(0, 10))
    scan = t.scan()
    t.delete("n >= 2")
    t.append(scan)
    assert column(t, "n") == [0, 1, *range(10)]


@pytest.fixture
def failing_scan(db, blob):
    """A scan that has given one batch, and whose next read from storage fails."""
    t = db.create_table("t", events(0, 10), index=[])
    for bucket in (1, 2):
        skip_to(t, bucket * BUCKET)
        t.append(events(0, 20_000))
    scan = index.open(blob).table("t").scan()
    assert len(scan.read_next_batch()) == 10
    blob.fail("before", "get", BATCHES)
    return scan


@pytest.mark.parametrize("reader", READERS)
def test_an_error_in_mid_scan_reaches_the_reader(failing_scan, reader):
    with pytest.raises(BaseException, match="injected fault"):  # Polars raises a panic.
        READERS[reader](failing_scan)


def test_a_failed_scan_never_goes_on_to_an_end(failing_scan):
    for _ in range(2):
        with pytest.raises(StorageError, match="injected fault"):
            failing_scan.read_all()


def test_a_facet_keeps_apart_the_two_passes_of_a_repeated_hour(db):
    first, second = 1_730_610_000, 1_730_613_600  # Both are 01:00 in New York.
    times = pa.array([first, second, second], pa.timestamp("s", "America/New_York"))
    counts = db.create_table("t", pa.table({"x": times})).facet("x")
    assert {time.timestamp(): n for time, n in counts.items()} == {first: 1, second: 2}


def test_a_facet_refuses_values_that_python_cannot_tell_apart(db):
    table = db.create_table("t", pa.table({"x": pa.array([1, 2], pa.time64("ns"))}))
    with pytest.raises(QueryError, match="less than a microsecond"):
        table.facet("x")


def test_text_that_is_not_utf8_is_refused(db):
    text = pa.array(["é".encode(), b"caf\xe9"]).view(pa.string())
    for values in (text, pa.ListArray.from_arrays([0, 1, 2], text)):
        with pytest.raises(InputError, match="column 'x': some text is not UTF-8"):
            db.create_table("t", pa.table({"x": values}))
    assert db.create_table("t", pa.table({"x": text[:1]})).facet("x") == {"é": 1}


def test_a_nested_object_may_gain_keys_and_omit_them(db):
    table = db.create_table("t", [{"who": {"name": "a"}}, {"who": None}])
    table.append([{"who": {"role": "admin", "name": "b"}}])
    table.append([{"who": {"name": "c"}}])
    db.compact()
    assert table.scan().read_all()["who"].to_pylist() == [
        {"name": "a", "role": None},
        None,
        {"name": "b", "role": "admin"},
        {"name": "c", "role": None},
    ]
