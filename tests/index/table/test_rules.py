"""What a table remembers and refuses: files, reading options, strictness, types and alters."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import index
from index import Files, InputError
from persist import RejectedError
from persist.testing import FaultyBlob
from tests.index.table.driving import BATCHES, ENTRIES, NOW, column, events, opened, rows

REQUIRED = pa.schema([pa.field("a", pa.int64(), nullable=False), ("b", pa.int32())])


@pytest.fixture(params=["here", "executor"])
def where(request):
    """The options that make a load run in this thread, or on an executor."""
    with ThreadPoolExecutor(2) as pool:
        yield {"executor": pool} if request.param == "executor" else {}


@pytest.fixture
def write(tmp_path):
    def write(name, data):
        if isinstance(data, pa.Table):
            pq.write_table(data, tmp_path / name)
        else:
            (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in data))
        return tmp_path / name

    return write


def test_each_file_lands_once(db, write, tmp_path, where, caplog):
    new = Files(tmp_path, new_only=True)
    write("1.jsonl", [{"n": 1}])
    t = db.create_table("t", new, **where)
    second = write("2.jsonl", [{"n": 2}])
    version = t.append(new, **where)
    assert t.history(1)[0].files == [str(second)]
    assert (t.append(new, **where), t.version, caplog.text) == (version, version, "")
    t.restore(version - 1)
    t.append(new, **where)
    assert column(t, "n") == [1, 2]


@pytest.mark.parametrize("more", [False, True])
def test_of_racing_jobs_each_takes_what_the_other_has_not(db, other, blob, write, where, more):
    t = db.create_table("t", [{"n": 0}], key="n")
    first = write("1.jsonl", [{"n": 1}])
    mine = [first, write("2.jsonl", [{"n": 2}])] if more else [first]
    rival = other.table("t")
    blob.on("before", "put", ENTRIES, lambda _: rival.append(Files(first, new_only=True)))
    t.append(Files(mine, new_only=True), **where)
    assert (column(t, "n"), db.verify()) == ([0, 1, 2][: 2 + more], [])


class Killed(BaseException):
    pass


def kill(_):
    raise Killed


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_job_that_is_killed_at_any_write_can_be_run_again(write, when):
    new = Files(write("1.parquet", events(1, 9000)), new_only=True)
    for step in count():
        blob = FaultyBlob()
        t = index.open(blob).create_table("t", events(0, 1))
        blob.on(when, "put", "", kill, skip=step)
        try:
            t.append(new)
            break
        except Killed:
            again = index.open(blob.inner).table("t")
            again.append(new)
            assert again.count() == 9000
    assert step >= 3


def test_reading_options_are_remembered(db, write, where):
    first = Files(write("1.jsonl", [{"a": {"b": 1}, "z": 1}]), flatten="a", types={"z": "string"})
    t = db.create_table("t", first, **where)
    t.append(write("2.jsonl", [{"a": {"b": 2}, "z": 2}]), **where)
    t.append([{"a": {"b": 3}}])
    assert rows(t) == [{"a.b": 1, "z": "1"}, {"a.b": 2, "z": "2"}, {"a.b": 3, "z": None}]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pa.table({"a": [1], "c": [1]}), "'c'.*no such column"),
        (pa.table({"a": [1], "b": [0.5]}), "'b'.*int32 cannot become"),
        (pa.table({"a": [None, 1]}), "'a' is not nullable"),
        (pa.table({"b": pa.array([1], "int32")}), "'a' is not nullable"),
    ],
)
def test_a_strict_table_refuses(db, write, where, data, message):
    t = db.create_table("t", REQUIRED, strict=True)
    with pytest.raises(InputError, match=message):
        t.append(write("1.parquet", data), **where)
    assert (t.schema, t.count()) == (REQUIRED, 0)


def test_a_strict_table_takes_values_that_fit_its_types(db, write, where):
    t = db.create_table("t", REQUIRED, strict=True)
    t.append([{"a": 1, "b": 2}])
    t.append(write("1.parquet", pa.table({"a": [3], "b": [4]})), **where)
    t.update("a = 1", {"b": 5})
    assert (t.schema, column(t, "b")) == (REQUIRED, [4, 5])
    with pytest.raises(InputError, match="'a' is not nullable"):
        t.update("TRUE", {"a": None})


def test_a_column_is_required_only_while_every_row_has_it(db, write, where):
    one = write("1.parquet", pa.table({"a": [1], "b": [1]}, schema=REQUIRED))
    other = write("2.parquet", pa.table({"b": [2] * 140_000}))
    assert db.create_table("one", one, **where).schema == REQUIRED
    for name, files in {"first": [one, other], "last": [other, one]}.items():
        t = db.create_table(name, files, ["a"], **where)
        assert (t.schema.field("a").nullable, t.count("a IS NULL")) == (True, 140_000)
        assert t.indexed == ["a"]


def test_exist_ok_returns_the_table_as_it_is(db, other, blob):
    blob.on("before", "put", ENTRIES, lambda _: other.create_table("t", [{"k": 1}], key="k"))
    assert rows(db.create_table("t", [{"k": 2}], key="k", exist_ok=True)) == [{"k": 1}]
    assert rows(db.create_table("t", "no such file", exist_ok=True)) == [{"k": 1}]
    with pytest.raises(InputError, match="has the key 'k', not 'j'"):
        db.create_table("t", [{"j": 1}], key="j", exist_ok=True)


@pytest.mark.parametrize("fresh", [False, True])
def test_integers_that_no_float_holds_stay_whole_beside_fractions(db, write, where, fresh):
    data, half = [{"n": 1}, {"n": 2**53 + 1}], write("1.jsonl", [{"n": 0.5}])
    t = db.create_table("t", data[: 2 - fresh])
    t.append(data[2 - fresh :])
    with pytest.raises(InputError, match=rf"'n'.*{2**53 + 1}"):
        t.append([{"n": 0.5}])
    t.append(half, **where)
    assert column(t, "n") == ["1", str(2**53 + 1), "0.5"]
    assert (t.count("n < 1.5"), t.count(f"n = {2**53}"), db.verify()) == (2, 0, [])


def test_a_rival_that_brings_fractions_meets_a_loads_own_integers(db, other, blob):
    t = db.create_table("t", [{"n": 1}])
    blob.on("before", "put", ENTRIES, lambda _: other.table("t").append([{"n": 0.5}]))
    with pytest.raises(InputError, match=str(2**53 + 1)):
        t.append([{"n": 2**53 + 1}])
    assert column(t, "n") == [1, 0.5]


def test_text_for_a_column_declared_as_numbers_names_the_command(db, write, where):
    t, text = db.create_table("my t", [{"n": 1}]), write("1.jsonl", [{"n": "many"}])
    t.set_type("n", "int32")
    with pytest.raises(InputError, match="bitstrata alter STORE 'my t' --type n=string"):
        t.append(text, **where)
    t.set_type("n", "string")
    t.append(text, **where)
    assert column(t, "n") == ["1", "many"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop_column("k"), "'k' is the table's key"),
        (lambda t: t.drop_index("k"), "'k' is the table's key"),
        (lambda t: t.drop_column("nope"), "nope"),
        (lambda t: t.drop_index("s", "search"), "'s' does not have a search index"),
        (lambda t: t.create_index("n", "search"), "'n' has type int64"),
        (lambda t: t.add_column("S", "int64"), "a column 's' already"),
        (lambda t: t.add_column("x", "whole"), "whole"),
        (lambda t: t.rename_column("n", "s"), "a column 's' already"),
        (lambda t: t.set_type("s", "int64"), "'s' cannot become int64.*'x'"),
        (lambda t: t.set_type("k", "float64"), "'k' cannot become.*'1.0'"),
        (lambda t: t.update("TRUE", {"k": "3"}), "only one can have the key k = '3'"),
        (lambda t: t.update("n = 1", {"k": "1.0"}), "the key k = '1.0' already"),
        (lambda t: t.update("n = 1", {"k": None}), "key column 'k'"),
        (lambda t: t.update("n = 1", {"n": "x"}), "'n'.*'x'"),
        (lambda t: t.update("n = 1", {"n": 1, "N": 2}), "two values for column 'n'"),
    ],
)
def test_a_change_that_cannot_hold_is_refused_whole(db, change, message):
    t = db.create_table("t", pa.table({"k": ["1", "1.0"], "n": [1, 2], "s": ["7", "x"]}), key="k")
    with pytest.raises(InputError, match=message):
        change(t)
    assert t.version == 1


def test_a_key_can_be_updated_and_retyped(db):
    t = db.create_table("t", pa.table({"k": ["1", "2"]}), key="k")
    t.update("k = '1'", {"k": "1"})
    t.update("k = '2'", {"k": "3"})
    assert t.update("k = '9'", {"k": "3"}) == t.version
    t.set_type("k", "int64")
    t.upsert([{"k": 3}])
    assert (column(t, "k"), db.verify()) == ([1, 3], [])


def test_a_table_may_have_rows_with_no_values_and_no_columns(db):
    t = db.create_table("t", [{"a": 1}])
    t.append([{"a": None}])
    db.compact()
    t.append([{"a": 2}])
    t.drop_column("a")
    t.delete("_id = 0")
    db.compact()
    t.append([{"a": "new"}])
    assert (column(t, "a"), db.verify()) == ([None, None, "new"], [])


def test_most_alters_are_one_small_commit_that_reads_no_row(db, blob):
    db.create_table("t", events(0, 20_000), search=[])
    cold = opened(blob)
    t = cold.table("t")
    for change in (
        lambda: t.add_column("x", pa.int64()),
        lambda: t.rename_column("noise", "y"),
        lambda: t.drop_index("kind"),
        lambda: t.drop_column("y"),
        lambda: cold.rename_table("t", "u"),
    ):
        blob.calls.clear()
        assert change() == t.version == t.history(1)[0].version
        assert (blob.count("put"), blob.count("get", BATCHES)) == (1, 0)
    blob.calls.clear()
    t.restore(1)
    assert (blob.count("put"), t.schema.names, t.name) == (1, ["n", "kind", "noise"], "u")
    with pytest.raises(RejectedError, match="exists"):
        cold.rename_table("u", "u")


def test_history_ends_at_the_floor_and_forgets_the_names_of_files(db, write):
    t = db.create_table("t", write("1.jsonl", [{"n": 1}]))
    t.delete("TRUE")
    assert [(c.version, c.action, c.added, c.deleted) for c in t.history()] == [
        (2, "delete", 0, 1),
        (1, "create", 1, 0),
    ]
    db.store.gc(NOW)
    assert t.history() == []
