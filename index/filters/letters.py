"""What a word is, and the folded form in which a search compares text.

Folding lowers each letter, composes it with its marks, and cuts a terminal's colour code down to
its first character. A word is a longest run of letters and digits, or one letter of a script
without spaces. A combining mark is part of the character before it, whatever that is.
"""

import unicodedata
from collections.abc import Iterator
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from index.filters.arrays import Bytes, boolean_array, text_bytes, texts_of
from index.filters.substrings import Places
from index.values.buffers import text_array

Codes = NDArray[np.uint32]

ESCAPE = "\x1b"
COLOUR_CODE = r"\x1b(?:\[[0-9;:?]*[A-Za-z]|\(B)"

# The kinds of character.
GAP, LETTER, UNSPACED, MARK = range(4)

_BYTES_AT_ONCE = 1 << 18  # The masks of this many bytes stay in the processor's cache.
_TABLE_SIZE = 0xE0200  # No letter, digit or mark lies beyond.
_SPACE = ord(" ")


class Folded:
    """Some texts, folded, and where their words lie.

    Attributes:
        data: The bytes of all the texts.
        offsets: Where each text starts, followed by the end.
        in_word: For each byte, whether it is part of a word.
        joined: For each byte and for the end, whether a cut before it would cut a word.
    """

    def __init__(self, texts: pa.Array) -> None:
        self.data, self.offsets = _fold(texts)
        self.in_word = (self.data - np.uint8(ord("a")) < 26) | (self.data - np.uint8(ord("0")) < 10)
        self.joined = np.zeros(len(self.data) + 1, np.bool_)
        if self.data.max(initial=0) < 128:
            np.logical_and(self.in_word[:-1], self.in_word[1:], out=self.joined[1:-1])
        else:
            self._find_wide_words()
        self.joined[self.offsets] = False

    def _find_wide_words(self) -> None:
        kinds = self.in_word.view(np.uint8)
        is_wide = self.data > 127
        kinds[is_wide] = MARK  # The later bytes of a character extend it, just as a mark does.
        kinds[self.data >= 0xC0] = kinds_of(code_points(self.data[is_wide].tobytes().decode()))
        firsts = self.offsets[self.offsets < len(kinds)]
        kinds[firsts[kinds[firsts] == MARK]] = GAP
        extends = kinds == MARK
        bases = np.flatnonzero(~extends)
        kinds = np.repeat(kinds[bases], np.diff(bases, append=len(kinds)))
        self.in_word = kinds != GAP
        self.joined[:-1] = extends & self.in_word
        self.joined[1:-1] |= (kinds[:-1] == LETTER) & (kinds[1:] == LETTER)

    def words(self) -> tuple[Places, Places]:
        """Return where each word starts, and where it ends."""
        starts = np.flatnonzero(self.in_word > self.joined[:-1])
        return starts, np.flatnonzero(self.in_word > self.joined[1:]) + 1


def folded_parts(texts: pa.Array) -> Iterator[tuple[int, Folded]]:
    """Fold the texts a few at a time, and give the place of the first. A null becomes empty."""
    if texts.null_count == len(texts):
        return
    offsets = text_bytes(texts)[1].astype(np.int64, copy=False)
    start = 0
    while start < len(texts):
        stop = max(start + 1, int(offsets.searchsorted(offsets[start] + _BYTES_AT_ONCE)) - 1)
        yield start, Folded(texts.slice(start, stop - start))
        start = stop


def fold_text(text: str) -> str:
    if text.isascii() and ESCAPE not in text:
        return text.lower()
    return _fold(text_array([text]))[0].tobytes().decode()


def _fold(texts: pa.Array) -> tuple[Bytes, Places]:
    if texts.null_count:
        texts = pc.coalesce(texts, text_array([""]).cast(texts.type)[0])
    data, offsets = text_bytes(texts)
    if (data == ord(ESCAPE)).any():
        data, offsets = text_bytes(pc.replace_substring_regex(texts, COLOUR_CODE, ESCAPE))
    data = lower_ascii(data)
    if data.max(initial=0) > 127:
        texts, is_wide = texts_of(data, offsets), np.zeros(len(texts), np.bool_)
        is_wide[offsets.searchsorted(np.flatnonzero(data >= 0xC0), "right") - 1] = True
        chosen = boolean_array(is_wide)
        folded = _fold_wide(texts.filter(chosen))
        data, offsets = text_bytes(pc.replace_with_mask(texts, chosen, folded))
    return data, offsets.astype(np.int64, copy=False)


def lower_ascii(data: Bytes) -> Bytes:
    lowered: Bytes = (data - np.uint8(ord("A")) < 26).view(np.uint8) * np.uint8(32)
    lowered |= data
    return lowered


def _fold_wide(texts: pa.Array) -> pa.Array:
    """Fold the texts as one string, with a character after each that no valid text has."""
    end = "\ud800"
    codes = code_points(end.join([*texts.to_pylist(), ""]))
    # Python sees only the characters in our tables, whose composition no later Unicode changes.
    is_gap = kinds_of(codes) == GAP
    known = np.where(is_gap, _SPACE, _tables()[1].take(codes, mode="clip"))
    # A capital I with a dot is lowered to a plain i, so its decomposed form must be too.
    decomposed = unicodedata.normalize("NFD", characters(known))
    while "i\u0307" in decomposed:
        decomposed = decomposed.replace("i\u0307", "i")
    folded = code_points(unicodedata.normalize("NFC", decomposed)).copy()
    folded[folded == _SPACE] = codes[is_gap]
    data = np.frombuffer(characters(folded).encode(errors="replace"), np.uint8)
    ends = np.flatnonzero(data >> 6 != 2)[folded == ord(end)]
    return texts_of(np.delete(data, ends), np.r_[0, ends - np.arange(len(ends))])


def kinds_of(codes: Codes) -> Bytes:
    return _tables()[0].take(codes, mode="clip")


def code_points(text: str) -> Codes:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def characters(codes: Codes) -> str:
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


@cache
def _tables() -> tuple[Bytes, Codes]:
    """For each code point, its kind and its lower case."""
    from index.filters import unicode

    kinds, lower = np.zeros(_TABLE_SIZE, np.uint8), np.arange(_TABLE_SIZE, dtype=np.uint32)
    for first, last in _rows(unicode.LETTERS_AND_DIGITS):
        kinds[first : last + 1] = LETTER
    for first, last in _rows(unicode.UNSPACED):
        kinds[first : last + 1] *= UNSPACED
    for first, last in _rows(unicode.MARKS):
        kinds[first : last + 1] = MARK
    for first, last, step, shift in _rows(unicode.LOWER_CASE):
        lower[first : last + 1 : step] = np.arange(first, last + 1, step) + shift
    return kinds, lower


def _rows(table: str) -> list[list[int]]:
    return [[int(number, 16) for number in row.split(":")] for row in table.split()]
