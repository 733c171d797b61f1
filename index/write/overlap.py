"""Finding the stored rows that a change meets: those that match its filter, or have its keys.

After a lost race, only the rows that have landed since the last look are read.
"""

from typing import NamedTuple

import numpy as np

from index.format import ranges
from index.format.ids import Buckets, add_ids, add_to, common, ids_of, spans_of
from index.format.manifest import Tally
from index.format.version import TableVersion
from index.query.matcher import MatcherFor
from index.write.commit import MOST_ROWS_IN_COMMIT
from index.write.keys import Clashes, LoadKeys
from persist.bulk import StaleError


class Overlap(NamedTuple):
    """The live rows that match a change's filter, and the others that have one of its keys."""

    matched: Buckets
    clashes: Clashes


class OverlapFinder:
    def __init__(self, matcher_for: MatcherFor | None, keys: LoadKeys | None) -> None:
        self._matcher_for, self._keys = matcher_for, keys
        self._last: tuple[Tally, Overlap] | None = None

    def find(self, version: TableVersion, committing: bool) -> Overlap:
        """Return the overlap. While `committing`, a long search raises `StaleError`."""
        if self._matcher_for is None and self._keys is None:
            return Overlap({}, Clashes())
        found = _live(version, self._candidates(version, committing))
        if not committing:  # The version that a commit meets may never land.
            self._last = version.tally, found
        return found

    def _candidates(self, version: TableVersion, committing: bool) -> Overlap:
        """Return an overlap that may still include rows which are no longer live."""
        matcher_for, keys = self._matcher_for, self._keys
        new, known = version.tally.landed, Overlap({}, Clashes())
        # A restore, or a change of columns, can make the filter match other rows.
        resumes = self._last is not None and self._last[0].alters == version.tally.alters
        if self._last is not None and resumes:
            new, known = ranges.minus(new, self._last[0].landed), self._last[1]
        if resumes and ranges.size(new) <= MOST_ROWS_IN_COMMIT:
            matched = matcher_for(version).among(new) if matcher_for and new else {}
            clashes = keys.among(version, new) if keys else Clashes()
        elif committing:
            raise StaleError
        else:
            members = range(new[0][0], new[-1][1]) if new else range(0)
            matched = dict(matcher_for(version).matches(members)) if matcher_for else {}
            clashes = keys.in_table(version, new) if keys else Clashes()
        return Overlap(_joined(known.matched, matched), Clashes.of([known.clashes, clashes]))


def _live(version: TableVersion, found: Overlap) -> Overlap:
    matched, clashes = found
    if not matched and not len(clashes.theirs):
        return found
    theirs = add_ids({}, clashes.theirs)
    live = version.live(spans_of(_joined(matched, theirs)))
    matched = common(matched, live)
    # A row that the filter deletes frees its key.
    holders = np.setdiff1d(ids_of(common(theirs, live)), ids_of(common(theirs, matched)), True)
    kept = np.isin(clashes.theirs, holders)
    return Overlap(matched, Clashes(clashes.theirs[kept], clashes.ours[kept]))


def _joined(one: Buckets, other: Buckets) -> Buckets:
    both = dict(one)
    for bucket, bitmap in other.items():
        add_to(both, bucket, bitmap)
    return both
