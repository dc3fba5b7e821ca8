"""Whether the Python packages that a GPU needs are installed, found without importing them."""

import importlib.util


def missing_extra() -> str | None:
    """What to install before a GPU can be used, if anything."""
    if all(importlib.util.find_spec(name) for name in ("cupy", "cuda")) and importlib.util.find_spec("cuda.bindings"):
        return None
    from numweld.hardware import gpus

    driver = gpus.driver()
    too_old_for_13 = any(gpu.capability and gpu.capability < (7, 5) for gpu in gpus.visible_gpus())
    major = 12 if too_old_for_13 or (driver and driver.cuda[0] < 13) else 13
    return f'pip install "cupy-cuda{major}x[ctk]" "cuda-bindings=={major}.*" (numweld\'s `cuda{major}` extra)'
