"""Gathers what `numweld doctor` reports. CUDA starts only in a child process, where it may crash or hang."""

import os
import signal
import subprocess
import sys
from dataclasses import dataclass, field

from numweld import settings
from numweld.errors import NumweldError, WheelError
from numweld.hardware import gpus, software
from numweld.hardware.gpus import Driver, Gpu
from numweld.hardware.torch_build import TorchBuild, installed_torch
from numweld.wheels.binaries import Binary, read_binary

PASSED = "ok"

_TRIAL = """
import numweld as np
with np.profile() as p:
    total = (np.arange(1000.0) * 2).sum()
if total != 999000:
    raise SystemExit(f"it gave {total} where 999000 is right")
if p.kernels < 1:
    raise SystemExit("no kernel was launched")
"""


@dataclass
class Survey:
    gpus: list[Gpu] = field(default_factory=list)
    visible: list[Gpu] = field(default_factory=list)
    driver: Driver | None = None
    has_card: bool = False
    in_container: bool = False
    notebook: str | None = None
    libraries: list[software.Library] = field(default_factory=list)
    packages: dict[str, str] = field(default_factory=dict)
    compiler: software.Compiler | None = None
    torch: TorchBuild | None = None
    torch_kernels: Binary | None = None
    torch_damage: str | None = None
    bad_settings: dict[str, str] = field(default_factory=dict)  # variable: what is wrong with it
    kernels: dict[str, str] = field(default_factory=dict)  # device: PASSED, or what went wrong


def take_survey(seconds: float) -> Survey:
    """`seconds` is the time limit for each device's kernel."""
    survey = Survey(
        driver=gpus.driver(),
        has_card=software.has_nvidia_card(),
        in_container=software.in_container(),
        notebook=software.notebook_service(),
        libraries=software.cuda_libraries(),
        packages=software.cuda_packages(),
        compiler=software.cuda_compiler(),
        torch=installed_torch(),
    )
    _read_settings(survey)
    _read_torch_kernels(survey)
    for device in ("cpu", "cuda") if gpus.has_real_gpu() else ("cpu",):
        survey.kernels[device] = _try_kernel(device, seconds, without=survey.bad_settings)
    return survey


def _read_settings(survey: Survey) -> None:
    for name, setting in settings.REGISTRY.items():
        try:
            if isinstance(setting, settings.Setting) and os.environ.get(name):
                setting.get()
        except NumweldError as error:
            survey.bad_settings[name] = str(error)
    culprit = settings.INVENTORY.name
    try:
        survey.gpus = gpus.all_gpus()
        culprit = "CUDA_VISIBLE_DEVICES"
        survey.visible = gpus.visible_gpus()
    except NumweldError as error:
        survey.bad_settings[culprit] = str(error)
    device = settings.DEVICE.name
    if device not in survey.bad_settings and (wanted := settings.DEVICE.get()).startswith("cuda"):
        count = len(survey.visible) if gpus.has_real_gpu() else 0
        if int(wanted.partition(":")[2] or 0) >= count:
            survey.bad_settings[device] = f"{device}={wanted} asks for a GPU that is not there ({count} visible)"


def _read_torch_kernels(survey: Survey) -> None:
    if survey.torch and survey.torch.cuda and survey.torch.library_dir:
        path = survey.torch.library_dir / "libtorch_cuda.so"
        try:
            with path.open("rb") as file:
                survey.torch_kernels = read_binary(file, path.name, "torch")
        except (OSError, WheelError) as error:
            survey.torch_damage = str(error)


def _try_kernel(device: str, seconds: float, without: dict[str, str]) -> str:
    env = {name: value for name, value in os.environ.items() if name not in without}
    env |= {settings.DEVICE.name: device, settings.FUSE.name: "always"}
    try:
        # -P keeps a numpy.py in the current folder from being imported.
        result = subprocess.run(
            [sys.executable, "-P", "-c", _TRIAL],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        return f"it did not finish in {seconds:g} s"
    if result.returncode < 0:
        return f"it crashed: {signal.strsignal(-result.returncode)}"
    if result.returncode == 0:
        return PASSED
    # A traceback's frames are indented, and the error's own words come after the last of them.
    lines = result.stderr.strip().splitlines()
    last_frame = max((index for index, line in enumerate(lines) if line.startswith('  File "')), default=-1)
    message = [line for line in lines[last_frame + 1 :] if line and not line.startswith(" ")]
    return " ".join(message[:4]) or f"it exited with status {result.returncode}"
