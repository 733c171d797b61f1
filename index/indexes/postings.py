"""Sorted terms, each with some rising numbers. The indexes of values, hashes and words are these.

They are stored in *pages*, each under a name that is above the terms of the page before. A term
with many numbers has a page to itself, which holds a Roaring bitmap.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyroaring import BitMap

from index.bitmap.posting import Positions, bitmap_of, positions_of
from index.filters.arrays import expanded
from index.format.ids import NO_ROWS
from index.format.lazy import lazy
from index.format.planes import (
    StoredTexts,
    alike_texts,
    from_planes,
    from_stored,
    to_planes,
    to_stored,
)
from index.format.records import Records, Span, decoded, span_under
from index.format.rows.fragment import MALFORMED
from index.values.buffers import raw_values, valid
from persist import CorruptionError
from persist.bulk import (
    Ints,
    KeyRange,
    binary_array,
    binary_buffers,
    pack,
    unpack,
    unpacked_size,
)

_PAGE_BYTES = 16 * 1024  # Before it is compressed.
_OWN_PAGE = 1024  # A term with this many numbers gets one.
_FEW_TERMS = 32  # More than these are matched a page at a time.

_T = TypeVar("_T")


class Listing(NamedTuple):
    """Sorted terms, where each one's numbers start, with their end, and the numbers."""

    terms: pa.Array
    starts: Ints
    numbers: Positions


def listed(terms: pa.Array, codes: Positions, numbers: Positions) -> Listing:
    """Group rising numbers by their codes, which are places among the sorted terms."""
    if len(terms) <= 1 << 16:  # NumPy sorts 16 bits by radix, in linear time.
        narrow = codes.astype(np.uint8 if len(terms) <= 1 << 8 else np.uint16)
        ordered = numbers.take(np.argsort(narrow, kind="stable"))
    else:
        packed = codes.astype(np.uint64) << np.uint64(32) | numbers
        packed.sort()
        ordered = packed.astype(np.uint32)
    starts = np.r_[0, np.bincount(codes, minlength=len(terms)).cumsum()]
    again = np.flatnonzero(ordered[1:] == ordered[:-1]) + 1
    again = again[starts.take(starts.searchsorted(again), mode="clip") != again]
    if len(again):  # A list may hold a value twice, and a text a word.
        return Listing(terms, starts - again.searchsorted(starts), np.delete(ordered, again))
    return Listing(terms, starts, ordered)


def write_pages(stem: bytes, listing: Listing) -> Iterator[tuple[bytes, bytes]]:
    terms, starts, numbers = listing
    offsets, data = binary_buffers(terms)
    counts = np.diff(starts)
    gaps = np.diff(numbers, prepend=np.uint32(0))
    gaps[starts[:-1]] = numbers[starts[:-1]]
    is_large = counts >= _OWN_PAGE
    filled = (np.where(is_large, 0, 3 * counts) + np.diff(offsets)).cumsum() // _PAGE_BYTES
    ends = np.flatnonzero(is_large[1:] | is_large[:-1] | (filled[1:] != filled[:-1])) + 1
    for first, stop in pairwise([0, *ends.tolist(), len(terms)]):
        name = b""
        if first:
            before, own = (bytes(data[offsets[at] : offsets[at + 1]]) for at in (first - 1, first))
            pairs = enumerate(zip(before, own, strict=False))
            name = own[: next((at for at, (a, b) in pairs if a != b), len(before)) + 1]
        span, body = slice(starts[first], starts[stop]), to_stored(terms[first:stop])
        if is_large[first]:
            bitmap = bitmap_of(numbers[span])
            bitmap.run_optimize()
            page = [body, [], [], pack(bitmap.serialize())]
        else:
            page = [body, to_planes(counts[first:stop] - 1), to_planes(gaps[span]), b""]
        yield stem + name, msgspec.msgpack.encode(page)


_decode = msgspec.msgpack.Decoder(
    tuple[StoredTexts, list[memoryview], list[memoryview], memoryview]
).decode


class _decoded(lazy[_T]):
    """A piece of a page that is decoded when it is due."""

    def __get__(self, instance: Any, owner: type | None = None) -> _T:
        try:
            return super().__get__(instance, owner)
        except MALFORMED as error:
            raise CorruptionError(f"a page of an index cannot be read: {error!r}") from error


class Page:
    """Most look-ups want one term of a page, and find it with no Arrow and next to no NumPy."""

    def __init__(self, data: memoryview) -> None:
        if 2 * len(data) < len(data.obj):  # type: ignore[arg-type]
            data = memoryview(bytes(data))  # It must not keep its neighbours in memory.
        self._texts, self._counts, self._gaps, bitmap = _decode(data)
        raw = unpack(bitmap) if len(bitmap) else b""
        self.bitmap = BitMap.deserialize(raw) if len(raw) else None  # type: ignore[arg-type]
        self._places = range(self._texts[0])
        unpacked = sum(map(unpacked_size, self._texts[2] + self._gaps))
        self.footprint = 2 * len(data) + len(raw) + 4 * unpacked + 24 * len(self._places) + 2000

    @_decoded
    def terms(self) -> pa.Array:
        return from_stored(self._texts)

    def holders(self, start: bytes, stop: bytes | None) -> BitMap:
        """Return the numbers of its terms in a range."""
        places, term = self._places, self._term_at
        first = bisect_left(places, start, key=term)
        if first == len(places) or (stop is not None and term(first) >= stop):
            return NO_ROWS
        if self.bitmap is not None:
            return self.bitmap
        if stop != start + b"\0":
            last = len(places) if stop is None else bisect_left(places, stop, first, key=term)
            return bitmap_of(self.numbers_of(np.arange(first, last))[1])
        (counts, gaps), at, count = self._planes, first, 1
        for number, plane in enumerate(counts):
            at += sum(plane[:first]) << 8 * number
            count += plane[first] << 8 * number
        own = bytearray(4 * count)
        for number, plane in enumerate(gaps):
            if len(plane) < at + count:
                raise CorruptionError("a page of an index has fewer numbers than it counts")
            own[number::4] = plane[at : at + count]
        return bitmap_of(np.add.accumulate(np.frombuffer(own, np.uint32), dtype=np.uint32))

    def numbers_of(self, places: Ints) -> tuple[Ints, Positions]:
        """Return the numbers of some of its terms, each with its term's place in `places`."""
        if self.bitmap is not None:
            numbers = positions_of(self.bitmap if len(places) else NO_ROWS)
            return np.zeros(len(numbers), np.int64), numbers
        starts, sums = self._sums
        firsts = starts[places]
        owners, at = expanded(firsts + 1, starts[places + 1] - firsts)
        return owners, sums[at] - sums[firsts][owners]

    @_decoded
    def _term_at(self) -> Callable[[int], bytes]:
        count, lengths, pieces = self._texts
        if len(pieces) > 1:
            matrix = alike_texts(pieces, count)
            return lambda place: matrix[place].tobytes()
        text, offsets = bytes(unpack(pieces[0])), np.zeros(count + 1, np.int64)
        at = offsets.data
        np.add.accumulate(from_planes(lengths, count), dtype=np.int64, out=offsets[1:])
        return lambda place: text[at[place] : at[place + 1]]

    @_decoded
    def _planes(self) -> tuple[list[bytes], list[bytes]]:
        return _unpacked(self._counts, len(self._places)), _unpacked(self._gaps[:4], 0)

    @_decoded
    def _sums(self) -> tuple[Ints, Positions]:
        """Where each term's numbers start, and the running sum of the gaps, modulo 2^32."""
        starts = np.arange(len(self._places) + 1)
        starts[1:] += from_planes(self._counts, len(self._places)).cumsum(dtype=np.int64)
        sums = np.zeros(starts[-1] + 1, np.uint32)
        np.cumsum(from_planes(self._gaps, int(starts[-1])), dtype=np.uint32, out=sums[1:])
        return starts, sums


def _unpacked(planes: list[memoryview], count: int) -> list[bytes]:
    found = [bytes(unpack(plane)) for plane in planes]
    if found and min(map(len, found)) < count:
        raise ValueError("a plane is too short")
    return found


def _decode_page(data: memoryview) -> tuple[Page, int]:
    return (page := Page(data)), page.footprint


def is_single(span: KeyRange) -> bool:
    return span[1] == span[0] + b"\0"


class Postings:
    """The stored pages under a stem."""

    def __init__(self, records: Records, stem: bytes) -> None:
        self._records, self._stem = records, stem

    def count_blocks(self, ranges: Sequence[KeyRange]) -> int:
        return self._records.count_blocks(self._spans(ranges))

    def holders(self, ranges: Sequence[KeyRange]) -> BitMap:
        """Return the numbers of all the terms in some rising ranges."""
        records, stem, found = self._records, self._stem, list[BitMap]()
        if len(ranges) > _FEW_TERMS or not all(map(is_single, ranges)):
            for page in records.pages(stem, self._spans(ranges), _decode_page):
                found += filter(None, [page.holders(*each) for each in ranges])
        else:
            if len(ranges) > 1:
                records.expect([stem + term for term, _ in ranges])
            for term, stop in ranges:
                if (own := records.page(stem, stem + term, _decode_page)) is not None:
                    found.append(own.holders(term, stop))
        return found[0] if len(found) == 1 else NO_ROWS.union(*found)

    def holders_of(self, terms: pa.Array) -> BitMap:
        """Return the numbers of any of some sorted terms."""
        if len(terms) <= _FEW_TERMS:
            return self.holders([(term, term + b"\0") for term in terms.to_pylist()])
        found = [
            page.bitmap or bitmap_of(page.numbers_of(own)[1]) for page, own, _ in self._hits(terms)
        ]
        return NO_ROWS.union(*found)

    def pairs(self, terms: pa.Array) -> tuple[Ints, Positions]:
        """Return every number of some sorted terms, each with the place of its term among them."""
        places, numbers = [np.empty(0, np.int64)], [np.empty(0, np.uint32)]
        for page, own, theirs in self._hits(terms):
            owners, found = page.numbers_of(own)
            places.append(theirs[owners])
            numbers.append(found)
        return np.concatenate(places), np.concatenate(numbers)

    def pages(self, keep: bool = True) -> Iterator[Page]:
        return self._records.pages(self._stem, [span_under(self._stem)], _decode_page, keep)

    def terms(self) -> pa.Array:
        """Return all the terms, which is much less work than decoding their numbers too."""
        found = self._records.find([span_under(self._stem)])
        pages = [decoded(data, _decode_page)[0].terms for _, data in found]
        return pa.concat_arrays([binary_array([]), *pages])

    def _hits(self, terms: pa.Array) -> Iterator[tuple[Page, Ints, Ints]]:
        """Yield each page that has some of the terms, with their places in it and among them."""
        wanted = terms.to_pylist()
        edges: Sequence[int] = range(len(wanted) + 1)
        if len(wanted) > _FEW_TERMS:  # Those of one block make one range.
            starts = [name[len(self._stem) :] for name in self._records.block_starts(self._stem)]
            edges = sorted({len(wanted), *(bisect_left(wanted, start) for start in starts)})
        ranges = [(wanted[first], wanted[stop - 1] + b"\0") for first, stop in pairwise(edges)]
        for page in self._records.pages(self._stem, self._spans(ranges), _decode_page):
            low, high = page.terms[0].as_py(), page.terms[-1].as_py()
            near = slice(bisect_left(wanted, low), bisect_right(wanted, high))
            at = pc.index_in(page.terms, value_set=terms[near])
            if at.null_count < len(at):
                own = np.flatnonzero(valid(at))
                yield page, own, raw_values(at, "i4")[own].astype(np.int64) + near.start

    def _spans(self, ranges: Sequence[KeyRange]) -> list[Span]:
        stem = self._stem
        return [(stem + a, span_under(stem)[1] if b is None else stem + b) for a, b in ranges]
