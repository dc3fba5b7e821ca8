"""What `import cupy` and `import cupyx` mean in a script that runs with `--cupy`."""

from numweld.scripts.cupy_api.modules import module_for

__all__ = ["module_for"]
