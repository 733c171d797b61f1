"""The half of `Table` that reads."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyroaring import BitMap64

from index.bitmap.posting import as_bitmap64
from index.errors import QueryError
from index.filters import Path, resolve_path
from index.format.version import TableVersion
from index.query import changes, requests
from index.query.changes import Change, Diff
from index.query.context import Context, check_timeout
from index.query.cursor import Cursor
from index.query.explain import explain
from index.query.fields import list_fields
from index.query.live import LiveTable, Params, Question, answer
from index.query.matcher import Matcher
from index.query.pages import Page, PageRequest, read_page
from index.query.plan.bins import read_zone
from index.query.plan.measures import parse_measures
from index.query.plan.projection import listed, resolve_all
from index.query.read_once import ReadOnce
from index.query.scans import scan
from index.query.summaries import aggregates as aggregating
from index.query.summaries import facets, histograms
from persist.bulk import Version, whole_number


class Queries:
    """The class docstring of `Table` describes the arguments that all queries share."""

    def __init__(self, live: LiveTable) -> None:
        self._live = live

    def count(
        self, where: str | None = None, params: Params = None, *, timeout: float | None = None
    ) -> int:
        """Return the number of matching rows."""
        return self._live.run(self._question(where, params, timeout), Matcher.count)

    def ids(
        self, where: str | None = None, params: Params = None, *, timeout: float | None = None
    ) -> BitMap64:
        """Return the ids of the matching rows."""
        question = self._question(where, params, timeout)
        return self._live.run(question, lambda matcher: as_bitmap64(matcher.matches()))

    def take(
        self,
        ids: Iterable[int],
        columns: Sequence[str] | None = None,
        *,
        as_json: bool = False,
        timeout: float | None = None,
    ) -> pa.Table:
        """Return the rows with these ids, in the order asked.

        Args:
            ids: Row ids. One that is deleted, or was never used, is left out.
            columns: The columns to return. By default, all.
            as_json: Give what is kept as JSON text, which is nested or mixed values from text
                files, as `pyarrow.json_()`, exactly as it was loaded.
        """
        wanted, columns = requests.row_ids(ids), listed("columns", columns)

        def work(matcher: Matcher) -> pa.Table:
            return requests.take(matcher, wanted, requests.shown(matcher, columns, as_json))

        return self._live.run(self._question(None, None, timeout), work)

    def page(
        self,
        where: str | None = None,
        limit: int = 100,
        descending: bool = True,
        cursor: str | None = None,
        columns: Sequence[str] | None = None,
        budget: int | None = None,
        params: Params = None,
        *,
        order_by: str | None = None,
        as_json: bool = False,
        timeout: float | None = None,
    ) -> Page:
        """Return up to `limit` matches, and a cursor for the next ones.

        Args:
            limit: The most rows to return.
            descending: Whether the greatest value, or the newest row, comes first.
            cursor: That of the page before. All pages come from the version of the first.
            columns: The columns to return. By default, all.
            budget: A bound on the index work of a page by id, which may leave it short or empty.
            order_by: The column to order by, in place of the id. Ties go by id, and nulls last.
            as_json: Give what is kept as JSON text, which is nested or mixed values from text
                files, as `pyarrow.json_()`, exactly as it was loaded.
            timeout: A page by id that runs out returns what it has, with a cursor.

        Raises:
            ExpiredError: `gc` has passed the cursor's version.
        """
        limit = whole_number("limit", limit, 1, None, QueryError)
        budget = None if budget is None else whole_number("budget", budget, 0, None, QueryError)
        columns = listed("columns", columns)
        resumed = None if cursor is None else Cursor.decode(cursor)
        context, now = Context(timeout, budget), resumed.now if resumed else None
        question = Question(self._live.handle, where, params, context, now)

        def work(matcher: Matcher) -> Page:
            order = requests.order(matcher, order_by)
            if order is not None and budget is not None:
                raise QueryError("a budget is for pages by id. Give an ordered page a timeout")
            request = PageRequest(limit, bool(descending), order, resumed, question.now)
            return read_page(matcher, request, requests.shown(matcher, columns, as_json))

        if resumed is not None:
            return answer(question(self._live.of_cursor(resumed)), work)[0]
        page = self._live.run(question, work)
        if page.cursor is not None:
            self._live.handle.keep(self._live.latest.meta)  # The next page will ask for it.
        return page

    def scan(
        self,
        where: str | None = None,
        columns: Sequence[str] | None = None,
        params: Params = None,
        *,
        order_by: str | None = None,
        descending: bool = False,
        as_json: bool = False,
        timeout: float | None = None,
    ) -> pa.RecordBatchReader:
        """Return a reader that streams every match of one version, once and in bounded memory.

        Args:
            columns: The columns to return. By default, all.
            order_by: The column to order by, as in `page`. This may use temporary files.
            descending: Whether the greatest value, or the newest row, comes first.
            as_json: Give what is kept as JSON text, which is nested or mixed values from text
                files, as `pyarrow.json_()`, exactly as it was loaded.
            timeout: It counts from this call to the last batch.
        """
        matcher = self._question(where, params, timeout)(self._live.current())
        shown, order = requests.shown(matcher, columns, as_json), requests.order(matcher, order_by)
        return ReadOnce(shown.schema, scan(matcher, shown, order, bool(descending)))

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
            return facets.facet(matcher, _path(matcher, column), limit)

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
            path, split = _path(matcher, column), None if by is None else _path(matcher, by)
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
                `min(x)` or `max(x)`, and may end in `AS name`.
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

    def explain(
        self,
        where: str | None = None,
        params: Params = None,
        *,
        run: bool = False,
        timeout: float | None = None,
    ) -> str:
        """Return a description of how a filter is answered, and of what serves each condition.

        Args:
            run: Also find every match, and say which indexes that used and what it cost.
        """
        question = self._question(where, params, timeout)
        return self._live.run(question, lambda matcher: explain(matcher, bool(run)))

    def diff(
        self,
        where: str | None = None,
        *,
        since: Version,
        params: Params = None,
        timeout: float | None = None,
    ) -> Diff:
        """Return the ids that have entered and left the matches.

        Args:
            since: The earlier version: a pin, a seqno or a datetime.
        """
        question = self._question(where, params, timeout)
        earlier = self._live.handle.at(since).current()
        return self._live.run(question, lambda matcher: changes.diff(matcher, earlier, question))

    def follow(
        self,
        where: str | None = None,
        after: Version | None = None,
        timeout: float | None = None,
        params: Params = None,
        *,
        as_json: bool = False,
    ) -> Iterator[Change]:
        """Yield `(version, ids, rows)` for each commit that adds matches.

        Args:
            after: The version to start after. By default, the present one.
            timeout: End after this many seconds without a match. With None it never ends.
            as_json: As in `scan`.

        Raises:
            ExpiredError: `gc` has deleted commits that were not read yet.
            NotFoundError: The table has been dropped.
        """
        timeout, handle, present = check_timeout(timeout), self._live.handle, self._live.current()

        def matcher_for(version: TableVersion) -> Matcher:
            return Question(handle, where, params)(version)  # `now()` moves on with each commit.

        # Refuse a bad filter now, and not at the first `next`.
        matcher_for(present)
        start = present.meta if after is None else handle.at(after).current()
        return changes.follow(present, start, timeout, matcher_for, bool(as_json))

    def to_dataset(self) -> Any:
        """Return the present version as a lazy Arrow dataset, for DuckDB, Polars and pandas.

        It can be read any number of times. Filters and columns are pushed down to the indexes.
        """
        from index.frames import to_dataset

        return to_dataset(self._fixed())

    def to_polars(self) -> Any:
        """Return the present version as a Polars `LazyFrame`. Filters and columns push down."""
        from index.frames import to_polars

        return to_polars(self._fixed())

    def to_dask(
        self, where: str | None = None, columns: Sequence[str] | None = None, params: Params = None
    ) -> Any:
        """Return the matches at one version as a Dask data frame, in partitions of one size.

        Args:
            columns: The columns to return. By default, all.
        """
        from index.query.partitions import to_dask

        matcher = self._question(where, params, None)(self._live.current())
        return to_dask(matcher, requests.shown(matcher, columns))

    @property
    def schema(self) -> pa.Schema:
        """The columns and their Arrow types."""
        return self._live.current().manifest.schema

    @property
    def former_names(self) -> dict[str, str]:
        """Each name that a column has had before it was renamed, with its present one."""
        fields = self._live.current().manifest.by_name.values()
        return {former: field.name for field in fields for former in field.former_names}

    def _fixed(self) -> Any:
        version = self._live.current()
        handle = version.handle.fixed_at(version.meta)
        return type(self)(LiveTable(TableVersion(handle, version.streams, version.meta, version)))

    def _question(self, where: str | None, params: Params, timeout: float | None) -> Question:
        return Question(self._live.handle, where, params, Context(timeout))


def _path(matcher: Matcher, name: str) -> Path:
    return resolve_path(name, matcher.version.manifest.query_types)
