"""Grouping rows by their keys, and reducing the other columns of each group to one value.

Each batch is reduced by itself, and the results are reduced again as they add up. So memory follows
the number of groups, and not that of the rows.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from index.format.lazy import lazy
from index.query.ranks import Ranks, ranks_of
from index.query.summaries.coded import joined, trimmed
from index.values import decode_keys, has_ordinals
from index.values.buffers import from_numpy, raw_values, valid
from index.values.keys import from_ordinals
from persist.bulk import Ints, Mask, indices

Operation = Literal["count", "add", "exact", "min", "max"]
"""How a column is reduced, which also says how it is given.

- `count`: a mask whose true values are counted, or None to count every row.
- `add`: a NumPy array to sum.
- `exact`: integers of any size to sum, each split into 32-bit pieces ("limbs").
- `min`, `max`: an Arrow array.
"""

_MOST_SLOTS = 1 << 22
_LIMB = 2**32 - 1
_NARROW_LIMBS, _WIDE_LIMBS = 3, 9  # For sums of 64-bit integers, and of wider decimals.
_MERGE_ROWS, _MERGE_PIECES = 1 << 19, 256


class Grouped(NamedTuple):
    """Rows to be grouped, or the groups that came of them."""

    rows: int
    keys: list[pa.Array]
    columns: list[tuple[Operation, Any]]


class _Groups:
    """Which rows have the same keys. With no keys, all are in one group."""

    def __init__(self, keys: Sequence[pa.Array], rows: int) -> None:
        self._rows = rows
        self.numbers, self.size = _numbered(keys, rows)
        examples = np.zeros(1, np.int32)
        if self.numbers is not None:
            examples = np.full(self.size, -1, np.int32)
            examples[self.numbers] = np.arange(rows, dtype=np.int32)
        self.used = np.flatnonzero(examples >= 0)  # The numbers that some row has.
        self.examples = indices(examples.take(self.used))  # One row for each of them.

    @lazy
    def sizes(self) -> Ints:
        return np.array([self._rows]) if self.numbers is None else self._tally(self.numbers)

    def _tally(self, numbers: Ints) -> Ints:
        return np.bincount(numbers, minlength=self.size).take(self.used)

    def counts(self, mask: Mask | None) -> Ints:
        if mask is None:
            return self.sizes
        if self.numbers is None:
            return np.array([np.count_nonzero(mask)])
        return self._tally(self.numbers.compress(mask))

    def folded(self, function: np.ufunc, values: NDArray[Any], start: int) -> NDArray[Any]:
        """Fold each group's values into one, beginning with `start`."""
        with np.errstate(all="ignore"):
            if self.numbers is None:
                return np.array([function.reduce(values)])
            results = np.full(self.size, start, values.dtype)
            function.at(results, self.numbers, values)
        return results.take(self.used)


def reduce(given: Grouped) -> Grouped:
    """Return one row for each distinct key, in no particular order. Keys stay coded."""
    keys = [trimmed(array) for array in given.keys]
    groups = _Groups(keys, given.rows)
    columns = [_reduced(*each, groups) for each in given.columns]
    return Grouped(len(groups.used), [array.take(groups.examples) for array in keys], columns)


def merged(pieces: Iterable[Grouped], check: Callable[[int], None]) -> Grouped | None:
    """Reduce the results of `reduce` to one. `check` is told each count of groups on the way."""
    held: list[Grouped] = []
    for piece in pieces:
        check(piece.rows)
        held.append(piece)
        added = sum(each.rows for each in held[1:])
        if added > max(held[0].rows // 2, _MERGE_ROWS) or len(held) > _MERGE_PIECES:
            held = [reduce(_joined(held))]
            check(held[0].rows)
    if len(held) > 1:
        held = [reduce(_joined(held))]
        check(held[0].rows)
    return held[0] if held else None


def _joined(pieces: list[Grouped]) -> Grouped:
    keys = [joined(own) for own in zip(*(each.keys for each in pieces), strict=True)]
    columns: list[tuple[Operation, Any]] = []
    for own in zip(*(each.columns for each in pieces), strict=True):
        operation, parts = own[0][0], [part for _, part in own]
        is_arrow = operation in ("min", "max")
        columns.append((operation, pa.concat_arrays(parts) if is_arrow else np.hstack(parts)))
    return Grouped(sum(each.rows for each in pieces), keys, columns)


def _numbered(keys: Sequence[pa.Array], rows: int) -> tuple[Ints | None, int]:
    """Return a number for each row that is equal where the keys are, and a bound above them."""
    groups, size, most = None, 1, min(_MOST_SLOTS, max(1 << 12, 16 * rows))
    for array in keys:
        own, own_size = _dense(ranks_of(array, ordered=False), most)
        groups, size = own if groups is None else groups * own_size + own, size * own_size
        if size > max(most, rows + 1):
            groups, size = _renumbered(groups)
    return groups, size


def _dense(ranks: Ranks, most: int) -> tuple[Ints, int]:
    numbers = ranks.numbers
    if ranks.keys is not None:
        own, size = numbers.astype(np.int64), len(ranks.keys)
    else:
        known = numbers if ranks.present is None else numbers[ranks.present]
        low, high = (known.min(), known.max()) if len(known) else (np.uint64(0), np.uint64(0))
        if high - low < most:
            own, size = (numbers - low).view(np.int64), int(high - low) + 1
        else:
            own, size = _renumbered(numbers.view(np.int64))
    if ranks.present is None:
        return own, size
    return np.where(ranks.present, own, size), size + 1


def _renumbered(numbers: Ints) -> tuple[Ints, int]:
    coded = pc.dictionary_encode(from_numpy(numbers, pa.int64()))
    return raw_values(coded.indices, "i4").astype(np.int64), len(coded.dictionary)


def _reduced(operation: Operation, column: Any, groups: _Groups) -> tuple[Operation, Any]:
    if operation == "count":
        return "add", groups.counts(column)
    if operation == "add":
        return operation, groups.folded(np.add, column, 0)
    if operation == "exact":
        return operation, _carried(np.stack([groups.folded(np.add, limb, 0) for limb in column]))
    return operation, _extremes(column, operation == "min", groups)


def _carried(limbs: Ints) -> Ints:
    """Move what is above 32 bits into the next limb, so that later sums cannot overflow."""
    width = _WIDE_LIMBS if len(limbs) > _NARROW_LIMBS else _NARROW_LIMBS
    limbs = np.concatenate([limbs, np.zeros((width - len(limbs), limbs.shape[1]), np.int64)])
    for at in range(len(limbs) - 1):
        limbs[at + 1] += limbs[at] >> 32
        limbs[at] &= _LIMB
    return limbs


def _extremes(array: pa.Array, least: bool, groups: _Groups) -> pa.Array:
    """Extremes are kept as keys where the values have no ordinals."""
    numbers, present, keys = ranks_of(array)
    if array.null_count == len(array):
        is_kept = has_ordinals(array.type) or pa.types.is_null(array.type)
        return pa.nulls(len(groups.used), array.type if is_kept else pa.large_binary())
    worst, found = np.iinfo(numbers.dtype).max if least else 0, None
    if present is not None:
        numbers, found = np.where(present, numbers, worst), groups.counts(present) > 0
    best = groups.folded(np.minimum if least else np.maximum, numbers, worst)
    if keys is None:
        return from_ordinals(best, array.type, found)
    return keys.take(from_numpy(best, pa.uint32(), found))


def extreme_values(keys: pa.Array, kind: pa.DataType) -> pa.Array:
    """Return what "min" or "max" gave as values of the column's type."""
    if keys.type == kind:
        return keys
    present = valid(keys)
    places = from_numpy(np.cumsum(present) - 1, pa.int64(), present)
    return decode_keys(keys.drop_null(), kind).take(places)
