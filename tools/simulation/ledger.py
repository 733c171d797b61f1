"""What really happened: a plain model of each version, built as entries first reach storage.

It knows nothing of batches, compaction or snapshots. A stream is the list of rows written to it.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec

from persist import Update
from persist.batch.cache import Cache
from persist.batch.fetch import Fetcher
from persist.batch.reader import Reader
from persist.blob import Backend
from persist.limits import Limits
from persist.log import objects
from persist.log.follower import missing
from persist.state import commands as c
from persist.state.meta import Part
from persist.updates import encoded_rows
from tools.simulation.scheduler import Scheduler

Rows = tuple[Update, ...]
TAG = "#"  # Starts the value that names a request. Each request writes one to each of its streams.
MAP = "map"  # Its values end in the tag of the request that wrote them.
PRUNED = "pruned"  # Its parts get unlinked. Its rows carry no tags.
APPEND = "+"  # In place of a value: the request adds its tag to the value that is there.


class Read(NamedTuple):
    """What a transaction found in the map's keys `[start, stop)`."""

    start: str
    stop: str
    found: dict[str, str]

    def holds_in(self, items: dict[str, str]) -> bool:
        return self.found == {key: items[key] for key in items if self.start <= key < self.stop}


class Text:
    name = "text"

    def encode(self, value: str) -> bytes:
        return value.encode()

    def decode(self, data: bytes) -> str:
        return data.decode()


class Joined(Text):
    """A merge that is associative and not commutative, so that any change of order shows."""

    name = "joined"

    def merge(self, older: str, newer: str) -> str:
        return older + newer


@dataclass(frozen=True)
class StreamModel:
    folds: bool
    rows: Rows = ()
    seal: int = 0
    since: int = 0

    def updates(self, since: int) -> list[Update]:
        if self.folds:
            joined: dict[tuple[str, int], str] = {}
            for key, val, time, _ in sorted(self.rows, key=lambda row: row.time):
                group = key, max(time, since)
                joined[group] = joined.get(group, "") + val
            return [Update(key, val, time, 1) for (key, time), val in sorted(joined.items())]
        sums: Counter[tuple[str, str, int]] = Counter()
        for key, val, time, diff in self.rows:
            sums[key, val, max(time, since)] += diff
        return [Update(*row, diff) for row, diff in sorted(sums.items()) if diff]


@dataclass
class Version:
    streams: dict[str, StreamModel] = field(default_factory=dict)
    pins: dict[str, int] = field(default_factory=dict)
    floor: int = 0
    stamp: int = 0
    map: dict[str, str] = field(default_factory=dict)


class Ledger:
    def __init__(self, scheduler: Scheduler, storage: Backend) -> None:
        self.versions = [Version()]
        self.requests: dict[str, dict[str, Rows]] = {}  # By tag, then by stream.
        self.changes: dict[str, dict[str, str | None]] = {}  # To the map. None deletes the key.
        self.appended: dict[str, str] = {}  # The value that each landed update made.
        self.reads: dict[str, list[Read]] = {}  # Of each transaction's last run.
        self.maps: list[dict[str, str]] = [{}]  # The map after each request that changed it.
        self.landed: dict[str, int] = {}
        self.refused: set[str] = set()
        self.seen: Counter[str] = Counter()  # How often each path was taken.
        self._scheduler = scheduler
        self._fetcher = Fetcher(storage, Cache(0), missing, Limits())
        self._names: list[str] = []

    @property
    def end(self) -> int:
        return len(self.versions) - 1

    @property
    def latest(self) -> Version:
        return self.versions[-1]

    def require(self, holds: object, problem: str) -> None:
        if not holds:
            self._scheduler.fail(problem)

    def expired(self, seqno: int) -> bool:
        return seqno < self.latest.floor and seqno not in self.latest.pins.values()

    def created(self, key: str, data: bytes) -> None:
        """Take note of a new object. Only the first to fill a slot is part of the log."""
        if not key.startswith(objects.ENTRIES):
            return
        seqno = objects.seqno_in(key) or 0
        self.require(seqno <= self.end + 1, f"{key} leaves a gap in the log")
        if seqno <= self.end:
            self.seen["stray entry"] += 1
            return
        entry, before = objects.decode_entry(seqno, data), self.latest
        self.require(entry.advance.stamp >= before.stamp, f"the stamp of {key} goes back")
        version = Version(dict(before.streams), dict(before.pins), before.floor)
        version.stamp, version.map = entry.advance.stamp, dict(before.map)
        self._add_rows(version, entry)
        for command in entry.commands:
            self.seen[type(command).__name__] += 1
            self._apply(version, command)
        self.versions.append(version)

    def _add_rows(self, version: Version, entry: objects.Entry) -> None:
        stored: Counter[tuple[str, Update]] = Counter()
        in_map: dict[int, dict[str, str | None]] = {}  # By time, of which each request has its own.
        for write in (command for command in entry.commands if isinstance(command, c.Write)):
            self.seen["inline write" if write.part.inline else "uploaded write"] += 1
            name = self._names[write.stream]
            for key, val, time, diff in self._written(write.part):
                if name == MAP:
                    value = msgspec.msgpack.decode(val) if val else None
                    in_map.setdefault(time, {})[key.decode()] = value
                elif name != PRUNED:
                    stored[name, Update(key.decode(), val.decode(), time, diff)] += 1
        changed = [self._change_map(version, values) for values in in_map.values()]
        tags = dict.fromkeys(row.val for _, row in stored if row.val.startswith(TAG))
        tags.update(dict.fromkeys(changed))
        self.seen["shared entry"] += len(tags) > 1
        asked: Counter[tuple[str, Update]] = Counter()
        for tag in tags:
            self.require(tag not in self.landed, f"{tag} was committed twice")
            self.require(tag not in self.refused, f"{tag} was refused, and then committed")
            self.landed[tag] = entry.seqno
            for name, written in self.requests[tag].items():
                asked.update((name, row) for row in written)
                stream = version.streams[name]
                version.streams[name] = replace(stream, rows=stream.rows + written)
        whole = stored == asked and sorted(changed) == sorted(self.changes.keys() & tags)
        self.require(whole, f"entry {entry.seqno} does not hold whole requests")

    def _change_map(self, version: Version, stored: dict[str, str | None]) -> str:
        """Check what one request stored in the map against what it asked, and return its tag."""
        tag = TAG + next(value for value in stored.values() if value).rpartition(TAG)[2]
        asked = dict(self.changes[tag])
        # This is serializability: it is as if the whole transaction had run at this very moment.
        for read in self.reads.get(tag, ()):
            self.seen["checked read"] += 1
            self.require(read.holds_in(version.map), f"{tag} had {read}, but met {version.map}")
        for key, value in asked.items():
            if value == APPEND:
                self.seen["map update"] += 1
                asked[key] = self.appended[tag] = value = version.map.get(key, "") + tag
            if value is None:
                version.map.pop(key, None)
            else:
                version.map[key] = value
        self.require(stored == asked, f"{tag} stored {stored} in the map, not {asked}")
        self.maps.append(dict(version.map))
        return tag

    def _written(self, part: Part) -> Iterator[Update]:
        for rows in Reader(self._fetcher, [part], Text()).unmerged(b"", None):
            yield from encoded_rows(rows)

    def _apply(self, version: Version, command: c.Command) -> None:
        streams = version.streams
        name = self._names[command.stream] if hasattr(command, "stream") else ""
        match command:
            case c.Register():
                self._names.append(command.name)
                streams[command.name] = StreamModel(command.folds)
            case c.Destroy():
                del streams[command.name]
            case c.Write():
                self.require(command.part.ts_min >= streams[name].seal, "wrote below the seal")
                if name == PRUNED:
                    rows = (
                        Update(r[0].decode(), r[1].decode(), *r[2:])
                        for r in self._written(command.part)
                    )
                    streams[name] = replace(streams[name], rows=(*streams[name].rows, *rows))
            case c.Unlink() if name == PRUNED:
                start, stop = command.start.decode(), (command.stop or b"~").decode()
                kept = (row for row in streams[name].rows if not start <= row.key < stop)
                streams[name] = replace(streams[name], rows=tuple(kept))
            case c.Seal():
                self.require(command.expect in (None, streams[name].seal), "expect= did not hold")
                streams[name] = replace(streams[name], seal=command.time)
            case c.AllowCompaction():
                streams[name] = replace(streams[name], since=command.since)
            case c.Pin():
                version.pins[command.name] = command.seqno
            case c.Unpin():
                del version.pins[command.name]
            case c.RaiseFloor():
                version.floor = command.floor
