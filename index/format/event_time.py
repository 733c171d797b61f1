"""Which of a table's paths is most likely the time of its events."""

import re
from collections.abc import Iterable

import pyarrow as pa

from index.values.types import is_moment

# With letters alone, in lower case, and the most telling first.
_NAMES = (
    *("eventtime", "timestamp", "time", "ts", "datetime", "timeunixnano", "realtimetimestamp"),
    *("eventtimestamp", "eventts", "occurredat", "loggedat", "logtime", "start", "starttime"),
    *("createdat", "created", "at", "epoch", "unixtime", "t", "date", "day"),
)
_TELLING = re.compile(r"(?:time|stamp|epoch|[_.-]ts|[_.-]at|(?-i:At|Ts))(?:_?[mun]?s)?$", re.I)


def is_telling(name: str) -> bool:
    """Say whether a name suggests a time, so that numbers under it may count from 1970."""
    return _letters(name) in _NAMES or _TELLING.search(name) is not None


def likeliest_time(
    found: Iterable[tuple[str, tuple[str, ...], pa.DataType]],
) -> tuple[str, tuple[str, ...]] | None:
    """Choose among columns and paths, each with its type: by name, then depth, then order."""

    def rank(each: tuple[str, tuple[str, ...], pa.DataType]) -> tuple[bool, bool, int, int]:
        column, steps, kind = each
        name = _letters((column, *steps)[-1].rpartition(".")[2])
        place = _NAMES.index(name) if name in _NAMES else len(_NAMES)
        return pa.types.is_date(kind), place == len(_NAMES), len(steps), place

    best = min((each for each in found if is_moment(each[2])), key=rank, default=None)
    return None if best is None else best[:2]


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())
