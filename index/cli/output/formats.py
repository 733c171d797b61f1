"""The formats in which rows are written."""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from functools import partial

import pyarrow as pa
from click import BadParameter

from index.cli.output.grid import Grid, RecordWriter
from index.cli.output.streams import note
from index.render.csv import CsvWriter, guard_note
from index.render.files import sliced, write_file, write_json_lines
from index.render.sinks import Sink
from index.render.values import plain_columns


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSONL = "jsonl"
    PARQUET = "parquet"

    @property
    def as_json(self) -> bool:
        """Whether to read rows as they were loaded. Only Parquet is better served by structs."""
        return self is not Format.PARQUET


def write_rows(
    sink: Sink,
    format: Format,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    guard: bool,
    vertical: bool = False,
    leading: Sequence[str] = (),
) -> None:
    """Write each batch as it comes.

    `guard` disarms spreadsheet formulas in CSV. A `vertical` table has a line for each value.
    `leading` are the columns to keep if a terminal has no room for all.
    """
    if format is Format.PARQUET and sink.is_terminal:
        raise BadParameter("Parquet is not for a terminal. Add -o FILE", param_hint="--format")
    if format is not Format.TABLE:
        _note_guarded(write_file(sink, format, schema, batches, guard))
        return
    if vertical:
        write: Callable[[pa.RecordBatch], None] = RecordWriter(sink, schema.names).write
    else:
        write = text_writer(sink, format, schema, guard, leading)
    for batch in sliced(schema, batches):
        write(batch)


def write_table(
    sink: Sink, format: Format, rows: pa.Table, guard: bool, vertical: bool = False
) -> None:
    write_rows(sink, format, rows.schema, rows.to_batches(), guard, vertical)


def text_writer(
    sink: Sink, format: Format, schema: pa.Schema, guard: bool, leading: Sequence[str] = ()
) -> Callable[[pa.RecordBatch], None]:
    """Return a function that writes a batch, and any header before the first one."""
    if format is Format.TABLE:
        grid = Grid.of(sink, schema, leading)
        return lambda batch: grid.write(plain_columns(batch))
    if format is Format.CSV:
        csv = CsvWriter(sink, guard)
        return lambda batch: _note_guarded(csv.write(batch))
    return partial(write_json_lines, sink)


def _note_guarded(guarded: int) -> None:
    if guarded:
        note(f"note: {guard_note(guarded)}, and so does CSV with --no-formula-guard")
