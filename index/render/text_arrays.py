"""Operations on Arrow arrays of text.

Python values are wrapped here by hand, because Arrow's own conversion imports pandas.
"""

from collections.abc import Callable
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from index.values.buffers import raw_values, text_array

TEXT = pa.large_string()


@lru_cache(maxsize=1024)
def constant(text: str) -> pa.Scalar:
    return text_array([text])[0]


def joined(*parts: pa.Array | str, between: str = "") -> pa.Array:
    """Concatenate row by row. A row with a null part is null."""
    arrays = [constant(part) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*arrays, constant(between))


def filled(texts: pa.Array, null: str) -> pa.Array:
    return pc.coalesce(texts, constant(null)) if texts.null_count else texts


def matching(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, pattern)


def changed(texts: pa.Array, where: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Change some of the rows, at no cost for the others."""
    if not where.true_count:
        return texts
    return pc.replace_with_mask(texts, where, change(texts.filter(where)))


def rewritten(texts: pa.Array, pattern: str, rewrite: Callable[[str], str]) -> pa.Array:
    """Pass the rows that match a pattern through a Python function."""
    return changed(
        texts, matching(texts, pattern), lambda some: text_array(map(rewrite, some.to_pylist()))
    )


def as_lines(texts: pa.Array) -> memoryview:
    """The UTF-8 of rows that are not null, with a line feed after each."""
    if not len(texts):
        return memoryview(b"")
    lines = joined(texts, "\n")
    start = int(raw_values(lines, "i8")[0])
    return memoryview(lines.buffers()[2])[start : start + pc.sum(pc.binary_length(lines)).as_py()]
