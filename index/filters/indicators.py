"""The indicators of a hunt, and which of them lie in which texts, found in one pass."""

import logging
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from index.errors import QueryError
from index.filters.conditions import WHOLE_ROW, Search
from index.filters.letters import Folded, folded_parts
from index.filters.networks import Networks, read_network, words_in
from index.filters.substrings import Places, occurrences
from index.filters.terms import Term, term_of
from index.filters.word_keys import cells_of, leading_keys
from index.values.buffers import text_array

_KEYS_OF_EACH = 3  # As many as an IPv4 address has pairs of words.
_SIEVE_BITS = 22
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_NETWORK = re.compile(r"(?:[0-9]+(?:\.[0-9]+){3}|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*)/[0-9]+")
_HARMLESS = re.compile(r"[\[({](\.|:|://|@|dot|at)[\])}]|\Ahxxp(?=s?\[?:)", re.IGNORECASE)
_SPELLED = {"dot": ".", "at": "@", "": "http"}

_logger = logging.getLogger("index")


class Indicators:
    """Distinct terms and networks. Each is known by its place in `names`, where terms come first.

    Attributes:
        names: The indicators as they were first given, with harmless spellings undone.
        keys: Sorted arrays of word keys. A text that has an indicator has a key of each. None
            means that some indicator needs no word.
        may_be_in_number: Whether a number, as it is printed, could have one.
    """

    def __init__(self, given: Iterable[str]) -> None:
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise QueryError("give the indicators as a list of strings")
        terms: dict[Term, str] = {}
        networks: dict[str, str] = {}
        for name in filter(None, map(_cleaned, given)):
            if network := _network(name):
                networks.setdefault(network, name)
            else:
                terms.setdefault(term_of(name), name)
        self.names = [*terms.values(), *networks.values()]
        self.may_be_in_number = any(Search(WHOLE_ROW, term).may_be_in_number for term in terms)
        texts = [term.unfolded for term in terms]
        self._terms, self._networks = _TermFinder(text_array(texts)), Networks(list(networks))
        self._first_network = len(terms)
        needed = text_array([*texts, *chain.from_iterable(map(words_in, networks))])
        self.keys = leading_keys(needed, _KEYS_OF_EACH)

    def found_in(self, texts: pa.Array) -> tuple[Places, Places]:
        """Return each indicator's number that a text has, and that text's place, maybe twice."""
        found = [(self._first_network + n, place) for n, place in self._networks.holding(texts)]
        for first, part in folded_parts(texts) if self._first_network else ():
            found += [(number, first + place) for number, place in self._terms.find(part)]
        numbers, places = np.array(found, np.intp).reshape(-1, 2).T
        return numbers, places


def _cleaned(given: object) -> str:
    """Undo what makes an indicator harmless, as in `192.0.2[.]7` and `hxxp://`."""
    if not isinstance(given, str):
        raise QueryError(f"an indicator is a string, not {type(given).__name__}")

    def plain(found: re.Match[str]) -> str:
        return _SPELLED.get(inner := (found[1] or "").lower(), inner)

    return _HARMLESS.sub(plain, given.strip())


def _network(name: str) -> str | None:
    try:
        return read_network(name) if _NETWORK.fullmatch(name) else None
    except QueryError as error:
        _logger.warning("%s It is hunted as text", f"{error}.".replace("?.", "?"))
        return None


class _TermFinder:
    """Finds any number of terms in about the time that one takes.

    A term's *core* runs from its first word to its last, so in a text it is a run of whole words.
    A sieve on the first word and the length leaves few runs, and a dictionary decides those.
    """

    def __init__(self, terms: pa.Array) -> None:
        self._sieve = np.zeros(1 << _SIEVE_BITS, np.bool_)
        self._word_counts: set[int] = set()
        self._cores: dict[bytes, list[tuple[int, bytes, bytes]]] = {}  # With what lies either side.
        self._wordless: list[tuple[int, bytes]] = []
        for first, part in folded_parts(terms):
            self._add(first, part)

    def _add(self, first: int, terms: Folded) -> None:
        (starts, ends), data, offsets = terms.words(), terms.data.tobytes(), terms.offsets.tolist()
        edges = starts.searchsorted(terms.offsets)
        counts = np.diff(edges)
        for at in np.flatnonzero(counts == 0).tolist():
            self._wordless.append((first + at, data[offsets[at] : offsets[at + 1]]))
        worded = np.flatnonzero(counts)
        firsts, stops = edges[worded], ends[edges[worded + 1] - 1]
        begins = starts[firsts]
        self._sieve[_slots(_hashes(terms, begins, ends[firsts]), stops - begins)] = True
        self._word_counts.update(counts[worded].tolist())
        for at, start, stop in zip(worded.tolist(), begins.tolist(), stops.tolist(), strict=True):
            sides = data[offsets[at] : start], data[stop : offsets[at + 1]]
            self._cores.setdefault(data[start:stop], []).append((first + at, *sides))

    def find(self, texts: Folded) -> Iterator[tuple[int, int]]:
        """Yield a term's number and a text's place for each occurrence."""
        for number, term in self._wordless:
            starts, rows = occurrences(texts.data, texts.offsets, term)
            is_whole = ~(texts.joined[starts] | texts.joined[starts + len(term)])
            yield from ((number, row) for row in rows[is_whole].tolist())
        data, offsets = texts.data.tobytes(), texts.offsets.tolist()
        for row, start, stop in self._runs(texts):
            for number, before, after in self._cores.get(data[start:stop], ()):
                if (
                    data.endswith(before, offsets[row], start)
                    and data.startswith(after, stop, offsets[row + 1])
                    and not (before and texts.joined[start - len(before)])
                ):
                    yield number, row

    def _runs(self, texts: Folded) -> Iterator[tuple[int, int, int]]:
        """Yield the text, the start and the end of each run of words that passes the sieve."""
        starts, ends = texts.words()
        hashes = _hashes(texts, starts, ends)
        for count in self._word_counts:
            stops = ends[count - 1 :]
            lengths = stops - starts[: len(stops)]
            passed = np.flatnonzero(self._sieve[_slots(hashes[: len(stops)], lengths)])
            rows = texts.offsets.searchsorted(starts[passed], "right") - 1
            runs = np.column_stack([rows, starts[passed], stops[passed]])
            yield from runs[stops[passed] <= texts.offsets[rows + 1]].tolist()


def _hashes(texts: Folded, starts: Places, ends: Places) -> Places:
    cells = cells_of(texts.data, starts, ends - starts)
    mixed = (cells[:, 0] * _MULTIPLIER + cells[:, 1]) * _MULTIPLIER
    return (mixed >> np.uint64(64 - _SIEVE_BITS)).view(np.intp)


def _slots(hashes: Places, lengths: Places) -> Places:
    return (hashes + lengths) & ((1 << _SIEVE_BITS) - 1)
