"""Answering from rows themselves, by splitting them into the leaves that an index would have."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.columns.leaves import POOLED_KEYS, Leaves, is_at, keys_in
from index.columns.results import assembled, shown
from index.columns.splitting import Splitter
from index.filters import (
    WHOLE_ROW,
    And,
    ComparePaths,
    Condition,
    Fails,
    Filter,
    IsNull,
    Or,
    Path,
    Search,
)
from index.filters.arrays import boolean_array, equal_pairs
from index.filters.conditions import IsEmpty
from index.filters.pairs import compare_pairs
from index.filters.substrings import has_substring
from index.format.limits import TableLimits
from index.format.manifest import ID_COLUMN
from index.values import LOOSE, convert, is_keyed
from index.values.buffers import Mask, from_numpy, text_array, true, valid
from index.values.json_text import parse_all
from index.values.readings import where_valid
from index.values.types import is_list
from persist.bulk import Ints, indices, take


class RowBatch:
    """Some rows' stored columns, by name. A leaf's row is its place among them."""

    def __init__(self, columns: dict[str, pa.Array], ids: Ints, limits: TableLimits) -> None:
        self.ids, self._stored, self._limits = ids, columns, limits
        self._columns = defaultdict(partial(pa.nulls, len(ids)), columns)  # A column may be gone.
        self._columns.setdefault(ID_COLUMN, from_numpy(ids, pa.int64()))
        self.rows = np.arange(len(ids), dtype=np.uint32)
        self._parsed: dict[str, tuple[list[Any], Any]] = {}  # So that JSON is parsed only once.

    def cut(self, most: int) -> Iterator["RowBatch"]:
        """Yield the same rows in batches of at most so many."""
        for at in range(0, len(self.ids), most):
            columns = {name: each[at : at + most] for name, each in self._stored.items()}
            yield RowBatch(columns, self.ids[at : at + most], self._limits)

    @property
    def size(self) -> int:
        return sum([each.get_total_buffer_size() for each in self._stored.values()])

    def joined(self, later: list["RowBatch"]) -> "RowBatch":
        if not later:
            return self
        every = [self, *later]
        columns = {n: pa.concat_arrays([each._stored[n] for each in every]) for n in self._stored}
        return RowBatch(columns, np.concatenate([each.ids for each in every]), self._limits)

    def taken(self, places: Ints) -> "RowBatch":
        at = indices(places)
        columns = {name: each.take(at) for name, each in self._stored.items()}
        return RowBatch(columns, self.ids[places], self._limits)

    def split(self, path: Path, below: bool, as_text: bool = False) -> Iterator[Leaves]:
        """Yield the leaves at a path, those in a list that a string holds too, and maybe below."""
        column, splitter = (
            self._columns[path.column],
            Splitter(self._limits, path.steps, below, as_text),
        )
        if column.type != LOOSE:
            return splitter.add(column, self.rows).leaves()
        if path.column not in self._parsed:
            texts = column.storage.drop_null()
            self._parsed[path.column] = parse_all(texts), self.rows[valid(column)]
        return splitter.add_parsed(*self._parsed[path.column]).leaves()

    def leaves(self, path: Path, quoted: bool = False, as_text: bool = False) -> list[Leaves]:
        """Return the leaves that a path reaches."""
        column = self._columns[path.column]
        if path.is_plain and not path.steps and is_keyed(path.type) and not quoted:
            return self._whole(shown(column, path))
        found = self.split(path, False, as_text)
        return [each for each in found if is_at(each.place, path.steps, quoted)]

    def values(self, path: Path) -> pa.Array:
        """Return a path's value in each row, as a result has it."""
        if path.view in ("", "any", "json"):
            return shown(self._columns[path.column], path)
        return assembled(self.leaves(path, as_text=path.view in ("text", "other")), self.rows, path)

    def matches(self, filter: Filter) -> Mask:
        """Say which rows pass."""
        if isinstance(filter, And | Or):
            is_and = isinstance(filter, And)
            mask = np.full(len(self.rows), is_and)
            for child in filter.children:
                mask = mask & self.matches(child) if is_and else mask | self.matches(child)
                if is_and and not mask.any():
                    break
            return mask
        if isinstance(filter, Fails):
            return ~self.matches(filter.condition)
        mask = np.zeros(len(self.rows), np.bool_)
        found = self._pairs(filter) if isinstance(filter, ComparePaths) else self._passing(filter)
        for rows in found:
            mask[rows] = True
        return ~mask if isinstance(filter, IsNull) and not filter.negated else mask

    def _whole(self, values: pa.Array) -> list[Leaves]:
        if not values.null_count:
            return [Leaves((), self.rows, values)]
        return [Leaves((), self.rows[valid(values)], values.drop_null())]

    def _passing(self, condition: Condition) -> Iterator[Any]:
        path = condition.path
        found: Iterable[Leaves]
        if isinstance(condition, Search):
            found = self._searched(condition)
        else:
            found = self.leaves(path, condition.reads_quoted, condition.reads_objects)
            if condition.reads_whole:
                for _, rows, values in self._whole(self._containers(condition)):
                    yield rows[condition.test(values)] if len(rows) else rows
        for _, rows, values in found:
            if len(rows) and condition.reads(values.type):
                yield rows if isinstance(condition, IsNull) else rows[condition.test(values)]

    def _containers(self, condition: Condition) -> pa.Array:
        """Return whole objects and lists. Any other value is judged as a leaf, as in an index."""
        whole = self.values(condition.path)
        if isinstance(condition, IsEmpty) and is_list(whole.type):
            return whole
        texts = convert(whole, pa.string())
        return where_valid(texts, true(pc.match_substring_regex(texts, r"^\s*[\[{]")))

    def _searched(self, search: Search) -> Iterator[Leaves]:
        """Yield what a search looks in. Within a path, each key below it counts as a value."""
        if (path := search.path) == WHOLE_ROW:
            for column in self._stored.values():
                rows = self.rows
                if column.type == LOOSE and search.shows_in_json:  # This spares parsing the rest.
                    may = search.test(column.storage) | has_substring(column.storage, "\\")
                    column, rows = column.filter(boolean_array(may)), rows[may]
                found = Splitter(self._limits).add(column, rows).leaves()
                yield from (each for each in found if each.place[-1:] != (POOLED_KEYS,))
            return
        for each in self.split(path, below=True):
            yield each
            if len(keys := keys_in(each.place)) > len(path.steps):
                key = text_array([keys[-1][1:]], pa.string())
                yield each._replace(values=take(key, np.zeros(len(each.rows), np.int64)))

    def _pairs(self, comparison: ComparePaths) -> Iterator[Any]:
        lefts, rights = map(self.leaves, comparison.paths)
        for left in lefts:
            for right in rights:
                ours, theirs = equal_pairs(left.rows, right.rows)
                if len(ours) and is_keyed(left.values.type) and is_keyed(right.values.type):
                    pair = take(left.values, ours), take(right.values, theirs)
                    yield left.rows[ours][compare_pairs(comparison.operator, *pair)]
