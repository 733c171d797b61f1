"""`Table`: the public face of one table. The modules beside this hold its methods, by job."""

from index.api.alters import Alters
from index.api.changes import ChangeQueries
from index.api.frames import Frames
from index.api.summaries import Summaries
from index.api.watching import Watching
from index.errors import QueryError
from index.filters import quote_name
from index.format.history import Commit, read_history
from index.query.live import Params, Scope
from index.query.sizes import IndexInfo, describe_indexes, names_with
from persist.bulk import whole_number


class Table(Alters, ChangeQueries, Summaries, Frames, Watching):
    """Rows with rising ids, and questions about them. Get one from a `Database`.

    Wherever a query names a column, it also takes a path such as `actor.name`, or `_id` for the
    row's id. Every change is one commit, which lands whole or not at all.

    Common arguments:
        where: A SQL condition. In a query, None matches every row.
        params: The value for each `:name` in the condition.
        timeout: The most seconds that a query may take. By default there is no limit.

    Raises:
        QueryError: A filter, a column or another argument of a query is not valid.
        ScanCancelledError: A query's timeout ran out.
        NotFoundError: The table has been dropped.
        RejectedError: A change was asked of a handle that is read-only or closed.
        CommitUnknownError: A change may or may not have been committed.
    """

    def __repr__(self) -> str:
        return f"Table({self.name!r}, version={self._live.latest.meta.seqno})"

    def __len__(self) -> int:
        return self.count()

    def __bool__(self) -> bool:
        return True

    def _repr_html_(self) -> str:
        from index.render.notebook import SHOWN_ROWS, html_of

        fixed = self._fixed()
        rows = fixed.page(limit=SHOWN_ROWS, descending=False, as_json=True).rows
        return html_of(fixed.name, fixed.version, fixed.schema, len(fixed), rows)

    @property
    def name(self) -> str:
        """The table's name, as this handle last saw it."""
        return self._live.latest.name

    @property
    def version(self) -> int:
        """The version that a query would read now."""
        return self._live.current().meta.seqno

    @property
    def key(self) -> str | None:
        """The column that is unique, if there is one."""
        return self._live.current().manifest.key_name

    @property
    def indexed(self) -> list[str]:
        """The columns and paths that are indexed."""
        return names_with(self._seen().manifest, searched=False)

    @property
    def searched(self) -> list[str]:
        """The columns and paths for which a search index was asked for by name."""
        return names_with(self._seen().manifest, searched=True)

    @property
    def time(self) -> str | None:
        """The path of the events' time, if there is one. The first data that has one decides."""
        manifest = self._seen().manifest
        path = manifest.time_path
        return None if path is None else quote_name(path, manifest.by_name)

    def indexes(self) -> list[IndexInfo]:
        """Return each index that the table keeps, with its kind, its size and its coverage."""
        return self._live.run(self._question(None, None, None), describe_indexes)

    def history(self, limit: int | None = 50) -> list[Commit]:
        """Return the table's changes, newest first, as far back as `gc` has left them.

        Args:
            limit: The most commits to return, or None for all.
        """
        limit = None if limit is None else whole_number("limit", limit, 1, None, QueryError)
        question = self._question(None, None, None)
        return self._live.run(question, lambda matcher: read_history(matcher.version, limit))

    def where(self, where: str, params: Params = None) -> "Table":
        """Return a *view*: a read-only table that has only the matching rows, now and later.

        No filter, id or cursor that is given to the view reaches another row, and none of its
        answers or messages shows a value of one. So it can take filters from people who may see
        only these rows. Of the keys of objects, it has only those of its rows. Any other is null.

        Returns:
            The view. It refuses every change, `history` and `indexes` with `RejectedError`.

        Raises:
            QueryError: The filter is missing or not valid.
        """
        from index.api.view import View

        if where is None:
            raise QueryError("a view needs a filter. For every row, give TRUE")
        self._question(where, params, None)(self._live.current())  # Refuses a bad filter now.
        return View(self._live, Scope(where, params, self._scope))
