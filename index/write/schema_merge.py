"""Merging what a load did to its draft into the newest manifest. Nothing here does any I/O."""

import pyarrow as pa
from msgspec.structs import replace

from index.format.manifest import Field, Manifest, Tally, Target
from index.format.type_codes import code_of, type_of
from index.values import LOOSE, common_type, show_type
from index.values.shapes import is_respelled_by_json, joined_shape, shape_of_type
from index.write.builder import Shapes
from index.write.commit import BeginAgainError
from index.write.schema import retyped, target_of, with_fields, with_target

Types = set[tuple[bytes, bytes]]
"""The id of each field that some rows have values of, with the code of their type."""


def with_draft(
    met: Manifest, tally: Tally, base: Manifest, draft: Manifest, types: Types
) -> Manifest:
    """Return `met` with the columns and types that a load's `draft` has gained since `base`."""
    if met is base and draft is base:
        return met
    used = {field_id for field_id, _ in types}
    if met.gone != base.gone and any(_has_lost_keys(met, base, own) for own in used):
        raise BeginAgainError("keys that only erased rows had have left the schema")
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
                raise BeginAgainError(f"column {field.name!r} is no longer nullable")
            merged[field.id] = replace(merged.get(field.id, field), nullable=True)
    manifest = with_fields(met, [own for own in merged.values() if own != met.by_id.get(own.id)])
    if (pending := tuple(each for each in met.pending if each in draft.pending)) != met.pending:
        manifest = replace(manifest, key=met.key or draft.key, pending=pending)
    if (
        met.time is None
        and draft.time != base.time
        and draft.time
        and draft.time[0] in manifest.by_id
    ):
        manifest = replace(manifest, time=draft.time)
    return manifest


def with_shapes(manifest: Manifest, types: Types, shapes: Shapes) -> Manifest:
    """Return the manifest once the shapes of its `LOOSE` columns also fit some new rows."""
    changed: dict[bytes, Field] = {}
    for field_id, code in types:
        field, kind = changed.get(field_id) or manifest.by_id[field_id], type_of(code)
        if field.type == LOOSE:
            own = shapes[field_id] if kind == LOOSE else shape_of_type(kind)
            if (shape := joined_shape(field.shape, own)) != field.shape:
                changed[field_id] = field = replace(field, shape_code=code_of(shape))
            if not field.respelled and is_respelled_by_json(kind):
                changed[field_id] = replace(field, respelled=True)
    return with_fields(manifest, changed.values())


def _has_lost_keys(met: Manifest, base: Manifest, field_id: bytes) -> bool:
    before, now = base.by_id.get(field_id), met.by_id.get(field_id)
    return before is not None and (now is None or now.code != before.code)


def _merged(met: Manifest, tally: Tally, ours: Field, base: Field | None) -> Field:
    theirs, named = met.by_id.get(ours.id), met.by_name.get(ours.name)
    if (theirs is None or base is None) and named is not None and named.id != ours.id:
        raise BeginAgainError(f"column {ours.name!r} was added twice during this load")
    if theirs is None:
        return replace(ours, nullable=ours.nullable or bool(tally.landed))
    if theirs.dropped:
        return theirs
    kind: pa.DataType | None = theirs.type
    if theirs.code != ours.code:
        kind = common_type(theirs.type, ours.type)
    if kind is None or theirs.casts != ours.casts or (kind == LOOSE and ours.id == met.key):
        raise BeginAgainError(
            f"column {theirs.name!r} is {show_type(theirs.type)}, and a part of this load has it "
            f"as {show_type(ours.type)}"
        )
    field = replace(retyped(theirs, kind), nullable=theirs.nullable or ours.nullable)
    for target in ours.targets:
        before = Target() if base is None else target_of(base, target.steps)
        own = target_of(field, target.steps)
        if not before.index and target.index and own.index != "values":
            own = replace(own, index=target.index)
        field = with_target(field, replace(own, search=own.search or target.search > before.search))
    return field
