"""What the parsers of every type share: how much they may assume, and how they refuse."""

from collections.abc import Callable, Collection
from enum import IntEnum

import pyarrow as pa
import pyarrow.compute as pc

from index.values.buffers import binary_array


class Trust(IntEnum):
    """How far it is known that the values are of the type. More trust admits more spellings."""

    GUESSED = 0  # Only the values themselves suggest it.
    INFERRED = 1  # The column has it for its earlier values. "yes" is true, and 5.0 is 5.
    KNOWN = 2  # The column is meant to have it. 20250304 is a date, but nothing is lost.
    DECLARED = 3  # The user named it. 0870 is 870, and floats may round.


class MisfitError(ValueError):
    """Some value is not of the type."""


def require(condition: object) -> None:
    if not condition:
        raise MisfitError


def all_match(values: pa.Array, pattern: str) -> bool:
    return not pc.match_substring_regex(values, pattern).false_count


def any_match(values: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(values, pattern).true_count)


def first_misfit(values: pa.Array, fits: Callable[[pa.Array], bool]) -> int | None:
    """The position of the first value that does not fit, or None if all do."""
    # Most wrong types fail on the first value, which saves looking at the rest.
    if not fits(values[:1]):
        return 0
    if fits(values):
        return None
    good, bad = 1, len(values)
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if fits(values[:middle]) else (good, middle)
    return good


def strings(words: Collection[str]) -> pa.Array:
    """Like `pa.array`, which would import pandas and so take longer than most small loads."""
    encoded = binary_array([word.encode(errors="surrogateescape") for word in words])
    return encoded.cast(pa.binary()).view(pa.string())


def constant(number: float) -> pa.Scalar:
    return strings([str(number)]).cast(pa.float64())[0]
