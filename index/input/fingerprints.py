"""Hashes of what a file holds, by which a table knows it again under any name or compression."""

import hashlib
import os
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from index.errors import InputError
from index.input.formats import format_of, is_json
from index.input.growth import WINDOW_BYTES, Ending, Kind
from index.input.notes import Notes
from index.input.options import InputLimits, Settings
from index.input.origins.contents import Content, open_contents
from index.input.origins.fetching import REQUESTS, is_small_object, with_bytes
from index.input.origins.listing import InputFile, Span, local_ref
from index.input.shares import Cutter
from persist import NotFoundError, StorageError

_LARGE_AT_ONCE = 4
_OPENING_BYTES = 4096

# The lengths at which to hash a file's start, by its first line's hash. Those of b"" are for all.
Marks = Mapping[bytes, Collection[int]]


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """What one file holds. Lengths count plain bytes, and the members of an archive end to end."""

    entry: InputFile  # It reads just the first `length` bytes, and only of this very file.
    size: int
    length: int  # Less than `size` if the last line is still being written.
    opening: bytes  # A hash of the first line, or empty if that has not ended.
    kind: Kind  # Only a feed works this out.
    digests: dict[int, bytes]  # Of the first so many bytes: at `size`, `length` and the marks.
    packed: bool


def fingerprints(
    settings: Settings, marks: Marks, feed: bool, room: int, entries: Sequence[InputFile]
) -> list[Fingerprint | Exception]:
    """Read each file, or say why it cannot be read. Up to `room` bytes of S3 objects are kept."""

    def read(entry: InputFile, keep: bool) -> Fingerprint | Exception:
        try:
            found = _fingerprint(with_bytes(entry, settings.limits), settings, marks, feed)
        except Exception as error:
            if not is_about_one_file(error):
                raise
            return error
        return found if keep else replace(found, entry=found.entry._replace(data=None))

    sizes = [entry.ref.size * is_small_object(entry, settings.limits) for entry in entries]
    keep = [(room := room - size) >= 0 for size in sizes]
    if not any(entry.bucket or entry.ref.size > WINDOW_BYTES // 16 for entry in entries):
        return list(map(read, entries, keep))  # Threads would only wait for each other.
    small, large = ThreadPoolExecutor(REQUESTS), ThreadPoolExecutor(_LARGE_AT_ONCE)
    try:
        work = zip(entries, keep, sizes, strict=True)
        futures = [(small if size else large).submit(read, e, k) for e, k, size in work]
        return [future.result() for future in futures]
    finally:
        for pool in (small, large):
            pool.shutdown(wait=False, cancel_futures=True)


def is_about_one_file(error: Exception) -> bool:
    """Whether other files may still be read, as they may not in an outage."""
    if isinstance(error, StorageError):
        return error.refused
    return isinstance(error, InputError | NotFoundError)


def has_moved(entry: InputFile, limits: InputLimits) -> bool:
    """Whether a local name has lost the file that was listed. Growth does not count."""
    if entry.bucket is not None:
        return False  # Each request checks the ETag.
    try:
        status = os.stat(entry.ref.name)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    if local_ref(entry.ref.name, status) == entry.ref:
        return False
    if status.st_ino != entry.inode or status.st_size < entry.ref.size:
        return True
    try:  # It may have been truncated, and then have grown past its old size.
        if entry.witness[0]:
            with closing(open_contents([entry], limits, Notes())) as contents:
                next(contents)
    except InputError:
        return True
    return False


def _fingerprint(entry: InputFile, settings: Settings, marks: Marks, feed: bool) -> Fingerprint:
    hasher, count, cutter = None, 0, Cutter(settings.limits.share_bytes)
    for content in open_contents([entry], settings.limits, Notes()):
        if hasher is None:
            first, head = content, content.head
            limit = None if content.is_packed else entry.ref.size - content.hole
            head = head[:limit] if entry.ref.size else head
            opening = _opening(head)
            hasher = _Hasher({*marks.get(opening, ()), *marks.get(b"", ())})
        shared = _can_be_shared(content, settings)
        for block in _blocks(content):
            hasher.add(block)
            if shared:
                cutter.add(block)
        count += 1
    assert hasher is not None
    size, kind, waiting = hasher.size, None, 0
    if feed and count == 1 and size:
        ending = Ending(first, settings)
        # An object or an archive is written whole, so one that is a single broken line is damaged.
        finished = (first.is_packed or entry.bucket) and b"\n" not in hasher.tail
        if (kind := ending.kind) and not finished:
            waiting = ending.waiting(hasher.tail, size)
    digests, length = hasher.finish(size - waiting), size - waiting
    if count == 1:
        witness = len(head), zlib.crc32(head)
        entry = entry._replace(span=Span(0, length), cuts=tuple(cutter.cuts), witness=witness)
    return Fingerprint(entry, size, length, opening, kind, digests, first.is_packed)


def _can_be_shared(content: Content, settings: Settings) -> bool:
    """Whether this is a large file of JSON objects, in which a reader can seek."""
    large = content.document.entry.ref.size > settings.limits.share_bytes
    if not large or content.is_packed or not content.head.lstrip(b"\xef\xbb\xbf").startswith(b"{"):
        return False
    return is_json(format_of(content, settings, Notes()))


def _blocks(content: Content) -> Iterator[bytes]:
    """The plain bytes. What was appended after the listing is left for the next load."""
    if content.is_packed or not (size := content.document.entry.ref.size):
        return iter(partial(content.read, WINDOW_BYTES), b"")
    size -= content.hole
    return (content.read(min(WINDOW_BYTES, size - at)) for at in range(0, size, WINDOW_BYTES))


class _Hasher:
    """Hashes blocks, and holds the last two back, since the place of the last mark is not known."""

    def __init__(self, marks: set[int]) -> None:
        self._marks, self._hash = marks, hashlib.sha256()
        self._held: list[bytes] = []
        self._done = self.size = 0
        self._digests: dict[int, bytes] = {}

    @property
    def tail(self) -> bytes:
        return b"".join(self._held)

    def add(self, block: bytes) -> None:
        if len(self._held) == 2:
            self._consume(self._held.pop(0))
        self._held.append(block)
        self.size += len(block)

    def finish(self, length: int) -> dict[int, bytes]:
        self._marks |= {length, self.size}
        for block in self._held or [b""]:
            self._consume(block)
        return self._digests

    def _consume(self, block: bytes) -> None:
        start, view = self._done, memoryview(block)
        for mark in sorted(mark for mark in self._marks if start <= mark <= start + len(block)):
            self._hash.update(view[self._done - start : mark - start])
            self._done, self._digests[mark] = mark, self._hash.digest()[:16]
        self._hash.update(view[self._done - start :])
        self._done = start + len(block)


def _opening(head: bytes) -> bytes:
    line, ended, _ = head[:_OPENING_BYTES].partition(b"\n")
    return hashlib.sha256(line).digest()[:8] if ended or len(line) == _OPENING_BYTES else b""
