"""The queries of `Table` that summarise rows."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa

from index.api.base import TableBase, path_in
from index.errors import QueryError
from index.filters import uses_now
from index.query.compare import compare
from index.query.fields import list_fields
from index.query.live import Params
from index.query.matcher import Matcher
from index.query.plan.bins import read_zone
from index.query.plan.measures import parse_measures
from index.query.plan.projection import listed, resolve_all
from index.query.summaries import aggregates as aggregating
from index.query.summaries import facets, histograms
from persist.bulk import whole_number


class Summaries(TableBase):
    def fields(
        self, where: str | None = None, params: Params = None, *, timeout: float | None = None
    ) -> pa.Table:
        """List every path that holds a value in the matching rows, at any depth.

        Returns:
            A row for each path, sorted: its `path` as a filter spells it, the `kinds` of its
            values, such as `text`, `number`, `boolean` and `time`, and the `count` of rows.
        """
        return self._live.run(self._question(where, params, timeout), list_fields)

    def facet(
        self,
        column: str,
        where: str | None = None,
        params: Params = None,
        *,
        limit: int | None = None,
        timeout: float | None = None,
    ) -> dict[Any, int]:
        """Count the matching rows by a column's value.

        Args:
            column: What to count by. A row counts once for each distinct element of a list.
            limit: Return only this many of the commonest values.

        Returns:
            Each value's count, the commonest first. Null is None.
        """
        counted = self.value_counts(column, where, params, limit=limit, timeout=timeout)
        return facets.as_dict(counted, column)

    def value_counts(
        self,
        column: str,
        where: str | None = None,
        params: Params = None,
        *,
        limit: int | None = None,
        timeout: float | None = None,
    ) -> pa.Table:
        """Return what `facet` does as the Arrow columns `value` and `count`, which lose nothing.

        Args:
            column: What to count by.
            limit: Return only this many of the commonest values.
        """
        limit = None if limit is None else whole_number("limit", limit, 1, None, QueryError)

        def work(matcher: Matcher) -> pa.Table:
            return facets.facet(matcher, path_in(matcher, column), limit)

        return self._live.run(self._question(where, params, timeout), work)

    def histogram(
        self,
        column: str,
        where: str | None = None,
        every: str | float | None = None,
        by: str | None = None,
        tz: str = "UTC",
        *,
        params: Params = None,
        timeout: float | None = None,
    ) -> pa.Table:
        """Count the matching rows in bins of time, or of numbers. Nulls are left out.

        Args:
            column: Timestamps, dates or numbers.
            every: The width of a bin: a number of `s`, `m`, `h`, `d`, `w` or `mo`, such as `"15m"`,
                or a number. By default, a round one that gives about 60 bins.
            by: A column by whose values to split each bin.
            tz: The time zone in which days, weeks and months begin.

        Returns:
            The columns `start`, that of `by`, and `count`, for the bins that have rows, rising.
            The schema's metadata has the width under `every`.
        """
        zone = read_zone(tz)

        def work(matcher: Matcher) -> pa.Table:
            path, split = path_in(matcher, column), None if by is None else path_in(matcher, by)
            return histograms.histogram(matcher, path, every, split, zone)

        return self._live.run(self._question(where, params, timeout), work)

    def aggregate(
        self,
        aggregates: Sequence[str],
        where: str | None = None,
        by: Sequence[str] | None = None,
        *,
        params: Params = None,
        timeout: float | None = None,
    ) -> pa.Table:
        """Summarise the matching rows, exactly and as DuckDB does.

        Args:
            aggregates: Each is `count(*)`, `count(x)`, `count(DISTINCT x)`, `sum(x)`, `avg(x)`,
                `min(x)`, `max(x)`, `median(x)` or `quantile(x, 0.95)`, and may end in `AS name`.
            by: The columns to group by. Without any, there is one row.

        Returns:
            The keys and then the aggregates, with a row for each group, sorted by key, null last.
        """
        texts, names = listed("aggregates", aggregates) or [], listed("by", by) or []

        def work(matcher: Matcher) -> pa.Table:
            manifest = matcher.version.manifest
            keys = resolve_all(names, manifest)
            return aggregating.aggregate(matcher, parse_measures(texts, manifest), keys)

        return self._live.run(self._question(where, params, timeout), work)

    def hunt(
        self,
        indicators: Iterable[str],
        where: str | None = None,
        params: Params = None,
        *,
        progress: Callable[[float], None] | None = None,
        timeout: float | None = None,
    ) -> pa.Table:
        """Find each of many values in the matching rows, at any path, in one pass.

        Args:
            indicators: Each is one term of a search, in which every character means itself, or a
                network such as `10.0.0.0/8`. `192.0.2[.]7` is read as `192.0.2.7`.
            progress: Called with the fraction that is done.

        Returns:
            A row for each `indicator` and each `path` that holds it, sorted: the `count` of rows,
            and the `first` and `last` of their times, which are null if the table has no time.
        """
        from index.filters.indicators import Indicators
        from index.query.hunt import hunt

        question, sought = self._question(where, params, timeout), Indicators(indicators)
        return self._live.run(question, lambda matcher: hunt(matcher, sought, progress))

    def compare(
        self,
        where: str,
        baseline: str | None = None,
        limit: int = 20,
        *,
        params: Params = None,
        timeout: float | None = None,
    ) -> pa.Table:
        """Say what sets the matches apart, among all values of all paths that `where` leaves open.

        Args:
            baseline: A filter for the rows to compare them with. By default, every other row.
            limit: The most values to return.
            params: The values of both filters' `:name`s.

        Returns:
            The values whose share of the matches most exceeds their share of the baseline, the
            greatest excess first: the `path` as a filter spells it, the `value` as text, the
            `count` of matches that have it, their `share` of the matches, and `baseline_share`.
        """
        limit = whole_number("limit", limit, 1, None, QueryError)
        if where is None:
            raise QueryError("compare needs a filter, for the rows that are to be compared")
        now = self._live.handle.now() if uses_now(baseline) else None
        question = self._question(where, params, timeout, now=now)

        def work(matcher: Matcher) -> pa.Table:
            others = None if baseline is None else question.beside(matcher, baseline)
            return compare(matcher, others, limit)

        return self._live.run(question, work)
