"""`open`, and the `Database` that it returns."""

from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from index.api.loading import Loading
from index.api.table import Table
from index.format.lazy import LazyModule
from index.format.streams import (
    CODECS,
    find_table,
    require_table,
    table_names,
)
from index.format.version import TableVersion
from index.query.live import LiveTable
from index.query.log import LogEntry, read_log
from index.upkeep.report import CompactReport
from persist import (
    Codec,
    CorruptionError,
    ExpiredError,
    Store,
    StreamRegistration,
)
from persist.bulk import CACHE_BYTES, Handle, Location, Version, open_lazily
from persist.commands import Destroy

if TYPE_CHECKING:
    from index.upkeep import compact as compacting
    from index.upkeep import verify as verification
    from index.write import alter as altering
else:
    verification = LazyModule("index.upkeep.verify")
    altering = LazyModule("index.write.alter")
    compacting = LazyModule("index.upkeep.compact")


def open(
    location: Location,
    *,
    read_only: bool = False,
    create: bool = True,
    codecs: Iterable[Codec] = (),
    client: Any = None,
    cache_bytes: int = CACHE_BYTES,
    timeout: float | None = None,
) -> "Database":
    """Open the tables of a store.

    Args:
        location: A folder's path, `s3://bucket/prefix`, `memory://` or a `Blob` of your own.
        read_only: Refuse every write, and never create the store.
        create: Whether an empty place becomes a new store.
        codecs: Codecs of your own, for streams that share the store with the tables.
        client: A boto3 S3 client to use in place of the default one.
        cache_bytes: The most memory that the handle keeps between queries, in bytes.
        timeout: Seconds for which a commit, or one read, waits for an S3 server that fails or
            hangs. By default `$BITSTRATA_STORAGE_TIMEOUT`, or else 60.

    Returns:
        The database. Close it when you are done, or use it in a `with` block.

    Raises:
        NotFoundError: There is no store there, and none may be created.
        StorageError: The storage failed, holds something else, or has a newer format.
    """
    options = {"read_only": read_only, "create": create, "codecs": codecs, "client": client}
    return Database(open_lazily(location, cache_bytes=cache_bytes, timeout=timeout, **options))


class Database(Loading):
    """The tables of one store. Threads may share it, and it goes on working after `fork`.

    Args:
        store: An open `persist.Store`, which stays available as the attribute `store`. `index.open`
            is the usual way to get a database.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self._handle = Handle.of(store, CODECS.values())

    def __repr__(self) -> str:
        return f"Database({str(self._handle)!r})"

    def __getitem__(self, name: str) -> Table:
        return self.table(name)

    def __contains__(self, name: object) -> bool:
        return name in self.tables()

    __iter__ = None  # Python would otherwise iterate by asking for the tables 0, 1 and so on.

    def tables(self) -> list[str]:
        """Return the tables' names, sorted."""
        return table_names(self._handle.current())

    def table(self, name: str, as_of: Version | None = None) -> Table:
        """Open a table.

        Args:
            name: The table's name.
            as_of: A pin, a seqno or a datetime, for a table that is fixed there and read-only. By
                default it is live: each query sees every commit that was acknowledged before it.

        Returns:
            A handle on the table, which threads may share.

        Raises:
            NotFoundError: There is no such table, pin or version.
            ExpiredError: `gc` has passed the version.
        """
        handle = self._handle if as_of is None else self._handle.at(as_of)
        # On S3, save a round trip by opening on an unconfirmed state. The first query confirms it.
        if handle.remote and (meta := handle.first_look()) and (streams := find_table(meta, name)):
            with suppress(ExpiredError, CorruptionError):
                return Table(LiveTable(TableVersion(handle, streams, meta), confirmed=False))
        meta = handle.current()
        when = "" if as_of is None else f" at version {meta.seqno}"
        return Table(LiveTable(TableVersion(handle, require_table(meta, name, when), meta)))

    def log(self, limit: int | None = 50) -> list[LogEntry]:
        """Return the store's newest commits, newest first.

        Args:
            limit: The most commits to return, or None for all that `gc` has left.
        """
        return read_log(self._handle, limit)

    def streams_of(self, name: str, as_of: Version | None = None) -> list[StreamRegistration]:
        """Return the streams that hold a table.

        Args:
            name: The table's name.
            as_of: A pin, a seqno or a datetime. By default, the newest version.

        Raises:
            NotFoundError: There is no such table, pin or version.
        """
        handle = self._handle if as_of is None else self._handle.at(as_of)
        return list(require_table(handle.current(), name).by_role.values())

    def rename_table(self, name: str, new_name: str) -> int:
        """Rename a table. Open handles and cursors go on working.

        Args:
            name: Its present name.
            new_name: A name that no table has.

        Returns:
            The new version.

        Raises:
            NotFoundError: There is no such table.
            RejectedError: The new name is taken.
        """
        self._handle.check_writable()
        meta = self._handle.current()
        version = TableVersion(self._handle, require_table(meta, name), meta)
        return altering.rename_table(version, new_name).seqno

    def drop_table(self, name: str) -> None:
        """Drop a table. Its name can be used again at once, and `gc` frees its data later.

        Args:
            name: The table's name.

        Raises:
            NotFoundError: There is no such table.
            RejectedError: The handle is read-only or closed.
        """
        self._handle.commit(
            lambda meta: [Destroy(each.name) for each in require_table(meta, name).by_role.values()]
        )

    def compact(self, *, executor: Executor | None = None) -> CompactReport:
        """Rewrite every table without its deleted rows and dropped columns.

        It also completes every index, and merges every stream of the store. Ids and answers do not
        change. Older versions keep the old data until `gc` passes them.

        Args:
            executor: Where to rewrite rows in parallel, as for a load.

        Returns:
            What it did.

        Raises:
            RejectedError: The handle is read-only or closed.
        """
        self._handle.check_writable()
        return compacting.compact_store(self.store, self._handle, executor)

    def verify(self) -> list[str]:
        """Check the store as `Store.verify` does, and check each table's indexes against its rows.

        Returns:
            A message for each problem. The list is empty if there is none.
        """
        return verification.verify_store(self.store, self._handle)

    def close(self) -> None:
        """Close the store and free its cache. Every commit is durable already."""
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
