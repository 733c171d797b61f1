"""Choosing what one load reads of the files that it was given, and what it then records."""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace

from index.errors import InputError
from index.format import ranges
from index.format.file_records import FileRecord
from index.format.version import TableVersion
from index.input import InputFile, Source
from index.input.fingerprints import is_about_one_file
from index.input.growth import continuation
from index.input.origins.listing import Span
from index.input.origins.names import stem_of, unpacked_name
from index.write.commit import BeginAgainError, commit
from index.write.feeds.examined import Examined, ExecutorFor
from index.write.feeds.identity import File, Verdict, decide
from index.write.feeds.records import Records
from index.write.feeds.upgrading import Converted, prepare_conversion


@dataclass(slots=True)
class Selection:
    """What one commit does with files. Its dicts are by the files' real names."""

    entries: list[InputFile] = field(default_factory=list)  # To read, each with its span.
    records: dict[str, FileRecord] = field(default_factory=dict)  # To store.
    earlier: list[FileRecord] = field(default_factory=list)  # Those that the new ones supersede.
    freed: list[FileRecord] = field(default_factory=list)  # Their names hold no loaded file now.
    displaced: list[FileRecord] = field(default_factory=list)  # Not yet found under a new name.
    grown: dict[str, int] = field(default_factory=dict)  # The row that a file's first replaces.
    seen: set[FileRecord] | None = None  # The records that all this rests on, if it does on any.
    notes: list[str] = field(default_factory=list)


class Selector:
    """Holds the files of one load against the records of one version."""

    def __init__(
        self,
        version: TableVersion,
        source: Source,
        replacing: bool,
        on_workers: ExecutorFor = lambda _: None,
    ) -> None:
        self.version, self.source, self._replacing = version, source, replacing
        self._records = Records(version)
        settings = source.settings(version.manifest.types)
        self.files = files = Examined(
            source, settings, source.new_only and not replacing, on_workers
        )
        self._named: dict[bytes, FileRecord] = {}
        self._seen: set[FileRecord] = set()
        self._marks: dict[bytes, set[int]] = defaultdict(set)
        self.changed = list(files.entries)
        if source.new_only:
            same = self._records.unchanged(files.listed)
            # An empty file may be about to be written, so it is not recorded.
            self.changed = [n for n, e in files.entries.items() if e.ref.size and n not in same]

    def convert_records(self) -> None:
        """Before anything is recorded, convert the old records, so that they can be looked up."""
        if self.changed and self._records.has_old:
            commit(self.version, prepare_conversion)
            raise BeginAgainError("its records of files were converted")

    def select(self) -> Selection:
        """Call this again after leaving files out."""
        if not self.source.new_only:
            return self._everything()
        if not self.changed:
            return Selection()
        if not self.files.found and not self.files.left_out:
            self._examine()
        while True:
            left_out, selection = len(self.files.left_out), self._new_bytes()
            if len(self.files.left_out) == left_out:
                return selection

    def _everything(self) -> Selection:
        files, source = self.files, self.source
        files.read(files.entries, {})
        entries = [files.found[e.ref.name].entry if e.is_file else e for e in source.entries]
        selection = Selection([entry for entry in entries if entry.ref.size or not source.new_only])
        selection.records = {
            n: f.record for n, f in files.files.items() if files.entries[n].ref.size
        }
        if self._replacing:
            # What the files held before is deleted, so it no longer counts as loaded.
            selection.earlier = selection.freed = list(self._records.named(files.entries).values())
            selection.seen = self._records.near(selection.records) | set(selection.earlier)
        return selection

    def _examine(self) -> None:
        """Read the changed files, and find the records that they may continue."""
        entries, changed, records = self.files.entries, self.changed, self._records
        # A copy that is half made can be told only from the live log, so that is read too.
        copies = [name for name in changed if stem_of(name) != name == unpacked_name(name)]
        copies = [n for n in copies if stem_of(n) in entries and entries[stem_of(n)].ref.size]
        live = [stem_of(name) for name in copies]
        emptied = [name for name, entry in entries.items() if not entry.ref.size]
        self._named = {own.name: own for own in records.named([*changed, *emptied]).values()}
        self._seen = set(self._named.values()) | records.growing(changed)
        self._marks[b""] = {entries[name].ref.size for name in (*copies, *live)}
        for record in self._seen:
            self._marks[record.opening].add(record.length)
        self._read([*changed, *live])
        # A file that seems rewritten is new if what it held lies under a rotated name.
        stems = {
            stem_of(name) for name, (_, verdict) in self._decide().items() if verdict.rewritten
        }
        if stems:
            self._read(
                [name for name, e in entries.items() if e.ref.size and stem_of(name) in stems]
            )

    def _read(self, names: list[str]) -> None:
        files = self.files
        files.read(names, self._marks)
        self._seen |= self._records.twins(file.record for file in files.files.values())
        converted = Converted(self.version, self.source, self._seen)
        for name, file in files.files.items():
            files.files[name] = converted.found_in(file, files.found[name].entry)
        files.leave_out_moved()

    def _decide(self) -> dict[str, tuple[File, Verdict]]:
        files = {n: f for n, f in self.files.files.items() if n not in self.files.left_out}
        verdicts = decide(list(files.values()), self._seen, self._named, self.files.is_there)
        return {name: (file, verdicts[file]) for name, file in files.items()}

    def _new_bytes(self) -> Selection:
        decided = self._decide()
        if self._replacing and any(v.loaded < f.record.length for f, v in decided.values()):
            return self._everything()
        selection = Selection(seen=self._seen)
        # The end of a rotated log is older than the log that took its place.
        for name in sorted(decided, key=lambda name: not decided[name][1].moved):
            try:
                self._add(selection, name, *decided[name])
            except Exception as error:
                if not is_about_one_file(error):
                    raise
                self.files.leave_out(name, error)
        selection.freed = self._records.with_their_names(selection.freed)
        lasts = {self._named.get(record.name) for record in selection.records.values()}
        lasts -= set(selection.earlier)
        selection.displaced = [last for last in lasts if last and last.inode is not None]
        return selection

    def _add(self, selection: Selection, name: str, file: File, verdict: Verdict) -> None:
        record, earlier, found = file.record, verdict.earlier, self.files.found[name]
        entry = found.entry
        if verdict.rewritten and stem_of(name) in self.files.rotating:
            return  # What it held may be in the file that has moved. The next load can tell.
        if verdict.rewritten and file.size:
            raise InputError(
                f"{entry.name} has been rewritten since it was loaded. To replace its rows, load "
                "it with replace_where (--replace-where). If it is a new file, give it a new name"
            )
        if file.size > record.length and (found.packed or entry.bucket or entry.is_quiet):
            selection.notes.append(f"{entry.name} ends in the middle of a line, which is left out")
        span: Span | None = entry.span if verdict.loaded < record.length else None
        if earlier is not None:
            record = replace(record, row=file.last_rows.get(earlier, earlier.row))
            if record == earlier:
                return
            if earlier.length > record.length:  # Its stored last record waits.
                record = replace(record, length=earlier.length, digest=earlier.digest)
            if span and verdict.loaded:
                span = self._rest(selection, entry, earlier.length, record.row)
            if verdict.moved or earlier.name == record.name:
                selection.earlier.append(earlier)
            # A file that was rewritten does not become new because a backup of it turns up.
            rotated = file.rotated and earlier.stem == record.stem
            if verdict.moved and (rotated or not self.files.is_listed(earlier)):
                selection.freed.append(earlier)
        if span and span.start < record.length:
            selection.entries.append(entry._replace(span=span))
        selection.records[name] = record

    def _rest(self, selection: Selection, entry: InputFile, length: int, row: int | None) -> Span:
        """Return what to read of a file that has grown, which may begin with its last record."""
        rest = continuation(entry, length, self.files.settings)
        if rest.grown is None:
            return rest.after
        if not rest.had_row:
            return rest.grown
        if row is None:
            return rest.added or rest.grown
        if not self.version.live(ranges.of(row, row + 1)):
            return rest.after  # What was deleted stays so.
        selection.grown[entry.ref.name] = row
        return rest.grown
