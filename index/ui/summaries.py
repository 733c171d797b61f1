"""The facets and the histogram of a page's matches."""

import time
from typing import Any

import pyarrow as pa

from index import QueryError, Table
from index.render.values import text_of
from index.ui import conditions
from index.ui.fields import Fields
from index.ui.questions import Histogram
from index.ui.selection import Selection

_MOST_BINS = 2000
_MOST_SERIES = 6


class Summaries:
    """All the queries of one request share its deadline."""

    def __init__(self, table: Table, selection: Selection, deadline: float) -> None:
        self._table, self._selection, self._deadline = table, selection, deadline

    def commonest(self, column: str, limit: int) -> list[dict[str, Any]]:
        field = Fields(self._table.schema).named(column)
        found = self._table.value_counts(
            column, self._selection.where, limit=limit, **self._options()
        )
        counted = zip(found[0], texts_of(found[0]), found[1].to_pylist(), strict=True)
        return [
            {"text": text, "count": count, **conditions.for_counted(field, value)}
            for value, text, count in counted
        ]

    def histogram(self, asked: Histogram) -> dict[str, Any]:
        """Count each bin, and within it each of the commonest values of `by`."""
        table, where, zone = self._table, self._selection.where, asked.zone
        totals = table.histogram(asked.column, where, asked.every, None, zone, **self._options())
        if len(totals) > _MOST_BINS:
            raise QueryError(f"the histogram would have over {_MOST_BINS:,} bars")
        every, starts = totals.schema.metadata[b"every"].decode(), texts_of(totals[0])
        series = [] if asked.by is None else self.commonest(asked.by, _MOST_SERIES)
        if series := [each for each in series if "include" in each]:
            # Only these values are counted, so a column with millions of others can split too.
            where = conditions.narrowed(where, f"({' OR '.join(s['include'] for s in series)})")
            parts = table.histogram(asked.column, where, every, asked.by, zone, **self._options())
            keys = zip(texts_of(parts[0]), texts_of(parts[1]), strict=True)
            counts = dict(zip(keys, parts[2].to_pylist(), strict=True))
            for each in series:
                each["counts"] = [counts.get((start, each["text"]), 0) for start in starts]
        return {"every": every, "starts": starts, "counts": totals[1].to_pylist(), "series": series}

    def _options(self) -> dict[str, Any]:
        left = max(0, self._deadline - time.monotonic())
        return {"params": self._selection.params, "timeout": left}


def texts_of(values: pa.ChunkedArray) -> list[str | None]:
    return [text for chunk in values.chunks for text in text_of(chunk).to_pylist()]
