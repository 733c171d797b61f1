"""The list of commands, and Click's parser for them."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from inspect import cleandoc
from typing import Any

import click

from index.cli.hints import hinting
from index.cli.output.streams import say
from index.cli.signatures import Command, parameters_of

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
_ABOUT = """Keep event data in a folder or an S3 bucket, and filter it from bitmaps.

Examples:
  bitstrata load data events events.csv
  bitstrata query data events "type = 'login' AND NOT region = 'eu'" --desc
"""
_PATHS = {"store", "dest", "paths", "file", "output"}  # These stay in the file system's encoding.


class _CliCommand(Command):
    def invoke(self, ctx: Any) -> Any:
        for name in ctx.params.keys() - _PATHS:
            ctx.params[name] = _as_typed(ctx.params[name])
        with hinting(ctx.params):
            return super().invoke(ctx)


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def _as_typed(value: Any) -> Any:
    """Read as UTF-8 the bytes of an argument that an ASCII locale could not decode."""
    if type(value) is str:  # Not a choice, which is a subclass.
        return value.encode(errors="surrogateescape").decode(errors="surrogateescape")
    return list(map(_as_typed, value)) if isinstance(value, list | tuple) else value


def build(names: Sequence[str] = tuple(COMMANDS)) -> click.Group:
    """Return the parser of these commands."""
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
    group = _Group(context_settings=settings, help=_help(_ABOUT), no_args_is_help=False)
    click.option(
        "--version",
        is_flag=True,
        default=False,
        is_eager=True,
        callback=_print_version,
        help="Show the version.",
    )(group)
    for name in names:
        function = getattr(import_module(f"index.cli.commands.{COMMANDS[name]}"), name)
        parameters, help = list(parameters_of(function)), _help(function.__doc__)
        group.add_command(_CliCommand(name, callback=function, params=parameters, help=help))
    return group


def prepare(arguments: list[str]) -> Callable[[], None]:
    """Import what a command line needs, and return the function that runs it."""
    name = arguments[0] if arguments else None
    if name in _TAKE_A_FILTER:
        arguments = [_not_an_option(argument) for argument in arguments]
    # Building the other commands would take longer than most queries do.
    parser = build([name]) if name in COMMANDS else build()

    def run() -> None:
        # Not through Click's own `main`, which takes a closed pipe for a failure.
        with (
            suppress(click.exceptions.Exit),
            parser.make_context("bitstrata", arguments) as context,
        ):
            parser.invoke(context)

    return run


def _print_version(context: click.Context, flag: click.Parameter, wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"bitstrata {version('bitstrata')}")
        context.exit()


def _help(text: str) -> str:
    """A docstring, with the mark that keeps the lines of its examples from being reflowed."""
    return cleandoc(text).replace("\nExample", "\n\b\nExample")


def _not_an_option(argument: str) -> str:
    """Put a space before a filter such as `-5 < x`, which would pass for an option."""
    is_filter = re.match(r"-(?!o|-[\w-]+=).*[\s<>=]", argument, re.DOTALL)
    return f" {argument}" if is_filter else argument
