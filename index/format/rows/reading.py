"""Taking stored rows by id."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby, repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from index.bitmap.posting import BUCKET_BITS
from index.format.ids import BLOCK_BITS
from index.format.lazy import lazy
from index.format.manifest import Field, Format1Rows
from index.format.rows import format2
from index.format.rows.format1 import Format1Layouts
from index.format.rows.fragment import (
    MALFORMED,
    Fragment,
    decompressed,
    fragment_key,
    read_header,
    unreadable,
)
from index.format.rows.fresh import FreshRows
from index.format.streams import LATEST
from index.format.threads import on_threads
from persist import CorruptionError
from persist.bulk import Handle, Ints, Lookup, Part, indices

_BATCH_BYTES = 2 * 1024 * 1024
_BLOCKS_AT_ONCE = 256
_MOST_KEPT_BLOCK_BYTES = 4 * 1024 * 1024
_WORTH_SLICING = 16 * 1024  # Copying a smaller frame whole is quicker.

_Share = tuple[Fragment, int, int]  # A fragment, and the slice of the wanted ids that it has.
_Group = tuple[list[_Share], set[int]]  # Fragments of one layout, and the frames that are wanted.
_Raws = dict[int, list[memoryview | None]]  # For each such frame, its bytes in each fragment.


class Batch(NamedTuple):
    """Some rows' rising ids, and an array for each column that was asked for."""

    ids: Ints
    arrays: list[pa.Array]


class RowReader:
    """The rows of one version: the settled ones in a stream, and the fresh ones in inline parts."""

    def __init__(
        self, handle: Handle, reader: Lookup, old: Format1Rows | None, fresh: Sequence[Part] = ()
    ) -> None:
        self._handle, self._reader, self._fresh_parts = handle, reader, fresh
        self._old_layouts = Format1Layouts(old)

    def take(self, ids: Ints, fields: Sequence[Field], keep: bool = True) -> Iterator[Batch]:
        """Yield the stored rows with these rising ids, in batches of bounded size.

        With `keep`, the blocks are cached, unless there are so many that they would crowd it.
        """
        if not fields:
            yield Batch(ids, [])
            return
        groups = _groups(self._shares(ids, keep), fields)
        if keep and len(ids) <= _BLOCKS_AT_ONCE << BLOCK_BITS:
            # A cached frame must not keep its neighbours in memory, so each is decompressed alone.
            yield from (_gather(group, {}, ids, fields) for group, _ in groups)
        else:
            for group, raws in on_threads(_with_frames_decompressed, groups):
                yield _gather(group, raws, ids, fields)

    def fragments(self, blocks: Sequence[int], keep: bool = False) -> Iterator[Fragment]:
        """Yield the fragments of settled rows in some rising blocks."""
        for at in range(0, len(blocks), _BLOCKS_AT_ONCE):
            some = blocks[at : at + _BLOCKS_AT_ONCE]
            yield from self._cached(some) if keep else self._read(some)

    def load_part_indexes(self, bucket: int) -> None:
        start, stop = (fragment_key(each << BUCKET_BITS) for each in (bucket, bucket + 1))
        self._reader.load_indexes(start, stop)

    def fresh_ids(self) -> Ints:
        return self._fresh.ids

    def has_fresh_values(self, field: Field) -> bool:
        return any(field.id in fragment.layout.places for fragment in self._fresh.fragments)

    def fresh_column(self, field: Field) -> pa.Array:
        """Return a field's value in every fresh row."""
        return self._fresh.column(field)

    @lazy
    def _fresh(self) -> FreshRows:
        """It builds on an earlier version's, so a commit costs a reader only what it added."""
        cache, parts = self._handle.cache, self._fresh_parts
        names = [("fresh rows", parts[0].key, part.key) for part in parts]
        known = next(filter(None, map(cache.get, reversed(names))), FreshRows())
        if not (added := parts[len(known.fragments) :]):
            return known
        rows = known.extended([self._fresh_fragment(part) for part in added])
        cache.put(names[-1], rows)
        return rows

    def _fresh_fragment(self, part: Part) -> Fragment:
        ((key, values),) = self._handle.reader_of([part], LATEST, 0).values(b"", None)
        return self._decode(key, values[-1])

    def _shares(self, ids: Ints, keep: bool) -> Iterator[_Share]:
        """Yield the fragments that have the ids, in order."""
        wanted, done = ids.data, 0
        for fragment in self._fresh.fragments if self._fresh_parts and len(ids) else ():
            start = bisect_left(wanted, fragment.first, done)
            stop = bisect_left(wanted, fragment.first + fragment.span, start)
            if start < stop:
                yield from self._settled_shares(ids, done, start, keep)
                yield fragment, start, stop
                done = stop
        yield from self._settled_shares(ids, done, len(ids), keep)

    def _settled_shares(self, ids: Ints, done: int, stop: int, keep: bool) -> Iterator[_Share]:
        if done == stop:
            return
        wanted, numbers = ids.data, ids[done:stop] >> BLOCK_BITS
        blocks = [int(numbers[0]), *numbers[1:][numbers[1:] != numbers[:-1]].tolist()]
        for fragment in self.fragments(blocks, keep and len(blocks) <= _BLOCKS_AT_ONCE):
            end = fragment.first + fragment.span
            if done < stop and fragment.first <= wanted[done] < end:
                start, done = done, bisect_left(wanted, end, done, stop)
                yield fragment, start, done
        if done < stop:
            raise _lost(wanted[done])

    def _cached(self, blocks: Sequence[int]) -> Iterator[Fragment]:
        cache, names = self._handle.cache, {}
        for bucket, own in groupby(blocks, lambda block: block >> (BUCKET_BITS - BLOCK_BITS)):
            keys = fragment_key(bucket << BUCKET_BITS), fragment_key((bucket + 1) << BUCKET_BITS)
            stamp = self._reader.stamp(*keys)
            names.update({block: ("rows", stamp, block) for block in own})
        held = {block: cache.get(name) for block, name in names.items()}
        read = self._read([block for block, fragments in held.items() if fragments is None])
        following = next(read, None)
        for block, fragments in held.items():
            if fragments is not None:
                yield from fragments
                continue
            kept, size = [], 0
            while following is not None and following.first >> BLOCK_BITS == block:
                if (size := size + following.footprint) <= _MOST_KEPT_BLOCK_BYTES:
                    kept.append(following)
                yield following
                following = next(read, None)
            if size <= _MOST_KEPT_BLOCK_BYTES:
                cache.put(names[block], kept, size)

    def _read(self, blocks: Sequence[int]) -> Iterator[Fragment]:
        stretches: list[list[int]] = []
        for block in blocks:
            if stretches and stretches[-1][1] == block:
                stretches[-1][1] += 1
            else:
                stretches.append([block, block + 1])
        keys = [
            (fragment_key(a << BLOCK_BITS), fragment_key(b << BLOCK_BITS)) for a, b in stretches
        ]
        for key, values in self._reader.find(keys, keep=False) if keys else ():
            if values[-1]:  # An empty value deletes a fragment.
                yield self._decode(key, values[-1])

    def _decode(self, key: bytes, data: memoryview) -> Fragment:
        if 2 * len(data) < len(data.obj):  # type: ignore[arg-type]
            data = memoryview(bytes(data))  # It must not keep its neighbours' bytes in memory.
        try:
            layout_id, span, offsets, at = read_header(data)
            if layout_id == format2.NO_LAYOUT_ID:
                layout, frames = format2.read_body(data, at)
            else:
                layout, frames = self._old_layouts[layout_id], [data[at:]]
        except MALFORMED as error:
            raise unreadable(error) from error
        return Fragment(int.from_bytes(key), span, offsets, layout, frames)


def _lost(row_id: int) -> CorruptionError:
    return CorruptionError(f"the index names row {row_id}, which is not stored")


def _groups(shares: Iterator[_Share], fields: Sequence[Field]) -> Iterator[_Group]:
    """Collect fragments of one layout, until their wanted frames would make a large batch."""
    group: list[_Share] = []
    frames: set[int] = set()
    size = 0
    for share in shares:
        fragment = share[0]
        if group and (size >= _BATCH_BYTES or fragment.layout is not group[0][0].layout):
            yield group, frames
            group, size = [], 0
        if not group:
            places = fragment.layout.places
            frames = {places[field.id].frame for field in fields if field.id in places}
        group.append(share)
        size += sum(map(fragment.size_of, frames)) + 8 * len(fields) * (share[2] - share[1])
    if group:
        yield group, frames


def _with_frames_decompressed(given: _Group) -> tuple[list[_Share], _Raws]:
    group, frames = given
    return group, {number: decompressed([each[0] for each in group], number) for number in frames}


def _gather(group: list[_Share], raws: _Raws, ids: Ints, fields: Sequence[Field]) -> Batch:
    """Cut each fragment down to the stretch with its wanted rows, join those, and pick once."""
    layout, own = group[0][0].layout, ids[group[0][1] : group[-1][2]]
    places = [layout.places.get(field.id) for field in fields]
    chosen: dict[int, dict[int, int]] = {}  # For each frame, the new place of each wanted column.
    for place in filter(None, places):
        columns = chosen.setdefault(place.frame, {})
        columns.setdefault(place.column, len(columns))
    cuts, picks = _cuts(group, ids, list(chosen))
    taken = {}
    for number, columns in chosen.items():
        pieces = []
        everything = list(columns) == list(range(len(layout.packers[number].schema)))
        own_raws = raws.get(number) or repeat(None)
        for (fragment, _, _), (low, high), raw in zip(group, cuts, own_raws, strict=False):
            frame = fragment.frame(number, raw)
            frame = frame if everything else frame.select(list(columns))
            pieces.append(frame if high - low == fragment.rows else frame.slice(low, high - low))
        joined = pieces[0] if len(pieces) == 1 else pa.concat_batches(pieces)
        taken[number] = (joined if picks is None else joined.take(picks)).columns
    arrays = [
        pa.nulls(len(own), field.type)
        if place is None
        else field.adapted(taken[place.frame][chosen[place.frame][place.column]], place.casts_done)
        for field, place in zip(fields, places, strict=True)
    ]
    return Batch(own, arrays)


def _cuts(
    group: list[_Share], ids: Ints, frames: list[int]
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
        elif high - low > stop - start and sum(map(fragment.size_of, frames)) < _WORTH_SLICING:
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
