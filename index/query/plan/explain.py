"""A plan as text."""

from collections.abc import Mapping

from index.filters import (
    TRUE,
    Among,
    And,
    CompareColumns,
    Contains,
    Filter,
    IsNull,
    Leaf,
    Or,
    Search,
)
from index.format import ranges
from index.format.manifest import ID_COLUMN, Manifest, Tally
from index.format.postings import DELETED, entry_key, present_key
from index.indexes import KINDS
from index.indexes.values import sought
from index.query.plan.filters import Plan, covers_all, leaves_of
from index.scan import BitmapKey, BitmapLiteral, BitmapQuery
from index.values import ValueSet, element_type
from index.values.display import printable

_MOST_SHOWN = 40
_NAMES = {BitmapKey.EXISTS: "every row", DELETED: "deleted"}


def explain(
    plan: Plan, manifest: Manifest, tally: Tally, used: Mapping[Leaf, list[str]] | None = None
) -> list[str]:
    """Describe a plan. `used` gives the ways that a run really decided each condition."""
    lines = [f"filter: {plan.where}"]
    if plan.query is None:
        which = "settled row" if tally.fresh and plan.where != Or(()) else "row"
        return [*lines, f"bitmap query (DNF): none, since no {which} can match"]
    lines += ["bitmap query (DNF):", *_terms(plan.query, manifest)]
    later = list(dict.fromkeys(leaves_of(plan.rest)))
    if plan.rest != TRUE:
        lines.append(f"then: {_bracketed(plan.rest)}")
    ways = {leaf: [_key_kind(leaf)] for leaf in leaves_of(plan.where)}
    ways |= {leaf: _ways(leaf, manifest, tally) for leaf in later}
    ways |= used or {}
    if ways:
        lines.append("served by:" if used is not None else "can be served by:")
    lines += [f"  {leaf}: {', '.join(own)}" for leaf, own in list(ways.items())[:_MOST_SHOWN]]
    checks = [str(leaf) for leaf in later if "rows" in ways[leaf]][:_MOST_SHOWN]
    if tally.fresh:
        lines.append(f"in no index yet: the {ranges.size(tally.fresh):,} rows of the last appends")
    return [*lines, f"checked on rows: {', '.join(checks) or 'nothing'}"]


def _key_kind(leaf: Leaf) -> str:
    return "presence" if isinstance(leaf, IsNull) else "values"


def _ways(leaf: Leaf, manifest: Manifest, tally: Tally) -> list[str]:
    """Return what may decide a condition. A query picks among them by their cost."""
    if isinstance(leaf, CompareColumns):
        return ["rows"]
    if leaf.path.column == ID_COLUMN and ID_COLUMN not in manifest.by_name:
        return ["ids"]
    if isinstance(leaf, IsNull) and not (leaf.path.steps or leaf.path.view):
        return ["presence"]
    own = manifest.indexes_on(leaf.path)
    usable = [own[kind] for kind in KINDS if kind in own and KINDS[kind].serves(leaf)]
    deciding = ("values", "lane", "words") if isinstance(leaf, Search) else ("values", "lane")
    if any(index.kind in deciding and covers_all(index, tally) for index in usable):
        return [index.kind for index in usable]
    return [*(index.kind for index in usable), "rows"]


def _bracketed(node: Filter, nested: bool = False) -> str:
    if isinstance(node, And | Or):
        shown = [_bracketed(child, True) for child in node.children[:_MOST_SHOWN]]
        shown += ["..."] * (len(node.children) > _MOST_SHOWN)
        text = (" AND " if isinstance(node, And) else " OR ").join(shown)
        return f"({text})" if nested else text
    if isinstance(node, Among) and (other := sought(node))[1] and other[0].edges:
        return f"NOT [{Among(node.path, other[0])}]"
    return f"[{node}]"


def _terms(query: BitmapQuery, manifest: Manifest) -> list[str]:
    def shown(literal: BitmapLiteral) -> str:
        return f"{'NOT ' * literal.negated}[{_label(literal.key, manifest)}]"

    lines = [
        ("  OR " if at else "     ") + " AND ".join(dict.fromkeys(map(shown, term.literals)))
        for at, term in enumerate(query.terms[:_MOST_SHOWN])
    ]
    more = len(query.terms) - len(lines)
    return [*lines, f"  OR {more:,} more terms"] if more else lines


def _label(key: BitmapKey, manifest: Manifest) -> str:
    for field in manifest.by_name.values():
        if key == present_key(field.id) and (path := field.path()) is not None:
            return str(IsNull(path, negated=True))
    for index in manifest.live_indexes:
        for variant in index.variants:
            if bytes(key).startswith(stem := bytes(entry_key(variant.id, b""))):
                path = manifest.path_of(index)
                values = ValueSet.of_key(bytes(key)[len(stem) :], variant.type)
                plain = element_type(path.type) is path.type
                return printable(str(Among(path, values) if plain else Contains(path, values)))
    return _NAMES[key]
