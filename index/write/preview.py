"""What a load would make of some data. Nothing is stored."""

import pyarrow as pa

from index.columns.shapes import shape_of_column
from index.errors import FailedFilesError, InputError
from index.filters.paths import whole_column
from index.format.version import TableVersion
from index.input import Source
from index.input.columns import ByName
from index.values import LOOSE, NeedsText, as_retyped, convert, type_for
from index.values.shapes import joined_shape, shape_of_type, type_of_shape
from index.write.feeds.selection import Selector
from index.write.load import source_for
from index.write.names import note_returning_columns
from index.write.schema import Draft


def preview(version: TableVersion, data: object, rows: int) -> pa.Table:
    """Return the first rows, with the types that their columns would have after the whole load."""
    source, columns = _new_part(version, source_for(version, data)), _Columns(version)
    first: list[tuple[int, dict[str, pa.Array]]] = []
    try:
        for batch in source.batches(version.manifest.types):
            fitted = columns.fit(batch)
            if count := min(rows, len(batch)):
                first.append((count, {name: values[:count] for name, values in fitted.items()}))
                rows -= count
    except NeedsText as error:
        raise columns.draft.explained(error, error.column or "") from None
    note_returning_columns(version.manifest, list(columns.types))
    result = {}
    for name, stored in columns.types.items():
        query_type = type_of_shape(columns.shapes[name]) if stored == LOOSE else stored
        shown = whole_column(name, query_type).type
        chunks = (convert(own.get(name, pa.nulls(count)), stored) for count, own in first)
        result[name] = pa.chunked_array([convert(chunk, shown) for chunk in chunks], shown)
    return pa.table(result)


def _new_part(version: TableVersion, source: Source) -> Source:
    if not source.new_only:
        return source
    selector = Selector(version, source, replacing=False)
    entries = selector.select().entries
    if selector.files.failures:
        raise FailedFilesError(*selector.files.failures)
    return source.only(entries)


class _Columns:
    """The stored type of each column that the data has, and the shape that its values have."""

    def __init__(self, version: TableVersion) -> None:
        manifest = version.manifest
        self._fields = ByName(manifest.by_name)
        self.draft = Draft(version.name, manifest, version.tally, not manifest.fields)
        self.types: dict[str, pa.DataType] = {}
        self.shapes: dict[str, pa.DataType] = {}

    def fit(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        fitted = {}
        for given, values in zip(batch.schema.names, batch.columns, strict=True):
            name = self._fields.spelling(given) or given
            try:
                fitted[name] = self._fit(name, values)
            except InputError as error:
                raise self.draft.explained(error, name) from None
        return fitted

    def _fit(self, name: str, values: pa.Array) -> pa.Array:
        field = self._fields.get(name)
        if field and field.casts:
            values = as_retyped(values, field.type, field.former_types)
        before = self.types.get(name, field.type if field else None)
        kind = self.types[name] = type_for(before, values)
        values = convert(values, kind)
        if kind == LOOSE:
            if name not in self.shapes:
                own = shape_of_type(pa.null() if before is None else before)
                self.shapes[name] = field.shape if field and field.type == LOOSE else own
            self.shapes[name] = joined_shape(self.shapes[name], shape_of_column(values))
        return values
