"""What a table stores about each file that it has loaded, and how those records are found.

A record holds hashes and numbers only, since a file's name may hold values that must be erasable.
It is filed three times, so that each question reads a few blocks however many records there are.
"""

import hashlib
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice

import msgspec
import pyarrow.compute as pc
from msgspec.structs import replace

from index.format.streams import parts_of_pairs
from index.format.version import TableVersion
from index.input import FileRef, InputFile
from index.input.origins.listing import folder_of
from index.input.origins.names import partitions, stem_of, unpacked_name
from index.write.commit import Apply, Edit
from persist.bulk import StaleError, binary_array, successor

# What the keys start with. Those of release 2, which are the files' names, sort after them all.
_BY_NAME, _BY_TIME, _BY_CONTENT, _PLAIN_NAMES = b"\1", b"\2", b"\3", b"\4"
_LAST = b"\xff" * 17  # Sorts after the rest of any key.
_NEWEST = 100  # So many of the files that changed last are looked for under other names.


class FileRecord(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One file, as far as it has been loaded."""

    name: bytes  # A hash of its folder's path, and then one of its own name.
    edition: bytes  # A hash of the size, and of the ETag or the time of change.
    time: int  # Of its last change, in microseconds since 1970.
    stem: bytes = b""  # A hash of its own name before rotation and compression.
    partitions: bytes = b""
    inode: int | None = None  # None on S3.
    length: int = 0  # How many of its plain bytes have been loaded.
    digest: bytes = b""  # Of those bytes. Empty if release 2 loaded them.
    opening: bytes = b""  # A hash of the first line, or empty if that has not ended.
    row: int | None = None  # The id of the last row that it gave.

    @property
    def folder(self) -> bytes:
        return self.name[:8]

    @property
    def name_key(self) -> bytes:
        return _BY_NAME + self.name

    @property
    def displaced_key(self) -> bytes:
        """Where a log waits to be found again, once a new one has taken its name."""
        return self.name_key + (self.digest or self.edition)[:8]

    @property
    def other_keys(self) -> tuple[bytes, bytes]:
        content = _content_key(self.folder, self.digest or self.edition)
        return _time_key(self.time) + self.name, content + self.name[8:]


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(FileRecord).decode


def name_hash(name: str) -> bytes:
    folder = folder_of(name)
    return _folder_hash(folder) + _hash(name[len(folder) :])


def as_listed(entry: InputFile) -> FileRecord:
    """Return what the listing alone says of a file."""
    return FileRecord(name_hash(entry.ref.name), _edition(entry.ref), _time(entry))


def described(record: FileRecord, name: str) -> FileRecord:
    """Add what a file's name says."""
    own = name[len(folder_of(name)) :]
    values = "/".join(sorted(f"{column}={value}" for column, value in partitions(name).items()))
    return replace(record, stem=_hash(stem_of(own)), partitions=_hash(values) if values else b"")


class Records:
    """The records of one version of a table."""

    def __init__(self, version: TableVersion) -> None:
        self._reader = version.reader("files")
        self.has_plain_names = any(True for _ in self.plain_names())

    def unchanged(self, listed: dict[str, FileRecord]) -> set[str]:
        """Return the names of the files that are as they were when they were recorded.

        A listing mostly has files of the same few days, so the keys by time are tried first.
        """
        by_time = {_time_key(own.time) + own.name: name for name, own in listed.items()}
        found = ((by_time[key], _decode(value)) for key, value in self._at(by_time).items())
        same = {name for name, record in found if record.edition == listed[name].edition}
        rest = self.named(name for name in listed if name not in same)
        return same | {
            name for name, record in rest.items() if record.edition == listed[name].edition
        }

    def named(self, names: Iterable[str]) -> dict[str, FileRecord]:
        """Return the record of the file that last had each of these names."""
        keys = {_BY_NAME + name_hash(name): name for name in names}
        found = {keys[key]: _decode(value) for key, value in self._at(keys).items()}
        if self.has_plain_names:
            plain = {name.encode(errors="surrogateescape"): name for name in keys.values()}
            found |= {plain[key]: _converted(key, value) for key, value in self._at(plain).items()}
        return found

    def twins(self, files: Iterable[FileRecord]) -> set[FileRecord]:
        """Return the records with a file's folder and bytes, or with its time of change."""
        starts = set()
        for file in files:
            starts.add(_content_key(file.folder, file.digest))
            starts.add(_content_key(file.folder, file.edition))
            if file.inode is not None:
                starts.add(_time_key(file.time))
        return self._starting_with(starts)

    def growing(self, names: Iterable[str]) -> set[FileRecord]:
        """Return the records of files that may have grown, and then been given one of these names.

        They are those of the names before a rotation, and of the local files that changed last.
        """
        before = {own for n in names for own in (stem_of(n), unpacked_name(n)) if own != n}
        found = self._reader.values(_BY_TIME, _BY_CONTENT, reverse=True)
        newest = map(_decode, islice((values[-1] for _, values in found if values[-1]), _NEWEST))
        local = {record for record in newest if record.inode is not None}
        return local | self._starting_with(_BY_NAME + name_hash(name) for name in before)

    def near(self, files: Mapping[str, FileRecord]) -> set[FileRecord]:
        """Return every record that one of these files may be, as far as look-ups can tell."""
        return set(self.named(files).values()) | self.growing(files) | self.twins(files.values())

    def with_their_names(self, records: Collection[FileRecord]) -> list[FileRecord]:
        """Return those of the records whose names no later file has taken."""
        found = self._at(record.name_key for record in records)
        return [record for record in records if found.get(record.name_key) == encode(record)]

    def has_all(self, records: Collection[FileRecord]) -> bool:
        keys = {record.other_keys[1] for record in records}
        return len(self._at(keys)) == len(keys)

    def plain_names(self) -> Iterator[tuple[bytes, bytes]]:
        """Yield the records that release 2 wrote."""
        found = self._reader.values(_PLAIN_NAMES, None)
        return ((key, bytes(values[-1])) for key, values in found if values[-1])

    def _starting_with(self, starts: Iterable[bytes]) -> set[FileRecord]:
        found = self._reader.find([(start, start + _LAST) for start in sorted(set(starts))])
        return {_decode(values[-1]) for _, values in found if values[-1]}

    def _at(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        wanted, found = sorted(keys), dict[bytes, bytes]()
        among = binary_array(wanted)
        for rows in self._reader.around([(key, successor(key)) for key in wanted]):
            # Each block is searched for the keys within its own range alone.
            low, high = rows.keys[0].as_py(), rows.keys[-1].as_py()
            near = among[bisect_left(wanted, low) : bisect_right(wanted, high)]
            hits = pc.is_in(rows.keys, near)
            pairs = (column.filter(hits).to_pylist() for column in (rows.keys, rows.vals))
            found.update(zip(*pairs, strict=True))
        return {key: value for key, value in found.items() if value}


def pairs_of(records: Iterable[FileRecord]) -> dict[bytes, bytes]:
    return {key: encode(own) for own in records for key in (own.name_key, *own.other_keys)}


def prepare_conversion(version: TableVersion) -> Apply | None:
    """Replace the records of release 2, which hold the files' names, by ones that hold hashes."""
    if not (old := dict(Records(version).plain_names())):
        return None
    pairs = dict.fromkeys(old, b"") | pairs_of(_converted(*each) for each in old.items())
    parts = parts_of_pairs(version.handle.stage(version.meta.seqno), pairs)

    def apply_to(met: TableVersion) -> Edit:
        # Any other writer of records converts them all first, and a restore counts as an alter.
        if met.tally.alters != version.tally.alters or not Records(met).has_plain_names:
            raise StaleError
        return Edit(met.manifest, met.tally, {"files": parts})

    return apply_to


def _converted(key: bytes, value: bytes) -> FileRecord:
    name = key.decode(errors="surrogateescape")
    size, _, edition = value.decode().partition(" ")
    record = FileRecord(name_hash(name), _edition(FileRef(name, int(size), edition)), 0)
    if not name.startswith("s3://"):
        record = replace(record, time=int(edition) // 1000, inode=0)
    # The size of a compressed file says nothing of its plain bytes.
    return replace(described(record, name), length=int(size) * (unpacked_name(name) == name))


def _time(entry: InputFile) -> int:
    return int(entry.modified * 1e6) if entry.bucket else int(entry.ref.edition) // 1000


def _time_key(time: int) -> bytes:
    return _BY_TIME + max(time, 0).to_bytes(8)


def _content_key(folder: bytes, digest: bytes) -> bytes:
    return _BY_CONTENT + folder + digest[:8]


def _edition(file: FileRef) -> bytes:
    return _hash(f"{file.size} {file.edition}")


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()


_folder_hash = lru_cache(1024)(_hash)
