"""Views: they answer as the filter would, and nothing that they give depends on the other rows."""

import inspect
import json
import logging
import pickle
from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow as pa
import pytest
from msgspec.structs import replace

from index import QueryError, Table
from index.query.cursor import Cursor
from persist import PersistError, RejectedError
from tests.index.table.driving import SMALL, opened, paged_ids, rows
from tests.index.table.test_format1 import PEOPLE, TEAM, stored

SECRET = "zsecret"
START = datetime(2025, 1, 1, tzinfo=UTC)


def mine(n):
    return {
        "tenant": "me",
        "ts": START + timedelta(seconds=n),
        "n": n,
        "text": f"hello {n % 3}",
        "votes": {"ann": n % 2, "deep": {"a": "x"}},
        "items": [{"sku": "p"}],
        "theirs_only": None,
        "body": json.dumps({"code": n % 2}),
    }


def theirs(n, word):
    """Only the lengths of `word` and the types of the columns are the same for every word."""
    size = sum(word.encode())
    return {
        "tenant": word,
        f"top_{word}": 1,
        "ts": START - timedelta(days=size),
        "n": size + n,
        "text": f"{word} {n}",
        "votes": {word: 1, "deep": {word: word}},
        "items": [{word: word}],
        "theirs_only": {word: 1},
        "body": json.dumps({word: word, "code": word}),
    }


def world(folder, word, source, limits):
    """A table in which the even ids are one tenant's, and the odd ids are full of a word."""
    folder.mkdir()
    db = opened(folder / "store", **limits)
    every = [theirs(n, word) if n % 2 else mine(n) for n in range(28)]
    for at, some in enumerate([every[:24], every[24:]]):
        (file := folder / f"{word}{at}.jsonl").write_text(
            "\n".join(json.dumps(row, default=str) for row in some)
        )
        db.load("t", file if source == "files" else some)
    db["t"].delete("n = 4 OR text = :text", {"text": f"{word} 1"})
    return db["t"].where("tenant = :t", {"t": "me"})


# A tenant may guess at the secret, so these name it. It shows if an answer differs between worlds.
PATHS = [None, "n", "ts", "text", "votes", "votes.ann", "votes.deep", "items", "items.sku", "nope"]
PATHS += ["theirs_only", "body.code", "votes.zsecrex", "body.zsecrex", "votes.ann.x", "top_zsecrex"]
PATHS += [f"{above}.{SECRET}" for above in ("votes", "votes.deep", "items", "theirs_only", "body")]
FILTERS = [None, "n > 10", "text = 'x') OR (TRUE", "tenant != 'me'", "_id = 3", "NOT n = 2"]
FILTERS += [f"search('{SECRET}')", f"search(votes, '{SECRET}')", f"text LIKE '{SECRET}%'"]
FILTERS += [f"{path} {test}" for path in PATHS[4:] for test in ("= 1", "IS NULL")]


def first_pages(view, where, **options):
    first = view.page(where, 3, **options)
    pages = [first] + (
        [view.page(where, 3, cursor=first.cursor, **options)] if first.cursor else []
    )
    places = [page.cursor and replace(Cursor.decode(page.cursor), store=b"") for page in pages]
    return [(page.rows, page.ids, page.metrics) for page in pages], places


def forged(view, row_id):
    cursor = Cursor.decode(view.page(limit=1, order_by="n").cursor)
    return view.page(cursor=replace(cursor, position=row_id).encode(), order_by="n").ids


def each_filter(ask):
    return [lambda view, where=where: ask(view, where) for where in FILTERS]


def each_path(ask):
    return [lambda view, path=path: ask(view, path) for path in PATHS[1:]]


def attribute(name):
    return [lambda view: getattr(view, name)]


PROBES = {
    **{name: attribute(name) for name in ("name", "version", "key", "time", "schema")},
    **{name: attribute(name) for name in ("former_names", "indexed", "searched")},
    "__len__": [len],
    "__repr__": [repr],
    "_repr_html_": [lambda view: view._repr_html_()],
    "count": each_filter(lambda view, where: view.count(where)),
    "ids": each_filter(lambda view, where: list(view.ids(where))),
    "where": each_filter(lambda view, where: (own := view.where(where), own.schema, len(own))[1:]),
    "take": [
        lambda view: view.take(range(40)),
        lambda view: view.take(range(40), as_json=True),
        *each_path(lambda view, path: view.take([1, 2, 3], [path])),
    ],
    "page": each_filter(lambda view, where: first_pages(view, where, budget=0))
    + each_path(lambda view, path: first_pages(view, None, order_by=path, columns=[path]))
    + [lambda view: forged(view, 3), lambda view: forged(view, 99)],
    "scan": [
        *each_path(lambda view, path: view.scan(columns=[path], order_by=path).read_all()),
        lambda view: view.scan().read_all(),
    ],
    "context": [
        *each_path(lambda view, path: view.context(10, 2, 2, [path])),
        lambda view: view.context(3),
        lambda view: view.context(0),
    ],
    "explain": each_filter(
        lambda view, where: (view.explain(where), view.explain(where, run=True))
    ),
    "diff": each_filter(lambda view, where: list(map(list, view.diff(where, since=1)))),
    "follow": [lambda view: [(list(c.ids), c.rows) for c in view.follow(after=0, timeout=0)]],
    "fields": [lambda view: view.fields(), lambda view: view.fields("tenant != 'me'")],
    "facet": each_path(lambda view, path: view.facet(path)),
    "value_counts": each_path(lambda view, path: view.value_counts(path)),
    "histogram": each_path(lambda view, path: view.histogram(path, by="tenant")),
    "aggregate": each_path(lambda view, path: view.aggregate([f"max({path}), median({path})"]))
    + each_path(lambda view, path: view.aggregate(["count(*)"], by=[path])),
    "compare": [
        lambda view: view.compare("n < 9"),
        lambda view: view.compare("TRUE"),
        lambda view: view.compare("n < 9", "tenant != 'me'"),
        lambda view: view.compare("tenant != 'me'", "TRUE"),
    ],
    "hunt": [lambda view: view.hunt([SECRET, "hello"])],
    "to_dataset": [lambda view: view.to_dataset().to_table()],
    "to_polars": [lambda view: view.to_polars().collect().to_arrow()],
    "to_dask": [lambda view: pickle.loads(pickle.dumps(view.to_dask())).compute().to_csv()],
}
REFUSED = {"append", "upsert", "writer", "delete", "update", "restore", "history", "indexes"}
REFUSED |= {"create_index", "drop_index", "add_column", "drop_column", "rename_column"}
REFUSED |= {"set_type", "set_time", "consume", "consumers", "drop_consumer", "detect"}


def test_every_public_name_is_probed_or_refused(db):
    view = db.create_table("t", [mine(0)]).where("TRUE")
    public = {name for name in dir(view) if not name.startswith("_")}
    assert public - REFUSED - set(PROBES) == set()
    for name in public & REFUSED:
        with pytest.raises(RejectedError, match="a view is read-only"):
            getattr(view, name)("TRUE")
    special = {name for name, _ in inspect.getmembers(Table) if name.startswith(("__", "_repr"))}
    assert special - set(dir(Plain)) - set(PROBES) == {"__bool__"}


class Plain:
    pass


def outcome(probe, view, caplog):
    caplog.clear()
    try:
        answer = probe(view)
    except (QueryError, PersistError) as error:
        answer = repr(error)
    return answer, caplog.messages


@pytest.mark.parametrize(
    ("source", "limits"),
    [
        ("dicts", {}),
        ("dicts", SMALL),
        ("files", SMALL),
        ("files", {"named_keys": 1}),
    ],
    ids=["fresh", "dicts", "files", "pooled"],
)
def test_no_answer_error_or_note_depends_on_the_other_rows(source, limits, tmp_path, caplog):
    limits = limits and limits | {"fresh_rows": 6, "slab_bytes": 10**6}
    one, other = (world(tmp_path / w, w, source, limits) for w in (SECRET, "unknown"))
    caplog.set_level(logging.INFO, "index")
    for name, probes in PROBES.items():
        for at, probe in enumerate(probes):
            seen = outcome(probe, one, caplog)
            assert seen == (unseen := outcome(probe, other, caplog)), (name, at)
            # An Arrow array that is a slice would carry its neighbours into a pickle.
            assert b"unknown " not in pickle.dumps(unseen).replace(b"unknown col", b""), (name, at)
    assert [row["n"] for row in rows(one)] == [n for n in range(0, 28, 2) if n != 4]
    votes = pa.struct({"ann": pa.int64(), "deep": pa.struct({"a": pa.string()})})
    assert one.schema.field("votes").type == (pa.string() if "named_keys" in limits else votes)


def test_it_answers_as_the_table_does_with_both_filters(db):
    t = db.create_table("t", [theirs(n, SECRET) if n % 3 else mine(n) for n in range(30)])
    view = t.where("tenant = 'me' -- a comment")
    for where in ["n > 10", "n < 4 OR TRUE", f"votes.{SECRET} IS NULL", f"votes.{SECRET} = 1"]:
        both = f"tenant = 'me' AND ({where})"
        assert view.ids(where) == view.where(where).ids() == t.ids(both)
        assert paged_ids(view, where, limit=3) == paged_ids(t, both, limit=3)
        assert view.facet("text", where) == t.facet("text", both)
    dataset = view.to_dataset()  # noqa: F841
    assert duckdb.sql("SELECT count(*) FROM dataset WHERE n > 10").fetchall() == [(6,)]


def test_a_column_from_other_rows_keys_is_hidden_and_one_from_a_schema_is_not(db):
    given = [{"tenant": "a", "n": None}, {"tenant": "b", "n": 1}]
    view = db.create_table("keys", given).where("tenant = 'a'")
    assert (rows(view), view.count("n IS NULL"), view.facet("n")) == (
        [{"tenant": "a"}],
        1,
        {None: 1},
    )
    assert view.page(columns=["n"], order_by="n").rows.to_pylist() == [{"n": None}]
    assert view.where("n = 1").to_dataset().to_table().to_pydict() == {"tenant": []}
    declared = db.create_table("declared", pa.Table.from_pylist(given))
    assert declared.where("tenant = 'a'").schema == declared.schema


def test_it_is_live_and_keeps_the_parameters_that_it_was_given(db):
    t, params = db.create_table("t", [{"tenant": "a"}, {"tenant": "b"}]), {"t": ["a"]}
    view = t.where("tenant IN :t", params)
    params["t"].append("b")
    t.append([{"tenant": "a"}, {"tenant": "b"}])
    assert (list(view.ids()), view.count("tenant = :t", {"t": "b"})) == ([0, 2], 0)
    t.delete("_id = 0")
    assert list(view.ids()) == [2]
    assert list(db.table("t", as_of=1).where("tenant = 'b'").ids()) == [1]


def test_its_clock_moves_on_but_not_within_a_walk_or_a_frame(db, monkeypatch):
    t = db.create_table("t", [{"ts": START + timedelta(seconds=n)} for n in range(6)])
    clock = [int(START.timestamp()) * 10**6 + 2_500_000]
    monkeypatch.setattr(type(t._live.handle), "now", lambda _: clock[0])
    view = t.where("ts < now()")
    page, dataset = view.page(limit=1, descending=False), view.to_dataset()
    clock[0] += 2_000_000
    assert (len(view), dataset.count_rows()) == (5, 3)
    assert view.page(cursor=page.cursor, descending=False).ids == [1, 2]


def test_a_cursor_serves_only_the_view_that_gave_it(db):
    t = db.create_table("t", [{"tenant": "ab"[n % 2]} for n in range(8)])
    cursor = t.where("tenant = 'a'").page(limit=1).cursor
    assert t.where("tenant = 'a'").page(cursor=cursor).ids == [4, 2, 0]
    for other in (t, t.where("tenant = 'b'")):
        with pytest.raises(QueryError, match="another filter"):
            other.page(cursor=cursor)


def test_a_missing_or_bad_filter_is_refused_at_once(db):
    t = db.create_table("t", [{"tenant": "a"}])
    for where in (None, "", "tennant = 'a'", "tenant = :t"):
        with pytest.raises(QueryError):
            t.where(where)


def test_a_view_of_rows_of_an_older_format():
    view = opened(stored())["people"].where("team = :team", {"team": TEAM})
    assert [row["id"] for row in rows(view)] == [r["id"] for r in PEOPLE if r["team"] == TEAM]


def test_a_view_cannot_be_pickled(db):
    with pytest.raises(TypeError, match="a view cannot be pickled"):
        pickle.dumps(db.create_table("t", [mine(0)]).where("TRUE"))
