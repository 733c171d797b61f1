"""Text as a lane gives it: a dictionary, and a code for each row.

Grouping by codes is many times quicker than by texts, so they stay codes as long as they can.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.values.buffers import from_numpy, raw_values, valid
from persist.bulk import take


def trimmed(array: pa.Array) -> pa.Array:
    """Return the same values, without a dictionary that is longer than they are."""
    if not isinstance(array, pa.DictionaryArray) or len(array.dictionary) <= len(array):
        return array
    present = valid(array.indices) if array.null_count else None
    places, used = raw_values(array.indices, "i4"), np.zeros(len(array.dictionary), np.bool_)
    used[places if present is None else places[present]] = True
    kept, renumbered = np.flatnonzero(used), np.zeros(len(used), np.int32)
    renumbered[kept] = np.arange(len(kept))
    codes = from_numpy(renumbered.take(places, mode="clip"), pa.int32(), present)
    keys = take(array.dictionary, kept)
    return pa.DictionaryArray.from_arrays(codes, keys, ordered=array.type.ordered, safe=False)


def joined(arrays: Sequence[pa.Array]) -> pa.Array:
    """Join arrays of one column, of which any may have a dictionary."""
    coded = [each for each in arrays if isinstance(each, pa.DictionaryArray)]
    if len(arrays) == 1 or not coded:
        return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)
    keys = coded[0].dictionary
    if len(coded) == len(arrays) and all(each.dictionary.equals(keys) for each in coded[1:]):
        codes = pa.concat_arrays([each.indices for each in coded])
        is_ordered = coded[0].type.ordered
        return pa.DictionaryArray.from_arrays(codes, keys, ordered=is_ordered, safe=False)
    return _unified([_coded(each, keys.type) for each in arrays])


def _coded(array: pa.Array, kind: pa.DataType) -> pa.DictionaryArray:
    is_coded = isinstance(array, pa.DictionaryArray)
    return trimmed(array) if is_coded else pc.dictionary_encode(array.cast(kind))


def _unified(arrays: list[pa.DictionaryArray]) -> pa.DictionaryArray:
    every = pc.dictionary_encode(pa.concat_arrays([each.dictionary for each in arrays]))
    renumbered, start, codes = raw_values(every.indices, "i4"), 0, []
    for each in arrays:
        own, start = renumbered[start:], start + len(each.dictionary)
        places = raw_values(each.indices, "i4")  # That of a null may be anything.
        codes.append(own.take(places, mode="clip") if len(own) else np.zeros_like(places))
    nulls = any(each.null_count for each in arrays)
    present = np.concatenate([valid(each.indices) for each in arrays]) if nulls else None
    places = from_numpy(np.concatenate(codes), pa.int32(), present)
    return pa.DictionaryArray.from_arrays(places, every.dictionary, safe=False)
