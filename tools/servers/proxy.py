"""An HTTP proxy in front of a local S3 server, which delays, logs and breaks requests."""

import http.client
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import TypeAlias

from tools.servers.s3 import HOST, S3Server

_HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding"}
_MIB = 1 << 20


@dataclass
class Fault:
    """What to do to the next `times` requests (None: all) of `method` whose path holds `path`."""

    method: str | None = None
    path: str = ""
    times: int | None = 1
    status: int | None = None  # Answer with this status, and an S3 error of this `code`.
    code: str = "InjectedFault"
    message: str = "injected"
    body: bytes | None = None  # With `status`, send this in place of an S3 error.
    drop: bool = False  # Close the connection with no answer.
    after_effect: bool = False  # Let the server act before `status` or `drop` applies.
    truncate: bool = False  # Send half of the reply's body, then close.
    stall: float = 0.0  # Wait this many seconds before replying.
    stall_upload: float = 0.0  # Wait this many seconds before reading the request's body.
    pace: float = 0.0  # Wait this many seconds for each MiB of either body.
    strip: tuple[str, ...] = ()  # Remove these headers. MinIO then rejects the signature.


@dataclass
class Request:
    """One exchange. Times are from `time.perf_counter`, and byte counts are of bodies."""

    method: str
    path: str
    start: float
    end: float = 0.0
    bytes_up: int = 0
    bytes_down: int = 0
    status: int = 0
    client_port: int = 0
    headers: dict[str, str] = field(default_factory=dict, repr=False)


# A habit of some kind of server. It looks at a request, and may choose a fault for it.
Rule: TypeAlias = Callable[[Request], Fault | None]


@dataclass
class _Reply:
    status: int
    headers: list[tuple[str, str]]
    body: bytes


class Proxy(S3Server):
    """Use it as the server itself. `delay`, in seconds, may be changed at any time.

    A request is in `requests` by the time that its client has the reply.
    """

    def __init__(self, port: int, upstream: S3Server, delay: float) -> None:
        super().__init__(port)
        self.upstream = upstream
        self.delay = delay
        self.requests: list[Request] = []
        self.faults: list[Fault] = []
        self.rules: list[Rule] = []
        self._lock = threading.Lock()

    def inject(self, *faults: Fault) -> None:
        """Queue faults. A request suffers the first that matches and is not used up."""
        self.faults.extend(faults)

    def take_fault(self, request: Request) -> Fault:
        method, path = request.method, request.path
        with self._lock:
            for rule in self.rules:
                if ruling := rule(request):
                    return ruling
            for fault in self.faults:
                if fault.times != 0 and fault.method in (None, method) and fault.path in path:
                    if fault.times is not None:
                        fault.times -= 1
                    return fault
        return Fault()


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024
    proxy: Proxy
    connections: set[socket.socket]


class _Handler(BaseHTTPRequestHandler):
    """Serves one client connection, over one connection to the server."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        # http.client sets TCP_NODELAY by itself.
        self.upstream = http.client.HTTPConnection(HOST, self.server.proxy.upstream.port)
        self.server.connections.add(self.connection)
        try:
            # Either side may hang up. The other then sees the same, as it would with no proxy.
            with suppress(OSError, http.client.HTTPException):
                super().handle()
        finally:
            self.server.connections.discard(self.connection)
            self.upstream.close()

    def handle_expect_100(self) -> bool:
        time.sleep(self.server.proxy.delay)  # This is a round trip too.
        return super().handle_expect_100()

    def relay(self) -> None:
        proxy = self.server.proxy
        request = Request(self.command, self.path, time.perf_counter())
        request.headers = {name.lower(): value for name, value in self.headers.items()}
        request.client_port = self.client_address[1]
        fault = proxy.take_fault(request)
        self.pace = fault.pace
        if fault.stall_upload or fault.pace:
            # Otherwise the kernel would take in much of the body at full speed.
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _MIB // 4)
            time.sleep(fault.stall_upload)
        body = self._read_body()
        if proxy.delay:
            time.sleep(proxy.delay)
        reply = self._answer(body, fault)
        if fault.stall:
            time.sleep(fault.stall)
        if reply is not None:
            if fault.truncate:
                reply.body = reply.body[: len(reply.body) // 2]
            request.status, request.bytes_down = reply.status, len(reply.body)
        request.bytes_up, request.end = len(body), time.perf_counter()
        proxy.requests.append(request)
        if reply is not None:
            self._send(reply)
        self.close_connection |= fault.drop or fault.truncate

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def _read_body(self) -> bytes:
        """Read the body as it was sent, chunk framing included."""
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self._read_exactly(int(self.headers.get("Content-Length", 0)))
        parts = [self.rfile.readline()]
        while size := int(parts[-1].split(b";")[0] or b"0", 16):
            parts += [self._read_exactly(size + 2), self.rfile.readline()]
        while parts[-1].strip():
            parts.append(self.rfile.readline())
        return b"".join(parts)

    def _read_exactly(self, size: int) -> bytes:
        data = b"".join(self.rfile.read(stop - start) for start, stop in self._paced(size))
        if len(data) < size:
            raise ConnectionError("the client hung up in the middle of its request")
        return data

    def _paced(self, size: int) -> Iterator[tuple[int, int]]:
        """Yield the ranges in which to move `size` bytes, pausing before each if asked to."""
        if not self.pace:
            yield 0, size
            return
        for start in range(0, size, _MIB):
            time.sleep(self.pace)
            yield start, min(start + _MIB, size)

    def _answer(self, body: bytes, fault: Fault) -> _Reply | None:
        if not fault.drop and fault.status is None:
            return self._forward(body, fault)
        if fault.after_effect:
            self._forward(body, fault)
        if fault.status is None:
            return None
        error = f"<Error><Code>{fault.code}</Code><Message>{fault.message}</Message></Error>"
        data = error.encode() if fault.body is None else fault.body
        headers = [("Content-Type", "application/xml"), ("Content-Length", str(len(data)))]
        return _Reply(fault.status, headers, b"" if self.command == "HEAD" else data)

    def _forward(self, body: bytes, fault: Fault) -> _Reply:
        self._drop_stale_upstream()
        # The signature covers Host and the path, so both go through as they came.
        self.upstream.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
        left_out = {"expect", *(name.lower() for name in fault.strip)}
        for name, value in self.headers.items():
            if name.lower() not in left_out:
                self.upstream.putheader(name, value)
        # A server may refuse a large body and hang up before reading it; its reply still counts.
        with suppress(BrokenPipeError, ConnectionResetError):
            self.upstream.endheaders(body or None)
        response = self.upstream.getresponse()
        data = response.read()
        headers = [pair for pair in response.getheaders() if pair[0].lower() not in _HOP_BY_HOP]
        if response.getheader("Content-Length") is None:
            headers.append(("Content-Length", str(len(data))))
        return _Reply(response.status, headers, data)

    def _drop_stale_upstream(self) -> None:
        """Reconnect if the server closed the idle connection, or was restarted."""
        if self.upstream.sock is None:
            return
        try:
            self.upstream.sock.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except OSError:
            pass
        self.upstream.close()

    def _send(self, reply: _Reply) -> None:
        lines = [f"HTTP/1.1 {reply.status} {http.client.responses.get(reply.status, '')}"]
        lines += [f"{name}: {value}" for name, value in reply.headers]
        data = "\r\n".join([*lines, "", ""]).encode("latin-1") + reply.body
        for start, stop in self._paced(len(data)):
            self.wfile.write(data[start:stop])


@contextmanager
def proxy_server(upstream: S3Server, delay: float = 0.0) -> Iterator[Proxy]:
    """Run a proxy to `upstream` in threads of this process."""
    with _Server((HOST, 0), _Handler) as server:
        server.proxy = Proxy(server.server_address[1], upstream, delay)
        server.connections = set()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.proxy
        finally:
            server.shutdown()
            for connection in server.connections.copy():
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
