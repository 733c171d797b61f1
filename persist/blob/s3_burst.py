"""Hundreds of small ranged GETs from one thread: send them all, and then read all the replies.

With boto3 and a thread for each, a request costs about 2 ms of CPU, so the last of a wave leaves
several round trips after the first. A burst uses boto3's connections, credentials and signer, and
copies the address of a request that boto3 has made. It retries and explains nothing: whatever it
does not get is asked for again through boto3.
"""

import re
import threading
from collections import deque
from collections.abc import Sequence
from http.client import HTTPResponse
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest

from persist.blob.backend import Span
from persist.blob.wave import Check, Quota, wave

# Other kinds of signature, such as a directory bucket's, are left to boto3.
_SIGNATURE = re.compile(rb"AWS4-HMAC-SHA256 Credential=[^,]+/([^/]+)/s3/aws4_request,")
_COPIED_HEADERS = ("User-Agent", "x-amz-request-payer")

_sockets = Quota()


class _Route(NamedTuple):
    """How boto3 reached a bucket."""

    url: str  # Of any object, up to its key.
    region: str
    headers: dict[str, str]


class Bursts:
    """Sends bursts beside a client that has no hooks but this package's."""

    def __init__(self, client: Any, credentials: Any) -> None:
        self._http, self._credentials = client._endpoint.http_session, credentials
        self._routes: dict[str, _Route] = {}
        self._last = threading.local()
        client.meta.events.register("before-parameter-build.s3.GetObject", self._asked)
        client.meta.events.register("before-send.s3.GetObject", self._sending)
        client.meta.events.register("after-call.s3.GetObject", self._answered)

    def _asked(self, params: dict[str, Any], **_: Any) -> None:
        self._last.where = dict(params)

    def _sending(self, request: Any, **_: Any) -> None:
        self._last.request = request  # After any redirection to the bucket's region.

    def _answered(self, http_response: Any, **_: Any) -> None:
        sent, where = self._last.request, self._last.where
        signature = _SIGNATURE.match(sent.headers.get("Authorization", b""))
        url = sent.url.removesuffix(_path(where["Key"]))
        direct = self._http._proxy_config.proxy_url_for(url) is None
        if http_response.status_code in (200, 206) and signature and url != sent.url and direct:
            headers = {n: sent.headers[n].decode() for n in _COPIED_HEADERS if n in sent.headers}
            self._routes[where["Bucket"]] = _Route(url, signature[1].decode(), headers)

    def reaches(self, bucket: str) -> bool:
        return bucket in self._routes

    def get(
        self, bucket: str, spans: Sequence[Span], patience: float, check: Check
    ) -> dict[Span, bytes]:
        """Return the spans that came whole. It ends early if a reply takes `patience` seconds."""
        found: dict[Span, bytes] = {}
        while spans:
            count = _sockets.take(len(spans), at_least=1)
            try:
                self._exchange(self._routes[bucket], spans[:count], found, patience, check)
            except Exception:
                check()  # If the error was its own, it raises that again.
                break
            finally:
                _sockets.give_back(count)
            spans = spans[count:]
        return found

    def _exchange(
        self,
        route: _Route,
        spans: Sequence[Span],
        found: dict[Span, bytes],
        patience: float,
        check: Check,
    ) -> None:
        signer = S3SigV4Auth(self._credentials.get_frozen_credentials(), "s3", route.region)
        pool = self._http._manager.connection_from_url(route.url)
        unread = deque(pool._get_conn() for _ in spans)

        def connect(connection: Any) -> None:
            connection.timeout = patience
            connection.connect()

        try:
            wave(connect, [each for each in unread if each.sock is None], len(spans), check)
            for span, connection in zip(spans, unread, strict=True):
                check()
                connection.sock.settimeout(patience)
                connection.sock.sendall(_request(route, signer, span))
            for span in spans:
                if (data := _reply(unread[0], span)) is not None:
                    found[span] = data
                pool._put_conn(unread.popleft())
        finally:
            # Prevents this: 1. A reply is left unread. 2. Another request takes it for its own.
            for connection in unread:
                connection.close()
                pool._put_conn(None)


def _path(key: str) -> str:
    return quote(key, safe="/~")


def _request(route: _Route, signer: S3SigV4Auth, span: Span) -> bytes:
    headers = {**route.headers, "Range": f"bytes={span.start}-{span.stop - 1}"}
    request = AWSRequest("GET", route.url + _path(span.key), headers)
    url = urlsplit(request.url)
    request.headers["Host"] = url.netloc
    signer.add_auth(request)
    lines = [f"GET {url.path} HTTP/1.1", *map(": ".join, request.headers.items()), "", ""]
    return "\r\n".join(lines).encode()


def _reply(connection: Any, span: Span) -> bytes | None:
    with HTTPResponse(connection.sock, method="GET") as reply:
        reply.begin()
        whole = reply.status == 206 and reply.length == span.stop - span.start
        data = reply.read() if whole else None
    if reply.will_close or not whole:
        connection.close()
    return data
