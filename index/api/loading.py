"""The methods of `Database` that make tables and load data into them."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from index.api.edits import Progress
from index.api.reports import LoadReport, load_and_report, preview_load
from index.api.table import Table
from index.errors import InputError
from index.format.lazy import LazyModule
from index.format.manifest import Manifest
from index.format.streams import (
    Streams,
    find_table,
)
from index.format.version import NOT_CREATED, TableVersion
from index.query.live import LiveTable, Params, Question
from persist import (
    RejectedError,
)
from persist.bulk import Handle, check_name

if TYPE_CHECKING:
    from index.upkeep import due
    from index.write import commit as loop
    from index.write import load as loading
    from index.write import receipts
else:
    due = LazyModule("index.upkeep.due")
    loading = LazyModule("index.write.load")
    loop = LazyModule("index.write.commit")
    receipts = LazyModule("index.write.receipts")


class Loading:
    _handle: Handle

    def create_table(
        self,
        name: str,
        data: object,
        index: Sequence[str] | None = None,
        key: str | None = None,
        *,
        search: Sequence[str] | None = None,
        time: str | None = None,
        strict: bool = False,
        exist_ok: bool = False,
        on_conflict: Literal["error", "ignore", "replace"] = "error",
        idempotency_key: str | None = None,
        executor: Executor | None = None,
        progress: Progress = None,
    ) -> Table:
        """Make a table from data or an Arrow schema, in one commit.

        Args:
            name: The table's name.
            data: Its first rows, as `Table.append` takes them, or a `pyarrow.Schema`.
            index: The columns and paths to index. By default all columns, each in the way that
                suits its values.
            key: A column whose values must be unique and not null.
            search: With `index`, the columns and paths that get a search index. By default, all.
            time: The path of the events' time. By default, the first data that has one decides.
            strict: Refuse later data that has unknown columns, that would change a type, or that
                has nulls in a field that is not nullable.
            exist_ok: If the table exists, return it as it is, and do not read `data`.
            on_conflict: What to do if `data` has a key twice: refuse it, keep the first row
                (`ignore`), or keep the last (`replace`).
            idempotency_key: As in `Table.append`. A repeat returns the table as it is.
            executor: Where to read and index files in parallel.
            progress: Called with the fraction that is done.

        Returns:
            A live handle on the table.

        Raises:
            RejectedError: The name is taken.
            InputError: The data cannot be stored, or lacks a column that is named here. With
                `exist_ok`, also if the existing table has another key.
        """
        check_name("table", name)
        load = loading.Load(data, due.after, on_conflict, idempotency_key, executor, progress)
        blank = _blank(index, key, search, time, strict)
        if not exist_ok:
            self._handle.check_writable()
        meta = self._handle.current()
        try:
            loop.check_name_is_free(meta, name)  # Before any work is done.
            self._handle.check_writable()
            version = TableVersion(self._handle, Streams(NOT_CREATED, name, {}), meta).under(blank)
            return Table(LiveTable(loading.load(version, load).version))
        except RejectedError:
            if (found := self._version_of(name)) is None:
                raise
            receipt = receipts.receipt_of(idempotency_key)
            if not (exist_ok or (receipt and receipts.receipt_version(found, receipt))):
                raise
        own_key = found.manifest.key_name
        if exist_ok and key is not None and key.lower() != (own_key or "").lower():
            has = "no key" if own_key is None else f"the key {own_key!r}"
            raise InputError(f"the table {name!r} exists already, and has {has}, not {key!r}")
        return Table(LiveTable(found))

    def load(
        self,
        name: str,
        data: object,
        *,
        index: Sequence[str] | None = None,
        key: str | None = None,
        search: Sequence[str] | None = None,
        time: str | None = None,
        on_conflict: Literal["error", "ignore", "replace"] = "error",
        replace_where: str | None = None,
        params: Params = None,
        idempotency_key: str | None = None,
        executor: Executor | None = None,
        progress: Progress = None,
        on_lost_race: Callable[[], object] | None = None,
    ) -> LoadReport:
        """Append to a table, or create it if there is none.

        Args:
            name: The table's name.
            data: Files, rows, or a data frame.
            index: For a new table, the columns and paths to index. By default, all columns.
            key: For a new table, a column that is unique.
            search: For a new table, the columns and paths that get a search index.
            time: For a new table, the path of the events' time.
            on_conflict: What to do with a row whose key is taken, as in `Table.append`.
            replace_where: A filter whose matches are deleted in the same commit. It must match the
                new rows too.
            params: The values of that filter's `:name`s.
            idempotency_key: A load with a key that the table has seen does nothing.
            executor: Where to read and index files in parallel.
            progress: Called with the fraction that is done.
            on_lost_race: Called before appending, if another writer makes the table meanwhile.

        Returns:
            What this call did, whatever other writers did meanwhile.

        Raises:
            RejectedError: Another writer made the table meanwhile, and `data` cannot be read twice.
            InputError: The data cannot be stored. With `Files(new_only=True)`, the files that it
                does not name have landed.
        """
        self._handle.check_writable()
        find = partial(self._version_or_blank, name, _blank(index, key, search, time))
        replaces = None if replace_where is None else Question(self._handle, replace_where, params)
        request = loading.Load(
            data, due.after, on_conflict, idempotency_key, executor, progress, replaces
        )
        return load_and_report(find, request, on_lost_race)

    def preview(self, name: str, data: object, rows: int = 5) -> pa.Table:
        """Read data as a load into a table would, write its notes, and commit nothing.

        Args:
            name: The table, which need not exist.
            data: What `Table.append` takes. All of it is read.
            rows: How many rows to return.

        Returns:
            The first rows, with the types that their columns would have after the load.

        Raises:
            InputError: The data cannot be read, or does not fit the table's columns.
        """
        return preview_load(self._version_or_blank(name, Manifest()), data, rows)

    def _version_of(self, name: str) -> TableVersion | None:
        meta = self._handle.current()
        streams = find_table(meta, name)
        return None if streams is None else TableVersion(self._handle, streams, meta)

    def _version_or_blank(self, name: str, blank: Manifest) -> TableVersion:
        check_name("table", name)
        if (found := self._version_of(name)) is not None:
            return found
        streams = Streams(NOT_CREATED, name, {})
        return TableVersion(self._handle, streams, self._handle.last_seen()).under(blank)


def _blank(
    index: Sequence[str] | None,
    key: str | None,
    search: Sequence[str] | None,
    time: str | None,
    strict: bool = False,
) -> Manifest:
    """Return the manifest of a table that has no columns yet."""
    asked = [*_named("index", index), *_named("search", search)]
    asked += _named("key", None if key is None else [key])
    asked += _named("time", None if time is None else [time])
    return Manifest(auto=index is None, pending=tuple(asked), strict=bool(strict))


def _named(what: str, names: Sequence[str] | None) -> list[tuple[str, str]]:
    """Check the names in the argument `what`, and return them as entries of `Manifest.pending`."""
    if names is not None and not isinstance(names, Iterable):
        raise InputError(f"{what} must be a list of column names, not {names!r}")
    listed = [names] if isinstance(names, str) else list(() if names is None else names)
    for name in listed:
        if not isinstance(name, str):
            raise InputError(f"{what} takes the name of a column, not {name!r}")
    return [(what, name) for name in dict.fromkeys(listed)]
