"""Marks on ids, such as of deletion: a bitmap for each bucket, stored in order of segment."""

from collections.abc import Mapping

from pyroaring import BitMap

from index.bitmap import posting
from index.bitmap.keys import bucket_of, stored_range
from index.bitmap.posting import POSTINGS
from index.format import ranges
from index.format.ids import SEGMENT_BITS, SEGMENT_BUCKET_BITS, Buckets, add_to, inside
from index.format.ranges import Ranges
from index.format.streams import sorted_pairs
from index.scan import BitmapKey
from persist.bulk import Cache, Columns, Destination, Lookup, Part, PartWriter

DELETED = BitmapKey(3, b"deleted")  # Rows that no query sees, and that `compact` will drop.
_BITMAP_BYTES = 1000  # What a bucket's bitmap may take in memory, beyond its stored size.


def mark_parts(destination: Destination, ids: Buckets, remove: bool = False) -> list[Part]:
    """Store the marks that say of some rows that they are deleted, or that they are not."""
    return posting_parts(destination, {DELETED: ids}, remove)


def posting_parts(
    destination: Destination, members: Mapping[BitmapKey, Buckets], remove: bool = False
) -> list[Part]:
    """Store the adding of ids to some keys' bitmaps, or their removal."""
    pairs = {
        _range(key, range(bucket, bucket + 1))[0]: posting.encode(own.copy())
        for key, ids in members.items()
        for bucket, own in ids.items()
    }
    rows, writer = sorted_pairs(pairs), PartWriter(destination, POSTINGS)
    writer.add(Columns.of(rows.keys, posting.removing(rows.vals)) if remove and pairs else rows)
    return writer.finish()


class Marks:
    """The bitmaps of one version's keys. They are shared with the cache: never change one."""

    def __init__(self, reader: Lookup, cache: Cache) -> None:
        self.reader, self._cache = reader, cache

    def in_bucket(self, key: BitmapKey, bucket: int) -> BitMap:
        return self._in_segment(key, bucket >> SEGMENT_BUCKET_BITS).get(bucket) or BitMap()

    def among(self, key: BitmapKey, ids: Ranges) -> Buckets:
        """Return a key's members that lie in some ranges."""
        segments = ranges.groups(ids, SEGMENT_BITS)
        self.prefetch(key, segments)
        found: Buckets = {}
        for segment in segments:
            for bucket, bitmap in self._in_segment(key, segment).items():
                add_to(found, bucket, inside(bitmap, bucket, ids))
        return found

    def prefetch(self, key: BitmapKey, segments: list[int]) -> None:
        """On remote storage, request a key's bitmaps in some rising segments all at once."""
        if self.reader.fetcher.remote:
            absent = [n for n in segments if self._cache.get(self._name(key, n)) is None]
            self.reader.prefetch([_range(key, _buckets_in(segment)) for segment in absent])

    def _name(self, key: BitmapKey, segment: int) -> tuple[object, ...]:
        return self.reader.identity(segment.to_bytes(4), (segment + 1).to_bytes(4)), segment, key

    def _in_segment(self, key: BitmapKey, segment: int) -> Buckets:
        found: Buckets | None = self._cache.get(name := self._name(key, segment))
        if found is None:
            found, size = {}, _BITMAP_BYTES
            for stored, values in self.reader.values(*_range(key, _buckets_in(segment))):
                if bitmap := posting.members(values):
                    found[bucket_of(stored)] = bitmap
                    size += _BITMAP_BYTES + sum(map(len, values))
            self._cache.put(name, found, size)
        return found


def _buckets_in(segment: int) -> range:
    return range(segment << SEGMENT_BUCKET_BITS, (segment + 1) << SEGMENT_BUCKET_BITS)


def _range(key: BitmapKey, buckets: range) -> tuple[bytes, bytes]:
    return stored_range((buckets.start >> SEGMENT_BUCKET_BITS).to_bytes(4), key, buckets)
