"""The index of values: the rows that have each distinct value."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyroaring import BitMap

from index.bitmap.posting import positions_of
from index.columns.directory import VALUES
from index.columns.lane_data import LaneData
from index.columns.lanes import Lane
from index.filters import Condition
from index.format.ids import NO_ROWS, less
from index.format.lazy import lazy
from index.format.type_codes import type_of
from index.indexes.interface import FEW_VALUES, IndexKind, Traits, Verdict, sought
from index.indexes.postings import Listing, is_single, listed
from index.values import ValueSet, decode_keys, has_ordinals, is_keyed, is_text
from persist.bulk import Ints, KeyRange, binary_array

_FEW_NUMBERS = _FEW_TEXTS = 1024
_MOST_RANGES = 32
_OBJECT_BYTES = 400  # About what Python takes for a few small objects.


class Keys:
    """A set of values as the keys of one type."""

    def __init__(self, values: ValueSet, kind: pa.DataType) -> None:
        values, self.is_inverse = sought(values)  # The set may be all values but these.
        self.ranges: list[KeyRange] = list(values.key_ranges(kind))
        self.are_single = all(map(is_single, self.ranges))

    @lazy
    def singles(self) -> pa.Array | None:
        return binary_array([low for low, _ in self.ranges]) if self.are_single else None


@lru_cache(maxsize=256)
def keys_of(condition: Condition, code: bytes) -> Keys | None:
    """Return the keys of the values of a type that pass, if they are a few intervals."""
    values = condition.passing(kind := type_of(code))
    return None if values is None else Keys(values, kind)


def keys_for(lane: Lane, condition: Condition) -> Keys | None:
    """Return the keys by which an index could find the rows that pass, if there are any."""
    keys = keys_of(condition, lane.head.code)
    # A row that has one of the values that fail may also have one that passes.
    return None if keys and keys.is_inverse and lane.head.has_several else keys


def _in_any_case(lane: Lane, condition: Condition) -> Sequence[str] | None:
    """Return the texts that pass, in lower case, if a small dictionary can tell their spellings."""
    head = lane.head
    is_small = head.zones and head.distinct <= _FEW_TEXTS and is_text(lane.type)
    return condition.in_lower_case if is_small else None


def _holders_in_any_case(lane: Lane, texts: Sequence[str]) -> BitMap:
    def spellings() -> tuple[dict[str, list[KeyRange]], int]:
        found: dict[str, list[KeyRange]] = {}
        lowered = pc.utf8_lower(lane.dictionary).to_pylist()
        for text, key in zip(lowered, lane.keys.to_pylist(), strict=True):
            found.setdefault(text, []).append((key, key + b"\0"))
        return found, 3 * lane.keys.nbytes + _OBJECT_BYTES * len(found)

    known = lane.records.derived(f"spellings in {lane.head.name_of(VALUES).hex()}", spellings)
    ranges = {each for text in texts for each in known.get(text, ())}
    return VALUE_INDEX.postings(lane).holders(sorted(ranges))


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
        if keys.are_single:
            return 0.1 if len(keys.ranges) <= FEW_VALUES else len(keys.ranges) / 64
        if len(keys.ranges) > _MOST_RANGES:
            return None
        return self.postings(lane).count_blocks(keys.ranges)

    def decides(self, lane: Lane, condition: Condition) -> bool:
        return True

    def lookup(self, lane: Lane, condition: Condition) -> Verdict:
        keys, postings = keys_for(lane, condition), self.postings(lane)
        if keys is None:
            return Verdict(_holders_in_any_case(lane, condition.in_lower_case or ()), NO_ROWS)
        if keys.are_single and len(keys.ranges) > FEW_VALUES:
            hits = postings.holders_of(keys.singles)
        else:
            hits = postings.holders(keys.ranges)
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
