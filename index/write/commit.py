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
from index.format.ids import SEGMENT_BITS
from index.format.manifest import Manifest, Tally
from index.format.ranges import Ranges
from index.format.records import span_under
from index.format.slabs import Slab, encode_summary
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
from index.write.builder import Staged
from persist import BlobMeta, ExpiredError, RejectedError, apply
from persist.bulk import Command, NotCachedError, Part, StaleError, publish
from persist.commands import Destroy, Register, Rename, Restore, Spill, Unlink, Write

MOST_ROWS_IN_COMMIT = 1 << 16  # Reading more rows inside a commit would hold up other commits.

_OUTGROWN: tuple[Role, ...] = ("catalog", "zones", "lanes")  # Streams of the older formats.

_log = logging.getLogger("index")


class BeginAgainError(Exception):
    """Rows were read or stored for a table that has changed since, so that must be done again.

    After a `StaleError` the rows still hold, and only the change is prepared again.
    """


@dataclass(slots=True)
class Edit:
    """What one commit does to a table."""

    manifest: Manifest
    tally: Tally
    parts: dict[Role, list[Part]] = field(default_factory=dict)
    record: Record | None = None  # For the history. Upkeep has none.
    receipt: bytes | None = None
    added: Staged = field(default_factory=Staged)
    removed: Sequence[Slab] = ()
    erased: int = 0  # How many deleted rows go with the `removed` slabs.
    flushed: Sequence[Part] = ()  # Fresh parts to remove, since their rows are in slabs now.
    cleared: Sequence[Role] = ()  # Streams to empty before `parts` are written.
    restores: tuple[int, dict[Role, list[Part]]] | None = None  # A version, and its streams.
    name: str | None = None
    loaded: Ranges = ()  # The ids of the staged rows that it lands.


Apply = Callable[[TableVersion], Edit | None]
Prepare = Callable[[TableVersion], Apply | None]
Upkeep = Callable[[TableVersion, Edit | None], TableVersion]
"""Does what a commit has made due, and gives the table as it then is."""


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
        return [] if edit is None else commands_of(met, edit)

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


def commands_of(met: TableVersion, edit: Edit) -> list[Command]:
    registrations = _registrations(met)
    meta = reduce(apply, registrations, met.meta)
    streams = tables_in(meta)[_table_id(met)].by_role if registrations else met.streams.by_role
    parts = _new_parts(met, edit, bool(registrations))
    summaries, replaced = _summaries(met, edit)
    old_records = met.parts("manifest")[-len(parts["manifest"]) :]
    dropped: list[tuple[Role, Sequence[Part]]] = [
        ("manifest", old_records),
        ("fresh", edit.flushed),
    ]
    dropped += [("summaries", [part]) for part in replaced]
    commands = list(registrations)
    commands += [
        Spill(streams[role].id, tuple(p.key for p in old), ()) for role, old in dropped if old
    ]
    commands += [Unlink(streams[role].id, b"", None) for role in edit.cleared if role in streams]
    for role, new in (*parts.items(), ("summaries", summaries)):
        if CODECS[role].transient:
            commands += [Write(streams[role].id, part) for part in new]
        else:
            commands += publish(meta, streams[role].id, new)
    if edit.restores is None:
        slabs = streams["slabs"].id
        commands += [Unlink(slabs, *span_under(slab.id)) for slab in edit.removed if slab.id]
        commands += publish(meta, slabs, edit.added.parts)
    else:
        seqno, restored = edit.restores
        each = ((streams[role].id, own) for role, own in restored.items() if role in streams)
        commands += [Restore(stream, seqno, tuple(own)) for stream, own in each]
    if edit.name is not None:
        for role, stream in streams.items():
            commands.append(Rename(stream.id, stream_name(met.streams.id, edit.name, role)))
    return commands


def _summaries(met: TableVersion, edit: Edit) -> tuple[list[Part], list[Part]]:
    """Return the new summaries of the segments that an edit changes, and the old ones."""
    upgraded = met.catalog.slabs if met.is_of_older_format else ()
    segments = {slab.segment for slab in (*edit.added.slabs, *edit.removed, *upgraded)}
    new = []
    for segment in sorted(segments):
        old = met.catalog.slabs_in(range(segment << SEGMENT_BITS, (segment + 1) << SEGMENT_BITS))
        gone = [slab for slab in edit.removed if slab.segment == segment]
        slabs = [slab for slab in old if slab not in gone]
        if slabs := slabs + [slab for slab in edit.added.slabs if slab.segment == segment]:
            new += parts_of_pairs(met.handle.inline, {segment.to_bytes(4): encode_summary(slabs)})
    old_parts = met.parts("summaries") if segments else []
    return new, [part for part in old_parts if int.from_bytes(part.lower) in segments]


def _new_parts(met: TableVersion, edit: Edit, is_first: bool) -> dict[Role, list[Part]]:
    """Return an edit's parts, with those that hold its record, receipt, manifest and tally."""
    seqno, inline = met.meta.seqno, met.handle.inline
    manifest, tally, parts = edit.manifest, edit.tally, dict(edit.parts)
    if "catalog" in met.streams.by_role and (old := manifest.format1) is not None:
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
    """Return the commands that make a new table's streams, or upgrade an older table's."""
    have = met.streams.by_role
    if not met.is_of_older_format:
        return []
    commands: list[Command] = [
        Register(stream_name(_table_id(met), met.name, role), "bytes", codec.name, True)
        for role, codec in CODECS.items()
        if role not in have
    ]
    return commands + [Destroy(have[role].name) for role in _OUTGROWN if role in have]
