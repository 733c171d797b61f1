"""Integers that a float would round stay apart, whatever lies beside them."""

from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from index.values.ordering import number_keys
from tests.index.nested.test_loads_apart import layouts, loaded
from tests.index.table.driving import opened

ID = 1234567890123456789
RISING = [-1e300, -ID - 1, -ID, 1.5, 2**53, 2**53 + 1, ID, ID + 1, 2**64, 2**64 + 1]


@pytest.mark.parametrize("others", [[], ["none"]])
def test_they_are_counted_shown_and_ordered_one_by_one(others):
    values = RISING[::-1] + others
    rising = [*range(len(RISING))[::-1], *range(len(RISING), len(values))]
    for t, path in layouts(values):
        assert t.facet(path, "n IN (2, 3)") == {str(ID): 1, str(ID + 1): 1}
        assert t.take([3], [path])[path].to_pylist() == [str(ID)]
        assert t.aggregate([f"count(DISTINCT {path}) AS n"])["n"][0].as_py() == len(values)
        assert t.aggregate(["min(n) AS n"], by=[path])["n"].to_pylist() == rising
        scanned = t.scan(columns=["n"], order_by=path).read_all()
        assert scanned["n"].to_pylist() == rising
        paged, cursor = [], None
        for _ in values:
            page = t.page(order_by=path, descending=False, limit=1, cursor=cursor)
            paged, cursor = paged + page.ids, page.cursor
        assert (paged, cursor) == (rising, None)


def test_a_path_is_a_number_again_without_them():
    for t, path in layouts([ID, 1.5, 2]):
        assert t.where("n > 0").facet(path) == {1.5: 1, 2: 1}
        t.delete("n = 0")
        assert t.facet(path) == {1.5: 1, 2: 1}


def test_a_page_with_a_small_budget_shows_them_whole():
    t = loaded([[{"o": {"v": v}}] for v in (1.5, ID)], fresh_rows=0)
    assert t.page(columns=["o.v"], budget=1, limit=1).rows["o.v"].to_pylist() == [str(ID)]


@pytest.mark.parametrize("number", [ID, 10**30])
def test_text_that_spells_one_does_not_equal_its_neighbour(number):
    values = [str(number), str(number + 1), number, number + 1, "none"]
    for t, path in layouts(values):
        assert [list(t.ids(f"{path} {sign} {number}")) for sign in "=>"] == [[0, 2], [1, 3]]
    t = loaded([[{"o": {"v": each, "w": number}} for each in values]])
    assert [list(t.ids(f"o.v {sign} o.w")) for sign in "=>"] == [[0, 2], [1, 3]]


def test_decimals_under_keys_in_two_cases_keep_their_fractions():
    rows = [{"v": Decimal("1.25"), "V": None}, {"v": None, "V": Decimal("1.5")}]
    t = opened("memory://").create_table("t", pa.table({"o": rows}))
    assert t.facet("o.v") == {Decimal("1.25"): 1, Decimal("1.5"): 1}
    assert t.aggregate(["sum(o.v) AS total"])["total"][0].as_py() == Decimal("2.75")


@given(st.integers(1 - 10**38, 10**38 - 2), st.floats(allow_nan=False))
def test_keys_sort_as_python_compares_numbers(integer, fraction):
    integers, floats = [integer, integer + 1], [fraction, float(integer)]
    arrays = [pa.array(integers, pa.decimal128(38, 0)), pa.array(floats)]
    keys = [key for array in arrays for key in number_keys(array).to_pylist()]
    numbers = integers + floats
    assert [a < b for a in keys for b in keys] == [a < b for a in numbers for b in numbers]
    assert number_keys(pa.array(list(map(str, integers)))).to_pylist() == keys[:2]
