"""Rebuilding the slabs that were built for other indexes or types than the table has now.

It commits a slab at a time, so it takes bounded memory, can be stopped at any point, and goes on
from there. Answers are right all the while.
"""

from collections.abc import Callable
from functools import partial

from index.errors import InputError
from index.format import ranges
from index.format.ranges import Ranges
from index.format.slabs import Slab
from index.format.version import TableVersion
from index.upkeep.flush import flush
from index.upkeep.rebuild import rebuilt, replacing
from index.write import alter
from index.write.commit import Apply, Outcome, commit

Progress = Callable[[float], None] | None
IsDue = Callable[[TableVersion, Slab], bool]


def is_outdated(version: TableVersion, slab: Slab) -> bool:
    return slab.recipe != version.manifest.recipe


def has_deleted(version: TableVersion, slab: Slab) -> bool:
    return version.deleted_in(slab.bucket).intersect(slab.positions)


def backfill(
    version: TableVersion,
    ids: Ranges = ranges.EVERY_ID,
    is_due: IsDue = is_outdated,
    progress: Progress = None,
) -> TableVersion:
    """Rebuild the slabs with some ids that are due."""
    due = [slab.spans for slab in version.catalog.slabs_among(ids) if is_due(version, slab)]
    for done, spans in enumerate(due, 1):
        version = commit(version, partial(prepare_due, spans, is_due)).version
        if progress:
            progress(done / len(due))
    if progress and not due:
        progress(1.0)
    return version


def prepare_due(spans: Ranges, is_due: IsDue, version: TableVersion) -> Apply | None:
    """Rebuild whichever slabs have some ids by now, if they are still due."""
    due = [slab for slab in version.catalog.slabs_among(spans) if is_due(version, slab)]
    stage = version.handle.stage(version.meta.seqno, inline=False)
    return replacing(version, [rebuilt(version, stage, [slab]) for slab in due]) if due else None


def create_index(version: TableVersion, column: str, kind: str, progress: Progress) -> Outcome:
    return _filled(alter.add_index(version, column, kind).version, progress)


def set_type(version: TableVersion, name: str, kind: object, progress: Progress) -> Outcome:
    try:
        version = alter.set_type(version, name, kind).version
    except InputError:
        if not (version := version.at(version.handle.last_seen())).tally.deleted:
            raise
        # The value that does not fit may be in a deleted row, which can be erased first.
        version = alter.set_type(backfill(flush(version), is_due=has_deleted), name, kind).version
    return _filled(version, progress)


def _filled(version: TableVersion, progress: Progress) -> Outcome:
    version = backfill(version, progress=progress)
    return Outcome(version, version.meta.seqno, None)
