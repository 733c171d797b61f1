"""Consumers under one name, and jobs of `detect`, that race each other and all other changes.

Each row must be acknowledged once and raise each alert once, however often it is updated. A row is
known by its serial, which is also its time, and so is in its alerts.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

import pyarrow as pa

from index import Database
from persist import ConflictError, ExpiredError, Store
from tools.simulation.process import MILLISECOND, World
from tools.simulation.table_model import TableLedger
from tools.simulation.table_rows import FILTERS
from tools.simulation.tables import main_table

_CONSUMED = "kind = 'x'"
_RULES = {"kind": "kind = 'x'", "nested": "key IN ('b', 'c') OR o.a = 2"}
_SENT, _ALERTS = "was sent", "with alerts"  # These sort after the names of the main table.


class Watchers:
    def __init__(self, world: World) -> None:
        assert isinstance(world.ledger, TableLedger)
        self._ledger = world.ledger
        self._acknowledged: list[int] = []  # Outside a transaction. The rest are in a table.
        self._in_doubt: set[int] = set()

    def create(self, world: World, store: Store) -> None:
        Database(store).create_table(_SENT, pa.schema({"serial": pa.int64()}), [])

    def consume(self, world: World, store: Store, most: int | None = 2) -> None:
        ledger, database, floor = self._ledger, Database(store), self._ledger.latest.floor
        try:
            if (table := main_table(database)) is None:
                return
            for batch in islice(table.consume("hook", _CONSUMED, timeout=0), most):
                ledger.require(set(batch.rows["kind"].to_pylist()) == {"x"}, f"{batch.rows}")
                serials = batch.rows["serial"].to_pylist()
                world.scheduler.pause(world.random.choice((0, 20 * MILLISECOND)))
                if world.chance(0.5):
                    with store.transaction() as tx:
                        database.table(_SENT).append({"serial": serials}, tx=tx)
                        batch.ack(tx=tx)
                else:
                    self._in_doubt.update(serials)
                    batch.ack()
                    self._acknowledged += serials
                ledger.seen["batch acknowledged"] += 1
        except ConflictError:
            ledger.seen["batch lost to a rival"] += 1
        except ExpiredError as error:
            ledger.require(ledger.latest.floor > floor, f"wrong: {error}")

    def detect(self, world: World, store: Store) -> None:
        ledger, floor = self._ledger, self._ledger.latest.floor
        try:
            if (table := main_table(Database(store))) is not None:
                ledger.seen["alert"] += len(table.detect(_RULES, _ALERTS))
        except ExpiredError as error:
            ledger.require(ledger.latest.floor > floor, f"wrong: {error}")

    def audit(self, world: World, store: Store) -> None:
        self.consume(world, store, None)
        self.detect(world, store)
        database = Database(store)
        sent = database.table(_SENT).scan().read_all()["serial"].to_pylist()
        self._check("acknowledged", _CONSUMED, sent + self._acknowledged, self._in_doubt)
        alerts = database.table(_ALERTS).scan().read_all().to_pylist()
        for rule, where in _RULES.items():
            serials = (int(each["time"].timestamp()) for each in alerts if each["rule"] == rule)
            self._check(f"an alert of {rule!r}", where, serials, set())

    def _check(self, what: str, where: str, serials: Iterable[int], in_doubt: set[int]) -> None:
        ledger, counts = self._ledger, Counter(serials)
        twice = [serial for serial, count in counts.items() if count > 1]
        ledger.require(not twice, f"the rows {twice} were {what} twice")
        ever = {row["serial"] for each in ledger.contents for row in each.where(FILTERS[where])}
        ledger.require(counts.keys() <= ever, f"{counts.keys() - ever} were {what}, with no match")
        # A restore leaves the position alone, so a row that it puts back may have been passed.
        due = {row["serial"] for row in ledger.contents[-1].where(FILTERS[where])} - ledger.restored
        ledger.require(not (left := due - counts.keys() - in_doubt), f"{left} were never {what}")
