"""The made-up API of the nested events: its actions, and the shape of what each takes and gives.

A shape is JSON text in which `{name}` stands for a value that `tools.bench.trail` draws.
"""

import json
import random
import re
from typing import Any, NamedTuple

SERVICES = (
    *("ec2", "s3", "kms", "ssm", "iam", "sts", "secretsmanager", "lambda", "rds", "logs", "ecs"),
    *("events", "health", "cloudtrail", "route53", "dynamodb", "sqs", "sns", "glue", "athena"),
)
_COUNT = 260
_VERBS = ("Describe", "Get", "List", "Create", "Put", "Update", "Delete", "Attach")
_NOUNS = """
    instance volume snapshot image subnet vpc route gateway policy role group secret parameter key
    function layer cluster task queue topic table stream alarm rule target trail zone record domain
    certificate template stack endpoint interface address listener job document session backup
"""
# The ending of a key, and what it holds.
_FIELDS = [
    *[("Id", "{noun}-<resource>")] * 3,
    *[("Name", "<name>")] * 2,
    ("Arn", "arn:aws:{service}:<region>:<account>:{noun}/<name>"),
    ("Token", "<uuid>"),
    ("State", "<state>"),
    ("Type", "<state>"),
    ("Address", "<address>"),
    ("Time", "<earlier>"),
    ("Enabled", "<#flag>"),
    ("Shared", "<#flag>"),
    ("Count", "<#number>"),
]


class Action(NamedTuple):
    """`shapes` has the action's fields as they are at first, and as they are once it drifts."""

    service: str
    name: str
    shapes: tuple[str, str]


def template(fields: dict[str, Any]) -> str:
    """Return an object's members as a format string. `<x>` is text to fill in, and `<#x>` JSON."""
    text = json.dumps(fields, separators=(",", ":"))[1:-1].replace("{", "{{").replace("}", "}}")
    return re.sub(r'"<#(\w+)>"|<(\w+)>', lambda slot: f"{{{slot[1] or slot[2]}}}", text)


def _object(rng: random.Random, service: str, size: int, depth: int = 0) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    while size > 0:
        noun, own = rng.choice(_NOUNS.split()), 1
        if depth < 3 and rng.random() < 0.2:
            own = rng.randint(1, size)
            inner = _object(rng, service, own, depth + 1)
            is_list = rng.random() < 0.4
            fields[noun + "Set" * is_list] = {"items": [inner]} if is_list else inner
        else:
            ending, value = rng.choice(_FIELDS)
            fields[noun + ending] = value.format(noun=noun, service=service)
        size -= own
    return fields


def _drifted(rng: random.Random, service: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields after a new release of the API: one is added, or changes its kind."""
    key = rng.choice(list(fields))
    changes = [{key: [fields[key]]}, {key: "<state>"}, _object(rng, service, 1)]
    return fields | rng.choice(changes)


def _action(service: str, name: str, *versions: dict[str, Any]) -> Action:
    start = {"eventSource": f"{service}.amazonaws.com", "eventName": name}
    start["readOnly"] = name.startswith(_VERBS[:3])
    nothing = {"requestParameters": None, "responseElements": None}
    first, last = (template(start | nothing | versions[at]) for at in (0, -1))
    return Action(service, name, (first, last))


def _known() -> list[Action]:
    """Return the actions that the benchmark's queries name, the most common first."""
    bucket = {"bucketName": "<bucket>", "Host": "<bucket>.s3.<region>.amazonaws.com"}
    signed = {"SignatureVersion": "SigV4", "CipherSuite": "ECDHE-RSA-AES128-GCM-SHA256"}
    signed |= {"bytesTransferredIn": 0, "AuthenticationMethod": "AuthHeader"}
    signed |= {"x-amz-id-2": "<token>", "bytesTransferredOut": "<#number>"}
    owner = {"accountId": "<account>"}
    s3 = {
        "additionalEventData": signed,
        "resources": [owner | {"type": "AWS::S3::Bucket", "ARN": "arn:aws:s3:::<bucket>"}],
    }
    key = owner | {"type": "AWS::KMS::Key", "ARN": "arn:aws:kms:<region>:<account>:key/<resource>"}
    context = {"PARAMETER_ARN": "arn:aws:ssm:<region>:<account>:parameter/<name>"}
    decrypt = {"encryptionAlgorithm": "SYMMETRIC_DEFAULT", "encryptionContext": context}
    values = {"items": [{"value": "vpc-<resource>"}, {"value": "<name>"}]}
    filters = {"filterSet": {"items": [{"name": "<state>", "valueSet": values}]}}
    role = {"roleArn": "arn:aws:iam::<account>:role/<name>", "durationSeconds": "<#seconds>"}
    granted = {"accessKeyId": "<key>", "sessionToken": "<token><token>", "expiration": "<earlier>"}
    ranges = {"ipRanges": {"items": [{"cidrIp": "<address>/32"}]}, "toPort": "<#number>"}

    def call(parameters: Any, **others: Any) -> dict[str, Any]:
        return {"requestParameters": parameters, **others}

    return [
        _action("s3", "GetObject", call(bucket | {"key": "data/<name>/<uuid>.csv"}, **s3)),
        _action("kms", "Decrypt", call(decrypt, resources=[key])),
        _action("ec2", "DescribeRouteTables", call(filters | {"maxResults": 1000})),
        _action("sts", "AssumeRole", call(role, responseElements={"credentials": granted})),
        _action("ssm", "GetParameter", call({"name": "/<name>", "withDecryption": "<#flag>"})),
        _action("s3", "GetBucketAcl", *(call(bucket | {"acl": a}, **s3) for a in ("", [""]))),
        _action("iam", "ListUsers", call(None)),
        _action("events", "ListRules", call({"filter": "state=<state>", "maxResults": "50"})),
        _action("health", "DescribeEvents", call({"filter": {"codes": ["<state>", "<state>"]}})),
        _action("ec2", "AuthorizeIngress", call({"ipPermissions": {"items": [ranges]}})),
    ]


def actions() -> list[Action]:
    """Return every action, the most common first. One in five of the made-up ones drifts."""
    rng, found = random.Random(0), _known()
    while len(found) < _COUNT:
        service, verb = rng.choice(SERVICES), rng.choice(_VERBS)
        name = verb + "".join(map(str.title, rng.sample(_NOUNS.split(), 2)))
        first = {"requestParameters": _object(rng, service, rng.randint(1, 4))}
        if verb not in _VERBS[:3] and rng.random() < 0.6:
            first["responseElements"] = _object(rng, service, rng.randint(1, 6 + len(found) // 13))
        later = first | {"requestParameters": _drifted(rng, service, first["requestParameters"])}
        found.append(_action(service, name, first, later if rng.random() < 0.2 else first))
    return found
