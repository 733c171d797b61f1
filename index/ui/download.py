"""A response that streams rows as a file, in the command line's formats."""

import io
import re
from contextlib import closing, suppress
from typing import Any, BinaryIO, cast

import anyio
import pyarrow as pa
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from index.render.files import write_file
from index.render.sinks import Sink


class Download(Response):
    """After a failure the body is never ended, so the browser does not keep a part as the whole."""

    media_type = "application/octet-stream"

    def __init__(self, rows: pa.RecordBatchReader, name: str, format: str) -> None:
        self._rows, self._format = rows, format
        stem = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII).strip("_-")[:100] or "rows"
        self.status_code, self.background = 200, None
        self.init_headers({"Content-Disposition": f'attachment; filename="{stem}.{format}"'})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = _Body(send, self.raw_headers)
        failure = None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(body.watch, receive)
            try:
                await anyio.to_thread.run_sync(self._write, body)
                await body.send(b"", more=False)
            except Exception as error:
                failure = error  # Raised here, the task group would wrap it in a group.
            tasks.cancel_scope.cancel()
        if failure is not None:
            raise failure

    def _write(self, body: "_Body") -> None:
        with closing(self._rows) as rows, suppress(BrokenPipeError):  # The user has cancelled.
            sink = Sink(cast(BinaryIO, body), "the browser")
            write_file(sink, self._format, rows.schema, rows, True)


class _Body(io.RawIOBase):
    """A file for a worker thread. Each write waits until the browser has room for it."""

    def __init__(self, send: Send, headers: list[tuple[bytes, bytes]]) -> None:
        self._send, self._headers = send, headers
        self._begun = self._abandoned = False

    def write(self, data: Any) -> int:
        if self._abandoned:
            raise BrokenPipeError
        anyio.from_thread.run(self.send, bytes(data))
        return len(data)

    async def send(self, data: bytes, more: bool = True) -> None:
        if not self._begun:  # Until now, a failure could still be reported as one.
            self._begun = True
            start = {"type": "http.response.start", "status": 200, "headers": self._headers}
            await self._send(start)
        await self._send({"type": "http.response.body", "body": data, "more_body": more})

    async def watch(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._abandoned = True
