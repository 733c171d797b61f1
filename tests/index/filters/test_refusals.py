"""Whatever is not understood is a QueryError that says why and where."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from index.errors import QueryError
from index.filters import fingerprint, resolve_column
from index.filters.operands import MAX_DEPTH
from index.filters.tokens import MAX_CHARACTERS, MAX_TOKENS, tokenize
from tests.index.filters.running import compiled, rows
from tests.index.filters.strategies import LITERALS, filters

TABLE = pa.table(
    {
        "sender": ["a", None],
        "n": [1, 2],
        "f": pa.array([1, 2], pa.float32()),
        "ts": pa.array([0, 1], pa.timestamp("s")),
        "tags": [["a"], []],
        "blob": [b"a", b""],
        "ok": [True, False],
        "nothing": [None, None],
        "record": [{"amount": 1}, None],
    }
)
PARAMS = {"list": [1, "a"], "one": 1, "object": object(), "huge": 10**5000, "broken": "\ud800"}


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("", "empty"),
        (" -- nothing\n", "empty"),
        (5, "must be a string"),
        ("sendr = 'a'", "did you mean sender"),
        ("zzz = 1", "the columns are sender, n"),
        ("sender = 'a", "no closing quote"),
        ("n = 1 /* a", "not closed"),
        ("where n = 1", "leave out the word WHERE"),
        ("n = 1 AND", "found the end"),
        ("(n = 1", r"expected \)"),
        ("n = 1; DROP TABLE t", "found ;"),
        ("1 < n < 3", "position 7"),
        ("n + 1 = 2", "arithmetic"),
        ("lower(sender) = 'a'", "function lower"),
        ("ts::date = '2024-01-01'", "only values can be cast"),
        ("n IN (SELECT 1)", "found SELECT"),
        ("sender = 1", "single quotes"),
        ("n = 'one'", "'one' is not a number"),
        ("n = 300::TINYINT", "out of range"),
        ("ts > '2024-02-30'", "not a date"),
        ("ts > '03/04/2025'", "not a date"),
        ("ts > '2024-01-01 00:00:00 Mars/Olympus'", "time zone"),
        ("ts > '2024-01-01 00:00:00 localtime'", "time zone"),
        ("ts > 5", "cannot compare"),
        ("sender < n", "cannot compare"),
        ("blob = 'é'", "not a blob"),
        ("sender", "not a condition"),
        ("record = 1", "IS NULL"),
        ("list_contains(n, 1)", "needs a list"),
        ("n LIKE '1%'", "needs text"),
        ("sender LIKE 'a!' ESCAPE '!'", "cannot end"),
        ("n = :missing", "no value was given"),
        ("n = :list", "after IN"),
        ("n IN :one", "must be a list"),
        ("n = :object", "type object"),
        ("sender = :broken", "not valid Unicode"),
        ("((n = 1) IS NULL) IS NULL", "under IS NULL"),
    ],
)
def test_messages(where, message):
    with pytest.raises(QueryError, match=message):
        compiled(TABLE, where, PARAMS)


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("record.^amuont = 1", 'record has no field "amuont"; did you mean amount'),
        ("record.^zzz = 1", "the fields are amount"),
        ("record.amount.^b = 1", "from record.amount, which is of type int64"),
        ("^recrd.amount = 1", "did you mean record"),
        ('^"record.zzz" = 1', "has no field"),
        ("record.^= 1", "a field's name"),
        ("sender^.404 = 1", 'codes."404"'),
        ("^record = 1", "name a field of it"),
        ("^sender" + ".a" * 64 + " = 1", "at most 64 parts"),
        ("search(nothing, ^'')", "nothing to search for"),
        ("search(sender, ^:broken)", "not valid Unicode"),
        ("search(sender, ^sender)", "takes a string"),
        ("regexp_matches(sender, ^'(a')", r"missing \)"),
        ("regexp_matches(sender, ^'(?=a)')", "RE2"),
        ("regexp_matches(sender, ^'a', 'g')", "'g' is not an option"),
        ("sender <<= ^'10.0.0.0/33'", "not a network"),
        ("sender <<= ^'10.0.0/8'", "not a network"),
        ("sender <<= ^'10.1.2.3/8'", "did you mean '10.0.0.0/8'"),
        ("^n <<= '10.0.0.0/8'", "needs text"),
        ("ts > now() - INTERVAL ^'2 fortnights'", "not an interval"),
        ("ts > now() - INTERVAL ^'2'", "not an interval"),
        ("ts > now() - INTERVAL 2 ^FORTNIGHT", "expected a unit"),
        ("ts > now() - INTERVAL ^1.5 DAY", "whole number"),
        ("ts > now() - INTERVAL ^:huge DAY", "whole number"),
        ("ts > now() - INTERVAL (^n) DAY", "not a column"),
        ("ts > now() ^- 7", "INTERVAL 7 DAY"),
        ("ts ^+ INTERVAL 1 DAY > now()", "other side"),
        ("ts > now(^1)", r"expected \)"),
        ("ts > ^INTERVAL 1 DAY", "cannot compare"),
    ],
)
def test_places(marked, message):
    """The `^` marks where the error must point."""
    with pytest.raises(QueryError, match=message) as caught:
        compiled(TABLE, marked.replace("^", ""), PARAMS)
    assert caught.value.position == marked.index("^")


def test_an_error_points_at_its_place():
    with pytest.raises(QueryError) as caught:
        compiled(TABLE, "n = 1 AND\nsender == = 'a'")
    first, *rest = str(caught.value).splitlines()
    assert "line 2, position 11" in first
    assert rest == ["  sender == = 'a'", "            ^"]


def test_an_ambiguous_name():
    assert resolve_column("ID", ["id", "other"]) == "id"
    with pytest.raises(QueryError, match="id, ID"):
        resolve_column("Id", ["id", "ID"])


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("(" * 100_000, "nested"),
        ("NOT " * 1000 + "ok", "nested"),
        ("n = " + "- " * 1000 + "1", "nested"),
        ("list_contains(" * 1000, "nested"),
        ("sender = '" + "a" * MAX_CHARACTERS + "'", "characters"),
        ("n IN (" + "1," * (MAX_TOKENS // 2) + "1)", "tokens"),
        ("sender LIKE '" + "_" * 10_001 + "'", "at most"),
    ],
    ids=range(7),
)
def test_past_the_limits(where, message):
    with pytest.raises(QueryError, match=message) as caught:
        compiled(TABLE, where)
    assert len(str(caught.value)) < 400


def test_at_the_limits():
    where = "n = 1"
    for level in range(MAX_DEPTH):
        where = f"(f = {level + 5} OR ok AND {where}) IS NOT FALSE"
    assert rows(TABLE, where) == [0]
    assert "ok" in str(compiled(TABLE, where))
    assert len(fingerprint(compiled(TABLE, where))) == 16
    long_values = ", ".join(f"'{n:0300}'" for n in range(10_000))
    assert rows(TABLE, f"sender NOT IN ({long_values})") == [0]
    assert rows(TABLE, "sender NOT ILIKE '" + "_%" * 5000 + "'") == [0]
    assert rows(TABLE, f"n < :huge AND f < :huge AND n < {'9' * 5000}", PARAMS) == [0, 1]
    assert len(fingerprint(compiled(TABLE, "list_contains(sender, :huge)", PARAMS))) == 16


_WORDS = """
    ( ) , = != < >= - :: ' " /* -- . : AND OR NOT IN IS NULL TRUE BETWEEN LIKE ILIKE ESCAPE FROM AS
    DISTINCT CAST list_contains DATE TIME TIMESTAMP WITH ZONE DECIMAL INT FLOAT BLOB BOOL TEXT
    + <<= search regexp_matches now current_date INTERVAL DAY MONTH
"""
_PATHS = ["sender.a", "record.amount", "nothing.a"]
_OTHERS = ["NULL", "(ok)", "(n = 1)", "'nan'", "now()", "INTERVAL 1 MONTH", "'::/0'"]
OPERANDS = st.sampled_from(
    [*TABLE.column_names, *_PATHS, *(f":{name}" for name in PARAMS), *_OTHERS]
) | st.sampled_from([literal for literals in LITERALS.values() for literal in literals])
PIECES = st.one_of(st.sampled_from(_WORDS.split()), OPERANDS, st.text(max_size=3))
FORMS = [
    "{} < {}",
    "{} IN ({}, {})",
    "{} BETWEEN {} AND {}",
    "{} LIKE {} ESCAPE {}",
    "list_contains({}, {})",
    "{} IS DISTINCT FROM {}",
    "search({}, {})",
    "regexp_matches({}, {}, {})",
    "{} <<= {}",
    "{} > {} - {}",
    "{} > {} + INTERVAL ({}) YEAR",
    "NOT {} OR -{} IS TRUE",
    *(f"{{}} = {{}}::{type}" for type in ("DATE", "TIME", "INT", "DECIMAL", "FLOAT", "BLOB")),
]


def answers_or_refuses(where):
    try:
        found = compiled(TABLE, where, PARAMS)
    except QueryError as error:
        assert "of the filter" in str(error) or "is empty" in str(error)
    else:
        assert str(found) and fingerprint(found)
        assert set(rows(TABLE, where, PARAMS)) <= {0, 1}


@given(st.lists(PIECES, max_size=10), st.sampled_from([" ", ""]))
def test_random_text(pieces, gap):
    answers_or_refuses(gap.join(pieces))


@given(st.permutations(range(3)), st.tuples(OPERANDS, OPERANDS, OPERANDS))
def test_random_operands(order, operands):
    for form in FORMS:
        answers_or_refuses(form.format(*(operands[i] for i in order)))


@given(filters(TABLE.select(range(7))), PIECES)
def test_mutated_filters(where, piece):
    tokens = tokenize(where)
    for at in range(min(len(tokens), 30)):
        answers_or_refuses(" ".join([*tokens[:at], piece, *tokens[at + 1 :]]))
        answers_or_refuses(" ".join(tokens[:at]))


def test_text_in_double_quotes_gets_a_hint():
    with pytest.raises(QueryError, match=r"unknown column .login.*single quotes"):
        rows(TABLE, 'sender = "login"')


@pytest.mark.parametrize(
    ("where", "ending"),
    [
        ("denied", "are eventID, eventName (to find a word, write search(column, 'word'))"),
        ("eventName = GetObject", "are eventID, eventName (text goes in single quotes)"),
        ("eventName IN ('a', s3.amazonaws.com)", "eventName (text goes in single quotes)"),
        ("evntName = 'a'", "did you mean eventName?"),
        ("name = 'a'", "did you mean eventName?"),
    ],
)
def test_an_unknown_word_gets_only_advice_that_fits(where, ending):
    with pytest.raises(QueryError) as refusal:
        rows(pa.table({"eventID": ["a"], "eventName": ["b"]}), where)
    assert f"{ending} (at position" in str(refusal.value)
