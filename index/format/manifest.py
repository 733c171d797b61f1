"""What a table says about itself: its fields, its indexes, and which ids each of them covers.

The `Manifest` changes seldom. The `Tally` is small, and every commit replaces it. Both are plain
data, which docs/format-tables.md describes.
"""

import hashlib
from collections.abc import Container
from typing import Any, Literal

import pyarrow as pa
from msgspec import Struct

from index.filters import Path, path_at
from index.format import ranges
from index.format.lazy import lazy
from index.format.ranges import Ranges
from index.format.type_codes import code_of, type_of
from index.values import convert, recast

ID_COLUMN = "_id"
ID_BYTES = 6

Kind = Literal["values", "hashes", "words", "zones", "lane"]
Spread = Literal["", "repeated", "ordered", "scattered", "unique"]


class _Record(Struct, frozen=True, omit_defaults=True, dict=True):
    pass


class Target(_Record, frozen=True):
    """Something that can be indexed: a whole column, or the path `steps` inside it.

    `index` and `search` are what the user asked for, and `spread` is what a sample of the values
    showed. `targets.py` derives the indexes from these.
    """

    steps: tuple[str, ...] = ()
    index: Literal["", "auto", "values"] = ""
    search: bool = False
    spread: Spread = ""  # Empty until enough values have been seen.


class Field(_Record, frozen=True):
    """A column. Its id stays the same through renames and changes of type."""

    id: bytes
    name: str
    code: bytes  # Its present type, as `type_codes` stores it.
    targets: tuple[Target, ...] = (Target(),)  # The whole column first.
    # The types before and after each `set_type`. Stored values say how many they have been through.
    casts: tuple[tuple[bytes, bytes], ...] = ()
    nullable: bool = True
    dense: bool = False  # Every settled row has a value.
    dropped: bool = False  # It stays listed, so that a new column never gets its id.
    former_names: tuple[str, ...] = ()  # To recognise data that still uses one of them.

    @lazy
    def type(self) -> pa.DataType:
        return type_of(self.code)

    @lazy
    def former_types(self) -> list[pa.DataType]:
        """The types that `set_type` has taken the column away from."""
        return [type_of(before) for before, _ in self.casts]

    def path(self, steps: tuple[str, ...] = (), view: str = "text") -> Path | None:
        return path_at(self.name, steps, self.type, view)

    def adapted(self, stored: pa.Array, casts_done: int) -> pa.Array:
        """Convert stored values to the present type, skipping the casts that they have had."""
        for before, after in self.casts[casts_done:]:
            stored = recast(convert(stored, type_of(before)), type_of(after))
        return stored if stored.type == self.type else convert(stored, self.type)


class Variant(_Record, frozen=True):
    """The entries of an index that have one type. Their keys start with `id`.

    When a column widens, its index gains a variant, and the older entries stay as they are.
    """

    id: bytes
    code: bytes

    @lazy
    def type(self) -> pa.DataType:
        return type_of(self.code)


class Index(_Record, frozen=True):
    """One kind of index on one target. It is complete only for the ids in `covered`."""

    id: bytes
    shape: bytes  # A hash of all that must stay the same for its entries to stay valid.
    kind: Kind
    field: bytes
    steps: tuple[str, ...] = ()
    view: str = ""
    covered: Ranges = ()
    variants: tuple[Variant, ...] = ()
    dropped: bool = False  # It stays listed until `compact` has removed its entries.

    def variant_for(self, kind: pa.DataType) -> Variant:
        """Return the variant, listed or new, that takes values of a type."""
        code = code_of(kind)
        # Types are compared, since another release of Arrow may give the same one another code.
        listed = (variant for variant in self.variants if variant.type == kind)
        return next(listed, None) or Variant(new_id((self.id, code)), code)


class Format1Column(_Record, frozen=True, array_like=True):
    """A column as format 1 had it, with an id for each name and type."""

    id: bytes
    field: bytes
    code: bytes


class Format1Rows(_Record, frozen=True):
    """What it takes to read the rows and postings that format 1 wrote, all below the id `stop`."""

    stop: int
    last_version: int  # The table had no history stream up to here.
    columns: tuple[Format1Column, ...]
    layouts: tuple[tuple[bytes, tuple[int, ...]], ...]  # Each id, with its places in `columns`.


class Manifest(_Record, frozen=True):
    """A table's columns, indexes and settings."""

    fields: tuple[Field, ...] = ()
    indexes: tuple[Index, ...] = ()
    key: bytes | None = None
    auto: bool = False  # New columns are indexed too.
    # What was asked for when the table had no columns yet: "key", "index" or "search", and a name.
    pending: tuple[tuple[str, str], ...] = ()
    strict: bool = False
    options: dict[str, Any] = {}  # How earlier loads read their input.
    laned: Ranges = ()  # The ids for which upkeep need not build lanes.
    # The ids whose rows `compact` must rewrite, as they have format 1, a dropped column or a cast
    # to do.
    outdated: Ranges = ()
    format1: Format1Rows | None = None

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
        return pa.schema([pa.field(f.name, f.type, f.nullable) for f in self.by_name.values()])

    @lazy
    def types(self) -> dict[str, pa.DataType]:
        return {name: field.type for name, field in self.by_name.items()}

    @lazy
    def former_types(self) -> dict[str, list[pa.DataType]]:
        return {name: field.former_types for name, field in self.by_name.items() if field.casts}

    @lazy
    def paths(self) -> list[Path]:
        return [Path(name, (), "", kind) for name, kind in self.types.items()]

    @lazy
    def query_types(self) -> dict[str, pa.DataType]:
        """What a query may name: the columns, and the row's id."""
        return self.types if ID_COLUMN in self.types else {**self.types, ID_COLUMN: pa.int64()}

    @lazy
    def live_indexes(self) -> tuple[Index, ...]:
        return tuple(index for index in self.indexes if not index.dropped)

    @lazy
    def _indexes_by_path(self) -> dict[tuple[str, tuple[str, ...], str], dict[Kind, Index]]:
        found: dict[tuple[str, tuple[str, ...], str], dict[Kind, Index]] = {}
        for index in self.live_indexes:
            name = self.by_id[index.field].name
            found.setdefault((name, index.steps, index.view), {})[index.kind] = index
        return found

    def indexes_on(self, path: Path) -> dict[Kind, Index]:
        return self._indexes_by_path.get((path.column, path.steps, path.view), {})

    def path_of(self, index: Index) -> Path:
        path = self.by_id[index.field].path(index.steps, index.view)
        assert path is not None, "an index is dropped when its path ceases to exist"
        return path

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
    fresh: Ranges = ()  # Rows of small appends, which no index covers yet.
    deleted: int = 0  # Rows that are marked as deleted, and still stored.
    edits: int = 0  # Commits that are in the table's history.
    alters: int = 0  # Those of them that were restores, or changed columns or indexes on request.
    purges: int = 0  # Commits that rewrote stored rows.

    @lazy
    def landed(self) -> Ranges:
        """The ids that are fresh or settled."""
        waiting = ranges.union([(start, stop) for start, stop, _ in self.reserved])
        return ranges.minus(ranges.of(0, self.next_id), waiting)

    @lazy
    def settled(self) -> Ranges:
        return ranges.minus(self.landed, self.fresh)


def new_id(parts: tuple[object, ...], taken: Container[bytes] = ()) -> bytes:
    """Return an id for a field, an index or a variant.

    It is a hash, so that loads which run at once, or on other machines, agree without asking.
    """
    salt = 0
    while True:
        made = hashlib.blake2b(ascii((*parts, salt)).encode(), digest_size=ID_BYTES).digest()
        if made not in taken:
            return made
        salt += 1
