"""`facet`, `histogram` and `aggregate`: counting and summing the matches."""

from typing import Annotated

import pyarrow as pa
from click import BadParameter

from index.cli.arguments import (
    AsJson,
    AsOf,
    FormatFlag,
    OutputFile,
    Parameters,
    StorePath,
    TableName,
    Timeout,
    Unguarded,
    Vertical,
    Where,
    format_of,
    names_of,
    open_to_read,
    params_of,
)
from index.cli.errors import CommandError
from index.cli.output.amounts import some_of
from index.cli.output.charts import draw_bars, draw_histogram
from index.cli.output.formats import Format, write_table
from index.cli.output.streams import destination
from index.cli.signatures import Argument, Option
from index.render.sinks import Sink
from index.render.values import json_array
from index.values import is_number
from index.values.buffers import whole
from index.values.ordering import sorted_by


def facet(
    store: StorePath,
    table: TableName,
    column: Annotated[str, Argument(metavar="COLUMN", help="The column or path to count by.")],
    where: Where = None,
    limit: Annotated[
        int | None, Option("--limit", min=1, metavar="N", help="Only the N commonest values.")
    ] = None,
    as_of: AsOf = None,
    param: Parameters = None,
    format: FormatFlag = None,
    output: OutputFile = None,
    unguarded: Unguarded = False,
    as_json: AsJson = False,
    timeout: Timeout = None,
) -> None:
    """Count the matching rows by a column's value.

    The commonest value comes first.

    Example:
      bitstrata facet data events type "region = 'eu'" --limit 10
    """
    params = params_of(param, where)
    format = _format_or_json(format, output, as_json)
    with open_to_read(store) as database, destination(output) as sink:
        found = database.table(table, as_of).value_counts(
            column, where, params, limit=limit, timeout=timeout
        )
        if format is Format.TABLE and sink.is_terminal:
            values, counts = map(whole, found.columns)
            draw_bars(sink, ["value"], [values], counts.to_pylist(), is_number(values.type))
        else:
            _write(sink, format, found, unguarded)


def histogram(
    store: StorePath,
    table: TableName,
    column: Annotated[str, Argument(metavar="COLUMN", help="Timestamps, dates or numbers.")],
    where: Where = None,
    every: Annotated[
        str | None,
        Option(
            metavar="WIDTH", help="Such as 15m, 1h, 1d, 1w, 1mo or 100. Default: about 60 bins."
        ),
    ] = None,
    by: Annotated[str | None, Option(metavar="COL", help="Split each bin by this column.")] = None,
    tz: Annotated[str, Option(metavar="ZONE", help="The zone in which days begin.")] = "UTC",
    as_of: AsOf = None,
    param: Parameters = None,
    format: FormatFlag = None,
    output: OutputFile = None,
    unguarded: Unguarded = False,
    as_json: AsJson = False,
    timeout: Timeout = None,
) -> None:
    """Count the matching rows in bins of time, or of numbers.

    A terminal gets a chart, which shows empty bins too. Other output has the bins that have rows.

    Example:
      bitstrata histogram data events ts "status >= 500" --every 1h
    """
    params = params_of(param, where)
    format = _format_or_json(format, output, as_json)
    with open_to_read(store) as database, destination(output) as sink:
        found = database.table(table, as_of).histogram(
            column, where, every, by, tz, params=params, timeout=timeout
        )
        if format is Format.TABLE and sink.is_terminal and len(found):
            draw_histogram(sink, found, tz)
        else:
            _write(sink, format, found, unguarded)


def aggregate(
    store: StorePath,
    table: TableName,
    aggregates: Annotated[
        str,
        Argument(metavar="AGGREGATES", help="count, sum, avg, min, max, median or quantile."),
    ],
    where: Where = None,
    by: Annotated[
        list[str] | None, Option("--by", metavar="A,B", help="The columns or paths to group by.")
    ] = None,
    order_by: Annotated[
        str | None, Option(metavar="COL", help="A column of the result. Default: the keys.")
    ] = None,
    descending: Annotated[bool, Option("--desc", help="The greatest first.")] = False,
    limit: Annotated[
        int | None, Option("--limit", min=1, metavar="N", help="Only the first N groups.")
    ] = None,
    as_of: AsOf = None,
    param: Parameters = None,
    format: FormatFlag = None,
    output: OutputFile = None,
    unguarded: Unguarded = False,
    vertical: Vertical = False,
    as_json: AsJson = False,
    timeout: Timeout = None,
) -> None:
    """Count, sum and average the matching rows, in groups.

    Examples:
      bitstrata aggregate data events "count(*), min(ts), max(ts)" --by host
      bitstrata aggregate data events "median(ms), quantile(ms, 0.95)" --by path
      bitstrata aggregate data events "sum(bytes) AS b" --by user --order-by b --desc --limit 10
    """
    params = params_of(param, where)
    format, keys = _format_or_json(format, output, as_json, vertical), names_of("--by", by) or []
    with open_to_read(store) as database, destination(output) as sink:
        found = database.table(table, as_of).aggregate(
            [aggregates], where, keys, params=params, timeout=timeout
        )
        if order_by is not None:
            found = sorted_by(found, [_place_of(order_by, found.column_names)], descending)
        elif descending and keys:
            found = sorted_by(found, range(min(len(keys), found.num_columns)), True)
        _write(
            sink, format, found.slice(0, min(limit or len(found), len(found))), unguarded, vertical
        )


def _format_or_json(
    format: Format | None, output: str | None, as_json: bool, vertical: bool = False
) -> Format | None:
    """Return the format, or None for one JSON array."""
    if as_json and (format is not None or vertical):
        raise BadParameter(f"give either --json or {'--vertical' if vertical else '--format'}")
    return None if as_json else format_of(format, output, vertical)


def _write(
    sink: Sink, format: Format | None, found: pa.Table, unguarded: bool, vertical: bool = False
) -> None:
    if format is None:
        sink.write_text(f"{json_array(found)}\n".encode())
    else:
        write_table(sink, format, found, not unguarded, vertical)


def _place_of(name: str, names: list[str]) -> int:
    """Find a column of the result. Letter case, spaces and quotes count only to tell two apart."""

    def loose(text: str) -> str:
        return "".join(text.replace('"', "").lower().split())

    alike = [each for each in names if loose(each) == loose(name)]
    if not alike:
        raise CommandError(
            f"--order-by: the result has no column {name!r}. It has {some_of(names)}"
        )
    return names.index(name if name in names else alike[0])
