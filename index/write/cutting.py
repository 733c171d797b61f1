"""Cutting rows into slabs: as much of one bucket as a thread stores at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from index.bitmap.posting import BUCKET_BITS, BUCKET_SIZE
from index.errors import InputError
from index.format.ids import split
from index.format.limits import TableLimits
from index.format.manifest import Field, Manifest
from index.format.ranges import Ranges
from index.format.type_codes import code_of
from index.values import convert
from index.values.buffers import whole
from index.write.schema import Draft, Fitted
from index.write.weight import weight
from persist.bulk import Ints

_MOST_BATCHES = 1024  # Tiny batches are joined, so that their overhead stays bounded too.
# A slab of sparse rows ends early, before its nulls take more memory than its data.
_MOST_ABSENT_VALUES = 1 << 20


class Unplaced(NamedTuple):
    """Rows that have no ids yet. `manifest` has their fields, and the indexes to build."""

    manifest: Manifest
    fields: list[Field]
    rows: pa.Table


class SlabRows(NamedTuple):
    """All the rows that some ranges of ids in one bucket have, with a column for each field."""

    manifest: Manifest
    fields: Sequence[Field]
    table: pa.Table
    ids: Ints
    spans: Ranges

    @property
    def bucket(self) -> int:
        return self.spans[0][0] >> BUCKET_BITS

    def trimmed(self) -> "SlabRows":
        fields, table = trimmed(self.fields, self.table)
        return self._replace(fields=fields, table=table)


def trimmed(fields: Sequence[Field], table: pa.Table) -> tuple[list[Field], pa.Table]:
    """Leave out the keys that only other rows have, so that erasing those rows erases them."""
    fields = list(fields)
    for at, field in enumerate(fields):
        if field.has_erasable_keys and (kind := _type_in_use(table.column(at))) != field.type:
            fields[at] = replace(field, code=code_of(kind))
            table = table.set_column(at, field.name, convert(table.column(at), kind))
    return fields, table


def _type_in_use(column: pa.ChunkedArray) -> pa.DataType:
    kind = column.type
    if pa.types.is_list(kind):
        return pa.list_(_type_in_use(pc.list_flatten(column)))
    if not pa.types.is_struct(kind):
        return kind
    children = zip(kind, column.flatten(), strict=True)
    return pa.struct([f.with_type(_type_in_use(c)) for f, c in children if c.null_count < len(c)])


def placed(
    pieces: Iterable[Unplaced], first: int = 0, reserve: Callable[[int], int] | None = None
) -> Iterator[SlabRows]:
    """Give rows the ids from `first` on, or those that `reserve` takes for so many."""
    for manifest, fields, rows in pieces:
        first = first if reserve is None else reserve(len(rows))
        for ids in split(range(first, first + len(rows)), BUCKET_BITS):
            numbers, spans = np.arange(ids.start, ids.stop), ((ids.start, ids.stop),)
            yield SlabRows(manifest, fields, rows[ids.start - first :][: len(ids)], numbers, spans)
        first += len(rows)
        del rows  # Or two slabs would be in memory while the next is read.


def cut(
    batches: Iterable[pa.RecordBatch], draft: Draft, first: int, limits: TableLimits
) -> Iterator[Unplaced]:
    """Fit batches to the draft, and yield their rows in slabs. With no rows, yield nothing.

    If the ids run on from `first`, no slab reaches past the end of a bucket.
    """
    held = _Held(draft, limits)
    for batch in batches:
        fitted = draft.fit(batch)
        held.add(fitted, len(batch), weight(list(fitted.values())))
        while held.rows >= (room := BUCKET_SIZE - first % BUCKET_SIZE) or held.is_full():
            count = min(room, held.fitting())
            yield held.take(count)
            first += count
    draft.settle_requests()
    if held.rows:
        yield held.take(held.rows)


class _Held:
    """Fitted batches, which need not have the same columns."""

    def __init__(self, draft: Draft, limits: TableLimits) -> None:
        self._draft, self._limits = draft, limits
        self._batches: list[tuple[Fitted, int]] = []
        self._fields: set[bytes] = set()
        self.rows = self._bytes = self._values = self._joined = 0

    def add(self, fitted: Fitted, rows: int, size: int) -> None:
        if rows:
            self._batches.append((fitted, rows))
            self._fields.update(fitted)
            self.rows, self._bytes = self.rows + rows, self._bytes + size
            self._values += rows * len(fitted)
        if len(self._batches) - self._joined >= _MOST_BATCHES:
            fields, table = self._table(self._batches[self._joined :])
            joined = {f.id: whole(column) for f, column in zip(fields, table.columns, strict=True)}
            self._batches[self._joined :] = [(joined, len(table))]
            self._joined += 1

    def is_full(self) -> bool:
        absent = self.rows * len(self._fields) - self._values
        return (
            self._bytes >= self._limits.slab_bytes
            or absent > _MOST_ABSENT_VALUES + 8 * self._values
        )

    def fitting(self) -> int:
        return max(1, min(self.rows, self.rows * self._limits.slab_bytes // max(1, self._bytes)))

    def take(self, count: int) -> Unplaced:
        taken, rest, per_row = [], [], self._bytes / self.rows
        for fitted, rows in self._batches:
            share = min(rows, count)
            if share:
                taken.append(({own: array[:share] for own, array in fitted.items()}, share))
            if share < rows:
                rest.append(({own: array[share:] for own, array in fitted.items()}, rows - share))
            count -= share
        self._batches, self._fields = [], set()
        self.rows = self._bytes = self._values = self._joined = 0
        for fitted, rows in rest:
            self.add(fitted, rows, int(per_row * rows))
        draft = self._draft
        draft.settle_requests()
        fields, table = self._table(taken)
        draft.check_key(fields, table)
        draft.choose_time(fields, table, self._limits)
        return Unplaced(draft.manifest, [draft.manifest.by_id[field.id] for field in fields], table)

    def _table(self, batches: list[tuple[Fitted, int]]) -> tuple[list[Field], pa.Table]:
        present = {own for fitted, _ in batches for own in fitted}
        fields = [field for field in self._draft.manifest.fields if field.id in present]
        columns = []
        for field in fields:
            try:
                columns.append(_column(field, batches))
            except InputError as error:
                raise self._draft.explained(error, field.name) from None
        return fields, pa.table(columns, [field.name for field in fields])


def _column(field: Field, batches: list[tuple[Fitted, int]]) -> pa.ChunkedArray:
    chunks, absent = [], 0
    for fitted, rows in batches:
        if (array := fitted.get(field.id)) is None:
            absent += rows
            continue
        if absent:
            chunks.append(pa.nulls(absent, field.type))
        chunks.append(array if array.type == field.type else convert(array, field.type))
        absent = 0
    return pa.chunked_array(
        [*chunks, pa.nulls(absent, field.type)] if absent else chunks, field.type
    )
