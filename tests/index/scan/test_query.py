import pickle
from functools import reduce
from operator import and_, or_

import pytest
from hypothesis import given
from hypothesis import strategies as st

from index.errors import QueryError
from index.scan import BitmapKey, BitmapLiteral, BitmapQuery, BitmapTerm, as_query
from tests.index.scan.sources import key, query

A, NOT_B = BitmapLiteral.include(key("a")), BitmapLiteral.exclude(key("b"))


def test_a_key_is_its_tag_then_its_value():
    assert bytes(BitmapKey(tag=1, value=b"alice")) == b"\x01alice"
    assert {BitmapKey(0, bytearray(b"\0"))} == {BitmapKey(0, b"\0")}
    assert (BitmapKey.EXISTS.tag, BitmapKey.UNIVERSE.tag) == (254, 255)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: BitmapKey(1, b""), "at least one byte"),
        (lambda: BitmapKey(1, "a"), "must be bytes"),
        (lambda: BitmapKey(-1, b"a"), "from 0 to 253"),
        (lambda: BitmapKey(256, b"a"), "from 0 to 253"),
        (lambda: BitmapKey("1", b"a"), "from 0 to 253"),
        (lambda: BitmapKey(254, b"a"), "reserved for BitmapKey.EXISTS"),
        (lambda: BitmapKey(255, b"a"), "reserved for BitmapKey.UNIVERSE"),
        (lambda: BitmapLiteral.include(b"a"), "takes a BitmapKey"),
        (lambda: BitmapTerm([]), "at least one include"),
        (lambda: BitmapTerm([NOT_B]), "anchored"),
        (lambda: BitmapTerm(A), "list of BitmapLiteral"),
        (lambda: BitmapQuery([]), "at least one term"),
        (lambda: BitmapQuery([A]), "list of BitmapTerm"),
        (lambda: key("a") | "b", "takes a BitmapKey"),
        (lambda: as_query("a"), "expected a BitmapKey"),
    ],
)
def test_bad_parts_are_refused(make, message):
    with pytest.raises(QueryError, match=message):
        make()


def test_a_query_is_an_immutable_value():
    literals = [A, NOT_B]
    made = BitmapQuery([BitmapTerm(literals)])
    literals.clear()
    assert {made} == {query("aB")}
    with pytest.raises(AttributeError):
        made.terms = ()


def test_a_query_survives_pickle_and_repr():
    made = query("aB", "*A")
    assert pickle.loads(pickle.dumps(made)) == made
    assert eval(repr(made)) == made


def test_keys_are_distinct_and_in_order_of_first_use():
    assert query("bA", "ac").keys() == (key("b"), key("a"), key("c"))


def test_only_a_term_of_excludes_alone_is_anchored():
    exists = BitmapLiteral.include(BitmapKey.EXISTS)
    assert BitmapTerm.anchored([NOT_B], BitmapKey.EXISTS).literals == (exists, NOT_B)
    assert BitmapTerm.anchored([], BitmapKey.EXISTS).literals == (exists,)
    assert BitmapTerm.anchored([A, NOT_B], BitmapKey.EXISTS).literals == (A, NOT_B)


# Member m has the key at place i if bit i of m is set, so the members are all the combinations.
EVERYONE = frozenset(range(16))
SETS = {key(name): {m for m in EVERYONE if m >> at & 1} for at, name in enumerate("abcd")}
a, b, c, d = SETS
LEAVES = [
    *SETS.items(),
    (NOT_B, EVERYONE - SETS[b]),
    (BitmapTerm([A, NOT_B]), SETS[a] - SETS[b]),
    (query("aB", "c"), SETS[a] - SETS[b] | SETS[c]),
]
expressions = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        inner.map(lambda one: (~one[0], EVERYONE - one[1]))
        | st.builds(
            lambda join, one, other: tuple(map(join, one, other)),
            *(st.sampled_from([and_, or_]), inner, inner),
        )
    ),
    max_leaves=12,
)


@given(expressions)
def test_operators_mean_what_they_do_on_sets(pair):
    expression, expected = pair

    def members(literal):
        stored = EVERYONE if literal.key == BitmapKey.EXISTS else SETS[literal.key]
        return EVERYONE - stored if literal.negated else stored

    terms = as_query(expression).terms
    assert reduce(or_, (reduce(and_, map(members, term.literals)) for term in terms)) == expected
    assert eval(repr(expression)) == pickle.loads(pickle.dumps(expression)) == expression


def test_a_negation_is_anchored_only_where_it_stands_alone():
    assert as_query(a & ~b) == query("aB")
    assert as_query(~~a) == as_query(a) == query("a")
    assert as_query(~b) == BitmapQuery([BitmapTerm.anchored([NOT_B], BitmapKey.EXISTS)])


def test_long_chains_work_and_a_blow_up_is_refused():
    keys = [BitmapKey(1, b"%d" % number) for number in range(1500)]
    many = reduce(or_, keys)
    assert len(as_query(many & ~a).terms) == len(as_query(a & ~many).terms[0].literals) - 1 == 1500
    with pytest.raises(QueryError, match="more than 10,000 terms"):
        as_query(reduce(and_, map(or_, keys[:40], keys[40:])))
    with pytest.raises(QueryError, match="nested too deeply"):
        as_query(reduce(lambda inner, one: ~inner | one, keys))


@pytest.mark.parametrize("left", [a, ~a, a | b, BitmapLiteral.include(a), as_query(a & ~b)])
def test_pythons_own_operators_are_refused(left):
    for combine in (lambda: left and b, lambda: left or b, lambda: not left):
        with pytest.raises(TypeError, match="with &, \\| and ~"):
            combine()
