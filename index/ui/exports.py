"""Streams all the matches as a file, and remembers how that went, for the page to ask.

A browser tells a page nothing about a download that it has begun.
"""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, BinaryIO, cast

import anyio
import pyarrow as pa
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from index.render.csv import guard_note
from index.render.files import write_file
from index.render.sinks import Sink
from index.ui.failures import EXPECTED, report_of
from index.ui.questions import EXPORT_SECONDS, Answer, Export, Outcome
from index.ui.store import Reopening

_KEPT_OUTCOMES = 100


class Exports:
    def __init__(self, source: Reopening) -> None:
        self._source = source
        self._outcomes: dict[str, Answer] = {}

    def download(self, asked: Export) -> Response:
        stem = re.sub(r"[^\w-]+", "_", asked.table, flags=re.ASCII).strip("_-")[:100] or "rows"
        return _Download(f"{stem}.{asked.format}", lambda sink: self._export(asked, sink))

    def outcome(self, asked: Outcome) -> Answer:
        return self._outcomes.get(asked.ticket, {"state": "running"})

    def _export(self, asked: Export, sink: Sink) -> None:
        try:
            outcome = {"state": "done", **self._write(asked, sink)}
        except BrokenPipeError:
            outcome = {"state": "cancelled"}
        except Exception as error:
            outcome = {"state": "failed", **report_of(error)[1]}
            raise
        finally:
            latest = [*self._outcomes.items(), (asked.ticket, outcome)]
            self._outcomes = dict(latest[-_KEPT_OUTCOMES:])

    def _write(self, asked: Export, sink: Sink) -> Answer:
        sizes = []

        def counted(rows: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
            for batch in rows:
                sizes.append(len(batch))
                yield batch

        with self._source.store() as store:
            rows = store.open(asked).table.scan(
                asked.where,
                asked.columns,
                order_by=asked.order_by,
                descending=asked.descending,
                as_json=asked.format != "parquet",
                timeout=EXPORT_SECONDS,
            )
            with closing(rows):
                guarded = write_file(sink, asked.format, rows.schema, counted(rows), guard=True)
        return {"rows": sum(sizes), "guarded": guard_note(guarded) if guarded else None}


class _Download(Response):
    """After a failure the body is never ended, so the browser does not keep a part as the whole."""

    media_type = "application/octet-stream"

    def __init__(self, name: str, write: Callable[[Sink], None]) -> None:
        self._write = write
        self.status_code, self.background = 200, None
        self.init_headers({"Content-Disposition": f'attachment; filename="{name}"'})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = _Body(send, self.raw_headers)
        failure = None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(body.watch, receive)
            try:
                await anyio.to_thread.run_sync(
                    self._write, Sink(cast(BinaryIO, body), "the browser")
                )
                await body.send(b"", more=False)
            except Exception as error:
                failure = error  # Raised here, the task group would wrap it in a group.
            tasks.cancel_scope.cancel()
        if failure is not None and not (body.begun and isinstance(failure, EXPECTED)):
            raise failure


class _Body(io.RawIOBase):
    """A file for a worker thread. Each write waits until the browser has room for it."""

    def __init__(self, send: Send, headers: list[tuple[bytes, bytes]]) -> None:
        self._send, self._headers = send, headers
        self.begun = self._abandoned = False

    def write(self, data: Any) -> int:
        if self._abandoned:
            raise BrokenPipeError
        anyio.from_thread.run(self.send, bytes(data))
        return len(data)

    async def send(self, data: bytes, more: bool = True) -> None:
        if not self.begun:  # Until now, a failure could still be reported as one.
            self.begun = True
            start = {"type": "http.response.start", "status": 200, "headers": self._headers}
            await self._send(start)
        await self._send({"type": "http.response.body", "body": data, "more_body": more})

    async def watch(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._abandoned = True
