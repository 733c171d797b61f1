"""Building all that a slab holds beside its rows. Each lane gets what suits its own values."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from index.bitmap.posting import Positions
from index.columns.directory import HEADS, Head, encode_heads
from index.columns.lane_data import LaneData
from index.columns.leaves import KEY, POOLED_KEYS, SPELLED, Leaves, is_under, keys_in, path_hash
from index.columns.places import Naming
from index.columns.shapes import kind_in_shape, shape_of
from index.columns.splitting import Splitter
from index.format.limits import TableLimits
from index.format.manifest import Field, Manifest
from index.format.slabs import DIRECTORY, WORDS, Bounds
from index.format.type_codes import code_of
from index.indexes.hashes import HASH_INDEX
from index.indexes.interface import IndexKind, Traits
from index.indexes.postings import write_pages
from index.indexes.values import VALUE_INDEX
from index.indexes.word_writer import WordWriter
from index.indexes.words import WORD_INDEX
from index.indexes.zones import ZONE_INDEX, bounds_name
from index.values import LOOSE, has_ordinals, is_keyed, is_text
from index.values.buffers import valid, whole
from index.values.times import read_time, read_times
from index.values.types import is_moment

KINDS: dict[str, IndexKind] = {
    kind.name: kind for kind in (ZONE_INDEX, VALUE_INDEX, HASH_INDEX, WORD_INDEX)
}

_COMMON = 20  # A lane is common if one row in so many has a value in it.
_SAMPLE = 64
_PIECE_BYTES = 1 << 19
_MOST_JOINED_BYTES = 1 << 30
_MOST_BOUNDS = 8


def lane_data(column: pa.ChunkedArray, rows: Positions, naming: Naming) -> Iterator[LaneData]:
    """Yield the lanes of a column, with the times that its text spells where most of it does."""
    splitter, start = Splitter(naming), 0
    for piece in _pieces(column):
        splitter.add(piece, rows[start : start + len(piece)])
        start += len(piece)
    for leaves in splitter.leaves():
        yield LaneData(leaves)
        if is_text(leaves.values.type) and _looks_like_times(leaves.values):
            times = read_times(leaves.values)
            if times.null_count < len(times):
                place = (*leaves.place, SPELLED)
                yield LaneData(Leaves(place, leaves.rows[valid(times)], times.drop_null()))


def _pieces(column: pa.ChunkedArray) -> list[pa.Array]:
    """Splitting has a cost for each piece, so small chunks are joined first."""
    is_fine = column.nbytes >= _PIECE_BYTES * column.num_chunks
    return column.chunks if is_fine or column.nbytes > _MOST_JOINED_BYTES else [whole(column)]


def _looks_like_times(texts: pa.Array) -> bool:
    sample = (texts[at].as_py() for at in {0, len(texts) // 2, len(texts) - 1})
    return any(read_time(text) for text in sample)


class ColumnIndex:
    """The lanes of one column of a slab, and their indexes. Its words are numbered from 0."""

    def __init__(
        self,
        manifest: Manifest,
        rows: Positions,
        limits: TableLimits,
        field: Field,
        column: pa.ChunkedArray,
    ) -> None:
        self._manifest, self._rows, self._limits, self.field = manifest, rows, limits, field
        self.records: dict[bytes, bytes] = {}  # By name, but for the heads.
        self.words = WordWriter()
        self.heads: list[Head] = []
        self.bounds: list[tuple[tuple[bool, bool, int], bytes, Bounds]] = []  # Rank and name first.
        lanes = list(lane_data(column, rows, limits))
        plain = (kind_in_shape(each.leaves) for each in lanes if each.place[-1:] != (SPELLED,))
        self.shape = shape_of(plain) if field.type == LOOSE else None
        by_path: dict[bytes, list[LaneData]] = {}
        for data in lanes:
            by_path.setdefault(path_hash(field.id, data.place), []).append(data)
        del lanes, plain  # Each is let go of once it has been encoded.
        while by_path:
            own = sorted(by_path.popitem()[1], key=_importance)
            heads = [self._add_lane(field, data, number) for number, data in enumerate(own)]
            self.heads += heads
            self._note_bounds(field, heads, own)
        self.words.split_waiting()

    def _add_lane(self, field: Field, data: LaneData, number: int) -> Head:
        targets = [each for each in field.targets if is_under(data.place, each.steps)]
        traits = self._traits(data, max((each.index for each in targets), default=""))
        indexes = [name for name, kind in KINDS.items() if kind.suits(data, traits)]
        if is_text(data.type) and any(self._manifest.is_searched(each) for each in targets):
            indexes.append(WORD_INDEX.name)
        # Text that is nearly all different would only be stored a second time.
        is_stored = is_keyed(data.type) and (has_ordinals(data.type) or not traits.is_unique)
        is_counted = is_stored and (not has_ordinals(data.type) or VALUE_INDEX.name in indexes)
        cuts = data.cuts(self._limits.chunked_values)
        head = Head(
            *(field.id, len(field.casts), data.place, code_of(data.type), number),
            *(data.row_count, data.count, int(data.rows[0]), int(data.rows[-1]) + 1),
            zones=data.zones(cuts) if is_stored else (),
            distinct=data.distinct if is_counted else 0,
            indexes=tuple(indexes),
            words_at=self.words.next_number if WORD_INDEX.name in indexes else 0,
            commonest=data.commonest if is_text(data.type) else 0,
        )
        self.records.update(data.records(head, cuts))
        for kind in (KINDS[name] for name in indexes if KINDS[name].record):
            self.records.update(write_pages(head.name_of(kind.record), kind.listing(data)))
        if WORD_INDEX.name in indexes:
            self.words.add(data, head)
        return head

    def _traits(self, data: LaneData, wanted: str) -> Traits:
        is_common = _COMMON * data.row_count >= len(self._rows)
        is_large = is_common and data.count >= self._limits.unique_values and is_keyed(data.type)
        if not is_large or POOLED_KEYS in data.place:
            return Traits(wanted, is_common, False, False)
        if not has_ordinals(data.type):
            return Traits(wanted, True, data.is_unique, False)
        sample = data.ordinals[: 1 << 16]
        is_unique = np.count_nonzero(np.diff(np.sort(sample))) > 0.98 * len(sample)
        return Traits(wanted, True, bool(is_unique), _rises(data))

    def _note_bounds(self, field: Field, heads: Sequence[Head], lanes: Sequence[LaneData]) -> None:
        """Offer the summary a path's bounds, if they speak for every value that it reaches."""
        valued = [pair for pair in zip(heads, lanes, strict=True) if pair[0].type != pa.null()]
        counts = Counter(head.place[-1:] == (SPELLED,) for head, _ in valued)
        head, data = valued[-1] if valued else (heads[0], lanes[0])
        is_spelled = head.place[-1:] == (SPELLED,)
        place = head.place[:-1] if is_spelled else head.place
        if counts[False] != 1 or head.count != valued[0][0].count or not has_ordinals(head.type):
            return
        if any(step[0] != KEY for step in place):
            return
        steps = tuple(step[1:] for step in keys_in(place))
        is_time = self._manifest.time == (field.id, steps)
        if is_time or is_moment(head.type) or (head.rows > _SAMPLE and _rises(data)):
            low, high = min(z[1] for z in head.zones), max(z[2] for z in head.zones)
            bounds = Bounds(head.code, low, high, head.rows == len(self._rows), is_spelled)
            rank = is_time, is_moment(head.type), head.rows
            self.bounds.append((rank, bounds_name(field, steps), bounds))


def slab_records(columns: Sequence[ColumnIndex]) -> dict[bytes, bytes]:
    """Return the records of all a slab's columns by name, with those that they share."""
    records: dict[bytes, bytes] = {}
    words, heads = WordWriter(), list[Head]()
    for column in columns:
        first = words.extend(column.words)
        records |= column.records
        heads += [
            replace(head, words_at=first + head.words_at) if WORD_INDEX.covers(head) else head
            for head in column.heads
        ]
    for stem, own in groupby(heads, lambda head: head.stem):
        records[stem + HEADS] = encode_heads(list(own))
    records[DIRECTORY] = encode_heads(heads)
    if (listing := words.listing()) is not None:
        records.update(write_pages(WORDS, listing))
    return records


def slab_summary(columns: Sequence[ColumnIndex]) -> tuple[bool, bool, dict[bytes, Bounds]]:
    """Return the `worded`, `pooled` and `bounds` of a slab."""
    heads = [head for column in columns for head in column.heads]
    worded = all(WORD_INDEX.covers(head) for head in heads if is_text(head.type))
    pooled = any(POOLED_KEYS in head.place for head in heads)
    offered = (each for column in columns for each in column.bounds)
    chosen = sorted(offered, key=lambda each: each[0], reverse=True)[:_MOST_BOUNDS]
    return worded, pooled, {name: bounds for _, name, bounds in chosen}


def _importance(data: LaneData) -> tuple[bool, bool, int]:
    return not is_keyed(data.type), data.place[-1:] == (SPELLED,), -data.count


def _rises(data: LaneData) -> bool:
    sample = data.ordinals[:: 1 + data.count // _SAMPLE]
    falls = np.count_nonzero(sample[1:] < sample[:-1])
    return bool(sample[-1] > sample[0] and 8 * falls < len(sample))
