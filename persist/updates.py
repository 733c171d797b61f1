"""Updates as callers see them, and converting them to and from encoded columns."""

import heapq
import operator
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from persist.batch.columns import Columns, binary_array
from persist.batch.fetch import Fetcher
from persist.batch.format import MAX_ROW_BYTES
from persist.batch.latest import MAP_VALUES
from persist.batch.map_reader import Item, MapReader
from persist.batch.writer import Stage, timed, write_parts
from persist.checks import whole_number
from persist.codecs import Codec, folds
from persist.errors import PersistError, RejectedError
from persist.state.commands import AllowCompaction, Command, Seal, Write
from persist.state.meta import BlobMeta, Part, arrangement_of

_MAX_DIFF = 2**63 - 1
_ROW_OVERHEAD = 200  # What Python spends on one encoded row, beyond its bytes.


class Update(NamedTuple):
    """`diff` more copies of `(key, val)`, from `time` on."""

    key: Any
    val: Any
    time: int
    diff: int


def encode_one(codec: Codec, what: str, value: Any) -> bytes:
    try:
        data = codec.encode(value)
    except Exception as error:
        raise RejectedError(
            f"the codec {codec.name!r} cannot encode the {what} {value!r:.80}: {error}"
        ) from error
    if not isinstance(data, bytes | bytearray | memoryview):
        raise RejectedError(f"the codec {codec.name!r} gave {type(data).__name__}, not bytes")
    if len(data) > MAX_ROW_BYTES // 2:
        raise RejectedError(f"a {what} of {len(data)} bytes is over the limit of 512 MiB")
    return bytes(data)


class Encoder:
    """Gathers one stream's updates as they are written, until they are taken as columns."""

    def __init__(self, key_codec: Codec, val_codec: Codec) -> None:
        self._key_codec, self.val_codec = key_codec, val_codec
        self._folding = folds(val_codec)
        self._rows: list[tuple[bytes, bytes, int, int]] = []
        self.size = 0

    def add(self, update: Any) -> None:
        try:
            key, val, time, diff = update
        except (TypeError, ValueError):
            raise RejectedError(
                f"an update is (key, val, time, diff), not {update!r:.80}"
            ) from None
        time = whole_number("a time", time)
        diff = whole_number("a diff", diff, -_MAX_DIFF - 1, _MAX_DIFF)
        if self._folding and diff != 1:
            raise RejectedError(
                f"the codec {self.val_codec.name!r} merges, so it takes the diff +1, not {diff}"
            )
        key, val = encode_one(self._key_codec, "key", key), encode_one(self.val_codec, "value", val)
        self._rows.append((key, val, time, diff))
        self.size += len(key) + len(val) + _ROW_OVERHEAD

    def take(self) -> Columns:
        """Return what was added, sorted. There must be something."""
        keys, vals, times, diffs = zip(*self._rows, strict=True)
        self._rows, self.size = [], 0
        return Columns(
            binary_array(keys),
            binary_array(vals),
            np.array(times, np.uint64),
            np.array(diffs, np.int64),
        ).sorted(self._folding)


class MapChanges:
    """Gathers what one commit does to a map. Its rows get their time only when it commits."""

    def __init__(self, stream_id: int, stage: Stage) -> None:
        self._stream_id, self._stage = stream_id, stage
        self._values: dict[bytes, bytes] = {}
        self._size = 0
        self._parts: list[Part] = []

    def add(self, key: bytes, value: bytes) -> None:
        self._values[key] = value
        self._size += len(key) + len(value) + _ROW_OVERHEAD
        if self._size >= self._stage.limits.buffer_bytes:
            self.flush()

    def value(self, fetcher: Fetcher, key: bytes) -> bytes | None:
        """Return the last value that was added for a key, if there is one."""
        value = self._values.get(key)
        return MapReader(fetcher, self._parts).value(key) if value is None else value

    def over(
        self, stored: Iterator[Item], fetcher: Fetcher, start: bytes, stop: bytes, reverse: bool
    ) -> Iterator[Item]:
        """Return a range's `stored` items as the changes so far leave them, deletions included."""
        held = sorted(
            (item for item in self._values.items() if start <= item[0] < stop), reverse=reverse
        )
        flushed = MapReader(fetcher, self._parts).items(start, stop, reverse)
        key = operator.itemgetter(0)
        newest_first = heapq.merge(held, flushed, stored, key=key, reverse=reverse)
        return (next(same) for _, same in groupby(newest_first, key))

    def flush(self) -> None:
        if self._values:
            keys, vals = zip(*sorted(self._values.items()), strict=True)
            rows = Columns.of(binary_array(keys), binary_array(vals))
            self._parts += write_parts(self._stage, MAP_VALUES, rows)
            self._values, self._size = {}, 0

    def commands(self, meta: BlobMeta) -> list[Command]:
        """Write what was flushed at the map's next time, and seal that time."""
        stream_id = self._stream_id
        time = arrangement_of(meta, stream_id).seal
        writes = [Write(stream_id, timed(part, time)) for part in self._parts]
        return [*writes, Seal(stream_id, time + 1), AllowCompaction(stream_id, time)]


def encoded_rows(rows: Columns) -> list[Update]:
    columns = rows.keys.to_pylist(), rows.vals.to_pylist(), rows.times.tolist(), rows.diffs.tolist()
    return list(map(Update, *columns))


def summed(rows: list[Update]) -> Iterator[Update]:
    """Add up equal neighbours, which consolidation leaves apart if their sum might overflow."""
    for (key, val, time), group in groupby(rows, operator.itemgetter(0, 1, 2)):
        if diff := sum(row.diff for row in group):
            yield Update(key, val, time, diff)


def decoded(rows: Iterable[Update], key_codec: Codec, val_codec: Codec) -> list[Update]:
    try:
        return [
            Update(key_codec.decode(key), val_codec.decode(val), time, diff)
            for key, val, time, diff in rows
        ]
    except Exception as error:
        raise PersistError(
            f"the codecs {key_codec.name!r} and {val_codec.name!r} cannot decode a row: {error!r}"
        ) from error
