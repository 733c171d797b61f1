"""A table against a dict of rows, through two handles and all that can happen to it."""

import json
import re
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from hypothesis.stateful import initialize as first_step

from index import Files, InputError
from persist import ExpiredError
from persist.testing import FaultyBlob
from tests.index.table.driving import (
    BUCKET,
    CHUNK,
    ENTRIES,
    NOW,
    SEGMENT,
    SMALL,
    no_failed_upkeep,
    opened,
    rows,
    skip_to_edge,
)
from tests.index.table.model import FIRST_KINDS, TYPE_NAMES, State, value_of
from tools.simulation.traces import traces

HANDLE, NAME, PICK = st.integers(0, 1), st.sampled_from(list(FIRST_KINDS)), st.integers(0, 99)
KEYS = st.lists(st.integers(0, 15), min_size=1, max_size=4) | st.builds(
    lambda start, count: list(range(start, start + count)), st.integers(0, 40), st.integers(7, 30)
)
RIVAL = st.sampled_from([None, None, "compact", "index", "gc"])
SCHEMA = pa.schema({"k": pa.int8(), "v": pa.int8(), "s": pa.string()})


def picked(options, pick):
    return list(options)[pick % len(options)]


class Tables(RuleBasedStateMachine):
    """`state` is the table now. `past` keeps it for each version that changed it."""

    @first_step(indexed=st.sampled_from([None, None, [], ["s"]]), inline=st.sampled_from([0, 4000]))
    def create(self, indexed, inline):
        self.blob, self.limits = FaultyBlob(record=False), SMALL | {"inline_bytes": inline}
        self.dbs = [opened(self.blob, **self.limits), opened(self.blob, 0, **self.limits)]
        self.name, self.folder, self.stack = "t", Path(tempfile.mkdtemp()), ExitStack()
        self.stack.enter_context(no_failed_upkeep())
        self.stack.callback(shutil.rmtree, self.folder)
        version = self.dbs[0].create_table("t", SCHEMA, indexed, "k").version
        self.tables = [db.table("t") for db in self.dbs]
        self.state, self.past, self.names = State({"v": "int", "s": "text"}), {}, {}
        self.floor, self.pins, self.cursors, self.loads, self.secrets = 0, set(), [], 0, set()
        self.used_ids, self.altered = set(), 0
        self.reached(version, self.state)

    def reached(self, version, state):
        self.state = self.past[version] = state
        self.names[version] = self.name

    def readable(self, version):
        return version >= self.floor or version in self.pins

    def batch(self, keys, names, drifts):
        """Return new rows, and the kinds of the table's columns once it has them."""
        self.loads += 1
        drifts = drifts and self.state.kinds.keys() >= set(names)
        kinds = {name: self.state.kinds.get(name, FIRST_KINDS[name]) for name in names}
        batch = [
            {"k": k} | {name: value_of(kinds[name], n, self.loads, drifts) for name in names}
            for n, k in enumerate(keys)
        ]
        self.secrets.update(re.findall(r"load\d+(?:row\d+)?", json.dumps(batch)))
        if drifts:
            kinds = {name: "float" if kind == "int" else kind for name, kind in kinds.items()}
        return batch, self.state.kinds | kinds

    def race(self, at, rival):
        """Let the other handle commit something that changes no row, just before this one does."""

        def meanwhile(_):
            db, table = self.dbs[1 - at], self.tables[1 - at]
            if rival == "compact":
                db.compact()
            elif rival == "gc":
                self.collect(1 - at)
            elif self.state.kinds:
                with suppress(InputError):
                    table.create_index(picked(self.state.kinds, self.loads))

        if rival:
            self.blob.on("before", "put", ENTRIES, meanwhile, skip=self.loads % 2)

    def landed(self, action, version, added, doomed, **others):
        """Note a commit that added some rows and deleted others, and check its record."""
        self.blob.heal()
        table = self.tables[0]
        ids = [row_id for row_id in table.ids() if row_id not in self.state.rows]
        assert self.used_ids.isdisjoint(ids)
        self.used_ids.update(ids)
        kept = {i: row for i, row in self.state.rows.items() if i not in doomed}
        added = [{name: x for name, x in row.items() if x is not None} for row in added]
        all_rows = dict(sorted((kept | dict(zip(ids, added, strict=True))).items()))
        self.reached(max(version, *self.past), replace(self.state, rows=all_rows, **others))
        if (added or doomed) and version >= self.floor:
            record = next(each for each in table.history() if each.version == version)
            assert (record.action, record.added, record.deleted) == (action, len(ids), len(doomed))

    @rule(
        at=HANDLE,
        keys=KEYS,
        names=st.sets(NAME),
        drifts=st.sampled_from([False, False, False, True]),
        on_conflict=st.sampled_from(["error", "ignore", "replace", "replace"]),
        replaces=st.none() | st.none() | PICK,
        receipt=st.sampled_from([None, None, None, "p", "q"]),
        rival=st.sampled_from([None, None, "compact", "index"]),
    )
    def load(self, at, keys, names, drifts, on_conflict, replaces, receipt, rival):
        state, (batch, kinds) = self.state, self.batch(keys, sorted(names), drifts)
        where = None if replaces is None else picked(state.filters(), replaces)
        doomed = set(state.matching(where)) if where else set()
        if where:  # It must match the new rows too.
            where = f"({where}) OR k IN ({', '.join(map(str, keys))})"
            doomed |= {i for i, row in state.rows.items() if row["k"] in keys}
        taken = {row["k"]: i for i, row in state.rows.items() if i not in doomed}

        def load():
            options = {"on_conflict": on_conflict, "replace_where": where}
            return self.tables[at].append(batch, receipt, **options)

        if receipt in state.receipts:
            assert load() == state.receipts[receipt]
            return
        if on_conflict == "error" and (taken.keys() & keys or len(set(keys)) < len(keys)):
            with pytest.raises(InputError, match="key"):
                load()
            return
        if on_conflict == "ignore":
            added = [row for n, row in enumerate(batch) if row["k"] not in [*taken, *keys[:n]]]
        else:
            added = [row for n, row in enumerate(batch) if row["k"] not in keys[n + 1 :]]
            doomed |= {taken[k] for k in keys if k in taken}
        self.race(at, rival)
        version = load()
        action = "replace" if where else "upsert" if on_conflict == "replace" else "append"
        receipts = state.receipts | ({receipt: version} if receipt else {})
        self.landed(action, version, added, doomed, kinds=kinds, receipts=receipts)

    @rule(at=HANDLE, k=st.integers(0, 15), names=st.sets(NAME), raced=st.booleans())
    def write_a_row(self, at, k, names, raced):
        batch, kinds = self.batch([k], sorted(names), False)
        self.race(at, "index" if raced else None)
        with self.tables[at].writer() as writer:
            done = writer.add(batch[0])
        self.blob.heal()
        if any(row["k"] == k for row in self.state.rows.values()):
            assert isinstance(done.exception(), InputError)
        else:
            self.landed("append", done.result(), batch, (), kinds=kinds)

    @rule(at=HANDLE, grows=st.booleans())
    def load_new_files(self, at, grows):
        if grows or not any(self.folder.iterdir()):
            number = len(list(self.folder.iterdir()))
            (self.folder / f"{number:03}.jsonl").write_text(json.dumps({"k": 100 + number}))
        new = sorted({path.stem for path in self.folder.iterdir()} - self.state.files)
        version = self.tables[at].append(Files(self.folder, new_only=True))
        added = [{"k": 100 + int(stem)} for stem in new]
        self.landed("append", version, added, (), files=self.state.files.union(new))

    @rule(at=HANDLE, pick=PICK, rival=RIVAL)
    def delete(self, at, pick, rival):
        where = picked(self.state.filters(), pick)
        self.race(at, rival)
        self.landed("delete", self.tables[at].delete(where), [], self.state.matching(where))

    @precondition(lambda self: self.state.kinds)
    @rule(at=HANDLE, pick=PICK, column=PICK, n=st.integers(0, 4), rival=RIVAL)
    def update(self, at, pick, column, n, rival):
        where, name = picked(self.state.filters(), pick), picked(self.state.kinds, column)
        value, matched = self.batch(range(5), [name], False)[0][n][name], self.state.matching(where)
        self.race(at, rival)
        version = self.tables[at].update(where, {name: value})
        self.landed("update", version, [row | {name: value} for row in matched.values()], matched)

    @precondition(lambda self: self.state.kinds)
    @rule(at=HANDLE, column=PICK, search=st.booleans(), drops=st.booleans(), rival=RIVAL)
    def change_an_index(self, at, column, search, drops, rival):
        table, name = self.tables[at], picked(self.state.kinds, column)
        kind = self.state.kinds[name]
        if not self.state.has_values(name):  # A compaction may take the column, or its fields.
            if kind == "object":
                return
            rival = None
        search = search and kind in ("text", "unique", "object")
        name += ".b" if kind == "object" and search else ".a" if kind == "object" else ""
        drops = drops and name in (table.searched if search else table.indexed)
        self.race(at, None if rival == "index" else rival)
        (table.drop_index if drops else table.create_index)(name, "search" if search else "values")
        self.blob.heal()
        assert (name in (table.searched if search else table.indexed)) != drops

    @rule(at=HANDLE, name=NAME, other=NAME, how=st.sampled_from(["drop", "rename", "retype"]))
    def alter(self, at, name, other, how):
        table, state, kinds = self.tables[at], self.state, dict(self.state.kinds)
        if name not in kinds:
            kinds[name] = "text" if how == "drop" else "int"
            version = table.add_column(name, TYPE_NAMES[kinds[name]])
        elif how == "drop":
            version = table.drop_column(name)
            state = state.with_rows(lambda row: {n: x for n, x in row.items() if n != name})
            del kinds[name]
        elif how == "rename" and other not in kinds:
            version = table.rename_column(name, other)
            state = state.with_rows(lambda r: {other if n == name else n: x for n, x in r.items()})
            kinds[other] = kinds.pop(name)
        elif kinds[name] in ("int", "float", "digits"):
            kinds[name], cast = ("digits", str) if kinds[name] == "int" else ("int", int)
            if any(float(row.get(name, 0)) % 1 for row in state.rows.values()):
                with pytest.raises(InputError, match=rf"'{name}'.*\.5"):
                    table.set_type(name, "int64")
                return
            version = table.set_type(name, TYPE_NAMES[kinds[name]])
            state = state.with_rows(
                lambda r: {n: cast(x) if n == name else x for n, x in r.items()}
            )
        else:
            return
        self.reached(version, replace(state, kinds=kinds))
        self.altered = version

    @rule(at=HANDLE, pick=PICK, rival=st.sampled_from([None, "compact", "index"]))
    def restore(self, at, pick, rival):
        target, table = picked(self.past, pick), self.tables[at]
        if not self.readable(target):
            with pytest.raises(ExpiredError):
                table.restore(target)
            return
        then, now = self.past[target].rows.keys(), self.state.rows.keys()
        self.race(at, rival)
        self.altered = table.restore(target)
        self.blob.heal()
        self.reached(self.altered, self.past[target])
        record = next(each for each in table.history() if each.version == self.altered)
        assert (record.added, record.deleted) == (len(then - now), len(now - then))

    @rule(at=HANDLE)
    def rename_table(self, at):
        before, self.name = self.name, "t" if self.name == "u/v" else "u/v"
        self.reached(self.dbs[at].rename_table(before, self.name), self.state)

    @rule(at=HANDLE, size=st.sampled_from([512, CHUNK, BUCKET, SEGMENT]), before=st.integers(0, 9))
    def leave_a_gap(self, at, size, before):
        skip_to_edge(self.tables[at], size, before)

    @rule(at=HANDLE)
    def compact(self, at):
        self.dbs[at].compact()

    @rule(at=HANDLE)
    def collect(self, at):
        self.floor = self.dbs[at].store.gc(NOW).floor
        self.reached(self.floor, self.state)

    @rule(at=HANDLE)
    def pin(self, at):
        version = self.dbs[at].store.pin(f"pin {max(self.past)}-{len(self.pins)}")
        self.pins.add(version)
        self.reached(version, self.state)

    @rule(at=HANDLE)
    def reopen(self, at):
        self.dbs[at].close()
        self.dbs[at] = opened(self.blob, **self.limits)
        self.tables[at] = self.dbs[at].table(self.name)

    @rule(at=HANDLE)
    def query(self, at):
        table = self.tables[at]
        for where in self.state.filters():
            expected = self.state.matching(where)
            assert (table.count(where), list(table.ids(where))) == (len(expected), list(expected))
        for name, kind in self.state.kinds.items():
            if kind not in ("list", "object"):
                assert table.facet(name) == Counter(r.get(name) for r in self.state.rows.values())

    @rule(at=HANDLE, pick=PICK, which=PICK)
    def look_back(self, at, pick, which):
        version, table = picked(self.past, which), self.tables[at]
        if not self.readable(version):
            with pytest.raises(ExpiredError):
                self.dbs[at].table(self.name, as_of=version)
            return
        past, old = self.past[version], self.dbs[at].table(self.names[version], as_of=version)
        where = picked(past.filters(), pick)
        assert past.plain(rows(old, where)) == list(past.matching(where).values())
        if version < self.altered:
            where = "k BETWEEN 3 AND 8"
        then, now = past.matching(where), self.state.matching(where)
        entered, left = table.diff(where, since=version)
        assert (set(entered), set(left)) == (now.keys() - then, then.keys() - now)
        if version >= self.floor:
            steps = [each.matching(where) for v, each in self.past.items() if v >= version]
            gained = [i for a, b in pairwise(steps) for i in b if i not in a]
            assert [i for change in table.follow(where, version, 0) for i in change.ids] == gained

    @rule(pick=PICK, descending=st.booleans(), budget=st.sampled_from([None, 0]))
    def open_a_cursor(self, pick, descending, budget):
        where = picked(self.state.filters(), pick)
        rest = sorted(self.state.matching(where).items(), reverse=descending)
        options = {"where": where, "descending": descending, "budget": budget}
        self.turn(0, 1, options, self.state, rest)

    @precondition(lambda self: self.cursors)
    @rule(at=HANDLE, limit=st.integers(1, 3))
    def turn_a_page(self, at, limit):
        version, options, state, rest = self.cursors.pop(0)
        if self.readable(version):
            self.turn(at, limit, options, state, rest)
        else:
            with pytest.raises(ExpiredError):
                self.tables[at].page(**options)

    def turn(self, at, limit, options, state, rest):
        page = self.tables[at].page(limit=limit, **options)
        found = list(zip(page.ids, state.plain(page.rows.to_pylist()), strict=True))
        assert found == rest[: len(found) if page.cursor else None]
        if page.cursor:
            options = options | {"cursor": page.cursor}
            self.cursors.append((page.version, options, state, rest[len(found) :]))

    @invariant()
    def holds_the_models_rows(self):
        assert self.state.plain(rows(self.tables[0])) == list(self.state.rows.values())
        # A column that came as a key leaves with its last row, in any compaction.
        table, state, names = self.tables[0], self.state, self.tables[0].schema.names
        if gone := state.kinds.keys() - names:
            assert not any(map(state.has_values, gone))
            assert all(table.count(f"{name} IS NOT NULL") == 0 for name in gone)
            kinds = {name: kind for name, kind in state.kinds.items() if name not in gone}
            self.reached(table.version, replace(state, kinds=kinds))
        assert set(names) == {"k", *self.state.kinds}

    def teardown(self):
        if not hasattr(self, "dbs"):
            return
        with self.stack:
            self.blob.heal()
            db, table = self.dbs[0], self.tables[0]
            assert db.verify() == []
            self.query(0)
            db.compact()
            version = table.version
            db.compact()
            assert table.version == version
            for name, _ in db.store.meta.pins:
                db.store.unpin(name)
            db.store.gc(NOW)
            self.query(1)
            assert db.verify() == []
            live = json.dumps(list(self.state.rows.values()))
            assert not traces(self.blob, {x.encode() for x in self.secrets if x not in live})


TestTables = Tables.TestCase
TestTables.settings = settings(max_examples=settings().max_examples // 4, stateful_step_count=40)
