"""Reading the fragments of some blocks, through the cache."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from index.format.ids import BLOCK_BITS
from index.format.rows.encoding import decode_fragment
from index.format.rows.fragment import Fragment, Layout, fragment_key
from persist.bulk import Cache

Find = Callable[[Sequence[tuple[bytes, bytes]]], Iterator[tuple[bytes, memoryview]]]

BLOCKS_AT_ONCE = 256
_MOST_KEPT_BLOCK_BYTES = 4 * 1024 * 1024


class FragmentSource:
    """The fragments of one slab, or of an older format.

    `find` gives those in some spans of keys, `name` tells them apart in the cache, and `layouts`
    has those that a fragment only names.
    """

    def __init__(
        self, find: Find, name: bytes, cache: Cache, layouts: Mapping[bytes, Layout]
    ) -> None:
        self._find, self._name, self._cache, self._layouts = find, name, cache, layouts

    def fragments(self, blocks: Sequence[int], keep: bool = False) -> Iterator[Fragment]:
        """Yield the fragments in some rising blocks."""
        for at in range(0, len(blocks), BLOCKS_AT_ONCE):
            some = blocks[at : at + BLOCKS_AT_ONCE]
            yield from self._cached(some) if keep else self._read(some)

    def _cached(self, blocks: Sequence[int]) -> Iterator[Fragment]:
        name = self._name
        held = {block: self._cache.get((name, block)) for block in blocks}
        read = self._read([block for block, fragments in held.items() if fragments is None])
        following = next(read, None)
        for block, fragments in held.items():
            if fragments is not None:
                yield from fragments
                continue
            kept, size = [], 0
            while following is not None and following.first >> BLOCK_BITS == block:
                if (size := size + following.footprint) <= _MOST_KEPT_BLOCK_BYTES:
                    kept.append(following)
                yield following
                following = next(read, None)
            if size <= _MOST_KEPT_BLOCK_BYTES:
                self._cache.put((name, block), kept, size)

    def _read(self, blocks: Sequence[int]) -> Iterator[Fragment]:
        stretches: list[list[int]] = []
        for block in blocks:
            if stretches and stretches[-1][1] == block:
                stretches[-1][1] += 1
            else:
                stretches.append([block, block + 1])
        keys = [
            (fragment_key(a << BLOCK_BITS), fragment_key(b << BLOCK_BITS)) for a, b in stretches
        ]
        for key, value in self._find(keys) if keys else ():
            yield decode_fragment(key[-8:], value, self._layouts)
