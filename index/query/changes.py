"""What entered and left a filter's matches between versions."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import pyarrow as pa
from msgspec.structs import replace
from pyroaring import BitMap64

from index.bitmap.posting import as_bitmap64
from index.errors import InputError, QueryError
from index.format import ranges
from index.format.ids import Buckets, common, extent, ids_of, without
from index.format.manifest import Field, Manifest, gone_hash, new_id
from index.format.version import TableVersion
from index.query.fetch import table_of
from index.query.matcher import Matcher, MatcherFor
from index.query.plan.projection import Projection
from index.query.views import whole_of
from index.values import LOOSE, always_converts
from index.values.shapes import joined_shape
from persist import BlobMeta
from persist.bulk import Entry

_R = TypeVar("_R")


class Diff(NamedTuple):
    """The ids that match now and did not then, and the other way round."""

    entered: BitMap64
    left: BitMap64


class Change(NamedTuple):
    """The rows that one commit brought into a filter's matches."""

    version: int
    ids: BitMap64
    rows: pa.Table


def seen_from(present: TableVersion, meta: BlobMeta, retyped: bool = True) -> TableVersion:
    """Return another version under the present columns, so that one filter suits both.

    A column that it did not have is null. One whose type has been set since is read as the present
    type if `retyped`, which is an `InputError` for a value that does not fit.
    """
    then, gone = present.at(meta), present.manifest.gone
    if then.manifest.fields == present.manifest.fields and then.manifest.gone == gone:
        return then
    columns = present.manifest.by_name.values()
    fields = [_as_then(field, then.manifest, retyped) for field in columns]
    # A column that has since left with its last row still has its values there.
    left = (f for f in then.manifest.by_name.values() if f.id not in present.manifest.by_id)
    names = {field.name.lower() for field in fields}
    fields += [f for f in left if gone_hash(b"", f.name) in gone and f.name.lower() not in names]
    shown = {field.id for field in fields}
    hidden = [replace(f, dropped=True) for f in then.manifest.fields if f.id not in shown]
    manifest = replace(then.manifest, fields=(*fields, *hidden), gone=gone)
    return then.under(manifest)


def _as_then(field: Field, then: Manifest, retyped: bool) -> Field:
    old = then.by_id.get(field.id)
    if old is None or old.dropped:  # Under another id, no value of a dropped column shows.
        return Field(
            new_id((field.id,), then.by_id), field.name, field.code, shape_code=field.shape_code
        )
    if old.casts == field.casts:
        converts = always_converts(old.type, field.type)
        converts &= (
            field.type != LOOSE or joined_shape(old.shape_as_loose, field.shape) == field.shape
        )
    else:
        converts = retyped and field.casts[: len(old.casts)] == old.casts
    if converts:
        return replace(field, targets=old.targets, respelled=field.respelled or old.respelled)
    return replace(old, name=field.name)


def _as_seen(present: TableVersion, meta: BlobMeta, work: Callable[[TableVersion], _R]) -> _R:
    """Do some work on an earlier version, with the present types if its values fit them."""
    try:
        return work(seen_from(present, meta))
    except InputError:
        return work(seen_from(present, meta, retyped=False))


def diff(matcher: Matcher, earlier: BlobMeta, matcher_for: MatcherFor) -> Diff:
    present, now, then = whole_of(matcher.version), as_bitmap64(matcher.matches()), BitMap64()
    if present.existed_at(earlier):
        then = _as_seen(present, earlier, lambda seen: as_bitmap64(matcher_for(seen).matches()))
    return Diff(now - then, then - now)


def follow(
    present: TableVersion,
    start: BlobMeta,
    timeout: float | None,
    matcher_for: MatcherFor,
    shown: Callable[[Matcher], Projection],
) -> Iterator[Change]:
    """Yield a change for each commit after `start` that adds a match."""
    before = present.at(start) if present.existed_at(start) else None

    def change_of(entry: Entry, meta: BlobMeta) -> Change | None:
        nonlocal before
        if not present.existed_at(meta):
            return None
        earlier, before = before, (before or present).at(meta)
        if earlier is not None and earlier.tally.edits == before.tally.edits:
            return None
        if not (added := _added(earlier, before)):
            return None
        if meta.seqno < present.meta.seqno:  # The filter may name a column that came later.
            return _as_seen(present, meta, lambda seen: _change(matcher_for(seen), added, shown))
        return _change(later_matcher(present, before, matcher_for), added, shown)

    return present.handle.tail(start, timeout, change_of)


def later_matcher(start: TableVersion, later: TableVersion, matcher_for: MatcherFor) -> Matcher:
    """Put a filter to a later version. A column that has been renamed is still found."""
    try:
        return matcher_for(later)
    except QueryError:
        dropped = {field.id for field in later.manifest.fields if field.dropped}
        kept = tuple(field for field in start.manifest.fields if field.id not in dropped)
        names = start.under(replace(start.manifest, fields=kept))
        return matcher_for(seen_from(names, later.meta))


def _change(
    matcher: Matcher, added: Buckets, shown: Callable[[Matcher], Projection]
) -> Change | None:
    version = matcher.version
    if not (found := common(dict(matcher.matches(extent(added))), added)):
        return None
    rows = table_of(version, ids_of(found), *shown(matcher))
    return Change(version.meta.seqno, as_bitmap64(sorted(found.items())), rows)


def _added(earlier: TableVersion | None, later: TableVersion) -> Buckets:
    if earlier is None:
        return later.live()
    if "catalog" in earlier.streams.by_role or earlier.tally.alters != later.tally.alters:
        return without(later.live(), earlier.live())
    return later.live(ranges.minus(later.tally.landed, earlier.tally.landed))
