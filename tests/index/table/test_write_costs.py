"""What a change costs, as counted at the storage."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pyarrow as pa

import index
from index.write import staging
from persist.log.committer import Committer
from persist.testing import FaultyBlob
from tests.index.table.driving import BATCHES, events, opened


class RoundTrips:
    """Counts the longest chain of requests in which each began after the one before had ended."""

    def __init__(self, blob):
        self.longest, self._depths = 0, {}
        blob.concurrency = 32
        blob.on("before", None, "", self._begin, times=None)
        blob.on("after", None, "", self._end, times=None)

    def _begin(self, call):
        self._depths[call] = self.longest + 1
        threading.Event().wait(0.05)  # Long enough for the requests of one round to overlap.

    def _end(self, call):
        self.longest = max(self.longest, self._depths.pop(call))


def test_a_small_append_is_one_put(db, blob):
    t = db.create_table("t", events(0, 20_000), key="n")
    t.append(events(20_000, 20_010))
    blob.calls.clear()
    t.append(events(20_010, 20_020))
    assert (blob.count("put"), blob.count("swap"), blob.count("list")) == (1, 0, 0)


def test_threads_build_each_append_once_and_no_plan_reads(blob):
    db = opened(blob, 0, inline_bytes=0)  # With no cache, every look at the table is a request.
    t, planning, compose = db.create_table("t", events(0, 100), key="n"), set(), Committer._compose

    def watched(*arguments):
        planning.add(threading.get_ident())
        try:
            return compose(*arguments)
        finally:
            planning.remove(threading.get_ident())

    in_plans = []
    blob.on(
        "before", None, "", lambda _: in_plans.append(threading.get_ident() in planning), times=None
    )
    with (
        patch.object(Committer, "_compose", watched),
        patch.object(staging, "fresh_fragment", wraps=staging.fresh_fragment) as build,
        ThreadPoolExecutor(8) as pool,
    ):
        list(pool.map(lambda n: t.append(events(n, n + 1), f"load {n}"), range(100, 140)))
    assert (len(build.call_args_list), t.count()) == (40, 140)
    assert in_plans and not any(in_plans)


def test_new_keys_are_checked_in_a_few_round_trips(blob):
    keys = np.random.default_rng(0).integers(0, 2**62, 200_100)
    index.open(blob).create_table("t", pa.table({"k": keys[100:]}), key="k")
    slow = FaultyBlob(blob.inner, concurrency=32)
    t, trips = index.open(slow).table("t"), RoundTrips(slow)
    t.append(pa.table({"k": keys[:100]}))
    assert slow.count("get", BATCHES) > 2
    assert trips.longest <= 10


def test_small_appends_get_lanes_without_compact(blob):
    t = opened(blob, fresh_appends=4, unique_values=100, chunked_values=100).create_table(
        "t", events(0, 0)
    )
    for start in range(0, 400, 10):
        t.append(events(start, start + 10))
    lanes = {each.column: each.covered for each in t.indexes() if each.kind == "lane"}
    assert lanes.keys() == {"n", "kind", "noise"} and min(lanes.values()) > 0.7


def test_an_idle_compact_of_many_tables_makes_few_requests_in_a_row(blob):
    db = opened(blob, inline_bytes=0)
    for number in range(32):
        db.create_table(str(number), events(0, 5))
    db.compact()
    slow = FaultyBlob(blob.inner, concurrency=32)
    cold = index.open(slow)
    cold.tables()
    trips = RoundTrips(slow)
    cold.compact()
    assert slow.count("put") == 0
    assert trips.longest <= 32
