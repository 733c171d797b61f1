"""Fitting data to a table's columns. New columns and wider types go into a draft manifest."""

import shlex
from collections import ChainMap, Counter
from collections.abc import Container, Iterable, Mapping

import pyarrow as pa
from msgspec.structs import replace

from index.errors import InputError, QueryError
from index.filters import Path, resolve_path
from index.format import ranges
from index.format.ids import CHUNK_ROWS
from index.format.manifest import Field, Manifest, Spread, Tally, Target, new_id
from index.format.targets import is_searchable, with_wanted_indexes
from index.format.type_codes import code_of
from index.indexes.choice import SAMPLE_ROWS, spread_of
from index.values import NeedsText, as_retyped, convert, element_type, is_keyed, show_type, type_for
from index.values.conversion import check_text
from index.values.types import canonical
from index.write.names import what_became_of

# In a table with more rows than this, a column keeps its index of values even if a sample shows
# that another kind would suit it better, since building that one would hold up a load.
MOST_ROWS_TO_REINDEX = 2 * CHUNK_ROWS

Fitted = dict[bytes, pa.Array]
"""A batch's columns by field id, each in its field's type as of when the batch was read."""


class Draft:
    """A load's own copy of the manifest.

    A `partial` draft belongs to one worker of a parallel load, whose rows begin at the id `first`.
    """

    def __init__(
        self,
        name: str,
        manifest: Manifest,
        tally: Tally,
        creating: bool = False,
        first: int = 0,
        partial: bool = False,
    ) -> None:
        self.name, self.manifest, self._tally = name, manifest, tally
        self._creating = creating  # The first data makes the schema, even of a strict table.
        self._partial = partial
        self._indexed_for = manifest
        self._rows = max(0, first - tally.next_id)  # How many of the load's rows came before.
        self._indexed_rows = ranges.size(tally.landed) + self._rows  # Counted a slab at a time.

    def fit(self, batch: pa.RecordBatch) -> Fitted:
        """Add and widen columns as a batch needs, and return its values in the columns' types."""
        if not batch.num_columns and len(batch):
            raise InputError("the data has rows, but no columns")
        known, fitted = self.manifest.by_name, {}
        changed: dict[bytes, Field] = {}
        names = _names_in(known, batch.schema.names)
        taken = ChainMap(changed, self.manifest.by_id)
        for name, given, column in zip(names, batch.schema, batch.columns, strict=True):
            try:
                if pa.types.is_dictionary(column.type):  # Both steps below would decode it.
                    column = convert(column, canonical(column.type))
                if name in known and known[name].casts:
                    column = as_retyped(column, known[name].type, known[name].former_types)
                field = self._field_for(known.get(name), name, given, column, taken)
                fitted[field.id] = convert(column, field.type)
                check_text(fitted[field.id])
            except InputError as error:
                raise self.explained(error, name) from None
            if field is not known.get(name):
                changed[field.id] = field
        for field in self.manifest.required if len(batch) else ():
            if field.id not in fitted or fitted[field.id].null_count:
                changed[field.id] = self._made_nullable(changed.get(field.id, field))
        self._rows += len(batch)
        self.put(changed.values())
        return fitted

    def put(self, fields: Iterable[Field]) -> None:
        self.manifest = with_fields(self.manifest, fields)

    def explained(self, error: InputError, name: str) -> InputError:
        """Name the column in an error, and the command that would let it take text."""
        named = isinstance(error, NeedsText) and error.column is not None
        message = str(error) if named else f"column {name!r}: {error}"
        if isinstance(error, NeedsText) and not self._creating:
            change = f"{shlex.quote(self.name)} --type {shlex.quote(f'{name}=string')}"
            message = f"{message.rstrip('.')}. To allow text: bitstrata alter STORE {change}"
        return InputError(message)

    def settle_requests(self) -> None:
        """Apply the key and the indexes that were requested before their columns existed."""
        manifest, waiting = self.manifest, []
        for what, name in manifest.pending:
            try:
                path = resolve_path(name, manifest.types)
            except QueryError as error:
                # A table that is made with no columns at all gets them from later data.
                if self._creating and manifest.fields and not self._partial:
                    raise InputError(f"{what}: {error}") from None
                waiting.append((what, name))
            else:
                manifest = with_request(manifest, what, path)
        if len(waiting) < len(manifest.pending):
            self.manifest = replace(manifest, pending=tuple(waiting))

    def check_key(self, fields: list[Field], rows: pa.Table) -> None:
        if (name := self.manifest.key_name) is not None and len(rows):
            places = [at for at, field in enumerate(fields) if field.id == self.manifest.key]
            if not places or rows.column(places[0]).null_count:
                raise InputError(
                    f"every row needs a value in the key column {name!r}, and one has none"
                    + self._old_key_name_among(fields)
                )
            _check_key_type(name, fields[places[0]].type)

    def choose_indexes(self, fields: list[Field], rows: pa.Table, least: int) -> None:
        """Choose the kinds of index for each column that has `least` values for the first time."""
        size, self._indexed_rows = self._indexed_rows, self._indexed_rows + len(rows)
        for field, column in zip(fields, rows.columns, strict=True) if len(rows) >= least else ():
            if not all(target.spread for target in field.targets):
                self.put([judged(self.manifest.by_id[field.id], column, least, size)])
        if self.manifest is not self._indexed_for:
            self.manifest = with_wanted_indexes(self.manifest, self._tally, self._indexed_for)
            self._indexed_for = self.manifest

    def _old_key_name_among(self, fields: list[Field]) -> str:
        key = self.manifest.by_id.get(self.manifest.key or b"")
        former = {name.lower() for name in key.former_names} if key else set()
        old = next((field.name for field in fields if field.name.lower() in former), None)
        return "" if old is None else f". The data has {old!r}, its name before it was renamed"

    def _field_for(
        self,
        field: Field | None,
        name: str,
        given: pa.Field,
        column: pa.Array,
        taken: Container[bytes],
    ) -> Field:
        kind = type_for(None if field is None else field.type, column)
        if field is not None and kind == field.type:
            return field
        if self.manifest.strict and not self._creating:
            if field is None:
                fate = what_became_of(self.manifest, name)
                advice = f"It {fate}" if fate else "Add it first"
                raise InputError(f"the table is strict, and has no such column. {advice}")
            if _holds(field.type, column):
                return field
            raise InputError(
                f"the table is strict, so its type {show_type(field.type)} cannot become "
                f"{show_type(kind)}. Convert the data, or set the type first"
            )
        if field is not None:
            return replace(field, code=code_of(kind))
        field = new_field(self.manifest, name, kind, taken)
        if self._creating and not self._rows and not given.nullable:
            field = replace(field, nullable=False)
            return self._made_nullable(field) if column.null_count else field
        return field

    def _made_nullable(self, field: Field) -> Field:
        if self.manifest.strict:
            raise InputError(f"column {field.name!r} is not nullable, and a row has no value in it")
        return replace(field, nullable=True)


def new_field(manifest: Manifest, name: str, kind: pa.DataType, taken: Container[bytes]) -> Field:
    target = Target(index="auto" if manifest.auto else "")
    return Field(new_id((name.lower(),), taken), name, code_of(kind), (target,))


def with_fields(manifest: Manifest, fields: Iterable[Field]) -> Manifest:
    """Replace the fields that have these ids, and add the others at the end."""
    changed = {field.id: field for field in fields if field is not manifest.by_id.get(field.id)}
    return (
        replace(manifest, fields=(*(manifest.by_id | changed).values(),)) if changed else manifest
    )


def with_target(field: Field, target: Target) -> Field:
    targets = {each.steps: each for each in field.targets} | {target.steps: target}
    kept = (each for each in targets.values() if each.index or each.search or not each.steps)
    return replace(field, targets=tuple(kept))


def target_of(field: Field, steps: tuple[str, ...]) -> Target:
    return next((target for target in field.targets if target.steps == steps), Target(steps))


def with_request(manifest: Manifest, what: str, path: Path) -> Manifest:
    """Make a path the "key", or ask for an "index" or a "search" index on it."""
    field, kind = manifest.by_name[path.column], path.type
    target, unknown = target_of(field, path.steps), pa.types.is_null(element_type(kind))
    if what == "search":
        if not (unknown or is_searchable(kind)):
            raise InputError(
                f"column {path.name!r} has type {show_type(kind)}, and a search index needs text"
            )
        return with_fields(manifest, [with_target(field, replace(target, search=True))])
    if what == "key":
        if path.steps:
            raise InputError(f"the key must be a column, and {path} is a field inside one")
        if not unknown:
            _check_key_type(path.name, kind)
        manifest = replace(manifest, key=field.id)
    elif not (unknown or is_keyed(element_type(kind))):
        advice = ". Name one of its fields" if pa.types.is_struct(element_type(kind)) else ""
        raise InputError(
            f"column {path.name!r} has type {show_type(kind)}, which has no index{advice}"
        )
    return with_fields(manifest, [with_target(field, replace(target, index="values"))])


def judged(field: Field, column: pa.ChunkedArray, least: int, table_rows: int) -> Field:
    """Record whether a column's values repeat, rise or are unique, if that is not known yet."""
    for target in field.targets:
        if target.spread or (path := field.path(target.steps)) is None:
            continue
        values = column
        if target.steps:
            values = pa.chunked_array([path.values(column[:SAMPLE_ROWS])])
        field = with_spread(field, target, spread_of(values, least), table_rows)
    return field


def with_spread(field: Field, target: Target, spread: Spread, table_rows: int) -> Field:
    if not spread:
        return field
    keeps = target.index == "auto" and spread != "repeated" and table_rows > MOST_ROWS_TO_REINDEX
    return with_target(
        field, replace(target, spread=spread, index="values" if keeps else target.index)
    )


def _holds(kind: pa.DataType, column: pa.Array) -> bool:
    try:
        convert(column, kind)
    except InputError:
        return False
    return True


def _check_key_type(name: str, kind: pa.DataType) -> None:
    if not is_keyed(kind):
        raise InputError(f"column {name!r} has type {show_type(kind)}, which cannot be a key")


def _names_in(known: Mapping[str, object], names: list[str]) -> list[str]:
    """Return the table's name for each given column, which may differ in letter case."""
    given = set(names)
    if len(given) < len(names):
        raise InputError(f"the data has two columns named {Counter(names).most_common(1)[0][0]!r}")
    if known.keys() >= given:
        return names
    spellings = Counter(map(str.lower, known.keys() | given))
    free = {name.lower(): name for name in known.keys() - given if spellings[name.lower()] == 2}
    return [name if name in known else free.get(name.lower(), name) for name in names]
