"""Who may ask for what. It is decided from the headers, before a body is read."""

import hmac
import ipaddress
import re
from hashlib import sha256

from pydantic import SecretStr
from starlette.datastructures import Headers

from mklserve.errors import ForbiddenError, InvalidInputError, UnauthorizedError
from mklserve.settings import Settings

_STATIC = re.compile(r"/(|docs|openapi\.json|static/.*)")
_PREDICTING = re.compile(r"/predict|/v2(/.*)?")
_HOST = re.compile(r"\[([^\]]+)\](?::\d+)?|([^:]+)(?::\d+)?")
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


def is_public(method: str, path: str) -> bool:
    return method in _SAFE_METHODS and (path == "/health" or bool(_STATIC.fullmatch(path)))


def check_listening(settings: Settings, host: str) -> None:
    if settings.predict_key and not settings.api_key:
        raise InvalidInputError(
            "MKLSERVE_PREDICT_KEY protects nothing unless MKLSERVE_API_KEY is set."
        )
    loopback = host == "localhost" or (_is_address(host) and ipaddress.ip_address(host).is_loopback)
    if not (loopback or settings.api_key or settings.allow_open_access):
        raise InvalidInputError(
            f"Listening on {host or 'every address'} would let anyone who can reach it train and "
            "delete models. Set MKLSERVE_API_KEY, or accept that with "
            "MKLSERVE_ALLOW_OPEN_ACCESS=true."
        )


class Access:
    def __init__(self, settings: Settings) -> None:
        self._full, self._predict = _digest(settings.api_key), _digest(settings.predict_key)
        self._hosts = {
            "localhost",
            *(h.strip().lower() for h in settings.allowed_hosts.split(",") if h.strip()),
        } - {""}

    def check(self, method: str, path: str, headers: Headers) -> None:
        if is_public(method, path):
            return
        if self._full:
            self._check_key(path, headers.get("authorization", ""))
        else:
            self._check_site(method, headers)

    def _check_key(self, path: str, authorization: str) -> None:
        scheme, _, key = authorization.partition(" ")
        given = sha256(key.strip().encode("latin-1")).digest()  # Equal lengths hide the key's own.
        full, predict = (hmac.compare_digest(given, known) for known in (self._full, self._predict))
        if scheme.lower() != "bearer" or not (full or predict):
            raise UnauthorizedError(
                "Send a valid API key in the header 'Authorization: Bearer KEY'."
            )
        if not full and not _PREDICTING.fullmatch(path):
            raise ForbiddenError("This key may only predict.")

    def _check_site(self, method: str, headers: Headers) -> None:
        """With no key to stop it, any web page could make its visitor's browser call this
        server."""
        host = headers.get("host", "localhost").lower()
        match = _HOST.fullmatch(host)
        name = (match[1] or match[2]) if match else host
        # A page can point its own name at this machine, but it cannot be served from our address.
        if not (name in self._hosts or _is_address(name) or "*" in self._hosts):
            raise ForbiddenError(
                f"The host name {name[:100]!r} is not allowed. List it in MKLSERVE_ALLOWED_HOSTS, "
                "or set MKLSERVE_API_KEY."
            )
        origin = headers.get("origin")
        if method not in _SAFE_METHODS and origin and origin.lower().partition("://")[2] != host:
            raise ForbiddenError(
                "A web page from another origin may not change or use this server."
            )


def _digest(key: SecretStr | None) -> bytes:
    return sha256(key.get_secret_value().strip().encode()).digest() if key else b""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
