"""Turns the fields of objects into columns of their own."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from index.errors import InputError
from index.input.objects.transposing import Present, transpose
from index.values.drift import MAX_FIELDS

Place = Callable[[int], str]  # Says where in the input a row is.


def flattened(
    columns: dict[str, Present], names: Collection[str], place: Place, opened: Callable[[Any], Any]
) -> dict[str, Present]:
    """Replace each named column by its fields.

    `names` are case-folded. `opened` gives a value with its objects as dicts.
    """
    if not names:
        return columns
    flat: dict[str, Present] = {}
    for column, values in columns.items():
        leaves = [(column, values)]
        if column.casefold() in names:
            try:
                objects = Present(list(map(opened, values.values)), values.rows)
                leaves = list(_leaves(column, objects, place))
            except RecursionError:
                raise InputError(f"{place(0)} or later: {column!r} nests too deeply") from None
        for name, leaf in leaves:
            flat[name] = _merged(name, flat[name], leaf, place) if name in flat else leaf
    return flat


def _leaves(name: str, column: Present, place: Place) -> Iterator[tuple[str, Present]]:
    kinds = set(map(type, column.values))
    if dict not in kinds:
        yield name, column
        return
    if kinds - {dict, type(None)}:
        yield name, column.select([type(value) is not dict for value in column.values])
    objects = column.select([type(value) is dict for value in column.values])
    fields = transpose(objects.values)
    if len(fields) > MAX_FIELDS:
        raise InputError(
            f"{place(0)} and later: the objects of {name!r} have more than {MAX_FIELDS} different "
            "keys, which is too many columns for --flatten"
        )
    for key, inner in fields.items():
        if objects.rows is not None:
            inner = Present(inner.values, objects.rows[inner.positions()])
        yield from _leaves(f"{name}.{key}", inner, place)


def _merged(name: str, one: Present, other: Present, place: Place) -> Present:
    """One column from two spellings of it, such as a key with a dot and a key in an object."""
    values = dict(zip(one.positions().tolist(), one.values, strict=True))
    for row, value in zip(other.positions().tolist(), other.values, strict=True):
        if values.get(row) is None:
            values[row] = value
        elif value is not None:
            raise InputError(f"{place(row)}: --flatten gives this row two values for {name!r}")
    rows = sorted(values)
    return Present([values[row] for row in rows], np.array(rows))
