"""Which indexes a table should have. That follows from its fields alone."""

from collections.abc import Iterator

import pyarrow as pa
from msgspec.structs import replace

from index.filters import Path
from index.filters.coercion import FAMILIES
from index.format import ranges
from index.format.manifest import Field, Index, Kind, Manifest, Tally, Target, new_id
from index.values import element_type, has_ordinals, is_json, is_keyed, is_text
from index.values.domain import find_domain


def is_searchable(kind: pa.DataType) -> bool:
    return is_text(kind) or is_json(kind)


def can_have_lane(kind: pa.DataType) -> bool:
    domain = find_domain(kind)
    return domain is not None and domain.width <= 8


def is_indexed(field: Field, target: Target) -> bool:
    """Say whether a target counts as indexed, by whichever kind of index."""
    path = field.path(target.steps)
    return bool(target.index) and path is not None and is_keyed(element_type(path.type))


def _wanted(field: Field, target: Target) -> Iterator[tuple[Kind, Path]]:
    """Yield each kind of index that a target should have, with the path that it indexes."""
    # In JSON, a filter compares strings as strings, while a result shows any value as text.
    shown, compared = field.path(target.steps, "text"), field.path(target.steps, "string")
    if shown is None or compared is None:
        return
    if target.search and is_searchable(shown.type):
        yield "words", shown
    if target.steps and not target.index:
        return
    if is_indexed(field, target):
        if target.index == "values" or target.spread in ("", "repeated"):
            yield "values", compared
        elif target.spread == "unique":
            yield "hashes", compared
    if has_ordinals(shown.type):
        yield "zones", shown
        if target.spread:
            yield "lane", shown
    elif can_have_lane(shown.type) and target.spread == "repeated":
        yield "lane", shown


def _shape(kind: Kind, path: Path) -> tuple[object, ...]:
    """Return what must stay the same, when a column's type changes, for an index to stay valid."""
    element = element_type(path.type)
    domain = find_domain(element)
    family = None if kind == "words" or domain is None else FAMILIES[domain.kind]
    return kind, path.steps, path.view, element is not path.type, family


def with_wanted_indexes(manifest: Manifest, tally: Tally, before: Manifest) -> Manifest:
    """Add the indexes that the fields now call for, and drop those that they no longer do.

    A new index starts by covering only the rows that are not settled yet. If its field had no
    values in the manifest `before`, there is nothing to index in the older rows, and it covers them
    too.
    """
    gone = {index.id for index in manifest.indexes if index.dropped}
    live = {index.shape: index for index in manifest.live_indexes}
    kept: dict[bytes, Index] = {}
    for field in manifest.by_name.values():
        earlier = before.by_id.get(field.id)
        was_empty = earlier is None or pa.types.is_null(earlier.type)
        for kind, path in (each for target in field.targets for each in _wanted(field, target)):
            shape = new_id((field.id, len(field.casts), *_shape(kind, path)))
            if (index := live.get(shape)) is None:
                covered = tally.settled if was_empty else ()
                # Future ids count as covered in advance. A commit that settles rows without
                # building this index takes their ids out again. Lanes are built later, by upkeep.
                if kind != "lane":
                    covered = ranges.union(covered, ranges.minus(ranges.EVERY_ID, tally.settled))
                own = new_id((shape,), gone)
                index = Index(own, shape, kind, field.id, path.steps, path.view, covered)
            kept[index.id] = index
    if kept.keys() == {index.id for index in manifest.live_indexes}:
        return manifest
    dropped = [
        index if index.dropped else replace(index, dropped=True, covered=())
        for index in manifest.indexes
        if index.id not in kept and (index.variants or index.dropped)
    ]
    return replace(manifest, indexes=(*kept.values(), *dropped))
