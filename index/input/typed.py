"""Applies the options to data that comes with types: Parquet, Arrow, data frames, Python values."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.errors import InputError
from index.input.inference.candidates import WantedType, readings_for, target_of
from index.input.inference.reading import Rank, takes_text, without_nulls
from index.input.options import Settings
from index.input.text.cells import Style
from index.values import LOOSE, canonical, convert, is_json, is_number, is_text, show_type
from index.values.buffers import raw_values, valid
from index.values.drift import MAX_DEPTH, is_too_deep
from index.values.types import elements, is_list

_STYLE = Style()


def adjusted(batch: pa.RecordBatch, settings: Settings, place: str) -> Iterator[pa.RecordBatch]:
    """The batch in parts of bounded size, decoded, and flattened and cast as the options say."""
    batch = _without_row_labels(batch)
    for field in batch.schema:
        if field.type.num_fields and is_too_deep(field.type):
            raise InputError(
                f"{place}column {field.name!r} nests more than {MAX_DEPTH} levels deep"
            )
    for part in _bounded(batch, settings.limits.batch_bytes):
        part = _decoded(part, place)
        yield (
            _with_options(part, settings, place) if settings.flatten or settings.has_types else part
        )


def _decoded(batch: pa.RecordBatch, place: str) -> pa.RecordBatch:
    """The batch in the types that are stored, so that its size is what it will take in a table."""
    for at, field in enumerate(batch.schema):
        if (kind := canonical(field.type)) != field.type:
            try:
                batch = batch.set_column(at, field.with_type(kind), convert(batch.column(at), kind))
            except InputError as error:
                raise InputError(f"{place}column {field.name!r}: {error}") from None
    return batch


def _with_options(batch: pa.RecordBatch, settings: Settings, place: str) -> pa.RecordBatch:
    fields, columns = [], []
    for field, array in zip(batch.schema, batch.columns, strict=True):
        for name, leaf in _leaves(field.name, array, field.name.casefold() in settings.flatten):
            columns.append(values := _as_named(name, leaf, settings, place))
            fields.append(field if values is array else pa.field(name, values.type))
    return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields))


def _without_row_labels(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Drop an index that pandas wrote, if it has no name and only numbers the rows."""
    if not batch.schema.metadata or b"pandas" not in batch.schema.metadata:
        return batch
    labels = [
        field.name
        for field in batch.schema
        if re.fullmatch(r"__index_level_\d+__", field.name) and pa.types.is_integer(field.type)
    ]
    return batch.drop_columns(labels).replace_schema_metadata()


def _bounded(batch: pa.RecordBatch, limit: int) -> Iterator[pa.RecordBatch]:
    size = sum(map(_decoded_size, batch.columns)) if len(batch) > 1 else 0
    if size <= limit:
        yield batch
        return
    rows = max(1, len(batch) * limit // size * 9 // 10)
    for start in range(0, len(batch), rows):
        yield from _bounded(batch.slice(start, rows), limit)


def _decoded_size(array: pa.Array) -> int:
    """About how many bytes an array takes once no value is shared between its rows."""
    kind = array.type
    if pa.types.is_dictionary(kind) and takes_text(canonical(kind)):
        indices = array.indices.drop_null()
        codes = raw_values(indices, f"u{indices.type.byte_width}")
        return int(_lengths(array.dictionary)[codes].sum()) + 4 * len(array)
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return int(_lengths(array).sum()) + 4 * len(array)
    if pa.types.is_struct(kind):
        return sum(_decoded_size(array.field(i)) for i in range(kind.num_fields))
    if pa.types.is_map(kind):
        return _decoded_size(array.view(pa.list_(kind.field(0))))
    if is_list(kind):
        return _decoded_size(elements(array)) + 4 * len(array)
    return 8 * len(array) if pa.types.is_union(kind) else int(array.nbytes)


def _lengths(texts: pa.Array) -> np.ndarray:
    if pa.types.is_string_view(texts.type) or pa.types.is_binary_view(texts.type):
        lengths = raw_values(texts, "i4", 4)[::4]  # Each view starts with its length.
    else:
        counts = pc.binary_length(texts)
        lengths = raw_values(counts, f"i{counts.type.byte_width}")
    return np.where(valid(texts), lengths, 0).astype(np.int64)


def _leaves(name: str, array: pa.Array, flatten: bool) -> Iterator[tuple[str, pa.Array]]:
    if flatten and pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from _leaves(f"{name}.{field.name}", child, flatten)
    else:
        yield name, array


def _as_named(name: str, array: pa.Array, settings: Settings, place: str) -> pa.Array:
    """Cast to a named type. Values that a remembered type cannot take stay as they are."""
    given = settings.given_types.get(name) or settings.given_times.get(name)
    if not (given or settings.earlier_types.get(name) or settings.earlier_times.get(name)):
        return array
    target = target_of(name, _STYLE, settings)
    if target.type in (None, LOOSE, array.type):
        return array
    try:
        return _cast(name, array, target, settings)
    except MemoryError:
        raise
    except (InputError, pa.ArrowException) as error:
        if not given and target.stored:
            return array
        raise InputError(
            f"{place}column {name!r} cannot take --type {show_type(target.type)}: {error!s:.200}"
        ) from None


def _cast(name: str, array: pa.Array, target: WantedType, settings: Settings) -> pa.Array:
    kind = target.type
    assert kind is not None
    if is_number(array.type) and target.epoch and pa.types.is_timestamp(kind):
        return _parsed(name, array.cast(pa.string()), target, settings, numbers=True)
    if is_text(array.type) and not takes_text(kind):
        return _parsed(name, array, target, settings, numbers=False)
    nested = pa.types.is_nested(array.type) or is_json(kind)
    # Arrow's cast would cut the time off a timestamp, or drop a field, without a word.
    exact = nested or (pa.types.is_temporal(array.type) and pa.types.is_temporal(kind))
    if exact and not pa.types.is_time(kind) and not (is_list(kind) and is_list(array.type)):
        return convert(array, kind)
    return array.cast(kind)


def _parsed(
    name: str, texts: pa.Array, target: WantedType, settings: Settings, numbers: bool
) -> pa.Array:
    values = without_nulls(texts, settings.nulls, text=False)
    remembered, worst = settings.earlier.date_order, 0
    results: list[tuple[object, pa.Array]] = []
    readings = readings_for(name, target, _STYLE, settings)
    for reading in sorted(readings, key=lambda r: (r.rank, r.convention != remembered)):
        if numbers and reading.rank != Rank.LAST_RESORT:
            continue
        if results and (reading.rank, reading.type) != results[0][0]:
            continue
        respelled = reading.respell(values)
        if (at := reading.first_misfit(respelled)) is not None:
            worst = max(worst, at)
        elif reading.convention in (remembered, "."):
            return reading.parse(respelled)
        else:
            results.append(((reading.rank, reading.type), reading.parse(respelled)))
    if not results:
        raise InputError(f"it holds {texts[worst].as_py()[:80]!r}")
    if not results[0][1].equals(results[-1][1]):
        raise InputError("its dates may have the day or the month first. Give --date-order")
    return results[0][1]
