"""Make docs/reference.md from the docstrings: `python -m tools.reference`."""

import dataclasses
import enum
import inspect
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
MODULES = ("index", "persist", "persist.commands", "persist.testing")

# In a class's docstring, this section describes the arguments that many of its methods take.
SHARED = "Common arguments"

_LISTS = ("Args", SHARED, "Attributes", "Raises")
_HEADING = re.compile(rf"^({'|'.join(_LISTS)}|Returns|Yields):\n", re.M)
_ENTRY = re.compile(r"^(\S[^:\n]*): (.*(?:\n +.*)*)", re.M)
_WIDTH = 100
_INTRODUCTION = """\
# API reference

This page lists every public name. It is made from the docstrings by `python -m tools.reference`, so
change those and not the page. Any call that reaches storage may also raise the
[errors of `persist`](persist.md#errors).
"""


class Docstring(NamedTuple):
    """The text before the first section, and each section's text by its heading."""

    text: str
    sections: dict[str, str]

    def entries(self, heading: str) -> dict[str, str]:
        """Return the `name: meaning` lines of a section."""
        return dict(_ENTRY.findall(self.sections.get(heading, "")))


def docstring(value: object) -> Docstring:
    # A class does not inherit its text, and the one that a dataclass generates says nothing.
    own = vars(value).get("__doc__") if inspect.isclass(value) else inspect.getdoc(value)
    if own is None or own.startswith(f"{getattr(value, '__name__', '')}("):
        own = ""
    text, *rest = _HEADING.split(inspect.cleandoc(own))
    bodies = (textwrap.dedent(body).strip() for body in rest[1::2])
    return Docstring(text.strip(), dict(zip(rest[::2], bodies, strict=True)))


def is_ours(value: object) -> bool:
    return getattr(value, "__module__", "").split(".")[0] in MODULES


def is_alias(value: object) -> bool:
    """Say whether this is a type alias, which has no docstring of its own."""
    return not (inspect.isfunction(value) or inspect.isclass(value))


def exported(module: str) -> dict[str, Any]:
    """Return a module's public names: `open` first, and then the rest in alphabetical order."""
    found = import_module(module)
    names = sorted(found.__all__, key=lambda name: (name != "open", name.lower()))
    return {name: getattr(found, name) for name in names}


def members(cls: type) -> dict[str, Any]:
    """Return the public methods and properties of a class, in alphabetical order."""
    found = {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        for name, value in vars(base).items():
            function = getattr(value, "fget", None) or getattr(value, "__func__", value)
            # `after_fork` is a hook for persist to call, and `test_` methods are for pytest.
            public = not name.startswith(("_", "test_")) and name != "after_fork"
            if public and inspect.isfunction(function) and is_ours(function):
                found[name] = getattr(cls, name)
    return dict(sorted(found.items()))


def parameters(function: Any) -> list[inspect.Parameter]:
    found = inspect.signature(function).parameters.values()
    return [each.replace(annotation=each.empty) for each in found if each.name != "self"]


def _call(name: str, function: Any) -> str:
    line = f"{name}{inspect.Signature(parameters(function))}"
    lines = textwrap.wrap(line, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)
    return "\n".join(["```py", *lines, "```"])


def _wrapped(text: str, indent: str = "") -> str:
    line = " ".join(text.split())
    return textwrap.fill(
        line, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _described(value: object) -> Iterator[str]:
    doc = docstring(value)
    yield doc.text
    for heading, body in doc.sections.items():
        if heading in _LISTS:
            entries = doc.entries(heading).items()
            yield f"**{heading}**"
            yield "\n".join(_wrapped(f"- `{name}`: {text}", "  ") for name, text in entries)
        else:
            yield _wrapped(f"**{heading}:** {body}")


def is_constructed(cls: type) -> bool:
    """Say whether users make these themselves, and are not only handed them."""
    is_record = dataclasses.is_dataclass(cls) or hasattr(cls, "__match_args__")
    return not issubclass(cls, Exception) and (is_record or "Args" in docstring(cls).sections)


def describe_class(name: str, cls: type) -> Iterator[str]:
    short = name.rpartition(".")[2]
    if issubclass(cls, Exception):
        yield f"A kind of {' and '.join(f'`{base.__name__}`' for base in cls.__bases__)}."
    elif issubclass(cls, enum.Enum):
        yield f"One of {', '.join(f'`{member.name}`' for member in cls)}."
    elif is_constructed(cls):
        yield _call(name, cls)
    yield from _described(cls)
    for member, value in members(cls).items():
        yield f"#### {short}.{member}"
        yield _call(member, value) if callable(value) else "A property."
        yield from _described(value)


def _module(module: str) -> Iterator[str]:
    names = exported(module)
    documented = [name for name, value in names.items() if not is_alias(value)]
    yield f"## {module}"
    yield docstring(import_module(module)).text
    yield _wrapped(
        ", ".join(f"[{n}](#{(module + n).replace('.', '').lower()})" for n in documented)
    )
    if aliases := [f"`{name}`" for name in names if name not in documented]:
        yield _wrapped(f"Type aliases, for annotations: {', '.join(aliases)}.")
    for short in documented:
        name, value = f"{module}.{short}", names[short]
        yield f"### {name}"
        if inspect.isclass(value):
            yield from describe_class(name, value)
        else:
            yield _call(name, value)
            yield from _described(value)


def page() -> str:
    blocks = (block for module in MODULES for block in _module(module))
    return "\n".join([_INTRODUCTION, *(f"{block}\n" for block in blocks if block)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
