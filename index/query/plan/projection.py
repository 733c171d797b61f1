"""Which columns and paths a query's result has, and whether one can order or group rows."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from index.errors import QueryError
from index.filters import Path, resolve_path
from index.format.manifest import Manifest
from index.values import element_type, is_keyed, show_type


class Projection(NamedTuple):
    paths: Sequence[Path]
    schema: pa.Schema


def project(manifest: Manifest, columns: Sequence[str] | None) -> Projection:
    if (names := listed("columns", columns)) is None:
        return Projection(manifest.paths, manifest.schema)
    paths = resolve_all(names, manifest)
    own = manifest.by_name
    fields = [
        pa.field(p.name, p.type, bool(p.steps) or p.column not in own or own[p.column].nullable)
        for p in paths
    ]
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


def comparable(path: Path, verb: str) -> Path:
    """Return a path, if its values have an order. `verb` says what the caller wants of them."""
    if is_keyed(path.type) or pa.types.is_null(path.type):
        return path
    if pa.types.is_struct(path.type) and path.type.num_fields:
        advice = f"Name one of its fields, such as {path}.{path.type.field(0).name}"
    elif is_keyed(element_type(path.type)):
        advice = "A facet counts the elements of a list"
    else:
        advice = "Use a column or a path of numbers, times, text or booleans"
    raise QueryError(f"cannot {verb} {path}, whose type is {show_type(path.type)}. {advice}")
