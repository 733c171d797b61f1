"""Notes tell the user of a guess that may be wrong, or of something that was skipped."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_written: ContextVar[set[str]] = ContextVar("notes written")


def note(text: str) -> None:
    """Write a note. The command line prints the warnings of this logger as `note:` lines."""
    if text not in (written := _written.get(set())):
        written.add(text)
        logging.getLogger("index").warning("%s", text)


@contextmanager
def each_note_once(written: set[str]) -> Iterator[None]:
    """On this thread, leave out the notes that are in `written`, and add the others to it."""
    token = _written.set(written)
    try:
        yield
    finally:
        _written.reset(token)
