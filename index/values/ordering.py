"""The order of a summary's rows, in which text sorts as what it stands for."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from index.values.buffers import whole
from index.values.readings import as_numbers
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


def _meant(field: pa.Field, values: pa.Array) -> pa.Array | None:
    """Return the numbers or the times by which a column of text sorts, if it has any."""
    if field.metadata == _MIXED:
        return as_numbers(values)
    if not is_text(values.type) or read_times((texts := values.drop_null())[:1]).null_count:
        return None
    times = read_times(values)
    return times if len(times) - times.null_count == len(texts) else None
