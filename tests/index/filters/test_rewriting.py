"""Changes to a filter's text that keep its strings, comments and spacing."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from index.filters.rewriting import columns_in, in_zone, with_fixed_clock, with_renamed

NOW = datetime(2025, 3, 1, 23, 30, tzinfo=UTC)


def test_the_clock_is_fixed_wherever_it_is_read():
    where = "a > NOW( ) - INTERVAL 1 DAY /* now() */ AND b = 'now()' AND c.today < current_date - 7"
    assert with_fixed_clock(where, NOW, []) == (
        "a > TIMESTAMPTZ '2025-03-01 23:30:00.000000Z' - INTERVAL 1 DAY /* now() */ "
        "AND b = 'now()' AND c.today < DATE '2025-03-01' - 7"
    )
    assert with_fixed_clock("current_date = now", NOW, ["Current_Date"]) == "current_date = now"


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("m.at >= '2025-03-01 10:00:00.123456789'", "m.at >= '2025-03-01 15:00:00.123456789Z'"),
        ("'2025-07-01' < m.at", "'2025-07-01 04:00:00Z' < m.at"),
        (
            "m.at BETWEEN TIMESTAMP '2025-03-01T10:00' AND '2025-11-02 01:30'",
            "m.at BETWEEN TIMESTAMP '2025-03-01 15:00:00Z' AND '2025-11-02 05:30:00Z'",
        ),
        ("m.at = '2025-03-01 10:00:00Z' OR api = '2014-03-28' OR m.at > DATE '2025-03-01'", None),
        ("m.at = '2025-02-30' OR m.at < '9999-12-31 23:00' /* open", None),
    ],
)
def test_times_without_a_zone_are_read_in_the_one_that_is_given(typed, read):
    where, times = in_zone(typed, ZoneInfo("America/New_York"), "m.at".__eq__)
    assert where == (read or typed)
    assert bool(times) == bool(read)


def test_only_columns_are_renamed():
    where = """a.a = 'a' AND search("a", 'x') AND date > DATE '2025-03-01' AND b.a IS NULL -- a"""
    assert columns_in(where) == ["a", "a", "date", "b"]
    assert with_renamed(where, {"a": "x y", "search": "s", "date": "day"}) == (
        """"x y".a = 'a' AND search("x y", 'x') AND day > DATE '2025-03-01' AND b.a IS NULL -- a"""
    )
