"""The places that results are written to. An output file is written whole or not at all."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


class OutputError(Exception):
    """A result could not be written. The message says where and why."""


class Sink:
    """Somewhere to write results. Each write is whole and flushed."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name
        self.is_terminal = file.isatty()
        self.encoding = (self.is_terminal and sys.stdout and sys.stdout.encoding) or "utf-8"

    @property
    def width(self) -> int | None:
        """How many characters a line may have, if there is a limit."""
        return shutil.get_terminal_size().columns if self.is_terminal else None

    def write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        with _naming_in_errors(self._name):
            while rest:  # An unbuffered stream may take only a part.
                rest = rest[self._file.write(rest) :]
            self._file.flush()

    def write_text(self, utf8: bytes | memoryview) -> None:
        """Files and pipes get UTF-8 in any locale, and a terminal what it can show."""
        if self.is_terminal:
            utf8 = str(utf8, "utf-8", "replace").encode(self.encoding, "backslashreplace")
        self.write(utf8)


@contextmanager
def output_file(path: str) -> Iterator[Sink]:
    """Open a file that gets its name only if the block ends well, or a pipe or a device."""
    is_special = os.path.exists(path) and not os.path.isfile(path)
    with _opened(path, "wb", path) if is_special else _replacing(path) as file:
        yield Sink(file, path)


@contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    target = os.path.realpath(path)
    if not os.path.basename(path):
        raise OutputError(f"cannot write to {path!r}: give the name of a file")
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise OutputError(f"cannot write to {path}: Permission denied")
    draft = os.path.join(os.path.dirname(target), f".bitstrata-{os.urandom(8).hex()}.tmp")
    try:
        with _opened(draft, "xb", path) as file:
            with suppress(OSError):  # A private file stays private.
                shutil.copymode(target, draft)
            yield file
            with _naming_in_errors(path):
                os.fsync(file.fileno())
                os.replace(draft, target)
    finally:
        with suppress(OSError):
            os.unlink(draft)


def _opened(path: str, mode: str, name: str) -> BinaryIO:
    with _naming_in_errors(name):
        return open(path, mode, buffering=0)  # type: ignore[return-value]


@contextmanager
def _naming_in_errors(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write to {name}: {error.strerror or error}") from error
