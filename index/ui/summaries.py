"""The count, the facets and the histogram of a page's matches."""

import time
from typing import Any

import pyarrow as pa

from index import QueryError
from index.ui import conditions
from index.ui.catalogue import Catalogue
from index.ui.cells import shortened, texts_of
from index.ui.questions import SECONDS, Answer, Facet, Histogram, Matches
from index.ui.selection import Selections
from index.ui.store import Store

_MOST_BINS = 2000
_MOST_SERIES = 6
_MOST_COUNTED = 10_000  # Of the values of a facet.


class Summaries:
    def __init__(self) -> None:
        self._selections = Selections()

    def count(self, store: Store, asked: Matches) -> Answer:
        table = store.open(asked).table
        matches = self._selections.of(table, asked, SECONDS).matches
        return {"matches": matches, "total": table.count(timeout=SECONDS)}

    def facet(self, store: Store, asked: Facet) -> Answer:
        """Return the commonest or the rarest values, and how many others there are, at least."""
        query = _Query(store.open(asked), asked, self._selections, asked.seconds)
        most = None if asked.rarest else _MOST_COUNTED
        found = query.counts(asked.column, most)
        shown = found[-asked.limit :][::-1] if asked.rarest else found[: asked.limit]
        values = query.described(asked.column, shown)
        return {
            "values": [each | {"text": shortened(each["text"])} for each in values],
            "others": len(found) - len(shown),
            "is_exact": len(found) != most,
        }

    def histogram(self, store: Store, asked: Histogram) -> Answer:
        """Count each bin, and within it each of the commonest values of `by`."""
        query, by = _Query(store.open(asked), asked, self._selections, SECONDS), asked.by
        totals = query.bins(asked, asked.every)
        if len(totals) > _MOST_BINS:
            raise QueryError(f"the histogram would have over {_MOST_BINS:,} bars")
        every, starts = totals.schema.metadata[b"every"].decode(), texts_of(totals[0])
        series = [] if by is None else query.described(by, query.counts(by, _MOST_SERIES))
        if series := [each for each in series if "include" in each]:
            # Only these values are counted, so a column with millions of others can split too.
            parts = query.bins(asked, every, f"({' OR '.join(s['include'] for s in series)})")
            keys = zip(texts_of(parts[0]), texts_of(parts[1]), strict=True)
            counts = dict(zip(keys, parts[2].to_pylist(), strict=True))
            for each in series:
                each["counts"] = [counts.get((start, each["text"]), 0) for start in starts]
                each["text"] = shortened(each["text"])
        return {"every": every, "starts": starts, "counts": totals[1].to_pylist(), "series": series}


class _Query:
    """The queries of one request, which share its matches and its deadline."""

    def __init__(
        self, opened: Catalogue, asked: Matches, known: Selections, seconds: float
    ) -> None:
        self._table, self._fields = opened.table, opened.fields
        self._deadline = time.monotonic() + seconds
        self._selection = known.of(opened.table, asked, seconds)

    def counts(self, column: str, limit: int | None) -> pa.Table:
        where = self._selection.where
        return self._table.value_counts(column, where, limit=limit, **self._options())

    def described(self, column: str, counts: pa.Table) -> list[Answer]:
        field = self._fields.named(column)
        counted = zip(counts[0], texts_of(counts[0]), counts[1].to_pylist(), strict=True)
        return [
            {"text": text, "count": count, **conditions.for_counted(field, value)}
            for value, text, count in counted
        ]

    def bins(self, asked: Histogram, every: str | None, among: str | None = None) -> pa.Table:
        """With `among`, count only the rows that it selects, and split each bin."""
        where, by = conditions.narrowed(self._selection.where, among), among and asked.by
        return self._table.histogram(asked.column, where, every, by, asked.zone, **self._options())

    def _options(self) -> dict[str, Any]:
        left = max(0, self._deadline - time.monotonic())
        return {"params": self._selection.params, "timeout": left}
