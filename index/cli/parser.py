"""The list of commands, and Typer's parser for them."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from inspect import cleandoc
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand

from index.cli.hints import hinting
from index.cli.output.streams import say

# Each command, in the order of the help, and its module in `index.cli.commands`.
COMMANDS = {
    "load": "load",
    "query": "query",
    "count": "query",
    "facet": "summaries",
    "histogram": "summaries",
    "aggregate": "summaries",
    "fields": "questions",
    "compare": "questions",
    "context": "questions",
    "hunt": "hunt",
    "sql": "sql",
    "schema": "tables",
    "history": "tables",
    "delete": "edits",
    "update": "edits",
    "restore": "edits",
    "alter": "alter",
    "diff": "changes",
    "follow": "changes",
    "detect": "detect",
    "ui": "ui",
    "status": "status",
    "log": "status",
    "pin": "maintenance",
    "unpin": "maintenance",
    "compact": "maintenance",
    "gc": "maintenance",
    "verify": "maintenance",
    "backup": "maintenance",
    "drop": "edits",
}
_TAKE_A_FILTER = (
    *("query", "count", "facet", "histogram", "aggregate", "sql"),
    *("fields", "compare", "context"),
    *("delete", "update", "diff", "follow"),
)
_PATHS = {"store", "dest", "paths", "file", "output"}  # These stay in the file system's encoding.


class _CliCommand(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Show the arguments as the manual does. Some releases of Typer wrap them in braces."""
        arguments = (each for each in self.params if isinstance(each, TyperArgument))
        return [*(str(each.metavar) for each in arguments), "[OPTIONS]"]

    def invoke(self, ctx: Any) -> Any:
        for name in ctx.params.keys() - _PATHS:
            ctx.params[name] = _as_typed(ctx.params[name])
        with hinting(ctx.params):
            return super().invoke(ctx)


def _as_typed(value: Any) -> Any:
    """Read as UTF-8 the bytes of an argument that an ASCII locale could not decode."""
    if type(value) is str:  # Not a choice, which is a subclass.
        return value.encode(errors="surrogateescape").decode(errors="surrogateescape")
    return list(map(_as_typed, value)) if isinstance(value, list | tuple) else value


def build(names: Sequence[str] = tuple(COMMANDS)) -> Any:
    """Return the parser of these commands."""
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(help=_help(_bitstrata))(_bitstrata)
    for name in names:
        command = getattr(import_module(f"index.cli.commands.{COMMANDS[name]}"), name)
        app.command(name, cls=_CliCommand, help=_help(command))(command)
    return typer.main.get_command(app)


def prepare(arguments: list[str]) -> Callable[[], None]:
    """Import what a command line needs, and return the function that runs it."""
    name = arguments[0] if arguments else None
    if name in _TAKE_A_FILTER:
        arguments = [_shielded(argument) for argument in arguments]
    # Building the other commands would take longer than most queries do.
    parser = build([name]) if name in COMMANDS else build()

    def run() -> None:
        # Not through Typer's own `main`, which takes a closed pipe for a failure.
        with suppress(typer.Exit), parser.make_context("bitstrata", arguments) as context:
            parser.invoke(context)

    return run


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"bitstrata {version('bitstrata')}")
        raise typer.Exit


def _bitstrata(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Keep event data in a folder or an S3 bucket, and filter it from bitmaps.

    Examples:
      bitstrata load data events events.csv
      bitstrata query data events "type = 'login' AND NOT region = 'eu'" --desc
    """


def _help(command: object) -> str:
    """A docstring, with the mark that keeps the lines of its examples from being reflowed."""
    return cleandoc(command.__doc__ or "").replace("\nExample", "\n\b\nExample")


def _shielded(argument: str) -> str:
    """Put a space before a filter such as `-5 < x`, which would pass for an option."""
    is_filter = re.match(r"-(?!o|-[\w-]+=).*[\s<>=]", argument, re.DOTALL)
    return f" {argument}" if is_filter else argument
