"""Making rows ready to commit.

A few rows become one fragment, which goes inside the commit. More rows first reserve their ids, and
are then uploaded with their indexes.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Literal

import pyarrow as pa

from index.columns.shapes import shape_of_column
from index.format import ranges
from index.format.ids import from_ranges, ids_of
from index.format.manifest import Manifest
from index.format.origins import NO_COPIES, Copies
from index.format.rows import fresh_fragment
from index.format.version import NOT_CREATED, TableVersion
from index.values import LOOSE
from index.values.buffers import whole
from index.write.builder import Shapes, Staged, store_slabs
from index.write.cutting import Unplaced, cut, placed, trimmed
from index.write.keys import NO_IDS, LoadKeys, duplicate, shown
from index.write.reserving import Reserve, reserve
from index.write.schema import Draft
from persist.bulk import Ints

SMALL_BYTES = 1 << 20  # Rows that take more memory are not tried as fresh ones.

OnConflict = Literal["error", "ignore", "replace"]


@dataclass(slots=True)
class NewRows:
    """Rows that are ready to be committed, and the manifests before and after they were read."""

    base: Manifest
    draft: Manifest
    types: set[tuple[bytes, bytes]] = field(default_factory=set)  # Each field and type stored.
    shapes: Shapes = field(default_factory=dict)
    staged: Staged = field(default_factory=Staged)
    # A few rows are one fragment. They get their ids in the commit itself, and until then each is
    # known by its place in the fragment.
    fresh: bytes | None = None
    fresh_count: int = 0
    keys: LoadKeys | None = None
    withdrawn: Ints = field(default_factory=NO_IDS.copy)  # Staged rows that are no longer wanted.
    # Those that are changed copies of stored rows, by place: first the staged rows, then the fresh.
    copies: Copies = NO_COPIES

    @property
    def count(self) -> int:
        return self.fresh_count + ranges.size(self.staged.ids)

    def staged_copies(self) -> Copies:
        """Return the copies among the staged rows, by id."""
        places, origins = self.copies
        if not (count := places.searchsorted(ranges.size(self.staged.ids))):
            return NO_COPIES
        return Copies(ids_of(from_ranges(self.staged.ids))[places[:count]], origins[:count])

    def fresh_copies(self, first_id: int) -> Copies:
        """Return the copies among the fresh rows, by id."""
        (places, origins), staged = self.copies, ranges.size(self.staged.ids)
        count = places.searchsorted(staged)
        return Copies(places[count:] - staged + first_id, origins[count:])


def stage_rows(
    version: TableVersion,
    draft: Draft,
    batches: Iterable[pa.RecordBatch],
    on_conflict: OnConflict,
    reserve: Reserve = reserve,
) -> NewRows:
    """Fit a load's rows to the table and stage them, in whichever way suits their number."""
    rest = cut(batches, draft, version.tally.next_id, version.limits)
    leading = list(islice(rest, 1))
    if leading and version.streams.id != NOT_CREATED and _is_small(version, leading[0].rows):
        leading += islice(rest, 1)
        if len(leading) == 1 and (fresh := as_fresh(version, draft, leading[0])):
            fresh.keys = _fresh_keys(draft.manifest, leading[0], on_conflict)
            return fresh
    # The slabs are popped so that the list does not keep them in memory once they are stored.
    staged = as_parts(version, chain((leading.pop(0) for _ in range(len(leading))), rest), reserve)
    return staged_rows(version, draft.manifest, staged, on_conflict)


def as_fresh(version: TableVersion, draft: Draft, unplaced: Unplaced) -> NewRows | None:
    """Return rows as a fresh fragment, unless they are too large for that. This does no I/O."""
    _, fields, table = unplaced
    if not _is_small(version, table):
        return None
    fields, table = trimmed(fields, table)
    fragment = fresh_fragment(fields, table)
    if len(fragment) > version.limits.fresh_bytes:
        return None
    pairs = zip(fields, table.columns, strict=True)
    types = {(own.id, own.code) for own, column in pairs if column.null_count < len(column)}
    loose = (pair for pair in zip(fields, table.columns, strict=True) if pair[0].type == LOOSE)
    shapes = {own.id: shape_of_column(whole(column)) for own, column in loose}
    return NewRows(
        version.manifest, draft.manifest, types, shapes, fresh=fragment, fresh_count=len(table)
    )


def as_parts(
    version: TableVersion, pieces: Iterable[Unplaced], reserve: Reserve = reserve
) -> Staged:
    """Give rows their ids, and upload them with their indexes."""
    reserving = None if version.streams.id == NOT_CREATED else partial(reserve, version)
    slabs = placed(pieces, reserve=reserving)
    return store_slabs(version.handle.stage(inline=False), version.limits, slabs)


def staged_rows(
    version: TableVersion, draft: Manifest, staged: Staged, on_conflict: OnConflict
) -> NewRows:
    """Return a load's staged rows, with the keys that their index lists."""
    rows = NewRows(version.manifest, draft, staged.types, staged.shapes, staged)
    if draft.key is not None and staged.slabs:
        own = version.with_only(staged.slabs, staged.parts).under(draft)
        rows.keys = LoadKeys.of_slabs(own, keep_last=on_conflict == "replace")
    return rows


def check_repeats(rows: NewRows, on_conflict: OnConflict) -> None:
    if on_conflict == "error" and rows.keys is not None and rows.keys.repeated is not None:
        raise duplicate(
            f"the data has the key {rows.draft.key_name} = {shown(rows.keys.repeated)} twice. "
            "An upsert would keep the last",
            rows.keys.repeated,
        )


def _is_small(version: TableVersion, rows: pa.Table) -> bool:
    return len(rows) <= version.limits.fresh_rows and rows.nbytes <= SMALL_BYTES


def _fresh_keys(draft: Manifest, unplaced: Unplaced, on_conflict: OnConflict) -> LoadKeys | None:
    for own, column in zip(unplaced.fields, unplaced.rows.columns, strict=True):
        if own.id == draft.key:
            return LoadKeys.of_column(whole(column), on_conflict == "replace")
    return None
