"""`Writer`: single rows from many callers, committed together."""

from typing import Self

from index.errors import InputError
from index.query.live import LiveTable
from index.upkeep import due
from index.write.load import Load
from index.write.staging import OnConflict
from index.write.writer.buffer import Buffer
from index.write.writer.pending import RowFuture
from persist.bulk import whole_number


class Writer:
    """Takes single rows from many threads or tasks, and commits all that wait together.

    Get one from `Table.writer`. Leaving its `with` or `async with` block closes it, also after an
    exception. In the child of a `fork` it starts empty, since the waiting rows are the parent's.
    """

    def __init__(
        self, live: LiveTable, max_delay: float, max_rows: int, *, on_conflict: OnConflict = "error"
    ) -> None:
        live.handle.check_writable()
        Load(None, due.after, on_conflict)  # Refuses an unknown word.
        if on_conflict != "error" and live.current().manifest.key_name is None:
            raise InputError(f"on_conflict={on_conflict!r} needs a table with a key")
        if isinstance(max_delay, bool) or not (
            isinstance(max_delay, int | float) and max_delay >= 0
        ):
            raise InputError(f"max_delay must be seconds, zero or more, not {max_delay!r}")
        max_rows = whole_number("max_rows", max_rows, 1, None, InputError)
        self._buffer = Buffer(live, max_delay, max_rows, on_conflict, due.after)

    def add(self, row: object) -> RowFuture:
        """Copy a row into the buffer. If that is full, first wait for room.

        Args:
            row: A dict, a dataclass, a msgspec struct or a pydantic model.

        Returns:
            A `concurrent.futures.Future`, which can also be awaited. Once the row is durable, it
            gives the version. It raises `InputError` if the table cannot take this row,
            `CommitUnknownError` if the row may or may not be there, and another `PersistError`
            if it is not.

        Raises:
            RejectedError: The writer is closed.
        """
        return self._buffer.add(row)

    def flush(self) -> None:
        """Commit now, and wait until every row added so far has its outcome in its future.

        Raises:
            RejectedError: It was called from the callback of one of this writer's futures.
        """
        self._buffer.flush()

    def close(self) -> None:
        """Refuse further rows, flush, and wait for the upkeep. Closing again does nothing."""
        self._buffer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        import asyncio

        await asyncio.to_thread(self.close)
