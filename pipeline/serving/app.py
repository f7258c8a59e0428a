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
from .description import describe
from .limits import MAX_REQUESTS, OVERLOADED, BodyReader, RequestError
from .monitoring import Monitor
from .versions import ModelSource

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def _reply(document: Any, status: int = 200) -> Response:
    return Response(json.dumps(document), status, _HEADERS.get(status), "application/json")


class _TokenGuard:
    def __init__(self, app: ASGIApp, token: str, refused: Callable[[], None]) -> None:
        self._app, self._token, self._refused = app, token.encode(), refused

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        if scope["path"] == "/health" or (
            scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), self._token)
        ):
            await self._app(scope, receive, send)
            return
        self._refused()
        await _reply({"error": "Send the server's token, as `Authorization: Bearer TOKEN`."}, 401)(scope, receive, send)


class _Routes:
    def __init__(self, source: ModelSource) -> None:
        self._source, self.monitor, self._bodies, self._requests = source, Monitor(source), BodyReader(), 0
        self._batcher = Batcher(self.monitor.batches.observe)

    async def predict(self, request: Request) -> Response:
        return await self._answered(
            "predict", request, lambda body: rows_api.predict(request, body, self._source.current, self._batcher)
        )

    async def models(self, request: Request) -> Response:
        asked = request.method, request.path_params["rest"]
        return await self._answered(
            "tf_serving", request, lambda body: tf_api.respond(*asked, body, self._source, self._batcher)
        )

    async def health(self, _: Request) -> Response:
        return _reply({"status": "ok", "version": self._source.current.number})

    async def metrics(self, _: Request) -> Response:
        return Response(generate_latest(self.monitor.registry), media_type=CONTENT_TYPE_LATEST)

    async def _answered(self, api: str, request: Request, answer: Callable[[bytes], Awaitable[Any]]) -> Response:
        began, self._requests = time.perf_counter(), self._requests + 1
        try:
            if self._requests > MAX_REQUESTS:
                raise RequestError(*OVERLOADED)
            response = _reply(await answer(await self._bodies.read(request)))
        except RequestError as error:
            response = _reply({"error": str(error)}, error.status)
        except RowmillError as error:
            where = {
                key: value for key in ("row", "line", "column") if (value := getattr(error, key, None)) is not None
            }
            response = _reply({"error": str(error), **where}, 422 if api == "predict" else 400)
        except ClientDisconnect:
            response = _reply({"error": "The connection was closed before the whole body had come."}, 400)
        except Exception as error:  # Its message may quote a row, so it is not logged.
            events.warn(f"A request to {api} failed with {type(error).__name__}. This is a fault in Rowmill.")
            response = _reply(
                {"error": f"{type(error).__name__}: {str(error)[:300]}. This is a fault in Rowmill."}, 500
            )
        finally:
            self._requests -= 1
            self._bodies.held -= request.scope.get("held", 0)
        self.monitor.requests.labels(api, response.status_code).inc()
        self.monitor.seconds.labels(api).observe(time.perf_counter() - began)
        return response


def create_app(source: ModelSource, token: str = "") -> FastAPI:
    """`source` has been started. The routes read their own bodies, as a model's columns are known only at run time."""
    app, routes = FastAPI(title="Rowmill", redoc_url=None), _Routes(source)
    app.add_route("/predict", routes.predict, ["POST"])
    app.add_route("/v1/models/{rest:path}", routes.models, ["GET", "POST"])
    app.add_route("/health", routes.health)
    app.add_route("/metrics", routes.metrics)
    app.openapi = lambda: describe(source.current, source.name, bool(token))  # type: ignore[method-assign]

    @app.exception_handler(HTTPException)
    async def no_such_route(_: Request, error: HTTPException) -> Response:
        response = _reply({"error": f"{error.detail}. The routes are listed at /docs."}, error.status_code)
        response.headers.update(error.headers or {})
        return response

    if token:
        app.add_middleware(_TokenGuard, token=token, refused=routes.monitor.requests.labels("any", 401).inc)
    return app
