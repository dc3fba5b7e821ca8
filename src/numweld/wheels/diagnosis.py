"""Finds the problems in a survey of a machine, each with the command that mends it."""

import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from numweld.wheels.archs import DRIVER_FLOORS, Pair, dotted
from numweld.wheels.fit_gpu import check_kernels
from numweld.wheels.installer import has_pip
from numweld.wheels.survey import PASSED, Survey
from numweld.wheels.verdict import Verdict

_OLDEST_FOR_CUDA_13 = (7, 5)
_OLDEST_FOR_CUDA_12 = (5, 0)
_NEW_DRIVER = "sudo ubuntu-drivers install && sudo reboot  # on Ubuntu; elsewhere, use the system's package manager"
_NOTEBOOK_MENUS = {"Colab": "Runtime > Change runtime type > GPU", "Kaggle": "Settings > Accelerator > GPU"}


@dataclass(frozen=True)
class Problem:
    problem: str
    fix: str


def diagnose(survey: Survey) -> list[Problem]:
    """Causes come before their effects. A machine with no GPU at all is healthy."""
    problems = [Problem(message, f"unset {name}") for name, message in survey.bad_settings.items()]
    if survey.kernels.get("cpu", PASSED) != PASSED:
        fix = _pip("install", '--force-reinstall "numpy>=2.1,<3" llvmlite')
        problems.append(Problem(f"the test kernel failed on the CPU: {survey.kernels['cpu']}", fix))
    if survey.driver and survey.visible:
        capabilities = sorted({gpu.capability for gpu in survey.visible if gpu.capability})
        problems += _runtime_problems(survey, survey.driver.cuda, capabilities)
        problems += _torch_problems(survey, survey.driver.cuda, capabilities)
    elif "CUDA_VISIBLE_DEVICES" not in survey.bad_settings and "NUMWELD_INVENTORY" not in survey.bad_settings:
        problems += _missing_gpu(survey)
    return problems


def _missing_gpu(survey: Survey) -> Iterator[Problem]:
    if survey.driver and survey.gpus:
        yield Problem("CUDA_VISIBLE_DEVICES hides every GPU", "unset CUDA_VISIBLE_DEVICES")
    elif survey.notebook:
        yield Problem(f"this {survey.notebook} notebook has no GPU", f"choose {_NOTEBOOK_MENUS[survey.notebook]}")
    elif survey.has_card and survey.in_container:
        yield Problem("the host has an NVIDIA GPU that this container was not given", "docker run --gpus all IMAGE")
    elif survey.has_card:
        yield Problem("there is an NVIDIA GPU, but no driver answers for it", _NEW_DRIVER)


def _runtime_problems(survey: Survey, driver: Pair, capabilities: list[Pair]) -> Iterator[Problem]:
    oldest = min(capabilities, default=_OLDEST_FOR_CUDA_13)
    if oldest < _OLDEST_FOR_CUDA_12:
        yield Problem(f"CUDA 12 does not support a {dotted(oldest)} GPU", "export NUMWELD_DEVICE=cpu")
        return
    if driver[0] < 12:
        message = f"the driver supports CUDA {dotted(driver)}, and CUDA 12 needs version {DRIVER_FLOORS[12]} or newer"
        yield Problem(message, _NEW_DRIVER)
        return
    usable = (12, 13) if driver[0] >= 13 and oldest >= _OLDEST_FOR_CUDA_13 else (12,)
    cupys = [name for name in survey.packages if name.startswith("cupy")]
    bindings = _major(survey.packages.get("cuda-bindings", ""))
    # A CuPy that was built from source, or by conda, does not have its CUDA in its name.
    cupy = (_major(cupys[0].removeprefix("cupy-cuda")) or bindings) if cupys else None
    # torch pins cuda-bindings and the CUDA libraries, so its major is the one to share where the machine allows it.
    torch = survey.torch.cuda[0] if survey.torch and survey.torch.cuda else None
    major = next(choice for choice in (torch, cupy, usable[-1]) if choice in usable)
    wanted = f'"cupy-cuda{major}x[ctk]" "cuda-bindings=={major}.*"'
    present = {library.name for library in survey.libraries if library.major == cupy}

    if len(cupys) > 1:
        cause = f"{' and '.join(cupys)} overwrite each other's files"
    elif not cupys or bindings is None:
        cause = f"{'cuda-bindings' if cupys else 'CuPy'} is not installed, so numweld cannot use the GPU"
    elif cupy not in usable:
        limit = f"a {dotted(oldest)} GPU" if cupy and cupy <= driver[0] else f"a driver for CUDA {dotted(driver)}"
        cause = f"{cupys[0]} cannot be used with {limit}"
    elif (_major(survey.packages[cupys[0]]) or 0) < 14:
        cause = f"{cupys[0]} is {survey.packages[cupys[0]]}, and numweld needs 14 or newer"
        wanted = wanted.replace("[ctk]", "[ctk]>=14")
    elif bindings != cupy:
        cause = f"{cupys[0]} is for CUDA {cupy}, and cuda-bindings for CUDA {bindings}"
    elif lacking := sorted({"nvrtc", "cublas"} - present):
        cause = f"CUDA {cupy}'s {' and '.join(lacking)} could not be found"
    elif survey.kernels.get("cuda", PASSED) != PASSED:
        cause = f"the test kernel failed on the GPU: {survey.kernels['cuda']}"
        if re.search(r"did not finish|out of memory|OutOfMemory|busy|unavailable", cause, re.IGNORECASE):
            yield Problem(cause, "numweld ps  # shows who is using the GPU; try again when it is free")
            return
        wanted = f"--force-reinstall {wanted}"
    else:
        return
    replaced = cupys and cupys != [f"cupy-cuda{major}x"]
    removal = f"{_pip('uninstall', ' '.join(cupys))} && " if replaced else ""
    yield Problem(cause, removal + _pip("install", wanted))


def _torch_problems(survey: Survey, driver: Pair, capabilities: list[Pair]) -> Iterator[Problem]:
    torch = survey.torch
    if torch is None:
        return
    verdict = Verdict()
    if torch.cuda is None:
        verdict.refusals.append("was built without CUDA")
    elif torch.cuda[0] > driver[0]:
        verdict.refusals.append(f"needs CUDA {dotted(torch.cuda)}, and the driver supports up to {dotted(driver)}")
    elif survey.torch_damage:
        verdict.refusals.append(f"is incomplete: {survey.torch_damage}")
    elif survey.torch_kernels and survey.torch_kernels.modules:
        for capability in capabilities:
            check_kernels(survey.torch_kernels, capability, driver, verdict)
    if verdict.reasons:
        # Builds after cu126 drop the GPUs before Turing, and Blackwell needs cu128.
        newest = driver if min(capabilities, default=(9, 0)) >= _OLDEST_FOR_CUDA_13 else min(driver, (12, 6))
        builds = {(13, 0): "cu130", (12, 8): "cu128", (12, 0): "cu126", (0, 0): "cu118"}
        backend = next(name for floor, name in builds.items() if newest >= floor)
        python = shlex.quote(sys.executable)
        uv = f"{_pip('install', 'uv')} && {python} -m uv" if has_pip() else "uv"
        options = f"--python {python} --torch-backend {backend} --upgrade-package torch --reinstall-package torch"
        yield Problem(f"torch {torch.version} {verdict.reasons[0]}", f"{uv} pip install {options} torch")


def _pip(action: str, arguments: str) -> str:
    python = shlex.quote(sys.executable)
    if has_pip():
        return f"{python} -m pip {action}{' -y' if action == 'uninstall' else ''} {arguments}"
    return f"uv pip {action} --python {python} {arguments}"


def _major(text: str) -> int | None:
    match = re.match(r"\d\d?", text)
    return int(match[0]) if match else None
