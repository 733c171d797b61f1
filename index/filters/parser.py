"""Reads tokens into a syntax tree, by recursive descent, and fills in the parameters.

There is no parser library here because a whole count has about 60 microseconds. On a minimal
grammar, lark's LALR parser took 22 to read one comparison and 118 for five, after 93 ms to start.
"""

from index.deadline import checked
from index.errors import QueryError
from index.filters import constants, syntax
from index.filters.operands import CLOCK_FUNCTIONS, OperandParser
from index.filters.syntax import (
    Between,
    Comparison,
    In,
    Is,
    Junction,
    Node,
    Not,
    NotDistinct,
    Pattern,
    Value,
)
from index.filters.tokens import MisplacedError

_COMPARISONS = {
    "=": "=",
    "==": "=",
    "!=": "!=",
    "<>": "!=",
    **{o: o for o in ("<", "<=", ">", ">=")},
}
_LIST_CONTAINS = ("LIST_CONTAINS", "LIST_HAS", "ARRAY_CONTAINS", "ARRAY_HAS")


class Parser(OperandParser):
    __slots__ = ()

    def parse(self) -> Node:
        node = self._disjunction()
        if self.tokens[self.at]:
            if self.words[0] == "WHERE" and self.at == 1:
                raise MisplacedError("syntax error: leave out the word WHERE", 0)
            raise self._unexpected("an operator, AND, OR or the end")
        return node

    def _disjunction(self) -> Node:
        start = self.at
        node = self._conjunction()
        if self.words[self.at] != "OR":
            return node
        operands = [node]
        while self._take("OR"):
            operands.append(self._conjunction())
        return Junction(start, False, operands)

    def _conjunction(self) -> Node:
        start = self.at
        node = self._condition()
        if self.words[self.at] != "AND":
            return node
        operands = [node]
        while self._take("AND"):
            operands.append(self._condition())
        return Junction(start, True, operands)

    def _condition(self) -> Node:
        start = self.at
        if self.words[start] == "NOT":
            self._descend()
            node: Node = Not(start, self._condition())
            self.depth -= 1
            return node
        node = self._operand()
        word = self.words[self.at]
        if operator := _COMPARISONS.get(word):
            self.at += 1
            node = Comparison(start, operator, node, self._operand())
        elif word == "<<=":
            self.at += 1
            node = syntax.InNetworkNode(start, node, self._operand())
        elif word == "NOT":
            self.at += 1
            node = Not(start, Is(start, node, None) if self._take("NULL") else self._test(node))
        elif word in ("IN", "BETWEEN", "LIKE", "ILIKE"):
            node = self._test(node)
        return self._is(node) if self.words[self.at] in ("IS", "ISNULL", "NOTNULL") else node

    def _test(self, operand: Node) -> Node:
        if self._take("IN"):
            if self.tokens[self.at : self.at + 2] == ["(", ")"]:
                # Unlike an empty list parameter, DuckDB leaves this unknown for a null.
                self.at += 2
                unknown = Value(operand.at, None)
                return Junction(operand.at, True, [Is(operand.at, operand, None), unknown])
            return In(operand.at, operand, self._items())
        if self._take("BETWEEN"):
            low = self._operand()
            self._expect("AND")
            return Between(operand.at, operand, low, self._operand())
        ignore_case = self._take("ILIKE")
        if not ignore_case and not self._take("LIKE"):
            raise self._unexpected("IN, BETWEEN, LIKE or ILIKE")
        pattern = self._operand()
        escape = self._operand() if self._take("ESCAPE") else Value(pattern.at, "")
        return Pattern(operand.at, operand, pattern, escape, ignore_case)

    def _is(self, operand: Node) -> Node:
        start, word = operand.at, self.words[self.at]
        self.at += 1
        negated = self._take("NOT") if word == "IS" else word == "NOTNULL"
        node: Node
        if word != "IS" or self._take("NULL") or self._take("UNKNOWN"):
            node = Is(start, operand, None)
        elif self._take("TRUE"):
            node = Is(start, operand, True)
        elif self._take("FALSE"):
            node = Is(start, operand, False)
        elif self._take("DISTINCT"):
            self._expect("FROM")
            node, negated = NotDistinct(start, operand, self._operand()), not negated
        else:
            raise self._unexpected("NULL, TRUE, FALSE or DISTINCT FROM")
        return Not(start, node) if negated else node

    def _items(self) -> list[Node]:
        start = self.at
        if self.tokens[start].startswith(":"):
            return self._list_parameter()
        self._expect("(")
        items: list[Node] = []
        while not self._take(")"):
            token = self.tokens[self.at]
            if token.startswith(":") and constants.is_list(self.params.get(token[1:])):
                items += self._list_parameter()
            else:
                items.append(self._operand())
            if self.tokens[self.at] != ")" and not self._take(","):
                raise self._unexpected("a comma or )")
        return items

    def _list_parameter(self) -> list[Node]:
        start = self.at
        try:
            return [
                Value(start, each)
                for each in checked(constants.from_python_list(self._parameter()))
            ]
        except QueryError as error:
            raise MisplacedError(str(error), start) from None

    def _call(self) -> Node:
        start, name = self.at, self.words[self.at]
        self.at += 1
        self._descend()
        node: Node
        if name in CLOCK_FUNCTIONS:
            node = Value(start, self._clock(CLOCK_FUNCTIONS[name]))
        elif name == "CAST":
            node = self._operand()
            self._expect("AS")
            node = self._cast(node)
        elif name == "REGEXP_MATCHES":
            operand, pattern = self._two_arguments()
            options = self._operand() if self._take(",") else Value(pattern.at, "")
            node = syntax.RegexpNode(start, operand, pattern, options)
        elif name == "SEARCH":
            first = self._operand()
            operands = (first, self._operand()) if self._take(",") else (None, first)
            node = syntax.SearchNode(start, *operands)
        elif name in _LIST_CONTAINS:
            node = syntax.ListContains(start, *self._two_arguments())
        else:
            raise MisplacedError(
                f"the function {self.tokens[start][:40]} is not supported; there are search, "
                "regexp_matches, list_contains and now, and a value can be passed as a :parameter",
                start,
            )
        self._expect(")")
        self.depth -= 1
        return node

    def _two_arguments(self) -> tuple[Node, Node]:
        first = self._operand()
        self._expect(",")
        return first, self._operand()
