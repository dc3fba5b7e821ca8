"""Writes static pages, with hashes, that let pip and `numweld wheels` use a folder of wheels."""

import hashlib
import html
import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from packaging.utils import parse_wheel_filename

from numweld.errors import WheelError
from numweld.wheels.archive import Metadata, open_wheel, read_metadata

_HEAD = '<!DOCTYPE html>\n<meta charset="utf-8">\n<meta name="generator" content="numweld wheels index">\n'


@dataclass(frozen=True)
class Entry:
    path: str  # under the folder
    metadata: Metadata
    sha256: str

    @property
    def standard(self) -> bool:
        """Whether pip will accept the file's name as that of its contents."""
        try:
            project, version, _, _ = parse_wheel_filename(Path(self.path).name)
        except ValueError:
            return False
        return (project, version) == (self.metadata.project, self.metadata.version)


def write_index(folder: Path) -> list[Entry]:
    """Writes index.html (for --find-links) and simple/ (PEP 503), or nothing if any wheel or page is in the way."""
    entries = [_read(path, folder) for path in sorted(folder.rglob("*.whl")) if path.is_file()]
    if not entries:
        raise WheelError(f"{folder} holds no wheels")
    projects: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        projects[entry.metadata.project].append(entry)
    simple = folder / "simple"
    pages = {
        simple / project / "index.html": _page(project, [_anchor(entry, "../../") for entry in own])
        for project, own in projects.items()
    }
    pages[simple / "index.html"] = _page("Projects", [f'<a href="{name}/">{name}</a>' for name in sorted(projects)])
    pages[folder / "index.html"] = _page("Wheels", [_anchor(entry, "./") for entry in entries])
    for path in pages:
        if path.exists() and not _is_ours(path):
            raise WheelError(f"{path} was not written by numweld and would be lost: move it away first")
    for path, text in pages.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".index-{os.getpid()}")
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    for path in set(simple.glob("*/index.html")) - pages.keys():
        if _is_ours(path):
            path.unlink()
            with suppress(OSError):  # It stays if the user keeps something else there.
                path.parent.rmdir()
    return entries


def _read(path: Path, folder: Path) -> Entry:
    with open_wheel(path) as archive, path.open("rb") as file:
        if damaged := archive.testzip():
            raise WheelError(f"{path.name} is a damaged archive: {damaged} fails its checksum")
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        return Entry(path.relative_to(folder).as_posix(), read_metadata(archive), sha256)


def _anchor(entry: Entry, prefix: str) -> str:
    python = str(entry.metadata.requires_python)
    requires = f' data-requires-python="{html.escape(python)}"' if python else ""
    href = f"{prefix}{quote(os.fsencode(entry.path))}#sha256={entry.sha256}"
    text = os.fsencode(Path(entry.path).name).decode(errors="replace")
    return f'<a href="{href}"{requires}>{html.escape(text)}</a>'


def _page(title: str, anchors: list[str]) -> str:
    return f"{_HEAD}<title>{title}</title>\n" + "".join(f"{anchor}<br>\n" for anchor in anchors)


def _is_ours(path: Path) -> bool:
    return path.read_bytes().startswith(_HEAD.encode())
