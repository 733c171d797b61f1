"""Cells of CSV and logs, in a column that holds both numbers and other values.

Each cell is judged alone, so that it means the same whichever cells share its file.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

from index.values import LOOSE
from index.values.buffers import text_array
from index.values.json_text import encode
from index.values.parsing.checks import all_match, any_match, strings
from index.values.parsing.numbers import plain_number

# A number as JSON spells it. Longer digits are an id, and 1234e56 is a short hash.
_NUMBER = (
    r"^\s*-?((0|[1-9]\d{0,18})|(0|[1-9]\d{0,16})\.\d{1,20}([eE][-+]?\d\d?\d?)?"
    r"|\d[eE]([-+]\d\d?\d?|[1-9]\d?))\s*$"
)
_COMMA_NUMBER = r"^\s*-?(0|[1-9]\d*),(\d\d?|\d{4,})\s*$"
# Numbers, and codes that could be taken for them: 0870, +4412, 1.2.3, 1234e56.
_DIGITS = r"^\s*([-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?)?\s*$"


def has_numbers(cells: pa.Array) -> bool:
    return any_match(cells, _NUMBER)


def has_decimal_commas(cells: pa.Array) -> bool:
    return any_match(cells, _COMMA_NUMBER)


def has_words(cells: pa.Array) -> bool:
    """Whether some cell is neither a number nor a code of digits."""
    return not all_match(cells, _DIGITS)


def are_codes(cells: pa.Array) -> bool:
    return any_match(cells, r"\d") and not has_words(cells)


def is_version(name: str) -> bool:
    return bool(re.search(r"(?:^|[^a-zA-Z])(?i:version|ver|release)$|[a-z]Version$", name))


def as_loose(cells: pa.Array, mark: str) -> pa.Array:
    """The cells as JSON: numbers where they spell one with this decimal `mark`, or else strings.

    With no `mark`, all are strings.
    """
    quote, nothing = strings(['"', ""])
    if any_match(cells, r'["\\\x00-\x1f]'):
        quoted = (None if cell is None else encode(cell) for cell in cells.to_pylist())
        texts = text_array(quoted, pa.string())
    else:
        texts = pc.binary_join_element_wise(quote, cells, quote, nothing)
    if mark:
        numbers = pc.utf8_trim_whitespace(cells)
        numbers = numbers if mark == "." else plain_number(numbers, mark, sure=False)
        texts = pc.if_else(pc.match_substring_regex(numbers, _NUMBER), numbers, texts)
    return pa.ExtensionArray.from_storage(LOOSE, texts)
