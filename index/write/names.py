"""Finding the column that a change names, and recognising the names that columns used to have."""

from collections.abc import Iterable

from index.errors import InputError, QueryError
from index.filters import Path, resolve_path
from index.format.manifest import Field, Manifest
from index.notes import note


def path_named(manifest: Manifest, name: str) -> Path:
    try:
        return resolve_path(
            name, {own: field.query_type for own, field in manifest.by_name.items()}
        )
    except QueryError as error:
        raise InputError(str(error)) from None


def field_named(manifest: Manifest, name: str) -> Field:
    path = path_named(manifest, name)
    if path.steps:
        raise InputError(
            f"{path} is a field inside the column {path.column!r}. "
            "Only a whole column can be changed"
        )
    return manifest.by_name[path.column]


def what_became_of(manifest: Manifest, name: str) -> str | None:
    """For a name that no column has now, say what happened to the last column that had it."""
    for field in reversed(manifest.fields):
        if field.dropped and name.lower() == field.name.lower():
            return "was dropped"
        if name.lower() in map(str.lower, field.former_names):
            return f"was renamed to {field.name!r}" + " and then dropped" * field.dropped
    return None


def note_returning_columns(manifest: Manifest, names: Iterable[str]) -> None:
    """Write a note for each column that a load adds under a name that was renamed or dropped."""
    for name in names:
        if name not in manifest.by_name and (fate := what_became_of(manifest, name)):
            note(
                f"column {name!r} {fate}, but the data still has it, so the load adds a new column "
                f"{name!r}. If that is not meant, change what the data's source sends"
            )
