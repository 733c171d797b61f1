import os
import random
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

import persist
from persist import ConflictError, NotFoundError, PersistError, RejectedError
from persist.testing import FaultyBlob
from tests.persist.model import NOW, TINY, objects_in, open_with


@dataclass
class Job:
    state: str
    due: datetime | None = None


@pytest.fixture
def jobs(store):
    return store.map("jobs", type=Job)


def test_values_come_back_with_their_type(location):
    job = Job("new", datetime(2025, 3, 1, tzinfo=UTC))
    with persist.open(location) as store:
        assert store.map("jobs", type=Job).put("a", job) == 2
    with persist.open(location, read_only=True) as store:
        assert store.map("jobs", type=Job).get("a") == job
        assert store.map("jobs").get("a") == {"state": "new", "due": job.due}
        assert store.map("jobs").get("b", default=7) == 7
        with pytest.raises(PersistError, match=r"'a' in the map 'jobs'.*Expected `int`"):
            store.map("jobs", type=int).get("a")
        with pytest.raises(NotFoundError, match="no map 'other'"):
            store.map("other")


def test_an_update_returns_what_a_get_would(jobs):
    assert jobs.update("a", lambda _: {"state": "new"}) == jobs.get("a") == Job("new")
    with pytest.raises(RejectedError, match="for 'a' in the map 'jobs'"):
        jobs.put("a", 5)


def test_a_transaction_that_is_never_entered_warns(store, jobs):
    with pytest.warns(RuntimeWarning, match="never committed"):
        store.transaction().put(jobs, "a", Job("new"))
    assert jobs.get("a") is None


REFUSED = {
    "an update by a value": lambda store, jobs: jobs.update("a", Job("new")),
    "a value of another type": lambda store, jobs: jobs.put("a", 5),
    "a wrong field": lambda store, jobs: jobs.put("a", Job(5)),
    "an update to another type": lambda store, jobs: jobs.update("a", lambda _: None),
    "a value that cannot be stored": lambda store, jobs: store.map("jobs").put("a", object()),
    "a key that is not text": lambda store, jobs: jobs.delete(1),
    "a prefix that is not text": lambda store, jobs: jobs.items(None),
    "an unusable type": lambda store, jobs: store.map("new", type=dict[str, int] | Job),
    "a stream as a map": lambda store, jobs: store.map("s"),
    "a table's name": lambda store, jobs: store.map("bitstrata/table/t"),
    "a map as a stream": lambda store, jobs: store.stream("jobs").seal(9),
    "a stream in put": lambda store, jobs: store.transaction().put(store.stream("s"), "a", 1),
    "a map in write": lambda store, jobs: store.transaction().write(jobs, []),
    "another store's": lambda _, jobs: persist.open("memory://").transaction().delete(jobs, "a"),
    "a view of the past": lambda store, jobs: store.at(2).map("jobs").delete("a"),
}


@pytest.mark.parametrize("request_", REFUSED.values(), ids=REFUSED)
def test_a_refusal_changes_nothing(blob, store, stream, jobs, request_):
    before = objects_in(blob)
    with pytest.raises(RejectedError):
        request_(store, jobs)
    assert objects_in(blob) == before


def test_a_map_changes_with_a_stream_or_not_at_all(store, stream, jobs):
    stream.seal(1)
    with pytest.raises(ConflictError), store.transaction() as tx:
        tx.put(jobs, "a", Job("new"))
        tx.seal(stream, 1, expect=0)
    assert list(jobs.items()) == []


def test_items_are_those_of_the_moment_of_the_call(jobs):
    jobs.put("a", Job("old"))
    items = jobs.items()
    jobs.put("a", Job("new"))
    assert list(items) == [("a", Job("old"))]


@pytest.mark.parametrize(
    ("interfere", "calls"),
    [
        (lambda other: other.put("other", 5), [1]),
        (lambda other: other.put("n", 5), [1, 5]),
        (lambda other: other.delete("n"), [1, None]),
    ],
)
def test_an_update_runs_again_only_if_its_own_key_changed(blob, store, interfere, calls):
    counts, other, seen = store.map("m"), persist.open(blob.inner).map("m"), []
    counts.put("n", 1)
    blob.on("before", "put", "log/", lambda _: interfere(other))
    new = counts.update("n", lambda old: seen.append(old) or (old or 0) + 1)
    assert (seen, new, counts.get("n")) == (calls, (calls[-1] or 0) + 1, new)


def test_an_update_notices_a_deletion_that_was_compacted_away(blob, store):
    counts, other = store.map("m"), persist.open(blob.inner)
    counts.put("n", 1)
    blob.on("before", "put", "log/", lambda _: (other.map("m").delete("n"), other.compact()))
    assert counts.update("n", lambda old: [old]) == [None]


def test_an_error_of_the_function_commits_nothing(store, jobs):
    with pytest.raises(ZeroDivisionError):
        jobs.update("a", lambda _: 1 / 0)
    assert store.refresh().seqno == 1


def test_old_and_deleted_values_are_erased(blob, store):
    secrets = store.map("m")
    secrets.put("replaced", "secret")
    secrets.put("secret", "deleted")
    secrets.put("replaced", "")
    secrets.delete("secret")
    store.compact()
    store.gc(NOW)
    assert not [key for key, data in objects_in(blob).items() if b"secret" in data]


def test_in_and_brackets_tell_none_from_absent(store):
    m = store.map("m")
    m.put("a", None)
    m.put("gone", 1)
    m.delete("gone")
    assert ("a" in m, "gone" in m, "" in m, dict(m)) == (True, False, False, {"a": None})
    with pytest.raises(KeyError, match="gone"):
        m["gone"]


@pytest.mark.parametrize("compacted", [False, True])
def test_keys_are_listed_without_reading_large_values(blob, store, compacted):
    m, names = store.map("m"), [f"model/{n:02}" for n in range(40)]
    for first in range(0, 40, 8):
        with store.transaction() as tx:
            for name in names[first : first + 8]:
                tx.put(m, name, os.urandom(100_000))
    m.put("model/10/small", 1)
    m.delete(names.pop(20))
    if compacted:
        store.compact()
    cold = persist.open(blob).map("m")
    blob.calls.clear()
    assert list(cold.keys(reverse=True)) == sorted([*names, "model/10/small"], reverse=True)
    assert ("model/07" in cold, "model/20" in cold) == (True, False)
    assert sum(len(call.result) for call in blob.calls if call.matches("get", "batches/")) < 10_000
    assert store.verify() == []


def test_a_watcher_gets_each_change_under_its_prefix(store, jobs):
    began = jobs.put("a/old", Job("old"))
    live = jobs.watch("a/", timeout=0)
    with store.transaction() as tx:
        for key in ("a/2", "b", "a/1"):
            tx.put(jobs, key, Job(key))
    jobs.put("b", Job("other"))
    store.compact()
    last = (jobs.delete("a/old"), "a/old", None)
    wanted = [(tx.seqno, "a/1", Job("a/1")), (tx.seqno, "a/2", Job("a/2")), last]
    assert list(live) == list(jobs.watch("a/", after=began, timeout=0)) == wanted
    assert list(jobs.watch("a/", after=tx.seqno, timeout=0)) == [last]


handles = st.integers(0, 1)
keys = st.sampled_from(["", "a", "a\0", "ab", "b", "é", "\U0010ffff", "k" * 200, "k" * 201])
values = st.sampled_from(
    [None, 0, "", b"", [1], bytes(range(150)), random.Random(0).randbytes(400)]
)


class Maps(RuleBasedStateMachine):
    """Two handles on one map, against a dict."""

    def __init__(self):
        super().__init__()
        self.blob, self.model, self.pins = FaultyBlob(record=False), {}, {}
        self.stores = [open_with(TINY, self.blob) for _ in range(2)]
        self.maps = [store.map("m") for store in self.stores]

    def teardown(self):
        self.check(self.stores[0], self.model)
        for name, model in self.pins.items():
            self.check(self.stores[1].at(name), model)
        self.stores[0].backup(copy := FaultyBlob())
        self.check(persist.open(copy), self.model)
        assert self.stores[0].verify() == []

    def check(self, store, model):
        assert list(store.map("m").items()) == sorted(model.items())

    @rule(handle=handles, key=keys, value=values)
    def put(self, handle, key, value):
        self.maps[handle].put(key, value)
        self.model[key] = value

    @rule(handle=handles, key=keys)
    def delete(self, handle, key):
        self.maps[handle].delete(key)
        self.model.pop(key, None)

    @rule(handle=handles, key=keys)
    def update(self, handle, key):
        self.model[key] = [self.model.get(key)]
        assert self.maps[handle].update(key, lambda old: [old]) == self.model[key]

    @rule(handle=handles, steps=st.lists(st.tuples(keys, values, st.booleans()), max_size=12))
    def transact(self, handle, steps):
        with self.stores[handle].transaction() as tx:
            for key, value, deletes in steps:
                tx.put(self.maps[handle], key, value)
                self.model[key] = value
                if deletes:
                    tx.delete(self.maps[handle], key)
                    del self.model[key]

    @rule(handle=handles, key=keys)
    def read(self, handle, key):
        assert self.maps[handle].get(key, "absent") == self.model.get(key, "absent")
        wanted = [item for item in sorted(self.model.items()) if item[0].startswith(key)]
        assert list(self.maps[handle].items(prefix=key)) == wanted
        assert (key in self.maps[handle]) == (key in self.model)

    @rule(handle=handles, start=st.none() | keys, stop=st.none() | keys, reverse=st.booleans())
    def read_a_range(self, handle, start, stop, reverse):
        inside = (
            key for key in self.model if (start or "") <= key and (stop is None or key < stop)
        )
        wanted = sorted(inside, reverse=reverse)
        assert list(self.maps[handle].keys("", start, stop, reverse)) == wanted
        found = self.maps[handle].items("", start, stop, reverse)
        assert list(found) == [(key, self.model[key]) for key in wanted]

    @rule(handle=handles)
    def pin(self, handle):
        self.stores[handle].pin(name := f"p{len(self.pins)}")
        self.pins[name] = dict(self.model)

    @rule(handle=handles)
    def compact(self, handle):
        self.stores[handle].compact()

    @rule(handle=handles)
    def collect_and_reopen(self, handle):
        self.stores[handle].gc(NOW)
        self.stores[handle] = open_with(TINY, self.blob)
        self.maps[handle] = self.stores[handle].map("m")


TestMaps = Maps.TestCase
TestMaps.settings = settings(max_examples=settings().max_examples // 4, stateful_step_count=50)
