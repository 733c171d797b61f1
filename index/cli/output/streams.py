"""Standard output and standard error."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from index.render.escapes import visible
from index.render.sinks import OutputError, Sink, output_file


def standard_output() -> Sink:
    if sys.stdout is None:
        raise OutputError("cannot write to standard output: it is closed")
    return Sink(sys.stdout.buffer, "standard output")


def say(*lines: str) -> None:
    """Write lines of a result."""
    text = "".join(f"{visible(line)}\n" for line in lines)
    standard_output().write_text(text.encode(errors="backslashreplace"))


def say_json(report: object) -> None:
    say(json.dumps(report))


def say_report(as_json: bool, report: object, *lines: str) -> None:
    if as_json:
        say_json(report)
    else:
        say(*lines)


def note(*lines: str) -> None:
    """Write lines that are no part of the result."""
    if sys.stderr is not None:
        text = "".join(f"{visible(line)}\n" for line in lines)
        sys.stderr.write(text.encode(errors="backslashreplace").decode())
        sys.stderr.flush()


@contextmanager
def destination(path: str | None) -> Iterator[Sink]:
    """Open standard output, or a file that gets its name only if the block ends well."""
    if path is None or path == "-":
        yield standard_output()
    else:
        with output_file(path) as sink:
            yield sink
