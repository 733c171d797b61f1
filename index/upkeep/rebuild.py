"""Replacing some slabs of a bucket by new ones, which have the same live rows under the same ids.

This one step does all the upkeep on stored rows. It erases deleted rows and dropped columns, merges
small slabs, builds the indexes that are wanted now, and brings rows out of an older format.
"""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from pyroaring import BitMap

from index.format import ranges
from index.format.ids import NO_ROWS, count_of, ids_in
from index.format.manifest import Field
from index.format.marks import mark_parts
from index.format.ranges import Ranges
from index.format.records import Keeper
from index.format.rows import Batch
from index.format.slabs import Slab
from index.format.version import TableVersion
from index.indexes.slab import SlabIndex
from index.write.builder import Staged, store_slabs
from index.write.commit import Apply, Edit
from index.write.cutting import SlabRows
from index.write.weight import weight
from persist.bulk import Ints, Stage, StaleError

_log = logging.getLogger("index")


class Rebuilt(NamedTuple):
    old: Sequence[Slab]
    new: Staged
    erased: BitMap  # The positions of the deleted rows that the old ones had.
    alters: int  # The tally's count of them when the rows were read.

    def is_valid_for(self, version: TableVersion) -> bool:
        # A restore can bring back a deleted row and leave its slab as it is.
        is_unaltered = version.tally.alters == self.alters
        return is_unaltered and all(map(version.catalog.has, self.old))


def rebuilt(version: TableVersion, stage: Stage, slabs: Sequence[Slab]) -> Rebuilt:
    """Stage what will replace some slabs of one bucket. If no row is live, nothing is read."""
    bucket = slabs[0].bucket
    stored = NO_ROWS.union(*map(version.stored_in, slabs))
    erased = stored & version.deleted_in(bucket)
    ids, spans = ids_in(bucket, stored - erased), ranges.union(*(slab.spans for slab in slabs))
    _log.info("rebuilding %d rows of %r from id %d on", len(ids), version.name, spans[0][0])
    rows = stored_rows(version, spans, ids, _fields_in(version, slabs)) if len(ids) else ()
    return Rebuilt(slabs, store_slabs(stage, version.limits, rows), erased, version.tally.alters)


def replacing(version: TableVersion, results: Sequence[Rebuilt]) -> Apply:
    """Return the change that puts rebuilt slabs in place of the old ones."""
    erased: dict[int, BitMap] = {}
    for each in results:
        if each.erased:
            erased[each.old[0].bucket] = erased.get(each.old[0].bucket, NO_ROWS) | each.erased
    unmarked = mark_parts(version.handle.stage(version.meta.seqno), erased, remove=True)

    def apply_to(met: TableVersion) -> Edit:
        # Prevents this race: 1. Two rebuilds read a slab. 2. The one that knew of more deletes
        # commits. 3. The other writes those rows back, with no mark left to hide them.
        if not all(each.is_valid_for(met) for each in results):
            raise StaleError
        staged = Staged()
        for each in results:
            staged.extend(each.new)
        tally = replace(met.tally, deleted=met.tally.deleted - (count := count_of(erased)))
        tally = replace(tally, has_erased=tally.has_erased or count > 0)
        removed = [slab for each in results for slab in each.old]
        return Edit(
            met.manifest, tally, {"postings": unmarked}, added=staged, removed=removed, erased=count
        )

    return apply_to


def _fields_in(version: TableVersion, slabs: Sequence[Slab]) -> list[Field]:
    fields = list(version.manifest.by_name.values())
    if not all(slab.id for slab in slabs):
        return fields
    keeper = Keeper(version.handle.cache)
    each = version.in_waves(lambda slab: SlabIndex(version, slab, keeper).directory, slabs)
    used = {head.field for directory in each for head in directory.heads}
    return [field for field in fields if field.id in used]


def stored_rows(
    version: TableVersion, spans: Ranges, ids: Ints, fields: Sequence[Field]
) -> Iterator[SlabRows]:
    """Yield the stored rows with some ids, which all lie in `spans`, in slabs of bounded size."""
    held: list[Batch] = []
    size = 0
    for batch in version.rows.take(ids, fields, keep=False):
        # One slab that has grown a little, as when a column widened, stays one.
        if size >= version.limits.slab_bytes * 1.25:
            yield _slab_rows(version, spans, fields, held)
            held, size = [], 0
        held.append(batch)
        size += weight(batch.arrays)
    yield _slab_rows(version, spans, fields, held)


def _slab_rows(
    version: TableVersion, spans: Ranges, fields: Sequence[Field], held: list[Batch]
) -> SlabRows:
    ids = np.concatenate([batch.ids for batch in held])
    columns = [
        pa.chunked_array([b.arrays[at] for b in held], f.type) for at, f in enumerate(fields)
    ]
    table = pa.table(columns, [field.name for field in fields])
    spans = ranges.clipped(spans, int(ids[0]), int(ids[-1]) + 1)
    return SlabRows(version.manifest, fields, table, ids, spans)
