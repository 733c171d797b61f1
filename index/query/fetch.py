"""Reading the values of some paths in some rows: from lanes where all have one, else from rows."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, starmap

import numpy as np
import pyarrow as pa
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_BITS
from index.filters import Path
from index.format import ranges
from index.format.ids import chunks_of, count_blocks, ids_in, in_bucket, inside
from index.format.rows import Batch
from index.format.threads import on_threads_if_remote
from index.format.version import TableVersion
from index.indexes import Lane
from index.indexes.lane_chunks import Chunk
from index.indexes.lanes import offsets_by_chunk
from index.query.context import Context
from index.values.buffers import from_numpy
from persist.bulk import Ints, indices

FEW_BLOCKS = 2  # Reading this many blocks of rows beats reading a chunk of a lane.


def from_rows(
    version: TableVersion, ids: Ints, paths: Sequence[Path], keep: bool = True
) -> Iterator[Batch]:
    """Yield the values in the stored rows with these rising ids, in batches of bounded size."""
    known = version.manifest.by_name
    names = list(dict.fromkeys([path.column for path in paths if path.column in known]))
    for batch in version.rows.take(ids, [known[name] for name in names], keep) if len(ids) else ():
        columns = dict(zip(names, batch.arrays, strict=True))
        yield Batch(batch.ids, [_values(path, columns, batch.ids) for path in paths])


def _values(path: Path, columns: dict[str, pa.Array], ids: Ints) -> pa.Array:
    column = columns.get(path.column)
    return from_numpy(ids, pa.int64()) if column is None else path.values(column)


def read(
    version: TableVersion,
    context: Context,
    bucket: int,
    bitmap: BitMap,
    paths: Sequence[Path],
    keep: bool = True,
) -> Iterator[Batch]:
    """Yield the values in some rows of a bucket, in id order. Text may come as a dictionary."""
    manifest, lanes = version.manifest, {}
    covered = ranges.within(version.tally.settled, bucket, BUCKET_BITS)
    for path in paths:
        if (lane := manifest.indexes_on(path).get("lane")) is not None:
            lanes[path] = Lane(version, lane, bucket, context)
            covered = ranges.common(covered, lane.covered)
        elif path.column in manifest.by_name:
            covered = ()
    if not lanes or not covered or count_blocks(bitmap) <= FEW_BLOCKS:
        yield from from_rows(version, ids_in(bucket, bitmap), paths, keep)
        return
    rest = ranges.minus(ranges.within(ranges.EVERY_ID, bucket, BUCKET_BITS), covered)
    for span in sorted(covered + rest):
        if span in covered and (own := inside(bitmap, bucket, (span,))):
            yield from from_lanes(version, bucket, own, paths, lanes)
        elif span in rest and (own := bitmap & in_bucket((span,), bucket)):
            yield from from_rows(version, ids_in(bucket, own), paths, keep)


def has_lanes(version: TableVersion, paths: Sequence[Path]) -> bool:
    manifest = version.manifest
    stored = [path for path in paths if path.column in manifest.by_name]
    return all("lane" in manifest.indexes_on(path) for path in stored)


def from_lanes(
    version: TableVersion,
    bucket: int,
    bitmap: BitMap,
    paths: Sequence[Path],
    lanes: dict[Path, Lane],
) -> Iterator[Batch]:
    numbers = chunks_of(bitmap)
    offsets = offsets_by_chunk(bitmap, numbers)
    remote = version.handle.remote
    loaded = list(on_threads_if_remote(lambda lane: lane.load(numbers), lanes.values(), remote))
    chunks = dict(zip(lanes, loaded, strict=True))
    every, done = ids_in(bucket, bitmap), 0
    for stretch in _stretches(loaded, len(numbers)):
        arrays = {
            path: lane.read(chunks[path][stretch], offsets[stretch]) for path, lane in lanes.items()
        }
        count = len(next(iter(arrays.values())))
        ids, done = every[done : done + count], done + count
        yield Batch(ids, [arrays[p] if p in arrays else from_numpy(ids, pa.int64()) for p in paths])


def _stretches(loaded: Sequence[Sequence[Chunk | None]], count: int) -> Iterator[slice]:
    """Group neighbouring chunks that can be read as one array in every lane."""
    cuts = {0, count}
    for chunks in loaded:
        last = None
        for at, chunk in enumerate(chunks):
            if chunk is not None:  # A chunk with no values goes with any.
                if last is not None and not chunk.reads_like(last):
                    cuts.add(at)
                last = chunk
    return starmap(slice, pairwise(sorted(cuts)))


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
    batches = [
        record_batch(b.arrays, len(b.ids), schema) for b in from_rows(version, rising, paths)
    ]
    if falling and paths:
        batches = [each.take(indices(np.arange(len(each))[::-1])) for each in batches[::-1]]
    rows = pa.Table.from_batches(batches, schema)
    if order is None:
        return rows
    return rows.take(indices(order)) if paths else pa.table(record_batch([], len(ids), schema))
