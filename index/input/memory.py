"""Reads data that is not in files: Python values, data frames, Arrow streams and datasets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from index.errors import InputError
from index.input.columns import from_keys, no_rows
from index.input.options import Settings


def is_tabular(data: object) -> bool:
    """Whether this is an Arrow stream, or can be made into one."""
    doors = ("__arrow_c_stream__", "collect_batches", "to_reader", "scanner")
    return any(hasattr(type(data), door) for door in doors)


def is_repeatable(data: object) -> bool:
    if isinstance(data, Mapping):
        return not any(isinstance(values, Iterator) for values in data.values())
    if isinstance(data, Sequence):
        return not data or not is_tabular(data[0]) or all(map(is_repeatable, data))
    # Tables and data frames have a length, and streams do not.
    return is_tabular(data) and hasattr(data, "__len__")


def read_memory(data: object, settings: Settings) -> Iterator[pa.RecordBatch]:
    from index.input.typed import adjusted

    for batch in _batches(data, settings):
        parts = adjusted(batch, settings, "")
        yield from map(from_keys, parts) if b"keys" in (batch.schema.metadata or {}) else parts


def _batches(data: object, settings: Settings) -> Iterable[pa.RecordBatch]:
    from index.input.objects.rows import read_columns, read_rows

    if isinstance(data, pa.Schema):
        return [no_rows(data)] if data.names else []
    if is_tabular(data):
        return _stream(data)
    if isinstance(data, Mapping):
        return read_columns(data, settings)
    if not isinstance(data, Iterable) or isinstance(data, bytes | bytearray):
        raise InputError(
            f"cannot load a {type(data).__name__}. Give a path, a file object, a list of rows, "
            "a dict of columns, or a table from pyarrow, pandas, Polars or DuckDB"
        )
    first, items = peek(data)
    if is_tabular(first):
        return chain.from_iterable(map(_stream, items))
    return map(from_keys, read_rows(items, settings))


def peek(items: Iterable[Any]) -> tuple[Any, Iterable[Any]]:
    """Return the first item or None, and an iterator that still yields every item."""
    if isinstance(items, Sequence):
        return items[0] if items else None, items
    remaining = iter(items)
    for first in remaining:
        return first, chain([first], remaining)
    return None, []


def _stream(data: Any) -> Iterator[pa.RecordBatch]:
    """The types of an Arrow stream are taken as they are."""
    try:
        reader, empty = _reader(data), True
        for batch in reader:
            empty = False
            yield batch
        if empty and reader.schema.names:
            yield no_rows(reader.schema)
    except MemoryError:
        raise
    except Exception as error:  # Each library that exports a stream raises errors of its own.
        raise InputError(f"the {type(data).__name__} cannot be read: {error!s:.400}") from error


def _reader(data: Any) -> pa.RecordBatchReader:
    if isinstance(data, pa.RecordBatchReader):
        return data
    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    if isinstance(data, pa.Table):
        return data.to_reader()
    if hasattr(type(data), "reset_index") and any(name is not None for name in data.index.names):
        # By default pandas exports a RangeIndex only as metadata, which would lose its values.
        return pa.Table.from_pandas(data, preserve_index=True).to_reader()
    if hasattr(type(data), "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(data)
    if hasattr(type(data), "collect_batches"):  # A lazy frame of Polars.
        return pa.RecordBatchReader.from_stream(data.collect_batches())
    if hasattr(type(data), "scanner"):
        data = data.scanner(batch_readahead=2, fragment_readahead=1)
    return data.to_reader()
