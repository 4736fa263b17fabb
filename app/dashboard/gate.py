"""Nothing is served without the secret in the printed link, or the cookie given for it."""

import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

TOKEN = "token"
HEALTH = "/_stcore/health"  # it answers only "ok"
REFUSAL = "Open the whole link that `wattshed dashboard` printed. It is new at each start."
HEADERS = {
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
}


def _is(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self.app, self.token = app, secrets.token_hex(24)
        self._cookie = f"wattshed-{secrets.token_hex(4)}"  # cookies do not tell ports apart

    def _answerer(self, request: HTTPConnection) -> ASGIApp:
        path, is_http = request.scope["path"], request.scope["type"] == "http"
        if is_http and path == HEALTH:
            return self.app
        if is_http and _is(request.query_params.get(TOKEN, ""), self.token):
            redirect = RedirectResponse("/" + path.lstrip("/\\"), 303)
            redirect.set_cookie(self._cookie, self.token, httponly=True)
            return redirect
        # A page from another port of this host would be sent the cookie too.
        origin = request.headers.get("origin")
        is_ours = origin is None or urlsplit(origin).netloc == request.headers.get("host")
        if is_ours and _is(request.cookies.get(self._cookie, ""), self.token):
            return self.app
        return PlainTextResponse(REFUSAL, 403) if is_http else WebSocketClose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        is_request = scope["type"] in ("http", "websocket")
        answerer = self._answerer(HTTPConnection(scope)) if is_request else self.app
        await answerer(scope, receive, send_guarded)
