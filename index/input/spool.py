"""Keeps the cells that the first pass has parsed, so that the second need not parse them again."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from typing import IO, Any

import pyarrow as pa

from index.input.text.cells import Cells


class Spool:
    """A temporary file with no name, so that not even a killed load leaves data behind."""

    def __init__(self) -> None:
        self._size = 0

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(prefix="bitstrata-", buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def put(self, data: bytes) -> Callable[[], bytes] | None:
        """Return a function that reads the bytes back, or None if the disk has no room."""
        try:
            if os.pwrite(self._file.fileno(), data, self._size) < len(data):
                return None
        except OSError:
            return None
        self._size += len(data)
        return partial(self._get, len(data), self._size - len(data))

    def _get(self, length: int, offset: int) -> bytes:
        return os.pread(self._file.fileno(), length, offset)


class Packed:
    """Compressed cells, in memory or in a spool. They are pickled with their bytes."""

    def __init__(self, data: bytes) -> None:
        self.size = len(data)
        self._read: Callable[[], bytes] = lambda: data

    @classmethod
    def of(cls, cells: Cells) -> "Packed":
        packed = pa.BufferOutputStream()
        with pa.CompressedOutputStream(packed, "zstd") as stream:
            pickle.dump(cells, stream, pickle.HIGHEST_PROTOCOL)
        return cls(packed.getvalue().to_pybytes())

    def move_to(self, spool: Spool) -> bool:
        """Say whether there was room."""
        read = spool.put(self._read())
        self._read = read or self._read
        return read is not None

    def cells(self) -> Cells:
        cells: Cells = pickle.load(pa.CompressedInputStream(pa.BufferReader(self._read()), "zstd"))
        return cells

    def __reduce__(self) -> tuple[Any, ...]:
        return Packed, (self._read(),)


Kept = list[Cells | Packed]


class Keeper:
    """Holds cells as they are while there is `room`, and then packed, within `packed_room`."""

    def __init__(self, room: int, packed_room: int, spool: Spool | None) -> None:
        self.room, self._packed_room, self._spool = room, packed_room, spool

    def keep(self, cells: Cells) -> Cells | Packed | None:
        """Return None once there is no room of either kind."""
        self.room -= sum(column.nbytes for column in cells.columns.values())
        if self.room >= 0:
            return cells.kept()
        if self._packed_room > 0:
            packed = Packed.of(cells.kept())
            self._packed_room -= packed.size
            if self._packed_room >= 0 and (self._spool is None or packed.move_to(self._spool)):
                return packed
        self._packed_room = 0
        return None
