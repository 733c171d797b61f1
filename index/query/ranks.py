"""Values of any comparable type as unsigned integers, so that NumPy can group and order them."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from index.filters.arrays import places_after
from index.values import encode_keys, has_ordinals, ordinals
from index.values.buffers import raw_values, valid
from persist.bulk import Mask, order_of, take


class Ranks(NamedTuple):
    """A number for each value, equal where the values are. That of a null means nothing."""

    numbers: NDArray[Any]
    present: Mask | None
    keys: pa.Array | None  # The key that each number stands for. None if the numbers are ordinals.


def ranks_of(array: pa.Array, ordered: bool = True) -> Ranks:
    """Rank an array, or the dictionary array of a lane. If `ordered`, numbers rise as values do."""
    present = valid(array) if array.null_count else None
    if array.null_count == len(array):
        return Ranks(np.zeros(len(array), np.uint64), np.zeros(len(array), np.bool_), None)
    if not isinstance(array, pa.DictionaryArray):
        if has_ordinals(array.type):
            return Ranks(ordinals(array), present, None)
        array = pc.dictionary_encode(encode_keys(array))
    numbers, keys = raw_values(array.indices, "u4"), array.dictionary.view(pa.large_binary())
    if ordered and not array.type.ordered:
        order = order_of(keys, presorted=False)
        numbers, keys = places_after(order).take(numbers, mode="clip"), take(keys, order)
    return Ranks(numbers, present, keys)


def sorting_order(columns: list[pa.Array]) -> NDArray[np.intp]:
    """Return the indices that sort rows by some columns, rising, with nulls last."""
    keys: list[NDArray[Any]] = []
    for ranks in map(ranks_of, columns):
        if ranks.present is None:
            keys.append(ranks.numbers)
        else:
            keys += [~ranks.present, ranks.numbers * ranks.present]
    return np.lexsort(keys[::-1])
