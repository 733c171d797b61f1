"""The word index: one for all the text of a slab, whatever its path.

It lists values, and not rows, so a text that many rows share is split into words once. Each lane
has a stretch of numbers: one for each value of its dictionary or, if it has none, for each row.
A lane of the second sort also lists its irregular texts, and those with capitals, under two keys.
"""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyroaring import BitMap

from index.bitmap.posting import Positions, bitmap_of, positions_of
from index.columns.directory import HEAD_BYTES, Head, read_directory
from index.columns.lane_data import LaneData
from index.columns.lanes import Lane
from index.filters import Condition, Search
from index.filters.arrays import boolean_array
from index.filters.substrings import has_substring
from index.filters.word_keys import WordNeeds, is_shortened
from index.format.ids import NO_ROWS
from index.format.records import Records
from index.format.slabs import WORDS
from index.indexes.interface import IndexKind, Traits, Verdict
from index.indexes.postings import Postings
from index.indexes.values import VALUE_INDEX
from index.indexes.word_writer import CAPITALS, IRREGULAR
from index.values import is_text
from persist.bulk import KeyRange, successor, take

_MOST_NEEDS = 8  # Further words of a long phrase would rule out little more.
_FEW_VALUES = 32
_FEWEST_INSIDE = 3  # Fewer letters are in too many words.
_LIKELY_REUSES = 8


def ranges_of(needs: WordNeeds) -> list[KeyRange]:
    some = needs.needs[:_MOST_NEEDS]
    return [(n.key, successor(n.key) if n.prefix else n.key + b"\0") for n in some]


def word_holders(records: Records, needs: WordNeeds) -> BitMap:
    """Return the numbers of the values that meet all of some needs, of which there must be one."""
    found: BitMap | None = records.memo.get(needs)
    if found is None:
        postings, (first, *others) = Postings(records, WORDS), ranges_of(needs)
        found = postings.holders([first])
        for each in others:
            found = found and found & postings.holders([each])
        records.memo[needs] = found
    return found


def holders_of_any(records: Records, keys: list[pa.Array]) -> BitMap:
    """Return the numbers of the values that have a key of each of some sorted arrays."""
    postings = Postings(records, WORDS)
    found = postings.holders_of(keys[0])
    for others in keys[1:]:
        found = found and found & postings.holders_of(others)
    return found


def _holders_inside(records: Records, letters: str) -> BitMap:
    """Return the numbers of the values that have a whole word with some letters in it."""
    postings = Postings(records, WORDS)

    def whole_words() -> tuple[pa.Array, int]:
        keys = postings.terms()
        words = keys.filter(boolean_array(~is_shortened(keys))).view(pa.large_string())
        return words, words.nbytes

    words = records.derived("whole words", whole_words)
    found = words.filter(boolean_array(has_substring(words, letters)))
    return postings.holders_of(found.view(pa.large_binary()))


def _with_letters_inside(lane: Lane, needs: WordNeeds) -> Verdict:
    def rows_under(key: bytes) -> BitMap:
        return share_of(lane.head, Postings(lane.records, WORDS).holders([(key, key + b"\0")]))

    hits = share_of(lane.head, _holders_inside(lane.records, needs.inside.lower()))
    sure = hits if needs.exact else NO_ROWS
    if needs.is_cased and needs.inside.islower():
        sure = sure and sure - rows_under(CAPITALS)
    elif needs.is_cased:
        sure, hits = NO_ROWS, hits & rows_under(CAPITALS)
    odd = rows_under(IRREGULAR)
    return Verdict(sure - odd, hits - sure | odd)


def _cost_of_all_words(records: Records) -> float:
    """They stay in the cache, so a handle that asks a second time spreads their cost over more."""
    query, postings = records.memo.setdefault("query", object()), Postings(records, WORDS)
    first, blocks = records.derived(
        "first to ask for all words", lambda: ((query, postings.count_blocks([(b"", None)])), 100)
    )
    return max(1, blocks if first is query else blocks / _LIKELY_REUSES)


class WordedLanes:
    """Which of a slab's lanes of text are in its word index, and which `others` are not."""

    def __init__(self, heads: list[Head]) -> None:
        self.heads = sorted(filter(WORD_INDEX.covers, heads), key=lambda head: head.words_at)
        self.others = [head for head in heads if is_text(head.type) and not WORD_INDEX.covers(head)]
        self._starts = [head.words_at for head in self.heads]

    @classmethod
    def of(cls, records: Records) -> "WordedLanes":
        def make() -> tuple[WordedLanes, int]:
            heads = read_directory(records).heads
            return cls(heads), HEAD_BYTES * len(heads)

        return records.derived("worded lanes", make)

    def among(self, numbers: BitMap) -> Iterator[Head]:
        """Yield the lanes that have some numbers."""
        passed, starts = 0, self._starts
        while passed < len(numbers):
            yield self.heads[(at := bisect_right(starts, numbers[passed])) - 1]
            passed = numbers.rank(starts[at] - 1) if at < len(starts) else len(numbers)


def share_of(head: Head, numbers: BitMap) -> BitMap:
    """Return a lane's share of some numbers, as places in its dictionary or else as rows."""
    count = head.distinct if head.zones else head.stop - head.first
    if numbers.range_cardinality(head.words_at, head.words_at + count) < len(numbers):
        numbers = numbers & BitMap(range(head.words_at, head.words_at + count))
    return numbers.shift((0 if head.zones else head.first) - head.words_at)


def rows_with_values(lane: Lane, places: Positions) -> BitMap:
    """Return the rows that have the values at some rising places of a lane's dictionary."""
    # Where requests are slow, the lane's codes have come with its dictionary.
    if VALUE_INDEX.covers(lane.head) and len(places) <= _FEW_VALUES and not lane.records.is_remote:
        return VALUE_INDEX.postings(lane).holders_of(take(lane.keys, places))
    if len(places) == len(lane.head.zones) == 1:  # A search may meet hundreds of such lanes.
        (chunk,) = lane.load([0])
        return bitmap_of(chunk.positions()[chunk.codes == places[0]])
    chosen = np.zeros(lane.head.distinct, np.bool_)
    chosen[places] = True
    return lane.rows_with(chosen, lane.rows)


class _Words(IndexKind):
    name = "words"

    def suits(self, data: LaneData, traits: Traits) -> bool:
        return False  # `search` decides, and a `WordWriter` builds it for all lanes at once.

    def size(self, lane: Lane) -> int:
        def bytes_per_text() -> tuple[float, int]:
            texts = sum(head.distinct or head.count for head in WordedLanes.of(lane.records).heads)
            return lane.records.size_of(WORDS) / texts, 100

        each = lane.records.derived("bytes of words for a text", bytes_per_text)
        return round(each * (lane.head.distinct or lane.head.count))

    def cost(self, lane: Lane, condition: Condition) -> float | None:
        if lane.head.zones and not isinstance(condition, Search):
            return None
        if (needs := condition.word_needs) is not None and len(needs.inside) >= _FEWEST_INSIDE:
            return _cost_of_all_words(lane.records)
        return 0.5 if needs is not None and needs.needs else None

    def decides(self, lane: Lane, condition: Condition) -> bool:
        needs = condition.word_needs
        return bool(lane.head.zones) or (needs is not None and needs.exact and not needs.is_cased)

    def lookup(self, lane: Lane, condition: Condition) -> Verdict:
        needs, head = condition.word_needs, lane.head
        assert needs is not None
        if needs.inside:
            return _with_letters_inside(lane, needs)
        hits = share_of(head, word_holders(lane.records, needs))
        # In a row with several values, each need could be met by another.
        exact = needs.exact and len(needs.needs) <= (1 if head.has_several else _MOST_NEEDS)
        if not (hits and head.zones):
            return Verdict(hits, NO_ROWS) if exact else Verdict(NO_ROWS, hits)
        places = positions_of(hits)
        lane.expect()
        if not exact:
            places = places[condition.test(take(lane.dictionary, places))]
        return Verdict(rows_with_values(lane, places), NO_ROWS)


WORD_INDEX = _Words()
