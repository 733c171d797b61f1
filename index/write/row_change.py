"""The commit that adds rows, deletes rows, or both: every load, delete and update ends in it.

Its checks, such as that keys are unique, must hold for the exact version that it commits on. If
other commits come first, it checks just their rows, inside the commit. Starting over each time
would let a busy writer keep a large change from ever landing.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from index.errors import InputError
from index.format import ranges
from index.format.history import Record
from index.format.ids import Buckets, add_ids, count_of, ids_of, spans_of, without
from index.format.manifest import Manifest, Tally
from index.format.marks import mark_parts
from index.format.origins import origin_parts
from index.format.ranges import Ranges
from index.format.rows import fragment_key
from index.format.streams import Role, parts_of_pairs
from index.format.version import NOT_CREATED, TableVersion
from index.query.matcher import MatcherFor
from index.write.commit import MOST_ROWS_IN_COMMIT, Apply, Edit
from index.write.keys import NO_IDS, Clashes, duplicate, shown
from index.write.overlap import OverlapFinder
from index.write.receipts import receipt_version
from index.write.schema_merge import with_draft, with_shapes
from index.write.staging import NewRows, OnConflict
from index.write.type_checks import TypeChecks
from persist import ExpiredError
from persist.bulk import Ints, Part, StaleError

if TYPE_CHECKING:
    from index.write.feeds.loaded import Loaded


class _Checked(NamedTuple):
    """What a change means for one version."""

    rows: NewRows
    manifest: Manifest  # The version's, with the columns and types that the rows need.
    doomed: Buckets  # The stored rows that it deletes.
    # Its own rows that are committed already marked as deleted, such as repeats of a key. Staged
    # rows are given by id, and fresh ones by their position in the fragment.
    unwanted_staged: Ints
    unwanted_fresh: Ints

    def to_mark(self) -> Buckets:
        return add_ids(dict(self.doomed), self.unwanted_staged)

    def staged_ids(self, places: Ints) -> Ints:
        """Return the ids of the rows at some places in the load, with -1 for an unwanted one."""
        starts, stops = np.array(self.rows.staged.ids, np.int64).reshape(-1, 2).T
        ends = np.cumsum(stops - starts)
        ids = places + (stops - ends)[ends.searchsorted(places, "right")]
        return np.where(np.isin(ids, self.unwanted_staged), -1, ids)

    def fresh_ids(self, first: int, places: Ints) -> Ints:
        return np.where(np.isin(places, self.unwanted_fresh), -1, places + first)


@dataclass(slots=True)
class RowChange:
    action: str
    rows: NewRows
    on_conflict: OnConflict = "error"
    deletes: MatcherFor | None = None
    receipt: bytes | None = None
    loaded: "Loaded | None" = None
    options: dict[str, object] | None = None  # For the table to remember.
    detail: str = ""
    # Raises `BeginAgainError` if the change is not valid for a version.
    guard: Callable[[TableVersion], None] | None = None
    # For rows that depend on what `deletes` matches. It is given a version, the matches, and
    # whether a commit is waiting, and returns the rows to add in place of `rows`.
    rows_for: Callable[[TableVersion, Buckets, bool], NewRows] | None = None

    replay: int | None = None  # The version of an earlier load with the same idempotency key.
    _overlaps: OverlapFinder = field(init=False)
    _types: TypeChecks = field(default_factory=TypeChecks)

    def __post_init__(self) -> None:
        self._overlaps = OverlapFinder(self.deletes, self.rows.keys)

    def prepare(self, version: TableVersion) -> Apply | None:
        oldest = self.rows.staged.oldest_upload()
        if oldest is not None and oldest < version.meta.floor:
            raise _overtaken_by_gc(version)
        if (checked := self._check(version, False)) is None:
            return None
        stage, prepared = version.handle.stage(version.meta.seqno), checked.to_mark()
        marked = mark_parts(stage, prepared)
        files = self.loaded.parts(stage) if self.loaded else {}
        files["origins"] = origin_parts(stage, checked.rows.staged_copies())
        if self.loaded and self.rows.staged.slabs:
            files["files"] += self.loaded.parts_with_rows(stage, checked.staged_ids)

        def apply_to(met: TableVersion) -> Edit | None:
            if met.tally is version.tally:
                return self._edit(met, checked, {**files, "postings": marked})
            if (now := self._check(met, True)) is None:
                return None
            corrections = _corrections(met, prepared, now.to_mark())
            return self._edit(met, now, {**files, "postings": marked + corrections})

        return apply_to

    def _check(self, version: TableVersion, committing: bool) -> _Checked | None:
        """Work out what the change does to a version. None means that it has landed before."""
        self.replay = receipt_version(version, self.receipt) if self.receipt else None
        if self.replay is not None:
            return None
        if self.loaded:
            self.loaded.check_untaken(version)
        if self.guard:
            self.guard(version)
        # This comes first, since keys of a type that the column cannot take cannot be compared.
        rows, manifest = self.rows, _manifest_for(version, self.rows)
        matched, clashes = self._overlaps.find(version, committing)
        if self.loaded and self.loaded.grown:
            others = ~np.isin(clashes.theirs, ids_of(matched := self.loaded.grown))
            clashes = Clashes(clashes.theirs[others], clashes.ours[others])
        if self.rows_for:
            rows = self.rows_for(version, matched, committing)
            manifest = _manifest_for(version, rows)
        if self.on_conflict == "error" and len(clashes.theirs) and rows.count:
            raise _taken_key(version, clashes.theirs.min(keepdims=True), self.action)
        self._types.check_drift(version, manifest, committing)
        self._types.check_new_rows(version, manifest, rows, committing)
        if self.on_conflict == "replace":
            matched = add_ids(dict(matched), clashes.theirs)
        losers = rows.keys.superseded if rows.keys else NO_IDS
        if self.on_conflict == "ignore":
            losers = np.union1d(losers, clashes.ours)
        if rows.fresh is not None:
            return _Checked(rows, manifest, matched, rows.withdrawn, losers)
        return _Checked(rows, manifest, matched, np.r_[rows.withdrawn, losers], NO_IDS)

    def _edit(
        self, met: TableVersion, checked: _Checked, parts: dict[Role, list[Part]]
    ) -> Edit | None:
        rows, manifest, tally = checked.rows, checked.manifest, met.tally
        unwanted = len(checked.unwanted_staged) + len(checked.unwanted_fresh)
        added, deleted = rows.count - unwanted, count_of(checked.doomed)
        recorded = self.receipt or (self.loaded and self.loaded.must_be_recorded)
        creates = met.streams.id == NOT_CREATED
        if not (added or deleted or recorded or creates) and manifest == met.manifest:
            return None
        if self.options is not None and self.options != rows.base.options:
            manifest = replace(manifest, options=self.options)
        if rows.staged.slabs:
            tally = _with_landed(met, rows.staged.ids)
        if rows.fresh is not None:
            first, inline = tally.next_id, met.handle.inline
            parts["fresh"] = parts_of_pairs(inline, {fragment_key(first): rows.fresh})
            parts["origins"] = [*parts["origins"], *origin_parts(inline, rows.fresh_copies(first))]
            if self.loaded:
                own = self.loaded.parts_with_rows(inline, partial(checked.fresh_ids, first))
                parts["files"] = [*parts["files"], *own]
            losers = add_ids({}, checked.unwanted_fresh + first)
            parts["postings"] = [*parts["postings"], *mark_parts(inline, losers)]
            fresh = ranges.union(tally.fresh, ranges.of(first, first + rows.fresh_count))
            tally = replace(tally, next_id=first + rows.fresh_count, fresh=fresh)
        tally = replace(tally, deleted=tally.deleted + deleted + unwanted)
        if rows.base.fields != met.manifest.fields != manifest.fields:
            # Its types may bring back keys that a restore has taken away. `compact` will look.
            tally = replace(tally, has_erased=True)
        files = self.loaded.key if self.loaded else b""
        record = Record(self.action, added, deleted, files, self.detail)
        return Edit(
            manifest, tally, parts, record, self.receipt, rows.staged, loaded=rows.staged.ids
        )


def _manifest_for(version: TableVersion, rows: NewRows) -> Manifest:
    manifest = with_draft(version.manifest, version.tally, rows.base, rows.draft, rows.types)
    return with_shapes(manifest, rows.types, rows.shapes)


def _corrections(met: TableVersion, prepared: Buckets, needed: Buckets) -> list[Part]:
    """Return the parts that turn the `prepared` marks of deletion into those now `needed`."""
    missing, surplus = without(needed, prepared), without(prepared, needed)
    # A surplus mark is harmless on a row that another writer has deleted too. Other surplus marks
    # must be removed, since their rows have been purged or no longer match.
    if surplus:
        surplus = without(surplus, met.deleted(spans_of(surplus)))
    if count_of(missing) + count_of(surplus) > MOST_ROWS_IN_COMMIT:
        raise StaleError
    return mark_parts(met.handle.inline, missing) + mark_parts(
        met.handle.inline, surplus, remove=True
    )


def _with_landed(met: TableVersion, ids: Ranges) -> Tally:
    """Return the tally once a load has filled the ids that it reserved, or made a new table."""
    tally = met.tally
    if ranges.common(ids, tally.landed):
        raise _overtaken_by_gc(met)  # `compact` has cancelled the reservation of these ids.
    return replace(tally.released(ids), next_id=max(tally.next_id, ids[-1][1]))


def _overtaken_by_gc(version: TableVersion) -> ExpiredError:
    return ExpiredError(
        f"gc raised the floor to {version.meta.floor} during this load. "
        "Nothing was committed: load it again"
    )


def _taken_key(version: TableVersion, row: Ints, action: str) -> InputError:
    key = version.manifest.by_id[version.manifest.key or b""]
    value = next(version.rows.take(row, [key])).arrays[0][0]
    advice = (
        "Upsert (load --upsert) replaces such rows, and on_conflict='ignore' "
        "(--on-conflict ignore) skips them"
    )
    if action == "update":
        advice = "Choose another value, or first delete the row that has it"
    return duplicate(f"the table has the key {key.name} = {shown(value)} already. {advice}", value)
