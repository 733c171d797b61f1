"""Finding the time of a table's events in its first rows."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from index.columns.leaves import KEY, steps_of
from index.columns.splitting import Splitter
from index.format.event_time import is_telling, likeliest_time
from index.format.limits import TableLimits
from index.format.manifest import Field
from index.values import is_number, is_text
from index.values.buffers import whole
from index.values.readings import as_times
from index.values.times import TIME_TYPE, read_time
from index.values.types import is_moment

_SAMPLE_ROWS = 64


def time_among(
    fields: Sequence[Field], rows: pa.Table, limits: TableLimits
) -> tuple[bytes, tuple[str, ...]] | None:
    """Return the id of a field and the steps below it, if some path looks like their time."""
    ids = {field.name: field.id for field in fields}
    found = likeliest_time(_times(fields, rows[:_SAMPLE_ROWS], limits))
    return None if found is None else (ids[found[0]], found[1])


def _times(
    fields: Sequence[Field], sample: pa.Table, limits: TableLimits
) -> Iterator[tuple[str, tuple[str, ...], pa.DataType]]:
    rows = np.arange(len(sample), dtype=np.uint32)
    for field, column in zip(fields, sample.columns, strict=True):
        if is_moment(field.type):
            yield field.name, (), field.type
        elif not is_number(field.type) or is_telling(field.name):
            for place, own, values in Splitter(limits).add(whole(column), rows).leaves():
                # A time that few events have is that of something else.
                if 2 * len(own) > len(rows) and all(step[0] == KEY for step in place):
                    steps = steps_of(place) or ()
                    if (kind := _time_type(values, (field.name, *steps)[-1])) is not None:
                        yield field.name, steps, kind


def _time_type(values: pa.Array, name: str) -> pa.DataType | None:
    if is_moment(values.type):
        return values.type
    first = values[0].as_py() if is_text(values.type) else ""
    is_likely = is_telling(name) or (":" in first and read_time(first) is not None)
    if not is_likely or 2 * as_times(values).null_count >= len(values):
        return None
    return pa.date32() if ":" not in first and read_time(first) else TIME_TYPE
