"""The part of `Table` that keeps a place: consumers, and the rules of `detect`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from index.api.base import TableBase
from index.errors import QueryError
from index.format.lazy import LazyModule
from index.format.version import TableVersion
from index.query import requests
from index.query.changes import later_matcher
from index.query.context import check_timeout
from index.query.live import Params, Question
from index.query.matcher import Matcher
from index.query.plan.projection import listed
from persist.bulk import check_name

if TYPE_CHECKING:
    from index.watch import consuming, detecting, positions
    from index.watch import rules as reading
    from index.watch.consuming import Batch
    from index.watch.rules import Rules
else:
    consuming, detecting = LazyModule("index.watch.consuming"), LazyModule("index.watch.detecting")
    positions, reading = LazyModule("index.watch.positions"), LazyModule("index.watch.rules")


class Watching(TableBase):
    def consume(
        self,
        name: str,
        where: str | None = None,
        start: Literal["oldest", "now"] = "oldest",
        timeout: float | None = None,
        params: Params = None,
        *,
        columns: Sequence[str] | None = None,
        as_json: bool = False,
    ) -> Iterator["Batch"]:
        """Yield the matches that a named consumer has not had, in batches, and wait for more.

        The table keeps the consumer's position. A batch that is not acknowledged comes again in the
        next call. A row that it has had does not come again after `update`.

        Args:
            name: The consumer, which is made if the table has none of this name.
            start: Where a new consumer begins: with the `oldest` row, or with those after `now`.
            timeout: End after this many seconds without a match. With None it never ends.
            columns: The columns to return. By default, all.
            as_json: Give nested and mixed values from text files as JSON, as in `scan`.

        Returns:
            An iterator of `Batch`, each of at most 10,000 rows and about 8 MB.

        Raises:
            RejectedError: The table is read-only.
            NotFoundError: The table or the consumer has been dropped.
        """
        check_name("consumer", name)
        if start not in ("oldest", "now"):
            raise QueryError(f"start must be 'oldest' or 'now', not {start!r:.80}")
        timeout, live = check_timeout(timeout), self._live
        live.handle.check_writable()
        present, columns = live.current(), listed("columns", columns)

        def planned(version: TableVersion) -> Matcher:
            # The question is made anew, so that `now()` moves on.
            return requests.with_columns(Question(live.handle, where, params)(version), columns)

        def matcher_for(version: TableVersion) -> Matcher:
            return later_matcher(present, version, planned)

        matcher_for(present)  # Refuse a bad filter before anything is stored.
        live.saw(positions.register(present, name, matcher_for if start == "now" else None).version)
        shown = partial(requests.shown, columns=columns, as_json=as_json)
        return consuming.Consumer(live, name, matcher_for, shown).batches(timeout)

    def consumers(self) -> list[str]:
        """Return the names of the table's consumers, sorted. A rule of `detect` is `INTO/RULE`."""
        return list(positions.read_positions(self._live.current()))

    def drop_consumer(self, name: str) -> int:
        """Forget a consumer or a rule. If the name is used again, it begins anew.

        Args:
            name: One of the names that `consumers` returns.

        Returns:
            The new version.

        Raises:
            NotFoundError: There is no such consumer.
        """
        check_name("consumer", name)
        return positions.drop(self._live.current(), name).seqno

    def detect(
        self, rules: "Rules", into: str = "alerts", params: Params = None, *, dry_run: bool = False
    ) -> pa.Table:
        """Run each rule over the rows that it has not seen, and store an alert for each match.

        The alerts and the rules' positions land in one commit, so each alert is stored once. A
        field that the table lacks is null. A rule that cannot run gets a note, and the rest go on.

        Args:
            rules: A mapping from names to filters, a path of a Sigma file or of a folder of them,
                or a list of these. Sigma needs the extra `sigma`, and a rule's name is its title.
            into: The table of alerts, which is made if there is none.
            dry_run: Store nothing. This also works on a table that is read-only.

        Returns:
            The new alerts: `rule`, `level`, `table`, `row` (the event's `_id`) and `time`. The
            schema's metadata lists the rules that ran under `rules`, as JSON.

        Raises:
            InputError: A path holds no rule, or two rules have one name.
            QueryError: None of the rules can run.
        """
        check_name("table", into)
        if not dry_run:
            self._live.handle.check_writable()
        read = reading.read_rules(rules, params, self._live.handle.now())
        return detecting.detect(self._live, read, into, bool(dry_run))
