"""Changes that other commits overtake, at each step: nothing is lost, doubled or left behind."""

import itertools
from unittest.mock import patch

import pyarrow as pa
import pytest

from index import InputError, QueryError
from index.upkeep.backfill import is_outdated
from index.write.commit import commit
from index.write.row_change import RowChange
from index.write.schema import Draft
from index.write.staging import stage_rows
from persist import ExpiredError
from persist.testing import FaultyBlob
from tests.index.table.driving import (
    CHUNK,
    ENTRIES,
    NOW,
    SMALL,
    column,
    no_failed_upkeep,
    opened,
    rows,
    skip_to,
)
from tools.simulation.traces import traces


def logs(start, stop):
    return [
        {"k": k, "n": k % 4, "who": f"user{k % 3}", "text": f"secret{k:03} w{k % 2}"}
        for k in range(start, stop)
    ]


class Rivals:
    """Two handles on one table of 20 rows. `blob` hooks and counts only `ours`."""

    def __init__(self, index=None, **limits):
        limits = SMALL | {"inline_bytes": 300} | limits
        self.blob = FaultyBlob()
        self.db, self.other = opened(self.blob, **limits), opened(self.blob.inner, **limits)
        self.ours = self.db.create_table("t", logs(0, 20), index, "k")
        self.theirs, self.raced = self.other.table("t"), False

    def before_commit(self, step, action):
        def meanwhile(_):
            self.raced = True
            action()

        self.blob.on("before", "put", ENTRIES, meanwhile, skip=step)

    def check(self, keys, erased=()):
        self.blob.heal()
        for _ in range(2):
            found = rows(self.theirs)
            assert sorted(row["k"] for row in found) == sorted(keys)
            assert self.theirs.count("k >= 0") == len(found)
            assert self.other.verify() == []
            self.other.compact()
        self.other.store.gc(NOW)
        assert traces(self.blob.inner, [text.encode() for text in erased]) == set()
        assert is_up_to_date(self.theirs)


def is_up_to_date(table):
    """Say whether every slab has the indexes and types that the table now asks for."""
    version = table._live.current()
    is_covered = all(each.covered == 1 for each in table.indexes())
    return is_covered and not any(is_outdated(version, slab) for slab in version.catalog.slabs)


def at_each_step(action, **options):
    """Yield new rivals for each commit of a test's change, with `action` set to come before it."""
    for step in itertools.count():
        both = Rivals(**options)
        yield both, lambda both=both, step=step: both.before_commit(step, lambda: action(both))
        if not both.raced:
            assert step, "the change made no commit"
            return


@pytest.fixture(autouse=True)
def _upkeep():
    with no_failed_upkeep():
        yield


def coverage(table, name, kind):
    return [each.covered for each in table.indexes() if (each.column, each.kind) == (name, kind)]


def test_an_index_is_built_beside_writers_and_a_purge():
    def write(both):
        both.theirs.append(logs(20, 30))
        both.theirs.append(logs(30, 31))
        both.theirs.delete("k = 3")
        assert both.theirs.count("search(text, 'w1')") == 14
        both.other.compact()

    for both, race in at_each_step(write, index=[]):
        race()
        both.ours.create_index("text", "search")
        assert coverage(both.ours, "text", "words") == [1]
        if both.raced:
            both.check(set(range(31)) - {3}, ["secret003"])


def test_an_interrupted_index_build_goes_on_where_it_stopped():
    both = Rivals(index=[])
    skip_to(both.ours, 2**20)
    both.ours.append(logs(20, 40))

    def interrupt(done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        both.ours.create_index("who", progress=interrupt)
    assert 0 < coverage(both.ours, "who", "values")[0] < 1
    assert both.ours.count("who = 'user1'") == 13
    both.ours.create_index("who", progress=(fractions := []).append)
    assert (fractions, coverage(both.ours, "who", "values")) == ([1.0], [1])
    assert both.ours.page("who = 'user1'").metrics.rows_checked == 0
    both.check(range(40))


def test_a_load_that_was_staged_before_an_index_gets_it_after():
    for both, race in at_each_step(lambda b: b.theirs.create_index("text", "search"), index=[]):
        race()
        both.ours.append(logs(20, 30))
        assert both.ours.count("search(text, 'w1')") == 15
        assert coverage(both.ours, "text", "words") == [1] * both.raced
        both.check(range(30))


@pytest.mark.parametrize("size", [2, 10])
@pytest.mark.parametrize("what", ["column", "index"])
def test_what_is_dropped_during_a_load_is_erased(what, size):
    def drop(both):
        both.theirs.drop_column("text") if what == "column" else both.theirs.drop_index("text")
        both.theirs.delete("k = 20")
        both.other.compact()

    for both, race in at_each_step(drop):
        data = iter(logs(20, 20 + size))  # An iterator cannot be read again.
        race()
        both.ours.append(data)
        both.blob.heal()
        both.ours.delete("k = 20")
        erased = ["secret020"] + ["secret0"] * (what == "column" and both.raced)
        both.check(set(range(20 + size)) - {20}, erased)


def test_a_purge_and_the_upkeep_of_lanes_overtake_each_other():
    def purge(both):
        both.theirs.delete("who = 'user1'")
        both.other.compact()

    more = [row | {"who": "user0"} for row in logs(20, 30)]
    kept = {k for k in range(20) if k % 3 != 1}
    for both, race in at_each_step(purge):
        race()
        both.ours.append(more)
        both.blob.heal()
        both.theirs.delete("who = 'user1'")
        both.check(kept | set(range(20, 30)), ["user1", "secret001"])
    for both, race in at_each_step(lambda both: both.theirs.append(more)):
        both.ours.delete("who = 'user1'")
        race()
        both.db.compact()
        both.check(kept | set(range(20, 30) if both.raced else ()), ["user1", "secret001"])


def test_a_purge_in_the_middle_of_an_index_build_leaves_every_zone(db):
    def nested(start, stop):
        return [{"o": {"a": a}} for a in range(start, stop)]

    t = db.create_table("t", nested(0, 5), [])
    interrupted = patch("index.upkeep.backfill.prepare_due", side_effect=KeyboardInterrupt)
    with interrupted, pytest.raises(KeyboardInterrupt):
        t.create_index("o.a")
    t.append(nested(5, 10))
    t.delete("o.a = 7")
    db.compact()
    assert (t.count("o.a > 5"), db.verify()) == (3, [])


@pytest.mark.parametrize("upkeep", ["merge", "compact"])
def test_slabs_that_are_merged_around_a_slow_load_leave_its_own_alone(upkeep):
    def land(both):
        commit(version, RowChange("append", slow).prepare)

    merged_slabs = 2 if upkeep == "merge" else 9
    for both, race in at_each_step(land, slab_bytes=2**20, merged_slabs=merged_slabs):
        skip_to(both.theirs, 2 * CHUNK)
        version = both.theirs._live.current()
        batches = pa.Table.from_pylist(logs(20, 40)).to_batches()
        slow = stage_rows(version, Draft("t", version.manifest, version.tally), batches, "error")
        skip_to(both.ours, 4 * CHUNK - 5)
        race()
        both.ours.append(logs(40, 60))
        if upkeep == "compact":
            both.db.compact()
        both.blob.heal()
        if not both.raced:
            (merged,) = both.ours._live.current().catalog.slabs
            assert 2 * CHUNK in merged.members
            land(both)
        assert column(both.ours, "k") == list(range(60))
        both.check(range(60))


@pytest.mark.parametrize("rival", ["delete", "purge", "merge", "restore"])
def test_a_merge_that_is_overtaken(rival):
    def meanwhile(both):
        if rival == "restore":
            both.theirs.restore(1)
            return
        both.theirs.delete("k IN (2, 25)")
        if rival == "purge":
            both.other.compact()
        elif rival == "merge":
            both.theirs.append(logs(40, 60))

    for both, race in at_each_step(meanwhile, slab_bytes=2**20, merged_slabs=2):
        both.ours.delete("k = 1")
        race()
        both.ours.append(logs(20, 40))
        both.blob.heal()
        keys = set(range(40)) - {1}
        if both.raced:
            last = both.ours.history(1)[0]
            if rival == "restore":
                keys = set(range(20 if last.action == "restore" else 40))
            else:
                (deleted,) = (c.deleted for c in both.ours.history()[:-2] if c.action == "delete")
                keys -= {2, 25} if deleted == 2 else {2}
                keys |= set(range(40, 60) if rival == "merge" else ())
        both.check(keys, [f"secret{k:03}" for k in set(range(60)) - keys])


def test_a_dead_slab_is_not_unlinked_once_a_restore_has_revived_it():
    for both, race in at_each_step(lambda both: both.theirs.restore(1)):
        both.ours.delete("TRUE")
        race()
        both.db.compact()
        both.check(range(20 * both.raced), ["secret0"] * (not both.raced))


@pytest.mark.parametrize("size", [1, 10])
def test_a_new_type_is_checked_against_rows_that_land_first(size):
    both = Rivals()
    both.before_commit(0, lambda: both.theirs.append([r | {"n": 300} for r in logs(20, 20 + size)]))
    with pytest.raises(InputError, match=r"'n' cannot become int8.*300"):
        both.ours.set_type("n", "int8")
    both.ours.delete("n = 300")
    both.ours.set_type("n", "int8")
    assert is_up_to_date(both.ours)
    both.check(range(20))


@pytest.mark.parametrize("rival", ["compact", "gc", "load"])
def test_a_restore_that_is_overtaken(rival):
    both = Rivals()
    both.ours.append(logs(20, 22))
    target = both.ours.version
    both.ours.delete("k < 10")
    actions = {
        "compact": both.other.compact,
        "gc": lambda: (both.other.compact(), both.other.store.gc(NOW)),
        "load": lambda: both.theirs.append(logs(22, 40)),
    }
    both.before_commit(0, actions[rival])
    if rival == "gc":
        with pytest.raises(ExpiredError):
            both.ours.restore(target)
        both.check(range(10, 22))
    else:
        both.ours.restore(target)
        (record,) = both.ours.history(1)
        assert (record.added, record.deleted) == (10, 18 * (rival == "load"))
        both.check(range(22), ["secret030"])


@pytest.mark.parametrize("change", ["compact", "upsert", "update", "index"])
def test_a_change_that_a_restore_overtakes(change):
    for both, race in at_each_step(lambda both: both.theirs.restore(1)):
        both.ours.delete("k < 10")
        both.ours.append(logs(20, 22))
        race()
        if change == "upsert":
            both.ours.upsert(iter(logs(5, 15)))
        elif change == "update":
            both.ours.update("k < 20", {"who": "all"})
            assert both.ours.count("who = 'all'") in ((0, 20) if both.raced else (10,))
        else:
            both.db.compact() if change == "compact" else both.ours.create_index("text", "search")
        if both.raced:
            both.check(range(20), ["secret021"])


def test_a_restore_brings_back_a_required_column_that_a_load_lacks(db, other, blob):
    schema = pa.schema([pa.field("a", pa.int64(), nullable=False), ("b", pa.int64())])
    t = db.create_table("t", schema)
    t.drop_column("a")
    blob.on("before", "put", ENTRIES, lambda _: other.table("t").restore(1))
    t.append(iter([{"b": 1}]))
    assert (rows(t), t.schema.field("a").nullable) == ([{"a": None, "b": 1}], True)


def test_gc_beside_a_busy_writer_ends_a_restore_that_it_has_passed(db, other, blob):
    t = db.create_table("t", logs(0, 3))
    t.delete("k = 0")
    blob.on("before", "put", ENTRIES, lambda _: other.store.gc(NOW))
    keys = itertools.count(10)

    def write(_):
        k = next(keys)
        assert k < 40, "the restore tries for as long as the log moves"
        other.table("t").append([{"k": k}])

    blob.on("before", "get", "head", write, times=None)
    with pytest.raises(ExpiredError):
        t.restore(1)


@pytest.mark.parametrize("change", ["update", "delete", "upsert"])
def test_a_busy_writer_starves_no_large_change(db, other, monkeypatch, change):
    """Before each try at the commit, another of the change's rows is replaced and one is added."""
    size = 80_000
    data = pa.table({"k": range(size), "v": [0] * size})
    t, rival = db.create_table("t", data, [], "k"), other.table("t")
    engine, rounds = db.store._view.engine, itertools.count()
    real_commit = engine.commit

    def one_entry_late(plan):
        n = next(rounds)
        assert n < 8, "the change never catches up"
        rival.upsert([{"k": n * 9000, "v": n % 2}, {"k": size + n, "v": 0}])
        return real_commit(plan)

    monkeypatch.setattr(engine, "commit", one_entry_late)
    if change == "upsert":
        version = t.upsert(data.set_column(1, "v", [[2] * size]))
    else:
        version = t.update("v = 0", {"v": 2}) if change == "update" else t.delete("v = 0")
    before, after = db.table("t", version - 1), db.table("t", version)
    changed = size if change == "upsert" else before.count("v = 0")
    assert after.count("v = 0 AND k < 80000" if change == "upsert" else "v = 0") == 0
    assert after.count("v = 2") == changed * (change != "delete") == after.history(1)[0].added
    assert after.history(1)[0].deleted == changed
    keys = column(after, "k")
    assert len(set(keys)) == len(keys) == before.count() - changed * (change == "delete")
    assert db.verify() == []


def test_a_row_that_is_to_be_ignored_lands_if_its_rival_goes_first():
    both = Rivals()

    def delete():
        both.theirs.delete("k = 15")
        both.other.compact()

    both.before_commit(1, delete)
    both.ours.append([row | {"who": "new"} for row in logs(12, 22)], on_conflict="ignore")
    assert column(both.ours, "k", "who = 'new'") == [15, 20, 21]
    both.check(range(22))


def test_handles_cursors_diff_and_follow_go_on_across_alters():
    both = Rivals()
    t, start = both.ours, both.ours.version
    page, changes = t.page("n = 1", 2), t.follow("who = 'user1'", timeout=0)
    both.theirs.rename_column("who", "actor")
    both.theirs.set_type("n", "string")
    both.other.rename_table("t", "u")
    both.theirs.append([{"k": 20, "actor": "user1", "n": "one"}])
    both.theirs.drop_column("text")
    dropped = both.theirs.delete("k = 1")
    assert t.page("n = 1", 9, cursor=page.cursor).rows["who"].to_pylist() == [
        "user0",
        "user2",
        "user1",
    ]
    assert tuple(map(list, t.diff("n IN ('1', 'one') AND actor = 'user1'", since=start))) == (
        [20],
        [1],
    )
    assert [change.rows["k"].to_pylist() for change in changes] == [[20]]

    changes = t.follow("actor = 'user1'", timeout=0)
    restored = both.theirs.restore(start)
    assert [(change.version, list(change.ids)) for change in changes] == [(restored, [1])]
    assert len(t.diff("text IS NOT NULL", since=dropped).entered) == 20

    changes = t.follow("n = 1", timeout=0)
    t.drop_column("n")
    t.append([{"k": 21}])
    with pytest.raises(QueryError, match='unknown column "n"'):
        next(changes)
    assert t.name == "u"


def test_a_diff_reaches_back_past_a_type_that_a_deleted_row_did_not_fit(db):
    t = db.create_table("t", pa.table({"n": [1, 300]}))
    t.delete("n = 300")
    t.set_type("n", "int8")
    assert list(t.diff("n > 0", since=1).left) == [1]
