"""A filter's matches as a Dask data frame, in partitions of about one size."""

import uuid
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from index.format.ids import STRIPE_ROWS, common
from index.format.streams import CODECS
from index.format.version import TableVersion
from index.query.context import Context
from index.query.fetch import record_batch
from index.query.matcher import Matcher
from index.query.plan.projection import Projection
from index.query.scans import Shares
from index.query.views import ViewVersion

_PARTITION_BYTES = 16 * 1024 * 1024  # Of whole rows in memory, before the filter.
_OLD_ROW_BYTES = 256  # A guess, for rows whose size no summary gives.


def to_dask(matcher: Matcher, shown: Projection) -> Any:
    try:
        import dask.dataframe as dd
    except ImportError as error:
        raise ImportError("to_dask needs Dask: install bitstrata with the extra 'dask'") from error
    edges = [0, *_edges(matcher), matcher.version.members.stop]
    meta = _frame(shown.schema.empty_table())
    return dd.from_map(_Partitions(matcher, shown), edges[:-1], edges[1:], meta=meta)


def _edges(matcher: Matcher) -> Iterator[int]:
    """Yield the ids at which to begin each partition but the first."""
    last, room = 0, _PARTITION_BYTES
    for slab in sorted(matcher.slabs(), key=lambda slab: slab.spans):
        ids = range(max(last, slab.members.start), slab.members.stop)
        row_bytes = max(1, slab.size // len(slab.members)) if slab.size else _OLD_ROW_BYTES
        while (fitting := max(STRIPE_ROWS, room // row_bytes)) < len(ids):
            ids, room = ids[fitting:], _PARTITION_BYTES
            yield (last := ids.start)
        room -= len(ids) * row_bytes


def _frame(rows: pa.Table) -> Any:
    import pandas as pd

    # With NumPy's types, a partition that has a null would differ from one that has none.
    return rows.to_pandas(types_mapper=pd.ArrowDtype)


class _Partitions:
    """Reads one range of ids. In another process it opens the store again, at the same version."""

    def __init__(self, matcher: Matcher, shown: Projection) -> None:
        version = matcher.version
        self._version: TableVersion | None = version
        self._ticket, self._streams = version.handle.ticket(version.meta.seqno), version.streams
        self._where, self._shown = matcher.plan.where, shown
        self._visible = version.visible if isinstance(version, ViewVersion) else None
        self._token = uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_version": None}

    def __call__(self, start: int, stop: int, columns: list[str] | None = None) -> Any:
        """Dask passes `columns` when it needs only some."""
        if self._version is None:
            handle = self._ticket.open(CODECS.values())
            self._version = TableVersion(handle, self._streams, handle.current())
        version, (paths, schema) = self._version, self._shown
        if columns is not None:
            places = [schema.get_field_index(name) for name in columns]
            paths, schema = [paths[at] for at in places], pa.schema([schema[at] for at in places])
        matcher = Matcher(version, self._where, Context())
        found = dict(matcher.matches(range(start, stop)))
        found = found if self._visible is None else common(found, self._visible)
        read = Shares(matcher, paths).read(sorted(found.items()), False)
        batches = [record_batch(each.arrays, len(each.ids), schema) for each in read]
        return _frame(pa.Table.from_batches(batches, schema))
