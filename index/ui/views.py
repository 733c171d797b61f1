"""Opens a view: fixes its version, fills in what the user has not chosen, and reads the filter."""

from contextlib import suppress

from msgspec.structs import replace

from index import QueryError, Table
from index.filters.rewriting import columns_in, with_renamed
from index.ui import renames
from index.ui.catalogue import Catalogue
from index.ui.comparison import baselines
from index.ui.conditions import narrowed
from index.ui.fields import ShownField
from index.ui.filter_text import range_condition, read_filter
from index.ui.layout import PageLayout, choose_layout
from index.ui.questions import SECONDS, Answer, AtVersion, Choices
from index.ui.store import Store

_WITH_NAMES = ("table", "where", "time", "columns", "facets", "split", "order_by")


class Views:
    def __init__(self) -> None:
        self._layouts: dict[str, tuple[object, PageLayout]] = {}

    def open(self, store: Store, asked: Choices) -> Answer:
        state = store.state_at(asked.as_of)
        version, newest = state.seqno, store.database.store.meta.seqno
        name = renames.table_name(store, asked.table, version, [asked.seen or newest, newest])
        at = AtVersion(table=name, version=version, commit=state.commit_id.hex())
        opened = store.open(at)
        chosen, notes = _in_own_names(store, opened.table, asked)
        layout = self._layout(opened, store.database.store.meta.floor)

        absent: list[str] = []

        def present(*names: str | None) -> list[ShownField]:
            """A choice that was made in another version must not keep this one from opening."""
            found = []
            for each in filter(None, names):
                try:
                    found.append(opened.fields.named(each))
                except QueryError:
                    absent.append(each)
            return found

        clock = next(iter(present(chosen.time) or present(layout.time)), None)
        if clock is not None and not _holds_times(opened, clock):
            raise QueryError(f"{clock.spelled} holds neither timestamps nor dates")
        present(*chosen.columns or ())
        order = next(iter(present(chosen.order_by)), clock)
        zone = "UTC" if clock is not None and clock.kind == "date" else chosen.zone
        reading = read_filter(chosen.where, opened, zone)
        in_range = range_condition(clock, chosen.start, chosen.end)
        outer = chosen.outer and (range_condition(clock, *chosen.outer) or "TRUE")
        return {
            "at": {"table": at.table, "version": at.version, "commit": at.commit},
            "renamed": {
                each: getattr(chosen, each)
                for each in _WITH_NAMES
                if getattr(chosen, each) != getattr(asked, each)
            },
            "time": clock and clock.described(),
            "columns": layout.columns,
            "absent": absent,
            "facets": layout.facets,
            "order_by": order and order.name,
            "written": reading.written,
            "where": narrowed(reading.where, in_range),
            "baselines": baselines(reading.where, in_range, outer),
            "mistake": reading.mistake,
            "hints": reading.hints,
            "notes": [*notes, *(f"This version has no field {n}." for n in absent), *reading.notes],
        }

    def _layout(self, opened: Catalogue, floor: int) -> PageLayout:
        """Keep a table's layout, so that new rows move no columns. `gc` may erase a name in it."""
        table = opened.table
        basis, known = (table.schema.names, table.time, floor), self._layouts.get(table.name)
        if known is not None and known[0] == basis:
            return known[1]
        layout = choose_layout(opened)
        if table.count(timeout=SECONDS):
            self._layouts[table.name] = basis, layout
        return layout


def _holds_times(opened: Catalogue, field: ShownField) -> bool:
    """Of text, only the rows can tell."""
    return field.kind in ("time", "date") or any(
        each.field.parts == field.parts and each.kind == "time" for each in opened.whole()
    )


def _in_own_names(store: Store, table: Table, asked: Choices) -> tuple[Choices, list[str]]:
    """Return the choices under the names that this version has, and a note for each change."""
    names = [asked.time, asked.split, asked.order_by, *(asked.columns or ()), *(asked.facets or ())]
    used = set(filter(None, names))
    for text in (asked.where, *list(used)):
        with suppress(QueryError):  # It is too long, which reading it will say.
            used.update(columns_in(text))
    renamed = renames.column_names(store, table, used)
    changes = {asked.table: table.name} | renamed
    notes = [f"{old} is named {new} in this version." for old, new in changes.items() if old != new]
    if not renamed:
        return replace(asked, table=table.name), notes

    def own(name: str) -> str:
        return renamed.get(name) or with_renamed(name, renamed)

    return replace(
        asked,
        table=table.name,
        where=with_renamed(asked.where, renamed),
        time=asked.time and own(asked.time),
        split=asked.split and own(asked.split),
        order_by=asked.order_by and own(asked.order_by),
        columns=asked.columns and list(map(own, asked.columns)),
        facets=asked.facets and list(map(own, asked.facets)),
    ), notes
