"""How many rows have each value. Values that are spelled alike, as 9 and "9" are, are one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyroaring import BitMap

from index.bitmap.posting import Positions, positions_of
from index.columns.chunks import values_of
from index.columns.lanes import Lane
from index.columns.leaves import Leaves
from index.format.lazy import lazy
from index.values import is_keyed, is_text
from index.values.buffers import Mask, from_numpy, raw_values, true, valid
from index.values.spelling import printed
from persist.bulk import Ints, take

_TEXT = pa.large_string()


class Counts(NamedTuple):
    """Distinct values of one type, and a count for each, which may be 0.

    Spelling is slow, so they keep their type until they meet values of another.
    """

    values: pa.Array
    counts: Ints

    @property
    def most(self) -> int:
        return int(self.counts.max(initial=0))

    def at_least(self, least: int) -> "Counts":
        kept = np.flatnonzero(self.counts >= least)
        if len(kept) == len(self.counts):
            return self
        return Counts(take(self.values, kept), self.counts[kept])


NO_COUNTS = Counts(pa.nulls(0, _TEXT), np.empty(0, np.int64))


class Rows:
    """Some rows of a slab, in each of the forms that counting takes."""

    def __init__(self, bitmap: BitMap, stop: int) -> None:
        self.bitmap, self._stop = bitmap, stop

    @lazy
    def positions(self) -> Positions:
        return positions_of(self.bitmap)

    @lazy
    def mask(self) -> Mask:
        mask = np.zeros(self._stop, np.bool_)
        mask[self.positions] = True
        return mask


def counted_in(lanes: Sequence[Lane], rows: Rows, wanted: pa.Array | None = None) -> Counts:
    """Do as `counted` does, in stored lanes. Most paths have one, whose codes can be counted."""
    if len(lanes) == 1 and (lane := lanes[0]).head.count == lane.head.rows:
        picked = lane.pick(rows.bitmap, rows.positions)[1]
        if picked and is_text(lane.type):
            codes = np.concatenate([codes for _, codes in picked])
            return Counts(lane.dictionary, np.bincount(codes, minlength=len(lane.keys)))
        if len(picked) == 1 and (pa.types.is_integer(lane.type) or lane.type == pa.bool_()):
            codes, counts = np.unique(picked[0][1], return_counts=True)
            return Counts(values_of([(picked[0][0], codes)], lane.type), counts)
    return counted([lane.read(rows.bitmap, rows.positions) for lane in lanes], wanted)


def counted(found: Sequence[Leaves], wanted: pa.Array | None = None) -> Counts:
    """Count the rows that have each value. Values that are not `wanted` may be left out."""
    found = [each for each in found if len(each.rows) and _has_values(each.values)]
    if not found:
        return NO_COUNTS
    _, rows, values = found[0]
    if len(found) > 1:
        rows = np.concatenate([each.rows for each in found])
        values = pa.concat_arrays([_texts(each.values) for each in found])
    if not isinstance(values, pa.DictionaryArray):
        values = _comparable(values)
        if wanted is not None and wanted.type == values.type:
            kept = np.flatnonzero(true(pc.is_in(values, value_set=wanted)))
            rows, values = rows[kept], take(values, kept)
        values = pc.dictionary_encode(values)
    codes, distinct = raw_values(values.indices, "i4"), values.dictionary
    if len(found) > 1 or (rows[1:] == rows[:-1]).any():  # A row counts once for a value.
        codes = np.unique(rows.astype(np.int64) << 32 | codes).astype(np.uint32)
    return Counts(distinct, np.bincount(codes, minlength=len(distinct)))


def added(pieces: Sequence[Counts]) -> Counts:
    pieces = [each.at_least(1) for each in pieces if each.counts.any()]
    if len(pieces) < 2:
        return pieces[0] if pieces else NO_COUNTS
    arrays = [each.values for each in pieces]
    if any(each.type != arrays[0].type for each in arrays):
        arrays = list(map(_texts, arrays))
    coded = pc.dictionary_encode(pa.concat_arrays(arrays))
    sums = np.zeros(len(coded.dictionary), np.int64)
    counts = np.concatenate([each.counts for each in pieces])
    np.add.at(sums, raw_values(coded.indices, "i4"), counts)
    return Counts(coded.dictionary, sums)


def counts_of(wanted: pa.Array, found: Counts) -> Ints:
    """Return the count of each of some distinct values."""
    values, counts = found.values, np.zeros(len(wanted), np.int64)
    if len(values):
        if values.type != wanted.type:
            values, wanted = _texts(values), _texts(wanted)
        places = pc.index_in(values, value_set=wanted)
        known = valid(places)
        counts[raw_values(places, "i4")[known]] = found.counts[known]
    return counts


def _has_values(values: pa.Array) -> bool:
    return isinstance(values, pa.DictionaryArray) or is_keyed(values.type)


def _comparable(values: pa.Array) -> pa.Array:
    """Return values in a form in which Arrow takes as equal just those that are spelled alike."""
    kind = values.type
    if pa.types.is_floating(kind):
        numbers = raw_values(values, f"f{kind.byte_width}")
        numbers = np.where(np.isnan(numbers), np.nan, numbers + 0)  # One NaN, and one zero.
        values = from_numpy(numbers, kind)
    is_plain = pa.types.is_primitive(kind) and kind != pa.float16()
    return values if is_plain else values.cast(_TEXT) if is_text(kind) else printed(values)


def _texts(values: pa.Array) -> pa.Array:
    if isinstance(values, pa.DictionaryArray):
        values = values.dictionary.take(values.indices)
    return printed(_comparable(values))
