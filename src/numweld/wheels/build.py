"""Builds a CUDA extension for one architecture, with no GPU, and labels the wheel with what it is found to hold."""

import hashlib
import os
import subprocess
import sysconfig
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from numweld.errors import WheelError
from numweld.hardware.software import Compiler, cuda_compiler
from numweld.hardware.torch_build import installed_torch
from numweld.wheels.archs import Arch, dotted, listed
from numweld.wheels.contents import Contents, read_wheel
from numweld.wheels.installer import build_command
from numweld.wheels.relabel import relabel

# These would otherwise build without CUDA when they see no GPU, or download a wheel instead of building.
_FORCE = {
    "FORCE_CUDA": "1",
    "FLASH_ATTENTION_FORCE_BUILD": "TRUE",
    "MAMBA_FORCE_BUILD": "TRUE",
    "CAUSAL_CONV1D_FORCE_BUILD": "TRUE",
}
# What changes the result from outside the source folder.
_FLAGS = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", "CMAKE_ARGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")


@dataclass(frozen=True)
class Builder:
    source: Path
    out: Path
    compiler: Compiler
    ptx: bool

    def existing(self, arch: Arch) -> Path | None:
        """A sound wheel for this target that the same source and tools have already produced."""
        # Each of these runs on every GPU that the target does. There is only one GPU of major 9.
        covering = {arch, Arch(arch.number, arch.suffix or ("a" if arch.number == 90 else "f"))}
        stamp = self._stamp(self._sources())
        for path in sorted(self.out.glob("*.whl")):
            with suppress(OSError, zipfile.BadZipFile, WheelError), zipfile.ZipFile(path) as archive:
                if archive.comment == stamp and read_wheel(path).cubins & covering:
                    return path
        return None

    def log(self, arch: Arch) -> Path:
        return self.out / f"build-{arch}.log"

    def build(self, arch: Arch) -> Path:
        before, log = self._sources(), self.log(arch)
        self.out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch, log.open("wb") as output:
            command, env = build_command(self.source, Path(scratch)), self._environment(arch, Path(scratch))
            subprocess.run(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT)
            wheel = next(Path(scratch).glob("*.whl"), None)
            if wheel is None:
                raise WheelError("\n".join([f"the build for {arch} failed; from {log}:", *_errors(log)]))
            contents = read_wheel(wheel)
            self._check(contents, arch)
            tag_text = "-".join(wheel.stem.split("-")[-3:])
            # Some builds add files to the source folder, as tiny-cuda-nn does with headers. A file that changed
            # meanwhile may not be in the wheel, so then the earlier state is the one to remember.
            after = self._sources()
            stamp = self._stamp(after if before.items() <= after.items() else before)
            result = relabel(wheel, self._version(contents, arch), tag_text, self.out, stamp)
        log.unlink()
        return result

    def _environment(self, arch: Arch, scratch: Path) -> dict[str, str]:
        # setuptools would link the last target's objects again. The nesting holds sources named "../../x.cu".
        config = scratch / "setuptools.cfg"
        config.write_text(f"[build]\nbuild_base = {scratch / 'a/b/c/build'}\n".replace("%", "%%"))
        targets = {
            "TORCH_CUDA_ARCH_LIST": f"{dotted(arch.capability)}{arch.suffix}{'+PTX' if self.ptx else ''}",
            "CUDAARCHS": f"{arch.number}{arch.suffix}",
            "TCNN_CUDA_ARCHITECTURES": str(arch.number),
            "FLASH_ATTN_CUDA_ARCHS": str(arch.number),
        }
        return {**os.environ, **_FORCE, **targets, "DIST_EXTRA_CONFIG": str(config)}

    def _check(self, contents: Contents, arch: Arch) -> None:
        # A project may refine a plain target, as flash-attn does sm_90 to sm_90a.
        has_cubin = any(found.number == arch.number and arch.suffix in ("", found.suffix) for found in contents.cubins)
        if not has_cubin or (self.ptx and not any(found.number == arch.number for found in contents.ptx)):
            raise WheelError(
                f"the build for {arch} was discarded: its cubins are {listed(contents.cubins)} and its PTX is "
                f"{listed(contents.ptx)}. The project must take its targets from TORCH_CUDA_ARCH_LIST, CUDAARCHS, "
                f"TCNN_CUDA_ARCHITECTURES or FLASH_ATTN_CUDA_ARCHS; see {self.log(arch)}"
            )

    def _version(self, contents: Contents, arch: Arch) -> Version:
        toolkits = {image.toolkit for binary in contents.gpu_binaries for image in binary.images if image.toolkit}
        # A PTX version does not always identify the toolkit, so use nvcc's version if the majors agree.
        agrees = not toolkits or max(toolkits)[0] == self.compiler.version[0]
        label = ["cu{}{}".format(*(self.compiler.version if agrees else max(toolkits)))]
        if contents.uses_torch and (torch := installed_torch()):
            label.append(f"torch{torch.version.base_version}")
        if contents.cxx11abi is not None:
            label.append(f"cxx11abi{contents.cxx11abi}")
        # Name every architecture, or `pick` would refuse the wheel for GPUs that the others support.
        label += [f"sm{found.number}{found.suffix}" for found in sorted(contents.cubins | contents.ptx)]
        version = contents.metadata.version
        return Version(f"{version.public}+{'.'.join([*label, *filter(None, [version.local])])}")

    def _stamp(self, sources: dict[Path, bytes]) -> bytes:
        torch = installed_torch()
        tools = (self.compiler.version, torch and (str(torch.version), torch.cuda, torch.cxx11abi))
        flags = [os.environ.get(name) for name in _FLAGS]
        digest = hashlib.sha256(repr((self.ptx, tools, flags, sysconfig.get_config_var("SOABI"))).encode())
        for path, content in sources.items():
            digest.update(os.fsencode(path) + content)
        return f"numweld build {digest.hexdigest()}".encode()

    def _sources(self) -> dict[Path, bytes]:
        """The hash of each source file, in a fixed order."""
        sources = {}
        for folder, folders, files in os.walk(self.source):
            folders[:] = sorted(name for name in folders if self._holds_source(Path(folder, name)))
            for path in (Path(folder, name) for name in sorted(files)):
                if path.is_file():
                    with path.open("rb") as file:
                        sources[path.relative_to(self.source)] = hashlib.file_digest(file, "sha256").digest()
        return sources

    def _holds_source(self, folder: Path) -> bool:
        made = folder.name.startswith(".") or folder.name.endswith((".egg-info", "__pycache__"))
        outputs = (self.out, self.source / "build", self.source / "dist")
        return not (made or folder in outputs or (folder / "pyvenv.cfg").exists())


def prepare(source: Path, out: Path, archs: list[Arch], ptx: bool) -> Builder:
    """Finds, before any build has started, what would make one fail."""
    source, out = source.resolve(), out.resolve()
    if not any((source / name).is_file() for name in ("pyproject.toml", "setup.py")):
        raise WheelError(f"{source} is not a Python project: it has no pyproject.toml or setup.py")
    if out == source:
        raise WheelError("the wheels need a folder of their own: give --out a folder other than the source")
    compiler = cuda_compiler()
    if compiler is None:
        raise WheelError("nvcc was not found: install the CUDA toolkit, and put nvcc on PATH or set CUDA_HOME")
    if compiler.targets and (lacking := [arch for arch in archs if f"sm_{arch.number}" not in compiler.targets]):
        known = listed(Arch(int(target[3:])) for target in compiler.targets)
        raise WheelError(f"nvcc {dotted(compiler.version)} cannot build {listed(lacking)}: its targets are {known}")
    return Builder(source, out, compiler, ptx)


def _errors(log: Path) -> list[str]:
    """A compiler's complaint comes long before the end of the log, which is the installer's traceback."""
    lines = [line.strip()[:300] for line in log.read_text(errors="replace").splitlines() if line.strip()]
    return [f"  {line}" for line in [line for line in lines if "error" in line.lower()][:8] or lines[-8:]]
