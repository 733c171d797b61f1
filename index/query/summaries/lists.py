"""Turning rows that have several values of a path into a row for each."""

import numpy as np
import pyarrow as pa

from index.filters.arrays import list_lengths
from index.query.ranks import ranks_of
from index.values.buffers import from_numpy, valid
from index.values.types import is_list
from persist.bulk import take


def spread(
    rows: int, arrays: list[pa.Array], distinct: int, keep_empty: bool = True
) -> tuple[int, list[pa.Array]]:
    """Return a row for each combination of the values in each row's lists.

    In the first `distinct` arrays, a row has each value only once. A null list gives a null, and so
    does an empty one if `keep_empty`.
    """
    for at in [at for at, array in enumerate(arrays) if is_list(array.type)]:
        lists = arrays[at]
        values, lengths = lists.flatten(), list_lengths(lists)
        owners, places = np.repeat(np.arange(rows), lengths), np.arange(len(values))
        if at < distinct and len(values):
            numbers = ranks_of(values, ordered=False).numbers
            order = np.lexsort([numbers, owners])
            differs = (np.diff(owners[order]) != 0) | (np.diff(numbers[order]) != 0)
            places = order[np.r_[True, differs]]
        empty = np.flatnonzero(lengths == 0 if keep_empty else ~valid(lists))
        owners, picks = np.r_[owners[places], empty], np.r_[places, np.zeros_like(empty)]
        values = values.take(from_numpy(picks, pa.int64(), np.arange(len(picks)) < len(places)))
        arrays = [values if n == at else take(array, owners) for n, array in enumerate(arrays)]
        rows = len(owners)
    return rows, arrays
