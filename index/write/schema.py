"""Fitting data to a table's columns. New columns and wider types go into a draft manifest."""

import shlex
from collections import ChainMap, Counter
from collections.abc import Container, Iterable, Mapping

import pyarrow as pa
from msgspec.structs import replace

from index.errors import InputError, QueryError
from index.filters import Path, resolve_path
from index.filters.paths import innermost, is_open
from index.format.limits import TableLimits
from index.format.manifest import Field, Manifest, Tally, Target, gone_hash, new_id
from index.format.type_codes import code_of
from index.values import (
    LOOSE,
    NeedsText,
    as_retyped,
    convert,
    is_keyed,
    is_number,
    is_text,
    show_type,
    type_for,
)
from index.values.conversion import check_text
from index.values.shapes import is_respelled_by_json
from index.values.types import canonical, is_list, is_moment
from index.write.event_time import time_among
from index.write.names import what_became_of

Fitted = dict[bytes, pa.Array]
"""A batch's columns by field id, each in its field's type as of when the batch was read."""


class Draft:
    """A load's own copy of the manifest.

    A `partial` draft belongs to one worker of a parallel load, whose rows begin at the id `first`.
    If `declared`, the data is a schema, whose types a user has chosen.
    """

    def __init__(
        self,
        name: str,
        manifest: Manifest,
        tally: Tally,
        creating: bool = False,
        first: int = 0,
        partial: bool = False,
        declared: bool = False,
    ) -> None:
        self.name, self.manifest = name, manifest
        self._creating = creating  # The first data makes the schema, even of a strict table.
        self._partial, self._declared = partial, declared
        self._told_time: str | None = None  # The column that a log's format gives as its time.
        self._rows = max(0, first - tally.next_id)  # How many of the load's rows came before.

    def fit(self, batch: pa.RecordBatch) -> Fitted:
        """Add and widen columns as a batch needs, and return its values in the columns' types."""
        if not batch.num_columns and len(batch):
            raise InputError("the data has rows, but no columns")
        metadata = batch.schema.metadata or {}
        self._told_time = metadata.get(b"time", b"").decode() or None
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
                if name not in known and b"keys" in metadata:
                    field = replace(field, from_keys=True)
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

    def choose_time(self, fields: list[Field], rows: pa.Table, limits: TableLimits) -> None:
        """Give the table a time, if it has none and these rows have one."""
        if self.manifest.time is None and "time" not in dict(self.manifest.pending):
            told = next(((f.id, ()) for f in fields if f.name == self._told_time), None)
            if (found := told or time_among(fields, rows, limits)) is not None:
                self.manifest = replace(self.manifest, time=found)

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
        must_not_mix = kind == LOOSE and name in self.manifest.named
        if field is not None and (kind == field.type or (must_not_mix and is_text(field.type))):
            return field
        if self.manifest.strict and not self._creating:
            if field is None:
                fate = what_became_of(self.manifest, name)
                advice = f"It {fate}" if fate else "Add it first"
                raise InputError(f"the table is strict, and has no such column. {advice}")
            if _holds(field.type, column):
                return field
            if _only_regains(self.manifest, field, field.type, kind):
                return retyped(field, kind)
            raise InputError(
                f"the table is strict, so its type {show_type(field.type)} cannot become "
                f"{show_type(kind)}. Convert the data, or set the type first"
            )
        if field is not None and must_not_mix:
            raise NeedsText(f"some values do not fit its type, {show_type(field.type)}")
        if field is not None:
            return retyped(field, kind)
        field = new_field(self.manifest, name, kind, taken, self._declared)
        if self._creating and not self._rows and not given.nullable:
            field = replace(field, nullable=False)
            return self._made_nullable(field) if column.null_count else field
        return field

    def _made_nullable(self, field: Field) -> Field:
        if self.manifest.strict:
            raise InputError(f"column {field.name!r} is not nullable, and a row has no value in it")
        return replace(field, nullable=True)


def new_field(
    manifest: Manifest, name: str, kind: pa.DataType, taken: Container[bytes], named: bool
) -> Field:
    own = new_id((name.lower(),), taken)
    return Field(
        own, name, code_of(kind), manifest.usual_targets, named=named and kind != pa.null()
    )


def retyped(field: Field, kind: pa.DataType) -> Field:
    """Return a field once data has given it a type that holds its old values too."""
    if kind == field.type:
        return field
    if pa.types.is_nested(kind) or kind == LOOSE:
        # The keys that data adds must be erasable, and those that were declared must stay.
        field = replace(
            field, declared=None if field.follows_keys else field.declared or field.code
        )
    if kind != LOOSE:
        return replace(field, code=code_of(kind))
    shape, respelled = code_of(field.shape_as_loose), is_respelled_by_json(field.type)
    return replace(field, code=code_of(kind), shape_code=shape, respelled=respelled)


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
    """Make a path the "key" or the "time", or ask for an "index" or a "search" index on it."""
    field, kind = manifest.by_name[path.column], innermost(path.type)
    target = target_of(field, path.steps)
    has_parts = is_open(kind) or pa.types.is_nested(kind) or pa.types.is_null(kind)
    refusal = f"column {path.name!r} has type {show_type(path.type)}"
    if what == "time":
        if is_list(path.type) or not (
            is_moment(kind) or is_number(kind) or is_open(kind) or kind == pa.null()
        ):
            raise InputError(f"{refusal}, which cannot be the table's time")
        return replace(manifest, time=(field.id, path.steps))
    if what == "search":
        if not has_parts:
            raise InputError(f"{refusal}, and a search index needs text")
        return with_fields(manifest, [with_target(field, replace(target, search=True))])
    if what == "key":
        if path.steps:
            raise InputError(f"the key must be a column, and {path} is a field inside one")
        if kind != pa.null():
            _check_key_type(path.name, field.type)
        manifest = replace(manifest, key=field.id)
    elif not (has_parts or is_keyed(kind)):
        raise InputError(f"{refusal}, which has no index")
    return with_fields(manifest, [with_target(field, replace(target, index="values"))])


def _only_regains(
    manifest: Manifest, field: Field, old: pa.DataType, new: pa.DataType, above: str = ""
) -> bool:
    """Say whether a type differs from the old one only by keys that left with their last rows."""
    if is_list(old) and is_list(new):
        return _only_regains(manifest, field, old.value_type, new.value_type, above)
    if not (pa.types.is_struct(old) and pa.types.is_struct(new)):
        return bool(old == new)
    return all(
        _only_regains(manifest, field, old[own.name].type, own.type, f"{above}{own.name}.")
        if own.name in old.names
        else gone_hash(field.id, above + own.name) in manifest.gone
        for own in new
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
