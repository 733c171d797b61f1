"""Choosing the version of a table that a call sees, and running a query on it."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from copy import copy, deepcopy
from typing import Any, TypeVar

from index.deadline import CHECK
from index.errors import QueryError
from index.filters import compile_filter, paths_of, uses_now
from index.format.streams import require_table
from index.format.version import TableVersion
from index.notes import note
from index.query.context import Context
from index.query.cursor import Cursor
from index.query.kinds import notes_on
from index.query.matcher import Matcher
from index.query.pages import check_table
from index.query.views import ViewVersion
from persist import BlobMeta, ExpiredError, NotFoundError
from persist.bulk import Handle, Task, Traffic

_R = TypeVar("_R")

Params = Mapping[str, Any] | None


class Scope:
    """The filter of a view, within that of the view from which it was made."""

    def __init__(self, where: str, params: Params, outer: "Scope | None") -> None:
        self._where, self._outer = where, outer
        self._params = deepcopy(dict(params or {}))  # The caller may go on to change its own.
        self.uses_now: bool = uses_now(where) or (outer is not None and outer.uses_now)
        self._now: int | None = None
        self._last: tuple[TableVersion, int | None, ViewVersion] | None = None

    def at(self, now: int) -> "Scope":
        """Return the same scope, with its clock stopped."""
        stopped = copy(self)
        stopped._now = now if self._now is None else self._now
        return stopped

    def _matcher(self, version: TableVersion, context: Context, now: int | None) -> Matcher:
        version = self._outer(version, context, now) if self._outer else version
        where = compile_filter(self._where, self._params, version.manifest.query_types, now)
        return Matcher(version, where, context)

    def __call__(self, version: TableVersion, context: Context, now: int | None) -> ViewVersion:
        now = None if not self.uses_now else now if self._now is None else self._now
        if (last := self._last) is None or last[:2] != (version, now):
            own = context.again()
            own.traffic = Traffic()  # The query's may be counting already.
            with own.running():
                last = self._last = version, now, ViewVersion(self._matcher(version, own, now))
        return last[2]


class Question:
    """A filter and its parameters, which can be planned for any version by calling it.

    `now()` is fixed when the question is made, so a retry on a newer version sees the same time.
    """

    __slots__ = ("_asked", "_scope", "context", "now", "params", "where")

    def __init__(
        self,
        handle: Handle,
        where: str | None,
        params: Params,
        context: Context | None = None,
        now: int | None = None,
        scope: Scope | None = None,
    ) -> None:
        self.where, self.params, self.context = where, params, context or Context()
        if now is None and (uses_now(where) or (scope is not None and scope.uses_now)):
            now = handle.now()
        self.now, self._scope, self._asked = now, scope, False

    def __call__(self, version: TableVersion) -> Matcher:
        if self._asked:
            self.context = self.context.again()
        self._asked = True
        if self._scope is not None:
            version = self._scope(version, self.context, self.now)
        token = CHECK.set(self.context.check if self.context.is_timed else None)
        try:
            types = version.manifest.query_types
            compiled = compile_filter(self.where, self.params, types, self.now)
        finally:
            CHECK.reset(token)
        return Matcher(version, compiled, self.context)

    def beside(self, matcher: Matcher, where: str) -> Matcher:
        """Plan a second filter, as a part of the same run."""
        compiled = compile_filter(
            where, self.params, matcher.version.manifest.query_types, self.now
        )
        matcher.context.open_paths |= paths_of(compiled)
        return Matcher(matcher.version, compiled, matcher.context)


def answer(matcher: Matcher, work: Callable[[Matcher], _R]) -> tuple[_R, list[str]]:
    """Do a query's work. Return its result, and the notes to write if that result is used."""
    with matcher.context.running():
        return work(matcher), notes_on(matcher)


class LiveTable:
    """Follows a table through the log, unless its handle is fixed at one version."""

    def __init__(self, version: TableVersion, confirmed: bool = True) -> None:
        self.handle, self.latest = version.handle, version
        self._confirmed = confirmed  # If not, `latest` may be a version that was never committed.

    def current(self) -> TableVersion:
        return self.at(self.handle.current())

    def last_seen(self) -> TableVersion:
        return self.at(self.handle.last_seen())

    def at(self, meta: BlobMeta) -> TableVersion:
        """Return the table in a committed state, and remember that as `latest`."""
        confirmed, latest = self._confirmed, self.latest
        if not confirmed and meta is not latest.meta and meta.floor >= latest.meta.seqno:
            # The table was opened on an unconfirmed state, which `gc` has since passed. That state
            # may have come from a stalled writer's entry that was never committed, and then its
            # table id may be another table's. So look the table up again by name.
            latest = TableVersion(self.handle, require_table(meta, latest.name), meta, latest)
        self.latest = latest = latest.at(meta)
        self._confirmed = True
        return latest

    def saw(self, version: TableVersion) -> None:
        if version.meta.seqno > self.latest.meta.seqno:
            self.latest = version

    def of_cursor(self, cursor: Cursor) -> TableVersion:
        """Return the version that a cursor continues on, or raise if it is not this table's."""
        latest = self.latest if self._confirmed else self.current()
        check_table(cursor, latest)
        if (fixed := self.handle.fixed) is not None:
            if fixed.seqno != cursor.version:
                raise QueryError(
                    f"the cursor is for version {cursor.version}, not for {fixed.seqno}"
                )
            return self.current()
        try:
            meta = self.handle.at(cursor.version).current()
        except NotFoundError as error:
            raise QueryError(f"the cursor is not valid here: {error}") from error
        if not latest.existed_at(meta):
            raise QueryError(f"the cursor is not valid here: it is older than {latest.name!r}")
        return latest.at(meta)

    def run(self, question: Question, work: Callable[[Matcher], _R]) -> _R:
        """Answer on the current version, and again on a newer one if `gc` overtakes it."""
        if self.handle.remote and self.handle.fixed is None:
            version, early = self._run_while_polling(question, work)
        else:
            version, early = self.current(), None
        while True:
            try:
                result, notes = early.result() if early else answer(question(version), work)
                for each in notes:
                    note(each)
                return result
            except ExpiredError:
                expired, version, early = version, self.current(), None
                if version is expired or version.meta.floor <= expired.meta.seqno:
                    raise

    def _run_while_polling(
        self, question: Question, work: Callable[[Matcher], _R]
    ) -> tuple[TableVersion, Future[tuple[_R, list[str]]] | None]:
        """Do the work on the version last seen, while another thread polls the log.

        Return the current version, and the work's outcome if that is the version that it ran on.
        Most polls find nothing new, so this usually hides their two round trips.
        """
        guess, seen, context = self.handle.guess(), self.latest, question.context

        def poll() -> BlobMeta:
            meta = self.handle.current()
            context.abandoned = meta is not guess
            return meta

        polling = Task(poll)
        outcome: Future[tuple[_R, list[str]]] = Future()
        try:
            outcome.set_result(answer(question(seen.at(guess)), work))
        except Exception as error:  # Raised later, and only if this version is the current one.
            outcome.set_exception(error)
        version = self.at(polling.result())
        if version.meta is guess and version.streams.id == seen.streams.id:
            return version, outcome
        question.context = context.again()
        return version, None
