"""The tables that the explorer's tests look at."""

import math
from datetime import date, time, timedelta
from decimal import Decimal

import pyarrow as pa

MARKUP = """<img src=x onerror="alert(1)"><b id='planted'>&amp;"""
TEXTS = ["it's", "", None, 'a"b -- c', "two\r\nlines", "\0", "null", "$(x) `y` \\ !", "\u202e😀"]
UNTIDY = """\
{"ms": 9, "o": {"k": true, "l": [{"id": "a"}, {"id": ["b", 1.50]}], "s": "{\\"in\\": 2}"}, "v": [1]}
{"ms": "9", "o": {"K": "true", "l": [], "s": "[1, 2]", "at": "2025-03-01 10:00:00"}, "v": "x"}
{"ms": "timeout", "o": {"k": null, "l": {"id": 12345678901234567890}, "e": {}}, "v": {"w": 1e5}}
{"ms": 1.5, "o": "gone", "v": null}
"""


def logs(times):
    return [
        {
            "ts": moment,
            "level": ["info", "info", "warn", "error", "info", None][n % 6],
            "n": n,
            "actor": {"name": f"user{n % 4}", "roles": ["staff", f"team{n % 2}"]},
            "message": f"Connection timeout, try {n}" if n % 12 == 11 else f"timeouts: none {n}",
        }
        for n, moment in enumerate(times)
    ]


def awkward():
    def column(values, type=None):
        return pa.array(values + [None] * (len(TEXTS) - len(values)), type)

    documents = [
        '{"a": 1, "b c": {"d": [1, "x", null, {"e": 2}]}, "": true}',
        '{"a": "1", "big": 9007199254740993}',
        '{"a": true, "f": 1e400}',
        '{"a": "true"}',
        '{"a": null, "s": "\\ud800"}',
        '{"a": [1]}',
        '{"a": -2.50}',
        "[7, 8]",
    ]
    return pa.table(
        {
            "at": column(
                [1_700_000_000_123_456_789, 1_700_000_000_123_456_790], pa.timestamp("ns")
            ),
            "text": column(TEXTS),
            "big": column([2**63 - 1, 2**63 - 2, -(2**63)]),
            "not": column([2**64 - 1, 0], pa.uint64()),
            "a.b": column([0.1, math.nan, -math.inf, 1e30], pa.float32()),
            "a": column([{"b": 1e-7, "c d": [{"e": "x"}, None]}, {"b": None, "c d": []}]),
            'say "x", y': column([Decimal("1.10"), Decimal("-0.01")]),
            "bytes": column([b"\x00\xff'", b""]),
            "day": column([date(2025, 3, 1), date(1, 1, 1)]),
            "clock": column([time(1, 2, 3, 4)]),
            "lasts": column([timedelta(days=2, microseconds=1), timedelta(seconds=-1)]),
            "yes": column([True, False]),
            "tags": column([["a", "it's"], [], ["a", None], [None]]),
            "labels": column([[("k.8", "v")], []], pa.map_(pa.string(), pa.string())),
            "several": column([['{"k": 1}', '{"k": [2, "x"]}']]),
            "json": column(documents).cast(pa.json_()),
            "holds": column(documents),
        }
    )
