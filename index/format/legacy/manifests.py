"""Reading what formats 1 and 2 said about a table, as a manifest and slabs of format 3."""

from itertools import starmap

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from index.bitmap.posting import BUCKET_BITS
from index.format import ranges
from index.format.event_time import likeliest_time
from index.format.legacy.records import Format1Column, Format1Rows, OldKeyIndex
from index.format.manifest import Field, Manifest, Tally, Target, cast_between, new_id
from index.format.ranges import Ranges
from index.format.slabs import Slab
from index.format.type_codes import code_of


class _Layout(msgspec.Struct):
    id: bytes
    schema: bytes
    field_ids: tuple[bytes, ...]


class _Catalog(msgspec.Struct):
    schema: bytes
    indexed: tuple[str, ...] | None
    key: str | None
    layouts: tuple[_Layout, ...] = ()
    next_id: int = 0
    edits: int = 0
    deleted: int = 0


class _Variant(msgspec.Struct):
    id: bytes
    code: bytes


class _Index(msgspec.Struct):
    kind: str
    field: bytes
    steps: tuple[str, ...] = ()
    covered: Ranges = ()
    variants: tuple[_Variant, ...] = ()
    dropped: bool = False


class _Indexes(msgspec.Struct):
    indexes: tuple[_Index, ...] = ()


def old_slabs(tally: Tally) -> tuple[Slab, ...]:
    """Return the settled rows of a table that has no summaries, as a slab for each bucket."""
    buckets = ranges.groups(tally.settled, BUCKET_BITS)
    return tuple(Slab(ranges.within(tally.settled, bucket, BUCKET_BITS)) for bucket in buckets)


def from_format2(data: memoryview) -> Manifest:
    """Its manifest had the same fields, and listed its indexes. Only the key's is still read."""
    manifest = msgspec.msgpack.decode(data, type=Manifest)
    for index in msgspec.msgpack.decode(data, type=_Indexes).indexes:
        if (index.kind, index.field, index.steps) == ("values", manifest.key, ()) and (
            not index.dropped
        ):
            variants = tuple((each.id, each.code) for each in index.variants)
            old = OldKeyIndex(index.covered, len(manifest.by_id[index.field].casts), variants)
            manifest = replace(manifest, old_key_index=old)
    fields = (replace(f, casts=tuple(starmap(cast_between, f.casts))) for f in manifest.fields)
    return _completed(replace(manifest, fields=tuple(fields)))


def from_format1(data: memoryview) -> tuple[Manifest, Tally]:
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
    old_rows = _format1_rows(catalog, fields)
    key = fields[catalog.key].id if catalog.key in fields else None
    # A column had a new id for each of its types, and its postings lie under those.
    variants = tuple((c.id, c.code) for c in old_rows.columns if c.field == key)
    manifest = Manifest(
        tuple(fields.values()),
        key=key,
        auto=catalog.indexed is None,
        pending=tuple((what, name) for what, name in asked if name and name not in fields),
        format1=old_rows,
        old_key_index=OldKeyIndex(ranges.EVERY_ID, 0, variants) if key else None,
    )
    return _completed(manifest), Tally(catalog.next_id, (), (), catalog.deleted, catalog.edits)


def _completed(manifest: Manifest) -> Manifest:
    """Guess what the older formats did not record."""
    fields = (replace(f, from_keys=pa.types.is_nested(f.type)) for f in manifest.fields)
    manifest = replace(manifest, fields=tuple(fields))
    found = likeliest_time((name, (), kind) for name, kind in manifest.types.items())
    return replace(manifest, time=(manifest.by_name[found[0]].id, ())) if found else manifest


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
    return Format1Rows(ranges.END, tuple(columns), tuple(layouts))
