"""Lists the files that paths, folders, globs and S3 prefixes stand for."""

import fnmatch
import glob
import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

from index.errors import InputError
from index.input.origins import lakes
from index.input.origins.names import is_companion, is_doubtful, other_services
from persist.bulk import Bucket

STDIN = "-"
_S3 = re.compile(r"s3[an]?://([^/]*)/?(.*)", re.S)
_WILDCARD = re.compile(r"[*?[]")


class FileRef(NamedTuple):
    """What identifies an input file, and its content when it was listed."""

    name: str  # The absolute real path, or the s3:// URL.
    size: int
    edition: str  # The time of the last change, or the ETag.


class Span(NamedTuple):
    """Which of a file's plain bytes to read. Each end lies between two records."""

    start: int = 0
    stop: int | None = None
    first_line: int = 1  # The number of the line at `start`.


class InputFile(NamedTuple):
    """One input file, and how to get at its bytes."""

    name: str  # As messages give it.
    ref: FileRef
    root: int = 0  # The length of the part of `name` that the user spelled out.
    modified: float = 0.0
    bucket: Any = None
    data: bytes | None = None  # The bytes, if they are in memory.
    stream: Any = None  # A file object, or the path of a pipe, that has yet to be read.
    span: Span = Span()
    # Where workers may divide it: offsets, with their lines.
    cuts: tuple[tuple[int, int], ...] = ()
    # How many of its first plain bytes were seen before, and their CRC-32. Reading checks them.
    witness: tuple[int, int] = (0, 0)
    inode: int = 0
    dated: bool = False  # Its time of change was carried over, as by `gzip`, `mv` or `cp -p`.

    @property
    def is_quiet(self) -> bool:
        """Whether it has gone so long without a change that nothing may ever end its last line."""
        return time.time() - self.modified > 60

    @property
    def is_file(self) -> bool:
        """Whether it has a name to be known by, as a pipe and the copy of one do not."""
        return self.bucket is not None or bool(self.ref.edition)


class Document(NamedTuple):
    """One file, or one member of a zip archive."""

    entry: InputFile
    member: str | None = None

    @property
    def name(self) -> str:
        return self.entry.name if self.member is None else f"{self.entry.name}:{self.member}"


def changed(documents: Sequence[Document]) -> InputError:
    name = documents[0].name + " or a file after it" * (len(documents) > 1)
    return InputError(f"{name} changed while it was being read. Load it again")


def is_pipe(path: object) -> bool:
    if not isinstance(path, str | os.PathLike):
        return hasattr(path, "read")
    named = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return named or os.fsdecode(path) == STDIN


@dataclass
class Listing:
    """What some paths stand for."""

    entries: list[InputFile] = field(default_factory=list)
    passed_over: list[tuple[str, str]] = field(default_factory=list)  # Each name, and the reason.
    # Without `new_only` these two are errors at once.
    unmatched: list[str] = field(default_factory=list)  # The paths that stand for no file.
    failures: list[str] = field(default_factory=list)  # Why some folders cannot be listed.


def list_entries(paths: Sequence[object], client: Any, new_only: bool) -> Listing:
    """The files, in the order given."""
    if not paths and not new_only:
        raise InputError("no input files were given")
    if sum(path == STDIN for path in paths) > 1:
        raise InputError("standard input ('-') can be read only once")
    lister = _Lister(client, new_only)
    listing, entries = lister.listing, [entry for path in paths for entry in lister.entries(path)]
    if not new_only and (problems := listing.failures + listing.unmatched):
        raise InputError(problems[0])
    if len(entries) != 1 or lister.searched:  # One file that is named by itself is meant.
        lister.refuse_tables(entries)
    listing.entries = list({e.ref.name: e for e in entries}.values()) if new_only else entries
    return listing


def names_beside(entry: InputFile) -> list[str]:
    """The names that are in a file's folder now."""
    folder = folder_of(entry.ref.name)
    if entry.bucket is None:
        return [folder + name for name in os.listdir(folder)]
    start = f"{entry.bucket}/"
    return [start + each[0] for each in entry.bucket.list(folder.removeprefix(start))]


def folder_of(name: str) -> str:
    return name[: max(name.rfind("/"), name.rfind(os.sep)) + 1]


def local_ref(name: str, status: os.stat_result) -> FileRef:
    return FileRef(name, status.st_size, str(status.st_mtime_ns))


class _Lister:
    def __init__(self, client: Any, new_only: bool) -> None:
        self._client, self._new_only = client, new_only
        self._real_folder: Callable[[str], str] = cache(os.path.realpath)
        self._buckets: dict[str, Any] = {}
        self._urls: list[str] = []  # Of every object that was listed, whether it matched or not.
        self._prefixes: dict[Any, set[str]] = {}  # Where Parquet was found, in each bucket.
        self.listing = Listing()
        self.searched = False  # Some path was a folder or a glob.

    def entries(self, path: object) -> list[InputFile]:
        if is_pipe(path):
            return [self._pipe(path)]
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"expected a path, got {path!r:.80}")
        name = os.fsdecode(path)
        try:
            url = _S3.fullmatch(name)
            found = self._remote(url[1], url[2]) if url else self._local(name)
        except OSError as error:
            if not error.strerror:
                raise
            raise InputError(f"{error.filename or name}: {error.strerror}") from error
        if not found:
            problem = "no file matches" if _WILDCARD.search(name) else "no data file is there"
            self.listing.unmatched.append(f"{name}: {problem}")
        return found

    def refuse_tables(self, entries: list[InputFile]) -> None:
        files = [e for e in entries if e.name.endswith(".parquet") or "." not in e.name[-12:]]
        names = [entry.ref.name.replace(os.sep, "/") for entry in files if entry.stream is None]
        if names:
            above = (lakes.remote_markers(*each) for each in self._prefixes.items())
            local = lakes.local_markers(name for name in names if not name.startswith("s3://"))
            lakes.refuse_tables(names, chain(self._urls, local, *above))

    def _pipe(self, path: Any) -> InputFile:
        if hasattr(path, "read"):
            name = path.name if isinstance(getattr(path, "name", 0), str) else "the file object"
        else:
            path = os.fsdecode(path)
            name = "standard input" if path == STDIN else path
        if self._new_only:
            raise InputError(f"new_only (--new-only) needs files with names, and {name} has none")
        return InputFile(name, FileRef(name, 0, ""), len(name), time.time(), stream=path)

    def _local(self, path: str) -> list[InputFile]:
        if not os.path.exists(path):
            path = os.path.expanduser(path)
        if os.path.isfile(path):
            return [self._file(path, len(os.path.dirname(path)))]
        if os.path.isdir(path):
            root, names = len(os.path.join(path, "")), list(self._walk(path, set()))
        elif "://" in path:
            raise InputError(f"{path}: only s3:// URLs are read. Download it, or pipe it to '-'")
        elif _WILDCARD.search(path):
            tries = (glob.glob(pattern, recursive=True) for pattern in _meanings(path))
            names = [name for name in next(filter(None, tries), []) if not os.path.isdir(name)]
            root = _spelled_out(path)
        else:
            raise InputError(f"{path}: no such file")
        found = []
        for name in self._data_among(names, root, not os.path.isdir(path)):
            with suppress(FileNotFoundError):  # It has been rotated or removed just now.
                found.append(self._file(name, root))
        return found

    def _walk(self, folder: str, above: set[str]) -> Iterator[str]:
        """Every file under a folder. `above` stops a link to a parent from being followed."""
        if (real := os.path.realpath(folder)) in above:
            return
        try:
            with os.scandir(folder) as found:
                items = list(found)
        except FileNotFoundError:
            return
        except OSError as error:
            self.listing.failures.append(f"{folder}: {error.strerror}")
            return
        for item in items:
            if item.is_dir() and not item.name.startswith("."):
                yield from self._walk(item.path, above | {real})
            elif item.is_file():
                yield item.path

    def _file(self, path: str, root: int) -> InputFile:
        status = os.lstat(path)
        folder, name = os.path.split(path)
        real = os.path.join(self._real_folder(folder), name)
        if stat.S_ISLNK(status.st_mode):
            real, status = os.path.realpath(path), os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return self._pipe(path)
        ref, dated = local_ref(real, status), status.st_ctime_ns != status.st_mtime_ns
        return InputFile(path, ref, root, status.st_mtime, inode=status.st_ino, dated=dated)

    def _remote(self, name: str, path: str) -> list[InputFile]:
        if name not in self._buckets:
            self._buckets[name] = Bucket(name, self._client)
        bucket, start = self._buckets[name], f"s3://{name}/"
        listed = _objects(bucket, path)
        objects = {start + each[0]: each for each in listed}
        self._urls += objects
        if start + path in objects:
            root, names = len(folder_of(start + path)), [start + path]
        else:
            folder = start + (path and path.removesuffix("/") + "/")
            root, names = len(folder), [url for url in objects if url.startswith(folder)]
            if globbed := not names and bool(_WILDCARD.search(path)):
                root, names = len(start) + _spelled_out(path), _matching(start + path, objects)
            names = self._data_among(names, root, globbed)
        if any(url.endswith(".parquet") for url in names):
            self._prefixes.setdefault(bucket, set()).add(names[0][len(start) : root])
        return [
            InputFile(url, FileRef(url, *objects[url][1:3]), root, objects[url][3], bucket)
            for url in names
        ]

    def _data_among(self, names: list[str], root: int, globbed: bool) -> list[str]:
        """Those of the files in a folder, or that match a glob, that hold data, in order."""
        self.searched, data = True, []
        for name in sorted(names):
            if is_doubtful(name[root:], globbed):
                self.listing.passed_over.append((name, "it is not named as data"))
            elif not is_companion(name[root:], globbed):
                data.append(name)
        others = other_services(data)
        reason = "it is not CloudTrail's. Load its service's folder into a table of its own"
        self.listing.passed_over += [(name, reason) for name in data if name in others]
        return [name for name in data if name not in others]


def _spelled_out(pattern: str) -> int:
    """The length of the folders before a glob's first wildcard."""
    return _WILDCARD.split(pattern)[0].rfind("/") + 1


def _meanings(pattern: str) -> list[str]:
    """Brackets first stand for themselves, as in Lambda's `[$LATEST]`, and then for a choice."""
    return list(dict.fromkeys([pattern.replace("[", "[[]"), pattern]))


def _objects(bucket: Any, path: str) -> list[tuple[str, int, str, float]]:
    """A listing that has every object which a key, a folder or a glob may stand for."""
    if _WILDCARD.search(path):
        return list(bucket.objects(_WILDCARD.split(path)[0]))
    if path and not path.endswith("/"):
        if exact := [each for each in islice(bucket.objects(path), 1000) if each[0] == path]:
            return exact
        path += "/"
    return list(bucket.objects(path))


def _matching(pattern: str, urls: Iterable[str]) -> list[str]:
    for meaning in _meanings(pattern):
        parts = meaning.split("/")
        if found := [url for url in urls if _matches(parts, url.split("/"))]:
            return found
    return []


def _matches(pattern: list[str], key: list[str]) -> bool:
    """Match as a glob does on disk: `*` stays within one folder, and `**` spans any number."""
    if not pattern or not key:
        return not pattern and not key
    if pattern[0] == "**":
        return len(pattern) == 1 or any(_matches(pattern[1:], key[i:]) for i in range(len(key)))
    return fnmatch.fnmatchcase(key[0], pattern[0]) and _matches(pattern[1:], key[1:])
