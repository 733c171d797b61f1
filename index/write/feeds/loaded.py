"""The files' part in a load's commit: their list in the history, and their records."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from index.format.file_records import FileRecord, encode, pairs_of
from index.format.history import FILE_LISTS, encode_names
from index.format.ids import add_ids, spans_of, without
from index.format.origins import Copies, origins_of
from index.format.streams import Role, parts_of_pairs
from index.format.version import TableVersion
from index.write.commit import Apply, BeginAgainError, Edit
from index.write.feeds.records import Records
from index.write.feeds.selection import Selection
from persist.bulk import Destination, Ints, Part


class Loaded:
    """`counts` has each file that was read, in order, with how many rows it gave."""

    def __init__(
        self, version: TableVersion, selection: Selection, counts: Sequence[tuple[str, int]] = ()
    ) -> None:
        self._selection = selection
        self.must_be_recorded = selection.seen is not None  # Even if no row changes.
        self._checked = version.parts("files")  # The stream's parts at the last check.
        names = encode_names([entry.ref.name for entry in selection.entries if entry.is_file])
        time = version.handle.now().to_bytes(8)
        self.key = FILE_LISTS + time + hashlib.sha256(names).digest()[:8]
        self._list = {self.key: names} if selection.entries else {}
        # The places in the load of each file's first and last row.
        firsts, self._last, place = dict[str, int](), dict[str, int](), 0
        for name, rows in counts:
            if rows and name in selection.records:
                firsts.setdefault(name, place)
                self._last[name] = place + rows - 1
            place += rows
        # The stored last records that have grown, which the load replaces as `update` would.
        self.grown = add_ids({}, np.array([*selection.grown.values()], np.int64))
        pairs = [(place, selection.grown[n]) for n, place in firsts.items() if n in selection.grown]
        places, originals = np.array(pairs, np.int64).reshape(-1, 2).T
        self.copies = Copies(places, origins_of(version, originals))

    def check_untaken(self, version: TableVersion) -> None:
        seen = self._selection.seen
        if self.grown and without(self.grown, version.live(spans_of(self.grown))):
            raise BeginAgainError("a last record that has grown was deleted")
        if seen is None or (parts := version.parts("files")) == self._checked:
            return
        records, own = Records(version), self._selection.records
        ties = {tie for record in (*own.values(), *self._selection.freed) for tie in _ties(record)}
        rivals = any(ties & _ties(other) for other in records.near(own) - seen)
        if rivals or records.has_old or not records.has_all(self._selection.earlier):
            raise BeginAgainError("another load took some of its files")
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
        """Prepare a commit of the records alone, for files that only have new names or editions."""
        self.check_untaken(version)
        parts = self.parts(version.handle.stage(version.meta.seqno))

        def apply_to(met: TableVersion) -> Edit:
            self.check_untaken(met)
            return Edit(met.manifest, met.tally, parts)

        return apply_to

    def parts_with_rows(
        self, destination: Destination, ids_at: Callable[[Ints], Ints]
    ) -> list[Part]:
        """Store the records of the files that gave rows. `ids_at` gives -1 for a row left out."""
        ids = ids_at(np.array([*self._last.values()], np.int64)).tolist()
        own = (
            replace(self._selection.records[name], row=row if row >= 0 else None)
            for name, row in zip(self._last, ids, strict=True)
        )
        return parts_of_pairs(destination, pairs_of(own))


def _ties(record: FileRecord) -> set[object]:
    """Two records that share none of these cannot be of one file."""
    stem = (
        (record.stem, record.opening) if record.inode is not None else (record.stem, record.folder)
    )
    facts = record.digest, record.inode, stem
    return {record.name, *((record.partitions, fact) for fact in facts if fact is not None)}
