"""Reads Parquet in batches whose size is bounded, however well the file is compressed."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from index.errors import InputError
from index.input.columns import no_rows
from index.input.options import InputLimits
from index.input.origins.contents import blamed, reopen
from index.input.origins.fetching import open_stored
from index.input.origins.listing import Document
from index.values.buffers import raw_values
from index.values.types import is_list

_DELTA_ROWS = 1024  # Delta-encoded text can grow without bound when it is decoded.
_NANOSECOND_RANGE = 2**63 // 1000  # In microseconds.


@dataclass(frozen=True)
class Groups:
    """Consecutive row groups of one Parquet file."""

    packed: bool  # The file is inside a compressed stream or an archive.
    numbers: range
    first_row: int
    rows: int
    schema: pa.Schema
    int96_unit: str

    def read(self, document: Document, limits: InputLimits) -> Iterator[pa.RecordBatch]:
        if not self.rows:
            yield no_rows(self.schema)
            return
        row = self.first_row
        with _opened(document, self.packed, limits) as stored:
            metadata = _file(stored, document).metadata
            # Each row group gets a new reader, since a reader keeps memory for all it has read.
            for number in range(
                self.numbers.start, min(self.numbers.stop, metadata.num_row_groups)
            ):
                coded, rows = _how_to_read(metadata.row_group(number), limits)
                options = {"metadata": metadata, "read_dictionary": coded}
                file = _file(stored, document, self.int96_unit, **options)
                for batch in file.iter_batches(rows, row_groups=[number], use_threads=False):
                    yield _with_named_range(batch, row)
                    row += len(batch)


def split_parquet(document: Document, packed: bool, limits: InputLimits) -> list[Groups]:
    with _opened(document, packed, limits) as stored:
        unit = _int96_unit(stored, document)
        file = _file(stored, document, unit)
        sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
        schema = _with_named_range(no_rows(file.schema_arrow), 0).schema
    parts, start, first, rows = [], 0, 0, 0
    for stop, size in enumerate(sizes, 1):
        rows += size
        if rows >= limits.piece_rows:
            parts.append(Groups(packed, range(start, stop), first, rows, schema, unit))
            start, first, rows = stop, first + rows, 0
    if rows or not parts:
        parts.append(Groups(packed, range(start, len(sizes)), first, rows, schema, unit))
    return parts


@contextmanager
def _opened(document: Document, packed: bool, limits: InputLimits) -> Iterator[Any]:
    entry = document.entry
    with blamed(document.name), ExitStack() as stack:
        if packed:
            # Parquet is read from its end, which a compressed stream cannot seek to.
            copy = stack.enter_context(tempfile.TemporaryFile())
            for content in reopen([document], limits):
                copy.writelines(iter(partial(content.read, limits.block_bytes), b""))
            yield copy
        elif entry.data is not None:
            yield pa.BufferReader(entry.data)
        elif entry.bucket is not None:
            yield stack.enter_context(open_stored(entry, limits))
        else:
            yield stack.enter_context(pa.OSFile(entry.ref.name))


def _file(stored: Any, document: Document, int96_unit: str = "us", **options: Any) -> Any:
    from pyarrow import parquet

    return parquet.ParquetFile(
        stored,
        buffer_size=1 << 18,
        # On S3, fetching a whole group in order takes far fewer requests than column by column.
        pre_buffer=document.entry.bucket is not None and document.entry.data is None,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
        **options,
    )


def _how_to_read(group: Any, limits: InputLimits) -> tuple[list[str], int]:
    """Which columns of a row group to keep dictionary-encoded, and how many rows to read at once.

    The file gives only the encoded size of text. Text that is little more than references to a
    dictionary stays so, since it can then be measured before it is expanded.
    """
    coded, size, most = [], group.total_byte_size, limits.batch_rows
    for column in map(group.column, range(group.num_columns)):
        size += 8 * column.num_values
        if "DELTA_BYTE_ARRAY" in column.encodings:
            most = min(most, _DELTA_ROWS)
        elif column.physical_type == "BYTE_ARRAY" and any("DICT" in e for e in column.encodings):
            start = column.dictionary_page_offset if column.has_dictionary_page else None
            dictionary = column.data_page_offset - start if start else 0
            if column.total_compressed_size - dictionary <= 2 * column.num_values or not start:
                coded.append(column.path_in_schema)
    return coded, max(1, min(most, limits.batch_bytes * group.num_rows // max(size, 1)))


def _int96_unit(stored: Any, document: Document) -> str:
    """The unit that holds the timestamps that Hive, Impala and Spark write as 96 bits.

    They span any year to the nanosecond. Arrow wraps or cuts them silently to fit a unit.
    """
    file = _file(stored, document)
    columns = (file.schema.column(i) for i in range(len(file.schema)))
    paths = [column.path for column in columns if column.physical_type == "INT96"]
    fine = far = False
    for path in paths:
        readers = (_file(stored, document, unit) for unit in ("us", "ns"))
        batches = (each.iter_batches(columns=[path], use_threads=False) for each in readers)
        for pair in zip(*batches, strict=True):
            coarse, exact = (_counts(batch.column(0)) for batch in pair)
            fine |= bool((coarse * 1000 != exact).any())
            far |= bool((np.abs(coarse) >= _NANOSECOND_RANGE).any())
    if fine and far:
        raise InputError(
            f"{document.name} has times to the nanosecond beside times outside the years 1677 to "
            f"2262, in {', '.join(map(repr, paths[:5]))}. No timestamp type holds both"
        )
    return "ns" if fine else "us"


def _counts(array: pa.Array) -> np.ndarray:
    """The timestamps in a column that has no other leaf, as integers."""
    if pa.types.is_map(array.type):
        return np.concatenate([_counts(array.keys), _counts(array.items)])
    if is_list(array.type):
        return _counts(array.flatten())
    if pa.types.is_struct(array.type):
        return np.concatenate([_counts(child) for child in array.flatten()])
    return raw_values(array.drop_null() if pa.types.is_timestamp(array.type) else array[:0], "i8")


def _with_named_range(batch: pa.RecordBatch, first_row: int) -> pa.RecordBatch:
    """Add the column of a named RangeIndex, which pandas stores only as metadata."""
    if b'"range"' not in (batch.schema.metadata or {}).get(b"pandas", b""):
        return batch
    for labels in batch.schema.pandas_metadata.get("index_columns", ()):
        name = labels.get("name") if isinstance(labels, dict) else None
        if isinstance(name, str) and name not in batch.schema.names:
            rows = np.arange(first_row, first_row + len(batch), dtype=np.int64)
            numbers = pa.py_buffer(labels["start"] + labels["step"] * rows)
            batch = batch.append_column(
                name, pa.Array.from_buffers(pa.int64(), len(rows), [None, numbers])
            )
    return batch
