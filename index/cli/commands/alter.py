"""`alter`: changing a table's columns, indexes and name."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Annotated, Any

from click import BadParameter

import index
from index import Database, InputError
from index.cli.arguments import (
    AsJson,
    StorePath,
    TableName,
    names_of,
    open_to_write,
    pairs_of,
)
from index.cli.errors import CommandError
from index.cli.output.notes import progress_bar, without_notes
from index.cli.output.streams import say, say_json
from index.cli.signatures import Option
from index.values import parse_type

Names = list[str] | None


@dataclass(frozen=True)
class _Step:
    """One call of a method of `Table`."""

    said: str
    method: str
    arguments: tuple[str, ...]

    @property
    def reads_rows(self) -> bool:
        return self.method in ("create_index", "set_type")

    def run(self, table: index.Table, progress: Callable[[float], None] | None = None) -> int:
        options = {"progress": progress} if self.reads_rows else {}
        version: int = getattr(table, self.method)(*self.arguments, **options)
        return version


def _flag(name: str, metavar: str, help: str) -> Any:
    return Option(name, metavar=metavar, help=help)


def alter(
    store: StorePath,
    table: TableName,
    drop_index: Annotated[Names, _flag("--drop-index", "A,B", "Drop these indexes.")] = None,
    drop_search: Annotated[Names, _flag("--drop-search", "A,B", "Drop search indexes.")] = None,
    drop_column: Annotated[Names, _flag("--drop-column", "A,B", "Drop these columns.")] = None,
    rename: Annotated[Names, _flag("--rename", "A=B", "Rename a column. Repeatable.")] = None,
    add_column: Annotated[Names, _flag("--add-column", "A=TYPE", "Add one. Repeatable.")] = None,
    types: Annotated[Names, _flag("--type", "A=TYPE", "Change a type. Repeatable.")] = None,
    add_index: Annotated[Names, _flag("--add-index", "A,B", "Index columns or paths.")] = None,
    add_search: Annotated[Names, _flag("--add-search", "A,B", "Index their words.")] = None,
    time: Annotated[str | None, _flag("--time", "PATH", "Set the events' time.")] = None,
    rename_to: Annotated[str | None, _flag("--rename-to", "NAME", "Rename the table.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change a table's columns, indexes, time or name.

    The changes are made in the order of the flags below, and each is a commit of its own. All are
    checked against the table's columns before the first. If an index build is interrupted, run the
    command again.

    Examples:
      bitstrata alter data events --add-index ip --add-search message
      bitstrata alter data events --rename usr=user --type ms=float64
    """
    steps = [
        *_each("dropped the index of", "drop_index", "--drop-index", drop_index, "values"),
        *_each("dropped the search index of", "drop_index", "--drop-search", drop_search, "search"),
        *_each("dropped the column", "drop_column", "--drop-column", drop_column),
        *_pairs("renamed {} to {}", "rename_column", "--rename", rename),
        *_pairs("added the column {} as {}", "add_column", "--add-column", add_column),
        *_pairs("changed the type of {} to {}", "set_type", "--type", types),
        *_each("indexed", "create_index", "--add-index", add_index, "values"),
        *_each("indexed the words of", "create_index", "--add-search", add_search, "search"),
    ]
    if time is not None:
        steps.append(_Step(f"set the time to {time}", "set_time", (time,)))
    if not steps and rename_to is None:
        raise BadParameter("say what to change, as with --add-index or --drop-column")
    changes = []
    with open_to_write(store) as database:
        for said, version in _run(database, table, steps, rename_to):
            changes.append({"change": said, "version": version})
            if not as_json:
                say(f"{table}: {said} (version {version})")
    if as_json:
        name = rename_to or table
        say_json({"table": name, "version": changes[-1]["version"], "changes": changes})


def _each(said: str, method: str, flag: str, given: Names, *rest: str) -> list[_Step]:
    return [_Step(f"{said} {name}", method, (name, *rest)) for name in names_of(flag, given) or ()]


def _pairs(said: str, method: str, flag: str, given: Names) -> list[_Step]:
    pairs = [(name, value.strip()) for name, value in pairs_of(flag, given)]
    try:
        for _, kind in pairs if method != "rename_column" else ():
            parse_type(kind)
    except InputError as error:
        raise BadParameter(str(error), param_hint=flag) from None
    return [_Step(said.format(*pair), method, pair) for pair in pairs]


def _run(
    database: Database, name: str, steps: list[_Step], new_name: str | None
) -> Iterator[tuple[str, int]]:
    table = database.table(name)
    if len(steps) + (new_name is not None) > 1:
        _rehearse(table, steps, new_name)
        if new_name in database.tables():
            raise CommandError(f"the table {new_name!r} exists already")
    for done, step in enumerate(steps):
        try:
            with progress_bar("Indexing") if step.reads_rows else nullcontext() as progress:
                version = step.run(table, progress)
        except InputError as error:
            made = "; ".join(each.said for each in steps[:done])
            raise CommandError(f"{error}. Done before that: {made}" if made else error) from None
        yield step.said, version
    if new_name is not None:
        yield f"renamed to {new_name}", database.rename_table(name, new_name)


def _rehearse(table: index.Table, steps: list[_Step], new_name: str | None) -> None:
    """Make the changes to an empty copy, which refuses all that does not depend on the values."""
    with index.open("memory://") as scratch, without_notes():
        indexed = table.indexed
        copy = scratch.create_table(
            table.name, table.schema, indexed, table.key, search=table.searched
        )
        for step in steps:
            step.run(copy)
        if new_name is not None:
            scratch.rename_table(table.name, new_name)
