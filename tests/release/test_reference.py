"""The generated pages are current, and the docstrings that they are made from are complete."""

import inspect
import re

import pytest

from tools import flags, reference
from tools.reference import SHARED, docstring, parameters


def gaps(function, shared=()):
    """Yield what a function's docstring lacks, or has wrong."""
    doc = docstring(function)
    if not doc.text:
        yield "a summary"
    if not callable(function):  # A property.
        return
    taken, described = [each.name for each in parameters(function)], doc.entries("Args")
    yield from (f"Args: {name}" for name in taken if name not in described and name not in shared)
    yield from (f"there is no argument {name}" for name in described if name not in taken)
    # A summary such as "Return the names" needs no section that says the same.
    said = re.match(r"(Lazily )?(return|yield|say)\b", doc.text, re.I)
    returns = inspect.signature(function).return_annotation not in (None, "None")
    if returns and not (said or {"Returns", "Yields"} & doc.sections.keys()):
        yield "Returns"
    raised = set(re.findall(r"^\s+raise (\w+Error)\b", inspect.getsource(function), re.M))
    yield from (f"Raises: {name}" for name in sorted(raised - {*doc.entries("Raises"), *shared}))


@pytest.mark.parametrize("tool", [reference, flags], ids=lambda tool: tool.__name__)
def test_the_page_is_current(tool):
    current = tool.PAGE.read_text(encoding="utf-8") == tool.page()
    assert current, f"run python -m {tool.__name__}"


@pytest.mark.parametrize("module", reference.MODULES)
def test_public_docstrings_have_their_sections(module):
    found = []
    for name, value in reference.exported(module).items():
        if inspect.isfunction(value):
            found += [f"{name}: {gap}" for gap in gaps(value)]
        elif not reference.is_alias(value):
            doc = docstring(value)
            found += [] if doc.text else [f"{name}: a summary"]
            shared = {*doc.entries(SHARED), *doc.entries("Raises")}
            for member, function in reference.members(value).items():
                found += [f"{name}.{member}: {gap}" for gap in gaps(function, shared)]
    assert found == []


def test_an_incomplete_docstring_is_caught():
    def halve(number, exact=False) -> int:
        """Divide by two.

        Args:
            number: What to divide. This entry goes on
                for a second line: with a colon.
            rounding: It was removed.
        """
        raise ValueError

    expected = ["Args: exact", "there is no argument rounding", "Returns", "Raises: ValueError"]
    assert list(gaps(halve)) == expected
