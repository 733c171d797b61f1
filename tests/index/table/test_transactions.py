"""Appends that are steps of a transaction."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import index
from index import InputError
from persist import ConflictError, RejectedError
from tests.index.table.driving import ENTRIES, SMALL, column, events, no_failed_upkeep, opened
from tests.release.conftest import FIXTURE, FIXTURE_2, Fixture


@pytest.fixture
def t(db):
    return db.create_table("t", events(0, 3), key="n")


@pytest.fixture
def state(db):
    return db.store.map("state")


def numbers(table):
    return sorted(column(table, "n"))


@pytest.mark.parametrize("count", [2, 5000])
def test_rows_land_with_the_transaction_or_not_at_all(db, t, state, count):
    second = db.create_table("second", events(0, 1))
    with pytest.raises(ConflictError), db.store.transaction() as tx:
        tx.get(state, "lease")
        t.append(events(10_000, 10_000 + count), tx=tx)
        state.put("lease", "theirs")
    with db.store.transaction() as tx:
        assert t.append(events(3, 3 + count), tx=tx) is None
        second.append(iter([{"n": 1}]), tx=tx)
        tx.put(state, "done", True)
        assert t.count() == 3
    assert (numbers(t), numbers(second), state["done"]) == ([*range(3 + count)], [0, 1], True)
    assert t.history()[0].version == second.history()[0].version == tx.seqno
    assert db.verify() == []


@pytest.mark.parametrize("cache_bytes", [0, 2**24])
@pytest.mark.parametrize("count", [2, 30, 70_000])
def test_each_append_meets_the_rows_of_those_before(blob, t, count, cache_bytes):
    db = opened(blob, cache_bytes, fresh_rows=6, inline_bytes=100)
    t = db.table("t")
    with pytest.raises(InputError, match="n = 4 already"), db.store.transaction() as tx:
        t.append(events(3, 3 + count), tx=tx)
        t.append([{"n": 4}], tx=tx)
    assert t.count() == 3
    with db.store.transaction() as tx:
        t.append(events(3, 3 + count), "once", tx=tx)
        t.append([{"n": -1}], "once", tx=tx)
        t.append([{"n": 4, "kind": "new"}], on_conflict="replace", tx=tx)
        t.append([{"n": 3, "kind": "new"}], on_conflict="ignore", tx=tx)
        t.append([], replace_where="n = 0", tx=tx)
        t.append([{"n": 0, "kind": "new"}], tx=tx)
    assert (numbers(t), column(t, "n", "kind = 'new'")) == ([*range(3 + count)], [4, 0])
    assert db.verify() == []


def test_a_rival_that_takes_the_ids_of_an_earlier_step_has_its_keys_checked(blob, t, other):
    # With no cache, the second step has to be prepared for the state that the first leaves.
    db = opened(blob, 0, inline_bytes=0)
    t, rival = db.table("t"), other.table("t")
    with db.store.transaction() as tx:
        t.append([{"n": 0, "kind": "first"}], on_conflict="replace", tx=tx)
        t.append([{"n": n, "kind": "ours"} for n in (0, 7)], on_conflict="replace", tx=tx)
        blob.on("before", "put", ENTRIES, lambda _: rival.append([{"n": 7}, {"n": 8}]))
    assert (column(t, "n", "kind = 'ours'"), numbers(t)) == ([0, 7], [0, 1, 2, 7, 8])
    assert db.verify() == []


def test_steps_and_rivals_may_all_add_one_column(blob, db, t, other):
    rows = [{"n": 4, "added": 4}]
    with db.store.transaction() as tx:
        t.append(iter([{"n": 3, "added": 3, "own": "a"}]), tx=tx)
        t.append(rows, tx=tx)
        rows.clear()
        t.append([{"n": 5, "own": "b"}], tx=tx)
        other.table("t").append([{"n": 6, "added": 6.5}])
    assert sorted(column(t, "added", "added > 0")) == [3, 4, 6.5]
    assert (column(t, "own", "own IS NOT NULL"), db.verify()) == (["a", "b"], [])


def test_a_key_that_the_winner_of_a_race_took_is_a_conflict_and_no_bad_input(db, t, state, other):
    def add_next(table, tx):
        tx.put(state, "next", (n := tx.get(state, "next", 3)) + 1)
        if table is t and n == 3:
            other.store.transact(lambda theirs: add_next(other.table("t"), theirs))
        table.append([{"n": n}], tx=tx)

    db.store.transact(lambda tx: add_next(t, tx))
    assert (numbers(t), state["next"]) == ([0, 1, 2, 3, 4], 5)


def test_files_are_recorded_with_the_transaction(db, t, other, tmp_path):
    (tmp_path / "a.csv").write_text("n\n3\n")
    files = index.Files(tmp_path, new_only=True)
    with pytest.raises(ZeroDivisionError), db.store.transaction() as tx:
        t.append(files, tx=tx)
        raise ZeroDivisionError
    for _ in range(2):
        db.store.transact(lambda tx: t.append(files, tx=tx))
    (tmp_path / "b.csv").write_text("n\n4\n")
    with pytest.raises(ConflictError), db.store.transaction() as tx:
        t.append(files, tx=tx)
        other.table("t").append(files)
    assert numbers(t) == [0, 1, 2, 3, 4]


def test_a_refused_append_ends_the_transaction(db, t, state):
    with pytest.raises(RejectedError, match="earlier step"), db.store.transaction() as tx:
        tx.put(state, "done", True)
        with pytest.raises(InputError):
            t.append([{"n": "text"}], tx=tx)
    for wrong in (tx, index.open("memory://").store.transaction(), "tx"):
        with pytest.raises(RejectedError):
            t.append(events(3, 5000), tx=wrong)
    assert (list(state), t.history()[0].version, t.version) == ([], 1, 2)


def test_rows_of_transactions_get_indexed_like_any_others(blob, t):
    db = opened(blob, **SMALL)
    t = db.table("t")
    with no_failed_upkeep():
        for n in range(3, 23, 2):
            with db.store.transaction() as tx:
                t.append(events(n, n + 1), tx=tx)
                t.append(events(n + 1, n + 2), tx=tx)
    assert len(t._live.current().parts("fresh")) < 6
    assert (numbers(t), db.verify()) == ([*range(23)], [])


def test_racing_transactions_append_each_number_once(blob, t, state):
    def add_next(db, tx):
        tx.put(state, "next", (n := tx.get(state, "next", 3)) + 2)
        db.table("t").append(events(n, n + 1), tx=tx)
        db.table("t").append(events(n + 1, n + 2), tx=tx)

    shared = opened(blob, **SMALL)
    handles = [shared, shared, opened(blob, 0, **SMALL)] * 6
    with no_failed_upkeep(), ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda db: db.store.transact(partial(add_next, db)), handles))
    assert (column(t, "n"), shared.verify()) == ([*range(3 + 2 * len(handles))], [])


@pytest.mark.parametrize("folder", [FIXTURE, FIXTURE_2], ids=["format 1", "format 2"])
def test_a_transaction_may_be_the_first_write_to_an_older_table(folder, tmp_path):
    with index.open(Fixture(folder).copy(tmp_path)) as db:
        people = db.table("people")
        rows = people.scan().read_all()
        with db.store.transaction() as tx:
            for some in (rows[:2], rows[1:3]):
                people.append(some, on_conflict="replace", tx=tx)
        assert people.scan().read_all().sort_by(people.key) == rows.sort_by(people.key)
        assert [(c.version, c.added) for c in people.history(2)] == [(tx.seqno, 2)] * 2


def test_numbers_that_were_staged_as_text_outlast_a_change_of_type(db, other):
    t = db.create_table("retyped", [{"n": 1}])
    t.set_type("n", "string")
    with db.store.transaction() as tx:
        t.append([{"n": 2.5}], tx=tx)
        other.table("retyped").set_type("n", "int64")
    assert t.scan().read_all()["n"].to_pylist() == [1, 2.5]
