"""The machine that a wheel must fit: this one, with any part of it replaced by a description."""

import re
import sys
from dataclasses import dataclass, replace
from functools import cached_property

from packaging import tags
from packaging.version import InvalidVersion, Version

from numweld.errors import WheelError
from numweld.hardware import gpus
from numweld.hardware.gpu_names import capability_of
from numweld.hardware.software import cuda_libraries
from numweld.hardware.torch_build import TorchBuild, installed_torch, official_cxx11abi
from numweld.wheels.archs import Pair, dotted, parse_arch
from numweld.wheels.binaries import torch_exports


@dataclass(frozen=True)
class Machine:
    capabilities: tuple[Pair, ...]  # of every kind of GPU in it; a wheel must run on them all
    described: bool  # whether the GPU is a description, so that what is missing here may be present there
    cuda: tuple[int, ...]  # of torch, or as described; empty when neither says
    runtimes: frozenset[int]  # the CUDA majors whose shared libraries are at hand
    driver: tuple[int, ...]  # the newest CUDA that the driver supports; empty when unknown
    torch: TorchBuild | None
    python: Version
    tags: tuple[tags.Tag, ...]  # best first

    @property
    def torch_lacks_cuda(self) -> bool:
        """A described torch with no CUDA given may have any."""
        torch = self.torch
        return bool(torch and not torch.cuda and (torch.library_dir or torch.version.local == "cpu"))

    @cached_property
    def torch_exports(self) -> frozenset[str] | None:
        """None for a torch that is not installed here."""
        return torch_exports(self.torch.library_dir) if self.torch and self.torch.library_dir else None

    def __str__(self) -> str:
        parts = [" and ".join(f"a {dotted(gpu)} GPU" for gpu in self.capabilities) or "no GPU"]
        parts += [f"CUDA {dotted(self.cuda)}"] if self.cuda else []
        parts += [f"torch {self.torch.version}" if self.torch else "no torch", f"Python {self.python}"]
        return ", ".join(parts)


def find_machine(
    *,
    arch: str | None = None,
    gpu: str | None = None,
    cuda: str | None = None,
    driver: str | None = None,
    torch: str | None = None,
    cxx11abi: bool | None = None,
    python: str | None = None,
) -> Machine:
    """Each argument is the text of the option of that name; what is not given is read from this machine."""
    described = _described_gpu(arch, gpu)
    stated_cuda = _cuda_version(cuda, "--cuda")
    build = _torch(torch, stated_cuda)
    if build and cxx11abi is not None:
        build = replace(build, cxx11abi=cxx11abi)
    machine_cuda = stated_cuda or (build and build.cuda) or ()
    runtimes = set(machine_cuda[:1])
    if described:
        # A driver is at least as new as the CUDA that it runs; more than that cannot be assumed.
        capabilities, newest = {described}, machine_cuda
    else:
        capabilities = {found.capability for found in gpus.visible_gpus() if found.capability}
        newest = _newest_cuda()
        runtimes.update(library.major for library in cuda_libraries() if library.name == "cudart")
    return Machine(
        tuple(sorted(capabilities)),
        described is not None,
        machine_cuda,
        frozenset(runtimes),
        _cuda_version(driver, "--driver") or newest,
        build,
        *_python(python),
    )


def _described_gpu(arch: str | None, gpu: str | None) -> Pair | None:
    if arch is not None and gpu is not None:
        raise WheelError("--arch and --gpu both describe the GPU: give one of them")
    if gpu is None:
        return None if arch is None else parse_arch(arch).capability
    if (capability := capability_of(gpu)) is None:
        raise WheelError(f"no GPU named {gpu!r} is known: give its compute capability instead, as in --arch 7.5")
    return capability


def _newest_cuda() -> tuple[int, ...]:
    driver = gpus.driver()
    return (driver and driver.cuda) or ()


def _cuda_version(text: str | None, option: str) -> tuple[int, ...]:
    if text is None:
        return ()
    match = re.fullmatch(r"(9|[12]\d)(?:\.(\d)(?:\.\d+)?)?", text)
    if match is None:
        raise WheelError(f"{option} takes a CUDA version such as 12.1, got {text!r}")
    return tuple(int(part) for part in match.groups() if part)


def _torch(text: str | None, stated_cuda: tuple[int, ...]) -> TorchBuild | None:
    if text is None:
        return installed_torch()
    cuda = (stated_cuda[0], stated_cuda[1]) if len(stated_cuda) == 2 else None
    try:
        version = Version(text)
    except InvalidVersion:
        version = Version("0")
    if len(version.release) < 2:
        raise WheelError(f"--torch takes a version such as 2.4.0, got {text!r}")
    if label := re.fullmatch(r"cu(\d\d)(\d)", version.local or ""):
        cuda = (int(label[1]), int(label[2]))
    return TorchBuild(version, cuda, official_cxx11abi(version, cuda))


def _python(text: str | None) -> tuple[Version, tuple[tags.Tag, ...]]:
    if text is None:
        return Version(dotted(sys.version_info[:3])), tuple(tags.sys_tags())
    match = re.fullmatch(r"(3\.(\d\d?)(?:\.\d+)?)(t?)", text)
    if match is None:
        raise WheelError(f"--python takes a version such as 3.11 or 3.14t, got {text!r}")
    version, interpreter = (3, int(match[2])), f"cp3{match[2]}"
    native = tags.cpython_tags(version, [interpreter + match[3]])
    return Version(match[1]), (*native, *tags.compatible_tags(version, interpreter))
