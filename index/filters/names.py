"""Finds the column or the path that a name means."""

import difflib
import re
from collections.abc import Callable, Collection, Mapping, Sequence

import pyarrow as pa

from index.errors import QueryError
from index.filters.constants import utf8
from index.filters.paths import (
    Path,
    has_twins,
    innermost,
    is_open,
    path_at,
    step_type,
    whole_column,
)
from index.values import LOOSE
from index.values.display import printable, show_name

MAX_PARTS = 64

_MOST_LISTED = 20
_ROW_ID = "_id"
_PART = r'"(?:[^"]|"")*+"|[^".][^.]*+'


class UnknownNameError(QueryError):
    """One part of a dotted name means nothing. `part` counts from 0."""

    part = 0


class Columns(dict[str, pa.DataType]):
    """Columns, with a test for the names that are not among them but are null, and no error.

    `is_null` gets a column and a dotted path below it, or an empty text and a column's name.
    `twins` has the groups of columns that came as keys which differ only in letter case.
    """

    def __init__(
        self,
        types: Mapping[str, pa.DataType],
        is_null: Callable[[str, str], bool],
        twins: Sequence[list[str]] = (),
    ) -> None:
        super().__init__(types)
        self.is_null, self.twins = is_null, twins


def resolve_column(name: str, names: Collection[str]) -> str:
    """The column spelled exactly so, or else the only one that differs in letter case alone."""
    _check_is_string(name)
    found = _spelled(name, names, "column")
    if found is None:
        raise QueryError(_unknown(name, names))
    return found


def resolve_path(name: str, columns: Mapping[str, pa.DataType]) -> Path:
    """The column of that very name, or else what the name would mean in a filter.

    Unlike in a filter, only a part that has a dot in it needs double quotes.
    """
    _check_is_string(name)
    if (column := _spelled(name, columns, "column")) is not None:
        return whole_column(column, columns[column])
    if _is_null(columns, "", [], [name]):
        return whole_column(name, pa.null())
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*+", name):
        raise QueryError(_unknown(name, columns))
    try:
        return find_path(re.findall(_PART, name), columns)
    except UnknownNameError as error:
        raise QueryError(str(error)) from None


def find_path(written: Sequence[str], columns: Mapping[str, pa.DataType]) -> Path:
    """The path that the parts of a dotted name mean. Each part still has its quotes, if any."""
    parts = [part[1:-1].replace('""', '"') if part[0] == '"' else part for part in written]
    if len(parts) > MAX_PARTS:
        raise UnknownNameError(f"a path has at most {MAX_PARTS} parts")
    # Quoting every part reaches the field b of a even where a column is named "a.b".
    shortest = all(part[0] == '"' for part in written)
    found = _leading(parts, columns, "column", shortest)
    if found is None and 0 < parts[0].count(".") < MAX_PARTS:
        parts, shortest = [*parts[0].split("."), *parts[1:]], False
        found = _leading(parts, columns, "column", shortest)
    if found is None:
        if _is_null(columns, "", [], parts):
            return Path(".".join(parts), (), "", pa.null())
        raise UnknownNameError(_unknown_start(parts, columns))
    column, used = found
    steps: list[str] = []
    type = columns[column]
    try:
        while used < len(parts):
            type = innermost(type)
            rest = parts[used:]
            if _is_null(columns, column, steps, rest) and _lacks(type, rest, shortest):
                return Path(column, (*steps, *rest), "", pa.null())
            step, taken, type = _step(rest, type, (column, *steps), shortest)
            steps.append(step)
            used += taken
    except QueryError as error:
        unknown = UnknownNameError(str(error))
        unknown.part = max(0, used - (len(parts) - len(written)))
        raise unknown from None
    path = path_at(column, steps, columns[column])
    assert path is not None
    return path


def _is_null(columns: object, column: str, steps: list[str], parts: list[str]) -> bool:
    names = (".".join([*steps, *parts[:count]]) for count in range(1, len(parts) + 1))
    return isinstance(columns, Columns) and any(columns.is_null(column, name) for name in names)


def _lacks(type: pa.DataType, parts: list[str], shortest: bool) -> bool:
    if not pa.types.is_struct(type) or has_twins(type, parts[0]):
        return False
    utf8(".".join(parts))
    return _leading(parts, type.names, "field", shortest) is None


def _step(
    parts: list[str], type: pa.DataType, place: tuple[str, ...], shortest: bool
) -> tuple[str, int, pa.DataType]:
    """The next step below a value of this type, how many parts it takes, and its own type."""
    step, taken = parts[0], 1
    utf8(step)
    if is_open(type) or has_twins(type, step):
        return step, taken, LOOSE
    if pa.types.is_struct(type):
        if (found := _leading(parts, type.names, "field", shortest)) is None:
            advice = _advice(step, type.names, "field")
            raise QueryError(f'{_shown(place)} has no field "{printable(step[:100])}"; {advice}')
        step, taken = found
    inner = step_type(type, step)
    if inner is None:
        raise QueryError(
            f'cannot take "{printable(step[:100])}" from {_shown(place)}, '
            f"which is of type {printable(str(type)[:100])}"
        )
    return step, taken, inner


def _shown(place: tuple[str, ...]) -> str:
    return printable(".".join(map(show_name, place))[:100])


def _leading(
    parts: list[str], names: Collection[str], what: str, shortest: bool
) -> tuple[str, int] | None:
    """The name that the first few parts spell when joined by dots, and how many parts it takes."""
    counts = range(1, len(parts) + 1)
    for count in counts if shortest else reversed(counts):
        if (name := _spelled(".".join(parts[:count]), names, what)) is not None:
            return name, count
    return None


def _spelled(name: str, names: Collection[str], what: str) -> str | None:
    if name in names:
        return name
    folded = name.lower()
    found = [each for each in names if each.lower() == folded]
    if len(found) > 1:
        raise QueryError(
            f'{what} "{printable(name[:100])}" could be any of {_listed(found)}; spell it exactly'
        )
    return found[0] if found else None


def _check_is_string(name: object) -> None:
    if not isinstance(name, str):
        raise QueryError(f"a column name must be a string, not {type(name).__name__}")


def _unknown_start(parts: list[str], names: Collection[str]) -> str:
    """In a flattened table the whole name is the column's; in a nested one, its first part."""
    is_flattened = any("." in name for name in names)
    return _unknown(".".join(parts) if is_flattened else parts[0], names)


def _unknown(name: str, names: Collection[str]) -> str:
    listed = [each for each in names if each != _ROW_ID]
    return f'unknown column "{printable(name[:100])}"; {_advice(name, listed, "column")}'


def _advice(name: str, names: list[str], what: str) -> str:
    by_folded = {each.lower(): each for each in names}
    folded = name.lower()[:100]
    # At difflib's own cutoff of 0.6, words that share a few scattered letters count as close.
    close = difflib.get_close_matches(folded, by_folded, n=1, cutoff=0.65)
    if close := close or [each for each in by_folded if len(folded) > 2 and folded in each]:
        return f"did you mean {_listed([by_folded[close[0]]])}?"
    return f"the {what}s are {_listed(names)}" if names else f"there are no {what}s"


def _listed(names: list[str]) -> str:
    shown = ", ".join(printable(show_name(name)) for name in names[:_MOST_LISTED])
    return shown + (", ..." if len(names) > _MOST_LISTED else "")
