"""A compiled filter: a tree of conditions, which holds the rows where the SQL is TRUE.

`all_of` and `any_of` build it, and keep it flat and free of constants.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import astuple

from index.filters.conditions import Among, AnyAmong, Condition, IsNull
from index.filters.paths import Path
from index.values import ValueSet

_MOST_SHOWN = 12

MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
OPPOSITE = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


class And(Struct, frozen=True):
    children: tuple["Filter", ...]

    def __str__(self) -> str:
        return _join(self.children, " AND ") or "TRUE"


class Or(Struct, frozen=True):
    children: tuple["Filter", ...]

    def __str__(self) -> str:
        return _join(self.children, " OR ") or "FALSE"


class ComparePaths(Struct, frozen=True):
    """Some value of one path against some value of another, in the same row."""

    paths: tuple[Path, Path]
    operator: str

    def __str__(self) -> str:
        return f" {self.operator} ".join(map(str, self.paths))


class Fails(Struct, frozen=True):
    """Every row for which a condition does not hold. Unlike SQL's NOT, that takes in nulls."""

    condition: Condition | ComparePaths

    def __str__(self) -> str:
        return f"NOT {self.condition}"


Filter: TypeAlias = And | Or | Fails | Condition | ComparePaths

TRUE = And(())
FALSE = Or(())


def among(path: Path, values: ValueSet) -> Filter:
    return Among(path, values) if values.edges else FALSE


def all_of(parts: Iterable[Filter]) -> Filter:
    return _combine(And, parts)


def any_of(parts: Iterable[Filter]) -> Filter:
    return _combine(Or, parts)


def _combine(node: type[And] | type[Or], parts: Iterable[Filter]) -> Filter:
    # The sets of one path share a group. Any other child is its own key, so repeats vanish.
    groups: dict[object, list[Filter]] = {}
    for part in parts:
        for child in part.children if isinstance(part, node) else (part,):
            if isinstance(child, And | Or) and not child.children:
                return child
            groups.setdefault(child.path if isinstance(child, Among) else child, []).append(child)
    children = []
    for child, *others in groups.values():
        if others and isinstance(child, Among):
            sets = [other.values for other in others if isinstance(other, Among)]
            joined = child.values.intersection(*sets) if node is And else child.values.union(*sets)
            if (child := among(child.path, joined)) is FALSE:
                return FALSE
        children.append(child)
    return children[0] if len(children) == 1 else node(tuple(children))


def other_rows(filter: Filter) -> Filter:
    """The rows that `filter` leaves out. Unlike SQL's NOT, this takes in the unknown ones."""
    match filter:
        case And(children):
            return any_of([other_rows(child) for child in children])
        case Or(children):
            return all_of([other_rows(child) for child in children])
        case Fails(condition):
            return condition
        case IsNull(path, negated):
            return IsNull(path, not negated)
        case Among(path, values):
            return any_of([among(path, values.complement()), IsNull(path)])
    return Fails(filter)


def conditions_of(filter: Filter) -> Iterator[Condition | ComparePaths]:
    if isinstance(filter, And | Or):
        for child in filter.children:
            yield from conditions_of(child)
    else:
        yield filter.condition if isinstance(filter, Fails) else filter


def paths_of(filter: Filter) -> set[Path]:
    """The columns and paths that a filter reads."""
    return {path for each in conditions_of(filter) for path in each.paths}


def fingerprint(filter: Filter) -> bytes:
    """16 bytes that cover every column and value of a filter.

    Cursors carry them, so they must be the same in any process and in every later release.
    """
    return hashlib.blake2b(ascii(_plain(filter)).encode(), digest_size=16).digest()


def _plain(filter: Filter) -> tuple[object, ...]:
    match filter:
        case Among(path, values):
            return "in", _plain_path(path), values.edges
        case AnyAmong(path, values):
            return "any in", _plain_path(path), values.edges
        case And(children):
            return "and", *map(_plain, children)
        case Or(children):
            return "or", *map(_plain, children)
        case Fails(condition):
            return "fails", _plain(condition)
        case IsNull(path, negated):
            return "null", _plain_path(path), negated
    return type(filter).__name__, tuple(map(_plain_path, filter.paths)), *astuple(filter)[1:]


def _plain_path(path: Path) -> object:
    return (path.column, path.steps, path.view) if path.steps or path.view else path.column


def _join(children: tuple[Filter, ...], separator: str) -> str:
    shown = [
        f"({child})" if isinstance(child, And | Or) else str(child)
        for child in children[:_MOST_SHOWN]
    ]
    if len(children) > _MOST_SHOWN:
        shown.append(f"... {len(children) - _MOST_SHOWN:,} more")
    return separator.join(shown)
