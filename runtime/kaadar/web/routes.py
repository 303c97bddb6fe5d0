"""The page's addresses. docs/page.md lists them."""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from kaadar.errors import KaadarError
from kaadar.web.desk import Desk
from kaadar.web.guard import HEADERS, Guard
from kaadar.web.messages import Setup
from kaadar.web.settings import PAGE

STATIC = Path(__file__).with_name("static")


def make_app(desk: Desk, setup: Setup) -> web.Application:
    guard, browsers = Guard(setup), asyncio.Semaphore(PAGE.most_browsers)

    async def index(request: web.Request) -> web.StreamResponse:
        return web.FileResponse(STATIC / "index.html")

    async def log_in(request: web.Request) -> web.Response:
        def check(password: str) -> web.Response:
            return guard.log_in(request, password)

        return check(**await _arguments(request, check))

    async def state(request: web.Request) -> web.Response:
        return web.Response(body=msgspec.json.encode(desk.state()), content_type="application/json")

    async def updates(request: web.Request) -> web.StreamResponse:
        if browsers.locked():
            raise web.HTTPServiceUnavailable(text="Too many browsers have the page open.")
        async with browsers:
            return await _send_updates(request, desk)

    async def picture(request: web.Request) -> web.Response:
        content = desk.picture(request.match_info["id"])
        headers = {"Cache-Control": "private, max-age=600"}
        return web.Response(body=content, content_type="image/png", headers=headers)

    async def model(request: web.Request) -> web.Response:
        name = quote(os.fsencode(desk.workshop.path.name))
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
        return web.Response(body=desk.workshop.path.read_bytes(), headers=headers)

    app = web.Application(
        middlewares=[guard.check, _explain], client_max_size=PAGE.most_request_bytes
    )
    app.add_routes(
        [
            web.get("/", index),
            web.static("/static", STATIC),
            web.post("/login", log_in),
            web.get("/api/state", state),
            web.get("/api/updates", updates),
            web.get("/api/pictures/{id}", picture),
            web.get("/api/model", model),
            *(web.post(f"/api/{act.__name__}", _action(act, desk)) for act in desk.actions),
        ]
    )
    app.on_response_prepare.append(_add_headers)
    return app


def _action(act: Callable[..., Awaitable[None] | None], desk: Desk) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        try:
            if work := act(**await _arguments(request, act)):
                await work
        finally:
            desk.wake()
        return web.json_response({})

    return handle


async def _arguments(request: web.Request, function: Callable[..., Any]) -> dict[str, Any]:
    """The request's JSON, checked against the function's own parameters."""
    fields = [
        (each.name, each.annotation, *([] if each.default is each.empty else [each.default]))
        for each in inspect.signature(function).parameters.values()
    ]
    schema = msgspec.defstruct("Arguments", fields, forbid_unknown_fields=True)  # type: ignore[arg-type]
    body = await request.read() or b"{}"
    try:
        return msgspec.structs.asdict(msgspec.json.decode(body, type=schema))
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise web.HTTPBadRequest(text=f"The request is not valid: {error}") from error


async def _send_updates(request: web.Request, desk: Desk) -> web.StreamResponse:
    """Server-sent events. Each is built when it can be sent, so a slow browser only gets fewer."""
    headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
    response, shown, seen = web.StreamResponse(headers=headers), b"", dict[str, int]()
    with suppress(ConnectionError, asyncio.TimeoutError):
        await response.prepare(request)
        while True:
            changed, state = desk.changed, msgspec.json.encode(desk.state())
            news = b"event: state\ndata: %s\n\n" % state if state != shown else b""
            news += b"event: live\ndata: %s\n\n" % msgspec.json.encode(desk.live(seen))
            shown = state
            await asyncio.wait_for(response.write(news), PAGE.stalled_seconds)
            await changed.wait()
    if request.transport:
        request.transport.abort()
    return response


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except KaadarError as error:
        cause = str(error)
    except ConnectionError:
        raise
    except OSError as error:
        cause = f"cannot use {error.filename}: {error.strerror}"
    raise web.HTTPConflict(text=f"{cause[:1].upper()}{cause[1:]}.")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-cache")
