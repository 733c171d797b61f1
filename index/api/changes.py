"""The queries of `Table` that span versions."""

from collections.abc import Iterator, Sequence
from functools import partial

from index.api.base import TableBase
from index.format.version import TableVersion
from index.query import changes, requests
from index.query.changes import Change, Diff
from index.query.context import check_timeout
from index.query.live import Params
from index.query.matcher import Matcher
from index.query.plan.projection import listed
from persist.bulk import Version


class ChangeQueries(TableBase):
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
        columns: Sequence[str] | None = None,
        as_json: bool = False,
    ) -> Iterator[Change]:
        """Yield `(version, ids, rows)` for each commit that adds matches.

        Args:
            after: The version to start after. By default, the present one.
            timeout: End after this many seconds without a match. With None it never ends.
            columns: The columns to return. By default, all.
            as_json: As in `scan`.

        Raises:
            ExpiredError: `gc` has deleted commits that were not read yet.
            NotFoundError: The table has been dropped.
        """
        timeout, handle, present = check_timeout(timeout), self._live.handle, self._live.current()
        columns = listed("columns", columns)
        shown = partial(requests.shown, columns=columns, as_json=as_json)

        def matcher_for(version: TableVersion) -> Matcher:
            # The question is made anew, so that `now()` moves on.
            return requests.with_columns(self._question(where, params, None)(version), columns)

        # Refuse a bad filter now, and not at the first `next`.
        matcher_for(present)
        start = present.meta if after is None else handle.at(after).current()
        return changes.follow(present, start, timeout, matcher_for, shown)
