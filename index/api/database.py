"""`open`, and the `Database` that it returns."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import pyarrow as pa

from index.api.table import Progress, Table
from index.errors import InputError
from index.format.lazy import LazyModule
from index.format.manifest import Manifest
from index.format.streams import (
    CODECS,
    Streams,
    find_table,
    require_table,
    table_names,
)
from index.format.version import NOT_CREATED, TableVersion
from index.query.live import LiveTable, Params, Question
from index.upkeep.report import CompactReport
from index.write.reports import LoadReport, LogEntry, load_and_report, preview_load, read_log
from persist import (
    Codec,
    CorruptionError,
    ExpiredError,
    RejectedError,
    Store,
    StreamRegistration,
)
from persist.bulk import CACHE_BYTES, Handle, Location, Version, check_name, open_lazily
from persist.commands import Destroy

if TYPE_CHECKING:
    from index.upkeep import compact as compacting
    from index.upkeep import verify as verification
    from index.write import alter as altering
    from index.write import commit as loop
    from index.write import load as loading
    from index.write import receipts
else:
    verification = LazyModule("index.upkeep.verify")
    altering = LazyModule("index.write.alter")
    compacting = LazyModule("index.upkeep.compact")
    loading = LazyModule("index.write.load")
    loop = LazyModule("index.write.commit")
    receipts = LazyModule("index.write.receipts")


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


class Database:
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

    def create_table(
        self,
        name: str,
        data: object,
        index: Sequence[str] | None = None,
        key: str | None = None,
        *,
        search: Sequence[str] | None = None,
        time: str | None = None,
        strict: bool = False,
        exist_ok: bool = False,
        on_conflict: Literal["error", "ignore", "replace"] = "error",
        idempotency_key: str | None = None,
        executor: Executor | None = None,
        progress: Progress = None,
    ) -> Table:
        """Make a table from data or an Arrow schema, in one commit.

        Args:
            name: The table's name.
            data: Its first rows, as `Table.append` takes them, or a `pyarrow.Schema`.
            index: The columns and paths to index. By default all columns, each in the way that
                suits its values.
            key: A column whose values must be unique and not null.
            search: With `index`, the columns and paths that get a search index. By default, all.
            time: The path of the events' time. By default, the first data that has one decides.
            strict: Refuse later data that has unknown columns, that would change a type, or that
                has nulls in a field that is not nullable.
            exist_ok: If the table exists, return it as it is, and do not read `data`.
            on_conflict: What to do if `data` has a key twice: refuse it, keep the first row
                (`ignore`), or keep the last (`replace`).
            idempotency_key: As in `Table.append`. A repeat returns the table as it is.
            executor: Where to read and index files in parallel.
            progress: Called with the fraction that is done.

        Returns:
            A live handle on the table.

        Raises:
            RejectedError: The name is taken.
            InputError: The data cannot be stored, or lacks a column that is named here. With
                `exist_ok`, also if the existing table has another key.
        """
        check_name("table", name)
        load = loading.Load(data, on_conflict, idempotency_key, executor, progress)
        blank = _blank(index, key, search, time, strict)
        if not exist_ok:
            self._handle.check_writable()
        meta = self._handle.current()
        try:
            loop.check_name_is_free(meta, name)  # Before any work is done.
            self._handle.check_writable()
            version = TableVersion(self._handle, Streams(NOT_CREATED, name, {}), meta).under(blank)
            return Table(LiveTable(loading.load(version, load).version))
        except RejectedError:
            if (found := self._version_of(name)) is None:
                raise
            receipt = receipts.receipt_of(idempotency_key)
            if not (exist_ok or (receipt and receipts.receipt_version(found, receipt))):
                raise
        own_key = found.manifest.key_name
        if exist_ok and key is not None and key.lower() != (own_key or "").lower():
            has = "no key" if own_key is None else f"the key {own_key!r}"
            raise InputError(f"the table {name!r} exists already, and has {has}, not {key!r}")
        return Table(LiveTable(found))

    def load(
        self,
        name: str,
        data: object,
        *,
        index: Sequence[str] | None = None,
        key: str | None = None,
        search: Sequence[str] | None = None,
        time: str | None = None,
        on_conflict: Literal["error", "ignore", "replace"] = "error",
        replace_where: str | None = None,
        params: Params = None,
        idempotency_key: str | None = None,
        executor: Executor | None = None,
        progress: Progress = None,
        on_lost_race: Callable[[], object] | None = None,
    ) -> LoadReport:
        """Append to a table, or create it if there is none.

        Args:
            name: The table's name.
            data: Files, rows, or a data frame.
            index: For a new table, the columns and paths to index. By default, all columns.
            key: For a new table, a column that is unique.
            search: For a new table, the columns and paths that get a search index.
            time: For a new table, the path of the events' time.
            on_conflict: What to do with a row whose key is taken, as in `Table.append`.
            replace_where: A filter whose matches are deleted in the same commit.
            params: The values of that filter's `:name`s.
            idempotency_key: A load with a key that the table has seen does nothing.
            executor: Where to read and index files in parallel.
            progress: Called with the fraction that is done.
            on_lost_race: Called before appending, if another writer makes the table meanwhile.

        Returns:
            What this call did, whatever other writers did meanwhile.

        Raises:
            RejectedError: Another writer made the table meanwhile, and `data` cannot be read twice.
            InputError: The data cannot be stored.
        """
        self._handle.check_writable()
        find = partial(self._version_or_blank, name, _blank(index, key, search, time))
        replaces = None if replace_where is None else Question(self._handle, replace_where, params)
        request = loading.Load(data, on_conflict, idempotency_key, executor, progress, replaces)
        return load_and_report(find, request, on_lost_race)

    def preview(self, name: str, data: object, rows: int = 5) -> pa.Table:
        """Read data as a load into a table would, write its notes, and commit nothing.

        Args:
            name: The table, which need not exist.
            data: What `Table.append` takes. All of it is read.
            rows: How many rows to return.

        Returns:
            The first rows, with the types that their columns would have after the load.

        Raises:
            InputError: The data cannot be read, or does not fit the table's columns.
        """
        return preview_load(self._version_or_blank(name, Manifest()), data, rows)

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
        problems = self.store.verify()
        try:
            for name in self.tables():
                problems += self._verify_table(name)
        except CorruptionError as damage:
            problems.append(str(damage))
        return list(dict.fromkeys(problems))

    def close(self) -> None:
        """Close the store and free its cache. Every commit is durable already."""
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _version_of(self, name: str) -> TableVersion | None:
        meta = self._handle.current()
        streams = find_table(meta, name)
        return None if streams is None else TableVersion(self._handle, streams, meta)

    def _version_or_blank(self, name: str, blank: Manifest) -> TableVersion:
        check_name("table", name)
        if (found := self._version_of(name)) is not None:
            return found
        streams = Streams(NOT_CREATED, name, {})
        return TableVersion(self._handle, streams, self._handle.last_seen()).under(blank)

    def _verify_table(self, name: str) -> list[str]:
        while True:
            try:
                version = self._version_of(name)
                return [] if version is None else list(verification.verify_table(version))
            except CorruptionError as damage:
                return [str(damage)]
            except ExpiredError:
                continue


def _blank(
    index: Sequence[str] | None,
    key: str | None,
    search: Sequence[str] | None,
    time: str | None,
    strict: bool = False,
) -> Manifest:
    """Return the manifest of a table that has no columns yet."""
    asked = [*_named("index", index), *_named("search", search)]
    asked += _named("key", None if key is None else [key])
    asked += _named("time", None if time is None else [time])
    return Manifest(auto=index is None, pending=tuple(asked), strict=bool(strict))


def _named(what: str, names: Sequence[str] | None) -> list[tuple[str, str]]:
    """Check the names in the argument `what`, and return them as entries of `Manifest.pending`."""
    if names is not None and not isinstance(names, Iterable):
        raise InputError(f"{what} must be a list of column names, not {names!r}")
    listed = [names] if isinstance(names, str) else list(() if names is None else names)
    for name in listed:
        if not isinstance(name, str):
            raise InputError(f"{what} takes the name of a column, not {name!r}")
    return [(what, name) for name in dict.fromkeys(listed)]
