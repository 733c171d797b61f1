"""`gc`: raising the floor, and deleting what no readable version names."""

import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta

from persist.batch.writer import BATCHES
from persist.engine import Engine
from persist.errors import ExpiredError, RejectedError
from persist.log import objects
from persist.log.follower import missing
from persist.log.history import MICROSECOND
from persist.log.objects import ENTRIES, HEAD, SNAPSHOTS, snapshot_key
from persist.runtime import gather
from persist.state.commands import RaiseFloor, parts_added
from persist.state.meta import BlobMeta, Part, check_retained, parts_of

_STATES_AT_ONCE = 32
_VERSIONING = (
    "The bucket has versioning, so hidden objects keep their bytes, erased data included, until a "
    "lifecycle rule expires noncurrent versions (NoncurrentVersionExpiration)."
)

_log = logging.getLogger("persist")


@dataclass(frozen=True, slots=True)
class GcReport:
    """What `gc` did or, in a dry run, would do. `failed` gives the reason for each key left.

    A bucket with versioning keeps what is deleted. There, objects count as `hidden` and not as
    `deleted`, no bytes are freed, and `note` says what removes them.
    """

    floor: int
    deleted: int
    freed_bytes: int
    failed: dict[str, str]
    dry_run: bool
    hidden: int = 0
    hidden_bytes: int = 0
    note: str | None = None


def _report(
    engine: Engine, floor: int, sizes: Collection[int], failed: dict[str, str], dry_run: bool
) -> GcReport:
    if sizes and engine.blob.keeps_deleted():
        return GcReport(floor, 0, 0, failed, dry_run, len(sizes), sum(sizes), _VERSIONING)
    return GcReport(floor, len(sizes), sum(sizes), failed, dry_run)


def collect(engine: Engine, retention: timedelta, dry_run: bool) -> GcReport:
    if not isinstance(retention, timedelta) or retention < timedelta(0):
        raise RejectedError(f"retention must be a timedelta of zero or more, not {retention!r}")
    while True:
        try:
            return _estimate(engine, retention) if dry_run else _collect(engine, retention)
        except ExpiredError as overtaken:
            # Another `gc` has raised the floor, or a pin is gone.
            _log.debug("gc starts again from the newer state: %s", overtaken)


def _choose_floor(engine: Engine, retention: timedelta, latest: BlobMeta) -> int:
    """Return the version that was current one retention period ago."""
    cutoff = engine.runtime.now() - retention // MICROSECOND
    return engine.history.last_stamped(cutoff, latest) or latest.floor


def _estimate(engine: Engine, retention: timedelta) -> GcReport:
    latest = engine.refresh()
    floor = _choose_floor(engine, retention, latest) if retention else latest.seqno + 1
    garbage = _Sweep(engine, latest, floor).garbage()
    return _report(engine, floor, garbage.values(), {}, True)


def _collect(engine: Engine, retention: timedelta) -> GcReport:
    engine.check_writable()
    chosen = _choose_floor(engine, retention, engine.refresh()) if retention else None
    # Safety rests on this order: 1. Commit the floor. No pin or upload below it can be committed
    # from then on. 2. Write the snapshots that replace the entries to be deleted. 3. Raise the
    # head's floor, which is how readers learn of it. 4. Only then delete.
    latest = engine.commit(lambda meta: [RaiseFloor(meta.seqno if chosen is None else chosen)]).meta
    floor = latest.floor
    sweep = _Sweep(engine, latest, floor)
    sweep.write_snapshots()
    garbage = sweep.garbage()
    if floor > engine.follower.head.floor:
        engine.follower.raise_head(snapshot=floor, floor=floor)
    failed = engine.blob.delete(sorted(garbage)) if garbage else {}
    gone = [size for key, size in garbage.items() if key not in failed]
    report = _report(engine, floor, gone, failed, False)
    _log.info(
        "gc of %s: the floor is %d, %d objects of %d bytes were deleted, and %d could not be",
        *(engine.blob, floor, report.deleted, report.freed_bytes, len(failed)),
    )
    if report.hidden:
        _log.info("gc hid %d objects, and freed nothing. %s", report.hidden, report.note)
    return report


class _Sweep:
    """Finds what a store has no use for, given its newest state and a floor."""

    def __init__(self, engine: Engine, latest: BlobMeta, floor: int) -> None:
        self._engine, self._follower, self._blob = engine, engine.follower, engine.blob
        self._latest, self._floor = latest, floor
        self._oldest = min(floor, latest.seqno)  # A dry run's floor can be an entry yet to come.
        self._pinned = sorted({seqno for _, seqno in latest.pins if seqno < self._oldest})
        # Each version to keep at or below this seqno has a snapshot, which an earlier `gc` wrote.
        self._saved = self._follower.head.floor

    def write_snapshots(self) -> None:
        """Write a snapshot at the floor and at each pin below it, to replace their entries."""
        unsaved = [seqno for seqno in (*self._pinned, self._oldest) if seqno > self._saved]
        gather(self._write_snapshot, unsaved, self._blob.concurrency)
        self._saved = max(self._saved, self._oldest)

    def garbage(self) -> dict[str, int]:
        """Return the size of each object to delete, by its key."""
        # The snapshot at the floor stands in for the entries up to and including it.
        garbage = self._listed(ENTRIES, self._floor + 1) | self._listed(SNAPSHOTS, self._floor)
        for _, seqno in self._latest.pins:
            garbage.pop(snapshot_key(seqno), None)
        # Deleting a live writer's temporary file is safe: it notices, and writes another.
        garbage.update(found for found in self._blob.list(HEAD) if objects.is_leftover(found[0]))
        uploads = self._listed(BATCHES, self._floor)
        # Stop reading older states as soon as every old upload has proved to be in use.
        for parts in self._parts_in_use():
            for part in parts:
                uploads.pop(part.key, None)
            if not uploads:
                break
        return garbage | uploads

    def _listed(self, prefix: str, below: int) -> dict[str, int]:
        if self._floor == 0:
            return {}
        return {
            key: size
            for key, size in self._blob.list(prefix)
            if (seqno := objects.seqno_in(key)) is not None and seqno < below
        }

    def _parts_in_use(self) -> Iterator[Iterable[Part]]:
        """Yield, a few at a time, all the parts that readable versions name."""
        yield parts_of(self._latest)
        yield parts_of(oldest := self._state(self._oldest))
        width = min(self._blob.concurrency, _STATES_AT_ONCE)
        for start in range(0, len(self._pinned), width):
            states = gather(self._state, self._pinned[start : start + width], width)
            yield (part for state in states for part in parts_of(state))
        for entry, _ in self._follower.walk(oldest, self._latest.seqno):
            yield (part for command in entry.commands for part in parts_added(command))

    def _state(self, seqno: int) -> BlobMeta:
        if seqno == self._latest.seqno:
            return self._latest
        return self._stored(seqno) if seqno <= self._saved else self._engine.history.rebuild(seqno)

    def _stored(self, seqno: int) -> BlobMeta:
        if (snapshot := self._follower.read_snapshot(seqno)) is None:
            check_retained(self._engine.refresh(), seqno)
            raise missing(snapshot_key(seqno))
        return snapshot.meta

    def _write_snapshot(self, seqno: int) -> None:
        if not self._follower.write_snapshot(self._state(seqno)):
            # A snapshot was there already. Check that it can be read, since it will replace the
            # entries.
            self._stored(seqno)
