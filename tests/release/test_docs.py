"""The manual's examples run, print what it says, and its links lead somewhere."""

import os
import re
import subprocess
import sys
import sysconfig
from contextlib import redirect_stdout
from io import StringIO
from types import ModuleType
from typing import NamedTuple

import pytest

from tests.release.conftest import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)


class Example(NamedTuple):
    language: str
    line: int
    code: str
    output: str | None  # What it must print, if the page says.


def examples(text):
    for block in _FENCE.finditer(text):
        language, code = block.groups()
        line = text.count("\n", 0, block.start(2))
        if language == "python":
            shown = re.match(r"\s*```text\n(.*?)^```$", text[block.end() :], re.M | re.S)
            yield Example(language, line, code, shown and shown[1])
        elif language == "console":
            for command, output in _COMMAND.findall(code):
                checked = output and command.startswith("bitstrata count")
                yield Example(language, line, command, output if checked else None)


def run(text, name, monkeypatch):
    """Run a page's examples in order, in the working folder."""
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    module = ModuleType("example")
    monkeypatch.setitem(sys.modules, module.__name__, module)  # Dataclasses look for it there.
    for language, line, code, output in examples(text):
        if language == "python":
            with redirect_stdout(StringIO()) as stream:
                exec(compile("\n" * line + code, name, "exec"), vars(module))
            printed = stream.getvalue()
        else:
            shell = ["bash", "-o", "pipefail", "-c", code]
            done = subprocess.run(shell, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            assert done.returncode == 0, f"{name}:{line}: {code}\n{done.stderr}"
            printed = done.stdout
        if output is not None:
            assert trimmed(printed) == trimmed(output), f"{name}:{line}: {code}"


def trimmed(text):
    return [line.rstrip() for line in text.rstrip().splitlines()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples(page, tmp_path, monkeypatch, request):
    text = page.read_text()
    code = "\n".join(example.code for example in examples(text))
    if buckets := set(re.findall(r"s3://([a-z0-9.-]+)", code)):
        server = request.getfixturevalue("moto")
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.endpoint)
        client = server.client()
        for bucket in buckets:
            client.create_bucket(Bucket=bucket)
            # Another page may have used the same name.
            for item in client.list_objects_v2(Bucket=bucket).get("Contents", ()):
                client.delete_object(Bucket=bucket, Key=item["Key"])
    monkeypatch.chdir(tmp_path)
    run(text, str(page), monkeypatch)


def test_the_example_of_the_readme_can_be_run_twice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        run((REPOSITORY / "README.md").read_text(), "README.md", monkeypatch)


@pytest.mark.parametrize(
    "text",
    [
        "```python\nprint(1)\n```\n\n```text\n2\n```\n",
        "```python\nx = 1\n```\n```python\nassert x == 2\n```\n",
        "```console\n$ true\noutput\n$ false | cat\n```\n",
        "```console\n$ bitstrata count --help\n3\n```\n",
    ],
)
def test_a_wrong_example_is_caught(text, monkeypatch):
    with pytest.raises(AssertionError):
        run(text, "page", monkeypatch)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", _FENCE.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_relative_links(page):
    prose = re.sub(r"`[^`\n]*`", "", _FENCE.sub("", page.read_text()))
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
