"""An entry's stored bytes as a seekable file, whether they are on disk, on S3 or in a pipe."""

import io
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import IO, Any

from index.errors import InputError
from index.input.options import InputLimits
from index.input.origins.listing import STDIN, InputFile

REQUESTS = 32  # How many small objects are fetched at once.
_PARTS_AHEAD = 4  # How many parts of a large object are fetched at once.


def open_stored(entry: InputFile, limits: InputLimits) -> IO[bytes]:
    if entry.data is not None:
        return io.BytesIO(entry.data)
    if entry.bucket is not None:
        return io.BufferedReader(_RemoteFile(entry, limits.fetch_bytes))
    return open(entry.ref.name, "rb")


def _get(entry: InputFile, start: int = 0, stop: int | None = None) -> bytes:
    key = entry.ref.name.split("/", 3)[3]
    data: bytes = entry.bucket.get(key, start, stop, entry.ref.edition)
    return data


def is_small_object(entry: InputFile, limits: InputLimits) -> bool:
    return entry.bucket is not None and entry.ref.size <= limits.fetch_bytes


def with_bytes(entry: InputFile, limits: InputLimits) -> InputFile:
    """The same entry, with its bytes if it is a small S3 object."""
    wanted = is_small_object(entry, limits) and entry.data is None
    return entry._replace(data=_get(entry)) if wanted else entry


def fetched(entries: Iterable[InputFile], limits: InputLimits) -> Iterator[InputFile]:
    """The same entries, with the bytes of small S3 objects fetched ahead of their turn."""
    waiting: deque[tuple[InputFile, Future[bytes]]] = deque()
    pool, held = ThreadPoolExecutor(REQUESTS, "bitstrata-input"), 0
    try:
        for entry in entries:
            if ahead := is_small_object(entry, limits) and entry.data is None:
                waiting.append((entry, pool.submit(_get, entry)))
                held += entry.ref.size
            while waiting and (
                not ahead or len(waiting) > 2 * REQUESTS or held > 8 * limits.fetch_bytes
            ):
                first, data = waiting.popleft()
                held -= first.ref.size
                yield first._replace(data=data.result())
            if not ahead:
                yield entry
        for first, data in waiting:
            yield first._replace(data=data.result())
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class _RemoteFile(io.RawIOBase):
    """A large S3 object, read in parts. Sequential reads prefetch the parts that follow."""

    def __init__(self, entry: InputFile, part_bytes: int) -> None:
        self._entry, self._size, self._part_bytes = entry, entry.ref.size, part_bytes
        self._position = 0
        self._parts: dict[int, Future[bytes]] = {}
        self._pool = ThreadPoolExecutor(_PARTS_AHEAD, "bitstrata-input")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        number, skipped = divmod(self._position, self._part_bytes)
        data = memoryview(self._part(number))[skipped : skipped + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _part(self, number: int) -> bytes:
        wanted = range(number, number + 1 + _PARTS_AHEAD * (number - 1 in self._parts))
        kept = range(number - 1, number + 1 + _PARTS_AHEAD)
        self._parts = {n: part for n, part in self._parts.items() if n in kept}
        for n in wanted:
            start = n * self._part_bytes
            if n not in self._parts and start < self._size:
                stop = min(start + self._part_bytes, self._size)
                self._parts[n] = self._pool.submit(_get, self._entry, start, stop)
        return self._parts[number].result()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._parts = {}
        super().close()


def spooled(entry: InputFile, limits: InputLimits, cleanup: ExitStack) -> InputFile:
    """Copy a pipe or a file object, so that it can be read twice. A small one stays in memory."""
    if entry.stream is None:
        return entry
    try:
        held, copy = b"", None
        for block in _blocks(entry.stream, limits.block_bytes, cleanup):
            held += block
            if len(held) > limits.block_bytes:
                copy = copy or cleanup.enter_context(_temporary())
                copy.write(held)
                held = b""
        if copy is None:
            return entry._replace(ref=entry.ref._replace(size=len(held)), data=held, stream=None)
        copy.write(held)
        copy.flush()
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{entry.name} cannot be read: {error}") from error
    return entry._replace(ref=entry.ref._replace(name=copy.name, size=copy.tell()), stream=None)


def _temporary() -> Any:
    return tempfile.NamedTemporaryFile(prefix="bitstrata-")


def _blocks(stream: Any, size: int, cleanup: ExitStack) -> Iterator[bytes]:
    if stream == STDIN:
        if not hasattr(sys.stdin, "buffer"):
            raise ValueError("it is closed, or is not a stream of bytes")
        stream = sys.stdin.buffer
    elif isinstance(stream, str):
        stream = cleanup.enter_context(open(stream, "rb"))  # noqa: SIM115
    mark = "\ufeff"  # Text is saved as UTF-8, and a byte-order mark tells the reader so.
    while block := stream.read(size):
        yield (mark + block).encode() if isinstance(block, str) else bytes(block)
        mark = ""
