"""`Table`: the public face of one table. Its queries are in `queries`."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, Literal, overload

import pyarrow as pa

from index.api.queries import Queries
from index.errors import InputError, QueryError
from index.filters import quote_name
from index.format.history import Commit, read_history
from index.format.lazy import LazyModule
from index.format.version import TableVersion
from index.query.live import Params, Question
from index.query.sizes import IndexInfo, describe_indexes, names_with
from persist import ExpiredError, Transaction
from persist.bulk import Version, whole_number

if TYPE_CHECKING:
    from index.api.writer import Writer
    from index.upkeep import backfill, due
    from index.write import alter as altering
    from index.write import load as loading
    from index.write import restore as restoring
    from index.write import update as updating
    from index.write.commit import Outcome
else:
    backfill, due = LazyModule("index.upkeep.backfill"), LazyModule("index.upkeep.due")
    altering = LazyModule("index.write.alter")
    loading = LazyModule("index.write.load")
    restoring = LazyModule("index.write.restore")
    updating = LazyModule("index.write.update")

Progress = Callable[[float], None] | None

_FEW_ROWS = 10_000


class Table(Queries):
    """Rows with rising ids, and questions about them. Get one from a `Database`.

    Wherever a query names a column, it also takes a path such as `actor.name`, or `_id` for the
    row's id. Every change is one commit, which lands whole or not at all.

    Common arguments:
        where: A SQL condition. In a query, None matches every row.
        params: The value for each `:name` in the condition.
        timeout: The most seconds that a query may take. By default there is no limit.

    Raises:
        QueryError: A filter, a column or another argument of a query is not valid.
        ScanCancelledError: A query's timeout ran out.
        NotFoundError: The table has been dropped.
        RejectedError: A change was asked of a handle that is read-only or closed.
        CommitUnknownError: A change may or may not have been committed.
    """

    def __repr__(self) -> str:
        return f"Table({self.name!r}, version={self._live.latest.meta.seqno})"

    @property
    def name(self) -> str:
        """The table's name, as this handle last saw it."""
        return self._live.latest.name

    @property
    def version(self) -> int:
        """The version that a query would read now."""
        return self._live.current().meta.seqno

    @property
    def key(self) -> str | None:
        """The column that is unique, if there is one."""
        return self._live.current().manifest.key_name

    @property
    def indexed(self) -> list[str]:
        """The columns and paths that are indexed."""
        return names_with(self._live.current().manifest, searched=False)

    @property
    def searched(self) -> list[str]:
        """The columns and paths for which a search index was asked for by name."""
        return names_with(self._live.current().manifest, searched=True)

    @property
    def time(self) -> str | None:
        """The path of the events' time, if there is one. The first data that has one decides."""
        path = self._live.current().manifest.time_path
        return None if path is None else quote_name(path)

    def indexes(self) -> list[IndexInfo]:
        """Return each index that the table keeps, with its kind, its size and its coverage."""
        return self._live.run(self._question(None, None, None), describe_indexes)

    def history(self, limit: int | None = 50) -> list[Commit]:
        """Return the table's changes, newest first, as far back as `gc` has left them.

        Args:
            limit: The most commits to return, or None for all.
        """
        limit = None if limit is None else whole_number("limit", limit, 1, None, QueryError)
        question = self._question(None, None, None)
        return self._live.run(question, lambda matcher: read_history(matcher.version, limit))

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
            replace_where: A filter whose matches are deleted in the same commit.
            params: The values of that filter's `:name`s.
            executor: Where to read and index files in parallel.
            progress: Called with the fraction that is done.
            tx: A transaction of the same store. The rows are read now, and land when it commits.

        Returns:
            The version. For a repeated `idempotency_key`, that of the first load. With `tx`, None.

        Raises:
            InputError: The data cannot be read or does not fit the table, or a key is missing or
                taken.
        """
        replaces = None if replace_where is None else self._question(replace_where, params, None)
        load = loading.Load(data, on_conflict, idempotency_key, executor, progress, replaces, tx=tx)
        if tx is None:
            return self._load(load)
        with self._live.handle.step(tx):
            loading.land(self._live.current(), load)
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
        return self._load(loading.Load(data, "replace", idempotency_key, executor, progress))

    def writer(self, max_delay: float = 0.2, *, max_rows: int = 50_000) -> "Writer":
        """Return a writer, which appends single rows from many threads or tasks in shared commits.

        Args:
            max_delay: The most seconds for which a row waits for others to join it. A commit
                begins sooner once rows stop coming, but never before the one under way has ended.
            max_rows: How many rows may wait for the next commit before `add` waits too.

        Raises:
            RejectedError: The table is read-only.
        """
        from index.api.writer import Writer

        return Writer(self._live, max_delay, max_rows)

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

    def create_index(
        self,
        column: str,
        kind: Literal["values", "search"] = "values",
        *,
        progress: Progress = None,
    ) -> int:
        """Index a column or a path, beside any writers. Answers are right all the while.

        It commits as it goes. If it is interrupted, call it again, and it goes on where it stopped.

        Args:
            column: The column or path.
            kind: `values` for comparisons and facets, or `search` for words.
            progress: Called with the fraction that is done.

        Returns:
            The version at which the index is complete.

        Raises:
            InputError: There is no such column, or its type cannot have this kind of index.
        """
        loading.check_progress(progress)
        return self._change(lambda version: backfill.create_index(version, column, kind, progress))

    def drop_index(self, column: str, kind: Literal["values", "search"] = "values") -> int:
        """Drop an index. `compact` and then `gc` free its room.

        Args:
            column: The column or path.
            kind: `values` or `search`, as in `create_index`.

        Returns:
            The new version.

        Raises:
            InputError: There is no such index, or it is that of the table's key.
        """
        return self._change(lambda version: altering.drop_index(version, column, kind))

    def add_column(self, name: str, type: pa.DataType | str) -> int:
        """Add a column, which is null in all the rows so far.

        Args:
            name: The new column's name.
            type: An Arrow type, or a name such as `"int64"`.

        Returns:
            The new version.

        Raises:
            InputError: The name is taken, in any letter case, or the type is unknown.
        """
        return self._change(lambda version: altering.add_column(version, name, type))

    def drop_column(self, name: str) -> int:
        """Drop a column. `compact` and then `gc` erase its values.

        Args:
            name: The column.

        Returns:
            The new version.

        Raises:
            InputError: There is no such column, or it is the table's key.
        """
        return self._change(lambda version: altering.drop_column(version, name))

    def rename_column(self, name: str, new_name: str) -> int:
        """Rename a column. Its values and its indexes stay.

        Args:
            name: The column.
            new_name: A name that no other column has, in any letter case.

        Returns:
            The new version.

        Raises:
            InputError: There is no such column, or the new name is taken.
        """
        return self._change(lambda version: altering.rename_column(version, name, new_name))

    def set_type(self, name: str, type: pa.DataType | str, *, progress: Progress = None) -> int:
        """Change a column's type, if no value would be lost, and build its indexes again.

        Args:
            name: The column.
            type: An Arrow type, or a name such as `"string"`.
            progress: Called with the fraction of the indexes that is built.

        Returns:
            The version at which the indexes are complete.

        Raises:
            InputError: There is no such column or type, or a value would be lost. The message names
                it.
        """
        loading.check_progress(progress)
        return self._change(lambda version: backfill.set_type(version, name, type, progress))

    def set_time(self, path: str) -> int:
        """Say which path holds the events' time.

        Args:
            path: A column or a path of timestamps, of text that spells times, or of numbers that
                count from 1970.

        Returns:
            The new version.

        Raises:
            InputError: There is no such path, or its values cannot be times.
        """
        return self._change(lambda version: altering.set_time(version, path))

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
