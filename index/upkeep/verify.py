"""Rebuilding a table's indexes from its rows, and comparing them with those that are stored."""

import zlib
from collections import Counter
from collections.abc import Iterator

import numpy as np
from pyroaring import BitMap

from index.bitmap import posting
from index.bitmap.keys import buckets_of
from index.bitmap.posting import BUCKET_BITS, BUCKET_SIZE, bitmap_of
from index.errors import InputError
from index.format import ranges
from index.format.ids import BLOCK_BITS, SEGMENT_BITS, count_of, in_bucket, without
from index.format.manifest import Index
from index.format.postings import DELETED, entry_range, entry_stem, present_key
from index.format.version import TableVersion
from index.indexes import KINDS, Lane, PathValues, zones
from index.query.context import Context
from index.query.fetch import from_lanes
from index.query.summaries.coded import plain
from index.scan import BitmapKey
from index.upkeep.purge import among, as_variant
from index.values import encode_keys, ordinals
from index.values.buffers import whole
from index.write.builder import path_values, presence
from index.write.slabs import Slab, stored_slabs
from persist.bulk import Columns, Ints

_WORD = 2**64


def verify_table(version: TableVersion) -> Iterator[str]:
    """Yield each disagreement. Postings are compared by sums of hashes, in bounded memory."""
    try:
        problems = dict.fromkeys(_problems(version))
    except InputError as error:
        problems = {f"a stored value does not fit its column's type: {error}": None}
    return (f"table {version.name!r}: {problem}" for problem in problems)


def _problems(version: TableVersion) -> Iterator[str]:
    tally = version.tally
    deleted = version.postings.among(DELETED, ranges.of(0, tally.next_id + BUCKET_SIZE))
    if without(deleted, version.stored()):
        yield "rows that are not stored are marked as deleted"
    if (marked := count_of(deleted)) != tally.deleted:
        yield f"{marked} rows are marked as deleted, but the count is {tally.deleted}"
    if tally.fresh:
        listed = np.concatenate([np.arange(start, stop) for start, stop in tally.fresh])
        if not version.parts("fresh") or not np.array_equal(listed, version.rows.fresh_ids()):
            yield "the fresh rows are not those that the tally lists"
        for field in version.manifest.by_name.values():
            version.rows.fresh_column(field)
    for segment in ranges.groups(tally.settled, SEGMENT_BITS):
        yield from _Segment(version, segment).problems()


class _Digests:
    """For each index and bucket, a sum of hashes of its (key, position) pairs, in any order."""

    def __init__(self) -> None:
        self.sums: Counter[tuple[bytes, int]] = Counter()

    def add(self, index: Index, rows: Columns) -> tuple[Ints, np.ndarray]:
        """Add postings, and return the bucket and the position of each pair."""
        keys = np.fromiter(map(zlib.crc32, rows.keys.to_pylist()), np.uint64, len(rows))
        owners, positions = posting.decode_many(rows.vals).flattened()
        mixed = (keys[owners] << np.uint64(32) | positions) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
        buckets = buckets_of(rows.keys)
        owned = buckets[owners]
        for bucket in np.unique(buckets).tolist():
            self.sums[index.id, bucket] += int(mixed[owned == bucket].sum())
        return owned, positions & (BUCKET_SIZE - 1)


class _Segment:
    """Checks the rows and indexes of one segment."""

    def __init__(self, version: TableVersion, segment: int) -> None:
        self._version, self._manifest, self._segment = version, version.manifest, segment
        self._settled = ranges.within(version.tally.settled, segment, SEGMENT_BITS)
        self._stored, self._rebuilt = _Digests(), _Digests()
        # The rows that each of an index's earlier variants lists. The rest belong to its last.
        self._earlier: dict[tuple[bytes, int], BitMap] = {}

    def problems(self) -> Iterator[str]:
        posted = [i for i in self._manifest.live_indexes if KINDS[i.kind].role == "postings"]
        for index in posted:
            self._read_postings(index)
        for bucket in ranges.groups(self._settled, BUCKET_BITS):
            yield from self._bucket(bucket)
        by_id = {index.id: index for index in posted}
        for name in sorted({*self._stored.sums, *self._rebuilt.sums}):
            if (self._stored.sums[name] - self._rebuilt.sums[name]) % _WORD:
                where = f"{_postings_of(name[1])} of {self._name(by_id[name[0]])}"
                yield f"{where} differ from the rows"

    def _name(self, index: Index) -> str:
        return repr(self._manifest.path_of(index).name)

    def _read_postings(self, index: Index) -> None:
        for variant in index.variants:
            span = entry_range(entry_stem(variant.id, self._segment))
            for rows in self._version.postings.reader.merged(*span, since=ranges.END):
                buckets, positions = self._stored.add(index, rows)
                for bucket in (
                    np.unique(buckets).tolist() if variant is not index.variants[-1] else ()
                ):
                    own = self._earlier.setdefault((variant.id, bucket), BitMap())
                    own |= bitmap_of(positions[buckets == bucket])

    def _bucket(self, bucket: int) -> Iterator[str]:
        version, spans = self._version, ranges.within(self._settled, bucket, BUCKET_BITS)
        ids, reached = [np.empty(0, np.int64)], 0
        for fragment in version.rows.fragments(ranges.groups(spans, BLOCK_BITS)):
            stop = fragment.first + fragment.span
            if fragment.first < reached or fragment.first >> BLOCK_BITS != stop - 1 >> BLOCK_BITS:
                yield f"the fragment of rows at id {fragment.first} overlaps its neighbour"
                return
            offsets = np.arange(fragment.span) if fragment.offsets is None else fragment.offsets
            ids.append(offsets.astype(np.int64) + fragment.first)
            reached = stop
        found: dict[BitmapKey, BitMap] = {}
        fields = list(self._manifest.by_name.values())
        for slab in stored_slabs(version, spans, np.concatenate(ids), fields):
            for key, positions in presence(slab):
                found[key] = found.get(key, BitMap()) | bitmap_of(positions)
            yield from self._slab(slab)
        if any(bitmap != version.postings.in_bucket(key, bucket) for key, bitmap in found.items()):
            yield f"{_postings_of(bucket)} differ from the rows"
        for field in (field for field in fields if field.dense):
            if found[present_key(field.id)] != found[BitmapKey.EXISTS]:
                yield f"column {field.name!r} has nulls, but the manifest says that it has none"

    def _slab(self, slab: Slab) -> Iterator[str]:
        for index, values in path_values(slab, self._manifest.live_indexes, False):
            covered = ranges.common(index.covered, slab.spans)
            values = among(values, in_bucket(covered, slab.bucket), covered)
            if index.kind == "lane":
                same = self._lane_holds(index, values)
            elif index.kind == "zones":
                same = self._zones_hold(index, values, slab)
            else:
                same = self._rebuild_postings(index, values)
            if not same:
                what = "lanes" if index.kind == "lane" else index.kind
                where = f"from id {slab.bucket << BUCKET_BITS} on"
                yield f"the {what} of {self._name(index)} {where} differ from the rows"

    def _rebuild_postings(self, index: Index, values: PathValues) -> bool:
        """Add the postings that values should have. False if one does not fit its variant."""
        left = bitmap_of(values.positions)
        for variant in index.variants or (index.variant_for(values.type),):
            own = self._earlier.get((variant.id, values.bucket), BitMap())
            own = own & left if variant in index.variants[:-1] else left
            share, left = among(values, own, values.spans), left - own
            narrowed = as_variant(share, index, variant)
            if len(narrowed.present[1]) != len(share.present[1]):
                return False
            if (rows := KINDS[index.kind].build(index, variant, narrowed)) is not None:
                self._rebuilt.add(index, rows)
        return True

    def _zones_hold(self, index: Index, values: PathValues, slab: Slab) -> bool:
        """Say whether every value lies in a zone, and each zone has its values' bounds."""
        present, positions = values.present
        numbers, seen = ordinals(whole(present)), np.zeros(len(positions), np.bool_)
        own, bucket = in_bucket(ranges.common(index.covered, slab.spans), slab.bucket), slab.bucket
        for variant in index.variants:
            stored = zones.zone_maps(self._version, variant, range(bucket, bucket + 1)).get(bucket)
            if stored is None:
                continue
            stored = zones.widened(stored, variant.type, values.type)
            firsts, lasts = (
                positions.searchsorted(stored.starts),
                positions.searchsorted(stored.stops),
            )
            for start, stop, low, high, first, last in zip(
                *(each.tolist() for each in (*stored[:4], firsts, lasts)), strict=True
            ):
                seen[first:last] = True
                bounds = (
                    (numbers[first:last].min(), numbers[first:last].max()) if first < last else None
                )
                if own.contains_range(start, stop) and bounds != (low, high):
                    return False
                if bounds is not None and not low <= bounds[0] <= bounds[1] <= high:
                    return False
        return bool(seen.all())

    def _lane_holds(self, index: Index, values: PathValues) -> bool:
        path, done = self._manifest.path_of(index), 0
        if not len(values.positions):
            return True
        lane = Lane(self._version, index, values.bucket, Context())
        for _, (array,) in from_lanes(
            self._version, values.bucket, bitmap_of(values.positions), [path], {path: lane}
        ):
            expected, done = whole(values.values[done : done + len(array)]), done + len(array)
            if not encode_keys(plain(array, path.type)).equals(encode_keys(expected)):
                return False
        return True


def _postings_of(bucket: int) -> str:
    return f"the postings of ids {bucket * BUCKET_SIZE} to {(bucket + 1) * BUCKET_SIZE - 1}"
