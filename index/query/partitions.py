"""A filter's matches as a Dask data frame, in partitions by id range."""

import uuid
from typing import Any

import pyarrow as pa

from index.bitmap.posting import BUCKET_BITS
from index.format import ranges
from index.format.ids import ids_of
from index.format.streams import CODECS
from index.format.version import TableVersion
from index.query.context import Context
from index.query.fetch import table_of
from index.query.matcher import Matcher
from index.query.plan import plan_filter
from index.query.plan.projection import Projection


def to_dask(matcher: Matcher, shown: Projection) -> Any:
    try:
        import dask.dataframe as dd
    except ImportError as error:
        raise ImportError("to_dask needs Dask: install bitstrata with the extra 'dask'") from error
    buckets = ranges.groups(matcher.version.tally.landed, BUCKET_BITS) or [0]
    return dd.from_map(
        _Partitions(matcher, shown), buckets, meta=_frame(shown.schema.empty_table())
    )


def _frame(rows: pa.Table) -> Any:
    import pandas as pd

    # With NumPy's types, a partition that has a null would differ from one that has none.
    return rows.to_pandas(types_mapper=pd.ArrowDtype)


class _Partitions:
    """Reads one bucket. In another process it opens the store again, at the same version."""

    def __init__(self, matcher: Matcher, shown: Projection) -> None:
        version = matcher.version
        self._version: TableVersion | None = version
        self._ticket, self._streams = version.handle.ticket(version.meta.seqno), version.streams
        self._where, self._shown = matcher.plan.where, shown
        self._token = uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_version": None}

    def __call__(self, bucket: int) -> Any:
        if self._version is None:
            handle = self._ticket.open(CODECS.values())
            self._version = TableVersion(handle, self._streams, handle.current())
        version = self._version
        plan = plan_filter(self._where, version.manifest, version.tally)
        members = version.members[bucket << BUCKET_BITS : (bucket + 1) << BUCKET_BITS]
        found = dict(Matcher(version, plan, Context()).matches(members))
        return _frame(table_of(version, ids_of(found), *self._shown))
