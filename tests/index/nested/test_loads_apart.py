"""Events give the same answers however they are split into loads."""

import io
import json
from decimal import Decimal

import pyarrow as pa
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


def layouts(values):
    """Yield a table and a path for each place in which the values may lie."""
    events = [{"n": n, "v": v, "o": {"v": v}} for n, v in enumerate(values)]
    for loads in ([events], [[each] for each in events]):
        for fresh_rows in (0, 100):
            t = loaded(loads, fresh_rows=fresh_rows)
            yield from ((t, path) for path in ("v", "o.v"))


def findings(t, path, where):
    rows = t.compare(where).to_pylist()
    return [(row["value"], row["count"]) for row in rows if row["path"] == path]


@pytest.mark.parametrize("others", [[], ["none"]])
def test_a_fraction_in_another_row_gives_a_long_number_no_exponent(others):
    for t, path in layouts([123456789012, 0.5, 123456789012, 1740817800000.5, *others]):
        assert list(t.ids(f"search({path}, '123456789012')")) == [0, 2]
        assert list(t.ids(f"search({path}, '1740817800000.5')")) == [3]
        assert t.hunt(["123456789012"])["count"].to_pylist() == [2, 2]
        assert findings(t, path, "n IN (0, 2)") == [("123456789012", 2)]
        if others:
            assert t.facet(path, limit=1) == {"123456789012": 2}


def test_a_sigma_rule_sees_no_exponent_in_a_long_number(tmp_path):
    detection = "{s: {v: '123456789012'}, condition: s}"
    (tmp_path / "r.yml").write_text(f"title: r\nlogsource: {{product: x}}\ndetection: {detection}")
    assert loaded([[{"v": 123456789012}, {"v": 0.5}]]).detect(tmp_path)["row"].to_pylist() == [0]


def test_a_pattern_sees_the_same_in_a_mixed_value_with_or_without_an_index():
    for t, path in layouts(["true", True, 1.0, {"a": "true"}]):
        assert list(t.ids(f"{path} LIKE '%true%'")) == [0, 3]
        assert list(t.ids(f"{path} LIKE '1._'")) == []


@pytest.mark.parametrize(
    ("values", "true", "false"),
    [
        ([1, 0, -2, None], [0, 2], [1]),
        ([1, 0, -2, None, "n/a", True], [0, 2, 5], [1, 4]),
        ([[False, True], [False], []], [0], [1, 2]),
    ],
)
def test_a_value_is_the_same_condition_whatever_lies_beside_it(values, true, false):
    for t, path in layouts(values):
        assert [list(t.ids(path)), list(t.ids(f"NOT {path}"))] == [true, false]


@pytest.mark.parametrize(
    ("ends", "ids"),
    [("'timeout' AND '85'", [1, 2, 3]), ("85 AND 'timeout'", [0, 3]), ("'b' AND 85", [1, 2])],
)
def test_a_value_beyond_one_end_is_not_between_though_the_other_is_unknown(ends, ids):
    for t, path in layouts([9, 1200, "a", "z"]):
        assert list(t.ids(f"{path} NOT BETWEEN {ends}")) == ids


def test_a_pasted_term_is_found_though_a_bracket_follows_its_colour_code():
    term = "\x1b[32m[INFO]"
    for t, path in layouts([f"{term}\x1b[0m started", "\x1b[32mnfo]"]):
        assert list(t.ids(f"search({path}, :term)", {"term": term})) == [0]
        hunted = [t.hunt([term], f"n = {n}")["count"].to_pylist() for n in (0, 1)]
        assert hunted == [[1, 1], []]


def test_a_date_is_its_midnight_once_its_column_has_times():
    days = [{"n": 0, "d": "2025-03-01"}, {"n": 1, "d": "2025-03-01"}]
    t = loaded([days[:1], [days[1], {"n": 2, "d": "2025-03-01 08:30"}]], fresh_rows=0)
    assert findings(t, "d", "n < 2") == [("2025-03-01T00:00:00", 2)]
    assert t.fields()["kinds"][0].as_py() == ["time"]


def test_a_number_is_found_as_it_prints_once_its_column_is_wider():
    t = opened("memory://", fresh_rows=0).create_table("t", pa.table({"price": [Decimal("1.5")]}))
    t.append(pa.table({"price": [Decimal("1.50"), Decimal("1.25")]}))
    assert list(t.ids("search('1.50')")) == [0, 1]
    assert t.hunt(["1.50"])["count"].to_pylist() == [2]


def test_fields_gives_the_kinds_of_the_matches_alone():
    for t, path in layouts(["2025-03-01", "2025-03-02", "2025-03-03", "soon"]):
        kinds = {row["path"]: row["kinds"] for row in t.fields("n < 3").to_pylist()}
        assert kinds[path] == ["time"]


@pytest.mark.parametrize(
    "keys",
    [
        [-1.5, 9, 1200, "007", "timeout", None],
        ["0870", "1200", "9", None],
        ["2025-03-01T10:00:00+02:00", "2025-03-01T09:00:00Z", None],
    ],
)
def test_groups_come_in_the_order_of_what_their_keys_mean(keys):
    t = loaded([[{"n": n, "o": {"v": key}} for n, key in enumerate(keys)][::-1]])
    groups = t.aggregate(["min(n) AS n", "median(n) AS middle"], by=["o.v"])
    assert groups["n"].to_pylist() == groups["middle"].to_pylist() == list(range(len(keys)))
    assert t.histogram("n", every=100, by="o.v")["o.v"] == groups["o.v"]


@pytest.mark.parametrize("others", [[], ["soon"]])
def test_a_time_with_nanoseconds_equals_itself(others):
    times = [f"2025-03-01T08:30:00.{fraction}Z" for fraction in (123456, 123456400, 123456789)]
    for t, path in layouts([*times, *others]):
        found = [
            list(t.ids(f"n < 3 AND {condition.format(path, times[1], times[2])}"))
            for condition in ("{} = '{}'", "{} < '{}'", "NOT {} <= '{}'", "{} IN ('{}', '{}')")
        ]
        assert found == [[1], [0], [2], [1, 2]]
