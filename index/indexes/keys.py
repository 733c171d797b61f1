"""Finding the rows that have some values of a table's key, in its index of values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.bitmap.posting import BUCKET_BITS
from index.columns.directory import HEADS, VALUES
from index.format import ranges
from index.format.ids import SEGMENT_BITS
from index.format.legacy.keys import old_holders
from index.format.manifest import Field
from index.format.ranges import Ranges
from index.format.records import Keeper
from index.format.slabs import Slab
from index.format.threads import on_threads_if_remote
from index.format.type_codes import type_of
from index.format.version import TableVersion
from index.indexes.slab import SlabIndex
from index.indexes.values import VALUE_INDEX
from index.indexes.zones import bounds_of
from index.values import decode_keys, encode_keys
from index.values.buffers import true
from index.values.domain import domain_of
from persist.bulk import Cache, Ints, take

_NO_IDS: Ints = np.empty(0, np.int64)


class Holders(NamedTuple):
    """Pairs of a key's place and the id of a row that has it."""

    places: Ints = _NO_IDS
    ids: Ints = _NO_IDS
    missed: Ranges = ()  # Rows that no index lists, whose keys must be read.


def key_holders(
    version: TableVersion, slabs: list[Slab], keys: pa.Array, kind: pa.DataType
) -> Iterator[Holders]:
    """Look for sorted keys, which are those of values of a type, in some slabs."""
    field = version.manifest.by_id.get(version.manifest.key or b"")
    if field is None or not len(keys):
        return
    keeper, by_type = Keeper(version.handle.cache), dict[pa.DataType, tuple[pa.Array, Ints]]()

    def as_type(stored: pa.DataType) -> tuple[pa.Array, Ints]:
        if stored not in by_type:
            by_type[stored] = recoded(keys, kind, stored)
        return by_type[stored]

    def may_hold(slab: Slab) -> bool:
        bounds = bounds_of(slab, field, field.whole)
        if bounds is None or bounds.spelled or not len(own := as_type(type_of(bounds.code))[0]):
            return True
        low, high = (int.from_bytes(own[at].as_py()) for at in (0, -1))
        return low <= bounds.high and bounds.low <= high

    def in_slab(slab: Slab) -> Holders:
        index = SlabIndex(version, slab, keeper)
        if index.is_remote and len(keys) == 1:
            stem = index.stem_of(field.whole)
            index.records.expect([stem + HEADS, stem + VALUES + bytes(2) + keys[0].as_py()])
        lanes = index.lanes(field.whole)
        if not lanes or not VALUE_INDEX.covers(lanes[0].head):
            return Holders(missed=slab.spans)
        own, places = as_type(lanes[0].type)
        found, positions = VALUE_INDEX.postings(lanes[0]).pairs(own)
        return Holders(places[found], np.add(positions, slab.bucket << BUCKET_BITS, dtype=np.int64))

    yield from version.in_waves(in_slab, [slab for slab in slabs if slab.id and may_hold(slab)])
    if not (spans := ranges.union(*(slab.spans for slab in slabs if not slab.id))):
        return
    old = version.manifest.old_key_index
    if old is None or old.casts != len(field.casts):
        yield Holders(missed=spans)
        return

    def in_segment(segment: int) -> Iterator[Holders]:
        for variant, code in old.variants:
            if type_of(code) != pa.null():
                own, places = as_type(type_of(code))
                for found, ids in old_holders(version.marks.reader, variant, segment, own):
                    yield Holders(places[found], ids)

    yield Holders(missed=ranges.minus(spans, old.covered))
    segments, remote = ranges.groups(spans, SEGMENT_BITS), version.handle.remote
    for found in on_threads_if_remote(lambda n: list(in_segment(n)), segments, remote):
        yield from found


def keys_in(version: TableVersion, slab: Slab, field: Field) -> Iterator[tuple[pa.Array, Ints]]:
    """Yield all the keys of a slab in order, with the ids of their rows. Nothing is cached."""
    (lane,) = SlabIndex(version, slab, Keeper(Cache(0))).lanes(field.whole) or []
    for page in VALUE_INDEX.postings(lane).pages(keep=False):
        owners, positions = page.numbers_of(np.arange(len(page.terms)))
        keys, _ = recoded(page.terms, lane.type, field.type)
        yield take(keys, owners), np.add(positions, slab.bucket << BUCKET_BITS, dtype=np.int64)


def recoded(keys: pa.Array, old: pa.DataType, new: pa.DataType) -> tuple[pa.Array, Ints]:
    """Return the keys as another type has them, and the places of those that it can hold."""
    if old == new or not domain_of(old).width:  # Text and binary are their own keys.
        return keys, np.arange(len(keys))
    changed = encode_keys(decode_keys(keys, old).cast(new, safe=False))
    # Check the new keys themselves, since a cast can give a decimal more digits than they hold.
    back = decode_keys(changed, new).cast(old, safe=False)
    places = np.flatnonzero(true(pc.equal(encode_keys(back), keys)))
    return take(changed, places), places
