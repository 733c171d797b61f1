"""Turning sorted rows into parts: inline if small, else uploaded."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np
from msgspec.structs import replace
from zlib_ng.zlib_ng import crc32

from persist.batch.columns import Columns, binary_buffers, repeats
from persist.batch.format import StoredIndex, encode_blocks
from persist.batch.latest import MAP_VALUES
from persist.blob import Backend
from persist.codecs import BulkCodec, Codec
from persist.errors import StorageError
from persist.limits import Limits
from persist.runtime import Runtime, Task
from persist.state.meta import MAX_TIME, Part

BATCHES = "batches/"
_UPLOADS_AT_ONCE = 3
_LISTED_SHARE = 64  # An index lists a block's keys if the block is this many times their size.
_BOUND_BYTES = 128  # Every snapshot carries each part's bounds, so long keys are cut short.


def successor(prefix: bytes) -> bytes | None:
    """Return the least key above all that start with `prefix`, if there is one."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1]) if stem else None


def timed(part: Part, time: int) -> Part:
    """Give all the rows of a part one time, without touching its bytes."""
    return replace(part, ts_min=time, ts_max=time)


class Destination(Protocol):
    def store(self, data: bytes) -> tuple[str, int | None]:
        """Return a part's key, and the seqno at which it was uploaded or None if it is inline."""


class Inline:
    """A destination that keeps every part inside its log entry, whatever its size."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def store(self, data: bytes) -> tuple[str, int | None]:
        return f"inline/{self._runtime.token().hex()}", None


class Stage:
    """Uploads the parts of one commit.

    It calls `seqno` once, before the first upload, and puts that seqno in each object's name. That
    tells `gc` which uploads can no longer be committed.

    Small parts go `inline`, into the log and every snapshot, until a merge takes them. Turn that
    off for parts that are there to stay.
    """

    def __init__(
        self, blob: Backend, runtime: Runtime, seqno: Callable[[], int], inline: bool = True
    ) -> None:
        self._inline = inline
        self._blob, self._runtime, self._seqno = blob, runtime, seqno
        self.staged: int | None = None
        self.limits = runtime.limits
        self.remote = blob.concurrency > 1

    def store(self, data: bytes) -> tuple[str, int | None]:
        key, staged = self.name(data)
        if staged is not None:
            self.upload(key, data)
        return key, staged

    def token(self) -> bytes:
        """Return 8 random bytes, which a simulation can repeat."""
        return self._runtime.token()

    def name(self, data: bytes) -> tuple[str, int | None]:
        """Return what `store` would, and leave the upload, if there is one, to the caller."""
        if self._inline and len(data) <= self.limits.inline_bytes:
            return Inline(self._runtime).store(data)
        if self.staged is None:
            self.staged = self._seqno()
        staged, token = self.staged, self.token() + self.token()
        return f"{BATCHES}{staged:020d}-{token.hex()}", staged

    def upload(self, key: str, data: bytes) -> None:
        # The name is new, so a refusal can only come from an earlier attempt at this very PUT.
        if not self._blob.put_if_absent(key, data) and self._blob.get(key) not in (data, None):
            raise StorageError(f"the new object {key} in {self._blob} holds something else")


class PartWriter:
    """Takes sorted rows, in order, and cuts them into parts of about `part_bytes`.

    It holds one part in memory, and on remote storage a few more that are being uploaded. With
    `whole_fences`, each block's fence is its whole first key, so that the index alone shows which
    block has the last key at or below a given one.
    """

    def __init__(
        self,
        stage: Destination,
        codec: Codec,
        one_part: bool = False,
        *,
        part_bytes: int | None = None,
        whole_fences: bool = False,
    ) -> None:
        self._stage, self._codec, self._one_part = stage, codec, one_part
        self._whole_fences = whole_fences
        limits = stage.limits if isinstance(stage, Stage) else Limits()
        self._block_bytes, self._part_bytes = limits.block_bytes, part_bytes or limits.part_bytes
        self._parts: list[Part] = []
        self._uploads: deque[Task[None]] = deque()
        self._begin()

    def _begin(self) -> None:
        self._blocks: list[bytes] = []
        self._index = StoredIndex()
        self._size = self._rows = 0
        self._first = self._last = b""
        self._ts_min, self._ts_max = MAX_TIME, 0
        self._tidy = True

    def add(self, rows: Columns) -> None:
        if not len(rows):
            return
        start = end = 0  # The rows that the present part has taken from this call.
        for stop, first, last, block in encode_blocks(rows, self._block_bytes):
            # Avoid cutting inside one key's rows, since neither part could then be merged without
            # the other. Such a part may grow to twice the size.
            full = self._size >= self._part_bytes * (2 if first == self._last else 1)
            if full and not self._one_part:
                self._describe(rows[start:end])
                self._flush(in_background=True)
                start = end
            if self._codec.name == MAP_VALUES.name:
                self._list_keys(rows[end:stop], len(block))
            self._add_block(first, last, block)
            end = stop
        self._describe(rows[start:] if start else rows)

    def finish(self) -> list[Part]:
        """Store what is left, wait for every upload, and return all the parts in key order."""
        if self._blocks:
            self._flush(in_background=False)
        self._wait_for_uploads(0)
        return self._parts

    def _list_keys(self, rows: Columns, block_size: int) -> None:
        """Put the next block's keys in the index too, if that is cheap and none is a deletion."""
        key_bytes = len(rows) + np.ptp(binary_buffers(rows.keys)[0])
        if key_bytes * _LISTED_SHARE <= block_size and MAP_VALUES.settle(rows.vals) is rows.vals:
            self._index.listed[len(self._blocks)] = rows.keys.to_pylist()

    def _add_block(self, first: bytes, last: bytes, block: bytes) -> None:
        if not self._blocks:
            self._first = first
        elif first == self._last:
            self._tidy = False
            self._index.straddled.append(len(self._index.fences))
            self._index.fences.append(first)
        else:
            self._index.fences.append(first if self._whole_fences else _fence(self._last, first))
        self._last = last
        self._blocks.append(block)
        self._index.sizes.append(len(block))
        self._index.checksums.append(crc32(block))
        self._size += len(block)

    def _describe(self, rows: Columns) -> None:
        """Count rows, whose blocks were added already, into the present part's metadata."""
        if not len(rows):
            return
        self._rows += len(rows)
        self._ts_min = min(self._ts_min, int(rows.times.min()))
        self._ts_max = max(self._ts_max, int(rows.times.max()))
        codec = self._codec
        self._tidy = bool(
            self._tidy
            and rows.diffs.all()
            and not repeats(rows.keys).any()
            and (not isinstance(codec, BulkCodec) or codec.settle(rows.vals) is rows.vals)
        )

    def _store(self, data: bytes, in_background: bool) -> tuple[str, int | None]:
        stage = self._stage
        if not (in_background and isinstance(stage, Stage) and stage.remote):
            return stage.store(data)
        key, staged = stage.name(data)
        if staged is not None:
            self._wait_for_uploads(_UPLOADS_AT_ONCE - 1)
            self._uploads.append(Task(partial(stage.upload, key, data)))
        return key, staged

    def _wait_for_uploads(self, left: int) -> None:
        while len(self._uploads) > left:
            # A failed upload stays in the queue, so that `finish` can never return its part.
            self._uploads[0].result()
            self._uploads.popleft()

    def _flush(self, in_background: bool) -> None:
        index = self._index.encode()
        data = b"".join([*self._blocks, index])
        self._blocks.clear()
        key, staged = self._store(data, in_background)
        cut = successor(self._last[:_BOUND_BYTES]) if len(self._last) > _BOUND_BYTES else None
        part = Part(
            key=key,
            size=len(data),
            index_offset=self._size,
            index_checksum=crc32(index),
            rows=self._rows,
            lower=self._first[:_BOUND_BYTES],
            upper=cut or self._last + b"\0",
            ts_min=self._ts_min,
            ts_max=self._ts_max,
            staged=staged or 0,
            tidy=self._tidy,
            inline=data if staged is None else None,
        )
        self._parts.append(part)
        self._begin()


def _fence(last: bytes, first: bytes) -> bytes:
    """Return the shortest prefix of `first` that is above the smaller key `last`."""
    width = min(len(last), len(first))
    differing = int.from_bytes(last[:width]) ^ int.from_bytes(first[:width])
    shared = width - (differing.bit_length() + 7) // 8
    return first[: shared + 1]


def write_parts(stage: Destination, codec: Codec, rows: Columns) -> list[Part]:
    """Store rows that are sorted already."""
    writer = PartWriter(stage, codec)
    writer.add(rows)
    return writer.finish()
