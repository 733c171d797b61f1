"""Works out the filter that was meant, from one that is refused or cannot do what it seems to.

Each repair is a pattern and its replacement. None applies inside a string or a comment, and a
corrected filter is offered only if it runs, so a repair need not be right about every text.
"""

import difflib
import re
from collections.abc import Callable, Iterable, Sequence

from index.errors import QueryError
from index.filters.quoting import literal
from index.filters.rewriting import columns_in

Check = Callable[[str], object]
"""Raises `QueryError` for a filter that the table refuses."""

_MOST_HINTS = 3
_LONGEST = 2000  # Nobody has typed a longer filter by hand.

_FLAGS = re.IGNORECASE | re.DOTALL
_STRING = r"'(?:[^']|'')*+'"
_QUOTED = r'"(?:[^"]|"")*+"'
_COMMENT = r"--[^\n\r]*|/\*.*?\*/"
_NAME = rf"(?<![\w.:])(?:[^\W\d]\w*+|{_QUOTED})(?:\.(?:\w++|{_QUOTED}))*+"
_SIGN = r"<<=|[<>=!]=|<>|[<>=]"
_WORD_OPERATOR = r"\b(?:NOT\s+)?(?:IS|IN|I?LIKE|BETWEEN)\b"
_OPERATOR = rf"\s*(?:{_SIGN}|{_WORD_OPERATOR})"
_FUNCTION = r"\b(?:search|regexp_matches|(?:list|array)_(?:contains|has))\s*\("
# A date keeps the time that follows it after a space.
_VALUE = rf"{_STRING}|{_QUOTED}|\d{{4}}-\d\d-\d\d \d\d:[^\s(),]+|[^\s(),]+"
_NUMBER = re.compile(r"[-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
_NEEDS_NO_QUOTES = re.compile(
    r"x?'.*|:\w+|.*::[a-f]*[g-z]\w*|NULL|TRUE|FALSE|NOT|DATE|TIME(STAMP\w*)?|INTERVAL|CAST|NOW|TODAY"
    r"|CURRENT_\w+",
    _FLAGS,
)
_ALONE_AFTER = r"(?P<before>^\s*|\b(?:AND|OR|NOT)\s+)"
_ALONE_BEFORE = r"(?=\s*$|\s+(?:AND|OR)\b)"
# What shows a word to begin a condition: whatever the word is, or if it is the name of a field.
_PLAINLY_COMPARED = (
    rf"(?:{_STRING}|\d+)?\s*(?:(?:{_SIGN})|{_WORD_OPERATOR}\s*(?:NOT\s+)?(?:['(]|NULL\b|\d+ AND\b))"
)
_AFTER_A_FIELD = (
    rf"{_OPERATOR}|\s+(?-i:AND|OR)\b|\s*(?:&&|\|\|)|:\S|:\s*(?:{_VALUE}){_ALONE_BEFORE}"
    rf"|\s+(?:\w+\s+)?{_STRING}\s*$"
)
_CONDITION = rf"{_FUNCTION}|{_NAME}{_PLAINLY_COMPARED}"
_JUNCTION = r'\s+(AND|OR)\s+(?=(?:[^"]*"[^"]*")*[^"]*$)'  # Outside double quotes.


def corrections(
    where: str, error: QueryError | None, names: Iterable[str], check: Check
) -> list[str]:
    """Return the filters that `where` may have been meant as, the likeliest first.

    Args:
        where: The filter as it was typed.
        error: Why it was refused, or None if it runs.
        names: The table's columns and paths as a filter spells them, the commonest first.
            They are read only if they are needed.
        check: Tries a filter on the table.
    """
    if len(where) > _LONGEST:
        return []
    if error is None:
        candidates = [_searches_for_values(_null_tests(where), _NUMBER.fullmatch)]
    elif is_bare_text(where, error, names := list(names)):
        candidates = [search_for(where)]
    else:
        known = _Names(names)
        candidates = known.completed(_repaired(where, known))
    return [each for each in candidates if each != where and _runs(each, check)][:_MOST_HINTS]


def is_bare_text(typed: str, error: QueryError | None, names: Iterable[str]) -> bool:
    """Say whether some text was meant as words to look for, and not as a filter."""
    text = re.sub("[“”„]", '"', typed)
    start = re.match(rf"(?:[\s(]|NOT\b|WHERE\b)*+(?P<name>{_NAME})?", text, _FLAGS)
    assert start is not None
    name, rest = start["name"] or "", text[start.end() :]
    if re.match(_FUNCTION, name + rest, _FLAGS) or re.match(_PLAINLY_COMPARED, rest, _FLAGS):
        return False
    if re.fullmatch(rf"\w+\(.*{_STRING}\)", text.strip()):  # A function's name is misspelt.
        return False
    if re.fullmatch(r"arn:[\w-]+:\S*:\S+", text.strip()):
        return True
    if error is None and name == text.strip() and "." in name:
        return _plain(name) not in map(_plain, names)  # host.example.com runs, if there is a host.
    if error is None:  # A number runs as a condition, which is true of every row.
        return not (columns_in(text) or re.search(r"\b(?:TRUE|FALSE)\b", text, _FLAGS))
    return not (_Names(list(names)).ending(name) and re.match(_AFTER_A_FIELD, rest, _FLAGS))


def search_for(text: str) -> str:
    """Return the filter that looks for some text in every field.

    AND, OR and NOT in capitals join searches, to each other or to conditions.
    """
    pieces = re.split(_JUNCTION, re.sub("[“”„]", '"', text.strip()))
    for at in range(0, len(pieces), 2):
        negation = "NOT " if re.match(r"NOT\s+\S", pieces[at]) else ""
        words = pieces[at][len(negation) :].strip()
        if len(pieces) == 1 or not re.match(_CONDITION, words, _FLAGS):
            words = re.sub(r"\A'([^'\"]+)'\Z", r'"\1"', words)
            words = words.replace('"', " ") if words.count('"') % 2 else words
            pieces[at] = f"{negation}search({literal(words)})"
    return " ".join(pieces)


class _Names:
    def __init__(self, names: Sequence[str]) -> None:
        self._by_plain = {_plain(name): name for name in reversed(names)}
        self._plain = list(dict.fromkeys(map(_plain, names)))

    def has(self, name: str) -> bool:
        """Whether the name is a field's, or leads to fields, or lies below one."""
        own = _plain(name) + "."
        return any(f"{p}.".startswith(own) or own.startswith(f"{p}.") for p in self._plain)

    def ending(self, name: str) -> list[str]:
        """The name itself if it is known, or else the paths that end in it."""
        if name and self.has(name):
            return [name]
        return [self._by_plain[each] for each in self._plain if each.endswith(f".{_plain(name)}")]

    def completed(self, where: str) -> list[str]:
        """The filter with its unknown names replaced: by their best match, the second best..."""

        def variant(rank: int) -> str:
            def replace(found: re.Match[str]) -> str:
                near = self.ending(found["name"]) or self._similar(found["name"]) or [found["name"]]
                return (found["call"] or "") + near[min(rank, len(near) - 1)]

            subject = rf"(?P<call>{_FUNCTION}\s*)?(?P<name>{_NAME})(?(call)|(?={_OPERATOR}))"
            return _replaced(rf"(?!(?:NOT|AND|OR|IS)\b){subject}", replace, where)

        return list(dict.fromkeys(map(variant, range(_MOST_HINTS))))

    def _similar(self, name: str) -> list[str]:
        endings = {each.rpartition(".")[2]: each for each in reversed(self._plain)}
        choices = endings | {each: each for each in self._plain}
        close = difflib.get_close_matches(_plain(name), choices, n=1, cutoff=0.75)
        return [self._by_plain[choices[each]] for each in close]


def _repaired(where: str, known: _Names) -> str:
    def value(text: str) -> str:
        if _NUMBER.fullmatch(text) or _NEEDS_NO_QUOTES.fullmatch(text) or is_field(text):
            return text
        return literal(text[1:-1].replace('""', '"') if re.fullmatch(_QUOTED, text) else text)

    def is_field(text: str) -> bool:
        return bool(re.fullmatch(_NAME, text)) and known.has(text)

    def pair(found: re.Match[str]) -> str:
        """Other log viewers write a condition as `name:value`."""
        name, sign, text = found["name"], found["sign"] or "=", found["value"]
        if "*" in text and text[0] not in "'\"":
            pattern = re.sub(r"[%_\\]", r"\\\g<0>", text).replace("*", "%")
            escape = " ESCAPE '\\'" * ("\\" in pattern)
            return (
                f"{name} IS NOT NULL" if text == "*" else f"{name} LIKE {literal(pattern)}{escape}"
            )
        return f"{name} {sign} {literal(text) if is_field(text) else value(text)}"

    def values(found: re.Match[str]) -> str:
        listed = re.sub(
            _VALUE, lambda m: m[0] if m[0].upper() == "AND" else value(m[0]), found["v"]
        )
        return found["before"] + listed

    repairs: Iterable[tuple[str, Callable[[re.Match[str]], str]]] = (
        (r"['\u2018](?P<text>[^'\u2018]*?)['\u2019](?!\w)", _straight_string),
        (r"[\u201c\u201e](?P<text>.*?)[\u201c\u201d]", lambda found: f'"{found["text"]}"'),
        (r"^\s*WHERE\s+|;\s*$", lambda _: ""),
        (r"\s*&&\s*", lambda _: " AND "),
        (r"\s*\|\|\s*", lambda _: " OR "),
        (
            rf"(?P<before>(?:{_SIGN})\s*)(?P<v>{_VALUE})|(?P<name>{_NAME}):(?!:)\s*(?P<sign>{_SIGN})?"
            rf"(?P<value>{_VALUE})",
            lambda found: pair(found) if found["name"] else values(found),
        ),
        (rf"(?P<before>\bI?LIKE\s+)(?P<v>{_VALUE})", values),
        (rf"(?P<before>\bBETWEEN\s+)(?P<v>(?:{_VALUE})\s+AND\s+(?:{_VALUE}))", values),
        (rf"(?P<before>\bIN\s*\()(?P<v>(?>\s*(?:{_VALUE})\s*,?)++)(?=\))", values),
        (r"==?(?P<network>\s*'[\d.a-f:]*[.:][\d.a-f:]*/\d+')", lambda m: f"<<={m['network']}"),
        (
            rf"(?:{_SIGN})\s*(?:{_VALUE})(?=\s+(?!(?:AND|OR)\b){_NAME}{_OPERATOR})",
            lambda found: f"{found[0]} AND",
        ),
    )
    for pattern, replace in repairs:
        where = _replaced(pattern, replace, where)
    return _searches_for_values(_null_tests(where), lambda text: not is_field(text))


def _straight_string(found: re.Match[str]) -> str:
    return found[0] if found[0][0] == found[0][-1] == "'" else literal(found["text"])


def _null_tests(where: str) -> str:
    """A comparison with NULL is never true."""

    def test(found: re.Match[str]) -> str:
        return " IS NULL" if found["sign"][0] == "=" else " IS NOT NULL"

    return _replaced(r"\s*(?<![<>])(?P<sign>==?|!=|<>)\s*NULL\b", test, where)


def _searches_for_values(where: str, is_value: Callable[[str], object]) -> str:
    """A value that stands alone among conditions is one to look for."""

    def search(found: re.Match[str]) -> str:
        text = found["alone"]
        if not text or not is_value(text) or _NEEDS_NO_QUOTES.fullmatch(text):
            return found[0]
        return found["before"] + search_for(text)

    between = rf"\bBETWEEN\s(?:{_STRING}|.)*?\sAND\b"
    alone = rf"{_ALONE_AFTER}(?P<alone>{_QUOTED}|[^\s()<>=']+){_ALONE_BEFORE}"
    return _replaced(f"{between}|{alone}", search, where)


def _replaced(pattern: str, replace: Callable[[re.Match[str]], str], where: str) -> str:
    """Replace each match that does not begin inside a string, a quoted name or a comment."""
    either = f"(?P<own>{pattern})|{_STRING}|{_QUOTED}|{_COMMENT}"
    return re.sub(
        either,
        lambda found: found[0] if found["own"] is None else replace(found),
        where,
        flags=_FLAGS,
    )


def _plain(name: str) -> str:
    return name.replace('"', "").lower()


def _runs(where: str, check: Check) -> bool:
    try:
        check(where)
    except QueryError:
        return False
    return True
