"""Whether a longer file is one that release 2 loaded, which kept its size and no hash of it."""

from contextlib import suppress
from dataclasses import replace

from index.errors import InputError, QueryError
from index.filters import quote_name
from index.format.version import TableVersion
from index.input import InputFile, Source
from index.input.origins.listing import Span
from index.query.live import Question

_SAMPLED = 3  # Rows at each end.


def table_has_start(version: TableVersion, source: Source, entry: InputFile, length: int) -> bool:
    """Whether the table has the first and the last rows of a file's first `length` bytes."""
    start = replace(source.only([entry._replace(span=Span(0, length))]), quiet=True)
    first: list[dict[str, object]] = []
    last = first
    with suppress(InputError, QueryError):
        for batch in start.batches(version.manifest.types):
            first = first or batch[:_SAMPLED].to_pylist()
            last = batch[-_SAMPLED:].to_pylist() or last
        skipped = start.settings({}).filename  # The file may have had another name.
        return bool(first) and all(_has(version, row, skipped) for row in (*first, *last))
    return False


def _has(version: TableVersion, row: dict[str, object], skipped: str | None) -> bool:
    """Whether some row has the same whole numbers and texts, which every release reads alike."""
    types = version.manifest.types
    plain = {
        name: value
        for name, value in row.items()
        if name != skipped
        and str(types.get(name)) == {int: "int64", str: "string"}.get(type(value))
    }
    where = " AND ".join(f"{quote_name(name)} = :p{at}" for at, name in enumerate(plain))
    params = {f"p{at}": value for at, value in enumerate(plain.values())}
    return bool(plain) and any(
        Question(version.handle, where, params)(version).matches(version.members)
    )
