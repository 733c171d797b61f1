"""`fields`: every path that holds a value, with its kinds and the number of rows that have it."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyroaring import BitMap

from index.bitmap.posting import bitmap_of
from index.columns.leaves import QUOTED, SPELLED, Place, keys_in, steps_of
from index.columns.splitting import Splitter
from index.filters import Path, quote_name
from index.filters.arrays import list_array, offsets_of
from index.format.ids import both, ids_in
from index.format.manifest import Field
from index.format.rows import Batch
from index.indexes.slab import SlabIndex
from index.query.matcher import Matcher
from index.query.summaries.batches import shares_of
from index.values import is_number, is_text, show_type
from index.values.buffers import text_array
from index.values.domain import find_domain
from index.values.times import read_time, read_times
from index.values.types import LIST, OBJECT
from persist.bulk import indices

_Name = tuple[str, tuple[str, ...]]  # A column, and the steps below it.
_Found = tuple[Field, Place, str, BitMap]  # With the kind of some values, and their rows.
_CONTAINERS = {"object", "list"}


def list_fields(matcher: Matcher) -> pa.Table:
    kinds: dict[_Name, set[str]] = {}
    counts = Counter[_Name]()
    for window in shares_of(matcher):
        for found in matcher.version.in_waves(lambda share: _counted(matcher, *share), window):
            for name, (own, count) in found.items():
                kinds.setdefault(name, set()).update(own)
                counts[name] += count
    parents = {(column, steps[:-1]) for column, steps in kinds if steps}
    names = sorted(n for n, own in kinds.items() if own - _CONTAINERS or n not in parents)
    for own in kinds.values():
        if "text" in own:  # Whether some slab has only those texts that are times is an accident.
            own.discard("time")
    # A list is no kind of its own where it holds values.
    listed = [sorted(kinds[name] - {"list"} or kinds[name]) for name in names]
    words = text_array([word for own in listed for word in own], pa.string())
    known = matcher.version.manifest.by_name
    paths = [quote_name(Path(*name, "", pa.null()), known) for name in names]
    columns = {
        "path": text_array(paths, pa.string()),
        "kinds": list_array(words, offsets_of(list(map(len, listed))), np.ones(len(names), bool)),
        "count": indices(np.array([counts[name] for name in names])),
    }
    return pa.table(columns)


def kind_name(kind: pa.DataType) -> str:
    if kind in (OBJECT, LIST):
        return "object" if kind == OBJECT else "list"
    if (domain := find_domain(kind)) is None:
        return show_type(kind)
    names = {"timestamp": "time", "time": "time of day"}
    return "number" if is_number(kind) else names.get(domain.kind, domain.kind)


def fields_without_lanes(index: SlabIndex) -> list[Field]:
    """Return the columns whose paths a slab's lanes do not all list, so that its rows must."""
    manifest = index.version.manifest
    fields = manifest.by_name.values()
    if not index.slab.id:
        return list(fields)
    directory = index.directory
    unread = {head.field for head in directory.pooled_keys}
    if any(field.casts or field.respelled for field in fields):
        unread |= {h.field for h in directory.heads if not h.is_true_of(manifest.by_id[h.field])}
    unread |= {h.field for h in directory.heads if h.prints_otherwise(manifest.by_id[h.field])}
    return [field for field in fields if field.id in unread]


def _counted(matcher: Matcher, index: SlabIndex, rows: BitMap) -> dict[_Name, tuple[set[str], int]]:
    matcher.context.check()
    kinds: dict[_Name, set[str]] = {}
    counts = Counter[_Name]()
    unread_fields = fields_without_lanes(index)
    unread = {field.id for field in unread_fields}
    ids = ids_in(index.slab.bucket, rows) if unread_fields else np.empty(0, np.int64)
    pieces: list[Iterable[_Found]] = [_in_lanes(index, rows, unread)] if index.slab.id else []
    batches = index.version.rows.take(ids, unread_fields, keep=False)
    for piece in (*pieces, *(_in_rows(index, unread_fields, batch) for batch in batches)):
        holders: dict[_Name, BitMap] = {}
        for field, place, kind, own in piece:
            if own and kind != "null" and not _is_in_quoted_list(place):
                name = field.name, steps_of(place) or ()
                kinds.setdefault(name, set()).add(kind)
                holders[name] = holders[name] | own if name in holders else own
        counts.update({name: len(own) for name, own in holders.items()})
    return {name: (own, counts[name]) for name, own in kinds.items()}


def _is_in_quoted_list(place: Place) -> bool:
    """Such a value has no path of its own: the path reaches the string that holds it."""
    return QUOTED in place and not keys_in(place[len(place) - place[::-1].index(QUOTED) :])


def _in_lanes(index: SlabIndex, rows: BitMap, unread: set[bytes]) -> Iterator[_Found]:
    fields, heads = index.version.manifest.by_id, index.directory.heads
    times = {(head.field, head.place[:-1]): head for head in heads if head.place[-1:] == (SPELLED,)}
    lanes = [index.lane(h) for h in heads if h.field not in unread and not fields[h.field].dropped]
    index.records.expect([name for lane in lanes for name in lane.names(())])
    for lane in lanes:
        head = lane.head
        if head.place[-1:] != (SPELLED,):
            twin = times.get((head.field, head.place)) if is_text(head.type) else None
            own = both(lane.rows, rows)
            is_time = twin is not None and (
                twin.count == head.count
                or (not head.has_several and own.issubset(index.lane(twin).rows))
            )
            yield fields[head.field], head.place, "time" if is_time else kind_name(head.type), own


def _in_rows(index: SlabIndex, fields: list[Field], batch: Batch) -> Iterator[_Found]:
    rows = np.arange(len(batch.ids), dtype=np.uint32)
    for field, column in zip(fields, batch.arrays, strict=True):
        for place, own, values in Splitter(None).add(column, rows).leaves():
            is_time = is_text(values.type) and _spells_times(values)
            yield field, place, "time" if is_time else kind_name(values.type), bitmap_of(own)


def _spells_times(texts: pa.Array) -> bool:
    return read_time(texts[0].as_py()) is not None and not read_times(texts).null_count
