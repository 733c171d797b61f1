"""The logs of AWS: load balancers, S3, VPC flows, CloudFront and CloudWatch."""

import re
from typing import Any
from urllib.parse import unquote

from index.input.formats.declaration import FLOAT, INTEGER, TEXT, TIME, Sample, typed
from index.input.formats.envelopes import JsonFormat, events_in
from index.input.formats.lines import LineFormat, LineParser, Row
from index.input.formats.tables import SpacedFormat
from index.input.formats.web import extended, fields_line, request_parts, status_code, unescaped

_COUNT, _SECONDS, _STATUS = r"(\d++|-)", r"(-?\d++(?:\.\d++)?|-)", r"(\d{3}|-)"
_ENDPOINT = r"(?:\[?([^\s\]]+)\]?:(\d++)|-)"

# A client may put a quote in its request or its name, so the fields after them show where they end.
_ALB = re.compile(
    rf"([a-z\d]++) (\d{{4}}-\d\d-\d\dT\S++) (app/\S++) {_ENDPOINT} {_ENDPOINT} {_SECONDS} "
    rf'{_SECONDS} {_SECONDS} {_STATUS} {_STATUS} {_COUNT} {_COUNT} "(.*?)" "(.*?)" '
    r"([\w-]++) (TLS\S++|-) (arn:\S++|-)((?: .*)?)"
)
_ALB_FIELD = re.compile(r'"((?:[^"\\]++|\\.)*+)"|(\S++)')
_ALB_COLUMNS = """type time elb client_ip client_port target_ip target_port request_processing_time
    target_processing_time response_processing_time elb_status_code target_status_code
    received_bytes sent_bytes request_verb request_url request_proto user_agent ssl_cipher
    ssl_protocol target_group_arn trace_id domain_name chosen_cert_arn matched_rule_priority
    request_creation_time actions_executed redirect_url error_reason target_port_list
    target_status_code_list classification classification_reason conn_trace_id transformed_host
    transformed_uri request_transform_status""".split()  # noqa: SIM905

_S3_ACCESS = re.compile(
    r"(\S++) (\S++) \[(\d\d/\w{3}/\d{4}:[^]]++)\] (\S++) (\S++) (\S++) (\w++\.\S++) (\S++) "
    rf'(?:"(.*?)"|-) {_STATUS} (\S++) {_COUNT} {_COUNT} {_COUNT} {_COUNT} '
    r'(?:"(.*?)"|-) (?:"(.*)"|-)((?: .*)?)'
)
_S3_COLUMNS = """bucket_owner bucket time remote_ip requester request_id operation key request_uri
    http_status error_code bytes_sent object_size total_time turn_around_time referer user_agent
    version_id host_id signature_version cipher_suite authentication_type host_header tls_version
    access_point_arn acl_required""".split()  # noqa: SIM905

_FLOW_COLUMNS = """version account-id interface-id srcaddr dstaddr srcport dstport protocol packets
    bytes start end action log-status""".split()  # noqa: SIM905
_FLOW_SIGNS = {"interface-id", "log-status", "srcaddr", "dstaddr", "pkt-srcaddr", "tgw-id"}
_FLOW_ROW = re.compile(r"2 \w+ eni-\w+( \S+){10} (OK|NODATA|SKIPDATA)")


def _named(columns: list[str], values: list[Any]) -> Row:
    """AWS adds fields at the end of a line. Those that have no name yet are kept in `extra`."""
    row = {n: None if v == "-" else v for n, v in zip(columns, values, strict=False)}
    if len(values) > len(columns):
        row["extra"] = " ".join(values[len(columns) :])
    return row


def _alb(line: str) -> Row | None:
    if (found := _ALB.fullmatch(line)) is None:
        return None
    *values, rest = found.groups()
    values += [quoted or bare for quoted, bare in _ALB_FIELD.findall(rest)]
    if "\\" in line:
        values = [value and unescaped(value) for value in values]
    parts = values[14].split()
    values[14:15] = parts if len(parts) == 3 and parts[0] == "-" else request_parts(values[14])
    values[10:12] = map(status_code, values[10:12])
    return _named(_ALB_COLUMNS, values)


def _s3_access(line: str) -> Row | None:
    if (found := _S3_ACCESS.fullmatch(line)) is None:
        return None
    *values, rest = found.groups()
    values[9] = status_code(values[9])
    return _named(_S3_COLUMNS, values + rest.split())


def _cloudfront(sample: Sample) -> LineParser:
    parse_fields = extended(sample)

    def parse(line: str) -> Row | None:
        row = parse_fields(line)
        if row and (agent := row.get("cs(User-Agent)")):
            row["cs(User-Agent)"] = unquote(agent, errors="backslashreplace")
        return row

    return parse


def _log_events(key: str, batch: Row) -> list[Row]:
    # CloudWatch sends a control message to see whether the destination can be reached.
    is_control = bytes(batch.get("messageType", b"")) == b'"CONTROL_MESSAGE"'
    return [] if is_control else events_in(key, batch)


ALB = LineFormat(
    parser=lambda sample: _alb,
    types=dict.fromkeys([*_ALB_COLUMNS, "extra"], TEXT)
    | typed(TIME, "time request_creation_time")
    | typed(FLOAT, "request_processing_time target_processing_time response_processing_time")
    | typed(INTEGER, "client_port target_port elb_status_code target_status_code")
    | typed(INTEGER, "received_bytes sent_bytes matched_rule_priority"),
    time="time",
)
S3_ACCESS = LineFormat(
    parser=lambda sample: _s3_access,
    types=dict.fromkeys([*_S3_COLUMNS, "extra"], TEXT)
    | typed(TIME, "time")
    | typed(INTEGER, "http_status bytes_sent object_size total_time turn_around_time"),
    time="time",
)
VPC_FLOW = SpacedFormat(
    is_header=lambda names: (
        len(_FLOW_SIGNS.intersection(names)) > 1
        and all(re.fullmatch(r"[a-z][a-z\d-]*", name) for name in names)
    ),
    is_row=_FLOW_ROW.fullmatch,
    usual=_FLOW_COLUMNS,
    types=typed(TIME, "start end")
    | typed(INTEGER, "version srcport dstport protocol packets bytes tcp-flags traffic-path")
    | typed(TEXT, "account-id interface-id srcaddr dstaddr action log-status")
    | typed(TEXT, "tgw-src-vpc-account-id tgw-dst-vpc-account-id ecs-task-id ecs-container-id"),
    time="start",
)
CLOUDFRONT = LineFormat(
    parser=_cloudfront,
    sign=lambda sample: "x-edge-" in fields_line(sample),
    header=True,
    types=typed(TIME, "timestamp")
    | typed(INTEGER, "sc-bytes cs-bytes sc-status c-port")
    | typed(FLOAT, "time-taken time-to-first-byte")
    | typed(TEXT, "cs-uri-stem cs-uri-query cs(Referer) cs(User-Agent) cs(Cookie)"),
    time="timestamp",
)
CLOUDWATCH = JsonFormat(
    keys=("logEvents",),
    sign='"(logGroup|messageType)"',
    events=_log_events,
    types=typed(TIME, "timestamp") | typed(TEXT, "id message owner logGroup logStream"),
    time="timestamp",
)
