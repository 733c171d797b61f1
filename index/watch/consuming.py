"""`consume`: a filter's matches in batches, from where a named consumer left off."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
from pyroaring import BitMap64

from index.bitmap.posting import as_bitmap64
from index.format import ranges
from index.format.ids import add_ids, common, ids_in, ids_of, inside
from index.format.ranges import Ranges
from index.format.version import TableVersion
from index.query.fetch import from_rows, record_batch
from index.query.live import LiveTable
from index.query.matcher import Matcher, MatcherFor
from index.query.plan.projection import Projection
from index.watch.positions import Move, not_yet_given, prepare_moves, required_position
from index.write.commit import commit
from index.write.joined import join
from persist import ConflictError, ExpiredError, Transaction
from persist.bulk import Ints, Mask

_MOST_CHECKED = 64  # While few candidates match, more are checked at once: up to so many batches.
_SAVE_EVERY = 10_000_000  # Microseconds between commits that only pass rows which do not match.


class Batch:
    """Some matches that a consumer has not had. They come again unless you call `ack`.

    Attributes:
        ids: The rows' ids.
        rows: The rows, in the order of their ids.
    """

    def __init__(self, live: LiveTable, name: str, move: Move, ids: Ints, rows: pa.Table) -> None:
        self.ids: BitMap64 = as_bitmap64(sorted(add_ids({}, ids).items()))
        self.rows: pa.Table = rows
        self._live, self._name, self._move, self._is_acknowledged = live, name, move, False

    def __repr__(self) -> str:
        return f"Batch({self._name!r}, rows={len(self.ids)})"

    def ack(self, *, tx: Transaction | None = None) -> None:
        """Record that the consumer has had these rows. Other batches are not affected.

        Args:
            tx: A transaction of the same store. Its writes and this record land together or not at
                all, so the work on each row is committed exactly once.

        Raises:
            ConflictError: Another process under the same name was first. With `tx`, the
                transaction raises it, and commits nothing.
            NotFoundError: The consumer or the table has been dropped.
        """
        prepare = partial(prepare_moves, {self._name: self._move}, False)
        if tx is not None:
            join(tx, self._live.latest, lambda: prepare)
        elif not self._is_acknowledged:
            self._live.saw(commit(self._live.last_seen(), prepare).version)
            self._is_acknowledged = True


class Consumer:
    """One run of `consume`. Each batch is read from the newest version, so it holds no old one."""

    def __init__(
        self,
        live: LiveTable,
        name: str,
        matcher_for: MatcherFor,
        shown: Callable[[Matcher], Projection],
    ) -> None:
        self._live, self._name, self._matcher_for, self._shown = live, name, matcher_for, shown
        self._handed: list[Move] = []  # That of each batch which is not acknowledged yet.
        self._empty: Ranges = ()  # Ids that hold nothing for it, and are not yet stored as passed.

    def batches(self, timeout: float | None) -> Iterator[Batch]:
        handle = self._live.handle
        quiet_since, saved_at = handle.now(), -_SAVE_EVERY
        while True:
            version = self._live.current()
            try:
                batch = self._next(version)
            except ExpiredError:
                if handle.current().floor <= version.meta.seqno:
                    raise
                continue
            if batch is not None:
                yield batch
                quiet_since = handle.now()
                continue
            now = handle.now()
            left = None if timeout is None else timeout - (now - quiet_since) / 1e6
            is_over = left is not None and left <= 0
            if self._empty and (is_over or now >= saved_at + _SAVE_EVERY):
                self._save_empty()
                saved_at = now
            if is_over:
                return
            if self._empty:
                due = (saved_at + _SAVE_EVERY - now) / 1e6
                left = due if left is None else min(left, due)
            with suppress(ExpiredError):  # Then there is a newer version, which is all that counts.
                next(handle.tail(version.meta, left, lambda _, meta: meta), None)

    def _next(self, version: TableVersion) -> Batch | None:
        passed = required_position(version, self._name)
        # A batch that overlaps the position was acknowledged, or never can be.
        self._handed = [own for own in self._handed if not ranges.common(own.passed, passed)]
        self._empty = ranges.minus(self._empty, passed)
        handed = (own.passed for own in self._handed)
        unseen = ranges.minus(version.tally.landed, ranges.union(passed, self._empty, *handed))
        if not unseen:
            return None
        matcher = self._matcher_for(version)
        for matches in _matches(matcher, unseen):
            ids, origins = not_yet_given(version, self._name, matches)
            # Whether an updated row is due depends on whether its earlier batch is acknowledged.
            if (waits := self._are_handed(ids, origins)).any():
                unseen = ranges.minus(unseen, ranges.union((n, n + 1) for n in ids[waits].tolist()))
                ids, origins = ids[~waits], origins[~waits]
            if len(ids):
                rows = _first_rows(matcher.version, ids, self._shown(matcher))
                ids, origins = ids[: len(rows)], origins[: len(rows)]
                own = ranges.union(self._empty, ranges.clipped(unseen, 0, int(ids[-1]) + 1))
                self._handed.append(move := Move(own, add_ids({}, origins)))
                self._empty = ()
                return Batch(self._live, self._name, move, ids, rows)
        self._empty = ranges.union(self._empty, unseen)
        return None

    def _are_handed(self, ids: Ints, origins: Ints) -> Mask:
        """Say which rows are in a batch that is not acknowledged yet, under an earlier id."""
        earlier = add_ids({}, origins[origins != ids])
        handed = [ids_of(common(earlier, own.given)) for own in self._handed]
        return np.isin(origins, np.concatenate([ids[:0], *handed]))

    def _save_empty(self) -> None:
        moves, self._empty = {self._name: Move(self._empty, {})}, ()
        with suppress(ConflictError):  # Another process under this name is moving it on.
            outcome = commit(self._live.last_seen(), partial(prepare_moves, moves, False))
            self._live.saw(outcome.version)


def _matches(matcher: Matcher, among: Ranges) -> Iterator[Ints]:
    """Yield the matches among some ids in rising order, at most a batch's worth at a time."""
    most = matcher.version.limits.batch_rows
    for found in matcher.candidates_among(among, lazily=True):
        possible = inside(found.possible, found.bucket, among)
        start, step = 0, most
        while start < len(possible):
            ids = ids_in(found.bucket, found.confirm(possible[start : start + step]))
            yield from np.split(ids, range(most, len(ids), most))
            start, step = start + step, min(2 * step, _MOST_CHECKED * most)


def _first_rows(version: TableVersion, ids: Ints, shown: Projection) -> pa.Table:
    """Return as many of some rows as fit a batch, and at least one."""
    paths, schema = shown
    batches: list[pa.RecordBatch] = []
    room = version.limits.batch_bytes
    for own, arrays in from_rows(version, ids, paths, keep=False):
        batch = record_batch(arrays, len(own), schema)
        if batch.nbytes > room:
            batches.append(batch.slice(0, max(not batches, len(own) * room // batch.nbytes)))
            break
        batches.append(batch)
        room -= batch.nbytes
    return pa.Table.from_batches(batches, schema)
