"""The demo's events: the benchmark's, and among them an intruder who has stolen a key."""

import json
from pathlib import Path
from typing import Any

from tools.bench import trail

INTRUDER = "203.0.113.7"

_ARN = "arn:aws:iam::111122223333:user/backup"
_STOLEN = {
    "userIdentity": {"type": "IAMUser", "arn": _ARN, "userName": "backup"},
    "sourceIPAddress": INTRUDER,
}
_DENIED = {"errorCode": "AccessDenied", "errorMessage": f"User: {_ARN} is not authorized"}
_DEEDS = [
    ("iam", "AttachUserPolicy", {"policyArn": "arn:aws:iam::aws:policy/AdministratorAccess"}),
    ("cloudtrail", "StopLogging", {"name": "main"}),
    ("s3", "GetObject", {"bucketName": "payroll-exports", "key": "2025/salaries.csv"}),
]


def _intrusion(events: int) -> list[dict[str, Any]]:
    """Return many calls that are denied, two thirds into the trail, and then a few that are not."""
    calls = map(json.loads, trail.Trail(seed=2, first=events * 2 // 3).take(events // 25))
    found = sorted((call | _STOLEN | _DENIED for call in calls), key=lambda call: call["eventTime"])
    last = {"eventTime": found[-1]["eventTime"], **_STOLEN}
    for service, name, parameters in _DEEDS:
        action = {"eventSource": f"{service}.amazonaws.com", "eventName": name}
        found.append(last | action | {"requestParameters": parameters})
    return found


def write_events(folder: Path, events: int) -> None:
    trail.write(folder, events)
    (folder / "late.json").write_text(json.dumps({"Records": _intrusion(events)}))
