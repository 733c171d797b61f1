"""Streaming every match in bounded memory: by id, or in the order of a column."""

import tempfile
from bisect import bisect_left
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyroaring import BitMap

from index.columns.results import plain
from index.filters import Path
from index.format.ids import STRIPE_BITS
from index.format.rows import Batch
from index.format.threads import on_threads, on_threads_if_remote
from index.notes import note
from index.query.fetch import lanes_for, read, record_batch
from index.query.kinds import notes_on
from index.query.matcher import Matcher
from index.query.order import Mark, Walk
from index.query.pages import ordered_by, unordered
from index.query.plan.projection import Projection
from index.scan import ScanDirection
from index.values import encode_keys, has_ordinals, ordinals
from index.values.buffers import from_numpy, valid
from persist.bulk import indices

_SHARE_BYTES = 16 * 1024 * 1024  # What one thread reads at a time.
# The rows in the first share, whose size is not known, and the most in any.
_LANE_SHARES, _ROW_SHARES = (1 << 13, 1 << 18), (1 << STRIPE_BITS, 1 << 15)
_SPILLED_BATCH_BYTES = 256 * 1024
_OUTPUT_BYTES = 8 * 1024 * 1024


def scan(
    matcher: Matcher, shown: Projection, order: Path | None, descending: bool
) -> Generator[pa.RecordBatch, None, None]:
    """Begin a scan. A bad order is refused here, and not at the first batch."""
    with matcher.context.running():
        views = [] if order is None else ordered_by(matcher, order)
        for each in notes_on(matcher):
            note(each)

    def batches() -> Iterator[pa.RecordBatch]:
        for view in views:
            yield from _sorted(matcher, shown, view, descending) if view.type != pa.null() else ()
        rest = matcher if order is None else unordered(matcher, order, views)
        for ids, arrays in Shares(rest, shown.paths).read(_buckets(rest, descending), descending):
            batch = record_batch(arrays, len(ids), shown.schema)
            yield batch.take(indices(np.arange(len(ids))[::-1])) if descending and arrays else batch

    def running() -> Generator[pa.RecordBatch, None, None]:
        with closing(batches()) as rest:  # type: ignore[type-var]
            while True:
                with matcher.context.running():
                    matcher.context.check()
                    if (batch := next(rest, None)) is None:
                        return
                yield batch

    return running()


def _buckets(matcher: Matcher, descending: bool) -> Iterator[tuple[int, BitMap]]:
    if not descending:
        return matcher.matches()
    found = matcher.candidates(matcher.version.members, ScanDirection.DESCENDING, lazily=True)
    confirmed = ((each.bucket, each.confirm()) for each in found)
    return (pair for pair in confirmed if pair[1])


class Shares:
    """Reads rows in shares whose size follows that of the rows seen so far."""

    def __init__(self, matcher: Matcher, paths: Sequence[Path]) -> None:
        self._matcher, self._paths = matcher, paths
        self._version, self._context = matcher.version, matcher.context
        newest = [slab for slab in matcher.version.catalog.slabs[-1:] if slab.id]
        stored = [path for path in paths if path.column in matcher.version.manifest.by_name]
        self._laned = all(
            lanes_for(matcher.index_of(s), p) is not None for s in newest for p in stored
        )
        self._rows, self._most = _LANE_SHARES if self._laned and newest else _ROW_SHARES

    def read(self, buckets: Iterable[tuple[int, BitMap]], backwards: bool) -> Iterator[Batch]:
        """Yield batches. `backwards` turns their order, but not that of the rows in each."""
        shares, remote = self._cut(buckets, backwards), self._version.handle.remote
        # Most of a lane's work is in long calls. Rows get their threads where they are read.
        run = on_threads if self._laned else on_threads_if_remote
        for batches in run(self._read_share, shares, remote):
            self._context.check()
            yield from reversed(batches) if backwards else batches

    def _cut(
        self, buckets: Iterable[tuple[int, BitMap]], backwards: bool
    ) -> Iterator[tuple[int, BitMap]]:
        for bucket, left in buckets:
            while len(left) > self._rows:
                # Cutting where a stripe ends lets one share read all of it.
                edge = left[-self._rows if backwards else self._rows] >> STRIPE_BITS << STRIPE_BITS
                edge = max(edge, ((left.min() >> STRIPE_BITS) + 1) << STRIPE_BITS)
                below = left & BitMap(range(edge))
                share, left = (left - below, below) if backwards else (below, left - below)
                if not share:
                    break
                yield bucket, share
            if left:
                yield bucket, left

    def _read_share(self, share: tuple[int, BitMap]) -> list[Batch]:
        batches, kinds = [], [path.type for path in self._paths]
        for slab, piece in self._version.pieces(*share):
            for ids, own in read(self._matcher.index_of(slab), piece, self._paths, keep=False):
                batches.append(Batch(ids, list(map(plain, own, kinds))))
        size = sum(array.nbytes for batch in batches for array in batch.arrays)
        fitting = len(share[1]) * _SHARE_BYTES // max(1, size)
        self._rows = max(1, min(fitting, 16 * len(share[1]), self._most), self._rows // 16)
        return batches


def _sorted(
    matcher: Matcher, shown: Projection, order: Path, descending: bool
) -> Iterator[pa.RecordBatch]:
    """Yield the matches that have a value. Each goes out once no unread chunk could come before it.

    Rows that are stored nearly in order thus stream. Others pile up, and go to a temporary file.
    """
    walk, reader = Walk(matcher, order, descending, None), Shares(matcher, [order, *shown.paths])
    pile = _Pile(descending, shown.schema)
    with closing(_Spill()) as spill:
        while walk:
            shares = ((each.candidates.bucket, each.matches()) for each in walk.take(4))
            for batch in reader.read((share for share in shares if share[1]), False):
                pile.add(_keyed(batch))
                if pile.size > matcher.version.limits.sort_bytes // 2:  # Sorting makes a copy.
                    spill.add_run(pile.take(None))
            if not spill.runs and (bound := walk.bound()) is not None:
                yield from pile.output(bound)
        if spill.runs:
            spill.add_run(pile.take(None))
            yield from _merged(spill, pile, descending)
        yield from pile.output(None)


def _merged(spill: "_Spill", pile: "_Pile", descending: bool) -> Iterator[pa.RecordBatch]:
    """Read spilled batches back in the order of their first rows, and yield the rows that are due.

    At most one batch of each run is then left in the pile.
    """
    waiting, step = sorted(spill.batches, reverse=descending), max(16, spill.runs)
    for at in range(0, len(waiting), step):
        yield from pile.output(waiting[at].first)
        for each in waiting[at : at + step]:
            pile.add(spill.read(each))


def _keyed(batch: Batch) -> pa.RecordBatch:
    """Return the rows that have a value to order by, with its key and their ids in front."""
    values, *arrays = batch.arrays
    is_ordinal = has_ordinals(values.type)
    keys = from_numpy(ordinals(values), pa.uint64()) if is_ordinal else encode_keys(values)
    columns = [keys, from_numpy(batch.ids, pa.int64()), *arrays]
    rows = pa.record_batch(columns, [str(at) for at in range(len(columns))])
    return rows.take(indices(np.flatnonzero(valid(values)))) if values.null_count else rows


def _mark(rows: pa.Table | pa.RecordBatch, at: int) -> Mark:
    return rows.column(0)[at].as_py(), rows.column(1)[at].as_py()


class _Pile:
    """Keyed rows that wait for their turn."""

    def __init__(self, descending: bool, schema: pa.Schema) -> None:
        self._descending, self._schema = descending, schema
        self._batches: list[pa.RecordBatch] = []
        self.size = 0

    def add(self, rows: pa.RecordBatch) -> None:
        if len(rows):
            self._batches.append(rows)
            self.size += rows.nbytes

    def take(self, bound: Mark | None) -> pa.Table | None:
        """Remove and return, sorted, the rows that come before a bound, or all."""
        if not self._batches:
            return None
        rows = pa.Table.from_batches(self._batches)
        direction = "descending" if self._descending else "ascending"
        order = pc.sort_indices(rows, [("0", direction), ("1", direction)])
        cut = len(rows)
        if bound is not None:

            def is_due(at: int) -> bool:
                mark = _mark(rows, order[at].as_py())
                return mark > bound if self._descending else mark < bound

            cut = bisect_left(range(len(rows)), True, key=lambda at: not is_due(at))
        if not cut:
            return None
        self._batches, self.size = [], 0
        for batch in rows.take(order[cut:]).to_batches():
            self.add(batch)
        return rows.take(order[:cut])

    def output(self, bound: Mark | None) -> Iterator[pa.RecordBatch]:
        if (rows := self.take(bound)) is not None:
            for batch in _batches_of(rows, _OUTPUT_BYTES):
                yield record_batch(batch.columns[2:], len(batch), self._schema)


def _batches_of(rows: pa.Table, size: int) -> list[pa.RecordBatch]:
    batches: list[pa.RecordBatch] = rows.to_batches(max(1, len(rows) * size // rows.nbytes))
    return batches


class _Spilled(NamedTuple):
    first: Mark
    offset: int
    size: int


class _Spill:
    """Sorted runs of keyed rows, in one temporary file that is made when it is first needed."""

    def __init__(self) -> None:
        self.runs = 0
        self.batches: list[_Spilled] = []

    def add_run(self, rows: pa.Table | None) -> None:
        if rows is None:
            return
        if not self.runs:
            self._file, self._schema = tempfile.TemporaryFile(), rows.schema  # noqa: SIM115
        self.runs += 1
        for batch in _batches_of(rows, _SPILLED_BATCH_BYTES):
            data = pa.concat_batches([batch]).serialize()  # A slice may keep its neighbours' bytes.
            self.batches.append(_Spilled(_mark(batch, 0), self._file.tell(), data.size))
            self._file.write(data)

    def read(self, batch: _Spilled) -> pa.RecordBatch:
        self._file.seek(batch.offset)
        return pa.ipc.read_record_batch(pa.py_buffer(self._file.read(batch.size)), self._schema)

    def close(self) -> None:
        if self.runs:
            self._file.close()
