"""Which GPUs CUDA shows a process, and in what order, by `CUDA_VISIBLE_DEVICES` and `CUDA_DEVICE_ORDER`."""

import functools
import os
import re
import sys
from collections.abc import Sequence

from numweld.errors import DeviceError
from numweld.hardware.nvml import Gpu, real_gpus

_PRINT_UUIDS = """
import ctypes
cuda, count, device, uuid = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int(), (ctypes.c_ubyte * 16)()
if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
    raise SystemExit(1)
for ordinal in range(count.value):
    if cuda.cuDeviceGet(ctypes.byref(device), ordinal) or cuda.cuDeviceGetUuid(uuid, device):
        raise SystemExit(1)
    print(bytes(uuid).hex())
"""


def select(gpus: list[Gpu]) -> list[Gpu]:
    """Those of a machine's `gpus` that CUDA shows this process, in its order."""
    text = os.environ.get("CUDA_VISIBLE_DEVICES")
    if text is None:
        # Unless told which, CUDA shows one MIG instance, the first, and nothing else.
        return [gpu for gpu in gpus if gpu.is_mig][:1] or _cards(gpus)
    chosen: list[Gpu] = []
    for entry in text.split(","):
        gpu = _named_by(entry.strip(), gpus)
        if gpu is None:
            break
        if gpu in chosen:  # CUDA refuses to start.
            return []
        chosen.append(gpu)
    return chosen


def environment_showing(gpus: Sequence[Gpu]) -> dict[str, str]:
    """The variables that show a new process just these GPUs: by index where possible, since more programs read that."""
    # CUDA does not count a card that this user may not open, so NVML's indices after such a card are too high for it.
    answering = {gpu.index for gpu in real_gpus()}
    closed = set(range(max(answering, default=0))) - answering
    by_uuid = any(gpu.is_mig or gpu.index > min(closed, default=gpu.index) for gpu in gpus)
    entries = (gpu.uuid if by_uuid else str(gpu.index) for gpu in gpus)
    return {"CUDA_VISIBLE_DEVICES": ",".join(entries), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def _named_by(entry: str, gpus: list[Gpu]) -> Gpu | None:
    number = re.match(r"\+?0*([0-9]{1,9})", entry)  # As in C, whatever follows the digits is ignored.
    if number is not None:
        cards = _cards(gpus)
        return cards[int(number[1])] if int(number[1]) < len(cards) else None
    matches = [gpu for gpu in gpus if gpu.uuid == entry]
    if not matches and len(entry) > len("GPU-"):
        matches = [gpu for gpu in gpus if gpu.uuid.lower().startswith(entry.lower())]
    return matches[0] if len(matches) == 1 else None


def _cards(gpus: list[Gpu]) -> list[Gpu]:
    """What the indices 0, 1, ... mean to CUDA. The index of a card in MIG mode means its first instance."""
    first: dict[int, Gpu] = {}
    for gpu in gpus:
        first.setdefault(gpu.index, gpu)
    cards = list(first.values())
    alike = len({gpu.name for gpu in cards}) < 2 or any(gpu.is_mig for gpu in cards)
    if alike or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or gpus != real_gpus():
        return cards
    by_digits = {gpu.uuid.removeprefix("GPU-").replace("-", ""): gpu for gpu in cards}
    return [by_digits[digits] for digits in _fastest_first() if digits in by_digits]


@functools.cache
def _fastest_first() -> list[str]:
    """CUDA's default order of unlike cards follows no published rule, so a short-lived process asks it."""
    import subprocess

    environment = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    try:
        command = [sys.executable, "-I", "-S", "-c", _PRINT_UUIDS]
        answer = subprocess.run(command, env=environment, capture_output=True, text=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        raise DeviceError(
            "this machine has unlike GPUs, and CUDA did not say how it numbers them; set CUDA_DEVICE_ORDER=PCI_BUS_ID"
        ) from None
    return answer.stdout.split()
