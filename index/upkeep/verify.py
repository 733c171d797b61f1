"""Splitting a table's rows into leaves again, and comparing those with all that its slabs store."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from index.bitmap.posting import BUCKET_SIZE, Positions, positions_of
from index.columns.directory import HEADS, Head, decode_heads
from index.columns.lane_data import LaneData
from index.columns.lanes import Lane
from index.columns.leaves import keys_in
from index.columns.results import plain, shown
from index.errors import InputError
from index.format import ranges
from index.format.ids import STRIPE_BITS, count_of, ids_in, without
from index.format.manifest import Field
from index.format.marks import DELETED
from index.format.records import Keeper
from index.format.rows import FragmentSource
from index.format.slabs import WORDS, Slab
from index.format.streams import table_names
from index.format.version import TableVersion, find_version
from index.indexes.building import KINDS, lane_data
from index.indexes.postings import Listing, Postings
from index.indexes.slab import SlabIndex
from index.indexes.word_writer import WordWriter
from index.indexes.words import WordedLanes
from index.indexes.zones import bounds_name
from index.values import LOOSE, encode_keys
from index.values.types import is_moment
from persist import CorruptionError, ExpiredError, Store
from persist.bulk import Cache, Handle


def verify_store(store: Store, handle: Handle) -> list[str]:
    """Return the problems of the store's objects, and then those of each table."""
    problems = store.verify()
    try:
        for name in table_names(handle.current()):
            problems += _verify_newest(handle, name)
    except CorruptionError as damage:
        problems.append(str(damage))
    return list(dict.fromkeys(problems))


def _verify_newest(handle: Handle, name: str) -> list[str]:
    """Begin again on a newer version if `gc` passes this one meanwhile."""
    while True:
        try:
            version = find_version(handle, name)
            return [] if version is None else list(verify_table(version))
        except CorruptionError as damage:
            return [str(damage)]
        except ExpiredError:
            continue


def verify_table(version: TableVersion) -> Iterator[str]:
    """Yield each disagreement. It holds one slab in memory at a time."""
    try:
        problems = dict.fromkeys(_problems(version))
    except InputError as error:
        problems = {f"a stored value does not fit its column's type: {error}": None}
    return (f"table {version.name!r}: {problem}" for problem in problems)


def _problems(version: TableVersion) -> Iterator[str]:
    tally, slabs = version.tally, version.catalog.slabs
    deleted = version.marks.among(DELETED, ranges.of(0, tally.next_id + BUCKET_SIZE))
    if without(deleted, version.stored()):
        yield "rows that are not stored are marked as deleted"
    if (marked := count_of(deleted)) != tally.deleted:
        yield f"{marked} rows are marked as deleted, but the count is {tally.deleted}"
    if tally.fresh:
        listed = np.concatenate([np.arange(start, stop) for start, stop in tally.fresh])
        if not version.parts("fresh") or not np.array_equal(listed, version.fresh.ids):
            yield "the fresh rows are not those that the tally lists"
            return
        for field in version.manifest.by_name.values():
            shown(version.fresh.column(field), field.whole)
    spans = ranges.union(*(slab.spans for slab in slabs))
    if ranges.minus(spans, tally.settled) or ranges.size(spans) < sum(
        ranges.size(s.spans) for s in slabs
    ):
        yield "its slabs overlap, or have ids that are not settled"
    if version.catalog.parts.keys() != {slab.id for slab in slabs if slab.id}:
        yield "its summaries do not list the slabs that are stored"
    for slab in slabs:
        yield from (f"{each} from id {slab.spans[0][0]} on" for each in _in_slab(version, slab))


def _in_slab(version: TableVersion, slab: Slab) -> Iterator[str]:
    source, ids = version.source_of(slab), ids_in(slab.bucket, version.stored_in(slab))
    assert isinstance(source, FragmentSource)
    found, stored = [ids[:0]], dict[bytes, tuple[int, bytes]]()
    for fragment in source.fragments(ranges.groups(slab.spans, STRIPE_BITS)):
        offsets = np.arange(fragment.span) if fragment.offsets is None else fragment.offsets
        found.append(offsets.astype(np.int64) + fragment.first)
        stored |= fragment.layout.columns
    if not np.array_equal(np.concatenate(found), ids):
        yield "the stored rows are not those that are listed"
        return
    for field in version.manifest.by_name.values():
        if field.id in stored and (
            field.type == LOOSE or stored[field.id] != (len(field.casts), field.code)
        ):
            for batch in version.rows.take(ids, [field], keep=False):
                for at in range(0, len(batch.ids), 1024):
                    shown(batch.arrays[0][at : at + 1024], field.whole)
    if slab.id:
        fields = [version.manifest.by_id[own] for own in stored]
        # Indexes are compared with the values as they were stored, before any later change of type.
        fields = [
            replace(f, code=stored[f.id][1], casts=f.casts[: stored[f.id][0]]) for f in fields
        ]
        yield from _Indexes(SlabIndex(version, slab, Keeper(Cache(0)))).problems(fields)


class _Indexes:
    def __init__(self, index: SlabIndex) -> None:
        self._index = index
        self._worded: dict[Head, LaneData | None] = dict.fromkeys(
            WordedLanes.of(index.records).heads
        )
        self._heads = {(h.field, h.place, h.type): h for h in index.directory.heads}

    def problems(self, fields: list[Field]) -> Iterator[str]:
        index, version = self._index, self._index.version
        ids, rows = ids_in(index.slab.bucket, index.stored), positions_of(index.stored)
        for field in fields:
            arrays = [batch.arrays[0] for batch in version.rows.take(ids, [field], keep=False)]
            named = {head.place for head in index.directory.heads if head.field == field.id}
            for data in lane_data(pa.chunked_array(arrays, field.type), rows, named):
                name = ".".join([field.name, *(key[1:] for key in keys_in(data.place))])
                head = self._heads.pop((field.id, data.place, data.type), None)
                wrong = ["lanes"] if head is None else self._wrong_in(field, head, data)
                yield from (f"the {what} of {name!r} differ from the rows" for what in wrong)
        if self._heads:
            yield "there are lanes for values that no row has"
        writer = WordWriter()
        for head, texts in self._worded.items():
            if texts is not None:
                writer.add(texts, head)
        if not _lists_the_same(Postings(index.records, WORDS), writer.listing()):
            yield "the words differ from the rows"

    def _wrong_in(self, field: Field, head: Head, data: LaneData) -> Iterator[str]:
        index, lane = self._index, Lane(self._index.records, head)
        own = index.records.get(head.stem + HEADS, decode_heads)
        if own is None or head not in own.heads or not _holds(lane, data):
            yield "lanes"
            return
        if head.zones != (data.zones(_cuts(head, data.rows)) if head.zones else ()):
            yield "zones"
        bounds = index.slab.bounds.get(bounds_name(field, head.steps))
        if bounds and bounds.code == head.code and (is_moment(head.type) or not bounds.spelled):
            low, high = int(data.ordinals.min()), int(data.ordinals.max())
            if (bounds.low, bounds.high, bounds.full) != (low, high, head.rows == index.slab.rows):
                yield "bounds"
        for kind in (KINDS[name] for name in head.indexes if KINDS[name].record):
            if not _lists_the_same(kind.postings(lane), kind.listing(data)):
                yield kind.name
        if head in self._worded:
            self._worded[head] = data


def _cuts(head: Head, rows: Positions) -> list[int]:
    return [0, *rows.searchsorted([stop for stop, _, _ in head.zones]).tolist()]


def _holds(lane: Lane, data: LaneData) -> bool:
    if not np.array_equal(positions_of(lane.rows), np.unique(data.rows)):
        return False
    if not lane.head.zones:
        return True
    _, rows, values = lane.read(lane.rows, positions_of(lane.rows))
    is_same = encode_keys(plain(values, lane.type)).equals(encode_keys(data.values))
    return bool(is_same and np.array_equal(rows, data.rows))


def _lists_the_same(postings: Postings, wanted: Listing | None) -> bool:
    done = 0
    for page in postings.pages(keep=False):
        count = len(page.terms)
        if wanted is None or not page.terms.equals(wanted.terms[done : done + count]):
            return False
        starts = wanted.starts[done : done + count + 1]
        owners, numbers = page.numbers_of(np.arange(count))
        if not np.array_equal(np.bincount(owners, minlength=count), np.diff(starts)):
            return False
        if not np.array_equal(numbers, wanted.numbers[starts[0] : starts[-1]]):
            return False
        done += count
    return done == (0 if wanted is None else len(wanted.terms))
