"""Substrings, regular expressions and networks."""

import ipaddress
import re
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from index.filters.substrings import has_substring
from tests.index.filters.naive_search import is_inside
from tests.index.filters.running import column, rows
from tests.index.filters.strategies import duckdb_rows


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
