"""A reader written from docs/format.md alone. It must import neither `persist` nor `index`."""

import base64
import struct
import zlib
from collections import Counter
from functools import reduce

import pyarrow as pa
from msgspec.msgpack import decode as unpack
from pyroaring import BitMap


def read_frame(path):
    data = path.read_bytes()
    assert data[:12] in [b"bitstrata\0%c\0" % version for version in (1, 2, 3)]
    assert zlib.crc32(data[:-4]) == int.from_bytes(data[-4:], "little")
    return unpack(data[12:-4])


def read_chunk(data, checksum=None):
    assert checksum in (None, zlib.crc32(data))
    size = int.from_bytes(data[:4], "little")
    return pa.decompress(data[4:], size, "zstd", asbytes=True) if size else data[4:]


def read_cursor(text):
    data = base64.urlsafe_b64decode(text + "==")
    assert zlib.crc32(data[:-4]) == int.from_bytes(data[-4:])
    return unpack(data[:-4])


class Bytes:
    """Takes fields off the front of some bytes."""

    def __init__(self, data):
        self.rest = data

    def take(self, size):
        taken, self.rest = self.rest[:size], self.rest[size:]
        assert len(taken) == size
        return taken

    def numbers(self, code, count=1):
        layout = f"<{count}{code}"
        return struct.unpack(layout, self.take(struct.calcsize(layout)))


def block_rows(raw):
    count, flags, time = struct.unpack("<IBQ", raw[-13:])
    start = len(raw) - 13 - 8 * count * (1 + flags.bit_count())
    front, back = Bytes(raw[:start]), Bytes(raw[start:])
    vals = [front.take(size) for size in back.numbers("I", count)]
    keys = [front.take(size) for size in back.numbers("I", count)]
    times = back.numbers("Q", count) if flags & 1 else [time] * count
    diffs = back.numbers("q", count) if flags & 2 else [1] * count
    return zip(keys, vals, times, diffs, strict=True)


class Arrangement:
    def __init__(self, stored):
        self.seal, self.since = stored.get("seal", 0), stored.get("since", 0)
        self.trace = stored.get("trace_batches", [])
        self.unsealed = [batch["parts"][0] for batch in stored.get("unsealed_batches", [])]

    @property
    def trace_upper(self):
        return self.trace[-1]["upper"] if self.trace else 0

    def apply(self, command):
        match command:
            case {"op": "write", "part": part}:
                self.unsealed.append(part)
            case {"op": "seal", "time": time}:
                self.seal = time
            case {"op": "allowcompaction", "since": since}:
                self.since = since
            case {"op": "spill", "replaces": replaces, "parts": parts}:
                start = [part["key"] for part in self.unsealed].index(replaces[0])
                kept = [part for part in parts if part["ts_max"] >= self.trace_upper]
                self.unsealed[start : start + len(replaces)] = kept
            case {"op": "compact", "batch": batch}:
                older = [other for other in self.trace if other["upper"] <= batch["lower"]]
                newer = [other for other in self.trace if other["lower"] >= batch["upper"]]
                self.trace = [*older, batch, *newer]
                self.unsealed = [p for p in self.unsealed if p["ts_max"] >= self.trace_upper]
            case {"op": "restore", "parts": parts}:
                parts = [{**part, "ts_min": self.seal, "ts_max": self.seal} for part in parts]
                self.seal = self.since = self.seal + 1
                self.trace, self.unsealed = [{"lower": 0, "upper": self.seal, "parts": parts}], []
            case {"op": "unlink", "start": start, "stop": stop}:

                def outside(part):
                    return part["upper"] <= start or (stop is not None and part["lower"] >= stop)

                self.unsealed = list(filter(outside, self.unsealed))
                for batch in self.trace:
                    batch["parts"] = list(filter(outside, batch.get("parts", ())))
            case {"op": "claim"}:
                pass
            case _:
                raise AssertionError(f"an unknown command: {command}")


class Store:
    """A version, by default the newest, of the store in a folder that nothing is writing to."""

    def __init__(self, root, version=None):
        self.root, self.head = root, read_frame(root / "head")
        self.seqno = self.head["snapshot"]
        if version is not None:
            snapshots = [int(path.name) for path in root.glob("snapshots/*")]
            self.seqno = max(seqno for seqno in [0, *snapshots] if seqno <= version)
        meta = read_frame(root / f"snapshots/{self.seqno:020}")["meta"] if self.seqno else {}
        self.streams = {stream["name"]: stream["id"] for stream in meta.get("id_mapping", [])}
        self.next_id = len(self.streams) + len(meta.get("graveyard", []))
        self.arrangements = {each["id"]: Arrangement(each) for each in meta.get("arrangements", [])}
        self.pins, self.floor = dict(meta.get("pins", [])), meta.get("floor", 0)
        commit_id = meta.get("commit_id", b"")
        while self.seqno != version and (path := root / f"log/{self.seqno + 1:020}").exists():
            entry = read_frame(path)
            assert (entry["seqno"], entry["previous"]) == (self.seqno + 1, commit_id)
            self.seqno, commit_id = entry["seqno"], entry["advance"]["commit_id"]
            for command in entry["commands"]:
                self.apply(command)

    def apply(self, command):
        match command:
            case {"op": "register", "name": name}:
                self.streams[name], self.arrangements[self.next_id] = self.next_id, Arrangement({})
                self.next_id += 1
            case {"op": "destroy", "name": name}:
                del self.arrangements[self.streams.pop(name)]
            case {"op": "rename", "stream": stream, "name": name}:
                others = {old: own for old, own in self.streams.items() if own != stream}
                self.streams = {**others, name: stream}
            case {"op": "pin", "name": name, "seqno": seqno}:
                self.pins[name] = seqno
            case {"op": "unpin", "name": name}:
                del self.pins[name]
            case {"op": "raisefloor", "floor": floor}:
                self.floor = floor
            case _:
                self.arrangements[command["stream"]].apply(command)

    def part_rows(self, part):
        data = part.get("inline") or (self.root / part["key"]).read_bytes()
        index = read_chunk(data[part["index_offset"] :], part["index_checksum"])
        sizes, checksums, fences, straddled, *_ = unpack(index)
        blocks = Bytes(data)
        for number, (size, checksum) in enumerate(zip(sizes, checksums, strict=True)):
            for key, val, time, diff in block_rows(read_chunk(blocks.take(size), checksum)):
                assert part["lower"] <= key < part["upper"]
                assert number == 0 or fences[number - 1] <= key
                if number < len(fences):
                    assert key <= fences[number] if number in straddled else key < fences[number]
                yield key, val, part["ts_min"] if part["ts_min"] == part["ts_max"] else time, diff

    def rows(self, name):
        """Return a stream's rows by time and then write order, with times raised to `since`."""
        stream = self.arrangements[self.streams[name]]
        traced = [part for batch in stream.trace for part in batch.get("parts", [])]
        rows = [row for part in traced for row in self.part_rows(part)]
        for part in stream.unsealed:
            rows += [row for row in self.part_rows(part) if row[2] >= stream.trace_upper]
        rows.sort(key=lambda row: row[2])
        return [(key, val, max(time, stream.since), diff) for key, val, time, diff in rows]

    def summed(self, name):
        sums = Counter()
        for key, val, time, diff in self.rows(name):
            sums[key, val, time] += diff
        return [(*row, diff) for row, diff in sums.items() if diff]

    def grouped(self, name, by_time=False):
        """Return each key's values in the order in which they fold."""
        groups = {}
        for key, val, time, _ in self.rows(name):
            groups.setdefault((key, time) if by_time else key, []).append(val)
        return groups

    def latest(self, name):
        return {key: vals[-1] for key, vals in self.grouped(name).items() if vals[-1]}

    def map(self, name):
        return {key.decode(): unpack(val) for key, val in self.latest(name).items()}

    def positions(self, name, segmented=False):
        """Yield each bitmap key with a bucket, and the positions that it has there."""
        for stored, vals in self.grouped(name).items():
            bucket = int.from_bytes(stored[-8:])
            if segmented:
                assert int.from_bytes(stored[:4]) == bucket >> 3
                stored = stored[4:]
            assert stored[-10:-8] == b"\0\1"
            if positions := reduce(after_posting, vals, set()):
                yield stored[:-10].replace(b"\0\xff", b"\0"), bucket, positions

    def postings(self, name, segmented=False):
        """Return the ids under each bitmap key."""
        sets = {}
        for key, bucket, positions in self.positions(name, segmented):
            sets.setdefault(key, set()).update((bucket << 20) + at for at in positions)
        return sets


def after_posting(positions, posting):
    if posting[0] == 0:
        return positions | {position for (position,) in struct.iter_unpack("<I", posting[1:])}
    if posting[0] == 1:
        return positions | set(BitMap.deserialize(posting[1:]))
    middle = 5 + int.from_bytes(posting[1:5], "little")
    return after_posting(positions - after_posting(set(), posting[middle:]), posting[5:middle])
