"""What is public stays, is recorded, and is explained."""

import inspect
import re

import pytest

import persist
from index.cli import main, parser
from tests.release import surface
from tools import reference


def test_nothing_recorded_is_gone():
    gone = surface.broken_promises(surface.recorded(), surface.present())
    assert not gone, "users rely on these:\n" + "\n".join(gone)


def test_everything_public_is_recorded():
    new = sorted(surface.present() - surface.recorded())
    advice = "to promise these for good, run `python -m tests.release.surface`:\n"
    assert not new, advice + "\n".join(new)


def test_what_the_manual_does_not_show_is_not_promised(monkeypatch):
    monkeypatch.setattr(persist.Map, "untold", 1, raising=False)
    lines = surface.present()
    assert {"persist.ConflictError.seal", "index.Files() keyword new_only"} <= lines
    assert "persist.Map.untold" not in lines
    assert not [line for line in lines if line.startswith(("persist.Map(", "index.Writer("))]


@pytest.mark.parametrize(
    ("later", "compatible"),
    [
        (lambda a, b=1, c=2, *, k=0, m=0: None, True),
        (lambda a=0, b=1, *, k=0: None, True),
        (lambda a, b=2, *, k=0: None, False),
        (lambda a, c=2, b=1, *, k=0: None, False),
        (lambda a, b=1, *, k=0, m: None, False),
        (lambda a, /, b=1, *, k=0: None, False),
        (lambda a, *, b=1, k=0: None, False),
        (lambda a, b=1: None, False),
    ],
)
def test_only_a_compatible_signature_keeps_every_line(later, compatible):
    before = set(surface.signature_lines("f", lambda a, b=1, *, k=0: None))
    after = set(surface.signature_lines("f", later))
    assert (surface.broken_promises(before, after) == []) == compatible


def test_every_name_and_method_has_a_docstring():
    missing = []
    for name, value in surface.exported():
        if surface.is_class(value):
            # Dataclasses and named tuples make one up from their fields.
            if not value.__doc__ or value.__doc__.startswith(f"{value.__name__}("):
                missing.append(name)
            for member, method in reference.members(value).items():
                if not inspect.getdoc(method):
                    missing.append(f"{name}.{member}")
        elif inspect.isfunction(value) and not value.__doc__:
            missing.append(name)
    assert missing == []


@pytest.mark.parametrize("command", ["", *parser.COMMANDS])
def test_the_help_has_an_example(command, capsys):
    assert main([*command.split(), "--help"]) == 0
    assert re.search(rf"Examples?:\n(.+\n)*.*\bbitstrata {command}", capsys.readouterr().out)
