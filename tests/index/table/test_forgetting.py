"""A key that has left the schema with its last row is null to every call, and may come back."""

import pytest

from index import InputError

BACK = [{"n": 5, "rare": 1, "o": {"x": 1}}]


@pytest.fixture
def t(db):
    return db.create_table("t", [BACK[0] | {"n": 0}, {"n": 1, "o": {"y": 2}}], key="n")


@pytest.fixture
def forget(db, t):
    def forget():
        t.delete("n = 0")
        db.compact()
        assert (t.schema.names, t.schema.field("o").type.names) == (["n", "o"], ["y"])

    return forget


@pytest.fixture(params=["rare", "o.x"])
def path(request):
    return request.param


def test_it_is_null_in_results_orders_and_summaries(t, forget, path):
    forget()
    assert t.scan(columns=[path]).read_all().column(0).to_pylist() == [None]
    assert t.page(order_by=path).ids == [1]
    assert t.scan(order_by=path).read_all()["n"].to_pylist() == [1]
    assert t.aggregate([f"max({path})"]).column(0).to_pylist() == [None]
    assert t.facet(path) == {None: 1}
    assert t.context(1, by=[path])["n"].to_pylist() == [1]


def test_a_diff_reaches_back_to_when_it_had_values(db, t, forget, path):
    before = db.create_table("u", [{"n": 1, "o": {"y": 1}}]).version
    forget()
    assert tuple(map(list, t.diff(f"{path} = 1", since=before))) == ([], [0])
    assert [list(c.ids) for c in t.follow(f"{path} = 1", 0, timeout=0)] == [[0]]
    u = db.table("u")
    u.append(BACK)
    u.delete("n = 5")
    db.compact()
    assert tuple(map(list, u.diff(f"{path} IS NULL", since=before))) == ([], [])


def test_what_waits_for_it_goes_on(t, forget, path):
    where = f"{path} = 1"
    batches, changes = t.consume("c", where, timeout=0), t.follow(where, timeout=0)
    view = t.where(where)
    next(batches).ack()
    assert len(t.detect({"r": where})) == 1
    forget()
    t.append([{"n": 4}])
    assert (len(t.detect({"r": where})), view.count()) == (0, 0)
    t.append(BACK)
    assert (len(t.detect({"r": where})), view.count()) == (1, 1)
    assert [each.rows["n"].to_pylist() for each in (*batches, *changes)] == [[5], [5]]


def test_an_update_brings_a_column_back(t, forget):
    forget()
    t.update("n = 1", {"rare": 3})
    assert t.scan(columns=["n", "rare"]).read_all().to_pylist() == [{"n": 1, "rare": 3}]


@pytest.mark.parametrize("count", [1, 5000])
def test_a_slow_load_of_a_stream_does_not_bring_it_back(db, other, t, forget, count):
    def rows():
        yield from ({"n": 10 + n, "o": {"y": 1}} for n in range(count))
        forget()
        yield {"n": 9, "o": {"y": 1}}

    other.table("t").append(rows())
    assert (t.schema.field("o").type.names, t.count("o.y = 1")) == (["y"], count + 1)


def test_a_strict_table_forgets_the_keys_of_its_objects_and_takes_them_back(db):
    t = db.create_table("t", [BACK[0], {"n": 1, "o": {"y": 2}}], strict=True)
    t.delete("n = 5")
    db.compact()
    assert (t.schema.names, t.schema.field("o").type.names) == (["n", "rare", "o"], ["y"])
    with pytest.raises(InputError, match="strict"):
        t.append([{"n": 6, "o": {"x": 1, "new": 1}}])
    t.append(BACK)
    assert t.count("o.x = 1") == 1
