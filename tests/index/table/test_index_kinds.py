"""Paths and text give the same answers from each kind of index as from the rows."""

import json
import random
import shutil
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from tests.index.table.asking import Twins, sql
from tests.index.table.driving import BUCKET, opened, skip_to_edge
from tests.release.conftest import FIXTURE

SMALL = {"fresh_rows": 100, "unique_values": 100, "chunked_values": 100, "sort_bytes": 40_000}
ROWS = 4000
MESSAGES = ["Access denied", "connection TIMEOUT", "timeouts: Straße é", "x" * 70 + "end", "", None]
ADDRESSES = ["10.0.0.1", "10.1.2.3", "100.0.0.1", "::1", "host", None]


def sometimes(n, every, value):
    return None if n % every == 0 else value


def nested_row(n):
    user = sometimes(n, 5, f"u{n % 7}")
    actor = {"name": user, "at": sometimes(n, 13, n), "uid": sometimes(n, 17, f"{n * 7919:x}")}
    document = {"k": [n % 3, str(n % 3), None, [1], "two words"][n % 5]} if n % 11 else {}
    return {
        "n": n,
        "actor": sometimes(n, 9, actor),
        "labels": sometimes(n, 6, [("app", user)] if n % 4 else []),
        "doc": sometimes(n, 8, json.dumps(document)),
        "files": sometimes(n, 10, [{"arn": f"a{n % 3}"}, {"arn": user}, None][: n % 4]),
        "flat.x": sometimes(n, 3, n % 5 / 2),
        "message": MESSAGES[n % 6],
        "line": sometimes(n, 19, f"{MESSAGES[n % 6]} request{n}"),
        "uid": actor["uid"],
        "ip": ADDRESSES[n // 7 % 6],
    }


TYPES = pa.Table.from_pylist([nested_row(7) | {"labels": None, "ip": ""}]).schema
TYPES = TYPES.set(2, pa.field("labels", pa.map_(pa.string(), pa.string())))
DATA = pa.Table.from_pylist(list(map(nested_row, range(ROWS))), TYPES)
PATHS = {
    "actor.name": "actor.name",
    "actor.at": 'actor."at"',
    "actor.uid": "actor.uid",
    "labels.app": "labels['app']",
    "doc.k": "doc ->> '$.k'",
    "files.arn": "[file.arn FOR file IN files]",
    "flat.x": '"flat.x"',
    "line": "line",
    "ip": "ip",
}
TEXTS = ["message", "line", "doc.k"]


def has_word(column, word):
    return rf"regexp_matches(lower({column}), '(^|[^\pL\pN]){word}($|[^\pL\pN])')"


K = "(doc ->> '$.k')"
HAS_ARN = 'len(list_filter("files.arn", lambda arn: arn IS NOT NULL)) > 0'

# Each filter, the same for DuckDB if it must be spelt otherwise, and an index that should serve it.
FILTERS = [
    ("actor.name = 'u1'", None, "values"),
    ("actor.name != 'u1'", None, "values"),
    ("actor.name IS NULL", None, "presence"),
    ("actor.name NOT LIKE '%1'", None, "lane"),
    ('actor."at" BETWEEN 600 AND 3300', None, "zones"),
    ('actor."at" != 1000', None, "values"),
    ("actor.uid IN ('1eef', '3dde', 'none')", None, "values"),
    ("actor.uid != '1eef'", None, "values"),
    ("labels.app > 'u3'", "labels['app'] > 'u3'", "values"),
    ("labels.app IS NOT NULL", "labels['app'] IS NOT NULL", "presence"),
    ("doc.k = '1'", f"{K} IN ('1', '[1]')", "values"),
    ("doc.k != '1'", f"{K} NOT IN ('1', '[1]')", "values"),
    ("doc.k = 1", f"{K} IN ('1', '[1]')", "values"),
    ("doc.k > 1", f"{K} = '2'", "values"),
    ("doc.k IS NULL", f"{K} IS NULL", "presence"),
    ("search(doc.k, 'words')", f"{K} = 'two words'", "words"),
    ("NOT search(doc.k, '1')", f"{K} NOT IN ('1', '[1]')", "words"),
    ("list_contains(files.arn, 'u2')", "list_contains(\"files.arn\", 'u2')", "values"),
    ("files.arn != 'a1'", f"NOT list_contains(\"files.arn\", 'a1') AND {HAS_ARN}", "values"),
    ("flat.x >= 1 OR actor.name = 'u2'", "\"flat.x\" >= 1 OR actor.name = 'u2'", "values"),
    ("search(line, 'timeout')", has_word("line", "timeout"), "words"),
    ("search(line, 'TIME* é')", has_word("line", "é"), "words"),
    ("NOT search(line, 'straße')", "NOT " + has_word("line", "straße"), "words"),
    (f"search(line, '{'x' * 70}')", "FALSE", "words"),
    ("search(message, 'denied access')", "message = 'Access denied'", "words"),
    ("line LIKE '%TIMEOUT request1%'", None, "words"),
    ("line ILIKE '%imeout%'", None, "lane"),
    ("line LIKE '%xend %'", None, "lane"),
    ("line NOT LIKE '% denied %'", None, "words"),
    ("regexp_matches(message, '^[Ac].*[dT]$')", None, "lane"),
    ("NOT regexp_matches(line, 't[0-9]{2}$')", None, "lane"),
    ("ip <<= '10.0.0.0/8'", "ip LIKE '10.%'", "lane"),
    ("NOT ip <<= '10.1.0.0/20'", "ip != '10.1.2.3'", "lane"),
    ("uid IN ('1eef', '3dde', 'none')", None, "hashes"),
    ("uid != '1eef'", None, "hashes"),
    ("_id < 700 OR n > 3990", None, "ids"),
]


class Stop(Exception):
    pass


def stop(fraction):
    raise Stop


def build(indexes):
    """Rows in two buckets, of which some are deleted and the last are fresh."""
    early, named = indexes == "from the start", [*PATHS, "message"]
    db = opened("memory://", **SMALL)
    t = db.create_table("t", DATA[:2000], None if early else [], search=TEXTS * early)
    for name in named if early else ():
        t.create_index(name)
    skip_to_edge(t, BUCKET, 100)
    t.append(DATA[2000:3950])
    for kind, names in [("values", named), ("search", TEXTS)]:
        for name in names if indexes == "half built" else ():
            with pytest.raises(Stop):
                t.create_index(name, kind, progress=stop)
    t.append(DATA[3950:])
    rows = DATA.append_column("_id", pa.array(t.ids(), pa.int64()))
    t.delete("n BETWEEN 500 AND 530 OR n = 3990")
    shown = ", ".join(
        f'{own} AS "{path}"' for path, own in PATHS.items() if path not in TYPES.names
    )
    return t, sql(f"SELECT *, {shown} FROM t WHERE n NOT BETWEEN 500 AND 530 AND n != 3990", rows)


@pytest.fixture(scope="module", params=["none", "from the start", "half built"])
def built(request):
    return request.param, *build(request.param)


@pytest.mark.parametrize(("where", "theirs", "kind"), FILTERS, ids=[each[0] for each in FILTERS])
def test_filters(built, where, theirs, kind):
    indexes, t, rows = built
    Twins(t, where, sql(f"SELECT * FROM t WHERE {theirs or where}", rows)).check_matches()
    if indexes == "from the start":
        lines = t.explain(where, run=True).partition("served by:\n")[2].splitlines()
        ways = [line.rpartition(": ")[2].split(", ") for line in lines if line.startswith("  ")]
        assert any(kind in own for own in ways)


@pytest.mark.parametrize("path", [*sorted(PATHS.keys() - {"doc.k", "files.arn"}), "_id"])
def test_a_path_goes_wherever_a_column_does(built, path):
    _, t, rows = built
    twins = Twins(t, "n > 10", rows[11:])
    twins.check_all(path, "actor.name", descending=len(path) % 2 == 0)


def test_paths_with_several_values_or_kinds_are_counted_by_value(built):
    _, t, rows = built
    arns = [set(own or ()) - {None} for own in rows["files.arn"].to_pylist()]
    assert t.facet("files.arn") == Counter(arn for own in arns for arn in own or [None])
    keys = ("1" if key == "[1]" else key for key in rows["doc.k"].to_pylist())
    assert t.facet("doc.k") == Counter(keys)


def test_a_half_built_index_covers_some_rows():
    t, _ = build("half built")
    assert {each.kind for each in t.indexes() if 0 < each.covered < 1} >= {"values", "words"}


def test_a_first_load_of_many_slabs_picks_hashes_for_unique_values():
    rows = pa.table({"id": np.random.default_rng(0).integers(0, 2**60, 200_000)})
    t = opened("memory://", slab_bytes=2**18).create_table("t", rows)
    assert {each.kind for each in t.indexes()} == {"hashes", "zones", "lane"}


def test_a_summary_reads_lanes_and_no_rows(blob):
    noise = np.random.default_rng(0).bytes(100 * ROWS)
    padding = pa.array([noise[at : at + 100] for at in range(0, len(noise), 100)])
    opened(blob, **SMALL).create_table("t", DATA.append_column("pad", padding), list(PATHS))
    for ask in (
        lambda t: t.aggregate(["sum(actor.at)", "min(ip)"], "flat.x > 0", ["labels.app"]),
        lambda t: t.histogram("n", "actor.name IS NULL", by="labels.app"),
        lambda t: t.scan(None, ["ip"], order_by="flat.x").read_all(),
    ):
        t = opened(blob).table("t")
        blob.calls.clear()
        assert len(ask(t)) > 1
        assert sum(len(call.result or b"") for call in blob.calls) < len(noise) / 4


@pytest.mark.parametrize(
    ("values", "new"),
    [
        (np.arange(3000) * 7 % 1100, "string"),
        ((np.arange(3000) * 7 % 110).astype(str), "int64"),
        (np.arange(3000), "float64"),
    ],
    ids=["to text", "to integers", "to floats"],
)
def test_a_column_whose_type_was_set(values, new):
    db = opened("memory://", **SMALL)
    t = db.create_table("t", pa.table({"x": values[:2950]}))
    t.append(pa.table({"x": values[2950:]}))
    t.set_type("x", new)
    rows = pa.table({"x": pa.array(values).cast(new), "_id": range(3000)})
    for _ in range(2):
        twins = Twins(t, "x > '50'", sql("SELECT * FROM t WHERE x > '50'", rows))
        twins.check_matches()
        twins.check_all("x", None, descending=True)
        db.compact()


def test_rows_of_both_formats(tmp_path):
    db = opened(shutil.copytree(FIXTURE / "store", tmp_path / "store"), **SMALL)
    t = db.table("people")
    old = json.loads((FIXTURE / "expected.json").read_text())["people"]
    rows = [row | {"_id": row_id} for row_id, row in old]
    new = [row | {"id": 10_000 + n} for n, (_, row) in enumerate(old)]
    for step in ("as it was", "with new rows", "compacted"):
        if step == "with new rows":
            t.append(new[:-20])
            t.append(new[-20:])
            rows += [row | {"_id": at} for row, at in zip(new, t.ids("id >= 10000"), strict=True)]
        elif step == "compacted":
            db.compact()
        where = "team IS NULL OR score > 10 AND team != 'red'"
        twins = Twins(t, where, sql(f"FROM t WHERE {where}", pa.Table.from_pylist(rows)))
        twins.check_matches()
        for at, name in enumerate(t.schema.names):
            twins.check_all(name, "team", descending=at % 2 == 1)


def test_each_bucket_gets_what_suits_its_own_values():
    t = opened("memory://").create_table("t", pa.table({"user": [f"u{n}" for n in range(3000)]}))
    skip_to_edge(t, BUCKET, 0)
    t.append(pa.table({"user": [f"u{n % 50}" for n in range(50_000)]}))

    def served(where):
        return t.explain(f"user = 'u7' AND {where}", run=True).partition("'u7': ")[2].split()[0]

    assert (served(f"_id < {BUCKET}"), served(f"_id >= {BUCKET}")) == ("hashes,", "values")


def test_values_that_begin_as_unique_and_then_repeat_lose_their_hashes():
    db = opened("memory://")
    t = db.create_table("t", pa.table({"user": [f"u{n}" for n in range(3000)]}))
    t.append(pa.table({"user": [f"u{n % 50}" for n in range(5000)]}))
    assert {each.kind for each in t.indexes()} >= {"hashes", "values"}
    db.compact()
    assert {each.kind for each in t.indexes()} == {"lane", "values", "words"}
    assert t.count("user = 'u7'") == 101


def test_create_index_lists_even_unique_text():
    db = opened("memory://")
    t = db.create_table("t", pa.table({"user": [f"u{n}" for n in range(9000)]}))
    assert {each.kind for each in t.indexes()} == {"hashes", "words"}
    version = t.create_index("user")
    assert {each.kind for each in t.indexes() if each.covered == 1} == {"values", "words"}
    assert t.count("user LIKE '%999'") == 9
    assert (t.create_index("user"), db.verify()) == (version, [])


def test_values_that_differ_only_after_the_bound_of_a_part_are_found():
    """A part's lower bound is cut short, so here many parts have the same one."""
    chance = random.Random(0)
    values = ["x" * 150 + chance.randbytes(100).hex() for _ in range(600)]
    t = opened("memory://", part_bytes=8000).create_table("t", pa.table({"k": values}), key="k")
    (parts,) = t._live.current().catalog.parts.values()
    assert len(parts) > len({part.lower for part in parts}) + 2
    for n in range(0, len(values), 7):
        assert list(t.ids("k = :k", {"k": values[n]})) == [n]
        assert t.count("k > :k", {"k": values[n]}) == sum(each > values[n] for each in values)
    assert t.count("k IN :some", {"some": values[::3]}) == 200
