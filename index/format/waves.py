"""Doing the same work on many slabs in a few waves of requests, where each round trip is slow.

The work is tried on every slab with reading forbidden. Each try that stops says which blocks it
lacks, all of those are fetched into the cache at once, and the work is tried again. So the round
trips follow the depth of the work, and not the number of slabs.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from index.format.threads import on_threads
from persist.bulk import Fetcher, NotCachedError, Part, Traffic

_T = TypeVar("_T")
_R = TypeVar("_R")

_MOST_TRIES = 12  # A cache that is too small could otherwise lose each block before it is used.
_SHARE_OF_CACHE = 4  # A wave fills no more than one part in so many.


class MissingError(NotCachedError):
    """Work needs some blocks of parts or, for a part that comes with none, its index."""

    def __init__(self, wanted: Sequence[tuple[Part, Sequence[int]]]) -> None:
        self.wanted = wanted


def in_waves(
    work: Callable[[_T], _R], items: Sequence[_T], fetcher: Fetcher, room: int
) -> list[_R]:
    """Return `work` of each item. It may be begun many times, so it must have no other effect.

    `room` is the size of the cache.
    """
    if not fetcher.remote or len(items) < 2:
        return [work(item) for item in items]
    done: dict[int, _R] = {}
    tries = dict.fromkeys(range(len(items)), 0)
    while tries:
        wanted: list[tuple[Part, Sequence[int]]] = []
        left = room // _SHARE_OF_CACHE
        for at in list(tries):
            try:
                with Traffic(allowed=False):
                    done[at] = work(items[at])
            except MissingError as missing:
                size = _size_of(missing, fetcher)
                if size <= room // _SHARE_OF_CACHE // 4 and tries[at] < _MOST_TRIES:
                    wanted += missing.wanted
                    tries[at] += 1
                    if (left := left - size) < 0:
                        break
                    continue
            except NotCachedError:
                pass
            del tries[at]
        _fetch(wanted, fetcher)
    rest = [at for at in range(len(items)) if at not in done]
    done.update(zip(rest, on_threads(lambda at: work(items[at]), rest, True), strict=True))
    return [done[at] for at in range(len(items))]


def _size_of(missing: MissingError, fetcher: Fetcher) -> int:
    size = 0
    try:
        with Traffic(allowed=False):
            for part, numbers in missing.wanted:
                offsets = fetcher.index(part).offsets if numbers else ()
                size += sum([offsets[number + 1] - offsets[number] for number in numbers])
    except NotCachedError:
        pass
    return size


def _fetch(wanted: Sequence[tuple[Part, Sequence[int]]], fetcher: Fetcher) -> None:
    blocks = [each for each in wanted if each[1]]
    parts = {part.key: part for part, numbers in wanted if not numbers}
    try:
        fetcher.load_indexes(parts.values())
        fetcher.load_blocks(blocks)
    except NotCachedError:  # This is itself a try in a larger wave.
        raise MissingError(wanted) from None
