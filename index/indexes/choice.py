"""Judging from a sample how a column's values are spread, which decides its kinds of index."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.format.ids import BLOCK_ROWS
from index.format.manifest import Spread
from index.values import element_type, encode_keys, has_ordinals, is_keyed, ordinals
from index.values.buffers import whole

SAMPLE_ROWS = 131_072

_FEW_NUMBERS = 1024
_UNIQUE_SHARE = 0.98
_LONGEST_IN_LANE = 1024  # The mean length of a dictionary's texts, in bytes.


def spread_of(values: pa.ChunkedArray, least: int) -> Spread:
    """Return how values are spread, or nothing if there are fewer than `least` to judge by."""
    kind = element_type(values.type)
    if not is_keyed(kind) or len(values) - values.null_count < least:
        return ""
    present = values.drop_null() if values.null_count else values
    # A sample of very long texts is cut short, so that it stays small.
    rows = min(SAMPLE_ROWS, max(least, (32 << 20) * len(present) // max(1, present.nbytes)))
    sample = whole(present[:rows])
    if kind is not values.type and pa.types.is_nested(values.type):
        sample = sample.flatten().drop_null()
    if len(sample) < least:
        return ""
    if not has_ordinals(kind):
        distinct = pc.unique(encode_keys(sample))
        long = distinct.nbytes > _LONGEST_IN_LANE * len(distinct)
        return "unique" if long or len(distinct) > _UNIQUE_SHARE * len(sample) else "repeated"
    numbers = ordinals(sample)
    rising = np.sort(numbers)
    count = 1 + np.count_nonzero(rising[1:] != rising[:-1])
    if count <= min(_FEW_NUMBERS, len(numbers) // 4):
        return "repeated"
    if pa.types.is_nested(values.type):  # A list has neither zones nor a lane.
        return "unique" if count > _UNIQUE_SHARE * len(numbers) else "repeated"
    if _blocks_differ(numbers, rising):
        return "ordered"
    is_id = pa.types.is_integer(kind) and count > _UNIQUE_SHARE * len(numbers)
    return "unique" if is_id else "scattered"


def _blocks_differ(numbers: np.ndarray, rising: np.ndarray) -> bool:
    """Say whether a typical block spans few enough of all the values for zones to find one."""
    starts = np.arange(0, len(numbers), BLOCK_ROWS)
    lows, highs = np.minimum.reduceat(numbers, starts), np.maximum.reduceat(numbers, starts)
    spanned = np.median(rising.searchsorted(highs, "right") - rising.searchsorted(lows))
    return bool(spanned <= min(len(numbers) / 2, 16 * BLOCK_ROWS))
