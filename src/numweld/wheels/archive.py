"""Opens a wheel that may be damaged or hostile, and reads its metadata."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from numweld.errors import WheelError
from numweld.settings import format_size

# The largest real wheels are about 2 GB and unpack to under ten times their size.
LARGEST_WHEEL = 8 * 10**9
_LARGEST_UNPACKED = 32 * 10**9
_LARGEST_RATIO = 100
_ALWAYS_SAFE = 10**8
_LARGEST_METADATA = 10**7


@dataclass(frozen=True)
class Metadata:
    project: str  # normalised
    version: Version
    requires_python: SpecifierSet
    requires: tuple[Requirement, ...]

    def required_on(self, python: Version) -> list[Requirement]:
        """What a plain install brings on that Python: nothing that is listed under an extra or for another system."""
        environment = {"python_version": f"{python.major}.{python.minor}", "python_full_version": str(python)}
        required = []
        for each in self.requires:
            with suppress(KeyError, ValueError):  # A marker can parse and still mean nothing, as `os_name ~= "posix"`.
                if not each.marker or each.marker.evaluate(environment | {"extra": ""}):
                    required.append(each)
        return required


@contextmanager
def open_wheel(path: Path) -> Iterator[zipfile.ZipFile]:
    """The archive, its sizes and paths checked. Damage met while the caller reads it becomes a WheelError too."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_members(path, archive)
            yield archive
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeDecodeError) as error:
        raise WheelError(f"{path.name} is a damaged archive: {error or 'it ends early'}") from None
    except OSError as error:
        raise WheelError(f"{path.name} could not be read: {error}") from None


def dist_info(archive: zipfile.ZipFile) -> str:
    """The name of the wheel's one .dist-info folder."""
    names = set(archive.namelist())
    folders = {name.partition("/")[0] for name in names if re.match(r"[^/]+\.dist-info/", name)}
    if len(folders) != 1:
        raise zipfile.BadZipFile(f"a wheel has one .dist-info folder, and this has {len(folders)}")
    folder = folders.pop()
    for required in ("METADATA", "WHEEL", "RECORD"):
        if f"{folder}/{required}" not in names:
            raise zipfile.BadZipFile(f"it has no {required} file")
    return folder


def read_metadata(archive: zipfile.ZipFile) -> Metadata:
    member = archive.getinfo(f"{dist_info(archive)}/METADATA")
    if member.file_size > _LARGEST_METADATA:
        raise zipfile.BadZipFile(f"its METADATA is {format_size(member.file_size)} long")
    return parse_metadata(archive.read(member), Path(archive.filename or "the wheel").name)


def parse_metadata(text: str | bytes, owner: str) -> Metadata:
    fields, _ = parse_email(text)
    try:
        return Metadata(
            canonicalize_name(fields.get("name", ""), validate=True),
            Version(fields.get("version", "")),
            SpecifierSet(fields.get("requires_python", "")),
            tuple(map(Requirement, fields.get("requires_dist", []))),
        )
    except ValueError as error:
        raise WheelError(f"{owner} has invalid metadata: {error}") from None


def _check_members(path: Path, archive: zipfile.ZipFile) -> None:
    # zipfile never yields more of a member than its declared size, so the declared sizes can be trusted as a bound.
    packed, unpacked = path.stat().st_size, sum(member.file_size for member in archive.infolist())
    limit = min(_LARGEST_UNPACKED, max(_ALWAYS_SAFE, _LARGEST_RATIO * packed))
    if unpacked > limit:
        raise WheelError(
            f"{path.name} is oversized: its {format_size(packed)} unpack to {format_size(unpacked)}, "
            f"and the limit for a wheel of that size is {format_size(limit)}"
        )
    for name in archive.namelist():
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise WheelError(f"{path.name} is unsafe: it would write {name!r}, outside the environment")
