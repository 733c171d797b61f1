"""Finds what a table or a column is called in another version, so that a view opens there too."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from index import Table
from index.ui.store import Store
from persist import ExpiredError, NotFoundError


def table_name(store: Store, name: str, version: int, named_in: Iterable[int]) -> str:
    """Return the name, in `version`, of the table that has `name` there or in other versions."""
    tables = store.tables_at(version)
    for other in () if name in tables else named_in:
        with suppress(NotFoundError, ExpiredError):
            wanted = _identity(store, name, other)
            for each in tables:
                if _identity(store, each, version) == wanted:
                    return each
    return name


def column_names(store: Store, table: Table, wanted: Collection[str]) -> dict[str, str]:
    """Return the table's own names for those of `wanted` that are its earlier or later ones."""
    present = {name.lower(): name for name in table.schema.names}
    if not (missing := [name for name in wanted if name.lower() not in present]):
        return {}
    newest = store.database.store.meta.seqno
    with suppress(NotFoundError):  # The table has been dropped since.
        table = store.database.table(table_name(store, table.name, newest, [table.version]), newest)
    links = [
        {commit.detail[: found.start()].lower(), commit.detail[found.end() :].lower()}
        for commit in table.history(None)
        if commit.action == "rename_column"
        for found in re.finditer(" to ", commit.detail)
    ]
    known = {name: _linked(name.lower(), links) & present.keys() for name in missing}
    return {name: present[own.pop()] for name, own in known.items() if len(own) == 1}


def _identity(store: Store, name: str, version: int) -> int:
    return min(stream.id for stream in store.database.streams_of(name, version))


def _linked(name: str, links: list[set[str]]) -> set[str]:
    names = {name}
    while more := [link for link in links if link & names and link - names]:
        names.update(*more)
    return names
