"""Text that is nearly all different is stored only in the rows, which are slow to read.

Its index lists the rows by hash. Equal values share a hash, so a hash's count bounds a value's, and
only the rows of common hashes need be read.
"""

import numpy as np
import pyarrow as pa
from pyroaring import BitMap

from index.columns.lanes import Lane
from index.indexes.hashes import HASH_INDEX, as_terms, terms_for
from index.indexes.values import VALUE_INDEX
from index.query.compare.counts import NO_COUNTS, Counts, Rows, counted_in
from index.values import is_text
from index.values.hashing import hashed
from index.values.spelling import printed
from persist.bulk import order_of, take


def is_hashed(lane: Lane) -> bool:
    return not lane.head.zones and HASH_INDEX.covers(lane.head) and is_text(lane.type)


def counted_hashes(lane: Lane, rows: Rows) -> Counts:
    """Count some rows by the hashes of their values in a lane that is hashed or stored."""
    if not is_hashed(lane):
        return as_hashes(counted_in([lane], rows))
    terms, counts = [], []
    for page in HASH_INDEX.postings(lane).pages():
        places, holders = page.numbers_of(np.arange(len(page.terms)))
        terms.append(page.terms)
        counts.append(np.bincount(places[rows.mask[holders]], minlength=len(page.terms)))
    return Counts(pa.concat_arrays(terms), np.concatenate(counts)).at_least(1)


def as_hashes(found: Counts) -> Counts:
    values, counts = found.at_least(1)
    return Counts(as_terms(hashed(_keys(values))), counts) if len(values) else NO_COUNTS


def rows_that_may_have(lane: Lane, values: pa.Array | None, hashes: pa.Array | None) -> BitMap:
    """Return the rows of a lane that may have one of some values, or of some hashes."""
    if is_hashed(lane) and values is not None:
        return HASH_INDEX.postings(lane).holders_of(terms_for(_keys(values)))
    if is_hashed(lane) and hashes is not None:
        return HASH_INDEX.postings(lane).holders_of(_sorted(hashes))
    if values is not None and is_text(lane.type) and VALUE_INDEX.covers(lane.head):
        return VALUE_INDEX.postings(lane).holders_of(_sorted(_keys(values)))
    return lane.rows


def _keys(values: pa.Array) -> pa.Array:
    return printed(values).view(pa.large_binary())


def _sorted(keys: pa.Array) -> pa.Array:
    return take(keys, order_of(keys, presorted=False))
