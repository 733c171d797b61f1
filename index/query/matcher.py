"""Running a plan: summaries rule out slabs, the merge-join finds candidates in the others bucket by
bucket, and each slab's residual decides the rest.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import groupby

from pyroaring import BitMap

from index.bitmap.posting import BUCKET_BITS, BUCKET_SIZE
from index.bitmap.source import raise_cause
from index.filters import TRUE, And, Condition, Filter, Or, Path, conditions_of
from index.format import ranges
from index.format.ids import NO_ROWS, Buckets, add_ids, either, ids_of, inside, touched
from index.format.lazy import lazy
from index.format.manifest import ID_COLUMN
from index.format.marks import DELETED
from index.format.ranges import Ranges
from index.format.records import Keeper
from index.format.slabs import Slab
from index.format.version import TableVersion
from index.indexes.slab import SlabIndex
from index.indexes.zones import bounded_truth
from index.query.context import Context
from index.query.plan import Plan, plan_filter
from index.query.residual import Narrowed, Residual, passing
from index.scan import (
    BitmapKey,
    BitmapQuery,
    BitmapScanMetrics,
    Item,
    ScanDirection,
    ScanFaultError,
    ScanLimitError,
    count_bitmap_query,
    eval_bitmap_query_bucket_iter,
)

_ASCENDING = ScanDirection.ASCENDING
# A query works on this many slabs at a time, which bounds its memory.
_REMOTE_WINDOW, _LOCAL_WINDOW = 512, 64
_FEW_IN_DOUBT = 16  # In a slab. A page confirms so many before it knows whether it needs them.

Window = dict[int, list[Residual]]  # By bucket.


class Candidates:
    """The rows of one bucket that may match: `possible`, of which `confirm` keeps those that do."""

    def __init__(self, bucket: int, found: BitMap, slabs: list[tuple[Residual, Narrowed]]) -> None:
        self.bucket, self.possible, self.doubt, self._slabs = bucket, found, NO_ROWS, slabs
        if slabs:
            self.doubt = _union([each.maybe for _, each in slabs])
            self.possible = either(_union([each.sure for _, each in slabs]), self.doubt)

    def confirm(self, among: BitMap | None = None) -> BitMap:
        """Return the matches among some of the possible rows, by default all."""
        among = self.possible if among is None else among
        if not self.doubt:
            return among
        version = self._slabs[0][0].index.version
        slabs = [each for each in self._slabs if among.intersect(each[1].possible)]
        return _union(version.in_waves(lambda each: each[0].confirm(each[1], among), slabs))


class Matcher:
    """One run of a filter on one version. The bitmaps that it gives must not be changed."""

    def __init__(self, version: TableVersion, where: Filter, context: Context) -> None:
        self.version, self.context = version, context
        self.plan: Plan = plan_filter(where, bool(version.tally.deleted))
        self.keeper = Keeper(version.handle.cache)
        self.reads: Sequence[Path] = ()  # Paths that the caller will read from lanes.
        self._indexes: dict[int, SlabIndex] = {}

    def of(self, where: Filter) -> "Matcher":
        """Return a matcher of another filter, which shares what this one learns of the slabs."""
        other = Matcher(self.version, where, self.context)
        other.keeper, other._indexes = self.keeper, self._indexes
        return other

    def index_of(self, slab: Slab) -> SlabIndex:
        if (index := self._indexes.get(id(slab))) is None:
            if len(self._indexes) >= 2 * _REMOTE_WINDOW:
                self._indexes.clear()
            index = self._indexes[id(slab)] = SlabIndex(self.version, slab, self.keeper)
        return index

    def opened(self) -> list[SlabIndex]:
        """Return the slabs that it has looked at lately."""
        return list(self._indexes.values())

    def slabs(self, members: range | None = None) -> list[Slab]:
        """Return the slabs that reach into some ids, less those that their summaries rule out."""
        where = self.plan.where
        found = self.version.slabs_in(members) if self.plan.query is not None else []
        return found if where is TRUE else [s for s in found if self._may_match(s, where)]

    def count(self) -> int:
        total, query = 0, self.plan.query
        for window in self._windows(self.slabs(), _ASCENDING, lazily=False):
            assert query is not None
            members = _members_of(window)
            if self.plan.rest is TRUE:
                count = self._count_within(query, window, members)
                if all(each.is_exact for own in window.values() for each in own):
                    total += count
                    continue
            total += sum(
                [len(each.confirm()) for each in self._found(window, members, _ASCENDING, True)]
            )
        return total

    def matches(self, members: range | None = None) -> Iterator[tuple[int, BitMap]]:
        """Yield every match, by bucket, in rising order."""
        found = self.candidates(self.version.members if members is None else members, _ASCENDING)
        return ((each.bucket, bitmap) for each in found if (bitmap := each.confirm()))

    def among(self, ids: Ranges) -> Buckets:
        """Return the matches among a few ids, deleted rows too, from their rows and no index."""
        stored = ids_of(self.version.stored(ids))
        return add_ids({}, passing(self.version, self.context, self.plan.where, stored, True))

    def candidates(
        self, members: range, direction: ScanDirection, lazily: bool = False
    ) -> Generator[Candidates, None, None]:
        """Yield the buckets in which the bitmap query finds rows, within `members`.

        A caller who may stop early asks `lazily`, so that little is read before it is reached.
        A page's budget or timeout ends it with `ScanLimitError`, which says where to go on.
        """
        for number, window in enumerate(self._windows(self.slabs(members), direction, lazily)):
            start = max(members.start, min(window) << BUCKET_BITS)
            own = range(start, min(members.stop, (max(window) + 1) << BUCKET_BITS))
            if number and self.context.must_pause():
                raise ScanLimitError(own.start if direction is _ASCENDING else own.stop)
            yield from self._found(window, own, direction, not lazily)

    def candidates_in(self, slabs: list[Slab]) -> Iterator[Candidates]:
        """Yield the candidates in just some slabs, which come in order."""
        for window in self._windows(slabs, _ASCENDING, lazily=False):
            yield from self._found(window, _members_of(window), _ASCENDING, False)

    def candidates_among(self, ids: Ranges, lazily: bool = False) -> Iterator[Candidates]:
        """Yield the candidates in the slabs that have some ids, which may have others too."""
        reached = self.slabs(range(ids[0][0], ids[-1][1])) if ids else []
        slabs = [slab for slab in reached if ranges.common(slab.spans, ids)]
        for window in self._windows(slabs, _ASCENDING, lazily):
            members = _members_of(window)
            own = range(max(members.start, ids[0][0]), min(members.stop, ids[-1][1]))
            yield from self._found(window, own, _ASCENDING, not lazily)

    def _may_match(self, slab: Slab, node: Filter) -> bool:
        if isinstance(node, And | Or):
            each = (self._may_match(slab, child) for child in node.children)
            return all(each) if isinstance(node, And) else any(each)
        if not isinstance(node, Condition):
            return True
        if (field := self.version.manifest.by_name.get(node.path.column)) is not None:
            return bounded_truth(slab, field, node) is not False
        return node.path.column != ID_COLUMN or self._may_have_id(slab, node)

    def _may_have_id(self, slab: Slab, node: Condition) -> bool:
        values = node.passing(node.path.type)
        return values is None or values.meets(slab.members)

    @lazy
    def _conditions(self) -> list[Condition]:
        return [each for each in conditions_of(self.plan.where) if isinstance(each, Condition)][:64]

    def _windows(
        self, slabs: list[Slab], direction: ScanDirection, lazily: bool
    ) -> Iterator[Window]:
        """Cut the slabs to be read into windows of whole buckets, and fetch each when it is due."""
        self.context.check()
        remote = self.version.handle.remote
        room = _REMOTE_WINDOW if remote else _LOCAL_WINDOW
        size = len(slabs) if self.context.budgeted else 1 if lazily and remote else room
        window: Window = {}
        held = 0
        for bucket, own in groupby(slabs[:: 1 if direction is _ASCENDING else -1], _bucket_of):
            window[bucket] = [Residual(self.index_of(slab), self.context) for slab in own]
            if (held := held + len(window[bucket])) >= size:
                yield self._fetched(window)
                window, held, size = {}, 0, room
        if window:
            yield self._fetched(window)

    def _fetched(self, window: Window) -> Window:
        """Where requests are slow, make all of a window's look-ups together, ahead of the join."""
        version = self.version
        if not version.handle.remote or self.context.budgeted:
            return window

        def look_up(residual: Residual) -> None:
            residual.index.expect(self._conditions, self.reads)
            for node in self.plan.lookups.values():
                residual.look_up(node)

        slabs = [each for own in window.values() for each in own]
        with version.fetching_marks([each.index.slab for each in slabs]):
            version.in_waves(look_up, slabs)
        return window

    def _found(
        self, window: Window, members: range, direction: ScanDirection, is_all_wanted: bool
    ) -> Iterator[Candidates]:
        joined = self._joined(window, members, direction)
        if not self.version.handle.remote or self.context.budgeted:
            for bucket, bitmap in joined:
                slabs = window[bucket] if self._is_open(window[bucket]) else []
                yield Candidates(bucket, bitmap, [self._narrowed(each, bitmap) for each in slabs])
            return

        def decide(pair: tuple[Residual, BitMap]) -> tuple[Residual, Narrowed]:
            residual, found = self._narrowed(*pair)
            if found.maybe and (is_all_wanted or len(found.maybe) <= _FEW_IN_DOUBT):
                found = Narrowed(found.node, residual.confirm(found, found.possible), NO_ROWS)
            elif found.maybe and len(window) > 1:  # A page that has come so far may find nothing.
                found = residual.scan(found, found.possible)
            return residual, found

        found = list(joined)
        opened = [(r, own) for n, own in found if self._is_open(window[n]) for r in window[n]]
        decided: dict[int, list[tuple[Residual, Narrowed]]] = {}
        for pair in self.version.in_waves(decide, opened):
            decided.setdefault(pair[0].index.slab.bucket, []).append(pair)
        yield from (Candidates(bucket, own, decided.get(bucket, [])) for bucket, own in found)

    def _is_open(self, slabs: list[Residual]) -> bool:
        return self.plan.rest is not TRUE or not all(each.is_exact for each in slabs)

    def _narrowed(self, residual: Residual, found: BitMap) -> tuple[Residual, Narrowed]:
        node = self.plan.rest if residual.is_exact else self.plan.where
        own = inside(found, residual.index.slab.bucket, residual.index.slab.spans)
        return residual, residual.narrow(node, own)

    def _joined(
        self, window: Window, members: range, direction: ScanDirection
    ) -> Iterator[tuple[int, BitMap]]:
        query, context = self.plan.query, self.context
        assert query is not None
        source, within = _Source(self, window), ((members.start, members.stop),)
        if (key := self.plan.only_key) is not None and not (context.budgeted or context.is_timed):
            for bucket, bitmap in source.scan_bucket_iter(key, members, direction):
                context.pulled += 1
                if bitmap := inside(bitmap, bucket, within):
                    yield bucket, bitmap
            return
        # The join needs a bucket of each key in order to begin.
        budget = None if context.budget is None else max(context.budget, len(query.keys()))
        scan = eval_bitmap_query_bucket_iter(
            source, query, members, BUCKET_SIZE, direction, budget=budget, on_metrics=self._note
        )
        may_pause = context.budgeted or not self.version.handle.remote
        try:
            for marked in scan:
                context.check()
                if isinstance(marked, Item):
                    bucket, bitmap = marked.value
                    if bitmap := inside(bitmap, bucket, within):
                        yield bucket, bitmap
                elif may_pause and context.must_pause() and marked.position in members[1:]:
                    raise ScanLimitError(marked.position)
        except ScanFaultError as fault:
            raise_cause(fault)
        finally:
            scan.close()

    def _count_within(self, query: BitmapQuery, window: Window, members: range) -> int:
        source = _Source(self, window)
        if (key := self.plan.only_key) is not None:
            return sum([len(own) for bucket in window for own in source.by_slab(key, bucket)])
        try:
            return count_bitmap_query(source, query, members, BUCKET_SIZE)
        except ScanFaultError as fault:
            raise_cause(fault)

    def _note(self, scanned: BitmapScanMetrics) -> None:
        self.context.pulled += scanned.buckets_evaluated
        self.context.seeks += scanned.seeks


class _Source:
    """Serves the merge-join with the bitmaps of one window."""

    def __init__(self, matcher: Matcher, window: Window) -> None:
        self._matcher, self._window = matcher, window

    def by_slab(self, key: BitmapKey, bucket: int) -> list[BitMap]:
        matcher = self._matcher
        matcher.context.check()
        if (node := matcher.plan.lookups.get(key)) is not None:
            return [each.look_up(node) for each in self._window[bucket]]
        if key == DELETED:
            return [matcher.version.deleted_in(bucket)]
        return [each.index.stored for each in self._window[bucket]]

    def scan_bucket_iter(
        self, key: BitmapKey, members: range, direction: ScanDirection
    ) -> Iterator[tuple[int, BitMap]]:
        buckets = touched(members, BUCKET_BITS)
        for bucket in sorted(self._window, reverse=direction is not _ASCENDING):
            if bucket in buckets and (found := _union(self.by_slab(key, bucket))):
                yield bucket, found


def _union(bitmaps: list[BitMap]) -> BitMap:
    return bitmaps[0] if len(bitmaps) == 1 else NO_ROWS.union(*bitmaps)


def _members_of(window: Window) -> range:
    return range(min(window) << BUCKET_BITS, (max(window) + 1) << BUCKET_BITS)


def _bucket_of(slab: Slab) -> int:
    return slab.bucket


MatcherFor = Callable[[TableVersion], Matcher]
"""A filter that can be put to any version."""
