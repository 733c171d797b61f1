"""One slab's lanes as one query sees them: which of them a path or a search reaches."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyroaring import BitMap

from index.columns.directory import (
    HASHES,
    HEADS,
    PRESENCE,
    VALUES,
    Directory,
    Head,
    decode_heads,
    read_directory,
)
from index.columns.lanes import Lane
from index.columns.leaves import (
    POOLED_KEYS,
    SPELLED,
    Place,
    is_at,
    is_under,
    keys_in,
    path_hash,
    place_of,
)
from index.filters import WHOLE_ROW, Condition, IsNull, Path, Search
from index.filters.paths import innermost
from index.format.ids import NO_ROWS, either
from index.format.lazy import lazy
from index.format.manifest import Field
from index.format.records import Keeper
from index.format.slabs import DIRECTORY, PATHS, STORED, WORDS, Slab
from index.format.type_codes import code_of
from index.format.version import TableVersion
from index.indexes.hashes import terms_of
from index.indexes.interface import FEW_VALUES
from index.indexes.values import keys_of
from index.indexes.words import WordedLanes, ranges_of, word_holders
from index.values import LOOSE, is_keyed, is_text
from index.values.buffers import text_array, true

_NO_LANES = Directory([])


class SlabIndex:
    """Where a method gives None, no lane speaks for the rows, and they must be read."""

    def __init__(self, version: TableVersion, slab: Slab, keeper: Keeper) -> None:
        self.version, self.slab, self._manifest = version, slab, version.manifest
        self._keeper, self._lanes = keeper, dict[bytes, Lane]()
        self.is_remote = bool(slab.id) and version.handle.remote
        self.is_fresh = slab is version.fresh_slabs.get(slab.bucket)
        if slab.id:
            self.records = version.records(slab, keeper)

    @lazy
    def stored(self) -> BitMap:
        return self.version.stored_in(self.slab)

    @lazy
    def directory(self) -> Directory:
        return read_directory(self.records)

    def lane(self, head: Head) -> Lane:
        if (lane := self._lanes.get(name := head.name_of(b""))) is None:
            lane = self._lanes[name] = Lane(self.records, head)
        return lane

    def lanes(self, path: Path, quoted: bool = False) -> list[Lane] | None:
        """Return the lanes that a path reaches. It may also reach values in the `unnamed` rows."""
        field = self._manifest.by_name.get(path.column)
        if not self.slab.id or field is None or (not path.view and field.query_type == LOOSE):
            return None
        heads = self._heads(field, place_of(path.steps))
        if field.casts or field.respelled:
            doubtful = (*heads, *self._heads(field, ()))
            if not all(head.is_true_of(field) for head in doubtful):
                return None
        return [self.lane(head) for head in heads if is_at(head.place, path.steps, quoted)]

    def spelled(self, lane: Lane) -> Lane | None:
        """Return the lane of the times that a lane of text spells, if it has one."""
        head = lane.head
        heads = self._heads(self._manifest.by_id[head.field], head.place)
        return next((self.lane(h) for h in heads if h.place == (*head.place, SPELLED)), None)

    def unnamed(self, path: Path) -> BitMap:
        """Return the rows in which a path may go through a key that has no place of its own."""
        found, field = NO_ROWS, self._manifest.by_name.get(path.column)
        for depth, step in enumerate(path.steps) if self.slab.pooled and field else ():
            assert field is not None
            for head in self._heads(field, (*place_of(path.steps[:depth]), POOLED_KEYS)):
                if head.place[-1] == POOLED_KEYS:
                    lane = self.lane(head)
                    chosen = true(
                        pc.match_like(lane.dictionary, _as_pattern(step), ignore_case=True)
                    )
                    found = either(found, lane.rows_with(chosen, lane.rows))
        return found

    def searched(self, search: Search) -> tuple[list[Lane], list[Lane]] | None:
        """Return the lanes in which a search could find a value, and those whose key it finds."""
        path, is_whole, needs = search.path, search.path == WHOLE_ROW, search.word_needs
        if not self.slab.id or not (is_whole or path.column in self._manifest.by_name):
            return None
        numbers = word_holders(self.records, needs) if needs.needs else None
        is_current = self.slab.recipe == self._manifest.recipe
        is_in_no_text = self.slab.worded and is_current and numbers is not None and not numbers
        if is_whole and is_in_no_text and not search.may_be_in_number:
            return [], []
        directory = self.directory
        if not is_current and not all(map(self._is_true, self._reached(directory.heads, path))):
            return None
        numeric = list(self._reached(directory.numbers, path)) if search.may_be_in_number else []
        if any(head.prints_otherwise(self._manifest.by_id[head.field]) for head in numeric):
            return None
        worded = WordedLanes.of(self.records)
        heads = list(worded.heads if numbers is None else worded.among(numbers))
        heads += worded.others + numeric
        valued = [
            self.lane(head)
            for head in self._reached(heads, path)
            if not (is_whole and head.place[-1:] == (POOLED_KEYS,))
        ]
        keyed = [] if is_whole else list(self._with_key(search))
        if self.is_remote:  # Each of what may be hundreds of lanes would otherwise cost a trip.
            read = [lane for lane in valued if is_text(lane.type) or len(lane.head.zones) == 1]
            names = [name for lane in read for name in lane.names(range(len(lane.head.zones)))]
            self.records.expect([*names, *(name for lane in keyed for name in lane.names(()))])
        return valued, keyed

    def _with_key(self, search: Search) -> Iterator[Lane]:
        depth = len(search.path.steps)
        keyed = [
            (head, keys[-1][1:])
            for head in self._reached(self.directory.heads, search.path)
            if len(keys := keys_in(head.place)) > depth
        ]
        if keyed:
            found = search.test(text_array([key for _, key in keyed]))
            yield from (self.lane(keyed[at][0]) for at in np.flatnonzero(found))

    def _reached(self, heads: Iterable[Head], path: Path) -> Iterator[Head]:
        if path == WHOLE_ROW:
            return (head for head in heads if not self._manifest.by_id[head.field].dropped)
        own = self._manifest.by_name[path.column].id
        return (head for head in heads if head.field == own and is_under(head.place, path.steps))

    def _is_true(self, head: Head) -> bool:
        return head.is_true_of(self._manifest.by_id[head.field])

    def _heads(self, field: Field, place: Place) -> list[Head]:
        name = PATHS + path_hash(field.id, place) + HEADS
        found = self.records.get(name, decode_heads) or _NO_LANES
        return [head for head in found.heads if head.field == field.id]

    def expect(self, conditions: Iterable[Condition], paths: Iterable[Path]) -> None:
        """Where requests are slow, fetch at once what some conditions are likely to read first."""
        if self.is_remote:
            names = [STORED] if self.slab.rows < len(self.slab.positions) else []
            for condition in conditions:
                names += self._likely_reads(condition)
            self.records.expect([*names, *(n + HEADS for p in paths if (n := self.stem_of(p)))])

    def stem_of(self, path: Path) -> bytes:
        field = self._manifest.by_name.get(path.column)
        return b"" if field is None else PATHS + path_hash(field.id, place_of(path.steps))

    def _likely_reads(self, condition: Condition) -> list[bytes]:
        """Guess that a path's first lane has the type of its column or of the constant."""
        if isinstance(condition, Search):
            words = [WORDS + start for start, _ in ranges_of(condition.word_needs)]
            is_whole = condition.path == WHOLE_ROW and not condition.may_be_in_number
            return words if is_whole and self.slab.worded else [*words, DIRECTORY]
        if not (stem := self.stem_of(condition.path)):
            return []
        names, first = [stem + HEADS], bytes(2)
        kind = innermost(condition.path.type)
        keys = keys_of(condition, code_of(kind)) if is_keyed(kind) else None
        if keys is None and condition.path.view:
            keys = keys_of(condition, code_of(pa.int64()))
        if isinstance(condition, IsNull) or (keys and keys.is_inverse):
            names.append(stem + PRESENCE + first)
        if keys and keys.are_single and len(keys.ranges) <= FEW_VALUES:
            names += [stem + VALUES + first + key for key, _ in keys.ranges]
            names += [stem + HASHES + first + term for term in terms_of(keys).to_pylist()]
        return names


def _as_pattern(text: str) -> str:
    return text.replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_")
