"""Lanes: copies of single columns, for filters and summaries that would be slow on whole rows.

A build writes whole chunks, so it must start at the first id of one. Its text shares a dictionary,
which is stored under the first and the last of its chunks. Any later build that replaces that
dictionary thus replaces every chunk that uses it too.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyroaring import BitMap

from index.bitmap.posting import bitmap_of, positions_of
from index.filters import Among, IsNull, OnePath, leaf_matches
from index.format import ranges
from index.format.ids import CHUNK_BITS, CHUNK_ROWS, CHUNKS_PER_BUCKET, chunks_of, from_masks
from index.format.manifest import Index, Variant
from index.format.streams import sorted_pairs
from index.format.version import TableVersion
from index.indexes import lane_chunks as stored
from index.indexes.interface import IndexKind, Meter, PathValues, Probe, Verdict
from index.indexes.lane_chunks import Chunk
from index.values import convert, has_ordinals
from index.values.buffers import from_numpy, whole
from index.values.domain import domain_of
from persist import CorruptionError
from persist.bulk import Columns, KeyRange, Mask, binary_array, span_of, successor

_CHUNK, _DICTIONARY = b"c", b"d"
_MOST_EDGES = 8  # Up to here, one pass for each edge beats a look-up for each value.
_MOST_OF_CACHE = 0.85  # The share of it that one query may fill with lanes.
_SPARSE = 24  # With under one row wanted in this many, picking them beats testing them all.


def _stem(index: Index, bucket: int) -> bytes:
    return bucket.to_bytes(4) + index.id


def _slot(first: int, last: int) -> int:
    return first * CHUNKS_PER_BUCKET + last


def keys_for_chunks(index: Index, bucket: int, chunks: Sequence[int], text: bool) -> list[bytes]:
    """Return every key that may hold values of some chunks, and no values of any others."""
    stem, inner = _stem(index, bucket), set(chunks)
    pairs = ((a, b) for a in chunks for b in chunks if a <= b and inner >= set(range(a, b)))
    dictionaries = [stem + _DICTIONARY + bytes([_slot(*pair)]) for pair in pairs] if text else []
    return [stem + _CHUNK + bytes([number]) for number in chunks] + dictionaries


def load_part_indexes(version: TableVersion, index: Index, bucket: int) -> None:
    stem = _stem(index, bucket)
    version.lanes.load_indexes(stem, successor(stem))


class Lane:
    """One bucket of a lane."""

    def __init__(self, version: TableVersion, index: Index, bucket: int, meter: Meter) -> None:
        self._reader, self._cache, self._meter = version.lanes, version.handle.cache, meter
        self._stem = stem = _stem(index, bucket)
        self._name = self._reader.stamp(stem, successor(stem)) + stem
        self._type = version.manifest.path_of(index).type
        self._held: dict[bytes, Any] = {}

    def load(self, numbers: Sequence[int]) -> list[Chunk | None]:
        """Return some rising chunks. None stands for one that has no values."""
        chunks: list[Chunk | None] = self._records([_CHUNK + bytes([n]) for n in numbers])
        slots = {each.detail for each in chunks if each and each.form == stored.DICTIONARY}
        self._records([_DICTIONARY + bytes([slot]) for slot in sorted(slots)])
        return chunks

    def dictionary(self, chunk: Chunk) -> pa.Array:
        """Return the sorted keys that a loaded chunk's codes stand for."""
        keys = self._held[_DICTIONARY + bytes([chunk.detail])]
        if keys is False:
            raise CorruptionError("a lane lacks one of its dictionaries")
        return keys

    def read(self, chunks: Sequence[Chunk | None], offsets: Sequence[NDArray[Any] | slice]) -> Any:
        """Return the values at some offsets in each of some chunks, which must read alike.

        Text comes as a dictionary array whose dictionary is sorted.
        """
        counts = [own.stop - own.start if isinstance(own, slice) else len(own) for own in offsets]
        if (first := next(filter(None, chunks), None)) is None:
            return pa.nulls(sum(counts), self._type)
        numbers, mask, stop = first.room_for(sum(counts)), None, 0
        bias = first.bias()
        for chunk, own, count in zip(chunks, offsets, counts, strict=True):
            start, stop = stop, stop + count
            present: Mask | bool = False
            if chunk is None:
                numbers[start:stop] = 0
            else:
                chunk.expand(_picked(chunk.codes, own), bias, numbers[start:stop])
                if chunk.present is None or (present := _picked(chunk.present, own)).all():
                    continue
            mask = np.ones(len(numbers), np.bool_) if mask is None else mask
            mask[start:stop] = present
        if first.form != stored.DICTIONARY:
            values = first.values(numbers, mask)
            return values if values.type == self._type else convert(values, self._type)
        places = from_numpy(numbers, pa.int32(), mask)
        keys = self.dictionary(first)
        keys = keys.view(pa.large_string()) if pa.types.is_string(self._type) else keys
        return pa.DictionaryArray.from_arrays(places, keys, ordered=True, safe=False)

    def _records(self, names: list[bytes]) -> list[Any]:
        """Return chunks or dictionaries. One that is not stored is None, and is held as False."""
        held, missing = self._held, []
        for name in names:
            if name not in held:
                if (cached := self._cache.get(self._name + name)) is None:
                    missing.append(name)
                else:
                    held[name], size = cached
                    self._meter.lane_bytes += size
        if missing:
            keys = [self._stem + name for name in missing]
            found = dict(self._reader.find([(key, key + b"\0") for key in keys], keep=False))
            for name, key in zip(missing, keys, strict=True):
                record: Any = False
                size = 0
                if (data := found[key][-1] if key in found else None) and name[:1] == _CHUNK:
                    size = (record := stored.decode_chunk(data)).footprint
                elif data:
                    size = (record := stored.decode_dictionary(data)).nbytes
                held[name] = record
                self._meter.lane_bytes += size
                # A query that cached more would evict its own first chunks, and the next like it
                # would find none.
                if self._meter.lane_bytes <= _MOST_OF_CACHE * self._cache.capacity:
                    self._cache.put(self._name + name, (record, size), size)
        return [None if held[name] is False else held[name] for name in names]


def offsets_by_chunk(bitmap: BitMap, numbers: Sequence[int]) -> list[NDArray[Any] | slice]:
    """Return the offsets of a bitmap's members within each of the chunks in which it has any."""
    low, high = bitmap.min(), bitmap.max() + 1
    bases = [number << CHUNK_BITS for number in numbers]
    if high - low == len(bitmap):
        return [slice(max(low - base, 0), min(high - base, CHUNK_ROWS)) for base in bases]
    positions = positions_of(bitmap)
    cuts = [*positions.searchsorted(np.array(bases, np.uint32)).tolist(), len(positions)]
    offsets = np.bitwise_and(positions, CHUNK_ROWS - 1, dtype=np.intp)
    return [offsets[start:stop] for start, stop in pairwise(cuts)]


def _picked(array: NDArray[Any], offsets: NDArray[Any] | slice) -> NDArray[Any]:
    return array[offsets] if isinstance(offsets, slice) else array.take(offsets)


class _Lanes(IndexKind):
    role = "lanes"

    def build(self, index: Index, variant: Variant, rows: PathValues) -> Columns | None:
        values, positions = rows.present
        if not len(positions):
            return None
        numbers = [n % CHUNKS_PER_BUCKET for n in ranges.groups(rows.spans, CHUNK_BITS)]
        assert numbers == list(range(numbers[0], numbers[-1] + 1))
        stem, slot, text = _stem(index, rows.bucket), _slot(numbers[0], numbers[-1]), None
        is_text = not has_ordinals(rows.type)
        records = dict.fromkeys(keys_for_chunks(index, rows.bucket, numbers, False), b"")
        if is_text and rows.replaces:
            records |= dict.fromkeys(keys_for_chunks(index, rows.bucket, numbers, True), b"")
        if is_text:
            keys, text = rows.coded
            records[stem + _DICTIONARY + bytes([slot])] = stored.encode_dictionary(keys)
        cuts = positions.searchsorted(
            [n << CHUNK_BITS for n in (*numbers, numbers[-1] + 1)]
        ).tolist()
        for number, start, stop in zip(numbers, cuts, cuts[1:], strict=False):
            if start < stop:
                offsets = positions[start:stop] & (CHUNK_ROWS - 1)
                records[stem + _CHUNK + bytes([number])] = (
                    stored.encode_numbers(whole(values[start:stop]), offsets, variant.code)
                    if text is None
                    else stored.encode_places(text[start:stop], offsets, variant.code, slot)
                )
        return sorted_pairs(records)

    def serves(self, leaf: OnePath) -> bool:
        return True

    def lookup(self, index: Index, leaf: OnePath, probe: Probe) -> Verdict | None:
        numbers, meter = chunks_of(probe.among), probe.meter
        if meter.budgeted and not has_ordinals(leaf.path.type):
            return None  # A dictionary may be many times the size of a bitmap.
        paid = meter.memo.setdefault(("chunks", index.id, probe.bucket), set())
        if not meter.afford(len(set(numbers) - paid)):
            return None
        paid.update(numbers)
        lane = Lane(probe.version, index, probe.bucket, meter)
        chunks, test = lane.load(numbers), _Test(lane, leaf, meter)
        if len(probe.among) * _SPARSE < len(numbers) * CHUNK_ROWS:
            positions = positions_of(probe.among)
            masks = map(test.of, chunks, offsets_by_chunk(probe.among, numbers))
            return Verdict(bitmap_of(positions[np.concatenate(list(masks))]), BitMap())
        every = slice(0, CHUNK_ROWS)
        found = from_masks(zip(numbers, (test.of(c, every) for c in chunks), strict=True))
        found &= probe.among
        return Verdict(found, BitMap())

    def key_ranges(self, index: Index, buckets: list[int]) -> Iterator[KeyRange]:
        return ((_stem(index, bucket), successor(_stem(index, bucket))) for bucket in buckets)

    def removal(self, stored: pa.Array) -> pa.Array:
        return binary_array([b""] * len(stored))


class _Test:
    """Decides one condition on codes, without turning them into values where it can."""

    def __init__(self, lane: Lane, leaf: OnePath, meter: Meter) -> None:
        self._lane, self._leaf, self._memo = lane, leaf, meter.memo
        self._decided: dict[int, list[int] | Mask] = {}  # By the slot of a dictionary.

    def of(self, chunk: Chunk | None, offsets: NDArray[Any] | slice) -> Mask:
        leaf = self._leaf
        if chunk is None or chunk.form == stored.BITS or isinstance(leaf, IsNull):
            values = self._lane.read([chunk], [offsets])
            return leaf_matches(leaf, values.indices if hasattr(values, "indices") else values)
        codes = _picked(chunk.codes, offsets)
        decided = (
            self._on_dictionary(chunk) if chunk.form == stored.DICTIONARY else self._edges(chunk)
        )
        if isinstance(decided, list):
            mask = _between(codes, decided)
        else:
            mask = decided.take(codes, mode="clip")
        return mask if chunk.present is None else mask & _picked(chunk.present, offsets)

    def _edges(self, chunk: Chunk) -> list[int]:
        """Return the codes at which the condition's truth flips."""
        assert isinstance(self._leaf, Among)
        name = "lane edges", id(self._leaf), chunk.form, chunk.detail, id(chunk.type)
        if (known := self._memo.get(name)) is None:
            edges = self._leaf.values.ordinal_edges(chunk.type)
            if chunk.form == stored.DIGITS:
                edges = [_first_digits(chunk.type, chunk.detail, edge) for edge in edges]
            known = self._memo[name] = edges, chunk.type  # Kept, so that its `id` is not reused.
        return [-((chunk.base - edge) // chunk.step) for edge in known[0]]

    def _on_dictionary(self, chunk: Chunk) -> list[int] | Mask:
        if chunk.detail not in self._decided:
            leaf, keys = self._leaf, self._lane.dictionary(chunk)
            decided: list[int] | Mask
            if isinstance(leaf, Among) and len(leaf.values.edges) <= _MOST_EDGES:
                decided = [span_of(keys, edge, None).start for edge in leaf.values.edges]
            else:
                # Neighbouring buckets of a column with few values often have equal dictionaries.
                last, decided = self._memo.get(("lane matches", id(leaf)), (None, []))
                if last is None or not keys.equals(last):
                    text = pa.types.is_string(chunk.type)
                    mask = leaf_matches(leaf, keys.view(pa.large_string()) if text else keys)
                    # The keys are sorted, so those that match often lie in a few stretches.
                    flips = np.flatnonzero(np.diff(mask, prepend=False))
                    decided = flips.tolist() if len(flips) <= _MOST_EDGES else mask
                    self._memo["lane matches", id(leaf)] = keys, decided
            self._decided[chunk.detail] = decided
        return self._decided[chunk.detail]


def _between(codes: NDArray[Any], edges: list[int]) -> Mask:
    """Say which codes have an odd number of edges at or below them. Compares in their own type."""
    top = 1 << 8 * codes.itemsize
    inside = bisect_left(edges, 1) % 2 == 1
    edges = edges[bisect_left(edges, 1) : bisect_left(edges, top)]
    if len(edges) > _MOST_EDGES:
        flips = np.array(edges, codes.dtype).searchsorted(codes, "right")
        return ((flips + inside) & 1).astype(np.bool_)
    if not edges:
        return np.full(len(codes), inside)
    mask: Mask = codes < edges[0] if inside else codes >= edges[0]
    for edge in edges[1:]:
        mask ^= codes >= edge
    return mask


@lru_cache(maxsize=256)
def _first_digits(kind: pa.DataType, decimals: int, ordinal: int) -> int:
    """Return the least stored digits whose float has at least this ordinal."""
    domain = domain_of(kind)

    def ordinal_of(digits: int) -> int:
        return domain.nearest_float(digits / 10.0**decimals) + domain.bias

    possible = range(-(2**52), 2**52)
    return possible.start + bisect_left(possible, ordinal, key=ordinal_of) + stored.SIGN


LANES = _Lanes()
