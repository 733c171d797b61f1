"""The files of one load: reading those that have changed, and leaving out those that fail."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import cached_property, partial
from itertools import chain

from msgspec.structs import replace

from index.errors import InputError
from index.format.file_records import FileRecord, as_listed, described, folder_hash, name_hash
from index.input import InputFile, Source
from index.input.fingerprints import Fingerprint, Marks, fingerprints, has_moved
from index.input.options import Settings
from index.input.origins.listing import folder_of, names_beside
from index.input.origins.names import stem_of, unpacked_name
from index.input.planning import bundles
from index.notes import note
from index.write.feeds.identity import File
from persist import NotFoundError

ExecutorFor = Callable[[list[InputFile]], Executor | None]


class Examined:
    """Each dict is by the files' real names.

    A load that is `partial` goes on without the files that fail. Any other raises the first error.
    """

    def __init__(
        self, source: Source, settings: Settings, partial: bool, on_workers: ExecutorFor
    ) -> None:
        self.settings, self.partial = settings, partial
        self.entries = {entry.ref.name: entry for entry in source.files}
        self.listed = {name: as_listed(entry) for name, entry in self.entries.items()}
        self.found: dict[str, Fingerprint] = {}
        self.files: dict[str, File] = {}
        self.left_out: set[str] = set()
        self.rotating: set[str] = set()  # The stems of the files that have moved meanwhile.
        self.failures = list(source.listing.failures)
        self._feed, self._executor_for = source.new_only, on_workers
        self._beside: dict[bytes, set[bytes]] = {}
        if self.failures and not partial:
            raise InputError(self.failures[0])

    def read(self, names: Iterable[str], marks: Marks) -> None:
        done = self.found.keys() | self.left_out
        entries = [self.entries[name] for name in dict.fromkeys(names) if name not in done]
        read, limits = partial(fingerprints, self.settings, marks, self._feed), self.settings.limits
        results: Iterable[Fingerprint | Exception]
        if (executor := self._executor_for(entries)) is not None:
            work = list(bundles(entries, limits))
            results = chain.from_iterable(executor.map(partial(read, 0), work))
        else:
            results = read(limits.keep_bytes, entries)
        for entry, found in zip(entries, results, strict=True):
            if isinstance(found, Exception):
                self.leave_out(entry.ref.name, found)
            else:
                self.found[entry.ref.name] = found
                self.files[entry.ref.name] = self._file(entry, found)

    def leave_out(self, name: str, error: Exception) -> None:
        shown = self.entries[name].name
        missing = isinstance(error, NotFoundError) or isinstance(error.__cause__, FileNotFoundError)
        if missing or self._has_moved(name):
            if not self.partial:
                raise InputError(f"{shown} was moved or removed during the load") from error
            note(f"{shown} was moved or removed after the listing, and is left out")
            self.files.pop(name, None)
            self.rotating.add(stem_of(name))
        elif self.partial:
            self.failures.append(str(error) if shown in str(error) else f"{shown}: {error}")
        else:
            raise error
        self.left_out.add(name)

    def leave_out_moved(self) -> None:
        """Leave out the names that have lost their files, as a log does that is rotated."""
        for name in [name for name in self.files if name not in self.left_out]:
            if self._has_moved(name):
                self.leave_out(name, NotFoundError())

    def is_listed(self, record: FileRecord) -> bool:
        name = self._names.get(record.name)
        return name is not None and self.entries[name].ref.size > 0

    def is_there(self, record: FileRecord) -> bool | None:
        """Whether a record's name still holds its file. None if that cannot be found out."""
        if (name := self._names.get(record.name)) is None:
            if (neighbour := self._neighbours.get(record.folder)) is None:
                return None
            if record.folder not in self._beside:
                self._beside[record.folder] = set(map(name_hash, names_beside(neighbour)))
            return record.name in self._beside[record.folder]
        if name in self.files:
            return self.files[name].share_of(record) is not None
        if self._has_moved(name):
            return False
        # One that cannot be read may be the same file, grown.
        return name in self.left_out or self.listed[name].edition == record.edition

    @cached_property
    def _names(self) -> dict[bytes, str]:
        return {record.name: name for name, record in self.listed.items()}

    @cached_property
    def _neighbours(self) -> dict[bytes, InputFile]:
        return {record.folder: self.entries[name] for name, record in self.listed.items()}

    def _has_moved(self, name: str) -> bool:
        entry = self.found[name].entry if name in self.found else self.entries[name]
        return has_moved(entry, self.settings.limits)

    def _file(self, entry: InputFile, found: Fingerprint) -> File:
        name = entry.ref.name
        record = replace(
            described(self.listed[name], name),
            inode=None if entry.bucket else entry.inode,
            length=found.length,
            digest=found.digests[found.length],
            opening=found.opening,
        )
        waits_for_time = not found.length or self.settings.replacing_key
        if waits_for_time and found.length < found.size and not (entry.is_quiet or entry.bucket):
            # It is read again even if it stays as it is, since time may show its last line whole.
            record = replace(record, edition=bytes(len(record.edition)))
        return File(
            record,
            found.size,
            found.digests[found.size],
            {digest: length for length, digest in found.digests.items()},
            found.kind,
            live_name=name_hash(stem_of(name)),
            rotated=stem_of(name) != unpacked_name(name),
            dated=entry.dated,
            above=folder_hash(folder_of(folder_of(name)[:-1])),
        )
