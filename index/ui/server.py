"""Listens on the loopback address, and runs the application there."""

import secrets
import socket
from collections.abc import Callable
from contextlib import closing, suppress

import uvicorn

from index import Database
from index.ui.app import application
from index.ui.store import Reopening

_HOST = "127.0.0.1"
_USUAL_PORT = 8642
_MOST_REQUEST_BYTES = 1 << 20  # A filter travels in the request's address.


class Server:
    """It listens from the moment that it is made, so `address` can be opened before `run`."""

    def __init__(self, open: Callable[[], Database], location: str, port: int | None) -> None:
        token = secrets.token_urlsafe(24)
        self._source = Reopening(open)
        self._socket = _listen(port)
        self.address = f"http://{_HOST}:{self._socket.getsockname()[1]}/?token={token}"
        config = uvicorn.Config(
            application(self._source, location, token),
            http="h11",
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,  # It would record the token and the filters.
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=1,
            h11_max_incomplete_event_size=_MOST_REQUEST_BYTES,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until a signal comes, or another thread calls `stop`."""
        with self._socket, closing(self._source):
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _listen(port: int | None) -> socket.socket:
    if port is None:
        with suppress(OSError):
            return _listen(_USUAL_PORT)
    # asyncio turns off Nagle's delay, 40 ms on each answer, only if the protocol is named.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((_HOST, port or 0))
        listener.listen()
    except OSError as error:
        listener.close()
        raise OSError(
            f"cannot listen on port {port}: {error.strerror}. --port 0 picks a free one"
        ) from error
    return listener
