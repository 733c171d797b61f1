"""`detect`: each alert is stored exactly once."""

import json
from datetime import UTC, datetime

import pyarrow as pa
import pytest

import index
from index import InputError, QueryError
from persist import RejectedError
from persist.testing import FaultyBlob
from tests.index.table.driving import ENTRIES, NOW, column, events, rows
from tests.index.table.test_requests import round_trips

RULES = {"a": "kind = 'a'", "small": "n < 2"}


def pairs(alerts):
    return [(each["rule"], each["row"]) for each in alerts.to_pylist()]


def stored(db, name="alerts"):
    return pairs(db.table(name).scan().read_all())


def test_each_rule_runs_over_what_it_has_not_seen(db):
    t = db.create_table("t", events(0, 5))
    first = pairs(t.detect(RULES))
    assert first == [("a", 0), ("small", 0), ("small", 1), ("a", 3)]
    t.append(events(5, 8))
    version = t.version
    second = pairs(t.detect({**RULES, "new": "n IN :n"}, params={"n": [1, 7]}))
    assert (second, t.version) == ([("new", 1), ("a", 6), ("new", 7)], version + 1)
    assert (len(t.detect(RULES)), t.version) == (0, version + 1)
    assert stored(db) == first + second


@pytest.mark.parametrize(
    "time", ["2025-03-14T10:00:00Z", "2025-03-14 11:00:00+01:00", 1741946400, 1741946400000]
)
@pytest.mark.parametrize("nested", [False, True])
def test_an_alert_has_the_events_time_and_no_other_value(db, tmp_path, time, nested):
    event = {"user": "ann"} | ({"meta": {"time": time}} if nested else {"time": time})
    (file := tmp_path / "events.jsonl").write_text(f"{json.dumps(event)}\n" * 3 + '{"user": "ann"}')
    t = db.create_table("t", file)
    t.append(file)
    alerts = t.detect({"ann": "user = 'ann'"}, "found").to_pylist()
    times = [*[datetime(2025, 3, 14, 10, tzinfo=UTC)] * 3, None] * 2
    same = {"rule": "ann", "level": None, "table": "t"}
    assert alerts == [{**same, "row": row, "time": own} for row, own in enumerate(times)]
    assert (rows(db.table("found")), db.table("found").time) == (alerts, "time")


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (pa.timestamp("ns"), 86_400 * 10**9 + 789),
        (pa.timestamp("s", "Asia/Tokyo"), 86_400),
        (pa.date32(), 1),
        (pa.struct({"ts": pa.timestamp("ns")}), {"ts": 86_400 * 10**9 + 789}),
    ],
)
def test_a_time_of_any_type_becomes_microseconds_in_utc(db, kind, value):
    data = pa.table({"time": pa.array([value], kind)})
    t = db.create_table("t", data)
    t.append(data)
    assert t.detect({"all": "TRUE"})["time"].to_pylist() == [datetime(1970, 1, 2, tzinfo=UTC)] * 2


def test_a_dry_run_stores_nothing_and_needs_no_right_to_write(blob, db):
    t = db.create_table("t", events(0, 5))
    reader = index.open(blob, read_only=True).table("t")
    version = t.version
    assert pairs(reader.detect(RULES, dry_run=True)) == pairs(t.detect(RULES, dry_run=True))
    assert t.version == version
    with pytest.raises(RejectedError):
        reader.detect(RULES)
    assert (len(t.detect(RULES)), len(reader.detect(RULES, dry_run=True))) == (4, 0)


def test_updates_erasure_restore_and_renames_repeat_no_alert(db):
    t = db.create_table("t", events(0, 3))
    before = t.version
    t.detect(RULES)
    t.update("TRUE", {"kind": "a"})
    assert pairs(t.detect(RULES)) == [("a", 4), ("a", 5)]
    t.restore(before)
    t.update("TRUE", {"kind": "a"})
    db.compact()
    db.store.gc(NOW)
    db.rename_table("t", "u")
    assert len(t.detect(RULES)) == 0
    t.append(events(3, 4))
    assert t.detect(RULES)["table"].to_pylist() == ["u"]


def test_positions_are_kept_for_each_table_and_each_table_of_alerts(db):
    t, u = (db.create_table(name, events(0, 1)) for name in "tu")
    for table, into in ((t, "alerts"), (u, "alerts"), (t, "trial"), (t, "alerts")):
        table.detect({"all": "TRUE"}, into)
    assert (column(db.table("alerts"), "table"), stored(db, "trial")) == (["t", "u"], [("all", 0)])
    assert t.consumers() == ["alerts/all", "trial/all"]
    t.drop_consumer("trial/all")
    assert len(t.detect({"all": "TRUE"}, "trial")) == 1


@pytest.mark.parametrize("count", [5, 15_000], ids=["fresh", "staged"])
@pytest.mark.parametrize("commits_before", [0, 1, 2])
@pytest.mark.parametrize("rival", ["runs", "runs one rule", "kills"])
def test_each_alert_once_whenever_a_job_is_overtaken(blob, db, other, count, commits_before, rival):
    t, returned = db.create_table("t", events(0, count)), []
    wanted = pairs(t.detect(RULES, dry_run=True))

    def overtake(_):
        if rival == "kills":
            raise KeyboardInterrupt
        returned.extend(
            pairs(other.table("t").detect(RULES if rival == "runs" else {"a": RULES["a"]}))
        )

    blob.on("before", "put", ENTRIES, overtake, skip=commits_before)
    try:
        returned += pairs(t.detect(RULES))
    except KeyboardInterrupt:
        returned += pairs(other.table("t").detect(RULES))
    assert sorted(returned) == sorted(stored(other)) == sorted(wanted)


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ("absent = 1 OR NOT absent = 1 OR absent IN (1, 2) OR absent LIKE '%' OR n > absent", 0),
        ("list_contains(absent, 1) OR search(absent, 'a') OR n.deep = 1 OR absent", 0),
        ("absent IS NULL AND absent.deep IS NOT DISTINCT FROM NULL", 3),
        ("absent = 1 OR n = 1", 1),
    ],
)
def test_a_field_that_the_table_lacks_is_null_and_gets_a_note(db, caplog, where, count):
    assert len(db.create_table("t", events(0, 3)).detect({"r": where})) == count
    assert "in the rule 'r', absent is null" in caplog.text


def test_a_bad_filter_is_named_and_keeps_its_position(db, caplog):
    t = db.create_table("t", events(0, 3))
    assert pairs(t.detect({"bad": "n >", "good": "n = 1"})) == [("good", 1)]
    assert "the rule 'bad' cannot run" in caplog.text
    assert pairs(t.detect({"bad": "n > 1", "good": "n = 1"})) == [("bad", 2)]


def test_bad_calls_move_no_rule(db):
    t = db.create_table("t", events(0, 3))
    db.create_table("strict", [{"other": 1}], strict=True)
    for rules, into in (({}, "alerts"), ({"r": None}, "alerts"), (7, "alerts"), ("", "alerts")):
        with pytest.raises(InputError):
            t.detect(rules, into)
    for into in ("t", "strict"):
        with pytest.raises(InputError):
            t.detect(RULES, into)
    with pytest.raises(QueryError, match="'r' cannot run"):
        t.detect({"r": "n = = 1"})
    assert (t.consumers(), db.tables()) == ([], ["strict", "t"])


@pytest.mark.parametrize("count", [1, 300])
def test_a_new_process_with_nothing_new_takes_few_round_trips_and_writes_nothing(count):
    blob = FaultyBlob(concurrency=512)
    t = index.open(blob).create_table("t", events(0, 20_000))
    rules = {f"the rule with the number {n}": f"n = {n}" for n in range(count)}
    for n in range(3):
        t.append(events(n, n + 1))
        t.detect(rules)
    blob.calls.clear()
    with round_trips(blob) as trips:
        assert len(index.open(blob).table("t").detect(rules)) == 0
    assert len(trips) <= 6
    assert {call.op for call in blob.calls} <= {"get", "list"}


def test_a_rule_on_a_renamed_column_waits_until_it_is_mended(db, caplog):
    t = db.create_table("t", [{"user": "root", "n": 0}])
    t.detect({"root": "USER = 'root'"})
    t.rename_column("user", "actor")
    t.append([{"actor": "root", "n": 1}])
    assert pairs(t.detect({"root": "USER = 'root'", "one": "n = 1"})) == [("one", 1)]
    assert "cannot run: the column 'user' was renamed to 'actor'" in caplog.text
    assert pairs(t.detect({"root": "actor = 'root'"})) == [("root", 1)]
