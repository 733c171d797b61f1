"""Looking up the records of the files that a table has loaded."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Mapping
from itertools import islice

import pyarrow.compute as pc

from index.format.file_records import (
    BY_CONTENT,
    BY_NAME,
    BY_TIME,
    FileRecord,
    content_key,
    decode,
    encode,
    name_hash,
    time_key,
)
from index.format.legacy.files import converted, has_old_records, old_keys
from index.format.version import TableVersion
from index.input.origins.names import stem_of, unpacked_name
from persist.bulk import binary_array, successor

_LAST = b"\xff" * 17  # Sorts after the rest of any key.
_NEWEST = 100  # So many of the files that changed last are looked for under other names.


class Records:
    """The records of one version of a table."""

    def __init__(self, version: TableVersion) -> None:
        self._reader = version.reader("files")
        self.has_old = has_old_records(version)

    def unchanged(self, listed: dict[str, FileRecord]) -> set[str]:
        """Return the names of the files that are as they were when they were recorded.

        A listing mostly has files of the same few days, so the keys by time are tried first.
        """
        by_time = {time_key(own.time) + own.name: name for name, own in listed.items()}
        found = ((by_time[key], decode(value)) for key, value in self._at(by_time).items())
        same = {name for name, record in found if record.edition == listed[name].edition}
        rest = self.named(name for name in listed if name not in same)
        return same | {
            name for name, record in rest.items() if record.edition == listed[name].edition
        }

    def named(self, names: Iterable[str]) -> dict[str, FileRecord]:
        """Return the record of the file that last had each of these names."""
        keys = {BY_NAME + name_hash(name): name for name in names}
        found = {keys[key]: decode(value) for key, value in self._at(keys).items()}
        if self.has_old:
            old = old_keys(keys.values())
            found |= {old[key]: converted(key, value) for key, value in self._at(old).items()}
        return found

    def twins(self, files: Iterable[FileRecord]) -> set[FileRecord]:
        """Return the records in a file's folder with its bytes or edition, or with its time."""
        starts = set()
        for file in files:
            starts.add(content_key(file.folder, file.digest))
            starts.add(content_key(file.folder, file.edition))
            if file.inode is not None:
                starts.add(time_key(file.time))
        return self._starting_with(starts)

    def growing(self, names: Iterable[str]) -> set[FileRecord]:
        """Return the records of files that may have grown, and then been given one of these names.

        They are those of the names before a rotation, and of the local files that changed last.
        """
        before = {own for n in names for own in (stem_of(n), unpacked_name(n)) if own != n}
        found = self._reader.values(BY_TIME, BY_CONTENT, reverse=True)
        newest = map(decode, islice((values[-1] for _, values in found if values[-1]), _NEWEST))
        local = {record for record in newest if record.inode is not None}
        return local | self._starting_with(BY_NAME + name_hash(name) for name in before)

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

    def _starting_with(self, starts: Iterable[bytes]) -> set[FileRecord]:
        found = self._reader.find([(start, start + _LAST) for start in sorted(set(starts))])
        return {decode(values[-1]) for _, values in found if values[-1]}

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
