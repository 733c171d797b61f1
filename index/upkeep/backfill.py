"""Building indexes for settled rows that they do not cover, a bucket and a commit at a time.

So the work takes bounded memory, can be stopped at any point, and goes on from there.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pyarrow as pa
from msgspec.structs import replace

from index.bitmap.posting import BUCKET_BITS
from index.format import ranges
from index.format.ids import CHUNK_BITS, CHUNKS_PER_BUCKET, Buckets, count_of, ids_of
from index.format.manifest import Field, Index, Target
from index.format.postings import present_key
from index.format.ranges import Ranges
from index.format.targets import with_wanted_indexes
from index.format.version import TableVersion
from index.indexes.choice import SAMPLE_ROWS
from index.values import element_type, has_ordinals, is_keyed
from index.write.builder import Builder
from index.write.commit import Apply, Edit, StaleError, commit
from index.write.schema import (
    MOST_ROWS_TO_REINDEX,
    judged,
    target_of,
    with_fields,
    with_spread,
)
from index.write.schema_merge import whole_chunks, with_entries
from index.write.slabs import Slab, stored_slabs

Wanted = Callable[[TableVersion, Index], Ranges]
"""Gives the settled ids for which to build an index."""

_FIELDS_AT_ONCE = 16
_SAMPLE_BYTES = 32 * 1024 * 1024

_log = logging.getLogger("index")


def uncovered(version: TableVersion, index: Index) -> Ranges:
    return ranges.minus(version.tally.settled, index.covered)


def catch_up(version: TableVersion, ids: Ranges) -> TableVersion:
    """Give a load's rows the indexes that were created after it had staged them."""

    def wanted(version: TableVersion, index: Index) -> Ranges:
        return () if index.kind == "lane" else ranges.common(uncovered(version, index), ids)

    return fill(version, wanted)


def keep_up(version: TableVersion) -> TableVersion:
    """Build lanes, if enough rows have been settled without them. The work follows their number."""
    pending = ranges.minus(version.tally.settled, version.manifest.laned)
    if ranges.size(pending) < version.limits.lane_rows:
        return version
    version = choose(version, whole_chunks(pending))
    newest = version.tally.settled[-1][1]

    def wanted(version: TableVersion, index: Index) -> Ranges:
        missing = uncovered(version, index)
        if ranges.size(missing) <= MOST_ROWS_TO_REINDEX and index.kind in ("hashes", "lane"):
            own = missing  # A kind that was just chosen must cover the table's first rows too.
        else:
            own = ranges.common(missing, pending) if index.kind == "lane" else ()
        if own and index.kind == "lane" and not has_ordinals(version.manifest.path_of(index).type):
            return _with_earlier_chunks(own, newest)
        return own

    return fill(version, wanted, laned=pending)


def _with_earlier_chunks(ids: Ranges, newest: int) -> Ranges:
    """Add earlier chunks to a build of the newest ids, so that their dictionaries are merged.

    Once n chunks are complete, the build goes back by the lowest set bit of n. So a complete chunk
    is built five times at most, and a full bucket ends up with one dictionary.
    """
    start, stop = ids[-1]
    complete = stop >> CHUNK_BITS
    if stop < newest or complete == start >> CHUNK_BITS:
        return ids
    back = min(complete & -complete, CHUNKS_PER_BUCKET)
    return ranges.union(ids, ranges.of(complete - back << CHUNK_BITS, stop))


def choose(version: TableVersion, among: Ranges, only: bytes | None = None) -> TableVersion:
    """Sample some rows to choose the kinds of index of undecided columns, or `only` one.

    That one is also sampled again if it was found unique, since a small sample can look unique
    where a larger one repeats.
    """

    def prepare(version: TableVersion) -> Apply | None:
        fields = [own for own in version.manifest.by_name.values() if only in (None, own.id)]
        if only is not None and only != version.manifest.key:
            fields = [_reopened(own) for own in fields]
        found = list(_judged(version, fields, ranges.common(among, version.tally.settled)))
        return partial(_with_spreads, found) if found else None

    return commit(version, prepare).version


def _may_gain_lane(target: Target) -> bool:
    """Say whether finding that its values repeat would add a lane, and change no other index."""
    return target.spread == "unique" and target.index == "values"


def _reopened(field: Field) -> Field:
    targets = (replace(each, spread="") if _may_gain_lane(each) else each for each in field.targets)
    return replace(field, targets=tuple(targets))


def _judged(version: TableVersion, fields: Sequence[Field], among: Ranges) -> Iterator[Field]:
    least, size = version.limits.choice_values, ranges.size(version.tally.landed)
    for field in filter(_can_be_judged, fields) if ranges.size(among) >= least else ():
        valued = version.postings.among(present_key(field.id), among)
        if count_of(valued) >= least:
            own = judged(field, _sample(version, field, valued), least, size)
            if own is not field:
                yield own


def _with_spreads(found: Sequence[Field], met: TableVersion) -> Edit | None:
    fields, size = [], ranges.size(met.tally.landed)
    for ours in found:
        field = met.manifest.by_id.get(ours.id)
        if field is not None and not field.dropped and field.casts == ours.casts:
            for target in ours.targets:
                own = target_of(field, target.steps)
                if not own.spread or (_may_gain_lane(own) and target.spread == "repeated"):
                    field = with_spread(field, own, target.spread, size)
            fields.append(field)
    manifest = with_wanted_indexes(with_fields(met.manifest, fields), met.tally, met.manifest)
    return None if manifest == met.manifest else Edit(manifest, met.tally)


def _can_be_judged(field: Field) -> bool:
    paths = (field.path(target.steps) for target in field.targets if not target.spread)
    return any(path is not None and is_keyed(element_type(path.type)) for path in paths)


def _sample(version: TableVersion, field: Field, valued: Buckets) -> pa.ChunkedArray:
    """Return the newest of a field's values."""
    newest: Buckets = {}
    for bucket in sorted(valued, reverse=True):
        if (room := SAMPLE_ROWS - count_of(newest)) > 0:
            own = valued[bucket]
            newest[bucket] = own[-room:] if len(own) > room else own
    arrays, size = [], 0
    for batch in version.rows.take(ids_of(newest), [field], keep=False):
        arrays.append(batch.arrays[0])
        size += batch.arrays[0].nbytes
        if size > _SAMPLE_BYTES and sum(map(len, arrays)) >= version.limits.choice_values:
            break
    return pa.chunked_array(arrays, field.type)


def fill(
    version: TableVersion,
    wanted: Wanted,
    progress: Callable[[float], None] | None = None,
    laned: Ranges = (),
) -> TableVersion:
    """Build each index for its `wanted` ids, and record that the lanes of `laned` are done."""
    missing = ranges.union(
        laned, *(wanted(version, index) for index in version.manifest.live_indexes)
    )
    buckets = ranges.groups(missing, BUCKET_BITS)
    for done, bucket in enumerate(buckets, 1):
        version = commit(version, partial(_prepare, wanted, bucket, laned)).version
        if progress:
            progress(done / len(buckets))
    if progress and not buckets:
        progress(1.0)
    return version


def _prepare(wanted: Wanted, bucket: int, laned: Ranges, version: TableVersion) -> Apply | None:
    builds = _builds(version, wanted, bucket)
    laned = ranges.minus(ranges.within(laned, bucket, BUCKET_BITS), version.manifest.laned)
    if not builds and not laned:
        return None
    _log.info("building indexes of %r from id %d on", version.name, bucket << BUCKET_BITS)
    slabs = (each for (spans, _), own in builds.items() for each in _slabs(version, spans, own))
    staged = Builder(version.handle.stage(version.meta.seqno), version.limits).index(slabs)
    # A lane's chunks were built whole, but hold only the rows that were settled.
    for own_id, built in staged.indexes.items():
        covered = ranges.common(built.covered, version.tally.settled)
        staged.indexes[own_id] = replace(built, covered=covered)

    def apply_to(met: TableVersion) -> Edit:
        # Prevents this race: 1. A build reads a row. 2. The row is deleted and purged. 3. The build
        # lands, and the index holds a value that was to be erased.
        if (met.tally.purges, met.tally.alters) != (version.tally.purges, version.tally.alters):
            raise StaleError
        for index in met.manifest.live_indexes:
            built = staged.indexes.get(index.id)
            if built and index.kind != "lane" and ranges.common(built.covered, index.covered):
                raise StaleError  # Another process has built the same entries.
        manifest = with_entries(met.manifest, staged)
        if laned:
            manifest = replace(manifest, laned=ranges.union(manifest.laned, laned))
        return Edit(manifest, met.tally, staged.parts)

    return apply_to


def _builds(
    version: TableVersion, wanted: Wanted, bucket: int
) -> dict[tuple[Ranges, bool], list[Index]]:
    """Group the indexes to build in a bucket by their ids, and by whether they are lanes."""
    builds: dict[tuple[Ranges, bool], list[Index]] = {}
    settled = ranges.within(version.tally.settled, bucket, BUCKET_BITS)
    for index in version.manifest.live_indexes:
        # Keeping to settled ids prevents this race: 1. A build empties a chunk whose ids are all
        # reserved. 2. Their load lands, with its own lanes. 3. The build lands, and erases those.
        own = ranges.common(wanted(version, index), settled)
        if index.kind == "lane":
            for span in whole_chunks(own):
                builds.setdefault(((span,), True), []).append(index)
        elif own:
            builds.setdefault((own, False), []).append(index)
    return builds


def _slabs(
    version: TableVersion, spans: Ranges, indexes: Sequence[Index]
) -> Iterator[tuple[Slab, Sequence[Index]]]:
    ids = ids_of(version.stored(ranges.common(spans, version.tally.settled)))
    fields = list(dict.fromkeys(index.field for index in indexes))
    for at in range(0, len(fields), _FIELDS_AT_ONCE):
        own = [version.manifest.by_id[field_id] for field_id in fields[at : at + _FIELDS_AT_ONCE]]
        slabs = stored_slabs(version, spans, ids, own, whole_chunks=indexes[0].kind == "lane")
        yield from ((slab, indexes) for slab in slabs)
