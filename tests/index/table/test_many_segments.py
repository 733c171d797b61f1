"""What queries and retention ask of the storage does not grow with the table."""

import threading
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest

import index
from persist.testing import FaultyBlob
from tests.index.table.driving import BATCHES, BUCKET, NOW, SEGMENT, events, opened, skip_to
from tests.index.table.test_requests import round_trips

SEGMENTS, EACH = 40, 3000
START = np.datetime64("2025-01-01", "s")


def rows_of(number, count=EACH):
    rows = events(number * count, (number + 1) * count)
    n = rows["n"].to_numpy()
    rows = rows.append_column("ts", [START + n])
    rows = rows.append_column("who", [[{"name": f"user{each % 997}"} for each in n.tolist()]])
    return rows.append_column("token", [[f"t{each:x}" for each in rows["noise"].to_pylist()]])


@pytest.fixture(scope="module")
def stored():
    blob = FaultyBlob(record=False)
    t = opened(blob, fresh_rows=1).create_table("t", rows_of(0))
    for number in range(1, SEGMENTS):
        skip_to(t, number * SEGMENT)
        t.append(rows_of(number))
    return blob.inner


LAST = (START + (SEGMENTS * EACH - 500)).astype(datetime)
TOKEN = rows_of(7)["token"][5].as_py()
QUESTIONS = {
    "a filter on the last rows": (lambda t: t.count(f"kind = 'a' AND ts >= '{LAST}'"), 166),
    "a filter on every segment": (lambda t: t.count("kind = 'a' AND who.name = 'user1'"), 40),
    "a rare value": (lambda t: t.count(f"token = '{TOKEN}'"), 1),
    "a word anywhere": (lambda t: t.count(f"search('{TOKEN}')"), 1),
    "a word nowhere": (lambda t: t.count("search('absent')"), 0),
    "the newest page": (lambda t: len(t.page(order_by="ts").ids), 100),
    "a page with no match": (lambda t: len(t.page("who.name = 'user5x'").ids), 0),
    "a facet": (lambda t: len(t.facet("who.name", "kind = 'b'")), 997),
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_new_process_takes_few_round_trips(stored, name):
    ask, answer = QUESTIONS[name]
    blob = FaultyBlob(stored, concurrency=512, record=False)
    with round_trips(blob) as trips:
        assert ask(index.open(blob).table("t")) == answer
    assert len(trips) <= 8


def test_a_time_range_reads_no_other_segment(stored):
    blob = FaultyBlob(stored)
    assert QUESTIONS["a filter on the last rows"][0](index.open(blob).table("t")) == 166
    assert len({call.key for call in blob.calls if call.matches("get", BATCHES)}) == 1


@pytest.mark.parametrize("concurrency", [1, 512])
def test_a_timeout_ends_a_query_that_waits_for_storage(stored, concurrency):
    blob = FaultyBlob(stored, concurrency=concurrency)
    t, released = index.open(blob).table("t"), threading.Event()
    blob.on("before", "get", BATCHES, lambda _: released.wait(0.1 * concurrency), times=None)
    with pytest.raises(index.ScanCancelledError):
        t.count("who.name = 'user1'", timeout=0.2)
    released.set()
    assert concurrency > 1 or blob.count("get", BATCHES) < SEGMENTS


def test_retention_unlinks_whole_buckets_unread(blob):
    db = index.open(blob)
    t = db.create_table("t", rows_of(0, 20_000))
    for number in range(1, 6):
        skip_to(t, number * BUCKET)
        t.append(rows_of(number, 20_000))
    size = sum(size for _, size in blob.list())
    blob.calls.clear()
    db = index.open(blob)
    db.table("t").delete("ts < :end", {"end": (START + 80_000).astype(datetime)})
    report = db.compact()
    assert (report.erased, report.rewritten) == (80_000, 0)
    db.store.gc(NOW)
    read = sum(len(call.result or b"") for call in blob.calls if call.matches("get", ""))
    assert read < size / 50 and blob.count("put", BATCHES) == 0
    assert sum(size for _, size in blob.list()) < size * 0.35
    assert (db.table("t").count(), db.verify()) == (40_000, [])


def test_retention_rewrites_only_the_bucket_in_which_it_ends(blob):
    t = index.open(blob).create_table("t", rows_of(0, 20_000))
    for number in range(1, 6):
        skip_to(t, number * BUCKET)
        t.append(rows_of(number, 20_000))
    bucket_size = sum(size for _, size in blob.list()) / 6
    blob.calls.clear()
    db = index.open(blob)
    db.table("t").delete("ts < :end", {"end": (START + 75_000).astype(datetime)})
    assert db.compact().erased == 75_000
    read = sum(len(call.result or b"") for call in blob.calls if call.matches("get", ""))
    written = sum(len(call.data) for call in blob.calls if call.matches("put", BATCHES))
    assert read < bucket_size and 0 < written < bucket_size / 2
    assert (db.table("t").count(), db.verify()) == (45_000, [])


def test_a_search_takes_no_more_round_trips_where_rows_fill_many_parts(blob):
    """Words and lanes are read one after the other, so they must not lie in different parts."""
    n = np.random.default_rng(0).integers(0, 2**63, 40_000).tolist()
    rows = {"id": [f"{each:x} " * 8 for each in n], "ip": [f"10.{each % 9973}.1" for each in n]}
    opened(blob, part_bytes=2**18).create_table("t", pa.table(rows))
    cold = FaultyBlob(blob.inner, concurrency=512, record=False)
    with round_trips(cold) as trips:
        assert index.open(cold).table("t").count("search('10.77.1')") > 0
    assert len(trips) <= 6
