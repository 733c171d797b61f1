"""Reading the aggregates that a query asks for, such as `count(*) AS n`."""

import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple, get_args

from index.errors import QueryError
from index.filters import Path, resolve_path
from index.format.manifest import Manifest
from index.values.display import show_text

Function = Literal["count", "distinct", "sum", "avg", "min", "max", "median", "quantile"]

_FUNCTIONS: dict[str, Function] = {name: name for name in get_args(Function) if name != "distinct"}
_QUOTED = r'"(?:[^"]|"")*+"'
_MEASURE = re.compile(
    rf"(?P<call>(?P<function>\w+)\s*\(\s*(?P<distinct>DISTINCT\b\s*(?=[^\s)]))?"
    rf'(?P<argument>(?:{_QUOTED}|[^()"])*+)\))(?:\s*AS\s+(?P<name>{_QUOTED}|\w+))?',
    re.IGNORECASE,
)
_PIECE = re.compile(rf"(?:{_QUOTED}|\([^()]*\)|[^,])+")
_FRACTION = re.compile(
    r"(.*),\s*((?:[0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})(?:e-?[0-9]{1,2})?)", re.S | re.I
)
_CHOICES = (
    "count(*), count(x), count(DISTINCT x), sum(x), avg(x), min(x), max(x), median(x) or "
    "quantile(x, 0.95)"
)


class Measure(NamedTuple):
    name: str
    function: Function
    path: Path | None  # None counts rows.
    fraction: Fraction = Fraction(1, 2)  # Of a quantile.


def parse_measures(texts: Sequence[str], manifest: Manifest) -> list[Measure]:
    """Read a list of aggregates. One text may hold several, with commas between them."""
    if wrong := [text for text in texts if not isinstance(text, str)]:
        raise QueryError(f"an aggregate is a string such as 'count(*)', not {wrong[0]!r:.80}")
    measures = [_parse(piece, manifest) for text in texts for piece in _pieces(text)]
    if not measures:
        raise QueryError(f"name at least one aggregate: {_CHOICES}")
    return measures


def _pieces(text: str) -> Iterator[str]:
    return filter(None, (piece.strip() for piece in _PIECE.findall(text)))


def _parse(text: str, manifest: Manifest) -> Measure:
    found = _MEASURE.fullmatch(text)
    if found is None or (function := _FUNCTIONS.get(found["function"].lower())) is None:
        raise QueryError(
            f"{show_text(text)} is not an aggregate that bitstrata has. Write {_CHOICES}, with "
            "AS name if you like. For anything else, use SQL through DuckDB"
        )
    name = found["name"] or found["call"]
    if name.startswith('"'):
        name = name[1:-1].replace('""', '"')
    argument = found["argument"].strip()
    if found["distinct"] and function != "count":
        raise QueryError(f"DISTINCT goes only with count, not with {function}")
    if argument in ("*", ""):
        if function != "count" or found["distinct"]:
            raise QueryError(f"{show_text(text)} needs a column between its parentheses")
        return Measure(name, "count", None)
    if function == "quantile":
        parts = _FRACTION.fullmatch(argument)
        if parts is None or Fraction(parts[2]) > 1:
            raise QueryError(
                f"{show_text(text)} needs a column and a fraction from 0 to 1, "
                "as in quantile(ms, 0.95)"
            )
        path = resolve_path(parts[1].strip(), manifest.query_types)
        return Measure(name, function, path, Fraction(parts[2]))
    path = resolve_path(argument, manifest.query_types)
    return Measure(name, "distinct" if found["distinct"] else function, path)
