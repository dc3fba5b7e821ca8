"""Who supplies what numweld lacks: CuPy itself on a GPU, and SciPy for `cupyx.scipy` on the CPU."""

import functools
import importlib
from types import ModuleType
from typing import Any

from numweld import settings
from numweld.errors import DeviceError
from numweld.hardware import gpus
from numweld.hardware.cuda_packages import missing_extra


@functools.cache
def has_gpu() -> bool:
    """It starts no CUDA context, so a script may still fork after its imports."""
    return settings.DEVICE.get() != "cpu" and gpus.has_real_gpu() and not missing_extra()


def provider(name: str) -> ModuleType | None:
    """The real module behind one of CuPy's names, if this machine can have one."""
    if has_gpu():
        return importlib.import_module(name)
    return importlib.import_module(name.removeprefix("cupyx.")) if f"{name}.".startswith("cupyx.scipy.") else None


def needs_gpu(name: str) -> str:
    return f"{name} needs CUDA, and this script is running on the CPU. `numweld doctor` says why."


def cupy_for(name: str) -> Any:
    """CuPy itself, for the sake of `name`."""
    if not has_gpu():
        raise DeviceError(needs_gpu(name))
    return importlib.import_module("cupy")
