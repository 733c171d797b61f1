"""`compact`: erasing what is deleted or dropped, and bringing every slab up to date."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import NamedTuple

from msgspec.structs import replace

from index.format import ranges
from index.format.history import file_lists, records
from index.format.marks import mark_parts
from index.format.origins import outlived_records
from index.format.slabs import Slab
from index.format.streams import CODECS, Streams, parts_of_pairs, tables_in
from index.format.threads import on_threads
from index.format.version import TableVersion
from index.upkeep.backfill import has_deleted, is_outdated, prepare_due
from index.upkeep.flush import flush
from index.upkeep.forgetting import prepare_forgetting_keys
from index.upkeep.merging import mergeable
from index.upkeep.rebuild import Rebuilt, rebuilt, replacing
from index.upkeep.report import CompactReport
from index.write.commit import Apply, Edit, commit
from index.write.feeds.upgrading import prepare_conversion
from index.write.parallel import as_executor
from persist import ExpiredError, NotFoundError, PersistError, Store
from persist.bulk import Handle, StaleError, Ticket

_log = logging.getLogger("index")


@dataclass(slots=True)
class _Counts:
    erased: int = 0
    rewritten: int = 0


def compact_store(store: Store, handle: Handle, executor: object) -> CompactReport:
    pool = None if executor is None else as_executor(executor)
    meta, counts = handle.current(), _Counts()
    versions = [TableVersion(handle, streams, meta) for streams in tables_in(meta).values()]
    if handle.remote:
        list(on_threads(_look_ahead, versions, True))
    for version in versions:
        while True:
            try:
                _compact(version.at(handle.last_seen()), pool, counts)
            except NotFoundError:
                pass  # It has been dropped meanwhile.
            except ExpiredError:
                handle.current()
                continue
            break
    store.compact()
    return CompactReport(handle.last_seen().seqno, counts.erased, counts.rewritten)


def _look_ahead(version: TableVersion) -> None:
    with suppress(PersistError):
        version.deleted()
        next(records(version), None)


def _compact(version: TableVersion, executor: Executor | None, counts: _Counts) -> None:
    """Each step commits by itself, and does nothing if there is nothing for it to do."""
    version = flush(commit(version, _prepare_giving_up).version)
    version.deleted()  # Fetches all the marks at once.
    live = [slab for slab in version.catalog.slabs if not _is_dead(version, slab)]
    if dead := [[slab] for slab in version.catalog.slabs if _is_dead(version, slab)]:
        version = _replaced(version, dead, None, counts)  # All in one commit, and unread.
    groups = list(_groups(version, live))
    if executor is None:
        for group in groups:
            version = _replaced(version, [group], None, counts)
    else:
        ticket = version.handle.ticket(version.meta.seqno)
        results = executor.map(_run, [_Job(ticket, version.streams, group) for group in groups])
        for group, result in zip(groups, results, strict=True):
            version = _replaced(version, [group], result, counts)
    # Slabs that have shrunk may now be worth merging, which would leave work for the next run.
    most = ranges.END
    while groups and len(slabs := version.catalog.slabs) < most:
        most, groups = len(slabs), [group for group in _groups(version, slabs) if len(group) > 1]
        for group in groups:
            version = _replaced(version, [group], None, counts)
    if (outcome := commit(version, prepare_forgetting_keys)).edit is not None:
        # A fresh row that has come meanwhile is stored in the type that still had those keys.
        version = flush(outcome.version)
    for prepare in (
        _prepare_leaving_older_format,
        prepare_conversion,
        _prepare_forgetting_history,
        _prepare_fewer_origins,
    ):
        version = commit(version, prepare).version


def _is_due(version: TableVersion, slab: Slab) -> bool:
    return is_outdated(version, slab) or has_deleted(version, slab)


def _is_dead(version: TableVersion, slab: Slab) -> bool:
    deleted = version.deleted_in(slab.bucket)
    return deleted.intersect(slab.positions) and version.stored_in(slab) <= deleted


def _groups(version: TableVersion, slabs: list[Slab]) -> Iterator[list[Slab]]:
    """Yield each set of slabs that is to be rebuilt as one."""
    for _, own in groupby(slabs, lambda slab: slab.bucket):
        left = list(own)
        while group := mergeable(left, 2, version.limits.slab_bytes):
            yield group
            left = [slab for slab in left if slab not in group]
        yield from ([slab] for slab in left if _is_due(version, slab))


class _Job(NamedTuple):
    ticket: Ticket
    streams: Streams
    slabs: list[Slab]


def _run(job: _Job) -> Rebuilt | None:
    """Run on a worker."""
    handle = job.ticket.open(CODECS.values())
    version = TableVersion(handle, job.streams, handle.current())
    if not all(map(version.catalog.has, job.slabs)):
        return None
    return rebuilt(version, job.ticket.stage(inline=False), job.slabs)


def _replaced(
    version: TableVersion, groups: Sequence[list[Slab]], ready: Rebuilt | None, counts: _Counts
) -> TableVersion:
    """Rebuild and commit some groups of slabs, unless a worker has one `ready` that still holds."""

    def prepare(version: TableVersion) -> Apply | None:
        if (
            ready
            and ready.is_valid_for(version)
            and (ready.new.oldest_upload() or ranges.END) >= version.meta.floor
        ):
            return replacing(version, [ready])
        if not all(version.catalog.has(slab) for group in groups for slab in group):
            # Another writer has replaced some of them, maybe from before the rows were deleted.
            spans = ranges.union(*(slab.spans for group in groups for slab in group))
            return prepare_due(spans, _is_due, version)
        stage = version.handle.stage(version.meta.seqno, inline=False)
        return replacing(version, [rebuilt(version, stage, group) for group in groups])

    outcome = commit(version, prepare)
    if (edit := outcome.edit) is not None:
        counts.rewritten += sum(slab.rows for slab in edit.added.slabs)
        counts.erased += edit.erased
    return outcome.version


def _prepare_giving_up(version: TableVersion) -> Apply | None:
    """Cancel the reservations of ids that `gc` has passed. Their loads can no longer commit."""

    def apply_to(met: TableVersion) -> Edit | None:
        reserved = tuple(each for each in met.tally.reserved if each[2] >= met.meta.floor)
        is_due = reserved != met.tally.reserved or met.is_of_older_format
        return Edit(met.manifest, replace(met.tally, reserved=reserved)) if is_due else None

    return apply_to if apply_to(version) else None


def _prepare_leaving_older_format(version: TableVersion) -> Apply | None:
    """Once every row is in a slab of its own, unlink the rows and postings of an older format."""
    manifest, tally = version.manifest, version.tally
    has_layouts = manifest.format1 is not None and manifest.format1.layouts
    is_due = version.parts("rows") or manifest.old_key_index or has_layouts
    if not is_due or not all(slab.id for slab in version.catalog.slabs):
        return None
    marks = mark_parts(version.handle.stage(version.meta.seqno), version.deleted())

    def apply_to(met: TableVersion) -> Edit:
        if (met.tally.edits, met.tally.deleted) != (tally.edits, tally.deleted):
            raise StaleError
        # The types of format 1's columns have the keys of objects, which must be erasable.
        format1 = (old := met.manifest.format1) and replace(old, columns=(), layouts=())
        manifest = replace(met.manifest, format1=format1, old_key_index=None)
        return Edit(manifest, met.tally, {"postings": marks}, cleared=("rows", "postings"))

    return apply_to


def _prepare_forgetting_history(version: TableVersion) -> Apply | None:
    """Remove the history that lies below the floor, and every list of files.

    A file's name may hold the values of deleted rows. Older versions keep the lists for `history`,
    until `gc` passes them.
    """
    expired = takewhile(lambda each: each[1] < version.meta.floor, records(version))
    if not (keys := [*(key for key, _, _ in expired), *file_lists(version)]):
        return None
    _log.info("removing the old history of %r", version.name)
    parts = parts_of_pairs(version.handle.stage(version.meta.seqno), dict.fromkeys(keys, b""))
    return lambda met: Edit(met.manifest, met.tally, {"history": parts})


def _prepare_fewer_origins(version: TableVersion) -> Apply | None:
    """Remove the origins of rows that have been erased."""
    if not (keys := outlived_records(version)):
        return None
    parts = parts_of_pairs(version.handle.stage(version.meta.seqno), dict.fromkeys(keys, b""))

    def apply_to(met: TableVersion) -> Edit:
        if met.tally.alters != version.tally.alters:  # A restore may have brought the rows back.
            raise StaleError
        return Edit(met.manifest, met.tally, {"origins": parts})

    return apply_to
