"""Counting the matches by the values of one column, or by the elements of a list."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyroaring import BitMap

from index.bitmap import posting
from index.bitmap.keys import bucket_of, key_of
from index.errors import QueryError
from index.filters import Path
from index.format import ranges
from index.format.ids import (
    SEGMENT_BITS,
    SEGMENT_BUCKET_BITS,
    Buckets,
    common,
    count_of,
    from_ranges,
    without,
)
from index.format.manifest import Index, Variant
from index.format.postings import entry_range, entry_stem, present_key
from index.format.version import TableVersion
from index.indexes import PathValues
from index.indexes.posted import listed
from index.query.matcher import Matcher
from index.query.plan.filters import covers_all
from index.query.ranks import sorting_order
from index.query.summaries.batches import Values, summarise
from index.query.summaries.coded import plain
from index.query.summaries.grouping import Grouped, merged
from index.values import convert, decode_keys, element_type, is_keyed, show_type
from persist.bulk import indices, take

# Intersecting one posting takes about as long as reading this many values of a lane, or of rows.
_LANE_VALUES_PER_POSTING, _ROWS_PER_POSTING = 300, 2
_POSTING_BYTES = 1200  # What a decoded one takes in memory, beyond its stored size.
_MOST_OVERESTIMATE = 32

_Postings = list[tuple[bytes, int, BitMap]]


def facet(matcher: Matcher, path: Path, limit: int | None) -> pa.Table:
    """Return the columns `value` and `count`: the commonest first, then by value, null last."""
    kind = element_type(path.type)
    if not is_keyed(kind) and kind != pa.null():
        advice = ". Name one of its fields" if pa.types.is_struct(kind) else ""
        raise QueryError(
            f"cannot count by {path.name!r}: its type {show_type(path.type)} has no order{advice}"
        )
    pieces: list[Grouped] = []

    def rows_of(arrays: Values, rows: int) -> Grouped:
        if pa.types.is_nested(path.type):
            return _of_lists(arrays[path], kind)
        return Grouped(rows, [arrays[path]], [("count", None)])

    def left_to_read() -> Iterator[tuple[int, BitMap]]:
        for segment, group in groupby(matcher.matches(), lambda m: m[0] >> SEGMENT_BUCKET_BITS):
            yield from _from_postings(matcher.version, path, segment, dict(group), pieces).items()

    if (found := summarise(matcher, [path], rows_of, buckets=left_to_read())) is not None:
        pieces.append(found)
    if (found := merged(pieces, lambda groups: None)) is None:
        return pa.table({"value": pa.nulls(0, kind), "count": pa.nulls(0, pa.int64())})
    values, counts = found.keys[0], found.columns[0][1]
    if limit is not None and limit < len(counts):  # Only these need sorting.
        kept = np.flatnonzero(counts >= np.partition(counts, -limit)[-limit])
        values, counts = take(values, kept), counts[kept]
    values = plain(values, kind)
    order = sorting_order([indices(-counts), values])[:limit]
    return pa.table({"value": take(values, order), "count": indices(counts[order])})


def as_dict(counted: pa.Table, name: str) -> dict[Any, int]:
    """Return a facet as Python's values, none of which may swallow another's count."""
    values, counts = counted.column(0), counted.column(1).to_pylist()
    refusal = f"Python has no type for the values of {name!r}"
    try:
        found = dict(zip(values.to_pylist(), counts, strict=True))
        if len(found) < len(counts) and pa.types.is_timestamp(values.type):
            # Within one zone, Python takes both passes of an hour that clocks repeat as equal.
            in_utc = values.cast(pa.timestamp(values.type.unit, "UTC"))
            found = dict(zip(in_utc.to_pylist(), counts, strict=True))
    except (ValueError, OverflowError) as error:
        raise QueryError(f"{refusal}: {error}. Use value_counts") from error
    if len(found) < len(counts):
        raise QueryError(f"{refusal}: some differ by less than a microsecond. Use value_counts")
    return found


def _counted(values: pa.Array, counts: Any, nulls: int) -> Grouped:
    if nulls:
        values, counts = pa.concat_arrays([values, pa.nulls(1, values.type)]), [*counts, nulls]
    return Grouped(len(values), [values], [("add", np.array(counts, np.int64))])


def _of_lists(lists: pa.Array, kind: pa.DataType) -> Grouped:
    """Count a row once for each distinct element, and under null only if the list itself is."""
    rows = PathValues(0, (), np.arange(len(lists), dtype=np.uint32), pa.chunked_array([lists]))
    if not len(rows.present[1]):
        return _counted(pa.nulls(0, kind), [], lists.null_count)
    keys, starts, holders = listed(*rows.coded, rows.present[1])
    return _counted(decode_keys(keys, kind), np.diff(starts, append=len(holders)), lists.null_count)


def _from_postings(
    version: TableVersion, path: Path, segment: int, found: Buckets, pieces: list[Grouped]
) -> Buckets:
    """Count one segment's matches from postings, if that is quicker. Return those that are left."""
    own = version.manifest.indexes_on(path)
    index = own.get("values")
    if index is None or path.steps or not covers_all(index, version.tally):
        return found
    fresh = common(found, from_ranges(version.tally.fresh))
    settled = without(found, fresh)
    lane = own.get("lane")
    laned = lane is not None and bool(ranges.within(lane.covered, segment, SEGMENT_BITS))
    worth = count_of(settled) // (_LANE_VALUES_PER_POSTING if laned else _ROWS_PER_POSTING)
    if not worth or (postings := _postings(version, index, segment, worth)) is None:
        return found
    kind, field = element_type(path.type), version.manifest.by_id[index.field]
    for variant, listing in postings:
        counts: Counter[bytes] = Counter()
        for key, bucket, holders in listing:
            if bucket in settled and (size := settled[bucket].intersection_cardinality(holders)):
                counts[key] += size
        if counts:
            values = convert(decode_keys(list(counts), variant.type), kind)
            pieces.append(_counted(values, list(counts.values()), 0))
    if not field.dense:
        present = version.postings.in_segment(present_key(field.id), segment)
        if nulls := count_of(without(settled, present)):
            pieces.append(_counted(pa.nulls(0, kind), [], nulls))
    return fresh


def _postings(
    version: TableVersion, index: Index, segment: int, most: int
) -> list[tuple[Variant, _Postings]] | None:
    """Return all of an index's postings in a segment, unless there are more than `most`."""
    found = []
    for variant in index.variants:
        listing = _listing(version, entry_stem(variant.id, segment), segment, most)
        if listing is None or (most := most - len(listing)) < 0:
            return None
        found.append((variant, listing))
    return found


def _listing(version: TableVersion, stem: bytes, segment: int, most: int) -> _Postings | None:
    """Return the postings under a stem, or None if there seem to be too many to decode."""
    reader, cache = version.postings.reader, version.handle.cache
    name, (start, stop) = (version.postings.stamp(segment), stem), entry_range(stem)
    assert stop is not None
    known: _Postings | int | None = cache.get(name)  # A number says that there are more than that.
    if isinstance(known, list):
        return known
    most = max(2 * most, 2048)
    # The estimate is far too high if a part also has many small postings of another index.
    if (known or 0) >= most or reader.extent([(start, stop)])[1] > _MOST_OVERESTIMATE * most:
        return None
    stored = list(islice(reader.find([(start, stop)], keep=False), most + 1))
    if len(stored) > most:
        cache.put(name, most, _POSTING_BYTES)
        return None
    listing = [(key_of(k, len(stem)), bucket_of(k), posting.members(vals)) for k, vals in stored]
    cache.put(name, listing, sum(_POSTING_BYTES + sum(map(len, vals)) for _, vals in stored))
    return listing
