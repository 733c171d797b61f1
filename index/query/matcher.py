"""Running a plan: the merge-join finds candidates by bucket, and a judge decides the rest."""

from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain

import pyarrow as pa
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_BITS, BUCKET_SIZE
from index.bitmap.source import raise_cause
from index.filters import TRUE, Among, And, Path, matches
from index.format import ranges
from index.format.ids import (
    SEGMENT_BITS,
    SEGMENT_BUCKET_BITS,
    Buckets,
    add_ids,
    count_of,
    ids_of,
    inside,
    split,
    touched,
    without,
)
from index.format.lazy import lazy
from index.format.manifest import Index
from index.format.postings import FRESH_MATCHES
from index.format.ranges import Ranges
from index.format.threads import on_threads_if_remote
from index.format.version import TableVersion
from index.indexes import zones
from index.query.context import Context
from index.query.plan import Plan
from index.query.plan.filters import covers_all
from index.query.prefetch import prefetch_postings
from index.query.residual import Judge, Judged, passing
from index.scan import (
    BitmapKey,
    BitmapLiteral,
    BitmapQuery,
    BitmapScanMetrics,
    BitmapTerm,
    Item,
    ScanDirection,
    ScanFaultError,
    ScanLimitError,
    count_bitmap_query,
    eval_bitmap_query_bucket_iter,
)
from index.values.buffers import from_numpy

# A query that needs every bucket reads ahead this far: 64 buckets, at most 8 MiB for each key.
_WINDOW_BITS = BUCKET_BITS + 6

_ASCENDING = ScanDirection.ASCENDING
_FRESH_TERM = BitmapTerm([BitmapLiteral(FRESH_MATCHES)])


class Candidates:
    """The rows of one bucket that may match: `possible`, of which `confirm` keeps those that do."""

    def __init__(self, matcher: "Matcher", bucket: int, found: BitMap) -> None:
        self.bucket, self.possible, self.doubt = bucket, found, BitMap()
        self._judged: Judged | None = None
        if matcher.plan.rest is not TRUE:
            fresh = matcher.fresh.get(bucket)
            self._judge = Judge(matcher.version, matcher.context, bucket)
            judged = self._judge.judge(matcher.plan.rest, found - fresh if fresh else found)
            if fresh:  # These have met the whole filter already.
                judged = judged._replace(sure=judged.sure | (fresh & found))
            self._judged, self.possible, self.doubt = judged, judged.possible, judged.maybe

    def confirm(self, among: BitMap | None = None) -> BitMap:
        """Return the matches among some of the possible rows, by default all."""
        among = self.possible if among is None else among
        return self._judge.confirm(self._judged, among) if self._judged and self.doubt else among


class Matcher:
    """One run of a plan on one version. The bitmaps that it gives must not be changed."""

    def __init__(self, version: TableVersion, plan: Plan, context: Context) -> None:
        self.version, self.plan, self.context = version, plan, context
        self._whole_segments = True

    def scan_bucket_iter(
        self, key: BitmapKey, members: range, direction: ScanDirection
    ) -> Iterator[tuple[int, BitMap]]:
        """Serve the merge-join as its bucket source."""
        self.context.check()
        buckets = touched(members, BUCKET_BITS)
        if key is not FRESH_MATCHES:
            return self.version.postings.scan(key, buckets, direction, self._whole_segments)
        found = sorted(self.fresh.items(), reverse=direction is not _ASCENDING)
        return (item for item in found if item[0] in buckets)

    @lazy
    def fresh(self) -> Buckets:
        """The matches among the fresh rows."""
        version = self.version
        if not version.tally.fresh:
            return {}
        ids, fields = version.rows.fresh_ids(), version.manifest.by_name

        def values(path: Path) -> pa.Array:
            if path.column not in fields:
                return from_numpy(ids, pa.int64())
            return path.values(version.rows.fresh_column(fields[path.column]))

        if self.plan.where is not TRUE:
            self.context.rows_checked += len(ids)
            if not len(ids := ids[matches(self.plan.where, values, len(ids))]):
                return {}
        return without(add_ids({}, ids), version.deleted(version.tally.fresh))

    def prefetch(self, members: range) -> None:
        """Where requests are slow, read all the buckets that the join will need at once."""
        if self.version.handle.remote:
            prefetch_postings(self.version, self.plan, members, not self.context.budgeted)

    def count(self) -> int:
        self.context.check()
        query = self.plan.query
        if self.plan.rest is not TRUE:
            return sum([len(bitmap) for _, bitmap in self.matches()])
        total = count_of(self.fresh)
        for window in split(self.version.members, _WINDOW_BITS) if query else ():
            assert query is not None
            self.prefetch(window)
            try:
                total += self._count_within(query, window)
            except Exception as fault:
                raise_cause(fault)
        return total

    def matches(self, members: range | None = None) -> Iterator[tuple[int, BitMap]]:
        """Yield every match, by bucket, in rising order."""
        found = self._all_candidates(self.version.members if members is None else members)
        if self.plan.rest is TRUE:
            return ((each.bucket, each.possible) for each in found)
        return ((bucket, bitmap) for bucket, bitmap in self._confirmed(found) if bitmap)

    def among(self, ids: Ranges) -> Buckets:
        """Return the matches among a few ids, deleted rows too, from their rows and no index."""
        stored = ids_of(self.version.stored(ids))
        return add_ids({}, passing(self.version, self.context, self.plan.where, stored, True))

    def candidates(
        self, members: range, direction: ScanDirection, lazily: bool = False
    ) -> Generator[Candidates, None, None]:
        """Yield the buckets in which the bitmap query finds rows, within `members`.

        A caller who may stop early asks `lazily`, so that a bitmap is read only when it is reached.
        A page's budget or timeout ends it with `ScanLimitError`, which says where to go on.
        """
        query = self.plan.query
        if self.fresh:
            query = BitmapQuery([*(query.terms if query else ()), _FRESH_TERM])
        if query is None:
            return
        budget = self._reserve_budget(query)
        for stretch in self._stretches(members, direction):
            # Reading a whole segment is a waste where zones have ruled out most of it.
            is_narrow = 4 * len(stretch) <= min(len(members), 1 << SEGMENT_BITS)
            self._whole_segments = not (lazily or is_narrow)
            self.prefetch(stretch[nearest(direction)] if lazily else stretch)
            yield from self._joined(query, stretch, direction, budget)

    def _joined(
        self, query: BitmapQuery, members: range, direction: ScanDirection, budget: int | None
    ) -> Iterator[Candidates]:
        scan = eval_bitmap_query_bucket_iter(
            self, query, members, BUCKET_SIZE, direction, budget=budget, on_metrics=self._note
        )
        ids = ((members.start, members.stop),)
        try:
            for marked in scan:
                self.context.check()
                if isinstance(marked, Item):
                    bucket, bitmap = marked.value
                    if bitmap := inside(bitmap, bucket, ids):
                        yield Candidates(self, bucket, bitmap)
                elif self.context.must_pause() and members.start < marked.position < members.stop:
                    raise ScanLimitError(marked.position)
        except ScanFaultError as fault:
            raise_cause(fault)
        finally:
            scan.close()

    def _reserve_budget(self, query: BitmapQuery) -> int | None:
        """Share a budget between the join, which needs a bucket of each key, and the indexes."""
        context = self.context
        if context.budget is None:
            return None
        share = context.budget if self.plan.rest is TRUE else context.budget // 2
        own = max(share, len(query.keys()))
        context.allowance = max(0, context.budget - own)
        return own

    def _stretches(self, members: range, direction: ScanDirection) -> Iterator[range]:
        """Yield the stretches of ids to join, leaving out buckets that zones or ids rule out."""
        if self.context.budgeted or not self._bounds:
            yield members
            return
        wanted = ranges.clipped(self.version.tally.landed, members.start, members.stop)
        step = 1 if direction is _ASCENDING else -1
        for segment in ranges.groups(wanted, SEGMENT_BITS)[::step]:
            first = segment << SEGMENT_BUCKET_BITS
            buckets = set(range(first, first + (1 << SEGMENT_BUCKET_BITS)))
            fresh = buckets & set(self.fresh)
            for leaf, index in self._bounds:
                buckets &= zones.buckets_that_may_hold(
                    self.version, self.context, index, leaf, segment
                )
            if buckets := buckets | fresh:
                start, stop = min(buckets) << BUCKET_BITS, (max(buckets) + 1) << BUCKET_BITS
                if stretch := range(max(start, members.start), min(stop, members.stop)):
                    yield stretch

    @lazy
    def _bounds(self) -> list[tuple[Among, Index]]:
        """The conditions that every match meets, and that zones can judge for all settled rows."""
        rest, version = self.plan.rest, self.version
        leaves = [
            x for x in (rest.children if isinstance(rest, And) else (rest,)) if type(x) is Among
        ]
        found = ((leaf, version.manifest.indexes_on(leaf.path).get("zones")) for leaf in leaves)
        return [(leaf, own) for leaf, own in found if own and covers_all(own, version.tally)]

    def _all_candidates(self, members: range) -> Iterator[Candidates]:
        self.context.check()
        for window in split(members, _WINDOW_BITS):
            yield from self.candidates(window, _ASCENDING)

    def _confirmed(self, found: Iterable[Candidates]) -> Iterator[tuple[int, BitMap]]:
        """Confirm each bucket's candidates. Only those in doubt may have to wait for storage."""
        rest = iter(found)
        for each in rest:
            if each.doubt:
                remote = self.version.handle.remote
                yield from on_threads_if_remote(_confirm, chain([each], rest), remote)
            else:
                yield _confirm(each)

    def _count_within(self, query: BitmapQuery, window: range) -> int:
        literals = query.terms[0].literals
        if len(query.terms) > 1 or len(literals) > 1:
            return count_bitmap_query(self, query, window, BUCKET_SIZE)
        # One key has nothing to be joined with.
        buckets = self.scan_bucket_iter(literals[0].key, window, _ASCENDING)
        return sum([len(bitmap) for _, bitmap in buckets])

    def _note(self, scanned: BitmapScanMetrics) -> None:
        self.context.pulled += scanned.buckets_evaluated
        self.context.seeks += scanned.seeks


def nearest(direction: ScanDirection) -> slice:
    """Return the slice of a range of ids that picks the one at which a scan begins."""
    return slice(1) if direction is _ASCENDING else slice(-1, None)


def _confirm(candidates: Candidates) -> tuple[int, BitMap]:
    return candidates.bucket, candidates.confirm()


MatcherFor = Callable[[TableVersion], Matcher]
"""A filter that can be put to any version."""
