"""Binds a parsed filter to a table's columns.

SQL has three truth values. Each method here is asked where its node is TRUE or where it is FALSE
(`want`), so NOT only flips the question, and unknown rows fall out of both answers.
"""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import TypeGuard

import pyarrow as pa

from index.errors import QueryError
from index.filters import comparisons, syntax
from index.filters.coercion import FAMILIES, domain_for, unify
from index.filters.conditions import IsNull
from index.filters.constants import cast
from index.filters.operands import CLOCK_FUNCTIONS, CLOCK_WORDS
from index.filters.pairs import COMPARE
from index.filters.parser import Parser
from index.filters.scope import NOWHERE, Scope, named, place_in, refuse
from index.filters.syntax import Comparison, Name, Node, Value
from index.filters.text_conditions import bind_text
from index.filters.tokens import MisplacedError, point_at, tokenize
from index.filters.tree import (
    FALSE,
    MIRRORED,
    TRUE,
    Filter,
    all_of,
    any_of,
    other_rows,
)
from index.filters.twins import in_any_case

_CLOCK = re.compile("|".join([*CLOCK_FUNCTIONS, *CLOCK_WORDS]))


def compile_filter(
    where: str | Filter | None,
    params: Mapping[str, object] | None,
    columns: Mapping[str, pa.DataType],
    now: int | None = None,
    reads_times: bool = True,
    lacking: list[str] | None = None,
) -> Filter:
    """The rows for which a SQL WHERE expression is TRUE.

    None is every row, and a compiled filter is returned as it is. `now` is the value of `now()`
    in microseconds since 1970; without it, the clock is read. Without `reads_times`, text compares
    with text as text even where both spell times, as it does in other engines. Given the list
    `lacking`, a name that the columns lack is null, and a message about it is added there.
    """
    if where is None:
        return TRUE
    if not isinstance(where, str):
        if isinstance(where, Filter):
            return where
        raise QueryError(f"a filter must be a string, not {type(where).__name__}")
    if params is not None and not isinstance(params, Mapping):
        raise QueryError(f"params must map names to values, not be a {type(params).__name__}")
    tokens = tokenize(where)
    if not tokens[0]:
        raise QueryError("the filter is empty; to mean every row, write TRUE")
    try:
        node = Parser(tokens, params or {}, columns, now).parse()
        return _Binder(columns, reads_times, lacking).rows(node, True)
    except MisplacedError as error:
        raise point_at(where, error) from None


def uses_now(where: object) -> bool:
    """Whether a filter's text may read the clock. A column named current_date counts too."""
    if not isinstance(where, str) or not _CLOCK.search(where.upper()):
        return False
    return any(
        word in CLOCK_WORDS or (word in CLOCK_FUNCTIONS and following == "(")
        for word, following in pairwise(map(str.upper, tokenize(where)))
    )


def _is_known(node: Node) -> TypeGuard[Value]:
    return isinstance(node, Value) and node.value is not None


class _Binder(Scope):
    __slots__ = ("in_null_test",)

    def __init__(
        self, columns: Mapping[str, pa.DataType], reads_times: bool, lacking: list[str] | None
    ) -> None:
        super().__init__(columns, reads_times, lacking)
        self.in_null_test = False

    def rows(self, node: Node, want: bool) -> Filter:
        if isinstance(node, syntax.Junction):
            parts = [self.rows(operand, want) for operand in node.operands]
            return all_of(parts) if node.is_and == want else any_of(parts)
        if isinstance(node, syntax.Not):
            return self.rows(node.operand, not want)
        return in_any_case(lambda columns: self._on(columns)._condition(node, want), self.columns)

    def _on(self, columns: Mapping[str, pa.DataType]) -> "_Binder":
        if columns is self.columns:
            return self
        # What only a twin lacks is null, and is not worth a message.
        lacking = self.lacking if len(columns) == len(self.columns) else []
        return _Binder(columns, self.reads_times, lacking)

    def _condition(self, node: Node, want: bool) -> Filter:
        if isinstance(node, Comparison):
            return self._comparison(node.operator, node.left, node.right, want)
        match node:
            case syntax.In():
                return self._in(node, want)
            case syntax.Between():
                return self._between(node, want)
            case (
                syntax.Pattern()
                | syntax.SearchNode()
                | syntax.RegexpNode()
                | syntax.InNetworkNode()
            ):
                return bind_text(self, node, want)
            case syntax.ListContains():
                return comparisons.list_contains(self, node, want)
            case syntax.Is():
                truth = node.truth
                found = (
                    self._nulls(node.operand) if truth is None else self.rows(node.operand, truth)
                )
            case syntax.NotDistinct():
                found = self._not_distinct(node.left, node.right)
            case _:
                return self._bare(node, want)
        return found if want else other_rows(found)

    def _bare(self, node: Node, want: bool) -> Filter:
        """A column or a value that stands as a condition. A number is true unless it is zero."""
        if isinstance(node, Value):
            try:
                return TRUE if cast(node.value, "BOOLEAN", 0, 0) is want else FALSE
            except QueryError as error:
                refuse(node, f"this value is not a condition: {error}")
        path, domain = self.scalar(node, "to find a word, write search(column, 'word')")
        if not path.view and domain is not None and FAMILIES[domain.kind] != "number":
            refuse(node, f"{named(path)} is not a condition; compare it with a value")
        if path.is_plain:
            return self._comparison("!=", node, Value(node.at, 0), want)
        # Here `!= 0` would hold for any text, and of a list would ask that no element be zero.
        tests = (("=", True), ("<", 0), (">", 0))
        holds = any_of([self._comparison(op, node, Value(node.at, to), True) for op, to in tests])
        return holds if want else all_of([IsNull(path, negated=True), other_rows(holds)])

    def _comparison(self, operator: str, left: Node, right: Node, want: bool) -> Filter:
        if operator == "!=":
            operator, want = "=", not want
        if isinstance(right, Value):
            return self._against_value(operator, left, right, want)
        if isinstance(left, Value):
            return self._against_value(MIRRORED[operator], right, left, want)
        return comparisons.two_paths(self, operator, left, right, want)

    def _against_value(self, operator: str, left: Node, right: Value, want: bool) -> Filter:
        if isinstance(left, Name):
            path, domain = self.scalar(left)
            if domain is None or right.value is None:
                return FALSE
            return comparisons.against_values(self, path, [(operator, [right])], want)
        if isinstance(left, Value):
            if left.value is None or right.value is None:
                return FALSE
            domain = domain_for([left.value, right.value])
            holds = COMPARE[operator](place_in(domain, left)[0], place_in(domain, right)[0])
            return TRUE if holds == want else FALSE
        if operator != "=" or not isinstance(right.value, bool):
            refuse(left, "a condition can be compared only by = or !=, with TRUE or FALSE")
        return self.rows(left, right.value == want)

    def _in(self, node: syntax.In, want: bool) -> Filter:
        if not isinstance(node.operand, Value):
            path, domain = self.scalar(node.operand)
        if not node.items:
            return FALSE if want else TRUE
        parts, items = [], self._unified(node.operand, node.items)
        if isinstance(node.operand, Name) and domain is not None:
            known = [item for item in items if _is_known(item)]
            items = [item for item in items if not _is_known(item)]
            parts.append(comparisons.against_values(self, path, [("=", known)], want))
        parts += [self._comparison("=", node.operand, item, want) for item in items]
        return any_of(parts) if want else all_of(parts)

    def _between(self, node: syntax.Between, want: bool) -> Filter:
        low, high = self._unified(node.operand, [node.low, node.high])
        if isinstance(node.operand, Name) and _is_known(low) and _is_known(high):
            path, domain = self.scalar(node.operand)
            tests = [(">=", [low]), ("<=", [high])]
            return comparisons.against_values(self, path, tests, want) if domain else FALSE
        parts = [
            self._comparison(">=", node.operand, low, want),
            self._comparison("<=", node.operand, high, want),
        ]
        return all_of(parts) if want else any_of(parts)

    def _unified(self, operand: Node, items: list[Node]) -> list[Node]:
        if not isinstance(operand, Name):
            return items
        path, domain = self.scalar(operand)
        if domain is None or path.view:
            return items
        values = [item.value if isinstance(item, Value) else None for item in items]
        try:
            unified = unify(domain, values)
        except QueryError as error:
            refuse(items[0], str(error))
        if unified is values:
            return items
        return [
            Value(item.at, value) if isinstance(item, Value) else item
            for item, value in zip(items, unified, strict=True)
        ]

    def _nulls(self, node: Node) -> Filter:
        if isinstance(node, Value):
            return TRUE if node.value is None else FALSE
        if isinstance(node, Name):
            return TRUE if (path := self.path(node)) is NOWHERE else IsNull(path)
        # The condition is bound twice, so nesting these would double the work at every level.
        if self.in_null_test:
            refuse(node, "a condition under IS NULL cannot hold another condition under IS NULL")
        self.in_null_test = True
        known = any_of([self.rows(node, True), self.rows(node, False)])
        self.in_null_test = False
        return other_rows(known)

    def _not_distinct(self, left: Node, right: Node) -> Filter:
        for one, other in ((left, right), (right, left)):
            if isinstance(other, Value) and other.value is None:
                return self._nulls(one)
        equal = self._comparison("=", left, right, True)
        if isinstance(left, Value) or isinstance(right, Value):
            return equal
        return any_of([equal, all_of([self._nulls(left), self._nulls(right)])])
