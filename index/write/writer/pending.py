"""A row that waits for its commit, and the future that tells its caller the outcome."""

from collections.abc import Generator, Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple

from index.errors import InputError
from index.input.objects.plain import PLAIN, fields_of, plain

_SMALL = PLAIN - {list, dict, str, bytes}  # Values of these types cannot change, either.
_VALUE_BYTES = 64  # About what Python needs for a small value and its place in a dict.


class RowFuture(Future[int]):
    """The version that has a row. A coroutine can await it, and nobody can cancel it."""

    def __init__(self) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()

    def __await__(self) -> Generator[Any, None, int]:
        import asyncio

        return asyncio.wrap_future(self).__await__()


class Pending(NamedTuple):
    row: dict[Any, Any]
    future: RowFuture


def fail(rows: Iterable[Pending], error: BaseException) -> None:
    """Fail the futures of those rows that have no outcome yet."""
    for each in rows:
        if not each.future.done():
            each.future.set_exception(error)


def copied(row: object) -> tuple[dict[Any, Any], int]:
    """Return a copy of a row that shares nothing mutable with it, and its rough size in memory."""
    try:
        if (fields := row.copy() if type(row) is dict else fields_of(row)) is None:
            raise InputError(
                "a row must be a dict, a dataclass, a msgspec struct or a pydantic model, "
                f"not {row!r:.80}"
            )
        if not fields:
            raise InputError("the row is empty: a row needs a column")
        size = _VALUE_BYTES * len(fields)
        for name, value in fields.items():
            if (kind := type(value)) is str:
                size += len(value)
            elif kind not in _SMALL:
                fields[name] = own = plain(value)
                size += _size(own)
        return fields, size
    except RecursionError:
        raise InputError("the row contains itself, or nests too deeply") from None


def _size(value: object) -> int:
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return _VALUE_BYTES * len(value) + sum(map(_size, items))
    return len(value) if isinstance(value, str | bytes) else 0
