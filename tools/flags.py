"""Make docs/flags.md from the command's parser: `python -m tools.flags`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from index.cli import parser

PAGE = Path(__file__).resolve().parents[1] / "docs" / "flags.md"

_SHARED_BY = 4  # A flag that so many commands have is described once.
_INTRODUCTION = """\
# Commands and flags

This page is made from the parser by `python -m tools.flags`, so change that and not the page.
[The command line](cli.md) shows the commands at work.
"""

Flag = tuple[str, str]  # How it is written, and what it means.


def _flag(option: Any) -> Flag:
    usage, meaning = ", ".join(option.opts), option.help
    if not option.is_flag:
        usage += f" {option.metavar or '|'.join(option.type.choices)}"
    if option.required:
        meaning += " Required."
    elif option.default and not option.is_flag:
        meaning += f" Default: {option.default}."
    return usage, meaning


def _flags(command: Any) -> list[Flag]:
    return [_flag(each) for each in command.params if each.param_type_name == "option"]


def _table(flags: list[Flag]) -> Iterator[str]:
    yield from ("| Flag | Meaning |", "|---|---|")
    for usage, meaning in flags:
        cells = (f"`{usage}`", " ".join(meaning.split()).replace("*", r"\*"))
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _section(name: str, command: Any, shared: list[Flag]) -> Iterator[str]:
    arguments = [each.metavar for each in command.params if each.param_type_name == "argument"]
    yield f"## {name}"
    yield f"`{' '.join(['bitstrata', name, *arguments])}`"
    yield command.help.partition("\n\b\n")[0].strip()
    flags = _flags(command)
    if own := [flag for flag in flags if flag not in shared]:
        yield "\n".join(_table(own))
    if common := [flag[0].split()[0].rstrip(",") for flag in flags if flag in shared]:
        yield f"[Shared flags](#shared-flags): `{'`, `'.join(common)}`."


def page() -> str:
    commands = parser.build().commands
    uses = Counter(flag for command in commands.values() for flag in _flags(command))
    shared = [flag for flag, count in uses.items() if count >= _SHARED_BY]
    blocks = [", ".join(f"[{name}](#{name})" for name in commands)]
    blocks += ["## Shared flags", "\n".join(_table(shared))]
    blocks += (block for each in commands.items() for block in _section(*each, shared))
    return "\n".join([_INTRODUCTION, *(f"{block}\n" for block in blocks)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
