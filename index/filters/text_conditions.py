"""Binds the conditions on text: LIKE, `search`, `regexp_matches` and `<<=`."""

import pyarrow as pa

from index.errors import QueryError
from index.filters import networks, patterns, syntax
from index.filters.conditions import WHOLE_ROW, Condition, InNetwork, IsNull, Like, Regexp, Search
from index.filters.paths import Path, innermost, is_open
from index.filters.scope import Scope, named, refuse
from index.filters.syntax import Node, Value
from index.filters.terms import read_terms
from index.filters.tree import FALSE, TRUE, Filter, all_of, among, other_rows
from index.values import is_number, is_text
from index.values.buffers import text_array

TextCondition = syntax.Pattern | syntax.SearchNode | syntax.RegexpNode | syntax.InNetworkNode


def bind_text(scope: Scope, node: TextCondition, want: bool) -> Filter:
    """The rows where the condition is true or, if `want` is false, where it is false."""
    name, arguments = _arguments(node)
    strings = [_string(name, argument) for argument in arguments]
    path, text = WHOLE_ROW, None
    if isinstance(node.operand, Value):
        strings.append(text := _string(name, node.operand))
    elif node.operand is not None:
        path = _text_path(scope, node.operand, name)
    known = [string for string in strings if string is not None]
    if len(known) < len(strings):
        return FALSE
    try:
        conditions = _conditions(node, path, known[: len(arguments)])
        if text is not None:
            holds = all(each.test(text_array([text]))[0] for each in conditions)
            return TRUE if holds == want else FALSE
    except QueryError as error:
        refuse(arguments[0], str(error))
    if path is WHOLE_ROW:
        return all_of(conditions) if want else other_rows(all_of(conditions))
    if pa.types.is_null(path.type):
        return FALSE
    if isinstance(like := conditions[0], Like) and path.is_plain and is_text(path.type):
        values, is_exact = patterns.literal_prefix(like.pattern)
        if is_exact and not like.ignore_case:
            return among(path, values if want else values.complement())
        if want and not (like.ignore_case or values.is_everything):
            return all_of([among(path, values), like])
    if want:
        return all_of(conditions)
    return all_of([IsNull(path, negated=True), other_rows(all_of(conditions))])


def _arguments(node: TextCondition) -> tuple[str, list[Node]]:
    match node:
        case syntax.Pattern():
            return "LIKE", [node.pattern, node.escape]
        case syntax.SearchNode():
            return "search", [node.words]
        case syntax.RegexpNode():
            return "regexp_matches", [node.pattern, node.options]
    return "<<=", [node.network]


def _conditions(node: TextCondition, path: Path, strings: list[str]) -> list[Condition]:
    """Check the arguments, and return the conditions that must all hold."""
    match node:
        case syntax.Pattern():
            return [Like(path, patterns.normalize(*strings), node.ignore_case)]
        case syntax.SearchNode():
            return [Search(path, term) for term in read_terms(*strings)]
        case syntax.RegexpNode():
            return [Regexp(path, patterns.read_regexp(*strings))]
    return [InNetwork(path, networks.read_network(*strings))]


def _text_path(scope: Scope, operand: Node, name: str) -> Path:
    path = scope.path(operand)
    type = innermost(path.type)
    is_searchable = name == "search" and (is_number(type) or pa.types.is_nested(type))
    if not (is_open(type) or is_searchable or pa.types.is_null(type)):
        advice = f". Name one of its fields, or use search({path}, ...)" * pa.types.is_struct(type)
        refuse(operand, f"{name} needs text, not {named(path)}{advice}")
    return path


def _string(name: str, node: Node) -> str | None:
    if not isinstance(node, Value) or not isinstance(node.value, str | None):
        refuse(node, f"{name} takes a string in single quotes here")
    return node.value
