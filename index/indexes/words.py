"""The search index: the rows whose text has each word."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyroaring import BitMap

from index.filters import MOST_KEY_BYTES, Like, Need, OnePath, Search, split_words, word_needs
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
from index.values.buffers import true, whole
from persist.bulk import Mask, binary_buffers, order_of, successor, take

_ORDER = {"word": 0, "prefix": 1, "suffix": 2, "inside": 3}  # The cheapest first.


class _Words(PostedKind):
    def listing(self, rows: PathValues) -> Listing:
        texts, positions = rows.present
        words, codes, holders = split_words(whole(texts))
        order = order_of(words, presorted=False)
        places = np.empty(len(words), np.uint32)
        places[order] = np.arange(len(words), dtype=np.uint32)
        return listed(take(words, order), places.take(codes), positions.take(holders))

    def serves(self, leaf: OnePath) -> bool:
        return word_needs(leaf) is not None

    def keys_for(self, index: Index, leaf: OnePath) -> Iterator[BitmapKey]:
        asked = word_needs(leaf)
        words = [need.text for need in asked.needs if need.kind == "word"] if asked else []
        return (entry_key(each.id, word) for each in index.variants for word in words[:FEW_TERMS])

    def lookup(self, index: Index, leaf: OnePath, probe: Probe) -> Verdict | None:
        assert isinstance(leaf, Search | Like)
        name = "needs", id(leaf)
        if (asked := probe.meter.memo.get(name)) is None:
            asked = probe.meter.memo[name] = word_needs(leaf)
        assert asked is not None
        hits, exact, helped = probe.among, asked.exact, False
        for need in sorted(asked.needs, key=lambda need: _ORDER[need.kind]):
            if not hits:
                break
            # The fewer rows are left, the sooner reading them beats reading more postings.
            narrowed = probe._replace(rival_cost=min(probe.rival_cost, len(hits)))
            found = [_holders(narrowed, variant, need) for variant in index.variants]
            usable = [bitmap for bitmap in found if bitmap is not None]
            if len(usable) < len(found):
                exact = False
            else:
                hits, helped = hits & (usable[0] if len(usable) == 1 else _union(usable)), True
        return verdict(leaf, probe, hits, exact, leaf.negated) if helped else None


def _union(bitmaps: list[BitMap]) -> BitMap:
    return BitMap().union(*bitmaps)


def _holders(probe: Probe, variant: Variant, need: Need) -> BitMap | None:
    if need.kind == "word":
        return holders_of_terms(probe, variant, [need.text])
    span = (need.text, successor(need.text)) if need.kind == "prefix" else (b"", None)
    return holders_in_ranges(probe, variant, need, [span], partial(_meets, need))


def _meets(need: Need, words: pa.Array) -> Mask:
    if need.kind == "prefix":
        return true(pc.starts_with(words, need.text))
    found = (pc.ends_with if need.kind == "suffix" else pc.match_substring)(words, need.text)
    cut_short: Mask = np.diff(binary_buffers(words)[0]) >= MOST_KEY_BYTES
    return true(found) | cut_short


WORDS = _Words()
