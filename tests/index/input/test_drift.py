"""Data loaded one part at a time gives the same table as the same data loaded together."""

import io
import json

from hypothesis import given, settings
from hypothesis import strategies as st

import index
from index import Files
from persist.blob import MemoryBlob

_KEYS = st.sampled_from("abc")
_LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-3, 3),
    st.sampled_from([0.5, 2.0, 1e300, "x", "5", "", "{}", "2025-03-01"]),
)
_VALUES = st.recursive(
    _LEAVES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=5,
)
_ROWS = st.fixed_dictionaries(
    {"n": st.integers(0, 3) | st.just(0.5)},
    optional={
        "object": st.dictionaries(_KEYS, _VALUES, max_size=3),
        "list": st.lists(_VALUES, max_size=2),
        "either": st.lists(_LEAVES, max_size=1) | st.dictionaries(_KEYS, _LEAVES) | st.just("x"),
    },
)


def _meaning(value):
    """A value without its null fields, which a struct cannot tell from missing ones."""
    if isinstance(value, dict):
        return {key: _meaning(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_meaning(item) for item in value]
    return (bool, value) if isinstance(value, bool) else value


def _contents(table):
    def parsed(value):
        return json.loads(value) if isinstance(value, str) and value != "x" else value

    rows = table.scan().read_all().to_pylist()
    return [_meaning({name: parsed(value) for name, value in row.items()}) for row in rows]


def _paths(kind, path=""):
    """The kind of value at each path, whatever the order of fields and the width of numbers."""
    inner = [kind.field(i) for i in range(kind.num_fields)]
    found = {path: str(kind).partition("<")[0].replace("double", "int64")}
    for field in inner:
        found |= _paths(field.type, f"{path}.{field.name}")
    return found


def _as_file(rows):
    return io.StringIO("".join(json.dumps(row) + "\n" for row in rows))


@settings(max_examples=60, deadline=None)
@given(st.lists(st.lists(_ROWS, min_size=1, max_size=2), min_size=2, max_size=4), st.booleans())
def test_one_at_a_time_equals_together(parts, compact):
    everything = [row for part in parts for row in part]
    with index.open(MemoryBlob()) as db:
        tables = [db.create_table("together", Files([_as_file(part) for part in parts]))]
        for name, form in (("files", _as_file), ("rows", list)):
            tables.append(db.create_table(name, form(parts[0])))
            for part in parts[1:]:
                tables[-1].append(form(part))
                if compact:
                    db.compact()
        shapes = [{f.name: _paths(f.type) for f in table.schema} for table in tables]
        assert shapes[0] == shapes[1] == shapes[2]
        for table in tables:
            assert _contents(table) == [_meaning(row) for row in everything]


def test_paths_work_after_a_column_has_become_json_text():
    parts = [{"name": "a", "size": 5, "acl": ""}, {"name": "a", "size": "5"}, {"acl": ["own"]}]
    with index.open(MemoryBlob()) as db:
        table = db.create_table("t", _as_file([{"p": parts[0]}]))
        for part in parts[1:]:
            table.append(_as_file([{"p": part}]))
        expected = {"p.name = 'a'": [0, 1], "p.size = 5": [0, 1], "p.size > 5": []}
        expected["list_contains(p.acl, 'own')"] = [2]
        assert {where: list(table.ids(where)) for where in expected} == expected
