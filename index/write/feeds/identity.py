"""Deciding which of the table's records, if any, each file is. This does no I/O of its own.

Same bytes alone do not make the same file: two hosts may well log the same line. A file continues
a record if it begins with the recorded bytes, and its name shows how it came from the earlier one.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from index.format.file_records import FileRecord
from index.format.legacy.files import is_converted
from index.input.growth import Kind


@dataclass(frozen=True, eq=False, slots=True)
class File:
    """A file that is new or has changed, and has been read."""

    record: FileRecord  # As it is once the file is loaded.
    size: int  # Its length with a last line that waits.
    digest: bytes  # Of all those bytes.
    starts: Mapping[bytes, int]  # The digests of some of its first bytes, each with their number.
    kind: Kind
    live_name: bytes  # The name that it had before any rotation, and may still have.
    rotated: bool = False  # Its name has a number or a date added to that one.
    dated: bool = False  # Its time of change was carried over from another file.
    above: bytes = b""  # The folder that holds its own folder.
    # The id of the last row of a record that it begins with, where the record does not have it.
    last_rows: Mapping[FileRecord, int | None] = field(default_factory=dict)

    @property
    def is_live(self) -> bool:
        return self.record.name == self.live_name

    def share_of(self, record: FileRecord) -> int | None:
        """Return how many of its first bytes a record stands for. None if it begins otherwise."""
        length = self.starts.get(record.digest)
        return length if self.kind or length in (0, self.size) else None


class Verdict(NamedTuple):
    """What a file is. With none of these set, it is new."""

    earlier: FileRecord | None = None  # The record that it continues.
    loaded: int = 0  # How many of its bytes the table has, or gets from another file of this load.
    moved: bool = False  # The earlier record's name no longer holds those bytes.
    rewritten: bool = False


def decide(
    files: Sequence[File],
    records: Collection[FileRecord],
    named: Mapping[bytes, FileRecord],
    is_there: Callable[[FileRecord], bool | None],
) -> dict[File, Verdict]:
    """Give each file its verdict.

    `records` are those that the files may continue, and `named` has the last one of each name.
    `is_there` says whether a record's name, if it is none of the files', still holds that file. It
    gives None for a name in another folder that was not listed, which cannot be looked for.
    """
    by_name = {file.record.name: file for file in files}

    rotated: dict[bytes, list[File]] = defaultdict(list)
    for file in files:
        rotated[file.live_name] += [file] * file.rotated

    @cache
    def heirs(record: FileRecord) -> list[File]:
        """The rotated files that have a record's bytes, if another file has taken its name."""
        holder = by_name.get(record.name)
        if holder is None or holder.record.inode == record.inode or not record.length:
            return []
        return [each for each in rotated[record.name] if each.share_of(record) is not None]

    @cache
    def stays(record: FileRecord) -> bool | None:
        if (holder := by_name.get(record.name)) is None:
            return is_there(record)
        return holder.share_of(record) is not None and not heirs(record)

    def is_new_log(file: File, record: FileRecord) -> bool:
        """Whether a live log only begins with the same lines as the one before it."""
        if file.record.name == record.name:
            return bool(heirs(record))
        is_own = file.record.name in named or file.record.length > record.length
        return file.is_live and is_own and bool(stays(record))

    rewritten = {
        file
        for file in files
        if (last := named.get(file.record.name)) and _is_rewritten(file, last, rotated)
    }
    moved = {file for record in named.values() for file in heirs(record)}
    verdicts = {copy: Verdict(loaded=copy.size) for copy in _copies(files) if copy not in moved}
    taken: set[FileRecord] = set()
    pairs = _pairs([file for file in files if file not in verdicts], records, stays)
    for file, record, loaded in sorted(pairs, key=lambda pair: _preference(*pair), reverse=True):
        if is_new_log(file, record):
            continue
        # A file may be moved over another, but to begin as some third file does is not enough.
        is_plain = loaded >= file.record.length or (
            file.rotated and record.stem == file.record.stem
        )
        if file not in verdicts and record not in taken and (is_plain or file not in rewritten):
            verdicts[file] = Verdict(record, loaded, moved=not stays(record))
            if not stays(record):
                taken.add(record)
    return {file: verdicts.get(file, Verdict(rewritten=file in rewritten)) for file in files}


def _copies(files: Sequence[File]) -> Iterator[File]:
    """Yield the files whose bytes another has, as while a log is being copied or compressed."""
    families: dict[bytes, list[File]] = defaultdict(list)
    for file in sorted(files, key=lambda file: (file.size, file.is_live), reverse=True):
        family = families[file.live_name]
        if any(_is_copy(file, other) for other in family):
            yield file
        else:
            family.append(file)


def _is_copy(file: File, other: File) -> bool:
    if file.digest not in other.starts:
        return False
    # A live log is shorter than its copy only if it was listed first. Otherwise it is a new log,
    # which begins with the same banner.
    overtaken = file.is_live and other.record.time > file.record.time
    return file.size == other.size or other.is_live or overtaken


def _pairs(
    files: Sequence[File],
    records: Collection[FileRecord],
    stays: Callable[[FileRecord], bool | None],
) -> Iterator[tuple[File, FileRecord, int]]:
    """Yield each file with each record that it may continue, and how much of it that covers.

    Records are looked up by their bytes and by one more fact, so that many equal files stay cheap.
    """
    digests = {digest for file in files for digest in file.starts}
    known: dict[tuple[bytes, object], list[FileRecord]] = defaultdict(list)
    for record in records:
        if record.digest in digests:
            known[record.digest, (record.folder, record.stem)].append(record)
            if not stays(record):
                for fact in (record.folder, record.time, record.stem):
                    known[record.digest, fact].append(record)
    for file in files:
        own = file.record
        for digest in file.starts:
            facts: list[object] = [(own.folder, own.stem), own.folder, own.time, file.above]
            if digest != own.digest or not file.is_live:
                facts.append(own.stem)
            for record in {each for fact in facts for each in known.get((digest, fact), ())}:
                loaded = file.share_of(record)
                if loaded is not None and _follows(file, record, loaded, stays(record)):
                    yield file, record, loaded


def _follows(file: File, record: FileRecord, loaded: int, stays: bool | None) -> bool:
    """Whether a file that begins with a record's bytes is that file, and not its twin."""
    own, grown = file.record, loaded < file.record.length
    same_stem = record.stem == own.stem
    if record.partitions != own.partitions:
        return False
    if record.folder == own.folder:
        if not stays:
            return True
        return same_stem and (
            not grown or file.is_live or record.name in (own.name, file.live_name)
        )
    if stays or own.inode is None or record.inode is None:
        return False  # An object that is moved gets a new time, so nothing ties it to the old one.
    same_inode = record.inode == own.inode
    is_archived = file.kind == "log" and record.folder == file.above
    if stays is False and (is_archived or (same_stem and not file.is_live)):
        return True  # It was rotated into another folder.
    if grown:
        return same_stem and same_inode
    # Two hosts may write within one tick of the clock, but then neither time was carried over.
    # A record that knows no inode gets the benefit of the doubt.
    carried = same_inode or ((file.dated or not record.inode) and (same_stem or stays is False))
    return record.time == own.time and carried


def _preference(file: File, record: FileRecord, loaded: int) -> tuple[object, ...]:
    own = file.record
    alike = record.folder == own.folder, record.stem == own.stem, record.inode == own.inode
    return loaded, record.row is not None, record.name == own.name, *alike, own.name, record.name


def _is_rewritten(file: File, last: FileRecord, rotated: Mapping[bytes, list[File]]) -> bool:
    """Whether a name holds neither what it did, nor a new file, as it does after a rotation."""
    if any(each.share_of(last) is not None for each in (file, *rotated[file.live_name])):
        return False
    is_local_log = file.kind == "log" and file.record.inode is not None
    other_opening = not last.opening or last.opening != file.record.opening
    return not (is_local_log and other_opening and not is_converted(last))
