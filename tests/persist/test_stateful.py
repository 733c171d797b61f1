"""Several handles on one store, in any order of requests, against a plain model."""

from dataclasses import dataclass, replace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import persist
from persist import ConflictError, ExpiredError, NotFoundError, RejectedError
from persist.bulk import Handle, Unlink, arrangement_of
from persist.testing import FaultyBlob
from tests.persist.batch.rows import keys, vals
from tests.persist.model import NOW, TINY, Joining, consolidate, contents, open_with

handles = st.integers(0, 2)
picks = st.integers(0, 200)
pin_names = st.sampled_from("pq")
# Times are given as distances from the seal, so that most requests stay valid as it moves.
steps = st.sampled_from([1, 1, 1, 2, 0, 3, -1])
offsets = st.sampled_from([0] * 12 + [1, 1, 1, 2, 5, -1])
row_lists = st.lists(st.tuples(keys, vals, offsets, st.sampled_from([1, 1, -1])), max_size=5)


@dataclass(frozen=True)
class Model:
    folding: bool
    rows: tuple = ()
    seal: int = 0
    since: int = 0


def check_snapshot(snapshot, model):
    assert (snapshot.seal, snapshot.since) == (model.seal, model.since)
    expected = consolidate(model.rows, model.since, model.folding)
    assert snapshot.updates() == expected
    assert list(snapshot.scan(b"a", reverse=True)) == [r for r in expected[::-1] if r[0] >= b"a"]
    if model.since < model.seal:
        for as_of in {model.since, model.seal - 1}:
            assert snapshot.read(as_of) == contents(model.rows, as_of, model.folding)


def check_store(store, models):
    assert [stream.name for stream in store.refresh().id_mapping] == list(models)
    for name, model in models.items():
        check_snapshot(store.stream(name).snapshot(), model)


class Stores(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.blob = FaultyBlob(record=False)
        self.stores = [self.open() for _ in range(3)]
        self.streams = {}  # By handle and name. Kept, so that a handle may write while stale.
        self.models, self.dead, self.pins = {}, set(), {}
        self.versions, self.floor = [{}], 0
        self.events, self.listeners, self.held = [], [], []
        self.unlinked = {}  # The seqno of each stream's last unlink.

    def teardown(self):
        check_store(self.stores[0], self.models)
        assert self.stores[0].verify() == []

    def open(self, **options):
        return open_with(TINY, self.blob, codecs=[Joining()], **options)

    def stream(self, handle, name):
        if (handle, name) not in self.streams:
            self.streams[handle, name] = self.stores[handle].stream(name)
        return self.streams[handle, name]

    def name(self, pick):
        return list(self.models)[pick % len(self.models)]

    def readable(self, seqno):
        return seqno >= self.floor or seqno in self.pins.values()

    def refused(self, error, request, *arguments):
        with pytest.raises(error) as caught:
            request(*arguments)
        assert isinstance(caught.value, ConflictError) == (error is ConflictError)
        assert self.open().meta.seqno == len(self.versions) - 1

    @invariant()
    def note_versions_and_validate(self):
        for store in self.stores:
            store.meta.validate()
            self.versions += [dict(self.models)] * (store.meta.seqno + 1 - len(self.versions))

    @initialize(folding=st.booleans())
    def begin(self, folding):
        self.register(0, "first", folding)

    @rule(handle=handles, name=st.sampled_from("abc"), folding=st.booleans())
    def register(self, handle, name, folding):
        request = self.stores[handle].register, name, "bytes", "joining" if folding else "bytes"
        if name in self.dead or self.models.get(name, Model(folding)).folding != folding:
            self.refused(RejectedError, *request)
        else:
            self.streams[handle, name] = request[0](*request[1:])
            self.models.setdefault(name, Model(folding))

    @rule(handle=handles, name=st.sampled_from("abc"))
    def destroy(self, handle, name):
        if name in self.models or name in self.dead:
            assert self.stores[handle].destroy(name) == (name in self.models)
            self.models.pop(name, None)
            self.dead.add(name)
        else:
            self.refused(NotFoundError, self.stores[handle].destroy, name)

    @rule(handle=handles, pick=picks, writes=st.lists(row_lists, min_size=1, max_size=3))
    def write(self, handle, pick, writes):
        for rows in writes:
            self.transact(handle, {self.name(pick): (rows, 0, None)})
            self.note_versions_and_validate()

    @rule(handle=handles, pick=picks, step=steps)
    def retract(self, handle, pick, step):
        rows = self.models[self.name(pick)].rows[-4:]
        self.transact(handle, {self.name(pick): ([(k, v, 0, -d) for k, v, _, d in rows], step, 0)})

    @rule(
        handle=handles,
        parts=st.lists(
            st.tuples(picks, row_lists, steps, st.sampled_from([None, None, 0, 0, 0, 1])),
            min_size=1,
            max_size=2,
        ),
    )
    def write_and_seal(self, handle, parts):
        self.transact(handle, {self.name(pick): rest for pick, *rest in parts})

    def transact(self, handle, parts):
        """Commit, for each name, rows, a step of the seal, and how far `expect` is from it."""
        transaction, after, heard, error = self.stores[handle].transaction(), {}, [], None
        for name, (rows, step, miss) in parts.items():
            model, stream = self.models[name], self.stream(handle, name)
            rows = [
                (k, v, max(0, model.seal + t), 1 if model.folding else d) for k, v, t, d in rows
            ]
            seal = max(0, model.seal + step)
            transaction.write(stream, rows)
            transaction.seal(stream, seal, None if miss is None else model.seal + miss)
            if miss:  # A wrong `expect` is a conflict, whatever else is wrong with the request.
                error = ConflictError
            elif any(row[2] < model.seal for row in rows) or seal < model.seal:
                error = error or RejectedError
            after[name] = replace(model, rows=(*model.rows, *rows), seal=seal)
            if after[name] != model:
                heard.append((name, sorted(rows), seal))
        if error:
            self.refused(error, transaction.__exit__, None, None, None)
            return
        transaction.__exit__(None, None, None)
        assert transaction.seqno == len(self.versions) - (not heard)
        self.models.update(after)
        self.events += [(name, transaction.seqno, rows, seal) for name, rows, seal in heard]

    @rule(handle=handles, pick=picks, behind=st.integers(-1, 3))
    def allow_compaction(self, handle, pick, behind):
        model, stream = self.models[self.name(pick)], self.stream(handle, self.name(pick))
        if model.since <= (since := model.seal - behind) <= model.seal:
            stream.allow_compaction(since)
            self.models[stream.name] = replace(model, since=since)
        else:
            self.refused(RejectedError, stream.allow_compaction, since)

    @rule(handle=handles, pick=picks, start=keys, stop=st.none() | keys)
    def unlink(self, handle, pick, start, stop):
        def inside(key):
            return start <= key and (stop is None or key < stop)

        model, stream = self.models[self.name(pick)], self.stream(handle, self.name(pick))
        request = (
            Handle.of(self.stores[handle], []).commit,
            lambda _: [Unlink(stream.id, start, stop)],
        )
        parts = list(arrangement_of(self.open().meta, stream.id).parts())
        edges = [start] if stop is None else [start, stop]
        if not inside(start) or any(p.lower < edge < p.upper for p in parts for edge in edges):
            self.refused(RejectedError, *request)
            return
        if (seqno := request[0](request[1]).seqno) == len(self.versions):
            self.unlinked[stream.name] = seqno
        rows = tuple(row for row in model.rows if not inside(row[0]))
        self.models[stream.name] = replace(model, rows=rows)
        check_store(self.stores[handle], self.models)

    @rule(handle=handles)
    def compact(self, handle):
        self.stores[handle].compact()
        check_store(self.stores[handle], self.models)

    @rule(handle=handles)
    def collect(self, handle):
        self.floor = self.stores[handle].gc(NOW).floor
        assert self.floor == len(self.versions)

    @rule(handle=handles, name=pin_names, back=st.integers(0, 3))
    def pin(self, handle, name, back):
        seqno = max(0, len(self.versions) - 1 - back)
        if name in self.pins or seqno < self.floor:
            self.refused(RejectedError, self.stores[handle].pin, name, seqno)
        else:
            assert self.stores[handle].pin(name, seqno if back else None) == seqno
            self.pins[name] = seqno

    @rule(handle=handles, name=pin_names)
    def unpin(self, handle, name):
        if self.pins.pop(name, None) is None:
            self.refused(NotFoundError, self.stores[handle].unpin, name)
        else:
            self.stores[handle].unpin(name)

    @rule(handle=handles, pick=picks)
    def read_the_past(self, handle, pick):
        store, seqno = self.stores[handle], -(pick + 1) % len(self.versions)
        for name, pinned in self.pins.items():
            check_store(store.at(name), self.versions[pinned])
        if self.readable(seqno):
            check_store(store.at(seqno), self.versions[seqno])
        else:
            self.refused(ExpiredError, store.at, seqno)

    @rule(handle=handles, cache_bytes=st.sampled_from([0, 2**20]))
    def reopen(self, handle, cache_bytes):
        self.stores[handle].close()
        self.stores[handle] = self.open(cache_bytes=cache_bytes)
        self.streams = {key: stream for key, stream in self.streams.items() if key[0] != handle}
        check_store(self.stores[handle], self.models)

    @rule(handle=handles)
    def back_up(self, handle):
        self.stores[handle].backup(dest := FaultyBlob())
        check_store(persist.open(dest, codecs=[Joining()]), self.models)

    @rule(pick=picks)
    def hold_a_snapshot_and_listen(self, pick):
        stream = self.open(cache_bytes=0).stream(self.name(pick))
        snapshot = stream.snapshot()
        self.held.append((snapshot, self.models[stream.name]))
        self.listeners.append((stream.name, snapshot.seqno, stream.listen(snapshot.seqno, 0)))

    @rule()
    def read_what_was_held(self):
        for snapshot, model in self.held[-2:]:
            try:
                check_snapshot(snapshot, model)
            except ExpiredError:
                assert not self.readable(snapshot.seqno)
        while self.listeners:
            name, after, events = self.listeners.pop()
            expired = after < max(self.floor, self.unlinked.get(name, 0))
            if expired or name in self.dead:
                self.refused(ExpiredError if expired else NotFoundError, list, events)
            else:
                heard = [(name, seqno, sorted(rows), seal) for seqno, rows, seal in events]
                assert heard == [e for e in self.events if e[0] == name and e[1] > after]


TestStores = Stores.TestCase
# An example here is dozens of commits, where another test's is one call.
TestStores.settings = settings(max_examples=settings().max_examples // 2, stateful_step_count=50)
