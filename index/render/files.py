"""Streams of rows as files of CSV, JSON Lines or Parquet."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from index.render.csv import CsvWriter
from index.render.parquet import write_parquet
from index.render.sinks import Sink
from index.render.text_arrays import as_lines
from index.render.values import json_rows

_ROWS_AT_ONCE = 16_384  # Text can take many times the room of the values.


def write_file(
    sink: Sink, format: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch], guard: bool
) -> int:
    """Write each batch as it comes, and return how many values `guard` changed in CSV."""
    if format == "csv":
        return sum(map(CsvWriter(sink, guard).write, sliced(schema, batches)))
    if format == "parquet":
        write_parquet(sink, schema, batches)
    else:
        for batch in sliced(schema, batches):
            write_json_lines(sink, batch)
    return 0


def write_json_lines(sink: Sink, batch: pa.RecordBatch) -> None:
    sink.write_text(as_lines(json_rows(batch)))


def sliced(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield at least one batch, so that a header is written even when there are no rows."""
    empty = True
    for batch in batches:
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            empty = False
            yield batch.slice(start, _ROWS_AT_ONCE)
    if empty:
        yield pa.RecordBatch.from_arrays([pa.nulls(0, t) for t in schema.types], schema=schema)
