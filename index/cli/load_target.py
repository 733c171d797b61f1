"""The table that `load` writes to: making it, or checking that the flags agree with it."""

import shlex
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

import index
from index import Database, Files, LoadReport, QueryError, Table
from index.cli.arguments import open_to_write
from index.cli.errors import CommandError
from index.cli.output.amounts import MOST_NAMED, some_of
from index.filters import quote_name, resolve_path
from index.input import find_entries
from persist import NotFoundError


class NothingToLoadError(Exception):
    """There is no store yet, and `--new-only` has found no file to make one for."""


@dataclass(frozen=True)
class LoadTarget:
    """The flags of `load` that are about the table, and not about reading its input."""

    name: str
    indexed: list[str] | None
    searched: list[str] | None
    key: str | None
    time: str | None
    on_conflict: Literal["error", "ignore", "replace"]
    replace_where: str | None
    params: Mapping[str, object]
    idempotency_key: str | None

    def open(self, store: str, files: Files) -> Database:
        """Open the store. Make it only if the load has a chance."""
        # With no key, a load that settles conflicts can only be meant for a table that is there.
        if self.on_conflict != "error" and self.key is None:
            return open_to_write(store)
        with suppress(NotFoundError):
            database = open_to_write(store)
            database.tables()
            return database
        # This lists the files a second time, but only for the load that makes the store.
        listing = find_entries(files)
        if files.new_only and not (listing.failures or any(e.ref.size for e in listing.entries)):
            raise NothingToLoadError
        return index.open(store)

    def load(
        self,
        database: Database,
        data: object,
        executor: Executor | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> LoadReport:
        """Check the flags, and then make the table or add to it."""
        self.check(database)
        return self.commit(database, data, executor, progress)

    def commit(
        self,
        database: Database,
        data: object,
        executor: Executor | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> LoadReport:
        return database.load(
            self.name,
            data,
            index=self.indexed,
            key=self.key,
            search=self.searched,
            time=self.time,
            on_conflict=self.on_conflict,
            replace_where=self.replace_where,
            params=self.params,
            idempotency_key=self.idempotency_key,
            executor=executor,
            progress=progress,
            on_lost_race=lambda: self.check(database),
        )

    def check(self, database: Database) -> bool:
        """Say whether the table exists. Refuse flags that do not agree with it."""
        if self.name not in database.tables():
            if self.on_conflict != "error" and self.key is None:
                flag = "--upsert" if self.on_conflict == "replace" else "--on-conflict"
                raise CommandError(
                    f"there is no table {self.name!r}. To make it with {flag}, add --key"
                )
            return False
        if (self.key, self.time, self.indexed, self.searched) != (None,) * 4:
            table = database.table(self.name)
            self._check_key(table)
            if self.time is not None:
                self._check_time(table, self.time)
            if self.indexed is not None:
                asked = [*self.indexed, *filter(None, [table.key])]
                self._check_listed(table, "index", asked, table.indexed)
            if self.searched is not None:
                self._check_listed(table, "search", self.searched, table.searched)
        return True

    def _check_key(self, table: Table) -> None:
        if self.key is not None and self.key.lower() != (table.key or "").lower():
            has = "no key" if table.key is None else f"the key {table.key!r}"
            raise CommandError(
                f"--key {self.key}: the table {self.name!r} has {has}, which not even `bitstrata "
                "alter` can change. Leave the flag out, or load into a new table"
            )

    def _check_time(self, table: Table, asked: str) -> None:
        types = _types_of(table)
        if not types:  # It has had no data to take a time from.
            return
        with suppress(QueryError):
            if quote_name(resolve_path(asked, types)).lower() == (table.time or "").lower():
                return
        has = "no time" if table.time is None else f"its time in {table.time}"
        raise CommandError(
            f"--time {asked}: the table {self.name!r} has {has}. Leave the flag out, or first run: "
            f"bitstrata alter STORE {shlex.quote(self.name)} --time {shlex.quote(asked)}"
        )

    def _check_listed(self, table: Table, flag: str, asked: list[str], has: list[str]) -> None:
        types = _types_of(table)
        wanted, missing = set(), []
        for name in asked if types else ():
            try:
                path = resolve_path(name, types)
            except QueryError:
                missing.append(name)
                continue
            wanted.add(path.name)
            # A column that has no type yet gets its index with its first values.
            if path.name not in has and not pa.types.is_null(types[path.column]):
                missing.append(name)
        changes = {"add": missing, "drop": [name for name in has if name not in wanted]}
        flags = [f"--{verb}-{flag} {_listed(names)}" for verb, names in changes.items() if names]
        if flags:
            verb = "indexes" if flag == "index" else "has a search index on"
            listed = some_of(has) or "no column"
            raise CommandError(
                f"--{flag}: the table {self.name!r} {verb} {listed}. Leave the flag out, or first "
                f"run: bitstrata alter STORE {shlex.quote(self.name)} {' '.join(flags)}"
            )


def _types_of(table: Table) -> dict[str, pa.DataType]:
    return {field.name: field.type for field in table.schema}


def _listed(names: list[str]) -> str:
    return shlex.quote(",".join(names)) if len(names) <= MOST_NAMED else "..."
