"""A record batch reader that says so when it is read a second time.

One of Arrow's own readers would give only the rows that are left, so a second query on a scan would
quietly get a wrong answer. The only kind of reader that Python can subclass is that of an IPC
stream, so this is one.
"""

from collections.abc import Generator, Iterator
from typing import Any

import pyarrow as pa

from index.errors import QueryError

Batches = Generator[pa.RecordBatch, None, None]


class ReadOnce(pa.ipc.RecordBatchStreamReader):  # type: ignore[misc]
    def __init__(self, schema: pa.Schema, batches: Batches) -> None:
        self._messages = _Messages(schema, batches)
        self._exported_at: int | None = None  # Batches read when a library was handed the rest.
        super().__init__(pa.PythonFile(self._messages, "r"))

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        self._check_is_not_spent()
        return self

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        self._check_is_not_spent()
        self._exported_at = self._messages.batches_read
        return super().__arrow_c_stream__(requested_schema)

    def cast(self, target_schema: pa.Schema) -> pa.RecordBatchReader:
        self._check_is_not_spent()
        return super().cast(target_schema)

    def read_all(self) -> pa.Table:
        self._check_is_not_spent()
        # Going through the stream would copy every batch.
        return pa.Table.from_batches(iter(self._messages.next_batch, None), self.schema)

    def close(self) -> None:
        self._messages.close()
        super().close()

    def _check_is_not_spent(self) -> None:
        # A library that stops early, as for a LIMIT, drops rows that its caller never saw. One that
        # has only asked for the schema has taken none.
        is_partly_read = self._exported_at not in (None, self._messages.batches_read)
        if self._messages.is_spent or is_partly_read:
            how_far = "to its end" if self._messages.is_spent else "in part"
            raise QueryError(
                f"this scan has been read {how_far} already. Call scan again, or use to_dataset, "
                "which can be read any number of times"
            )


class _Messages:
    """A file of IPC messages, each made when it is reached. Arrow never reads across two."""

    closed = False

    def __init__(self, schema: pa.Schema, batches: Batches) -> None:
        self._batches, self._rest = batches, memoryview(schema.serialize())
        # A generator that has failed or been closed would go on to report a clean end.
        self._failure: BaseException | None = None
        self.is_spent, self.batches_read = False, 0

    def read(self, size: int) -> memoryview:
        if size and not self._rest and (batch := self.next_batch()) is not None:
            self._rest = memoryview(batch.serialize())
        data, self._rest = self._rest[:size], self._rest[size:]
        return data

    def close(self) -> None:
        self._failure = QueryError("this scan has been closed")
        self._batches.close()

    def next_batch(self) -> pa.RecordBatch | None:
        if self._failure is not None:
            raise self._failure
        try:
            batch = next(self._batches, None)
        except BaseException as error:
            self._failure = error
            raise
        self.is_spent = batch is None
        self.batches_read += 1
        return batch
