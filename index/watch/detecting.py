"""A run of `detect`. Each rule is a consumer, and one commit holds their moves and their alerts."""

import json
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from index.errors import InputError
from index.filters import TRUE, Filter
from index.filters.paths import innermost
from index.format import ranges
from index.format.ids import Buckets, add_ids, ids_of, inside
from index.format.manifest import Manifest
from index.format.streams import Streams, find_table
from index.format.threads import on_threads_if_remote
from index.format.version import NOT_CREATED, TableVersion
from index.notes import each_note_once
from index.query.context import Context
from index.query.fetch import read
from index.query.live import LiveTable
from index.query.matcher import Matcher
from index.upkeep import due
from index.values.buffers import from_numpy, text_array
from index.values.times import TIME_TYPE
from index.values.types import is_moment
from index.watch.positions import Move, not_yet_given, prepare_moves, read_positions
from index.watch.rules import Rule, runnable
from index.write import load as loading
from index.write.joined import join
from persist import ConflictError, ExpiredError, RejectedError
from persist.bulk import Ints, indices, take

ALERTS = pa.schema(
    {
        "rule": pa.string(),
        "level": pa.string(),
        "table": pa.string(),
        "row": pa.int64(),
        "time": TIME_TYPE,
    }
)
_NO_IDS = np.empty(0, np.int64)


class _Finding(NamedTuple):
    rule: Rule
    rows: Ints
    move: Move


def detect(live: LiveTable, rules: list[Rule], into: str, dry_run: bool) -> pa.Table:
    with each_note_once(set()):
        while True:
            version = live.current()
            if into == version.name:
                raise InputError(f"the alerts of {into!r} need a table of their own")
            try:
                every = Matcher(version, TRUE, Context())
                findings = _find(every, rules, into)
                alerts = _alerts(every, findings)
                if not dry_run:
                    _store(version, findings, alerts, into)
                return alerts
            except ConflictError:
                pass  # Another job has stored some of these alerts.
            except ExpiredError:
                if live.current().meta.floor <= version.meta.seqno:
                    raise


def _consumer(into: str, rule: Rule) -> str:
    return f"{into}/{rule.name}"


def _find(every: Matcher, rules: list[Rule], into: str) -> list[_Finding]:
    version = every.version
    bound, positions = runnable(rules, version.manifest), read_positions(version)

    def finding(pair: tuple[Rule, Filter]) -> _Finding:
        rule, where = pair
        name = _consumer(into, rule)
        if not (unseen := ranges.minus(version.tally.landed, positions.get(name, ()))):
            return _Finding(rule, _NO_IDS, Move((), {}))
        matches = {
            each.bucket: each.confirm(inside(each.possible, each.bucket, unseen))
            for each in every.of(where).candidates_among(unseen)
        }
        rows, origins = not_yet_given(version, name, ids_of(matches))
        return _Finding(rule, rows, Move(unseen, add_ids({}, origins)))

    return list(on_threads_if_remote(finding, bound, version.handle.remote))


def _alerts(every: Matcher, findings: list[_Finding]) -> pa.Table:
    """Return the alerts in the order of their rows, and for one row in that of the rules."""
    rows = np.concatenate([each.rows for each in findings])
    order = np.argsort(rows, kind="stable")
    owners = np.repeat(np.arange(len(findings)), [len(each.rows) for each in findings])[order]
    rows, names = rows[order], [each.rule.name for each in findings]
    distinct, places = np.unique(rows, return_inverse=True)
    times = pa.concat_arrays([pa.nulls(0, TIME_TYPE), *_times(every, add_ids({}, distinct))])
    columns = [
        take(text_array(names, pa.string()), owners),
        take(text_array([each.rule.level for each in findings], pa.string()), owners),
        take(text_array([every.version.name], pa.string()), np.zeros_like(owners)),
        from_numpy(rows, pa.int64()),
        times.take(indices(places)),
    ]
    return pa.table(columns, schema=ALERTS.with_metadata({"rules": json.dumps(names)}))


def _times(matcher: Matcher, ids: Buckets) -> Iterator[pa.Array]:
    version = matcher.version
    if (path := version.manifest.time_path) is None:
        yield pa.nulls(sum(map(len, ids.values())), TIME_TYPE)
        return
    kind = innermost(path.type)
    paths = [replace(path, view="time", type=kind if is_moment(kind) else TIME_TYPE)]
    pieces = [piece for bucket in sorted(ids) for piece in version.pieces(bucket, ids[bucket])]
    for own in version.in_waves(lambda p: list(read(matcher.index_of(p[0]), p[1], paths)), pieces):
        yield from (batch.arrays[0].cast(TIME_TYPE, safe=False) for batch in own)


def _store(version: TableVersion, findings: list[_Finding], alerts: pa.Table, into: str) -> None:
    target = _table_for_alerts(version, into)
    if moves := {_consumer(into, each.rule): each.move for each in findings if each.move.passed}:
        with version.handle.transaction() as tx:
            join(tx, version, lambda: partial(prepare_moves, moves, True))
            if len(alerts):
                rows = alerts.replace_schema_metadata()
                loading.load(target, loading.Load(rows, due.after, tx=tx))


def _table_for_alerts(version: TableVersion, name: str) -> TableVersion:
    handle, meta = version.handle, version.meta
    if (streams := find_table(meta, name)) is None:
        blank = TableVersion(handle, Streams(NOT_CREATED, name, {}), meta)
        try:
            request = loading.Load(ALERTS, due.after)
            return loading.load(blank.under(Manifest(auto=True)), request).version
        except RejectedError:
            if (streams := find_table(meta := handle.last_seen(), name)) is None:
                raise  # Else another job has made it.
    return TableVersion(handle, streams, meta)
