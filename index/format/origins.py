"""Which row an updated row began as.

`update` deletes a row and adds a *copy* with a new id. The copy's *origin* is the id that the row
had first, however many updates ago. Any other row is its own origin. A record lists the origins of
some neighbouring copies. It is restored with them, and `compact` removes it once they are erased.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from index.bitmap.posting import BUCKET_BITS
from index.format import ranges
from index.format.ids import inside, touched
from index.format.streams import parts_of_pairs
from index.format.version import TableVersion
from persist.bulk import Destination, Ints, Part, pack, unpack

_RECORD_BITS = 12  # A record's ids differ in only so many bits.


class Copies(NamedTuple):
    """Some rows, by rising id or by their place in a load, and the origin of each."""

    rows: Ints
    origins: Ints


NO_COPIES = Copies(np.empty(0, np.int64), np.empty(0, np.int64))


def origins_of(version: TableVersion, ids: Ints) -> Ints:
    """Return the origin of each stored row. The ids may come in any order."""
    if not len(ids) or not version.parts("origins"):
        return ids
    order = np.argsort(ids, kind="stable")
    rising, found = ids[order], ids.copy()
    for _, members, value in _records(version, int(rising[0])):
        start, stop = rising.searchsorted([members.start, members.stop])
        if start < stop:
            origins = np.frombuffer(unpack(value), "<i8").cumsum()
            found[order[start:stop]] = origins[rising[start:stop] - members.start]
        if stop == len(ids):
            break
    return found


def origin_parts(destination: Destination, copies: Copies) -> list[Part]:
    ids, origins = copies
    if not len(ids):
        return []
    cuts = np.flatnonzero((np.diff(ids) != 1) | (np.diff(ids >> _RECORD_BITS) != 0)) + 1
    pairs = {
        _key(int(own[0]), int(own[-1])): pack(np.diff(theirs, prepend=0).astype("<i8").tobytes())
        for own, theirs in zip(np.split(ids, cuts), np.split(origins, cuts), strict=True)
    }
    return parts_of_pairs(destination, pairs)


def outlived_records(version: TableVersion) -> list[bytes]:
    """Return the keys of the records none of whose rows is stored any more."""
    if not version.parts("origins"):
        return []
    stored = version.stored()

    def has_rows(members: range) -> bool:
        (bucket,) = touched(members, BUCKET_BITS)
        own = ranges.of(members.start, members.stop)
        return bucket in stored and bool(inside(stored[bucket], bucket, own))

    return [key for key, members, _ in _records(version, 0) if not has_rows(members)]


def _key(first: int, last: int) -> bytes:
    """The last id comes first, so that a search from any id begins at that id's record."""
    return last.to_bytes(8) + first.to_bytes(8)


def _records(version: TableVersion, start: int) -> Iterator[tuple[bytes, range, memoryview]]:
    for key, values in version.reader("origins").values(start.to_bytes(8), None):
        if values[-1]:
            yield key, range(int.from_bytes(key[8:]), int.from_bytes(key[:8]) + 1), values[-1]
