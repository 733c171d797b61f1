"""Merging what a change has staged into the newest manifest. Nothing here does any I/O."""

from msgspec.structs import replace

from index.errors import InputError
from index.format import ranges
from index.format.ids import CHUNK_BITS
from index.format.manifest import Field, Index, Manifest, Tally, Target
from index.format.ranges import Ranges
from index.format.targets import with_wanted_indexes
from index.format.type_codes import code_of, type_of
from index.values import changes_form, common_type, show_type
from index.write.builder import Staged, extended
from index.write.schema import target_of, with_fields, with_spread, with_target


class ColumnsChangedError(InputError):
    """A column has changed since a load stored its values, so they must be stored again."""


def with_draft(
    met: Manifest, tally: Tally, base: Manifest, draft: Manifest, types: set[tuple[bytes, bytes]]
) -> Manifest:
    """Return `met` with the columns and types that a load's `draft` has gained since `base`.

    `types` has the id of each field that the load has values of, with their type.
    """
    if met is base and draft is base:
        return met
    used = {field_id for field_id, _ in types}
    merged = {
        field.id: _merged(met, tally, field, base.by_id.get(field.id))
        for field in draft.fields
        if field.id in used or field != base.by_id.get(field.id)
    }
    # A restore may have brought back a column that must have values, which the load did not know.
    for field in met.required if used else ():
        ours = draft.by_id.get(field.id)
        if ours is None or ours.nullable:
            if met.strict:
                raise ColumnsChangedError(f"column {field.name!r} is no longer nullable")
            merged[field.id] = replace(merged.get(field.id, field), nullable=True)
    manifest = with_fields(met, [own for own in merged.values() if own != met.by_id.get(own.id)])
    if (pending := tuple(each for each in met.pending if each in draft.pending)) != met.pending:
        manifest = replace(manifest, key=met.key or draft.key, pending=pending)
    if any_changed_form(met, manifest):
        manifest = replace(manifest, outdated=tally.settled)
    return manifest if manifest is met else with_wanted_indexes(manifest, tally, met)


def any_changed_form(before: Manifest, after: Manifest) -> bool:
    """Say whether loads have changed a column so much that `compact` should rewrite its rows."""
    if before.fields is after.fields:
        return False
    pairs = ((before.by_id.get(new.id, new), new) for new in after.by_name.values())
    return any(old.code != new.code and changes_form(old.type, new.type) for old, new in pairs)


def _merged(met: Manifest, tally: Tally, ours: Field, base: Field | None) -> Field:
    theirs, named = met.by_id.get(ours.id), met.by_name.get(ours.name)
    if (theirs is None or base is None) and named is not None and named.id != ours.id:
        raise ColumnsChangedError(f"column {ours.name!r} was added twice during this load")
    if theirs is None:
        return replace(ours, dense=not tally.settled, nullable=ours.nullable or bool(tally.landed))
    if theirs.dropped:
        return theirs
    kind = theirs.type if theirs.code == ours.code else common_type(theirs.type, ours.type)
    if kind is None or theirs.casts != ours.casts:
        raise ColumnsChangedError(
            f"column {theirs.name!r} is {show_type(theirs.type)}, and a part of this load has it "
            f"as {show_type(ours.type)}"
        )
    code = theirs.code if kind == theirs.type else code_of(kind)
    field = replace(theirs, code=code, nullable=theirs.nullable or ours.nullable)
    for target in ours.targets:
        before = Target() if base is None else target_of(base, target.steps)
        field = _with_merged_target(field, target, before, ranges.size(tally.landed))
    return field


def _with_merged_target(field: Field, ours: Target, before: Target, table_rows: int) -> Field:
    """Add what a load has changed for one column or path: a requested index, or its spread."""
    own = target_of(field, ours.steps)
    if not before.index and ours.index and own.index != "values":
        own = replace(own, index=ours.index)
    if not before.search and ours.search:
        own = replace(own, search=True)
    field = with_target(field, own)
    return field if own.spread else with_spread(field, own, ours.spread, table_rows)


def with_rows(manifest: Manifest, staged: Staged) -> Manifest:
    """Return the manifest once staged rows are settled, with the indexes built of them."""
    if not staged.ids:
        return manifest
    indexes = []
    for index in manifest.live_indexes:
        if index.kind != "lane":
            built = staged.indexes.get(index.id)
            missed = ranges.minus(
                staged.valued.get(index.field, ()), built.covered if built else ()
            )
            covered = ranges.minus(ranges.union(index.covered, staged.ids), missed)
        else:  # A lane has nothing to hold for rows that lack its column.
            lacking = ranges.minus(staged.laned, staged.valued.get(index.field, ()))
            covered = ranges.union(index.covered, lacking)
        indexes.append(index if covered == index.covered else replace(index, covered=covered))
    complete = staged.complete or set()
    sparse = [replace(f, dense=False) for f in manifest.fields if f.dense and f.id not in complete]
    manifest = with_indexes(with_fields(manifest, sparse), indexes)
    # `compact` must rewrite these rows if a column was dropped or changed after they were encoded.
    stored = ((manifest.by_id[field_id], code) for field_id, code in staged.types)
    if any(manifest.by_id[field_id].dropped for field_id in staged.valued) or any(
        code != field.code and changes_form(type_of(code), field.type) for field, code in stored
    ):
        manifest = replace(manifest, outdated=ranges.union(manifest.outdated, staged.ids))
    return with_entries(manifest, staged)


def with_entries(manifest: Manifest, staged: Staged) -> Manifest:
    """Return the manifest once staged entries are in its indexes."""
    known, indexes = {index.id: index for index in manifest.indexes}, []
    for built in staged.indexes.values():
        # Entries of an index that is no longer wanted are listed too, so that they get removed.
        index = known.get(built.id) or replace(built, dropped=True, covered=(), variants=())
        if index.kind == "lane" and built.variants:
            index = replace(index, covered=ranges.minus(index.covered, whole_chunks(built.covered)))
        if built.variants or not index.dropped:
            indexes.append(extended(index, built))
    manifest = with_indexes(manifest, indexes)
    if not staged.laned:
        return manifest
    laned = ranges.union(ranges.minus(manifest.laned, whole_chunks(staged.laned)), staged.laned)
    return replace(manifest, laned=laned)


def with_unused_ids(manifest: Manifest, ids: Ranges) -> Manifest:
    """Return the manifest once some ids are settled with no rows. Every index covers those."""
    grown = [
        replace(each, covered=ranges.union(each.covered, ids)) for each in manifest.live_indexes
    ]
    return replace(with_indexes(manifest, grown), laned=ranges.union(manifest.laned, ids))


def with_indexes(manifest: Manifest, indexes: list[Index]) -> Manifest:
    """Replace the indexes that have these ids, and add the others."""
    known = {index.id: index for index in manifest.indexes}
    changed = {index.id: index for index in indexes if index is not known.get(index.id)}
    return replace(manifest, indexes=(*(known | changed).values(),)) if changed else manifest


def whole_chunks(ids: Ranges) -> Ranges:
    """Return all the ids of the chunks that some ids touch."""
    return ranges.union(
        [
            (start >> CHUNK_BITS << CHUNK_BITS, -(-stop >> CHUNK_BITS) << CHUNK_BITS)
            for start, stop in ids
        ]
    )
