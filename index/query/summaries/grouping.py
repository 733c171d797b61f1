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

from index.query.ranks import Ranks, ranks_of
from index.query.summaries.coded import joined, trimmed
from index.values import decode_keys, has_ordinals
from index.values.buffers import from_numpy, raw_values, valid
from index.values.keys import from_ordinals
from persist.bulk import Ints, Mask, take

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
_MERGE_ROWS = 1 << 19


class Grouped(NamedTuple):
    """Rows to be grouped, or the groups that came of them."""

    rows: int
    keys: list[pa.Array]
    columns: list[tuple[Operation, Any]]


def reduce(given: Grouped) -> Grouped:
    """Return one row for each distinct key, in no particular order. Keys stay coded."""
    every = [trimmed(array) for array in given.keys]
    groups, size = _numbered(every, given.rows)
    if groups is None:
        return Grouped(
            1, [], [_reduced(*each, None, 1, given.rows, None) for each in given.columns]
        )
    examples = np.full(size, -1, np.int32)
    examples[groups] = np.arange(given.rows, dtype=examples.dtype)
    used = np.flatnonzero(examples >= 0)
    keys = [take(array, examples[used]) for array in every]
    columns = [_reduced(*each, groups, size, given.rows, used) for each in given.columns]
    return Grouped(len(used), keys, columns)


def merged(pieces: Iterable[Grouped], check: Callable[[int], None]) -> Grouped | None:
    """Reduce the results of `reduce` to one. `check` is told each count of groups on the way."""
    held: list[Grouped] = []
    for piece in pieces:
        check(piece.rows)
        held.append(piece)
        if (
            sum(each.rows for each in held[1:]) > max(held[0].rows // 2, _MERGE_ROWS)
            or len(held) > 256
        ):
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
        whole = (
            pa.concat_arrays(parts) if operation in ("min", "max") else np.concatenate(parts, -1)
        )
        columns.append((operation, whole))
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


def _reduced(
    operation: Operation, column: Any, groups: Ints | None, size: int, rows: int, used: Ints | None
) -> tuple[Operation, Any]:
    kept = slice(None) if used is None else used
    if operation == "count":
        if groups is None:
            return "add", np.array([rows if column is None else np.count_nonzero(column)])
        return "add", np.bincount(groups if column is None else groups[column], minlength=size)[
            kept
        ]
    if operation == "add":
        return operation, _sums(column, groups, size)[kept]
    if operation == "exact":
        limbs = np.stack([_sums(limb, groups, size)[kept] for limb in column])
        return operation, _carried(limbs)
    return operation, _extremes(column, operation == "min", groups, size, kept)


def _sums(numbers: NDArray[Any], groups: Ints | None, size: int) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        if groups is None:
            return np.array([numbers.sum()])
        sums = np.zeros(size, numbers.dtype)
        np.add.at(sums, groups, numbers)
    return sums


def _carried(limbs: Ints) -> Ints:
    """Move what is above 32 bits into the next limb, so that later sums cannot overflow."""
    width = _WIDE_LIMBS if len(limbs) > _NARROW_LIMBS else _NARROW_LIMBS
    limbs = np.concatenate([limbs, np.zeros((width - len(limbs), limbs.shape[1]), np.int64)])
    for at in range(len(limbs) - 1):
        limbs[at + 1] += limbs[at] >> 32
        limbs[at] &= _LIMB
    return limbs


def _extremes(
    array: pa.Array, least: bool, groups: Ints | None, size: int, kept: Ints | slice
) -> pa.Array:
    ranks = ranks_of(array)
    numbers, found = ranks.numbers, None
    if ranks.present is not None:
        numbers = numbers[ranks.present]
        if not len(numbers):
            return pa.nulls(len(np.empty(size)[kept]), _value_type(array))
        if groups is not None:
            groups = groups[ranks.present]
            found = np.bincount(groups, minlength=size)[kept] > 0
    if groups is None:
        best = np.array([numbers.min() if least else numbers.max()])
    else:
        best = np.full(size, numbers.max() if least else numbers.min(), numbers.dtype)
        (np.minimum if least else np.maximum).at(best, groups, numbers)
        best = best[kept]
    return _values(array, ranks, best, found)


def _value_type(array: pa.Array) -> pa.DataType:
    """Extremes are kept as keys where the values have no ordinals."""
    return (
        array.type
        if has_ordinals(array.type) or pa.types.is_null(array.type)
        else pa.large_binary()
    )


def _values(array: pa.Array, ranks: Ranks, best: NDArray[Any], found: Mask | None) -> pa.Array:
    if ranks.keys is None:
        return from_ordinals(best, array.type, found)
    return ranks.keys.take(from_numpy(best, pa.uint32(), found))


def extreme_values(keys: pa.Array, kind: pa.DataType) -> pa.Array:
    """Return what "min" or "max" gave as values of the column's type."""
    if keys.type == kind:
        return keys
    present = valid(keys)
    places = from_numpy(np.cumsum(present) - 1, pa.int64(), present)
    return decode_keys(keys.drop_null(), kind).take(places)
