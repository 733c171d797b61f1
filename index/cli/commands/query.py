"""`query` and `count`: the rows of one version of a table."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import astuple
from functools import partial
from operator import add
from typing import Annotated, Any

import pyarrow as pa
from click import BadParameter

from index import Page, PageMetrics, QueryError, Table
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
    format_of,
    open_to_read,
    params_of,
)
from index.cli.errors import CommandError
from index.cli.output.formats import write_rows
from index.cli.output.streams import destination, note, say
from index.cli.signatures import Option
from index.filters import compile_filter, paths_of, resolve_path

_PAGE_ROWS = 100
_STREAM_BYTES = 16 << 20
_MOST_STREAM_ROWS = 65_536


def query(
    store: StorePath,
    table: TableName,
    where: Where = None,
    limit: Annotated[
        int | None,
        Option(
            "--limit", min=1, metavar="N", help="Rows in the page. Default: 100, or all with -o."
        ),
    ] = None,
    every: Annotated[bool, Option("--all", help="Stream every match.")] = False,
    order_by: Annotated[
        str | None, Option(metavar="COL", help="Order by this column or path. Default: as loaded.")
    ] = None,
    descending: Annotated[
        bool, Option("--desc", help="The greatest, or last loaded, first.")
    ] = False,
    cursor: Annotated[
        str | None, Option("--cursor", metavar="C", help="Go on where an earlier page ended.")
    ] = None,
    columns: Columns = None,
    as_of: AsOf = None,
    budget: Annotated[
        int | None, Option("--budget", min=0, metavar="N", help="Buckets that a page may read.")
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Also write the plan and its cost to standard error.")
    ] = False,
    param: Parameters = None,
    format: FormatFlag = None,
    output: OutputFile = None,
    unguarded: Unguarded = False,
    vertical: Vertical = False,
    timeout: Timeout = None,
) -> None:
    """Write the rows that match a filter.

    If more rows match, standard error gets the line "next cursor: C".

    Examples:
      bitstrata query data events "type = 'login'" --order-by ts --desc --limit 20
      bitstrata query data events "user = :u" --param u=ann -o ann.parquet
    """
    if every and limit is not None:
        raise BadParameter("give either --limit or --all")
    every = every or (output not in (None, "-") and limit is None)
    params, columns = params_of(param, where), columns_of(columns)
    format = format_of(format, output, vertical)
    with open_to_read(store) as database, destination(output) as sink:
        source = database.table(table, as_of)
        leading = _leading(source, order_by, where, params) if sink.is_terminal else []
        write = partial(
            write_rows, sink, format, guard=not unguarded, vertical=vertical, leading=leading
        )
        how: dict[str, Any] = {
            "order_by": order_by,
            "descending": descending,
            "as_json": format.as_json,
        }
        if every and not explain and cursor is None and budget is None:
            reader = source.scan(where, columns, params, timeout=timeout, **how)
            write(reader.schema, reader)
            return
        read = partial(source.page, where, columns=columns, budget=budget, params=params, **how)
        pages = _Pages(read, limit or _PAGE_ROWS, cursor, timeout)
        if explain:
            note(*database.table(table, pages.last.version).explain(where, params).split("\n"))
        write(pages.last.rows.schema, pages.batches(every))
    if explain:
        note(str(pages.cost))
    if pages.last.cursor is not None:
        if timeout is not None and budget is None and len(pages.last.rows) < (limit or _PAGE_ROWS):
            note("note: the page is short because --timeout ran out. The cursor goes on from there")
        note(f"next cursor: {pages.last.cursor}")


def _leading(
    table: Table, order_by: str | None, where: str | None, params: Mapping[str, object]
) -> list[str]:
    """Return the names under which a result may show its order and filter columns."""
    types = {"_id": pa.int64()} | {field.name: field.type for field in table.schema}
    try:
        paths = [resolve_path(order_by, types)] if order_by else []
        paths += paths_of(compile_filter(where, params, types, 0))
    except QueryError:
        return []  # The query itself reports it, unless its cursor is for an older schema.
    return [name for path in paths for name in (path.name, path.column)]


class _Pages:
    """A page and those after it, with what they have cost so far. One timeout covers them all."""

    def __init__(
        self, read: Callable[..., Page], limit: int, cursor: str | None, timeout: float | None
    ) -> None:
        self._read = read
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self.last = read(limit=limit, cursor=cursor, timeout=timeout)
        self.cost = self.last.metrics

    def batches(self, to_the_end: bool) -> Iterator[pa.RecordBatch]:
        yield from self.last.rows.combine_chunks().to_batches()
        while to_the_end and self.last.cursor is not None:
            left = None if self._deadline is None else self._deadline - time.monotonic()
            if left is not None and left <= 0:
                raise CommandError("--timeout ran out before the last row")
            self.last = self._read(limit=self._next_limit(), cursor=self.last.cursor, timeout=left)
            self.cost = PageMetrics(*map(add, astuple(self.cost), astuple(self.last.metrics)))
            yield from self.last.rows.to_batches()

    def _next_limit(self) -> int:
        """Grow the pages for speed, as far as the size of the rows allows."""
        rows: int = len(self.last.rows)
        fitting: int = rows * _STREAM_BYTES // max(self.last.rows.nbytes, 1)
        return max(1, min(8 * rows, fitting, _MOST_STREAM_ROWS)) if rows else _PAGE_ROWS


def count(
    store: StorePath,
    table: TableName,
    where: Where = None,
    as_of: AsOf = None,
    param: Parameters = None,
    timeout: Timeout = None,
) -> None:
    """Print the number of rows that match a filter.

    Example:
      bitstrata count data events "region IN :r" --param r=eu --param r=us
    """
    params = params_of(param, where)
    with open_to_read(store) as database:
        say(str(database.table(table, as_of).count(where, params, timeout=timeout)))
