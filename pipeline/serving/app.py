"""The routes, and what every request passes through: the token, the limit on requests, errors and metrics."""

import functools
import hmac
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ...components.system import events
from ...components.system.errors import RowmillError
from . import rows_api, tf_api
from .batching import Batcher
from .description import openapi_document
from .json_bodies import encode_json
from .limits import Admission, RequestError, ServerLoad
from .monitoring import Monitor
from .versions import ModelSource

_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}
_Respond = Callable[[Admission, bytes], Awaitable[Any]]  # Makes the reply's document from a request's body.


def _reply(document: Any, status: int = 200) -> Response:
    return Response(encode_json(document), status, _HEADERS_BY_STATUS.get(status), "application/json")


def _error_reply(error: Exception, api: str) -> Response:
    if isinstance(error, RequestError):
        return _reply({"error": str(error)}, error.status)
    if isinstance(error, RowmillError):
        document = {"error": str(error)}
        for key in ("row", "line", "column"):
            if getattr(error, key, None) is not None:
                document[key] = getattr(error, key)
        return _reply(document, 422 if api == "predict" else 400)  # TF Serving's clients expect a 400.
    if isinstance(error, ClientDisconnect):
        return _reply({"error": "The client has hung up."}, 499)  # Only the metrics see it. The status is nginx's.
    # Its message may quote a row, so it is not logged.
    events.warn(f"A request to {api} failed with {type(error).__name__}. This is a bug in Rowmill.")
    return _reply({"error": f"{type(error).__name__}: {str(error)[:300]}. This is a bug in Rowmill."}, 500)


class _TokenGuard:
    """ASGI middleware that lets only `/health` and the requests with the bearer token through."""

    def __init__(self, app: ASGIApp, token: str, on_refusal: Callable[[], None]) -> None:
        self._app = app
        self._token = token.encode()
        self._on_refusal = on_refusal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        has_token = scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), self._token)
        if has_token or scope["path"] == "/health":
            await self._app(scope, receive, send)
            return
        self._on_refusal()
        response = _reply({"error": "Send the server's token, as `Authorization: Bearer TOKEN`."}, 401)
        await response(scope, receive, send)


class _Api:
    """The ASGI app of a route that `respond`s to requests within the limits, and counts them under the API's `name`."""

    def __init__(self, name: str, respond: _Respond, load: ServerLoad, monitor: Monitor) -> None:
        self._name = name
        self._respond = respond
        self._load = load
        self._monitor = monitor

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        admission = Admission(Request(scope, receive), self._load)
        try:
            response = await self._response(admission)
            self._monitor.requests.labels(self._name, response.status_code).inc()
            self._monitor.seconds.labels(self._name).observe(admission.seconds)
            await send({"type": "http.response.start", "status": response.status_code, "headers": response.raw_headers})
            await send({"type": "http.response.body", "body": response.body, "more_body": True})
            # This waits until the client has read the body, which so counts against the limits until then.
            await send({"type": "http.response.body"})
        finally:
            admission.release()

    async def _response(self, admission: Admission) -> Response:
        try:
            admission.take("requests", 1)
            body = await admission.read_body()
            return _reply(await self._respond(admission, body))
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # Or a cycle through them would keep the rows in memory.
            error.__traceback__ = None
            return _error_reply(error, self._name)


def create_app(source: ModelSource, token: str = "") -> FastAPI:
    """The ASGI app that serves a started `source`. With a `token`, requests must carry it.

    The routes read their own bodies, as a model's columns are known only at run time.
    """
    app = FastAPI(title="Rowmill", redoc_url=None)
    monitor = Monitor(source)
    batcher = Batcher(monitor.batches.observe)
    load = ServerLoad()

    async def health(_: Request) -> Response:
        return _reply({"status": "ok", "version": source.current.number})

    async def metrics(_: Request) -> Response:
        return Response(generate_latest(monitor.registry), media_type=CONTENT_TYPE_LATEST)

    predict = _Api("predict", functools.partial(rows_api.respond, source, batcher), load, monitor)
    tf_serving = _Api("tf_serving", functools.partial(tf_api.respond, source, batcher), load, monitor)
    app.router.routes += [
        Route("/predict", predict, methods=["POST"]),
        Route("/v1/models/{rest:path}", tf_serving, methods=["GET", "POST"]),
        Route("/health", health),
        Route("/metrics", metrics),
    ]
    app.openapi = lambda: openapi_document(source.current, source.name, bool(token))  # type: ignore[method-assign]

    @app.exception_handler(HTTPException)
    async def no_such_route(_: Request, error: HTTPException) -> Response:
        response = _reply({"error": f"{error.detail}. The routes are listed at /docs."}, error.status_code)
        response.headers.update(error.headers or {})
        return response

    if token:
        app.add_middleware(_TokenGuard, token=token, on_refusal=monitor.requests.labels("any", 401).inc)
    return app
