"""The sizes at which a table changes what it does. Tests pass small ones to reach every path."""

from dataclasses import dataclass

from persist.bulk import Limits

_KIB, _MIB = 1024, 1024 * 1024


@dataclass(frozen=True, slots=True, kw_only=True)
class TableLimits(Limits):
    """A store's limits, with those of its tables. A `Runtime` carries them."""

    # An append within both of these is stored as fresh rows: inside its log entry, with no index.
    fresh_rows: int = 4096
    fresh_bytes: int = 96 * _KIB  # As stored.
    fresh_appends: int = 32  # Fresh rows are settled after this many appends, or either size above.

    slab_bytes: int = 384 * _MIB  # The most that a slab's rows weigh, in about their bytes.
    merged_slabs: int = 6  # A writer merges a bucket's small slabs once this many are alike.
    unique_values: int = 2048  # Fewer values than this are never judged to be all different.
    chunked_values: int = 16_384  # A lane with more values than this is stored in chunks.
    named_keys: int = 1024  # In a slab, the most keys of one object that get paths of their own.
    named_paths: int = 8192  # The same for all the objects of a column together.
    sort_bytes: int = 128 * _MIB  # An ordered scan spills to temporary files beyond this.
    batch_rows: int = 10_000  # A consumer's batch is within both of these.
    batch_bytes: int = 8 * _MIB

    most_groups: int = 1_000_000
    most_bins: int = 100_000


_DEFAULT = TableLimits()


def table_limits(limits: Limits) -> TableLimits:
    return limits if isinstance(limits, TableLimits) else _DEFAULT
