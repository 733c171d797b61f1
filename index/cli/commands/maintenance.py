"""`pin`, `unpin`, `compact`, `gc`, `verify` and `backup`: looking after a store."""

from dataclasses import asdict
from typing import Annotated

from index.cli.arguments import (
    VERSION_HELP,
    AsJson,
    AsOf,
    StorePath,
    duration_of,
    open_to_read,
    open_to_write,
    version_of,
)
from index.cli.errors import CommandError
from index.cli.executors import usual_jobs, workers
from index.cli.output.amounts import counted, sized
from index.cli.output.streams import say_report
from index.cli.signatures import Argument, Option
from persist import BlobMeta, CorruptionError
from persist.bulk import Version

_WORTH_PROCESSES = 16 << 20  # Stored bytes. Starting them takes about a second.

PinName = Annotated[str, Argument(metavar="NAME", help="The pin's name.")]


def pin(
    store: StorePath,
    name: PinName,
    at: Annotated[
        Version | None,
        Option(
            "--at",
            "--as-of",
            metavar="V",
            parser=version_of,
            help=f"Pin {VERSION_HELP}. Default: the newest.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Name a version, and keep it from gc.

    Example:
      bitstrata pin data q3 --at 2025-10-01
    """
    with open_to_write(store) as database:
        version = database.store.pin(name, at)
    say_report(as_json, {"pin": name, "version": version}, f"pinned version {version} as {name}")


def unpin(store: StorePath, name: PinName, as_json: AsJson = False) -> None:
    """Drop a pin.

    Example:
      bitstrata unpin data q3
    """
    with open_to_write(store) as database:
        database.store.unpin(name)
    say_report(as_json, {"unpinned": name}, f"unpinned {name}")


def compact(
    store: StorePath,
    jobs: Annotated[
        int | None,
        Option("--jobs", min=1, metavar="N", help="Use N processes. Default: one for each core."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Erase deleted rows, complete the indexes, and merge batches.

    The room comes back when `gc` passes the earlier versions.

    Example:
      bitstrata compact data
    """
    with open_to_write(store) as database:
        before = _measured(database.store.meta)
        is_large = before["live_bytes"] >= _WORTH_PROCESSES
        with workers(jobs or (usual_jobs() if is_large else 1), None) as executor:
            report = database.compact(executor=executor)
        meta = database.store.meta
    after = _measured(meta)
    line = (
        f"erased {counted(report.erased, 'deleted row')}, and rewrote {report.rewritten:,}; "
        f"batches: {before['batches']:,} -> {after['batches']:,}; "
        f"live: {sized(before['live_bytes'])} -> {sized(after['live_bytes'])} "
        f"(version {report.version})"
    )
    say_report(as_json, asdict(report) | {"before": before, "after": after}, line)


def _measured(meta: BlobMeta) -> dict[str, int]:
    batches = sum(
        len(each.trace_batches) + len(each.unsealed_batches) for each in meta.arrangements
    )
    size = sum(part.size for each in meta.arrangements for part in each.parts())
    return {"batches": batches, "live_bytes": size}


def gc(
    store: StorePath,
    retention: Annotated[
        str, Option(metavar="TIME", help="History to keep, such as 7d, 12h, 30m or 0.")
    ] = "7d",
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    as_json: AsJson = False,
) -> None:
    """Give up old versions, and delete what only they need.

    Pinned versions stay, and their pins are listed. With --retention 0, every table's history ends:
    no earlier version can be read or restored, unless it is pinned.

    Example:
      bitstrata gc data --retention 12h --dry-run
    """
    kept = duration_of("--retention", retention)
    with (open_to_read if dry_run else open_to_write)(store) as database:
        report = database.store.gc(kept, dry_run=dry_run)
        # A pin at or above the floor keeps nothing that would not be kept anyway.
        pins = {name: seqno for name, seqno in database.store.meta.pins if seqno < report.floor}
    if report.hidden:
        amount = f"{counted(report.hidden, 'object')}, {sized(report.hidden_bytes)}"
        did = f"would hide {amount}, and free" if dry_run else f"hid {amount}, and freed"
        did += " nothing"
    else:
        amount = f"{counted(report.deleted, 'object')}, {sized(report.freed_bytes)}"
        did = f"would delete {amount}" if dry_run else f"deleted {amount}"
    line = f"{did}; the floor {'would be' if dry_run else 'is'} {report.floor}"
    failures = [f"not deleted: {key}: {reason}" for key, reason in report.failed.items()]
    lines = [line, *filter(None, [report.note]), *failures]
    if not kept:
        lines.append(
            f"With no retention, gc {'would end' if dry_run else 'ends'} every table's history: "
            "no earlier version can be read or restored, unless it is pinned."
        )
    lines += [
        f"pin {name} keeps version {seqno}, with any rows that were deleted since"
        for name, seqno in pins.items()
    ]
    say_report(as_json, {**asdict(report), "kept_by_pins": pins}, *lines)
    if failures:
        raise CommandError(f"{counted(len(failures), 'object')} could not be deleted. Run gc again")


def verify(store: StorePath, as_json: AsJson = False) -> None:
    """Check every object, and each index against its rows.

    The exit code is 1 if anything is wrong.

    Example:
      bitstrata verify s3://bucket/audit
    """
    try:
        with open_to_read(store) as database:
            problems = database.verify()
    except CorruptionError as damage:
        problems = [str(damage)]
    say_report(as_json, {"ok": not problems, "problems": problems}, *(problems or ["ok"]))
    if problems:
        raise CommandError(f"found {counted(len(problems), 'problem')} in {store}")


def backup(
    store: StorePath,
    dest: Annotated[str, Argument(metavar="DEST", help="An empty folder or S3 prefix.")],
    as_of: AsOf = None,
    as_json: AsJson = False,
) -> None:
    """Copy one version to a new store.

    Writers can go on meanwhile.

    Example:
      bitstrata backup data s3://bucket/copies/q3 --as-of q3
    """
    with open_to_read(store) as database:
        version = database.store.backup(dest, as_of)
    say_report(as_json, {"version": version, "dest": dest}, f"copied version {version} to {dest}")
