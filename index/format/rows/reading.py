"""Taking stored rows by id."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from index.format.ids import STRIPE_BITS
from index.format.manifest import Field
from index.format.rows.fragment import Fragment, decompressed
from index.format.rows.fresh import FreshRows
from index.format.rows.source import STRIPES_AT_ONCE, FragmentSource
from index.format.threads import on_threads
from persist import CorruptionError
from persist.bulk import Ints, indices

_BATCH_BYTES = 2 * 1024 * 1024
_WORTH_SLICING = 16 * 1024  # Copying a smaller column set whole is quicker.

_Share = tuple[Fragment, int, int]  # A fragment, and the slice of the wanted ids that it has.
_Group = tuple[
    list[_Share], set[int]
]  # Fragments of one layout, and the column sets that are wanted.
_Raws = dict[int, list[memoryview | None]]  # For each such column set, its bytes in each fragment.


class Batch(NamedTuple):
    """Some rows' rising ids, and an array for each column that was asked for."""

    ids: Ints
    arrays: list[pa.Array]


Source = FragmentSource | FreshRows


class RowReader:
    """The rows of one version. `sources` gives the spans in a range of ids, and who has each."""

    def __init__(
        self,
        sources: Callable[[range], Iterable[tuple[int, int, Source]]],
        in_waves: Callable[[Any, Any], list[Any]],
    ) -> None:
        self._sources, self._in_waves = sources, in_waves

    def take(self, ids: Ints, fields: Sequence[Field], keep: bool = True) -> Iterator[Batch]:
        """Yield the stored rows with these rising ids, in batches of bounded size.

        With `keep`, the stripes are cached, unless there are so many that they would crowd it.
        """
        if not len(ids):
            return
        if not fields:
            yield Batch(ids, [])
            return
        pieces = list(self._pieces(ids))
        keep = keep and int(np.count_nonzero(np.diff(ids >> STRIPE_BITS))) < STRIPES_AT_ONCE
        if keep and len(pieces) > 1:
            each = self._in_waves(lambda each: list(_take(each[0], each[1], fields, True)), pieces)
        else:
            each = [_take(*piece, fields, keep) for piece in pieces]
        yield from chain.from_iterable(each)

    def _pieces(self, ids: Ints) -> Iterator[tuple[Source, Ints]]:
        wanted, done = ids.data, 0
        spans = sorted(self._sources(range(wanted[0], wanted[-1] + 1)), key=lambda span: span[0])
        for start, stop, source in spans:
            if done < len(ids) and start <= wanted[done] < stop:
                first, done = done, bisect_left(wanted, stop, done)
                yield source, ids[first:done]
        if done < len(ids):
            raise _lost(wanted[done])


def _take(source: Source, ids: Ints, fields: Sequence[Field], keep: bool) -> Iterator[Batch]:
    if isinstance(source, FreshRows):
        yield Batch(ids, source.take(ids, fields))
        return
    groups = _groups(_shares(source, ids, keep), fields)
    if (
        keep
    ):  # A cached column set must not keep its neighbours in memory, so each is unpacked alone.
        yield from (_gather(group, {}, ids, fields) for group, _ in groups)
    else:
        for group, raws in on_threads(_with_column_sets_decompressed, groups):
            yield _gather(group, raws, ids, fields)


def _shares(source: FragmentSource, ids: Ints, keep: bool) -> Iterator[_Share]:
    """Yield the fragments that have the ids, in order."""
    wanted, numbers, done = ids.data, ids >> STRIPE_BITS, 0
    stripes = [int(numbers[0]), *numbers[1:][numbers[1:] != numbers[:-1]].tolist()]
    for fragment in source.fragments(stripes, keep):
        end = fragment.first + fragment.span
        if done < len(ids) and fragment.first <= wanted[done] < end:
            start, done = done, bisect_left(wanted, end, done)
            yield fragment, start, done
    if done < len(ids):
        raise _lost(wanted[done])


def _lost(row_id: int) -> CorruptionError:
    return CorruptionError(f"the index names row {row_id}, which is not stored")


def _groups(shares: Iterator[_Share], fields: Sequence[Field]) -> Iterator[_Group]:
    """Collect fragments of one layout, until their wanted column sets would make a large batch."""
    group: list[_Share] = []
    column_sets: set[int] = set()
    size = 0
    for share in shares:
        fragment = share[0]
        if group and (size >= _BATCH_BYTES or fragment.layout is not group[0][0].layout):
            yield group, column_sets
            group, size = [], 0
        if not group:
            places = fragment.layout.places
            column_sets = {places[field.id].column_set for field in fields if field.id in places}
        group.append(share)
        size += sum(map(fragment.size_of, column_sets)) + 8 * len(fields) * (share[2] - share[1])
    if group:
        yield group, column_sets


def _with_column_sets_decompressed(given: _Group) -> tuple[list[_Share], _Raws]:
    group, column_sets = given
    return group, {
        number: decompressed([each[0] for each in group], number) for number in column_sets
    }


def _gather(group: list[_Share], raws: _Raws, ids: Ints, fields: Sequence[Field]) -> Batch:
    """Cut each fragment down to the stretch with its wanted rows, join those, and pick once."""
    layout, own = group[0][0].layout, ids[group[0][1] : group[-1][2]]
    places = [layout.places.get(field.id) for field in fields]
    chosen: dict[
        int, dict[int, int]
    ] = {}  # For each column set, the new place of each wanted column.
    for place in filter(None, places):
        columns = chosen.setdefault(place.column_set, {})
        columns.setdefault(place.column, len(columns))
    cuts, picks = _cuts(group, ids, list(chosen))
    taken = {}
    for number, columns in chosen.items():
        pieces = []
        everything = list(columns) == list(range(len(layout.packers[number].schema)))
        own_raws = raws.get(number) or repeat(None)
        for (fragment, _, _), (low, high), raw in zip(group, cuts, own_raws, strict=False):
            column_set = fragment.column_set(number, raw)
            column_set = column_set if everything else column_set.select(list(columns))
            pieces.append(
                column_set if high - low == fragment.rows else column_set.slice(low, high - low)
            )
        joined = pieces[0] if len(pieces) == 1 else pa.concat_batches(pieces)
        taken[number] = (joined if picks is None else joined.take(picks)).columns
    arrays = [
        pa.nulls(len(own), field.type)
        if place is None
        else field.adapted(
            taken[place.column_set][chosen[place.column_set][place.column]], place.casts_done
        )
        for field, place in zip(fields, places, strict=True)
    ]
    return Batch(own, arrays)


def _cuts(
    group: list[_Share], ids: Ints, column_sets: list[int]
) -> tuple[list[tuple[int, int]], pa.Array | None]:
    """Return the stretch to take of each fragment, and the wanted rows in them, unless all are."""
    wanted, cuts, shifts, rows = ids.data, [], [], 0
    renumbered: list[tuple[int, Ints]] = []
    for fragment, start, stop in group:
        low, high = wanted[start] - fragment.first, wanted[stop - 1] - fragment.first + 1
        if fragment.offsets is not None:
            offsets = ids[start:stop] - fragment.first
            places = np.searchsorted(fragment.offsets, offsets)
            if not np.array_equal(fragment.offsets.take(places, mode="clip"), offsets):
                raise _lost(wanted[start])
            low, high = int(places[0]), int(places[-1]) + 1
            renumbered.append((start, places + (rows - low)))
        elif high - low > stop - start and sum(map(fragment.size_of, column_sets)) < _WORTH_SLICING:
            low, high = 0, fragment.span
        cuts.append((low, high))
        shifts.append(fragment.first + low - rows)
        rows += high - low
    first, last = group[0][1], group[-1][2]
    if rows == last - first:
        return cuts, None
    picks = ids[first:last] - np.repeat(shifts, [stop - start for _, start, stop in group])
    for at, places in renumbered:
        picks[at - first : at - first + len(places)] = places
    return cuts, indices(picks)
