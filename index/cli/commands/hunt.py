"""`hunt`: where each indicator of a list occurs."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import pyarrow as pa

from index import QueryError, Table
from index.cli.arguments import (
    AsOf,
    FormatFlag,
    OutputFile,
    Parameters,
    StorePath,
    Unguarded,
    filter_of,
    fixed_at,
    format_of,
    open_to_read,
    params_of,
)
from index.cli.errors import CommandError
from index.cli.output.formats import write_table
from index.cli.output.notes import progress_bar
from index.cli.output.streams import destination, note
from index.cli.signatures import Argument, Option
from index.values.buffers import text_array
from index.values.times import TIME_TYPE

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_LIST_MARKS = re.compile(r"\A[-*\u2022]\s+|\s*[,;]\Z")
_QUOTED = re.compile(r"""\A(?:"([^"]+)"|'([^']+)'|`([^`]+)`|\u201c(.+)\u201d)\Z""")
_ADDRESS = r"\d{1,3}(?:\W{1,3}\d{1,3}){3}(?:/\d+)?|[0-9a-fA-F]{32,128}"
# Straight after anything but an address or a hash, # is a part of the indicator, as in a URL.
_COMMENT = re.compile(rf"(^\s*(?:{_ADDRESS})|^|\s)#.*")
_CELL = rf"""[\s"'\[]*(?:{_ADDRESS})[\s"'\]]*"""
_SEVERAL = re.compile(rf"\A{_CELL}[,;| ]|[,;|]{_CELL}(?:[,;|]|\Z)|\t|\A\[\s*[\"{{]")


def hunt(
    store: StorePath,
    file: Annotated[
        str, Argument(metavar="FILE", help="An indicator on each line, or - for standard input.")
    ],
    table: Annotated[
        str | None, Option("--table", metavar="T", help="Only this table. Default: all.")
    ] = None,
    where: Annotated[
        str | None, Option("--where", metavar="W", parser=filter_of, help="Only these rows.")
    ] = None,
    as_of: AsOf = None,
    param: Parameters = None,
    format: FormatFlag = None,
    output: OutputFile = None,
    unguarded: Unguarded = False,
) -> None:
    """Find each of many values, in any field of any table.

    An indicator is one term of a search, or a network such as 10.0.0.0/8. Blank lines and comments
    after # are passed over, and 192.0.2[.]7 is read as 192.0.2.7.

    Example:
      bitstrata hunt data indicators.txt --where "ts > now() - INTERVAL 7 DAY"
    """
    params = params_of(param, where)
    format, indicators = format_of(format, output), _read_indicators(file)
    with open_to_read(store) as database, destination(output) as sink:
        fixed = fixed_at(database, as_of)
        names = fixed.tables() if table is None else [table]
        tables = _fitting(
            {name: fixed.table(name) for name in names}, lambda t: t.explain(where, params)
        )
        found = []
        for name, each in tables.items():
            with progress_bar(f"Hunting in {name}") as progress:
                own = each.hunt(indicators, where, params, progress=progress)
            found.append(own.add_column(0, "table", text_array([name] * len(own), pa.string())))
        hits = _joined(found)
        write_table(sink, format, hits, not unguarded)
    count = len(hits["indicator"].unique())
    note(
        f"hunted in {', '.join(tables)}: {count:,} of the indicators {'occur' + 's' * (count == 1)}"
    )


def _read_indicators(file: str) -> list[str]:
    data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    text = data.decode(json.detect_encoding(data), "replace")
    lines = list(map(_bare, re.split(r"\r\n?|\n", _INVISIBLE.sub("", text))))
    for number, line in enumerate(lines, 1):
        if "\ufffd" in line or "\0" in line:
            raise CommandError(f"{file}, line {number}: this is not text in UTF-8 or UTF-16")
        if _SEVERAL.search(line):
            raise CommandError(
                f"{file}, line {number}: this looks like several values or columns. "
                "Give one indicator on each line"
            )
    if not any(lines):
        raise CommandError(f"{file} has no indicators")
    return lines


def _bare(line: str) -> str:
    """Return a line's indicator without the comment, bullet, comma or quotes round it."""
    line = _LIST_MARKS.sub("", _COMMENT.sub(r"\1", line).strip())
    return _QUOTED.sub(r"\1\2\3\4", line)


def _fitting(tables: dict[str, Table], check: Callable[[Table], object]) -> dict[str, Table]:
    """Return the tables on which the filter can run. There must be one, and the rest are named."""
    errors = {}
    for name, table in tables.items():
        try:
            check(table)
        except QueryError as error:
            errors[name] = error
    if len(errors) == len(tables):
        raise next(iter(errors.values()), CommandError("the store has no tables"))
    for name, refusal in errors.items():
        note(
            f"note: {name} is left out, as --where does not fit it: {str(refusal).splitlines()[0]}"
        )
    return {name: table for name, table in tables.items() if name not in errors}


def _joined(found: list[pa.Table]) -> pa.Table:
    """Join the tables' results. If their times differ in type, all become UTC."""
    if len({each.schema for each in found}) > 1:
        times = [pa.field(name, TIME_TYPE) for name in ("first", "last")]
        schema = pa.schema([*list(found[0].schema)[:-2], *times])
        found = [each.cast(schema, safe=False) for each in found]
    return pa.concat_tables(found).combine_chunks()  # One batch has its columns aligned.
