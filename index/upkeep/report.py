"""What `compact` says that it did."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class CompactReport:
    """What one `compact` did, in all the store's tables.

    Attributes:
        version: The store's version after it.
        erased: How many deleted rows it removed.
        rewritten: How many live rows it stored and indexed again.
    """

    version: int
    erased: int = 0
    rewritten: int = 0
