"""The index of values: the rows that have each distinct value, or a list that holds it."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from msgspec.structs import replace
from pyroaring import BitMap

from index.filters import Among, Contains, IsEmpty, IsNull, OnePath, leaf_matches
from index.format.manifest import Index, Variant
from index.format.postings import entry_key
from index.indexes.interface import PathValues, Probe, Verdict
from index.indexes.posted import (
    FEW_TERMS,
    Listing,
    PostedKind,
    holders_in_ranges,
    holders_of_terms,
    listed,
    verdict,
)
from index.scan import BitmapKey
from index.values import ValueSet, decode_keys
from persist.bulk import Mask


def single_keys(values: ValueSet, variant: Variant, most: int) -> list[bytes] | None:
    """Return the key of each value of a set, if it is at most so many single values."""
    if len(values.edges) > 2 * most:
        return None
    spans = values.key_ranges(variant.type)
    return [low for low, _ in spans] if all(high == low + b"\0" for low, high in spans) else None


def sought(leaf: Among | Contains) -> tuple[ValueSet, bool]:
    """Return the values to look for, and whether the condition holds for rows that lack them."""
    if isinstance(leaf, Contains):
        return leaf.values, leaf.negated
    edges, domain = leaf.values.edges, leaf.values.domain
    # A set that reaches both ends of its domain is all values but some.
    if len(edges) % 2 and edges[0] == (domain.low if domain.width else b""):
        return leaf.values.complement(), True
    return leaf.values, False


class _Values(PostedKind):
    def listing(self, rows: PathValues) -> Listing:
        return listed(*rows.coded, rows.present[1])

    def serves(self, leaf: OnePath) -> bool:
        return not isinstance(leaf, IsNull | IsEmpty)

    def keys_for(self, index: Index, leaf: OnePath) -> Iterator[BitmapKey]:
        for variant in index.variants if isinstance(leaf, Among | Contains) else ():
            assert isinstance(leaf, Among | Contains)
            for key in single_keys(sought(leaf)[0], variant, FEW_TERMS) or ():
                yield entry_key(variant.id, key)

    def lookup(self, index: Index, leaf: OnePath, probe: Probe) -> Verdict | None:
        hits = BitMap()
        values, negated = (
            sought(leaf) if isinstance(leaf, Among | Contains) else (None, leaf.negated)
        )
        for variant in index.variants:
            if values is None:
                # The condition is decided once for each distinct value, and not for each row.
                holds = partial(_holds, replace(leaf, negated=False), variant)
                own = holders_in_ranges(probe, variant, leaf, [(b"", None)], holds)
            else:
                own = _holders(probe, variant, leaf, values)
            if own is None:
                return None
            hits = hits | own if hits else own
        return verdict(leaf, probe, hits, True, negated)


def _holders(probe: Probe, variant: Variant, leaf: OnePath, values: ValueSet) -> BitMap | None:
    if (keys := single_keys(values, variant, FEW_TERMS)) is not None:
        return holders_of_terms(probe, variant, keys)
    name = "key ranges", variant.id, id(leaf)
    if (spans := probe.meter.memo.get(name)) is None:
        spans = probe.meter.memo[name] = values.key_ranges(variant.type)
    if not spans:
        return BitMap()
    wanted = partial(values.contains_keys, stored_type=variant.type)
    return holders_in_ranges(probe, variant, leaf, spans, wanted)


def _holds(leaf: OnePath, variant: Variant, keys: pa.Array) -> Mask:
    return leaf_matches(leaf, decode_keys(keys, variant.type))


VALUES = _Values()
