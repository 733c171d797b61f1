"""What a view sees of a version: a table from which every other row has been deleted.

No query gives anything of a deleted row, so none needs to know that it runs on a view. The keys of
objects are values too, so a view's structs have only the fields that its own rows have.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from msgspec.structs import asdict, replace
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_SIZE
from index.columns.leaves import ELEMENT, QUOTED, SPELLED, Place
from index.columns.splitting import Splitter
from index.filters import TRUE, Filter
from index.filters.names import NarrowedTypes
from index.filters.paths import innermost
from index.filters.tree import all_of
from index.format import ranges
from index.format.ids import NO_ROWS, Buckets, ids_in, inside, without
from index.format.lazy import lazy
from index.format.manifest import Field, Manifest
from index.format.ranges import Ranges
from index.format.rows import Batch, RowReader
from index.format.slabs import Slab
from index.format.type_codes import code_of, type_of
from index.format.version import TableVersion
from index.indexes.slab import SlabIndex
from index.query.fields import fields_without_lanes
from index.query.matcher import Matcher
from index.values.types import is_list
from persist.bulk import Ints

_Route = tuple[bytes, tuple[str, ...]]  # A column's id, and the fields on the way down from it.
_SLABS_AT_ONCE = 256


class _ViewField(Field, frozen=True):
    shown_code: bytes = b""

    @lazy
    def query_type(self) -> pa.DataType:
        return type_of(self.shown_code)


class _ViewManifest(Manifest, frozen=True):
    @lazy
    def query_types(self) -> dict[str, pa.DataType]:
        return NarrowedTypes(Manifest(self.fields).query_types)


class _CopyingReader(RowReader):
    """A slice of an array would take its neighbours along, as into a pickle of a result."""

    def take(self, ids: Ints, fields: Sequence[Field], keep: bool = True) -> Iterator[Batch]:
        for batch in super().take(ids, fields, keep):
            yield Batch(batch.ids, [pa.concat_arrays([each]) for each in batch.arrays])


class ViewVersion(TableVersion):
    """The rows of a version that a matcher finds. That version may be a view's itself."""

    def __init__(self, matcher: Matcher) -> None:
        version, self.visible = matcher.version, dict(matcher.matches())
        shares = [(slab, self._share_of(slab)) for slab in version.slabs_in()]
        shares = [(slab, rows) for slab, rows in shares if rows]
        vars(self).update(vars(version) | vars(self))
        self.whole: TableVersion = whole_of(version)
        self.scope: Filter = all_of([scope_of(version), matcher.plan.where])
        self.tally = replace(version.tally, deleted=1)
        self.manifest = _narrowed_manifest(matcher, shares)
        self._spans = {slab.spans for slab, _ in shares}

    def slabs_in(self, members: range | None = None) -> list[Slab]:
        return [slab for slab in super().slabs_in(members) if slab.spans in self._spans]

    @property
    def rows(self) -> RowReader:
        return _CopyingReader(self._sources, self.in_waves)

    def deleted(self, ids: Ranges = ranges.EVERY_ID) -> Buckets:
        return without(self.stored(ids), self.visible)

    def deleted_in(self, bucket: int) -> BitMap:
        return self.visible.get(bucket, NO_ROWS).flip(0, BUCKET_SIZE)

    @contextmanager
    def fetching_marks(self, slabs: Iterable[Slab]) -> Iterator[None]:
        yield

    def _share_of(self, slab: Slab) -> BitMap:
        return inside(self.visible.get(slab.bucket, NO_ROWS), slab.bucket, slab.spans)


def whole_of(version: TableVersion) -> TableVersion:
    return version.whole if isinstance(version, ViewVersion) else version


def scope_of(version: TableVersion) -> Filter:
    return version.scope if isinstance(version, ViewVersion) else TRUE


def _narrowed_manifest(matcher: Matcher, shares: list[tuple[Slab, BitMap]]) -> Manifest:
    manifest = matcher.version.manifest
    structs = [f for f in manifest.by_name.values() if pa.types.is_struct(innermost(f.query_type))]
    absent = {(field.id, route) for field in structs for route in _routes(field.query_type)}
    left, count = shares[::-1], 1

    def held(share: tuple[Slab, BitMap]) -> set[_Route]:
        return _held(matcher, *share, absent)

    while absent and left:  # Mostly the newest rows have every field.
        some, left, count = left[:count], left[count:], _SLABS_AT_ONCE
        for found in matcher.version.in_waves(held, some):
            absent -= found
    shown = {field.id: _narrowed(field.query_type, (field.id, ()), absent) for field in structs}
    fields = tuple(
        replace(_ViewField(**asdict(field)), shown_code=code_of(shown[field.id]))
        if field.id in shown
        else field
        for field in manifest.fields
    )
    return _ViewManifest(**asdict(replace(manifest, fields=fields)))


def _routes(kind: pa.DataType, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    yield above
    if pa.types.is_struct(kind := innermost(kind)):
        for field in kind:
            yield from _routes(field.type, (*above, field.name))


def _route_of(field_id: bytes, place: Place) -> _Route | None:
    if QUOTED in place or SPELLED in place:
        return None
    return field_id, tuple([step[1:] for step in place if step != ELEMENT])


def _held(matcher: Matcher, slab: Slab, rows: BitMap, wanted: set[_Route]) -> set[_Route]:
    """Return those of some routes that lead to something in some rows of a slab."""
    matcher.context.check()
    index, columns = matcher.index_of(slab), {field_id for field_id, _ in wanted}
    unlaned = [field for field in fields_without_lanes(index) if field.id in columns]
    columns -= {field.id for field in unlaned}
    found = set(_in_lanes(index, rows, columns, wanted)) if columns else set()
    for batch in matcher.version.rows.take(ids_in(slab.bucket, rows), unlaned) if unlaned else ():
        matcher.context.check()
        places = np.arange(len(batch.ids), dtype=np.uint32)
        for field, column in zip(unlaned, batch.arrays, strict=True):
            routes = (
                _route_of(field.id, each.place)
                for each in Splitter(None).add(column, places).leaves()
            )
            found.update(filter(None, routes))
    return found


def _in_lanes(
    index: SlabIndex, rows: BitMap, columns: set[bytes], wanted: set[_Route]
) -> Iterator[_Route]:
    heads = (head for head in index.directory.heads if head.field in columns)
    routed = ((_route_of(head.field, head.place), head) for head in heads)
    lanes = [(route, index.lane(head)) for route, head in routed if route and route in wanted]
    index.records.expect([name for _, lane in lanes for name in lane.names(())])
    return (route for route, lane in lanes if lane.rows.intersect(rows))


def _narrowed(kind: pa.DataType, route: _Route, absent: set[_Route]) -> pa.DataType:
    """Return a type without the fields at the absent routes."""
    if route in absent:
        return pa.null()
    if not pa.types.is_struct(innermost(kind)):
        return kind
    if is_list(kind):
        element = kind.value_field.with_type(_narrowed(kind.value_type, route, absent))
        return pa.list_(element, getattr(kind, "list_size", -1))
    inner = ((field, (route[0], (*route[1], field.name))) for field in kind)
    kept = [(field, own) for field, own in inner if own not in absent]
    return pa.struct([field.with_type(_narrowed(field.type, own, absent)) for field, own in kept])
