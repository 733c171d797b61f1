"""Rules and a consumer race on a table that is updated: they miss no event, and take none twice.

An event is known by its time, since its id changes and an alert has nothing else of it.
"""

import random
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from index import Database
from persist import CommitUnknownError, ConflictError, Store
from tools.faults.journal import Journal, Record

WATCHED, ALERTS, FORWARDED = "watched", "alerts", "forwarded"
SCHEMA = pa.schema({"time": pa.timestamp("us", "UTC"), "kind": pa.string(), "note": pa.string()})
# An update may make a row `raised`, and none ever stops matching.
RULES = {"every": "TRUE", "raised": "kind = 'raised'"}

_STAGED_ROWS = 5000  # So many reserve their ids first, and may land after later ones, or never.


def add_events(store: Store, journal: Journal, tag: str) -> None:
    count = _STAGED_ROWS if random.random() < 0.05 else 3
    first, table = random.randrange(1 << 56), Database(store).table(WATCHED)
    kinds = random.choices(("plain", "raised", "low"), k=count)
    with suppress(CommitUnknownError):
        table.append(pa.table([range(first, first + count), kinds, [tag] * count], schema=SCHEMA))
        values = {"kind": "raised"} if random.random() < 0.5 else {"note": "redacted"}
        newest = table.page("kind != 'low'", 10, columns=[]).ids
        table.update("_id IN :ids", values, {"ids": list(newest)})
    time.sleep(0.1)


def detect(store: Store, journal: Journal, tag: str) -> None:
    with suppress(CommitUnknownError):
        if len(Database(store).table(WATCHED).detect(RULES, ALERTS)):
            journal.add(Record("acknowledged", tag))
    time.sleep(random.uniform(0, 0.1))


def forward(store: Store, journal: Journal, tag: str) -> None:
    with suppress(CommitUnknownError, ConflictError):
        for _ in _forwarded(Database(store)):
            journal.add(Record("acknowledged", tag))
    time.sleep(random.uniform(0, 0.1))


def _forwarded(database: Database) -> Iterator[None]:
    for batch in database.table(WATCHED).consume("forward", RULES["raised"], timeout=0):
        with database.store.transaction() as tx:
            database.table(FORWARDED).append(batch.rows, tx=tx)
            batch.ack(tx=tx)
        yield


def check_alerts(database: Database) -> Iterator[str]:
    """One more run of each must take exactly what killed jobs have left."""

    def times(table: str, where: str) -> list[int]:
        found = database.table(table).scan(where, ["time"]).read_all()
        return found["time"].cast(pa.int64()).to_pylist()

    database.table(WATCHED).detect(RULES, ALERTS)
    list(_forwarded(database))
    for name, where in RULES.items():
        yield from check_once("alerts", times(WATCHED, where), times(ALERTS, f"rule = '{name}'"))
    yield from check_once("forwards", times(WATCHED, RULES["raised"]), times(FORWARDED, "TRUE"))


def check_once(what: str, expected: list[int], found: list[int]) -> Iterator[str]:
    if lost := Counter(expected) - Counter(found):
        yield f"{what} lost: {lost.total()}"
    if surplus := Counter(found) - Counter(expected):
        yield f"{what} twice, or for no match: {surplus.total()}"
