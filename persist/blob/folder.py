"""Objects as files under a folder, written so that a crash never leaves half of one."""

import errno
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from persist.blob.backend import Backend, NotDurableError
from persist.errors import StorageError

try:
    import fcntl
except ImportError:  # Windows has none, and can still use S3.
    _HAS_FCNTL = False
else:
    _HAS_FCNTL = True

_REWRITES = 8  # How often one write starts again because its temporary file was collected.
_NO_VERDICT = (errno.EIO, errno.ETIMEDOUT, errno.ESTALE)
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


class FolderBlob(Backend):
    """A `Blob` on a POSIX file system. It holds no lock or descriptor between calls."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not _HAS_FCNTL:
            raise StorageError(
                f"cannot keep a store in the folder {path}: that needs POSIX file locks, which "
                "this system lacks. On Windows, use an s3:// location, or WSL"
            )
        self.path = os.path.abspath(path)
        self._root = os.path.join(self.path, "")
        self._durable_folders: set[str] = set()

    def __str__(self) -> str:
        return self.path

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)

    def probe(self) -> None:
        """Refuse a file system that lacks hard links, locks, or a way to sync a folder."""
        key = f"probe/{os.urandom(16).hex()}"
        try:
            self.put_if_absent(key, b"first")
            self.compare_and_swap(key, b"first", b"second")
        finally:
            with suppress(OSError):
                os.unlink(self._file(key))

    def get(self, key: str, start: int = 0, stop: int | None = None) -> bytes | None:
        try:
            fd = os.open(self._file(key), os.O_RDONLY)
            try:
                return _read(fd, start, stop)
            finally:
                os.close(fd)
        except FileNotFoundError:
            return None
        except (NotADirectoryError, IsADirectoryError):
            self._require_folder()
            return None
        except OSError as error:
            raise self._failure("read", key, error) from error

    def put_if_absent(self, key: str, data: bytes) -> bool:
        return self._write(key, data, _link)

    def compare_and_swap(self, key: str, expected: bytes, data: bytes) -> bool:
        if self.get(key) != expected:
            return False
        return self._write(key, data, lambda temp, file: _swap(temp, file, expected))

    def list(self, prefix: str = "", after: str = "") -> Iterator[tuple[str, int]]:
        try:
            yield from self._walk(prefix[: prefix.rfind("/") + 1], prefix, after)
        except OSError as error:
            raise self._failure("list", prefix, error) from error

    def delete(self, keys: Sequence[str]) -> dict[str, str]:
        try:
            # Prevents this race: 1. One `gc` replaces the head. 2. Before it syncs, another sees
            # the new head and deletes. 3. A power cut keeps the deletions but not the new head.
            _sync(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            return dict.fromkeys(keys, f"cannot sync {self}: {error.strerror or error}")
        failures = {}
        for key in keys:
            try:
                os.unlink(self._file(key))
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError as error:
                failures[key] = error.strerror or str(error)
        return failures

    def _file(self, key: str) -> str:
        if ".." in key and ".." in key.split("/"):
            raise StorageError(f"the key {key!r} leads out of {self}", unapplied=True)
        return self._root + key

    def _write(self, key: str, data: bytes, publish: Callable[[str, str], bool]) -> bool:
        file = self._file(key)
        try:
            published = self._stage_and_publish(file, data, publish)
        except OSError as error:
            self._require_folder()
            # Only `link` and `rename` report two file names. If one of them timed out, the write
            # may have landed.
            in_doubt = error.filename2 is not None and error.errno in _NO_VERDICT
            raise self._failure("write", key, error, unapplied=not in_doubt) from error
        try:
            # The loser of a race syncs too: it may rely on the winner's file before that is synced.
            _sync(os.path.dirname(file))
        except OSError as error:
            raise NotDurableError(str(self._failure("sync", key, error)), not published) from error
        return published

    def _stage_and_publish(
        self, file: str, data: bytes, publish: Callable[[str, str], bool]
    ) -> bool:
        folder = os.path.dirname(file)
        for _ in range(_REWRITES):
            temp = f"{file}.{os.urandom(8).hex()}.tmp"
            try:
                self._make_durable(folder)
                _write_file(temp, data)
                return publish(temp, file)
            except FileNotFoundError:
                # `gc` may have deleted the temporary file, since it cannot tell a stalled writer
                # from a dead one. Write it again.
                self._durable_folders.discard(folder)
            finally:
                with suppress(OSError):
                    os.unlink(temp)
        raise OSError(errno.ENOENT, "its folder or its temporary file keeps vanishing")

    def _make_durable(self, folder: str) -> None:
        """Create the folder, and sync every name that leads to it.

        That a folder exists proves nothing: a racing process may have made it and not synced yet.
        """
        if folder in self._durable_folders:
            return
        # A new store is closed to others, as what goes into it may have been. Only its own folder
        # is, so that one `chmod` shares it.
        os.makedirs(self.path, 0o700, exist_ok=True)
        os.makedirs(folder, exist_ok=True)
        child = folder
        while not os.path.ismount(child):
            child = os.path.dirname(child)
            # A folder that this user cannot write to has no new name of ours in it.
            if os.access(child, os.R_OK | os.W_OK):
                _sync(child)
        self._durable_folders.add(folder)

    def _walk(self, folder: str, prefix: str, after: str) -> Iterator[tuple[str, int]]:
        try:
            entries = os.scandir(self._file(folder))
        except FileNotFoundError:
            return
        except NotADirectoryError:
            self._require_folder()
            return
        with entries:
            for entry in entries:
                key = folder + entry.name
                # A fresh volume has a lost+found that only root may read.
                if not key.startswith(prefix) or key == "lost+found":
                    continue
                if entry.is_dir():
                    below = key + "/"
                    if below > after or after.startswith(below):
                        yield from self._walk(below, prefix, after)
                elif key > after:
                    try:
                        size = entry.stat().st_size
                    except FileNotFoundError:
                        continue
                    yield key, size

    def _require_folder(self) -> None:
        path = self.path
        while not os.path.exists(path):
            path = os.path.dirname(path)
        if not os.path.isdir(path):
            raise StorageError(
                f"{path} is a file, and a store needs a folder. Give the path of a folder",
                unapplied=True,
            )

    def _failure(self, verb: str, key: str, error: OSError, unapplied: bool = False) -> Exception:
        cause = error.strerror or error
        return StorageError(f"cannot {verb} {self._root}{key}: {cause}", unapplied)


def _read(fd: int, start: int, stop: int | None) -> bytes:
    status = os.fstat(fd)
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError
    size = status.st_size
    length = (size if stop is None or stop > size else stop) - start
    if length <= 0:
        return b""
    data = os.pread(fd, length, start)
    # One call returns at most about 2 GB.
    while len(data) < length and (more := os.pread(fd, length - len(data), start + len(data))):
        data += more
    return data


def _write_file(path: str, data: bytes) -> None:
    with open(path, "xb") as file:
        file.write(data)
        file.flush()
        _flush(file.fileno())


def _sync(folder: str) -> None:
    fd = os.open(folder, os.O_RDONLY)
    try:
        _flush(fd)
    except OSError as error:
        if error.errno in _UNSUPPORTED:
            raise _lacks("cannot sync a folder (fsync)", "to outlast a crash", error) from error
        raise
    finally:
        os.close(fd)


def _flush(fd: int) -> None:
    # On macOS, fsync stops at the drive's cache.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(fd, full_sync)
            return
    os.fsync(fd)


def _link(temp: str, file: str) -> bool:
    try:
        os.link(temp, file)
    except FileExistsError:
        if os.path.isdir(file):
            raise OSError(errno.EISDIR, "a folder has that name") from None
        # NFS may repeat a link whose reply was lost, and then report its own work as a clash.
        return os.stat(temp).st_nlink > 1
    except OSError as error:
        if error.errno in (errno.EPERM, *_UNSUPPORTED):
            raise _lacks("refuses hard links", "to commit", error) from error
        raise
    return True


def _swap(temp: str, file: str, expected: bytes) -> bool:
    while True:
        try:
            fd = os.open(file, os.O_RDWR)
        except FileNotFoundError:
            return False
        with _locked(fd):
            # The lock is on the inode. If the last holder renamed another over it, lock that one.
            if not os.path.samestat(os.fstat(fd), os.stat(file)):
                continue
            if _read(fd, 0, None) != expected:
                return False
            os.replace(temp, file)
            return True


@contextmanager
def _locked(fd: int) -> Iterator[None]:
    """Hold an exclusive lock on the descriptor, then close it."""
    try:
        _lock(fd)
        yield
    finally:
        # Closing alone would leave the lock with any child forked meanwhile. Neither step may
        # fail the write, which has landed by now.
        with suppress(OSError):
            fcntl.flock(fd, fcntl.LOCK_UN)
        with suppress(OSError):
            os.close(fd)


def _lock(fd: int) -> None:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
    except OSError as error:
        if error.errno in (errno.ENOLCK, *_UNSUPPORTED):
            raise _lacks("has no file locks (flock)", "to replace its head", error) from error
        raise


def _lacks(fault: str, purpose: str, error: OSError) -> OSError:
    cause = f"the file system {fault}, which a store needs {purpose}. Use another one, or S3"
    return OSError(error.errno, cause)
