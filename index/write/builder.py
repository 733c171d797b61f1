"""Turning rows into slabs, and uploading those. Nothing here commits."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import starmap

import numpy as np
import pyarrow as pa

from index.bitmap.keys import joined
from index.bitmap.posting import BUCKET_SIZE, bitmap_of
from index.errors import InputError
from index.format import ranges
from index.format.limits import TableLimits
from index.format.manifest import Field
from index.format.ranges import Ranges
from index.format.rows import write_fragments
from index.format.slabs import ROWS, STORED, Slab
from index.format.streams import TRANSIENT
from index.format.threads import THREADS
from index.indexes.building import ColumnIndex, slab_records, slab_summary
from index.values import LOOSE
from index.values.shapes import joined_shape
from index.write.cutting import SlabRows
from index.write.weight import weight
from persist.bulk import Columns, Part, PartWriter, Stage, binary_array, pack

_ONE_PART_BYTES = 4 << 20  # Up to here, threads and a second part gain little.
_LARGE_COLUMN_BYTES = 16 << 20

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
    """Stage rows, with all the indexes that their manifests ask for, one slab at a time."""
    staged = Staged()
    for rows in slabs:
        try:
            staged.extend(_store(stage, limits, rows.trimmed()))
        except pa.ArrowException as error:
            if isinstance(error, MemoryError):
                raise
            raise InputError(f"the data cannot be stored: {error}") from error
        del rows
    return staged


def _store(stage: Stage, limits: TableLimits, rows: SlabRows) -> Staged:
    manifest, fields, table, ids, spans = rows
    slab_id = rows.bucket.to_bytes(4) + stage.token()
    positions = (ids & (BUCKET_SIZE - 1)).astype(np.uint32)
    used = [
        (own, column)
        for own, column in zip(fields, table.columns, strict=True)
        if column.null_count < len(column)
    ]
    used.sort(key=lambda pair: -pair[1].nbytes)  # The longest work begins first.
    writers = [PartWriter(stage, TRANSIENT, whole_fences=True)]

    def index(own: Field, column: pa.ChunkedArray) -> ColumnIndex:
        built = ColumnIndex(manifest, positions, limits, own, column)
        if column.nbytes > _LARGE_COLUMN_BYTES:  # Arrow's allocator would keep each thread's peak.
            pa.default_memory_pool().release_unused()
        return built

    def store_rows() -> None:
        for fragments in write_fragments(fields, table, ids):
            writers[0].add(Columns.of(joined(slab_id + ROWS, fragments.keys), fragments.vals))

    def store_indexes(columns: list[ColumnIndex]) -> None:
        records = slab_records(columns)
        if len(ids) < ranges.size(spans):
            stored = bitmap_of(positions)
            stored.run_optimize()
            records[STORED] = pack(stored.serialize())
        names = sorted(records)
        keys = binary_array([slab_id + name for name in names])
        writers[-1].add(Columns.of(keys, binary_array([records.pop(name) for name in names])))

    if table.nbytes <= _ONE_PART_BYTES:
        store_rows()
        store_indexes(columns := list(starmap(index, used)))
    else:
        # A query reads the block index of each part that it needs, which takes a round trip. So
        # the lanes and indexes lie together in one large part, and the rows in others.
        most = 8 * limits.part_bytes
        writers.append(PartWriter(stage, TRANSIENT, part_bytes=most, whole_fences=True))
        # Arrow, NumPy and zstd do their work without the interpreter's lock. Splitting JSON needs
        # it, and so stays on this thread: two that did it would only take turns.
        typed = [pair for pair in used if pair[0].type != LOOSE]
        loose = [pair for pair in used if pair[0].type == LOOSE]
        with ThreadPoolExecutor(max(1, THREADS - bool(loose)), "bitstrata-load") as pool:
            building = [pool.submit(index, *pair) for pair in typed]
            storing = pool.submit(store_rows)
            columns = [*starmap(index, loose), *(each.result() for each in building)]
            store_indexes(columns)
            storing.result()
    parts = [part for writer in writers for part in writer.finish()]
    size = weight([chunk for column in table.columns for chunk in column.chunks])
    slab = Slab(spans, slab_id, len(ids), size, manifest.recipe, *slab_summary(columns))
    types = {(own.id, own.code) for own, _ in used}
    shapes = {each.field.id: each.shape for each in columns if each.shape is not None}
    return Staged([slab], parts, types, shapes)
