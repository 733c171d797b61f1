"""The index of values: the rows that have each distinct value."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_SIZE, positions_of
from index.columns.directory import VALUES
from index.columns.lanes import Lane, LaneData
from index.filters import Condition
from index.format.ids import NO_ROWS, less
from index.indexes.interface import FEW_VALUES, IndexKind, Traits, Verdict, is_single, sought
from index.indexes.postings import Listing, Postings, listed
from index.values import ValueSet, decode_keys, has_ordinals, is_keyed, is_text
from persist.bulk import Ints, KeyRange, binary_array

_FEW_NUMBERS = _FEW_TEXTS = 1024
_MOST_RANGES = 32
_OBJECT_BYTES = 400  # About what Python takes for a few small objects.


class Keys(NamedTuple):
    """A set of values as the keys of one type."""

    ranges: list[KeyRange]
    singles: pa.Array | None  # The same, if each range is one key.
    is_inverse: bool  # The set is all values but those.


@lru_cache(maxsize=256)
def keys_of(values: ValueSet, kind: pa.DataType) -> Keys:
    values, is_inverse = sought(values)
    ranges: list[KeyRange] = list(values.key_ranges(kind))
    singles = binary_array([low for low, _ in ranges]) if all(map(is_single, ranges)) else None
    return Keys(ranges, singles, is_inverse)


def keys_for(lane: Lane, condition: Condition) -> Keys | None:
    """Return the keys by which an index could find the rows that pass, if there are any."""
    if (values := condition.passing(lane.type)) is None:
        return None
    keys = keys_of(values, lane.type)
    # A row that has one of the values that fail may also have one that passes.
    return None if keys.is_inverse and lane.head.has_several else keys


def _in_any_case(lane: Lane, condition: Condition) -> Sequence[str] | None:
    """Return the texts that pass, in lower case, if a small dictionary can tell their spellings."""
    head = lane.head
    is_small = head.zones and head.distinct <= _FEW_TEXTS and is_text(lane.type)
    return condition.in_lower_case if is_small else None


def _holders_in_any_case(lane: Lane, postings: Postings, texts: Sequence[str]) -> BitMap:
    """Many rules ask for the same few texts, so each one's rows stay in the cache."""

    def spellings() -> tuple[dict[str, list[KeyRange]], int]:
        found: dict[str, list[KeyRange]] = {}
        lowered = pc.utf8_lower(lane.dictionary).to_pylist()
        for text, key in zip(lowered, lane.keys.to_pylist(), strict=True):
            found.setdefault(text, []).append((key, key + b"\0"))
        return found, 3 * lane.keys.nbytes + _OBJECT_BYTES * len(found)

    def holders(text: str) -> tuple[BitMap, int]:
        rows = postings.holders(known[text])
        return rows, _OBJECT_BYTES + min(2 * len(rows), BUCKET_SIZE // 8)

    name, derived = lane.head.name_of(VALUES).hex(), lane.records.derived
    known = derived(f"spellings in {name}", spellings)
    found = [derived(f"{name} {text}", partial(holders, text)) for text in texts if text in known]
    return found[0] if len(found) == 1 else NO_ROWS.union(*found)


class _Values(IndexKind):
    name, record = "values", VALUES

    def suits(self, data: LaneData, traits: Traits) -> bool:
        if not is_keyed(data.type) or traits.wanted != "auto":
            return is_keyed(data.type) and traits.wanted == "values"
        if not traits.is_common or traits.is_unique or not has_ordinals(data.type):
            return traits.is_common and not traits.is_unique
        sample = data.ordinals[:: 1 + data.count // (4 * _FEW_NUMBERS)]
        return len(np.unique(sample)) <= _FEW_NUMBERS and data.distinct <= _FEW_NUMBERS

    def listing(self, data: LaneData) -> Listing:
        return listed(*data.coded, data.rows)

    def cost(self, lane: Lane, condition: Condition) -> float | None:
        if (keys := keys_for(lane, condition)) is None:
            return None if _in_any_case(lane, condition) is None else 0.1
        if keys.singles is not None:
            return 0.1 if len(keys.ranges) <= FEW_VALUES else len(keys.ranges) / 64
        if len(keys.ranges) > _MOST_RANGES:
            return None
        return self.postings(lane).count_blocks(keys.ranges)

    def lookup(self, lane: Lane, condition: Condition) -> Verdict:
        if (texts := _in_any_case(lane, condition)) is not None:
            return Verdict(_holders_in_any_case(lane, self.postings(lane), texts), NO_ROWS)
        keys, postings = keys_for(lane, condition), self.postings(lane)
        assert keys is not None
        if keys.singles is None or len(keys.ranges) <= FEW_VALUES:
            hits = postings.holders(keys.ranges)
        else:
            hits = postings.holders_of(keys.singles)
        return Verdict(less(lane.rows, hits) if keys.is_inverse else hits, NO_ROWS)


def count_values(lane: Lane, among: BitMap) -> tuple[pa.Array, Ints]:
    """Return each value that some rows have, and in how many of them it is."""
    terms, counts, wanted = [], [], None
    for page in VALUE_INDEX.postings(lane).pages():
        terms.append(page.terms)
        if page.bitmap is not None:
            counts.append(np.array([among.intersection_cardinality(page.bitmap)]))
            continue
        if wanted is None:
            wanted = np.zeros(max(lane.head.stop, among.max() + 1), np.bool_)
            wanted[positions_of(among)] = True
        owners, rows = page.numbers_of(np.arange(len(page.terms)))
        counts.append(np.bincount(owners[wanted[rows]], minlength=len(page.terms)))
    return decode_keys(pa.concat_arrays(terms), lane.type), np.concatenate(counts)


VALUE_INDEX = _Values()
