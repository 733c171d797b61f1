"""A filter as it was written, before any column is looked up. `at` counts tokens."""

from msgspec import Struct

from index.filters.constants import Constant


class Node(Struct):
    at: int


class Name(Node):
    """A column or a path."""

    parts: list[str]  # What stands between the dots, with any quotes.


class Value(Node):
    value: Constant


class Not(Node):
    operand: Node


class Junction(Node):
    is_and: bool
    operands: list[Node]


class Comparison(Node):
    operator: str
    left: Node
    right: Node


class In(Node):
    operand: Node
    items: list[Node]


class Between(Node):
    operand: Node
    low: Node
    high: Node


class Pattern(Node):
    operand: Node
    pattern: Node
    escape: Node
    ignore_case: bool


class SearchNode(Node):
    operand: Node | None  # None searches the whole row.
    words: Node


class RegexpNode(Node):
    operand: Node
    pattern: Node
    options: Node


class InNetworkNode(Node):
    operand: Node
    network: Node


class Is(Node):
    """IS TRUE, IS FALSE or IS NULL."""

    operand: Node
    truth: bool | None


class NotDistinct(Node):
    left: Node
    right: Node


class ListContains(Node):
    operand: Node
    element: Node
