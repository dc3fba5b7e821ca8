"""Reads every binary of a wheel or of an installed package."""

import importlib.metadata
import json
import re
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from numweld.errors import WheelError
from numweld.wheels.archive import Metadata, open_wheel, parse_metadata, read_metadata
from numweld.wheels.archs import Arch
from numweld.wheels.binaries import ELF_MAGIC, Binary, read_binary
from numweld.wheels.labels import Claims, read_label
from numweld.wheels.names import WheelName, read_name

_CHUNK = 1 << 20
_UNREAD_SUFFIXES = (".cubin", ".fatbin", ".ptx", ".pyd", ".dll")
_NVIDIA_LIBRARY = re.compile(
    r"lib(cu(blas|dart|dnn|fft|file|pti|rand|solver|sparse|tensor)|nccl|npp|nv(jpeg|rtc|shmem))"
)


@dataclass(frozen=True)
class Contents:
    name: WheelName | None  # of the wheel, or of the one that the package was installed from
    metadata: Metadata
    binaries: tuple[Binary, ...]
    unread: tuple[str, ...]  # files that may hold GPU code in a form other than a Linux binary

    @property
    def claims(self) -> Claims:
        inner = read_label(self.metadata.version.local or "")
        return self.name.claims.filled_from(inner) if self.name else inner

    @property
    def gpu_binaries(self) -> list[Binary]:
        """Those with the package's own GPU code. A bundled cuBLAS runs anywhere, which says nothing of the rest."""
        found = [binary for binary in self.binaries if binary.modules]
        return [binary for binary in found if not _NVIDIA_LIBRARY.match(PurePosixPath(binary.name).name)] or found

    @property
    def cubins(self) -> set[Arch]:
        return {arch for binary in self.gpu_binaries for arch in binary.cubins}

    @property
    def ptx(self) -> set[Arch]:
        return {arch for binary in self.gpu_binaries for arch in binary.ptx}

    @property
    def cuda_majors(self) -> set[int]:
        return {binary.cuda_major for binary in self.gpu_binaries or self.binaries if binary.cuda_major}

    @property
    def uses_torch(self) -> bool:
        return any(binary.uses_torch for binary in self.binaries)

    @property
    def on_stable_abi(self) -> bool:
        imports = any(binary.torch_imports for binary in self.binaries)
        return imports and not any(binary.uses_torch_cxx for binary in self.binaries)

    @property
    def cxx11abi(self) -> bool | None:
        """None where the binaries do not say, or where there are some of each kind."""
        kinds = {binary.cxx11abi for binary in self.binaries} - {None}
        return kinds.pop() if len(kinds) == 1 else None

    @property
    def torch_imports(self) -> set[str]:
        """The symbols that torch must provide."""
        imports = {symbol for binary in self.binaries for symbol in binary.torch_imports}
        return imports.difference(*(binary.torch_exports for binary in self.binaries))


def read_wheel(path: Path, name: WheelName | None = None) -> Contents:
    """Read every member to its end, so that a bad checksum is found here and not during installation."""
    name = name or read_name(path.name, path.absolute().parts[-2:-1])
    binaries = []
    with open_wheel(path) as archive:
        metadata = read_metadata(archive)
        if name and name.project != metadata.project:
            raise WheelError(f"{path.name} is misnamed: it holds the project {metadata.project}")
        for member in archive.infolist():
            with archive.open(member) as stream:
                if stream.read(len(ELF_MAGIC)) != ELF_MAGIC or member.filename.endswith(_UNREAD_SUFFIXES):
                    while stream.read(_CHUNK):
                        pass
                    continue
                with tempfile.TemporaryFile() as copy:
                    copy.write(ELF_MAGIC)
                    shutil.copyfileobj(stream, copy, _CHUNK)
                    copy.flush()
                    binaries.append(read_binary(copy, member.filename, path.name))
        return Contents(name, metadata, tuple(binaries), _unread(archive.namelist()))


def read_installed(package: str) -> Contents:
    """Reads an installed package, given its project's name or the name that it is imported by."""
    distribution = _find_distribution(package)
    metadata = parse_metadata(distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or "", package)
    origin = _origin(distribution)
    if distribution.files is None or origin.get("dir_info", {}).get("editable"):
        raise WheelError(f"{package} is editable or does not list its files: inspect a wheel of it instead")
    binaries = []
    for file in distribution.files:
        path = Path(file.locate())
        if path.suffix not in (".py", ".pyc", ".h", *_UNREAD_SUFFIXES) and path.is_file():
            with path.open("rb") as stream:
                if stream.read(len(ELF_MAGIC)) == ELF_MAGIC:
                    binaries.append(read_binary(stream, str(file), package))
    # A renamed wheel's first name survives as the file, or the folder, that it was installed from.
    parts = unquote(urlsplit(origin.get("url", "")).path).split("/")[-2:]
    name = next(filter(None, (read_name(part, parts[:-1]) for part in parts)), None)
    return Contents(name, metadata, tuple(binaries), _unread(map(str, distribution.files)))


def _find_distribution(package: str) -> importlib.metadata.Distribution:
    try:
        return importlib.metadata.distribution(package)
    except (importlib.metadata.PackageNotFoundError, ValueError):
        projects = sorted(set(importlib.metadata.packages_distributions().get(package, [])))
    if len(projects) > 1:
        raise WheelError(f"{package} comes from several projects; name one of {', '.join(projects)}")
    if not projects:
        raise WheelError(f"{package!r} is neither a wheel file nor an installed package")
    return importlib.metadata.distribution(projects[0])


def _origin(distribution: importlib.metadata.Distribution) -> dict[str, Any]:
    try:
        return dict(json.loads(distribution.read_text("direct_url.json") or "{}"))
    except (ValueError, TypeError):
        return {}


def _unread(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in names if name.endswith(_UNREAD_SUFFIXES))
