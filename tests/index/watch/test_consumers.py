"""`consume`: each match comes once, whatever else happens to the table."""

import shutil
import threading
from pathlib import Path

import pyarrow as pa
import pytest

import index
from index import Files, QueryError
from index.watch.positions import read_positions
from persist import ConflictError, NotFoundError, RejectedError
from tests.index.table.driving import BATCHES, ENTRIES, NOW, SMALL, events, opened, skip_to

RELEASES = Path(__file__).parents[2] / "release"


def drained(table, where=None, column="n", name="c", **options):
    """Acknowledge all that there is, and return one column of it."""
    found = []
    for batch in table.consume(name, where, timeout=0, **options):
        assert batch.rows.equals(table.take(batch.ids))
        found += batch.rows[column].to_pylist()
        batch.ack()
    return found


def position(table, name="c"):
    return read_positions(table._live.current())[name]


def erase(db):
    db.compact()
    db.store.gc(NOW)


def test_it_gets_the_history_and_then_only_what_is_new(db, other):
    t = db.create_table("t", events(0, 9))
    assert drained(t, "kind = :k", params={"k": "a"}) == [0, 3, 6]
    t.append(events(9, 13))
    assert drained(other.table("t"), "kind = 'a'") == [9, 12]
    version = t.version
    assert (drained(t, "kind = 'a'"), t.version) == ([], version)
    assert [commit.action for commit in t.history()] == ["append", "create"]


def test_starting_now_counts_the_present_matches_as_had(db):
    t = db.create_table("t", events(0, 6))
    batches = t.consume("c", "kind = 'a'", start="now", timeout=0)
    t.append(events(6, 7))  # After the call, though before the first batch.
    t.update("n IN (0, 1)", {"kind": "a"})
    assert [batch.rows["n"].to_pylist() for batch in batches] == [[6, 1]]
    assert drained(t, "kind = 'a'", start="now") == [6, 1]  # It is no longer new.


def test_only_what_was_not_acknowledged_comes_again(blob):
    t = opened(blob, batch_rows=2).create_table("t", events(0, 7))
    first, second, third, fourth = t.consume("c", timeout=0)
    fourth.ack()
    second.ack()
    second.ack()
    assert drained(t) == [*first.ids, *third.ids] == [0, 1, 4, 5]
    assert position(t) == ((0, 7),)


def test_batches_are_bounded_in_rows_and_in_bytes(db):
    t = db.create_table("t", events(0, 25_000))
    assert [len(batch.ids) for batch in t.consume("c", timeout=0)] == [10_000, 10_000, 5000]
    wide = db.create_table("wide", pa.table({"n": range(30), "text": ["x" * 10**6] * 30}))
    wide.append([{"n": 30, "text": "x" * 10**7}])
    batches = list(wide.consume("c", timeout=0))
    assert [row for batch in batches for row in batch.ids] == list(range(31))
    assert all(batch.rows.nbytes <= 2**23 or len(batch.ids) == 1 for batch in batches)


def test_it_waits_for_a_match(db, other):
    t = db.create_table("t", events(1, 3))
    batches = t.consume("c", "kind = 'a'", timeout=60)
    later = threading.Timer(0.05, other.table("t").append, [events(3, 5)])
    later.start()
    assert next(batches).rows["n"].to_pylist() == [3]
    later.join()


def test_it_outlives_erasure_also_while_it_runs(blob):
    db = opened(blob, batch_rows=2)
    t = db.create_table("t", events(0, 6))
    batches = t.consume("c", timeout=0)
    first = next(batches)
    t.delete("n IN (1, 2)")
    erase(db)
    first.ack()
    assert [list(batch.ids) for batch in batches] == [[3, 4], [5]]


def test_it_moves_on_when_nothing_matches_so_an_edited_filter_sees_only_later_rows(db):
    t = db.create_table("t", events(0, 6))
    assert drained(t, "kind = 'z'") == []
    t.append(events(6, 9))
    assert drained(t, "kind = 'a'") == [6]


def test_a_load_that_lands_out_of_id_order_is_not_passed(blob, db, other):
    t, theirs, seen = db.create_table("t", events(0, 3)), other.table("t"), []

    def overtake(_):
        theirs.append(events(3, 6))
        seen.extend(drained(theirs))
        assert position(theirs) == ((0, 3), (20_003, 20_006))

    blob.on("before", "put", BATCHES, overtake)
    t.append(events(6, 20_006))
    assert (seen, drained(t)) == (list(range(6)), list(range(6, 20_006)))
    assert position(t) == ((0, 20_006),)


def test_abandoned_and_erased_ids_leave_no_gap(db):
    t = db.create_table("t", events(0, 3))
    for n in range(1, 9):
        skip_to(t, 10 * n)
        t.append(events(3 * n, 3 * n + 3))
        t.delete(f"n = {3 * n}")
        assert drained(t, "kind != 'c'")[-1] == 3 * n + 1
    assert len(position(t)) == 9
    db.store.gc(NOW)
    db.compact()
    assert (drained(t, "kind != 'c'"), position(t)) == ([], ((0, 83),))


@pytest.mark.parametrize("count", [6, 9000], ids=["fresh", "staged"])
@pytest.mark.parametrize("erasing", [False, True])
def test_after_updates_only_a_row_that_it_has_not_had_comes(db, count, erasing):
    t = db.create_table("t", events(0, count))
    assert len(drained(t, "kind = 'a'")) == count // 3
    t.update("TRUE", {"noise": 0})
    t.update("n = 0", {"kind": "b"})
    assert drained(t, "kind = 'a'") == []
    t.update("n < 2", {"kind": "a"})
    t.update("TRUE", {"noise": 1})
    if erasing:
        erase(db)
    assert drained(t, "kind = 'a'") == [1]
    t.update("n > 0", {"noise": 2})
    assert drained(t, "kind = 'a'") == []
    assert len(drained(t, "kind = 'a'", name="another")) == count // 3 + 1


def test_a_row_that_is_updated_before_its_batch_is_acknowledged(db):
    t = db.create_table("t", events(0, 2))
    (batch,) = t.consume("acknowledges", timeout=0)
    list(t.consume("crashes", timeout=0))
    t.update("n = 0", {"noise": 0})
    erase(db)
    batch.ack()
    assert (drained(t, name="acknowledges"), drained(t, name="crashes")) == ([], [1, 0])


@pytest.mark.parametrize("acknowledges", [True, False])
def test_an_updated_row_waits_while_its_batch_is_out(db, acknowledges):
    t = db.create_table("t", events(0, 2))
    batches = t.consume("c", timeout=0)
    first = next(batches)
    t.update("n = 0", {"noise": 0})
    t.append(events(2, 3))
    (second,) = batches
    assert second.rows["n"].to_pylist() == [2]
    second.ack()
    if acknowledges:
        first.ack()
    assert drained(t) == ([] if acknowledges else [1, 0])


def test_an_update_that_loses_a_race_keeps_each_rows_origin(blob, other):
    t, theirs = opened(blob, **SMALL).create_table("t", events(0, 30)), other.table("t")
    drained(t)

    def race(_):
        theirs.delete("n = 3")
        theirs.update("n = 6", {"noise": 5})
        theirs.append(events(30, 32))

    blob.on("before", "put", ENTRIES, race, skip=1)
    t.update("TRUE", {"noise": 0})
    assert (t.count("noise = 0"), sorted(drained(t))) == (31, [30, 31])


def test_an_upserted_row_is_new(db):
    t = db.create_table("t", events(0, 3), key="n")
    drained(t)
    t.upsert(events(1, 2))
    assert drained(t) == [1]


def test_a_record_of_a_log_that_grows_comes_once(db, tmp_path):
    log = tmp_path / "app.log"
    log.write_text("2025-01-01 10:00:00 start\n2025-01-01 10:00:01 failed\n")
    db.load("t", Files(log, new_only=True))
    t, where = db.table("t"), "search('failed')"
    assert len(drained(t, where, "line")) == 1
    assert drained(t, "search('disk')", "line", name="disk") == []
    for more in ("  at disk.py\n", "  at main.py\n2025-01-01 10:00:02 failed again\n"):
        log.write_text(log.read_text() + more)
        t.append(Files(log, new_only=True))
    assert drained(t, where, "line") == ["2025-01-01 10:00:02 failed again"]
    assert len(drained(t, "search('disk')", "line", name="disk")) == 1


def test_restore_leaves_the_position_alone(db):
    t = db.create_table("t", events(0, 3))
    before = t.version
    updated = t.update("n = 0", {"noise": 0})
    assert drained(t) == [1, 2, 0]
    t.restore(before)
    assert drained(t) == []
    t.update("n = 0", {"noise": 1})
    db.compact()
    t.append(events(3, 4))
    assert drained(t) == [3]
    t.restore(updated)  # Its origins come back with it, though `compact` had removed them.
    t.update("TRUE", {"noise": 2})
    assert drained(t) == []


def test_compact_removes_the_origins_of_erased_rows(db):
    t = db.create_table("t", events(0, 4))
    for n in range(5):
        t.update("n < 2", {"noise": n})
    erase(db)
    records = t._live.current().reader("origins").values(b"", None)
    assert sum(bool(values[-1]) for _, values in records) == 1


def test_it_follows_renames_and_ends_with_its_table(db):
    t = db.create_table("t", events(0, 3))
    batches = t.consume("c", "kind = 'a'", timeout=0)
    next(batches).ack()
    db.rename_table("t", "u")
    t.append(events(3, 6))
    t.rename_column("kind", "sort")
    batch = next(batches)
    assert (list(batch.ids), db.table("u").consumers()) == ([3], ["c"])
    db.drop_table("u")
    again = db.create_table("u", events(0, 3))
    with pytest.raises(NotFoundError):
        batch.ack()
    assert (again.consumers(), drained(again)) == ([], [0, 1, 2])


def test_a_dropped_consumer_begins_anew(db):
    t = db.create_table("t", events(0, 3))
    drained(t, name="b")
    drained(t)
    t.update("n = 0", {"noise": 0})
    t.append(events(3, 4))
    (batch,) = t.consume("c", timeout=0)
    assert t.consumers() == ["b", "c"]
    t.drop_consumer("c")
    for call in (batch.ack, lambda: t.drop_consumer("c")):
        with pytest.raises(NotFoundError, match="no consumer 'c'"):
            call()
    assert (t.consumers(), drained(t), drained(t, name="b")) == (["b"], [1, 2, 0, 3], [3])


def test_of_two_processes_only_one_acknowledges_and_the_other_goes_on(db, other):
    t = db.create_table("t", events(0, 3))
    ours = next(t.consume("c", timeout=0))
    t.append(events(3, 5))
    batches = other.table("t").consume("c", timeout=0)
    theirs = next(batches)
    ours.ack()
    with pytest.raises(ConflictError):
        theirs.ack()
    assert [list(batch.ids) for batch in batches] == [[3, 4]]


def test_two_processes_cannot_acknowledge_one_row_under_two_ids(db, other):
    t = db.create_table("t", events(0, 1))
    ours = next(t.consume("c", timeout=0))
    t.update("TRUE", {"noise": 0})
    theirs = next(other.table("t").consume("c", timeout=0))
    ours.ack()
    with pytest.raises(ConflictError):
        theirs.ack()


def test_an_ack_lands_with_its_transaction_or_not_at_all(db, other):
    t, copy = db.create_table("t", events(0, 3)), db.create_table("copy", events(0, 0).schema)
    ours, theirs = (next(each.table("t").consume("c", timeout=0)) for each in (db, other))
    with pytest.raises(ZeroDivisionError), db.store.transaction() as tx:
        ours.ack(tx=tx)
        raise ZeroDivisionError
    version = t.version
    db.store.transact(lambda tx: (copy.append(ours.rows, tx=tx), ours.ack(tx=tx)))
    assert t.version == version + 1
    with pytest.raises(ConflictError):
        other.store.transact(
            lambda tx: (other.table("copy").append(theirs.rows, tx=tx), theirs.ack(tx=tx))
        )
    assert (copy.count(), drained(t)) == (3, [])


@pytest.mark.parametrize("step", range(2))
def test_an_ack_after_another_step_on_its_table_sees_a_rival(blob, db, step):
    other = opened(blob.inner, inline_bytes=0)
    t = db.create_table("t", events(0, 3))
    ours, theirs = (next(each.table("t").consume("c", timeout=0)) for each in (db, other))
    with pytest.raises(ConflictError), db.store.transaction() as tx:
        t.append(events(3, 4), tx=tx)
        ours.ack(tx=tx)
        other.table("t").consume("another")
        other.store.compact()  # The positions must now be read, so the ack is prepared again.
        blob.on("before", "put", ENTRIES, lambda _: theirs.ack(), skip=step)
    assert t.count() == 3


def test_nothing_stored_for_it_holds_a_value_or_its_filter(tmp_path):
    db = index.open(tmp_path)
    t = db.create_table("t", [{"n": 0, "user": "ann-secret"}, {"n": 1, "user": "bob"}])
    assert drained(t, "user = 'ann-secret'") == [0]
    assert len(t.detect({"rule": "user = 'ann-secret'"})) == 1
    t.update("n = 0", {"user": "redacted"})
    erase(db)
    version = t._live.current()
    readers = map(version.reader, ("consumers", "given", "origins"))
    stored = [key + b"".join(own) for each in readers for key, own in each.values(b"", None)]
    stored += [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(b"secret" in each for each in stored)


@pytest.mark.parametrize(("release", "edited"), [("format1", "people"), ("format2", "events")])
def test_a_table_of_an_older_format(tmp_path, release, edited):
    db = index.open(shutil.copytree(RELEASES / release / "store", tmp_path / "store"))
    for t in map(db.table, db.tables()):
        ids, found = t.ids(), []
        assert t.consumers() == []
        for batch in t.consume("c", timeout=0):
            found += batch.ids
            batch.ack()
        assert found == list(ids)
    t = db.table(edited)
    name = next(field.name for field in t.schema if field.nullable and field.name != t.key)
    t.update("_id IN :ids", {name: None}, {"ids": list(t.ids())[::50]})
    db.compact()
    assert (list(t.consume("c", timeout=0)), db.verify()) == ([], [])


def test_bad_calls_store_nothing(blob, db):
    t = db.create_table("t", events(0, 3))
    for options in ({"where": "nothing = 1"}, {"start": "newest"}, {"timeout": -1}):
        with pytest.raises(QueryError):
            t.consume("c", **options)
    fixed = db.table("t", t.version), index.open(blob, read_only=True).table("t")
    for table, name in ((t, ""), (t, 7), *((each, "c") for each in fixed)):
        with pytest.raises(RejectedError):
            table.consume(name)
    assert t.consumers() == []
