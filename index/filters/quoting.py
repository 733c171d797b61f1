"""Writes names and values as filter text that reads back as the same name or value."""

import math
from collections.abc import Collection
from decimal import Decimal

import numpy as np

from index.filters import constants
from index.filters.moments import Moment
from index.filters.paths import Path
from index.filters.tokens import RESERVED, TRUTHS
from index.values.display import show_clock, show_name, show_text
from index.values.domain import DAY, SECOND

_PLAIN_DAYS = range(-719_162, 2_932_897)  # The years 1 to 9999.


def quote_name(name: str | Path, columns: Collection[str] = ()) -> str:
    """A column's name, a dotted name or a path as filter text, in double quotes where needed.

    Where one of `columns` is named `a.b`, the field `b` of `a` is written `"a"."b"`.
    """
    first, *rest = parts = (name.column, *name.steps) if isinstance(name, Path) else (name,)
    longer = {".".join(parts[:count]).lower() for count in range(2, len(parts) + 1)}
    if longer and not longer.isdisjoint(map(str.lower, columns)):
        return ".".join(map(_quoted, parts))
    is_keyword = first.upper() in RESERVED or first.upper() in TRUTHS
    is_bare = not is_keyword and (first[:1].isalpha() or first[:1] == "_")
    start = show_name(first) if is_bare else _quoted(first)
    return ".".join([start, *map(show_name, rest)])


def _quoted(part: str) -> str:
    return '"' + part.replace('"', '""') + '"'


def literal(value: object) -> str:
    """Filter text for anything that can be a parameter. A list is written as it goes after IN.

    Raises:
        QueryError: The value is of a type that filters do not have.
    """
    if constants.is_list(value):
        return f"({', '.join(map(_constant, constants.from_python_list(value)))})"
    return _constant(constants.from_python(value))


def show_constant(value: constants.Constant) -> str:
    """A constant for people to read: shortened, with nothing that a terminal would act on."""
    return show_text(value) if isinstance(value, str) else _constant(value)[:100]


def _constant(value: constants.Constant) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return "TRUE" if value else "FALSE"
        case str():
            return "'" + value.replace("'", "''") + "'"
        case bytes():
            return f"x'{value.hex()}'"
        case Moment():
            return _moment(value)
        case float():
            return repr(value) if math.isfinite(value) else f"'{value}'::DOUBLE"
    return f"{Decimal(value):f}"


def _moment(value: Moment) -> str:
    if value.kind == "time":
        return f"'{show_clock(value.nanoseconds)}'"  # TIME '...' would drop nanoseconds.
    if value.kind == "duration":
        seconds, fraction = divmod(abs(value.nanoseconds), SECOND)
        number = f"{seconds}.{fraction:09}".rstrip("0").rstrip(".")
        return f"INTERVAL '{'-' * (value.nanoseconds < 0)}{number} seconds'"
    days, time = divmod(value.nanoseconds, DAY)
    if days not in _PLAIN_DAYS:
        return f"(TIMESTAMP 'epoch' + {_moment(Moment('duration', value.nanoseconds))})"
    date = np.datetime64(days, "D")
    if value.kind == "date" and not time:
        return f"DATE '{date}'"
    return f"{'TIMESTAMP_NS' if time % 1000 else 'TIMESTAMP'} '{date} {show_clock(time)}'"
