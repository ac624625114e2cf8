"""Lets in only the user's own page: no other site, and no other user of this machine."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from butfor._core.web.workspace import MAX_UPLOAD_BYTES

MAX_REQUEST_BYTES = 16 * 2**20

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; object-src 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """The page is at /?token=T, and all else under /T/.

    The token is in no cookie, because a browser sends those to every port of the same host.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token.encode()
        self._hosts = {f"{name}:{port}" for name in ("127.0.0.1", "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(Request(scope))
        app = PlainTextResponse(refusal[1], refusal[0]) if refusal else self._app
        await app(scope, receive, send_guarded)

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        headers, path = request.headers, request.scope["path"]
        # A site that points its own name at the loopback address still sends that name.
        if headers.get("host") not in self._hosts:
            return 403, "butfor answers only under the address that it printed."
        if headers.get("origin") not in (None, f"http://{headers['host']}"):
            return 403, "butfor does not answer other sites."
        given = request.query_params.get("token", "") if path == "/" else path[1:].partition("/")[0]
        if not secrets.compare_digest(given.encode(), self._token):
            return 403, "Open the address that butfor serve printed, with its token."
        limit = MAX_UPLOAD_BYTES if request.method == "PUT" else MAX_REQUEST_BYTES
        # The server never reads past a stated length, so checking that is enough.
        if "transfer-encoding" in headers:
            return 411, "A request must state its length."
        if int(headers.get("content-length", 0)) > limit:
            return 413, f"That is larger than the limit of {limit // 2**20:,} MB."
        return None
