"""Taking ids for rows that will be committed later, and giving back those that stay empty."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from index.errors import InputError
from index.format import ranges
from index.format.ranges import Ranges
from index.format.version import TableVersion
from index.write.commit import Apply, Edit, commit, commit_edit
from persist import PersistError

Reserve = Callable[[TableVersion, int], int]


def reserve(version: TableVersion, count: int) -> int:
    """Take `count` ids for a load that will commit later, and return the first."""

    def apply_to(met: TableVersion) -> Edit:
        tally = met.tally
        own = tally.next_id, tally.next_id + count, met.meta.seqno
        return Edit(met.manifest, replace(tally, next_id=own[1], reserved=(*tally.reserved, own)))

    outcome = commit_edit(version.at(version.handle.last_seen()), apply_to)
    assert outcome.edit is not None
    return outcome.edit.tally.next_id - count


@contextmanager
def reserving(version: TableVersion) -> Iterator[Reserve]:
    """Give a `reserve` whose ids are given back if the block ends without filling them.

    Every commit stores the reserved ids, so a job that fails each minute would slow them all. After
    a crash, or an error of storage, they stay until `compact` cancels them.
    """
    taken: list[tuple[int, int]] = []

    def own(version: TableVersion, count: int) -> int:
        taken.append((first := reserve(version, count), first + count))
        return first

    try:
        yield own
    except InputError:
        _give_back(version, ranges.union(taken))
        raise
    _give_back(version, ranges.union(taken))


def _give_back(version: TableVersion, ids: Ranges) -> None:
    def prepare(version: TableVersion) -> Apply | None:
        is_due = ranges.minus(ids, version.tally.landed)
        return (lambda met: Edit(met.manifest, met.tally.released(ids))) if is_due else None

    if ids:
        with suppress(PersistError):
            commit(version.at(version.handle.last_seen()), prepare)
