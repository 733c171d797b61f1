"""Going on from the records of format 2, which kept a file's size and no hash of its bytes.

`format.legacy.files` reads them. Here is what needs a commit or a query.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from index.errors import InputError, QueryError
from index.filters import quote_name
from index.format.file_records import FileRecord
from index.format.ids import ids_of
from index.format.legacy.files import converting_pairs, has_old_records, is_converted
from index.format.streams import parts_of_pairs
from index.format.version import TableVersion
from index.input import InputFile, Source
from index.input.origins.listing import Span
from index.query.live import Question
from index.write.commit import Apply, Edit
from persist.bulk import StaleError

if TYPE_CHECKING:  # It brings in every reader of files, which `compact` has no use for.
    from index.write.feeds.identity import File

_SAMPLED = 3  # Rows.
_COMPARED = {int: "int64", str: "string"}  # Every release reads these alike.

_Row = dict[str, object]


def prepare_conversion(version: TableVersion) -> Apply | None:
    if not (pairs := converting_pairs(version)):
        return None
    parts = parts_of_pairs(version.handle.stage(version.meta.seqno), pairs)

    def apply_to(met: TableVersion) -> Edit:
        # Any other writer of records converts them all first, and a restore counts as an alter.
        if met.tally.alters != version.tally.alters or not has_old_records(met):
            raise StaleError
        return Edit(met.manifest, met.tally, {"files": parts})

    return apply_to


class Converted:
    """Tells which converted records a file begins with, since no digest can."""

    def __init__(
        self, version: TableVersion, source: Source, records: Iterable[FileRecord]
    ) -> None:
        self._version, self._source = version, source
        old = [record for record in records if record.length and is_converted(record)]
        self._by_name = {record.name: record for record in old}
        self._by_size: dict[tuple[bytes, int], list[FileRecord]] = defaultdict(list)
        for record in old:
            self._by_size[record.stem, record.length].append(record)

    def found_in(self, file: "File", entry: InputFile) -> "File":
        """Return the file, with those records among its starts."""
        own, last_rows = file.record, {}
        starts = {own.edition: file.size}
        for record in self._by_size.get((own.stem, file.size), ()):
            if record.name != own.name:  # It has been rotated or compressed.
                starts[record.digest] = file.size
        for name in {own.name, file.live_name} & self._by_name.keys():
            if file.kind and (record := self._by_name[name]).length < own.length:
                is_loaded, last_rows[record] = self._vouch(entry, record.length)
                if is_loaded:
                    starts[record.digest] = record.length
        return replace(file, starts={**file.starts, **starts}, last_rows=last_rows)

    def _vouch(self, entry: InputFile, length: int) -> tuple[bool, int | None]:
        """Say whether the table has the last rows of that much of the file.

        Its first rows may have expired. Also give the id of the last row, if no other could be
        taken for it.
        """
        version = self._version
        start = replace(self._source.only([entry._replace(span=Span(0, length))]), quiet=True)
        last: list[_Row] = []
        with suppress(InputError, QueryError):
            for batch in start.batches(version.manifest.types):
                if name := start.settings({}).filename:  # The file may have had another name.
                    batch = batch.drop_columns(name)
                last = [*last, *batch[-_SAMPLED:].to_pylist()][-_SAMPLED:]
            found = [_rows_like(version, row) for row in last]
            if found and all(found):
                is_sure = len(found[-1]) == 1 and _compared(version, last[-1]) == last[-1]
                return True, found[-1][0] if is_sure else None
        return False, None


def _compared(version: TableVersion, row: _Row) -> _Row:
    types = version.manifest.types
    return {n: value for n, value in row.items() if str(types.get(n)) == _COMPARED.get(type(value))}


def _rows_like(version: TableVersion, row: _Row) -> list[int]:
    if not (values := _compared(version, row)):
        return []
    where = " AND ".join(f"{quote_name(name)} = :p{at}" for at, name in enumerate(values))
    params = {f"p{at}": value for at, value in enumerate(values.values())}
    found = dict(Question(version.handle, where, params)(version).matches())
    return [int(each) for each in ids_of(found)[:2]]
