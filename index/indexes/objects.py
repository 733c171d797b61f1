"""Judging a test of objects as JSON text from the lanes below them, so that few rows are read."""

import numpy as np
import pyarrow as pa
from pyroaring import BitMap

from index.columns.directory import HEAD_BYTES, Head
from index.columns.lanes import Lane
from index.columns.leaves import EXACT_KEY, KEY, QUOTED, SPELLED
from index.filters import Condition
from index.filters.arrays import offsets_of
from index.filters.patterns import match_regexp
from index.format.ids import NO_ROWS, both, count_stripes, less
from index.indexes.interface import Verdict
from index.indexes.slab import SlabIndex
from index.values import LOOSE, is_text
from index.values.buffers import Mask, text_array

_FEW_STRIPES = 16  # So few are just read.
_FEW_REMOTE_STRIPES = 256  # The lanes would take more round trips than so many do.
_LANES_PER_STRIPE = 8  # About what costs as much to read.
_MAY_BE_ESCAPED = "[^ -~]"  # JSON may spell these with letters and digits that the text lacks.


def in_objects(index: SlabIndex, objects: Lane, condition: Condition, among: BitMap) -> Verdict:
    """Judge some rows of a lane of objects, by the keys and the texts inside those."""
    field, stripes = index.version.manifest.by_id[objects.head.field], count_stripes(among)
    is_as_loaded = field.type == LOOSE and not (field.casts or field.respelled)
    few = _FEW_REMOTE_STRIPES if index.is_remote else _FEW_STRIPES
    if not is_as_loaded or stripes <= few or (found := condition.in_objects) is None:
        return Verdict(NO_ROWS, among)
    if len(heads := _below(index, objects.head)) > _LANES_PER_STRIPE * stripes:
        return Verdict(NO_ROWS, among)
    holders = zip(heads, _rows_of(index, objects.head, heads), strict=True)
    lanes = [index.lane(head) for head, rows in holders if rows.intersect(among)]
    keyed = [lane for lane in lanes if lane.head.place[-1][0] in (KEY, EXACT_KEY)]
    worded = [lane for lane in lanes if is_text(lane.type) and lane.head.zones]
    index.records.expect(name for lane in worded for name in lane.names(lane.chunks_with(among)))
    keys = text_array([lane.head.place[-1][1:] for lane in keyed], pa.large_string())
    texts = [keys, *(lane.dictionary for lane in worded)]
    edges, every = offsets_of(list(map(len, texts))), pa.concat_arrays(texts)

    def rows_with(chosen: Mask) -> BitMap:
        of_keys, *of_texts = np.split(chosen, edges[1:-1])
        rows = [keyed[at].rows & among for at in np.flatnonzero(of_keys)]
        pairs = zip(worded, of_texts, strict=True)
        return NO_ROWS.union(
            *rows, *(lane.rows_with(own, among) for lane, own in pairs if own.any())
        )

    part, is_enough = found
    passes, is_odd = part.test(every), match_regexp(every, _MAY_BE_ESCAPED)
    sure = rows_with(passes & ~is_odd) if is_enough else NO_ROWS
    unstored = (lane.rows for lane in lanes if is_text(lane.type) and not lane.head.zones)
    maybe = rows_with(is_odd if is_enough else is_odd | passes).union(*unstored)
    return Verdict(sure, less(both(maybe, among), sure))


def _below(index: SlabIndex, objects: Head) -> list[Head]:
    """Return the lanes of what some objects hold, without what a text of theirs spells."""

    def make() -> tuple[list[Head], int]:
        depth = len(objects.place)
        found = [
            head
            for head in index.directory.heads
            if (head.field, head.place[:depth]) == (objects.field, objects.place)
            and len(head.place) > depth
            and {QUOTED, SPELLED}.isdisjoint(head.place[depth:])
        ]
        return sorted(found, key=lambda head: head.stem), HEAD_BYTES * len(found)

    return index.records.derived(f"below {objects.name_of(b'').hex()}", make)


def _rows_of(index: SlabIndex, objects: Head, heads: list[Head]) -> list[BitMap]:
    def make() -> tuple[list[BitMap], int]:
        lanes = [index.lane(head) for head in heads]
        index.records.expect(name for lane in lanes for name in lane.names(()))
        return [lane.rows for lane in lanes], sum(200 + 2 * head.rows for head in heads)

    return index.records.derived(f"rows below {objects.name_of(b'').hex()}", make)
