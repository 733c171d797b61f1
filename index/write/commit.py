"""The loop that commits every change to a table.

A change first *prepares*: it reads and uploads whatever it needs, for one version. That gives a
function which *applies* it to the version that the commit really meets, and which does no I/O. If
the preparation does not hold there, the change is prepared again.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from index.format.history import Record, record_key
from index.format.manifest import Manifest, Tally
from index.format.ranges import Ranges
from index.format.streams import (
    CODECS,
    Role,
    Streams,
    find_table,
    parts_of_pairs,
    stream_name,
    tables_in,
)
from index.format.version import MANIFEST_KEY, NOT_CREATED, TALLY_KEY, TableVersion
from persist import BlobMeta, ExpiredError, RejectedError, apply
from persist.bulk import Command, NotCachedError, Part, publish
from persist.commands import Destroy, Register, Rename, Restore, Spill, Write

MOST_ROWS_IN_COMMIT = 1 << 16  # Reading more rows inside a commit would hold up other commits.

_log = logging.getLogger("index")


class StaleError(Exception):
    """Another commit has changed what this change was prepared from."""


@dataclass(slots=True)
class Edit:
    """What one commit does to a table."""

    manifest: Manifest
    tally: Tally
    parts: dict[Role, list[Part]] = field(default_factory=dict)
    record: Record | None = None  # For the history. Upkeep has none.
    receipt: bytes | None = None
    settles: Sequence[Part] = ()  # Fresh parts to remove, since their rows are in blocks now.
    restores: tuple[int, dict[Role, list[Part]]] | None = None  # A version, and its streams.
    name: str | None = None
    loaded: Ranges = ()  # The ids of the staged rows that it lands.


Apply = Callable[[TableVersion], Edit | None]
Prepare = Callable[[TableVersion], Apply | None]


class Outcome(NamedTuple):
    """The table after a change. `edit` is None if there was nothing to commit."""

    version: TableVersion
    seqno: int
    edit: Edit | None


def commit(version: TableVersion, prepare: Prepare) -> Outcome:
    """Commit a change, beginning from a version that need not be the newest."""
    handle = version.handle
    handle.check_writable()
    while True:
        try:
            if (apply_to := prepare(version)) is None:
                return Outcome(version, version.meta.seqno, None)
            return _try(version, apply_to)
        except (StaleError, NotCachedError) as stale:
            _log.debug("a change to %r is prepared again: %r", version.name, stale)
            version = version.at(handle.last_seen())
        except ExpiredError:
            # A retry on a newer version helps only if `gc` has removed the one that was read.
            if (latest := handle.current()).floor <= version.meta.seqno:
                raise
            version = version.at(latest)


def commit_edit(version: TableVersion, apply_to: Apply) -> Outcome:
    """Commit a change that needs no preparation."""
    return commit(version, lambda _: apply_to)


def _try(version: TableVersion, apply_to: Apply) -> Outcome:
    drafts: list[tuple[int, Edit | None]] = []

    def plan(meta: BlobMeta) -> list[Command]:
        met = version.at(meta)
        if met.streams.id == NOT_CREATED:
            check_name_is_free(meta, met.name)
        drafts.append((_table_id(met), edit := apply_to(met)))
        return [] if edit is None else _commands(met, edit)

    meta = version.handle.commit(plan)
    table_id, edit = drafts[-1]
    if edit is not None and (record := edit.record) is not None:
        facts = record.action, version.name, meta.seqno, record.added, record.deleted
        _log.debug("committed %s on %r as version %d: %d rows added, %d deleted", *facts)
    streams: Streams | None = version.streams
    if meta.id_mapping is not version.meta.id_mapping:
        streams = tables_in(meta).get(table_id)
    if streams is None:  # Another thread has dropped the table, in the very same entry.
        return Outcome(version, meta.seqno, edit)
    return Outcome(TableVersion(version.handle, streams, meta, version), meta.seqno, edit)


def _table_id(met: TableVersion) -> int:
    return met.meta.next_stream_id() if met.streams.id == NOT_CREATED else met.streams.id


def check_name_is_free(meta: BlobMeta, name: str) -> None:
    if find_table(meta, name):
        raise RejectedError(f"the table {name!r} exists already")


def _commands(met: TableVersion, edit: Edit) -> list[Command]:
    registrations = _registrations(met)
    meta = reduce(apply, registrations, met.meta)
    streams = tables_in(meta)[_table_id(met)].by_role if registrations else met.streams.by_role
    parts = _new_parts(met, edit, bool(registrations))
    dropped: dict[Role, Sequence[Part]] = {
        "manifest": met.parts("manifest")[-len(parts["manifest"]) :],
        "fresh": edit.settles,
    }
    commands = list(registrations)
    for role, old in dropped.items():
        if old:
            commands.append(Spill(streams[role].id, tuple(part.key for part in old), ()))
    for role, new in parts.items():
        if CODECS[role].transient:
            commands += [Write(streams[role].id, part) for part in new]
        else:
            commands += publish(meta, streams[role].id, new)
    if edit.restores is not None:
        seqno, restored = edit.restores
        commands += [Restore(streams[role].id, seqno, tuple(own)) for role, own in restored.items()]
    if edit.name is not None:
        for role, stream in streams.items():
            commands.append(Rename(stream.id, stream_name(met.streams.id, edit.name, role)))
    return commands


def _new_parts(met: TableVersion, edit: Edit, is_first: bool) -> dict[Role, list[Part]]:
    """Return an edit's parts, with those that hold its record, receipt, manifest and tally."""
    seqno, inline = met.meta.seqno, met.handle.inline
    manifest, tally, parts = edit.manifest, edit.tally, dict(edit.parts)
    if is_first and (old := manifest.format1) is not None:  # The table leaves format 1 here.
        manifest = replace(manifest, format1=replace(old, last_version=seqno - 1))
    if edit.record is not None:
        tally = replace(tally, edits=tally.edits + 1)
        record = msgspec.msgpack.encode(replace(edit.record, stamp=met.meta.stamp))
        own = parts_of_pairs(inline, {record_key(seqno, tally.edits): record})
        parts["history"] = [*parts.get("history", ()), *own]
    if edit.receipt is not None:
        parts["receipts"] = parts_of_pairs(inline, {edit.receipt: seqno.to_bytes(8)})
    # The manifest's stream holds just two parts, the manifest and then the tally.
    parts["manifest"] = parts_of_pairs(inline, {TALLY_KEY: msgspec.msgpack.encode(tally)})
    if is_first or (manifest is not met.manifest and manifest != met.manifest):
        own = parts_of_pairs(inline, {MANIFEST_KEY: msgspec.msgpack.encode(manifest)})
        parts["manifest"] = own + parts["manifest"]
    return parts


def _registrations(met: TableVersion) -> list[Command]:
    """Return the commands that make a new table's streams, or those that format 1 did not have."""
    have = met.streams.by_role
    if "manifest" in have:
        return []
    commands: list[Command] = [
        Register(stream_name(_table_id(met), met.name, role), "bytes", codec.name, True)
        for role, codec in CODECS.items()
        if role not in have
    ]
    return [*commands, Destroy(have["catalog"].name)] if have else commands
