"""Deciding a filter on the candidates of one bucket, in two steps.

`judge` asks the indexes that answer for a whole bucket at little cost. `confirm` then decides the
rows that are still in doubt, from lanes or from the rows themselves, and a page may ask it about
only as many as it needs.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_SIZE, bitmap_of
from index.filters import (
    Among,
    And,
    CompareColumns,
    Filter,
    IsNull,
    OnePath,
    Or,
    matches,
    paths_of,
)
from index.format import ranges
from index.format.ids import CHUNK_BITS, count_blocks, ids_in, in_bucket, inside
from index.format.manifest import Index
from index.format.postings import present_key
from index.format.threads import on_threads_if_remote
from index.format.version import TableVersion
from index.indexes import KINDS, Probe, Verdict
from index.query.context import Context
from index.query.fetch import FEW_BLOCKS, from_rows
from index.query.plan.filters import leaves_of
from persist.bulk import Ints

_NONE = BitMap()
_BLOCKS_PER_TASK = 128


class Judged(NamedTuple):
    """A filter, with the candidates that surely meet it and those that may."""

    node: Filter
    sure: BitMap
    maybe: BitMap
    children: tuple["Judged", ...] = ()

    @property
    def possible(self) -> BitMap:
        return _either(self.sure, self.maybe)


def _either(one: BitMap, other: BitMap) -> BitMap:
    return one | other if one and other else one or other


def _both(one: BitMap, other: BitMap) -> BitMap:
    return one if one is other else one & other if one and other else _NONE


def _less(one: BitMap, other: BitMap) -> BitMap:
    return _NONE if one is other else one - other if one and other else one


class Judge:
    """Works on the settled rows of one bucket. It changes no bitmap, and may share them."""

    def __init__(self, version: TableVersion, context: Context, bucket: int) -> None:
        self._version, self._context, self._bucket = version, context, bucket
        self._manifest = version.manifest

    def judge(self, node: Filter, among: BitMap) -> Judged:
        if not among:
            return Judged(node, _NONE, _NONE)
        children = []
        if isinstance(node, And):
            sure = left = among
            for child in sorted(node.children, key=self._cost_rank):
                children.append(judged := self.judge(child, left))
                sure, left = _both(sure, judged.sure), judged.possible
            return Judged(node, sure, _less(left, sure), tuple(children))
        if isinstance(node, Or):
            sure = maybe = _NONE
            for child in sorted(node.children, key=self._cost_rank):
                children.append(judged := self.judge(child, _less(among, sure)))
                sure, maybe = _either(sure, judged.sure), _either(maybe, judged.maybe)
            return Judged(node, sure, _less(maybe, sure), tuple(children))
        if isinstance(node, CompareColumns):
            return Judged(node, _NONE, among)
        return Judged(node, *self._ask_indexes(node, among))

    def confirm(self, judged: Judged, among: BitMap) -> BitMap:
        """Return those of some judged candidates that meet the filter."""
        sure, doubt, node = _both(among, judged.sure), _both(among, judged.maybe), judged.node
        if not doubt:
            return sure
        if not isinstance(node, And | Or):
            return _either(sure, self._decide(node, doubt))
        # Conditions that need the rows are checked together, so that the rows are read once.
        open_children = [each for each in judged.children if each.maybe]
        later = tuple(each.node for each in open_children if not self._has_lane(each.node))
        steps = [partial(self.confirm, each) for each in open_children if self._has_lane(each.node)]
        if later:
            steps.append(partial(self._on_rows, type(node)(later)))
        for step in steps:
            met = step(doubt) if doubt else _NONE
            if isinstance(node, And):
                doubt = met
            else:
                sure, doubt = _either(sure, met), _less(doubt, met)
        return _either(sure, doubt) if isinstance(node, And) else sure

    def _cost_rank(self, node: Filter) -> int:
        """Order conditions so that cheap ones leave fewer rows to the others."""
        if isinstance(node, And | Or | CompareColumns):
            return 3
        own = self._manifest.indexes_on(node.path)
        return 0 if "hashes" in own or "words" in own else 1 if "zones" in own else 2

    def _has_lane(self, node: Filter) -> bool:
        if isinstance(node, And | Or):
            return any(map(self._has_lane, node.children))
        return not isinstance(node, CompareColumns) and "lane" in self._manifest.indexes_on(
            node.path
        )

    def _ask_indexes(self, leaf: OnePath, among: BitMap) -> Verdict:
        context, path = self._context, leaf.path
        if (field := self._manifest.by_name.get(path.column)) is None:
            context.served(leaf, "ids")
            return Verdict(self._by_id(leaf, among), _NONE)
        present = among
        if not field.dense:
            if not context.afford(1):
                return Verdict(_NONE, among)
            present = among & self._version.postings.in_bucket(present_key(field.id), self._bucket)
        sure = _less(among, present) if isinstance(leaf, IsNull) and not leaf.negated else _NONE
        if isinstance(leaf, IsNull) and not (path.steps or path.view):
            context.served(leaf, "presence")
            return Verdict(present if leaf.negated else sure, _NONE)
        maybe, own = present, self._manifest.indexes_on(path)
        for kind in KINDS:
            if maybe and kind != "lane" and kind in own and KINDS[kind].serves(leaf):
                found, maybe = self._ask(own[kind], leaf, maybe, own.get("lane"))
                sure = _either(sure, found)
        return Verdict(sure, maybe)

    def _ask(self, index: Index, leaf: OnePath, among: BitMap, lane: Index | None) -> Verdict:
        """Put a condition to one index. The rows that it does not cover stay in doubt."""
        if not (covered := inside(among, self._bucket, index.covered)):
            return Verdict(_NONE, among)
        first, last = covered.min() >> CHUNK_BITS, covered.max() >> CHUNK_BITS
        cost = min(len(covered), (last - first + 1) * (1 if lane and lane.covered else 128))
        probe = Probe(self._version, self._context, self._bucket, covered, cost)
        if (verdict := KINDS[index.kind].lookup(index, leaf, probe)) is None:
            return Verdict(_NONE, among)
        self._context.served(leaf, index.kind)
        return Verdict(verdict.sure, _either(verdict.maybe, _less(among, covered)))

    def _by_id(self, leaf: OnePath, among: BitMap) -> BitMap:
        if isinstance(leaf, IsNull):
            return among if leaf.negated else _NONE
        assert isinstance(leaf, Among)
        name, edges = ("id ranges", id(leaf)), leaf.values.edges
        if name not in self._context.memo:
            pairs = zip(edges[::2], (*edges[1::2], ranges.END), strict=False)
            self._context.memo[name] = tuple(pairs)
        return among & in_bucket(self._context.memo[name], self._bucket)

    def _decide(self, leaf: Filter, doubt: BitMap) -> BitMap:
        found = _NONE
        if self._has_lane(leaf) and count_blocks(doubt) > FEW_BLOCKS:
            assert not isinstance(leaf, And | Or | CompareColumns)
            self._context.check()
            found, doubt = self._ask(
                self._manifest.indexes_on(leaf.path)["lane"], leaf, doubt, None
            )
        return _either(found, self._on_rows(leaf, doubt)) if doubt else found

    def _on_rows(self, node: Filter, doubt: BitMap) -> BitMap:
        ids, blocks = ids_in(self._bucket, doubt), count_blocks(doubt)
        self._context.blocks_checked += blocks
        remote, is_small = self._version.handle.remote, blocks <= _BLOCKS_PER_TASK
        step = max(1, len(ids) * _BLOCKS_PER_TASK // blocks) if remote else len(ids)
        shares = [ids[at : at + step] for at in range(0, len(ids), step)]
        check = partial(passing, self._version, self._context, node, keep=is_small)
        passed = np.concatenate(list(on_threads_if_remote(check, shares, remote)))
        return bitmap_of((passed & (BUCKET_SIZE - 1)).astype(np.uint32))


def passing(version: TableVersion, context: Context, node: Filter, ids: Ints, keep: bool) -> Ints:
    """Return those of some rising ids whose stored rows meet a filter."""
    paths, found = list(paths_of(node)), []
    for batch in from_rows(version, ids, paths, keep):
        context.check()
        values = dict(zip(paths, batch.arrays, strict=True))
        found.append(batch.ids[matches(node, values.__getitem__, len(batch.ids))])
    context.rows_checked += len(ids)
    if context.used is not None:
        for leaf in leaves_of(node):
            context.served(leaf, "rows")
    return np.concatenate(found) if found else ids
