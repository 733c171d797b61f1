"""The conditions on text that Sigma has and SQL filters lack."""

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.filters import Condition, Search
from index.filters.patterns import (
    WILDCARDS,
    lower_case,
    match_pattern,
    match_regexp,
    pieces_of,
)
from index.filters.word_keys import WordNeeds, like_needs
from index.values import ValueSet, is_number, is_text
from index.values.buffers import Mask, text_array, true
from index.values.spelling import printed

_FEW_PATTERNS = 3  # More than these are quicker as one regular expression.
_PATTERNS_IN_REGEXP = 200  # RE2 bounds the size of one.
_IN_A_NUMBER = re.compile(r"[-+.0-9e%_]*|%?-?(?:nan|inf)%?", re.IGNORECASE)
_AS_IN_JSON = re.compile(
    r'\\[%_]|(?![%_"\\{}\[\]:,])[ -~]'
)  # Neither escaped in it, nor its syntax.
_NO_NEEDS = WordNeeds((), exact=False)


class Matches(Condition, frozen=True):
    """The value, as text, matches any of some patterns. An object's text is its JSON."""

    likes: tuple[str, ...] = ()  # As `patterns.normalize` gives them.
    ignore_case: bool = True  # For the `likes`.
    regexp: str | None = None

    def __str__(self) -> str:
        return f"{self.path} matches {self.regexp or self.likes!r}"

    def reads(self, type: pa.DataType) -> bool:
        return is_text(type) or is_number(type) or pa.types.is_boolean(type)

    def test(self, values: pa.Array) -> Mask:
        texts = values if is_text(values.type) else printed(values)
        if self.regexp is not None:
            return match_regexp(texts, self.regexp)
        plain, likes, regexps = _sorted(self.likes, self.ignore_case)
        texts = pc.utf8_lower(texts) if self.ignore_case else texts
        found = [match_pattern(texts, like, False) for like in likes]
        found += [match_regexp(texts, regexp) for regexp in regexps]
        if plain:
            found.append(true(pc.is_in(texts, text_array(plain, texts.type))))
        return np.asarray(np.logical_or.reduce(found))

    @property
    def in_lower_case(self) -> list[str] | None:
        plain, *others = _sorted(self.likes, self.ignore_case)
        return plain if plain and self.ignore_case and not any(others) else None

    @property
    def word_needs(self) -> WordNeeds:
        return _needs_of(self.likes[0], self.ignore_case) if len(self.likes) == 1 else _NO_NEEDS

    @property
    def reads_objects(self) -> bool:
        return True

    @property
    def in_objects(self) -> tuple[Condition, bool] | None:
        parts = tuple(map(_within_one_text, self.likes))
        if not parts or "%%" in parts:
            return None
        return Matches(self.path, parts, self.ignore_case), parts == self.likes


class Keywords(Search, frozen=True):
    """Some text or number anywhere in the row passes a test. The `term` is not used."""

    matches: Matches

    def __str__(self) -> str:
        return f"any value matches {self.matches.regexp or self.matches.likes!r}"

    @property
    def may_be_in_number(self) -> bool:
        own = self.matches
        return own.regexp is not None or any(map(_IN_A_NUMBER.fullmatch, own.likes))

    def test(self, values: pa.Array) -> Mask:
        return self.matches.test(values)

    def passing(self, type: pa.DataType) -> ValueSet | None:
        return None

    @property
    def word_needs(self) -> WordNeeds:
        # A search of the index goes by whole words and prefixes, and not by letters inside one.
        return WordNeeds(self.matches.word_needs.needs, exact=False)

    @property
    def shows_in_json(self) -> bool:
        return not self.may_be_in_number


_needs_of = lru_cache(maxsize=1024)(like_needs)


def _within_one_text(like: str) -> str:
    """Return a pattern for a stretch that, in JSON that matches, lies in one key or string."""
    plain = "".join(each if _AS_IN_JSON.fullmatch(each) else "\0" for each in pieces_of(like))
    stretches = (each for each in plain.split("\0") if not _is_in_a_scalar(each.lower()))
    return f"%{max(stretches, key=len, default='')}%"


def _is_in_a_scalar(text: str) -> bool:
    return not text.strip("-+.0123456789e") or text in "true,false,null"


@lru_cache(maxsize=1024)
def _sorted(likes: tuple[str, ...], ignore_case: bool) -> tuple[list[str], list[str], list[str]]:
    """Return patterns as the texts to look up, a few to try in turn, and regular expressions."""
    plain, wild = [], []
    for like in map(lower_case, likes) if ignore_case else likes:
        if WILDCARDS.keys().isdisjoint(pieces := pieces_of(like)):
            plain.append("".join(piece[-1] for piece in pieces))
        else:
            wild.append(like)
    if len(wild) <= _FEW_PATTERNS:
        return plain, wild, []
    groups = (
        wild[at : at + _PATTERNS_IN_REGEXP] for at in range(0, len(wild), _PATTERNS_IN_REGEXP)
    )
    return plain, [], ["(?s)" + "|".join(map(_as_regexp, own)) for own in groups]


def _as_regexp(like: str) -> str:
    pieces = (WILDCARDS.get(piece) or rf"\x{{{ord(piece[-1]):x}}}" for piece in pieces_of(like))
    anchored = r"\A" + "".join(pieces) + r"\z"
    return anchored.removeprefix(r"\A.*").removesuffix(r".*\z")
