"""Reading what a request for rows names: its columns, its order, or the ids to take."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from index.errors import QueryError
from index.filters import Path, resolve_path
from index.format.ids import add_ids, common, ids_of, spans_of
from index.format.manifest import ID_COLUMN
from index.query.fetch import table_of
from index.query.kinds import for_result
from index.query.matcher import Matcher
from index.query.plan.projection import Projection, project, resolve_all
from persist.bulk import Ints, whole_number

_ID_BOUND = 1 << 52  # No table reaches this id, and below it a bucket's number fits 32 bits.


def shown(matcher: Matcher, columns: Sequence[str] | None, as_json: bool = False) -> Projection:
    return project(matcher.version.manifest, columns, partial(for_result, matcher), bool(as_json))


def with_columns(matcher: Matcher, columns: Sequence[str] | None) -> Matcher:
    """Refuse a version that lacks one of the columns, as if the filter had named it."""
    resolve_all(columns or (), matcher.version.manifest)
    return matcher


def order(matcher: Matcher, name: str | None) -> Path | None:
    """Return the path to order by, or None for the id."""
    if name is None:
        return None
    manifest = matcher.version.manifest
    path = resolve_path(name, manifest.query_types)
    return None if path.column == ID_COLUMN and ID_COLUMN not in manifest.by_name else path


def take(matcher: Matcher, ids: Ints, projection: Projection) -> pa.Table:
    """Return those of the rows with some ids that are live, in the order asked."""
    matcher.context.check()
    version, asked = matcher.version, add_ids({}, ids)
    live = ids_of(common(asked, version.live(spans_of(asked))))
    return table_of(version, ids[np.isin(ids, live)], *projection)


def row_ids(ids: Iterable[int]) -> Ints:
    """Return those of the ids that a row could have."""
    if isinstance(ids, pa.Array | pa.ChunkedArray):
        ids = ids.to_pylist()
    if not isinstance(ids, Iterable) or isinstance(ids, str | bytes):
        raise QueryError(f"ids must be a list of row ids, not {ids!r:.80}")
    checked = (whole_number("a row's id", each, 0, None, QueryError) for each in ids)
    return np.array([each for each in checked if each < _ID_BOUND], np.int64)
