"""`status` and `log`: what a store holds, and how it came to."""

from collections import Counter
from datetime import timedelta
from typing import Annotated, Any

from click import BadParameter

from index import Commit, Database, LogEntry, Table
from index.cli.arguments import AsJson, StorePath, open_to_read
from index.cli.output.amounts import rows_changed, sized, time_text
from index.cli.output.commits import commit_report, origin_of
from index.cli.output.grid import say_grid
from index.cli.output.streams import say, say_json
from index.cli.signatures import Option
from index.format.history import time_of
from persist import ArrangementMeta, StreamRegistration
from persist.commands import Claim, Command, Destroy, Pin, RaiseFloor, Register, Unpin

Report = dict[str, Any]

_LOG_ENTRIES = 50
_BOOKKEEPING = ("allowcompaction", "spill")


def status(
    store: StorePath,
    inner: Annotated[
        bool, Option("--streams", help="Also list the streams inside tables.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show a store's tables, other streams, pins and size.

    Reclaimable bytes are those that `gc --retention 0` would free.

    Example:
      bitstrata status s3://bucket/audit --json
    """
    with open_to_read(store) as database:
        meta = database.store.meta
        arrangements = {each.id: each for each in meta.arrangements}
        streams = {s.id: _stream_report(s, arrangements[s.id]) for s in meta.id_mapping}
        tables = []
        for name in Database(database.store.at(meta.seqno)).tables():
            own = [streams[stream.id] for stream in database.streams_of(name, meta.seqno)]
            tables.append(_table_report(database.table(name, meta.seqno), own))
            for stream in own:
                stream["table"] = name
        report = {
            "version": meta.seqno,
            "time": time_text(time_of(meta.stamp)) if meta.seqno else None,
            "floor": meta.floor,
            "live_bytes": sum(stream["bytes"] for stream in streams.values()),
            "reclaimable_bytes": database.store.gc(timedelta(0), dry_run=True).freed_bytes,
            "tables": tables,
            "streams": list(streams.values()),
            "pins": dict(meta.pins),
        }
    if as_json:
        say_json(report)
    else:
        _say_status(report, inner)


def _stream_report(stream: StreamRegistration, arrangement: ArrangementMeta) -> Report:
    levels = Counter(batch.level for batch in arrangement.trace_batches)
    return {
        "name": stream.name,
        "id": stream.id,
        "since": arrangement.since,
        "seal": arrangement.seal,
        "unsealed_batches": len(arrangement.unsealed_batches),
        "batches_by_level": dict(sorted(levels.items())),
        "bytes": sum(part.size for part in arrangement.parts()),
        "table": None,
    }


def _table_report(table: Table, streams: list[Report]) -> Report:
    return {
        "name": table.name,
        "rows": table.count(),
        "bytes": sum(stream["bytes"] for stream in streams),
        "key": table.key,
        "indexed": table.indexed,
        "searched": table.searched,
        "columns": {field.name: str(field.type) for field in table.schema},
    }


def _say_status(report: Report, inner: bool) -> None:
    when = f", committed {report['time']}" if report["time"] else ""
    say(
        f"version {report['version']}{when}; the floor is {report['floor']}",
        f"{sized(report['live_bytes'])} live, {sized(report['reclaimable_bytes'])} reclaimable",
    )
    tables = [
        (
            t["name"],
            t["rows"],
            sized(t["bytes"]),
            len(t["columns"]),
            len(t["indexed"]),
            t["key"] or "",
        )
        for t in report["tables"]
    ]
    streams = [
        (s["name"], s["since"], s["seal"], s["unsealed_batches"], _levels(s), sized(s["bytes"]))
        for s in report["streams"]
        if inner or s["table"] is None
    ]
    for names, rows in (
        (("table", "rows", "size", "columns", "indexed", "key"), tables),
        (("stream", "since", "seal", "unsealed", "level:batches", "size"), streams),
        (("pin", "version"), list(report["pins"].items())),
    ):
        if rows:
            say("")
            say_grid(names, rows)


def _levels(stream: Report) -> str:
    return " ".join(f"{level}:{count}" for level, count in stream["batches_by_level"].items())


def log(
    store: StorePath,
    limit: Annotated[
        int | None, Option("--limit", min=1, metavar="N", help="Entries to show. Default: 50.")
    ] = None,
    every: Annotated[bool, Option("--all", help="Show all that gc has left.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the commits and what each did, newest first.

    Example:
      bitstrata log data --limit 10
    """
    if every and limit is not None:
        raise BadParameter("give either --limit or --all")
    with open_to_read(store) as database:
        entries = database.log(None if every else limit or _LOG_ENTRIES)
        meta = database.store.meta
    names = {stream.id: stream.name for stream in (*meta.id_mapping, *meta.graveyard)}
    if as_json:
        say_json([_entry_report(entry, names) for entry in entries])
    else:
        rows = [(each.version, time_text(each.time), _summary(each, names)) for each in entries]
        say_grid(("version", "time", "changes"), rows)


def _entry_report(entry: LogEntry, names: dict[int, str]) -> Report:
    return {
        "version": entry.version,
        "time": time_text(entry.time),
        "commands": [_command_report(c, names) for c in entry.commands if not isinstance(c, Claim)],
        "changes": [
            {"table": table, **commit_report(commit)}
            for table, commits in entry.changes.items()
            for commit in commits
        ],
    }


def _command_report(command: Command, names: dict[int, str]) -> Report:
    report = {"op": type(command).__name__.lower()}
    match command:
        case Pin():
            return {**report, "pin": command.name, "version": command.seqno}
        case Unpin():
            return {**report, "pin": command.name}
        case RaiseFloor():
            return {**report, "floor": command.floor}
        case Register() | Destroy():
            return {**report, "stream": command.name}
    return {**report, "stream": names.get(getattr(command, "stream", -1))}


def _summary(entry: LogEntry, names: dict[int, str]) -> str:
    """What an entry did: to a table in the words of its history, and to all else by command."""
    done: dict[str, list[str]] = {
        f"table {table}": [_described(commit) for commit in commits] or ["upkeep"]
        for table, commits in entry.changes.items()
    }
    for command in _entry_report(entry, names)["commands"]:
        op, subject = command["op"], command.get("pin") or command.get("stream")
        if op == "raisefloor":
            op, subject = "gc", f"floor {command['floor']}"
        elif "stream" in command and (subject not in entry.streams or op in _BOOKKEEPING):
            continue
        if op not in done.setdefault(subject, []):
            done[subject].append(op)
    return "; ".join(f"{subject}: {', '.join(ops)}" for subject, ops in done.items()) or "upkeep"


def _described(commit: Commit) -> str:
    action = f"{commit.action} {commit.detail}".strip()
    files = f"from {origin_of(commit)}" if commit.files else ""
    return ", ".join(filter(None, (action, rows_changed(commit.added, commit.deleted), files)))
