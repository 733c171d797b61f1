"""The methods of `Table` that change its columns and indexes."""

from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from index.api.edits import Edits, Progress
from index.format.lazy import LazyModule

if TYPE_CHECKING:
    from index.upkeep import backfill
    from index.write import alter as altering
    from index.write import load as loading
else:
    backfill = LazyModule("index.upkeep.backfill")
    altering = LazyModule("index.write.alter")
    loading = LazyModule("index.write.load")


class Alters(Edits):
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
