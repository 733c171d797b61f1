"""Finding the values whose share of the matches most exceeds their share of the baseline.

A value's *excess* is at most its share of the matches. So each path gets a bound on how many
matches have any one of its values, first from what the slabs say of their lanes and then from
counting. The paths with the highest bounds go first, and the work ends when no bound that is left
could beat the values that are held.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from index.columns.directory import Folded, Name, folded
from index.filters import TRUE, paths_of, quote_name
from index.format.ids import NO_ROWS, inside, without
from index.query.compare.counts import Counts, added
from index.query.compare.sides import Sides, by_path, path_of
from index.query.matcher import Matcher
from index.values.buffers import from_numpy, text_array
from index.values.spelling import printed
from persist.bulk import Ints, indices, order_of, take

_R = TypeVar("_R")

_SLABS_AT_ONCE = 256
_LOCAL_PATHS, _REMOTE_PATHS = 16, 128  # In one round. Each round takes round trips.
_ROUND_SPREAD = 8  # A round leaves the paths whose bounds are so many times below the highest.
_BOUND = attrgetter("bound")


class Finding(NamedTuple):
    """These sort with the best first."""

    lack: int  # The negated excess, times the sizes of both sides.
    path: str
    value: str
    rows: int
    baseline_rows: int
    folded: Folded


@dataclass(slots=True)
class _Lead:
    """A path that may yet give a finding."""

    name: Name
    bound: int
    hashes: Counts | None = None  # These two are of the matches, once they have been counted.
    counts: Counts | None = None


def compare(matcher: Matcher, baseline: Matcher | None, limit: int) -> pa.Table:
    """With no `baseline`, compare the matches with every other row."""
    ranking = _Ranking(matcher, baseline, limit)
    best = ranking.run()
    rows = np.array([each.rows for each in best], np.int64)
    baseline_rows = np.array([each.baseline_rows for each in best], np.int64)
    columns = {
        "path": text_array([each.path for each in best], pa.string()),
        "value": text_array([each.value for each in best], pa.string()),
        "count": indices(rows),
        "share": from_numpy(rows / max(ranking.matches, 1), pa.float64()),
        "baseline_share": from_numpy(baseline_rows / ranking.baseline, pa.float64()),
    }
    return pa.table(columns)


class _Ranking:
    def __init__(self, matcher: Matcher, baseline: Matcher | None, limit: int) -> None:
        self._matcher, self._version, self._limit = matcher, matcher.version, limit
        self._ours = dict(matcher.matches())
        others = baseline or Matcher(matcher.version, TRUE, matcher.context)
        self._theirs = dict(others.matches()) if self._ours else {}
        if baseline is None:
            self._theirs = without(self._theirs, self._ours)
        self.matches = sum(map(len, self._ours.values()))
        self.baseline = sum(map(len, self._theirs.values())) or 1  # Every share of no rows is 0.
        self._best: list[Finding] = []
        self._uses: dict[str, int] = {}  # How many matches have each spelling of a path.
        self._held: list[list[Sides]] = []

    def run(self) -> list[Finding]:
        size = _REMOTE_PATHS if self._version.handle.remote else _LOCAL_PATHS
        leads = self._listed() if self.matches else []
        while (leads := sorted(leads, key=_BOUND, reverse=True)) and leads[0].bound >= self._least:
            least = max(self._least, leads[0].bound // _ROUND_SPREAD)
            taken = [lead for lead in leads[:size] if lead.bound >= least]
            self._finish([lead for lead in taken if lead.counts is not None])
            if uncounted := [lead for lead in taken if lead.counts is None]:
                self._count(uncounted)
        return self._best

    @property
    def _least(self) -> int:
        """The fewest matches that a value must be in, to be among the best."""
        is_full = len(self._best) == self._limit
        return -(self._best[-1].lack // self.baseline) if is_full else 1

    def _listed(self) -> list[_Lead]:
        fields = self._version.manifest.by_name
        named = (path for path in paths_of(self._matcher.plan.where) if path.column in fields)
        left_out = {folded(fields[path.column].id, path.steps) for path in named}
        bounds: dict[Name, int] = {}
        for listing in chain.from_iterable(self._in_each(Sides.listing)):
            for name, bound in listing.items():
                bounds[name] = bounds.get(name, 0) + bound
        sums, known = by_path(bounds), {field.id for field in fields.values()}
        names = (name for name in bounds if name.folded[0] in known and name.folded not in left_out)
        return [_Lead(name, min(sums[name.folded], self.matches)) for name in names]

    def _count(self, leads: list[_Lead]) -> None:
        """Count what the matches have at some paths: the values, or first their hashes."""
        names, least = [lead.name for lead in leads], self._least
        bounds = np.sum(list(self._in_each(lambda sides: sides.holders(names))), axis=0)
        by_hash, by_value = list[_Lead](), list[_Lead]()
        for lead, (spelled_so, reached, hashed) in zip(leads, bounds.T.tolist(), strict=True):
            # A spelling that no match has is no finding, even if it reaches the values of one.
            lead.bound = reached if spelled_so else 0
            self._uses[self._path(lead.name)] = spelled_so
            if lead.bound >= least:
                (by_hash if hashed and lead.hashes is None else by_value).append(lead)
        names = [lead.name for lead in by_hash]
        for lead, counts in self._added(by_hash, lambda sides: sides.hashes_in_matches(names)):
            lead.hashes, lead.bound = counts, counts.most
        wanted = {
            each.name: each.hashes and each.hashes.at_least(least).values for each in by_value
        }
        for lead, counts in self._added(by_value, lambda sides: sides.in_matches(wanted)):
            lead.counts, lead.bound = counts, counts.most

    def _added(
        self, leads: list[_Lead], count: Callable[[Sides], list[Counts]]
    ) -> Iterator[tuple[_Lead, Counts]]:
        """Add up each lead's counts over the slabs, and keep those that are high enough."""
        by_lead = zip(*self._in_each(count), strict=True) if leads else ()
        for lead, pieces in zip(leads, by_lead, strict=True):
            may_reach = sum(each.most for each in pieces) >= self._least
            yield lead, added(pieces if may_reach else []).at_least(self._least)

    def _finish(self, leads: list[_Lead]) -> None:
        """Count in the baseline the values that could be among the best, and keep the best."""
        ours = {lead.name: lead.counts.at_least(self._least) for lead in leads if lead.counts}
        wanted = {name: counts.values for name, counts in ours.items()}
        theirs = [np.zeros(len(values), np.int64) for values in wanted.values()]
        for found in self._in_each(lambda sides: sides.in_baseline(wanted)) if leads else ():
            for total, counts in zip(theirs, found, strict=True):
                total += counts
        for lead, baseline_rows in zip(leads, theirs, strict=True):
            self._keep(lead.name, ours[lead.name], baseline_rows)
            lead.bound = 0

    def _keep(self, name: Name, ours: Counts, theirs: Ints) -> None:
        kind = np.int64 if self.matches * self.baseline < 2**63 else object
        lacks = theirs.astype(kind) * self.matches - ours.counts.astype(kind) * self.baseline
        worst = self._best[-1].lack if len(self._best) == self._limit else -1
        if not len(kept := np.flatnonzero(lacks <= worst)):
            return
        texts = printed(take(ours.values, kept))
        order = order_of(texts.view(pa.large_binary()), presorted=False)
        order = order[np.argsort(lacks[kept][order], kind="stable")][: self._limit]
        path = self._path(name)
        for text, at in zip(take(texts, order).to_pylist(), kept[order], strict=True):
            counts = int(ours.counts[at]), int(theirs[at])
            self._best.append(Finding(int(lacks[at]), path, text, *counts, name.folded))
        # Two spellings of a path that reach the same rows are one finding, under the commoner.
        found = sorted(self._best, key=lambda each: (-self._uses[each.path], each), reverse=True)
        self._best = sorted({each._replace(path=""): each for each in found}.values())[
            : self._limit
        ]

    def _path(self, name: Name) -> str:
        manifest = self._version.manifest
        return quote_name(path_of(manifest.by_id[name.folded[0]], name), manifest.by_name)

    def _in_each(self, work: Callable[[Sides], _R]) -> Iterator[_R]:
        """Yield some work's result for each slab that has rows of either side."""
        for window in self._held or self._windows():
            self._matcher.context.check()
            yield from self._version.in_waves(work, window)

    def _windows(self) -> Iterator[list[Sides]]:
        matcher, slabs = self._matcher, self._version.slabs_in()
        for at in range(0, len(slabs), _SLABS_AT_ONCE):
            window = []
            for slab in slabs[at : at + _SLABS_AT_ONCE]:
                rows = (side.get(slab.bucket, NO_ROWS) for side in (self._ours, self._theirs))
                ours, theirs = (inside(each, slab.bucket, slab.spans) for each in rows)
                if ours or theirs:
                    window.append(Sides(matcher.index_of(slab), matcher.context, ours, theirs))
            if len(slabs) <= _SLABS_AT_ONCE:  # More would take too much memory to keep.
                self._held = [window]
            yield window
