"""What a simulated table must hold: each change is applied to plain rows as it reaches the log."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from unittest.mock import patch

from index.format.history import COMMITS
from index.format.version import TableVersion
from index.write import commit as committing
from persist import BlobMeta, Transaction
from persist.blob import Backend
from persist.bulk import Command, Handle, Plan
from persist.commands import Write
from persist.log.objects import Entry
from tools.simulation.ledger import Ledger, Version
from tools.simulation.scheduler import Scheduler

Row = dict[str, Any]


@dataclass(frozen=True)
class Contents:
    """One version of the table. Every number is a float, whatever type its column has."""

    rows: dict[str, Row] = field(default_factory=dict)  # By key.
    receipts: frozenset[str] = frozenset()

    def where(self, test: Callable[[Row], bool]) -> list[Row]:
        return [row for _, row in sorted(self.rows.items()) if test(row)]

    def changed(self, doomed: Sequence[Row], added: Sequence[Row]) -> "Contents":
        kept = {key: row for key, row in self.rows.items() if row not in doomed}
        return replace(self, rows=kept | {row["key"]: row for row in added})


@dataclass(eq=False)
class Change:
    """One call. `effect` gives the contents after it, or None where it must be refused."""

    name: str
    effect: Callable[[Contents], Contents | None]
    disturbs: bool = False  # A load that it overtakes may be refused.
    landed: int | None = None
    refused: bool = False


class TableLedger(Ledger):
    """Follows the floor and the seals as any ledger does, and the table's contents."""

    def __init__(self, scheduler: Scheduler, storage: Backend) -> None:
        super().__init__(scheduler, storage)
        self.contents = [Contents()]  # By version.
        self.disturbed = 0  # The last version with a change that `disturbs`.
        self.restored: set[int] = set()  # The serial of each row that a restore has put back.
        # For each row given to a writer, the batches in which the writer tried to commit it.
        self.batches: dict[Future[int], list[Change]] = defaultdict(list)
        # Each try at a commit writes its own record to the history, which thus names its change.
        self._by_record: dict[str, Change] = {}

    def watch(self, handle: Handle, change: Change) -> None:
        """Take what is committed through a handle from now on as one change, in a `tx` or not."""

        def noted(plan: Plan, meta: BlobMeta) -> Sequence[Command]:
            commands = plan(meta)
            own = COMMITS + meta.seqno.to_bytes(8)
            for part in (each.part for each in commands if isinstance(each, Write)):
                if part.lower.startswith(own):
                    self._by_record[part.key] = change
            return commands

        def commit(plan: Plan) -> BlobMeta:
            return Handle.commit(handle, partial(noted, plan))

        def join(tx: Transaction, prepare: Callable[[BlobMeta], Plan], then: Any = None) -> None:
            Handle.join(handle, tx, lambda meta: partial(noted, prepare(meta)), then)

        handle.commit, handle.join = commit, join  # type: ignore[method-assign]

    def _add_rows(self, version: Version, entry: Entry) -> None:
        contents = self.contents[-1]
        keys = [each.part.key for each in entry.commands if isinstance(each, Write)]
        for change in filter(None, map(self._by_record.get, keys)):
            self.require(change.landed is None, f"one {change.name} was committed twice")
            self.require(not change.refused, f"one {change.name} was refused, and then committed")
            after = change.effect(contents)
            self.require(after, f"the {change.name} at {entry.seqno} should have been refused")
            if after and change.name == "restore":
                back = (row for key, row in after.rows.items() if contents.rows.get(key) != row)
                self.restored.update(row["serial"] for row in back)
            change.landed, contents = entry.seqno, after or contents
            self.disturbed = entry.seqno if change.disturbs else self.disturbed
            self.seen[change.name] += 1
        self.contents.append(contents)


def counted_upkeep(seen: Counter[str]) -> AbstractContextManager[object]:
    """Count the commits of upkeep, which leave no record in the history."""
    real = committing._try

    def counted(version: TableVersion, apply_to: committing.Apply) -> committing.Outcome:
        outcome = real(version, apply_to)
        if (edit := outcome.edit) is not None and edit.record is None:
            seen["slabs merged"] += len(edit.removed) > len(edit.added.slabs) > 0
            seen["dead slab unlinked"] += bool(edit.removed and not edit.added.slabs)
            seen["keys forgotten"] += len(edit.manifest.gone) > len(version.manifest.gone)
        return outcome

    return patch.object(committing, "_try", counted)
