"""What a query may cost, in scans, rows and requests, and what `explain` says of it."""

from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

import index
from persist.testing import FaultyBlob
from tests.index.table.driving import BATCHES, events

ROWS = 200_000
START = datetime(2025, 1, 1)


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    at = np.datetime64(START, "s") + np.arange(ROWS)
    user = random.permutation(ROWS)
    name = pa.array(user + 10**6).cast(pa.string())
    return (
        events(0, ROWS)
        .append_column("at", [at])
        .append_column("user", [user])
        .append_column("name", name)
    )


@pytest.fixture(scope="module")
def stored(data):
    blob = FaultyBlob()
    index.open(blob).create_table("t", data, index=["kind", "user", "name"])
    return blob


@pytest.fixture
def cold(stored):
    table = index.open(stored).table("t")
    stored.calls.clear()
    return table


def bytes_read(blob):
    return sum(len(call.result) for call in blob.calls if call.matches("get", BATCHES))


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ("user BETWEEN 1000 AND 150999", 150_000),
        ("name >= '1050000'", 150_000),
        ("name LIKE '10%'", 100_000),
        ("user IN :some", 10_000),
        ("user NOT IN :some", ROWS - 10_000),
    ],
)
def test_many_values_are_one_scan(cold, stored, where, count):
    params = {"some": list(range(0, 20_000, 2))}
    assert cold.count(where, params) == count
    assert stored.count("get", BATCHES) <= 20
    assert cold.page(where, params=params).metrics.rows_checked <= 1024


def test_a_time_range_reads_only_its_stretch(cold, stored):
    total = sum(size for _, size in stored.inner.list(BATCHES))
    span = {"a": START + timedelta(seconds=90_000), "b": START + timedelta(seconds=92_000)}
    assert list(cold.ids('"at" >= :a AND "at" < :b', span)) == list(range(90_000, 92_000))
    assert 0 < bytes_read(stored) < total / 20
    assert cold.page('"at" >= :a AND "at" < :b', 5000, params=span).metrics.rows_checked <= 1024


def test_one_row_does_not_read_the_table(cold, stored, data):
    total = sum(size for _, size in stored.inner.list(BATCHES))
    page = cold.page("user = :u", params={"u": data["user"][777].as_py()})
    assert page.ids == [777]
    assert 0 < page.metrics.bytes_read <= bytes_read(stored) < total / 20
    assert 0 < page.metrics.requests <= stored.count("get", BATCHES)


def test_an_and_of_many_ors_does_not_multiply_out(db):
    bits = np.random.default_rng(0).random((60, 2000)) < 0.8
    t = db.create_table("t", pa.table({f"c{n}": column for n, column in enumerate(bits)}))
    where = " AND ".join(f"(c{n} OR c{n + 1})" for n in range(0, 60, 2))
    expected = np.flatnonzero((bits[::2] | bits[1::2]).all(axis=0)).tolist()
    page = t.page(where, 2000, descending=False)
    assert page.ids == expected != []
    assert page.metrics.buckets_evaluated <= 2 * 60
    assert len(t.explain(where).splitlines()) < 150


def test_explain_gives_the_terms_the_row_checks_and_a_runs_cost(cold):
    text = cold.explain("kind = 'a' AND NOT user = 7 OR name LIKE '%77'", run=True)
    assert "kind = 'a'" in text
    assert "NOT [" in text
    assert "OR " in text
    assert "name LIKE '%77': rows" in text
    assert cold.explain("n = noise").endswith("checked on rows: n = noise")
    assert all(word in text.splitlines()[-1] for word in ("buckets", "requests", "bytes"))
    assert cold.explain("kind = 'a'").endswith("checked on rows: nothing")
    assert "no row can match" in cold.explain("kind = 'a' AND FALSE")


def test_nearly_all_values_leaves_out_nulls_and_deleted_rows(db):
    values = [None if n % 7 == 0 else -1 if n % 2000 == 1 else n for n in range(40_000)]
    table = db.create_table("t", pa.table({"x": values}))
    table.delete("x BETWEEN 3000 AND 3300")
    expected = [n for n, x in enumerate(values) if x and x > 0 and not 3000 <= x <= 3300]
    assert list(table.ids("x > 0")) == expected
    db.compact()
    assert list(table.ids("x > 0")) == expected
