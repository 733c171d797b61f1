"""Finding the stored rows that have a load's keys, at a cost that follows the load's size."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyroaring import BitMap

from index.bitmap.keys import big_endian, buckets_of
from index.bitmap.posting import bitmap_of
from index.errors import DuplicateKeyError
from index.format import ranges
from index.format.ids import ids_of
from index.format.ranges import Ranges
from index.format.slabs import Slab
from index.format.version import TableVersion
from index.indexes.keys import key_holders, keys_in, recoded
from index.values import decode_keys, encode_keys
from index.values.buffers import raw_values, valid
from index.values.display import show_rank
from index.values.domain import domain_of
from index.values.hashing import hashed
from persist.bulk import (
    BytesCodec,
    Columns,
    Ints,
    binary_array,
    merge_runs,
    order_of,
    repeats,
    span_of,
    take,
)

NO_IDS: Ints = np.empty(0, np.int64)
_PAGES_AT_ONCE = 8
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
    def of_slabs(cls, version: TableVersion, keep_last: bool) -> "LoadKeys":
        """Take keys from the key's index in a version that has only a load's staged slabs."""
        field = version.manifest.by_id[version.manifest.key or b""]

        def run(slab: Slab) -> Iterator[Columns]:
            return (
                Columns.of(keys, big_endian(ids)) for keys, ids in keys_in(version, slab, field)
            )

        def pieces() -> _Sorted:
            runs = [_joined(run(slab)) for slab in version.catalog.slabs]
            for rows in merge_runs(runs, BytesCodec(), 0):
                yield rows.keys, buckets_of(rows.vals)

        return cls(field.type, pieces, keep_last, version.limits.sort_bytes)

    def in_table(self, version: TableVersion, wanted: Ranges = ranges.EVERY_ID) -> Clashes:
        """Return the clashes with the `wanted` rows, even deleted ones, and maybe with others."""
        wanted = ranges.common(version.tally.landed, wanted)
        slabs = version.catalog.slabs_among(wanted)
        unindexed, found = ranges.common(version.tally.fresh, wanted), []
        for number, (keys, ids) in enumerate(self._pieces() if slabs else ()):
            for places, theirs, missed in key_holders(version, slabs, keys, self._kind):
                found.append(Clashes(theirs, ids[places]))
                unindexed = unindexed if number else ranges.union(unindexed, missed)
        return Clashes.of([*found, self.among(version, ranges.common(unindexed, wanted))])

    def among(self, version: TableVersion, ids: Ranges) -> Clashes:
        """Return the clashes with some stored rows, whose keys are read from the rows."""
        field = version.manifest.by_id.get(version.manifest.key or b"")
        if field is None or not ids:
            return Clashes()
        if ids == version.tally.fresh:
            batches = [(version.fresh.ids, [version.fresh.column(field)])]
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


def _joined(pieces: Iterator[Columns]) -> Iterator[Columns]:
    while some := list(islice(pieces, _PAGES_AT_ONCE)):
        yield Columns.concat(some)


def shown(value: pa.Scalar) -> str:
    """Return a key's value for a message."""
    if pa.types.is_temporal(value.type):  # Python's own types hold only some of these.
        return show_rank(domain_of(value.type), value.value)
    return f"{value.as_py()!r:.200}"


def duplicate(message: str, value: pa.Scalar) -> DuplicateKeyError:
    try:
        return DuplicateKeyError(message, value.as_py())
    except (ValueError, OverflowError):  # A time that Python has no type for.
        return DuplicateKeyError(message, value)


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
    return Clashes(theirs[found], ours[raw_values(at, "i4")[found]])
