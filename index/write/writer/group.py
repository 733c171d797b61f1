"""Committing one batch of a writer's rows, and telling each row what became of it."""

import logging
import os
import time
from collections.abc import Callable

from index.errors import DuplicateKeyError, InputError
from index.format.history import records
from index.format.version import TableVersion
from index.query.live import LiveTable
from index.write import load as loading
from index.write.commit import Edit, Outcome, commit_edit
from index.write.staging import OnConflict
from index.write.writer import rejects
from index.write.writer.pending import Pending, fail
from persist import CommitUnknownError, ExpiredError, PersistError, StorageError

_PAUSES = (0.0, 0.1, 0.5)  # Seconds before each attempt. On S3, an attempt has retries of its own.

_log = logging.getLogger("index")


class CommitGroup:
    """Rows that are committed together. `landed` is called after their futures have resolved."""

    def __init__(
        self,
        live: LiveTable,
        rows: list[Pending],
        on_conflict: OnConflict,
        landed: Callable[[Outcome], None],
    ) -> None:
        self._on_conflict = on_conflict
        self._live, self._rows, self._landed = live, rows, landed

    def write(self) -> None:
        """Give every row's future its outcome."""
        try:
            runs = [] if self._commit_if_all_are_good() else [self._rows]
            while runs:
                runs += reversed(self._commit_good_rows(runs.pop()))
        except BaseException as error:  # No caller may be left waiting, whatever went wrong.
            fail(self._rows, error)
        # Some callers never look at their futures, and must still hear of rows that failed.
        if failed := [each for each in self._rows if each.future.exception()]:
            message = "%d of %d rows for %r failed. The first error: %s"
            _log.warning(
                message,
                len(failed),
                len(self._rows),
                self._live.latest.name,
                _without_values(failed[0]),
            )

    def _commit_if_all_are_good(self) -> bool:
        if len(rejects.alike(self._rows)) > 1:
            return False
        try:
            self._commit(self._rows, [each.row for each in self._rows])
        except InputError:
            return False
        return True

    def _commit_good_rows(self, rows: list[Pending]) -> list[list[Pending]]:
        """Fail the bad rows and commit the rest, or else return the runs to try in their place."""
        version = self._live.current()
        fitting = rejects.fit(version, rows)
        try:
            is_strict = self._on_conflict == "error"
            taken, repeats = rejects.clashes(version, fitting) if is_strict else ([], [])
            if fitting.rows and not (taken or repeats):
                self._commit(fitting.rows, fitting.batches)
        except ExpiredError:
            if self._live.current().meta.floor <= version.meta.seqno:
                raise
            return [rows]
        except InputError as error:
            # Some faults show only in the commit: another writer has just taken a key, or a row
            # would widen a column to a type that a stored value does not fit.
            if len(rows) > 1:
                return rejects.halves(rows)
            fail(rows, error)
            return []
        for each, refusal in taken if taken or repeats else fitting.refused:
            fail([each], refusal)
        # A repeat waits for the first row with its key, since that one may yet fail.
        later = {each.future for each in repeats}
        rest = [each for each in rows if not (each.future.done() or each.future in later)]
        return [run for run in (rest, repeats) if run]

    def _commit(self, rows: list[Pending], data: object) -> None:
        outcome = self._land(data)
        self._live.saw(outcome.version)
        for each in rows:
            each.future.set_result(outcome.seqno)
        self._landed(outcome)

    def _land(self, data: object) -> Outcome:
        """Commit data at most once, trying again only when it is certainly absent."""
        label = f"writer batch {os.urandom(8).hex()}"
        failure: PersistError | None = None
        for pause in _PAUSES:
            time.sleep(pause)
            before = self._live.latest.meta.seqno
            try:
                version = self._live.current() if failure else self._live.last_seen()
                # Its upkeep runs later, on another thread.
                load = loading.Load(data, lambda own, _: own, self._on_conflict, detail=label)
                return loading.load(version, load, guessed=True)
            except CommitUnknownError as doubt:
                if (found := self._find_out(label, before, doubt)) is not None:
                    return found
                failure = StorageError(f"the rows were not committed: {doubt.__cause__ or doubt}")
            except (StorageError, ExpiredError) as error:
                failure = error
        assert failure is not None
        raise failure

    def _find_out(self, label: str, before: int, doubt: CommitUnknownError) -> Outcome | None:
        """Return the commit that was in doubt, or None if it has not landed and never will.

        Its record in the table's history has the label. Unlike an idempotency key, that costs no
        further write, and goes when `gc` and `compact` shorten the history.
        """
        for pause in _PAUSES:
            time.sleep(pause)
            try:
                # Prevents this race: 1. A PUT times out. 2. The history shows no such batch, so it
                # is sent again. 3. The PUT arrives after all. An empty commit takes its slot first.
                version = commit_edit(self._live.last_seen(), _no_change).version
                return _in_history(version, label, before, doubt)
            except PersistError as error:
                _log.info("finding out whether %s has landed failed: %s", label, error)
        raise doubt


def _without_values(failed: Pending) -> str:
    """Describe a failure with no value of the row, since logs outlive the erasure of rows."""
    error = failed.future.exception()
    if isinstance(error, DuplicateKeyError):
        return "the table has the key already"
    if not isinstance(error, InputError):
        return str(error)
    named = [f"its column {name!r}" for name in failed.row if repr(name) in str(error)]
    return f"the table cannot take {named[0] if named else 'the row'}. Its future says why"


def _no_change(met: TableVersion) -> Edit:
    return Edit(met.manifest, met.tally)


def _in_history(
    version: TableVersion, label: str, before: int, doubt: CommitUnknownError
) -> Outcome | None:
    for _, seqno, record in records(version, reverse=True):
        if record.detail == label:
            return Outcome(version, seqno, None)
        if seqno <= before:
            return None
    if version.meta.floor > before + 1:  # Its record may have been there, and been dropped.
        raise doubt
    return None
