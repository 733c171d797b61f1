"""`delete` and `update`: changing the rows that match a filter."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from index import input as inputs
from index.errors import InputError, QueryError
from index.filters.moments import read_timestamp
from index.format.ids import Buckets, add_ids, count_of, from_ranges, ids_in, ids_of, without
from index.format.manifest import Field, Manifest
from index.format.origins import Copies, origins_of
from index.format.version import TableVersion
from index.query.matcher import MatcherFor
from index.values import LOOSE, as_retyped, convert, is_text, recast, type_for
from index.values.buffers import from_integers, text_array
from index.values.domain import domain_of
from index.values.json_text import encode, is_json_text, parse_json
from index.values.types import is_moment
from index.write.builder import Staged, joined_shapes
from index.write.commit import BeginAgainError, Outcome, commit
from index.write.cutting import cut
from index.write.keys import NO_IDS, LoadKeys, duplicate, shown
from index.write.names import field_named
from index.write.row_change import RowChange
from index.write.schema import Draft
from index.write.staging import SMALL_BYTES, NewRows, as_fresh, as_parts
from persist import ExpiredError
from persist.bulk import Ints, StaleError, binary_array, indices

_log = logging.getLogger("index")


def delete(version: TableVersion, matcher_for: MatcherFor) -> Outcome:
    rows = NewRows(version.manifest, version.manifest)
    return commit(version, RowChange("delete", rows, deletes=matcher_for).prepare)


def update(version: TableVersion, matcher_for: MatcherFor, values: Mapping[str, object]) -> Outcome:
    """Delete the rows that match when it commits, and add changed copies of them."""
    while True:
        try:
            return commit(version, _change(version, matcher_for, values).prepare)
        except BeginAgainError:
            version = version.at(version.handle.last_seen())
        except ExpiredError:
            if (latest := version.handle.current()).floor <= version.meta.seqno:
                raise
            version = version.at(latest)
        _log.debug("an update of %r begins again at version %d", version.name, version.meta.seqno)


def _change(
    version: TableVersion, matcher_for: MatcherFor, values: Mapping[str, object]
) -> RowChange:
    manifest = version.manifest
    draft = Draft(version.name, manifest, version.tally)
    constants = _constants(draft, values)
    rows = NewRows(manifest, manifest)
    # A copy takes over the key of the row that it replaces, so only a new key needs a check.
    if (key := constants.get(manifest.key_name or "")) is not None and not key.null_count:
        rows.keys = LoadKeys.of_column(key, False)

    def same_columns(met: TableVersion) -> None:
        if met.tally.alters != version.tally.alters or met.manifest.types != manifest.types:
            raise BeginAgainError

    copies = _Copies(version, draft, constants)
    return RowChange(
        "update", rows, deletes=matcher_for, guard=same_columns, rows_for=copies.rows_for
    )


class _Copies:
    """The changed copies of an update's matches, kept up to date while other writers commit.

    Each row is copied only once. Large sets of copies are staged. If an original is deleted before
    the commit, its staged copy is committed already marked as deleted. Small sets, such as the rows
    that matched only after a lost race, go in as fresh rows.
    """

    def __init__(self, start: TableVersion, draft: Draft, constants: dict[str, pa.Array]) -> None:
        self._start, self._draft, self._constants = start, draft, constants
        self._staged = Staged()
        self._copied: list[tuple[Buckets, Buckets]] = []  # Originals, and their staged copies.
        self._origins = NO_IDS  # Those of the staged copies.
        self._held: list[tuple[Ints, pa.RecordBatch]] = []  # Small sets, with the originals' ids.

    def rows_for(self, version: TableVersion, matched: Buckets, committing: bool) -> NewRows:
        self._check_key(version.manifest, matched)
        missing, withdrawn = matched, [NO_IDS]
        for originals, copies in self._copied:
            missing = without(missing, originals)
            if gone := without(originals, matched):
                withdrawn.append(ids_of(copies)[ids_of(originals).searchsorted(ids_of(gone))])
        if (rows := self._as_fresh(version, missing, committing)) is None:
            if committing:
                raise StaleError
            self._stage(version, missing)
            rows = NewRows(self._start.manifest, self._draft.manifest)
        types = rows.types | self._staged.types
        shapes = joined_shapes(rows.shapes, self._staged.shapes)
        origins = np.concatenate([self._origins, rows.copies.origins])
        return replace(
            rows,
            copies=Copies(np.arange(len(origins)), origins),
            types=types,
            shapes=shapes,
            staged=self._staged,
            withdrawn=np.concatenate(withdrawn),
        )

    def _check_key(self, manifest: Manifest, matched: Buckets) -> None:
        key = self._constants.get(manifest.key_name or "")
        if key is not None and not key.null_count and count_of(matched) > 1:
            raise duplicate(
                f"{count_of(matched):,} rows match, and only one can have the key "
                f"{manifest.key_name} = {shown(key[0])}",
                key[0],
            )

    def _as_fresh(self, version: TableVersion, ids: Buckets, committing: bool) -> NewRows | None:
        """Return the copies of some rows as one fragment, unless they are too many or too large."""
        if not ids:
            base = self._start.manifest
            return NewRows(base, self._draft.manifest if self._copied else base)
        if count_of(ids) > version.limits.fresh_rows:
            return None
        wanted, held, size = ids_of(ids), [], 0
        for own, batch in self._held:
            kept = np.flatnonzero(np.isin(own, wanted))
            held.append((own[kept], batch.take(indices(kept))))
        unread = without(ids, add_ids({}, np.concatenate([NO_IDS, *(own for own, _ in held)])))
        for own, batch in self._read(version, unread, keep=True):
            held.append((own, batch))
            if (size := size + batch.nbytes) > SMALL_BYTES:
                return None
        if not committing:  # The version that a commit meets may never land.
            self._held = held
        unplaced, *more = cut((batch for _, batch in held), self._draft, 0, version.limits)
        if more or (rows := as_fresh(self._start, self._draft, unplaced)) is None:
            return None
        origins = origins_of(version, np.concatenate([own for own, _ in held]))
        return replace(rows, copies=Copies(np.arange(len(origins)), origins))

    def _stage(self, version: TableVersion, ids: Buckets) -> None:
        origins = origins_of(version, ids_of(ids))
        batches = (batch for _, batch in self._read(version, ids, keep=False))
        staged = as_parts(version, cut(batches, self._draft, version.tally.next_id, version.limits))
        self._staged.extend(staged)
        self._copied.append((ids, from_ranges(staged.ids)))
        self._origins, self._held = np.concatenate([self._origins, origins]), []

    def _read(
        self, version: TableVersion, ids: Buckets, keep: bool
    ) -> Iterator[tuple[Ints, pa.RecordBatch]]:
        """Yield the changed copies of some rows, in order, with the ids of their originals."""
        manifest, fields = version.manifest, list(version.manifest.by_name.values())
        for bucket in sorted(ids):
            for own, arrays in version.rows.take(ids_in(bucket, ids[bucket]), fields, keep):
                repeat = indices(np.zeros(len(own), np.int64))
                changed = {name: one.take(repeat) for name, one in self._constants.items()}
                yield own, pa.record_batch(dict(zip(manifest.types, arrays, strict=True)) | changed)


def _constants(draft: Draft, values: Mapping[str, object]) -> dict[str, pa.Array]:
    """Return each new value as an array of one, in the type that its column will have."""
    if not isinstance(values, Mapping) or not values:
        raise InputError(f"update needs a mapping from columns to new values, not {values!r:.80}")
    constants = {}
    for given, value in values.items():
        if isinstance(given, str) and draft.manifest.has_forgotten(given):
            draft.fit(pa.record_batch({given: pa.nulls(0)}, metadata={"keys": "1"}))
        field = field_named(draft.manifest, given)
        if (name := field.name) in constants:
            raise InputError(f"update has two values for column {name!r}")
        try:
            one = _constant(field, value)
            if field.casts:
                one = as_retyped(one, field.type, field.former_types)
            constants[name] = convert(one, type_for(field.type, one))
        except InputError as error:
            raise draft.explained(error, name) from None
    return constants


def _constant(field: Field, value: object) -> pa.Array:
    name, kind = field.name, field.type
    if isinstance(value, str) and is_moment(kind) and (moment := _moment(value, kind)):
        return moment
    if isinstance(value, str) and kind == LOOSE:
        return _loose(value)
    if isinstance(value, str):  # Text is read as the column's type.
        text = binary_array([value.encode(errors="surrogateescape")]).view(pa.large_string())
        return text if is_text(kind) or pa.types.is_null(kind) else recast(text, kind)
    if value is None:
        return pa.nulls(1, kind)
    (batch,) = inputs.prepare([{name: value}], {}).batches({name: kind})
    return batch.column(0)


def _loose(text: str) -> pa.Array:
    """Text that spells a number, an object or a list is one, as it would be in a CSV file."""
    value = parse_json(text) if text == text.strip() and "\n" not in text else None
    spelled = (
        text if type(value) in (int, float, dict, list) and is_json_text(text) else encode(text)
    )
    return pa.ExtensionArray.from_storage(LOOSE, text_array([spelled], pa.string()))


def _moment(text: str, kind: pa.DataType) -> pa.Array | None:
    """Read a time as a filter does, so that the same text finds the rows afterwards.

    Returns None for text that a filter does not read, and for a time that `kind` cannot hold.
    """
    try:
        local, offset = read_timestamp(text)
    except QueryError:
        return None
    domain = domain_of(kind)
    count, rest = divmod(local if domain.kind == "date" else local - offset, domain.unit)
    if rest or not domain.low <= count < domain.high:
        return None
    return from_integers([count], kind)
