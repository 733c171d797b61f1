"""Turning rows into slabs, and uploading those. Nothing here commits."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from index.bitmap.keys import joined
from index.bitmap.posting import BUCKET_SIZE, bitmap_of
from index.errors import InputError
from index.format import ranges
from index.format.ids import CHUNK_ROWS
from index.format.limits import TableLimits
from index.format.ranges import Ranges
from index.format.rows import write_fragments
from index.format.slabs import ROWS, STORED, Slab
from index.format.streams import TRANSIENT
from index.indexes.building import IndexBuilder
from index.values.shapes import joined_shape
from index.write.cutting import SlabRows
from persist.bulk import Columns, Part, PartWriter, Stage, binary_array, pack

SMALL_BYTES = 1024 * 1024  # Up to here, threads cost more than they save.
_MOST_THREADS = 4  # Each holds a slab's rows, so this bounds memory.

Shapes = dict[bytes, pa.DataType]
"""The shape of the values that some rows have in each `LOOSE` field, by its id."""


@dataclass(slots=True)
class Staged:
    """Slabs that are uploaded and not yet committed. It is only metadata."""

    slabs: list[Slab] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    types: set[tuple[bytes, bytes]] = field(default_factory=set)  # Each field id and type stored.
    shapes: Shapes = field(default_factory=dict)

    @property
    def ids(self) -> Ranges:
        return ranges.union(*(slab.spans for slab in self.slabs))

    def extend(self, later: "Staged") -> None:
        self.slabs += later.slabs
        self.parts += later.parts
        self.types |= later.types
        self.shapes = joined_shapes(self.shapes, later.shapes)

    def oldest_upload(self) -> int | None:
        """Return the version of its first upload, if any. Once `gc` passes that, its parts go."""
        return min((part.staged for part in self.parts if part.inline is None), default=None)


def joined_shapes(one: Shapes, other: Shapes) -> Shapes:
    return one | {own: joined_shape(one.get(own, pa.null()), each) for own, each in other.items()}


def store_slabs(stage: Stage, limits: TableLimits, slabs: Iterable[SlabRows]) -> Staged:
    """Stage rows, with all the indexes that their manifests ask for."""
    staged = Staged()
    for built in _on_threads(stage, limits, slabs):
        staged.extend(built)
    return staged


def _on_threads(stage: Stage, limits: TableLimits, slabs: Iterable[SlabRows]) -> Iterator[Staged]:
    """Build on a few threads, in order. Arrow, NumPy and zstd do their work without the GIL."""
    threads = min(_MOST_THREADS, max(2, os.cpu_count() or 1))
    pending: deque[Future[Staged]] = deque()
    with ThreadPoolExecutor(threads, "bitstrata-load") as pool:
        for rows in slabs:
            slab_id = rows.bucket.to_bytes(4) + stage.token()
            if not pending and rows.table.nbytes <= SMALL_BYTES:
                yield _build(stage, limits, slab_id, rows)
            else:
                pending.append(pool.submit(_build, stage, limits, slab_id, rows))
            del rows
            while len(pending) >= threads or (pending and pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _build(stage: Stage, limits: TableLimits, slab_id: bytes, rows: SlabRows) -> Staged:
    try:
        return _store(stage, limits, slab_id, rows)
    except pa.ArrowException as error:
        if isinstance(error, MemoryError):
            raise
        raise InputError(f"the data cannot be stored: {error}") from error
    finally:
        if len(rows.ids) > CHUNK_ROWS:
            # Arrow's allocator would keep each thread's peak for the rest of the load.
            pa.default_memory_pool().release_unused()


def _store(stage: Stage, limits: TableLimits, slab_id: bytes, rows: SlabRows) -> Staged:
    manifest, fields, table, ids, spans = rows.trimmed()
    writer, parts = PartWriter(stage, TRANSIENT, whole_fences=True), []
    for fragments in write_fragments(fields, table, ids):
        writer.add(Columns.of(joined(slab_id + ROWS, fragments.keys), fragments.vals))
    if table.nbytes > 4 * SMALL_BYTES:  # Most queries then need the index of only one part.
        writer, parts = PartWriter(stage, TRANSIENT, whole_fences=True), writer.finish()
    positions, types = (ids & (BUCKET_SIZE - 1)).astype(np.uint32), set()
    builder = IndexBuilder(manifest, positions, limits)
    for own, column in zip(fields, table.columns, strict=True):
        if column.null_count < len(column):
            builder.add(own, column)
            types.add((own.id, own.code))
    records = builder.records()
    if len(ids) < ranges.size(spans):
        stored = bitmap_of(positions)
        stored.run_optimize()
        records[STORED] = pack(stored.serialize())
    names = sorted(records)
    keys = binary_array([slab_id + name for name in names])
    writer.add(Columns.of(keys, binary_array([records.pop(name) for name in names])))
    slab = Slab(spans, slab_id, len(ids), table.nbytes, manifest.recipe, *builder.summary())
    return Staged([slab], parts + writer.finish(), types, builder.shapes)
