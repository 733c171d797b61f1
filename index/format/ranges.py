"""Sets of row ids as a few ranges."""

from collections.abc import Iterable

Ranges = tuple[tuple[int, int], ...]
"""Rising pairs of a start and a stop. No range is empty, and no two touch."""

END = 1 << 63  # Above every id.
EVERY_ID: Ranges = ((0, END),)


def of(start: int, stop: int) -> Ranges:
    return ((start, stop),) if start < stop else ()


def union(*sets: Iterable[tuple[int, int]]) -> Ranges:
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(pair for each in sets for pair in each):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(stop, joined[-1][1])
        else:
            joined.append((start, stop))
    return tuple(joined)


def minus(left: Ranges, right: Ranges) -> Ranges:
    if not left or not right:
        return left
    kept, at = [], 0
    for start, stop in left:
        while at < len(right) and right[at][0] < stop:
            low, high = right[at]
            if low > start:
                kept.append((start, low))
            start = max(start, high)
            if high > stop:
                break
            at += 1
        if start < stop:
            kept.append((start, stop))
    return tuple(kept)


def common(left: Ranges, right: Ranges) -> Ranges:
    return minus(left, minus(left, right))


def clipped(ranges: Ranges, start: int, stop: int) -> Ranges:
    """Return the part of a set that lies in `[start, stop)`."""
    return tuple([(max(a, start), min(b, stop)) for a, b in ranges if a < stop and b > start])


def overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop


def size(ranges: Ranges) -> int:
    return sum([stop - start for start, stop in ranges])


def groups(ranges: Ranges, bits: int) -> list[int]:
    """Return the numbers of the groups of `2**bits` ids that a set touches."""
    numbers = (n for start, stop in ranges for n in range(start >> bits, ((stop - 1) >> bits) + 1))
    return list(dict.fromkeys(numbers))


def within(ranges: Ranges, number: int, bits: int) -> Ranges:
    """Return the part of a set that lies in one group of `2**bits` ids."""
    return clipped(ranges, number << bits, (number + 1) << bits)
