"""Finds the texts that hold a substring, by looking at all of their bytes at once."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from index.filters.arrays import Bytes, boolean_array, text_bytes
from index.values.buffers import Mask, true, valid

Places = NDArray[np.intp]

_FEWEST_BYTES = 16_384  # Below this, one call to Arrow is quicker than several to NumPy.
_BLOCK = 1 << 18  # The comparisons of one block stay in the processor's cache.
_SAMPLE = 2048
_LONGEST_NEEDLE = 32  # Each byte may cost a pass, so Arrow checks the rest of a longer one.


def has_substring(texts: pa.Array, substring: str) -> Mask:
    """Which texts hold the substring. A null does not."""
    data, offsets = text_bytes(texts)
    if len(data) < _FEWEST_BYTES or not substring:
        return _by_arrow(texts, substring)
    encoded = substring.encode()
    needle = encoded[:_LONGEST_NEEDLE]
    order = _rarest_first(needle, data)
    found = np.zeros(len(texts), np.bool_)
    for start in range(0, len(data) - len(needle) + 1, _BLOCK):
        block = data[start : start + _BLOCK + len(needle) - 1]
        found[_within(offsets, _places(block, needle, order) + start, len(needle))[1]] = True
    if texts.null_count:
        found &= valid(texts)
    if len(encoded) > len(needle):
        found[found] = _by_arrow(texts.filter(boolean_array(found)), substring)
    return found


def occurrences(data: Bytes, offsets: NDArray[Any], needle: bytes) -> tuple[Places, Places]:
    """Each place where the needle starts, and the text that holds it there."""
    if len(data) < len(needle):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    return _within(offsets, _places(data, needle, _rarest_first(needle, data)), len(needle))


def _within(offsets: NDArray[Any], places: Places, length: int) -> tuple[Places, Places]:
    """The places that are followed by this many bytes of one text, and that text."""
    rows = np.searchsorted(offsets, places.astype(offsets.dtype, copy=False), "right") - 1
    fits = offsets[rows + 1] - places >= length
    return places[fits], rows[fits]


def _by_arrow(texts: pa.Array, substring: str) -> Mask:
    return true(pc.call_function("match_substring", [texts], pc.MatchSubstringOptions(substring)))


def _rarest_first(needle: bytes, data: Bytes) -> list[int]:
    """The places in the needle, ordered by how often their bytes occur in a sample of the data."""
    counts = np.bincount(data[:: len(data) // _SAMPLE | 1], minlength=256).tolist()
    return sorted(range(len(needle)), key=lambda at: counts[needle[at]])


def _places(block: Bytes, needle: bytes, order: list[int]) -> Places:
    """Where the needle starts. Its two rarest bytes rule out nearly every place."""
    count = len(block) - len(needle) + 1
    possible = block[order[0] : order[0] + count] == needle[order[0]]
    for at in order[1:2]:
        possible &= block[at : at + count] == needle[at]
    places = np.flatnonzero(possible)
    for at in order[2:]:
        if not len(places):
            break
        places = places[block[at:][places] == needle[at]]
    return places
