"""Transactions that read: what is a conflict, what is none, and what `transact` repeats."""

import os

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

import persist
from persist import CommitUnknownError, ConflictError, NotFoundError, RejectedError
from persist.bulk import Handle, StaleError
from persist.commands import Seal
from persist.testing import FaultyBlob
from tests.persist.model import NOW, TINY, open_with


@pytest.fixture
def m(store):
    m = store.map("m")
    for key in "bdf":
        m.put(key, 1)
    return m


@pytest.fixture
def rival(blob, m):
    return persist.open(blob.inner)


def large():
    return os.urandom(40_000)


READS = {
    "a key": (lambda tx, m: tx.get(m, "d"), "d"),
    "an absent key": (lambda tx, m: tx.get(m, "c"), "c"),
    "a range": (lambda tx, m: list(tx.items(m, start="c", stop="f")), "cde"),
    "an empty prefix": (lambda tx, m: list(tx.items(m, "e")), "e"),
    "the first": (lambda tx, m: next(tx.items(m)), "ab"),
    "the last": (lambda tx, m: next(tx.items(m, reverse=True)), "fg"),
    "its own write": (lambda tx, m: (tx.put(m, "d", 2), tx.get(m, "d")), ""),
    "outside the transaction": (lambda tx, m: m.get("d"), ""),
}


@pytest.mark.parametrize("upkeep", [False, True])
@pytest.mark.parametrize("value", [lambda: 5, large], ids=["inline", "uploaded"])
@pytest.mark.parametrize(("read", "covered"), READS.values(), ids=READS)
def test_only_a_change_to_what_was_read_conflicts(store, m, rival, read, covered, value, upkeep):
    conflicts, out = "", store.map("out")
    for key in "gfedcba":
        before = m.get(key)
        try:
            with store.transaction() as tx:
                read(tx, m)
                tx.put(out, key, 1)
                rival.map("m").put(key, value())
                if upkeep:
                    rival.compact()
                    rival.gc(NOW)
        except ConflictError as conflict:
            assert f"{key!r} in the map 'm'" in str(conflict)
            conflicts = key + conflicts
        m.delete(key) if before is None else m.put(key, before)
    assert conflicts == covered
    assert set(out) == set("abcdefg") - set(covered)


def test_write_skew_is_refused(store, m, rival):
    with pytest.raises(ConflictError), store.transaction() as ours, rival.transaction() as theirs:
        assert ours.get(m, "b") + ours.get(m, "d") == theirs.get(m, "b") + theirs.get(m, "d")
        ours.put(m, "b", 0)
        theirs.put(m, "d", 0)
    assert (m["b"], m["d"]) == (1, 0)


def test_reads_are_of_one_version_even_if_nothing_is_written(store, m, rival):
    with pytest.raises(ConflictError), store.transaction() as tx:
        tx.get(m, "b")
        rival.map("m").put("d", 2)
        rival.map("new").put("a", 2)
        assert (tx.get(m, "d"), tx.get(store.map("new"), "a", "absent")) == (1, "absent")


@pytest.mark.parametrize("changed", [False, True])
def test_a_read_outlasts_gc_unless_an_earlier_one_has_changed(blob, changed):
    store, rival = open_with(TINY, blob, cache_bytes=0), open_with(TINY, blob)
    m, runs = store.map("m"), []
    wanted = {f"{n:02}": os.urandom(60) for n in range(30)}
    store.transact(lambda tx: [tx.put(m, *item) for item in wanted.items()])

    def read_all(tx):
        first, rest = tx.get(m, "00"), tx.items(m, start="01")
        second = next(rest)
        if not runs:
            wanted.update({key: os.urandom(60) for key in list(wanted)[20::2] + ["00"] * changed})
            rival.transact(lambda tx: [tx.put(m, *item) for item in wanted.items()])
            rival.compact()
            rival.gc(NOW)
        runs.append(tx.get(m, "28"))
        return dict([("00", first), second, *rest])

    if changed:  # The first run ends at its next read.
        with pytest.raises(ConflictError), store.transaction() as tx:
            read_all(tx)
        runs.append(None)
    assert store.transact(read_all) == wanted
    assert len(runs) == 1 + changed


def test_transact_runs_again_after_a_conflict_and_gives_the_last_result(blob, store, m, rival):
    def spend(tx):
        tx.put(m, "b", left := tx.get(m, "b") - 10)
        return left

    blob.on("before", "put", "log/", lambda _: rival.map("m").update("b", lambda n: n + 50))
    assert store.transact(spend) == m["b"] == 41


def test_transact_repeats_nothing_else(blob, store, m, stream):
    def runs_until(error, step):
        runs = []
        with pytest.raises(error):
            store.transact(lambda tx: (runs.append(tx.get(m, "b")), tx.put(m, "z", 1), step(tx)))
        return len(runs)

    def own_conflict(_):
        raise ConflictError("of the function's own")

    assert runs_until(ConflictError, own_conflict) == 1
    assert runs_until(ConflictError, lambda tx: tx.seal(stream, 9, expect=5)) == 1
    assert "z" not in m
    blob.delay("put", "log/", times=None)
    assert runs_until(CommitUnknownError, lambda _: None) == 1


def test_transact_refuses_a_function_whose_body_would_not_run(store):
    async def awaited(tx):
        pass

    def lazy(tx):
        yield

    for fn in (awaited, lazy, None):
        with pytest.raises(RejectedError, match="plain function"):
            store.transact(fn)


def test_nothing_is_read_after_the_end(store, m):
    with store.transaction() as tx:
        begun, unread = tx.items(m), tx.items(m)
        next(begun)
    for late in (lambda: next(begun), lambda: next(unread), lambda: tx.get(m, "b")):
        with pytest.raises(RejectedError, match="ended"):
            late()


def test_a_map_that_was_read_and_then_destroyed_stops_the_commit(store, m, rival):
    out = store.map("out")
    with pytest.raises(NotFoundError), store.transaction() as tx:
        tx.put(out, "copy", tx.get(m, "b"))
        rival.destroy("m")
    assert list(out) == []


def test_each_joined_change_meets_the_state_left_by_those_before(store, stream):
    handle, prepared = Handle.of(store, []), []

    def one_further(meta):
        prepared.append(seal := meta.arrangements[0].seal)

        def plan(met):
            if met.arrangements[0].seal != seal:
                raise StaleError
            return [Seal(stream.id, seal + 1)]

        return plan

    with store.transaction() as tx:
        handle.join(tx, one_further)
        handle.join(tx, one_further)
        tx.seal(stream, 5)
    assert (prepared, stream.snapshot().seal, tx.seqno) == ([0, 0, 5, 6], 7, 2)


keys = st.sampled_from(["", "a", "a\0", "ab", "b", "c", "é", "k" * 200])
values = st.sampled_from([None, 0, 1, bytes(range(150)), bytes(range(1, 151))])
bounds = st.none() | keys
picks = st.integers(0, 2)


def in_range(items, prefix, start, stop, reverse):
    inside = (k for k in items if k.startswith(prefix) and (start or "") <= k)
    return [(k, items[k]) for k in sorted(inside, reverse=reverse) if stop is None or k < stop]


class Open:
    """A transaction under way. `questions` gives its reads of stored items, for any version."""

    def __init__(self, store):
        self.tx, self.base, self.own, self.questions = store.transaction(), None, {}, []


class Serializable(RuleBasedStateMachine):
    """Three transactions at a time. One commits exactly if its reads are still true."""

    def __init__(self):
        super().__init__()
        blob, self.model = FaultyBlob(record=False), {}
        self.stores = [open_with(TINY, blob, cache_bytes=size) for size in (0, 2**20, 2**20)]
        self.map = self.stores[0].map("m")
        self.open = [Open(store) for store in self.stores]

    def teardown(self):
        for pick in range(3):
            self.commit(pick)

    def seen_by(self, it):
        if it.base is None:
            it.base = dict(self.model)
        return {k: v for k, v in (it.base | it.own).items() if v != "deleted"}

    @rule(pick=picks, key=keys)
    def get(self, pick, key):
        it = self.open[pick]
        if key in it.own:
            assert it.tx.get(self.map, key, "deleted") == it.own[key]
        else:
            assert it.tx.get(self.map, key, "absent") == self.seen_by(it).get(key, "absent")
            it.questions.append(lambda items: items.get(key, "absent"))

    @rule(pick=picks, bounds=st.tuples(st.sampled_from(["", "a"]), bounds, bounds, st.booleans()))
    def items(self, pick, bounds):
        it = self.open[pick]
        assert list(it.tx.items(self.map, *bounds)) == in_range(self.seen_by(it), *bounds)
        it.questions.append(lambda items: in_range(items, *bounds))

    @precondition(lambda self: not self.open[0].own)
    @rule(reverse=st.booleans())
    def first(self, reverse):
        it, bounds = self.open[0], ("", None, None, reverse)
        wanted = in_range(self.seen_by(it), *bounds)[:1] or [None]
        assert [next(it.tx.items(self.map, *bounds), None)] == wanted
        it.questions.append(lambda items: in_range(items, *bounds)[:1])

    @rule(pick=picks, writes=st.lists(st.tuples(keys, values | st.just("deleted")), max_size=9))
    def write(self, pick, writes):
        it = self.open[pick]
        for key, value in writes:
            it.tx.delete(self.map, key) if value == "deleted" else it.tx.put(self.map, key, value)
            it.own[key] = value

    @rule(key=keys, value=values)
    def put_alone(self, key, value):
        self.map.put(key, value)
        self.model[key] = value

    @rule(pick=picks)
    def commit(self, pick):
        it, self.open[pick] = self.open[pick], Open(self.stores[pick])
        if all(ask(it.base) == ask(self.model) for ask in it.questions):
            it.tx.__exit__(None, None, None)
            self.model = {k: v for k, v in (self.model | it.own).items() if v != "deleted"}
        else:
            with pytest.raises(ConflictError):
                it.tx.__exit__(None, None, None)
        assert dict(self.map.items()) == self.model

    @rule(pick=picks)
    def compact(self, pick):
        self.stores[pick].compact()


TestSerializable = Serializable.TestCase
TestSerializable.settings = settings(
    max_examples=settings().max_examples // 2, stateful_step_count=40
)
