"""The routes, and what every request passes through: the token, the limit on requests, errors and metrics."""

import hmac
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from ...components.system import events
from ...components.system.errors import RowmillError
from . import rows_api, tf_api
from .batching import Batcher
from .description import openapi_document
from .limits import MAX_REQUESTS, BodyReader, RequestError, overloaded_error
from .monitoring import Monitor
from .versions import ModelSource

_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def _reply(document: Any, status: int = 200) -> Response:
    return Response(json.dumps(document), status, _HEADERS_BY_STATUS.get(status), "application/json")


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
        return _reply({"error": "The connection was closed before the whole body had come."}, 400)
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


class _Routes:
    def __init__(self, source: ModelSource) -> None:
        self.monitor = Monitor(source)
        self._source = source
        self._bodies = BodyReader()
        self._batcher = Batcher(self.monitor.batches.observe)
        self._open_requests = 0

    async def predict(self, request: Request) -> Response:
        return await self._handle(
            "predict", request, lambda body: rows_api.predict(request, body, self._source.current, self._batcher)
        )

    async def models(self, request: Request) -> Response:
        path = request.path_params["rest"]
        return await self._handle(
            "tf_serving", request, lambda body: tf_api.respond(request.method, path, body, self._source, self._batcher)
        )

    async def health(self, _: Request) -> Response:
        return _reply({"status": "ok", "version": self._source.current.number})

    async def metrics(self, _: Request) -> Response:
        return Response(generate_latest(self.monitor.registry), media_type=CONTENT_TYPE_LATEST)

    async def _handle(self, api: str, request: Request, respond: Callable[[bytes], Awaitable[Any]]) -> Response:
        """Reads the body within the limits, replies with what `respond` makes of it, and counts the request."""
        start = time.perf_counter()
        self._open_requests += 1
        try:
            if self._open_requests > MAX_REQUESTS:
                raise overloaded_error()
            body = await self._bodies.read(request)
            response = _reply(await respond(body))
        except Exception as error:
            response = _error_reply(error, api)
        finally:
            self._open_requests -= 1
            self._bodies.release(request)
        self.monitor.requests.labels(api, response.status_code).inc()
        self.monitor.seconds.labels(api).observe(time.perf_counter() - start)
        return response


def create_app(source: ModelSource, token: str = "") -> FastAPI:
    """The ASGI app that serves a started `source`. With a `token`, requests must carry it.

    The routes read their own bodies, as a model's columns are known only at run time.
    """
    app = FastAPI(title="Rowmill", redoc_url=None)
    routes = _Routes(source)
    app.add_route("/predict", routes.predict, ["POST"])
    app.add_route("/v1/models/{rest:path}", routes.models, ["GET", "POST"])
    app.add_route("/health", routes.health)
    app.add_route("/metrics", routes.metrics)
    app.openapi = lambda: openapi_document(source.current, source.name, bool(token))  # type: ignore[method-assign]

    @app.exception_handler(HTTPException)
    async def no_such_route(_: Request, error: HTTPException) -> Response:
        response = _reply({"error": f"{error.detail}. The routes are listed at /docs."}, error.status_code)
        response.headers.update(error.headers or {})
        return response

    if token:
        app.add_middleware(_TokenGuard, token=token, on_refusal=routes.monitor.requests.labels("any", 401).inc)
    return app
