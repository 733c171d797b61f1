"""Collects the notes that the library writes while it answers one request."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str]] = ContextVar("the notes of this request")


class _Collector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _collected.get([]).append(record.getMessage())


_collector = _Collector(logging.WARNING)


@contextmanager
def collecting_notes() -> Iterator[list[str]]:
    logging.getLogger("index").addHandler(_collector)  # Adding it again changes nothing.
    notes: list[str] = []
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)
