"""How much of a slab some rows take up, so that building one takes bounded memory."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from index.filters.arrays import text_bytes
from index.values import is_text
from index.values.types import elements, is_list

_PIECE_BYTES = 16  # Indexing a word or a nested value takes as much memory as so many bytes do.
_NEGLIGIBLE_BYTES = 4096
_SAMPLE_BYTES = 1 << 15


def weight(arrays: Sequence[pa.Array]) -> int:
    """Return their bytes, or more if they are mostly short words or small values in lists."""
    sizes = [array.nbytes for array in arrays]
    large = (array for array, size in zip(arrays, sizes, strict=True) if size > _NEGLIGIBLE_BYTES)
    return max(sum(sizes), _PIECE_BYTES * sum(map(_pieces, large)))


def _pieces(array: pa.Array) -> int:
    """Return about how many words and nested values an array has."""
    kind = array.type
    if isinstance(array, pa.ExtensionArray):
        return _pieces(array.storage)
    if is_text(kind):
        data = text_bytes(array)[0]
        sample = data[:_SAMPLE_BYTES]
        ends = int(np.count_nonzero((sample == ord(" ")) | (sample == ord(","))))
        return ends and ends * len(data) // len(sample)
    if pa.types.is_map(kind):
        return _pieces(array.view(pa.list_(kind.field(0))))
    inner = [elements(array)] if is_list(kind) else []
    inner = array.flatten() if pa.types.is_struct(kind) else inner
    return sum(len(each) - each.null_count + _pieces(each) for each in inner)
