"""One page of matches, and the cursor for the next."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_BITS, BUCKET_SIZE
from index.errors import QueryError
from index.filters import (
    TRUE,
    Among,
    And,
    Compares,
    Fails,
    Filter,
    IsNull,
    Path,
    conditions_of,
    fingerprint,
)
from index.filters.moments import Moment
from index.filters.pairs import COMPARABLE
from index.filters.tree import all_of
from index.format.ids import STRIPE_BITS
from index.format.version import TableVersion
from index.query.context import PageMetrics
from index.query.cursor import Cursor
from index.query.fetch import table_of
from index.query.kinds import Holds
from index.query.matcher import Candidates, Matcher
from index.query.order import mark_of, top
from index.query.plan.projection import Projection
from index.query.views import scope_of
from index.scan import ScanDirection, ScanLimitError

_NAME_BYTES = 6
_STRIPES_PER_BUDGET = 8  # Each unit of a budget also lets so many stripes be checked.
_MOST_TIMED_STEP = 65_536  # A page with a timeout looks at the clock after so many candidates.


@dataclass(frozen=True, slots=True)
class Page:
    """Some matches, in order.

    Attributes:
        rows: The rows, as a `pyarrow.Table`.
        ids: Their ids, in the same order.
        cursor: What to pass to get the next page. Only None means that there are no more matches.
        metrics: What the page cost.
        version: The version that was read.
    """

    rows: pa.Table
    ids: list[int]
    cursor: str | None
    metrics: PageMetrics
    version: int


class PageRequest(NamedTuple):
    limit: int
    descending: bool
    order: Path | None  # None is by id.
    cursor: Cursor | None
    now: int | None


def check_table(cursor: Cursor, version: TableVersion) -> None:
    if cursor.store != version.handle.store_id[:_NAME_BYTES]:
        raise QueryError("the cursor belongs to another store")
    if cursor.table != version.streams.id:
        raise QueryError(f"the cursor belongs to another table than {version.name!r}")


def read_page(matcher: Matcher, request: PageRequest, shown: Projection) -> Page:
    version, cursor = matcher.version, request.cursor
    if cursor is not None:
        _check_question(cursor, matcher, request)
    after = None if cursor is None else cursor.position
    if request.order is None:
        matcher.context.strict = False
        ids, position = _Pager(matcher, request.limit, request.descending).run(after)
    else:
        ids, position = _in_order(matcher, request, request.order, after)
    rows = table_of(version, np.array(ids, np.int64), shown.paths, shown.schema)
    following = None
    if position is not None:
        place = version.handle.store_id[:_NAME_BYTES], version.streams.id, version.meta.seqno
        question = _filter_name(matcher) if cursor is None else cursor.filter, request.descending
        following = Cursor(*place, *question, position, _order_name(request), request.now).encode()
    return Page(rows, ids, following, matcher.context.metrics(), version.meta.seqno)


def ordered_by(matcher: Matcher, path: Path) -> list[Path]:
    """Return the views of a path by which rows are ordered, one after the other."""
    holds = Holds(matcher, path, "order by")
    if holds.is_several:
        raise QueryError(
            f"cannot order by {path}, since a row can have several values of it. "
            "A facet counts the elements of a list"
        )
    return holds.sort_keys


def unordered(matcher: Matcher, path: Path, views: list[Path]) -> Matcher:
    """Return a run that finds the matches with no value in any view. Those come last."""
    lacking: Filter = IsNull(path)
    if views[0].view == "time":
        lacking = Fails(Compares(path, ((COMPARABLE, (Moment("timestamp", 0),)),)))
    return Matcher(matcher.version, all_of([matcher.plan.where, lacking]), matcher.context)


def _in_order(
    matcher: Matcher, request: PageRequest, path: Path, after: int | None
) -> tuple[list[int], int | None]:
    """Return a page's ids, and that of its last row if more follow."""
    version, descending, wanted = matcher.version, request.descending, request.limit + 1
    if after is not None and not version.live(((after, after + 1),)):
        raise QueryError("the cursor is not valid here: it names a row that does not exist")
    if request.cursor is not None and _is_of_older_format(request.cursor):
        views = [replace(path, view="text") if path.view else path]  # Its pages went by the text.
    else:
        views = ordered_by(matcher, path)
    ids: list[int] = []
    for view in views:
        mark = None if after is None else mark_of(version, view, after)
        if (after is None or mark is not None) and len(ids) < wanted:
            ids, after = ids + top(matcher, view, descending, mark, wanted - len(ids)), None
    if len(ids) < wanted:
        start = None if after is None else after + (not descending)
        ids += ids_from(unordered(matcher, path, views), start, descending, wanted - len(ids))
    return ids[: request.limit], ids[request.limit - 1] if len(ids) == wanted else None


def ids_from(matcher: Matcher, watermark: int | None, descending: bool, count: int) -> list[int]:
    """Return the ids of the first few matches from a watermark on, or below it if descending."""
    return _Pager(matcher, count, descending).run(watermark)[0]


class _Pager:
    """Pages by id. It finds one match more than the page holds, to know whether there is a next."""

    def __init__(self, matcher: Matcher, limit: int, descending: bool) -> None:
        self._matcher, self._context = matcher, matcher.context
        self._limit, self._descending = limit, descending
        self._ids: list[int] = []
        self._step = 0

    def run(self, position: int | None) -> tuple[list[int], int | None]:
        """Return the ids from a watermark on, and the watermark to go on from, if there is more."""
        members = self._matcher.version.members
        if position is not None:
            members = members[:position] if self._descending else members[position:]
        direction = ScanDirection.DESCENDING if self._descending else ScanDirection.ASCENDING
        buckets, following = self._matcher.candidates(members, direction, lazily=True), None
        try:
            for number, candidates in enumerate(buckets):
                if (following := self._take(candidates, number > 0)) is not None:
                    break
        except ScanLimitError as stop:
            following = stop.frontier
        finally:
            buckets.close()
        return self._ids[: self._limit], following

    def _take(self, candidates: Candidates, has_advanced: bool) -> int | None:
        """Add a bucket's matches. Return a watermark if the page must end within it."""
        base, left, back = candidates.bucket << BUCKET_BITS, candidates.possible, self._descending
        if has_advanced and self._is_spent():
            return base + BUCKET_SIZE * back
        while left:
            wanted = self._limit + 1 - len(self._ids)
            tried = self._next_to_try(left, candidates.doubt, wanted)
            found = candidates.confirm(tried)
            if len(found) > wanted:
                found = found[-wanted:] if back else found[:wanted]
            self._ids += [base + position for position in found.to_array()[:: -1 if back else 1]]
            if len(self._ids) > self._limit:
                return self._ids[self._limit] + back
            left = left - tried
            if left and self._is_spent():
                return base + (left.max() + 1 if back else left.min())
        return None

    def _next_to_try(self, left: BitMap, doubt: BitMap, wanted: int) -> BitMap:
        # Each round in which candidates are turned down tries more of them.
        step = self._step = max(wanted, min(4 * self._step, BUCKET_SIZE) if doubt else 0)
        if doubt and self._context.is_timed:
            step = min(step, _MOST_TIMED_STEP)
        if self._context.budgeted and (doubt := doubt & left):
            left = _up_to_stripes(left, doubt, _STRIPES_PER_BUDGET, self._descending)
        return left if step >= len(left) else left[-step:] if self._descending else left[:step]

    def _is_spent(self) -> bool:
        context = self._context
        budget = context.budget
        if budget is not None and context.stripes_checked >= _STRIPES_PER_BUDGET * max(budget, 1):
            return True
        return context.must_pause()


def _up_to_stripes(left: BitMap, doubt: BitMap, stripes: int, descending: bool) -> BitMap:
    """Return the nearest of some rows, up to so many stripes past the first that is in doubt."""
    if descending:
        start = max(0, (doubt.max() >> STRIPE_BITS) + 1 - stripes) << STRIPE_BITS
        return left & BitMap(range(start, BUCKET_SIZE))
    return left & BitMap(range(((doubt.min() >> STRIPE_BITS) + stripes) << STRIPE_BITS))


def _check_question(cursor: Cursor, matcher: Matcher, request: PageRequest) -> None:
    if not _is_for_filter(cursor, matcher):
        raise QueryError(
            "the cursor belongs to another filter. Give the same filter and parameters"
        )
    if cursor.order != _order_name(request):
        raise QueryError("the cursor belongs to another order. Give the same order_by")
    if cursor.descending != request.descending:
        order = "descending" if cursor.descending else "ascending"
        raise QueryError(f"the cursor is for {order} order, and this page asks for the other")


def _filter_name(matcher: Matcher) -> bytes:
    where, scope = matcher.plan.where, scope_of(matcher.version)
    return fingerprint(where if scope is TRUE else And((scope, where)))[: _NAME_BYTES + 1]


def _is_for_filter(cursor: Cursor, matcher: Matcher) -> bool:
    if _filter_name(matcher)[: max(_NAME_BYTES, len(cursor.filter))] == cursor.filter:
        return True
    # A cursor of an older format has a shorter name, which other conditions spelled differently.
    conditions = conditions_of(matcher.plan.where)
    is_plain = all(isinstance(each, Among) and not each.path.steps for each in conditions)
    return _is_of_older_format(cursor) and not is_plain


def _is_of_older_format(cursor: Cursor) -> bool:
    return len(cursor.filter) == _NAME_BYTES


def _order_name(request: PageRequest) -> bytes:
    if request.order is None:
        return b""
    name = ascii((request.order.column, request.order.steps)).encode()
    return hashlib.blake2b(name, digest_size=4).digest()
