"""LIKE patterns and regular expressions: what an index can answer, and the check on rows."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.errors import QueryError
from index.filters.arrays import boolean_array, text_bytes, texts_of
from index.filters.constants import utf8
from index.filters.substrings import has_substring
from index.values import ValueSet
from index.values.buffers import Mask, text_array, true, valid
from index.values.display import printable, show_text
from index.values.domain import Domain

MAX_PATTERN = 10_000
WILDCARDS = {"%": ".*", "_": "."}

_PIECE = re.compile(r"\\?.", re.DOTALL)


def normalize(pattern: str, escape: str) -> str:
    """The same pattern with the backslash as its escape, and no `%` next to another."""
    if len(escape) > 1:
        raise QueryError("ESCAPE takes one character")
    if len(pattern) > MAX_PATTERN:
        raise QueryError(f"a LIKE pattern has at most {MAX_PATTERN:,} characters")
    utf8(pattern)
    pieces: list[str] = []
    characters = iter(pattern)
    for character in characters:
        if character == escape:
            plain = next(characters, None)
            if plain is None:
                raise QueryError("a LIKE pattern cannot end with its escape character")
            pieces.append("\\" + plain if plain in "%_\\" else plain)
        elif character != "%" or pieces[-1:] != ["%"]:
            pieces.append("\\\\" if character == "\\" else character)
    return "".join(pieces)


def pieces_of(pattern: str) -> list[str]:
    """The characters of a normalized pattern, each with its backslash if it has one."""
    return _PIECE.findall(pattern)


def literal_prefix(pattern: str) -> tuple[ValueSet, bool]:
    """The texts that start as a normalized pattern does, and whether just those match it."""
    pieces = pieces_of(pattern)
    length = next((i for i, piece in enumerate(pieces) if piece in WILDCARDS), len(pieces))
    prefix, rest = _plain(pieces[:length]).encode(), pieces[length:]
    stop: bytes | None = prefix + b"\0"
    if rest:
        stop = prefix[:-1] + bytes([prefix[-1] + 1]) if prefix else None  # UTF-8 has no byte 255.
    return ValueSet.of(Domain("text"), [(prefix, stop)]), rest in ([], ["%"])


def match_pattern(texts: pa.Array, pattern: str, ignore_case: bool) -> Mask:
    """Which texts match a normalized pattern. A null does not."""
    matcher = _matcher(pattern, ignore_case)
    if not ignore_case:
        return matcher(texts)
    data, offsets = text_bytes(texts)
    if data.max(initial=0) > 127:
        return matcher(pc.utf8_lower(texts))
    lowered = np.frombuffer(data.tobytes().lower(), np.uint8)  # Much quicker, for ASCII.
    return matcher(texts_of(lowered, offsets)) & valid(texts)


def lower_case(text: str) -> str:
    """Lower case as ILIKE has it. DuckDB lowers letter by letter, unlike `str.lower`."""
    lowered: str = pc.utf8_lower(text_array([text]))[0].as_py()
    return lowered


@lru_cache(maxsize=32)
def _matcher(pattern: str, ignore_case: bool) -> Callable[[pa.Array], Mask]:
    pieces = pieces_of(lower_case(pattern) if ignore_case else pattern)
    wild = [i for i, piece in enumerate(pieces) if piece in WILDCARDS]
    if wild == [0] and pieces[0] == "%":
        options = pc.MatchSubstringOptions(_plain(pieces[1:]))
        return lambda texts: true(pc.call_function("ends_with", [texts], options))
    if wild == [0, len(pieces) - 1] and pieces[0] == pieces[-1] == "%":
        return partial(has_substring, substring=_plain(pieces[1:-1]))
    runs = [list(run) for is_wild, run in groupby(pieces, WILDCARDS.__contains__) if not is_wild]
    body = "".join(WILDCARDS.get(piece) or _escaped(piece[-1]) for piece in pieces)
    return partial(_match_narrowed, _plain(max(runs, key=len, default=[])), rf"(?s)\A{body}\z")


def _match_narrowed(substring: str, regexp: str, texts: pa.Array) -> Mask:
    """Runs the slow regular expression only on texts that contain a literal that it requires."""
    found = has_substring(texts, substring)
    if found.any():
        found[found] = match_regexp(texts.filter(boolean_array(found)), regexp)
    return found


def _plain(pieces: list[str]) -> str:
    return "".join(piece[-1] for piece in pieces)


def _escaped(text: str) -> str:
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)


def read_regexp(pattern: str, options: str) -> str:
    """A valid RE2 pattern, with the options of DuckDB's `regexp_matches` written into it."""
    if len(pattern) > MAX_PATTERN:
        raise QueryError(f"a regular expression has at most {MAX_PATTERN:,} characters")
    utf8(pattern)
    flags = _regexp_flags(options)
    body = _escaped(pattern) if "l" in options else pattern
    try:
        match_regexp(text_array([""]), body)
    except pa.ArrowInvalid as error:
        reason = printable(str(error).removeprefix("Invalid regular expression: ")[:100])
        raise QueryError(
            f"{show_text(pattern)} is not a regular expression that RE2 takes: {reason}"
        ) from None
    return f"(?{flags}){body}" if flags else body


def _regexp_flags(options: str) -> str:
    """Of two options that contradict each other, the later one counts."""
    ignore_case = dot_takes_newline = False
    for option in options:
        if option in "ci":
            ignore_case = option == "i"
        elif option in "mnps":
            dot_takes_newline = option == "s"
        elif option != "l":
            raise QueryError(
                f"{show_text(option)} is not an option of regexp_matches; use c, i, l, n or s"
            )
    return "i" * ignore_case + "s" * dot_takes_newline


def match_regexp(texts: pa.Array, pattern: str) -> Mask:
    """Which texts contain a match of an RE2 pattern. A null does not."""
    options = pc.MatchSubstringOptions(pattern)
    return true(pc.call_function("match_substring_regex", [texts], options))
