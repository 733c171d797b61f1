"""A change to a table that is one step of a transaction, and is committed with it.

It meets the table as the transaction's earlier steps leave it. That is usually checked in the
commit, like any other writer's rows. If there is too much to read there, the change is prepared for
that very state, and then holds for no other.
"""

from collections.abc import Callable
from contextlib import suppress

from index.errors import InputError
from index.format.streams import Role
from index.format.version import TableVersion
from index.write.commit import Apply, BeginAgainError, Edit, Prepare, Upkeep, commands_of
from index.write.staging import NewRows
from persist import BlobMeta, ConflictError, ExpiredError, NotFoundError, Transaction
from persist.bulk import Command, Plan, StaleError

# What a change may rest on, and another may alter while it leaves the same tally.
_COMPARED: tuple[Role, ...] = ("fresh", "consumers", "files")


def join(tx: Transaction, version: TableVersion, begin: Callable[[], Prepare]) -> None:
    """Add a change to a transaction. `begin` gives it anew, with nothing yet worked out."""
    version.handle.join(tx, _Change(version, begin).prepare)


def join_rows(
    tx: Transaction,
    version: TableVersion,
    rows: NewRows,
    change_of: Callable[[NewRows], Prepare],
    stage_again: Callable[[TableVersion, NewRows], NewRows],
    upkeep: Upkeep,
) -> None:
    """Add a load to a transaction. Its rows are staged again if their columns change meanwhile."""

    def begin() -> Prepare:
        own = change_of(rows)

        def prepare(version: TableVersion) -> Apply | None:
            nonlocal own, rows
            try:
                return own(version)
            except BeginAgainError:
                own = change_of(rows := stage_again(version, rows))
                return own(version)

        return prepare

    def keep_up(meta: BlobMeta) -> None:
        with suppress(NotFoundError):  # Another thread has dropped the table, in the same entry.
            upkeep(version.at(meta), change.edit)

    change = _Change(version, begin)
    version.handle.join(tx, change.prepare, keep_up)


class _Change:
    def __init__(self, version: TableVersion, begin: Callable[[], Prepare]) -> None:
        self._version, self._begin = version, begin
        self._prepare: Prepare | None = None  # Kept only if all that it has seen was committed.
        self._is_first = True
        self.edit: Edit | None = None

    def prepare(self, meta: BlobMeta) -> Plan:
        if self._is_first:
            self._is_first = False
            # Only the commit may refuse the change. An earlier step may free a key that is taken
            # now, and a transaction whose reads are out of date must run again and not fail.
            with suppress(InputError, ConflictError, ExpiredError):
                return self._plan_for(self._version.at(self._version.handle.last_seen()))
            return _unprepared
        return self._plan_for(self._version.at(meta))

    def _plan_for(self, version: TableVersion) -> Plan:
        is_committed = version.tally is version.at(version.handle.last_seen()).tally
        prepare = self._prepare or self._begin()
        self._prepare = prepare if is_committed else None
        try:
            apply_to = prepare(version) or (lambda _: None)
        except BeginAgainError as error:
            raise ConflictError(f"a load of {version.name!r} lost a race: {error}") from None

        def plan(meta: BlobMeta) -> list[Command]:
            met = version.at(meta)
            # Prevents this: 1. Keys are checked against an earlier step's rows, by their ids.
            # 2. Another writer takes those ids first. 3. Its rows count as checked.
            if not (is_committed or _is_same(met, version)):
                raise StaleError
            try:
                self.edit = apply_to(met if is_committed else version)
            except BeginAgainError:
                raise StaleError from None
            return [] if self.edit is None else commands_of(met, self.edit)

        return plan


def _unprepared(_: BlobMeta) -> list[Command]:
    raise StaleError


def _is_same(one: TableVersion, other: TableVersion) -> bool:
    """Say whether two states have the same table, though their inline parts have other names."""

    def facts(version: TableVersion) -> tuple[object, ...]:
        parts = [[part.inline or part.key for part in version.parts(role)] for role in _COMPARED]
        return version.tally, version.manifest, parts

    return facts(one) == facts(other)
