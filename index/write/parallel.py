"""Staging a load of files on an executor's workers."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any

from index import input as inputs
from index.bitmap.posting import BUCKET_SIZE
from index.errors import InputError
from index.format import ranges
from index.format.limits import table_limits
from index.format.manifest import Manifest, Tally
from index.format.version import NOT_CREATED, TableVersion
from index.input.origins.names import named_format, unpacked_name
from index.write.builder import Staged, store_slabs
from index.write.cutting import cut, placed
from index.write.reserving import Reserve
from index.write.schema import Draft
from index.write.schema_merge import with_draft
from persist.bulk import Ticket

_FEWEST_ROWS = 32_768
_WORTH_PROCESSES = 48 * 1024 * 1024  # Of text. That takes a few seconds, and starting them one.
_PACKED_RATIO = 8


class IfLarge(Executor):
    """Stands for an executor that is started only if a load turns out to have much to read."""

    def __init__(self, start: Callable[[], Executor]) -> None:
        self.started = cache(start)


def executor_for(given: Any, entries: Sequence[inputs.InputFile]) -> Executor | None:
    """Return where to read some files. None is this process."""
    if not isinstance(given, IfLarge):
        return None if given is None else as_executor(given)
    size = 0
    for entry in entries:
        if unpacked_name(entry.name) != entry.name:
            size += entry.ref.size * _PACKED_RATIO
        elif named_format(entry.name) != "parquet":  # Threads share that work as well.
            size += entry.ref.size - entry.span.start
    is_shared = len(entries) > 1 or any(entry.cuts for entry in entries)
    return given.started() if is_shared and size >= _WORTH_PROCESSES else None


@dataclass(frozen=True, slots=True)
class _Job:
    """One worker's share of a load."""

    ticket: Ticket
    name: str
    manifest: Manifest
    tally: Tally
    creating: bool
    first: int
    pieces: Sequence[inputs.Piece]


def as_executor(given: Any) -> Executor:
    if hasattr(given, "get_executor"):  # A Dask client, in place of its executor.
        given = given.get_executor(pure=False)
    if not isinstance(given, Executor):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {given!r}")
    return given


def stage_files(
    version: TableVersion,
    draft: Draft,
    source: inputs.Source,
    executor: Executor,
    progress: Callable[[float], None] | None,
    reserve: Reserve,
) -> Staged:
    """Stage all the files, with ids that follow their order, and bring `draft` up to date."""
    nearby = isinstance(executor, ProcessPoolExecutor | ThreadPoolExecutor)
    pieces = source.pieces(version.manifest.types, executor.map, nearby)
    total, creating = sum(piece.rows for piece in pieces), version.streams.id == NOT_CREATED
    first = reserve(version, total) if total and not creating else 0
    ticket, groups = version.handle.ticket(version.handle.current().seqno), _groups(pieces, total)

    def job(manifest: Manifest, first: int, own: Sequence[inputs.Piece]) -> _Job:
        return _Job(ticket, version.name, manifest, version.tally, creating, first, own)

    start = draft.manifest
    futures: list[Future[tuple[Staged, Manifest]]] = []
    staged, manifest = Staged(), start
    try:
        for own in groups:
            futures.append(executor.submit(_stage, job(start, first, own)))
            first += sum(piece.rows for piece in own)
        for done, future in enumerate(futures, 1):
            share, grown = future.result()
            staged.extend(share)
            manifest = with_draft(manifest, version.tally, start, grown, share.types)
            if progress:
                progress(done / len(futures))
    except BaseException:
        for future in futures:
            future.cancel()
        raise
    draft.manifest = manifest
    draft.settle_requests()
    return staged


def _groups(pieces: Sequence[inputs.Piece], total: int) -> Iterator[Sequence[inputs.Piece]]:
    """Cut pieces into runs. Each makes slabs of its own, so none should be small."""
    start = rows = 0
    share = min(max(_FEWEST_ROWS, total / (2 * (os.cpu_count() or 1))), BUCKET_SIZE)
    for stop, piece in enumerate(pieces, 1):
        rows += piece.rows
        if rows >= share or stop == len(pieces):
            yield pieces[start:stop]
            start, rows = stop, 0


def _stage(job: _Job) -> tuple[Staged, Manifest]:
    """Run on a worker. A second run after a lost worker only leaves orphans for `gc`."""
    draft = Draft(job.name, job.manifest, job.tally, job.creating, job.first, partial=True)
    limits = table_limits(job.ticket.limits)
    slabs = placed(cut(inputs.read_pieces(job.pieces), draft, job.first, limits), job.first)
    staged = store_slabs(job.ticket.stage(inline=False), limits, slabs)
    if ranges.size(staged.ids) != sum(piece.rows for piece in job.pieces):
        raise InputError("an input file changed while it was being loaded")
    return staged, draft.manifest
