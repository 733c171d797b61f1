"""The same world with a table in it: every kind of change, beside queries, compaction and `gc`.

A row's `note` is not compared, since a load that races the dropping of that column may or may not
keep it. The columns `more` and `other` come and go too.
"""

import io
import json
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import asdict, replace
from datetime import timedelta
from functools import partial
from typing import Any

from index import Database, Files, InputError, Table
from index.format.ids import CHUNK_ROWS
from index.format.limits import TableLimits
from index.write.reserving import reserve
from persist import (
    CommitUnknownError,
    ExpiredError,
    NotFoundError,
    RejectedError,
    StorageError,
    Store,
)
from tools.simulation.process import MILLISECOND, Crashed, World
from tools.simulation.table_model import Change, Contents, TableLedger
from tools.simulation.table_rows import FILTERS, RowMaker, as_sent, plain
from tools.simulation.traces import sightings

_LIMITS = {
    "fresh_rows": (3, 8),
    "fresh_appends": (2, 4),
    "slab_bytes": (400, 100_000),
    "merged_slabs": (2, 3),
    "named_keys": (2, 1024),
    "batch_rows": (2, 100),
    "chunked_values": (2, 8),
    "unique_values": (4, 12),
}
_INDEXES = [("kind", "values"), ("n", "values"), ("o.a", "values"), ("tag", "search")]

_Send = Callable[[Table], int | None]  # Gives the version, except in a transaction.


class Tables:
    """The steps of a run."""

    def __init__(self, world: World) -> None:
        self._ledger = world.ledger = TableLedger(world.scheduler, world.storage)
        own = {name: world.random.choice(some) for name, some in _LIMITS.items()}
        world.limits = TableLimits(**asdict(world.limits), **own)
        self._random, self._chance = world.random, world.chance
        self._maker = RowMaker(world)

    def create(self, world: World, store: Store) -> None:
        rows, database = self._maker.rows(["a"]), Database(store)
        self._ledger.watch(database._handle, Change("create", lambda old: old.changed([], rows)))
        indexed = self._random.choice((None, []))
        database.create_table("t", list(map(as_sent, rows)), indexed, "key", time="serial")

    def load(self, world: World, store: Store) -> None:
        random, receipt = self._random, f"load {self._random.randrange(20)}"
        on_conflict: Any = random.choice(("error", "ignore", "replace", "replace"))
        where = random.choice(list(FILTERS)[1:]) if self._chance(0.15) else None
        keys = [random.randbytes(3).hex() for _ in range(random.choice((0, 1, 9)))]
        keys += random.sample("abcd", 0 if keys and self._chance(0.5) else 2)
        form = random.choice(("list", "list", "iterator", "text"))
        rows, is_in_tx = self._maker.rows(keys, drifts=form == "text"), self._chance(0.25)
        tag = rows[0]["tag"]

        def effect(old: Contents) -> Contents | None:
            new = old.changed(old.where(FILTERS[where]) if where else [], [])
            free = [row for row in rows if row["key"] not in new.rows]
            if receipt in old.receipts or (on_conflict == "error" and free != rows):
                return None
            new = new.changed([], free if on_conflict == "ignore" else rows)
            return replace(new, receipts=old.receipts | {receipt})

        def send(table: Table) -> int | None:
            if self._chance(0.1):  # So that the rows lie across the edge of a lane's chunk.
                version = table._live.current()
                reserve(version, 1 + (-version.tally.next_id - 3) % CHUNK_ROWS)
            # It sends numbers whatever type `n` has been given, and may not be readable twice.
            data: Any = list(map(as_sent, rows))
            if form == "text":
                data = Files(io.BytesIO("\n".join(map(json.dumps, data)).encode()), format="jsonl")
            # The filter must match the new rows too, and no stored row has their tag.
            own = where and f"{where} OR tag = '{tag}'"
            append = partial(table.append, on_conflict=on_conflict, replace_where=own)
            if not is_in_tx:
                return append(iter(data) if form == "iterator" else data, receipt)
            with store.transaction() as tx:
                append(iter(data) if form == "iterator" else data, receipt, tx=tx)
                world.scheduler.pause(random.choice((0, 20 * MILLISECOND)))
            self._ledger.seen["load in a transaction"] += 1
            return None

        name = "replace" if where else {"replace": "upsert", "error": "append"}.get(on_conflict)
        self._run(store, Change(name or "ignore", effect), send)

    def add_rows(self, world: World, store: Store) -> None:
        """Give a writer a few rows, some with a key that is taken or that comes twice."""
        random, ledger = self._random, self._ledger
        began, floor = ledger.end, ledger.latest.floor
        keys = [random.randbytes(3).hex() for _ in range(random.choice((1, 3, 9)))]
        keys += random.choices([*"abcd", *keys[:1]], k=random.randrange(3))
        random.shuffle(keys)
        try:
            if (table := main_table(Database(store))) is None:
                return
        except ExpiredError as error:
            ledger.require(ledger.latest.floor > floor, f"wrong: {error}")
            return
        added = []
        with table.writer(max_delay=0.005, max_rows=random.choice((2, 100))) as writer:
            for row in self._maker.rows(keys):
                future = writer.add(as_sent(row))
                future.add_done_callback(partial(self._check_row, row["key"], began, floor))
                added.append(future)
                world.scheduler.pause(random.choice((0, 0, 0, 20 * MILLISECOND)))
        for future in added:
            ledger.require(future.done(), "a writer closed, and left a row without an outcome")
            if isinstance(crash := future.exception(), Crashed):
                raise crash

    def _check_row(self, key: str, began: int, floor: int, future: Future[int]) -> None:
        """At the moment that a future resolves, what it says must agree with the log."""
        ledger, error = self._ledger, future.exception()
        landed = [each.landed for each in ledger.batches[future] if each.landed is not None]
        if error is None:
            ledger.require(landed == [future.result()], f"row {key} landed at {landed}")
            ledger.seen["writer row"] += 1
        elif isinstance(error, CommitUnknownError | Crashed):
            ledger.require(len(landed) <= 1, f"row {key} landed at {landed}")
            ledger.seen["writer row in doubt"] += 1
        else:
            ledger.require(not landed, f"row {key} landed at {landed}, and then failed: {error!r}")
            if isinstance(error, InputError | RejectedError | NotFoundError):
                taken = any(key in each.rows for each in ledger.contents[began:])
                excused = taken or ledger.disturbed > began
            elif isinstance(error, ExpiredError):
                excused = ledger.latest.floor > floor
            else:
                excused = isinstance(error, StorageError)
            ledger.require(excused, f"wrong for row {key}: {error!r}")
            for batch in ledger.batches[future]:
                batch.refused = True
            ledger.seen["writer row refused"] += 1

    def delete(self, world: World, store: Store) -> None:
        where = self._random.choice(list(FILTERS)[1:])
        change = Change("delete", lambda old: old.changed(old.where(FILTERS[where]), []))
        self._run(store, change, lambda table: table.delete(where))

    def update(self, world: World, store: Store) -> None:
        where, kind = self._random.choice(list(FILTERS)), self._random.choice("xyz")

        def effect(old: Contents) -> Contents:
            return old.changed([], [row | {"kind": kind} for row in old.where(FILTERS[where])])

        self._run(store, Change("update", effect), lambda t: t.update(where, {"kind": kind}))

    def index(self, world: World, store: Store) -> None:
        target: Any = self._random.choice(_INDEXES)
        name = self._random.choice(("create_index", "create_index", "drop_index"))
        self._run(store, Change(name, _same), lambda table: getattr(table, name)(*target), True)

    def alter(self, world: World, store: Store) -> None:
        kind = self._random.choice(("int64", "float64", "string"))
        name, *arguments = self._random.choice(
            [
                *[("set_type", "n", kind)] * 2,
                ("drop_column", "note"),
                ("add_column", "more", kind),
                ("rename_column", self._random.choice(("more", "note")), "other"),
                ("rename_table", *self._random.sample("tu", 2)),
            ]
        )

        def effect(old: Contents) -> Contents | None:
            loses = name == "set_type" and kind == "int64" and old.where(lambda row: row["n"] % 1)
            return None if loses else old

        def send(table: Table) -> int:
            database = Database(store)
            database._handle = table._live.handle
            version: int = getattr(database if name == "rename_table" else table, name)(*arguments)
            return version

        self._run(store, Change(name, effect, disturbs=name == "rename_table"), send, True)

    def restore(self, world: World, store: Store) -> None:
        target = self._random.randint(max(1, self._ledger.latest.floor), self._ledger.end)
        change = Change("restore", lambda _: self._ledger.contents[target], disturbs=True)
        self._run(store, change, lambda table: table.restore(target))

    def query(self, world: World, store: Store) -> None:
        where, ledger, began = self._random.choice(list(FILTERS)), self._ledger, self._ledger.end
        try:
            if (table := main_table(Database(store))) is None:
                return
            page = table.page(where, 1000, as_json=True)
            kinds = table.facet("kind", where)
        except ExpiredError as error:
            ledger.require(ledger.expired(began), f"wrong: {error}")
            return
        found = list(map(plain, page.rows.to_pylist()))
        expected = ledger.contents[page.version].where(FILTERS[where])
        ledger.require(page.version >= began, f"a query at {began} read version {page.version}")
        ledger.require(sorted(found, key=lambda row: row["key"]) == expected, f"{where}: {found}")
        possible = [each.where(FILTERS[where]) for each in ledger.contents[began:]]
        counted = sorted(kind for kind, count in kinds.items() for _ in range(count))
        fits = any(counted == sorted(row["kind"] for row in rows) for rows in possible)
        ledger.require(fits, f"the facet of {where} gave {kinds}")
        ledger.seen["query"] += 1

    def purge(self, world: World, store: Store) -> None:
        Database(store).compact()

    def audit(self, world: World, store: Store) -> None:
        """With the faults over: the indexes agree with the rows, and what is gone can be erased."""
        ledger, database = self._ledger, Database(store)
        for is_compacted in (False, True):
            self.query(world, store)
            ledger.require(not (problems := database.verify()), f"verify found {problems}")
            if not is_compacted:  # One round must be enough.
                database.compact()
        store.gc(timedelta(0))
        gone = self._maker.markers_beyond(rows := ledger.contents[-1].rows.values())
        if not rows and (table := main_table(database)) is not None:  # It keeps its columns.
            gone = [marker for marker in gone if marker not in map(str.encode, table.schema.names)]
        ledger.require(not (left := sightings(world.storage, gone)), f"{left} were not erased")

    def _run(self, store: Store, change: Change, send: _Send, may_refuse: bool = False) -> None:
        """Make a change, and check what it reports against what the log has."""
        ledger, database, began = self._ledger, Database(store), self._ledger.end
        floor = ledger.latest.floor
        ledger.watch(database._handle, change)
        try:
            if (table := main_table(database)) is None:
                return
            version = send(table)
        except ExpiredError as error:
            ledger.require(ledger.latest.floor > floor, f"wrong: {error}")
            change.refused = True
            ledger.seen["change expired"] += 1
        except (InputError, RejectedError, NotFoundError) as error:
            cannot = any(change.effect(each) is None for each in ledger.contents[began:])
            ledger.require(cannot or may_refuse or ledger.disturbed > began, f"wrong: {error}")
            change.refused = True
            ledger.seen["change refused"] += 1
        else:
            if change.landed is None:
                idle = any(change.effect(each) in (None, each) for each in ledger.contents[began:])
                ledger.require(idle, f"one {change.name} was acknowledged, and is not in the log")
            elif version and not may_refuse:  # Those go on to build indexes, in later commits.
                ledger.require(version == change.landed, f"{change} reported version {version}")
        # An alter may be refused after its commit, if another takes its column away.
        lost = change.refused and change.landed is not None and not may_refuse
        ledger.require(not lost, f"one {change.name} was committed, and then refused")


def _same(contents: Contents) -> Contents:
    return contents


def main_table(database: Database) -> Table | None:
    """Return the table under whichever name it has, unless it is renamed at this very moment."""
    try:
        return database.table(database.tables()[0])
    except NotFoundError:
        return None
