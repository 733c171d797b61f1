"""`compact` for one table: erase what is deleted or dropped, and complete every index."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from msgspec.structs import replace

from index.bitmap.posting import BUCKET_BITS
from index.format import ranges
from index.format.history import records
from index.format.manifest import Index
from index.format.postings import DELETED, SEAMS
from index.format.ranges import Ranges
from index.format.streams import CODECS, Role, parts_of_pairs
from index.format.threads import on_threads
from index.format.version import TableVersion
from index.indexes import KINDS
from index.upkeep import backfill as filling
from index.upkeep.flush import settle
from index.upkeep.purge import purge
from index.write.commit import Apply, Edit, StaleError, commit
from index.write.schema_merge import with_unused_ids
from persist import PersistError
from persist.bulk import Columns, Part, RunWriter, Stage

_log = logging.getLogger("index")


def look_ahead(versions: Sequence[TableVersion]) -> None:
    """Where requests are slow, find out for all tables at once what each has to purge."""

    def look(version: TableVersion) -> None:
        with suppress(PersistError):
            version.postings.prefetch_all([DELETED, SEAMS], version.tally.settled)
            next(records(version), None)

    if versions and versions[0].handle.remote:
        list(on_threads(look, versions, True))


def compact(version: TableVersion) -> TableVersion:
    """Each step commits by itself, and does nothing if there is nothing for it to do."""
    version = commit(version, _prepare_giving_up).version
    version = filling.choose(purge(settle(version)), ranges.EVERY_ID)
    version = filling.fill(version, filling.uncovered, laned=version.tally.settled)
    return commit(version, _prepare_tidying).version


def erase_deleted(version: TableVersion) -> TableVersion:
    """Erase deleted rows, and build again the lanes that had them."""
    laned = {index.id: index.covered for index in version.manifest.live_indexes}

    def lost(version: TableVersion, index: Index) -> Ranges:
        return ranges.common(filling.uncovered(version, index), laned.get(index.id, ()))

    return filling.fill(purge(settle(version)), lost)


def _prepare_giving_up(version: TableVersion) -> Apply | None:
    """Cancel the reservations of ids that `gc` has passed. Their loads can no longer commit."""

    def apply_to(met: TableVersion) -> Edit | None:
        reserved, floor = met.tally.reserved, met.meta.floor
        unused = ranges.union((start, stop) for start, stop, seqno in reserved if seqno < floor)
        tally = replace(met.tally, reserved=tuple(each for each in reserved if each[2] >= floor))
        return Edit(with_unused_ids(met.manifest, unused), tally) if unused else None

    return apply_to if apply_to(version) else None


def _prepare_tidying(version: TableVersion) -> Apply | None:
    """Remove the entries of dropped indexes, and the history that lies below the floor."""
    dropped = [index for index in version.manifest.indexes if index.dropped]
    forgotten = _expired_history(version)
    if not (dropped or forgotten):
        return None
    _log.info("removing %d dropped indexes and old history of %r", len(dropped), version.name)
    stage = version.handle.stage(version.meta.seqno)
    parts = _removals(version, stage, dropped)
    parts["history"] = parts_of_pairs(stage, dict.fromkeys(forgotten, b""))

    def apply_to(met: TableVersion) -> Edit:
        # A restore may have brought an index back, or a slow load have added entries to it.
        changed = any(index not in met.manifest.indexes for index in dropped)
        if changed or met.tally.alters != version.tally.alters:
            raise StaleError
        indexes = tuple(index for index in met.manifest.indexes if index not in dropped)
        return Edit(replace(met.manifest, indexes=indexes), met.tally, parts)

    return apply_to


def _expired_history(version: TableVersion) -> list[bytes]:
    """Return the keys of the records, and of their lists of files, that lie below the floor."""
    expired = takewhile(lambda each: each[1] < version.meta.floor, records(version))
    return [own for key, _, record in expired for own in (key, record.files) if own]


def _removals(
    version: TableVersion, stage: Stage, dropped: Sequence[Index]
) -> dict[Role, list[Part]]:
    """Stage the updates that remove every entry of some indexes."""
    buckets = ranges.groups(version.tally.settled, BUCKET_BITS)
    writers: dict[Role, RunWriter] = {}
    for index in dropped:
        kind = KINDS[index.kind]
        if kind.role not in writers:
            writers[kind.role] = RunWriter(stage, CODECS[kind.role])
        for start, stop in kind.key_ranges(index, buckets):
            for rows in version.reader(kind.role).merged(start, stop, since=ranges.END):
                writers[kind.role].add(Columns.of(rows.keys, kind.removal(rows.vals)))
    return {role: writer.flush() for role, writer in writers.items()}
