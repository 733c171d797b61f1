"""A year of a scheduled feed on a simulated clock: do its jobs cost more at the end?

Each job opens the store anew, as from cron. The events gain two top-level keys a day, each in use
for three days. Rows and their files are kept for a month.
"""

import json
import random
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean

import index
from index.format.limits import TableLimits
from persist.runtime import Runtime
from persist.store import open_lazily
from persist.testing import FaultyBlob
from tools.bench.measuring import Row

_START, _DAY = datetime(2025, 1, 1, tzinfo=UTC), timedelta(days=1)
_MONTH, _LOADS_A_DAY, _EVENTS = 30, 3, 500
_RULES = {"root": "who.name = 'user0' AND action = 'a1'", "odd": "f3 = 7 AND f4 = 7"}
_UNITS = ("ms of CPU", "requests", "kB read and written")


class _Clock(Runtime):
    time = _START

    def now(self) -> int:
        return int(self.time.timestamp() * 1e6)


def _events(now: datetime, draw: random.Random) -> Iterator[dict[str, object]]:
    day = (now - _START).days
    for number in range(_EVENTS):
        at = now - _DAY / _LOADS_A_DAY * (1 - number / _EVENTS)
        key = f"k{2 * day + draw.randrange(6)}"
        yield {
            "time": at.isoformat(),
            "action": f"a{draw.randrange(20)}",
            "who": {"name": f"user{draw.randrange(50)}", "ip": f"10.0.0.{draw.randrange(250)}"},
            "detail": {key: draw.randrange(1000)},
            key: f"v{draw.randrange(100)}",
            **{f"f{each}": draw.randrange(10) for each in range(30)},
        }


def year(folder: Path, days: int = 365) -> Iterator[Row]:
    logs, clock, blob = folder / "year", _Clock(TableLimits()), FaultyBlob()
    shutil.rmtree(logs, ignore_errors=True)
    costs: dict[tuple[str, int], list[tuple[float, ...]]] = defaultdict(list)
    draw = random.Random(0)

    def job(name: str, day: int, work: Callable[[index.Database], object]) -> None:
        blob.calls.clear()
        began = time.process_time()
        with index.Database(open_lazily(blob, cache_bytes=2**28, runtime=clock)) as db:
            work(db)
        spent = 1000 * (time.process_time() - began)
        moved = (each for call in blob.calls for each in (call.result, call.data))
        size = sum(len(each) for each in moved if isinstance(each, bytes | memoryview))
        costs[name, day].append((spent, len(blob.calls), size / 1000))

    def load(db: index.Database) -> None:
        db.load("t", index.Files(logs, new_only=True))
        db.table("t").detect(_RULES)

    def ask(db: index.Database) -> None:
        assert db.table("t").count("time > now() - INTERVAL 1 HOUR AND action != 'a0'")

    def night(db: index.Database) -> None:
        for name in db.tables():
            db.table(name).delete(f"time < now() - INTERVAL {_MONTH} DAY")
        db.compact()
        db.store.gc(_DAY)

    for day in range(days):
        (logs / f"{day:03}").mkdir(parents=True)
        shutil.rmtree(logs / f"{day - _MONTH:03}", ignore_errors=True)
        for number in range(_LOADS_A_DAY):
            clock.time += _DAY / _LOADS_A_DAY
            lines = (json.dumps(event) + "\n" for event in _events(clock.time, draw))
            (logs / f"{day:03}" / f"{number}.jsonl").write_text("".join(lines))
            job("A load and detect", day, load)
            job("A count of the last hour", day, ask)
        job("The night's job", day, night)

    for name in dict.fromkeys(name for name, _ in costs):
        for at, unit in enumerate(_UNITS):
            second, last = (
                mean(cost[at] for day in range(first, first + _MONTH) for cost in costs[name, day])
                for first in (_MONTH, days - _MONTH)
            )
            figures = {"second month": second, "last month": last}
            yield Row(name, unit, figures, last / second, at_most=1.3)
