"""Slabs, and the summaries that list them.

A *slab* is the rows of some ids of one bucket, with all that is built from them. It is written
once, as a few parts under a key prefix of its own, and never changed: a rebuild replaces it whole.
Each segment has a *summary* of its slabs. That lies inside the state, so a query knows which slabs
it needs, and where they are, before it reads anything.
"""

from collections.abc import Iterable

import msgspec
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_BITS
from index.format.ids import SEGMENT_BUCKET_BITS, in_bucket
from index.format.lazy import lazy
from index.format.ranges import Ranges

ID_BYTES = 12  # Its bucket, and 8 random bytes. The keys of its records start with these.

# What the names of a slab's records start with.
ROWS, DIRECTORY, STORED, PATHS, WORDS = b"a", b"d", b"e", b"p", b"w"


class Bounds(msgspec.Struct, frozen=True, array_like=True):
    """The least and the greatest value of one path, as ordinals of a type."""

    code: bytes
    low: int
    high: int
    full: bool  # Every row has a value.
    spelled: bool  # The values are text, and these are the times that it spells.


class Slab(msgspec.Struct, frozen=True, omit_defaults=True, dict=True):
    """What a summary says of a slab.

    Rows that have no index are also given as slabs, with no `id`: those of an older format, and the
    fresh ones.
    """

    spans: Ranges  # Every row lies in these, and no other slab's does.
    id: bytes = b""
    rows: int = 0  # If these are fewer than the ids, the record `STORED` lists them.
    size: int = 0  # The weight of its rows, which is about their bytes in memory.
    recipe: bytes = b""  # That of the manifest for which it was built.
    worded: bool = False  # All its text is in the word index.
    pooled: bool = False  # Some keys were too many to get paths of their own.
    bounds: dict[bytes, Bounds] = {}  # By the hash of a path, for a few that rise with the rows.

    @lazy
    def bucket(self) -> int:
        return self.spans[0][0] >> BUCKET_BITS

    @lazy
    def members(self) -> range:
        return range(self.spans[0][0], self.spans[-1][1])

    @lazy
    def positions(self) -> BitMap:
        """Its spans as positions in its bucket."""
        return in_bucket(self.spans, self.bucket)

    @property
    def segment(self) -> int:
        return self.bucket >> SEGMENT_BUCKET_BITS


decode_summary = msgspec.msgpack.Decoder(tuple[Slab, ...]).decode


def encode_summary(slabs: Iterable[Slab]) -> bytes:
    return msgspec.msgpack.encode(sorted(slabs, key=lambda slab: slab.spans))
