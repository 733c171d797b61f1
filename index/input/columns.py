"""Column names: they match in any letter case, and there is a limit to their number."""

from collections import Counter
from collections.abc import Mapping, Sized
from typing import Generic, TypeVar

import pyarrow as pa

from index.errors import InputError

T = TypeVar("T")


class ByName(Generic[T]):
    """Finds the entry of a name, or else the only one that differs from it in letter case."""

    def __init__(self, entries: Mapping[str, T]) -> None:
        self.entries = dict(entries)
        spellings = Counter(name.casefold() for name in entries)
        self._folded = {n.casefold(): n for n in entries if spellings[n.casefold()] == 1}

    def spelling(self, name: str) -> str | None:
        return name if name in self.entries else self._folded.get(name.casefold())

    def get(self, name: str) -> T | None:
        found = self.spelling(name)
        return None if found is None else self.entries[found]


def no_rows(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def check_width(names: Sized, limit: int, place: str) -> None:
    if len(names) > limit:
        raise InputError(
            f"{place} has more than {limit:,} different columns. If its keys are data, such as "
            "ids, put them inside one object. "
            "--format lines keeps each line whole"
        )


def from_keys(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Mark a batch whose column names were keys of objects. Such a name is data, and erasable."""
    return batch.replace_schema_metadata({**(batch.schema.metadata or {}), b"keys": b"1"})
