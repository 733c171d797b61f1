"""Staging a load of files on an executor's workers. Only metadata comes back."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from index import input as inputs
from index.errors import InputError
from index.format.limits import table_limits
from index.format.manifest import Manifest, Tally
from index.format.version import NOT_CREATED, TableVersion
from index.indexes.choice import SAMPLE_ROWS
from index.write.builder import Builder, Staged
from index.write.schema import Draft
from index.write.schema_merge import with_draft
from index.write.slabs import Slab, cut, placed
from index.write.staging import reserve
from persist.bulk import Ticket

_MOST_TASKS = 64  # Small files share a task, since each task's postings are a run of their own.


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

    def draft(self) -> Draft:
        return Draft(self.name, self.manifest, self.tally, self.creating, self.first, partial=True)

    def slabs(self, draft: Draft) -> Iterator[Slab]:
        first = self.first
        batches = inputs.read_pieces(self.pieces)
        for unplaced in cut(batches, draft, first, table_limits(self.ticket.limits)):
            yield from placed(unplaced, first)
            first += len(unplaced.rows)
        if first != self.first + sum(piece.rows for piece in self.pieces):
            raise InputError("an input file changed while it was being loaded")


def stage_files(
    version: TableVersion,
    draft: Draft,
    source: inputs.Source,
    executor: Any,
    progress: Callable[[float], None] | None,
) -> Staged:
    """Stage all the files, with ids that follow their order, and bring `draft` up to date."""
    executor = executor_of(executor)
    pieces = source.pieces(version.manifest.types, executor.map)
    total, creating = sum(piece.rows for piece in pieces), version.streams.id == NOT_CREATED
    first = reserve(version, total) if total and not creating else 0
    ticket, groups = version.handle.ticket(version.handle.current().seqno), _groups(pieces, total)

    def job(manifest: Manifest, first: int, own: Sequence[inputs.Piece]) -> _Job:
        return _Job(ticket, version.name, manifest, version.tally, creating, first, own)

    # All workers begin from the columns, and the kinds of index, that the first rows call for.
    start = executor.submit(_survey, job(draft.manifest, first, pieces)).result()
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


def executor_of(given: Any) -> Executor:
    if hasattr(given, "get_executor"):  # A Dask client, in place of its executor.
        given = given.get_executor(pure=False)
    if not isinstance(given, Executor):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {given!r}")
    return given


def _groups(pieces: Sequence[inputs.Piece], total: int) -> Iterator[Sequence[inputs.Piece]]:
    start = rows = 0
    for stop, piece in enumerate(pieces, 1):
        rows += piece.rows
        if rows * _MOST_TASKS >= total or stop == len(pieces):
            yield pieces[start:stop]
            start, rows = stop, 0


def _survey(job: _Job) -> Manifest:
    draft = job.draft()

    def leading() -> Iterator[pa.RecordBatch]:
        rows = 0
        for batch in inputs.read_pieces(job.pieces):
            yield batch
            if (rows := rows + len(batch)) >= SAMPLE_ROWS:
                return

    next(cut(leading(), draft, 0, table_limits(job.ticket.limits)), None)
    return draft.manifest


def _stage(job: _Job) -> tuple[Staged, Manifest]:
    """Run on a worker. A second run after a lost worker only leaves orphans for `gc`."""
    draft = job.draft()
    staged = Builder(job.ticket.stage(), table_limits(job.ticket.limits)).store(job.slabs(draft))
    return staged, draft.manifest
