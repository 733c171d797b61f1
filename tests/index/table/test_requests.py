"""What queries ask of the storage and of memory, measured there and not by their own metrics."""

import gc
import threading
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest

import index
from persist.testing import FaultyBlob
from tests.index.table.driving import BATCHES, BUCKET, events, opened, skip_to

ROWS = 300_000
KIB, MIB = 2**10, 2**20


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    return pa.table(
        {
            "ts": np.arange(ROWS).astype("M8[s]"),
            "key": pa.array(random.integers(0, 2**62, ROWS)).cast(pa.string()),
            "name": pa.array(random.integers(10**5, 2 * 10**5, ROWS)).cast(pa.string()),
            "size": random.integers(0, 50_000, ROWS),
            "code": random.integers(0, 200, ROWS),
        }
    )


@pytest.fixture(scope="module")
def stored(data):
    """The rows in three buckets, with a hashed `key` and every value of the others listed."""
    blob = FaultyBlob(record=False)
    t = index.open(blob).create_table("t", data[: ROWS // 3])
    for name in ("name", "size"):
        t.create_index(name)
    for third in (1, 2):
        skip_to(t, third * BUCKET)
        t.append(data.slice(third * ROWS // 3, ROWS // 3))
    return blob.inner


def cold(stored, concurrency=1, **options):
    blob = FaultyBlob(stored, concurrency=concurrency)
    t = index.open(blob, **options).table("t")
    t.count()
    blob.calls.clear()
    return t, blob


def downloads(blob):
    return [len(call.result) for call in blob.calls if call.matches("get", BATCHES)]


@contextmanager
def round_trips(blob):
    """Give a list that gets the keys requested in each round trip.

    Requests are held until no new one has come for a while, and are then all answered together.
    """
    trips, waiting, changed = [], [], threading.Condition()

    def hold(call):
        with changed:
            trip = len(trips)
            waiting.append(call.key)
            own = len(waiting)
            while not changed.wait_for(lambda: len(trips) > trip, 0.2):
                if len(waiting) == own:
                    trips.append(waiting[:])
                    waiting.clear()
                    changed.notify_all()

    blob.on("before", None, "", hold, times=None)
    yield trips
    blob.heal()


WIDE = {
    "range": "size BETWEEN 1000 AND 40000",
    "text range": "name >= '120000' AND name < '190000'",
    "pattern": "name LIKE '%77%'",
    "long IN": f"size IN {tuple(range(0, 50_000, 50))}",
    "hashed IN": f"key IN {tuple(map(str, range(500)))}",
    "nested ORs": " AND ".join(
        f"(code IN {tuple(range(n, n + 7))} OR size < 9000 AND name > '15' OR size = {n})"
        for n in range(4)
    ),
}


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("name", WIDE)
def test_a_budget_bounds_what_a_page_reads(stored, name, concurrency):
    pages, costs = [], []
    for budget in (1, None):
        t, blob = cold(stored, concurrency)
        pages.append(t.page(WIDE[name], 10**6, budget=budget, columns=[]))
        costs.append(sum(downloads(blob)))
    assert pages[0].cursor is not None and pages[1].cursor is None
    assert costs[0] < 0.45 * costs[1]  # One bucket of the three.


@pytest.mark.parametrize("column", ["key", "name"])
def test_a_long_in_takes_few_round_trips_and_a_repeat_reads_nothing(stored, data, column):
    t, blob = cold(stored, 32)
    asked = f"{column} IN :some", {"some": data[column][:: ROWS // 100].to_pylist()}
    with round_trips(blob) as trips:
        assert (count := t.count(*asked)) >= 100
    assert len(trips) <= 8
    blob.calls.clear()
    assert (t.count(*asked), downloads(blob)) == (count, [])


@pytest.mark.parametrize(("appends", "most"), [(0, 4), (660, 5)])
def test_a_new_process_opens_and_counts_in_few_round_trips(appends, most):
    blob = FaultyBlob(concurrency=32, record=False)
    t = index.open(blob).create_table("t", events(0, 60_000))
    for n in range(appends):
        t.append([{"n": n, "kind": "a"}])
    with round_trips(blob) as trips:
        assert index.open(blob).table("t").count("kind = 'a'") == 20_000 + appends
    assert len(trips) <= most


def test_a_pages_metrics_leave_out_other_threads_requests(stored):
    alone = cold(stored)[0].page("code = 7", 3).metrics
    t, blob = cold(stored)
    other = threading.Thread(target=t.value_counts, args=("ts",))
    blob.on("after", "get", BATCHES, lambda call: (other.start(), other.join()))
    assert t.page("code = 7", 3).metrics == alone
    assert 0 < alone.requests < len(downloads(blob))


@pytest.mark.parametrize("descending", [True, False])
def test_a_late_page_by_time_reads_as_little_as_the_first(stored, descending):
    options, costs = {"order_by": "ts", "descending": descending}, []
    late = cold(stored)[0].page(limit=150_000, columns=[], **options).cursor
    for cursor in (None, late):
        t, blob = cold(stored)
        assert len(t.page(cursor=cursor, **options).ids) == 100
        costs.append(sum(downloads(blob)))
    assert max(costs) < 64 * KIB  # A chunk of the lane, and a block or two of rows.


def held():
    gc.collect()
    return tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes()


@pytest.fixture
def traced():
    tracemalloc.start()
    yield
    tracemalloc.stop()


def test_cache_bytes_bounds_what_a_handle_holds(stored, traced):
    def ask(t):
        for where in (WIDE["text range"], WIDE["nested ORs"], "key LIKE '%77%'"):
            yield t.page(where, 300).rows.num_rows, t.count(where)
        for name in ("ts", "code"):
            yield t.page(order_by=name).version, len(t.value_counts(name, "code < 3"))
        yield len(t.take(range(0, 100_000, 400)))

    t = index.open(stored, cache_bytes=2 * MIB).table("t")
    sizes = [held() for _ in ask(t)]
    del t
    assert MIB / 2 < max(sizes) - held() < 2.2 * MIB


def test_an_ordered_scan_holds_a_small_part_of_its_rows(stored, data):
    t = opened(stored, cache_bytes=0, sort_bytes=4 * MIB).table("t")
    before, sizes, rows = pa.total_allocated_bytes(), [], 0
    for batch in t.scan(order_by="size"):
        sizes.append(pa.total_allocated_bytes() - before)
        rows += len(batch)
    assert rows == ROWS
    assert max(sizes) < data.nbytes
