"""Changes some tokens of a filter's text, and leaves the rest as it was typed."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from index.filters.operands import CLOCK_FUNCTIONS, CLOCK_WORDS
from index.filters.quoting import quote_name
from index.filters.tokens import RESERVED, TRUTHS, tokenize

ZONELESS_TIME = re.compile(r"(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?)(\.\d+)?")

_GAP = re.compile(r"(?:\s|--[^\n\r]*|/\*.*?\*/)*", re.DOTALL)
_NAME = re.compile(r'[^\W\d]\w*|".*"', re.DOTALL)
_ORDERINGS = ("=", "==", "!=", "<>", "<", "<=", ">", ">=")

_Edit = tuple[int, int, str]  # The start and end of some text, and what replaces it.


class _Piece(NamedTuple):
    """A token, or a whole dotted name."""

    text: str
    start: int
    end: int
    first: str = ""  # The first part of a name, as it is written. Empty for all but names.


def with_fixed_clock(where: str, now: datetime, columns: Collection[str]) -> str:
    """Return a filter that selects at any later time what this one does at `now`."""
    moment, taken = now.astimezone(UTC), {name.upper() for name in columns}
    values = {"TIMESTAMPTZ": f"{moment:%F %T.%f}Z", "DATE": f"{moment:%F}"}
    pieces, edits = _pieces(where), []
    for at, piece in enumerate(pieces):
        word, following = piece.text.upper(), [each.text for each in pieces[at + 1 : at + 3]]
        if word in CLOCK_FUNCTIONS and following == ["(", ")"]:
            type, end = CLOCK_FUNCTIONS[word], pieces[at + 2].end
        elif word in CLOCK_WORDS and word not in taken:
            type, end = CLOCK_WORDS[word], piece.end
        else:
            continue
        edits.append((piece.start, end, f"{type} '{values[type]}'"))
    return _edited(where, edits)


def in_zone(
    where: str, zone: tzinfo, holds_times: Callable[[str], bool]
) -> tuple[str, list[datetime]]:
    """Read in `zone` each time that has none, and is compared with a name that `holds_times`.

    Returns:
        The filter with those times in UTC, and the times as they were read. In an hour that clocks
        repeat, that is the first of the two.
    """
    pieces, edits, times = _pieces(where), [], []
    for at, piece in enumerate(pieces):
        found = piece.text[0] == "'" and ZONELESS_TIME.fullmatch(piece.text[1:-1])
        is_date = at > 0 and pieces[at - 1].text.upper() == "DATE" and not pieces[at - 1].first
        if not found or is_date or not holds_times(_subject(pieces, at)):
            continue
        try:
            local = datetime.fromisoformat(found[1]).replace(tzinfo=zone)
            utc = local.astimezone(UTC).replace(tzinfo=None)
        except (ValueError, OverflowError):
            continue  # Running the filter says what is wrong with it.
        times.append(local)
        edits.append((piece.start, piece.end, f"'{utc}{found[2] or ''}Z'"))
    return _edited(where, edits), times


def columns_in(where: str) -> list[str]:
    """Return the first part of each name in a filter, without its quotes."""
    return [_unquoted(piece.first) for piece in _pieces(where) if piece.first]


def with_renamed(where: str, renamed: Mapping[str, str]) -> str:
    """Return the filter with other names for some of its columns."""
    edits = [
        (piece.start, piece.start + len(piece.first), quote_name(renamed[_unquoted(piece.first)]))
        for piece in _pieces(where)
        if piece.first and _unquoted(piece.first) in renamed
    ]
    return _edited(where, edits)


def _subject(pieces: list[_Piece], at: int) -> str:
    """The name that a value is compared with, on whichever side that is."""
    sign, *others = pieces[at + 1 : at + 3] or [pieces[at]]
    if sign.text in _ORDERINGS and others and others[0].first:
        return others[0].text
    return next((each.text for each in reversed(pieces[:at]) if each.first), "")


def _pieces(where: str) -> list[_Piece]:
    pieces: list[_Piece] = []
    for token in _tokens(where):
        last = pieces[-1] if pieces else token
        is_word = bool(_NAME.fullmatch(token.text))
        if last.first and (token.text == "." or (is_word and last.text.endswith("."))):
            pieces[-1] = last._replace(text=last.text + token.text, end=token.end)
            continue
        if last.first and (token.text[0] in "('" or token.text[0].isdigit()):
            pieces[-1] = last._replace(first="")  # It was a function, or the type of a value.
        is_name = is_word and token.text.upper() not in (*RESERVED, *TRUTHS, "DISTINCT", "FROM")
        pieces.append(token._replace(first=token.text if is_name else ""))
    return pieces


def _tokens(where: str) -> Iterator[_Piece]:
    end = 0
    for text in filter(None, tokenize(where)):
        gap = _GAP.match(where, end)
        start = where.index(text, gap.end() if gap and text != "/*" else end)
        yield _Piece(text, start, end := start + len(text))


def _unquoted(part: str) -> str:
    return part[1:-1].replace('""', '"') if part[0] == '"' else part


def _edited(text: str, edits: list[_Edit]) -> str:
    parts, done = [], 0
    for start, end, new in edits:
        parts += [text[done:start], new]
        done = end
    return "".join([*parts, text[done:]])
