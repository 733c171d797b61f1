"""The methods of `Table` that add, change and delete rows."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, Literal, overload

import pyarrow as pa

from index.api.base import TableBase
from index.errors import InputError, QueryError
from index.format.lazy import LazyModule
from index.format.version import TableVersion
from index.query.live import Params, Question
from persist import ExpiredError, Transaction
from persist.bulk import Version

if TYPE_CHECKING:
    from index.api.writer import Writer
    from index.upkeep import due
    from index.write import load as loading
    from index.write import restore as restoring
    from index.write import update as updating
    from index.write.commit import Outcome
else:
    due = LazyModule("index.upkeep.due")
    loading = LazyModule("index.write.load")
    restoring = LazyModule("index.write.restore")
    updating = LazyModule("index.write.update")

Progress = Callable[[float], None] | None

_FEW_ROWS = 10_000


class Edits(TableBase):
    @overload
    def append(
        self,
        data: object,
        idempotency_key: str | None = None,
        *,
        on_conflict: Literal["error", "ignore", "replace"] = "error",
        replace_where: str | None = None,
        params: Params = None,
        executor: Executor | None = None,
        progress: Progress = None,
        tx: None = None,
    ) -> int: ...

    @overload
    def append(
        self,
        data: object,
        idempotency_key: str | None = None,
        *,
        on_conflict: Literal["error", "ignore", "replace"] = "error",
        replace_where: str | None = None,
        params: Params = None,
        executor: Executor | None = None,
        progress: Progress = None,
        tx: Transaction,
    ) -> None: ...

    def append(
        self,
        data: object,
        idempotency_key: str | None = None,
        *,
        on_conflict: Literal["error", "ignore", "replace"] = "error",
        replace_where: str | None = None,
        params: Params = None,
        executor: Executor | None = None,
        progress: Progress = None,
        tx: Transaction | None = None,
    ) -> int | None:
        """Add rows.

        Args:
            data: Files, rows, or a data frame.
            idempotency_key: A load with a key that the table has seen does nothing.
            on_conflict: What to do with a row whose key is taken: refuse the whole load, `ignore`
                the row, or `replace` the stored one, as `upsert` does.
            replace_where: A filter whose matches are deleted in the same commit. It must match the
                new rows too.
            params: The values of that filter's `:name`s.
            executor: Where to read and index files in parallel.
            progress: Called with the fraction that is done.
            tx: A transaction of the same store. The rows are read now, and land when it commits.

        Returns:
            The version. For a repeated `idempotency_key`, that of the first load. With `tx`, None.

        Raises:
            InputError: The data cannot be read or does not fit the table, or a key is missing or
                taken. With `Files(new_only=True)`, the files that it does not name have landed.
        """
        replaces = None if replace_where is None else self._question(replace_where, params, None)
        load = loading.Load(
            data, due.after, on_conflict, idempotency_key, executor, progress, replaces, tx=tx
        )
        if tx is None:
            return self._load(load)
        with self._live.handle.step(tx):
            loading.load(self._live.current(), load)
        return None

    def upsert(
        self,
        data: object,
        idempotency_key: str | None = None,
        *,
        executor: Executor | None = None,
        progress: Progress = None,
    ) -> int:
        """Add rows, and delete those that had the same keys. Of repeats in `data`, the last stays.

        Args:
            data: Files, rows, or a data frame.
            idempotency_key: A load with a key that the table has seen does nothing.
            executor: Where to read and index files in parallel.
            progress: Called with the fraction that is done.

        Returns:
            The version. For a repeated `idempotency_key`, that of the first load.

        Raises:
            InputError: The table has no key, or the data cannot be read or does not fit.
        """
        return self._load(
            loading.Load(data, due.after, "replace", idempotency_key, executor, progress)
        )

    def writer(
        self,
        max_delay: float = 0.2,
        *,
        max_rows: int = 50_000,
        on_conflict: Literal["error", "ignore", "replace"] = "error",
    ) -> "Writer":
        """Return a writer, which appends single rows from many threads or tasks in shared commits.

        Args:
            max_delay: The most seconds for which a row waits for others to join it. A commit
                begins sooner once rows stop coming, but never before the one under way has ended.
            max_rows: How many rows may wait for the next commit before `add` waits too.
            on_conflict: What to do with a row whose key is taken: fail its future with
                `DuplicateKeyError`, `ignore` the row, or `replace` the stored one.

        Raises:
            InputError: `on_conflict` is given for a table with no key.
            RejectedError: The table is read-only.
        """
        from index.api.writer import Writer

        return Writer(self._live, max_delay, max_rows, on_conflict=on_conflict)

    def delete(self, where: str, params: Params = None) -> int:
        """Delete the rows that match at the moment of the commit.

        Args:
            where: The filter. `"TRUE"` deletes every row.
            params: The values of the filter's `:name`s.

        Returns:
            The new version, or the present one if no row matches.

        Raises:
            QueryError: The filter is missing or not valid.
        """
        question = self._changing("delete", where, params)
        return self._change(lambda version: updating.delete(version, question))

    def update(self, where: str, values: Mapping[str, Any], params: Params = None) -> int:
        """Set some columns of the matching rows. As in an upsert, those rows get new ids.

        Args:
            where: The filter. `"TRUE"` updates all.
            values: Each column's new value. Text is read as the column's type, and a number may
                widen its column, as in a load.
            params: The values of the filter's `:name`s.

        Returns:
            The new version, or the present one if no row matches.

        Raises:
            QueryError: The filter is missing or not valid.
            InputError: A column is unknown, a value does not fit, or a key would be repeated.
        """
        question = self._changing("update", where, params)
        return self._change(lambda version: due.then(updating.update(version, question, values)))

    def restore(self, version: Version) -> int:
        """Bring back the rows, ids, schema and indexes of an earlier version, as one new commit.

        The table forgets the idempotency keys and the files of the loads that this undoes.

        Args:
            version: A pin, a seqno or a datetime.

        Returns:
            The new version.

        Raises:
            NotFoundError: There is no such version, or the table did not exist then.
            ExpiredError: `gc` has passed it.
        """
        self._live.handle.check_writable()
        target = self._live.handle.at(version).current()
        return self._change(lambda present: restoring.restore(present, target))

    def _changing(self, verb: str, where: str | None, params: Params) -> Question:
        """Return the question for a delete or an update, which must have a filter."""
        self._live.handle.check_writable()
        if where is None:
            raise QueryError(f"{verb} needs a filter. To {verb} every row, give TRUE")
        return self._question(where, params, None)

    def _change(self, change: Callable[[TableVersion], "Outcome"], guessed: bool = False) -> int:
        self._live.handle.check_writable()
        outcome = change(self._live.last_seen() if guessed else self._live.current())
        self._live.saw(outcome.version)
        return outcome.seqno

    def _load(self, load: "loading.Load") -> int:
        handle = self._live.handle
        handle.check_writable()
        if _is_few_rows(load.data):
            # Save a poll by loading on the version last seen, since the commit checks it anyway. If
            # that fails and the version was stale, the error may be stale too, so load again.
            seen = handle.last_seen()
            try:
                return self._change(lambda version: loading.load(version, load, True), True)
            except (InputError, QueryError, ExpiredError):
                if handle.current() is seen:
                    raise
        return self._change(lambda version: loading.load(version, load))


def _is_few_rows(data: Any) -> bool:
    """Say whether data is in memory and small, so that reading it twice is safe and cheap."""
    dicts = isinstance(data, list) and bool(data) and isinstance(data[0], Mapping)
    return (dicts or isinstance(data, pa.Table | pa.RecordBatch)) and len(data) <= _FEW_ROWS
