"""Columns that came as keys, and whose names differ only in letter case.

As at any depth, each row decides what a name means: its exact key, or its only one in any case.
"""

from collections.abc import Callable, Mapping
from functools import partial

import pyarrow as pa

from index.errors import QueryError
from index.filters.conditions import IsNull
from index.filters.names import Columns
from index.filters.paths import whole_column
from index.filters.tokens import MisplacedError
from index.filters.tree import FALSE, Filter, all_of, any_of, other_rows


def in_any_case(
    bind: Callable[[Mapping[str, pa.DataType]], Filter], columns: Mapping[str, pa.DataType]
) -> Filter:
    """Bind one condition. In a row with just one of some twins, it is as if there were no other."""
    if not isinstance(columns, Columns) or not columns.twins:
        return bind(columns)
    plain = Columns(columns, columns.is_null)
    exact, by_row = bind(plain), bind
    for twins in columns.twins:
        if any(_with_only(bind, name, twins, plain) != exact for name in twins):
            by_row = partial(_by_row, by_row, twins)
    return by_row(plain)


def _by_row(bind: Callable[[Columns], Filter], twins: list[str], columns: Columns) -> Filter:
    paths = [whole_column(name, columns[name]) for name in twins]
    exact, holders, found = bind(columns), [], []
    for name in twins:
        if (own := _with_only(bind, name, twins, columns)) != exact:
            holders.append(all_of([IsNull(path, negated=path.column == name) for path in paths]))
            found.append(all_of([holders[-1], own]))
    return any_of([*found, all_of([other_rows(any_of(holders)), exact])])


def _with_only(
    bind: Callable[[Columns], Filter], name: str, twins: list[str], columns: Columns
) -> Filter:
    types = {own: kind for own, kind in columns.items() if own == name or own not in twins}
    try:
        return bind(Columns(types, columns.is_null))
    except (QueryError, MisplacedError):  # The condition does not suit this column's type.
        return FALSE
