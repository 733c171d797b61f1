"""Changes that a layer above adds to a transaction, such as an append to a table."""

from collections.abc import Callable, Sequence

from persist.batch.traffic import NotCachedError, Traffic
from persist.state.commands import Command
from persist.state.machine import apply_all
from persist.state.meta import BlobMeta

Plan = Callable[[BlobMeta], Sequence[Command]]
"""Gives the commands for the state that a commit meets. It may run often, and does no I/O."""

Prepare = Callable[[BlobMeta], Plan]
"""Reads and uploads all that a change needs, if it is to meet this state or a similar one."""

Then = Callable[[BlobMeta], None]
"""Does a change's upkeep, given the state that has been committed."""


class StaleError(Exception):
    """A plan does not hold for the state that it has met, and must be prepared again."""


class Joined:
    """The changes that have joined one transaction. Each meets the state left by those before."""

    def __init__(self) -> None:
        self._changes: list[tuple[Prepare, Plan]] = []
        self._afterwards: list[Then] = []

    def __bool__(self) -> bool:
        return bool(self._changes)

    def add(self, prepare: Prepare, meta: BlobMeta, then: Then | None) -> None:
        self._changes.append((prepare, prepare(meta)))
        self._afterwards += [then] if then else []

    def committed(self, meta: BlobMeta) -> None:
        for then in self._afterwards:
            then(meta)

    def commands(self, meta: BlobMeta, own: Sequence[Command], renew: bool) -> list[Command]:
        """Return the transaction's `own` commands, and then those of each change.

        With `renew`, a change whose plan is stale is prepared again, for the state that it meets.
        """
        commands, last = list(own), own
        for at, (prepare, plan) in enumerate(self._changes):
            meta = apply_all(meta, last)
            try:
                with Traffic(allowed=False):
                    last = plan(meta)
            except (StaleError, NotCachedError):
                if not renew:
                    raise
                plan = prepare(meta)
                self._changes[at] = prepare, plan
                last = plan(meta)
            commands += last
        return commands
