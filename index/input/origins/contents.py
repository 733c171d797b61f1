"""The plain bytes of each input: archives are opened, and compression is undone."""

import bz2
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

import pyarrow as pa
from zlib_ng import gzip_ng, zlib_ng

from index.errors import InputError
from index.input.notes import Notes
from index.input.options import InputLimits
from index.input.origins.fetching import fetched, open_stored
from index.input.origins.listing import Document, InputFile, changed
from index.input.origins.names import is_companion, is_doubtful, named_format

_HEAD_BYTES = 128 << 10
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P))|(?P<xz>\xfd7zXZ\x00)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)|(?P<lz4>\x04\x22\x4d\x18)"
    rb"|(?P<zip>PK(?:\x03\x04|\x05\x06))"
)
_UNPACKERS: dict[str | None, Callable[[Any], Any]] = {
    "gzip": gzip_ng.open,  # Three times as fast as Python's own.
    "bz2": bz2.open,
    "xz": lzma.open,
    "zstd": partial(pa.CompressedInputStream, compression="zstd"),
    "lz4": partial(pa.CompressedInputStream, compression="lz4"),
}
_MOST_LAYERS = 4
_HOLE = bytes(4)
_GZIP_ERROR: Any = zlib_ng.error  # Its stub declares an instance.
_READ_ERRORS = (OSError, EOFError, zlib.error, _GZIP_ERROR, lzma.LZMAError, zipfile.BadZipFile)


@contextmanager
def blamed(name: str) -> Iterator[None]:
    """Turn a failure to read into an error that names the file."""
    try:
        yield
    except (*_READ_ERRORS, MemoryError, pa.ArrowException) as error:
        if isinstance(error, MemoryError) or re.search("bad_alloc|[mM]emory|Allocat", str(error)):
            raise MemoryError(f"there is not enough memory to read {name}") from error
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{name}: {error.strerror}") from error
        if isinstance(error, pa.ArrowCapacityError | pa.ArrowNotImplementedError):
            raise InputError(f"{name} cannot be read: {error!s:.300}") from error
        raise InputError(f"{name} is cut short or damaged: {error!s:.300}") from error


class Content:
    """A document's plain bytes, open for reading.

    `head` holds the first of them, which show the format. `read` gives those of the entry's span.
    A writer that goes on after its log is truncated leaves a `hole` of zero bytes at the start,
    which is no part of the content.
    """

    def __init__(self, document: Document, packed: IO[bytes], stored: IO[bytes]) -> None:
        self.document, self.name, self._stored = document, document.name, stored
        self.start, stop, self.first_line = document.entry.span
        self._stop = sys.maxsize if stop is None else stop
        with blamed(self.name):
            self._plain, head = _unpacked(packed)
            self.hole = 0
            while head.startswith(_HOLE):
                rest = head.lstrip(b"\0")
                self.hole += len(head) - len(rest)
                head = rest + bytes(self._plain.read(_HEAD_BYTES - len(rest)))
        seen, checksum = document.entry.witness
        if zlib.crc32(head[:seen]) != checksum:
            raise changed([document])
        self.head: bytes = head[: self._stop]
        self.is_packed = self._plain is not packed or document.member is not None
        self._unread, self._at = self.head, 0
        self._all_in_head = len(self.head) < _HEAD_BYTES

    def drop(self, size: int) -> None:
        """Forget the first bytes of `head`. Call this before `read`."""
        self._take(size)
        self.head = self._unread

    def passed(self) -> Iterator[bytes]:
        """Yield the bytes before `start`. Call this before `read`, which otherwise skips them."""
        while self._at < self.start and (data := self._take(min(self.start - self._at, 1 << 20))):
            yield data

    def read(self, size: int) -> bytes:
        if self._at < self.start and not self.is_packed and self.start > len(self.head):
            self._plain.seek(self.hole + self.start)
            self._unread, self._at = b"", self.start
        deque(self.passed(), 0)
        return self._take(size)

    def _take(self, size: int) -> bytes:
        size = min(size, self._stop - self._at)
        data, self._unread = self._unread[:size], self._unread[size:]
        if len(data) < size and not self._all_in_head:
            with blamed(self.name):
                data += bytes(self._plain.read(size - len(data)))
        if len(data) < size and self._stop < sys.maxsize:
            raise changed([self.document])
        self._at += len(data)
        return data

    def position(self) -> int:
        """How much of the stored file has been read."""
        return self.document.entry.ref.size if self._stored.closed else self._stored.tell()


def open_contents(
    entries: Iterable[InputFile], limits: InputLimits, notes: Notes
) -> Generator[Content, None, None]:
    """Open every document of these files. Each is closed when the next is asked for."""
    for entry in fetched(entries, limits):
        with _opened(entry, limits) as (stored, archive):
            for member in [None] if archive is None else _members(archive, entry.name, notes):
                yield _content(Document(entry, member), stored, archive)


def reopen(documents: list[Document], limits: InputLimits) -> Generator[Content, None, None]:
    entries = fetched((document.entry for document in documents), limits)
    for entry, document in zip(entries, documents, strict=True):
        with _opened(entry, limits) as (stored, archive):
            yield _content(Document(entry, document.member), stored, archive)


@contextmanager
def _opened(
    entry: InputFile, limits: InputLimits
) -> Iterator[tuple[IO[bytes], zipfile.ZipFile | None]]:
    with ExitStack() as stack:
        with blamed(entry.name):
            stored = stack.enter_context(open_stored(entry, limits))
            archive = zipfile.ZipFile(stored) if _compression(stored) == "zip" else None
        yield stored, archive


def _content(document: Document, stored: IO[bytes], archive: zipfile.ZipFile | None) -> Content:
    if archive is None:
        return Content(document, stored, stored)
    try:
        with blamed(document.name):
            return Content(document, archive.open(document.member or ""), stored)
    except (RuntimeError, KeyError) as error:
        raise InputError(f"{document.name}: {error}. Unpack the archive first") from error


def _compression(packed: IO[bytes]) -> str | None:
    found = _MAGIC.match(packed.read(16))
    packed.seek(0)
    return found.lastgroup if found else None


def _unpacked(stream: Any) -> tuple[Any, bytes]:
    """The plain bytes as a stream, and the first of them, which have been read from it.

    Firehose compresses again what CloudWatch has compressed, so there may be several layers.
    """
    head = bytes(stream.read(_HEAD_BYTES))
    for _ in range(_MOST_LAYERS):
        found = _MAGIC.match(head)
        if (unpack := _UNPACKERS.get(found.lastgroup if found else None)) is None:
            break
        stream = unpack(io.BufferedReader(_Rewound(head, stream)))
        head = bytes(stream.read(_HEAD_BYTES))
    return stream, head


class _Rewound(io.RawIOBase):
    """A stream, with the bytes that were read from it put back."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return int(self._head.readinto(buffer) or self._rest.readinto(buffer))


def _members(archive: zipfile.ZipFile, name: str, notes: Notes) -> list[str | None]:
    names = sorted(item.filename for item in archive.infolist() if not item.is_dir())
    if {"[Content_Types].xml", "mimetype"} & set(names):
        raise InputError(f"{name} is a spreadsheet or a document. Save it as CSV")
    names = [member for member in names if not is_companion(member, globbed=True)]
    chosen = names
    if len(names) > 1:
        chosen = [member for member in names if named_format(member)]
        chosen = chosen or [member for member in names if not is_doubtful(member, globbed=False)]
    if not chosen:
        raise InputError(f"{name} holds no data file")
    for member in sorted(set(names) - set(chosen)):
        notes.add("member", f"{name}:{member} was passed over, since it is not named as data")
    return list(chosen)
