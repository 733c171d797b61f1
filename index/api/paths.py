"""Reading a path out of a column that another engine has been handed, as a query here would."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from index.api.base import TableBase
from index.columns.batch import RowBatch
from index.errors import QueryError
from index.filters import Path
from index.filters.names import UnknownNameError, find_path
from index.format.limits import TableLimits
from index.query.kinds import Holds
from index.values.buffers import whole
from index.values.types import is_list


def _holds(tables: Sequence[TableBase], path: Path) -> list[Holds]:
    questions = ((table._live, table._question(None, None, None)) for table in tables)
    return [live.run(question, lambda m: Holds(m, path, "select")) for live, question in questions]


def is_mixed(table: TableBase, names: Sequence[str]) -> bool:
    """Say whether the steps of a name spell a path that has numbers among other values."""
    try:
        path = find_path(names, table._live.latest.manifest.query_types)
        return bool(path.view) and _holds([table], path)[0].is_mixed
    except (QueryError, UnknownNameError):
        return False


def typed(tables: Sequence[TableBase], path: Path, as_numbers: bool = False) -> Path:
    """Return a path with a type that takes all its values in some tables.

    With `as_numbers`, a path that has numbers gives only those, as it does to a sum.

    Raises:
        QueryError: The path leads to values that have no order, such as structs.
    """
    holds = _holds(tables, path)
    views = [each.numbers for each in holds if as_numbers and each.numbers is not None]
    views = views or [each.values for each in holds if not each.is_empty] or [holds[0].values]
    if all(view == views[0] for view in views):
        return views[0]
    is_several = any(is_list(view.type) for view in views)
    return replace(path, view="text", type=pa.list_(pa.string()) if is_several else pa.string())


def values_at(path: Path, column: pa.ChunkedArray) -> pa.Array:
    """Return the value of a path from `typed` in each row of its column."""
    return RowBatch({path.column: whole(column)}, np.arange(len(column)), TableLimits()).values(
        path
    )
