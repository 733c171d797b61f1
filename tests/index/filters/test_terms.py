"""Terms, and the keys that a word index keeps for them."""

import re
import sys
import unicodedata
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from index.errors import QueryError
from index.filters import letters
from index.filters.terms import Term, has_term, read_terms, term_of
from index.filters.word_keys import Need, like_needs, needs_of, sorted_words, split_words
from tests.index.filters import naive_search as naive
from tests.index.filters.running import column, compiled

PIECES = [
    *'aAbeJ10 .-_*%"\\[;m\n\0=',
    *"éÉİiIΣ\u03c3ς\u212ak\u023aɤǰ",  # Some lower cases are longer or shorter than their capitals.
    *"\u0301\u0323\u0307\u030c\u0338\ufe0f",
    *"超时かが\u3099กี한하\u1112\u1161\u11abकि—😀",
    *naive.NEWER,
    *["\x1b", "\x1b[1;31m", "\x1b(B", "x" * 7, "y" * 15],
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)
TEXTS = st.lists(st.none() | TEXT, min_size=1, max_size=6)
AT_ONCE = st.sampled_from([2, 30, 1 << 18])


def keys_by_row(array):
    keys, pairs = sorted_words(list(split_words(array)))
    assert keys.type == pa.large_binary()
    keys, pairs = keys.to_pylist(), [divmod(pair, 2**32) for pair in pairs.tolist()]
    assert keys == sorted(set(keys))
    assert pairs == sorted(set(pairs))
    assert {number for number, _ in pairs} == set(range(len(keys)))
    return [[keys[number] for number, own in pairs if own == row] for row in range(len(array))]


def meets(keys, asked):
    return all(
        any(key.startswith(need.key) if need.prefix else key == need.key for key in keys)
        for need in asked.needs
    )


@pytest.mark.parametrize(
    ("query", "found", "passed_over"),
    [
        ("10.0.1.2", ["from 10.0.1.2:80"], ["10.2.0.1", "10.0.1.20", "110.0.1.2", "10 0 1 2"]),
        ("user_id=7", ["USER_ID=7,"], ["id=7 user", "user_id=70"]),
        ('"two words"', ["Two words."], ["words two", "two wordsmiths"]),
        ('"two wo"*', ["two words"], ["two a word"]),
        ('"two wo*"', ["two words"], ["two a word"]),
        ("conn*", ["a connection", "conn"], ["reconnect"]),
        ("error", ["\x1b[31mERROR\x1b[0m", "⚠️error", "\x1b[01;31m\x1b[Kerror"], ["errors"]),
        ("31m", ["took 31m"], ["\x1b[31m red"]),
        ("redis", ["连接redis超时请重试"], ["predis"]),
        ("超时", ["连接redis超时请重试"], ["超 时", "时超"]),
        ("café", ["CAFÉ", "cafe\u0301"], ["cafe", "cafés"]),
        ("cafe*", ["cafeteria"], ["café", "cafe\u0301"]),
        ("हिन", ["हिन"], ["हिन्दी"]),
        ("istanbul", ["İSTANBUL", "I\u0307stanbul"], []),
        ("οδος", ["ΟΔΟΣ"], []),
        ("->", ["a->b"], ["a - > b"]),
    ],
)
def test_what_a_term_finds(query, found, passed_over):
    (term,) = read_terms(query)
    texts = pa.array([*found, *passed_over, None])
    assert has_term(texts, term).tolist() == [True] * len(found) + [False] * (len(passed_over) + 1)


def test_reading_terms():
    found = read_terms(' B a*  "c ""d"""\tb k="v" "k":1 e** ')
    expected = ['"k":1', "a", "b", 'c "d"', "e*", 'k="v"']
    assert found == tuple(Term(text, text == "a") for text in expected)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (" ", "nothing to search for"),
        ("a *", "nothing to search for"),
        ('""', "nothing to search for"),
        ('"two words', "is not closed"),
        (" ".join(map(str, range(1001))), "at most 1,000 terms"),
    ],
    ids=range(5),
)
def test_searches_that_are_refused(query, message):
    with pytest.raises(QueryError, match=message):
        read_terms(query)


@given(TEXT.filter(bool), st.booleans())
@example("\x1b[32m[INFO]", False)
def test_a_term_is_read_as_it_is_written(text, prefix):
    term = Term(term_of(text).text, prefix and not text.endswith("*"))
    assert read_terms(str(term)) == (term,)


@given(TEXTS | st.lists(st.text("aB1 .\n"), min_size=1), AT_ONCE, st.booleans(), st.data())
def test_terms_agree_with_the_naive_rule(texts, at_once, prefix, data):
    source = data.draw(st.sampled_from(texts)) or "a"
    start = data.draw(st.integers(0, len(source) - 1))
    written = source[start : data.draw(st.integers(start + 1, len(source)))]
    term, array = Term(term_of(written).text, prefix), pa.array(["a", *texts], pa.string())[1:]
    expected = [naive.has(text, written, prefix) for text in texts]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(letters, "_BYTES_AT_ONCE", at_once)
        assert has_term(pa.concat_arrays([array] * 17), term).tolist() == expected * 17
    assert [has_term(array[at : at + 1], term)[0] for at in range(len(array))] == expected
    asked = needs_of(term)
    for keys, matches in zip(keys_by_row(array), expected, strict=True):
        assert meets(keys, asked) == matches or not (matches or asked.exact)


@given(TEXTS, AT_ONCE, st.sampled_from([pa.string(), pa.large_string()]))
def test_splitting(texts, at_once, type):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(letters, "_BYTES_AT_ONCE", at_once)
        found = keys_by_row(pa.array(["before", *texts], type)[1:])
    for keys, text in zip(found, texts, strict=True):
        words = naive.words_of(text)
        pairs = [f"{a} {b}" for a, b in pairwise(words) if len(a) <= 3 and len(b) <= 3]
        whole = {each.encode() for each in words + pairs}
        expected = [key if len(key) <= 16 else key[:8] + b"\xff" for key in whole]
        assert sorted(key[:9] if b"\xff" in key else key for key in keys) == sorted(expected)


def test_splitting_nothing():
    assert keys_by_row(pa.array([], pa.string())) == []
    assert keys_by_row(pa.nulls(2)) == keys_by_row(pa.array(["", "-"])) == [[], []]


def test_long_words_have_short_keys_that_differ_and_never_change():
    words = ["a" * at + "b" + "a" * (length - at) for length in (16, 99) for at in range(length)]
    keys = [key for (key,) in keys_by_row(pa.array(words))]
    assert (len(set(keys)), set(map(len, keys))) == (len(words), {13})
    assert keys_by_row(pa.array(["AKIAIOSFODNN7EXAMPLE"])) == [[b"akiaiosf\xffW\x8b\x0b\xbb"]]


@pytest.mark.parametrize(
    ("query", "needs", "exact"),
    [
        ("Timeout", ["timeout"], True),
        ("10.0.113.7", ["0 113", "113 7", "10 0"], False),
        ("id=12345", ["12345", "id"], False),
        ("conn*", ["conn*"], True),
        ("connection*", ["connecti*"], False),
        ("a.b.c*", ["a b", "c*"], False),
        ("超时", ["超 时"], False),
        ("error:", ["error"], False),
        ("->", [], False),
    ],
)
def test_what_a_term_needs(query, needs, exact):
    asked = compiled(column([""]), "search(x, :query)", {"query": query}).word_needs
    assert (asked.needs, asked.exact) == (written_needs(needs), exact)


def written_needs(needs):
    return tuple(Need(need.rstrip("*").encode(), need.endswith("*")) for need in needs)


@pytest.mark.parametrize(
    ("pattern", "needs"),
    [
        ("%out: Conn RESET_et%", ["conn", "rese*"]),
        ("GET /api", ["get api"]),
        (r"a\_long\%", ["long", "a"]),
        ("%连接超时%", ["连 接", "接 超"]),
        ("%[1;31mERROR here", ["here"]),
        ("%word%", []),
    ],
)
def test_what_a_pattern_needs(pattern, needs):
    for ignore_case in (False, True):
        asked = like_needs(pattern, ignore_case)
        assert asked.needs == written_needs(needs)
        assert (asked.inside, asked.exact) == (("", False) if needs else ("word", True))
        assert asked.is_cased == (not needs and not ignore_case)


@pytest.mark.parametrize("operator", ["LIKE", "ILIKE"])
def test_a_condition_has_the_needs_of_its_pattern(operator):
    asked = compiled(column([""]), f"x {operator} '% Conn RESET%'").word_needs
    assert asked.needs == written_needs(["conn", "rese*"])


@given(TEXT, st.booleans(), st.data())
def test_the_needs_of_a_pattern_lose_no_text(text, ignore_case, data):
    """The pattern is made from the text, so that it matches."""
    source = pc.utf8_lower(text).as_py() if ignore_case else text
    plain = [re.sub(r"[%_\\]", r"\\\g<0>", each) for each in source]
    pattern = "".join(data.draw(st.sampled_from([each] * 8 + ["%", "_"])) for each in plain)
    assert meets(keys_by_row(pa.array([text]))[0], like_needs(pattern, ignore_case))


def test_the_tables_are_unicodes():
    everything = [chr(code) for code in range(sys.maxunicode + 1) if code >> 11 != 27]
    kinds = letters.kinds_of(letters.code_points("".join(everything))).tolist()
    known = {each: kind for each, kind in zip(everything, kinds, strict=True) if kind}
    assert len(known) == 133_547 + 2_408
    for character, kind in known.items():
        assert unicodedata.category(character)[0] in ("M" if kind == letters.MARK else "LN")
        assert kind == letters.UNSPACED or naive.kind(character) != "u"
    spaced = " ".join(known)
    assert letters.fold_text(spaced) == naive.folded_letters(spaced)
    assert letters.fold_text(unicodedata.normalize("NFD", spaced)) == letters.fold_text(spaced)
