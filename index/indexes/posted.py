"""What the indexes of values, hashes and words share: each lists rows under terms, as postings."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyroaring import BitMap

from index.bitmap import posting
from index.bitmap.keys import buckets_of, keys_of, stored_keys
from index.bitmap.posting import BUCKET_BITS, Positions
from index.filters import OnePath
from index.format import ranges
from index.format.ids import SEGMENT_BUCKET_BITS, Buckets, add_ids, touched
from index.format.manifest import Index, Variant
from index.format.postings import entry_key, entry_range, entry_stem, under
from index.indexes.interface import IndexKind, PathValues, Probe, Verdict
from index.scan import ScanDirection
from persist.bulk import Columns, Ints, KeyRange, Mask

Listing = tuple[pa.Array, Ints, Positions]
"""Sorted terms, where each one's rows start, and those rows' positions, rising for each term."""

FEW_TERMS = 8  # Up to this many are read as bitmaps of their own, which the cache keeps.
_MOST_SINGLE_TERMS = 1024  # Up to this many count as cheap, since the cache keeps their blocks.
# Going through either this many bytes of postings or this many postings costs one block of rows.
_BYTES_PER_COST, _POSTINGS_PER_COST = 64 * 1024, 512


class PostedKind(IndexKind):
    role = "postings"

    @abstractmethod
    def listing(self, rows: PathValues) -> Listing: ...

    def build(self, index: Index, variant: Variant, rows: PathValues) -> Columns | None:
        if not len(rows.present[1]):
            return None
        terms, starts, positions = self.listing(rows)
        if not len(terms):
            return None
        keys = stored_keys(entry_stem(variant.id, _segment_of(rows.bucket)), terms, rows.bucket)
        return Columns.of(keys, posting.encode_many(starts, positions))

    def key_ranges(self, index: Index, buckets: list[int]) -> Iterator[KeyRange]:
        for segment in dict.fromkeys(map(_segment_of, buckets)):
            yield from (entry_range(entry_stem(each.id, segment)) for each in index.variants)

    def removal(self, stored: pa.Array) -> pa.Array:
        return posting.removing(stored)


def listed(terms: pa.Array, codes: Positions, positions: Positions) -> Listing:
    """Group rising positions by their codes, which are places among the sorted terms."""
    if len(terms) <= 1 << 16:  # NumPy sorts 16 bits by radix, in linear time.
        narrow = codes.astype(np.uint8 if len(terms) <= 1 << 8 else np.uint16)
        ordered = positions.take(np.argsort(narrow, kind="stable"))
    else:
        packed = codes.astype(np.uint64) << np.uint64(32) | positions
        packed.sort()
        ordered = packed.astype(np.uint32)
    sizes = np.bincount(codes, minlength=len(terms))
    starts = np.cumsum(sizes) - sizes
    again = np.flatnonzero(ordered[1:] == ordered[:-1]) + 1
    again = again[starts.take(starts.searchsorted(again), mode="clip") != again]
    if len(again):  # A list may hold a value twice, and a text a word.
        return terms, starts - again.searchsorted(starts), np.delete(ordered, again)
    return terms, starts, ordered


def holders_of_terms(probe: Probe, variant: Variant, terms: Sequence[bytes]) -> BitMap | None:
    """Return the rows of the probe's bucket that are listed under any of a few terms."""
    if not probe.meter.afford(len(terms)):
        return None
    postings, bucket = probe.version.postings, range(probe.bucket, probe.bucket + 1)
    keys = [entry_key(variant.id, term) for term in terms]
    if whole := not probe.meter.budgeted:
        postings.prefetch_all(
            keys, ranges.of(bucket.start << BUCKET_BITS, bucket.stop << BUCKET_BITS)
        )
    else:
        postings.prefetch(keys, [bucket])
    scans = (postings.scan(key, bucket, ScanDirection.ASCENDING, whole) for key in keys)
    found = [bitmap for scan in scans for _, bitmap in scan]
    return found[0] if len(found) == 1 else BitMap().union(*found)


def holders_in_ranges(
    probe: Probe,
    variant: Variant,
    question: object,
    terms: Sequence[KeyRange],
    wanted: Callable[[pa.Array], Mask],
    collect: Callable[[Columns, Buckets], None] | None = None,
) -> BitMap | None:
    """Return the rows of the probe's bucket that are listed under the wanted terms in some ranges.

    A term's buckets lie together, so this works out a whole segment, and remembers it under
    `question` for the segment's other buckets. None means that it would cost too much.
    """
    segment, name = _segment_of(probe.bucket), (variant.id, id(question))
    known_segment, found, _ = probe.meter.memo.get(name, (None, None, None))
    if known_segment != segment or (found is None and not probe.meter.budgeted):
        stem = entry_stem(variant.id, segment)
        found = _read_segment(probe, stem, terms, wanted, collect or add_holders)
        probe.meter.memo[name] = segment, found, question  # Kept, so that its `id` is not reused.
    return None if found is None else found.get(probe.bucket, BitMap())


def _read_segment(
    probe: Probe,
    stem: bytes,
    terms: Sequence[KeyRange],
    wanted: Callable[[pa.Array], Mask],
    collect: Callable[[Columns, Buckets], None],
) -> Buckets | None:
    reader, stored = probe.version.postings.reader, [entry_range(stem, each) for each in terms]
    size, estimate = reader.extent(stored)
    sharing = min(len(touched(probe.version.members, BUCKET_BITS)), 1 << SEGMENT_BUCKET_BITS)
    single = len(terms) <= _MOST_SINGLE_TERMS and all(b == a + b"\0" for a, b in terms)
    if single:
        cost, estimate = len(terms) / 64, len(terms) * sharing
    else:
        cost = (size / _BYTES_PER_COST + estimate / _POSTINGS_PER_COST) / sharing
    if cost > max(probe.rival_cost, 4) or not probe.meter.afford(estimate):
        return None
    found: Buckets = {}
    pulled = 0
    for rows in under(stem, reader.around(stored)):
        rows = rows.between(stored[0][0], stored[-1][1])
        if len(rows) and len(rows := rows.where(wanted(keys_of(rows.keys, len(stem))))):
            collect(rows, found)
            pulled += len(rows)
    probe.meter.count(pulled - estimate)
    return found


def add_holders(rows: Columns, found: Buckets) -> None:
    """Add what postings add. What one removes is a purged row, which no query asks about."""
    added, buckets = posting.decode_many(rows.vals), buckets_of(rows.keys)
    add_ids(found, (buckets << BUCKET_BITS)[added.rows] + added.positions)
    for row, bitmap in added.bitmaps:
        if (bucket := int(buckets[row])) in found:
            found[bucket] |= bitmap
        elif bitmap:
            found[bucket] = bitmap


def verdict(leaf: OnePath, probe: Probe, hits: BitMap, exact: bool, negated: bool) -> Verdict:
    """Judge rows, given those that meet the condition without its NOT, or that may."""
    if not negated:
        found = probe.among & hits
        return Verdict(found, BitMap()) if exact else Verdict(BitMap(), found)
    if leaf.path.steps or leaf.path.view:  # The path may be null where its column is not.
        return Verdict(BitMap(), probe.among - hits if exact else probe.among)
    return Verdict(probe.among - hits, BitMap() if exact else probe.among & hits)


def _segment_of(bucket: int) -> int:
    return bucket >> SEGMENT_BUCKET_BITS
