"""Which columns and paths a query's result has."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from index.errors import QueryError
from index.filters import Path, resolve_path
from index.format.manifest import Manifest
from index.values import LOOSE, is_keyed
from index.values.types import AS_LOADED


class Projection(NamedTuple):
    paths: Sequence[Path]
    schema: pa.Schema


def project(
    manifest: Manifest,
    columns: Sequence[str] | None,
    typed: Callable[[Path], Path] = lambda path: path,
    as_json: bool = False,
) -> Projection:
    """`typed` gives a path in JSON text the type that its values call for."""
    if (names := listed("columns", columns)) is None and not as_json:
        return Projection(manifest.paths, manifest.schema)
    own, paths, fields = manifest.by_name, [], []
    for path in manifest.paths if names is None else resolve_all(names, manifest):
        field = own.get(path.column)
        # A float would respell 5.0, and round a number of many digits.
        is_exact = not path.view and is_keyed(path.type) and not pa.types.is_floating(path.type)
        is_loose = field is not None and field.type == LOOSE and not is_exact
        as_loaded = as_json and is_loose
        paths.append(replace(path, view="json", type=pa.json_()) if as_loaded else typed(path))
        nullable = bool(path.steps) or not field or field.nullable
        fields.append(
            pa.field(path.name, paths[-1].type, nullable, AS_LOADED if as_loaded else None)
        )
    return Projection(paths, pa.schema(fields))


def listed(what: str, given: Iterable[str] | None) -> list[str] | None:
    """Return one string, or several, as a list, which a query can read again if it is retried."""
    if given is None:
        return None
    if isinstance(given, str):
        return [given]
    if isinstance(given, bytes) or not isinstance(given, Iterable):
        raise QueryError(f"{what} must be a list of strings, not {given!r:.80}")
    return list(given)


def resolve_all(names: Iterable[str], manifest: Manifest) -> list[Path]:
    """Return the distinct paths that some names mean."""
    return list(dict.fromkeys(resolve_path(name, manifest.query_types) for name in names))
