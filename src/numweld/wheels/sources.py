"""Lists the wheels at a source: a folder, a single wheel, a PEP 503 or find-links page, or GitHub releases."""

import base64
from pathlib import Path
from urllib.parse import unquote, urlsplit

from numweld.errors import WheelError
from numweld.wheels.github import release_links
from numweld.wheels.links import Link, link_to, local_path, read_page
from numweld.wheels.names import read_name
from numweld.wheels.web import Credential, StatusError, get_page

_HTML = "application/vnd.pypi.simple.v1+html, text/html;q=0.9, */*;q=0.1"


def list_wheels(source: str, project: str) -> list[Link]:
    """Every wheel found, other projects' too. `project` is the page to look for under an index."""
    if source.startswith("github:"):
        return release_links(source.removeprefix("github:"))
    try:
        if source.lower().startswith(("http://", "https://")):
            return _on_the_web(source, project)
        path = (local_path(source) or Path(source).expanduser()).absolute()
    except ValueError as error:
        raise WheelError(f"the source is not a valid address: {error}") from None
    if path.is_dir():
        page = path / project / "index.html"
        return _in_folder(path) or (_in_file(page) if page.is_file() else [])
    if path.is_file():
        return _in_file(path)
    raise WheelError(f"{source!r} does not exist: a source is a folder, an http(s) address or github:owner/repo")


def _in_folder(folder: Path) -> list[Link]:
    links = []
    for path in sorted(folder.rglob("*.whl")):
        if path.is_file() and (name := read_name(path.name, path.relative_to(folder.parent).parts[:-1])):
            links.append(Link(name, path.as_uri()))
    return links


def _in_file(path: Path) -> list[Link]:
    if name := read_name(path.name, [path.parent.name]):
        return [Link(name, path.as_uri())]
    if path.suffix.lower() not in (".html", ".htm"):
        raise WheelError(f"{path} is neither a wheel, by its name, nor an HTML page")
    return read_page(path.read_text("utf-8", "replace"), path.as_uri(), None)


def _on_the_web(source: str, project: str) -> list[Link]:
    parts = urlsplit(source)
    # A password moves from the address to a header, so that it is never printed or put in the cache.
    userinfo, _, host = parts.netloc.rpartition("@")
    parts = parts._replace(netloc=host)
    url, secret = parts.geturl(), unquote(userinfo if ":" in userinfo else f"{userinfo}:")
    credential = Credential(url, f"Basic {base64.b64encode(secret.encode()).decode()}") if userinfo else None
    if link := link_to(url, credential):
        return [link]
    # An index's root lists every project and can be huge, so the project's own page is asked for first.
    if not parts.path.endswith((".html", ".htm")):
        try:
            own_page = parts._replace(path=f"{parts.path.rstrip('/')}/{project}/").geturl()
            if links := _on_page(own_page, credential):
                return links
        except StatusError as error:
            if error.status == 429 or error.status >= 500:
                raise
    return _on_page(url, credential)


def _on_page(url: str, credential: Credential | None) -> list[Link]:
    page = get_page(url, credential, _HTML)
    return read_page(page.text, page.url, credential)
