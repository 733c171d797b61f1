"""`context`: the rows round one."""

import io
import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from index import QueryError, ScanCancelledError
from tests.index.table.driving import SMALL, opened

START = datetime(2025, 1, 1, tzinfo=UTC)
TIMES = {
    "ts": lambda s: {"ts": START + timedelta(seconds=s)},
    "time": lambda s: {"time": 1_700_000_000 + s},
    "meta.at": lambda s: {"meta": {"at": f"2025-01-01T0{s % 2}:00:{s:02}+0{s % 2}:00"}},
}


def around(table, *arguments, **options):
    rows = table.context(*arguments, **options)
    numbers = rows["n"].to_pylist()
    assert rows.schema.metadata[b"ids"].decode() == ",".join(map(str, numbers))
    return numbers


@pytest.mark.parametrize("time", TIMES)
def test_rows_come_by_time_and_then_by_id(time):
    chance = random.Random(time)
    seconds = [None if n % 9 == 8 else chance.randrange(12) for n in range(63)]
    hosts = [chance.choice(["a", "b", None]) for _ in seconds]
    rows = [
        {"n": n, "host": hosts[n]} | ({} if s is None else TIMES[time](s))
        for n, s in enumerate(seconds)
    ]
    t = opened("memory://", **SMALL).create_table("t", rows[:60], time=time)
    t.append(rows[60:])
    t.delete("n IN (4, 40)")
    live = [n for n in range(63) if n not in (4, 40)]
    for n in live[::4]:
        for by in (None, ["host"]):
            order = [m for m in live if not by or hosts[m] == hosts[n]]
            if seconds[n] is not None:
                order = [m for _, m in sorted((seconds[m], m) for m in order if m % 9 != 8)]
            at = order.index(n)
            assert around(t, n, 3, 2, by) == order[max(0, at - 3) : at + 3]


def test_a_table_with_no_time_goes_by_id(db):
    t = db.create_table("t", [{"n": n} for n in range(30)])
    assert around(t, 12) == list(range(2, 23))
    assert (around(t, 0, 5, 1), around(t, 29, 1, 5), around(t, 7, 0, 0)) == ([0, 1], [28, 29], [7])
    assert t.context(1).schema == t.schema
    assert t.context(1, 0, 1, columns=["_id"]).to_pydict() == {"_id": [1, 2]}


def test_by_takes_paths_and_several_columns_but_no_list(db):
    rows = [{"n": n, "k": {"a b": n % 2}, "v": n < 4, "tags": ["x"]} for n in range(6)]
    t = db.create_table("t", rows)
    assert around(t, 2, by='k."a b"') == [0, 2, 4]
    assert around(t, 2, by=["k.a b", "v"]) == [0, 2]
    with pytest.raises(QueryError, match="several values"):
        t.context(2, by=["tags"])


def test_what_it_refuses(db):
    t = db.create_table("t", [{"n": n, "o": {"k": 1}} for n in range(3)])
    t.delete("n = 1")
    for missing in (1, 3, 2**70):
        with pytest.raises(QueryError, match=f"no row with the id {missing}"):
            t.context(missing)
    for arguments in [(-1,), ("0",), (0, -1), (0, 1, 1.5), (0, 1, 1, ["m"]), (0, 1, 1, ["o"])]:
        with pytest.raises(QueryError):
            t.context(*arguments)
    with pytest.raises(ScanCancelledError):
        t.context(0, timeout=0)


@pytest.mark.parametrize("fresh_rows", [0, 100])
def test_an_event_with_a_list_of_times_lies_at_its_first(fresh_rows):
    times = ["2025-03-03", "2025-03-01", ["2025-03-02", "2025-03-09"], "2025-03-04"]
    lines = (json.dumps({"n": n, "ts": each}) + "\n" for n, each in enumerate(times))
    t = opened("memory://", fresh_rows=fresh_rows).create_table("t", [], time="ts")
    t.append(io.StringIO("".join(lines)))
    assert [around(t, n) for n in range(4)] == [[1, 2, 0, 3]] * 4
