"""What a table stores about each file that it has loaded, and under which keys.

A record holds hashes and numbers only, since a file's name may hold values that must be erasable.
It is filed three times, so that each question reads a few blocks however many records there are.
"""

import hashlib
from collections.abc import Iterable
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from index.input.origins.listing import FileRef, InputFile, folder_of
from index.input.origins.names import partitions, stem_of

# What the keys start with.
BY_NAME, BY_TIME, BY_CONTENT = b"\1", b"\2", b"\3"


class FileRecord(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One file, as far as it has been loaded."""

    name: bytes  # A hash of its folder's path, and then one of its own name.
    edition: bytes  # A hash of the size, and of the ETag or the time of change.
    time: int  # Of its last change, in microseconds since 1970.
    stem: bytes = b""  # A hash of its own name before rotation and compression.
    partitions: bytes = b""
    inode: int | None = None  # None on S3.
    length: int = 0  # How many of its plain bytes have been loaded.
    digest: bytes = b""  # Of those bytes.
    opening: bytes = b""  # A hash of the first line, or empty if that has not ended.
    row: int | None = None  # The id of the last row that it gave.

    @property
    def folder(self) -> bytes:
        return self.name[:8]

    @property
    def name_key(self) -> bytes:
        return BY_NAME + self.name

    @property
    def displaced_key(self) -> bytes:
        """Where a log waits to be found again, once a new one has taken its name."""
        return self.name_key + self.digest[:8]

    @property
    def other_keys(self) -> tuple[bytes, bytes]:
        content = content_key(self.folder, self.digest)
        return time_key(self.time) + self.name, content + self.name[8:]


encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(FileRecord).decode


def name_hash(name: str) -> bytes:
    folder = folder_of(name)
    return folder_hash(folder) + _hash(name[len(folder) :])


def as_listed(entry: InputFile) -> FileRecord:
    """Return what the listing alone says of a file."""
    time = int(entry.modified * 1e6) if entry.bucket else int(entry.ref.edition) // 1000
    return FileRecord(name_hash(entry.ref.name), edition_of(entry.ref), time)


def described(record: FileRecord, name: str) -> FileRecord:
    """Add what a file's name says."""
    own = name[len(folder_of(name)) :]
    values = "/".join(sorted(f"{column}={value}" for column, value in partitions(name).items()))
    return replace(record, stem=_hash(stem_of(own)), partitions=_hash(values) if values else b"")


def pairs_of(records: Iterable[FileRecord]) -> dict[bytes, bytes]:
    return {key: encode(own) for own in records for key in (own.name_key, *own.other_keys)}


def time_key(time: int) -> bytes:
    return BY_TIME + max(time, 0).to_bytes(8)


def content_key(folder: bytes, digest: bytes) -> bytes:
    return BY_CONTENT + folder + digest[:8]


def edition_of(file: FileRef) -> bytes:
    return _hash(f"{file.size} {file.edition}")


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()


folder_hash = lru_cache(1024)(_hash)
