"""Reading a table of format 1, by turning its catalog into a manifest and a tally."""

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from index.format import ranges
from index.format.manifest import (
    Field,
    Format1Column,
    Format1Rows,
    Index,
    Manifest,
    Tally,
    Target,
    Variant,
    new_id,
)
from index.format.targets import with_wanted_indexes
from index.format.type_codes import code_of, type_of
from index.values import element_type, is_keyed


class _StoredLayout(msgspec.Struct):
    id: bytes
    schema: bytes
    field_ids: tuple[bytes, ...]


class _Catalog(msgspec.Struct):
    schema: bytes
    indexed: tuple[str, ...] | None
    key: str | None
    layouts: tuple[_StoredLayout, ...] = ()
    next_id: int = 0
    edits: int = 0
    deleted: int = 0
    purges: int = 0


def from_catalog(data: memoryview) -> tuple[Manifest, Tally]:
    catalog = msgspec.msgpack.decode(data, type=_Catalog)
    fields: dict[str, Field] = {}
    taken: set[bytes] = set()
    for column in _schema(catalog.schema):
        target = Target(index="auto" if catalog.indexed is None else "")
        if column.name == catalog.key or column.name in (catalog.indexed or ()):
            target = Target(index="values")
        taken.add(own := new_id((column.name.lower(),), taken))
        fields[column.name] = Field(own, column.name, code_of(column.type), (target,))
    asked = [("index", name) for name in catalog.indexed or ()] + [("key", catalog.key or "")]
    stored = ranges.of(0, catalog.next_id)
    old_rows = _format1_rows(catalog, fields)
    manifest = Manifest(
        tuple(fields.values()),
        key=fields[catalog.key].id if catalog.key in fields else None,
        auto=catalog.indexed is None,
        pending=tuple((what, name) for what, name in asked if name and name not in fields),
        laned=stored,  # Building lanes for a whole table is work for `compact`, not for an append.
        outdated=stored,
        format1=old_rows,
    )
    tally = Tally(catalog.next_id, (), (), catalog.deleted, catalog.edits, 0, catalog.purges)
    indexes = with_wanted_indexes(manifest, tally, Manifest()).indexes
    return replace(manifest, indexes=tuple(_with_variants(i, old_rows) for i in indexes)), tally


def _schema(data: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(data))


def _format1_rows(catalog: _Catalog, fields: dict[str, Field]) -> Format1Rows:
    places: dict[bytes, int] = {}
    columns: list[Format1Column] = []
    layouts = []
    for layout in catalog.layouts:
        for column, own in zip(_schema(layout.schema), layout.field_ids, strict=True):
            if own not in places:
                places[own] = len(columns)
                columns.append(Format1Column(own, fields[column.name].id, code_of(column.type)))
        layouts.append((layout.id, tuple(places[own] for own in layout.field_ids)))
    return Format1Rows(catalog.next_id, ranges.END, tuple(columns), tuple(layouts))


def _with_variants(index: Index, old_rows: Format1Rows) -> Index:
    """Give an index a variant for each id that format 1 had for its column.

    Format 1 gave a column a new id for each of its types, and stored postings and zones under those
    ids. Variants work in the same way, so the old entries are read where they are.
    """
    own = [
        (c.id, element_type(type_of(c.code))) for c in old_rows.columns if c.field == index.field
    ]
    variants = (Variant(own_id, code_of(kind)) for own_id, kind in own if is_keyed(kind))
    return replace(index, variants=tuple(variants))
