"""`diff` and `follow`: how a filter's matches change from version to version."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import islice
from typing import Annotated

import pyarrow as pa
from pyroaring import BitMap64
from typer import BadParameter, Option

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
    as_of_version,
    columns_of,
    format_of,
    open_to_read,
    params_of,
    seconds_of,
    version_of,
)
from index.cli.output.amounts import counted
from index.cli.output.formats import Format, text_writer, write_rows
from index.cli.output.streams import destination, note, say, say_json, standard_output

_IDS_AT_ONCE = 65_536


class Side(StrEnum):
    ENTERED = "entered"
    LEFT = "left"


class TextFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSONL = "jsonl"


def diff(
    store: StorePath,
    table: TableName,
    since: Annotated[str, Option("--since", metavar="V", help=f"Compare with {VERSION_HELP}.")],
    where: Where = None,
    as_of: AsOf = None,
    param: Parameters = None,
    rows: Annotated[Side | None, Option("--rows", help="Write these rows, not counts.")] = None,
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
    start, end = version_of("--since", since), as_of_version(as_of)
    with open_to_read(store) as database:
        earlier = database.store.at(start).meta.seqno
        later = database.table(table, database.store.meta.seqno if end is None else end)
        entered, left = later.diff(where, since=earlier, params=params)
        if rows:
            ids = entered if rows is Side.ENTERED else left
            holder = database.table(table, earlier) if ids and rows is Side.LEFT else later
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
    while some := list(islice(rest, _IDS_AT_ONCE)):
        yield from table.take(some, as_json=format.as_json).to_batches()


def follow(
    store: StorePath,
    table: TableName,
    where: Where = None,
    after: Annotated[
        str | None, Option(metavar="V", help=f"Start after {VERSION_HELP}. Default: now.")
    ] = None,
    timeout: Annotated[
        str | None, Option(metavar="SECONDS", help="End after this long with no new match.")
    ] = None,
    columns: Columns = None,
    param: Parameters = None,
    format: Annotated[
        TextFormat, Option("--format", case_sensitive=False, help="How to write the rows.")
    ] = TextFormat.TABLE,
    unguarded: Unguarded = False,
) -> None:
    """Write new matches as they are committed.

    After each commit's rows, standard error gets its version, from which --after resumes.

    Example:
      bitstrata follow data events "status >= 500" --format jsonl --timeout 60
    """
    params, names = params_of(param, where), columns_of(columns)
    start = None if after is None else version_of("--after", after)
    patience = seconds_of(timeout)
    sink, schema = standard_output(), None
    with open_to_read(store) as database:
        source = database.table(table)
        names = names and source.scan("FALSE", names).schema.names
        for version, _, rows in source.follow(where, start, patience, params, as_json=True):
            rows = rows.select(names) if names else rows
            if schema is None or rows.schema.names != schema.names:  # New columns, new header.
                schema = rows.schema
                write = text_writer(sink, Format(format), schema, not unguarded)
            for batch in rows.to_batches(_IDS_AT_ONCE):
                write(batch)
            note(f"version {version}: {counted(len(rows), 'row')}")
