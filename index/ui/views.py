"""Opens a view: fixes its version, fills in what the user has not chosen, and reads the filter."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import pyarrow as pa
from msgspec.structs import replace

from index import QueryError, Table
from index.filters.rewriting import columns_in, with_renamed
from index.ui import renames
from index.ui.conditions import narrowed
from index.ui.fields import Fields, ShownField
from index.ui.filter_text import range_condition, read_filter
from index.ui.layout import PageLayout, choose_layout
from index.ui.questions import SECONDS, Answer, AtVersion, Choices
from index.ui.store import Store

_MOST_FIELDS = 5000
_WITH_NAMES = ("table", "where", "time", "columns", "facets", "split", "order_by")


class Views:
    def __init__(self) -> None:
        self._layouts: dict[str, tuple[pa.Schema, PageLayout]] = {}

    def open(self, store: Store, asked: Choices) -> Answer:
        state = store.state_at(asked.as_of)
        version, newest = state.seqno, store.database.store.meta.seqno
        name = renames.table_name(store, asked.table, version, [asked.seen or newest, newest])
        at = AtVersion(table=name, version=version, commit=state.commit_id.hex())
        table = store.table(at)
        chosen, notes = _in_own_names(store, table, asked)
        fields = Fields(table.schema)
        listed = list(islice(fields, _MOST_FIELDS))
        layout = self._layout(table, listed)

        absent: list[str] = []

        def present(*names: str | None) -> list[ShownField]:
            """A choice that was made in another version must not keep this one from opening."""
            found = []
            for each in filter(None, names):
                try:
                    found.append(fields.named(each))
                except QueryError:
                    absent.append(each)
            return found

        clock = next(iter(present(chosen.time) or present(layout.time)), None)
        if clock is not None and clock.kind not in ("time", "date"):
            raise QueryError(f"{clock.spelled} holds neither timestamps nor dates")
        present(*chosen.columns or ())
        order = next(iter(present(chosen.order_by)), clock)
        zone = "UTC" if clock is not None and clock.kind == "date" else chosen.zone
        reading = read_filter(chosen.where, table, fields, zone)
        in_range = range_condition(clock, chosen.start, chosen.end)
        return {
            "at": {"table": at.table, "version": at.version, "commit": at.commit},
            "renamed": {
                each: getattr(chosen, each)
                for each in _WITH_NAMES
                if getattr(chosen, each) != getattr(asked, each)
            },
            "fields": list(islice(_described(table, listed, layout), _MOST_FIELDS)),
            "key": table.key,
            "time": clock and clock.described(),
            "columns": layout.columns,
            "absent": absent,
            "facets": layout.facets,
            "order_by": order and order.name,
            "written": reading.written,
            "where": narrowed(reading.where, in_range),
            "mistake": reading.mistake,
            "hints": reading.hints,
            "notes": [*notes, *(f"This version has no field {n}." for n in absent), *reading.notes],
        }

    def _layout(self, table: Table, fields: list[ShownField]) -> PageLayout:
        """Keep a table's layout while its schema lasts, so that new rows move no columns."""
        schema, known = table.schema, self._layouts.get(table.name)
        if known is not None and known[0] == schema:
            return known[1]
        layout = choose_layout(table, fields)
        if table.count(timeout=SECONDS):
            self._layouts[table.name] = schema, layout
        return layout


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


def _described(table: Table, fields: list[ShownField], layout: PageLayout) -> Iterator[Answer]:
    """Yield each field of the schema, and after it the keys that were seen inside it."""
    for field in fields:
        for each in (field, *layout.keys.get(field.name, ())):
            yield each.described() | {"in_schema": each is field}
