"""Data loaded one part at a time gives the same table as the same data loaded together."""

import io
import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import index
from index import Files, InputError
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


@pytest.mark.parametrize(
    "values",
    [(2**53 + 1, 0.5), (-1, 2**64 - 1), ("9999-01-01T00:00:00Z", "2025-01-01T00:00:00.000000001Z")],
)
@pytest.mark.parametrize("new_only", [False, True])
def test_a_stored_value_that_no_wider_type_holds_stops_no_load(write, values, new_only):
    first, second = (write(json.dumps({"x": v}), f"{n}.jsonl") for n, v in enumerate(values))
    with index.open(MemoryBlob()) as db:
        table = db.create_table("t", first)
        table.append(Files(second, new_only=new_only))
        assert table.scan().read_all()["x"].to_pylist() == list(map(str, values))


@pytest.mark.parametrize("order", [1, -1])
def test_cells_of_csv_mean_the_same_in_any_order_of_files(write, order):
    files = [write(f"id,ms\n1,{ms}\n", f"{ms}.csv") for ms in ("-", 9, 1200, "timeout")][::order]
    with index.open(MemoryBlob()) as db:
        table = db.create_table("t", files[0])
        for file in files[1:]:
            table.append(file)
        assert table.aggregate(["max(ms) AS most"]).to_pylist() == [{"most": 1200}]
        assert (table.count("ms > 50"), table.count("ms = 'timeout'")) == (1, 1)


def test_codes_stay_text_when_a_later_file_has_no_leading_zero(write):
    with index.open(MemoryBlob()) as db:
        table = db.create_table("t", write("id,zip\n1,0870\n", "1.csv"))
        table.append(write("id,zip\n2,1234\n", "2.csv"))
        assert table.scan(as_json=True).read_all()["zip"].to_pylist() == ["0870", "1234"]
        assert table.aggregate(["min(zip) AS least"]).to_pylist() == [{"least": "0870"}]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('{"a":[NaN,-Infinity,1e999]}', "{'a': [nan, -inf, inf]}"),
        ('{"a":1,"a":2}', "{'a': 2}"),
        ('{"a":' + "9" * 5000 + "}", "{'a': inf}"),
        ("12345678901234567.89", "1.2345678901234568e+16"),
        ("[" * 300 + "]" * 300, "[" * 300 + "]" * 300),
    ],
    ids=range(5),
)
def test_odd_values_come_back_as_they_were(text, shown):
    with index.open(MemoryBlob()) as db:
        table = db.create_table("t", io.StringIO(f'{{"x": {text}}}'))
        assert table.scan(as_json=True).read_all()["x"].to_pylist() == [text]
        assert str(table.scan().read_all()["x"][0].as_py()) == shown


@pytest.mark.parametrize("form", [_as_file, list, pa.Table.from_pylist])
def test_a_declared_struct_gains_fields_but_refuses_another_shape(form):
    with index.open(MemoryBlob()) as db:
        table = db.create_table("t", pa.schema({"s": pa.struct({"a": pa.int64()})}))
        table.append(form([{"s": {"a": 1, "b": "x"}}]))
        with pytest.raises(index.InputError, match=r"not fit .*struct"):
            table.append(form([{"s": {"a": "x"}}]))
        assert table.scan().read_all().to_pylist() == [{"s": {"a": 1, "b": "x"}}]


def test_a_partition_value_of_another_kind_stops_no_load(tmp_path):
    folders = [tmp_path / f"month={month}" for month in ("03", "unknown", "04")]
    for folder in folders:
        folder.mkdir()
        (folder / "a.jsonl").write_text('{"n": 1}')
    with index.open(MemoryBlob()) as db:
        table = db.create_table("t", folders[0])
        for folder in folders[1:]:
            table.append(folder)
        months = table.scan(as_json=True).read_all()["month"].to_pylist()
        assert list(map(json.loads, months)) == [3, "unknown", 4]


@pytest.mark.parametrize("later", [[], [{"tags": ["a"]}]])
def test_an_empty_list_holds_no_value_whatever_the_others_hold(later):
    with index.open(MemoryBlob()) as db:
        table = db.create_table("t", _as_file([{"tags": []}, {"tags": None}, *later]))
        for where in ("tags != 'a'", "tags NOT IN ('a', 'b')", "NOT tags < 'a'"):
            assert list(table.ids(where))[:1] == [0]
            assert 1 not in table.ids(where)


def test_naming_the_type_that_a_column_has_stops_its_drift():
    t = index.open("memory://").create_table("t", io.StringIO("n\n1\n"))
    t.set_type("n", "int64")
    with pytest.raises(InputError, match="word"):
        t.append(io.StringIO("n\nword\n"))
    assert t.schema.types == [pa.int64()]


@pytest.mark.parametrize("text", ['{{"At": {}}}\n', "At\n{}\n"])
@pytest.mark.parametrize(("kind", "unit"), [("timestamp", 1), ("timestamp[ms]", 1000)])
def test_numbers_go_on_loading_into_a_column_that_became_times(text, kind, unit):
    t = index.open("memory://").create_table("t", [{"at": 1_700_000_001 * unit}])
    t.set_type("at", kind)
    t.append(io.StringIO(text.format(1_700_000_002 * unit)))
    assert [each.second for each in t.scan().read_all()["at"].to_pylist()] == [21, 22]
