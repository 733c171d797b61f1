"""The batches of events that Azure Monitor and OpenTelemetry write."""

from typing import Any

import msgspec
import pyarrow as pa

from index.input.formats.declaration import TEXT, typed
from index.input.formats.envelopes import JsonFormat, events_in
from index.input.formats.lines import Row

# The lists that lead to the events of each signal, and the field that has an event's time.
_SIGNALS = {
    "resourceLogs": ("scopeLogs", "logRecords", "timeUnixNano"),
    "resourceSpans": ("scopeSpans", "spans", "startTimeUnixNano"),
}
_ABOVE_EVENTS = {"resource", "scope", "schemaUrl", "envelope_schemaUrl"}
_KEYED = {"resource", "scope", "attributes", "body", "events", "links"}
_NO_TIME = (b'"0"', b"0", b"null")
_TIMES = "time observedTimeUnixNano endTimeUnixNano"


def _otlp_events(signal: str, request: Row) -> list[Row]:
    scopes, events, time = _SIGNALS[signal]
    rows = [request]
    for key in (signal, scopes, events):
        rows = [event for row in rows for event in _inside(key, row)]
    return [_with_time(row, time) for row in rows]


def _inside(key: str, row: Row) -> list[Row]:
    """The objects one level down, with plain values, and with the fields of the levels above."""
    if key not in row:
        # The encoding leaves out a list that is empty. Any other field may hold events.
        return [] if row.keys() <= _ABOVE_EVENTS else [row]
    inner = events_in(key, row)
    for each in inner:
        for name in _KEYED.intersection(each).difference(row):
            each[name] = msgspec.json.encode(_plain(msgspec.json.decode(each[name]), name))
    return inner


def _with_time(row: Row, name: str) -> Row:
    """A time of 0 is unknown. The time at which the event was observed then stands in for it."""
    for each in (name, *_TIMES.split()):
        if each in row and bytes(row[each]) in _NO_TIME:
            del row[each]
    return {"time": row.pop(name, None) or row.get("observedTimeUnixNano", b"null")} | row


def _plain(value: Any, name: str) -> Any:
    """Make objects of the lists of keys and values, and drop the wrappers that name a type."""
    match name, value:
        case "attributes", list() if all(type(pair) is dict for pair in value):
            return {str(pair.get("key", "")): _any_value(pair.get("value")) for pair in value}
        case "body", _:
            return _any_value(value)
        case _, dict():
            return {key: _plain(inner, key) for key, inner in value.items()}
        case _, list():
            return [_plain(inner, "") for inner in value]
    return value


def _any_value(value: Any) -> Any:
    match value:
        case {"intValue": str(digits)} if digits.removeprefix("-").isdecimal():
            return int(digits)
        case {"arrayValue": dict(array)}:
            return list(map(_any_value, array.get("values") or ()))
        case {"kvlistValue": dict(pairs)}:
            return _plain(pairs.get("values") or [], "attributes")
        case dict() if len(value) < 2 and all(key.endswith("Value") for key in value):
            return next(iter(value.values()), None)
    return value


AZURE = JsonFormat(
    keys=("records",),
    sign=r'(?s)\A[\s[]*\{\s*"records"\s*:\s*\[(\s*\]\s*\}|.*"(time|resourceId|operationName)")',
    # Any program may name a list so, and a row whose list is empty must not vanish.
    events=lambda key, row: events_in(key, row) or [row] * (len(row) > 1),
    streamed="records",
    time="time",
)
OTLP = JsonFormat(
    keys=tuple(_SIGNALS),
    events=_otlp_events,
    types=typed(pa.timestamp("ns", "UTC"), _TIMES) | typed(TEXT, "traceId spanId parentSpanId"),
    time="time",
)
