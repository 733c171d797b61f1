"""Numbering the places that a splitter goes to, which also decides which those are."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from index.columns.leaves import EXACT_KEY, KEY, Place
from index.format.limits import TableLimits
from index.values.buffers import from_numpy, raw_values
from index.values.members import Members

Numbers = NDArray[np.int32]
Naming = TableLimits | set[Place] | None
"""Which keys get places of their own: the first that are within limits, just these, or all."""


class Places:
    """The places of one column in the order in which they were met. The column itself is 0."""

    def __init__(self, naming: Naming) -> None:
        self.listed: list[Place] = [()]
        self._naming = naming
        self._numbers: dict[tuple[int, str], int] = {}
        self._named: Counter[int] = Counter()  # How many keys of each have places of their own.
        self._room = naming.named_paths if isinstance(naming, TableLimits) else 0

    def number(self, parent: int, step: str) -> int:
        """Return the place that one step leads to."""
        number = self._numbers.setdefault((parent, step), len(self.listed))
        if number == len(self.listed):
            self.listed.append((*self.listed[parent], step))
        return number

    def under(self, parents: Numbers, step: str) -> Numbers:
        """Return the places that the same step leads to from each of some."""
        return _mapped(parents, lambda parent: self.number(parent, step))

    def under_keys(
        self, parents: Numbers, steps: Sequence[str], codes: NDArray[Any], may_pool: bool
    ) -> Numbers:
        """Return the places of some members of objects, or -1 where a key must be pooled."""
        width, known = len(steps), self._numbers.get
        add = self._named_place if may_pool else self.number

        def place_of(pair: int) -> int:
            own = pair // width, steps[pair % width]
            return known(own) or add(*own)

        return _mapped(parents.astype(np.int64) * width + codes, place_of)

    def _named_place(self, parent: int, step: str) -> int:
        if isinstance(self._naming, set) and (*self.listed[parent], step) not in self._naming:
            return -1
        if isinstance(self._naming, TableLimits):
            if not self._room or self._named[parent] >= self._naming.named_keys:
                return -1
            self._named[parent] += 1
            self._room -= 1
        return self.number(parent, step)


def _mapped(numbers: NDArray[Any], function: Callable[[int], int]) -> Numbers:
    """Call a function once for each different number, in the order in which they come."""
    coded = from_numpy(numbers.astype(np.int64, copy=False), pa.int64()).dictionary_encode()
    distinct = raw_values(coded.dictionary, "i8").tolist()
    results = np.fromiter(map(function, distinct), np.int32, len(distinct))
    return results.take(raw_values(coded.indices, "i4"))


def key_steps(members: Members, lengths: NDArray[np.intp]) -> tuple[list[str], NDArray[Any]]:
    """Return the steps into some objects of these lengths, and the number of each member's."""
    keys, codes = members.keys, members.codes().astype(np.int64)
    steps, folded = [KEY + key for key in keys], [key.lower() for key in keys]
    if len(set(folded)) < len(folded):  # Some keys differ only in case, maybe in one object.
        firsts = {key: number for number, key in enumerate(folded)}
        classes = np.array([firsts[key] for key in folded])
        alike = np.flatnonzero(np.bincount(classes)[classes][codes] > 1)
        owners = lengths.cumsum().searchsorted(alike, "right")
        pairs = owners * len(steps) + classes[codes[alike]]
        _, pair_of, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        shared = alike[counts[pair_of] > 1]
        twins, renumbered = np.unique(codes[shared], return_inverse=True)
        codes[shared] = len(steps) + renumbered
        steps += [EXACT_KEY + steps[number][1:] for number in twins.tolist()]
    return steps, codes
