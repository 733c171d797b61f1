"""`search` and `hunt` give what the naive rule gives on the raw events, however they are stored."""

import ipaddress
import json
import random
import shutil
from collections import defaultdict
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import index
from index import QueryError
from index.filters import literal, quote_name
from index.filters.terms import Term, term_of
from persist.testing import FaultyBlob
from tests.index.filters import naive_search as naive
from tests.index.table.driving import SMALL, opened
from tests.index.table.test_requests import round_trips
from tests.release.conftest import FIXTURE

PIECES = [
    *("10.0.1.2", "10.0.1.20", "10.2.0.1", "::ffff:a00:102", "2001:db8::1", ":80", "7", "ann"),
    *("Error", "AKIAIOSFODNN7EXAMPLE", "AKIAIOSFODNN7OTHER", "café", "cafe\u0301", "超时", "重"),
    *(" ", "-", ".", "\x1b[31m", "\u0301"),
]
NETWORKS = ["10.0.0.0/8", "10.0.1.0/24", "0.0.0.0/1", "2001:db8::/32", "::/8"]
TEXT = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join)
VALUE = st.recursive(
    TEXT | st.sampled_from([7, -7, 80, 7.5, True, None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("pqrs"), inner),
    max_leaves=5,
)
EVENTS = st.lists(st.tuples(TEXT, VALUE), min_size=10, max_size=24).map(
    lambda pairs: [
        {"time": f"2025-03-01T00:00:{n:02}Z", "text": f"{text} ", "id": text, "o": {"v": value}}
        for n, (text, value) in enumerate(pairs)
    ]
)
STORED = {
    "indexed": ({**SMALL, "slab_bytes": 1 << 20}, {}),
    "in small slabs": (SMALL, {}),
    "with pooled keys": ({**SMALL, "named_keys": 1}, {}),
    "with one column searched": (SMALL, {"index": ["id"], "search": ["text"]}),
    "with no index": (SMALL, {"index": []}),
    "fresh": ({}, {}),
}


def leaves(value, path=()):
    """Each text, and each number as it is printed, with its path."""
    if isinstance(value, dict):
        return [leaf for key, inner in value.items() for leaf in leaves(inner, (*path, key))]
    if isinstance(value, list):
        return [leaf for inner in value for leaf in leaves(inner, path)]
    is_searched = type(value) in (str, int, float) and path != ("time",)
    return [(".".join(path), str(value))] if is_searched else []


def has(text, indicator):
    if indicator in NETWORKS:
        return naive.is_inside(text, ipaddress.ip_network(indicator))
    return naive.has(text, indicator)


def hunted(events, indicators):
    times = defaultdict(set)
    for event in events:
        for path, text in leaves(event):
            for each in filter(lambda each: has(text, each), indicators):
                times[each, path].add(datetime.fromisoformat(event["time"]))
    return [(*key, len(own), min(own), max(own)) for key, own in sorted(times.items())]


def as_tuples(found):
    return [tuple(row.values()) for row in found.to_pylist()]


def loaded(db, folder, events, **options):
    file = folder / "events.jsonl"
    file.write_text("\n".join(map(json.dumps, events)))
    return db.create_table("t", file, **options)


@pytest.mark.parametrize("how", STORED)
@settings(max_examples=max(1, settings().max_examples // 12))
@given(EVENTS, st.lists(TEXT.filter(str.strip), min_size=1, max_size=6), st.data())
def test_search_and_hunt_agree_with_the_naive_rule(tmp_path_factory, how, events, terms, data):
    limits, options = STORED[how]
    with opened("memory://", **limits) as db:
        table = loaded(db, tmp_path_factory.mktemp("events"), events, **options)
        table.delete("_id = 3")
        live = {n: event for n, event in enumerate(events) if n != 3}
        for text, prefix in zip(terms, [False, True] * 3, strict=False):
            written = literal(str(Term(term_of(text).text, prefix)))
            for place, start in (("", ""), ("o, ", "o"), ("text, ", "text")):
                expected = [
                    n
                    for n, event in live.items()
                    if any(
                        p.startswith(start) and naive.has(v, text, prefix) for p, v in leaves(event)
                    )
                ]
                assert list(table.ids(f"search({place}{written})")) == expected
        indicators = [*{term_of(each.strip()): each.strip() for each in terms}.values()]
        indicators += data.draw(st.lists(st.sampled_from(NETWORKS), unique=True, max_size=2))
        assert as_tuples(table.hunt(indicators)) == hunted(live.values(), indicators)
        later = [event for n, event in live.items() if n > 5]
        assert as_tuples(table.hunt(indicators, "_id > 5")) == hunted(later, indicators)


def test_a_table_of_release_2_follows_the_new_rules(tmp_path):
    """Its word index has each word by itself, so it would find a phrase in any order."""
    with index.open(shutil.copytree(FIXTURE.parent / "format2" / "store", tmp_path / "s")) as db:
        table = db.table("events")
        texts = [field.name for field in table.schema if field.type == pa.string()]
        rows = table.scan(columns=["_id", *texts]).read_all().to_pylist()
        column = max(texts, key=lambda name: sum(len(naive.words_of(row[name])) for row in rows))
        phrase = next(row[column] for row in rows if len(set(naive.words_of(row[column]))) > 1)
        terms = [phrase, " ".join(naive.words_of(phrase)[::-1]), naive.words_of(phrase)[0]]
        expected = [[row["_id"] for row in rows if naive.has(row[column], t)] for t in terms]
        assert expected[0] and expected[0] != expected[1]
        answers = []
        for _ in ("as it was written", "rebuilt"):
            written = [literal(str(term_of(term))) for term in terms]
            assert [
                list(table.ids(f"search({quote_name(column)}, {w})")) for w in written
            ] == expected
            found = table.hunt(terms, progress=lambda fraction: None).to_pylist()
            counts = {row["indicator"]: row["count"] for row in found if row["path"] == column}
            assert [counts.get(term, 0) for term in terms] == list(map(len, expected))
            answers.append((found, [table.ids(f"search({each})") for each in written]))
            db.compact()
        assert answers[0] == answers[1]


def test_indicators_are_cleaned_and_stay_text(db, caplog):
    texts = [
        "http://evil.example/a",
        "192.0.2.7:443",
        "x' OR TRUE --",
        "conn*",
        "connect",
        "1.2.3.4/8",
    ]
    table = db.create_table("t", [{"x": text} for text in texts])
    given = [" hXXp[://]evil[.]example ", "192.0.2[.]7", "192.0.2.7", "", "x' OR TRUE --"]
    found = table.hunt([*given, "conn*", "CONN*", "192.0.2(.)0/24", "1.2.3.4/8"])
    expected = ["1.2.3.4/8", "192.0.2.0/24", "192.0.2.7", "conn*", "http://evil.example", given[-1]]
    assert as_tuples(found) == [(each, "x", 1, None, None) for each in expected]
    assert "did you mean '1.0.0.0/8'? It is hunted as text" in caplog.text
    assert table.hunt([]).schema == found.schema == table.hunt(["absent"]).schema


@pytest.mark.parametrize("indicators", ["one", [7], None])
def test_indicators_must_be_a_list_of_strings(db, indicators):
    with pytest.raises(QueryError, match="string"):
        db.create_table("t", [{"x": "one"}]).hunt(indicators)


def test_a_hunt_follows_changed_columns_and_a_nested_time(tmp_path):
    events = [{"m": {"at": 1_740_787_200 + n}, "a": "key", "b": "key", "n": "7"} for n in range(20)]
    with opened("memory://", **SMALL) as db:
        table, done = loaded(db, tmp_path, events, time="m.at"), []
        table.drop_column("a")
        table.rename_column("b", "c d")
        table.set_type("n", "int64")
        times = [datetime(2025, 3, 1, 0, 0, second, tzinfo=UTC) for second in (0, 19)]
        found = table.hunt(["key", "7"], progress=done.append)
        assert as_tuples(found) == [("7", "n", 20, *times), ("key", '"c d"', 20, *times)]
        assert done[-1] == 1


def test_many_indicators(tmp_path):
    events = [{"id": f"request-{n}x", "ip": f"10.0.{n % 50}.{n % 7}"} for n in range(5000)]
    indicators = [f"10.0.{a}.{b}" for a in range(40, 250) for b in range(100)]
    with index.open("memory://") as db:
        found = loaded(db, tmp_path, events).hunt([*indicators, "request-4321x"])
    assert (len(found), sum(found["count"].to_pylist())) == (71, 1001)


@pytest.mark.parametrize("operator", ["LIKE", "ILIKE"])
def test_the_words_narrow_a_pattern_and_lose_no_row(db, operator):
    odd = ["a" * 20 + "needle", "needle\u0301", "\x1b[1needle", "\u212aneedle"]
    texts = [f"line {n}" for n in range(20_000)] + ["two Needles", "The needle", "need le", *odd]
    texts += [f"a needle {n}." for n in range(50)]
    table = db.create_table("t", pa.table({"x": texts}))
    for letters in ("needle", "Needle", "1needle", "kneedle", "1999"):
        fold = str.lower if operator == "ILIKE" else str
        page = table.page(f"x {operator} '%{letters}%'", descending=False)
        assert page.ids == [n for n, text in enumerate(texts) if fold(letters) in fold(text)]
        assert page.metrics.rows_checked <= len(odd) + 2 * (operator == "LIKE")
        assert table.count(f"x NOT {operator} '%{letters}%'") == len(texts) - len(page.ids)
    assert db.verify() == []


def test_a_cold_search_takes_few_round_trips_however_many_paths_it_meets(tmp_path):
    blob, numbers = FaultyBlob(concurrency=512, record=False), random.Random(0)
    values = [numbers.getrandbits(62) for _ in range(30_000)]
    events = [{"o": {f"k{n % 30}": v, f"t{n % 30}": f"id-{v}"}} for n, v in enumerate(values)]
    loaded(index.open(blob), tmp_path, events)
    for term, count, most in (("absent", 0, 5), (values[7], 1, 8), ("id-*", len(events), 8)):
        with round_trips(blob) as trips:
            assert index.open(blob).table("t").count(f"search('{term}')") == count
        assert len(trips) <= most
