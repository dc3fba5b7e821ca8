"""Whether the CUDA libraries that a binary loads are on the machine, in its wheel, or among its dependencies."""

import re

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from numweld.wheels.archs import DRIVER_FLOORS
from numweld.wheels.binaries import Binary
from numweld.wheels.contents import Contents
from numweld.wheels.machine import Machine
from numweld.wheels.verdict import Verdict

# Each library's project. The library's own name is also the extra of cuda-toolkit that installs it.
_PROJECTS = {"cudart": "nvidia-cuda-runtime", "cublas": "nvidia-cublas", "nvrtc": "nvidia-cuda-nvrtc"}
_FIRST_WITHOUT_SUFFIX = 13  # Before it, those projects' names end in -cu11 or -cu12.


def check_libraries(binary: Binary, contents: Contents, machine: Machine, verdict: Verdict) -> None:
    major = binary.runtime
    if major is None or major in machine.runtimes:
        return
    requirements = contents.metadata.required_on(machine.python)
    brought = {
        library
        for library in _PROJECTS
        if any(re.search(rf"lib{library}\b.*\.so\.{major}\b", other.name) for other in contents.binaries)
        or any(_installs(requirement, library, major) for requirement in requirements)
    }
    needed = {library for library in _PROJECTS if any(name.startswith(f"lib{library}") for name in binary.needed)}
    if needed <= brought:
        return
    message = f"loads the libraries of CUDA {major} ({', '.join(sorted(needed - brought))}), which it does not bring"
    if not machine.runtimes:
        verdict.warnings.append(f"{message}; no CUDA was found or described (--cuda)")
    elif brought:
        verdict.unknowns.append(f"{message}, unless one of its dependencies does")
    else:
        verdict.refusals.append(f"{message} and the machine does not have")


def _installs(requirement: Requirement, library: str, major: int) -> bool:
    name, project = canonicalize_name(requirement.name), _PROJECTS[library]
    if name == "cuda-toolkit":
        extras = set(map(canonicalize_name, requirement.extras))
        return not extras.isdisjoint((library, "all")) and _newest_major(requirement.specifier, major) == major
    if major < _FIRST_WITHOUT_SUFFIX:
        return name == f"{project}-cu{major}"
    return name == project and _newest_major(requirement.specifier, major) == major


def _newest_major(specifier: SpecifierSet, needed: int) -> int | None:
    """An installer takes the newest release that is allowed, so `cuda-toolkit>=12` does not give CUDA 12."""
    releases = [f"{major}.{minor}" for major in {*DRIVER_FLOORS, needed} for minor in range(10)]
    pins = [part.version.removesuffix(".*") for part in specifier if part.operator in ("==", "~=", ">=")]
    majors = (release.partition(".")[0] for release in specifier.filter([*releases, *pins]))
    return max((int(major) for major in majors if major.isdecimal()), default=None)
