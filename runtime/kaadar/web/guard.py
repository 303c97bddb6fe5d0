"""Who may see the page and change the model: no other site, and with a password nobody else."""

import hashlib
import hmac
import ipaddress
import socket
import time
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from kaadar.server.listening import is_loopback
from kaadar.web.allowance import Allowance
from kaadar.web.messages import Setup
from kaadar.web.settings import PAGE

COOKIE = "kaadar"
PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, setup: Setup) -> None:
        self._password, self._name = setup.password, (setup.name or "").lower()
        own = socket.gethostname().lower()
        self._names = {setup.host.lower(), own, f"{own}.local", self._name} - {""}
        self._changes = Allowance(PAGE.changes_a_second, 5 * PAGE.changes_a_second)
        self._guesses = Allowance(PAGE.guesses_a_minute / 60, PAGE.guesses_a_minute)
        # Derived from the password, so that a login outlasts a restart but not a new password.
        secret = _as_bytes(self._password or "")
        self._key = secret and hashlib.pbkdf2_hmac("sha256", secret, b"kaadar page", 50_000)

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._check_site(request)
        if request.path.startswith("/api/") and not self._is_let_in(request):
            raise web.HTTPUnauthorized(text="This needs the page's password.")
        if request.method == "POST":
            if request.content_type != "application/json":  # which no foreign form can send
                raise web.HTTPUnsupportedMediaType(text="Send Content-Type: application/json.")
            if not self._changes.spend():
                raise web.HTTPTooManyRequests(text="That was too many requests. Wait a moment.")
        return await handler(request)

    def log_in(self, request: web.Request, password: str) -> web.Response:
        if not self._is_password(password):
            raise web.HTTPUnauthorized(text="That is not the password.")
        response, until = web.json_response({}), str(int(time.time()) + PAGE.login_seconds)
        response.set_cookie(
            COOKIE,
            f"{until}.{self._signature(until)}",
            max_age=PAGE.login_seconds,
            secure=request.headers.get("Origin", "").startswith("https:"),
            httponly=True,
            samesite="Strict",
        )
        return response

    def _check_site(self, request: web.Request) -> None:
        """A foreign Host is another site's name, pointed at this address to get around Origin."""
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if not self._is_own(_host_name(f"//{host}")):
            raise web.HTTPForbidden(
                text="The page is not served under this name. Use the device's address, or give "
                "`kaadar serve` the name with --web-name."
            )
        is_own = origin in (None, f"http://{host}", f"https://{host}")
        if not (is_own or (self._name and origin == f"https://{self._name}")):
            raise web.HTTPForbidden(text="Other sites may not use the page.")
        if self._password is None and any(name in request.headers for name in PROXY_HEADERS):
            raise web.HTTPForbidden(text="Behind a proxy, the page needs KAADAR_WEB_PASSWORD.")

    def _is_own(self, name: str) -> bool:
        if self._password is None or is_loopback(name):
            return is_loopback(name)
        try:
            return bool(ipaddress.ip_address(name))  # no other site can own an address
        except ValueError:
            return name in self._names

    def _is_let_in(self, request: web.Request) -> bool:
        if self._password is None:
            return True
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme == "Bearer":
            return self._is_password(token)
        until, _, signature = request.cookies.get(COOKIE, "").partition(".")
        is_signed = hmac.compare_digest(_as_bytes(signature), _as_bytes(self._signature(until)))
        return is_signed and int(until) > time.time()

    def _is_password(self, guess: str) -> bool:
        if self._guesses.is_spent:
            raise web.HTTPTooManyRequests(
                text="There were too many wrong passwords. Wait a minute."
            )
        if self._password and hmac.compare_digest(_as_bytes(guess), _as_bytes(self._password)):
            return True
        self._guesses.spend()
        return False

    def _signature(self, text: str) -> str:
        return hmac.new(self._key, _as_bytes(text), "sha256").hexdigest()


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
