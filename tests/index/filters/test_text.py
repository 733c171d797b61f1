"""Words, substrings, regular expressions and networks."""

import ipaddress
import re
import sys
import unicodedata
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from index.filters import MOST_KEY_BYTES, Need, literal, split_words, word_needs, words
from index.filters.folding import fold, fold_text
from index.filters.patterns import normalize
from index.filters.substrings import has_substring
from index.filters.tree import Like
from tests.index.filters.running import column, compiled, rows
from tests.index.filters.strategies import duckdb_rows

LONG = "x" * (MOST_KEY_BYTES - 1)
# Among these are capitals whose lower case is longer or shorter, and one newer than the tables.
PIECES = [*"aAb1 _-*%éÉİiΣ\u03c3ς東—😀ɤ", "\u212a", "k", "\u023a", "\ua7cb", "\n", LONG]
TEXT = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
TEXTS = st.lists(st.none() | TEXT, min_size=1, max_size=8)


def lowered(character):
    return character.lower()[0].replace("ς", "\u03c3")


def words_of(text):
    found = re.findall(r"[^\W_]+", (text or "").replace("\ua7cb", " "))
    return ["".join(map(lowered, word)) for word in found]


def keys_by_row(array):
    keys, numbers, places = split_words(array)
    keys = keys.to_pylist()
    assert sorted(set(numbers)) == list(range(len(set(keys)))) == list(range(len(keys)))
    return [[keys[number] for number in numbers[places == row]] for row in range(len(array))]


def meets(keys, need):
    if need.kind in ("suffix", "inside") and any(len(key) == MOST_KEY_BYTES for key in keys):
        return True
    tests = {"word": bytes.__eq__, "prefix": bytes.startswith, "suffix": bytes.endswith}
    return any(tests.get(need.kind, bytes.__contains__)(key, need.text) for key in keys)


def rows_by_index(table, needs):
    keys = keys_by_row(table["x"])
    return [row for row, own in enumerate(keys) if all(meets(own, need) for need in needs.needs)]


def test_the_tables_are_unicodes():
    everything = "".join(chr(code) for code in range(sys.maxunicode + 1) if code >> 11 != 27)
    folded = fold_text(everything)
    differing = [
        found
        for character, found in zip(everything, folded, strict=True)
        if found != (lowered(character) if character.isalnum() else " ")
    ]
    # A later Unicode only adds letters, which are not letters here.
    assert set(differing) == (set() if unicodedata.unidata_version == "14.0.0" else {" "})
    assert len(folded) - folded.count(" ") == 133_547
    assert fold(pa.array([everything]))[0].as_py().split() == folded.split()


@given(TEXTS, st.sampled_from([pa.string(), pa.large_string()]), st.sampled_from([2, 9, 1 << 20]))
def test_splitting(texts, type, at_once):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(words, "_BYTES_AT_ONCE", at_once)
        found = keys_by_row(pa.array(["before", *texts], type)[1:])
    assert found == [[w.encode()[:MOST_KEY_BYTES] for w in words_of(text)] for text in texts]


def test_splitting_nothing():
    assert keys_by_row(pa.array([], pa.string())) == []
    assert keys_by_row(pa.nulls(2)) == keys_by_row(pa.array(["", "-"])) == [[], []]


@given(TEXTS, st.data())
def test_search(texts, data):
    known = st.sampled_from(["a", *(word for text in texts for word in words_of(text))])
    term = known | st.builds(
        lambda word, cut: word[:cut] + "*", known, st.sampled_from([1, 64, 65])
    )
    terms = data.draw(st.lists(term, min_size=1, max_size=2))

    def has(text, term):
        return any(w.startswith(term[:-1]) if "*" in term else w == term for w in words_of(text))

    expected = [row for row, text in enumerate(texts) if all(has(text, each) for each in terms)]
    others = [row for row, text in enumerate(texts) if text is not None and row not in expected]
    table, where = column(texts, pa.string()), f"search(x, {literal(', '.join(terms))})"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(words, "_BYTES_AT_ONCE", data.draw(st.sampled_from([2, 9, 1 << 20])))
        assert (rows(table, where), rows(table, f"NOT {where}")) == (expected, others)
    needs = word_needs(compiled(table, where))
    indexed = rows_by_index(table, needs)
    assert indexed == expected if needs.exact else set(indexed) >= set(expected)


@pytest.mark.parametrize(
    ("query", "exact"),
    [(LONG, True), (LONG + "x", False), (LONG + "x*", True), (LONG + "xx*", False)],
)
def test_only_words_that_fit_a_key_are_exact(query, exact):
    assert word_needs(compiled(column(["a"]), f"search(x, '{query}')")).exact is exact


def test_search_in_capitals_and_in_constants():
    table = column(["ΟΔΟΣ closed", "İSTANBUL", "user_id=7", "connection TIMEOUT"])
    queries = ["οδος", "istanbul", "ID 7", "Timeout CONN*", "conn"]
    assert [rows(table, f"search(x, '{each}')") for each in queries] == [[0], [1], [2], [3], []]
    assert rows(table, "search('a b', 'B') AND NOT search('a', 'b')") == [0, 1, 2, 3]
    assert rows(table, "search(x, NULL) OR NOT search(NULL, 'a')") == []


@given(TEXT, st.booleans(), st.data())
def test_the_words_of_a_pattern_lose_no_row(text, ignore_case, data):
    """The pattern is made from the text, so that it matches."""
    pieces = [piece for piece in re.split(f"({LONG}|.)", text, flags=re.S) if piece]
    forms = [["%", *["!" + p] * 3, *["_"] * (len(p) == 1)] for p in pieces]
    pattern = normalize("".join(data.draw(st.sampled_from(each)) for each in forms), "!")
    table = column([text], pa.string())
    needs = word_needs(Like(compiled(table, "x IS NULL").path, pattern, ignore_case, False))
    assert needs is None or rows_by_index(table, needs) == [0]


def test_what_a_pattern_needs():
    table = column(["\ua7cb"])
    found = word_needs(compiled(table, "x ILIKE '%out: Conn RE_et%'"))
    expected = [(b"out", "suffix"), (b"conn", "word"), (b"re", "prefix"), (b"et", "inside")]
    assert (found.needs, found.exact) == (tuple(Need(*each) for each in expected), False)
    assert word_needs(compiled(table, "x LIKE '%-_'")) is None
    # A recent Arrow knows a capital of this letter, which is in no word here.
    newer, knows = "x ILIKE '%ɤ%'", pc.utf8_lower(table["x"]).to_pylist() == ["ɤ"]
    assert rows(table, newer) == [0] * knows
    assert (word_needs(compiled(table, newer)) is None) == knows


@pytest.mark.parametrize("type", [pa.string(), pa.large_string()], ids=str)
def test_substrings_in_many_rows(type):
    random = np.random.default_rng(0)
    letters = "".join(random.choice(list("aaaabbé"), 600_000))
    ends = np.cumsum(random.integers(0, 60, 19_000)).tolist()
    texts = [letters[a:b] for a, b in pairwise(ends)]
    # The null rows keep their bytes, as they may in Arrow.
    present = pa.py_buffer(np.packbits(np.arange(len(texts)) % 5 > 0, bitorder="little"))
    array = pa.Array.from_buffers(type, len(texts), [present, *pa.array(texts, type).buffers()[1:]])
    array, longest = array[3:], max(texts[4::5], key=len)
    texts = array.to_pylist()
    for substring in ("", "é", "ab", "ébéb", "c", "a" * 12, longest, longest[:40] + "c"):
        expected = [text is not None and substring in text for text in texts]
        assert has_substring(array, substring).tolist() == expected
    for pattern, regexp in (("LIKE '%ébé_a%b'", ".*ébé.a.*b"), ("ILIKE '%ÉBÉB%'", ".*ébéb.*")):
        expected = [row for row, text in enumerate(texts) if re.fullmatch(regexp, text or "")]
        assert rows(pa.table({"x": array}), f"x {pattern}") == expected


def test_regular_expressions_agree_with_duckdb():
    table = column(["/api/v1/a", "/API/v3", "a\nb", "a.b", "é", "", None])
    patterns = ["^/api/v[12]/", "a.b", "^.$", "", r"\pL$", "(?i)É|V3", "^b", r"\d"]
    wheres = [
        f"{negation} regexp_matches(x, '{pattern}'{options})"
        for pattern in patterns
        for options in ("", ", 'i'", ", 's'", ", 'l'", ", 'ic'", ", 'sn'", ", 'm'")
        for negation in ("", "NOT")
    ]
    assert [rows(table, where) for where in wheres] == duckdb_rows(table, wheres)


ODD = [
    "10.0.0", "10.0.0.256", "010.0.0.1", "10.0.0.1.", "10.0.0.1/32", "10.0.0.1:80",
    "10.0.0.1:", "10.0.0.1:80:80", "10.0.0.1:123456", "[10.0.0.1]:80", "[::1]", "[::1", "::1]:80",
    "[fe80::1%eth0]:443", "::FFFF:a00:1", "[::ffff:10.0.0.1]:80", "::10.0.0.1", "12:30:45",
    "10.0.0.\u0661", "x", ":::", "1::2::3",
    "::ffff:10.0.0.1", "FE80::1%eth0", "fe80::1%", "0:0:0:0:0:0:0:1", "::00001", "1:2:3:4:5:6:7::",
    "", " 10.0.0.1", "10.0.0.1\n", "::1\0", "::é",
]  # fmt: skip


def is_inside(text, network):
    with_port = re.fullmatch(r"([\d.]+):\d{1,5}|\[(.*:.*)\](?::\d{1,5})?", text)
    try:
        address = ipaddress.ip_address(with_port[1] or with_port[2] if with_port else text)
    except ValueError:
        return False
    return address in network or (getattr(address, "ipv4_mapped", None) or address) in network


@given(
    st.ip_addresses() | st.sampled_from(["10.0.0.1", "fe80::1", "::1"]).map(ipaddress.ip_address),
    st.integers(0, 128),
    st.sampled_from([1, 10]),
)
def test_networks_agree_with_python(address, bits, repeats):
    network = ipaddress.ip_network(
        (int(address), bits % 33) if address.version == 4 else (address, bits), strict=False
    )
    ends = [int(network[0]) - 1, int(network[0]), int(network[-1]), int(network[-1]) + 1]
    near = [type(address)(end % 2**address.max_prefixlen) for end in ends]
    forms = ["{}", "{}:443", "[{}]:443", "::ffff:{}"]
    spelled = [form.format(each) for each in near for form in forms]
    texts = [*ODD, str(address), address.exploded.upper(), *spelled] * repeats
    table, where = column([*texts, None]), f"x <<= '{network}'"
    inside = [is_inside(text, network) for text in texts]
    assert rows(table, where) == [row for row, truth in enumerate(inside) if truth]
    assert rows(table, f"NOT {where}") == [row for row, truth in enumerate(inside) if not truth]


def test_a_lone_address_is_a_network():
    table = column(["10.0.0.1", "10.0.0.10", "0::1"])
    assert rows(table, "x <<= '10.0.0.1' OR x <<= '::1'") == [0, 2]
