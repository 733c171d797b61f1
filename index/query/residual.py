"""Deciding a filter on the candidates of one slab, in two steps.

`narrow` asks the indexes, which answer for the whole slab at little cost. `confirm` then decides
the rows that are still in doubt, from lanes or from the rows themselves, and a page may ask it
about only as many as it needs.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from msgspec import Struct
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_SIZE, bitmap_of
from index.filters import (
    Among,
    And,
    ComparePaths,
    Fails,
    Filter,
    Or,
    Search,
    conditions_of,
    paths_of,
)
from index.format.ids import NO_ROWS, both, count_stripes, either, ids_in, less
from index.format.threads import on_threads_if_remote
from index.format.version import TableVersion
from index.indexes.interface import Verdict
from index.indexes.lookup import look_up
from index.indexes.slab import SlabIndex
from index.query.context import Context
from index.query.fetch import batches_of
from persist.bulk import Ints

_T = TypeVar("_T")

_STRIPES_PER_TASK = 128
# A page is about to show the rows that it has checked. More would only crowd the cache.
_KEPT_STRIPES = 128
_KEY_BYTES = 1000  # In the cache, beside a bitmap: the condition that names it, and its containers.


class Narrowed(Struct, frozen=True):
    """A filter, with the candidates that surely meet it and those that may."""

    node: Filter
    sure: BitMap
    maybe: BitMap
    children: tuple["Narrowed", ...] = ()

    @property
    def possible(self) -> BitMap:
        return either(self.sure, self.maybe)


class Residual:
    """It changes no bitmap, and may share them."""

    def __init__(self, index: SlabIndex, context: Context) -> None:
        self.index, self._context = index, context
        self._looked_up: dict[int, Verdict] = {}  # By the `id` of a node that the plan keeps alive.
        self.is_exact = True  # No look-up has left any row in doubt.

    def look_up(self, node: Filter) -> BitMap:
        """Return all the rows that may meet a key of the merge-join."""
        if (verdict := self._looked_up.get(id(node))) is None:
            verdict = self._in_all_rows(node)
            if verdict.maybe and self.index.is_fresh:  # They are few, and are in memory.
                verdict = Verdict(either(verdict.sure, self._on_rows(node, verdict.maybe)), NO_ROWS)
            self._looked_up[id(node)] = verdict
            self.is_exact &= not verdict.maybe
        return either(verdict.sure, verdict.maybe)

    def narrow(self, node: Filter, among: BitMap) -> Narrowed:
        if not among:
            return Narrowed(node, NO_ROWS, NO_ROWS)
        if isinstance(node, And | Or):
            return _joined(node, sorted(node.children, key=self._cost_rank), among, self.narrow)
        if (known := self._looked_up.get(id(node))) is not None:
            return Narrowed(node, both(known.sure, among), both(known.maybe, among))
        found = self._ask(node, among, scan=False)
        return Narrowed(node, found.sure, found.maybe)

    def confirm(self, narrowed: Narrowed, among: BitMap) -> BitMap:
        """Return those of some candidates that meet the filter."""
        found = self.scan(narrowed, among)
        if not found.maybe:
            return found.sure
        # All that is still open is checked together, so that the rows are read once.
        if isinstance(node := found.node, And | Or):
            node = type(node)(
                tuple(c.node for c in found.children if c.maybe.intersect(found.maybe))
            )
        return either(found.sure, self._on_rows(node, found.maybe))

    def scan(self, narrowed: Narrowed, among: BitMap) -> Narrowed:
        """Decide on lanes what they can of some candidates' doubt."""
        node, sure, doubt = narrowed.node, both(among, narrowed.sure), both(among, narrowed.maybe)
        if not doubt or id(node) in self._looked_up:
            return Narrowed(node, sure, doubt)
        self._context.check()
        if isinstance(node, And | Or):
            joined = _joined(node, narrowed.children, doubt, self.scan)
            return Narrowed(node, either(sure, joined.sure), joined.maybe, joined.children)
        found = self._ask(node, doubt, scan=True)
        return Narrowed(node, either(sure, found.sure), found.maybe)

    def _cost_rank(self, node: Filter) -> int:
        """Order conditions so that cheap ones leave fewer rows to the others."""
        if id(node) in self._looked_up:
            return 0
        return 1 if isinstance(node, Search) else 2 if isinstance(node, Among) else 3

    def _in_all_rows(self, node: Filter) -> Verdict:
        """The next filter often has the same condition in it, so its rows stay in the cache."""
        index = self.index
        if not index.slab.id or self._context.used is not None:  # `explain` must see the work.
            return self._ask(node, index.stored, scan=True)

        def make() -> tuple[Verdict, int]:
            found = self._ask(node, index.stored, scan=True)
            return found, sum(map(_size_of, (found.sure, found.maybe)))

        (path,) = paths_of(node)
        return index.records.derived((node, index.version.manifest.by_name.get(path.column)), make)

    def _ask(self, node: Filter, among: BitMap, scan: bool) -> Verdict:
        condition = node.condition if isinstance(node, Fails) else node
        assert not isinstance(condition, And | Or | Fails)
        if isinstance(condition, ComparePaths):
            return Verdict(NO_ROWS, among)
        found = look_up(self.index, condition, among, scan, self._context.served)
        if condition is node:
            return found
        return Verdict(less(less(among, found.sure), found.maybe), found.maybe)

    def _on_rows(self, node: Filter, doubt: BitMap) -> BitMap:
        version, stripes = self.index.version, count_stripes(doubt)
        ids, remote = ids_in(self.index.slab.bucket, doubt), version.handle.remote
        step = max(1, len(ids) * _STRIPES_PER_TASK // stripes) if remote else len(ids)
        keep = self._context.stripes_checked + stripes <= _KEPT_STRIPES

        def check(start: int) -> Ints:
            return passing(version, self._context, node, ids[start : start + step], keep)

        passed = np.concatenate(list(on_threads_if_remote(check, range(0, len(ids), step), remote)))
        self._context.stripes_checked += stripes
        return bitmap_of((passed & (BUCKET_SIZE - 1)).astype(np.uint32))


def _joined(
    node: And | Or, parts: Iterable[_T], among: BitMap, judge: Callable[[_T, BitMap], Narrowed]
) -> Narrowed:
    """Judge each part of a filter on those of some rows that the parts before have left open."""
    children = []
    sure = possible = among if isinstance(node, And) else NO_ROWS
    for part in parts:
        if isinstance(node, And):
            children.append(own := judge(part, possible))
            sure, possible = both(sure, own.sure), own.possible
        else:
            children.append(own := judge(part, less(among, sure)))
            sure, possible = either(sure, own.sure), either(possible, own.maybe)
    return Narrowed(node, sure, less(possible, sure), tuple(children))


def _size_of(bitmap: BitMap) -> int:
    return _KEY_BYTES + min(2 * len(bitmap), BUCKET_SIZE // 8)


def passing(version: TableVersion, context: Context, node: Filter, ids: Ints, keep: bool) -> Ints:
    """Return those of some rising ids whose stored rows meet a filter."""
    found = [ids[:0]]
    for batch in batches_of(version, ids, paths_of(node), keep):
        context.check()
        found.append(batch.ids[batch.matches(node)])
    context.rows_checked += len(ids)
    if context.used is not None:
        for condition in conditions_of(node):
            context.served(condition, "rows")
    return np.concatenate(found)
