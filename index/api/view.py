"""`View`: a table that has only the rows of a filter. `Table.where` makes one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

from index.api.table import Table
from index.query.context import PageMetrics
from index.query.live import Params
from index.query.pages import Page
from persist import RejectedError

# All else is refused, so a method that `Table` gains is closed to views until it is listed here.
_ALLOWED = {
    *("name", "version", "key", "time", "schema", "former_names", "indexed", "searched", "where"),
    *("count", "ids", "take", "page", "scan", "context", "explain", "diff", "follow"),
    *("fields", "facet", "value_counts", "histogram", "aggregate", "compare", "hunt"),
    *("to_dataset", "to_polars", "to_dask"),
}


class View(Table):
    def __repr__(self) -> str:
        return f"{super().__repr__()}.where(...)"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a view cannot be pickled, as it holds the whole table's cache")

    @property
    def indexed(self) -> list[str]:
        """Only whole columns, since a path may be a key that only other rows have."""
        return self._columns_among(super().indexed)

    @property
    def searched(self) -> list[str]:
        """Only whole columns, as for `indexed`."""
        return self._columns_among(super().searched)

    def page(
        self,
        where: str | None = None,
        limit: int = 100,
        descending: bool = True,
        cursor: str | None = None,
        columns: Sequence[str] | None = None,
        budget: int | None = None,
        params: Params = None,
        **options: Any,
    ) -> Page:
        """As `Table.page`, with no budget and no metrics: an index's work depends on all rows."""
        page = super().page(where, limit, descending, cursor, columns, None, params, **options)
        return replace(page, metrics=PageMetrics(0, 0, 0, 0, 0))

    def _columns_among(self, names: list[str]) -> list[str]:
        columns = set(self.schema.names)
        return [name for name in names if name in columns]


def _refusal(name: str) -> object:
    def refuse(self: View, *arguments: object, **options: object) -> NoReturn:
        raise RejectedError(
            f"a view is read-only and knows only its own rows. Call {name} on the table itself"
        )

    return property(refuse) if isinstance(getattr(Table, name), property) else refuse


for _name in dir(Table):
    if not _name.startswith("_") and _name not in _ALLOWED:
        setattr(View, _name, _refusal(_name))
