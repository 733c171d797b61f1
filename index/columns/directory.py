"""What a slab says about its lanes: the heads of each path, and a directory of them all."""

from typing import NamedTuple

import msgspec
import pyarrow as pa

from index.columns.leaves import ELEMENT, POOLED_KEYS, SPELLED, Place, is_at, keys_in, path_hash
from index.filters.paths import innermost, path_at
from index.format.lazy import lazy
from index.format.manifest import Field
from index.format.records import Records
from index.format.slabs import DIRECTORY, PATHS
from index.format.type_codes import type_of
from index.values import LOOSE, is_keyed, is_number
from index.values.domain import find_domain
from index.values.types import LIST, OBJECT
from persist.bulk import pack, unpack

# What follows a path's stem in the names of its records. All but the first add a lane's number.
HEADS, PRESENCE, DICTIONARY, CHUNK, VALUES, HASHES = b"h", b"i", b"d", b"c", b"j", b"k"

_AS_IN_JSON = (pa.string(), pa.bool_(), pa.null(), OBJECT, LIST)
HEAD_BYTES = 700  # In memory.


class Head(msgspec.Struct, frozen=True, array_like=True, dict=True):
    """What there is to know about one lane before reading it."""

    field: bytes
    casts: int  # How many its column had been through.
    place: Place
    code: bytes  # Of its values' type.
    number: int  # Its place among the lanes of its path, of which the largest comes first.
    rows: int
    count: int  # Of its values.
    first: int  # The position of its first row.
    stop: int  # If its rows do not fill the positions up to this, the record `PRESENCE` lists them.
    # For each chunk, the position before which it ends, and the least and the greatest ordinal in
    # it. There are none if its values are not stored.
    zones: tuple[tuple[int, int, int], ...]
    distinct: int  # How many different values it has, if they were counted.
    indexes: tuple[str, ...]
    words_at: int  # The first of the numbers by which the word index knows its values.
    commonest: int = 0  # For text: no value occurs more often than this.

    @lazy
    def type(self) -> pa.DataType:
        return type_of(self.code)

    @lazy
    def stem(self) -> bytes:
        return PATHS + path_hash(self.field, self.place)

    @lazy
    def steps(self) -> tuple[str, ...]:
        """The keys on the way to it."""
        return tuple([key[1:] for key in keys_in(self.place)])

    @property
    def has_several(self) -> bool:
        """Whether a row may have more than one value in it."""
        return ELEMENT in self.place or self.count > self.rows

    def name_of(self, record: bytes) -> bytes:
        return self.stem + record + self.number.to_bytes(2)

    def is_true_of(self, field: Field) -> bool:
        """Say whether the column's values, as they are read now, would give these same leaves."""
        if self.casts != len(field.casts):
            return False
        if not field.respelled or self.place[-1:] == (SPELLED,):
            return True
        if self.type == pa.float64() and self.zones:  # JSON has NaN and the infinities as text.
            domain = find_domain(self.type)
            assert domain is not None
            finite = range(domain.low + 1 + domain.bias, domain.high - 2 + domain.bias)
            return all(low in finite and high in finite for _, low, high in self.zones)
        return self.type in _AS_IN_JSON or pa.types.is_integer(self.type)

    def prints_otherwise(self, field: Field) -> bool:
        """Say whether its column has since become wider, in a way that shows in a value's text."""
        if field.type == LOOSE or (path := path_at(field.name, self.steps, field.type)) is None:
            return False
        was, now = self.type, innermost(path.type)
        shows = pa.types.is_date(was) or was == pa.float32() or pa.types.is_decimal(now)
        return bool(shows and is_keyed(was) and was != now)


Folded = tuple[bytes, tuple[str, ...]]
"""A column's id and the steps below it in lower case, which all spellings of a path share."""


class Name(NamedTuple):
    """One spelling of a path."""

    folded: Folded
    steps: tuple[str, ...]


def folded(field_id: bytes, steps: tuple[str, ...]) -> Folded:
    return field_id, tuple([step.lower() for step in steps])


class Directory:
    """The heads of all of a slab's lanes."""

    def __init__(self, heads: list[Head]) -> None:
        self.heads = heads

    @lazy
    def valued(self) -> dict[Folded, list[Head]]:
        """The lanes of values that a path can name, by that path."""
        found: dict[Folded, list[Head]] = {}
        for head in self.heads:
            if is_at(head.place, head.steps) and is_keyed(head.type):
                found.setdefault(folded(head.field, head.steps), []).append(head)
        return found

    @lazy
    def commonest(self) -> dict[Name, int]:
        """For each name in `valued`, the most rows that can have one value under it."""
        found: dict[Name, int] = {}
        for path, heads in self.valued.items():
            for head in heads:
                name = Name(path, head.steps)
                found[name] = found.get(name, 0) + (head.commonest or head.rows)
        return found

    @lazy
    def numbers(self) -> list[Head]:
        return [head for head in self.heads if is_number(head.type)]

    @lazy
    def pooled_keys(self) -> list[Head]:
        return [head for head in self.heads if head.place[-1:] == (POOLED_KEYS,)]


_decode = msgspec.msgpack.Decoder(list[Head]).decode


def encode_heads(heads: list[Head]) -> bytes:
    return pack(msgspec.msgpack.encode(heads))


def decode_heads(data: memoryview) -> tuple[Directory, int]:
    heads = _decode(unpack(data))
    return Directory(heads), HEAD_BYTES * len(heads)


def read_directory(records: Records) -> Directory:
    return records.get_all([DIRECTORY], decode_heads)[0]
