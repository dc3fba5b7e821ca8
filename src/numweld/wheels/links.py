"""A wheel that a source offers, and the reading of those on a PEP 503 or find-links page."""

import hashlib
from dataclasses import dataclass, replace
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import quote, unquote, urldefrag, urljoin, urlsplit
from urllib.request import url2pathname

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from numweld.wheels.names import WheelName, read_name
from numweld.wheels.web import Credential

_HASHES = frozenset(hashlib.algorithms_guaranteed) - {"shake_128", "shake_256"}


@dataclass(frozen=True)
class Link:
    name: WheelName
    url: str  # file: for a local wheel
    digest: tuple[str, str] | None = None  # algorithm and hex digits
    yanked: bool = False
    credential: Credential | None = None
    fetch_url: str | None = None  # where the credential is good, if not at `url`
    requires_python: SpecifierSet | None = None

    @property
    def path(self) -> Path | None:
        return local_path(self.url)

    @property
    def location(self) -> str:
        """As pip takes it."""
        return str(self.path or self.url)


def local_path(url: str) -> Path | None:
    return Path(url2pathname(urlsplit(url).path)) if url.startswith("file:") else None


def read_digest(text: str, separator: str) -> tuple[str, str] | None:
    algorithm, _, value = text.lower().partition(separator)
    return (algorithm, value) if algorithm in _HASHES and value else None


def link_to(address: str, credential: Credential | None = None, yanked: bool = False) -> Link | None:
    """None unless the address is a wheel's. Its last two folders may name the wheel's torch and CUDA."""
    url, fragment = urldefrag(address)
    *folders, filename = map(unquote, urlsplit(url).path.split("/")[-3:])
    name = read_name(filename, folders)
    # Spaces and control characters may not stand in a request, or reach a terminal.
    url = quote(url, safe="%/:=&?~+!$,;'@()*[]")
    return Link(name, url, read_digest(fragment, "="), yanked, credential) if name else None


def read_page(html: str, url: str, credential: Credential | None) -> list[Link]:
    parser = _Anchors()
    parser.feed(html)
    # A page from the network may not point into this machine's files.
    schemes = ("http", "https", "file") if local_path(url) else ("http", "https")
    links = []
    for href, yanked, python in parser.anchors:
        try:
            address = urljoin(urljoin(url, parser.base), href.strip())
            if urlsplit(address).scheme in schemes and (link := link_to(address, credential, yanked)):
                links.append(replace(link, requires_python=_specifier(python)))
        except ValueError:  # Not an address, so not a wheel's.
            continue
    return links


def _specifier(text: str) -> SpecifierSet | None:
    try:
        return SpecifierSet(text)
    except InvalidSpecifier:  # pip ignores such a one too. The wheel's own metadata is still checked.
        return None


class _Anchors(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.base = ""
        self.anchors: list[tuple[str, bool, str]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if href := attributes.get("href"):
            if tag == "a":
                self.anchors.append((href, "data-yanked" in attributes, attributes.get("data-requires-python") or ""))
            elif tag == "base":
                self.base = self.base or href
