"""`schema` and `history`: what one table is like, and what has been done to it."""

from dataclasses import asdict
from typing import Annotated

import pyarrow as pa
from click import BadParameter

from index import IndexInfo
from index.cli.arguments import (
    AsJson,
    AsOf,
    FormatFlag,
    OutputFile,
    StorePath,
    TableName,
    Unguarded,
    format_of,
    open_to_read,
)
from index.cli.output.amounts import counted, sized, time_text
from index.cli.output.commits import commit_report, origin_of
from index.cli.output.formats import Format, write_table
from index.cli.output.grid import say_grid
from index.cli.output.streams import destination, say, say_json
from index.cli.signatures import Option

_COMMITS = 50


def schema(store: StorePath, table: TableName, as_of: AsOf = None, as_json: AsJson = False) -> None:
    """Show a table's columns, types, indexes and index sizes.

    Example:
      bitstrata schema data events
    """
    with open_to_read(store) as database:
        found = database.table(table, database.store.meta.seqno if as_of is None else as_of)
        fields, key, indexes = list(found.schema), found.key, found.indexes()
        version, rows = found.version, found.count()
        indexed, searched = found.indexed, found.searched
    if as_json:
        columns = [{"name": f.name, "type": str(f.type), "nullable": f.nullable} for f in fields]
        report = {"table": table, "version": version, "rows": rows, "key": key, "columns": columns}
        asked = {"indexed": indexed, "searched": searched}
        say_json({**report, **asked, "indexes": [asdict(each) for each in indexes]})
        return
    say(
        f"{table}: {counted(rows, 'row')}, {counted(len(fields), 'column')} (version {version})", ""
    )
    kinds = {f.name: str(f.type) + " not null" * (not f.nullable) for f in fields}
    lines = []
    for name in dict.fromkeys([*kinds, *indexed, *searched]):
        roles = (("key", name == key), ("index", name in indexed), ("search", name in searched))
        own = [_described(each) for each in indexes if each.column == name]
        uses = ", ".join(role for role, has in roles if has)
        lines.append((name, uses, ", ".join(own), kinds.get(name, "(a path)")))
    # The type is last, since a struct's can be very long.
    say_grid(("column", "use", "indexes", "type"), lines)


def _described(index: IndexInfo) -> str:
    partial = f" ({int(100 * index.covered)}% built)" if index.covered < 1 else ""
    return f"{index.kind} {sized(index.bytes)}{partial}"


def history(
    store: StorePath,
    table: TableName,
    limit: Annotated[
        int | None, Option("--limit", min=1, metavar="N", help="Changes to show. Default: 50.")
    ] = None,
    every: Annotated[bool, Option("--all", help="Show all that gc has left.")] = False,
    as_of: AsOf = None,
    format: FormatFlag = None,
    output: OutputFile = None,
    unguarded: Unguarded = False,
    as_json: AsJson = False,
) -> None:
    """List a table's changes, newest first.

    Each has the rows that it added and deleted, and its files. --json and --format name every file.

    Example:
      bitstrata history data events --limit 10
    """
    if every and limit is not None:
        raise BadParameter("give either --limit or --all")
    if as_json and (format or output):
        raise BadParameter("--json goes with neither --format nor --output")
    format = format_of(format, output)
    with open_to_read(store) as database:
        commits = database.table(table, as_of).history(None if every else limit or _COMMITS)
    if as_json:
        say_json([commit_report(commit) for commit in commits])
    elif format is Format.TABLE and output is None:
        rows = [
            (c.version, time_text(c.time), c.action, c.added, c.deleted, origin_of(c) or c.detail)
            for c in commits
        ]
        say_grid(("version", "time", "action", "added", "deleted", "detail"), rows)
    else:
        found = _as_table([asdict(commit) for commit in commits])
        with destination(output) as sink:
            write_table(sink, format, found, not unguarded)


def _as_table(commits: list[dict[str, object]]) -> pa.Table:
    number, text = pa.int64(), pa.string()
    types = {"version": number, "time": pa.timestamp("us", "UTC"), "action": text}
    types |= {"added": number, "deleted": number, "files": pa.list_(text), "detail": text}
    return pa.Table.from_pylist(commits, pa.schema(types))
