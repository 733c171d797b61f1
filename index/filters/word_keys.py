"""The keys that a word index keeps for a text, and those that a term or a pattern needs.

A text has a key for each folded word. Short words are seldom selective, so two neighbours of up to
three characters each also have a key: both words, with a space between. A key of over 16 bytes is
replaced by its first 8 bytes, the byte FF, which UTF-8 never has, and 4 bytes of a hash.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from numpy.typing import NDArray

from index.filters.arrays import Bytes, offsets_of, stored_form, text_bytes, texts_of
from index.filters.letters import (
    ESCAPE,
    GAP,
    MARK,
    Folded,
    characters,
    code_points,
    folded_parts,
    kinds_of,
)
from index.filters.substrings import Places
from index.filters.terms import Term
from index.values.buffers import Mask, from_numpy, raw_values, text_array

Numbers = NDArray[np.uint32]
Cells = NDArray[np.uint64]  # A row of two numbers for each key: its bytes, padded with zeros.

WHOLE_BYTES = 16
KEPT_BYTES = 8
SHORT_WORD = 3

_NO_CELLS: Cells = np.empty((0, 2), np.uint64)

_BYTES_AT_ONCE = 1 << 20
_PARTS_AT_ONCE = 4
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MASKS = np.frombuffer(b"".join((b"\xff" * n).ljust(16, b"\0") for n in range(17)), "V16")
_CODE_TAIL = re.compile(r"[\[(]?[0-9;:?]*[A-Za-z]?")  # What may be the end of a colour code.


class Need(Struct, frozen=True):
    """Some key of a matching value equals this one or, if `prefix`, starts with it."""

    key: bytes
    prefix: bool


class WordNeeds(Struct, frozen=True):
    """A matching value meets all the needs. If `exact`, a value that meets them all matches.

    The most selective come first. If there are none, a matching value may still have to have a word
    with `inside` in it, unless it is among the `irregular`. `exact` is then said of that. The index
    has words in lower case, so if `is_cased`, `inside` must be found just as it is spelled.
    """

    needs: tuple[Need, ...]
    exact: bool
    inside: str = ""
    is_cased: bool = False


class Words(NamedTuple):
    """The keys of some texts. A key that a text has twice is listed twice."""

    cells: Cells  # The keys, in no order. A few may be there several times.
    codes: Numbers  # For each key of each text in turn, its place among the cells.
    texts: Numbers  # And the place of that text.


def split_words(texts: pa.Array) -> Iterator[Words]:
    """Yield the keys of the texts in order, for so many at a time that they stay in the cache."""
    parts = folded_parts(stored_form(texts))
    while some := list(islice(parts, _PARTS_AT_ONCE)):
        cells, rows = [], []
        for first, part in some:
            own_cells, counts = _split(part)
            cells.append(from_numpy(own_cells.view("V16").ravel(), pa.binary(WHOLE_BYTES)))
            rows.append(np.repeat(np.arange(first, first + len(counts), dtype=np.uint32), counts))
        encoded = pa.concat_arrays(cells).dictionary_encode()
        distinct = raw_values(encoded.dictionary, "<u8", 2).reshape(-1, 2)
        yield Words(distinct, raw_values(encoded.indices, "u4"), np.concatenate(rows))


def sorted_words(pieces: list[Words]) -> tuple[pa.Array, NDArray[np.uint64]]:
    """Return the distinct keys in order, and the distinct pairs of a key and a text in order.

    A pair has the key's place in its high half. This empties the list, to let go of its memory.
    """
    counts = [len(each.cells) for each in pieces]
    cells = [each.cells for each in pieces]
    pieces[:] = [each._replace(cells=_NO_CELLS) for each in pieces]
    keys, places = _sorted(cells)
    pairs = np.empty(stop := sum(len(each.codes) for each in pieces), np.uint64)
    for start in offsets_of(counts)[-2::-1]:
        _, codes, texts = pieces.pop()
        halves = pairs[stop - len(codes) : stop].view(np.uint32)
        halves[::2], halves[1::2], stop = texts, places[start:].take(codes), stop - len(codes)
    pairs.sort()
    return keys, pairs[np.r_[True, pairs[1:] != pairs[:-1]][: len(pairs)]]


def _sorted(pieces: list[Cells]) -> tuple[pa.Array, Numbers]:
    """Return the distinct keys of some cells in order, and each cell's place among them."""
    cells = np.concatenate([_NO_CELLS, *pieces])
    pieces.clear()
    order = np.argsort(cells[:, 0].byteswap()).astype(np.uint32)
    cells = cells.view("V16").ravel().take(order).view("<u8").reshape(-1, 2)
    is_tied, differs = cells[1:, 0] == cells[:-1, 0], cells[1:, 1] != cells[:-1, 1]
    if (is_tied & differs).any():  # Only those need to be sorted by their second halves too.
        groups = np.r_[False, ~is_tied].cumsum(dtype=np.uint32)
        is_mixed = np.zeros(groups[-1] + 1, np.bool_)
        is_mixed[groups[1:][is_tied & differs]] = True
        mixed = np.flatnonzero(is_mixed[groups])
        moved = mixed[np.lexsort((cells[mixed, 1].byteswap(), groups[mixed]))]
        order[mixed], cells[mixed] = order[moved], cells[moved]
        differs = cells[1:, 1] != cells[:-1, 1]
    is_new = np.r_[True, ~is_tied | differs][: len(cells)]
    places = np.empty(len(cells), np.uint32)
    places[order] = is_new.cumsum(dtype=np.uint32) - np.uint32(1)
    cells = cells.view("V16").ravel()[is_new].view("<u8")
    return _keys(cells), places


def irregular(texts: pa.Array, pieces: list[Words]) -> Mask:
    """Say which texts have words that their keys, from `split_words`, do not simply spell out."""
    found = _with_bytes(texts, lambda data: (data >= 0xC0) | (data == ord(ESCAPE)))
    for cells, codes, places in pieces:
        if (is_long := cells.view(np.uint8)[:, KEPT_BYTES] == 0xFF).any():
            found[places[is_long[codes]]] = True
    return found


def has_capitals(texts: pa.Array) -> Mask:
    return _with_bytes(texts, lambda data: data - np.uint8(ord("A")) < 26)


def _with_bytes(texts: pa.Array, test: Callable[[Bytes], Mask]) -> Mask:
    (data, offsets), found = text_bytes(texts), np.zeros(len(texts), np.bool_)
    for start in range(0, len(data), _BYTES_AT_ONCE):
        places = np.flatnonzero(test(data[start : start + _BYTES_AT_ONCE])) + start
        if len(places):
            first, last = offsets.searchsorted(places[[0, -1]].astype(offsets.dtype), "right")
            found[first - 1 : last] |= (
                np.diff(places.searchsorted(offsets[first - 1 : last + 1])) > 0
            )
    return found


def is_shortened(keys: pa.Array) -> Mask:
    data, offsets = text_bytes(keys.view(pa.large_string()))
    found: Mask = np.diff(offsets) > KEPT_BYTES
    found[found] = data[offsets[:-1][found] + KEPT_BYTES] == 0xFF
    return found


def leading_keys(texts: pa.Array, count: int) -> list[pa.Array] | None:
    """Return `count` sorted arrays of keys, each with one that each text has, the longest first.

    None means that some text has no key.
    """
    keys, pairs = sorted_words(list(split_words(texts)))
    places, numbers = pairs.view(np.uint32).reshape(-1, 2).T
    counts = np.bincount(places, minlength=len(texts))
    if not counts.all():
        return None
    lengths = np.diff(text_bytes(keys.view(pa.large_string()))[1])
    numbers, starts = numbers[np.lexsort((-lengths[numbers], places))], offsets_of(counts)[:-1]
    ranks = range(min(count, counts.max(initial=0)))
    chosen = (np.unique(numbers[starts + np.minimum(rank, counts - 1)]) for rank in ranks)
    return [keys.take(from_numpy(own, pa.uint32())) for own in chosen]


def _split(part: Folded) -> tuple[Cells, Places]:
    """Return the keys of the texts in order, and how many each text has."""
    starts, ends = part.words()
    lengths, firsts = ends - starts, starts.searchsorted(part.offsets)
    words = cells_of(part.data, starts, lengths)
    is_short = lengths <= SHORT_WORD
    if part.data.max(initial=0) > 127:
        counted = offsets_of(part.data >> 6 != 2)
        is_short = counted[ends] - counted[starts] <= SHORT_WORD
    ends_pair = np.zeros(len(words) + 1, np.bool_)
    ends_pair[1:-1] = is_short[:-1] & is_short[1:]
    ends_pair[firsts] = False
    seconds = np.flatnonzero(ends_pair)
    if len(seconds):
        pairs = _pairs(words, lengths, seconds)
        words = np.insert(words.view("V16").ravel(), seconds, pairs.view("V16").ravel())
    return words, np.diff(firsts + seconds.searchsorted(firsts))


def _pairs(words: Cells, lengths: Places, seconds: Places) -> Cells:
    """Return the keys that the words at `seconds` make with the words before them."""
    data = np.zeros(32 * len(seconds) + WHOLE_BYTES, np.uint8)
    starts, rows = np.arange(len(seconds)) * 32, words.view("V16").ravel()
    spaces = starts + lengths[seconds - 1]
    _windows(data, "V16")[starts] = rows[seconds - 1]
    data[spaces] = ord(" ")
    _windows(data, "V16")[spaces + 1] = rows[seconds]
    return cells_of(data, starts, spaces + 1 + lengths[seconds] - starts)


def cells_of(data: Bytes, starts: Places, lengths: Places) -> Cells:
    """Return the keys of these stretches of the data."""
    padded = np.concatenate([data, np.zeros(WHOLE_BYTES, np.uint8)])
    cells: Cells = _windows(padded, "V16")[starts].view("<u8")
    cells &= _MASKS.take(lengths, mode="clip").view("<u8")
    cells = cells.reshape(-1, 2)
    if len(long := np.flatnonzero(lengths > WHOLE_BYTES)):
        cells[long, 1] = _hashes(padded, starts[long], lengths[long]) << np.uint64(8) | 0xFF
    return cells


def _hashes(data: Bytes, starts: Places, lengths: Places) -> NDArray[np.uint64]:
    """Return four bytes for each stretch, of which none is zero. They are stored.

    A stretch is read eight bytes at a time, and the last read ends where the stretch does.
    """
    counts = (lengths + 7) // 8
    firsts = offsets_of(counts)
    steps = np.arange(firsts[-1]) - np.repeat(firsts[:-1], counts)
    places = np.minimum(8 * steps, np.repeat(lengths - 8, counts))
    state = _windows(data, "<u8")[np.repeat(starts, counts) + places]
    state += places.astype(np.uint64) * _MULTIPLIER
    for _ in range(2):
        state ^= state >> np.uint64(32)
        state *= _MULTIPLIER
    return np.add.reduceat(state, firsts[:-1]) >> np.uint64(32) | np.uint64(0x01010101)


def _windows(data: Bytes, dtype: str) -> NDArray[Any]:
    """A view of the data with an element that starts at every byte."""
    return np.ndarray((len(data) - np.dtype(dtype).itemsize + 1,), dtype, data, strides=(1,))


def _keys(cells: Cells) -> pa.Array:
    data = cells.view(np.uint8).ravel()
    used = data != 0
    halves = np.bitwise_count(used.view(np.uint64))
    return texts_of(data[used], offsets_of(halves[::2] + halves[1::2])).view(pa.large_binary())


def needs_of(term: Term) -> WordNeeds:
    """Return what a word index can say about a term."""
    words, is_open = _words_of(term.unfolded)
    is_word = words == [term.text]
    if term.prefix and is_open:
        needs = [*_whole_needs(words[:-1]), *_prefix_need(words[-1])]
        return WordNeeds(_ranked(needs), is_word and len(term.text.encode()) <= KEPT_BYTES)
    exact = is_word and len(term.text.encode()) <= WHOLE_BYTES
    return WordNeeds(_ranked(_whole_needs(words)), exact)


def like_needs(pattern: str, ignore_case: bool) -> WordNeeds:
    """Return what a word index can say about a LIKE pattern whose escape is the backslash."""
    stretches, needs = _known_stretches(pattern, ignore_case), []
    for at, stretch in enumerate(stretches):
        # What came before may be a part of a colour code, or of the first word, as this x is.
        words, is_open = _words_of(_CODE_TAIL.sub("x", stretch, count=1) if at else stretch)
        words = words[1:] if at else words
        if words and is_open and at < len(stretches) - 1:
            # What comes next may be a mark, which would change the last letter.
            last = words.pop()
            bases = np.flatnonzero(kinds_of(code_points(last)) != MARK)
            needs += _prefix_need(last[: bases[-1]])
        needs += _whole_needs(words)
    if needs:
        return WordNeeds(_ranked(needs), exact=False)
    inside = max(re.findall("[A-Za-z0-9]+", pattern), key=len, default="")
    is_cased = not (ignore_case or inside.isdigit())
    return WordNeeds((), pattern == f"%{inside}%" != "%%", inside, is_cased)


def _known_stretches(pattern: str, ignore_case: bool) -> list[str]:
    """Split a pattern wherever it does not tell what the folded text has."""
    unknown = {"%", "_", ESCAPE}
    if ignore_case and not pattern.isascii():
        pattern = pc.utf8_lower(text_array([pattern]))[0].as_py()
        unknown |= _newer_letters()
    stretches = [""]
    for piece in re.findall(r"\\?.", pattern, re.DOTALL):
        if piece in unknown:
            stretches.append("")
        else:
            stretches[-1] += piece[-1]
    return stretches


@cache
def _newer_letters() -> frozenset[str]:
    """The letters for which ILIKE knows a capital from a later Unicode, which is in no word."""
    codes = np.r_[0x80:0xD800, 0xE000:0x20000].astype(np.uint32)
    lowered = code_points(pc.utf8_lower(text_array([characters(codes)]))[0].as_py())
    return frozenset(characters(lowered[(kinds_of(codes) == GAP) & (kinds_of(lowered) != GAP)]))


def _words_of(text: str) -> tuple[list[str], bool]:
    """Return the folded words of a text, and whether it ends with one."""
    if text.isascii() and ESCAPE not in text:
        return re.findall("[a-z0-9]+", text.lower()), text[-1:].isalnum()
    folded = Folded(text_array([text]))
    data = folded.data.tobytes()
    words = [data[start:end].decode() for start, end in zip(*folded.words(), strict=True)]
    return words, bool(folded.in_word[-1:].any())


def _whole_needs(words: list[str]) -> list[Need]:
    """The keys of these neighbouring words, but for those of the words that a pair implies."""
    pairs = [pair for pair in pairwise(words) if max(map(len, pair)) <= SHORT_WORD]
    implied = {word for pair in pairs for word in pair}
    texts = [*map(" ".join, pairs), *(word for word in words if word not in implied)]
    return [Need(_key(text.encode()), prefix=False) for text in texts]


def _key(text: bytes) -> bytes:
    if len(text) <= WHOLE_BYTES:
        return text
    cell = cells_of(np.frombuffer(text, np.uint8), np.array([0]), np.array([len(text)]))
    return cell.tobytes().rstrip(b"\0")


def _prefix_need(start: str) -> list[Need]:
    return [Need(start.encode()[:KEPT_BYTES], prefix=True)] if start else []


def _ranked(needs: list[Need]) -> tuple[Need, ...]:
    return tuple(sorted(dict.fromkeys(needs), key=lambda need: (need.prefix, -len(need.key))))
