"""Reading the parts of a map, in which a key's newest value stands."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice

from persist.batch.columns import Columns, binary_array
from persist.batch.fetch import Fetcher
from persist.batch.format import Block
from persist.batch.latest import DELETED, MAP_VALUES
from persist.batch.lookup import Lookup
from persist.batch.reader import Reader, Run
from persist.state.meta import MAX_TIME, Part

Item = tuple[bytes, bytes]  # A key and its stored value, which may be `DELETED`.

END = b"\xff"  # Above every key, since UTF-8 never has this byte.
_BLOCKS_AT_ONCE = 64


class MapReader:
    """The items in some parts of a map, given in write order. Deletions are items too."""

    def __init__(self, fetcher: Fetcher, parts: Iterable[Part]) -> None:
        self._fetcher, self._parts = fetcher, list(parts)

    def value(self, key: bytes) -> bytes | None:
        """Return a key's newest value, or None if no part has one."""
        fetcher, stop = self._fetcher, key + b"\0"
        parts = [part for part in reversed(self._parts) if part.lower <= key < part.upper]
        if fetcher.remote:
            fetcher.load_indexes(parts)
        for part in parts:
            for number in reversed(fetcher.index(part).span(key, stop)):
                block = fetcher.block(part, number)
                if rows := block.span(key, stop):
                    return bytes(block.val(rows[-1]))
        return None

    def items(self, start: bytes, stop: bytes, reverse: bool = False) -> Iterator[Item]:
        """Yield the items in `[start, stop)`, lazily."""
        return _items(Reader(self._fetcher, self._parts, MAP_VALUES), start, stop, reverse)

    def keys(self, start: bytes, stop: bytes, reverse: bool = False) -> Iterator[bytes]:
        """Yield the keys in `[start, stop)` that are not deleted, without reading large values."""
        items = _items(_KeyReader(self._fetcher, self._parts, MAP_VALUES), start, stop, reverse)
        return (key for key, value in items if value != DELETED)

    def find(self, ranges: Sequence[tuple[bytes, bytes]]) -> Iterator[Item]:
        """Yield the items in sorted ranges that do not overlap, and leave them in the cache."""
        found = Lookup(self._fetcher, self._parts, MAP_VALUES).find(ranges)
        return ((key, bytes(values[-1])) for key, values in found)


def _items(reader: Reader, start: bytes, stop: bytes, reverse: bool) -> Iterator[Item]:
    for rows in reader.merged(start, stop, MAX_TIME, reverse) if start < stop else ():
        items = list(zip(rows.keys.to_pylist(), rows.vals.to_pylist(), strict=True))
        yield from reversed(items) if reverse else items


class _KeyReader(Reader):
    """Reads no block whose keys its index lists. Such keys come with a stand-in for their value."""

    def _pieces(
        self, run: Run, start: bytes, stop: bytes | None, size: int, reverse: bool
    ) -> Iterator[Columns]:
        step = -1 if reverse else 1
        for at in run.span(start, stop)[::step]:
            part = run.parts[at]
            index = self.fetcher.index(part)
            numbers = index.span(start, stop)[::step]
            unlisted = [number for number in numbers if number not in index.listed]
            groups = self.fetcher.stream(part, unlisted, size)
            blocks = chain.from_iterable(group[::step] for group in groups)
            for is_listed, neighbours in groupby(numbers, index.listed.__contains__):
                while some := sorted(islice(neighbours, _BLOCKS_AT_ONCE)):
                    if is_listed:
                        keys = [key for number in some for key in index.listed[number]]
                        rows = Columns.of(binary_array(keys), binary_array([b"?"] * len(keys)))
                    else:
                        read = Block.join(part, list(islice(blocks, len(some)))[::step])
                        rows = Columns.of(read.keys, read.vals)  # Write order alone decides.
                    if len(rows := rows.between(start, stop)):
                        yield rows
