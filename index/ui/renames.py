"""Finds what a table or a column is called in another version, so that a view opens there too."""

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
    present = table.schema.names
    if not (missing := [name for name in wanted if name.lower() not in map(str.lower, present)]):
        return {}
    newest = store.database.store.meta.seqno
    with suppress(NotFoundError):  # The table has been dropped since.
        table = store.database.table(table_name(store, table.name, newest, [table.version]), newest)
    renamed = {former.lower(): name.lower() for former, name in table.former_names.items()}

    def latest(name: str) -> str:
        return renamed.get(name.lower(), name.lower())

    own = {latest(name): name for name in present}
    return {name: own[latest(name)] for name in missing if latest(name) in own}


def _identity(store: Store, name: str, version: int) -> int:
    return min(stream.id for stream in store.database.streams_of(name, version))
