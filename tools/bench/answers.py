"""Comparing the systems' answers, whatever types each gives them in."""

import hashlib
import math
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tools.bench.work import Query


def comparable(query: Query, answer: Any) -> Any:
    """Return an answer as plain values, without what systems may rightly differ in."""
    if not isinstance(answer, pa.Table):
        return answer
    if query.kind == "export":  # It is large and in no fixed order, so a digest stands for it.
        counts = pc.value_counts(answer.column(0))
        counts = counts.take(pc.sort_indices(counts.field("values")))
        values, numbers = counts.flatten()
        plain = values.to_numpy(zero_copy_only=False)
        data = "\0".join(plain).encode() if plain.dtype == object else plain.tobytes()
        return hashlib.sha256(data + numbers.to_numpy().tobytes()).digest()
    answer = answer.select(query.compared or answer.column_names)
    columns = [column.to_pylist() for column in answer.columns]
    rows = [list(map(_plain, row)) for row in zip(*columns, strict=True)]
    if query.kind not in ("top", "commonest") or not rows:
        return rows
    # Ties may come in any order, and of those at the page's end any may be chosen.
    order = list(map(_plain, answer[query.column if query.kind == "top" else 1].to_pylist()))
    above = (row for row, value in zip(rows, order, strict=True) if value != order[-1])
    return [order, sorted(above, key=repr)]


def agree(one: Any, other: Any) -> bool:
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(agree, one, other))
    if isinstance(one, float) and isinstance(other, float):  # Sums depend on their order.
        return math.isclose(one, other, rel_tol=1e-9)
    return one == other


def check(work: str, answers: dict[str, list[Any]]) -> None:
    """Raise unless every system has given the first one's answers."""
    (first, expected), *others = answers.items()
    for name, own in others:
        if not agree(own, expected):
            raise AssertionError(f"{name} and {first} disagree on {work!r}")


def _plain(value: Any) -> Any:
    return value.replace(tzinfo=None) if isinstance(value, datetime) else value
