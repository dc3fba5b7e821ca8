"""Lists the wheels attached to a repository's releases, through GitHub's REST API."""

import json
import logging
import os
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import urljoin

from numweld.errors import WheelError
from numweld.wheels.links import Link, link_to, read_digest
from numweld.wheels.web import Credential, Page, StatusError, get_page, same_origin

_MOST_PAGES = 100
_ATTEMPTS = 3
_LONGEST_WAIT = 10
_PAST_THE_LAST_PAGE = 422  # GitHub lists only a repository's newest releases, yet links to a page after them.
_log = logging.getLogger("numweld.wheels")


def release_links(repository: str) -> list[Link]:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]*/(?!\.\.?$)[\w.-]+", repository, re.ASCII):
        raise WheelError(f"expected github:owner/repo, got github:{repository}")
    api = (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
    credential = _credential(api)
    url = f"{api}/repos/{repository}/releases?per_page=100"
    links: list[Link] = []
    pages = 0
    while pages < _MOST_PAGES:
        try:
            page = _get(url, credential, repository)
        except StatusError as error:
            if pages and error.status == _PAST_THE_LAST_PAGE:
                break
            raise
        pages += 1
        try:
            links += _assets(page, credential)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise WheelError(f"{url} did not answer with a list of releases") from None
        following = re.search(r'<([^>]+)>;\s*rel="next"', page.headers.get("Link", ""))
        if following is None:
            return links
        url = urljoin(page.url, following[1])
        if not same_origin(url, api):
            raise WheelError(f"the next page of the releases of {repository} is on another host: {url}")
    _log.warning(
        "warning: only the newest %d pages of releases of %s were read; give an older wheel by its URL",
        pages,
        repository,
    )
    return links


def _credential(api: str) -> Credential | None:
    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise WheelError("the GitHub token holds a space or another character that no token has")
    return Credential(api, f"Bearer {token}") if token else None


def _assets(page: Page, credential: Credential | None) -> Iterator[Link]:
    for release in json.loads(page.text):
        for asset in [] if release.get("draft") else release["assets"]:
            link = link_to(asset["browser_download_url"], credential)
            if link and link.url.startswith(("http://", "https://")):
                # A private repository's files are served only through the API.
                fetch_url = asset.get("url") if credential else None
                yield replace(link, digest=read_digest(asset.get("digest") or "", ":"), fetch_url=fetch_url)


def _get(url: str, credential: Credential | None, repository: str, attempts: int = _ATTEMPTS) -> Page:
    try:
        return get_page(url, credential, "application/vnd.github+json")
    except StatusError as error:
        wait = _rate_limit_wait(error)
        if wait is not None and wait <= _LONGEST_WAIT and attempts > 1:
            time.sleep(wait)
            return _get(url, credential, repository, attempts - 1)
        if wait is not None:
            advice = "" if credential else ", or set GITHUB_TOKEN for a higher limit"
            raise WheelError(f"GitHub's rate limit is used up: try again in {wait // 60 + 1} min{advice}") from None
        if error.status == 404:
            advice = "" if credential else " (set GITHUB_TOKEN for a private one)"
            raise WheelError(f"GitHub shows no repository {repository}{advice}") from None
        if error.status == 401:
            raise WheelError("GitHub refused the token: renew or unset GITHUB_TOKEN and GH_TOKEN") from None
        raise


def _rate_limit_wait(error: StatusError) -> int | None:
    """Seconds until a request may succeed; None when the failure is not the rate limit's."""
    if error.status not in (403, 429):
        return None
    after, reset = error.headers.get("Retry-After", ""), error.headers.get("X-RateLimit-Reset", "")
    if after.isdecimal():
        return int(after)
    if error.headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        return max(1, int(reset) - int(time.time()))
    return 60 if error.status == 429 else None
