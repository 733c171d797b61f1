"""A pattern means the same for a value at the top and for one inside an object."""

import io
import json

import pytest

from index import QueryError
from tests.index.table.driving import opened

VALUES = ["vpc-id", {"name": "vpc-id"}, {"vpc-id": 1}, [{"name": "vpc-id"}], ["x"], {}, 15, None]


@pytest.mark.parametrize("fresh_rows", [1, 100])
@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("{} LIKE '%vpc-id%'", [0, 1, 2, 3]),
        ("{} NOT LIKE '%vpc-id%'", [4, 5, 6]),
        ("{} ILIKE '%NAME%'", [1, 3]),
        ("{} LIKE 'vpc%'", [0]),
        ("{} LIKE '{{%'", [1, 2, 3, 5]),
        ("regexp_matches({}, '1.$')", [2, 6]),
    ],
)
def test_an_object_is_its_json_text(condition, ids, fresh_rows):
    lines = (json.dumps({"v": each, "o": {"v": each}}) + "\n" for each in VALUES)
    t = opened("memory://", fresh_rows=fresh_rows).create_table("t", [])
    t.append(io.StringIO("".join(lines)))
    assert [list(t.ids(condition.format(path))) for path in ("v", "o.v")] == [ids, ids]


def test_a_struct_is_refused_with_a_way_forward():
    t = opened("memory://").create_table("t", [{"who": {"name": "ann"}}])
    with pytest.raises(QueryError, match=r'the struct column "who".* use search\(who, '):
        t.count("who LIKE '%ann%'")
