"""What a view sees of a version: a table from which every other row has been deleted.

No query gives anything of a deleted row, so none needs to know that it runs on a view. The keys of
objects are values too, so a view has only those fields and columns that its own rows have.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
from msgspec.structs import asdict, replace
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_SIZE
from index.filters import TRUE, Filter, paths_of
from index.filters.names import Columns
from index.filters.paths import innermost
from index.filters.tree import all_of
from index.format import ranges
from index.format.ids import NO_ROWS, Buckets, inside, without
from index.format.lazy import lazy
from index.format.manifest import Field, Manifest, gone_hash
from index.format.ranges import Ranges
from index.format.rows import Batch, RowReader
from index.format.slabs import Slab
from index.format.type_codes import code_of, type_of
from index.format.version import TableVersion
from index.query.matcher import Matcher
from index.query.routes import absent_routes, narrowed
from persist.bulk import Ints


class _ViewField(Field, frozen=True):
    shown_code: bytes = b""

    @lazy
    def query_type(self) -> pa.DataType:
        return type_of(self.shown_code)


class _ViewManifest(Manifest, frozen=True):
    built_by: bytes = b""

    @lazy
    def recipe(self) -> bytes:
        return self.built_by

    @lazy
    def query_types(self) -> dict[str, pa.DataType]:
        types = Manifest(self.fields).query_types
        return Columns(
            types, lambda column, name: bool(column) or self._is_gone(column, name), self.twins
        )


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
    known = {
        path.column for path in paths_of(scope_of(matcher.version)) | paths_of(matcher.plan.where)
    }
    known.add(manifest.key_name or "")
    columns = manifest.by_name.values()
    optional = {f.id for f in columns if f.follows_keys and f.name not in known}
    structs = {f.id for f in columns if pa.types.is_struct(innermost(f.query_type))}
    absent = absent_routes(matcher, shares, [f for f in columns if f.id in optional | structs])

    def seen(field: Field) -> Field:
        if field.id in optional and (field.id, ()) in absent:
            return replace(field, dropped=True)
        if field.id not in structs:
            return field
        shown = narrowed(field.query_type, (field.id, ()), absent)
        return replace(_ViewField(**asdict(field)), shown_code=code_of(shown))

    fields = tuple(map(seen, manifest.fields))
    hidden = [gone_hash(b"", f.name) for f in fields if f.dropped and f.id in optional]
    own = replace(manifest, fields=fields, gone=(*manifest.gone, *hidden))
    return replace(_ViewManifest(**asdict(own)), built_by=manifest.recipe)
