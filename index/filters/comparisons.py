"""Binds comparisons of a path with values or with another path."""

from collections.abc import Sequence

import pyarrow as pa

from index.deadline import checked
from index.filters.any_kind import BOOLEANS, Compares, is_instant, satisfying, spelled_times
from index.filters.coercion import FAMILIES
from index.filters.conditions import AnyAmong, IsEmpty, IsNull
from index.filters.constants import Constant
from index.filters.pairs import COMPARABLE
from index.filters.paths import Path, innermost, is_open
from index.filters.scope import NOWHERE, QUOTE_TEXT, Scope, named, place_in, refuse
from index.filters.syntax import ListContains, Node, Value
from index.filters.tree import FALSE, OPPOSITE, ComparePaths, Fails, Filter, all_of, among, any_of
from index.values import ValueSet
from index.values.domain import Domain, domain_of, find_domain
from index.values.types import is_list

Tests = Sequence[tuple[str, Sequence[Value]]]
"""Operators other than `!=`, each with constants, none null, of which any one will do."""


def against_values(scope: Scope, path: Path, tests: Tests, want: bool) -> Filter:
    """The rows where one value passes all the tests or, if `want` is false, is known not to."""
    if path.view:
        return _on_any_kind(path, tests, want)
    domain = domain_of(innermost(path.type))
    times = _times_among(scope, domain, [node.value for _, own in tests for node in own])
    sets = [
        _satisfying(domain, operator, [n for n in own if n.value not in times] if times else own)
        for operator, own in tests
    ]
    if times or (is_list(path.type) and domain.kind == "text"):
        return _on_any_kind(path, tests, want)
    found = sets[0].intersection(*sets[1:]) if len(sets) > 1 else sets[0]
    if is_list(path.type):
        return _any_among(path, found, want) if tests[0][1] else FALSE
    return among(path, found if want else found.complement())


def _any_among(path: Path, values: ValueSet, want: bool) -> Filter:
    if values.is_empty:
        return FALSE if want else IsNull(path, negated=True)
    holds = AnyAmong(path, values)
    return holds if want else all_of([IsNull(path, negated=True), Fails(holds)])


def _satisfying(domain: Domain, operator: str, nodes: Sequence[Value]) -> ValueSet:
    if operator == "=" and len(nodes) == 1 and not domain.width:  # By far the commonest filter.
        return ValueSet(domain, place_in(domain, nodes[0]))
    return satisfying(domain, operator, [place_in(domain, node) for node in checked(nodes)])


def _times_among(scope: Scope, domain: Domain, values: list[Constant]) -> set[Constant]:
    """Return the constants that make a path of text or numbers compare as times."""
    if domain.kind not in ("text", "integer", "decimal", "float") or not scope.reads_times:
        return set()
    return {*filter(is_instant, values), *spelled_times(values)}


def _on_any_kind(path: Path, tests: Tests, want: bool, quoted: bool = False) -> Filter:
    plain = tuple((operator, tuple(map(_constant, own))) for operator, own in tests)
    holds = Compares(path, plain, quoted)
    if want:
        return holds if plain[0][1] else FALSE
    known: Filter = IsNull(path, negated=True)
    if plain[0][0] != "=":
        known = Compares(path, tuple((COMPARABLE, own) for _, own in plain))
    if len(plain) > 1:  # A value beyond one end is outside, even if the other end is unknown.
        known = any_of([known, *(Compares(path, ((OPPOSITE[op], own),)) for op, own in plain)])
    return all_of([known, Fails(holds)]) if plain[0][1] else known


def _constant(node: Value) -> Constant:
    return BOOLEANS[node.value] if isinstance(node.value, bool) else node.value


def two_paths(scope: Scope, operator: str, left: Node, right: Node, want: bool) -> Filter:
    (first, one), (second, other) = scope.scalar(left), scope.scalar(right, QUOTE_TEXT)
    if one is None or other is None:
        return FALSE
    paths, families = (first, second), {FAMILIES[one.kind], FAMILIES[other.kind]}
    is_on_times = families in ({"instant", "text"}, {"instant", "number"})
    if len(families) > 1 and not (first.view or second.view or is_on_times):
        refuse(left, f"cannot compare {named(first)} with {named(second)}")
    if want or (first.is_plain and second.is_plain and len(families) == 1):
        return ComparePaths(paths, operator if want else OPPOSITE[operator])
    known: list[Filter] = [ComparePaths(paths, COMPARABLE)]
    if operator == "=":
        known = [IsNull(path, negated=True) for path in paths]
    return all_of([*known, Fails(ComparePaths(paths, operator))])


def list_contains(scope: Scope, node: ListContains, want: bool) -> Filter:
    """This is `=`, except that it also looks inside a string that holds a list as JSON."""
    path, element = scope.path(node.operand), node.element
    if not isinstance(element, Value):
        refuse(element, "list_contains looks for a value, not for a column")
    type = innermost(path.type)
    domain, is_known = find_domain(type), not pa.types.is_null(type)
    if is_known and not is_open(path.type) and (domain is None or not is_list(path.type)):
        refuse(node.operand, f"list_contains needs a list of scalars, not {named(path)}")
    if path is NOWHERE:
        return FALSE
    if element.value is None:  # It is unknown whether any element equals null.
        return FALSE if want else IsEmpty(path)
    if domain is not None and is_list(path.type) and not path.view:
        values = _satisfying(domain, "=", [element])  # Refuses a constant of another kind.
        if domain.kind != "text":
            return _any_among(path, values, want)
    return _on_any_kind(path, [("=", [element])], want, quoted=is_open(path.type))
