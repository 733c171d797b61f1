"""Changing a table's columns, its indexes and its name."""

from collections.abc import Callable

import pyarrow as pa
from msgspec.structs import replace

from index.errors import InputError
from index.format.history import Record
from index.format.manifest import Field, Manifest, cast_between
from index.format.type_codes import code_of
from index.format.version import TableVersion
from index.input import after_rename
from index.values import (
    always_converts,
    canonical,
    is_keyed,
    parse_type,
    show_type,
)
from index.write.commit import Apply, Edit, Outcome, check_name_is_free, commit, commit_edit
from index.write.names import field_named, path_named
from index.write.schema import new_field, target_of, with_fields, with_request, with_target
from index.write.type_checks import TypeChecks
from persist.bulk import check_name

_REQUESTS = {"values": "index", "search": "search"}


def add_index(version: TableVersion, column: str, kind: str) -> Outcome:
    """Ask for an index. New rows get it at once, and the stored ones when they are rebuilt."""
    request = _request_for(kind)

    def alter(met: TableVersion) -> Manifest:
        return with_request(met.manifest, request, path_named(met.manifest, column))

    return _altered(version, "create_index", f"{column} ({kind})", alter)


def set_time(version: TableVersion, name: str) -> Outcome:
    def alter(met: TableVersion) -> Manifest:
        manifest = with_request(met.manifest, "time", path_named(met.manifest, name))
        return replace(manifest, pending=tuple(x for x in manifest.pending if x[0] != "time"))

    return _altered(version, "set_time", name, alter)


def drop_index(version: TableVersion, column: str, kind: str) -> Outcome:
    request = _request_for(kind)

    def alter(met: TableVersion) -> Manifest:
        manifest, path = met.manifest, path_named(met.manifest, column)
        field = manifest.by_name[path.column]
        target = target_of(field, path.steps)
        if not (target.search if request == "search" else target.index):
            which = "a search index" if request == "search" else "an index"
            raise InputError(f"column {path.name!r} does not have {which}")
        if request == "search":
            return with_fields(manifest, [with_target(field, replace(target, search=False))])
        if field.id == manifest.key:
            raise InputError(f"column {field.name!r} is the table's key, which needs its index")
        return with_fields(manifest, [with_target(field, replace(target, index=""))])

    return _altered(version, "drop_index", f"{column} ({kind})", alter)


def add_column(version: TableVersion, name: str, kind: object) -> Outcome:
    stored = canonical(_type(kind))

    def alter(met: TableVersion) -> Manifest:
        _check_new_name(met.manifest, name)
        return with_fields(
            met.manifest, [new_field(met.manifest, name, stored, met.manifest.by_id, True)]
        )

    return _altered(version, "add_column", f"{name} ({show_type(stored)})", alter)


def drop_column(version: TableVersion, name: str) -> Outcome:
    def alter(met: TableVersion) -> Manifest:
        manifest, field = met.manifest, field_named(met.manifest, name)
        if field.id == manifest.key:
            raise InputError(f"column {field.name!r} is the table's key, and cannot be dropped")
        gone = Field(field.id, field.name, code_of(pa.null()), casts=field.casts, dropped=True)
        gone = replace(gone, former_names=field.former_names)
        options = after_rename(manifest.options, field.name, None)
        time = None if manifest.time and manifest.time[0] == field.id else manifest.time
        return replace(with_fields(manifest, [gone]), time=time, options=options)

    return _altered(version, "drop_column", name, alter)


def rename_column(version: TableVersion, name: str, new_name: str) -> Outcome:
    def alter(met: TableVersion) -> Manifest:
        field = field_named(met.manifest, name)
        if new_name == field.name:
            return met.manifest
        _check_new_name(met.manifest, new_name, field)
        former = tuple(each for each in (*field.former_names, field.name) if each != new_name)
        manifest = with_fields(met.manifest, [replace(field, name=new_name, former_names=former)])
        return replace(manifest, options=after_rename(manifest.options, field.name, new_name))

    return _altered(version, "rename_column", f"{name} to {new_name}", alter)


def set_type(version: TableVersion, name: str, kind: object) -> Outcome:
    """Check every value, and commit the type. Rows are converted on reading until rebuilt."""
    stored, field = canonical(_type(kind)), field_named(version.manifest, name)
    if field.id == version.manifest.key and not is_keyed(stored):
        raise InputError(
            f"column {field.name!r} is the table's key, which cannot be {show_type(stored)}"
        )
    checks, code = TypeChecks(), code_of(stored)

    def alter(version: TableVersion, committing: bool = True) -> Manifest:
        manifest, field = version.manifest, field_named(version.manifest, name)
        if field.type == stored:  # It may only have been inferred so far.
            is_named = field.name in manifest.named or stored == pa.null()
            return manifest if is_named else with_fields(manifest, [replace(field, named=True)])
        new = replace(field, code=code, casts=(*field.casts, cast_between(field.code, code)))
        new = replace(new, declared=None, shape_code=b"null", respelled=False)
        if not always_converts(field.type, stored):
            checks.check_stored(version, new, committing)
        return with_fields(manifest, [new])

    def prepare(version: TableVersion) -> Apply:
        alter(version, committing=False)
        return _applying("set_type", f"{name} ({show_type(stored)})", alter)

    return commit(version, prepare)


def rename_table(version: TableVersion, name: str) -> Outcome:
    check_name("table", name)

    def apply_to(met: TableVersion) -> Edit:
        check_name_is_free(met.meta, name)
        record = Record("rename_table", detail=f"{met.name} to {name}")
        return Edit(met.manifest, met.tally, record=record, name=name)

    return commit_edit(version, apply_to)


def _altered(
    version: TableVersion, action: str, detail: str, alter: Callable[[TableVersion], Manifest]
) -> Outcome:
    return commit_edit(version, _applying(action, detail, alter))


def _applying(action: str, detail: str, alter: Callable[[TableVersion], Manifest]) -> Apply:
    def apply_to(met: TableVersion) -> Edit | None:
        manifest = alter(met)
        if manifest == met.manifest:
            return None
        tally = replace(met.tally, alters=met.tally.alters + 1)
        return Edit(manifest, tally, record=Record(action, detail=detail))

    return apply_to


def _request_for(kind: str) -> str:
    if kind not in _REQUESTS:
        raise InputError(f"kind must be 'values' or 'search', not {kind!r}")
    return _REQUESTS[kind]


def _type(kind: object) -> pa.DataType:
    if not isinstance(kind, str | pa.DataType):
        raise InputError(
            f"a type must be an Arrow type or a name such as 'int64', not {kind!r:.80}"
        )
    return parse_type(kind)


def _check_new_name(manifest: Manifest, name: object, own: Field | None = None) -> None:
    if not isinstance(name, str) or not name or name.encode(errors="replace").decode() != name:
        raise InputError(f"a column's name must be text and not empty, not {name!r:.80}")
    for other in manifest.by_name.values():
        if other is not own and other.name.lower() == name.lower():
            raise InputError(f"the table has a column {other.name!r} already")
