"""Rewriting the blocks that hold deleted rows, outdated rows, or many small fragments.

A *seam* is an id inside a block at which one fragment ends and another begins.
"""

import logging
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from pyroaring import BitMap

from index.bitmap import posting
from index.bitmap.posting import BUCKET_BITS, BUCKET_SIZE, positions_of
from index.format import ranges
from index.format.ids import (
    BLOCK_BITS,
    CHUNK_BITS,
    CHUNKS_PER_BUCKET,
    SEGMENT_BITS,
    Buckets,
    chunks_of,
    count_of,
    ids_in,
    in_bucket,
)
from index.format.manifest import Index, Manifest, Variant
from index.format.postings import DELETED, SEAMS, format1_keys, marks, present_key
from index.format.ranges import Ranges
from index.format.rows import fragment_key
from index.format.streams import CODECS, Role, parts_of_pairs, sorted_pairs
from index.format.version import TableVersion
from index.format.zone_maps import zone_key
from index.indexes import KINDS, PathValues, zones
from index.indexes.lanes import keys_for_chunks
from index.values import decode_keys, encode_keys, has_ordinals
from index.values.buffers import whole
from index.values.domain import domain_of
from index.write.builder import Builder, in_key_order, path_values, positions_in, presence
from index.write.commit import Apply, Edit, StaleError, commit
from index.write.keys import recoded
from index.write.schema_merge import any_changed_form, with_indexes
from index.write.slabs import Slab, stored_slabs
from persist import ExpiredError
from persist.bulk import Columns, Part, RunWriter, indices, take

_HARMLESS_SEAMS = 2  # A bucket with no more seams than this is not worth rewriting.

_log = logging.getLogger("index")


def purge(version: TableVersion) -> TableVersion:
    """Rewrite what needs it, a segment and a commit at a time. Writers may go on meanwhile."""
    settled = version.tally.settled
    with suppress(ExpiredError):  # Each commit below goes on to a newer version by itself.
        version.postings.prefetch_all([DELETED, SEAMS], settled)
    for segment in ranges.groups(settled, SEGMENT_BITS):
        version = commit(version, partial(_prepare, segment)).version
    return version


def _prepare(segment: int, version: TableVersion) -> Apply | None:
    settled = ranges.within(version.tally.settled, segment, SEGMENT_BITS)
    deleted, seams = version.deleted(settled), version.postings.among(SEAMS, settled)
    outdated = ranges.common(version.manifest.outdated, settled)
    rewrite, outdated_buckets = _Rewrite(version), ranges.groups(outdated, BUCKET_BITS)
    for bucket in sorted({*deleted, *seams, *outdated_buckets}):
        # A seam at the start of a stretch has no neighbour to be joined with yet.
        starts = [start % BUCKET_SIZE for start, _ in ranges.within(settled, bucket, BUCKET_BITS)]
        closable = seams.get(bucket, BitMap()) - BitMap(starts)
        if bucket in deleted or bucket in outdated_buckets or len(closable) > _HARMLESS_SEAMS:
            rewrite.bucket(bucket, deleted.get(bucket, BitMap()), closable, outdated)
    if not rewrite.spans:
        return None
    parts, rewritten = rewrite.finish(), rewrite.spans
    facts = ranges.size(rewritten), version.name, count_of(deleted)
    _log.info("rewriting %d ids of %r, without %d deleted rows", *facts)

    def apply_to(met: TableVersion) -> Edit:
        # Prevents this race: 1. Two purges read a fragment. 2. The one that knew of more deletes
        # commits. 3. The other writes those rows back, with no mark left to hide them.
        if (met.tally.purges, met.tally.alters) != (version.tally.purges, version.tally.alters):
            raise StaleError
        # An index that has been built for these rows since may hold values of the deleted ones.
        if _coverage(met.manifest, rewritten) != _coverage(version.manifest, rewritten):
            raise StaleError
        # A load may have changed a column's shape, and so dropped zones that were written here.
        if not rewrite.variants.keys() <= {index.id for index in met.manifest.live_indexes}:
            raise StaleError
        if any_changed_form(version.manifest, met.manifest):  # These rows are outdated again.
            raise StaleError
        manifest, removals = _without_lanes(met.manifest, deleted)
        manifest = with_indexes(manifest, rewrite.with_new_variants(manifest))
        manifest = replace(manifest, outdated=ranges.minus(manifest.outdated, rewritten))
        tally = replace(
            met.tally, purges=met.tally.purges + 1, deleted=met.tally.deleted - count_of(deleted)
        )
        lanes = parts_of_pairs(met.handle.inline, removals)
        return Edit(manifest, tally, {**parts, "lanes": lanes})

    return apply_to


def _coverage(manifest: Manifest, ids: Ranges) -> dict[bytes, Ranges]:
    own = (index for index in manifest.live_indexes if index.kind != "lane" and index.variants)
    return {index.id: covered for index in own if (covered := ranges.common(index.covered, ids))}


def _without_lanes(manifest: Manifest, deleted: Buckets) -> tuple[Manifest, dict[bytes, bytes]]:
    """Remove from every lane the chunks that hold deleted rows. `compact` builds them again.

    The chunks of a lane of text share dictionaries, so such a lane loses the whole bucket.
    """
    indexes = []
    removals: dict[bytes, bytes] = {}
    for index in (each for each in manifest.live_indexes if each.kind == "lane" and each.variants):
        covered, is_text = index.covered, not has_ordinals(manifest.path_of(index).type)
        for bucket, bitmap in deleted.items():
            chunks = list(range(CHUNKS_PER_BUCKET)) if is_text else chunks_of(bitmap)
            removals |= dict.fromkeys(keys_for_chunks(index, bucket, chunks, is_text), b"")
            firsts = [(bucket << BUCKET_BITS) + (number << CHUNK_BITS) for number in chunks]
            covered = ranges.minus(
                covered, ranges.union((at, at + (1 << CHUNK_BITS)) for at in firsts)
            )
        indexes.append(replace(index, covered=covered))
    return with_indexes(manifest, indexes), removals


class _Rewrite:
    def __init__(self, version: TableVersion) -> None:
        self._version, self._manifest = version, version.manifest
        self._stage = stage = version.handle.stage(version.meta.seqno)
        self._builder = Builder(stage, version.limits)
        self._indexes = [index for index in self._manifest.live_indexes if index.kind != "lane"]
        self._rows: list[Part] = []
        self._postings = RunWriter(stage, CODECS["postings"])
        self._zones = RunWriter(stage, CODECS["zones"])
        self.variants: dict[bytes, Variant] = {}  # Of the zones that it writes, by index.
        self.spans: Ranges = ()

    def finish(self) -> dict[Role, list[Part]]:
        return {
            "rows": self._rows,
            "postings": self._postings.flush(),
            "zones": self._zones.flush(),
        }

    def with_new_variants(self, manifest: Manifest) -> list[Index]:
        """Return the zone indexes that have gained a variant for their column's present type."""
        return [
            replace(index, variants=(*index.variants, variant))
            for index in manifest.indexes
            if (variant := self.variants.get(index.id)) and variant not in index.variants
        ]

    def bucket(self, bucket: int, deleted: BitMap, seams: BitMap, outdated: Ranges) -> None:
        version = self._version
        marked = ids_in(bucket, deleted | seams) >> BLOCK_BITS
        old = ranges.groups(ranges.within(outdated, bucket, BUCKET_BITS), BLOCK_BITS)
        blocks = sorted({*np.unique(marked).tolist(), *old})
        spans = ranges.union((block << BLOCK_BITS, (block + 1) << BLOCK_BITS) for block in blocks)
        spans = ranges.common(spans, version.tally.settled)
        # Every old fragment is deleted first. A new one with the same key then takes its place.
        gone = {fragment_key(fragment.first): b"" for fragment in version.rows.fragments(blocks)}
        self._rows += parts_of_pairs(self._stage, gone)
        ids = ids_in(bucket, version.stored(spans).get(bucket, BitMap()))
        fields = list(self._manifest.by_name.values())
        is_deleted = np.zeros(1 << BUCKET_BITS, np.bool_)
        is_deleted[positions_of(deleted)] = True
        for slab in stored_slabs(version, spans, ids, fields):
            doomed = is_deleted[positions_in(slab)]
            kept = _picked(slab, ~doomed)
            if len(kept.ids):
                self._rows += self._builder.write_rows(kept)
            if doomed.any():
                self._remove_postings(_picked(slab, doomed))
            self._replace_zones(kept)
        unmarked = [(DELETED, positions_of(deleted)), (SEAMS, positions_of(seams))]
        self._postings.add(marks(bucket, unmarked, remove=True))
        self.spans = ranges.union(self.spans, spans)

    def _remove_postings(self, slab: Slab) -> None:
        manifest, positions = self._manifest, positions_in(slab)
        keys = [present_key(field.id) for field in manifest.fields if field.dropped]
        if manifest.format1 is not None and slab.ids[0] < manifest.format1.stop:
            keys += format1_keys(manifest.format1)
        keyed = [*presence(slab), *((key, positions) for key in keys)]
        self._postings.add(marks(slab.bucket, keyed, remove=True))
        posted = [index for index in self._indexes if KINDS[index.kind].role == "postings"]
        pieces: list[Columns] = []
        for index, values in path_values(slab, posted, True):
            # A row is listed under one variant. Removing it from the others changes nothing.
            for variant in index.variants:
                if rows := KINDS[index.kind].build(
                    index, variant, as_variant(values, index, variant)
                ):
                    pieces.append(Columns.of(rows.keys, posting.removing(rows.vals)))
        if (joined := in_key_order(pieces)) is not None:
            self._postings.add(joined)

    def _replace_zones(self, slab: Slab) -> None:
        zoned, records = [index for index in self._indexes if index.kind == "zones"], {}
        for index, values in path_values(slab, zoned, True):
            # A zone must not include rows that the index does not cover yet. Building the index
            # for those rows would replace the zone, and leave the covered rows without one.
            if not (spans := ranges.common(slab.spans, index.covered)):
                continue
            values = among(values, in_bucket(spans, slab.bucket), spans)
            nothing = among(values, BitMap(), spans)
            for variant in index.variants:
                records[zone_key(variant.id, slab.bucket)] = zones.measured(nothing)
            if len(values.present[1]):
                self.variants[index.id] = variant = index.variant_for(values.type)
                records[zone_key(variant.id, slab.bucket)] = zones.measured(values)
        self._zones.add(sorted_pairs(records))


def _picked(slab: Slab, mask: np.ndarray) -> Slab:
    if mask.all():
        return slab
    rows = np.flatnonzero(mask)
    return slab._replace(
        rows=slab.rows.take(indices(rows)) if slab.fields else slab.rows, ids=slab.ids[rows]
    )


def among(values: PathValues, wanted: BitMap, spans: Ranges) -> PathValues:
    """Return the values of just the `wanted` rows, as the entry for all of `spans`."""
    rows = np.flatnonzero(np.isin(values.positions, positions_of(wanted), kind="table"))
    own = values.values
    if len(rows) < len(own):
        own = pa.chunked_array([take(whole(own), rows)], own.type)
    return PathValues(values.bucket, spans, values.positions[rows], own)


def as_variant(values: PathValues, index: Index, variant: Variant) -> PathValues:
    """Convert values to an earlier type of their column, and leave out those it cannot hold."""
    present, positions = values.present
    if variant.type == values.type or index.kind == "words" or not len(positions):
        return values
    keys, places = recoded(encode_keys(whole(present)), values.type, variant.type)
    kind = variant.type if domain_of(variant.type).width else pa.large_binary()
    narrowed = pa.chunked_array([decode_keys(keys, kind)])
    return PathValues(values.bucket, values.spans, positions[places], narrowed)
