"""`Table.writer`: each row lands once or fails alone, from threads, tasks and broken storage."""

import asyncio
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

import pytest

import index
from index import DuplicateKeyError, InputError
from index.upkeep import due as upkeep
from index.write.writer import buffer as buffering
from index.write.writer import group as committing
from persist import CommitUnknownError, NotFoundError, RejectedError, StorageError
from tests.index.table.driving import ENTRIES, NOW, column, opened, rows

PATIENCE = 30  # Seconds. Only a test that fails waits that long.


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(committing, "_PAUSES", (0, 0, 0))


@pytest.fixture
def table(db):
    return db.create_table("t", [{"k": 0, "n": 0}], key="k")


@contextmanager
def stalled(blob, writer):
    """Hold up a commit of the row with the key -1, so that the rows added meanwhile share one."""
    reached, go_on = threading.Event(), threading.Event()
    blob.on("before", "put", ENTRIES, lambda call: (reached.set(), go_on.wait(PATIENCE)))
    first = writer.add({"k": -1})
    assert reached.wait(PATIENCE)
    try:
        yield first
    finally:
        go_on.set()


def as_one_batch(blob, table, given):
    """Return each row's version or error."""
    with table.writer() as writer, stalled(blob, writer):
        futures = [writer.add(row) for row in given]
    return [future.exception(0) or future.result() for future in futures]


def test_a_future_resolves_once_others_can_read_its_row(blob, table, other):
    with table.writer(max_delay=3600) as writer:
        with stalled(blob, writer) as future:
            assert isinstance(future, Future) and not future.done() and not future.cancel()
        assert column(other.table("t", future.result(PATIENCE)), "k") == [0, -1]


def test_rows_that_wait_share_a_commit_and_keep_their_order(blob, table):
    versions = as_one_batch(blob, table, [{"k": k} for k in range(5000, 0, -1)])
    assert set(versions) == {table.history()[0].version}
    assert column(table, "k") == [0, -1, *range(5000, 0, -1)]


def test_a_steady_stream_is_committed_after_max_delay(table, monkeypatch):
    monkeypatch.setattr(buffering, "_MOST_LULL", 3600)
    with table.writer(max_delay=0.01) as writer:
        assert writer.add({"k": 1}).result(PATIENCE)


def test_flush_does_not_wait_for_max_delay(table, monkeypatch):
    monkeypatch.setattr(buffering, "_MOST_LULL", 3600)
    with table.writer(max_delay=3600) as writer:
        futures = [writer.add({"k": k}) for k in (1, 2)]
        writer.flush()
        assert [future.result(0) for future in futures] == [table.version] * 2


def test_many_threads_on_two_handles_race_for_each_key(blob):
    with opened(blob.inner, fresh_appends=3) as one, opened(blob.inner, fresh_appends=3) as two:
        table = one.create_table("t", [{"k": 0}], key="k")
        with table.writer() as left, two.table("t").writer() as right:

            def call(number):
                future = (left, right)[number % 2].add({"k": 1 + number // 3, "caller": number})
                return future.exception(PATIENCE)

            with ThreadPoolExecutor(16) as pool:
                errors = list(pool.map(call, range(300)))
        assert {type(error) for error in errors} == {type(None), DuplicateKeyError}
        winners = [number for number, error in enumerate(errors) if error is None]
        assert sorted(column(table, "caller", "k > 0")) == winners
        assert sorted(column(table, "k")) == list(range(101))
        assert one.verify() == []


def test_bad_rows_fail_alone_and_the_good_ones_share_one_commit(blob, table):
    cycle = []
    cycle.append(cycle)
    bad = {
        3: ({"k": 1003, "n": "many"}, "column 'n'"),
        10: ({"k": 0, "stray": 1}, "has the key k = 0 already"),
        11: ({"k": 0}, "has the key k = 0 already"),
        20: ({"k": 5, "n": -5}, "has the key k = 5 already"),
        21: ({"k": 5, "n": -5}, "has the key k = 5 already"),
        30: ("a line", "must be a dict"),
        31: ([{"k": 1031}], "must be a dict"),
        32: ({}, "empty"),
        40: ({"n": 1}, "needs a value in the key"),
        41: ({"k": 1041, 7: 7}, "names must be text"),
        50: ({"k": 1050, "n": object()}, "column 'n'"),
        51: ({"k": 1051, "n": cycle}, "contains itself"),
        52: ({"k": 1052, "text": "\ud800"}, "column 'text'"),
    }
    given = [bad[k][0] if k in bad else {"k": k, "n": k} for k in range(1, 65)]
    outcomes = dict(enumerate(as_one_batch(blob, table, given), 1))
    for k, (_, words) in bad.items():
        assert isinstance(error := outcomes.pop(k), InputError) and words in str(error)
    assert set(outcomes.values()) == {table.version}
    assert rows(table, "k > 0") == [{"k": k, "n": k} for k in outcomes]


VALUES = [None, True, 5, 2.5, 2**70, "5", "text", b"b", [1], {"a": 1}, datetime(2025, 1, 1)]
VALUES += ["2025-01-02T00:00:00"]


@pytest.mark.parametrize(
    "stored", [True, 1, 1.5, "a", [2], {"a": 2}, datetime(2024, 1, 1)], ids=str
)
def test_a_batch_of_mixed_values_ends_as_single_appends_would(blob, db, stored):
    shared, single = (db.create_table(n, [{"k": 0, "v": stored}], key="k") for n in ("a", "b"))
    given = [{"k": k, "v": value} for k, value in enumerate(VALUES, 1)]
    as_one_batch(blob, shared, given)
    for row in [{"k": -1}, *given]:
        try:
            single.append([row])
        except InputError:
            continue
    assert rows(shared) == rows(single)


def test_the_key_of_a_refused_or_deleted_row_is_free(blob, table):
    table.delete("k = 0")
    outcomes = as_one_batch(blob, table, [{"k": 1, "n": "x"}, {"k": 1, "n": 1}, {"k": 0, "n": 2}])
    assert [type(outcome) for outcome in outcomes] == [InputError, int, int]


def test_a_row_that_only_the_commit_can_refuse_fails_alone(blob, table):
    table.append([{"k": 100, "n": 2**60 + 1}])  # No float holds it, so `n` cannot take fractions.
    outcomes = as_one_batch(
        blob, table, [{"k": k, "n": 0.5 if k == 9 else k} for k in range(1, 33)]
    )
    assert [k for k, each in enumerate(outcomes, 1) if isinstance(each, InputError)] == [9]
    assert table.count("k BETWEEN 1 AND 32") == 31 and len(set(outcomes)) <= 6


def test_failed_rows_are_logged_for_callers_that_never_look(blob, table, caplog):
    as_one_batch(blob, table, [{"k": 0}, {"k": 1}])
    assert "1 of 2 rows for 't' failed. The first error: the table has the key" in caplog.text


def test_the_log_shows_no_value_of_a_failed_row(db, caplog):
    table = db.create_table("t", [{"k": -2, "n": 0}, {"k": 77123, "n": 0}], key="k")
    with table.writer() as writer:
        taken, unfit = (writer.add({"k": k}).exception() for k in (77123, "ann@example.com"))
    assert (type(taken), taken.key, type(unfit)) == (DuplicateKeyError, 77123, InputError)
    assert "cannot take its column 'k'" in caplog.text
    assert "77123" not in caplog.text and "ann@" not in caplog.text


@pytest.mark.parametrize(("on_conflict", "kept"), [("ignore", [0, 2]), ("replace", [1, 4])])
def test_a_taken_key_can_be_ignored_or_replaced(blob, table, on_conflict, kept):
    given = [{"k": 0, "n": 1}, {"k": 1, "n": 2}, {"k": 1, "n": 4}, {"k": 1, "n": "bad"}, {"n": 5}]
    with table.writer(on_conflict=on_conflict) as writer:
        with stalled(blob, writer):
            futures = [writer.add(row) for row in given]
        writer.flush()
        assert writer.add({"k": 0, "n": 1}).result(PATIENCE) == table.version
    assert [type(each.exception()) for each in futures] == [type(None)] * 3 + [InputError] * 2
    assert [column(table, "n", f"k = {k}") for k in (0, 1)] == [[n] for n in kept]


def test_on_conflict_needs_a_known_word_and_a_key(db, table):
    with pytest.raises(InputError, match="must be 'error', 'ignore' or 'replace'"):
        table.writer(on_conflict="skip")
    with pytest.raises(InputError, match="needs a table with a key"):
        db.create_table("u", [{"n": 0}]).writer(on_conflict="ignore")


def test_async_with_closes_it_and_lets_the_loop_run_meanwhile(blob, table):
    async def serve():
        let_go, loop = threading.Event(), asyncio.get_running_loop()
        blob.on("before", "put", ENTRIES, lambda call: waits.append(let_go.wait(PATIENCE)))
        async with table.writer() as writer:
            future = writer.add({"k": 1})
            loop.call_soon(let_go.set)
        assert future.done()
        with pytest.raises(RejectedError, match="closed"):
            writer.add({"k": 2})

    waits = []
    asyncio.run(serve())
    assert (waits, table.count()) == ([True], 2)


def test_every_change_names_the_key_that_is_taken(table):
    table.append([{"k": 1}])
    changes = [
        (0, lambda: table.append([{"k": 0}])),
        (5, lambda: table.append([{"k": 5}, {"k": 5}])),
        (1, lambda: table.update("k = 0", {"k": 1})),
        (7, lambda: table.update("TRUE", {"k": 7})),
    ]
    for key, change in changes:
        with pytest.raises(DuplicateKeyError) as caught:
            change()
        assert pickle.loads(pickle.dumps(caught.value)).key == key


def test_a_row_is_copied_when_it_is_added(blob, table):
    @dataclass
    class Event:
        k: int
        tags: list

    row, event = {"k": 1, "who": {"names": ["ann"]}}, Event(2, ["a"])
    with table.writer() as writer, stalled(blob, writer):
        writer.add(row), writer.add(event)
        row["k"], event.k = 8, 9
        row["who"]["names"].clear(), event.tags.clear()
    assert table.scan("k > 0", ["k", "who", "tags"]).read_all().to_pylist() == [
        {"k": 1, "who": {"names": ["ann"]}, "tags": None},
        {"k": 2, "who": None, "tags": ["a"]},
    ]


@pytest.mark.parametrize("bound", ["rows", "bytes"])
def test_add_waits_while_the_buffer_is_full(blob, table, monkeypatch, bound):
    monkeypatch.setattr(buffering, "_MAX_BYTES", 2000 if bound == "bytes" else 10**9)
    with table.writer(max_rows=2 if bound == "rows" else 99) as w, ThreadPoolExecutor(1) as pool:
        with stalled(blob, w):
            adds = [pool.submit(w.add, {"k": k, "text": ["x" * 1000]}) for k in (1, 2, 3)]
            adds[1].result(PATIENCE)
            with pytest.raises(TimeoutError):
                adds[2].result(0.1)
        assert adds[2].result(PATIENCE).result(PATIENCE)


def test_tasks_overfill_the_buffer_without_blocking_and_may_be_cancelled(blob, table):
    async def handle(writer, k):
        return await writer.add({"k": k})

    async def serve(writer):
        with stalled(blob, writer) as first:
            tasks = [asyncio.create_task(handle(writer, k)) for k in [*range(1, 10), 0]]
            await asyncio.sleep(0)
            tasks[0].cancel()
            await asyncio.sleep(0.01)
            assert not first.done()
        return await asyncio.gather(*tasks, return_exceptions=True)

    with table.writer(max_rows=2) as writer:
        cancelled, *versions, taken = asyncio.run(serve(writer))
    assert isinstance(cancelled, asyncio.CancelledError) and isinstance(taken, InputError)
    assert versions == [table.version] * 8
    assert column(table, "k", "k > 0") == list(range(1, 10))


def test_a_coroutine_that_never_awaits_is_bounded_too(table, monkeypatch):
    monkeypatch.setattr(buffering, "_LOOP_ROWS", 5)

    async def flood(writer):
        for k in range(1, 101):
            writer.add({"k": k})

    with table.writer(max_rows=5) as writer:
        asyncio.run(flood(writer))
    assert table.count() == 101 and max(commit.added for commit in table.history()) <= 10


def test_upkeep_holds_up_neither_futures_nor_later_commits(blob, monkeypatch):
    go_on, flush = threading.Event(), upkeep.flush
    monkeypatch.setattr(upkeep, "flush", lambda *a, **k: go_on.wait(PATIENCE) and flush(*a, **k))
    with opened(blob, fresh_appends=2) as db:
        table = db.create_table("t", [{"k": 0}], key="k")
        with table.writer() as writer:
            for k in range(1, 6):
                writer.add({"k": k}).result(PATIENCE / 2)
            go_on.set()
        assert not table._live.current().tally.fresh
        assert table.count() == 6 and db.verify() == []


def test_a_callback_may_add_to_a_full_buffer_but_not_flush(blob, table):
    seen = []

    def callback(_):
        seen.append(writer.add({"k": 2}))
        with pytest.raises(RejectedError) as refusal:
            writer.flush()
        seen.append(refusal)

    with table.writer(max_rows=1) as writer:
        with stalled(blob, writer) as first:
            first.add_done_callback(callback)
            writer.add({"k": 1})
        writer.flush()
    assert len(seen) == 2 and column(table, "k") == [0, -1, 1, 2]


def test_an_exception_in_the_block_still_flushes_and_closes(table):
    with pytest.raises(KeyboardInterrupt), table.writer() as writer:
        future = writer.add({"k": 1})
        raise KeyboardInterrupt
    assert future.result(0) == table.version
    with pytest.raises(RejectedError, match="writer of 't' is closed"):
        writer.add({"k": 2})
    writer.flush(), writer.close()


def test_what_cannot_make_a_writer(db, table):
    for options in [{"max_delay": v} for v in (-1, "1", None, float("nan"))] + [{"max_rows": 0}]:
        with pytest.raises(InputError, match=next(iter(options))):
            table.writer(**options)
    with pytest.raises(RejectedError, match="read-only"):
        db.table("t", table.version).writer()


def test_a_writer_follows_changes_to_its_table(db, table, other):
    with table.writer() as writer:
        other.table("t").set_type("n", "string")
        writer.add({"k": 1, "n": "text"}).result(PATIENCE)
        other.table("t").delete("k = 1")
        writer.add({"k": 1, "n": "again"}).result(PATIENCE)
        assert column(table, "n") == ["0", "again"]
        other.drop_table("t")
        assert isinstance(writer.add({"k": 2}).exception(PATIENCE), NotFoundError)


@pytest.mark.parametrize("key", ["k", None])
@pytest.mark.parametrize("fate", ["landed", "lost", "late"])
def test_a_commit_in_doubt_is_settled(blob, db, other, key, fate):
    table = db.create_table("t", [{"k": 0}], key=key)
    blob.delay("put", ENTRIES, times=3)  # The store gives up after three attempts.
    with pytest.raises(CommitUnknownError):
        table.append([{"k": 9}])
    blob.held.clear()

    def arrive(call):
        blob.land_held()
        other.table("t").append([{"k": 2}])

    blob.delay("put", ENTRIES, times=3)
    if fate != "lost":  # It arrives just before the writer's next PUT, or just after.
        blob.on("before" if fate == "landed" else "after", "put", ENTRIES, arrive)
    with table.writer() as writer:
        version = writer.add({"k": 1}).result(PATIENCE)
    blob.land_held()
    expected = {"landed": [0, 1, 2], "lost": [0, 1], "late": [0, 2, 1]}[fate]
    assert column(other.table("t"), "k") == expected
    assert [other.table("t", at).count("k = 1") for at in (version - 1, version)] == [0, 1]


def test_a_doubt_stays_if_the_history_has_been_shortened(blob, db, other):
    table = db.create_table("t", [{"k": 0}])

    def arrive_and_forget(call):
        blob.land_held()
        other.table("t").append([{"k": 2}])
        other.store.gc(NOW)
        other.compact()

    blob.delay("put", ENTRIES, times=3)
    blob.on("before", "put", ENTRIES, arrive_and_forget)
    with table.writer() as writer:
        assert isinstance(writer.add({"k": 1}).exception(PATIENCE), CommitUnknownError)
    assert column(table, "k") == [0, 1, 2]


@pytest.mark.parametrize("unknown", [False, True])
def test_an_outage_fails_the_rows_and_the_writer_goes_on_after_it(blob, table, unknown):
    with table.writer() as writer:
        blob.delay("put", times=None) if unknown else blob.fail("before", "put", times=None)
        error = writer.add({"k": 1}).exception(PATIENCE)
        assert isinstance(error, StorageError) and isinstance(error, CommitUnknownError) == unknown
        blob.heal()
        writer.add({"k": 2}).result(PATIENCE)
    assert column(table, "k") == [0, 2]


@pytest.mark.parametrize("seed", range(6))
def test_random_faults_neither_lose_nor_double_a_row(blob, other, seed):
    with opened(blob, fresh_appends=4, fresh_rows=4) as db:
        table, futures = db.create_table("t", [{"k": -1}], key="k" if seed % 2 else None), []
        blob.fail_before, blob.fail_after, blob.hold = 0.02 * seed, 0.2, 0.3
        with table.writer() as writer:
            for size in [1, 2, 7] * 8:
                futures += [writer.add({"k": len(futures) + n}) for n in range(size)]
                writer.flush()
                blob.land_held()
        blob.heal()
    blob.land_held()
    stored = column(other.table("t"), "k")
    assert any(future.exception() is None for future in futures)
    for k, future in enumerate(futures):
        error = future.exception()
        allowed = {1} if error is None else {0, 1} if isinstance(error, CommitUnknownError) else {0}
        assert stored.count(k) in allowed, error


SCRIPT = """
import os, sys, index
writer = index.open(sys.argv[1]).table("t").writer()
writer.add({"k": 1}).result()
writer._buffer._lull = 0.2
writer.add({"k": 2})
if os.fork() == 0:
    writer.add({"k": 3})
    writer.close()
    os._exit(0)
os.wait()
for k in range(4, 6000):
    writer.add({"k": k})
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_child_commits_only_its_own_rows_and_exiting_flushes(tmp_path):
    with index.open(tmp_path) as db:
        table = db.create_table("t", [{"k": 0}])
        command = [sys.executable, "-W", "ignore", "-c", SCRIPT, tmp_path]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert (done.returncode, done.stderr) == (0, "")
        assert sorted(column(table, "k")) == list(range(6000))
