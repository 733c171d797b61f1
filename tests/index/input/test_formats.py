"""Each declared format, with the odd values that its documentation allows."""

import json
import os
import uuid
from datetime import UTC, datetime

import boto3
import pyarrow as pa
import pytest

from index import Files, InputError
from index.input import InputLimits
from tests.index.input.reading import SMALL, joined, read, values

AT = datetime(2025, 3, 14, 13, 5, 9, tzinfo=UTC)
SECONDS = int(AT.timestamp())
ACCESS = '192.0.2.1 - ann [14/Mar/2025:14:05:09 +0100] "GET /a?b=1 HTTP/1.1" 200 512'
FLOW_HEADER = (
    "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes "
    "start end action log-status\n"
)


@pytest.fixture
def events(write):
    """Reads a format with and without its flag, and checks that its first event's time is `AT`."""

    def events(format, *texts):
        paths = [write(text, f"{n}.log") for n, text in enumerate(texts)]
        for path in paths:
            os.utime(path, (0, SECONDS + 86_400))
        rows = joined(batches := list(read(paths)))
        assert (
            joined(read(Files(paths, format=format), limits=SMALL)).to_pylist() == rows.to_pylist()
        )
        assert rows[batches[0].schema.metadata[b"time"].decode()][0].as_py() == AT
        return Events(rows)

    return events


class Events:
    def __init__(self, table):
        self.table = table

    def __getitem__(self, names):
        """One column's values, or for several, the values of each row."""
        if isinstance(names, str):
            return values(self.table[names])
        return list(zip(*(self[name] for name in names), strict=True))


def lines(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def test_combined(events, notes):
    rest = '[14/Mar/2025:13:05:10 +0000] "\\x16\\x03"'
    rows = events(
        "combined",
        f'{ACCESS} "-" "x \\"y\\", \\x22\\xC3\\xA9"\n'
        f"::1 - - {rest} 000 -\n"
        f'192.0.2.7, 10.0.0.1 - Ann Lee {rest} 400 0 "-" "-" 0.25\n'
        f"shop.example:443 192.0.2.8 - - {rest} 400 0\n",
    )
    assert rows["host", "ip", "forwarded_for", "user", "status", "bytes", "extra"] == [
        (None, "192.0.2.1", None, "ann", 200, 512, None),
        (None, "::1", None, None, 0, None, None),
        (None, "192.0.2.7", "192.0.2.7, 10.0.0.1", "Ann Lee", 400, 0, "0.25"),
        ("shop.example:443", "192.0.2.8", None, None, 400, 0, None),
    ]
    assert rows["method", "path", "protocol", "referer", "user_agent"][:2] == [
        ("GET", "/a?b=1", "HTTP/1.1", None, 'x "y", "é'),
        (None, "\\x16\\x03", None, None, None),
    ]
    assert notes == []


def test_syslog(events, notes):
    rows = events(
        "syslog",
        "Mar 14 13:05:09 gate sshd[311]: bye: now\n"
        "\tat a.B.c(B.java:4)\n"
        "Dec 31 23:59:59 gate last message repeated 2 times\n"
        "Mar  1 10:00:00 cron[7]: no host\n"
        "2023-01-01T02:00:00.5+01:00 fe80::1 kernel: up\n"
        '<34>1 2022-01-01T03:00:00Z gate su worker-1 ID7 [a@1 b="]"] failed\n'
        "<34>1 - - - - - -\n",
    )
    assert [time and time.year for time in rows["time"]] == [2025, 2024, 2025, 2023, 2022, None]
    assert rows["host", "program", "message"] == [
        ("gate", "sshd", "bye: now\n\tat a.B.c(B.java:4)"),
        ("gate", None, "last message repeated 2 times"),
        (None, "cron", "no host"),
        ("fe80::1", "kernel", "up"),
        ("gate", "su", "failed"),
        (None, None, None),
    ]
    assert rows["priority", "data"][4] == (34, '[a@1 b="]"]')
    assert "worker-1" in rows["pid"][4]
    assert "in 2025" in notes[0]


def test_alb(events, notes):
    start = "2025-03-14T13:05:09.000000Z app/shop/50dc"
    end = '"Root=1-5" "shop.example" "-" {} 2025-03-14T13:05:08.900000Z "waf,forward" "-" "-"'
    rows = events(
        "alb",
        f"h2 {start} 192.0.2.1:2817 10.0.0.1:80 0.000 0.5 0.000 200 200 34 366 "
        f'"GET https://shop.example:443/ HTTP/2.0" "a "b" \\x22" ECDHE-RSA TLSv1.2 arn:aws:e:tg '
        f'{end.format(0)} "10.0.0.1:80 10.0.0.2:80" "502 200" "-" "-" TID_1 "-" "-" "-" "new" 7\n'
        f'http {start} [2001:db8::1]:5 - -1 -1 -1 000 - 0 0 "- http://shop.example:80- -" "-" '
        f"- - - {end.format('-')}\n"
        f'http {start} 2001:db8::2:6 - -1 -1 -1 400 - 0 0 "- - - " "" - - - {end.format(-1)}\n',
    )
    assert rows["client_ip", "client_port", "target_ip", "target_processing_time"] == [
        ("192.0.2.1", 2817, "10.0.0.1", 0.5),
        ("2001:db8::1", 5, None, -1),
        ("2001:db8::2", 6, None, -1),
    ]
    assert rows["elb_status_code", "request_verb", "request_url", "user_agent"] == [
        (200, "GET", "https://shop.example:443/", 'a "b" "'),
        (0, None, "http://shop.example:80-", None),
        (400, None, None, ""),
    ]
    assert rows["matched_rule_priority"] == [0, None, -1]
    assert rows["target_status_code_list", "conn_trace_id", "extra"][0] == (
        "502 200",
        "TID_1",
        "new 7",
    )
    assert notes == []


def test_s3_access(events, notes):
    start = "79a59df9 shop [14/Mar/2025:13:05:09 +0000]"
    rows = events(
        "s3-access",
        f'{start} 192.0.2.3 - 0012345678901234 REST.GET.OBJECT 007 "GET /a"b HTTP/1.1" 404 '
        'NoSuchKey 297 - 38 - "-" "x "y" z" - aG9zdA== SigV4 ECDHE QueryString s3.example '
        "TLSv1.3 - Yes eu-west-1\n"
        f"{start} - AmazonS3 8CD7 S3.EXPIRE.OBJECT a%20b - - - - 344 - - - - 3HL4\n",
    )
    assert rows["request_id", "key", "request_uri", "http_status", "object_size"] == [
        ("0012345678901234", "007", 'GET /a"b HTTP/1.1', 404, None),
        ("8CD7", "a%20b", None, None, 344),
    ]
    assert rows["user_agent", "version_id", "acl_required", "extra"] == [
        ('x "y" z', None, "Yes", "eu-west-1"),
        (None, "3HL4", None, None),
    ]
    assert notes == []


def test_vpc_flow(events, notes):
    times = f"{SECONDS} {SECONDS + 60}"
    rows = events(
        "vpc-flow",
        f"{FLOW_HEADER}2 012345678901 eni-0b - - - - - - - {times} - NODATA\n",
        f"2 unknown eni-0a 10.1.0.1 10.1.0.2 4000 443 6 3 90 {times} ACCEPT OK\n",
        f"bytes srcaddr dstaddr vpc-id start\n1200 ::1 ::2 - {SECONDS}\n",
        FLOW_HEADER,
    )
    assert rows["account-id", "srcaddr", "bytes", "action", "vpc-id", "start"] == [
        ("012345678901", None, None, None, None, AT),
        ("unknown", "10.1.0.1", 90, "ACCEPT", None, AT),
        (None, "::1", 1200, None, None, AT),
    ]
    assert notes == []


def test_cloudfront(events, notes):
    rows = events(
        "cloudfront",
        "#Version: 1.0\n"
        "#Fields: date time x-edge-location sc-status cs(User-Agent) cs-uri-query time-taken\n"
        "2025-03-14\t13:05:09\tFRA2\t000\tcurl/8%20(Linux)\t007\t1\n"
        "2025-03-14\t13:05:10\tFRA2\t200\t-\t-\t-\n",
    )
    assert rows["sc-status", "cs(User-Agent)", "cs-uri-query", "time-taken"] == [
        (0, "curl/8 (Linux)", "007", 1.0),
        (200, None, None, None),
    ]
    assert notes == []


def test_w3c(events, notes):
    rows = events(
        "w3c",
        "#Software: IIS\n#Fields: date time c-ip sc-status\n2025-03-14 13:05:09 ::1 200\n"
        '#Fields: sc-status c-ip x-note\n- ::2 "a b"\n',
    )
    assert rows["c-ip", "sc-status", "x-note"] == [("::1", 200, None), ("::2", None, "a b")]
    assert notes == []


def test_zeek(events, notes):
    header = "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n"
    rows = events(
        "zeek",
        f"{header}#fields\tts\tid.orig_p\tlocal\tnames\tttls\tuid\tseen\n"
        "#types\ttime\tport\tbool\tset[string]\tvector[interval]\tstring\ttime\n"
        f"{SECONDS}.000000\t53\tT\t(empty)\t0.500000,-\t007\t-\n"
        f"{SECONDS}.250000\t-\tF\ta\\x2cb,c\t-\t(empty)\t{SECONDS}.000000\n"
        f"{SECONDS}.500000\t80\t-\t-\t-\t\\xc3\\xa9\\x09\\xff\t-\n#close\t2025-03-14\n",
    )
    assert rows["ts"][1] == AT.replace(microsecond=250_000)
    assert rows["id.orig_p", "local", "names", "ttls", "uid", "seen"] == [
        (53, True, [], [0.5, None], "007", None),
        (None, False, ["a,b", "c"], None, "", AT),
        (80, None, None, None, "é\t\\xff", None),
    ]
    assert notes == []


def test_cri(events, notes):
    parts = ["stdout P one ", "stderr F", "stdout P  ", "stdout F two", "stderr P cut"]
    rows = events("cri", "".join(f"2025-03-14T13:05:09.000000000Z {part}\n" for part in parts))
    assert rows["stream", "message"] == [("stderr", ""), ("stdout", "one  two"), ("stderr", "cut")]
    assert (rows.table.column_names, notes) == (["time", "stream", "message"], [])


def test_a_message_whose_parts_never_end_is_refused_at_the_limit(load):
    limits = InputLimits(block_bytes=1 << 10, row_bytes=1 << 12)
    with pytest.raises(InputError, match="line 1: this row is longer"):
        load(f"2025-03-14T13:05:09Z stdout P {'x' * 100}\n" * 100, "0.log", limits=limits)


def test_journal(events, notes):
    entry = {"__CURSOR": "s=1;i=2", "PRIORITY": "6", "__REALTIME_TIMESTAMP": f"{SECONDS}000000"}
    rows = events(
        "journal",
        lines(
            entry | {"MESSAGE": list("\x1b[1mé".encode() + b"\xff"), "TAG": ["a", [98]]},
            entry | {"MESSAGE": "up"},
            entry | {"MESSAGE": None},
        ),
    )
    assert rows["MESSAGE", "TAG"] == [("\x1b[1mé\\xff", ["a", "b"]), ("up", None), (None, None)]
    assert notes == []


def test_cloudwatch(events, notes):
    def batch(kind, *messages):
        inner = [{"id": "03" * 28, "timestamp": SECONDS * 1000, "message": m} for m in messages]
        return json.dumps(
            {"messageType": kind, "owner": "012345678901", "logGroup": "shop", "logEvents": inner}
        )

    control = batch("CONTROL_MESSAGE", "Checking health")
    rows = events("cloudwatch", control, control + batch("DATA_MESSAGE", "2025-03-14", '{"a": 1}'))
    assert rows["logGroup", "owner", "id", "message"] == [
        ("shop", "012345678901", "03" * 28, "2025-03-14"),
        ("shop", "012345678901", "03" * 28, '{"a": 1}'),
    ]
    assert notes == []


def test_azure(events, notes):
    event = {"time": "2025-03-14T13:05:09.0000000Z", "operationName": "Write", "category": "Audit"}
    rows = events(
        "azure",
        json.dumps({"records": [event, event], "category": "hub"}, indent=2),
        '{"records": []}',
    )
    assert rows["operationName", "category", "envelope_category"] == [("Write", "Audit", "hub")] * 2
    assert notes == []


def test_a_batch_of_azure_may_be_longer_than_a_row(load):
    text = json.dumps({"records": [{"time": "2025-03-14T13:05:09Z", "s": "x" * 500}] * 3000})
    assert len(load(text, limits=InputLimits(block_bytes=1 << 16, row_bytes=1 << 20))) == 3000


def test_otlp(events, notes):
    def pairs(**values):
        return [{"key": key, "value": value} for key, value in values.items()]

    attributes = pairs(
        n={"intValue": "7"},
        ok={"boolValue": True},
        tags={"arrayValue": {"values": [{"stringValue": "a"}]}},
        user={"kvlistValue": {"values": pairs(ms={"doubleValue": 0.5})}},
    )
    logs = [
        {"timeUnixNano": f"{SECONDS}000000000", "body": {"stringValue": "up"}},
        {"timeUnixNano": "0", "observedTimeUnixNano": SECONDS * 10**9, "attributes": attributes},
    ]
    resource = {"attributes": pairs(host={"stringValue": "web"})}
    scopes = [{"scope": {"name": "till"}, "logRecords": logs}, {"scope": {"name": "idle"}}]
    spans = [{"spans": [{"name": "pay", "startTimeUnixNano": f"{SECONDS}000000000"}]}]
    rows = events(
        "otlp",
        lines(
            {"resourceLogs": [{"resource": resource, "scopeLogs": scopes}]},
            {"resourceSpans": [{"resource": resource, "scopeSpans": spans}]},
        ),
    )
    assert rows["time", "resource"] == [(AT, {"attributes": {"host": "web"}})] * 3
    assert rows["body", "scope", "name"] == [
        ("up", {"name": "till"}, None),
        (None, {"name": "till"}, None),
        (None, None, "pay"),
    ]
    assert rows["attributes"][1] == {"n": 7, "ok": True, "tags": ["a"], "user": {"ms": 0.5}}
    assert notes == []


def test_logfmt_needs_no_flag(load):
    assert load('level=info msg="a, b"\nlevel=warn msg=c\n', "data")["msg"].to_pylist() == [
        "a, b",
        "c",
    ]


@pytest.mark.parametrize(
    "row",
    [
        {"request": {"logGroup": "shop", "logEvents": [{"id": "1"}]}},
        {"logGroup": "shop", "logEvents": [1, 2]},
        {"note": '"records": [', "time": "soon"},
        {"time": "soon", "records": [{"n": 1}]},
        {"records": [], "time": "soon"},
        {"records": 5, "time": "soon"},
    ],
)
def test_other_json_is_not_opened(load, row):
    assert Events(load(lines(row, row), "data"))[tuple(row)] == [tuple(row.values())] * 2


def test_a_line_of_another_kind_is_kept_unless_the_format_was_named(load, notes):
    text = f"{ACCESS}\nworker 7 exited\n{ACCESS}\n"
    assert load(text, "access.log")["line"].to_pylist() == [None, "worker 7 exited", None]
    assert "line 2" in notes[0]
    for format in ("combined", "alb"):
        with pytest.raises(InputError, match=f"does not match --format {format}"):
            load(text, format=format)
    with pytest.raises(InputError, match="line 1 does not match --format syslog"):
        load(text, format="syslog")


def test_an_odd_first_line_does_not_make_a_table_of_lines(load):
    first = load("starting\n" + "level=info n=1\n" * 9, "app.log").schema
    known = dict(zip(first.names, first.types, strict=True))
    assert load("n=2\n", "app.log", known).to_pydict() == {"n": [2]}


def test_a_key_twice_in_an_envelope_has_a_note(load, notes):
    assert load('{"Records": [\n{"a": 1},\n{"a": 2, "a": 3}]}')["a"].to_pylist() == [1, 3]
    assert "'a' twice" in notes[0]


def test_a_later_file_takes_the_format_of_the_table(load):
    known = load("Mar 14 13:05:09 gate sshd[311]: up\n", "syslog").schema
    known = dict(zip(known.names, known.types, strict=True))
    rows = load("\tat a.B.c\nMar 14 13:05:10 gate -- MARK --\n", "syslog", known)
    assert rows["message"].to_pylist() == ["\tat a.B.c", "-- MARK --"]


def test_a_column_keeps_the_type_that_the_table_has(load):
    text = f"{FLOW_HEADER}2 012345678901 eni-0b - - - - - - - {SECONDS} {SECONDS} - NODATA\n"
    assert load(text, "flow.log", {"start": pa.int64()})["start"].to_pylist() == [SECONDS]


@pytest.mark.parametrize("format", [None, "csv", "json"])
def test_binary_data_is_refused(load, format):
    with pytest.raises(InputError, match="zero bytes"):
        load(b"\0\0\0\x18ftypmp42\0\0\0\0isom", "data", format=format)


def test_an_export_of_whole_lines_is_a_table(load):
    assert load("message\n" + f"{ACCESS}\n" * 9).column_names == ["message"]


def test_syslog_in_a_bucket_takes_its_year_from_the_object(s3_url):
    def backdate(parsed, **_):
        for each in parsed.get("Contents", ()):
            each["LastModified"] = datetime(2019, 1, 2, tzinfo=UTC)

    client, bucket = boto3.client("s3"), f"logs-{uuid.uuid4().hex[:8]}"
    client.create_bucket(Bucket=bucket)
    client.put_object(Bucket=bucket, Key="messages", Body=b"Dec 31 23:59:59 gate sshd[3]: bye\n")
    client.meta.events.register("after-call.s3.ListObjectsV2", backdate)
    rows = joined(read(Files(f"s3://{bucket}/", client=client)))
    assert rows["time"][0].as_py().year == 2018
