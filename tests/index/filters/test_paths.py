"""Paths into structs, maps, lists and JSON text."""

import json
from datetime import date

import pyarrow as pa
import pytest

from index.errors import QueryError
from index.filters import path_at, resolve_path
from tests.index.filters.running import batch_of, column, rows
from tests.index.filters.strategies import duckdb_rows

ACTORS = [
    {"name": "ann", "from": {"ip": "10.0.0.1", "port": 22}, "a b": 1, "raw": '{"k": [1]}'},
    {"name": None, "from": None, "a b": 2, "raw": "not JSON"},
    None,
    {"name": "bob", "from": {"ip": None, "port": 80}, "a b": None, "raw": '{"k": "v"}'},
]
RESOURCES = [
    [{"ARN": "x", "tags": ["p", "q"]}, None, {"ARN": "y", "tags": ["r"]}],
    [],
    None,
    [{"ARN": None, "tags": None}],
]
NESTED = pa.table(
    {
        "actor": ACTORS,
        "resources": RESOURCES,
        "labels": pa.array(
            [{"app": "web", "a.b": "c"}, {}, None, {"app": None}], pa.map_(pa.string(), pa.string())
        ),
        "codes": pa.array([{404: 1}, {200: 2}, None, {}], pa.map_(pa.int32(), pa.int64())),
        "flat.raw": ['{"k": 1}', None, "", '{"k": 2}'],
        "nothing": [None] * 4,
    }
)


def values(table, name):
    path = resolve_path(name, {field.name: field.type for field in table.schema})
    found = batch_of(table).values(path)
    found.validate(full=True)
    assert found.type == path.type
    return found.to_pylist()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("actor.from.ip", ["10.0.0.1", None, None, None]),
        ('"actor.from.port"', [22, None, None, 80]),
        ('ACTOR."A B"', [1, 2, None, None]),
        ("actor.a b", [1, 2, None, None]),
        ("actor.raw.k", ["[1]", None, None, "v"]),
        ("resources.arn", [["x", None, "y"], [], None, [None]]),
        ("resources.tags", [["p", "q", "r"], [], None, []]),
        ("labels.app", ["web", None, None, None]),
        ("labels.APP", [None] * 4),
        ('labels."a.b"', ["c", None, None, None]),
        ("codes.404", [1, None, None, None]),
        ("flat.raw.k", ["1", None, None, "2"]),
        ('"flat.raw".k', ["1", None, None, "2"]),
        ("nothing.a.b", [None] * 4),
    ],
)
def test_values(name, expected):
    for start in range(5):
        assert values(NESTED.slice(start), name) == expected[start:]


def test_structs_and_maps_agree_with_duckdb():
    wheres = [
        "actor.name = 'ann'",
        "actor.from.port NOT BETWEEN 1 AND 30",
        "actor.from.ip IS NULL",
        "actor.from IS NOT NULL",
        "(actor.name LIKE 'a%') IS NOT TRUE",
        'actor."a b" < actor.from.port',
        "labels.app IS DISTINCT FROM 'web'",
    ]
    assert [rows(NESTED, where) for where in wheres] == duckdb_rows(NESTED, wheres)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("list_contains(resources.ARN, 'y')", [0]),
        ("NOT list_contains(resources.tags, 'z')", [0]),
        ("resources.tags IS NULL", [1, 2, 3]),
        ("list_contains(actor.raw.k, 1)", [0]),
        ("\"actor.name\" = 'bob' OR flat.raw.k = 1", [0, 3]),
        ("nothing.a = 1 OR NOT search(nothing.a, 'a')", []),
    ],
)
def test_conditions(where, expected):
    assert rows(NESTED, where) == expected


def test_a_column_of_that_very_name_comes_first():
    table = pa.table({"a": [{"b": 1}], "a.b": [2], '"a.b"': [3]})
    names = ["a.b", "A.B", 'a."b"', '"a"."b"', '"a.b"']
    assert [values(table, name) for name in names] == [[2], [2], [2], [1], [3]]
    assert rows(table, 'a.b = 2 AND "a.b" = 2 AND "a"."b" = 1') == [0]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("user.nmae", 'did you mean "user.name"'),
        ("zzz", 'the columns are "user.name"$'),
        ("user..name", "unknown column"),
        ("", "unknown column"),
        (5, "must be a string"),
    ],
)
def test_unknown_names(name, message):
    with pytest.raises(QueryError, match=message):
        resolve_path(name, {"user.name": pa.string(), "_id": pa.int64()})


def test_a_path_follows_its_columns_type():
    narrow, wide = pa.struct({"a": pa.int8()}), pa.struct({"a": pa.int8(), "b": pa.int64()})
    assert path_at("c", ["b"], narrow) is None
    assert path_at("c", ["b"], pa.json_()).view == "any"
    path = path_at("c", ["b"], wide)
    assert (path.name, path.view, path.type) == ("c.b", "", pa.int64())


DOCUMENTS = [
    '{"a": 1, "b": 1.0}',
    '{"a": "1", "b": "1"}',
    '{"a": {"k": "Access denied"}, "b": 2}',
    '{"a": 1} trailing',
    '{"a": ' + "[" * 100_000 + "]" * 100_000 + "}",
    '["a", 1]',
]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("x.a IN (1, '1')", [0, 1]),
        ("x.a NOT IN (2, '2')", [0, 1, 2]),
        ("x.a BETWEEN 0 AND 1e0", [0, 1]),
        ("x.a = x.b", [0, 1]),
        ("x.b > n", [0]),
        ("x.a LIKE '1%'", [0, 1]),
        ("x.a IS DISTINCT FROM 1", [2, 3, 4, 5]),
        ("search(x.a, 'denied')", [2]),
        ("search(x, 'trailing') OR x LIKE '[%'", [3, 5]),
        ("list_contains(x, 'a')", [5]),
    ],
)
def test_kinds_in_json(where, expected):
    table = column(DOCUMENTS, pa.json_()).append_column("n", [range(6)])
    assert rows(table, where) == expected


def test_more_json_than_is_decoded_at_once():
    table = column([f'{{"a": [{n}]}}' for n in range(20_000)])
    assert rows(table, "list_contains(x.a, 19999) OR list_contains(x.a, 0)") == [0, 19_999]


TIMES = [
    "2025-03-01T10:00:00Z",
    "2025-03-01T12:00:00.5+02:00",
    "2025-02-30T10:00:00Z",
    "2025-03-01 10:00",
    "2025-03-02",
    "epoch",
    None,
]


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize("count", [2, 3, len(TIMES)])
@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("x.at = TIMESTAMP '2025-03-01 10:00'", [0, 3]),
        ("x.at > TIMESTAMP '2025-03-01 10:00'", [1, 4]),
        ("x.at BETWEEN DATE '2025-03-01' AND TIMESTAMP '2025-03-01 10:00:00.5'", [0, 1, 3]),
        ("x.at IN (DATE '2025-03-02', 'epoch')", [4, 5]),
        ("x.at NOT IN (DATE '2025-03-02')", [0, 1, 2, 3, 5]),
        ("x.at > day", [0, 1, 3, 4]),
        ("day >= x.at", []),
    ],
)
def test_nested_text_compares_as_a_time(as_json, count, where, expected):
    objects = [{"at": each} for each in TIMES[:count]]
    table = column(list(map(json.dumps, objects)) if as_json else objects)
    table = table.append_column("day", [[date(2025, 3, 1)] * count])
    assert rows(table, where) == [row for row in expected if row < count]
