"""Whether a longer file is one that release 2 loaded, which kept its size and no hash of it."""

from contextlib import suppress
from dataclasses import replace

import msgspec

from index.errors import InputError, QueryError
from index.filters import quote_name
from index.format.ids import ids_of
from index.format.version import TableVersion
from index.input import InputFile, Source
from index.input.origins.listing import Span
from index.query.live import Question
from index.write.feeds.records import FileRecord

_SAMPLED = 3  # Rows at each end.
_COMPARED = {int: "int64", str: "string"}  # Every release reads these alike.

_Row = dict[str, object]


def vouched(
    version: TableVersion, source: Source, entry: InputFile, record: FileRecord
) -> FileRecord | None:
    """Return the record, if the table has the rows at both ends of that much of the file.

    It gets the id of the last of them, if no other row could be taken for that one.
    """
    start = replace(source.only([entry._replace(span=Span(0, record.length))]), quiet=True)
    first: list[_Row] = []
    last = first
    with suppress(InputError, QueryError):
        for batch in start.batches(version.manifest.types):
            if name := start.settings({}).filename:  # The file may have had another name.
                batch = batch.drop_columns(name)
            first = first or batch[:_SAMPLED].to_pylist()
            last = batch[-_SAMPLED:].to_pylist() or last
        found = [_rows_like(version, row) for row in (*first, *last)]
        if found and all(found):
            is_sure = len(found[-1]) == 1 and _compared(version, last[-1]) == last[-1]
            return msgspec.structs.replace(record, row=found[-1][0] if is_sure else None)
    return None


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
