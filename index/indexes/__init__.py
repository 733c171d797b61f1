"""The kinds of index, behind one interface: `build` entries from rows, and `lookup` a condition.

A lookup says which rows surely match and which may. Every row that an index does not cover is one
that may, and is checked some other way. So an index is correct at every moment of being built.
"""

from index.format.manifest import Kind
from index.indexes.hashes import HASHES
from index.indexes.interface import IndexKind, Meter, PathValues, Probe, Verdict
from index.indexes.lanes import LANES, Lane
from index.indexes.values import VALUES
from index.indexes.words import WORDS
from index.indexes.zones import ZONE_INDEX

# In the order in which a query tries them.
KINDS: dict[Kind, IndexKind] = {
    "zones": ZONE_INDEX,
    "words": WORDS,  # Before values, which would test every distinct text.
    "values": VALUES,
    "hashes": HASHES,
    "lane": LANES,
}

__all__ = ["KINDS", "IndexKind", "Lane", "Meter", "PathValues", "Probe", "Verdict"]
