"""Seeded nested events with the shape of real CloudTrail.

`python -m tools.bench.trail EVENTS FOLDER` writes them as gzipped JSON Lines.

An event has about 1.2 KB and 30 leaves. There are about 1,100 paths, of which some 45 hold nine
tenths of the values. Actions, users, addresses and resources are Zipf. Half of the calls come from
sessions, each with an access key that is in use for about 20,000 events. Some actions change their
shape within the first 200,000 events.
"""

import argparse
import base64
import gzip
import random
import shutil
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from tools.bench.actions import actions, template
from tools.bench.logs import vocabulary

FILE_EVENTS = 4096

_START = 1_740_787_200  # 1 March 2025.
_EVENTS_A_SECOND = 2
_SESSION_EVERY, _SESSIONS_AT_ONCE = 100, 200
_DRIFT_EVERY = 750
_REGIONS = ("us-east-1", "eu-west-1", "us-west-2", "eu-central-1", "ap-south-1")
_STATES = ("active", "available", "pending", "open", "default", "standard", "stopped", "failed")
_ERRORS = ("AccessDenied", "ThrottlingException", "NoSuchEntity", "ValidationException")

_USER = {
    "type": "IAMUser",
    "principalId": "AIDA<principal>",
    "arn": "arn:aws:iam::<account>:user/<user>",
    "accountId": "<account>",
    "accessKeyId": "<caller>",
    "userName": "<user>",
}
_CONTEXT = {"attributes": {"creationDate": "<began>", "mfaAuthenticated": "false"}}
_ISSUER = {"sessionIssuer": {"type": "Role", "arn": "arn:aws:iam::<account>:role/<user>-admin"}}
_IDENTITIES = [
    template({"eventVersion": "1.08", "userIdentity": identity, "eventTime": "<now>"})
    for identity in (
        _USER,
        _USER | {"sessionContext": _CONTEXT},
        _USER | {"type": "AssumedRole", "sessionContext": _CONTEXT | _ISSUER},
    )
]
_COMMON = template(
    {
        "awsRegion": "<region>",
        "sourceIPAddress": "<address>",
        "userAgent": "<agent>",
        "requestID": "<uuid>",
        "eventID": "<uuid>",
        "eventType": "AwsApiCall",
        "managementEvent": True,
        "recipientAccountId": "<account>",
        "eventCategory": "Management",
    }
)
_TLS = {"tlsVersion": "TLSv1.3", "cipherSuite": "TLS_AES_128_GCM_SHA256"}
_DENIED = "User: arn:aws:iam::<account>:user/<user> is not authorized to perform this on <name>"
# Fields that only some events have, and the share of those events.
_OPTIONAL = [
    (template({"tlsDetails": _TLS | {"clientProvidedHostHeader": "<host>"}}), 0.8),
    (template({"errorCode": "<error>", "errorMessage": _DENIED}), 0.1),
    (template({"sessionCredentialFromConsole": "true"}), 0.09),
    (template({"vpcEndpointId": "vpce-<resource>"}), 0.05),
]


def _key(rng: random.Random) -> str:
    return base64.b32encode(rng.randbytes(10)).decode()


@cache
def _session_key(number: int) -> str:
    return "ASIA" + _key(random.Random(number))


def _time(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(_START + seconds))


@cache
def _pools() -> dict[str, Sequence[Any]]:
    rng, words = random.Random(0), vocabulary()[100:]

    def name() -> str:
        return "-".join([rng.choice(("prod", "dev", "test")), *rng.sample(words, 2)])

    def agent() -> str:
        sdk = f"1.{rng.randrange(20, 45)}.{rng.randrange(200)}"
        return (
            f"Boto3/{sdk} md/Botocore#{sdk} ua/2.0 os/linux#6.{rng.randrange(9)} md/arch#x86_64 "
            f"lang/python#3.{rng.randrange(9, 14)} md/pyimpl#CPython cfg/retry-mode#standard"
        )

    accounts = [str(rng.randrange(10**11, 10**12)) for _ in range(8)]
    return {
        "action": list(enumerate(actions())),
        "person": [(word, rng.choice(accounts), _key(rng), _key(rng)) for word in words[:500]],
        "address": [".".join(map(str, rng.randbytes(4))) for _ in range(20_000)],
        "agent": [agent() for _ in range(400)],
        "bucket": [name() for _ in range(300)],
        "name": [name() for _ in range(20_000)],
        "resource": [f"{rng.getrandbits(68):017x}" for _ in range(50_000)],
        "region": _REGIONS,
        "state": _STATES,
        "error": _ERRORS,
        "flag": ("true", "false"),
    }


class Trail:
    """A source of events, each a line of JSON. `first` is the number of the first."""

    def __init__(self, seed: int = 1, first: int = 0) -> None:
        self._rng = rng = random.Random(f"{seed} {first}")
        self._next, self._pools = first, _pools()
        self._event: dict[str, str] = {}
        self._makers: dict[str, Callable[[], Any]] = {
            "uuid": self._uuid,
            "token": lambda: base64.b64encode(rng.randbytes(57)).decode(),
            "number": lambda: int(rng.lognormvariate(6, 2)),
            "seconds": lambda: rng.randrange(900, 43_200),
            "now": lambda: _time(self._next // _EVENTS_A_SECOND + rng.randrange(60)),
            "earlier": lambda: _time(self._next // _EVENTS_A_SECOND - rng.randrange(10**6)),
            "key": lambda: _session_key(self._session()),
        }

    def take(self, count: int) -> list[str]:
        return [self._line() for _ in range(count)]

    def __getitem__(self, slot: str) -> Any:
        """Return a value for a slot of a template."""
        if slot in self._event:
            return self._event[slot]
        return self._makers[slot]() if slot in self._makers else self._zipf(slot)

    def _zipf(self, pool: str) -> Any:
        values = self._pools[pool]
        return values[int((len(values) + 1) ** self._rng.random()) - 1]

    def _session(self) -> int:
        return self._next // _SESSION_EVERY + self._rng.randrange(_SESSIONS_AT_ONCE)

    def _uuid(self) -> str:
        digits = self._rng.randbytes(16).hex()
        return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{digits[16:20]}-{digits[20:]}"

    def _line(self) -> str:
        rng, (rank, action) = self._rng, self._zipf("action")
        kind, session = rng.choice((0, 0, 0, 1, 1, 2)), self._session()
        people = self._pools["person"]
        user, account, principal, key = people[session % 500] if kind else self._zipf("person")
        region = self._zipf("region")
        self._event = {
            "user": user,
            "account": account,
            "principal": principal,
            "caller": _session_key(session) if kind else "AKIA" + key,
            "began": _time((session - _SESSIONS_AT_ONCE) * _SESSION_EVERY // _EVENTS_A_SECOND),
            "region": region,
            "bucket": self._zipf("bucket"),
            "host": f"{action.service}.{region}.amazonaws.com",
        }
        parts = [_IDENTITIES[kind], action.shapes[self._next > rank * _DRIFT_EVERY], _COMMON]
        parts += [fields for fields, share in _OPTIONAL if rng.random() < share]
        self._next += 1
        return "{" + ",".join(parts).format_map(self) + "}"


def write(folder: Path, events: int, seed: int = 1) -> Path:
    """Write the events to files in `folder`, which appears only once it is whole."""
    shutil.rmtree(partial := folder.with_suffix(".partial"), ignore_errors=True)
    partial.mkdir(parents=True)
    for first in range(0, events, FILE_EVENTS):
        text = "\n".join([*Trail(seed, first).take(min(FILE_EVENTS, events - first)), ""])
        packed = gzip.compress(text.encode(), 4, mtime=0)
        (partial / f"{first // FILE_EVENTS:05}.jsonl.gz").write_bytes(packed)
    return partial.rename(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write nested events as gzipped JSON Lines.")
    parser.add_argument("events", type=int)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    write(options.folder, options.events)
