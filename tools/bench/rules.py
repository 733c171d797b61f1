"""`detect` over the history of the nested events, against the same rules in DuckDB.

The rules are made up, in the shapes of public rules for CloudTrail: most name a service and a few
rare actions, and a third also look into the caller, the error or the parameters.
"""

import random
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow as pa

import index
from tools.bench.actions import actions
from tools.bench.answers import check
from tools.bench.data import Dataset
from tools.bench.measuring import Row, timed
from tools.bench.stores import Stores
from tools.bench.systems import Bitstrata, NestedDuckDb

RULES = 50

_RUNS = 3
_RARE_FROM = 100  # Each action of this rank or later is in under 0.2% of the events.
# What a rule may ask beside its actions, in Sigma and in SQL, and whether that is a `not`.
_FURTHER: list[tuple[dict[str, Any], str, bool]] = [
    ({"userIdentity.type": "AssumedRole"}, "lower(userIdentity.type) = 'assumedrole'", False),
    ({"errorCode": "AccessDenied"}, "lower(errorCode) = 'accessdenied'", False),
    ({"userAgent|contains": "python#3.9"}, "userAgent ILIKE '%python#3.9%'", False),
    ({"userIdentity.arn|endswith": "e"}, "userIdentity.arn ILIKE '%e'", True),
    ({"errorMessage|exists": True}, "errorMessage IS NOT NULL", True),
    ({"sourceIPAddress|cidr": "10.0.0.0/8"}, "sourceIPAddress LIKE '10.%'", True),
    (
        {"userIdentity.sessionContext.attributes.mfaAuthenticated": "false"},
        "lower(userIdentity.sessionContext.attributes.mfaAuthenticated) = 'false'",
        False,
    ),
    (
        {"requestParameters|contains": "prod-"},
        "requestParameters::VARCHAR ILIKE '%prod-%'",
        False,
    ),
]


class Rule(NamedTuple):
    detection: dict[str, Any]
    sql: str


def rules(seed: int) -> dict[str, Rule]:
    rng, rare, found = random.Random(seed), actions()[_RARE_FROM:], {}
    for number in range(RULES):
        service = rng.choice(rare).service
        own = [action.name for action in rare if action.service == service]
        names = rng.sample(own, min(len(own), rng.choice((1, 1, 1, 2, 3))))
        source = f"{service}.amazonaws.com"
        detection = {"call": {"eventSource": source, "eventName": names}, "condition": "call"}
        listed = ", ".join(f"'{name.lower()}'" for name in names)
        sql = f"lower(eventSource) = '{source}' AND lower(eventName) IN ({listed})"
        if number < 2 * len(_FURTHER):
            more, condition, is_not = _FURTHER[number // 2]
            detection |= {"more": more, "condition": f"call and {'not ' * is_not}more"}
            sql += f" AND ({condition}) IS {'NOT ' * is_not}TRUE"
        found[f"rule {number}"] = Rule(detection, sql)
    return found


def write_sigma(folder: Path, asked: dict[str, Rule]) -> None:
    import yaml

    for title, rule in asked.items():
        document = {"title": title, "logsource": {"product": "aws"}, "detection": rule.detection}
        (folder / f"{title}.yml").write_text(yaml.safe_dump(document))


def by_duckdb(duck: NestedDuckDb, asked: dict[str, Rule]) -> dict[str, pa.Table]:
    found = (duck.sql(f"SELECT rowid, eventTime FROM t WHERE {r.sql}") for r in asked.values())
    return dict(zip(asked, found, strict=True))


def detection(stores: Stores, data: Dataset, seed: int) -> Iterator[Row]:
    """Each run has new rules. Ours reads them from files and commits its alerts; DuckDB selects."""
    times: dict[str, list[float]] = {Bitstrata.name: [], NestedDuckDb.name: []}
    with (
        index.open(stores.copy(data, "detecting")) as db,
        closing(NestedDuckDb(stores.place(data, NestedDuckDb))) as duck,
    ):
        for run in range(1 + _RUNS):  # The first is to warm up.
            asked = rules(seed + run)
            with TemporaryDirectory() as folder:
                write_sigma(Path(folder), asked)
                ours, alerts = timed(db.table("t").detect, folder, f"alerts {run}")
            theirs, selected = timed(by_duckdb, duck, asked)
            expected = [
                (name, time) for name, own in selected.items() for time in own[1].to_pylist()
            ]
            found = zip(alerts["rule"].to_pylist(), alerts["time"].to_pylist(), strict=True)
            check("the rules", {"DuckDB": sorted(expected), "bitstrata": sorted(found)})
            times[Bitstrata.name].append(ours * 1e3)
            times[NestedDuckDb.name].append(theirs * 1e3)
    figures = {name: median(each[1:]) for name, each in times.items()}
    ratio = figures[NestedDuckDb.name] / figures[Bitstrata.name]
    yield Row(f"{RULES} Sigma rules over the history", "ms", figures, ratio, 10)
