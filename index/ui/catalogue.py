"""The fields that a version of a table has: those of its schema, and those that its rows hold."""

from collections.abc import Iterator
from typing import NamedTuple

from index import Table
from index.ui.fields import Fields, ShownField, parts_of
from index.ui.questions import SECONDS, Answer

_RECENT_ROWS = 20_000


class Entry(NamedTuple):
    field: ShownField
    kinds: list[str]  # Of its values. An object, and a field that no row has, has none.
    rows: int

    @property
    def kind(self) -> str:
        is_known = len(self.kinds) == 1 and self.field.kind != "time"
        return self.kinds[0] if is_known else self.field.kind

    def described(self) -> Answer:
        own = {"kind": self.kind, "kinds": self.kinds, "rows": self.rows}
        return self.field.described() | own | {"is_zoned": self.field.kind == "time"}


class Catalogue:
    def __init__(self, table: Table) -> None:
        self.table, self.fields = table, Fields(table.schema, table.time)
        self._whole: list[Entry] | None = None
        self._recent: list[Entry] | None = None

    def whole(self) -> list[Entry]:
        if self._whole is None:
            self._whole = self._entries(None)
        return self._whole

    def recent(self) -> list[Entry]:
        """Return the fields of the rows that were added last, which is quick in any table."""
        if self._recent is None:
            has_ids = "_id" not in self.table.schema.names
            last = self.table.page(None, 1, columns=[], timeout=SECONDS).ids if has_ids else []
            is_long = last and last[0] > 2 * _RECENT_ROWS
            self._recent = (
                self._entries(f"_id > {last[0] - _RECENT_ROWS}") if is_long else self.whole()
            )
        return self._recent

    def spellings(self) -> Iterator[str]:
        """Yield the names of the recent fields as a filter has them, the commonest first."""
        for each in sorted(self.recent(), key=lambda each: -each.rows):
            yield each.field.spelled

    def _entries(self, where: str | None) -> list[Entry]:
        """Return the fields in the order of a tree, in which each has its parents before it."""
        found = {field.parts: Entry(field, [], 0) for field in self.fields}
        for leaf in self.table.fields(where, timeout=SECONDS).to_pylist():
            parts = parts_of(leaf["path"])
            for parent in (parts[:depth] for depth in range(2, len(parts))):
                if parent not in found and (field := self.fields.at(parent)):
                    found[parent] = Entry(field._replace(kind="object"), [], 0)
            if field := self.fields.at(parts):
                found[parts] = Entry(field, leaf["kinds"], leaf["count"])
        places = {name: at for at, name in enumerate(self.table.schema.names)}
        return [found[parts] for parts in sorted(found, key=lambda p: (places[p[0]], p[1:]))]
