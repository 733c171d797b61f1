"""What a table remembers so that nothing lands twice: idempotency keys, and the files it took."""

import hashlib
from collections.abc import Iterator, Sequence

from index.errors import InputError
from index.format.history import FILE_LISTS, encode_names
from index.format.streams import Role, parts_of_pairs
from index.format.version import TableVersion
from index.input import FileRef, note
from persist.bulk import Destination, Part

_MOST_NAMED = 5
_ROTATION_ADVICE = (
    "Of a log that rotates, load only finished files whose names stay, such as 'app.log-*.gz'"
)
_FEW_FILES = 1000  # With more files, one scan of the recorded names beats a look-up for each.


class FilesTakenError(Exception):
    """Another load has committed some of this one's files first."""


def receipt_of(key: object) -> bytes | None:
    if key is None:
        return None
    if not isinstance(key, str) or not key:
        raise InputError(f"an idempotency key must be text and not empty, not {key!r}")
    return hashlib.sha256(key.encode(errors="surrogatepass")).digest()


def receipt_version(version: TableVersion, receipt: bytes) -> int | None:
    """Return the version at which an idempotency key was used, if it was."""
    for _, values in version.reader("receipts").values(receipt, receipt + b"\0"):
        return int.from_bytes(values[0])
    return None


def new_files(version: TableVersion, files: Sequence[FileRef], notes: bool = True) -> list[FileRef]:
    """Return the files that no `new_only` load has taken, and note any that has changed since."""
    by_key = {_key(file): file for file in files}
    stamps = dict(_recorded(version, sorted(by_key)))
    changed = [
        file.name for key, file in by_key.items() if stamps.get(key) not in (None, _stamp(file))
    ]
    new = [file for key, file in by_key.items() if key not in stamps]
    if notes:
        _note_changed(changed)
    return new


def _note_changed(names: list[str]) -> None:
    for at, name in enumerate(names[:_MOST_NAMED]):
        advice = (
            ". Loading it again would repeat its earlier rows, unless the table has a key and "
            "you give on_conflict='ignore' in place of new_only (--on-conflict ignore in place of "
            f"--new-only). {_ROTATION_ADVICE}"
        )
        note(f"{name} has changed since it was loaded, and is left out{'' if at else advice}")
    if len(names) > _MOST_NAMED:
        note(f"{len(names) - _MOST_NAMED:,} more files have changed, and are left out too")


class Loaded:
    """The files of one load, which its commit lists in the history and, if `new_only`, records."""

    def __init__(self, files: Sequence[FileRef], new_only: bool, stamp: int) -> None:
        self.new_only, self._files = new_only, files
        self._names = encode_names([file.name for file in files])
        self.key = FILE_LISTS + stamp.to_bytes(8) + hashlib.sha256(self._names).digest()[:8]
        self._keys = sorted(map(_key, files)) if new_only else []
        self._checked: list[Part] = []  # The parts of the stream of files at the last check.

    def check_untaken(self, version: TableVersion) -> None:
        if self._keys and (parts := version.parts("files")) != self._checked:
            if next(_recorded(version, self._keys), None):
                raise FilesTakenError
            self._checked = parts

    def parts(self, destination: Destination) -> dict[Role, list[Part]]:
        parts: dict[Role, list[Part]] = {
            "history": parts_of_pairs(destination, {self.key: self._names})
        }
        if self.new_only:
            parts["files"] = parts_of_pairs(destination, {_key(f): _stamp(f) for f in self._files})
        return parts


def _recorded(version: TableVersion, keys: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Yield those of some sorted names that the table has recorded, each with its stamp."""
    spans = [(key, key + b"\0") for key in keys]
    if len(keys) <= _FEW_FILES:
        found = version.reader("files").find(spans) if keys else ()
        yield from ((key, bytes(values[-1])) for key, values in found)
        return
    wanted = set(keys)
    for rows in version.reader("files").around([(keys[0], spans[-1][1])]):
        pairs = zip(rows.keys.to_pylist(), rows.vals.to_pylist(), strict=True)
        yield from (pair for pair in pairs if pair[0] in wanted)


def _key(file: FileRef) -> bytes:
    return file.name.encode(errors="surrogateescape")


def _stamp(file: FileRef) -> bytes:
    return f"{file.size} {file.stamp}".encode()
