"""Turning slabs into parts: rows and every kind of index. Nothing here commits.

Loads, upkeep, compaction and `verify` all make index entries through `entries`.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from index.bitmap.posting import BUCKET_SIZE, Positions
from index.errors import InputError
from index.format import ranges
from index.format.ids import BLOCK_ROWS, CHUNK_BITS, CHUNK_ROWS, SEGMENT_BITS
from index.format.limits import TableLimits
from index.format.manifest import Index, Variant
from index.format.postings import SEAMS, marks, present_key
from index.format.ranges import Ranges
from index.format.rows import write_fragments
from index.format.streams import CODECS, Role
from index.indexes import KINDS, PathValues
from index.scan import BitmapKey
from index.values import element_type
from index.values.buffers import valid
from index.write.slabs import Slab
from persist.bulk import Columns, Part, PartWriter, RunWriter, Stage

SMALL_BYTES = 1024 * 1024  # Up to here, threads cost more than they save.
_MOST_THREADS = 4  # Each holds a slab, so this bounds memory.
_INDEX_BYTES_PER_ROW = 16  # A guess, from which to size parts.


@dataclass(slots=True)
class Staged:
    """What a commit will add to a table. It is only metadata, and small inline parts."""

    parts: dict[Role, list[Part]] = field(default_factory=dict)
    ids: Ranges = ()  # Of the rows that it stores.
    valued: dict[bytes, Ranges] = field(default_factory=dict)  # The slabs that have each field.
    complete: set[bytes] | None = None  # The fields with no null. None until there are rows.
    types: set[tuple[bytes, bytes]] = field(default_factory=set)  # Each field id and type stored.
    # The indexes that it has entries for, with only the ids and the variants of those entries.
    indexes: dict[bytes, Index] = field(default_factory=dict)
    laned: Ranges = ()

    def extend(self, later: "Staged") -> None:
        for role, parts in later.parts.items():
            self.parts.setdefault(role, []).extend(parts)
        self.ids = ranges.union(self.ids, later.ids)
        self.laned = ranges.union(self.laned, later.laned)
        for field_id, ids in later.valued.items():
            self.valued[field_id] = ranges.union(self.valued.get(field_id, ()), ids)
        if later.complete is not None:
            self.complete = (
                later.complete if self.complete is None else self.complete & later.complete
            )
        self.types |= later.types
        for index in later.indexes.values():
            known = self.indexes.get(index.id)
            self.indexes[index.id] = index if known is None else extended(known, index)

    def oldest_upload(self) -> int | None:
        """Return the version of its first upload, if any. Once `gc` passes that, its parts go."""
        uploads = (part for own in self.parts.values() for part in own if part.inline is None)
        return min((part.staged for part in uploads), default=None)


def extended(index: Index, more: Index) -> Index:
    variants = tuple(dict.fromkeys((*index.variants, *more.variants)))
    covered = ranges.union(index.covered, more.covered)
    same = variants == index.variants and covered == index.covered
    return index if same else replace(index, covered=covered, variants=variants)


class Entries(NamedTuple):
    """What one index has for one slab. `rows` is None if it has no values there."""

    of: Index
    variant: Variant
    covers: Ranges
    rows: Columns | None


def positions_in(slab: Slab) -> Positions:
    return (slab.ids & (BUCKET_SIZE - 1)).astype(np.uint32)


def path_values(
    slab: Slab, indexes: Iterable[Index], replaces: bool
) -> Iterator[tuple[Index, PathValues]]:
    """Yield each index whose field the slab has, with its values, shared by those on one path."""
    places, positions = {field.id: at for at, field in enumerate(slab.fields)}, positions_in(slab)
    by_path: dict[tuple[bytes, tuple[str, ...], str], list[Index]] = {}
    for index in indexes:
        if index.field in places:
            by_path.setdefault((index.field, index.steps, index.view), []).append(index)
    for (field_id, steps, _), own in by_path.items():
        column, path = slab.rows.column(places[field_id]), slab.manifest.path_of(own[0])
        if steps:
            column = pa.chunked_array([path.values(chunk) for chunk in column.chunks], path.type)
        values = PathValues(slab.bucket, slab.spans, positions, column, replaces)
        yield from ((index, values) for index in own)


def entries(slab: Slab, indexes: Iterable[Index], replaces: bool = False) -> Iterator[Entries]:
    start = lane_start(slab)
    for index, values in path_values(slab, indexes, replaces):
        if index.kind == "lane" and start > slab.spans[0][0]:
            if not (spans := ranges.clipped(slab.spans, start, ranges.END)):
                continue
            skip = int(slab.ids.searchsorted(start))
            values = PathValues(
                slab.bucket, spans, values.positions[skip:], values.values[skip:], replaces
            )
        variant = index.variant_for(element_type(values.values.type))
        yield Entries(index, variant, values.spans, KINDS[index.kind].build(index, variant, values))


def lane_start(slab: Slab) -> int:
    """Return the first id from which a slab can give lanes: one at which a chunk begins."""
    return -(-slab.spans[0][0] >> CHUNK_BITS) << CHUNK_BITS


def presence(slab: Slab) -> Iterator[tuple[BitmapKey, Positions]]:
    """Yield the keys that list the rows of a slab, and those that have a value in each field."""
    positions = positions_in(slab)
    yield BitmapKey.EXISTS, positions
    for own, column in zip(slab.fields, slab.rows.columns, strict=True):
        if column.null_count or pa.types.is_union(own.type):
            present = np.concatenate([np.empty(0, np.bool_), *map(valid, column.chunks)])
            yield present_key(own.id), positions[present]
        else:
            yield present_key(own.id), positions


def in_key_order(pieces: Iterable[Columns]) -> Columns | None:
    """Join sorted pieces whose ranges of keys do not overlap."""
    ordered = sorted((piece for piece in pieces if len(piece)), key=lambda piece: piece.key(0))
    return Columns.concat(ordered) if ordered else None


class _Built(NamedTuple):
    """A slab whose rows and lanes are uploaded. Its other entries wait to share a larger part."""

    slab_end: int
    staged: Staged
    waiting: dict[Role, Columns | None]


@dataclass(frozen=True, slots=True)
class Builder:
    stage: Stage
    limits: TableLimits

    def store(self, slabs: Iterable[Slab]) -> Staged:
        """Stage new rows, whose ids rise, with all the indexes that their manifests list."""
        staged, runs = Staged(), self._writers()
        for built in self._on_threads(self._store, slabs):
            # The postings of each segment go into parts of their own.
            if staged.ids and (staged.ids[-1][1] - 1 ^ built.slab_end - 1) >> SEGMENT_BITS:
                runs["postings"].flush()
            self._add(built, staged, runs)
        return self._finish(staged, runs)

    def index(self, slabs: Iterable[tuple[Slab, Sequence[Index]]]) -> Staged:
        """Stage some indexes of rows that are stored already."""
        staged, runs = Staged(), self._writers()
        for slab, indexes in slabs:
            self._add(self._index(slab, indexes, Staged(), True), staged, runs)
        return self._finish(staged, runs)

    def write_rows(self, slab: Slab) -> list[Part]:
        # Parts grow with the table. Estimate its size from this slab's bytes per row, compressed.
        size = self.limits.part_size(slab.spans[-1][1] * slab.rows.nbytes // len(slab.ids) // 3)
        writer = PartWriter(self.stage, CODECS["rows"], part_bytes=size)
        for fragments in write_fragments(slab.fields, slab.rows, slab.ids, slab.spans):
            writer.add(fragments)
        return writer.finish()

    def _writers(self) -> dict[Role, RunWriter]:
        roles: tuple[Role, ...] = ("postings", "zones")
        return {role: RunWriter(self.stage, CODECS[role]) for role in roles}

    def _add(self, built: _Built, staged: Staged, runs: dict[Role, RunWriter]) -> None:
        staged.extend(built.staged)
        runs["postings"].part_bytes = self.limits.part_size(built.slab_end * _INDEX_BYTES_PER_ROW)
        for role, rows in built.waiting.items():
            if rows is not None:
                runs[role].add(rows)

    @staticmethod
    def _finish(staged: Staged, runs: dict[Role, RunWriter]) -> Staged:
        staged.parts |= {role: parts for role, writer in runs.items() if (parts := writer.flush())}
        return staged

    @staticmethod
    def _on_threads(build: Callable[[Slab], _Built], slabs: Iterable[Slab]) -> Iterator[_Built]:
        """Build on a few threads, in order. Arrow, NumPy and zstd do their work without the GIL."""
        threads = min(_MOST_THREADS, max(2, os.cpu_count() or 1))
        pending: deque[Future[_Built]] = deque()
        with ThreadPoolExecutor(threads, "bitstrata-load") as pool:
            for slab in slabs:
                if not pending and slab.rows.nbytes <= SMALL_BYTES:
                    yield build(slab)
                else:
                    pending.append(pool.submit(build, slab))
                del slab
                while len(pending) >= threads or (pending and pending[0].done()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _store(self, slab: Slab) -> _Built:
        staged = Staged(ids=slab.spans, complete=set())
        for own, column in zip(slab.fields, slab.rows.columns, strict=True):
            if column.null_count < len(column):
                staged.valued[own.id] = slab.spans
                staged.types.add((own.id, own.code))
            if not column.null_count and not pa.types.is_union(own.type):
                staged.complete.add(own.id)  # type: ignore[union-attr]
        # A few rows are not worth a chunk of every lane. Upkeep builds those as they add up.
        with_lanes = (
            slab.spans[-1][1] - lane_start(slab) >= self.limits.lane_rows and len(slab.spans) == 1
        )
        if with_lanes:
            staged.laned = ranges.clipped(slab.spans, lane_start(slab), ranges.END)
        indexes = [each for each in slab.manifest.live_indexes if with_lanes or each.kind != "lane"]
        seams = np.array([at % BUCKET_SIZE for at, _ in slab.spans if at % BLOCK_ROWS], np.uint32)
        try:
            staged.parts["rows"] = self.write_rows(slab)
            marked = marks(slab.bucket, [*presence(slab), (SEAMS, seams)], remove=False)
            return self._index(slab, indexes, staged, False, marked)
        except pa.ArrowException as error:
            if isinstance(error, MemoryError):
                raise
            raise InputError(f"the data cannot be stored: {error}") from error

    def _index(
        self, slab: Slab, indexes: Sequence[Index], staged: Staged, replaces: bool, *marked: Columns
    ) -> _Built:
        pieces: dict[Role, list[Columns]] = {"postings": list(marked), "zones": [], "lanes": []}
        for index, variant, covers, rows in entries(slab, indexes, replaces):
            variants = () if rows is None else (variant,)
            staged.indexes[index.id] = replace(index, covered=covers, variants=variants)
            if rows is not None:
                pieces[KINDS[index.kind].role].append(rows)
        end = slab.spans[-1][1]
        if lanes := sorted(pieces.pop("lanes"), key=lambda piece: piece.key(0)):
            size = self.limits.part_size(end * _INDEX_BYTES_PER_ROW)
            writer = PartWriter(self.stage, CODECS["lanes"], part_bytes=size)
            for rows in lanes:
                writer.add(rows)
            staged.parts["lanes"] = writer.finish()
        waiting = {role: in_key_order(own) for role, own in pieces.items()}
        if len(slab.ids) > 2 * CHUNK_ROWS:
            # Arrow's allocator would keep each thread's peak for the rest of the load.
            pa.default_memory_pool().release_unused()
        return _Built(end, staged, waiting)
