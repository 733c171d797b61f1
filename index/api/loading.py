"""The methods of `Database` that make tables and load data into them."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from index.api.edits import Progress
from index.api.table import Table
from index.errors import QueryError
from index.format.lazy import LazyModule
from index.format.manifest import Manifest
from index.query.live import LiveTable, Params, Question
from persist.bulk import Handle, check_name, whole_number

if TYPE_CHECKING:
    from index.upkeep import due
    from index.write import creating
    from index.write import load as loading
    from index.write import preview as previewing
    from index.write.report import LoadReport
else:
    due = LazyModule("index.upkeep.due")
    loading = LazyModule("index.write.load")
    creating = LazyModule("index.write.creating")
    previewing = LazyModule("index.write.preview")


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
        blank = creating.blank_manifest(index, key, search, time, strict)
        return Table(LiveTable(creating.create(self._handle, name, blank, load, exist_ok)))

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
    ) -> "LoadReport":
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
        blank = creating.blank_manifest(index, key, search, time)
        replaces = None if replace_where is None else Question(self._handle, replace_where, params)
        request = loading.Load(
            data, due.after, on_conflict, idempotency_key, executor, progress, replaces
        )
        return creating.load_or_create(self._handle, name, blank, request, on_lost_race)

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
        version = creating.found_or_blank(self._handle, name, Manifest())
        return previewing.preview(version, data, whole_number("rows", rows, 0, None, QueryError))
