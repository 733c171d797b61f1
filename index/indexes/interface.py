"""What every kind of index is given, and what it gives back."""

from typing import NamedTuple

from msgspec import Struct
from pyroaring import BitMap

from index.columns.directory import Head
from index.columns.lane_data import LaneData
from index.columns.lanes import Lane
from index.filters import Condition
from index.indexes.postings import Listing, Postings
from index.values import ValueSet

FEW_VALUES = 8  # A condition on up to this many is a look-up, and a key of the merge-join.


class Verdict(Struct, frozen=True):
    """The rows that match, and others that may. Neither may be changed."""

    sure: BitMap
    maybe: BitMap


class Traits(NamedTuple):
    """What a lane's own values are like, and what was asked for it."""

    wanted: str  # As in `Target.index`.
    is_common: bool  # Enough rows have a value that reading the lane is more than one small read.
    is_unique: bool  # Nearly all its values differ.
    is_ordered: bool  # Its values rise with the rows.


class IndexKind:
    name: str
    record = b""  # What the names of a lane's pages of it start with, if each lane has its own.

    def suits(self, data: LaneData, traits: Traits) -> bool:
        """Say whether a lane gets this index."""
        raise NotImplementedError

    def listing(self, data: LaneData) -> Listing:
        """Return the terms under which it lists a lane's rows, if it has a `record`."""
        raise NotImplementedError

    def covers(self, head: Head) -> bool:
        return self.name in head.indexes

    def size(self, lane: Lane) -> int:
        """Return about how many bytes it takes in storage for a lane."""
        return lane.records.size_of(lane.head.name_of(self.record))

    def postings(self, lane: Lane) -> Postings:
        return Postings(lane.records, lane.head.name_of(self.record))

    def cost(self, lane: Lane, condition: Condition) -> float | None:
        """Return about how many blocks a look-up would read, or None if it could tell nothing."""
        raise NotImplementedError

    def decides(self, lane: Lane, condition: Condition) -> bool:
        """Say whether a look-up that it can make leaves next to no row in doubt."""
        return False

    def lookup(self, lane: Lane, condition: Condition) -> Verdict:
        """Judge all of a lane's rows: does one of its values there pass?"""
        raise NotImplementedError


def sought(values: ValueSet) -> tuple[ValueSet, bool]:
    """Return the values to look for, and whether the set is instead all but those."""
    edges, domain = values.edges, values.domain
    if len(edges) % 2 and edges[0] == (domain.low if domain.width else b""):
        return values.complement(), True
    return values, False
