"""Sorting the members of many Python dicts by their keys, with no loop in Python over them."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray


class _Codes(dict[tuple[Any, ...], bytes]):
    """The numbers of an object's keys. Many objects have the same keys, and share the answer."""

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {}

    def __missing__(self, keys: tuple[Any, ...]) -> bytes:
        numbers = self.numbers
        self[keys] = array("I", [numbers.setdefault(key, len(numbers)) for key in keys]).tobytes()
        return self[keys]


class Members:
    """Remembers whose key each value was, so that the objects themselves need not be kept."""

    def __init__(self) -> None:
        self._known = _Codes()
        self._codes: list[bytes] = []  # For each object.

    def add(self, objects: Sequence[dict[Any, Any]]) -> Iterator[Any]:
        """Return the objects' values, one object after another."""
        self._codes += map(self._known.__getitem__, map(tuple, objects))
        return chain.from_iterable(map(dict.values, objects))

    @property
    def keys(self) -> list[Any]:
        """The keys in the order in which they were first seen."""
        return list(self._known.numbers)

    def codes(self) -> NDArray[np.uint32]:
        """Return the place in `keys` of each value's key."""
        return np.frombuffer(b"".join(self._codes), np.uint32)

    def columns(self) -> Iterator[tuple[Any, NDArray[np.intp], NDArray[np.intp] | None]]:
        """Yield each key, its places among the values, and its objects, or None for all."""
        keys, count = self.keys, len(self._codes)
        if len(self._known) < 2:
            for at, key in enumerate(keys):
                yield key, np.arange(at, len(keys) * count, len(keys)), None
            return
        order, spans = grouped(codes := self.codes())
        lengths = np.fromiter(map(len, self._codes), np.intp, count) // codes.itemsize
        rows = np.repeat(np.arange(count), lengths)
        for code, span in spans:
            places = order[span]
            yield keys[code], places, None if len(places) == count else rows[places]


def grouped(codes: NDArray[Any]) -> tuple[NDArray[np.intp], list[tuple[int, slice]]]:
    """Return the stable order that sorts some codes, and each code with its stretch of that."""
    narrow = codes.astype(np.min_scalar_type(codes.max()))  # NumPy sorts 16 bits in linear time.
    order = np.argsort(narrow, kind="stable")
    ordered = narrow[order]
    starts = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist()]
    spans = map(slice, starts, [*starts[1:], len(codes)])
    return order, list(zip(ordered[starts].tolist(), spans, strict=True))
