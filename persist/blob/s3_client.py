"""The boto3 client that a process shares, and keeping any client usable after a fork."""

import base64
import hashlib
import os
import threading
from contextlib import suppress
from functools import cache
from typing import Any

import boto3.session
import botocore.loaders
import botocore.session
from botocore import UNSIGNED
from botocore.config import Config

from persist.blob.s3_burst import Bursts
from persist.blob.wave import widest
from persist.forking import reset_on_fork

_NARROWEST = 32
_SMALL_PUT = 8 << 20
_KEPT_CLIENTS = 8
_CONFIG_FILES = {
    "AWS_CONFIG_FILE": "~/.aws/config",
    "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials",
}
_inherited_pools: list[Any] = []


class _SharedClients:
    """One client for each configuration, so that a process fetches its credentials once.

    Without it, every task that an executor's worker unpickles would fetch them again.
    """

    def __init__(self) -> None:
        self.after_fork()
        reset_on_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._clients: dict[object, Any] = {}

    def get(self, signed: bool, socket_timeout: float) -> Any:
        key = (signed, socket_timeout, _configuration())
        with self._lock:
            if key not in self._clients:
                self._clients[key] = _build_client(signed, socket_timeout)
                if len(self._clients) > _KEPT_CLIENTS:
                    del self._clients[next(iter(self._clients))]
            return self._clients[key]

    def discard(self, client: Any) -> None:
        """Forget a client whose credentials failed, so that the next `get` fetches new ones."""
        with self._lock:
            self._clients = {key: kept for key, kept in self._clients.items() if kept is not client}


shared_clients = _SharedClients()


def _configuration() -> object:
    """Return a value that changes when the variables or files that boto3 reads do."""
    variables = frozenset(
        (name, value)
        for name, value in os.environ.copy().items()
        if name.startswith(("AWS_", "BOTO_")) or name.upper().endswith(("_PROXY", "_CA_BUNDLE"))
    )
    files = []
    for name, default in _CONFIG_FILES.items():
        with suppress(OSError):
            path = os.path.expanduser(os.environ.get(name, default))
            if os.path.isfile(path):
                files.append((path, os.stat(path).st_mtime_ns))
    return variables, tuple(files)


def _build_client(signed: bool, socket_timeout: float) -> Any:
    """Make a client from boto3's usual sources: the environment, config files and roles."""
    core = botocore.session.get_session()
    session = boto3.session.Session(botocore_session=core)
    core.register_component("data_loader", _loader(core.get_config_variable("data_path")))
    config = Config(
        # A retry inside botocore would hide whether an earlier attempt may have landed.
        retries={"total_max_attempts": 1, "mode": "standard"},
        # urllib3 also applies the connect time-out while it sends a body, so it cannot be short.
        connect_timeout=socket_timeout,
        read_timeout=socket_timeout,
        max_pool_connections=widest() + _NARROWEST,  # Commits and loads share it.
        tcp_keepalive=True,
        # Several S3-compatible servers reject or mangle botocore's default trailing checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        **({} if signed else {"signature_version": UNSIGNED}),
    )
    client = session.client("s3", config=config)
    client.meta.events.register("before-send.s3.PutObject", _send_small_bodies_at_once)
    client.meta.events.register("before-sign.s3.DeleteObjects", _add_md5)
    with suppress(AttributeError, KeyError):  # These two only save time.
        _load_certificates_once(client)
        if signed:
            client.bursts = Bursts(client, core.get_credentials())
    return client


def _load_certificates_once(client: Any) -> None:
    """urllib3 reads all the trusted certificates for each connection, which takes 20 ms or more."""
    http = client._endpoint.http_session
    context = http._manager.connection_pool_kw["ssl_context"]
    context.load_verify_locations = cache(context.load_verify_locations)
    http._get_ssl_context = lambda: context  # For connections through a proxy.


def concurrency_of(client: Any) -> int:
    """Return how many requests to send at once through a caller's client, or the shared one."""
    if client is None:
        return widest()
    with suppress(AttributeError, TypeError):
        return int(max(_NARROWEST, client.meta.config.max_pool_connections))
    return _NARROWEST


def adds_checksums(client: Any) -> bool:
    """Say whether the client puts a checksum on every upload, as boto3 does by default."""
    with suppress(AttributeError):
        return bool(client.meta.config.request_checksum_calculation == "when_supported")
    return False


def content_md5(body: bytes) -> str:
    return base64.b64encode(hashlib.md5(body, usedforsecurity=False).digest()).decode()


def retries_by_itself(client: Any) -> bool:
    with suppress(AttributeError, KeyError, TypeError):
        return bool(client.meta.config.retries["total_max_attempts"] != 1)
    return True


def detach_from_parent(client: Any) -> None:
    """In a forked child, give a caller's client connections and locks of its own.

    Two processes on one socket read each other's replies. botocore has no public way to drop
    its connections without taking locks that a thread of the parent may have held at the fork.
    """
    try:
        http = client._endpoint.http_session
        for manager in (http._manager, *http._proxy_managers.values()):
            _inherited_pools.append(manager.pools)  # Freeing a pool takes its lock too.
            manager.pools = type(manager.pools)()
    except AttributeError:
        with suppress(AttributeError):
            client.close()
    with suppress(AttributeError):
        client._request_signer._credentials._refresh_lock = threading.Lock()


@cache
def _loader(data_path: str | None) -> Any:
    """Share the parsed service descriptions, which are most of the cost of a new client."""
    return botocore.loaders.create_loader(data_path)


def _send_small_bodies_at_once(request: Any, **_: Any) -> None:
    # Waiting for "100 Continue" would add a round trip to every commit. The header is not signed.
    if int(request.headers.get("Content-Length", 0)) <= _SMALL_PUT:
        request.headers.pop("Expect", None)


def _add_md5(request: Any, **_: Any) -> None:
    # Older servers know no other checksum for a bulk delete, and insist on one.
    if "Content-MD5" not in request.headers:
        request.headers["Content-MD5"] = content_md5(request.body)
