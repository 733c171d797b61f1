"""A store's log, with what each commit did to its tables."""

from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from index.errors import QueryError
from index.format.history import Commit, read_history, time_of
from index.format.streams import Streams, tables_in
from index.format.version import TableVersion
from persist.bulk import Entry, Handle, whole_number
from persist.commands import Command, Destroy, Register


@dataclass(frozen=True, slots=True)
class LogEntry:
    """One commit to a store.

    Attributes:
        version: The version that it made.
        time: When it was committed, in UTC, by its writer's clock.
        commands: What it did to the store's state.
        changes: For each table whose streams it touched, the changes that its history has for this
            version. Upkeep has none, and a `drop` is among them. A table goes by its latest name.
        streams: The names of the streams that it touched and that belong to no table.
    """

    version: int
    time: datetime
    commands: tuple[Command, ...]
    changes: dict[str, list[Commit]]
    streams: list[str]


def read_log(handle: Handle, limit: int | None) -> list[LogEntry]:
    meta = handle.current()
    most = meta.seqno if limit is None else whole_number("limit", limit, 1, None, QueryError)
    after = max(meta.floor, meta.seqno - most)
    entries = handle.entries(after, meta.seqno)
    every = (*meta.id_mapping, *meta.graveyard)
    names = {stream.id: stream.name for stream in every}
    live, tables = tables_in(meta), tables_in(replace(meta, id_mapping=every))
    owners = {s.id: table for table in tables.values() for s in table.by_role.values()}
    ids = {name: stream_id for stream_id, name in names.items()}

    histories: dict[int, dict[int, list[Commit]]] = {}
    found = []
    for entry in reversed(entries):
        changes, streams = dict[str, list[Commit]](), []
        for stream_id in _touched(entry, ids):
            if (table := owners.get(stream_id)) is None:
                streams.append(names[stream_id])
                continue
            if table.id not in histories and table.id in live:
                version = TableVersion(handle, live[table.id], meta)
                histories[table.id] = _history_after(version, after)
            elif table.id not in histories:  # The table was dropped, and this entry is what did it.
                histories[table.id] = _history_of_dropped(handle, table, entry, after)
            changes[table.name] = histories[table.id].get(entry.seqno, [])
        time = time_of(entry.advance.stamp)
        found.append(LogEntry(entry.seqno, time, tuple(entry.commands), changes, streams))
    return found


def _touched(entry: Entry, ids: dict[str, int]) -> list[int]:
    """Return the ids of the streams that an entry's commands name."""
    touched = (
        ids.get(command.name)
        if isinstance(command, Register | Destroy)
        else getattr(command, "stream", None)
        for command in entry.commands
    )
    return [stream_id for stream_id in dict.fromkeys(touched) if stream_id is not None]


def _history_after(version: TableVersion, after: int) -> dict[int, list[Commit]]:
    limit = version.meta.seqno - after + 1
    # Commits of several threads may share a version, so there can be more commits than versions.
    while len(commits := read_history(version, limit)) == limit and commits[-1].version > after:
        limit *= 2
    by_version: dict[int, list[Commit]] = {}
    for commit in reversed(commits):
        by_version.setdefault(commit.version, []).append(commit)
    return by_version


def _history_of_dropped(
    handle: Handle, table: Streams, drop: Entry, after: int
) -> dict[int, list[Commit]]:
    before = handle.at(drop.seqno - 1).current()
    streams = tables_in(before).get(table.id)
    earlier = _history_after(TableVersion(handle, streams, before), after) if streams else {}
    commit = Commit(drop.seqno, time_of(drop.advance.stamp), "drop", 0, 0, [], "")
    return {**earlier, drop.seqno: [commit]}
