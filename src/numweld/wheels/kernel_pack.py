"""Compiles recorded kernels for some GPUs, and writes them as the wheel that `codegen.packs` reads."""

import base64
import hashlib
import json
import re
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numweld.codegen import packs
from numweld.errors import WheelError
from numweld.wheels.archs import Arch

_LAST_ARCHITECTURE = 200


class _NullDevice:
    """A stub device for compiling: the binaries are collected and never loaded."""

    def load(self, binary: bytes, name: str) -> None:
        return None


def check_compiler(archs: Sequence[Arch]) -> None:
    try:
        from numweld.codegen.cuda import nvrtc
    except ImportError:
        command = 'pip install "cuda-bindings==13.*" "nvidia-cuda-nvrtc==13.*"'
        raise WheelError(f"packing needs NVRTC, which works without a GPU: {command}") from None
    for arch in archs:
        if arch.suffix:
            raise WheelError(f"numweld's kernels use nothing that is special to {arch}: ask for {arch.number}")
        if f" {arch} " not in nvrtc.identity(arch.number, ()):
            raise WheelError("NVRTC {}.{} cannot compile for {}".format(*nvrtc.version(), arch))


def write_pack(name: str, kernels: Sequence[Mapping[str, Any]], archs: Sequence[Arch], folder: Path) -> Path:
    """The wheel's version holds a hash of its contents, so that pip replaces an earlier pack of the same script."""
    from numweld.codegen.cuda import nvrtc

    binaries = _compiled(kernels, archs)
    gpus = range(_LAST_ARCHITECTURE)
    manifest = {
        "format": packs.FORMAT,
        "generator": packs.generator(),
        "nvrtc": nvrtc.version(),
        "serves": {gpu: str(arch) for arch in sorted(archs) for gpu in gpus if arch.cubin_runs_on(divmod(gpu, 10))},
        "sha256": {path: hashlib.sha256(binary).hexdigest() for path, binary in binaries.items()},
    }
    text = json.dumps(manifest, indent=1, sort_keys=True).encode()
    label = "_".join(re.findall(r"[a-z0-9]+", name.lower()))[:60].strip("_") or "script"
    package = f"numweld_pack_{label}"
    local = [f"cu{nvrtc.version()[0]}", *(f"sm{arch.number}" for arch in sorted(archs))]
    version = f"{packs.FORMAT}+{'.'.join(local)}.h{hashlib.sha256(text).hexdigest()[:8]}"
    files = {f"{package}/{path}": content for path, content in {packs.MANIFEST: text, **binaries}.items()}
    metadata = {
        "METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\nSummary: Compiled numweld kernels\n",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: numweld\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": f"[{packs.GROUP}]\n{label} = {package}\n",
    }
    files |= {f"{package}-{version}.dist-info/{file}": content.encode() for file, content in metadata.items()}
    return _write_wheel(folder, f"{package}-{version}", files)


def _compiled(kernels: Sequence[Mapping[str, Any]], archs: Sequence[Arch]) -> dict[str, bytes]:
    """Compile through the same calls as a real run, so that each binary gets the key that the run will look up."""
    from numweld.codegen.cuda import raw_kernels
    from numweld.codegen.cuda.backend import CudaBackend

    nowhere: Any = _NullDevice()
    with packs.collecting() as binaries:
        for arch in archs:
            CudaBackend(nowhere, arch.number).load([kernel["source"] for kernel in kernels if "name" not in kernel])
            for kernel in kernels:
                if "name" in kernel:
                    raw_kernels.binary(**kernel, architecture=arch.number)
    return dict(sorted(binaries.items()))


def _write_wheel(folder: Path, stem: str, files: dict[str, bytes]) -> Path:
    """Write the wheel atomically."""
    record, rows = f"{stem}.dist-info/RECORD", []
    for path, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        rows.append(f"{path},sha256={digest},{len(content)}\n")
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        partial = Path(scratch, "partial")
        with zipfile.ZipFile(partial, "w") as wheel:
            for path, content in {**files, record: "".join([*rows, f"{record},,\n"]).encode()}.items():
                member = zipfile.ZipInfo(path)
                member.external_attr = 0o100644 << 16
                wheel.writestr(member, content, zipfile.ZIP_DEFLATED)
        return partial.replace(folder / f"{stem}-py3-none-any.whl")
