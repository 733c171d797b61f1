"""Splitting a filter into a bitmap query, which the merge-join answers, and the rest."""

from collections.abc import Iterator
from itertools import product

from msgspec import Struct

from index.filters import TRUE, Among, And, Contains, Filter, IsNull, Leaf, Or, Path
from index.format import ranges
from index.format.manifest import Field, Index, Manifest, Tally
from index.format.postings import DELETED, entry_key, present_key
from index.indexes.posted import FEW_TERMS
from index.indexes.values import single_keys, sought
from index.scan import BitmapKey, BitmapLiteral, BitmapQuery, BitmapTerm

# A condition goes into `rest` if multiplying it out would give more terms than this.
_MOST_TERMS = 16

_Term = tuple[BitmapLiteral, ...]
# An OR of ANDs. With no terms it matches no row, and an empty term matches every row.
_Dnf = list[_Term]

_NOT_DELETED = BitmapLiteral.exclude(DELETED)


class Plan(Struct, frozen=True):
    """A settled row matches `where` if `query` finds it and it meets `rest`.

    Fresh rows are in no index, and are checked against `where` as a whole.
    """

    where: Filter
    query: BitmapQuery | None  # None if no settled row can match.
    rest: Filter


def plan_filter(where: Filter, manifest: Manifest, tally: Tally) -> Plan:
    terms: _Dnf = [()]
    rest = []
    for child in where.children if isinstance(where, And) else (where,):
        options = _exact(child, manifest, tally)
        if options is None or _too_many(terms, options):
            rest.append(child)
        else:
            terms = _both(terms, options)
    if not terms:
        return Plan(where, None, TRUE)
    if tally.deleted:
        terms = [(*term, _NOT_DELETED) for term in terms]
    query = BitmapQuery([_anchored(term) for term in terms])
    return Plan(where, query, rest[0] if len(rest) == 1 else And(tuple(rest)) if rest else TRUE)


def leaves_of(node: Filter) -> Iterator[Leaf]:
    if isinstance(node, And | Or):
        for child in node.children:
            yield from leaves_of(child)
    else:
        yield node


def covers_all(index: Index, tally: Tally) -> bool:
    return index.covered == ranges.EVERY_ID or not ranges.minus(tally.settled, index.covered)


def _anchored(term: _Term) -> BitmapTerm:
    if len(term) == 1 and not term[0].negated:
        return BitmapTerm(term)
    return BitmapTerm.anchored(dict.fromkeys(term), BitmapKey.EXISTS)


def _too_many(left: _Dnf, right: _Dnf) -> bool:
    return len(left) > 1 and len(right) > 1 and len(left) * len(right) > _MOST_TERMS


def _both(left: _Dnf, right: _Dnf) -> _Dnf:
    """Return the AND of two ORs, multiplied out."""
    return right if left == [()] else [one + other for one, other in product(left, right)]


def _exact(node: Filter, manifest: Manifest, tally: Tally) -> _Dnf | None:
    """Return an OR of ANDs of stored keys that holds exactly where a filter does, if one exists."""
    if isinstance(node, Among | Contains):
        return _by_values(node, manifest, tally)
    if isinstance(node, IsNull):
        if (field := _whole_column(node.path, manifest)) is None:
            return None
        if node.negated:
            return [_present(field)]
        return [] if field.dense else [(BitmapLiteral(present_key(field.id), True),)]
    if not isinstance(node, And | Or):
        return None
    terms: _Dnf = [()] if isinstance(node, And) else []
    for child in node.children:
        if (options := _exact(child, manifest, tally)) is None:
            return None
        if isinstance(node, Or):
            terms += options
        elif _too_many(terms, options):
            return None
        else:
            terms = _both(terms, options)
    return terms


def _by_values(leaf: Among | Contains, manifest: Manifest, tally: Tally) -> _Dnf | None:
    """Translate a condition into keys of the `values` index, if it names only a few values."""
    index = manifest.indexes_on(leaf.path).get("values")
    if index is None or not covers_all(index, tally):
        return None
    values, negated = sought(leaf)
    keys = []
    for variant in index.variants:
        if (terms := single_keys(values, variant, FEW_TERMS)) is None:
            return None
        keys += [entry_key(variant.id, term) for term in terms]
    if not negated:
        return [(BitmapLiteral(key),) for key in keys]
    if (field := _whole_column(leaf.path, manifest)) is None:
        return None
    return [(*(BitmapLiteral(key, True) for key in keys), *_present(field))]


def _whole_column(path: Path, manifest: Manifest) -> Field | None:
    return None if path.steps or path.view else manifest.by_name.get(path.column)


def _present(field: Field) -> _Term:
    return () if field.dense else (BitmapLiteral(present_key(field.id)),)
