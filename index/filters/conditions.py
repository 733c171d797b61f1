"""The conditions that a filter is made of. Each holds for a row if any one value passes it.

A condition is put to the values of one type at a time, whether those come from rows or from an
index. So it means the same wherever a value lies.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from index.filters.arrays import list_lengths
from index.filters.coercion import FAMILIES, locate
from index.filters.networks import match_network
from index.filters.paths import Path
from index.filters.patterns import literal_prefix, match_pattern, match_regexp
from index.filters.terms import Term, has_term
from index.filters.word_keys import WordNeeds, like_needs, needs_of
from index.values import ValueSet, is_number, is_text
from index.values.buffers import Mask, text_array, true
from index.values.display import show_text
from index.values.domain import domain_of, find_domain
from index.values.readings import EXACT_IN_FLOAT
from index.values.spelling import printed
from index.values.types import is_list

_IN_A_NUMBER = re.compile(r"-?[0-9]*\.?[0-9]*(?:e[-+]?[0-9]*)?|nan|-?inf")


class Condition(Struct, frozen=True, cache_hash=True):
    path: Path

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.path,)

    def reads(self, type: pa.DataType) -> bool:
        """Say whether a value of this type could pass."""
        raise NotImplementedError

    def test(self, values: pa.Array) -> Mask:
        """Say which values pass. They are of a type that it reads, and none is null."""
        raise NotImplementedError

    def passing(self, type: pa.DataType) -> ValueSet | None:
        """Return the values of a type that pass, if they are a few intervals."""
        return None

    @property
    def in_lower_case(self) -> Sequence[str] | None:
        """What the texts that pass are in lower case, if that alone decides."""
        return None

    @property
    def word_needs(self) -> WordNeeds | None:
        """The words that a text must have in order to pass, if that is known."""
        return None

    @property
    def is_on_times(self) -> bool:
        """Whether a text that spells a time passes exactly if that time does."""
        return False

    @property
    def reads_whole(self) -> bool:
        """Whether the JSON text of an object or a list is one of the values."""
        return False

    @property
    def reads_objects(self) -> bool:
        """Whether each object that the path reaches, at any depth, is a value too, as JSON text."""
        return False

    @property
    def in_objects(self) -> "tuple[Condition, bool] | None":
        """What a key or a text in an object must pass for it to, and whether that is enough."""
        return None

    @property
    def reads_quoted(self) -> bool:
        """Whether the elements of a list that a string holds as JSON are among the values."""
        return False


class IsNull(Condition, frozen=True):
    """The path reaches nothing or, if negated, something. An empty list or object counts."""

    negated: bool = False

    def __str__(self) -> str:
        return f"{self.path} IS {'NOT ' * self.negated}NULL"

    def reads(self, type: pa.DataType) -> bool:
        return not pa.types.is_null(type)


class IsEmpty(Condition, frozen=True):
    """The path reaches a list with no element."""

    def __str__(self) -> str:
        return f"{self.path} is an empty list"

    def reads(self, type: pa.DataType) -> bool:
        return False

    def test(self, values: pa.Array) -> Mask:
        """The values are lists, or else JSON text."""
        if is_list(values.type):
            return np.asarray(list_lengths(values) == 0)
        return true(pc.match_substring_regex(values, r"^\[\s*\]$"))

    @property
    def reads_whole(self) -> bool:
        return True


class _InSet(Condition, frozen=True):
    values: ValueSet

    def __str__(self) -> str:
        return self.values.describe(str(self.path))

    def reads(self, type: pa.DataType) -> bool:
        domain = find_domain(type)
        return domain is not None and FAMILIES[domain.kind] == FAMILIES[self.values.domain.kind]

    def test(self, values: pa.Array) -> Mask:
        return self.values.contains(values)

    def passing(self, type: pa.DataType) -> ValueSet | None:
        return self.values if self.reads(type) else None


class Among(_InSet, frozen=True):
    """The value of a plain path is in a set."""


class AnyAmong(_InSet, frozen=True):
    """One of a path's several values, which all have one type, is in a set."""


class PastFloats(Condition, frozen=True):
    """An integer is so large that a float could not tell it from its neighbours."""

    def reads(self, type: pa.DataType) -> bool:
        return is_number(type) and not pa.types.is_floating(type)

    def test(self, values: pa.Array) -> Mask:
        return _past_floats(values.type).contains(values)

    def passing(self, type: pa.DataType) -> ValueSet | None:
        return _past_floats(type) if self.reads(type) else None


def _past_floats(type: pa.DataType) -> ValueSet:
    domain = domain_of(type)
    below, above = locate(domain, -EXACT_IN_FLOAT)[1], locate(domain, EXACT_IN_FLOAT)[0]
    return ValueSet.of(domain, [(None, below), (above, None)])


class _OnText(Condition, frozen=True):
    """A condition on text. It takes a number as it is printed."""

    def reads(self, type: pa.DataType) -> bool:
        return is_text(type) or is_number(type)

    def test(self, values: pa.Array) -> Mask:
        return self._test(values if is_text(values.type) else printed(values))

    def _test(self, texts: pa.Array) -> Mask:
        raise NotImplementedError


class _Pattern(_OnText, frozen=True):
    """It takes an object as its JSON text, and so too a list that is a whole column's value."""

    @property
    def reads_objects(self) -> bool:
        return True

    @property
    def reads_whole(self) -> bool:
        return not self.path.steps and (self.path.view != "" or self.path.type == pa.json_())


class Like(_Pattern, frozen=True):
    """The text matches a pattern, in which a backslash makes the next character plain."""

    pattern: str
    ignore_case: bool

    def __str__(self) -> str:
        return f"{self.path} {'ILIKE' if self.ignore_case else 'LIKE'} {show_text(self.pattern)}"

    def _test(self, texts: pa.Array) -> Mask:
        return match_pattern(texts, self.pattern, self.ignore_case)

    def passing(self, type: pa.DataType) -> ValueSet | None:
        if self.ignore_case or not is_text(type):
            return None
        values, is_exact = literal_prefix(self.pattern)
        return values if is_exact else None

    @property
    def word_needs(self) -> WordNeeds:
        return _like_needs(self.pattern, self.ignore_case)


class Regexp(_Pattern, frozen=True):
    """Some part of the text matches an RE2 pattern."""

    pattern: str

    def __str__(self) -> str:
        return f"regexp_matches({self.path}, {show_text(self.pattern)})"

    def _test(self, texts: pa.Array) -> Mask:
        return match_regexp(texts, self.pattern)


class InNetwork(_OnText, frozen=True):
    """The text is an IP address in the network."""

    network: str

    def __str__(self) -> str:
        return f"{self.path} <<= '{self.network}'"

    def reads(self, type: pa.DataType) -> bool:
        return is_text(type)

    def _test(self, texts: pa.Array) -> Mask:
        return match_network(texts, self.network)


WHOLE_ROW = Path("\ud800", (), "other", pa.null())
"""Stands for every column in a `Search`. No column can have its name, which is not valid text."""


class Search(_OnText, frozen=True):
    """A value at the path or below it has the term. So may a key, unless the path is the row."""

    term: Term

    def __str__(self) -> str:
        place = "" if self.path == WHOLE_ROW else f"{self.path}, "
        return f"search({place}{show_text(str(self.term))})"

    def reads(self, type: pa.DataType) -> bool:
        return is_text(type) or (is_number(type) and self.may_be_in_number)

    @property
    def may_be_in_number(self) -> bool:
        return _IN_A_NUMBER.fullmatch(self.term.text) is not None

    @property
    def shows_in_json(self) -> bool:
        """Whether JSON text with no escape in it passes too, if any value inside it does."""
        return False

    def _test(self, texts: pa.Array) -> Mask:
        return has_term(texts, self.term)

    def passing(self, type: pa.DataType) -> ValueSet | None:
        text = self.term.text
        if not pa.types.is_integer(type) or self.term.prefix or text == "-":
            return None
        digits = re.fullmatch(r"-?[0-9]{1,20}", text)
        numbers = [int(text), -int(text)] if digits else []
        found = [numbers[at] for at in np.flatnonzero(self._test(text_array(map(str, numbers))))]
        return ValueSet.of(domain_of(type), [(each, each + 1) for each in found])

    @property
    def word_needs(self) -> WordNeeds:
        return _needs_of(self.term)


_like_needs, _needs_of = lru_cache(maxsize=64)(like_needs), lru_cache(maxsize=64)(needs_of)
