"""The rows of a simulated table, and the filters on them.

Each load has a *marker*, which must be nowhere in the store once its rows are erased. It is a word
of the `tag`, a key of the object `o`, and sometimes the name of a column. Its bytes are also the
number `rank`. A row's `serial` is its time, and stays the same through updates.
"""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from tools.simulation.process import World
from tools.simulation.table_model import Row

FIRST_SERIAL = 1_700_000_000  # Seconds since 1970.


def _is_two(value: Any) -> bool:
    return value in (2, "2") or (isinstance(value, list) and 2 in value)


FILTERS: dict[str, Callable[[Row], bool]] = {
    "TRUE": lambda row: True,
    "kind = 'x'": lambda row: row["kind"] == "x",
    "NOT kind = 'x' AND key <> 'a'": lambda row: row["kind"] != "x" and row["key"] != "a",
    "search(tag, 'odd')": lambda row: row["tag"].startswith("odd"),
    "key IN ('b', 'c') OR o.a = 2": lambda row: row["key"] in ("b", "c") or _is_two(row["o"]["a"]),
}


class RowMaker:
    def __init__(self, world: World) -> None:
        self._random, self._chance = world.random, world.chance
        self._markers: list[str] = []
        self._serial = FIRST_SERIAL

    def rows(self, keys: list[str], drifts: bool = False) -> list[Row]:
        """Return one load's rows. With `drifts`, values are of several kinds, as text allows."""
        random = self._random
        self._markers.append(marker := "m" + random.randbytes(6).hex())
        shared: Row = {"tag": f"{random.choice(('odd', 'even'))} {marker}", "rank": _rank(marker)}
        # Several loads have `rare`, so that one brings it while `compact` is forgetting it.
        shared |= random.choice(({}, {}, {"rare": 1}, {marker: 1}))
        numbers = (0, 1, 2, 0.5) if self._chance(0.1) else (0, 1, 2)
        nested = (1, 2, "2", "two", [1, 2], {"b": 2}) if drifts else (0, 1, 2)
        rows = []
        for key in keys:
            self._serial += 1
            row = {"key": key, "serial": self._serial, "kind": random.choice("xy"), **shared}
            row |= {"n": random.choice(numbers), "o": {"a": random.choice(nested), marker: 1}}
            if not rows:  # A path that has only held text cannot be compared with a number.
                row["o"]["a"] = random.randrange(3)
            rows.append(row | ({"d": random.choice((1, "one", {"z": 1}))} if drifts else {}))
        return rows

    def markers_beyond(self, rows: Iterable[Row]) -> list[bytes]:
        """Return each spelling of the markers that none of some rows has."""
        kept = {row["tag"].split()[1] for row in rows}
        gone = [marker for marker in self._markers if marker not in kept]
        numbers = [_rank(marker).to_bytes(6) for marker in gone]
        return [*map(str.encode, gone), *numbers, *(each[::-1] for each in numbers)]


def _rank(marker: str) -> int:
    return int(marker[1:], 16)


def as_sent(row: Row) -> Row:
    return row | {"note": "note " + row["tag"]}


def plain(found: Row) -> Row:
    """Return a row that a query gave `as_json` as the model has it."""
    row = {k: v for k, v in found.items() if v is not None and k not in ("note", "other")}
    for name in row.keys() & {"n", "o", "d"}:
        with suppress(TypeError, ValueError):  # Then it is not JSON text, but the value itself.
            row[name] = json.loads(row[name])
    row["o"] = {key: value for key, value in row["o"].items() if value is not None}
    return row
