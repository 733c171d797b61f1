"""What the manual shows, as lines of text. `python -m tests.release.surface` records what is new.

Each line is one promise, so a compatible change only ever adds lines. Recording never takes one
away.
"""

import dataclasses
import inspect
import re
from functools import cache
from inspect import Parameter
from pathlib import Path

from index.cli import parser
from tools import reference

RECORD = Path(__file__).with_name("surface.txt")

_FOR_CONTRIBUTORS = {"architecture", "format", "format-tables", "performance"}
_PROTOCOLS = {"__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__len__"}
_PROTOCOLS |= {"__bytes__", "__contains__", "__getitem__"}
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def exported():
    """Yield each name of the reference, with its module in front, and its value."""
    for module in reference.MODULES:
        for name, value in reference.exported(module).items():
            yield f"{module}.{name}", value


def is_class(value):
    return inspect.isclass(value) and reference.is_ours(value)


@cache
def _used_in_the_manual():
    """Return the attributes that its pages use or name."""
    pages = set(reference.PAGE.parent.rglob("*.md")) - {reference.PAGE}
    text = "".join(page.read_text() for page in pages if page.stem not in _FOR_CONTRIBUTORS)
    return set(re.findall(r"[.`](\w+)", text))


def _shown(name, cls):
    """Return a class's methods, and those of its attributes that users are told of."""
    section = "".join(reference.describe_class(name, cls))
    told = _used_in_the_manual() | set(re.findall(r"(?:[.`(]|,\s+)(\w+)", section))
    ours = (vars(base) for base in cls.__mro__ if reference.is_ours(base))
    return {*reference.members(cls), *(_attributes(cls) & told), *(_PROTOCOLS & set().union(*ours))}


def _attributes(cls):
    names = set()
    for base in filter(reference.is_ours, cls.__mro__):
        names.update(inspect.get_annotations(base))
        names.update(name for name, value in vars(base).items() if not inspect.isroutine(value))
        initializer = vars(base).get("__init__")
        if inspect.isfunction(initializer) and not dataclasses.is_dataclass(base):
            for targets in re.findall(r"^\s*(self\..*) = ", inspect.getsource(initializer), re.M):
                names.update(re.findall(r"self\.(\w+)", targets.rpartition(" = ")[0] or targets))
    return {name for name in names if not name.startswith("_")}


def signature_lines(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = 0
    for place, each in enumerate(parameters, 1):
        if each.kind in _POSITIONAL:
            keyword = "" if each.kind is Parameter.POSITIONAL_ONLY else f" {each.name}"
            line = f"{name}() argument {place}{keyword}"
        elif each.kind is Parameter.KEYWORD_ONLY:
            line = f"{name}() keyword {each.name}"
        else:
            yield f"{name}() takes any {each.kind.description}"
            continue
        yield line
        if each.default is Parameter.empty:
            required += 1
        else:
            yield f"{line} = {each.default!r}"
    # This line is what a new argument without a default would take away.
    yield f"{name}() requires {required}"


def class_lines(name, cls):
    for base in cls.__mro__[1:] if issubclass(cls, Exception) else ():
        if base is not object and base is not BaseException:
            yield f"{name} is a {base.__name__}"
    if issubclass(cls, tuple):
        yield f"{name} unpacks as {', '.join(cls._fields)}"
    if reference.is_constructed(cls):
        yield from signature_lines(name, cls)
    yield from (f"{name}.{member}" for member in _shown(name, cls))
    for member, value in reference.members(cls).items():
        if callable(value):
            yield from signature_lines(f"{name}.{member}", value)


def command_lines(name, command):
    yield name
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        if each in arguments:
            many = "..." if each.nargs == -1 else ""
            lines = [f"{name} argument {arguments.index(each) + 1} {each.name}{many}"]
        else:
            value = "" if each.is_flag else " VALUE..." if each.multiple else " VALUE"
            lines = [f"{name} {flag}{value}" for flag in (*each.opts, *each.secondary_opts)]
        yield from lines
        yield from (f"{lines[0]} may be {choice}" for choice in getattr(each.type, "choices", ()))
        if isinstance(each.default, str | int | float) and not each.required:
            yield f"{lines[0]} = {getattr(each.default, 'value', each.default)!r}"
    yield f"{name} requires {sum(each.required for each in command.params)}"


def present():
    lines = set()
    for name, value in exported():
        lines.add(name)
        if is_class(value):
            lines.update(class_lines(name, value))
        elif inspect.isfunction(value):
            lines.update(signature_lines(name, value))
    root = parser.build()
    lines.update(command_lines("bitstrata", root))
    for name, command in root.commands.items():
        lines.update(command_lines(f"bitstrata {name}", command))
    return lines


def broken_promises(before, now):
    """Return the lines that are gone. A function that requires fewer arguments breaks none."""
    fewer = (re.fullmatch(r"(.* requires )(\d+)", line) for line in now)
    eased = {f"{found[1]}{int(found[2]) + more}" for found in fewer if found for more in range(9)}
    return sorted(before - now - eased)


def recorded():
    return set(RECORD.read_text().splitlines())


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | present())))
