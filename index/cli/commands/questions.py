"""`fields`, `compare` and `context`: finding one's way in a table."""

from typing import Annotated

import pyarrow as pa
from click import BadParameter

from index.cli.arguments import (
    AsOf,
    Columns,
    FormatFlag,
    OutputFile,
    Parameters,
    StorePath,
    TableName,
    Timeout,
    Unguarded,
    Vertical,
    Where,
    columns_of,
    filter_of,
    format_of,
    names_of,
    open_to_read,
    params_of,
)
from index.cli.output.formats import Format, write_table
from index.cli.output.streams import destination, note
from index.cli.signatures import Argument, Option
from index.values.buffers import text_array


def fields(
    store: StorePath,
    table: TableName,
    where: Where = None,
    as_of: AsOf = None,
    param: Parameters = None,
    format: FormatFlag = None,
    output: OutputFile = None,
    unguarded: Unguarded = False,
    timeout: Timeout = None,
) -> None:
    """List every path that holds a value, with its kinds and its number of rows.

    Example:
      bitstrata fields data trail "eventName = 'ConsoleLogin'"
    """
    params = params_of(param, where)
    format = format_of(format, output)
    with open_to_read(store) as database, destination(output) as sink:
        found = database.table(table, as_of).fields(where, params, timeout=timeout)
        if format is Format.TABLE:
            found = _with(found, "kinds", [", ".join(each) for each in found["kinds"].to_pylist()])
        write_table(sink, format, found, not unguarded)


def compare(
    store: StorePath,
    table: TableName,
    where: Annotated[str, Argument(metavar="WHERE", parser=filter_of, help="The rows to explain.")],
    baseline: Annotated[
        str | None,
        Option(metavar="W", parser=filter_of, help="Compare with these. Default: all others."),
    ] = None,
    limit: Annotated[int, Option("--limit", min=1, metavar="N", help="Values to show.")] = 20,
    as_of: AsOf = None,
    param: Parameters = None,
    format: FormatFlag = None,
    output: OutputFile = None,
    unguarded: Unguarded = False,
    timeout: Timeout = None,
) -> None:
    """Show the values that set the matching rows apart.

    They are those whose share of the matches most exceeds their share of the baseline.

    Examples:
      bitstrata compare data trail "errorCode = 'AccessDenied'"
      bitstrata compare data web "ms > 1000" --baseline "ms < 100" --limit 5
    """
    if where is None:
        raise BadParameter("the filter is empty", param_hint="WHERE")
    params = params_of(param, f"{where}\n{baseline or ''}")
    format = format_of(format, output)
    with open_to_read(store) as database, destination(output) as sink:
        source = database.table(table, as_of)
        found = source.compare(where, baseline, limit, params=params, timeout=timeout)
        for name in ("share", "baseline_share") if format is Format.TABLE else ():
            found = _with(found, name, list(map(_percent, found[name].to_pylist())))
        write_table(sink, format, found, not unguarded)
        if not len(found):
            has_rows = source.count(where, params, timeout=timeout)
            note(f"note: {'no value is commoner in the matches' if has_rows else 'no row matches'}")


def context(
    store: StorePath,
    table: TableName,
    id: Annotated[int, Argument(metavar="ID", min=0, help="A row's _id.")],
    before: Annotated[int, Option("--before", min=0, metavar="N", help="Earlier rows.")] = 10,
    after: Annotated[int, Option("--after", min=0, metavar="N", help="Later rows.")] = 10,
    by: Annotated[
        list[str] | None, Option("--by", metavar="A,B", help="Only rows that share these with it.")
    ] = None,
    where: Annotated[
        str | None, Option("--where", metavar="W", parser=filter_of, help="Only these rows.")
    ] = None,
    columns: Columns = None,
    as_of: AsOf = None,
    param: Parameters = None,
    format: FormatFlag = None,
    output: OutputFile = None,
    unguarded: Unguarded = False,
    vertical: Vertical = False,
    timeout: Timeout = None,
) -> None:
    """Write a row and those just before and after it in time.

    Example:
      bitstrata context data logs 48213 --before 20 --after 5 --by host
    """
    params, columns = params_of(param, where), columns_of(columns)
    format, keys = format_of(format, output, vertical), names_of("--by", by)
    with open_to_read(store) as database, destination(output) as sink:
        source = database.table(table, as_of)
        source = source if where is None else source.where(where, params)
        rows = source.context(
            id, before, after, keys, columns=columns, as_json=format.as_json, timeout=timeout
        ).replace_schema_metadata()
        write_table(sink, format, rows, not unguarded, vertical)


def _with(found: pa.Table, name: str, texts: list[str]) -> pa.Table:
    return found.set_column(found.column_names.index(name), name, text_array(texts, pa.string()))


def _percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if share in (0, 1):
        return f"{share:>6.0%}"
    return " <0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:>6.1%}"
