"""Command lines for pip, or for uv where this Python has no pip."""

import importlib.util
import shutil
import sys
from pathlib import Path

from numweld.errors import WheelError


def install_command(*arguments: str) -> list[str]:
    """Installs into the Python that is running."""
    if has_pip():
        return [*_PIP, "install", *arguments]
    return [_uv(), "pip", "install", "--python", sys.executable, *arguments]


def build_command(source: Path, folder: Path) -> list[str]:
    """Builds without isolation: an extension must be compiled against the torch that is installed."""
    if has_pip():
        options = ["--verbose", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
        return [*_PIP, "wheel", *options, "--wheel-dir", str(folder), str(source)]
    options = ["--wheel", "--no-build-isolation", "--python", sys.executable]
    return [_uv(), "build", *options, "--out-dir", str(folder), str(source)]


# -P keeps a pip.py in the current folder from being run in pip's place.
_PIP = [sys.executable, "-P", "-m", "pip", "--disable-pip-version-check", "--no-input"]


def has_pip() -> bool:
    return importlib.util.find_spec("pip") is not None


def _uv() -> str:
    if path := shutil.which("uv"):
        return path
    raise WheelError(f"neither pip nor uv was found: run `{sys.executable} -m ensurepip`")
