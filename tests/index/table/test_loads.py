"""A load lands whole or not at all, and tables come and go."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa
import pytest

import index
import persist
from index import InputError, QueryError
from persist import ExpiredError, NotFoundError, PersistError, RejectedError
from persist.testing import FaultyBlob
from tests.index.table.driving import BATCHES, BUCKET, ENTRIES, NOW, column, events, opened, skip_to

LARGE = 60_000  # Rows enough for a load to reserve its ids.


@pytest.mark.parametrize("error", [KeyboardInterrupt, InputError])
def test_a_load_that_stops_leaves_no_trace(blob, error):
    db = opened(blob, slab_bytes=2**18)
    t = db.create_table("t", events(0, 3), index=["kind"])
    data = pa.concat_tables(events(n, n + 10_000) for n in range(0, LARGE, 10_000))
    data, before = data.append_column("extra", data["n"]), list(blob.list(BATCHES))

    def stop(fraction):
        if fraction == 1:
            raise error("stopped")

    with pytest.raises(error):
        t.append(data, progress=stop)
    with pytest.raises(error):
        db.create_table("new", data, progress=stop)
    assert len(list(blob.list(BATCHES))) > len(before)
    assert (db.tables(), column(t, "n"), "extra" in t.schema.names) == (["t"], [0, 1, 2], False)
    db.store.gc(NOW)
    assert (list(blob.list(BATCHES)), db.verify()) == (before, [])


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_failure_of_any_write_leaves_the_load_whole_or_absent(when):
    for skip in range(99):
        blob = FaultyBlob()
        t = index.open(blob).create_table("t", events(0, 10), ["kind"], "n")
        blob.calls.clear()
        blob.fail(when, "put", skip=skip, times=None)
        landed = False
        with suppress(PersistError):
            landed = t.upsert(events(5, LARGE), "batch")
        failed = blob.count("put") > skip
        db = index.open(blob.inner)
        assert db.table("t").count() in ((LARGE,) if landed else (10, LARGE))
        db.table("t").upsert(events(5, LARGE), "batch")
        assert (db.table("t").count(), db.table("t").count("n = 7")) == (LARGE, 1)
        if not failed:
            break
    assert 3 <= skip < 98


@pytest.mark.parametrize("key", [None, "n"])
def test_a_load_that_gc_overtakes_lands_whole_or_expires(db, other, blob, key):
    t = db.create_table("t", events(0, 3), [], key)
    blob.on("after", "put", BATCHES, lambda _: other.store.gc(NOW), times=None)
    with pytest.raises(ExpiredError):
        t.append(events(3, LARGE))
    with pytest.raises(ExpiredError):
        db.create_table("new", events(0, LARGE), [], key)
    assert (db.tables(), t.count()) == (["t"], 3)
    blob.heal()
    blob.on("before", "put", ENTRIES, lambda _: other.store.gc(NOW), skip=1)
    with suppress(ExpiredError):
        t.append(events(3, LARGE), "batch")
    t.append(events(3, LARGE), "batch")
    assert (column(t, "n"), db.verify()) == (list(range(LARGE)), [])


def test_a_handle_that_slept_through_gc_goes_on(db, other, blob):
    db.create_table("t", events(0, 20_000), key="n")
    sleepers = [index.open(blob, cache_bytes=0).table("t") for _ in range(3)]
    other.table("t").delete("n >= 10000")
    other.compact()
    other.store.gc(NOW)
    sleepers[0].upsert(events(9_999, 10_001))
    sleepers[1].delete("n = 0")
    assert sleepers[2].count() == 10_000


def test_a_query_that_gc_overtakes_starts_again(db, other, blob):
    db.create_table("t", events(0, 20_000))

    def collect(_):
        other.table("t").delete("n < 3000")
        other.compact()
        other.store.gc(NOW)

    t = index.open(blob).table("t")
    blob.on("before", "get", BATCHES, collect)
    assert t.page("kind = 'a'", 1, descending=False).ids == [3000]


def test_ids_follow_the_input_across_buckets(db):
    t = db.create_table("t", events(0, 1), ["kind"])
    skip_to(t, BUCKET - 1000)
    t.append(events(1, LARGE))
    assert column(t, "n") == list(range(LARGE))
    assert list(t.ids()) == [0, *range(BUCKET - 1000, BUCKET - 1001 + LARGE)]
    assert db.verify() == []


def test_a_load_fills_its_ids_after_its_neighbours_were_compacted(db, other, blob):
    t = db.create_table("t", events(0, 5), ["kind"])

    def meanwhile(_):
        other.table("t").append(events(LARGE, LARGE + 5))
        other.table("t").delete(f"n IN (4, {LARGE})")
        other.compact()

    blob.on("before", "put", ENTRIES, meanwhile, skip=1)
    t.append(events(5, LARGE))
    for _ in range(2):
        assert column(t, "n", "n >= 0") == [n for n in range(LARGE + 5) if n not in (4, LARGE)]
        assert db.verify() == []
        db.compact()


def test_threads_append_each_row_once_and_in_their_own_order(db):
    t = db.create_table("t", events(0, 0))

    def write(first):
        for n in range(first, first + 100, 5):
            t.append(events(n, n + 5))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(0, 400, 100)))
    assert sorted(column(t, "n"), key=lambda n: n // 100) == list(range(400))
    assert db.verify() == []


def test_a_dropped_name_starts_afresh(db, blob):
    old = db.create_table("a/b", events(0, 20_000), key="n", idempotency_key="batch")
    db.create_table("a", events(0, 1))
    before = old.version
    with pytest.raises(RejectedError, match="exists already"):
        db.create_table("a/b", events(0, 1))
    db.drop_table("a/b")
    for call in (db.table, db.drop_table):
        with pytest.raises(NotFoundError, match="The tables are 'a'"):
            call("a/b")
    new = db.create_table("a/b", [{"n": "text"}])
    new.append([{"n": "text"}], "batch")
    for call in (old.count, lambda: old.append(events(0, 1)), lambda: old.delete("TRUE")):
        with pytest.raises(NotFoundError, match="dropped"):
            call()
    assert (db.tables(), new.count(), new.key) == (["a", "a/b"], 2, None)
    assert db.table("a/b", as_of=before).count() == 20_000
    db.store.gc(NOW)
    assert sum(size for _, size in blob.list(BATCHES)) < 1000


def test_of_two_racing_creations_one_lands(db, other, blob):
    blob.on("before", "put", ENTRIES, lambda _: other.create_table("t", events(0, 2)))
    with pytest.raises(RejectedError, match="exists already"):
        db.create_table("t", events(0, 9))
    assert db.table("t").count() == 2


@pytest.mark.parametrize("size", [9, LARGE])
def test_a_load_that_loses_the_race_to_create_appends(db, other, blob, size):
    blob.on("before", "put", ENTRIES, lambda _: other.create_table("t", events(0, 5)))
    report = db.load("t", events(5, size), replace_where="n >= 3")
    assert (report.added, report.deleted) == (size - 5, 2)
    assert column(db.table("t"), "n") == [0, 1, 2, *range(5, size)]


def test_a_stream_that_loses_the_race_to_create_is_refused(db, other, blob):
    blob.on("before", "put", ENTRIES, lambda _: other.create_table("t", events(0, 2)))
    with pytest.raises(RejectedError, match="cannot be read twice"):
        db.load("t", iter([{"n": 7}]))
    assert db.table("t").count() == 2


@pytest.mark.parametrize("where", ["nonsense ((", "nn = 1", "kind = 1", "n = :missing"])
def test_a_first_load_checks_its_filter(db, where):
    with pytest.raises(QueryError):
        db.load("t", events(0, 3), replace_where=where)
    assert db.tables() == []
    assert db.load("t", events(0, 3), replace_where="n >= :n", params={"n": 0}).added == 3


def test_a_load_into_a_table_that_is_dropped_meanwhile_fails(db, other, blob):
    def replace(_):
        other.drop_table("t")
        other.create_table("t", events(0, 2))

    t = db.create_table("t", events(0, 1))
    blob.on("before", "put", ENTRIES, replace)
    with pytest.raises(NotFoundError, match="dropped"):
        t.append(events(0, 9))
    assert db.table("t").count() == 2


def test_readers_write_nothing(db, blob):
    version = db.create_table("t", events(0, 3), key="n").version
    blob.calls.clear()
    reader = index.open(blob, read_only=True)
    for t in (reader.table("t"), db.table("t", as_of=version)):
        assert t.count() == 3
        for call, argument in [(t.append, events(3, 4)), (t.upsert, []), (t.delete, "TRUE")]:
            with pytest.raises(RejectedError, match="read-only"):
                call(argument)
    for call in (reader.compact, lambda: reader.drop_table("t")):
        with pytest.raises(RejectedError, match="read-only"):
            call()
    assert {call.op for call in blob.calls} <= {"get", "list"}


def test_changes_of_nothing_take_no_version(db):
    t = db.create_table("t", events(0, 3), key="n")
    version = t.version
    assert [t.append([]), t.upsert(events(0, 0)), t.delete("n = 9")] == [version] * 3
    with pytest.raises(QueryError, match="give TRUE"):
        t.delete(None)


def test_tables_share_a_store_with_plain_streams(blob):
    store = persist.open(blob)
    store.register("t").write([("k", 1, 0, 1)])
    db = index.Database(store)
    assert db.create_table("t", events(0, 3)).count() == 3
    db.drop_table("t")
    assert (db.tables(), len(list(store.stream("t").snapshot().updates()))) == ([], 1)


def test_a_replayed_creation_returns_the_table(db, other):
    db.create_table("t", [{"n": 1}], idempotency_key="first")
    assert other.create_table("t", [{"n": 1}], idempotency_key="first").count() == 1
    with pytest.raises(RejectedError, match="exists already"):
        other.create_table("t", [{"n": 1}], idempotency_key="second")


def test_none_names_no_table_and_progress_must_be_a_function(db):
    table = db.create_table("t", [{"n": 1}])
    for call in (db.table, db.drop_table):
        with pytest.raises(NotFoundError, match="no table None"):
            call(None)
    with pytest.raises(InputError, match="progress must be a function"):
        table.append([{"n": 2}], progress=True)


def test_the_streams_of_a_table_cannot_be_changed_from_below(db):
    table = db.create_table("t", [{"n": 1}])
    name = db.store.meta.id_mapping[1].name
    stream = db.store.stream(name)
    for change in (
        lambda: stream.write([(b"k", b"v", 9, 1)]),
        lambda: stream.seal(9),
        lambda: db.store.destroy(name),
        lambda: db.store.register("bitstrata/table/mine"),
    ):
        with pytest.raises(RejectedError, match="reserved"):
            change()
    assert (len(stream.snapshot().updates()), table.count(), db.verify()) == (1, 1, [])


@pytest.mark.parametrize(
    ("value", "slabs"),
    [("x" * 200, 1), ("x " * 100, 4), ([1] * 100, 4), ({"bytes": [True] * 100}, 4)],
    ids=["one word", "short words", "small values", "nested ones"],
)
def test_rows_of_many_small_pieces_fill_a_slab_sooner(value, slabs):
    """Each piece takes memory while it is indexed, however few bytes it has."""
    db = opened("memory://", slab_bytes=2**20)
    t = db.create_table("t", pa.table({"v": [value] * 2500}))
    before = t._live.current().catalog.slabs
    assert len(before) == slabs
    assert (db.compact().rewritten, t.count(), db.verify()) == (0, 2500, [])


def test_a_load_that_lands_nothing_gives_its_ids_back(db):
    """A job that is repeated each minute would otherwise add to every later commit."""
    data = pa.table({"k": range(5000)})
    t = db.create_table("t", data, key="k")
    t.append(data, on_conflict="ignore")
    with pytest.raises(index.DuplicateKeyError):
        t.append(data)
    assert (t._live.current().tally.reserved, t.count(), db.verify()) == ((), 5000, [])
