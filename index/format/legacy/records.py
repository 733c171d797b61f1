"""What a manifest keeps for as long as its table has rows that an older format stored."""

from msgspec import Struct

from index.format.ranges import Ranges


class Format1Column(Struct, frozen=True, array_like=True):
    """A column as format 1 had it, with an id for each name and type."""

    id: bytes
    field: bytes
    code: bytes


class Format1Rows(Struct, frozen=True):
    """What it takes to read the rows and the history that format 1 wrote."""

    last_version: int  # The table had no history stream up to here.
    columns: tuple[Format1Column, ...]
    layouts: tuple[tuple[bytes, tuple[int, ...]], ...]  # Each id, with its places in `columns`.


class OldKeyIndex(Struct, frozen=True):
    """The postings in which an older format listed the rows by their key."""

    covered: Ranges
    casts: int  # How many the key's column had been through.
    variants: tuple[tuple[bytes, bytes], ...]  # For each type that it has had, an id and its code.
