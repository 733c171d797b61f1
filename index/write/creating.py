"""Making a table, and loading into one that may not exist yet."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from index.errors import InputError
from index.format.manifest import Manifest
from index.format.streams import Streams
from index.format.version import NOT_CREATED, TableVersion, find_version
from index.write.commit import Outcome, check_name_is_free
from index.write.load import Load, load, source_for
from index.write.receipts import receipt_of, receipt_version
from index.write.report import LoadReport
from persist import BlobMeta, RejectedError
from persist.bulk import Handle, check_name

_log = logging.getLogger("index")


def create(
    handle: Handle, name: str, blank: Manifest, request: Load, exist_ok: bool
) -> TableVersion:
    """Make a table. One that exists is returned if `exist_ok`, or if it has had this very load."""
    if not exist_ok:
        handle.check_writable()
    meta = handle.current()
    try:
        check_name_is_free(meta, name)  # Before any work is done.
        handle.check_writable()
        return load(_not_created(handle, name, meta, blank), request).version
    except RejectedError:
        found = find_version(handle, name)
        if found is None or not (exist_ok or _is_repeat(found, request)):
            raise
    key, own_key = dict(blank.pending).get("key"), found.manifest.key_name
    if exist_ok and key is not None and key.lower() != (own_key or "").lower():
        has = "no key" if own_key is None else f"the key {own_key!r}"
        raise InputError(f"the table {name!r} exists already, and has {has}, not {key!r}")
    return found


def load_or_create(
    handle: Handle,
    name: str,
    blank: Manifest,
    request: Load,
    on_lost_race: Callable[[], object] | None,
) -> LoadReport:
    landed = _create_or_append(partial(found_or_blank, handle, name, blank), request, on_lost_race)
    if landed.edit is not None and (record := landed.edit.record) is not None:
        return LoadReport(landed.seqno, "committed", record.added, record.deleted)
    is_repeat = _is_repeat(landed.version, request)
    return LoadReport(landed.seqno, "repeated" if is_repeat else "unchanged")


def found_or_blank(handle: Handle, name: str, blank: Manifest) -> TableVersion:
    check_name("table", name)
    found = find_version(handle, name)
    return _not_created(handle, name, handle.last_seen(), blank) if found is None else found


def _not_created(handle: Handle, name: str, meta: BlobMeta, blank: Manifest) -> TableVersion:
    return TableVersion(handle, Streams(NOT_CREATED, name, {}), meta).under(blank)


def _is_repeat(version: TableVersion, request: Load) -> bool:
    receipt = receipt_of(request.idempotency_key)
    return receipt is not None and receipt_version(version, receipt) is not None


def _create_or_append(
    find: Callable[[], TableVersion], request: Load, on_lost_race: Callable[[], object] | None
) -> Outcome:
    """Load data. If this was to make the table and another writer does so first, append to it."""
    version = find()
    try:
        return load(version, request)
    except RejectedError:
        if version.streams.id != NOT_CREATED or (version := find()).streams.id == NOT_CREATED:
            raise
    # An iterator that has been used up would be taken for an empty list.
    data = request.data
    if isinstance(data, Iterator) or not source_for(version, data).repeatable:
        raise RejectedError(
            f"another load made the table {version.name!r} first, and a pipe or a stream cannot "
            "be read twice. Nothing was committed: load it again"
        )
    _log.info("another load made %r first, so this one appends to it", version.name)
    if on_lost_race:
        on_lost_race()
    return load(version, request)


def blank_manifest(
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
