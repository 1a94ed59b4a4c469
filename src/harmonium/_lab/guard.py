"""What the server refuses, whatever a browser was told to allow."""

from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from harmonium._lab.experiments.library import UPLOAD_LIMIT

MESSAGE_LIMIT = 1_000_000  # bytes, of one message on a websocket
_ENVELOPE = 10_000  # bytes that a form adds to its file


def _foreign(headers: Headers) -> bool:
    """Return whether another site's page sent the request, other than by a link to the lab."""
    # Against Host and not our own port, since a tunnel may have another.
    if "origin" in headers:
        return headers["origin"] != f"http://{headers['host']}"
    # A frame or an image names no origin.
    elsewhere = headers.get("sec-fetch-site") in {"cross-site", "same-site"}
    return elsewhere and headers.get("sec-fetch-dest") != "document"


class SameOrigin:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["type"] != "lifespan" and _foreign(Headers(scope=scope)):
            refusal = PlainTextResponse("The lab answers only to its own pages.", 403)
            answer = refusal if scope["type"] == "http" else WebSocketClose()
        await answer(scope, receive, send)


def guards(host: str) -> list[Middleware]:
    return [
        # Or else a web site could reach the lab, by pointing a name of its own at this address.
        Middleware(TrustedHostMiddleware, allowed_hosts=[host, "localhost"]),
        Middleware(SameOrigin),
        Middleware(RequestBodyLimitMiddleware, max_body_size=UPLOAD_LIMIT + _ENVELOPE),
    ]
