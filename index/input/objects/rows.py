"""Reads Python values: rows, and dicts of columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from index.errors import InputError
from index.input.columns import ByName, check_width, no_rows
from index.input.objects.building import as_json, as_text, build
from index.input.objects.flattening import flattened
from index.input.objects.plain import PLAIN, fields_of, plain
from index.input.objects.shapes import NoTypeError, Shape
from index.input.objects.transposing import Present, dense_runs, transpose
from index.input.options import Settings
from index.input.time_zones import has_other_zoning, with_other_zoning
from index.values import LOOSE, convert, is_json, is_number, is_text, show_type
from index.values.drift import MAX_DEPTH
from index.values.parsing.checks import MisfitError, require
from index.values.parsing.times import exact_iso, parse_exact_moment
from index.values.times import read_times
from index.values.types import is_moment

# A struct takes room for every field in every row, so a larger one than this goes as JSON.
_MOST_STRUCT_CELLS = 8 << 20


def read_rows(rows: Iterable[Any], settings: Settings) -> Iterator[pa.RecordBatch]:
    remaining, done, seen = iter(rows), 0, ByName[pa.DataType]({})
    # A list gets its types at once. Each run of a stream starts from the earlier runs' types.
    length = None if isinstance(rows, Sequence) else settings.limits.batch_rows
    while run := list(islice(remaining, length)):
        if set(map(type, run)) != {dict}:
            run = [_as_dict(row, number) for number, row in enumerate(run, done)]
        columns = transpose(run)
        if not columns:
            raise InputError(f"the dicts from row {done} on are empty: a row needs a column")
        types: dict[str, pa.DataType] = {}
        for batch in _batches(columns, range(done, done + len(run)), settings, seen):
            types |= zip(batch.schema.names, batch.schema.types, strict=True)
            yield batch
        seen = ByName(seen.entries | types) if length else seen
        done += len(run)


def _as_dict(row: Any, number: int) -> dict[Any, Any]:
    if (fields := fields_of(row)) is None:
        raise InputError(
            f"row {number} is not a dict, a dataclass, a msgspec struct or a pydantic model: "
            f"{row!r:.80}"
        )
    return fields


def read_columns(columns: Mapping[Any, Any], settings: Settings) -> Iterator[pa.RecordBatch]:
    _check_names(columns, settings)
    given = {name: _values(name, values) for name, values in columns.items()}
    lengths = {len(values): name for name, values in given.items()}
    if len(lengths) > 1:
        shown = ", ".join(f"{name!r} has {n}" for n, name in islice(lengths.items(), 5))
        raise InputError(f"the columns differ in length: {shown}")
    arrays: list[tuple[str, Any]] = []
    for name, values in given.items():
        if not isinstance(values, list):
            arrays.append((name, values))
            continue
        for leaf, column in _flat({name: Present(values)}, 0, settings).items():
            arrays.append((leaf, column.spread(_array(leaf, column.values, settings), len(values))))
    if arrays:
        table = pa.Table.from_arrays([a for _, a in arrays], names=[name for name, _ in arrays])
        yield from table.to_batches() if len(table) else [no_rows(table.schema)]


def _check_names(columns: Mapping[Any, Any], settings: Settings) -> None:
    check_width(columns, settings.limits.columns, "the data")
    for name in columns:
        if not isinstance(name, str):
            raise InputError(f"column names must be text, not {name!r:.80}")


def _values(name: str, values: Any) -> list[Any] | pa.Array | pa.ChunkedArray:
    """A column that comes with a type of its own keeps it. Any other becomes a list."""
    if isinstance(values, list | pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(
            f"column {name!r} must be a list of values, not {values!r:.80}. "
            "To give one row, put its dict in a list"
        )
    try:
        if hasattr(values, "__arrow_c_stream__"):
            return pa.chunked_array(values)
        if hasattr(values, "__arrow_c_array__") or (
            isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype != object
        ):
            return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise _no_type(name, error) from error
    return list(values)


def _flat(columns: dict[str, Present], first: int, settings: Settings) -> dict[str, Present]:
    return flattened(columns, settings.flatten, lambda row: f"row {first + row}", plain)


def _batches(
    columns: dict[str, Present], rows: range, settings: Settings, seen: ByName[pa.DataType]
) -> Iterator[pa.RecordBatch]:
    _check_names(columns, settings)
    columns = _flat(columns, rows.start, settings)
    if not columns:  # Every row holds only an empty object that is flattened.
        columns = {next(iter(settings.known.entries), "column_1"): Present([None] * len(rows))}
    # Each column gets one type from all its values, and is then split among the runs.
    arrays = {name: _array(name, c.values, settings, seen) for name, c in columns.items()}
    taken = dict.fromkeys(columns, 0)
    for run, present in dense_runs(columns, 0, len(rows)):
        parts = []
        for name, column in present.items():
            parts.append(
                column.spread(arrays[name].slice(taken[name], len(column.values)), len(run))
            )
            taken[name] += len(column.values)
        yield pa.RecordBatch.from_arrays(parts, names=list(present))


def _array(
    name: str, values: list[Any], settings: Settings, seen: ByName[pa.DataType] | None = None
) -> pa.Array:
    wanted = settings.type_of(name)
    if wanted is None and seen is not None:
        wanted = seen.get(name)
    named = settings.is_named(name)
    fixed = wanted is not None and (named or settings.strict)
    try:
        if not PLAIN.issuperset(map(type, values)) or (shape := Shape.of(values, wanted)).foreign:
            values = [plain(value) for value in values]
            shape = Shape.of(values, wanted)
        if wanted == LOOSE and shape.has_json:
            return as_json(values)
        if wanted is not None and shape.kinds - {str} and shape.has_json:
            mixed = (fixed and shape.is_nested) or (named and len(shape.kinds) > 1)
            if is_json(wanted) or (is_text(wanted) and mixed):
                return as_text(values)
            if is_text(wanted) and shape.is_nested:
                return as_json(values)
        kind = shape.column_type(wanted)
        if kind == LOOSE and fixed:
            raise InputError(f"column {name!r}: some values do not fit {show_type(wanted)}")
        sparse = shape.size * len(values) > _MOST_STRUCT_CELLS and shape.size > 64
        if sparse and not fixed and shape.is_native and shape.has_json:
            kind = LOOSE
        array = build(values, kind)
    except MemoryError:
        raise
    except (
        NoTypeError,
        pa.ArrowException,
        MisfitError,
        OverflowError,
        UnicodeError,
        RecursionError,
        TypeError,
    ) as error:
        raise _no_type(name, error) from error
    if isinstance(array, pa.ChunkedArray):  # Arrow gives several chunks for over 2 GiB of text.
        array = array.cast(pa.large_binary() if kind == pa.binary() else pa.large_string())
        return array.combine_chunks()
    return _as_known(array, wanted, fixed)


def _no_type(name: str, error: Exception) -> InputError:
    if isinstance(error, RecursionError):
        return InputError(f"column {name!r} nests more than {MAX_DEPTH} levels deep")
    return InputError(
        f"column {name!r} has no exact type: {error!s:.200}. Convert its values to one type"
    )


def _as_known(array: pa.Array, wanted: pa.DataType | None, fixed: bool) -> pa.Array:
    """Cast to the table's type if every value survives that: 5.0 to 5, ISO text to a time."""
    kind = array.type
    if wanted is None or kind == wanted:
        return array
    try:
        if is_moment(wanted) and pa.types.is_string(kind):
            # Only a named type makes a date of 20140328.
            require(fixed or read_times(array).null_count == array.null_count)
            # Times that differ from the column in having a zone stay so, and thus get a note.
            differs = has_other_zoning(exact_iso(array), wanted)
            return parse_exact_moment(array, with_other_zoning(wanted) if differs else wanted)
        naive = [getattr(one, "tz", None) is None for one in (kind, wanted)]
        alike = is_moment(wanted) and is_moment(kind) and naive[0] == naive[1]
        if alike or (is_number(wanted) and is_number(kind)):
            return convert(array, wanted)
    except (MisfitError, InputError, pa.ArrowInvalid):
        pass  # The values keep their own type, for the table to widen to or refuse.
    return array
