"""The filter that was meant, and telling a filter from words to look for."""

import pyarrow as pa
import pytest

from index import QueryError
from index.filters import compile_filter
from index.filters.hints import corrections, is_bare_text, search_for

WHO = pa.struct({"userName": pa.string(), "issuer": pa.struct({"userName": pa.string()})})
TEXTS = dict.fromkeys(["eventName", "ip", "error", "user id"], pa.string())
COLUMNS = TEXTS | {"ts": pa.timestamp("us"), "status": pa.int64(), "ok": pa.bool_(), "who": WHO}
NAMES = ["eventName", "ip", "error", '"user id"', "ts", "status", "ok"]
NAMES += ["who.userName", "who.issuer.userName"]


def check(where):
    compile_filter(where, None, COLUMNS)


def error_in(where):
    try:
        check(where)
    except QueryError as error:
        return error
    return None


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("eventName:ConsoleLogin", "eventName = 'ConsoleLogin'"),
        ('eventName: "Console Login"', "eventName = 'Console Login'"),
        ("eventName:error status:>=500", "eventName = 'error' AND status >= 500"),
        ("eventName:Get* AND error:*", "eventName LIKE 'Get%' AND error IS NOT NULL"),
        ("eventName:a_b*", r"eventName LIKE 'a\_b%' ESCAPE '\'"),
        ("eventName = ConsoleLogin", "eventName = 'ConsoleLogin'"),
        ('eventName = "it\'s"', "eventName = 'it''s'"),
        ("ip = 203.0.113.7", "ip = '203.0.113.7'"),
        ("ip = 2001:db8::1", "ip = '2001:db8::1'"),
        ("ip = fe80::abcd", "ip = 'fe80::abcd'"),
        ("ip = 10.0.0.0/8", "ip <<= '10.0.0.0/8'"),
        ("ip NOT IN (10.0.0.1, '10.0.0.2', a)", "ip NOT IN ('10.0.0.1', '10.0.0.2', 'a')"),
        ("error = arn:aws:iam::1:user/ann", "error = 'arn:aws:iam::1:user/ann'"),
        ("error LIKE %denied%", "error LIKE '%denied%'"),
        ("(ts >= 2025-03-01)", "(ts >= '2025-03-01')"),
        ("ts < 2025-03-01 10:15:00 AND ok", "ts < '2025-03-01 10:15:00' AND ok"),
        ("ts BETWEEN 2025-03-01 AND 2025-03-02", "ts BETWEEN '2025-03-01' AND '2025-03-02'"),
        ("error = \u2018O\u2019Brien\u2019 OR ok", "error = 'O\u2019Brien' OR ok"),
        ("“user id” = “ann”", "\"user id\" = 'ann'"),
        ("error != NULL", "error IS NOT NULL"),
        ("ip = null OR error = 'a = NULL'", "ip IS NULL OR error = 'a = NULL'"),
        ("WHERE ok && status = 1 || ip = error;", "ok AND status = 1 OR ip = error"),
        ("evntName = 'a:b = c' -- x = y", "eventName = 'a:b = c' -- x = y"),
        ("search(eror, 'a') AND ts > now()", "search(error, 'a') AND ts > now()"),
        ("statos BETWEEN 1 AND 2", "status BETWEEN 1 AND 2"),
    ],
)
def test_the_filter_that_was_meant_is_offered(typed, meant):
    assert corrections(typed, error_in(typed), NAMES, check) == [meant]
    assert not is_bare_text(typed, error_in(typed), NAMES)


def test_the_end_of_a_path_stands_for_each_path_that_has_it():
    for typed in ("userName = 'ann'", "username:ann"):
        assert corrections(typed, error_in(typed), NAMES, check) == [
            "who.userName = 'ann'",
            "who.issuer.userName = 'ann'",
        ]


@pytest.mark.parametrize(
    "typed", ["status = 1", "status BETWEEN 1 AND 2", "status >= NULL", "status = abc", "zzz = 1"]
)
def test_nothing_is_offered_that_is_the_same_or_does_not_run(typed):
    assert corrections(typed, error_in(typed), NAMES, check) == []


@pytest.mark.parametrize(
    "typed",
    [
        *(
            "404",
            "-1",
            "203.0.113.7",
            "error",
            "error.log",
            "[preauth]",
            '"Failed password"',
            "can't connect",
        ),
        *("POSSIBLE BREAK-IN ATTEMPT", "error: connection refused", "user is not allowed"),
        *("pam_unix(sshd:auth): failure; uid=0", "https://example.com/?a=1", "12:30:00", "(x"),
        *("arn:aws:iam::1:user/ann", "NOT denied", "denied OR slow", "AKIA1 AND status = 1"),
    ],
)
def test_words_and_pasted_log_text_are_no_filter(typed):
    assert is_bare_text(typed, error_in(typed), NAMES)


@pytest.mark.parametrize(
    "typed",
    [
        "ok",
        "NOT ok",
        "TRUE",
        "1 = 1",
        "zzz = 1",
        "error IS NUL",
        "ok AND zzz",
        "search(",
        "ip =",
        "eventName LIEK 'Get%'",
        "eventName 'Get'",
        "serach('ann')",
    ],
)
def test_a_filter_is_one_even_if_it_has_a_mistake(typed):
    assert not is_bare_text(typed, error_in(typed), NAMES)


def test_any_text_can_be_searched_for():
    assert search_for(" can't “Failed password” ") == "search('can''t \"Failed password\"')"
    assert search_for('"GET /a') == "search(' GET /a')"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("NOT denied", "NOT search('denied')"),
        ("a b OR NOT c", "search('a b') OR NOT search('c')"),
        ("AKIA1 AND eventName = 'Get'", "search('AKIA1') AND eventName = 'Get'"),
        ("'ann b'", """search('"ann b"')"""),
        ('FILE NOT FOUND "A OR B"', """search('FILE NOT FOUND "A OR B"')"""),
    ],
)
def test_capitals_join_searches(typed, meant):
    assert search_for(typed) == meant
