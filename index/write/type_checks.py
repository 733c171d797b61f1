"""Checking that values fit the type that their column is about to get."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa
import pyarrow.compute as pc

from index.errors import InputError
from index.format import ranges
from index.format.ids import Buckets, count_of, ids_in
from index.format.manifest import Field, Manifest
from index.format.ranges import Ranges
from index.format.rows import RowReader
from index.format.type_codes import type_of
from index.format.version import TableVersion
from index.values import always_converts, has_ordinals, is_number, is_text, recast, show_type
from index.values.buffers import true
from index.write.commit import MOST_ROWS_IN_COMMIT
from index.write.keys import shown
from index.write.staged_rows import columns_of
from index.write.staging import NewRows
from persist.bulk import StaleError


class WideningError(InputError):
    """A stored value does not fit the wider type that a load gives its `column`."""

    column: str


class TypeChecks:
    """Remembers which rows have passed, so that after a lost race only the new ones are read.

    A value that does not fit raises `InputError`. While `committing`, a check that would read many
    rows raises `StaleError` instead, so that it is done again outside the commit.
    """

    def __init__(self) -> None:
        self._passed: dict[tuple[object, ...], Ranges] = {}
        self._passed_new: set[tuple[object, ...]] = set()

    def check_stored(self, version: TableVersion, field: Field, committing: bool) -> None:
        """Check a version's rows, deleted ones too, against what one of its fields will become."""
        tally, old = version.tally, version.manifest.by_id[field.id]
        name = field.id, field.code, field.casts, tally.alters
        unread = ranges.minus(tally.landed, self._passed.get(name, ()))
        if committing and ranges.size(unread) > MOST_ROWS_IN_COMMIT:
            raise StaleError
        is_key = field.id == version.manifest.key and _may_join_values(old.type, field.type)
        advice = ". If that row is deleted, run compact first" if tally.deleted else ""
        with _naming(field, advice):
            for values in _values(version.rows, version.stored(unread), old):
                changed = field.adapted(values, len(old.casts))
                if is_key:
                    _check_reversible(values, changed)
        if not committing:  # The version that a commit meets may never land.
            self._passed[name] = tally.landed

    def check_drift(self, version: TableVersion, manifest: Manifest, committing: bool) -> None:
        """Check a version's rows against the types that a load gives their columns."""
        for new in manifest.by_name.values() if manifest is not version.manifest else ():
            old = version.manifest.by_id.get(new.id)
            if old and old.code != new.code and not always_converts(old.type, new.type):
                try:
                    self.check_stored(version, new, committing)
                except InputError as error:
                    named = WideningError(str(error))
                    named.column = new.name
                    raise named from None

    def check_new_rows(
        self, version: TableVersion, manifest: Manifest, rows: NewRows, committing: bool
    ) -> None:
        """Check those of a load's own rows whose column has changed type since they were stored."""
        for field_id, code in sorted(rows.types):
            field = manifest.by_id[field_id]
            if field.dropped or field.code == code or always_converts(type_of(code), field.type):
                continue
            name = field_id, field.code, rows.fresh, rows.staged.ids
            if name not in self._passed_new:
                if committing and rows.staged.slabs:
                    raise StaleError
                with _naming(field):
                    for _ in columns_of(version, rows, [field]):
                        pass  # Reading converts them.
                self._passed_new.add(name)


def _values(rows: RowReader, ids: Buckets, field: Field) -> Iterator[pa.Array]:
    keep = count_of(ids) <= MOST_ROWS_IN_COMMIT
    for bucket, bitmap in ids.items():
        yield from (batch.arrays[0] for batch in rows.take(ids_in(bucket, bitmap), [field], keep))


@contextmanager
def _naming(field: Field, advice: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(
            f"column {field.name!r} cannot become {show_type(field.type)}: {error}{advice}"
        ) from None


def _may_join_values(old: pa.DataType, new: pa.DataType) -> bool:
    """Say whether two different values could become the same, as '1' and '01' do."""
    return has_ordinals(new) if is_text(old) else is_number(old) and pa.types.is_timestamp(new)


def _check_reversible(before: pa.Array, after: pa.Array) -> None:
    """Keys are sure to stay unique if converting each of them back gives its original value."""
    at = 0
    with suppress(InputError):
        same = true(pc.equal(recast(after, before.type), before))
        if same.all():
            return
        at = int(same.argmin())
    raise InputError(
        f"it is the key, and {shown(before[at])} would become {shown(after[at])}, "
        "as a key that is written another way could too"
    )
