"""Counts, sizes and times as reports give them."""

from collections.abc import Sequence
from datetime import datetime

MOST_NAMED = 12


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def sized(size: float) -> str:
    if size < 1000:
        return f"{size} B"
    for unit in ("kB", "MB", "GB"):
        if (size := size / 1000) < 999.95:
            return f"{size:.1f} {unit}"
    return f"{size / 1000:.1f} TB"


def time_text(time: datetime) -> str:
    """A commit's time in full, so that `--as-of` finds the same version."""
    return f"{time:%Y-%m-%dT%H:%M:%S.%fZ}"


def rows_changed(added: int, deleted: int) -> str:
    """Such as "added 2 rows, deleted 1 row". It is empty if both are 0."""
    amounts = (("added", added), ("deleted", deleted))
    return ", ".join(f"{verb} {counted(rows, 'row')}" for verb, rows in amounts if rows)


def some_of(names: Sequence[str], most: int = MOST_NAMED) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
