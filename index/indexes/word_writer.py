"""Gathering the words of a slab's text, for its word index."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from index.columns.directory import Head
from index.columns.lane_data import LaneData
from index.filters.word_keys import (
    WHOLE_BYTES,
    Cells,
    Words,
    has_capitals,
    irregular,
    sorted_words,
    split_words,
)
from index.indexes.postings import Listing

IRREGULAR = b"\xff"  # The key of the texts whose words their other keys do not simply spell out.
CAPITALS = b"\xfe"  # That of the other texts that have a capital letter.


class WordWriter:
    """Gathers the words of some lanes."""

    def __init__(self) -> None:
        self.next_number = 0
        self._pieces: list[Words] = []  # These have the numbers of the texts as their places.
        self._waiting: list[pa.Array] = []  # Dictionaries, which are split together.

    def add(self, data: LaneData, head: Head) -> None:
        if head.zones:
            self._waiting.append(data.coded[0].view(pa.large_string()))
            self.next_number += len(self._waiting[-1])
            return
        self.split_waiting()
        numbers = data.rows - np.uint32(head.first) + np.uint32(self.next_number)
        pieces = list(split_words(data.values))
        is_odd = irregular(data.values, pieces)
        for key, marked in ((IRREGULAR, is_odd), (CAPITALS, has_capitals(data.values) & ~is_odd)):
            if len(own := numbers[marked]):
                self._pieces.append(Words(_cell_of(key), np.zeros(len(own), np.uint32), own))
        self._pieces += [each._replace(texts=numbers.take(each.texts)) for each in pieces]
        self.next_number += head.stop - head.first

    def split_waiting(self) -> None:
        if self._waiting:
            texts, self._waiting = pa.concat_arrays(self._waiting), []
            self._append(split_words(texts), self.next_number - len(texts))

    def extend(self, later: "WordWriter") -> int:
        """Take over another's words, and return the number that its first now has."""
        self.split_waiting()
        later.split_waiting()
        first, pieces, later._pieces = self.next_number, later._pieces, []
        self._append(pieces, first)
        self.next_number += later.next_number
        return first

    def _append(self, pieces: Iterable[Words], first: int) -> None:
        self._pieces += [each._replace(texts=each.texts + np.uint32(first)) for each in pieces]

    def listing(self) -> Listing | None:
        self.split_waiting()
        keys, pairs = sorted_words(self._pieces)
        if not len(keys):
            return None
        starts = pairs.searchsorted(np.arange(len(keys) + 1, dtype=np.uint64) << np.uint64(32))
        return Listing(keys, starts, pairs.astype(np.uint32))


def _cell_of(key: bytes) -> Cells:
    return np.frombuffer(key.ljust(WHOLE_BYTES, b"\0"), np.uint64).reshape(1, 2)
