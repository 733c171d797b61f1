"""Rows as a Parquet file."""

from collections.abc import Iterable

import pyarrow as pa

from index.render.sinks import OutputError, Sink
from index.values import convert, without_empty_structs


class _DetachableFile:
    """A file for Arrow to write to, which can be cut off from its sink.

    A Parquet writer always ends with a footer. After a failure, that would make the rows so far
    pass for a whole file.
    """

    closed = False

    def __init__(self, sink: Sink) -> None:
        self.sink: Sink | None = sink

    def write(self, data: bytes) -> None:
        if self.sink:
            self.sink.write(data)


def write_parquet(sink: Sink, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    from pyarrow import parquet

    # Parquet has no struct without fields, so those go as the JSON text `{}`.
    fields = [field.with_type(without_empty_structs(field.type)) for field in schema]
    schema, file = pa.schema(fields, schema.metadata), _DetachableFile(sink)
    try:
        with parquet.ParquetWriter(file, schema, compression="zstd") as writer:
            try:
                for batch in batches:
                    pairs = zip(batch.columns, schema.types, strict=True)
                    columns = [c if c.type == kind else convert(c, kind) for c, kind in pairs]
                    writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))
            except BaseException:
                file.sink = None
                raise
    except pa.ArrowNotImplementedError as error:
        raise OutputError(f"Parquet cannot hold these columns: {error}") from error
