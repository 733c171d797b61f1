"""A lane: all of a slab's leaves of one place and one type, as small integer codes."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import partial
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyroaring import BitMap

from index.bitmap.posting import Positions, bitmap_of, positions_of
from index.columns import chunks as stored
from index.columns.chunks import Chunk, Picked
from index.columns.directory import CHUNK, DICTIONARY, PRESENCE, Head
from index.columns.leaves import Leaves
from index.filters import Condition
from index.format.ids import CHUNK_BITS, CHUNK_ROWS, NO_ROWS, both, either, from_masks
from index.format.lazy import lazy
from index.format.records import Records
from index.values import decode_keys, has_ordinals, is_text
from index.values.buffers import Mask
from index.values.domain import domain_of
from persist.bulk import span_of

_MOST_EDGES = 8  # Up to here, one pass for each edge beats a look-up for each value.
_SPARSE = 24  # With under one row wanted in this many, picking them beats testing them all.


class Lane:
    def __init__(self, records: Records, head: Head) -> None:
        self.records, self.head, self.type = records, head, head.type

    @lazy
    def rows(self) -> BitMap:
        head = self.head
        if head.rows == head.stop - head.first:
            return BitMap(range(head.first, head.stop))
        return self.records.get_all([head.name_of(PRESENCE)], stored.decode_presence)[0]

    @lazy
    def keys(self) -> pa.Array:
        """The sorted keys for which its codes stand, if its values have no ordinals."""
        return self.records.get_all([self.head.name_of(DICTIONARY)], stored.decode_dictionary)[0]

    @lazy
    def dictionary(self) -> pa.Array:
        if is_text(self.type):
            return self.keys.view(pa.large_string())
        return decode_keys(self.keys, self.type) if domain_of(self.type).width else self.keys

    def chunks_with(self, among: BitMap) -> list[int]:
        """Return the numbers of the chunks that may have some rows."""
        stops = [self.head.first, *(zone[0] for zone in self.head.zones)]
        return [n for n, span in enumerate(pairwise(stops)) if among.range_cardinality(*span)]

    def names(self, numbers: Iterable[int]) -> list[bytes]:
        """Return the names of the records that it takes to read some chunks."""
        head = self.head
        names = [head.name_of(CHUNK) + bytes([number]) for number in numbers]
        names += [head.name_of(DICTIONARY)] if names and not has_ordinals(self.type) else []
        return [*names, head.name_of(PRESENCE)] if head.rows < head.stop - head.first else names

    def expect(self, numbers: Iterable[int] | None = None) -> None:
        """Where requests are slow, fetch together all that reading some chunks, or all, needs."""
        if self.records.is_remote:
            self.records.expect(
                self.names(range(len(self.head.zones)) if numbers is None else numbers)
            )

    def load(self, numbers: list[int]) -> list[Chunk]:
        self.expect(numbers)
        by_name = {self.head.name_of(CHUNK) + bytes([number]): number for number in numbers}
        return self.records.get_each(
            list(by_name), lambda name: partial(self._decode, by_name[name])
        )

    def _decode(self, number: int, data: memoryview) -> tuple[Chunk, int]:
        head = self.head
        span = range(head.zones[number - 1][0] if number else head.first, head.zones[number][0])
        holders = span if head.rows == head.stop - head.first else self.rows & BitMap(span)
        return stored.decode_chunk(data, holders, len(head.zones) > 1)

    def pick(self, among: BitMap, positions: Positions) -> tuple[Positions, list[Picked]]:
        """Return the row of each value that some rows have, and the values' codes by chunk."""
        if self.rows.intersection_cardinality(among) < len(positions):
            positions = positions_of(self.rows & among)
        stops = np.array([0, *(zone[0] for zone in self.head.zones)], np.uint32)
        cuts = pairwise(positions.searchsorted(stops).tolist())
        wanted = {number: positions[a:b] for number, (a, b) in enumerate(cuts) if a < b}
        chunks = self.load(list(wanted))
        picks = list(map(Chunk.pick, chunks, wanted.values()))
        if picks and self.head.count > self.head.rows:
            positions = np.concatenate([rows for rows, _ in picks])
        return positions, [(chunk, codes) for chunk, (_, codes) in zip(chunks, picks, strict=True)]

    def read(self, among: BitMap, positions: Positions) -> Leaves:
        """Return the leaves of some rows, given in two forms. Text comes as a dictionary array."""
        rows, picked = self.pick(among, positions)
        if not picked:  # If its values are not stored, only its type counts.
            return Leaves(self.head.place, rows, pa.nulls(len(rows), self.type))
        alike = groupby(picked, lambda pair: (pair[0].form, pair[0].decimals))
        arrays = [stored.values_of(list(own), self.type) for _, own in alike]
        values = arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)
        if has_ordinals(self.type):
            return Leaves(self.head.place, rows, values)
        if domain_of(self.type).width:
            return Leaves(self.head.place, rows, self.dictionary.take(values))
        coded = pa.DictionaryArray.from_arrays(values, self.dictionary, ordered=True, safe=False)
        return Leaves(self.head.place, rows, coded)

    def scan(self, condition: Condition, among: BitMap) -> BitMap:
        """Return those of some rows that have a value which passes a condition."""
        numbers = self.chunks_with(among)
        passing = condition.passing(self.type)
        if has_ordinals(self.type):
            edges = None if passing is None else stored.edges_of(passing, self.type)
            tests = [
                _on_numbers(condition, chunk, self.type, edges) for chunk in self.load(numbers)
            ]
            return self._rows_passing(numbers, tests, among)
        self.expect(numbers)
        if passing is not None and not passing.domain.width and len(passing.edges) <= _MOST_EDGES:
            flips = [span_of(self.keys, edge, None).start for edge in passing.edges]
            return self._rows_passing(numbers, [flips] * len(numbers), among)
        if numbers and len(among) * _SPARSE >= self.head.distinct:
            return self.rows_with(condition.test(self.dictionary), among)
        _, rows, values = self.read(among, positions_of(among))  # They have few of the values.
        values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
        return bitmap_of(rows[condition.test(values)]) if len(rows) else NO_ROWS

    def rows_with(self, chosen: Mask, among: BitMap) -> BitMap:
        """Return those of some rows that have one of the chosen values of the dictionary."""
        # The keys are sorted, so those that are chosen often lie in a few stretches.
        flips = np.flatnonzero(np.diff(chosen, prepend=False))
        numbers = self.chunks_with(among) if len(flips) else []
        test = flips.tolist() if len(flips) <= _MOST_EDGES else chosen
        return self._rows_passing(numbers, [test] * len(numbers), among)

    def _rows_passing(self, numbers: list[int], tests: list[Any], among: BitMap) -> BitMap:
        pairs = [(n, test) for n, test in zip(numbers, tests, strict=True) if not _is_empty(test)]
        if not pairs:
            return NO_ROWS
        chunks = list(zip(self.load([n for n, _ in pairs]), (t for _, t in pairs), strict=True))
        among = both(among, self.rows)
        if len(among) * _SPARSE < sum([len(chunk.rows) for chunk, _ in chunks]):
            positions, found = positions_of(among), []
            for chunk, test in chunks:
                edges = np.array([chunk.rows[0], chunk.rows[-1] + 1], np.uint32)
                rows, codes = chunk.pick(positions[slice(*positions.searchsorted(edges))])
                found.append(rows.compress(_passing(codes, test)))
            return bitmap_of(np.concatenate(found))
        masks, found = [], []
        for chunk, test in chunks:
            mask, span = _passing(chunk.codes, test), chunk.rows
            if isinstance(span, range) and span.start >> CHUNK_BITS == span[-1] >> CHUNK_BITS:
                masks.append((span.start >> CHUNK_BITS, _padded(mask, span.start % CHUNK_ROWS)))
            else:
                found.append(chunk.positions().compress(mask))
        listed = bitmap_of(np.concatenate(found)) if found else NO_ROWS
        return both(either(from_masks(masks), listed), among)


def _padded(mask: Mask, start: int) -> Mask:
    if len(mask) == CHUNK_ROWS:
        return mask
    whole = np.zeros(CHUNK_ROWS, np.bool_)
    whole[start : start + len(mask)] = mask
    return whole


def _is_empty(test: Any) -> bool:
    return isinstance(test, list) and test[::2] == test[1::2]


def _on_numbers(condition: Condition, chunk: Chunk, kind: pa.DataType, edges: Any) -> Any:
    """Return the codes of a chunk at which a condition's truth flips, or else a test of codes."""
    if edges is not None and chunk.form != stored.BITS:
        return chunk.code_edges(edges, kind)

    def test(codes: NDArray[Any]) -> Mask:
        if edges is not None:
            return condition.test(stored.values_of([(chunk, codes)], kind))
        distinct, places = np.unique(codes, return_inverse=True)
        return condition.test(stored.values_of([(chunk, distinct)], kind))[places]

    return test


def _passing(codes: NDArray[Any], test: Any) -> Mask:
    """Put a test to codes: edges at which its truth flips, a mask by code, or a function."""
    if not isinstance(test, list):
        mask: Mask = test(codes) if callable(test) else test.take(codes, mode="clip")
        return mask
    inside = bisect_right(test, 0) % 2 == 1
    edges = test[bisect_right(test, 0) : bisect_left(test, 1 << 8 * codes.itemsize)]
    if len(edges) > _MOST_EDGES:
        flips = np.array(edges, codes.dtype).searchsorted(codes, "right")
        return np.asarray((flips + inside) & 1, np.bool_)
    if not edges:
        return np.full(len(codes), inside)
    passing: Mask = codes < edges[0] if inside else codes >= edges[0]
    for edge in edges[1:]:
        passing ^= codes >= edge
    return passing
