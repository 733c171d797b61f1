"""The rule of a load that replaces the matches of a filter: its own rows must match it too."""

import numpy as np

from index.columns.batch import RowBatch
from index.errors import InputError
from index.filters import WHOLE_ROW, paths_of
from index.format.version import TableVersion
from index.query.matcher import MatcherFor
from index.write.schema_merge import with_shapes
from index.write.staged_rows import columns_of
from index.write.staging import NewRows


def check_replacement(version: TableVersion, rows: NewRows, replaces: MatcherFor) -> None:
    """Refuse rows that the filter misses, which the same load would add again each time."""
    manifest = with_shapes(rows.draft, rows.types, rows.shapes)
    where = replaces(version.under(manifest)).plan.where
    named = {path.column for path in paths_of(where)}
    fields = [f for f in manifest.by_name.values() if WHOLE_ROW.column in named or f.name in named]
    fields, missed = fields or [*manifest.by_name.values()][:1], 0
    for arrays in columns_of(version, rows, fields) if rows.count else ():
        columns = {field.name: array for field, array in zip(fields, arrays, strict=True)}
        # Their ids are not settled, except that they come after those of all the stored rows.
        ids = np.full(len(arrays[0]), version.tally.next_id)
        missed += int(np.count_nonzero(~RowBatch(columns, ids, version.limits).matches(where)))
    if missed:
        some = "1 row of the data does" if missed == 1 else f"{missed:,} rows of the data do"
        raise InputError(
            f"{some} not match the filter of replace_where (--replace-where). Give only the rows "
            "that replace its matches, or widen the filter"
        )
