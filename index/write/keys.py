"""Finding the stored rows that have a load's keys, at a cost that follows the load's size."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyroaring import BitMap

from index.bitmap import posting
from index.bitmap.keys import big_endian, buckets_of, keys_of
from index.bitmap.posting import BUCKET_BITS, bitmap_of
from index.format import ranges
from index.format.ids import SEGMENT_BITS, ids_of
from index.format.manifest import Index, Variant
from index.format.postings import entry_range, entry_stem, under
from index.format.ranges import Ranges
from index.format.threads import on_threads_if_remote
from index.format.version import TableVersion
from index.indexes.hashes import hashed
from index.values import decode_keys, encode_keys
from index.values.buffers import slots, true, valid
from index.values.display import show_rank
from index.values.domain import domain_of
from persist.bulk import (
    BytesCodec,
    Columns,
    Ints,
    KeyRange,
    Lookup,
    binary_array,
    binary_buffers,
    merge_runs,
    order_of,
    repeats,
    span_of,
    take,
)

NO_IDS: Ints = np.empty(0, np.int64)
_SEARCH_COST = 200  # Searching for one key takes as long as hashing this many.


class Clashes(NamedTuple):
    """Pairs of a stored row and a row of the load that have the same key."""

    theirs: Ints = NO_IDS
    ours: Ints = NO_IDS

    @staticmethod
    def of(each: Sequence["Clashes"]) -> "Clashes":
        return Clashes(*(np.concatenate(side) for side in zip(Clashes(), *each, strict=True)))


_Sorted = Iterator[tuple[pa.Array, Ints]]  # Pieces of keys with their rows' ids, sorted by both.


class LoadKeys:
    """The keys of a load, all encoded as values of `kind`.

    Of rows with one key, the last stays if `keep_last`, and else the first. The rest are
    `superseded`. Up to `most_bytes` of keys stay in memory, and more are read again when needed.
    """

    def __init__(
        self, kind: pa.DataType, pieces: Callable[[], _Sorted], keep_last: bool, most_bytes: float
    ) -> None:
        self._kind, self._pieces = kind, pieces
        # Keys that do not fit in memory cannot be read inside a commit, which does no I/O. Their
        # hashes rule out nearly all the rows that other writers add meanwhile. The few keys that
        # remain are looked up outside the commit, and the answers are kept for the next try.
        self._hashes: BitMap | None = None
        self._answers: dict[bytes, list[int]] = {}
        self.repeated: pa.Scalar | None = None  # The first key that the load has twice.
        losers, last, size = [NO_IDS], None, 0
        held: list[tuple[pa.Array, Ints]] = []
        for keys, ids in pieces():
            held.append((keys, ids))
            if (size := size + keys.nbytes + ids.nbytes) > most_bytes:
                self._keep_hashes(held)
            if last is not None:
                keys, ids = pa.concat_arrays([last[0], keys]), np.r_[last[1], ids]
            if len(again := np.flatnonzero(repeats(keys))):
                if self.repeated is None:
                    self.repeated = decode_keys(take(keys, again[:1]), kind)[0]
                losers.append(ids[again if keep_last else again + 1])
            last = keys[-1:], ids[-1:]
        self.superseded = np.concatenate(losers)
        if self._hashes is None:
            self._pieces = lambda: iter(held)

    def _keep_hashes(self, held: list[tuple[pa.Array, Ints]]) -> None:
        """Let go of keys, and keep only their hashes."""
        if self._hashes is None:
            self._hashes = BitMap()
        while held:
            self._hashes |= bitmap_of(np.sort(hashed(held.pop()[0]).astype(np.uint32)))

    @classmethod
    def of_column(cls, column: pa.Array, keep_last: bool) -> "LoadKeys":
        """Take keys from memory. Each row's id is its place in the column."""
        keys = encode_keys(column)
        order = order_of(keys, presorted=False)
        whole = take(keys, order), order
        return cls(column.type, lambda: iter([whole]), keep_last, math.inf)

    @classmethod
    def of_postings(
        cls, reader: Lookup, index: Index, kind: pa.DataType, keep_last: bool, most_bytes: int
    ) -> "LoadKeys":
        """Take keys from the staged entries of the key's index."""

        def run(variant: Variant, stem: bytes) -> Iterator[Columns]:
            for rows in reader.merged(*entry_range(stem)):
                keys, _ = recoded(keys_of(rows.keys, len(stem)), variant.type, kind)
                owners, ids = _ids_of(rows)
                order = np.argsort(owners, kind="stable")
                yield Columns.of(take(keys, owners[order]), big_endian(ids[order]))

        def pieces() -> _Sorted:
            runs = [run(*each) for each in _stems(index, index.covered)]
            for rows in merge_runs(runs, BytesCodec(), 0):
                yield rows.keys, buckets_of(rows.vals)

        return cls(kind, pieces, keep_last, most_bytes)

    def in_table(self, version: TableVersion, wanted: Ranges = ranges.EVERY_ID) -> Clashes:
        """Return the clashes with the `wanted` rows, even deleted ones, and maybe with others."""
        manifest, tally = version.manifest, version.tally
        wanted = ranges.common(tally.landed, wanted)
        index = key_index(manifest.live_indexes, manifest.key)
        indexed = ranges.common(tally.settled, index.covered) if index else ()
        covered = ranges.common(indexed, wanted)
        found = [self.among(version, ranges.minus(wanted, covered))]
        stems = _stems(index, covered) if index else []
        for keys, ids in self._pieces() if stems else ():
            for places, theirs in _find(version.postings.reader, stems, keys, self._kind):
                found.append(Clashes(theirs, ids[places]))
        return Clashes.of(found)

    def among(self, version: TableVersion, ids: Ranges) -> Clashes:
        """Return the clashes with some stored rows, whose keys are read from the rows."""
        field = version.manifest.by_id.get(version.manifest.key or b"")
        if field is None or not ids:
            return Clashes()
        if ids == version.tally.fresh:
            batches = [(version.rows.fresh_ids(), [version.rows.fresh_column(field)])]
        else:
            batches = version.rows.take(ids_of(version.stored(ids)), [field])  # type: ignore[assignment]
        found = []
        for theirs, (column,) in batches:
            if len(theirs):
                keys, places = recoded(encode_keys(column), field.type, self._kind)
                found.append(self._with(keys, theirs[places]))
        return Clashes.of(found)

    def _with(self, keys: pa.Array, theirs: Ints) -> Clashes:
        if self._hashes is None or not len(keys):
            return Clashes.of([_pairs(keys, theirs, *piece) for piece in self._pieces()])
        likely = np.flatnonzero([each in self._hashes for each in hashed(keys).tolist()])
        names = take(keys, likely).to_pylist()
        if unknown := sorted(set(names) - self._answers.keys()):
            asked, places = binary_array(unknown), np.arange(len(unknown))
            pairs = Clashes.of([_pairs(asked, places, *piece) for piece in self._pieces()])
            self._answers |= {name: [] for name in unknown}
            for place, ours in zip(*pairs, strict=True):
                self._answers[unknown[place]].append(ours)
        answers = [self._answers[name] for name in names]
        ours = np.array([each for answer in answers for each in answer], np.int64)
        return Clashes(np.repeat(theirs[likely], [len(answer) for answer in answers]), ours)


def key_index(indexes: Iterable[Index], key: bytes | None) -> Index | None:
    own = (each for each in indexes if each.field == key and not each.steps)
    return next((each for each in own if each.kind == "values"), None)


def shown(value: pa.Scalar) -> str:
    """Return a key's value for a message."""
    if pa.types.is_temporal(value.type):  # Python's own types hold only some of these.
        return show_rank(domain_of(value.type), value.value)
    return f"{value.as_py()!r:.200}"


def _pairs(keys: pa.Array, theirs: Ints, own: pa.Array, ours: Ints) -> Clashes:
    """Pair rows with the first of the load's rows that has their key."""
    if not len(keys):
        return Clashes()
    if len(keys) * _SEARCH_COST < len(own):
        spans = [span_of(own, key, key + b"\0") for key in keys.to_pylist()]
        starts, stops = np.array([(span.start, span.stop) for span in spans]).T
        return Clashes(theirs[starts < stops], ours[starts[starts < stops]])
    at = pc.index_in(keys, value_set=own)
    found = valid(at)
    return Clashes(theirs[found], ours[slots(at, "i4")[found]])


def _stems(index: Index, ids: Ranges) -> list[tuple[Variant, bytes]]:
    segments = ranges.groups(ids, SEGMENT_BITS)
    return [(each, entry_stem(each.id, segment)) for each in index.variants for segment in segments]


def _find(
    reader: Lookup, stems: list[tuple[Variant, bytes]], keys: pa.Array, kind: pa.DataType
) -> Iterator[tuple[Ints, Ints]]:
    """Yield the places of those sorted keys that an index lists, and the ids listed under them."""

    def search(each: tuple[Variant, bytes]) -> list[tuple[Ints, Ints]]:
        (variant, stem), found = each, []
        own, places = recoded(keys, kind, variant.type)
        for rows in under(stem, reader.around(_SingleKeys(stem, own))):
            stored = keys_of(rows.keys, len(stem))
            near = span_of(own, stored[0].as_py(), stored[-1].as_py() + b"\0")
            at = pc.index_in(stored, value_set=own[near])
            if at.null_count < len(at):
                owners, ids = _ids_of(rows.where(hit := valid(at)))
                found.append((places[slots(at, "i4")[hit] + near.start][owners], ids))
        return found

    results = on_threads_if_remote(search, stems, reader.fetcher.remote)
    return (pair for found in results for pair in found)


class _SingleKeys(Sequence[KeyRange]):
    """Sorted keys as ranges of stream keys, made only for those that a search looks at."""

    def __init__(self, stem: bytes, keys: pa.Array) -> None:
        self._stem = stem
        self._offsets, self._data = binary_buffers(keys)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @overload
    def __getitem__(self, at: int) -> KeyRange: ...
    @overload
    def __getitem__(self, at: slice) -> list[KeyRange]: ...
    def __getitem__(self, at: int | slice) -> KeyRange | list[KeyRange]:
        if isinstance(at, slice):
            return [self[each] for each in range(len(self))[at]]
        at = range(len(self))[at]
        key = bytes(self._data[self._offsets[at] : self._offsets[at + 1]])
        return entry_range(self._stem, (key, key + b"\0"))


def _ids_of(rows: Columns) -> tuple[Ints, Ints]:
    owners, positions = posting.decode_many(rows.vals).flattened()
    return owners, (buckets_of(rows.keys) << BUCKET_BITS)[owners] + positions


def recoded(keys: pa.Array, old: pa.DataType, new: pa.DataType) -> tuple[pa.Array, Ints]:
    """Return the keys as another type has them, and the places of those that it can hold."""
    if old == new or not domain_of(old).width:  # Text and binary are their own keys.
        return keys, np.arange(len(keys))
    changed = encode_keys(decode_keys(keys, old).cast(new, safe=False))
    # Check the new keys themselves, since a cast can give a decimal more digits than they hold.
    back = decode_keys(changed, new).cast(old, safe=False)
    places = np.flatnonzero(true(pc.equal(encode_keys(back), keys)))
    return take(changed, places), places
