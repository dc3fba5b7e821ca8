"""Records every GPU kernel that a script's processes ask for, as one file each in a shared folder."""

import hashlib
import json
import os
import threading
from pathlib import Path
from typing import Any

from numweld import settings
from numweld.arrays.dispatch import policy
from numweld.codegen.cuda.backend import CudaBackend
from numweld.hardware.gpus import has_real_gpu
from numweld.runtime import selection
from numweld.runtime.cpu.dry_run import DryRunDevice


def begin(folder: str, all_on_device: bool) -> None:
    """Record for the rest of this process. `all_on_device` is whether a GPU run would keep small arrays there too."""

    def note(**kernel: Any) -> None:
        text = json.dumps(kernel)
        unfinished = Path(folder, f"{os.getpid()}-{threading.get_ident()}")
        unfinished.write_text(text)
        unfinished.replace(Path(folder, f"{hashlib.sha256(text.encode()).hexdigest()}.json"))

    if settings.DEVICE.get() == "cpu" or not has_real_gpu():
        selection.replace_cpu(DryRunDevice(lambda source: note(source=source)))
        policy.configure(all_on_device)
    else:
        CudaBackend.listeners.append(note)


def recorded(folder: str) -> list[dict[str, Any]]:
    """Each kernel's `source`; a raw kernel's `name` and `options` too."""
    return [json.loads(file.read_bytes()) for file in sorted(Path(folder).glob("*.json"))]
