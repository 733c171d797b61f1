"""How row ids are grouped, and sets of them as bitmaps.

Rows are read by *stripe*, and lanes by *chunk*. One bitmap covers one *bucket*, and holds
*positions*, which count from the bucket's first id. The slabs of one *segment* share a
summary.
"""

import struct
from collections.abc import Iterable, Iterator

import numpy as np
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_BITS, BUCKET_SIZE, bitmap_of, positions_of
from index.format import ranges
from index.format.ranges import Ranges
from persist.bulk import Ints, Mask

STRIPE_BITS = 9
STRIPE_ROWS = 1 << STRIPE_BITS
CHUNK_BITS = 16  # One Roaring container.
CHUNK_ROWS = 1 << CHUNK_BITS
SEGMENT_BITS = 23
SEGMENT_BUCKET_BITS = SEGMENT_BITS - BUCKET_BITS

Buckets = dict[int, BitMap]
"""A set of ids: the positions in each bucket, none of them empty."""

NO_ROWS = BitMap()

_NO_RUNS_COOKIE = 12346  # Starts Roaring's portable format.
_MOST_IN_ARRAY = 4096  # A container with more members is a bitset.


def touched(members: range, bits: int) -> range:
    """Return the numbers of the groups of `2**bits` ids that `members` touches."""
    return range(members.start >> bits, ((members.stop - 1) >> bits) + 1) if members else range(0)


def split(members: range, bits: int) -> Iterator[range]:
    """Cut a range at the multiples of `2**bits`."""
    for number in touched(members, bits):
        yield range(max(members.start, number << bits), min(members.stop, (number + 1) << bits))


def extent(buckets: Buckets) -> range:
    """Return the least range that holds all of a set."""
    if not buckets:
        return range(0)
    low, high = min(buckets), max(buckets)
    first, last = buckets[low].min(), buckets[high].max()
    return range((low << BUCKET_BITS) + first, (high << BUCKET_BITS) + last + 1)


def spans_of(buckets: Buckets) -> Ranges:
    """Return, for each bucket of a set, the least range that holds its ids there."""
    each = (extent({bucket: bitmap}) for bucket, bitmap in buckets.items())
    return ranges.union([(own.start, own.stop) for own in each])


def add_to(buckets: Buckets, bucket: int, bitmap: BitMap) -> None:
    """Add positions, without changing any bitmap in place."""
    if bitmap:
        buckets[bucket] = buckets[bucket] | bitmap if bucket in buckets else bitmap


def add_ids(buckets: Buckets, ids: Ints) -> Buckets:
    """Add ids that are in any order, and return `buckets`."""
    ids, start = np.sort(ids), 0
    while start < len(ids):
        bucket = int(ids[start]) >> BUCKET_BITS
        stop = int(ids.searchsorted((bucket + 1) << BUCKET_BITS))
        add_to(buckets, bucket, bitmap_of((ids[start:stop] & (BUCKET_SIZE - 1)).astype(np.uint32)))
        start = stop
    return buckets


def ids_in(bucket: int, bitmap: BitMap) -> Ints:
    base = bucket << BUCKET_BITS
    if bitmap and bitmap.max() - bitmap.min() < len(bitmap):
        return np.arange(base + bitmap.min(), base + bitmap.max() + 1, dtype=np.int64)
    return np.add(positions_of(bitmap), base, dtype=np.int64)


def ids_of(buckets: Buckets) -> Ints:
    each = [ids_in(bucket, buckets[bucket]) for bucket in sorted(buckets)]
    return np.concatenate(each) if each else np.empty(0, np.int64)


def count_of(buckets: Buckets) -> int:
    return sum(map(len, buckets.values()))


def in_bucket(ids: Ranges, bucket: int) -> BitMap:
    """Return the positions of those ids that lie in one bucket."""
    bitmap, base = BitMap(), bucket << BUCKET_BITS
    for start, stop in ranges.within(ids, bucket, BUCKET_BITS):
        bitmap.add_range(start - base, stop - base)
    return bitmap


def from_ranges(ids: Ranges) -> Buckets:
    return {bucket: in_bucket(ids, bucket) for bucket in ranges.groups(ids, BUCKET_BITS)}


def inside(bitmap: BitMap, bucket: int, ids: Ranges) -> BitMap:
    """Return those of a bucket's positions that lie in some ranges: `bitmap` itself if all do."""
    if bitmap:
        base = bucket << BUCKET_BITS
        low, high = base + bitmap.min(), base + bitmap.max()
        for start, stop in ids:
            if start <= low and high < stop:
                return bitmap
        if not ids or high < ids[0][0] or ids[-1][1] <= low:
            return NO_ROWS
    return bitmap & in_bucket(ids, bucket)


def either(one: BitMap, other: BitMap) -> BitMap:
    """Return the union. This and the next two may return an argument, and change neither."""
    return one | other if one and other and one is not other else one or other


def both(one: BitMap, other: BitMap) -> BitMap:
    return one if one is other else one & other if one and other else NO_ROWS


def less(one: BitMap, other: BitMap) -> BitMap:
    return NO_ROWS if one is other else one - other if one and other else one


def count_stripes(bitmap: BitMap) -> int:
    """Return in how many stripes a bitmap has members. For a large one this is an upper bound."""
    if len(bitmap) > 4 * STRIPE_ROWS:
        return min(len(bitmap), (bitmap.max() >> STRIPE_BITS) - (bitmap.min() >> STRIPE_BITS) + 1)
    stripes = positions_of(bitmap) >> STRIPE_BITS
    return int(np.count_nonzero(stripes[1:] != stripes[:-1])) + bool(bitmap)


def from_masks(masks: Iterable[tuple[int, Mask]]) -> BitMap:
    """Make a bitmap from pairs of a chunk's number and a mask of all its rows, in rising order.

    This writes Roaring's portable format, which is many times quicker than adding the members.
    """
    header, bodies = [], []
    for number, mask in masks:
        if count := int(np.count_nonzero(mask)):
            header += [number, count - 1]
            if count > _MOST_IN_ARRAY:
                bodies.append(np.packbits(mask, bitorder="little").tobytes())
            else:
                bodies.append(np.flatnonzero(mask).astype("<u2").tobytes())
    offsets, at = [], 8 + 8 * len(bodies)
    for body in bodies:
        offsets.append(at)
        at += len(body)
    layout = f"<II{len(header)}H{len(offsets)}I"
    start = struct.pack(layout, _NO_RUNS_COOKIE, len(bodies), *header, *offsets)
    return BitMap.deserialize(b"".join([start, *bodies]))


def without(left: Buckets, right: Buckets) -> Buckets:
    rest = ((n, bitmap - right[n] if n in right else bitmap) for n, bitmap in left.items())
    return {n: bitmap for n, bitmap in rest if bitmap}


def common(left: Buckets, right: Buckets) -> Buckets:
    shared = ((n, bitmap & right[n]) for n, bitmap in left.items() if n in right)
    return {n: bitmap for n, bitmap in shared if bitmap}
