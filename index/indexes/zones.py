"""The index of zones: the least and greatest value in each block, so that ranges skip rows."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_BITS
from index.filters import Among, OnePath
from index.format.ids import BLOCK_ROWS, SEGMENT_BUCKET_BITS
from index.format.manifest import Index, Variant
from index.format.streams import sorted_pairs
from index.format.version import TableVersion
from index.format.zone_maps import ZONE, ZONES, with_values, zone_key
from index.indexes.interface import IndexKind, Meter, PathValues, Probe, Verdict
from index.values import convert, ordinals
from index.values.keys import from_ordinals
from persist.bulk import Columns, KeyRange, Mask, binary_array, successor

_GREATEST = 2**64 - 1
_MOST_STRETCHES = 256  # Zones that alternate more often than this tell too little to be worth it.


class ZoneMap(NamedTuple):
    """The zones of one bucket that have values, and the bounds of them all together."""

    starts: NDArray[np.uint32]
    stops: NDArray[np.uint32]
    lows: NDArray[np.uint64]
    highs: NDArray[np.uint64]
    low: int
    high: int


def zone_maps(version: TableVersion, variant: Variant, buckets: range) -> dict[int, ZoneMap]:
    """Return the zones of some buckets."""
    start, stop = zone_key(variant.id, buckets.start), zone_key(variant.id, buckets.stop)
    cache, name = version.handle.cache, (version.zones.stamp(start, stop), start, stop)
    found: dict[int, ZoneMap] | None = cache.get(name)
    if found is None:
        found, size = {}, 0
        for key, values in version.zones.find([(start, stop)]):
            zones = with_values(reduce(ZONES.merge, map(bytes, values)))
            if len(zones):
                starts, stops, lows, highs = (zones[column].copy() for column in ZONE.names or ())
                bounds = int(lows.min()), int(highs.max())
                found[int.from_bytes(key[-8:])] = ZoneMap(starts, stops, lows, highs, *bounds)
                size += zones.nbytes + 1000
        cache.put(name, found, size)
    return found


def in_segment(version: TableVersion, variant: Variant, segment: int) -> dict[int, ZoneMap]:
    first = segment << SEGMENT_BUCKET_BITS
    return zone_maps(version, variant, range(first, first + (1 << SEGMENT_BUCKET_BITS)))


def widened(zones: ZoneMap, old: pa.DataType, new: pa.DataType) -> ZoneMap:
    """Return zones of a column's earlier type as ordinals of a later one."""
    if old == new:
        return zones
    lows, highs = (ordinals(convert(from_ordinals(x, old), new)) for x in (zones.lows, zones.highs))
    return ZoneMap(zones.starts, zones.stops, lows, highs, int(lows.min()), int(highs.max()))


def _edges_of(leaf: Among, variant: Variant, meter: Meter) -> tuple[list[int], NDArray[np.uint64]]:
    """Return the ordinals at which a condition's truth flips, as a list and as an array."""
    name = "edges", variant.code, id(leaf)
    edges: tuple[list[int], NDArray[np.uint64]] | None = meter.memo.get(name)
    if edges is None:
        listed = leaf.values.ordinal_edges(variant.type)
        edges = meter.memo[name] = listed, np.array(listed, np.uint64)
    return edges


def _may_hold(edges: list[int], zones: ZoneMap) -> bool:
    flips = bisect_right(edges, zones.low)
    return flips % 2 == 1 or flips != bisect_right(edges, zones.high)


def buckets_that_may_hold(
    version: TableVersion, meter: Meter, index: Index, leaf: Among, segment: int
) -> set[int]:
    """Return the buckets of a segment in which some covered row may meet a condition."""
    return {
        bucket
        for variant in index.variants
        for bucket, zones in in_segment(version, variant, segment).items()
        if _may_hold(_edges_of(leaf, variant, meter)[0], zones)
    }


class _Zones(IndexKind):
    role = "zones"

    def build(self, index: Index, variant: Variant, rows: PathValues) -> Columns | None:
        zones = with_values(measured(rows))
        if not len(zones):
            return None
        return sorted_pairs({zone_key(variant.id, rows.bucket): zones.tobytes()})

    def serves(self, leaf: OnePath) -> bool:
        return isinstance(leaf, Among)

    def lookup(self, index: Index, leaf: OnePath, probe: Probe) -> Verdict | None:
        assert isinstance(leaf, Among)
        if not probe.meter.afford(len(index.variants)):
            return None
        sure, maybe = BitMap(), BitMap()
        for variant in index.variants:
            if probe.meter.budgeted:
                maps = zone_maps(probe.version, variant, range(probe.bucket, probe.bucket + 1))
            else:
                maps = in_segment(probe.version, variant, probe.bucket >> SEGMENT_BUCKET_BITS)
            listed, edges = _edges_of(leaf, variant, probe.meter)
            if (zones := maps.get(probe.bucket)) is not None and _may_hold(listed, zones):
                lows, highs = (
                    edges.searchsorted(end, "right") for end in (zones.lows, zones.highs)
                )
                unsure = lows < highs
                if np.count_nonzero(unsure[1:] != unsure[:-1]) > _MOST_STRETCHES:
                    return None
                _add_zones(sure, zones, ~unsure & (lows & 1).astype(np.bool_))
                _add_zones(maybe, zones, unsure)
        if leaf.path.steps:  # The path may be null where its column is not.
            sure, maybe = BitMap(), maybe | sure
        return Verdict(sure & probe.among, maybe & probe.among)

    def key_ranges(self, index: Index, buckets: list[int]) -> Iterator[KeyRange]:
        return ((variant.id, successor(variant.id)) for variant in index.variants)

    def removal(self, stored: pa.Array) -> pa.Array:
        # Each zone is emptied where it lies, so that this holds however later ones are merged in.
        emptied = [np.frombuffer(data, ZONE).copy() for data in stored.to_pylist()]
        for zones in emptied:
            zones["low"], zones["high"] = _GREATEST, 0
        return binary_array([zones.tobytes() for zones in emptied])


def measured(rows: PathValues) -> bytes:
    """Return a zone, perhaps one with no values, for each span's share of each block."""
    base, starts, stops = rows.bucket << BUCKET_BITS, [], []
    for start, stop in rows.spans:
        cuts = range(start - start % BLOCK_ROWS + BLOCK_ROWS - base, stop - base, BLOCK_ROWS)
        starts += [start - base, *cuts]
        stops += [*cuts, stop - base]
    zones = np.zeros(len(starts), ZONE)
    zones["start"], zones["stop"], zones["low"] = starts, stops, _GREATEST
    values, positions = rows.present
    if len(positions):
        numbers = np.concatenate([ordinals(chunk) for chunk in values.chunks])
        firsts = positions.searchsorted(zones["start"])
        filled = firsts < positions.searchsorted(zones["stop"])
        zones["low"][filled] = np.minimum.reduceat(numbers, firsts[filled])
        zones["high"][filled] = np.maximum.reduceat(numbers, firsts[filled])
    return zones.tobytes()


def _add_zones(bitmap: BitMap, zones: ZoneMap, chosen: Mask) -> None:
    starts, stops = zones.starts[chosen], zones.stops[chosen]
    if len(starts):
        gaps = (starts[1:] != stops[:-1]).nonzero()[0]
        firsts = [int(starts[0]), *starts[gaps + 1].tolist()]
        for start, stop in zip(firsts, [*stops[gaps].tolist(), int(stops[-1])], strict=True):
            bitmap.add_range(start, stop)


ZONE_INDEX = _Zones()
