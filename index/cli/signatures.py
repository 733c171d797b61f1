"""A command's arguments and flags, as its function's annotations declare them to Click.

Typer does the same, but importing it adds a fifth to the time of a command that queries.
"""

import inspect
from collections.abc import Callable, Iterator
from enum import EnumType
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click


class Argument:
    """`parser` turns the text of one that is given into its value. `min` and `max` bound an int."""

    def __init__(
        self,
        *flags: str,
        help: str,
        metavar: str | None = None,
        parser: Callable[[str], object] | None = None,
        min: int | None = None,
        max: int | None = None,
    ) -> None:
        self.flags, self.help, self.metavar = flags, help, metavar
        self.parser, self.min, self.max = parser, min, max


class Option(Argument):
    """If it names no flag, that is its parameter's name."""


def parameters_of(function: Callable[..., None]) -> Iterator[click.Parameter]:
    for parameter in inspect.signature(function).parameters.values():
        kind, declared = get_args(parameter.annotation)
        yield _parameter(parameter.name, kind, declared, parameter.default)


def _parameter(name: str, kind: Any, declared: Argument, default: Any) -> click.Parameter:
    if get_origin(kind) in (Union, UnionType):
        kind = next(each for each in get_args(kind) if each is not NoneType)
    is_list, parser = get_origin(kind) is list, declared.parser
    read = parser or (kind if isinstance(kind, EnumType) else None)

    def value_of(context: click.Context, parameter: click.Parameter, given: Any) -> Any:
        if is_list:
            return list(given) or None
        return given if given is None or read is None else read(given)

    settings: dict[str, Any] = {"metavar": declared.metavar, "callback": value_of}
    settings |= {"required": True} if default is inspect.Parameter.empty else {"default": default}
    if kind is not bool:
        settings["type"] = str if parser or is_list else _type_of(kind, declared)
    if not isinstance(declared, Option):
        return _Positional(name, declared.help, nargs=-1 if is_list else 1, **settings)
    flags = declared.flags or ["--" + name.replace("_", "-")]
    settings |= {"help": declared.help, "show_default": kind is not bool}
    return click.Option([name, *flags], is_flag=kind is bool or None, multiple=is_list, **settings)


def _type_of(kind: Any, declared: Argument) -> Any:
    if isinstance(kind, EnumType):
        return click.Choice(list(map(str, kind)), case_sensitive=False)
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind), case_sensitive=False)
    return kind if declared.min is None else _Within(declared.min, declared.max)


class _Within(click.IntRange):
    name = "whole number"  # As in "x is not a valid whole number".


class _Positional(click.Argument):
    def __init__(self, name: str, meaning: str, **settings: Any) -> None:
        super().__init__([name], **settings)
        self.meaning = meaning


class Command(click.Command):
    """Its help shows its arguments as the manual does, and says what they are."""

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*(name for name, _ in self._arguments()), "[OPTIONS]"]

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(ctx, formatter)
        with formatter.section("Arguments"):
            formatter.write_dl(self._arguments())

    def _arguments(self) -> list[tuple[str, str]]:
        arguments = (each for each in self.params if isinstance(each, _Positional))
        return [(str(each.metavar), each.meaning) for each in arguments]
