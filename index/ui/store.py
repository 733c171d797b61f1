"""The store behind the page, and its tables at the versions that the page names."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

from index import Database
from index.render.versions import read_version
from index.ui.catalogue import Catalogue
from index.ui.failures import ReplacedError
from index.ui.questions import AtVersion
from persist import BlobMeta, CorruptionError, StorageError

_KEPT_TABLES = 8


class Store:
    """One opening of the store."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._opened = lru_cache(_KEPT_TABLES)(lambda *at: Catalogue(database.table(*at)))

    def state_at(self, as_of: str | None) -> BlobMeta:
        """Return the version that the user has asked for. The page writes version 44 as v44."""
        store = self.database.store
        if as_of is None:
            return store.refresh()
        if re.fullmatch("[vV][0-9]+", as_of) and as_of not in dict(store.refresh().pins):
            as_of = as_of[1:]
        return store.at(read_version(as_of)).meta

    def tables_at(self, version: int) -> list[str]:
        return Database(self.database.store.at(version)).tables()

    def check(self, version: int, commit: str) -> None:
        """Ask the storage whether a version may still be read.

        The cache can hold all of a version that `gc` has erased, so nothing else would notice.
        """
        store = self.database.store
        is_there = version <= store.meta.seqno or version <= store.refresh().seqno
        if not is_there or store.at(version).meta.commit_id.hex() != commit:
            raise ReplacedError(f"version {version} was one of the store that was here before")

    def open(self, asked: AtVersion) -> Catalogue:
        self.check(asked.version, asked.commit)
        return self._opened(asked.table, asked.version)


class Reopening:
    """Opens the store again after it has failed, since another may have taken its place."""

    def __init__(self, open: Callable[[], Database]) -> None:
        self._open = open
        self._store: Store | None = Store(open())

    @contextmanager
    def store(self) -> Iterator[Store]:
        self._store = store = self._store or Store(self._open())
        try:
            yield store
        except (StorageError, CorruptionError):
            self._store = None  # It is not closed, because other requests may still be using it.
            raise

    def close(self) -> None:
        if self._store is not None:
            self._store.database.close()
