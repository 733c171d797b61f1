"""Reading back the rows that a load has staged, when it must begin again and its data is gone."""

from collections.abc import Iterator

import pyarrow as pa

from index.format.ids import from_ranges, ids_in
from index.format.rows import RowReader, fragment_key
from index.format.streams import LATEST, parts_of_pairs
from index.format.version import TableVersion
from index.write.staging import NewRows


def reader_of(version: TableVersion, rows: NewRows) -> RowReader:
    """Return a reader of rows that are not committed yet. Fresh ones have ids from 0."""
    handle, staged = version.handle, rows.staged
    seqno = staged.oldest_upload() or version.meta.seqno
    stored = handle.reader_of(staged.parts["rows"] if staged.ids else (), LATEST, seqno)
    fresh = {} if rows.fresh is None else {fragment_key(0): rows.fresh}
    return RowReader(handle, stored, None, parts_of_pairs(handle.inline, fresh))


def batches_of(version: TableVersion, rows: NewRows) -> Iterator[pa.RecordBatch]:
    """Yield the rows in order, in the types that they were staged with.

    A column that was renamed meanwhile has its name in `version`, and a dropped one is left out.
    """
    used, now = {field_id for field_id, _ in rows.types}, version.manifest.by_id
    fields = [own for own in rows.draft.fields if own.id in used or own.id not in rows.base.by_id]
    fields = [own for own in fields if not now.get(own.id, own).dropped]
    names, reader = [now.get(own.id, own).name for own in fields], reader_of(version, rows)
    if rows.fresh is not None:
        yield pa.record_batch([reader.fresh_column(own) for own in fields], names)
    for bucket, bitmap in from_ranges(rows.staged.ids).items():
        for batch in reader.take(ids_in(bucket, bitmap), fields, keep=False):
            yield pa.record_batch(list(batch.arrays), names)
