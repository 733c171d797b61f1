"""Splitting a filter into a bitmap query, which the merge-join answers, and the rest."""

from itertools import product

from msgspec import Struct

from index.filters import TRUE, Among, And, Compares, Fails, Filter, IsNull, Or
from index.filters.conditions import AnyAmong
from index.format.manifest import ID_COLUMN
from index.format.marks import DELETED
from index.indexes.interface import FEW_VALUES, sought
from index.scan import BitmapKey, BitmapLiteral, BitmapQuery, BitmapTerm

# A condition goes into `rest` if multiplying it out would give more terms than this.
_MOST_TERMS = 16
_MOST_KEYS = 64

# An OR of ANDs. With no terms it matches no row, and an empty term matches every row.
_Dnf = list[tuple[Filter, ...]]

_EVERY_ROW = (BitmapLiteral(BitmapKey.EXISTS),)


class Plan(Struct, frozen=True):
    """A row matches `where` if `query` finds it and it meets `rest`.

    Each key of the query stands for the rows that meet one look-up. Where a slab's indexes can only
    say which rows may, the query finds too many, and those are put to `where` as a whole.
    """

    where: Filter
    query: BitmapQuery | None  # None if no row can match.
    lookups: dict[BitmapKey, Filter]
    rest: Filter
    only_key: BitmapKey | None = None  # That of a query with just one, which needs no join.


def plan_filter(where: Filter, has_deleted: bool) -> Plan:
    terms: _Dnf = [()]
    rest = []
    for child in where.children if isinstance(where, And) else (where,):
        options = _as_lookups(child)
        if options is None or _too_many(terms, options):
            rest.append(child)
        else:
            terms = _both(terms, options)
    if not terms:
        return Plan(where, None, {}, TRUE)
    keys: dict[Filter, BitmapKey] = {}
    for lookup in (lookup for term in terms for lookup in term):
        if lookup not in keys:
            keys[lookup] = BitmapKey(0, len(keys).to_bytes(4))
    last = (BitmapLiteral(DELETED, True),) if has_deleted else ()
    literals = (tuple([BitmapLiteral(keys[each]) for each in dict.fromkeys(t)]) for t in terms)
    query = BitmapQuery([BitmapTerm((own or _EVERY_ROW) + last) for own in literals])
    others = rest[0] if len(rest) == 1 else And(tuple(rest)) if rest else TRUE
    first, *more = (literal for term in query.terms for literal in term.literals)
    lookups = {key: lookup for lookup, key in keys.items()}
    return Plan(where, query, lookups, others, None if more else first.key)


def _too_many(left: _Dnf, right: _Dnf) -> bool:
    return len(left) > 1 and len(right) > 1 and len(left) * len(right) > _MOST_TERMS


def _both(left: _Dnf, right: _Dnf) -> _Dnf:
    """Return the AND of two ORs, multiplied out."""
    return right if left == [()] else [one + other for one, other in product(left, right)]


def _as_lookups(node: Filter) -> _Dnf | None:
    """Return a filter as an OR of ANDs of look-ups, if it is made of nothing else."""
    if not isinstance(node, And | Or):
        return (
            [(node,)] if _is_lookup(node.condition if isinstance(node, Fails) else node) else None
        )
    terms: _Dnf = [()] if isinstance(node, And) else []
    for child in node.children:
        if (options := _as_lookups(child)) is None or len(terms) > _MOST_KEYS:
            return None
        if isinstance(node, Or):
            terms += options
        elif _too_many(terms, options):
            return None
        else:
            terms = _both(terms, options)
    return terms


def _is_lookup(node: Filter) -> bool:
    """Say whether a condition names a few values, or asks only whether there is one."""
    if isinstance(node, Compares):
        (operator, constants), *others = node.tests
        return not others and operator == "=" and len(constants) <= FEW_VALUES
    if not isinstance(node, Among | AnyAmong) or node.path.column == ID_COLUMN:
        return isinstance(node, IsNull)
    if len(node.values.edges) > 2 * FEW_VALUES + 1:
        return False
    values = sought(node.values)[0]
    step, edges = 1 if values.domain.width else b"\0", values.edges
    stops = (*edges[1::2], values.domain.high)
    return all(start + step == stop for start, stop in zip(edges[::2], stops, strict=False))
