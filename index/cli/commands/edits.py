"""`delete`, `update`, `restore` and `drop`: changing the rows that a table has."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from click import BadParameter

from index import Table
from index.cli.arguments import (
    VERSION_HELP,
    AsJson,
    Parameters,
    StorePath,
    TableName,
    names_of,
    open_to_read,
    open_to_write,
    pairs_of,
    params_of,
    version_of,
)
from index.cli.output.amounts import counted, rows_changed
from index.cli.output.commits import say_change
from index.cli.output.streams import say_report
from index.cli.signatures import Argument, Option
from persist import PersistError

Condition = Annotated[str, Argument(metavar="WHERE", help="A SQL condition; TRUE for every row.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only count the matches.")]


def delete(
    store: StorePath,
    table: TableName,
    where: Condition,
    param: Parameters = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Delete the rows that match a filter.

    Earlier versions keep them until `compact` and then `gc` have run.

    Examples:
      bitstrata delete data events "user = :u" --param u=ann
      bitstrata delete data events "ts < now() - INTERVAL 90 DAY" --dry-run
    """
    where = _required(where, "delete")
    params = params_of(param, where)
    if dry_run:
        with open_to_read(store) as database:
            version = database.store.meta.seqno
            rows = database.table(table, version).count(where, params)
        said = f"would delete {counted(rows, 'row')}"
        say_change(as_json, table, version, 0, rows, said, dry_run=True)
    else:
        edit = _edit(store, table, "delete", lambda found: found.delete(where, params))
        say_change(as_json, table, *edit)


def update(
    store: StorePath,
    table: TableName,
    where: Condition,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="A=VALUE", help="A column's new value, unquoted. Repeatable."),
    ] = None,
    nulls: Annotated[
        list[str] | None, Option("--set-null", metavar="A,B", help="Columns to make null.")
    ] = None,
    param: Parameters = None,
    as_json: AsJson = False,
) -> None:
    """Set some columns of the rows that match a filter.

    A value is read as its column's type, and never as SQL. The rows get new ids.

    Example:
      bitstrata update data events "user = 'ann'" --set user=[erased] --set-null ip
    """
    pairs: list[tuple[str, str | None]] = [*pairs_of("--set", settings)]
    pairs += [(name, None) for name in names_of("--set-null", nulls) or ()]
    if not pairs:
        raise BadParameter("give --set or --set-null")
    if len({name.lower() for name, _ in pairs}) < len(pairs):
        raise BadParameter("a column is set twice")
    where = _required(where, "update")
    params = params_of(param, where)
    version, added, deleted = _edit(
        store, table, "update", lambda found: found.update(where, dict(pairs), params)
    )
    said = f"updated {counted(added, 'row')}" if added else ""
    say_change(as_json, table, version, added, deleted, said)


def restore(
    store: StorePath,
    table: TableName,
    to: Annotated[str, Option("--to", metavar="V", help=f"Go back to {VERSION_HELP}.")],
    as_json: AsJson = False,
) -> None:
    """Bring back an earlier version of a table.

    Its rows, columns and indexes come back in one new commit, which can be undone in the same way.
    `history` lists the versions.

    Example:
      bitstrata restore data events --to 41
    """
    target = version_of(to, "--to")
    version, added, deleted = _edit(store, table, "restore", lambda found: found.restore(target))
    changed = rows_changed(added or 0, deleted or 0)
    said = f"restored to {to}{changed and ': '}{changed}"
    say_change(as_json, table, version, added, deleted, said)


def drop(store: StorePath, table: TableName, as_json: AsJson = False) -> None:
    """Drop a table.

    Earlier versions keep it until `gc` has passed them.

    Example:
      bitstrata drop data events
    """
    with open_to_write(store) as database:
        database.drop_table(table)
    say_report(as_json, {"dropped": table}, f"dropped {table}")


def _required(where: str, verb: str) -> str:
    if not (where := where.strip()):
        raise BadParameter(f"the filter is empty. To {verb} every row, give TRUE")
    return where


def _edit(
    store: str, name: str, action: str, change: Callable[[Table], int]
) -> tuple[int, int | None, int | None]:
    """Make a change, and return its version and the rows that it added and deleted."""
    with open_to_write(store) as database:
        table = database.table(name)
        before = table.version
        if (version := change(table)) <= before:
            return version, 0, 0
        # The commit has landed, so a fault that hides its record must not fail the command.
        with suppress(PersistError):
            for commit in database.table(name, version).history(1):
                if (commit.version, commit.action) == (version, action):
                    return version, commit.added, commit.deleted
            return version, 0, 0
        return version, None, None
