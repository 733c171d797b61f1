"""Reading the indexes and blocks of parts through the cache, with parallel ranged GETs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from persist.batch.cache import Cache
from persist.batch.format import Block, BlockIndex, damaged
from persist.batch.traffic import TRAFFIC, Traffic
from persist.blob.backend import Backend, Span
from persist.errors import PersistError
from persist.limits import Limits
from persist.state.meta import Part

_HELD_BYTES = 128 * 1024 * 1024

Wanted = tuple[Part, Sequence[int]]
"""A part, and the rising numbers of some of its blocks."""


class _Range(NamedTuple):
    part: Part
    start: int
    stop: int
    whole: bytes | None  # All of the part's bytes, if they are in memory.


class Fetcher:
    """Reads the parts of one version. `missing` says why an object is not there."""

    def __init__(
        self, blob: Backend, cache: Cache, missing: Callable[[str], PersistError], limits: Limits
    ) -> None:
        self._blob, self._cache, self._missing, self.limits = blob, cache, missing, limits
        self.remote = blob.concurrency > 1

    def index(self, part: Part) -> BlockIndex:
        index: BlockIndex | None = self._cache.get(part.key)
        return index or self._indexes([part])[part.key]

    def block(self, part: Part, number: int, keep: bool = True) -> Block:
        block: Block | None = self._cache.get((part.key, number))
        if block is None:
            index = self.index(part)
            data = self._bytes(part, index, range(number, number + 1))
            block = Block(part, data, index.checksums[number])
            if keep:
                self._cache.put((part.key, number), block)
        return block

    def load_indexes(self, parts: Iterable[Part]) -> None:
        """Bring indexes into the cache, in one wave."""
        self._indexes(part for part in parts if part.inline is None)

    def blocks(self, wanted: Sequence[Wanted], keep: bool = True) -> list[Iterator[Block]]:
        """Request all the blocks in one wave, and return an iterator over those of each part.

        Indexes that are not cached take a wave before that. A block is decompressed when its
        iterator reaches it. With `keep`, it is then cached.
        """
        held: list[dict[int, Block | memoryview | None]] = [
            {number: self._cache.get((part.key, number)) for number in numbers}
            for part, numbers in wanted
        ]
        lacking = [
            (part, own, absent)
            for (part, _), own in zip(wanted, held, strict=True)
            if (absent := [number for number, block in own.items() if block is None])
        ]
        indexes = self._indexes(part for part, _, _ in lacking)
        spans = [
            (part, indexes[part.key], span, own)
            for part, own, absent in lacking
            for span in self._spans(indexes[part.key], absent, self.limits.request_bytes)
        ]
        replies = self._read_all([_range_of(part, index, span) for part, index, span, _ in spans])
        for (_, index, span, own), reply in zip(spans, replies, strict=True):
            offsets, data, base = index.offsets, memoryview(reply), index.offsets[span.start]
            for number in span:
                if own.get(number, b"") is None:
                    own[number] = data[offsets[number] - base : offsets[number + 1] - base]

        def decoded(part: Part, own: dict[int, Block | memoryview | None]) -> Iterator[Block]:
            for number in list(own):
                block = own.pop(number)
                if isinstance(block, memoryview):
                    block = Block(part, block, indexes[part.key].checksums[number])
                    if keep:
                        self._cache.put((part.key, number), block)
                assert block is not None
                yield block

        return [decoded(part, own) for (part, _), own in zip(wanted, held, strict=True)]

    def load_blocks(self, wanted: Sequence[Wanted]) -> None:
        """Bring blocks into the cache, all at once."""
        for blocks in self.blocks(wanted):
            for _ in blocks:
                pass

    def stream(self, part: Part, numbers: Sequence[int], group_bytes: int) -> Iterator[list[Block]]:
        """Yield blocks in groups of about `group_bytes` in memory, without filling the cache.

        The numbers rise or fall; the groups follow them, and each group is in key order.
        """
        falling = len(numbers) > 1 and numbers[0] > numbers[1]
        rising = numbers[::-1] if falling else numbers
        index, wanted = self.index(part), set(numbers)
        spans = list(self._spans(index, rising, min(group_bytes, self.limits.request_bytes)))
        for span in reversed(spans) if falling else spans:
            base, data = index.offsets[span.start], None
            group: list[Block] = []
            size = 0
            for number in filter(wanted.__contains__, reversed(span) if falling else span):
                block = self._cache.get((part.key, number))
                if block is None:
                    data = self._bytes(part, index, span) if data is None else data
                    own = data[index.offsets[number] - base : index.offsets[number + 1] - base]
                    block = Block(part, own, index.checksums[number])
                group.append(block)
                size += block.footprint
                if size >= group_bytes:
                    yield group[::-1] if falling else group
                    group, size = [], 0
            if group:
                yield group[::-1] if falling else group

    def read(self, part: Part, start: int, stop: int) -> bytes:
        """Return a range of a part's bytes, without checking any checksum."""
        return self._read_all([_Range(part, start, stop, part.inline)])[0]

    def _indexes(self, parts: Iterable[Part]) -> dict[str, BlockIndex]:
        """Return indexes by their parts' keys. The cache may be too small to keep them all."""
        found: dict[str, BlockIndex] = {}
        absent: dict[str, _Range] = {}
        for part in parts:
            if (index := self._cache.get(part.key)) is not None:
                found[part.key] = index
            else:
                whole = part.inline is not None or part.size <= self.limits.whole_bytes
                start = 0 if whole else part.index_offset
                absent[part.key] = _Range(part, start, part.size, part.inline)
        ranges = list(absent.values())
        for (part, start, _, _), data in zip(ranges, self._read_all(ranges), strict=True):
            index = BlockIndex(part, data[part.index_offset - start :], None if start else data)
            self._cache.put(part.key, found.setdefault(part.key, index))
        return found

    def _read_all(self, ranges: Sequence[_Range]) -> list[bytes]:
        requests = [each for each in ranges if each.whole is None]
        replies = iter(self._request(requests) if requests else ())
        return [next(replies) if r.whole is None else r.whole[r.start : r.stop] for r in ranges]

    def _request(self, ranges: Sequence[_Range]) -> list[bytes]:
        traffic = TRAFFIC.get() or Traffic()
        traffic.check_allowed()
        spans = [Span(part.key, start, stop) for part, start, stop, _ in ranges]
        if len(spans) == 1 and traffic.check is None:
            replies: Sequence[bytes | None] = [self._blob.get(*spans[0])]
        else:
            replies = self._blob.get_many(spans, traffic.check or (lambda: None))
        found = []
        for (part, start, stop, _), data in zip(ranges, replies, strict=True):
            if data is None:
                raise self._missing(part.key)
            traffic.sizes.append(len(data))
            if len(data) < min(stop, part.size) - start:
                raise damaged(part, f"it is shorter than its {part.size} bytes")
            found.append(data)
        return found

    def _bytes(self, part: Part, index: BlockIndex, numbers: range) -> bytes:
        own = _range_of(part, index, numbers)
        return self._request([own])[0] if own.whole is None else own.whole[own.start : own.stop]

    def _spans(self, index: BlockIndex, numbers: Sequence[int], limit: int) -> Iterator[range]:
        """Group rising block numbers into the spans that one request each will read."""
        if not numbers:
            return
        offsets, gap = index.offsets, self.limits.gap_bytes if self.remote else 0
        first = last = numbers[0]
        for number in numbers[1:]:
            far = offsets[number] - offsets[last + 1] > gap
            if far or offsets[number + 1] - offsets[first] > limit:
                yield range(first, last + 1)
                first = number
            last = number
        yield range(first, last + 1)


def parts_at_once(parts: Iterable[Part], concurrency: int) -> int:
    """Return how many of these parts to work on at a time, if each is held whole in memory."""
    largest = max((part.size for part in parts), default=0)
    return max(1, min(concurrency, _HELD_BYTES // (largest + 1)))


def _range_of(part: Part, index: BlockIndex, numbers: range) -> _Range:
    return _Range(part, index.offsets[numbers.start], index.offsets[numbers.stop], index.whole)
