"""Turns what the user typed, and the time range, into the filter that the page runs."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from index import QueryError
from index.filters import literal
from index.filters.hints import corrections, is_bare_text, search_for
from index.filters.rewriting import in_zone, with_fixed_clock
from index.ui.catalogue import Catalogue
from index.ui.fields import Fields, ShownField
from index.ui.questions import SECONDS, Answer


class Reading(NamedTuple):
    """What the text in the filter box was taken to mean."""

    written: str | None  # As a filter that the user can go on editing.
    where: str | None  # The same, such that it selects the same rows at any time and in any zone.
    mistake: Answer | None
    hints: list[str]
    notes: list[str]


def read_filter(typed: str, opened: Catalogue, zone: str) -> Reading:
    if not typed.strip():
        return Reading(None, None, None, [], [])
    table, fields = opened.table, opened.fields
    check = partial(table.explain, timeout=SECONDS)
    try:
        check(typed)
        error = None
    except QueryError as refusal:
        error = refusal
    if is_bare_text(typed, error, opened.spellings()):
        return read_filter(search_for(typed), opened, zone)
    hints = corrections(typed, error, opened.spellings(), check)
    if error is not None:
        mistake = {"message": str(error).partition("\n")[0], "position": error.position}
        return Reading(typed, None, mistake | {"search": search_for(typed)}, hints, [])
    where, notes = typed, []
    if zone != "UTC":
        where, times = in_zone(where, _zone(zone), partial(_holds_times, fields))
        notes = [f"A time in the filter is read in the local zone, as {time}." for time in times]
    where = with_fixed_clock(where, datetime.now(UTC), table.schema.names)
    return Reading(typed, where, None, hints, notes)


def range_condition(clock: ShownField | None, start: str | None, end: str | None) -> str | None:
    bounds = []
    for operator, instant in ((">=", start), ("<", end)):
        if clock is not None and instant is not None:
            try:
                moment = np.datetime64(instant.removesuffix("Z"))
            except ValueError:
                moment = None
            # With nine decimals, NumPy wraps round outside the years 1678 to 2262.
            if moment is None or str(moment)[:19] != instant[:19]:
                raise QueryError(f"{instant} is not a time that a range can have")
            bounds.append(f"{clock.spelled} {operator} {literal(moment)}")
    return " AND ".join(bounds) or None


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise QueryError(f"the time zone {name!r} is not known here") from None


def _holds_times(fields: Fields, name: str) -> bool:
    with suppress(QueryError):
        return fields.named(name).kind == "time"
    return False
