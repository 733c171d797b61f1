"""Events give the same answers however they are split into loads."""

import io
import json

import pytest

from tests.index.table.driving import opened


def loaded(loads, **limits):
    t = opened("memory://", **limits).create_table("t", [])
    for events in loads:
        t.append(io.StringIO("".join(json.dumps(each) + "\n" for each in events)))
    return t


KEYS = [{"Code": "no"}, {"code": "no"}, {"code": "ok", "Code": "no"}, {"Code": "ok"}, {"n": 1}]


@pytest.fixture(params=[[KEYS], [[each] for each in KEYS]], ids=["together", "apart"])
def twins(request):
    return loaded([[each | {"o": each} for each in events] for events in request.param])


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("{}code = 'no'", [0, 1]),
        ("{}Code = 'no'", [0, 1, 2]),
        ("{}code != 'no'", [2, 3]),
        ("NOT ({}Code LIKE 'n%')", [3]),
        ("{}code IS NULL", [4]),
        ("search({}code, 'ok')", [2, 3]),
        ("{0}code = {0}Code", [0, 1, 3]),
    ],
)
def test_a_name_means_its_exact_key_or_else_the_only_one_in_any_case(twins, condition, ids):
    for table in (twins, twins.where("TRUE")):
        assert [list(table.ids(condition.format(at))) for at in ("", "o.")] == [ids, ids]


def test_a_sigma_rule_finds_a_key_in_another_case(twins, tmp_path):
    rule = "title: refused\nlogsource: {product: x}\ndetection: {s: {code: 'no'}, condition: s}\n"
    (tmp_path / "rule.yml").write_text(rule)
    assert twins.detect(tmp_path)["row"].to_pylist() == [0, 1]


def test_a_twin_of_another_type_meets_no_condition_that_does_not_suit_it():
    t = loaded([[{"code": "no", "Code": 1}, {"Code": 2}, {"code": "ok"}]])
    assert list(t.ids("code LIKE 'o%'")) == [2]
    assert list(t.ids("Code > 0")) == [0, 1]


def test_the_columns_of_a_header_stay_apart():
    t = opened("memory://").create_table("t", io.StringIO("id,ID\n1,\n,2\n"))
    assert list(t.ids("id IS NULL")) == [1]


@pytest.mark.parametrize(
    ("value", "condition", "ids"),
    [
        ("2025-03-01", "d < '2025-03-01 08:30'", [0]),
        ("2025-03-01", "d IN ('2025-03-01 08:30')", []),
        ("2025-03-01", "d >= '2025-03-01 08:30'", [1]),
        ("2025-03-01T10:00:00Z", "d < '2025-03-01T10:00:00.0000004Z'", [0]),
    ],
)
def test_a_quoted_time_is_not_rounded_to_the_type_that_a_mixed_column_had(value, condition, ids):
    events = [{"d": value}, {"d": "soon"}]
    for loads in ([events], [events[:1], events[1:]]):
        assert list(loaded(loads, fresh_rows=0).ids(condition)) == ids


@pytest.mark.parametrize("fresh_rows", [0, 100])
def test_a_list_that_a_column_of_text_holds_is_found_with_or_without_an_index(fresh_rows):
    t = loaded([[{"ports": "[22,80]"}, {"ports": "[443]"}]], fresh_rows=fresh_rows)
    assert list(t.ids("list_contains(ports, 22)")) == [0]
    assert list(t.ids("NOT list_contains(ports, 22)")) == [1]
