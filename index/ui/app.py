"""The web application: its routes, and who may use them."""

import json
import os
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import msgspec
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from index.ui import comparison, found, listings, questions, rows
from index.ui.command import query_command
from index.ui.exports import Exports
from index.ui.failures import EXPECTED, StalledError, TokenError, report_of
from index.ui.notes import collecting_notes
from index.ui.questions import Answer
from index.ui.store import Reopening, Store
from index.ui.summaries import Summaries
from index.ui.views import Views

_Answerer = Callable[[Store, Any], Answer]

_STALL_SECONDS = 2.0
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


def application(source: Reopening, location: str, token: str) -> ASGIApp:
    """Serve the page to anyone, since it holds no data, and `/api` to those with the token."""
    location = location if "://" in location else os.path.abspath(location)
    summaries, exports = Summaries(), Exports(source)

    def route(name: str, kind: type, respond: Callable[[Any], Awaitable[Any] | Any]) -> Route:
        async def endpoint(request: Request) -> Response:
            given = request.query_params.get("token", "")
            if not secrets.compare_digest(given.encode(), token.encode()):
                raise TokenError("open the address that `bitstrata ui` printed")
            answer = respond(msgspec.json.decode(request.query_params.get("q", "{}"), type=kind))
            answer = await answer if isinstance(answer, Awaitable) else answer
            return answer if isinstance(answer, Response) else _json(answer)

        return Route(f"/api/{name}", endpoint)

    def reading(name: str, kind: type, answer: _Answerer, seconds: float | None = None) -> Route:
        return route(name, kind, partial(_read, source, answer, seconds))

    routes = [
        reading("store", questions.Listing, partial(listings.tables, location)),
        reading("news", questions.News, listings.news, _STALL_SECONDS),
        reading("versions", questions.Listing, listings.versions),
        reading("fields", questions.FieldSearch, listings.fields),
        reading("schema", questions.AtVersion, listings.schema),
        reading("view", questions.Choices, Views().open),
        reading("rows", questions.Rows, rows.page),
        reading("cells", questions.Cells, rows.cells),
        reading("row", questions.Row, rows.row),
        reading("neighbours", questions.Neighbours, rows.neighbours),
        reading("found", questions.Found, found.fields_with),
        reading("compare", questions.Comparison, comparison.compare),
        reading("count", questions.Matches, summaries.count),
        reading("facet", questions.Facet, summaries.facet),
        reading("histogram", questions.Histogram, summaries.histogram),
        route("command", questions.Command, lambda q: {"command": query_command(location, q)}),
        route("export", questions.Export, exports.download),
        route("outcome", questions.Outcome, exports.outcome),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys(EXPECTED, _report))
    # Another site could point a name of its own at 127.0.0.1, so only these names are answered.
    return _with_headers(TrustedHostMiddleware(app, ["127.0.0.1", "localhost"]))


async def _read(source: Reopening, answer: _Answerer, seconds: float | None, asked: Any) -> Answer:
    """Answer from the store on another thread, which is waited for no longer than `seconds`."""

    def work() -> Answer:
        with source.store() as store, collecting_notes() as notes:
            given = answer(store, asked)
        return given | {"notes": [*given.get("notes", ()), *notes]}

    with anyio.move_on_after(seconds):
        return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
    raise StalledError(f"it has not answered for {seconds:g} seconds")


def _json(content: object, status: int = 200) -> Response:
    # ASCII, because a file's name or a string inside JSON text may hold a lone surrogate.
    text = json.dumps(content, separators=(",", ":"))
    return Response(text, status, media_type="application/json")


async def _report(request: Request, error: Exception) -> Response:
    status, report = report_of(error)
    return _json(report, status)


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await app(scope, receive, send_with_headers)

    return guarded
