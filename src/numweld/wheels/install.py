"""Installs a chosen wheel over any other variant of it, with its missing dependencies, and leaves torch alone."""

import shutil
import subprocess
import tempfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from numweld.errors import WheelError
from numweld.wheels.installer import install_command
from numweld.wheels.pick import Choice


def install(choice: Choice, dependencies: bool = True) -> None:
    """The wheel was read in full when it was chosen, and the installer resolves before it changes anything."""
    inner = choice.contents.metadata
    if dependencies and (missing := _missing(inner.requires, inner.project)):
        # Pin the installed torch, so that the resolver replaces neither it nor its CUDA libraries.
        torch = _installed("torch") if inner.project != "torch" else None
        failure = f"{inner.project} was not installed, since its dependencies could not be (--no-deps leaves them out)"
        _run([*missing, *([f"torch=={torch}"] if torch else [])], failure)
    with tempfile.TemporaryDirectory() as folder:
        # Installers refuse a name that disagrees with the metadata. The folder keeps the first name for `inspect`.
        name = choice.link.name
        standard = Path(folder, name.filename, f"{inner.project.replace('-', '_')}-{inner.version}-{name.tag_text}.whl")
        standard.parent.mkdir()
        try:
            standard.hardlink_to(choice.path.resolve())
        except OSError:
            shutil.copyfile(choice.path, standard)
        # Variants share a version, so without force the installer would keep the wrong one and report success.
        _run(["--force-reinstall", "--no-deps", "--no-index", str(standard)], f"{name.filename} was not installed")


def _missing(requires: tuple[Requirement, ...], project: str) -> list[str]:
    missing = []
    for requirement in requires:
        applies = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
        if not applies or canonicalize_name(requirement.name) in ("torch", project):
            continue
        version = _installed(requirement.name)
        if version is None or requirement.extras or not requirement.specifier.contains(version, prereleases=True):
            plain = Requirement(str(requirement))
            plain.marker = None
            missing.append(str(plain))
    return missing


def _installed(project: str) -> str | None:
    try:
        return metadata.version(project)
    except metadata.PackageNotFoundError:
        return None


def _run(arguments: list[str], failure: str) -> None:
    result = subprocess.run(
        install_command(*arguments), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    if result.returncode:
        raise WheelError("\n".join([f"{failure}:", *result.stdout.strip().splitlines()[-15:]]))
