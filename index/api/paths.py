"""Reading a path out of a column that another engine has been handed, as a query here would."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from index.api.base import TableBase
from index.columns.batch import RowBatch
from index.filters import Path
from index.format.limits import TableLimits
from index.query.kinds import Holds
from index.values.buffers import whole
from index.values.types import is_list


def typed(tables: Sequence[TableBase], path: Path) -> Path:
    """Return a path with a type that takes all its values in some tables.

    Raises:
        QueryError: The path leads to values that have no order, such as structs.
    """
    questions = ((table._live, table._question(None, None, None)) for table in tables)
    holds = [live.run(question, lambda m: Holds(m, path, "select")) for live, question in questions]
    views = [each.values for each in holds if not each.is_empty] or [holds[0].values]
    if all(view == views[0] for view in views):
        return views[0]
    is_several = any(is_list(view.type) for view in views)
    return replace(path, view="text", type=pa.list_(pa.string()) if is_several else pa.string())


def values_at(path: Path, column: pa.ChunkedArray) -> pa.Array:
    """Return the value of a path from `typed` in each row of its column."""
    return RowBatch({path.column: whole(column)}, np.arange(len(column)), TableLimits()).values(
        path
    )
