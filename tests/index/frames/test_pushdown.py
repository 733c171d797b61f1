"""Which filter and columns each engine's query turns into, and what that saves in reads."""

import datetime as dt

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import index
from index.frames import to_dataset, to_polars
from persist.testing import FaultyBlob
from tests.index.frames.sources import Recorded, mixed_table

TABLE = mixed_table()
ROWS = 100_000
SECOND = dt.datetime(1970, 1, 1, 0, 0, 1)


@pytest.mark.parametrize(
    ("where", "pushed"),
    [
        ("n = 1 AND s >= 'a'", "n = 1 AND s >= 'a'"),
        ("n NOT IN (1, 5)", "n IS NOT NULL AND (n NOT IN (1, 5) OR n IS NULL)"),
        ("n = 1 OR n > 7", "(n = 1 OR n >= 8)"),
        ("r.a = 1", "r.a = 1"),
        ('"r.a" = 1', '"r.a" = 1'),
        ("ts = TIMESTAMPTZ '1970-01-01 01:00:01+01'", "ts = '1970-01-01 00:00:01'"),
        ("price = 1 AND n % 2 = 0", "price = 1.0"),
    ],
)
def test_duckdb(where, pushed):
    source = Recorded(TABLE)
    duckdb.from_arrow(to_dataset(source)).query("t", f"SELECT id FROM t WHERE {where}").fetchall()
    [(asked, columns)] = source.asked
    assert set(asked.split(" AND ")) == set(pushed.split(" AND "))
    assert len(columns) <= 3


@pytest.mark.parametrize(
    ("expression", "pushed", "columns"),
    [
        (pc.field("s").isin(["a", "b"]), "s IN ('a', 'b')", ["id", "s"]),
        (pc.match_substring(pc.field("s"), "a%"), r"s LIKE '%a\%%'", ["id", "s"]),
        ((pc.field("n") == 1) & (pc.utf8_length(pc.field("s")) > 1), "n = 1", ["id", "n", "s"]),
        ((pc.field("n") == 1) | (pc.utf8_length(pc.field("s")) > 1), "TRUE", ["id", "n", "s"]),
        (pc.field(1) == 1, "TRUE", TABLE.column_names),
    ],
)
def test_pyarrow(expression, pushed, columns):
    source = Recorded(TABLE)
    to_dataset(source).to_table(["id"], expression)
    assert source.asked == [(pushed, columns)]


@pytest.mark.parametrize(
    ("predicate", "pushed"),
    [
        (pl.col("n").is_between(1, 5, "left"), "n > 0 AND n < 5"),
        (pl.col("s").is_in(["a", "b"]), "s IN ('a', 'b')"),
        (pl.col("s").str.contains("a"), "s LIKE '%a%'"),
        (pl.col("tags").list.contains("a"), "tags = 'a'"),
        (pl.col("r").struct.field("a") == 1, "r.a = 1"),
        (pl.col("ts") >= pl.lit(SECOND).dt.convert_time_zone("Europe/Paris"), "ts > '1970-01-01'"),
        (pl.col("day") == SECOND.date(), "day = '1970-01-01'"),
        (~pl.col("ok") & (pl.col("n") % 2 == 0), "ok = FALSE"),
    ],
)
def test_polars(predicate, pushed):
    source = Recorded(TABLE)
    to_polars(source).filter(predicate).select("id").collect()
    [(asked, columns)] = source.asked
    assert asked == pushed
    assert set(columns) == {"id", *predicate.meta.root_names()}


def test_counting_reads_no_column():
    source = Recorded(TABLE)
    expected = TABLE["n"].to_pylist().count(1)
    assert to_dataset(source).count_rows(pc.field("n") == 1) == expected
    assert source.asked == [("n = 1", None)]


def test_a_long_chain_is_pushed_and_a_deep_one_is_still_applied():
    source, chain, deep = Recorded(TABLE), pc.field("id") == 0, pc.field("id") == 0
    for n in range(1, 300):
        chain |= pc.field("id") == 2 * n
        deep = ~(deep | (pc.field("id") == 1))
    assert to_dataset(source).count_rows(chain) == 30
    assert source.asked == [("id IN (0, 2, 4, 6, 8, ... 295 more)", None)]
    assert to_dataset(source).count_rows(deep) == 58


@pytest.fixture(scope="module")
def stored():
    random, blob = np.random.default_rng(0), FaultyBlob()
    text = pa.array([random.bytes(40).hex() for _ in range(ROWS)])
    data = pa.table({"n": np.arange(ROWS), "user": np.arange(ROWS) // 10, "text": text})
    return blob, index.open(blob).create_table("t", data, index=["user"]).version


def bytes_read(stored, query):
    """The query's answer on a newly opened table, and how many bytes the store gave for it."""
    blob, version = stored
    table = index.open(blob).table("t", as_of=version)
    blob.calls.clear()
    answer = query(table)
    return answer, sum(len(call.result) for call in blob.calls if call.matches("get", "batches/"))


def sql(table, query):
    return duckdb.from_arrow(to_dataset(table)).query("t", query).fetchall()


@pytest.mark.parametrize(
    "query",
    [
        lambda t: len(sql(t, "SELECT * FROM t WHERE user = 77")),
        lambda t: len(to_dataset(t).filter(pc.field("user") == 77).to_table().to_pandas()),
        lambda t: len(to_polars(t).filter(user=77).collect()),
        lambda t: len(pl.scan_pyarrow_dataset(to_dataset(t)).filter(user=77).collect()),
    ],
    ids=["duckdb", "pandas", "polars", "polars through the dataset"],
)
def test_a_filter_saves_reads(stored, query):
    _, everything = bytes_read(stored, lambda table: table.scan().read_all())
    count, read = bytes_read(stored, query)
    assert count == 10
    assert 0 < read < everything / 10
