"""The order of mixed values, in which text sorts as what it stands for."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.values.buffers import binary_array, raw_values, whole
from index.values.keys import encode_keys
from index.values.readings import BIG_INTEGER, as_floats, as_integers, as_numbers, where_valid
from index.values.times import read_times
from index.values.types import is_text

_MIXED = {b"bitstrata": b"mixed"}
"""The metadata of a result's column of text, some of which stands for numbers."""


def in_key_order(groups: pa.Table, are_mixed: Sequence[bool]) -> pa.Table:
    """Put groups in order, given that they are sorted by the bytes of their first few columns."""
    for at, is_mixed in enumerate(are_mixed):
        if is_mixed:
            groups = groups.set_column(at, groups.field(at).with_metadata(_MIXED), groups[at])
    places = range(len(are_mixed))
    is_sorted = all(_meant(groups.field(at), whole(groups[at])) is None for at in places)
    return groups if is_sorted else sorted_by(groups, places)


def sorted_by(table: pa.Table, places: Iterable[int], descending: bool = False) -> pa.Table:
    """Sort as queries do: numbers first and nulls last either way, and NaN as the greatest."""
    keys = []
    for at in places:
        values = whole(table.column(at))
        values = values.storage if isinstance(values, pa.ExtensionArray) else values
        if pa.types.is_floating(values.type):
            values = values.cast(pa.float64())
            keys.append(pc.is_nan(values))
        elif (meant := _meant(table.field(at), values)) is not None:
            keys.append(meant)
        keys.append(values)
    names, way = (
        [f"key{at}" for at in range(len(keys))],
        "descending" if descending else "ascending",
    )
    return table.take(pc.sort_indices(pa.table(keys, names), [(name, way) for name in names]))


def number_keys(values: pa.Array) -> pa.Array:
    """Bytes that sort as numbers do, whether they are floats, integers or text that spells one.

    They are the nearest float, and then the integer, which tells apart those that share a float.
    """
    floats = as_floats(as_numbers(values), pa.float64())
    # The float nearest to 1e38 has 38 digits, so it still fits.
    whole_floats = where_valid(pc.trunc(floats), np.abs(raw_values(floats, "f8")) <= 1e38)
    integers = whole_floats.cast(BIG_INTEGER, safe=False)
    if not pa.types.is_floating(values.type):
        integers = pc.coalesce(as_integers(values).cast(BIG_INTEGER, safe=False), integers)
    nothing = binary_array([b""])[0]
    ties = encode_keys(integers).fill_null(nothing)
    return pc.binary_join_element_wise(encode_keys(floats), ties, nothing)


def _meant(field: pa.Field, values: pa.Array) -> pa.Array | None:
    """Return the numbers or the times by which a column of text sorts, if it has any."""
    if field.metadata == _MIXED:
        return number_keys(values)
    if not is_text(values.type) or read_times((texts := values.drop_null())[:1]).null_count:
        return None
    times = read_times(values)
    return times if len(times) - times.null_count == len(texts) else None
