"""The files' part in a load's commit: their list in the history, and their records."""

import hashlib
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np
from msgspec.structs import replace

from index.format.history import FILE_LISTS, encode_names
from index.format.ids import add_ids, common, from_ranges, ids_of, spans_of
from index.format.streams import Role, parts_of_pairs
from index.format.version import TableVersion
from index.query.live import Question
from index.write.commit import Apply, Edit, Prepare
from index.write.feeds.records import FileRecord, FilesTakenError, Records, encode, pairs_of
from index.write.feeds.selection import Selection
from index.write.staging import NewRows
from persist.bulk import Destination, Part


class Loaded:
    """`counts` has each file that was read, in order, with how many rows it gave."""

    def __init__(
        self, version: TableVersion, selection: Selection, counts: Sequence[tuple[str, int]] = ()
    ) -> None:
        self._selection, self.new_only = selection, selection.seen is not None
        self._checked = version.parts("files")  # The stream's parts at the last check.
        names = encode_names([entry.ref.name for entry in selection.entries if entry.is_file])
        self.key = (
            FILE_LISTS + version.handle.now().to_bytes(8) + hashlib.sha256(names).digest()[:8]
        )
        grown = {"ids": list(selection.grown.values())}
        self.grown_rows = Question(version.handle, "_id IN :ids", grown) if grown["ids"] else None
        self._list = {self.key: names} if selection.entries else {}
        stops = accumulate(rows for _, rows in counts)
        places = [(n, stop - rows, stop - 1) for (n, rows), stop in zip(counts, stops, strict=True)]
        places = [(name, first, last) for name, first, last in places if first <= last]
        # Rows are given by their place in the load.
        self._last = {name: last for name, _, last in places if name in selection.records}
        firsts = {name: first for name, first, _ in reversed(places)}
        self.successors = {row: firsts.get(name) for name, row in selection.grown.items()}

    def check_untaken(self, version: TableVersion) -> None:
        seen, grown = self._selection.seen, self._selection.grown.values()
        if (
            grown
            and common(rows := add_ids({}, np.array([*grown])), version.live(spans_of(rows)))
            != rows
        ):
            raise FilesTakenError("a last record that has grown was deleted")
        if seen is None or (parts := version.parts("files")) == self._checked:
            return
        records, own = Records(version), self._selection.records
        ties = {tie for record in (*own.values(), *self._selection.freed) for tie in _ties(record)}
        if any(ties & _ties(other) for other in records.near(own) - seen):
            raise FilesTakenError("another load took some of its files")
        if records.has_plain_names or not records.has_all(self._selection.earlier):
            raise FilesTakenError("another load took some of its files")
        self._checked = parts

    def parts(self, destination: Destination) -> dict[Role, list[Part]]:
        """Store all that does not depend on the ids of the rows."""
        selection = self._selection
        pairs = {key: b"" for record in selection.earlier for key in record.other_keys}
        pairs |= {record.displaced_key: b"" for record in selection.earlier}
        pairs |= {record.name_key: b"" for record in selection.freed}
        pairs |= {record.displaced_key: encode(record) for record in selection.displaced}
        pairs |= pairs_of(own for name, own in selection.records.items() if name not in self._last)
        return {
            "history": parts_of_pairs(destination, self._list),
            "files": parts_of_pairs(destination, pairs),
        }

    def prepare_alone(self, version: TableVersion) -> Apply:
        """Prepare a commit of the records alone, for files that only have new names or stamps."""
        self.check_untaken(version)
        parts = self.parts(version.handle.stage(version.meta.seqno))

        def apply_to(met: TableVersion) -> Edit:
            self.check_untaken(met)
            return Edit(met.manifest, met.tally, parts)

        return apply_to

    def with_row_ids(self, prepare: Prepare, rows: NewRows, version: TableVersion) -> Apply | None:
        if (inner := prepare(version)) is None:
            return None
        ids = ids_of(from_ranges(rows.staged.ids))
        stage = version.handle.stage(version.meta.seqno)
        staged = self.parts_with_rows(stage, lambda at: int(ids[at])) if len(ids) else []

        def apply_to(met: TableVersion) -> Edit | None:
            if edit := inner(met):
                first, inline = met.tally.next_id, met.handle.inline
                own = staged or self.parts_with_rows(inline, lambda at: first + at)
                edit.parts["files"] = [*edit.parts["files"], *own]
            return edit

        return apply_to

    def parts_with_rows(
        self, destination: Destination, id_of: Callable[[int], int | None]
    ) -> list[Part]:
        """Store the records of the files that gave rows. `id_of` gives None for a row left out."""
        records = self._selection.records
        own = (replace(records[name], row=id_of(last)) for name, last in self._last.items())
        return parts_of_pairs(destination, pairs_of(own))


def _ties(record: FileRecord) -> set[object]:
    """Two records that share none of these cannot be of one file."""
    stem = (
        (record.stem, record.opening) if record.inode is not None else (record.stem, record.folder)
    )
    facts = record.digest, record.inode, stem
    return {record.name, *((record.partitions, fact) for fact in facts if fact is not None)}
