"""A table's postings stream: which keys it has, and reading a key's bitmaps.

Each stream key starts with its segment. So a large load writes runs that do not overlap and never
need merging, and a page that fills within one segment costs the same in a table of any size.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from pyroaring import BitMap

from index.bitmap import posting
from index.bitmap.keys import bucket_of, escape, stored_keys, stored_range
from index.bitmap.posting import BUCKET_BITS, Positions
from index.bitmap.source import scan_postings
from index.format import ranges
from index.format.ids import (
    SEGMENT_BITS,
    SEGMENT_BUCKET_BITS,
    Buckets,
    add_to,
    inside,
    touched,
    without,
)
from index.format.manifest import Format1Rows
from index.format.ranges import Ranges
from index.scan import BitmapKey, ScanDirection
from persist.bulk import Columns, Handle, KeyRange, Lookup, binary_array, successor

# The tags of keys. Only format 1 wrote `_NULL` and `_LAYOUT`, and `_PRESENT` replaces both.
_ENTRY, _NULL, _LAYOUT, _MARK, _UNSTORED, _PRESENT = range(6)
_SEGMENT_BYTES = 4
_BITMAP_BYTES = 1000  # What a bucket's bitmap may take in memory, beyond its stored size.

DELETED = BitmapKey(_MARK, b"deleted")  # Rows that no query sees, and `compact` will drop.
SEAMS = BitmapKey(_MARK, b"seams")  # Where one write's rows follow another's inside a block.
FRESH_MATCHES = BitmapKey(_UNSTORED, b"fresh")  # Never stored: each query computes it.


def entry_key(variant_id: bytes, term: bytes) -> BitmapKey:
    """The rows that an index lists under a value, a word or a hash."""
    return BitmapKey(_ENTRY, variant_id + term)


def present_key(field_id: bytes) -> BitmapKey:
    """The settled rows in which a field is not null."""
    return BitmapKey(_PRESENT, field_id)


def format1_keys(old: Format1Rows, field_id: bytes | None = None) -> list[BitmapKey]:
    """Return the keys under which format 1 listed the rows that lack a field, or any field."""
    own = {at for at, column in enumerate(old.columns) if field_id in (None, column.field)}
    lacking = [name for name, places in old.layouts if field_id is None or own.isdisjoint(places)]
    nulls = [BitmapKey(_NULL, old.columns[at].id) for at in sorted(own)]
    return nulls + [BitmapKey(_LAYOUT, name) for name in lacking]


def entry_stem(variant_id: bytes, segment: int) -> bytes:
    """Return what the stream keys of a variant's entries in one segment start with."""
    return segment.to_bytes(_SEGMENT_BYTES) + escape(bytes([_ENTRY]) + variant_id)


def entry_range(stem: bytes, terms: KeyRange = (b"", None)) -> KeyRange:
    low, high = terms
    return stem + escape(low), successor(stem) if high is None else stem + escape(high)


def under(stem: bytes, pieces: Iterable[Columns]) -> Iterator[Columns]:
    """Yield only the rows whose keys start with `stem`."""
    for rows in pieces:
        if len(own := rows.between(*entry_range(stem))):
            yield own


def marks(bucket: int, keyed: Iterable[tuple[BitmapKey, Positions]], remove: bool) -> Columns:
    """Return sorted postings that add, or `remove`, positions under keys such as `DELETED`."""
    pairs = sorted(((bytes(key), at) for key, at in keyed if len(at)), key=lambda pair: pair[0])
    segment = (bucket >> SEGMENT_BUCKET_BITS).to_bytes(_SEGMENT_BYTES)
    keys = stored_keys(segment, binary_array([key for key, _ in pairs]), bucket)
    # Most columns have a value in every row, and so share one array of positions.
    distinct = {id(at): at for _, at in pairs}
    encoded = {own: posting.encode(_bitmap(at)) for own, at in distinct.items()}
    vals = binary_array([encoded[id(at)] for _, at in pairs])
    return Columns.of(keys, posting.removing(vals) if remove and pairs else vals)


def _bitmap(positions: Positions) -> BitMap:
    first, last = int(positions[0]), int(positions[-1])
    if last - first + 1 == len(positions):
        return BitMap(range(first, last + 1))
    return posting.bitmap_of(np.ascontiguousarray(positions))


class Postings:
    """The bitmaps of one version's keys. They are shared with the cache: never change one."""

    def __init__(self, handle: Handle, reader: Lookup, old: Format1Rows | None) -> None:
        self.reader, self._cache, self._old = reader, handle.cache, old
        self._remote = handle.remote

    def stamp(self, segment: int) -> bytes:
        """Return a digest that changes when a segment's postings do, for use in cache keys."""
        start, stop = segment.to_bytes(_SEGMENT_BYTES), (segment + 1).to_bytes(_SEGMENT_BYTES)
        return self.reader.stamp(start, stop)

    def in_segment(self, key: BitmapKey, segment: int) -> Buckets:
        """Return all of a key's bitmaps in one segment, from the cache if they are there."""
        name = self.stamp(segment), segment, key
        found: Buckets | None = self._cache.get(name)
        if found is None:
            found, size = {}, _BITMAP_BYTES
            for stored, values in self.reader.values(*_stored_range(key, _buckets_in(segment))):
                if bitmap := posting.members(values):
                    found[bucket_of(stored)] = bitmap
                    size += _BITMAP_BYTES + sum(map(len, values))
            if self._has_old_rows(key, segment):
                size += self._add_old_presence(found, key.value, segment)
            self._cache.put(name, found, size)
        return found

    def in_bucket(self, key: BitmapKey, bucket: int) -> BitMap:
        return self.in_segment(key, bucket >> SEGMENT_BUCKET_BITS).get(bucket) or BitMap()

    def among(self, key: BitmapKey, ids: Ranges) -> Buckets:
        """Return a key's members that lie in some ranges."""
        self.prefetch_all([key], ids)
        found: Buckets = {}
        for segment in ranges.groups(ids, SEGMENT_BITS):
            for bucket, bitmap in self.in_segment(key, segment).items():
                add_to(found, bucket, inside(bitmap, bucket, ids))
        return found

    def scan(
        self, key: BitmapKey, buckets: range, direction: ScanDirection, whole: bool
    ) -> Iterator[tuple[int, BitMap]]:
        """Yield a key's bitmaps in some buckets.

        With `whole`, each segment is read at once and cached. Otherwise each bitmap is read only
        when it is reached, for a caller that may stop early.
        """
        step = -1 if direction is ScanDirection.DESCENDING else 1
        for segment in touched(buckets, SEGMENT_BUCKET_BITS)[::step]:
            if whole or self._has_old_rows(key, segment) or self._is_cached(key, segment):
                found = self.in_segment(key, segment)
                for bucket in sorted(found, reverse=step < 0):
                    if bucket in buckets:
                        yield bucket, found[bucket]
            else:
                own = _buckets_in(segment)
                own = range(max(own.start, buckets.start), min(own.stop, buckets.stop))
                yield from scan_postings(self.reader, *_stored_range(key, own), direction)

    def prefetch(self, keys: Iterable[BitmapKey], stretches: Iterable[range]) -> None:
        """On remote storage, request the keys' bitmaps in some ranges of buckets all at once.

        Each range must lie within one segment.
        """
        if self._remote:
            own = list(keys)
            wanted: set[KeyRange] = set()
            for buckets in stretches:
                segment = buckets.start >> SEGMENT_BUCKET_BITS
                for key in (key for key in own if not self._is_cached(key, segment)):
                    wanted.update(_stored_range(k, buckets) for k in self._sources(key, segment))
            self.reader.prefetch(sorted(wanted, key=lambda span: span[0]))

    def prefetch_all(self, keys: Iterable[BitmapKey], ids: Ranges) -> None:
        """`prefetch` the whole of each segment that some ids touch."""
        if self._remote:
            self.prefetch(keys, map(_buckets_in, ranges.groups(ids, SEGMENT_BITS)))

    def _is_cached(self, key: BitmapKey, segment: int) -> bool:
        return self._cache.get((self.stamp(segment), segment, key)) is not None

    def _has_old_rows(self, key: BitmapKey, segment: int) -> bool:
        """Say whether this is a presence key, and the segment has rows that format 1 wrote.

        Format 1 listed the rows that lack a field, so their presence has to be computed.
        """
        if self._old is None or key.tag != _PRESENT:
            return False
        return _buckets_in(segment).start << BUCKET_BITS < self._old.stop

    def _sources(self, key: BitmapKey, segment: int) -> list[BitmapKey]:
        """Return the stored keys that `in_segment` reads for a key."""
        if self._old is not None and self._has_old_rows(key, segment):
            return [key, BitmapKey.EXISTS, *format1_keys(self._old, key.value)]
        return [key]

    def _add_old_presence(self, found: Buckets, field_id: bytes, segment: int) -> int:
        """Add the rows of format 1 that are not listed as lacking a field. Return their size."""
        assert self._old is not None
        present = self.in_segment(BitmapKey.EXISTS, segment)
        for key in format1_keys(self._old, field_id):
            present = without(present, self.in_segment(key, segment))
        for bucket, bitmap in present.items():
            add_to(found, bucket, inside(bitmap, bucket, ranges.of(0, self._old.stop)))
        return sum(_BITMAP_BYTES + bitmap.__sizeof__() for bitmap in present.values())


def _buckets_in(segment: int) -> range:
    return range(segment << SEGMENT_BUCKET_BITS, (segment + 1) << SEGMENT_BUCKET_BITS)


def _stored_range(key: BitmapKey, buckets: range) -> tuple[bytes, bytes]:
    prefix = (buckets.start >> SEGMENT_BUCKET_BITS).to_bytes(_SEGMENT_BYTES)
    return stored_range(prefix, key, buckets)
