"""Reading the records of one slab by name. A slab never changes, so all that is read is cached."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar

import msgspec

from index.format.rows.fragment import MALFORMED
from index.format.waves import MissingError
from persist import CorruptionError
from persist.bulk import Block, Cache, Fetcher, NotCachedError, Part, successor

_T = TypeVar("_T")

Span = tuple[bytes, bytes]  # The names from one up to, and not including, another.
Decode = Callable[[memoryview], tuple[_T, int]]
"""Gives what a record holds, and how many bytes of memory that takes."""
_Place = tuple[int, int]  # A part's place among the slab's, and a block's number in it.

_BLOCKS_AT_ONCE = 64
_MOST_OF_CACHE = 0.85
_CUT_BYTES = 128  # A part's lower bound is its first key, cut short at this length.
_lower = attrgetter("lower")


class Keeper:
    """Puts what one query decodes in the cache, until that would evict the query's own first items.

    The next query like it would otherwise find none of them.
    """

    def __init__(self, cache: Cache) -> None:
        self.get, self._cache, self._room = cache.get, cache, _MOST_OF_CACHE * cache.capacity

    def put(self, name: tuple[object, ...], item: object, size: int) -> None:
        self._room -= size
        if self._room >= 0:
            self._cache.put(name, item, size)


class Records:
    """Where reading is not allowed, a read raises `MissingError`, which says what it needs."""

    def __init__(self, id: bytes, parts: Sequence[Part], fetcher: Fetcher, keeper: Keeper) -> None:
        self._id, self._parts, self._fetcher, self.keeper = id, parts, fetcher, keeper
        self.is_remote = fetcher.remote
        self._last: tuple[_Place, Block] | None = None
        self.memo: dict[object, Any] = {}  # What one query has worked out about the slab.

    def get(self, name: bytes, decode: Decode[_T]) -> _T | None:
        """Return what the record of a name holds, or None if there is none."""
        held: tuple[_T | None] | None = self.keeper.get((self._id, name))
        if held is None:
            held = self._decoded(name, self._value(name, keep=True), decode)
        return held[0]

    def get_all(self, names: Sequence[bytes], decode: Decode[_T]) -> list[_T]:
        """Return what some large records hold. They must exist, and are requested together."""
        return self.get_each(names, lambda _: decode)

    def get_each(self, names: Sequence[bytes], decoder: Callable[[bytes], Decode[_T]]) -> list[_T]:
        held = {name: self.keeper.get((self._id, name)) for name in names}
        missing = sorted([name for name, item in held.items() if item is None])
        if len(missing) > 1:
            for name, value in self.find([(name, name + b"\0") for name in missing]):
                held[name] = self._decoded(name, value, decoder(name))
        elif missing and (only := self._value(name := missing[0], keep=False)) is not None:
            held[name] = self._decoded(name, only, decoder(name))
        if None in held.values():
            raise CorruptionError("a slab lacks a record that its directory lists")
        return [held[name][0] for name in names]

    def derived(self, name: Hashable, make: Callable[[], tuple[_T, int]]) -> _T:
        """Return something that is worked out from many records, and cached as one is."""
        held: tuple[_T] | None = self.keeper.get((self._id, name))
        if held is None:
            item, size = make()
            self.keeper.put((self._id, name), held := (item,), size)
        return held[0]

    def find(self, spans: Sequence[Span]) -> Iterator[tuple[bytes, memoryview]]:
        """Yield the records in some rising spans, and leave them out of the cache."""
        starts = [start for start, _ in spans]
        for name, value in self._rows_at(self._places(spans), keep=False):
            if (at := bisect_right(starts, name)) and name < spans[at - 1][1]:
                yield name, value

    def expect(self, names: Iterable[bytes]) -> None:
        """Where requests are slow, fetch at once what the reads of some names will need."""
        if self.is_remote:
            absent = [name for name in names if self.keeper.get((self._id, name)) is None]
            for _ in self._blocks(self._places([(n, n + b"\0") for n in absent]), keep=True):
                pass

    def page(self, stem: bytes, name: bytes, decode: Decode[_T]) -> _T | None:
        """Return the record under a stem that covers a name: the last one at or below it."""
        own, value = self._last_up_to(name, keep=True)
        if not own.startswith(stem):
            return None
        held: tuple[_T] = self.keeper.get((self._id, own)) or self._decoded(own, value, decode)
        return held[0]

    def pages(
        self, stem: bytes, spans: Sequence[Span], decode: Decode[_T], keep: bool = True
    ) -> Iterator[_T]:
        """Yield the records under a stem that may cover some rising spans of names."""
        keys = [(self._id + start, self._id + stop) for start, stop in spans]
        starts, stem, places = [start for start, _ in keys], self._id + stem, self._places(spans)
        some = (places[at : at + _BLOCKS_AT_ONCE] for at in range(0, len(places), _BLOCKS_AT_ONCE))
        blocks = chain.from_iterable(self._blocks(each, keep) for each in some)
        for block, following in zip(blocks, map(self._key_after, places), strict=True):
            for row in range(block.rows):
                if (key := block.key(row)).startswith(stem):
                    end = block.key(row + 1) if row + 1 < block.rows else following
                    last = len(starts) if end is None else bisect_left(starts, end)
                    if last and keys[last - 1][1] > key:
                        name = key[len(self._id) :]
                        held = self.keeper.get((self._id, name))
                        yield (held or self._decoded(name, block.val(row), decode))[0]

    def block_starts(self, stem: bytes) -> list[bytes]:
        """Return names that cut the records under a stem where their blocks begin."""
        ends = map(self._key_after, self._places([span_under(stem)])[:-1])
        return [stem, *(end[len(self._id) :] for end in ends if end is not None)]

    def count_blocks(self, spans: Sequence[Span]) -> int:
        return len(self._places(spans))

    def size_of(self, stem: bytes) -> int:
        """Return about how many bytes the records under a stem take in storage."""
        size, places = 0.0, self._places([span_under(stem)])
        for at, number in places:
            offsets, share = self._fetcher.index(self._parts[at]).offsets, 1.0
            if (at, number) in (places[0], places[-1]):
                rows = list(self._rows_at([(at, number)], keep=True))
                own = sum(len(name) + len(value) for name, value in rows if name.startswith(stem))
                share = own / sum(len(name) + len(value) for name, value in rows)
            size += share * (offsets[number + 1] - offsets[number])
        return round(size)

    def _decoded(self, name: bytes, value: memoryview | None, decode: Decode[_T]) -> tuple[Any]:
        item, size = (None, 0) if value is None else decoded(value, decode)
        self.keeper.put((self._id, name), (item,), size)
        return (item,)

    def _parts_with(self, start: bytes, stop: bytes) -> range:
        parts, start, stop = self._parts, self._id + start, self._id + stop
        # Of the parts whose bounds are cut to the start of a name, any may be the one that has it.
        passed = bisect_right if len(start) < _CUT_BYTES else bisect_left
        first = max(0, passed(parts, start[:_CUT_BYTES], key=_lower) - 1)
        return range(first, max(first + 1, bisect_left(parts, stop, key=_lower)))

    def _places(self, spans: Iterable[Span]) -> list[_Place]:
        """Return the blocks that hold some spans of names, and the last name before each span."""
        wanted = [(at, span) for span in spans for at in self._parts_with(*span)]
        places = set()
        try:
            if len(wanted) > 1:
                self._fetcher.load_indexes([self._parts[at] for at in {at for at, _ in wanted}])
            for at, (start, stop) in wanted:
                index = self._fetcher.index(self._parts[at])
                places.update([(at, n) for n in index.span(self._id + start, self._id + stop)])
        except NotCachedError:
            raise MissingError([(self._parts[at], ()) for at, _ in wanted]) from None
        return sorted(places)

    def _key_after(self, place: _Place) -> bytes | None:
        """Return a key at or above all of a block's, and below which no later block has one."""
        at, number = place
        fences = self._fetcher.index(self._parts[at]).lows
        if number < len(fences):
            return fences[number]
        following = self._parts[at + 1].lower if at + 1 < len(self._parts) else None
        return successor(following) if following and len(following) >= _CUT_BYTES else following

    def _wanted(self, places: Sequence[_Place]) -> list[tuple[Part, list[int]]]:
        by_part: dict[int, list[int]] = {}
        for at, number in places:
            by_part.setdefault(at, []).append(number)
        return [(self._parts[at], numbers) for at, numbers in by_part.items()]

    def _blocks(self, places: Sequence[_Place], keep: bool) -> Iterable[Block]:
        try:
            return chain.from_iterable(self._fetcher.blocks(self._wanted(places), keep))
        except NotCachedError:
            raise MissingError(self._wanted(places)) from None

    def _value(self, name: bytes, keep: bool) -> memoryview | None:
        own, value = self._last_up_to(name, keep)
        return value if own == name else None

    def _last_up_to(self, name: bytes, keep: bool) -> tuple[bytes, memoryview | None]:
        """Return the last record at or below a name.

        The small records of a lane are read one after the other, so the last block is held on to.
        """
        key, parts, fetcher = self._id + name, self._parts, self._fetcher
        for at in reversed(range(bisect_right(parts, key, key=_lower))):
            numbers: tuple[int, ...] = ()
            try:
                numbers = (number := bisect_right(fetcher.index(parts[at]).lows, key),)
                if (last := self._last) is not None and last[0] == (at, number):
                    block = last[1]
                else:
                    block = fetcher.block(parts[at], number, keep)
            except NotCachedError:
                raise MissingError([(parts[at], numbers)]) from None
            self._last = ((at, number), block) if block.rows > 1 else None
            if row := bisect_right(range(block.rows), key, key=block.key):
                return block.key(row - 1)[len(self._id) :], block.val(row - 1)
        return b"", None

    def _rows_at(self, places: Sequence[_Place], keep: bool) -> Iterator[tuple[bytes, memoryview]]:
        for block in self._blocks(places, keep):
            for row in range(block.rows):
                yield block.key(row)[len(self._id) :], block.val(row)


def decoded(value: memoryview, decode: Decode[_T]) -> tuple[_T, int]:
    try:
        return decode(value)
    except (*MALFORMED, msgspec.MsgspecError) as error:
        raise CorruptionError(f"a record of a slab cannot be read: {error!r}") from error


def span_under(stem: bytes) -> Span:
    stop = successor(stem)
    assert stop is not None
    return stem, stop
