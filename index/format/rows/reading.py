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
_FEW_ROWS = 4  # So many of a fragment are cut out one by one, and not with the rows between them.
_LEAST_COUNTED = 32  # Rows of a fragment, which bounds the memory that a batch's fragments hold.

_Share = tuple[Fragment, int, int]  # A fragment, and the slice of the wanted ids that it has.
_Group = tuple[list[_Share], set[int]]  # Fragments of one layout, and the wanted column sets.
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
    groups = _groups(_shares(source, ids, keep), fields, keep)
    if keep:  # A cached column set must not keep others in memory, so each is unpacked alone.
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


def _groups(shares: Iterator[_Share], fields: Sequence[Field], keep: bool) -> Iterator[_Group]:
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
        own, rows = sum([fragment.sizes[number] for number in column_sets]), share[2] - share[1]
        if keep and rows <= _FEW_ROWS:
            own = min(own, own * _LEAST_COUNTED // fragment.rows)
        size += own + 8 * len(fields) * rows
    if group:
        yield group, column_sets


def _with_column_sets_decompressed(given: _Group) -> tuple[list[_Share], _Raws]:
    group, column_sets = given
    return group, {
        number: decompressed([each[0] for each in group], number) for number in column_sets
    }


def _gather(group: list[_Share], raws: _Raws, ids: Ints, fields: Sequence[Field]) -> Batch:
    """Cut the stretches with the wanted rows out of the fragments, join those, and pick once."""
    layout, own = group[0][0].layout, ids[group[0][1] : group[-1][2]]
    places = [layout.places.get(field.id) for field in fields]
    chosen: dict[int, dict[int, int]] = {}  # By column set, the new place of each wanted column.
    for place in filter(None, places):
        columns = chosen.setdefault(place.column_set, {})
        columns.setdefault(place.column, len(columns))
    cuts, picks = _cuts(group, ids)
    taken = {}
    for number, columns in chosen.items():
        pairs = zip(group, raws.get(number) or repeat(None), strict=False)
        whole = [share[0].column_set(number, raw) for share, raw in pairs]
        if list(columns) != list(range(whole[0].num_columns)):
            whole = [each.select(list(columns)) for each in whole]
        pieces = [whole[at].slice(low, high - low) for at, low, high in cuts]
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


def _cuts(group: list[_Share], ids: Ints) -> tuple[list[tuple[int, int, int]], pa.Array | None]:
    """Return the stretches to take, by fragment, and the wanted rows in them, unless all are."""
    cuts, picks, rows = [], [], 0
    for at, (fragment, start, stop) in enumerate(group):
        places = offsets = ids[start:stop] - fragment.first
        if fragment.offsets is not None:
            places = fragment.offsets.searchsorted(offsets)
            if not np.array_equal(fragment.offsets.take(places, mode="clip"), offsets):
                raise _lost(ids[start])
        if len(places) <= _FEW_ROWS:
            cuts += [(at, place, place + 1) for place in places.tolist()]
            picks.append(np.arange(rows, rows := rows + len(places)))
        else:
            low, high = int(places[0]), int(places[-1]) + 1
            cuts.append((at, low, high))
            picks.append(places + (rows - low))
            rows += high - low
    return cuts, None if rows == group[-1][2] - group[0][1] else indices(np.concatenate(picks))
