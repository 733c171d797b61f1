"""The terms of a search: how they are written, and which texts have one."""

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa
from msgspec import Struct

from index.errors import QueryError
from index.filters.constants import utf8
from index.filters.letters import ESCAPE, fold_text, folded_parts
from index.filters.substrings import occurrences
from index.values.buffers import Mask
from index.values.display import show_text

MAX_TERMS = 1000

_FEW_TEXTS = 16  # For so few, a regular expression is done before NumPy has begun.
_WRITTEN = re.compile(r'"(?P<quoted>(?:[^"]|"")*)"(?P<star>\*?)(?!\S)|\S+')


class Term(Struct, frozen=True, order=True):
    """Folded text that must occur without cutting a word. A prefix may cut one at its end."""

    text: str
    prefix: bool

    @property
    def unfolded(self) -> str:
        """A text that folds to `text`. That itself may not, as when `[info]` follows a colour."""
        return self.text.replace(ESCAPE, f"{ESCAPE}[m")

    def __str__(self) -> str:
        written = self.unfolded
        if re.search(r'^"|\s', written):
            written = '"' + written.replace('"', '""') + '"'
        return written + "*" * (self.prefix or self.text.endswith("*"))


def read_terms(query: str) -> tuple[Term, ...]:
    """Return the distinct terms of a search, sorted.

    Raises:
        QueryError: The search has no term, too many, an empty one, or a quote that is not closed.
    """
    terms = set(map(_read_term, _WRITTEN.finditer(query)))
    if not terms:
        raise QueryError(f"{show_text(query)} has nothing to search for")
    if len(terms) > MAX_TERMS:
        raise QueryError(f"a search has at most {MAX_TERMS:,} terms")
    return tuple(sorted(terms))


def _read_term(written: re.Match[str]) -> Term:
    text = written[0]
    if written["quoted"] is not None:
        text = written["quoted"].replace('""', '"') + written["star"]
    elif text.rfind('"') == 0:
        raise QueryError(f"the double quote of {show_text(text)} is not closed")
    stem = text.removesuffix("*")
    if not stem:
        raise QueryError(f"{show_text(written[0])} has nothing to search for")
    return Term(term_of(stem).text, prefix=stem != text and not stem.endswith("*"))


def term_of(text: str) -> Term:
    """Return the term for this very text, in which quotes, spaces and `*` mean themselves."""
    if not utf8(text):
        raise QueryError("an empty text has nothing to search for")
    return Term(fold_text(text), prefix=False)


def has_term(texts: pa.Array, term: Term) -> Mask:
    """Return which texts have the term. A null has none."""
    if len(texts) <= _FEW_TEXTS:
        listed = [text or "" for text in texts.to_pylist()]
        if (joined := "".join(listed)).isascii() and ESCAPE not in joined:
            search = _pattern_in_ascii(term).search
            return np.array([search(text.lower()) is not None for text in listed], np.bool_)
    found, needle = np.zeros(len(texts), np.bool_), term.text.encode()
    for first, part in folded_parts(texts):
        starts, rows = occurrences(part.data, part.offsets, needle)
        cuts = part.joined[starts]
        if not term.prefix:
            cuts |= part.joined[starts + len(needle)]
        found[first + rows[~cuts]] = True
    return found


@lru_cache(maxsize=64)
def _pattern_in_ascii(term: Term) -> re.Pattern[str]:
    # The text comes first, so that the search can skip to it.
    after_start = f"(?<![a-z0-9].{{{len(term.text)}}})" * term.text[0].isalnum()
    at_end = "(?![a-z0-9])" * (term.text[-1].isalnum() and not term.prefix)
    return re.compile(re.escape(term.text) + after_start + at_end, re.DOTALL)
