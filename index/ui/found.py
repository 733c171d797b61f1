"""Names the fields that hold the terms of a search: in each row, and among all the matches."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from index.filters import literal
from index.filters.terms import Term, has_term, read_terms
from index.render.values import json_of
from index.ui.fields import Fields, ShownField
from index.ui.questions import SECONDS, Answer, Found
from index.ui.store import Store
from index.values.buffers import text_array, whole

_MOST_IN_A_ROW = 4
_MOST_NAMED = 8
_CHARACTERS_BEFORE, _CHARACTERS = 60, 300

_MAY_BE_NETWORK = re.compile(r"[0-9a-f]*[.:][0-9a-f.:]*/[0-9]+")

_Steps = tuple[str, ...]


def fields_with(store: Store, asked: Found) -> Answer:
    """Count the matches by term and field, for the terms that mean to `hunt` what they do here."""
    opened = store.open(asked)
    terms = [each.text for each in read_terms(" ".join(asked.terms)) if not each.prefix]
    terms = [text for text in terms if not _MAY_BE_NETWORK.fullmatch(text)]
    hits = opened.table.hunt(terms, asked.where, timeout=SECONDS)
    found = hits.select(["indicator", "path", "count"]).to_pylist()
    found = sorted(
        (each for each in found if each["indicator"] in terms), key=lambda e: -e["count"]
    )
    return {
        "fields": [
            {
                "name": (field := opened.fields.named(each["path"])).name,
                "term": each["indicator"] if len(terms) > 1 else None,
                "count": each["count"],
                "include": _search_in(field, each["indicator"]),
            }
            for each in found[:_MOST_NAMED]
        ],
        "others": max(0, len(found) - _MOST_NAMED),
    }


def holders_of(written: list[str], rows: pa.Table, fields: Fields) -> list[list[Answer]]:
    """Return for each row the first few of its values that have a term, with their fields."""
    terms = read_terms(" ".join(written))
    leaves = [
        (row, name, steps, text)
        for name, column in zip(rows.column_names, rows.columns, strict=True)
        if not pa.types.is_temporal(column.type)
        for row, value in enumerate(json_of(whole(column)).to_pylist())
        for steps, text in _leaves(_parsed(value), name, fields)
    ]
    texts = text_array(text for *_, text in leaves)
    found: list[list[Answer]] = [[] for _ in range(len(rows))]
    for at in np.flatnonzero(np.logical_or.reduce([has_term(texts, term) for term in terms])):
        row, name, steps, text = leaves[at]
        if len(found[row]) < _MOST_IN_A_ROW and (field := fields.at((name, *steps))):
            found[row].append({"name": field.name, "text": _excerpt(text, terms)})
    return found


def _search_in(field: ShownField, text: str) -> str:
    return f"search({field.spelled}, {literal(str(Term(text, prefix=False)))})"


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except RecursionError:
        return text


def _leaves(value: Any, column: str, fields: Fields) -> Iterator[tuple[_Steps, str]]:
    pending: list[tuple[_Steps, Any]] = [((), value)]
    while pending:
        steps, value = pending.pop()
        if isinstance(value, str):
            yield steps, value
        elif isinstance(value, dict):
            pending += [((*steps, key), each) for key, each in reversed(value.items())]
        elif value and isinstance(value, list):
            if (field := fields.at((column, *steps))) and pa.types.is_map(field.type):
                value = [{str(pair["key"]): pair["value"]} for pair in value]
            pending += [(steps, each) for each in reversed(value)]


def _excerpt(text: str, terms: tuple[Term, ...]) -> str:
    places = (text.lower().find(term.text) for term in terms)
    start = max(0, min((at for at in places if at >= 0), default=0) - _CHARACTERS_BEFORE)
    return "\N{HORIZONTAL ELLIPSIS}" * bool(start) + text[start : start + _CHARACTERS]
