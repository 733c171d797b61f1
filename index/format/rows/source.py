"""Reading the fragments of some stripes, through the cache."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from index.format.ids import STRIPE_BITS
from index.format.rows.encoding import decode_fragment
from index.format.rows.fragment import Fragment, Layout, fragment_key
from persist.bulk import Cache

Find = Callable[[Sequence[tuple[bytes, bytes]]], Iterator[tuple[bytes, memoryview]]]

STRIPES_AT_ONCE = 256
_MOST_KEPT_STRIPE_BYTES = 4 * 1024 * 1024


class FragmentSource:
    """The fragments of one slab, or of an older format.

    `find` gives those in some spans of keys, `name` tells them apart in the cache, and `layouts`
    has those that a fragment only names.
    """

    def __init__(
        self, find: Find, name: bytes, cache: Cache, layouts: Mapping[bytes, Layout]
    ) -> None:
        self._find, self._name, self._cache, self._layouts = find, name, cache, layouts

    def fragments(self, stripes: Sequence[int], keep: bool = False) -> Iterator[Fragment]:
        """Yield the fragments in some rising stripes."""
        for at in range(0, len(stripes), STRIPES_AT_ONCE):
            some = stripes[at : at + STRIPES_AT_ONCE]
            yield from self._cached(some) if keep else self._read(some)

    def _cached(self, stripes: Sequence[int]) -> Iterator[Fragment]:
        name = self._name
        held = {stripe: self._cache.get((name, stripe)) for stripe in stripes}
        read = self._read([stripe for stripe, fragments in held.items() if fragments is None])
        following = next(read, None)
        for stripe, fragments in held.items():
            if fragments is not None:
                yield from fragments
                continue
            kept, size = [], 0
            while following is not None and following.first >> STRIPE_BITS == stripe:
                if (size := size + following.footprint) <= _MOST_KEPT_STRIPE_BYTES:
                    kept.append(following)
                yield following
                following = next(read, None)
            if size <= _MOST_KEPT_STRIPE_BYTES:
                self._cache.put((name, stripe), kept, size)

    def _read(self, stripes: Sequence[int]) -> Iterator[Fragment]:
        stretches: list[list[int]] = []
        for stripe in stripes:
            if stretches and stretches[-1][1] == stripe:
                stretches[-1][1] += 1
            else:
                stretches.append([stripe, stripe + 1])
        keys = [
            (fragment_key(a << STRIPE_BITS), fragment_key(b << STRIPE_BITS)) for a, b in stretches
        ]
        for key, value in self._find(keys) if keys else ():
            yield decode_fragment(key[-8:], value, self._layouts)
