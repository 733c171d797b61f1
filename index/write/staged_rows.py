"""Reading rows back for a load: those that it has staged, and a sample of the table's own."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce

import pyarrow as pa

from index.errors import InputError
from index.format.ids import from_ranges, ids_in
from index.format.manifest import Field
from index.format.rows import fragment_key, fresh_rows
from index.format.streams import parts_of_pairs
from index.format.version import TableVersion
from index.input.columns import from_keys
from index.values import is_number, is_text, recast
from index.write.cutting import trimmed
from index.write.staging import NewRows

_SAMPLE_ROWS = 1024


def columns_of(
    version: TableVersion, rows: NewRows, fields: Sequence[Field]
) -> Iterator[list[pa.Array]]:
    """Yield some of their columns, a batch at a time, in the types that `fields` have."""
    if rows.fresh is not None:
        parts = parts_of_pairs(version.handle.inline, {fragment_key(0): rows.fresh})
        yield list(map(fresh_rows(version.handle, parts).column, fields))
    reader = version.with_only(rows.staged.slabs, rows.staged.parts).rows
    for bucket, bitmap in from_ranges(rows.staged.ids).items():
        yield from (batch.arrays for batch in reader.take(ids_in(bucket, bitmap), fields, False))


def batches_of(version: TableVersion, rows: NewRows) -> Iterator[pa.RecordBatch]:
    """Yield the rows in order, for a load that must begin again and whose data is gone.

    A column that was renamed meanwhile has its name in `version`, and a dropped one is left out.
    """
    used, now = {field_id for field_id, _ in rows.types}, version.manifest.by_id
    fields = [own for own in rows.draft.fields if own.id in used or own.id not in rows.base.by_id]
    fields = [own for own in fields if not now.get(own.id, own).dropped]
    names = [now.get(own.id, own).name for own in fields]
    tables = (pa.table(arrays, names) for arrays in columns_of(version, rows, fields))
    # The types of the draft may have keys that have been erased meanwhile.
    tables = (trimmed(fields, table)[1].rename_columns(names) for table in tables)
    numeric = [at for at, own in enumerate(fields) if _now_wants_numbers(own, now.get(own.id, own))]
    tables = (reduce(_as_numbers, numeric, table) for table in tables)
    batches = (batch for table in tables for batch in table.to_batches())
    return map(from_keys, batches) if any(own.from_keys for own in fields) else batches


def _now_wants_numbers(staged: Field, now: Field) -> bool:
    return is_text(staged.type) and is_number(now.type) and now.casts != staged.casts


def _as_numbers(table: pa.Table, at: int) -> pa.Table:
    """Numbers became text to fit the column. As numbers again, they can widen it if they must."""
    for kind in (pa.int64(), pa.float64()):
        with suppress(InputError):
            return table.set_column(at, table.column_names[at], recast(table.column(at), kind))
    return table


def newest_values(version: TableVersion, name: str) -> pa.Array:
    """Return a column's values in the table's last rows."""
    field = version.manifest.by_name[name]
    arrays = [pa.nulls(0, field.type)]
    for slab in version.slabs_in()[-1:]:
        ids = ids_in(slab.bucket, version.stored_in(slab))[-_SAMPLE_ROWS:]
        arrays += [batch.arrays[0] for batch in version.rows.take(ids, [field])]
    return pa.concat_arrays(arrays)
