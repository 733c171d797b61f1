"""The fresh rows of a version. Every query checks them all, so their columns are kept joined."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from index.format.manifest import Field
from index.format.rows.encoding import decode_fragment
from index.format.rows.fragment import Fragment
from index.format.streams import LATEST
from persist.bulk import Handle, Ints, Part, take


class FreshRows:
    """One fragment for each small append that has not been settled, in the order of their ids."""

    def __init__(self) -> None:
        self.fragments: list[Fragment] = []
        self.ids: Ints = np.empty(0, np.int64)
        self.footprint = 0
        # A field's values in the first few fragments, and how many fragments that is.
        self._columns: dict[tuple[bytes, bytes, int], tuple[pa.Array, int]] = {}

    def extended(self, added: list[Fragment]) -> "FreshRows":
        """Return these rows followed by those of later appends."""
        rows = FreshRows()
        spans = [np.arange(each.first, each.first + each.span, dtype=np.int64) for each in added]
        rows.fragments, rows.ids = self.fragments + added, np.concatenate([self.ids, *spans])
        rows.footprint = self.footprint + 2 * sum([each.footprint for each in added])
        rows._columns = self._columns.copy()
        return rows

    def has_values(self, field: Field) -> bool:
        return any(field.id in fragment.layout.places for fragment in self.fragments)

    def take(self, ids: Ints, fields: Sequence[Field]) -> list[pa.Array]:
        columns = [self.column(field) for field in fields]
        if len(ids) == len(self.ids):
            return columns
        places = self.ids.searchsorted(ids)
        return [take(column, places) for column in columns]

    def column(self, field: Field) -> pa.Array:
        name = field.id, field.code, len(field.casts)
        array, done = self._columns.get(name, (None, 0))
        if done < len(self.fragments):
            pieces = [_values(fragment, field) for fragment in self.fragments[done:]]
            array = pa.concat_arrays([array, *pieces] if done else pieces)
            self._columns[name] = array, len(self.fragments)
        return array


def fresh_rows(handle: Handle, parts: Sequence[Part]) -> FreshRows:
    """It builds on an earlier version's rows, so a commit costs a reader only what it added."""
    names = [("fresh rows", parts[0].key, part.key) for part in parts]
    known = next(filter(None, map(handle.cache.get, reversed(names))), FreshRows())
    if not (added := parts[len(known.fragments) :]):
        return known
    stored = (next(handle.reader_of([part], LATEST, 0).values(b"", None)) for part in added)
    rows = known.extended([decode_fragment(key, values[-1], {}) for key, values in stored])
    handle.cache.put(names[-1], rows)
    return rows


def _values(fragment: Fragment, field: Field) -> pa.Array:
    if (place := fragment.layout.places.get(field.id)) is None:
        return pa.nulls(fragment.rows, field.type)
    return field.adapted(
        fragment.column_set(place.column_set).column(place.column), place.casts_done
    )
