"""Lists the files that paths, folders, globs and S3 prefixes stand for."""

import fnmatch
import glob
import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from index.errors import InputError
from index.input.origins.names import is_companion, is_doubtful

STDIN = "-"
_S3 = re.compile(r"s3[an]?://([^/]*)/?(.*)", re.S)
_WILDCARD = re.compile(r"[*?[]")


class FileRef(NamedTuple):
    """What identifies an input file, and its content when it was listed."""

    name: str  # The absolute real path, or the s3:// URL.
    size: int
    stamp: str  # The time of the last change, or the ETag.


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


class Document(NamedTuple):
    """One file, or one member of a zip archive."""

    entry: InputFile
    member: str | None = None

    @property
    def name(self) -> str:
        return self.entry.name if self.member is None else f"{self.entry.name}:{self.member}"


def is_pipe(path: object) -> bool:
    if not isinstance(path, str | os.PathLike):
        return hasattr(path, "read")
    named = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return named or os.fsdecode(path) == STDIN


def list_entries(
    paths: Sequence[object], client: Any, new_only: bool
) -> tuple[list[InputFile], list[str]]:
    """The files in the order given, and the names of doubtful ones that were passed over."""
    if not paths and not new_only:
        raise InputError("no input files were given")
    if sum(path == STDIN for path in paths) > 1:
        raise InputError("standard input ('-') can be read only once")
    lister = _Lister(client, new_only)
    entries = [entry for path in paths for entry in lister.entries(path)]
    if new_only:
        # An empty file may be about to be written, so it must not count as loaded.
        entries = list({entry.ref.name: entry for entry in entries if entry.ref.size}.values())
    return entries, lister.passed_over


class _Lister:
    def __init__(self, client: Any, new_only: bool) -> None:
        self._client, self._new_only = client, new_only
        self._real_folder: Callable[[str], str] = cache(os.path.realpath)
        self._buckets: dict[str, Any] = {}
        self.passed_over: list[str] = []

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
        if not found and not self._new_only:
            problem = "no file matches" if _WILDCARD.search(name) else "no data file is there"
            raise InputError(f"{name}: {problem}")
        return found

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
            root, names = len(os.path.join(path, "")), _walk(path, set())
        elif "://" in path:
            raise InputError(f"{path}: only s3:// URLs are read. Download it, or pipe it to '-'")
        elif _WILDCARD.search(path):
            root, names = _spelled_out(path), glob.iglob(path, recursive=True)
            names = (name for name in names if not os.path.isdir(name))
        else:
            raise InputError(f"{path}: no such file")
        globbed = not os.path.isdir(path)
        return [self._file(n, root) for n in sorted(names) if self._is_data(n, root, globbed)]

    def _file(self, path: str, root: int) -> InputFile:
        status = os.lstat(path)
        folder, name = os.path.split(path)
        real = os.path.join(self._real_folder(folder), name)
        if stat.S_ISLNK(status.st_mode):
            real, status = os.path.realpath(path), os.stat(path)
        ref = FileRef(real, status.st_size, str(status.st_mtime_ns))
        if stat.S_ISREG(status.st_mode):
            return InputFile(path, ref, root, status.st_mtime)
        return self._pipe(path)

    def _remote(self, name: str, path: str) -> list[InputFile]:
        if name not in self._buckets:
            from persist.bulk import Bucket

            self._buckets[name] = Bucket(name, self._client)
        bucket, start, now = self._buckets[name], f"s3://{name}/", time.time()
        root, objects = _objects(bucket, path)
        root += len(start)
        globbed = bool(_WILDCARD.search(path))
        return [
            InputFile(start + key, FileRef(start + key, size, etag), root, now, bucket)
            for key, size, etag in sorted(objects)
            if key == path or self._is_data(start + key, root, globbed)
        ]

    def _is_data(self, name: str, root: int, globbed: bool) -> bool:
        if is_doubtful(name[root:], globbed):
            self.passed_over.append(name)
            return False
        return not is_companion(name[root:], globbed)


def _walk(folder: str, above: set[str]) -> Iterator[str]:
    """Every file under a folder. `above` stops a link to a parent from being followed forever."""
    if (real := os.path.realpath(folder)) in above:
        return
    with os.scandir(folder) as found:
        items = list(found)
    for item in items:
        if item.is_dir() and not item.name.startswith("."):
            yield from _walk(item.path, above | {real})
        elif item.is_file():
            yield item.path


def _spelled_out(pattern: str) -> int:
    """The length of the folders before a glob's first wildcard."""
    return _WILDCARD.split(pattern)[0].rfind("/") + 1


def _objects(bucket: Any, path: str) -> tuple[int, Iterable[tuple[str, int, str]]]:
    """The objects that a key, a folder or a glob names, and how much of their keys it gives."""
    if _WILDCARD.search(path):
        listed = list(bucket.list(_WILDCARD.split(path)[0]))
        parts = path.split("/")
        exact = [each for each in listed if each[0] == path]
        matches = (each for each in listed if _matches(parts, each[0].split("/")))
        return _spelled_out(path), exact or matches
    if path and not path.endswith("/"):
        if exact := [each for each in islice(bucket.list(path), 1000) if each[0] == path]:
            return path.rfind("/") + 1, exact
        path += "/"
    return len(path), bucket.list(path)


def _matches(pattern: list[str], key: list[str]) -> bool:
    """Match as a glob does on disk: `*` stays within one folder, and `**` spans any number."""
    if not pattern or not key:
        return not pattern and not key
    if pattern[0] == "**":
        return len(pattern) == 1 or any(_matches(pattern[1:], key[i:]) for i in range(len(key)))
    return fnmatch.fnmatchcase(key[0], pattern[0]) and _matches(pattern[1:], key[1:])
