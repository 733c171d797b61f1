"""Notes for a column that gets times both with and without a time zone. Both are taken as UTC."""

from collections.abc import Iterator

import pyarrow as pa

from index.input.notes import Notes
from index.input.options import Settings
from index.values.parsing import dates
from index.values.parsing.checks import any_match
from index.values.types import is_list

_NAIVE = r"[T ]\d\d:\d\d(:\d\d(\.\d+)?)?$"


def has_other_zoning(iso: pa.Array, kind: pa.DataType) -> bool:
    """Whether some ISO text has a zone though the timestamp type has none, or the reverse."""
    return pa.types.is_timestamp(kind) and any_match(iso, _NAIVE if kind.tz else dates.ZONED)


def with_other_zoning(kind: pa.DataType) -> pa.DataType:
    return pa.timestamp(kind.unit, None if kind.tz else "UTC")


class ZoneWatch:
    """Compares the timestamps of one load with the table's, or else with the load's first."""

    def __init__(self, settings: Settings, notes: Notes) -> None:
        self._settings, self._notes = settings, notes
        self._zoned: dict[str, bool] = {}

    def see(self, column: str, kind: pa.DataType) -> None:
        for path, zoned in _timestamps(column, kind):
            if self._settings.is_named(column) or self._settings.is_named(path):
                continue
            if (folded := path.casefold()) not in self._zoned:
                self._zoned[folded] = self._in_table(column, path).get(folded, zoned)
            if zoned != self._zoned[folded]:
                text = _note(path, zoned)
                self._notes.add_once(text, text)

    def _in_table(self, *names: str) -> dict[str, bool]:
        """A field of a struct may be in the table as such, or flattened to a column of its own."""
        kinds = {name: kind for name in names if (kind := self._settings.known.get(name))}
        return {p.casefold(): z for each in kinds.items() for p, z in _timestamps(*each)}


def _timestamps(path: str, kind: pa.DataType) -> Iterator[tuple[str, bool]]:
    """Yield the path of each timestamp in a type, and whether it has a zone."""
    if pa.types.is_timestamp(kind):
        yield path, kind.tz is not None
    elif not kind.num_fields:
        return
    elif is_list(kind):
        yield from _timestamps(path, kind.value_type)
    elif pa.types.is_map(kind):
        yield from _timestamps(path, kind.item_type)
    else:
        for field in kind:
            yield from _timestamps(f"{path}.{field.name}", field.type)


def _note(path: str, zoned: bool) -> str:
    if zoned:
        return (
            f"column {path!r} has no time zone, so times that have one were stored in UTC. They "
            "compare rightly with its other times only if those are in UTC too"
        )
    return (
        f"column {path!r} has a time zone, so times that have none were taken to be in UTC. "
        "If they are local times, give them their zone"
    )
