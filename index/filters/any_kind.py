"""Comparing values of any kind with constants, each value by itself.

Text and a number compare as numbers if the text spells one as JSON would. Text or a number and a
time compare as times if the value reads as one. Two texts compare as text, unless both spell times.
Any other pair is unequal, and has no order.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from index.deadline import checked
from index.errors import QueryError
from index.filters import constants
from index.filters.coercion import FAMILIES, locate
from index.filters.conditions import Condition
from index.filters.constants import Constant, Number
from index.filters.moments import Moment
from index.filters.pairs import COMPARABLE, COMPARE
from index.filters.quoting import show_constant
from index.values import ValueSet, is_keyed, is_text
from index.values.buffers import Mask, raw_values, valid
from index.values.domain import Domain, domain_of
from index.values.readings import (
    EPOCH_SECONDS,
    EPOCH_UNITS,
    JSON_NUMBER,
    as_integers,
    as_numbers,
    as_times,
)
from index.values.sets import Edge, Interval
from index.values.times import read_time
from index.values.types import LIST

Test = tuple[str, tuple[Constant, ...]]
"""An operator, and constants of which a value must stand in that relation to any one."""

BOOLEANS = ("false", "true")  # A boolean constant is held as its word, which text can equal too.
_MOST_SHOWN = 5
_SPELLS_NUMBER = re.compile(JSON_NUMBER).fullmatch


class Compares(Condition, frozen=True):
    """One and the same value passes all the tests."""

    tests: tuple[Test, ...]
    quoted: bool = False

    def __str__(self) -> str:
        return " AND ".join(f"{self.path} {_shown(*test)}" for test in self.tests)

    def reads(self, type: pa.DataType) -> bool:
        if type == LIST:  # A list in which no value is ordered so, even an empty one, is known.
            return self.tests[0][0] == COMPARABLE
        return is_keyed(type) and ((values := self.passing(type)) is None or not values.is_empty)

    def test(self, values: pa.Array) -> Mask:
        if values.type == LIST:
            return np.ones(len(values), np.bool_)
        if (passing := self.passing(values.type)) is not None:
            return passing.contains(values)
        return reduce(np.logical_and, (_test_texts(each, values) for each in _sorted(self)))

    def passing(self, type: pa.DataType) -> ValueSet | None:
        return _passing(self, domain_of(type)) if is_keyed(type) else None

    @property
    def is_on_times(self) -> bool:
        return not any(each.texts or each.numbers or each.fine for each in _sorted(self))

    @property
    def reads_whole(self) -> bool:
        is_json_column = self.path.view and not (self.path.steps or self.quoted)
        texts = (text for each in _sorted(self) if is_json_column for text in each.texts)
        return any(text[:1] in ("{", "[") for text in texts)

    @property
    def reads_quoted(self) -> bool:
        return self.quoted


class _Sorted(NamedTuple):
    """A test whose constants are sorted by kind."""

    operator: str
    every: Sequence[Constant]
    texts: list[str]  # Those that spell no time.
    time_texts: list[str]
    times: list[Moment]  # With those that texts spell.
    numbers: list[Number]
    fine: list[int]  # The nanoseconds of those times that lie between two microseconds.


def spelled_times(texts: Iterable[Constant]) -> dict[str, Moment]:
    """Return those of some constants that are text and spell a time, with that time."""
    read = ((text, read_time(text)) for text in checked(texts) if isinstance(text, str))
    return {text: Moment("timestamp", time[0] - time[1]) for text, time in read if time}


def is_instant(value: Constant) -> bool:
    return isinstance(value, Moment) and FAMILIES[value.kind] == "instant"


def satisfying(domain: Domain, operator: str, places: Iterable[tuple[Edge, Edge]]) -> ValueSet:
    """The values `x` for which `x operator c` holds, where some c equals each of the places."""
    intervals: Iterable[Interval] = places
    if operator == COMPARABLE:
        intervals = ((None, None) for _ in places)
    elif operator in ("<", "<="):
        intervals = ((None, start if operator == "<" else stop) for start, stop in places)
    elif operator in (">", ">="):
        intervals = ((stop if operator == ">" else start, None) for start, stop in places)
    return ValueSet.of(domain, intervals)


@lru_cache(maxsize=64)
def _sorted(condition: Compares) -> list[_Sorted]:
    found = []
    for operator, every in condition.tests:
        timed = spelled_times(every)
        texts = [each for each in every if isinstance(each, str) and each not in timed]
        times = [each for each in every if isinstance(each, Moment) and is_instant(each)]
        numbers = [each for each in every if isinstance(each, Number)]
        times += timed.values()
        fine = [time.nanoseconds for time in times if time.nanoseconds % 1000]
        found.append(_Sorted(operator, every, texts, [*timed], times, numbers, fine))
    return found


@lru_cache(maxsize=256)
def _passing(condition: Compares, domain: Domain) -> ValueSet | None:
    tests = _sorted(condition)
    if domain.kind == "text" and any(each.times or each.numbers for each in tests):
        return None
    first, *others = (_values_passing(each, domain) for each in tests)
    return first.intersection(*others) if others else first


def _values_passing(test: _Sorted, domain: Domain) -> ValueSet:
    if domain.kind == "boolean":
        words = [BOOLEANS.index(text) for text in test.texts if text in BOOLEANS]
        return _set_of(domain, test.operator, words)
    if (family := FAMILIES[domain.kind]) != "number":
        # As text, a time would be rounded to the type in which the values happen to be stored.
        return _set_of(domain, test.operator, test.times if family == "instant" else test.every)
    spelled = [constants.read_number(text) for text in test.texts if _SPELLS_NUMBER(text)]
    found = _set_of(domain, test.operator, [*test.numbers, *spelled])
    for unit in EPOCH_UNITS if test.times else ():
        low, high = (locate(domain, unit * s)[0] for s in (EPOCH_SECONDS.start, EPOCH_SECONDS.stop))
        counts = [Decimal(f"{time.nanoseconds * unit}e-9") for time in test.times]
        within = ValueSet.of(domain, [(low, high)])
        found = found.union(_set_of(domain, test.operator, counts).intersection(within))
    return found


def _set_of(domain: Domain, operator: str, given: Iterable[Constant]) -> ValueSet:
    places = []
    for constant in checked(given):
        with suppress(QueryError):  # It cannot be compared with values of this kind.
            places.append(locate(domain, constant))
    return satisfying(domain, operator, places)


def _test_texts(test: _Sorted, texts: pa.Array) -> Mask:
    def passing(values: pa.Array, given: Sequence[Constant]) -> Mask:
        return _cached_set(domain_of(values.type), test.operator, tuple(given)).contains(values)

    assert is_text(texts.type)
    mask = passing(texts, test.texts)
    if test.times:
        times = as_times(texts)
        as_time = passing(times, test.times)
        if test.fine and test.operator != COMPARABLE:
            as_time = _to_the_nanosecond(test, texts, times, as_time)
        mask |= np.where(valid(times), as_time, passing(texts, test.time_texts))
    if test.numbers:
        integers = as_integers(texts)
        as_floats = passing(as_numbers(texts), test.numbers)
        mask |= np.where(valid(integers), passing(integers, test.numbers), as_floats)
    return mask


def _to_the_nanosecond(test: _Sorted, texts: pa.Array, times: pa.Array, rough: Mask) -> Mask:
    """Times are read to the microsecond. Read again those that share theirs with a finer one."""
    near: dict[int, list[int]] = {}
    for nanoseconds in test.fine:
        near.setdefault(nanoseconds // 1000, []).append(nanoseconds)
    exact, holds = rough.copy(), COMPARE[test.operator]
    for at in np.flatnonzero(np.isin(raw_values(times, "i8"), list(near)) & valid(times)):
        if time := read_time(texts[at].as_py()):
            own = time[0] - time[1]
            exact[at] = any(holds(own, each) for each in near.get(own // 1000, ()))
    return exact


_cached_set = lru_cache(maxsize=32)(_set_of)


def _shown(operator: str, given: tuple[Constant, ...]) -> str:
    shown = [show_constant(each) for each in given[:_MOST_SHOWN]]
    if operator == COMPARABLE:
        return f"can be compared with {shown[0]}"
    if len(given) == 1:
        return f"{operator} {shown[0]}"
    more = [f"... {len(given) - len(shown):,} more"] if len(given) > len(shown) else []
    return f"IN ({', '.join(shown + more)})"
