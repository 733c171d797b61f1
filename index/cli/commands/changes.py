"""`diff` and `follow`: how a filter's matches change from version to version."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Annotated, Literal

import pyarrow as pa
from click import BadParameter
from pyroaring import BitMap64

from index import Table
from index.cli.arguments import (
    VERSION_HELP,
    AsJson,
    AsOf,
    Columns,
    FormatFlag,
    OutputFile,
    Parameters,
    StorePath,
    TableName,
    Unguarded,
    Where,
    columns_of,
    format_of,
    open_to_read,
    open_to_write,
    params_of,
    seconds_of,
    version_of,
)
from index.cli.output.amounts import counted
from index.cli.output.formats import Format, text_writer, write_rows
from index.cli.output.streams import destination, note, say, say_json, standard_output
from index.cli.signatures import Option
from persist.bulk import Version

_ROWS_AT_ONCE = 65_536


def diff(
    store: StorePath,
    table: TableName,
    since: Annotated[
        Version,
        Option("--since", metavar="V", parser=version_of, help=f"Compare with {VERSION_HELP}."),
    ],
    where: Where = None,
    as_of: AsOf = None,
    param: Parameters = None,
    rows: Annotated[
        Literal["entered", "left"] | None, Option("--rows", help="Write these rows, not counts.")
    ] = None,
    format: FormatFlag = None,
    output: OutputFile = None,
    unguarded: Unguarded = False,
    as_json: AsJson = False,
) -> None:
    """Count the rows that entered and left a filter's matches.

    With --json, the report lists their ids.

    Examples:
      bitstrata diff data events "type = 'login'" --since 2025-03-14
      bitstrata diff data events --since q3 --rows left -o gone.csv
    """
    if rows is None and (format or output):
        raise BadParameter("--format and --output need --rows entered or --rows left")
    if rows and as_json:
        raise BadParameter("give either --json or --rows")
    params, format = params_of(param, where), format_of(format, output)
    with open_to_read(store) as database:
        earlier = database.store.at(since).meta.seqno
        later = database.table(table, database.store.meta.seqno if as_of is None else as_of)
        entered, left = later.diff(where, since=earlier, params=params)
        if rows:
            ids = entered if rows == "entered" else left
            holder = database.table(table, earlier) if ids and rows == "left" else later
            with destination(output) as sink:
                schema = holder.take([], as_json=format.as_json).schema
                write_rows(sink, format, schema, _rows_of(holder, ids, format), not unguarded)
        elif as_json:
            versions = {"since": earlier, "version": later.version}
            say_json({**versions, "entered": list(entered), "left": list(left)})
        else:
            say(f"entered: {len(entered)}", f"left: {len(left)}")


def _rows_of(table: Table, ids: BitMap64, format: Format) -> Iterator[pa.RecordBatch]:
    rest = iter(ids)
    while some := list(islice(rest, _ROWS_AT_ONCE)):
        yield from table.take(some, as_json=format.as_json).to_batches()


def follow(
    store: StorePath,
    table: TableName,
    where: Where = None,
    after: Annotated[
        Version | None,
        Option(metavar="V", parser=version_of, help=f"Start after {VERSION_HELP}. Default: now."),
    ] = None,
    consumer: Annotated[
        str | None, Option(metavar="NAME", help="Go on from where this consumer left off.")
    ] = None,
    start: Annotated[
        Literal["oldest", "now"] | None,
        Option("--start", help="Where a new consumer begins. Default: oldest."),
    ] = None,
    timeout: Annotated[
        float | None,
        Option(metavar="SECONDS", parser=seconds_of, help="End after this long with no new match."),
    ] = None,
    columns: Columns = None,
    param: Parameters = None,
    format: Annotated[
        Literal["table", "csv", "jsonl"], Option("--format", help="How to write the rows.")
    ] = "table",
    unguarded: Unguarded = False,
) -> None:
    """Write new matches as they are committed.

    With --consumer, the table remembers what has been written, and the next run goes on from there.
    Without, standard error gets each commit's version, from which --after resumes.

    Examples:
      bitstrata follow data events "status >= 500" --format jsonl --timeout 60
      bitstrata follow data events "type = 'login'" --consumer siem --format jsonl
    """
    if consumer is not None and after is not None:
        raise BadParameter("give either --consumer or --after")
    if consumer is None and start is not None:
        raise BadParameter("it needs --consumer", param_hint="--start")
    params, columns = params_of(param, where), columns_of(columns)
    with (open_to_read if consumer is None else open_to_write)(store) as database:
        source = database.table(table)
        write = _stream_writer(Format(format), not unguarded)
        if consumer is None:
            changes = source.follow(where, after, timeout, params, columns=columns, as_json=True)
            for version, _, rows in changes:
                write(rows)
                note(f"version {version}: {counted(len(rows), 'row')}")
            return
        batches = source.consume(
            consumer, where, start or "oldest", timeout, params, columns=columns, as_json=True
        )
        for batch in batches:
            write(batch.rows)
            batch.ack()


def _stream_writer(format: Format, guard: bool) -> Callable[[pa.Table], None]:
    """Return a function that has put its rows on standard output by the time that it returns."""
    sink, header = standard_output(), None
    write_batch: Callable[[pa.RecordBatch], None]

    def write(rows: pa.Table) -> None:
        nonlocal header, write_batch
        if rows.schema.names != header:  # New columns, new header.
            header, write_batch = rows.schema.names, text_writer(sink, format, rows.schema, guard)
        for batch in rows.to_batches(_ROWS_AT_ONCE):
            write_batch(batch)

    return write
