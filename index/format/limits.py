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

    slab_bytes: int = 128 * _MIB  # How much a load or a rebuild works on at once, in each thread.
    lane_rows: int = 4096  # Lanes are built when this many settled rows lack them.
    choice_values: int = 2048  # A column's kind of index is chosen from at least this many values.
    sort_bytes: int = 128 * _MIB  # An ordered scan spills to temporary files beyond this.

    most_groups: int = 1_000_000
    most_bins: int = 100_000


_DEFAULT = TableLimits()


def table_limits(limits: Limits) -> TableLimits:
    return limits if isinstance(limits, TableLimits) else _DEFAULT
