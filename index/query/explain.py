"""A plan as text."""

from index.filters import (
    FALSE,
    TRUE,
    Among,
    And,
    ComparePaths,
    Condition,
    Fails,
    Filter,
    Or,
    conditions_of,
)
from index.format import ranges
from index.format.manifest import ID_COLUMN
from index.format.marks import DELETED
from index.indexes.interface import sought
from index.indexes.lookup import usual_way, ways_to_decide
from index.query.matcher import Matcher
from index.query.plan import Plan
from index.query.views import ViewVersion
from index.scan import BitmapLiteral
from index.values.display import printable

_MOST_SHOWN = 40
_MOST_SLABS = 16  # Of the newest, which stand for the rest.


def explain(matcher: Matcher, run: bool) -> str:
    """Describe a plan. With `run`, find every match, and say how each condition was decided."""
    version, context, plan = matcher.version, matcher.context, matcher.plan
    context.used = {} if run else None
    for _ in matcher.matches() if run else ():
        pass
    is_view = isinstance(version, ViewVersion)
    cost = [str(context.metrics())] if run and not is_view else []
    lines = [f"table: {printable(version.name)}, version {version.meta.seqno}"]
    lines.append(f"filter: {plan.where}")
    if plan.query is None or plan.where is FALSE:
        return "\n".join([*lines, "bitmap query (DNF): none, since no row can match", *cost])
    lines += ["bitmap query (DNF):", *_terms(plan)]
    if plan.rest is not TRUE:
        lines.append(f"then: {_bracketed(plan.rest)}")
    if is_view:  # What serves a condition, and at what cost, depends on the other rows too.
        return "\n".join(lines)
    conditions = list(dict.fromkeys(conditions_of(plan.where)))[:_MOST_SHOWN]
    ways = {each: (context.used or {}).get(each) or _ways(matcher, each) for each in conditions}
    if ways:
        lines.append("served by:" if run else "can be served by:")
    lines += [f"  {condition}: {', '.join(own)}" for condition, own in ways.items()]
    if fresh := ranges.size(version.tally.fresh):
        lines.append(f"in no index yet: the {fresh:,} rows of the last appends")
    checks = ", ".join(str(condition) for condition, own in ways.items() if "rows" in own)
    return "\n".join([*lines, f"checked on rows: {checks or 'nothing'}", *cost])


def _ways(matcher: Matcher, condition: Condition | ComparePaths) -> list[str]:
    """Return what may decide a condition. A query picks among them by their cost."""
    if isinstance(condition, ComparePaths):
        return ["rows"]
    if condition.path.column == ID_COLUMN and ID_COLUMN not in matcher.version.manifest.by_name:
        return ["ids"]
    slabs = matcher.version.catalog.slabs
    slabs = [slab for slab in slabs if not slab.id][:1] + slabs[-_MOST_SLABS:]
    each = matcher.version.in_waves(lambda s: ways_to_decide(matcher.index_of(s), condition), slabs)
    return list(dict.fromkeys(way for own in each for way in own)) or [usual_way(condition)]


def _bracketed(node: Filter, nested: bool = False) -> str:
    if isinstance(node, And | Or):
        shown = [_bracketed(child, True) for child in node.children[:_MOST_SHOWN]]
        shown += ["..."] * (len(node.children) > _MOST_SHOWN)
        text = (" AND " if isinstance(node, And) else " OR ").join(shown)
        return f"({text})" if nested else text
    if isinstance(node, Among) and (other := sought(node.values))[1] and other[0].edges:
        node = Fails(Among(node.path, other[0]))
    return f"NOT [{node.condition}]" if isinstance(node, Fails) else f"[{node}]"


def _terms(plan: Plan) -> list[str]:
    def shown(literal: BitmapLiteral) -> str:
        if literal.key in plan.lookups:
            return _bracketed(plan.lookups[literal.key])
        return "NOT [deleted]" if literal.key == DELETED else "[every row]"

    assert plan.query is not None
    lines = [
        ("  OR " if at else "     ") + " AND ".join(map(shown, term.literals))
        for at, term in enumerate(plan.query.terms[:_MOST_SHOWN])
    ]
    more = len(plan.query.terms) - len(lines)
    return [*lines, f"  OR {more:,} more terms"] if more else lines
