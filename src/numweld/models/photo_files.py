"""Finds the photos in and under folders, and says why each other entry is left out."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from numweld.models.extras import needed

# Pillow knows more, but among them are formats that it hands to other programs, such as EPS.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM", "JPEG2000")
_SUFFIXES = ".jpg .jpeg .jfif .png .webp .avif .heic .gif .bmp .tif .tiff .ppm .pgm .jp2"


class Skipped(NamedTuple):
    path: Path
    reason: str


def opened(path: Path) -> Any:
    """Pillow's image, of which only the header has been read."""
    library = needed("PIL.Image")
    library.init()
    return library.open(path, formats=[name for name in FORMATS if name in library.OPEN])


def photos_under(folder: Path, skipped: list[Skipped]) -> Iterator[Path]:
    """Follows links. A folder that cannot be listed is given as if it were a photo, and so is reported as a failure."""
    seen: dict[Path, Path] = {}
    pending = [folder]
    while pending:
        folder = pending.pop()
        if (first := seen.setdefault(folder.resolve(), folder)) != folder:
            skipped.append(Skipped(folder, f"the same folder as {first}"))
            continue
        try:
            entries = sorted(folder.iterdir())
        except OSError:
            yield folder
            continue
        inner = []
        for path in entries:
            if path.name.startswith("."):
                skipped.append(Skipped(path, "hidden"))
            elif os.path.isdir(path):
                inner.append(path)
            elif _is_photo(path):
                yield path
            else:
                skipped.append(Skipped(path, "not a photo"))
        pending += reversed(inner)


def _is_photo(path: Path) -> bool:
    """A file with a photo's suffix counts as one unopened, so that a damaged one is reported and not skipped."""
    if os.path.exists(path) and not os.path.isfile(path):  # Opening a pipe would wait for ever.
        return False
    if path.suffix.lower() in _SUFFIXES.split():
        return True
    needed("PIL.Image")
    try:
        with opened(path):
            return True
    except Exception:  # other data can make a decoder raise nearly anything
        return False
