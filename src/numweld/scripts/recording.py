"""Notes every GPU kernel that a script's processes ask for, as one file each in a folder that they share."""

import hashlib
import json
import os
import threading
from pathlib import Path
from typing import Any

from numweld import settings
from numweld.codegen import cuda_raw
from numweld.codegen.cuda_backend import CudaBackend
from numweld.hardware.gpus import has_real_gpu
from numweld.scripts import rehearsal


def begin(folder: str, all_on_device: bool) -> None:
    """For the rest of this process. `all_on_device` is whether a GPU run would put even small arrays there."""

    def note(**kernel: Any) -> None:
        text = json.dumps(kernel)
        unfinished = Path(folder, f"{os.getpid()}-{threading.get_ident()}")
        unfinished.write_text(text)
        unfinished.replace(Path(folder, f"{hashlib.sha256(text.encode()).hexdigest()}.json"))

    if settings.DEVICE.get() == "cpu" or not has_real_gpu():
        return rehearsal.begin(lambda source: note(source=source), all_on_device)
    load, binary = CudaBackend.load, cuda_raw.binary

    def load_generated(self: CudaBackend, sources: list[str]) -> list[Any]:
        for source in sources:
            note(source=source)
        return load(self, sources)

    def compile_raw(source: str, name: str, options: Any, architecture: int) -> tuple[bytes, bytes]:
        compiled = binary(source, name, options, architecture)
        note(source=source, name=name, options=list(options))
        return compiled

    CudaBackend.load = load_generated  # type: ignore[method-assign, assignment]
    cuda_raw.binary = compile_raw


def recorded(folder: str) -> list[dict[str, Any]]:
    """Each kernel's `source`; a raw kernel's `name` and `options` too."""
    return [json.loads(file.read_bytes()) for file in sorted(Path(folder).glob("*.json"))]
