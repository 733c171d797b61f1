"""What a table says about itself: its columns, and what its users have asked for.

The `Manifest` changes seldom, and knows nothing of where rows lie or how they are indexed. The
`Tally` is small, and every commit replaces it. docs/format-tables.md describes both.
"""

import hashlib
from collections.abc import Container
from typing import Any, Literal

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from index.filters import Path, path_at, whole_column
from index.filters.names import Columns
from index.format import ranges
from index.format.lazy import lazy
from index.format.legacy.records import Format1Rows, OldKeyIndex
from index.format.ranges import Ranges
from index.format.type_codes import code_of, type_of
from index.values import LOOSE, convert, is_json, is_text, recast
from index.values.shapes import shape_of_type, type_of_shape

ID_COLUMN = "_id"
ID_BYTES = 6


class _Record(Struct, frozen=True, omit_defaults=True, dict=True):
    pass


class Target(_Record, frozen=True):
    """The indexes that are wanted for a whole column, or for all at or below a path in it."""

    steps: tuple[str, ...] = ()
    index: Literal["", "auto", "values"] = ""  # With `auto`, each slab gets what suits it.
    search: bool = False


class Field(_Record, frozen=True):
    """A column. Its id stays the same through renames and changes of type."""

    id: bytes
    name: str
    code: bytes  # The type in which it is stored, as `type_codes` has it.
    targets: tuple[Target, ...] = (Target(),)  # The whole column first.
    # The types before and after each `set_type`. Stored values say how many they have been through.
    casts: tuple[tuple[bytes, bytes], ...] = ()
    nullable: bool = True
    dropped: bool = False  # It stays listed, so that a new column never gets its id.
    former_names: tuple[str, ...] = ()  # To recognise data that still uses one of them.
    named: bool = False  # A user chose its type, so data of another kind is refused.
    from_keys: bool = False  # It came as a key of objects, and not from a header or a schema.
    # If it does not follow keys, and data has made it nested or wider since: its type before that.
    declared: bytes | None = None
    shape_code: bytes = b"null"  # If it is stored as `LOOSE`.
    respelled: bool = False  # It has drifted, and some older values now read as another kind.

    @lazy
    def type(self) -> pa.DataType:
        return type_of(self.code)

    @lazy
    def shape(self) -> pa.DataType:
        return type_of(self.shape_code)

    @property
    def follows_keys(self) -> bool:
        """Whether it, and each field of its structs, lasts only as long as a row has it."""
        return self.from_keys and not (self.named or self.casts)

    @property
    def has_erasable_keys(self) -> bool:
        """Whether its type or shape may have fields that last only as long as a row has them."""
        return self.follows_keys or self.declared is not None or self.type == LOOSE

    @property
    def shape_as_loose(self) -> pa.DataType:
        """The shape that its values have, or would have as JSON text."""
        return self.shape if self.type == LOOSE else shape_of_type(self.type)

    @lazy
    def query_type(self) -> pa.DataType:
        """Its type to a query. That is `LOOSE` only if no one type fits its values."""
        return type_of_shape(self.shape) if self.type == LOOSE else self.type

    @lazy
    def whole(self) -> Path:
        return whole_column(self.name, self.query_type)

    @lazy
    def former_types(self) -> list[pa.DataType]:
        """The types that `set_type` has taken the column away from."""
        return [type_of(before) for before, _ in self.casts]

    def adapted(self, stored: pa.Array, casts_done: int) -> pa.Array:
        """Convert stored values to the present type, skipping the casts that they have had."""
        for before, after in self.casts[casts_done:]:
            stored = recast(convert(stored, type_of(before)), type_of(after))
        return stored if stored.type == self.type else convert(stored, self.type)


class Manifest(_Record, frozen=True):
    """A table's columns and settings."""

    fields: tuple[Field, ...] = ()
    key: bytes | None = None
    time: tuple[bytes, tuple[str, ...]] | None = None  # A field's id, and the steps below it.
    auto: bool = False  # New columns are indexed too.
    # What was asked for when the table had no such column yet: "key", "time", "index" or "search",
    # and a name.
    pending: tuple[tuple[str, str], ...] = ()
    strict: bool = False
    options: dict[str, Any] = {}  # How earlier loads read their input.
    gone: tuple[bytes, ...] = ()  # A `gone_hash` of each name that left with its last row.
    format1: Format1Rows | None = None
    old_key_index: OldKeyIndex | None = None

    @lazy
    def by_name(self) -> dict[str, Field]:
        """The columns that are not dropped, in order."""
        return {field.name: field for field in self.fields if not field.dropped}

    @lazy
    def by_id(self) -> dict[bytes, Field]:
        return {field.id: field for field in self.fields}

    @lazy
    def required(self) -> list[Field]:
        return [field for field in self.by_name.values() if not field.nullable]

    @lazy
    def schema(self) -> pa.Schema:
        fields = self.by_name.values()
        return pa.schema([pa.field(f.name, f.whole.type, f.nullable) for f in fields])

    @lazy
    def types(self) -> dict[str, pa.DataType]:
        """The types in which the columns are stored."""
        return {name: field.type for name, field in self.by_name.items()}

    @lazy
    def former_types(self) -> dict[str, list[pa.DataType]]:
        return {name: field.former_types for name, field in self.by_name.items() if field.casts}

    @lazy
    def named(self) -> frozenset[str]:
        return frozenset(name for name, field in self.by_name.items() if field.named or field.casts)

    @lazy
    def paths(self) -> list[Path]:
        return [field.whole for field in self.by_name.values()]

    @lazy
    def query_types(self) -> dict[str, pa.DataType]:
        """What a query may name: the columns, and the row's id."""
        types = {name: field.query_type for name, field in self.by_name.items()}
        types.setdefault(ID_COLUMN, pa.int64())
        return Columns(types, self._is_gone, self.twins) if self.gone or self.twins else types

    @lazy
    def twins(self) -> list[list[str]]:
        """The groups of columns that came as keys which differ only in letter case."""
        groups: dict[str, list[str]] = {}
        for name in (name for name, field in self.by_name.items() if field.from_keys):
            groups.setdefault(name.lower(), []).append(name)
        return [names for names in groups.values() if len(names) > 1]

    def has_forgotten(self, name: str) -> bool:
        """Say whether a column of this name left with its last row, and has not come back."""
        return self._is_gone("", name) and name.lower() not in map(str.lower, self.by_name)

    def _is_gone(self, column: str, name: str) -> bool:
        return gone_hash(self.by_name[column].id if column else b"", name) in self.gone

    @lazy
    def usual_targets(self) -> tuple[Target, ...]:
        """What a new column gets."""
        return (Target(index="auto" if self.auto else ""),)

    @lazy
    def time_path(self) -> Path | None:
        if self.time is None or (field := self.by_id[self.time[0]]).dropped:
            return None
        return path_at(field.name, self.time[1], field.query_type)

    @lazy
    def recipe(self) -> bytes:
        """A hash of all that decides how a slab is built. `compact` rebuilds those of another.

        A column that arrives with the table's defaults does not change it.
        """
        special = sorted(
            (f.id, [(t.steps, t.index, t.search) for t in f.targets], len(f.casts), *marks)
            for f in self.fields
            if any(marks := (f.dropped, f.respelled)) or f.casts or f.targets != self.usual_targets
        )
        return new_id((self.auto, special))

    def is_searched(self, target: Target) -> bool:
        """Under the default indexing, all text that is indexed at all is in the word index."""
        return target.search or (self.auto and bool(target.index))

    @property
    def key_name(self) -> str | None:
        if self.key is not None:
            return self.by_id[self.key].name
        return dict(self.pending).get("key")


class Tally(_Record, frozen=True):
    """A table's counts, and the state of each id below `next_id`.

    An id is *reserved* while a load that took it is under way, *fresh* while its row waits with no
    index after a small append, and otherwise *settled*. A settled id may have no row.
    """

    next_id: int = 0
    reserved: tuple[tuple[int, int, int], ...] = ()  # Ranges, each with the seqno that took it.
    fresh: Ranges = ()
    deleted: int = 0  # Rows that are marked as deleted, and still stored.
    edits: int = 0  # Commits that are in the table's history.
    alters: int = 0  # Those of them that were restores, or changed columns or indexes on request.
    has_erased: bool = False  # Rows have been erased since `compact` last looked for unused keys.

    @lazy
    def landed(self) -> Ranges:
        """The ids that are fresh or settled."""
        waiting = ranges.union([(start, stop) for start, stop, _ in self.reserved])
        return ranges.minus(ranges.of(0, self.next_id), waiting)

    @lazy
    def settled(self) -> Ranges:
        return ranges.minus(self.landed, self.fresh)

    def released(self, ids: Ranges) -> "Tally":
        """Return the tally once some ids are no longer reserved, whether or not they have rows."""
        left = (
            (*rest, seqno)
            for start, stop, seqno in self.reserved
            for rest in ranges.minus(((start, stop),), ids)
        )
        return replace(self, reserved=tuple(left))


def new_id(parts: tuple[object, ...], taken: Container[bytes] = ()) -> bytes:
    """Return an id as a hash, so that loads which run at once agree on it without asking."""
    salt = 0
    while True:
        made = hashlib.blake2b(ascii((*parts, salt)).encode(), digest_size=ID_BYTES).digest()
        if made not in taken:
            return made
        salt += 1


def cast_between(before: bytes, after: bytes) -> tuple[bytes, bytes]:
    """Return a cast as it is stored. Where objects become text, it does not keep their keys."""
    kind = type_of(after)
    is_written_out = pa.types.is_nested(type_of(before)) and (is_text(kind) or is_json(kind))
    return code_of(LOOSE) if is_written_out else before, after


def gone_hash(field_id: bytes, name: str) -> bytes:
    """Return what is kept of a column's name or, with the column's id, of a path below it."""
    return new_id((field_id, name.lower()))
