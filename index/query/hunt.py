"""`hunt`: for each of many indicators, the paths that hold it, in how many rows, and when."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_BITS, BUCKET_SIZE, Positions, bitmap_of, positions_of
from index.columns.directory import Head
from index.columns.lanes import Lane
from index.columns.leaves import POOLED_KEYS, Place, steps_of
from index.columns.splitting import Splitter
from index.filters import Path, quote_name
from index.filters.arrays import equal_pairs, offsets_of
from index.filters.indicators import Indicators
from index.format.ids import NO_ROWS, both, either, ids_in
from index.format.manifest import Field
from index.indexes.slab import SlabIndex
from index.indexes.words import WordedLanes, holders_of_any, rows_with_values, share_of
from index.query.fetch import read
from index.query.matcher import Matcher
from index.query.summaries.batches import shares_of
from index.values import is_number, is_text
from index.values.buffers import from_numpy, raw_values, text_array, whole
from index.values.spelling import printed
from index.values.times import TIME_TYPE
from index.values.types import is_moment
from persist.bulk import Ints, indices, take

_SLABS_AT_ONCE = 8  # A long list reads most of each one's word index.
_KEYS = ["indicator", "path"]


class _Hits(NamedTuple):
    """Some indicators, by number, each with a row that has it at one path. A pair may repeat."""

    path: str
    numbers: Ints
    rows: Positions


def hunt(
    matcher: Matcher, indicators: Indicators, progress: Callable[[float], None] | None
) -> pa.Table:
    version, totals = matcher.version, _summary([], pa.nulls(0, _time_type(matcher)), NO_ROWS)
    order = {slab.spans: at for at, slab in enumerate(version.slabs_in(), 1)}
    for window in shares_of(matcher) if indicators.names else ():
        for at in range(0, len(window), _SLABS_AT_ONCE):
            some = window[at : at + _SLABS_AT_ONCE]
            found = version.in_waves(lambda share: _in_slab(matcher, indicators, *share), some)
            totals = _merged([totals, *found])
            if progress is not None:
                progress(order[some[-1][0].slab.spans] / len(order))
    names = take(text_array(indicators.names, pa.string()), raw_values(whole(totals[0]), "i8"))
    return totals.set_column(0, "indicator", names).sort_by([(key, "ascending") for key in _KEYS])


def _time_type(matcher: Matcher) -> pa.DataType:
    path = matcher.version.manifest.time_path
    return path.type if path is not None and is_moment(path.type) else TIME_TYPE


def _in_slab(matcher: Matcher, indicators: Indicators, index: SlabIndex, among: BitMap) -> pa.Table:
    search = _SlabSearch(matcher, indicators, index, among)
    hits = [*search.in_lanes(), *search.in_rows()]
    rows = NO_ROWS.union(*(bitmap_of(each.rows) for each in hits))
    path, kind = matcher.version.manifest.time_path, _time_type(matcher)
    if path is None or not rows:
        return _summary(hits, pa.nulls(len(rows), kind), rows)
    batches = read(index, rows, [replace(path, view="time", type=kind)])
    return _summary(hits, pa.concat_arrays([batch.arrays[0] for batch in batches]), rows)


def _summary(hits: list[_Hits], times: pa.Array, rows: BitMap) -> pa.Table:
    """Count the hits of one slab, given the times of the rows that they lie in."""
    by_path: dict[str, list[Ints]] = {}
    for path, numbers, own in hits:
        by_path.setdefault(path, []).append(numbers << BUCKET_BITS | own)
    distinct = [np.unique(np.concatenate(own)) for own in by_path.values()]
    pairs = np.concatenate([np.empty(0, np.int64), *distinct])
    paths = text_array(by_path, pa.string())
    times = take(times, positions_of(rows).searchsorted(pairs & (BUCKET_SIZE - 1)))
    columns = {
        "indicator": indices(pairs >> BUCKET_BITS),
        "path": take(paths, np.repeat(np.arange(len(paths)), list(map(len, distinct)))),
        "count": from_numpy(np.ones(len(pairs), np.int64), pa.int64()),
    }
    return _merged([pa.table({**columns, "first": times, "last": times})])


def _merged(tables: list[pa.Table]) -> pa.Table:
    groups = pa.concat_tables(tables).group_by(_KEYS, use_threads=False)
    totals = groups.aggregate([("count", "sum"), ("first", "min"), ("last", "max")])
    return totals.rename_columns(tables[0].column_names)


class _SlabSearch:
    """Finds the hits in a slab: in the lanes that store their values, and then in rows."""

    def __init__(
        self, matcher: Matcher, indicators: Indicators, index: SlabIndex, among: BitMap
    ) -> None:
        self._indicators, self._index, self._among = indicators, index, among
        self._check, self._manifest = matcher.context.check, matcher.version.manifest
        # By the id of a column, the rows whose values must be read.
        self._unread = {f.id: among for f in self._manifest.by_name.values() if not index.slab.id}

    def in_lanes(self) -> Iterator[_Hits]:
        index = self._index
        if not index.slab.id:
            return
        candidates = [(index.lane(head), share) for head, share in self._candidates()]
        names = (lane.names(range(len(lane.head.zones))) for lane, _ in candidates)
        index.records.expect(chain.from_iterable(names))
        for lane, share in candidates:
            self._check()
            head = lane.head
            if not head.zones:
                self._leave(head, lane.rows if share is None else share)
                continue
            numbers, rows = (
                self._in_texts(lane, share) if is_text(head.type) else self._in_all(lane)
            )
            if steps_of(head.place) is None:  # Only the rows tell under which keys these lie.
                self._leave(head, bitmap_of(rows))
            elif len(rows):
                yield _Hits(self._path(self._manifest.by_id[head.field], head.place), numbers, rows)

    def _in_texts(self, lane: Lane, share: BitMap | None) -> tuple[Ints, Positions]:
        """Search some of a lane's dictionary, and read only the rows of the values found."""
        chosen = np.arange(lane.head.distinct) if share is None else positions_of(share)
        numbers, at = self._indicators.found_in(take(lane.dictionary, chosen))
        holders = rows_with_values(lane, np.unique(chosen[at])) if len(at) else NO_ROWS
        if not (holders := both(holders, self._among)):
            return numbers[:0], positions_of(NO_ROWS)
        _, rows, values = lane.read(holders, positions_of(holders))
        numbers, at = _spread(
            numbers, chosen[at], raw_values(values.indices.cast(pa.int64()), "i8")
        )
        return numbers, rows[at]

    def _in_all(self, lane: Lane) -> tuple[Ints, Positions]:
        holders = both(lane.rows, self._among)
        _, rows, values = lane.read(holders, positions_of(holders))
        numbers, at = self._found_in(values)
        return numbers, rows[at]

    def _candidates(self) -> list[tuple[Head, BitMap | None]]:
        """Return the lanes that may hold an indicator, each with any share of the word index."""
        index, indicators, fields = self._index, self._indicators, self._manifest.by_id
        directory = index.directory
        if index.slab.recipe != self._manifest.recipe:
            outdated = (head for head in directory.heads if not head.is_true_of(fields[head.field]))
            self._unread = {head.field: self._among for head in outdated}
        worded, keys = WordedLanes.of(index.records), indicators.keys
        numeric = directory.numbers if indicators.may_be_in_number else []
        widened = (head for head in numeric if head.prints_otherwise(fields[head.field]))
        self._unread |= {head.field: self._among for head in widened}
        shares: list[tuple[Head, BitMap | None]] = [(h, None) for h in worded.others + numeric]
        if keys is None:
            shares += [(head, None) for head in worded.heads]
        else:
            numbers = holders_of_any(index.records, keys)
            shares += [(head, share_of(head, numbers)) for head in worded.among(numbers)]
        skipped = {*self._unread, *(field.id for field in fields.values() if field.dropped)}
        return [
            (head, share)
            for head, share in shares
            if head.field not in skipped and head.place[-1:] != (POOLED_KEYS,)
        ]

    def _path(self, field: Field, place: Place) -> str:
        path = Path(field.name, steps_of(place) or (), "", pa.null())
        return quote_name(path, self._manifest.by_name)

    def _leave(self, head: Head, rows: BitMap) -> None:
        left = self._unread.get(head.field, NO_ROWS)
        self._unread[head.field] = either(left, both(rows, self._among))

    def in_rows(self) -> Iterator[_Hits]:
        fields, bucket = self._manifest.by_id, self._index.slab.bucket
        wanted = [(fields[id], rows) for id, rows in self._unread.items() if not fields[id].dropped]
        for field, rows in wanted:
            for batch in self._index.version.rows.take(ids_in(bucket, rows), [field]):
                self._check()
                positions = (batch.ids & (BUCKET_SIZE - 1)).astype(np.uint32)
                yield from self._in_column(field, batch.arrays[0], positions)

    def _in_column(self, field: Field, column: pa.Array, rows: Positions) -> Iterator[_Hits]:
        """All the paths are searched together, since each search has a fixed cost."""
        with_numbers = self._indicators.may_be_in_number
        leaves = [
            each
            for each in Splitter(None).add(column, rows).leaves()
            if is_text(each.values.type) or (with_numbers and is_number(each.values.type))
        ]
        if not leaves:
            return
        numbers, at = self._found_in(pa.concat_arrays([printed(e.values) for e in leaves]))
        rows = np.concatenate([each.rows for each in leaves])[at]
        edges = at.searchsorted(offsets_of([len(each.rows) for each in leaves])).tolist()
        for each, start, stop in zip(leaves, edges, edges[1:], strict=False):
            if start < stop:
                yield _Hits(self._path(field, each.place), numbers[start:stop], rows[start:stop])

    def _found_in(self, values: pa.Array) -> tuple[Ints, Ints]:
        """Return each indicator that a value has, and that value's place. The places rise."""
        coded = pc.dictionary_encode(values)
        found = self._indicators.found_in(printed(coded.dictionary))
        return _spread(*found, raw_values(coded.indices, "i4"))


def _spread(numbers: Ints, holders: Ints | Positions, codes: Ints) -> tuple[Ints, Ints]:
    """Turn pairs of an indicator and a code into pairs of it and each place with that code."""
    order = np.argsort(holders)
    places, picks = equal_pairs(codes, holders[order])
    return numbers[order][picks], places
