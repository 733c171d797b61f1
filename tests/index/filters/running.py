"""Runs filter text over an Arrow table."""

import numpy as np
import pyarrow as pa

from index.columns.batch import RowBatch
from index.filters import compile_filter
from index.format.limits import TableLimits
from index.values.buffers import whole


def compiled(table, where, params=None, now=None):
    return compile_filter(where, params, {field.name: field.type for field in table.schema}, now)


def rows(table, where, params=None, now=None):
    found = compiled(table, where, params, now)
    return np.flatnonzero(batch_of(table).matches(found)).tolist()


def batch_of(table):
    columns = {name: whole(table[name]) for name in table.column_names}
    return RowBatch(columns, np.arange(table.num_rows), TableLimits())


def column(values, type=None):
    return pa.table({"x": pa.array(values, type)})
