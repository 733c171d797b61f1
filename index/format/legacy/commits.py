"""Working out from the log what the commits of format 1 did, which left no record of their own."""

from collections.abc import Iterator

from index.bitmap.posting import POSTINGS
from index.format import ranges
from index.format.ids import count_of
from index.format.marks import DELETED, Marks
from index.format.version import TableVersion
from index.scan import BitmapKey
from persist.bulk import Entry
from persist.commands import Register, Write

_ENTRIES_AT_ONCE = 64


def old_commits(
    version: TableVersion, floor: int, last: int
) -> Iterator[tuple[Entry, str, int, int]]:
    """Yield each entry that changed the table, newest first: its action, rows added and deleted."""
    suffix = f"/{version.streams.id}/catalog"
    while last > floor:
        after = max(floor, last - _ENTRIES_AT_ONCE)
        for entry in reversed(version.handle.entries(after, last)):
            added, deleted = _effect(version, entry)
            if any(isinstance(c, Register) and c.name.endswith(suffix) for c in entry.commands):
                yield entry, "create", added, deleted
                return
            if added or deleted:
                action = "upsert" if added and deleted else "append" if added else "delete"
                yield entry, action, added, deleted
        last = after


def _effect(version: TableVersion, entry: Entry) -> tuple[int, int]:
    """Return how many rows an entry added and deleted, going by its postings."""
    own, handle = version.streams.by_role["postings"].id, version.handle
    parts = [c.part for c in entry.commands if isinstance(c, Write) and c.stream == own]
    marks = Marks(handle.reader_of(parts, POSTINGS, entry.seqno), handle.cache)
    ids = ranges.of(0, version.tally.next_id if parts else 0)
    return count_of(marks.among(BitmapKey.EXISTS, ids)), count_of(marks.among(DELETED, ids))
