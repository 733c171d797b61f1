"""A Sigma condition, as pySigma has parsed it, as a filter on a table's columns.

Sigma has no unknown: a test of a missing field is false, and so its `not` is true.
"""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa
from msgspec.structs import replace
from sigma import conditions as nodes
from sigma import types as values

from index.errors import QueryError
from index.filters import (
    FALSE,
    TRUE,
    WHOLE_ROW,
    ComparePaths,
    Compares,
    Filter,
    IsNull,
    Or,
    Path,
    resolve_path,
)
from index.filters.conditions import InNetwork
from index.filters.constants import read_number
from index.filters.networks import read_network
from index.filters.pairs import EQUAL_IN_ANY_CASE
from index.filters.paths import innermost
from index.filters.patterns import normalize, read_regexp
from index.filters.scope import NOWHERE
from index.filters.terms import Term
from index.filters.tree import all_of, any_of, other_rows
from index.filters.twins import in_any_case
from index.values import is_keyed
from index.watch.conditions import Keywords, Matches

_OPERATORS = {"LT": "<", "LTE": "<=", "GT": ">", "GTE": ">=", "NEQ": "!="}
_WILDCARDS = {values.SpecialChars.WILDCARD_MULTI: "%", values.SpecialChars.WILDCARD_SINGLE: "_"}
_ESCAPES = str.maketrans({each: "\\" + each for each in "%_\\"})


def filter_of(trees: Iterable[Any], columns: Mapping[str, pa.DataType]) -> Filter:
    """Return the rows that meet any of a rule's conditions.

    Raises:
        QueryError: The rule uses something that cannot run.
    """
    return any_of([_rows(tree, columns) for tree in trees])


def _rows(node: Any, columns: Mapping[str, pa.DataType]) -> Filter:
    match node:
        case nodes.ConditionAND():
            return all_of([_rows(each, columns) for each in node.args])
        case nodes.ConditionOR():
            return _either([_rows(each, columns) for each in node.args])
        case nodes.ConditionNOT():
            return other_rows(_rows(node.args[0], columns))
        case nodes.ConditionValueExpression():
            return _either(list(map(_keyword, _expanded(node.value))))
        case nodes.ConditionFieldEqualsValueExpression():
            return in_any_case(partial(_field_test, node), columns)
    raise QueryError("a part of its condition selects nothing")


def _field_test(node: Any, columns: Mapping[str, pa.DataType]) -> Filter:
    path = _path(node.field, columns)
    found = _either([_test(path, value, columns) for value in _expanded(node.value)])
    if path is NOWHERE:
        return TRUE if found == IsNull(path) else FALSE
    return found


def _path(name: str, columns: Mapping[str, pa.DataType]) -> Path:
    try:
        return resolve_path(name, columns)
    except QueryError:
        return NOWHERE


def _expanded(value: Any) -> Iterator[Any]:
    """Yield the values that a modifier such as `base64offset` has made of one."""
    if isinstance(value, values.SigmaExpansion):
        for each in value.values:
            yield from _expanded(each)
    else:
        yield value


def _test(path: Path, value: Any, columns: Mapping[str, pa.DataType]) -> Filter:
    match value:
        case values.SigmaNull():
            return IsNull(path)
        case values.SigmaExists():
            return IsNull(path, negated=value.exists)
        case values.SigmaString():
            return _text_test(path, value)
        case values.SigmaBool():
            return Matches(path, (str(value.boolean).lower(),))
        case values.SigmaNumber():
            return _compared(path, "=", value)
        case values.SigmaCompareExpression():
            return _compared(path, _OPERATORS[value.op.name], value.number)
        case values.SigmaRegularExpression():
            return Matches(path, regexp=_regexp(value))
        case values.SigmaCIDRExpression():
            return InNetwork(path, read_network(str(value.network)))
        case values.SigmaFieldReference() if not (value.starts_with or value.ends_with):
            other = _path(value.field, columns)
            return FALSE if other is NOWHERE else ComparePaths((path, other), EQUAL_IN_ANY_CASE)
        case values.SigmaFieldReference():
            raise QueryError("fieldref goes with no other modifier")
    raise QueryError(f"it has a value of the kind {type(value).__name__}")


def _text_test(path: Path, value: values.SigmaString) -> Filter:
    if (like := _like(value)) == "%":
        return IsNull(path, negated=True)
    found = Matches(path, (like,), not isinstance(value, values.SigmaCasedString))
    kind = innermost(path.type)
    if is_keyed(kind) and not found.reads(kind) and not value.contains_special():
        return Compares(path, (("=", ("".join(map(str, value.s)),)),))  # A time, for example.
    return found


def _compared(path: Path, operator: str, value: values.SigmaNumber) -> Filter:
    if isinstance(value, values.SigmaTimestampPart):
        raise QueryError(f"it uses the modifier {value.timestamp_part.name.lower()}")
    number = read_number(str(Decimal(str(value.number))))
    if operator == "!=":
        return other_rows(Compares(path, (("=", (number,)),)))
    return Compares(path, ((operator, (number,)),))


def _keyword(value: Any) -> Filter:
    """A keyword may lie anywhere in a value."""
    match value:
        case values.SigmaRegularExpression():
            matches = Matches(WHOLE_ROW, regexp=_regexp(value))
        case values.SigmaString():
            like = normalize(f"%{_like(value)}%", "\\")
            matches = Matches(WHOLE_ROW, (like,), not isinstance(value, values.SigmaCasedString))
        case values.SigmaNumber():
            matches = Matches(WHOLE_ROW, (f"%{value.number}%",))
        case _:
            raise QueryError("a keyword must be text or a number")
    return _anywhere(matches)


def _anywhere(matches: Matches) -> Keywords:
    return Keywords(WHOLE_ROW, Term("", False), matches)


def _like(value: values.SigmaString) -> str:
    pieces = []
    for piece in value.s:
        if isinstance(piece, values.Placeholder):
            raise QueryError(f"nothing fills its placeholder %{piece.name}%")
        pieces.append(piece.translate(_ESCAPES) if isinstance(piece, str) else _WILDCARDS[piece])
    return normalize("".join(pieces), "\\")


def _regexp(value: values.SigmaRegularExpression) -> str:
    flags = "".join(sorted(value.sigma_to_re_flag[flag] for flag in value.flags))
    pattern = read_regexp(value.regexp.original, "")
    return f"(?{flags}){pattern}" if flags else pattern


def _either(parts: list[Filter]) -> Filter:
    """Join the patterns on one path, so that its values are read once for them all."""
    joined = any_of(parts)
    groups: dict[tuple[Path, bool], list[Matches]] = {}
    kept: list[Filter] = []
    for part in joined.children if isinstance(joined, Or) else (joined,):
        own = part.matches if isinstance(part, Keywords) else part
        if isinstance(own, Matches) and own.likes:
            groups.setdefault((own.path, own.ignore_case), []).append(own)
        else:
            kept.append(part)
    for (path, _), group in groups.items():
        whole = replace(group[0], likes=tuple(like for own in group for like in own.likes))
        if path != WHOLE_ROW:
            kept.append(whole)
        elif all(own.word_needs.needs for own in group):  # Then the word index serves each.
            kept += map(_anywhere, group)
        else:
            kept.append(_anywhere(whole))
    return any_of(kept)
