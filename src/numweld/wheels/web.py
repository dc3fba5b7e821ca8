"""HTTP requests whose credentials go to one origin only, and whose failures are plain errors."""

import http.client
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.message import Message
from typing import Any
from urllib.parse import urlsplit

from numweld.errors import WheelError
from numweld.settings import format_size

_TIMEOUT = 30
_LARGEST_PAGE = 64 * 10**6


class StatusError(WheelError):
    """The server answered, but not with what was asked for."""

    def __init__(self, url: str, status: int, headers: Message) -> None:
        super().__init__(f"{url} answered {status} {http.client.responses.get(status, '')}".rstrip())
        self.status = status
        self.headers = headers


@dataclass(frozen=True)
class Credential:
    url: str  # any address at the origin (scheme, host and port) that may see it
    authorization: str = field(repr=False)


@dataclass(frozen=True)
class Page:
    url: str  # after redirects
    headers: Message
    text: str


@contextmanager
def get(url: str, credential: Credential | None, accept: str = "*/*") -> Iterator[http.client.HTTPResponse]:
    """The open response. A connection that fails while the caller reads it becomes a WheelError too."""
    # Built from parts, since the default opener would also follow a server's links to file: and ftp: addresses.
    opener = urllib.request.OpenerDirector()
    for handler in (
        _Guard(credential),
        urllib.request.ProxyHandler(),
        urllib.request.HTTPHandler(),
        urllib.request.HTTPSHandler(),
        urllib.request.UnknownHandler(),
        urllib.request.HTTPErrorProcessor(),
        urllib.request.HTTPDefaultErrorHandler(),
    ):
        opener.add_handler(handler)
    try:
        request = urllib.request.Request(url, headers={"Accept": accept, "User-Agent": "numweld"})
        with opener.open(request, timeout=_TIMEOUT) as response:
            yield response
    except urllib.error.HTTPError as error:
        error.close()
        raise StatusError(url, error.code, error.headers) from None
    except (OSError, http.client.HTTPException, ValueError) as error:
        raise WheelError(f"could not fetch {url}: {getattr(error, 'reason', None) or error}") from None


def get_page(url: str, credential: Credential | None, accept: str) -> Page:
    with get(url, credential, accept) as response:
        body = response.read(_LARGEST_PAGE + 1)
        if len(body) > _LARGEST_PAGE:
            raise WheelError(f"{url} is over {format_size(_LARGEST_PAGE)}, too large for a list of wheels")
        if response.length:
            raise WheelError(f"{url} was cut short after {format_size(len(body))}")
        return Page(response.url, response.headers, body.decode("utf-8", "replace"))


def same_origin(first: str, second: str) -> bool:
    one, other = urlsplit(first), urlsplit(second)
    return (one.scheme, one.netloc.lower()) == (other.scheme, other.netloc.lower())


class _Guard(urllib.request.HTTPRedirectHandler):
    """Decides anew at each redirect whether the credential goes along, and keeps HTTPS from being dropped."""

    def __init__(self, credential: Credential | None) -> None:
        self._credential = credential

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        if self._credential and same_origin(request.full_url, self._credential.url):
            request.add_unredirected_header("Authorization", self._credential.authorization)
        return request

    https_request = http_request

    def redirect_request(self, req: urllib.request.Request, *args: Any, **kwargs: Any) -> urllib.request.Request | None:
        redirected = super().redirect_request(req, *args, **kwargs)
        if redirected and req.type == "https" and redirected.type != "https":
            raise WheelError(f"{req.full_url} redirects to an address that is not HTTPS")
        return redirected
