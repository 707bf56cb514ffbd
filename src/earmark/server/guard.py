"""Refusing cross-site requests, DNS rebinding and bodies that are too large."""

import ipaddress
import socket
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SAFETY_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback address."""
    address = _address(host)
    return host == "localhost" if address is None else address.is_loopback


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


class Guard:
    """ASGI middleware that checks each request to `app`, and adds security headers.

    It answers 403 to other sites and to host names that do not fit the listening address `host`,
    and 413 to a body of more than `max_bytes`.
    """

    def __init__(self, app: ASGIApp, host: str, max_bytes: int) -> None:
        self._app, self._max_bytes, self._is_local = app, max_bytes, is_loopback(host)
        self._names = set() if self._is_local else {host.lower(), socket.gethostname().lower()}
        self._too_large = HTTPException(413, f"An upload is at most {max_bytes / 1e6:g} MB.")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Refuse one request, or pass it on to the application."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if refusal := self._refusal(scope):
            return await JSONResponse({"detail": refusal.detail}, refusal.status_code)(
                scope, receive, send
            )
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._max_bytes:
                raise self._too_large
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), *_SAFETY_HEADERS]
            await send(message)

        await self._app(scope, counted, with_headers)

    def _refusal(self, scope: Scope) -> HTTPException | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not self._is_allowed_host(host):
            return HTTPException(403, "This server does not answer to that host name.")
        follows_link = scope["path"] == "/" and scope["method"] == "GET"
        is_cross_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if headers.get("origin", f"http://{host}") != f"http://{host}" or (
            is_cross_site and not follows_link
        ):
            return HTTPException(403, "Requests from other sites are refused.")
        length = headers.get("content-length", "")
        return self._too_large if length.isdecimal() and int(length) > self._max_bytes else None

    def _is_allowed_host(self, host: str) -> bool:
        """Check the Host header against DNS rebinding, which needs a name and not an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        return (
            is_loopback(name) or name in self._names or bool(not self._is_local and _address(name))
        )
