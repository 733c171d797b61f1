"""The queries of `Table` that find rows."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
from pyroaring import BitMap64

from index.api.base import TableBase
from index.bitmap.posting import as_bitmap64
from index.errors import QueryError
from index.query import requests
from index.query.cursor import Cursor
from index.query.explain import explain
from index.query.live import Params, answer
from index.query.matcher import Matcher
from index.query.neighbours import Surroundings, rows_around
from index.query.pages import Page, PageRequest, read_page
from index.query.plan.projection import listed, resolve_all
from index.query.read_once import ReadOnce
from index.query.scans import scan
from persist.bulk import whole_number


class RowQueries(TableBase):
    @property
    def schema(self) -> pa.Schema:
        """The columns and their Arrow types."""
        return self._seen().manifest.schema

    @property
    def former_names(self) -> dict[str, str]:
        """Each name that a column has had before it was renamed, with its present one."""
        fields = self._seen().manifest.by_name.values()
        return {former: field.name for field in fields for former in field.former_names}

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
        question = self._question(where, params, timeout, budget, resumed.now if resumed else None)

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

    def context(
        self,
        id: int,
        before: int = 10,
        after: int = 10,
        by: Sequence[str] | None = None,
        *,
        columns: Sequence[str] | None = None,
        as_json: bool = False,
        timeout: float | None = None,
    ) -> pa.Table:
        """Return a row and those just before and after it, in the order of `time` and then of id.

        Rows with no time are left out. If the row itself has none, the order is that of the ids.

        Args:
            id: The row's id.
            before: The most rows to return before it.
            after: The most rows to return after it.
            by: Columns in which the others must have the row's value, or be null if it is.
            columns: The columns to return. By default, all.
            as_json: As in `scan`.

        Returns:
            The rows, earliest first. The schema's metadata has their ids under `ids`, as in `3,7`.

        Raises:
            QueryError: No row has the id.
        """
        given = {"a row's id": id, "before": before, "after": after}
        numbers = [whole_number(what, each, 0, None, QueryError) for what, each in given.items()]
        names, columns = listed("by", by) or [], listed("columns", columns)

        def work(matcher: Matcher) -> pa.Table:
            keys = resolve_all(names, matcher.version.manifest)
            shown = requests.shown(matcher, columns, as_json)
            return rows_around(matcher, Surroundings(keys, *numbers), shown)

        return self._live.run(self._question(None, None, timeout), work)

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
