"""What to scan for: keys, literals, terms, queries, and what `|`, `&` and `~` make of them.

All are immutable, hashable values.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import product
from typing import ClassVar, Literal, Self, TypeVar

from msgspec import Struct
from msgspec.structs import force_setattr

from index.errors import QueryError

T = TypeVar("T")

# Each reserved tag has one legal value, so that the two anchors can be pickled and rebuilt.
_RESERVED = {254: b"exists", 255: b"universe"}

MAX_EXPANDED_TERMS = 10_000


class BitmapExpression(Struct, frozen=True):
    """A set of members. Keys, literals, terms and queries are all expressions.

    `a | b` is the union and `a & b` the intersection. `~a` is the members that are not in `a`,
    among those that it is intersected with, or else among `BitmapKey.EXISTS`.
    """

    def __or__(self, other: "BitmapExpression") -> "BitmapExpression":
        return _combined("|", self, other)

    def __and__(self, other: "BitmapExpression") -> "BitmapExpression":
        return _combined("&", self, other)

    def __invert__(self) -> "BitmapExpression":
        return _Operation("~", (self,))

    def __bool__(self) -> bool:
        # Otherwise `a and b` would quietly be all of `b`.
        raise TypeError("combine bitmap expressions with &, | and ~, not with and, or and not")


class _Operation(BitmapExpression, frozen=True):
    operator: Literal["|", "&", "~"]
    operands: tuple[BitmapExpression, ...]

    def __repr__(self) -> str:
        if self.operator == "~":
            return f"~{self.operands[0]!r}"
        return "(" + f" {self.operator} ".join(map(repr, self.operands)) + ")"


def _combined(operator: Literal["|", "&"], *sides: object) -> BitmapExpression:
    """Join two expressions. A chain of one operator stays flat, so its length has no limit."""
    operands: list[BitmapExpression] = []
    for side in sides:
        if not isinstance(side, BitmapExpression):
            raise QueryError(f"{operator} takes a BitmapKey or an expression, not {side!r:.80}")
        if isinstance(side, _Operation) and side.operator == operator:
            operands += side.operands
        else:
            operands.append(side)
    return _Operation(operator, tuple(operands))


class BitmapKey(BitmapExpression, frozen=True, order=True):
    """Names one set of members by a tag from 0 to 253 and a non-empty value.

    `EXISTS` names a set of all members that the writer stores. `UNIVERSE` names every id in the
    range scanned, and the source makes it up as it goes.
    """

    tag: int
    value: bytes

    EXISTS: ClassVar["BitmapKey"]
    UNIVERSE: ClassVar["BitmapKey"]

    def __post_init__(self) -> None:
        tag = self.tag
        value: object = self.value
        if not isinstance(tag, int) or isinstance(tag, bool) or not 0 <= tag <= 255:
            raise QueryError(f"a key's tag must be an integer from 0 to 253, not {tag!r}")
        if type(value) is not bytes:
            if not isinstance(value, bytes | bytearray | memoryview):
                raise QueryError(f"a key's value must be bytes, not {value!r}; encode it first")
            force_setattr(self, "value", bytes(value))
        if not self.value:
            raise QueryError("a key's value must hold at least one byte")
        if tag in _RESERVED and self.value != _RESERVED[tag]:
            raise QueryError(
                f"tag {tag} is reserved for BitmapKey.{_RESERVED[tag].decode().upper()}; "
                "use a tag from 0 to 253"
            )

    def __bytes__(self) -> bytes:
        return self.tag.to_bytes() + self.value

    def __repr__(self) -> str:
        if self.tag in _RESERVED:
            return f"BitmapKey.{self.value.decode().upper()}"
        return f"BitmapKey(tag={self.tag}, value={self.value!r})"


BitmapKey.EXISTS = BitmapKey(254, _RESERVED[254])
BitmapKey.UNIVERSE = BitmapKey(255, _RESERVED[255])


class BitmapLiteral(BitmapExpression, frozen=True):
    """A key that a member must have or, if `negated`, must not have."""

    key: BitmapKey
    negated: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.key, BitmapKey):
            raise QueryError(f"a literal takes a BitmapKey, not {self.key!r}")

    @classmethod
    def include(cls, key: BitmapKey) -> Self:
        """Return a literal that matches the members of a key.

        Args:
            key: The set that a member must be in.
        """
        return cls(key, False)

    @classmethod
    def exclude(cls, key: BitmapKey) -> Self:
        """Return a literal that matches the members which lack a key.

        Args:
            key: The set that a member must not be in.
        """
        return cls(key, True)

    def __repr__(self) -> str:
        return f"BitmapLiteral.{'exclude' if self.negated else 'include'}({self.key!r})"


class BitmapTerm(BitmapExpression, frozen=True):
    """An AND of literals, of which at least one is an include. They are kept as a tuple."""

    literals: Sequence[BitmapLiteral]

    def __post_init__(self) -> None:
        literals = _tuple_of(BitmapLiteral, self.literals, "a term")
        force_setattr(self, "literals", literals)
        for literal in literals:
            if not literal.negated:
                return
        raise QueryError(
            "a term needs at least one include; for excludes alone, use "
            "BitmapTerm.anchored(literals, anchor) with BitmapKey.EXISTS or BitmapKey.UNIVERSE"
        )

    @classmethod
    def anchored(cls, literals: Iterable[BitmapLiteral], anchor: BitmapKey) -> Self:
        """Return a term of these literals, which may all be excludes.

        Args:
            literals: The conditions that a member must meet.
            anchor: The set to subtract from, if no literal is an include.
        """
        include = BitmapLiteral.include(anchor)
        given = _tuple_of(BitmapLiteral, literals, "a term")
        return cls((include, *given) if all(literal.negated for literal in given) else given)

    def __repr__(self) -> str:
        return f"BitmapTerm({list(self.literals)!r})"


class BitmapQuery(BitmapExpression, frozen=True):
    """An OR of one or more terms. They are kept as a tuple."""

    terms: Sequence[BitmapTerm]

    def __post_init__(self) -> None:
        force_setattr(self, "terms", _tuple_of(BitmapTerm, self.terms, "a query"))
        if not self.terms:
            raise QueryError("a query needs at least one term")

    def keys(self) -> tuple[BitmapKey, ...]:
        """Return the distinct keys in order of first use. Their number is the smallest budget."""
        return tuple({literal.key: None for term in self.terms for literal in term.literals})

    def __repr__(self) -> str:
        return f"BitmapQuery({list(self.terms)!r})"


def as_query(expression: BitmapExpression) -> BitmapQuery:
    """Turn an expression into the OR of terms that a scan takes.

    Args:
        expression: A key, literal, term or query, or what `|`, `&` and `~` make of those.

    Returns:
        The query. Each term that would have only excludes is anchored on `BitmapKey.EXISTS`.

    Raises:
        QueryError: It is no expression, or an AND of ORs in it multiplies out to over 10,000 terms.
    """
    if isinstance(expression, BitmapQuery):
        return expression
    try:
        terms = _expanded(expression, negated=False)
    except RecursionError:
        raise QueryError("the expression is nested too deeply") from None
    if not terms:  # It contradicts itself, and a query needs a term. This one matches nothing.
        nothing = BitmapLiteral.exclude(BitmapKey.EXISTS)
        return BitmapQuery([BitmapTerm.anchored([nothing], BitmapKey.EXISTS)])
    literals = ([BitmapLiteral(*pair) for pair in term.items()] for term in terms)
    return BitmapQuery([BitmapTerm.anchored(each, BitmapKey.EXISTS) for each in literals])


_Terms = list[dict[BitmapKey, bool]]  # An OR of ANDs. Each key maps to whether it is negated.


def _expanded(expression: object, negated: bool) -> _Terms:
    operands: Sequence[BitmapExpression]
    match expression:
        case BitmapKey():
            return [{expression: negated}]
        case BitmapLiteral():
            return [{expression.key: bool(expression.negated) != negated}]
        case _Operation("~", (operand,)):
            return _expanded(operand, not negated)
        case _Operation(operator, operands):
            is_union = operator == "|"
        case BitmapTerm(operands):
            is_union = False
        case BitmapQuery(operands):
            is_union = True
        case _:
            raise QueryError(f"expected a BitmapKey or an expression, not {expression!r:.80}")
    sides = [_expanded(operand, negated) for operand in operands]
    if is_union != negated:  # Negation turns a union into an intersection, and the reverse.
        return _distinct(term for side in sides for term in side)
    return reduce(_intersected, sorted(sides, key=len))


def _intersected(left: _Terms, right: _Terms) -> _Terms:
    if len(left) > 1 and len(right) > 1 and len(left) * len(right) > MAX_EXPANDED_TERMS:
        raise QueryError(
            f"the expression multiplies out to more than {MAX_EXPANDED_TERMS:,} terms. "
            "Ask for the sides of its & separately, and intersect the results"
        )
    terms = [
        one | other
        for one, other in product(left, right)
        if all(one.get(key, negated) == negated for key, negated in other.items())
    ]
    return _distinct(terms) if len(terms) > 1 else terms


def _distinct(terms: Iterable[dict[BitmapKey, bool]]) -> _Terms:
    return list({frozenset(term.items()): term for term in terms}.values())


def _tuple_of(kind: type[T], given: Iterable[T], owner: str) -> tuple[T, ...]:
    try:
        iterator = iter(given)
    except TypeError:
        raise QueryError(f"{owner} takes a list of {kind.__name__}, not {given!r}") from None
    parts = tuple(iterator)
    for part in parts:
        if not isinstance(part, kind):
            raise QueryError(f"{owner} takes a list of {kind.__name__}, but it holds {part!r}")
    return parts
