"""Reading the values of some paths in some rows: from lanes where all have them, else from rows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_BITS, positions_of
from index.columns.batch import RowBatch
from index.columns.lanes import Lane
from index.columns.results import assembled, takes
from index.filters import WHOLE_ROW, Path
from index.format.ids import ids_in
from index.format.manifest import ID_COLUMN
from index.format.rows import Batch
from index.format.version import TableVersion
from index.indexes.slab import SlabIndex
from index.values import is_keyed
from index.values.buffers import from_numpy
from index.values.types import LIST, OBJECT, count_fields
from persist.bulk import Ints, indices

_JOINED_BYTES = 16 * 1024 * 1024
_STRUCT_VALUES_AT_ONCE = 1 << 20  # A struct has a slot for every field in every row, however rare.


def batches_of(
    version: TableVersion, ids: Ints, paths: Iterable[Path], keep: bool = True
) -> Iterator[RowBatch]:
    """Yield the columns that some paths lie in, for the stored rows with these rising ids."""
    known, paths = version.manifest.by_name, list(paths)
    named = dict.fromkeys(path.column for path in paths if path.column in known)
    names = known if WHOLE_ROW in paths else named
    for batch in version.rows.take(ids, [known[name] for name in names], keep):
        yield RowBatch(dict(zip(names, batch.arrays, strict=True)), batch.ids, version.limits)


def from_rows(
    version: TableVersion, ids: Ints, paths: Sequence[Path], keep: bool = True
) -> Iterator[Batch]:
    """Yield the values in the stored rows with these rising ids, in batches of bounded size."""
    return _shown(batches_of(version, ids, paths, keep), paths)


def _shown(stored: Iterable[RowBatch], paths: Sequence[Path]) -> Iterator[Batch]:
    width = sum([count_fields(path.type) for path in paths if path.type.num_fields])
    for whole in stored:
        for batch in whole.cut(max(1, _STRUCT_VALUES_AT_ONCE // width)) if width else (whole,):
            yield Batch(batch.ids, [batch.values(path) for path in paths])


def lanes_for(index: SlabIndex, path: Path) -> list[Lane] | None:
    """Return the lanes that hold a path's values, or None if only the rows have them all."""
    is_laned = path.view or is_keyed(path.type) or path.type == pa.null()
    if path.view in ("any", "json") or not is_laned:
        return None
    if (lanes := index.lanes(path)) is None or index.unnamed(path):
        return None
    if path.view in ("text", "other") and any(lane.type == OBJECT for lane in lanes):
        return None
    lanes = [lane for lane in lanes if takes(path, lane.type)]
    if path.view == "time":
        lanes = [_as_times(index, lane) for lane in lanes]
    return lanes if all(lane.head.zones or lane.type == LIST for lane in lanes) else None


def _as_times(index: SlabIndex, lane: Lane) -> Lane:
    times = index.spelled(lane)
    return times if times is not None and times.head.count == lane.head.count else lane


def read(
    index: SlabIndex, bitmap: BitMap, paths: Sequence[Path], keep: bool = True
) -> Iterator[Batch]:
    """Yield the values in some rows of a slab, in id order. Text may come as a dictionary."""
    version, bucket = index.version, index.slab.bucket
    known = version.manifest.by_name
    stored = [path for path in paths if path.column in known or path.column != ID_COLUMN]
    index.expect((), stored)
    lanes = {path: own for path in stored if (own := lanes_for(index, path)) is not None}
    if len(lanes) < len(set(stored)):
        yield from from_rows(version, ids_in(bucket, bitmap), paths, keep)
        return
    if index.is_remote:
        every = (lane for own in lanes.values() for lane in own)
        index.records.expect([n for lane in every for n in lane.names(lane.chunks_with(bitmap))])
    positions = positions_of(bitmap)
    ids = np.add(positions, bucket << BUCKET_BITS, dtype=np.int64)
    arrays = {
        path: assembled([lane.read(bitmap, positions) for lane in own], positions, path)
        for path, own in lanes.items()
    }
    yield Batch(ids, [arrays[p] if p in arrays else from_numpy(ids, pa.int64()) for p in paths])


def record_batch(arrays: Sequence[pa.Array], rows: int, schema: pa.Schema) -> pa.RecordBatch:
    if not arrays:
        return pa.record_batch([pa.nulls(rows)], [""]).select([])
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def table_of(
    version: TableVersion, ids: Ints, paths: Sequence[Path], schema: pa.Schema
) -> pa.Table:
    """Return the stored rows with these ids, which may come in any order and more than once."""
    falling = len(ids) > 1 and bool((ids[1:] < ids[:-1]).all())
    rising, order = ids[::-1].copy() if falling else ids, None
    if not falling and not (ids[1:] > ids[:-1]).all():
        rising, order = np.unique(ids, return_inverse=True)
    # Making a wide struct has a high fixed cost, and so has reordering one. So both are done last.
    stored = list(_joined(batches_of(version, rising, paths)))
    if falling:
        stored = [each.taken(np.arange(len(each.ids))[::-1]) for each in stored[::-1]]
    elif order is not None and len(stored) == 1:
        stored, order = [stored[0].taken(order)], None
    batches = [record_batch(b.arrays, len(b.ids), schema) for b in _shown(stored, paths)]
    rows = pa.Table.from_batches(batches, schema)
    if order is None:
        return rows
    return rows.take(indices(order)) if paths else pa.table(record_batch([], len(ids), schema))


def _joined(batches: Iterable[RowBatch]) -> Iterator[RowBatch]:
    held, size = list[RowBatch](), 0
    for batch in batches:
        if held and size + batch.size > _JOINED_BYTES:
            yield held[0].joined(held[1:])
            held, size = [], 0
        held.append(batch)
        size += batch.size
    if held:
        yield held[0].joined(held[1:])
