"""`Table` as the data frames of other libraries."""

from collections.abc import Sequence
from typing import Any

from index.api.rows import RowQueries
from index.format.version import TableVersion
from index.query import requests
from index.query.live import LiveTable, Params


class Frames(RowQueries):
    def to_dataset(self) -> Any:
        """Return the present version as a lazy Arrow dataset, for DuckDB, Polars and pandas.

        It can be read any number of times. Filters and columns are pushed down to the indexes.
        """
        from index.frames import to_dataset

        return to_dataset(self._fixed())

    def to_polars(self) -> Any:
        """Return the present version as a Polars `LazyFrame`. Filters and columns push down."""
        from index.frames import to_polars

        return to_polars(self._fixed())

    def to_dask(
        self, where: str | None = None, columns: Sequence[str] | None = None, params: Params = None
    ) -> Any:
        """Return the matches at one version as a Dask data frame, in partitions of one size.

        Args:
            columns: The columns to return. By default, all.
        """
        from index.query.partitions import to_dask

        matcher = self._question(where, params, None)(self._live.current())
        return to_dask(matcher, requests.shown(matcher, columns))

    def _fixed(self) -> Any:
        version = self._live.current()
        handle = version.handle.fixed_at(version.meta)
        live = LiveTable(TableVersion(handle, version.streams, version.meta, version))
        return type(self)(live, self._scope and self._scope.at(handle.now()))
