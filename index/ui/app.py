"""The web application: its routes, who may use them, and how a failure is reported."""

import json
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from index import Database, QueryError, ScanCancelledError
from index.render.sinks import OutputError
from index.ui import questions
from index.ui.download import Download
from index.ui.explorer import Explorer
from persist import CorruptionError, ExpiredError, NotFoundError, PersistError, RejectedError

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _TokenError(Exception):
    """The request lacks this run's token."""


# The HTTP status of each failure, and the kind by which the page chooses what to show.
_FAILURES: dict[type[Exception], tuple[int, str]] = {
    _TokenError: (403, "token"),
    QueryError: (400, "mistake"),
    RejectedError: (400, "mistake"),
    OutputError: (400, "mistake"),
    msgspec.MsgspecError: (400, "mistake"),
    UnicodeError: (400, "mistake"),
    pa.ArrowException: (400, "mistake"),
    NotFoundError: (404, "missing"),
    ExpiredError: (410, "expired"),
    CorruptionError: (500, "damaged"),
    PersistError: (503, "storage"),
    ScanCancelledError: (504, "slow"),
}


def application(database: Database, location: str, token: str) -> ASGIApp:
    """Serve the page to anyone, since it holds no data, and `/api` to those with the token."""
    explorer = Explorer(database, location)

    def route(name: str, kind: type, answer: Callable[[Any], object]) -> Route:
        async def endpoint(request: Request) -> Response:
            given = request.query_params.get("token", "")
            if not secrets.compare_digest(given.encode(), token.encode()):
                raise _TokenError("open the address that `bitstrata ui` printed")
            question: Any = msgspec.json.decode(request.query_params.get("q", "{}"), type=kind)
            found = await run_in_threadpool(answer, question)
            return found if isinstance(found, Download) else _json(found)

        return Route(f"/api/{name}", endpoint)

    routes = [
        route("store", dict, lambda _: explorer.store()),
        route("view", questions.Asked, explorer.view),
        route("count", questions.Matches, explorer.count),
        route("rows", questions.Rows, explorer.rows),
        route("row", questions.RowRequest, explorer.row),
        route("facet", questions.Facet, explorer.facet),
        route("histogram", questions.Histogram, explorer.histogram),
        route("indexes", questions.Matches, explorer.indexes),
        route("versions", questions.Versions, explorer.versions),
        route("export", questions.Export, explorer.export),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    handlers = {error: _reporter(*report) for error, report in _FAILURES.items()}
    app = Starlette(routes=routes, exception_handlers=handlers)
    # Another site could point a name of its own at 127.0.0.1, so only these names are answered.
    return _with_headers(TrustedHostMiddleware(app, ["127.0.0.1", "localhost"]))


def _json(content: object, status: int = 200) -> Response:
    # ASCII, because a file's name or a string inside JSON text may hold a lone surrogate.
    text = json.dumps(content, separators=(",", ":"))
    return Response(text, status, media_type="application/json")


def _reporter(status: int, kind: str) -> Callable[[Request, Exception], Awaitable[Response]]:
    async def report(request: Request, error: Exception) -> Response:
        return _json({"kind": kind, "message": str(error)}, status)

    return report


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await app(scope, receive, send_with_headers)

    return guarded
