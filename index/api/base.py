"""What all the parts of `Table` share: a handle's table, and which of its rows it sees."""

from index.filters import Path, resolve_path
from index.format.version import TableVersion
from index.query.context import Context
from index.query.live import LiveTable, Params, Question, Scope
from index.query.matcher import Matcher


class TableBase:
    """The class docstring of `Table` describes the arguments that all queries share.

    A query reaches rows only through the matcher of a `_question`, which keeps a view to its own.
    """

    def __init__(self, live: LiveTable, scope: Scope | None = None) -> None:
        self._live, self._scope = live, scope

    def _question(
        self,
        where: str | None,
        params: Params,
        timeout: float | None,
        budget: int | None = None,
        now: int | None = None,
    ) -> Question:
        context = Context(timeout, budget)
        return Question(self._live.handle, where, params, context, now, self._scope)

    def _seen(self) -> TableVersion:
        """Return the present version, as this handle sees it."""
        if self._scope is None:
            return self._live.current()
        return self._live.run(self._question(None, None, None), lambda matcher: matcher.version)


def path_in(matcher: Matcher, name: str) -> Path:
    return resolve_path(name, matcher.version.manifest.query_types)
