"""The index of hashes, for columns in which nearly every value is different.

It takes about 4 bytes a row, however long the values are. Of a value's 27-bit hash, 15 bits are the
term. The other 12 go above the 20 bits of the row's position, in the posting. A look-up thus reads
one block of postings, and names a wrong row in one bucket of 128; the rows then decide.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyroaring import BitMap

from index.bitmap import posting
from index.bitmap.keys import buckets_of, keys_of
from index.bitmap.posting import BUCKET_BITS, BUCKET_SIZE
from index.filters import Among, Contains, OnePath
from index.format.ids import SEGMENT_BUCKET_BITS, Buckets, add_ids
from index.format.manifest import Index, Variant
from index.format.postings import entry_key, entry_stem
from index.indexes.interface import PathValues, Probe, Verdict
from index.indexes.posted import FEW_TERMS, Listing, PostedKind, holders_in_ranges, verdict
from index.indexes.values import single_keys, sought
from index.scan import BitmapKey
from index.values import encode_keys
from index.values.keys import ordinals_of_keys
from persist.bulk import Columns, Mask, binary_array, binary_buffers, binary_from

_HASH_BITS, _LOW_BITS = 27, 32 - BUCKET_BITS
_TERM_BYTES = 2
_HASHED_BYTES = 256  # Of a longer value, only this many leading bytes and the last eight count.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MOST_VALUES = 100_000
_KEPT_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def hashed(keys: pa.Array) -> NDArray[np.uint64]:
    """Return the hash of each key. It is stored, so docs/format-tables.md defines it."""
    offsets, data = binary_buffers(keys)
    padded = np.zeros(offsets[-1] - offsets[0] + 8, np.uint8)
    padded[:-8] = np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]]
    words = np.ndarray((len(padded) - 7,), "<u8", padded, strides=(1,))
    starts, lengths = offsets[:-1] - offsets[0], np.diff(offsets)
    state = _mixed(lengths.astype(np.uint64))
    shortest, longest = int(lengths.min()), int(lengths.max())
    for at in range(0, min(longest, _HASHED_BYTES), 8):
        if at + 8 <= shortest:
            state = _mixed(state ^ words[starts + at])
        else:
            rows = np.flatnonzero(lengths > at)
            word = words[starts[rows] + at] & _KEPT_BYTES.take(lengths[rows] - at, mode="clip")
            state[rows] = _mixed(state[rows] ^ word)
    if longest > _HASHED_BYTES:
        rows = np.flatnonzero(lengths > _HASHED_BYTES)
        state[rows] = _mixed(state[rows] ^ words[starts[rows] + lengths[rows] - 8])
    return state * _MULTIPLIER >> np.uint64(64 - _HASH_BITS)


def _mixed(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    state *= _MULTIPLIER
    state ^= state >> np.uint64(32)
    return state


def _terms(numbers: NDArray[np.uint64]) -> pa.Array:
    return binary_from(np.full(len(numbers), _TERM_BYTES), numbers.astype(">u2"))


class _Hashes(PostedKind):
    def listing(self, rows: PathValues) -> Listing:
        values, positions = rows.present
        hashes = np.concatenate([hashed(encode_keys(each)) for each in values.chunks if len(each)])
        pairs = hashes << np.uint64(BUCKET_BITS) | positions
        pairs.sort()
        pairs = pairs[np.r_[True, pairs[1:] != pairs[:-1]]]
        terms = pairs >> np.uint64(32)
        starts = np.flatnonzero(np.r_[True, terms[1:] != terms[:-1]])
        return _terms(terms[starts]), starts, pairs.astype(np.uint32)

    def serves(self, leaf: OnePath) -> bool:
        if not isinstance(leaf, Among | Contains):
            return False
        values = sought(leaf)[0]
        step = 1 if values.domain.width else b"\0"
        return len(values.edges) > 1 and values.edges[0] + step == values.edges[1]

    def keys_for(self, index: Index, leaf: OnePath) -> Iterator[BitmapKey]:
        assert isinstance(leaf, Among | Contains)
        for variant in index.variants:
            keys = single_keys(sought(leaf)[0], variant, FEW_TERMS)
            yield from (entry_key(variant.id, term) for term in _sought_terms(keys)[1])

    def lookup(self, index: Index, leaf: OnePath, probe: Probe) -> Verdict | None:
        assert isinstance(leaf, Among | Contains)
        hits = BitMap()
        for variant in index.variants:
            if (own := _holders(probe, variant, leaf)) is None:
                return None
            hits |= own
        return verdict(leaf, probe, hits, False, sought(leaf)[1])


def _sought_terms(keys: list[bytes] | None) -> tuple[NDArray[np.uint64], list[bytes]]:
    """Return the hashes of some keys, and their terms. Both are sorted."""
    hashes = np.sort(hashed(binary_array(keys))) if keys else np.empty(0, np.uint64)
    return hashes, sorted({(each >> _LOW_BITS).to_bytes(_TERM_BYTES) for each in hashes.tolist()})


def _holders(probe: Probe, variant: Variant, leaf: Among | Contains) -> BitMap | None:
    name = "hashes", variant.id, id(leaf)
    if name not in probe.meter.memo:
        keys = single_keys(sought(leaf)[0], variant, _MOST_VALUES)
        hashes, terms = _sought_terms(keys)
        probe.meter.memo[name] = keys, hashes, [(term, term + b"\0") for term in terms]
    keys, hashes, spans = probe.meter.memo[name]
    if not keys:
        return None if keys is None else BitMap()
    skip = len(entry_stem(variant.id, probe.bucket >> SEGMENT_BUCKET_BITS))
    wanted = partial(_has_term, hashes >> np.uint64(_LOW_BITS))
    return holders_in_ranges(probe, variant, leaf, spans, wanted, partial(_collect, hashes, skip))


def _among(numbers: NDArray[np.integer], rising: NDArray[np.uint64]) -> Mask:
    found: Mask = rising.take(rising.searchsorted(numbers), mode="clip") == numbers
    return found


def _has_term(wanted: NDArray[np.uint64], terms: pa.Array) -> Mask:
    return _among(ordinals_of_keys(terms, _TERM_BYTES), wanted)


def _collect(hashes: NDArray[np.uint64], skip: int, rows: Columns, found: Buckets) -> None:
    owners, entries = posting.decode_many(rows.vals).flattened()
    terms = ordinals_of_keys(keys_of(rows.keys, skip), _TERM_BYTES)
    own = _among(terms[owners] << np.uint64(_LOW_BITS) | entries >> BUCKET_BITS, hashes)
    bases = buckets_of(rows.keys)[owners[own]] << BUCKET_BITS
    add_ids(found, bases + (entries[own] & (BUCKET_SIZE - 1)))


HASHES = _Hashes()
