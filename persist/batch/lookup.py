"""Looking up keys in a stream whose values fold: only the blocks that may hold them are read."""

import hashlib
import heapq
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import Self

from persist.batch.columns import Columns
from persist.batch.fetch import Fetcher, Wanted
from persist.batch.format import Block
from persist.batch.reader import KeyRange, Reader, Run
from persist.codecs import Codec
from persist.state.meta import Part

_Row = tuple[bytes, int, memoryview]  # Key, place in write order, value.
Found = tuple[bytes, list[memoryview]]
"""A key with its values, oldest first, for the caller to fold."""

_READ_AHEAD_BLOCKS = 64
_MOST_STAMPS = 4096


class Lookup(Reader):
    """A reader for a stream in which write order alone decides how a key's values fold.

    It reads neither times nor diffs. Lists of key ranges must be sorted and must not overlap.
    """

    def __init__(self, fetcher: Fetcher, parts: Iterable[Part], codec: Codec) -> None:
        super().__init__(fetcher, parts, codec)
        self._stamps: dict[KeyRange, bytes] = {}

    def through(self, fetcher: Fetcher) -> Self:
        """Return a reader of the same parts that uses another version's `fetcher`.

        The two share what has been worked out about the parts.
        """
        other = copy(self)
        other.fetcher = fetcher
        return other

    def identity(self, start: bytes, stop: bytes | None) -> bytes:
        """Return a digest of the parts that overlap a range, for use in cache keys.

        A commit that leaves those parts alone does not change it, so what was cached stays usable.
        """
        stamp = self._stamps.get((start, stop))
        if stamp is None:
            keys = [run.parts[at].key for run in self._runs for at in run.span(start, stop)]
            stamp = hashlib.blake2b("".join(keys).encode(), digest_size=16).digest()
            if len(self._stamps) < _MOST_STAMPS:
                self._stamps[start, stop] = stamp
        return stamp

    def values(self, start: bytes, stop: bytes | None, reverse: bool = False) -> Iterator[Found]:
        """Yield each key in `[start, stop)`. A block is read when it is reached, and is cached."""
        found: list[_Row] = []
        lazy: list[Iterable[_Row]] = []
        fetcher = self.fetcher
        for run in self._runs:
            parts = run.span(start, stop)
            if len(parts) == 1:
                part = run.parts[parts.start]
                blocks = fetcher.index(part).span(start, stop)
                if len(blocks) == 1:
                    block = fetcher.block(part, blocks.start)
                    place = _place(run.first + parts.start, blocks.start)
                    for row in block.span(start, stop):
                        found.append((block.key(row), place + row, block.val(row)))
                    continue
            if parts:
                lazy.append(self._rows(run, start, stop, reverse))
        if found:
            found.sort(reverse=reverse)
            lazy.append(found)
        return _grouped(lazy[0] if len(lazy) == 1 else heapq.merge(*lazy, reverse=reverse), reverse)

    def find(self, ranges: Sequence[tuple[bytes, bytes]], keep: bool = True) -> Iterator[Found]:
        """Yield each key in the ranges, with all their blocks requested at once.

        Pass `keep=False` to leave the blocks out of the cache, if you cache your own result.
        """
        wanted = self._blocks_of(ranges)
        if self._size_of(wanted) > self.fetcher.limits.window_bytes:
            for start, stop in ranges:
                yield from self.values(start, stop)
            return
        stops = [stop for _, stop in ranges]

        def rows(place: int, blocks: Iterator[Block]) -> Iterator[_Row]:
            for block in blocks:
                at, last = bisect_right(stops, block.key(0)), block.key(block.rows - 1)
                while at < len(ranges) and ranges[at][0] <= last:
                    for row in block.span(*ranges[at]) if block.rows > 1 else (0,):
                        yield block.key(row), (place := place + 1), block.val(row)
                    at += 1

        fetched = self.fetcher.blocks(wanted, keep)
        each = [rows(_place(order, 0), blocks) for order, blocks in enumerate(fetched)]
        yield from _grouped(each[0] if len(each) == 1 else heapq.merge(*each), False)

    def around(self, ranges: Sequence[KeyRange], keep: bool = True) -> Iterator[Columns]:
        """Yield the rows of every block that may hold a key in the ranges, without merging them.

        The blocks are cached only if they all fit in `window_bytes`, so that a long scan does not
        push everything else out of the cache.
        """
        wanted = self._blocks_of(ranges)
        keep = keep and self._size_of(wanted) <= self.fetcher.limits.window_bytes
        for window in self._windows(wanted):
            for (part, _), blocks in zip(window, self.fetcher.blocks(window, keep), strict=True):
                group: list[Block] = []
                size = 0
                for block in blocks:
                    group.append(block)
                    if (size := size + block.footprint) >= self.fetcher.limits.group_bytes:
                        yield Block.join(part, group)
                        group, size = [], 0
                if group:
                    yield Block.join(part, group)

    def prefetch(self, ranges: Sequence[KeyRange]) -> None:
        """Where requests are slow, bring the ranges into the cache in two round trips."""
        if self.fetcher.remote:
            for window in self._windows(self._blocks_of(ranges)):
                self.fetcher.load_blocks(window)

    def load_indexes(self, start: bytes, stop: bytes | None) -> None:
        """Bring into the cache the indexes of a range's parts, so that a read is one round trip."""
        parts = (run.parts[at] for run in self._runs for at in run.span(start, stop))
        self.fetcher.load_indexes(parts)

    def extent(self, ranges: Sequence[KeyRange]) -> tuple[int, int]:
        """Return how many stored bytes and about how many rows the ranges' blocks hold."""
        wanted = self._blocks_of(ranges)
        index = self.fetcher.index
        rows = sum(part.rows * len(own) // len(index(part).checksums) for part, own in wanted)
        return self._size_of(wanted), rows

    def share_of(self, ranges: Sequence[KeyRange]) -> int:
        """Estimate the stored bytes of the ranges' rows. This reads the blocks at their edges."""
        size = 0.0
        for span in ranges:
            for part, numbers in self._blocks_of([span]):
                size += self._size_of([(part, numbers[1:-1])])
                for number in {*numbers[:1], *numbers[-1:]}:
                    block = self.fetcher.block(part, number)
                    own = sum(
                        len(block.key(row)) + len(block.val(row)) for row in block.span(*span)
                    )
                    every = sum(
                        len(block.key(row)) + len(block.val(row)) for row in range(block.rows)
                    )
                    size += self._size_of([(part, [number])]) * own / every
        return round(size)

    def _size_of(self, wanted: Sequence[Wanted]) -> int:
        size = 0
        for part, numbers in wanted:
            offsets = self.fetcher.index(part).offsets
            size += sum([offsets[number + 1] - offsets[number] for number in numbers])
        return size

    def _windows(self, wanted: Sequence[Wanted]) -> Iterator[list[Wanted]]:
        window: list[Wanted] = []
        size = 0
        for each in wanted:
            own = self._size_of([each])
            if window and size + own > self.fetcher.limits.window_bytes:
                yield window
                window, size = [], 0
            window.append(each)
            size += own
        if window:
            yield window

    def _rows(self, run: Run, start: bytes, stop: bytes | None, reverse: bool) -> Iterator[_Row]:
        step = -1 if reverse else 1
        for at in run.span(start, stop)[::step]:
            part = run.parts[at]
            span = self.fetcher.index(part).span(start, stop)
            numbers, loaded = span[::step], 2
            for done, number in enumerate(numbers):
                if done == loaded and self.fetcher.remote:
                    # A scan that has come this far will likely go as far again.
                    loaded += min(done, _READ_AHEAD_BLOCKS)
                    self.fetcher.load_blocks([(part, numbers[done:loaded][::step])])
                block = self.fetcher.block(part, number)
                inner = span.start < number < span.stop - 1
                rows = range(block.rows) if inner else block.span(start, stop)
                place = _place(run.first + at, number)
                for row in reversed(rows) if reverse else rows:
                    yield block.key(row), place + row, block.val(row)


def _place(part: int, block: int) -> int:
    return (part << 32 | block) << 16  # A block has fewer than 2**16 rows.


def _grouped(rows: Iterable[_Row], reverse: bool) -> Iterator[Found]:
    # This loop groups by key. Most groups are one row, where `groupby` takes twice as long.
    last = b""
    values: list[memoryview] = []
    for key, _, value in rows:
        if values and key == last:
            values.insert(0 if reverse else len(values), value)
            continue
        if values:
            yield last, values
        last, values = key, [value]
    if values:
        yield last, values
