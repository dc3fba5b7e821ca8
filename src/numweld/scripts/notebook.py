"""`%load_ext numweld`: `import numpy` means numweld in the cells that follow, and in modules beside the notebook."""

import os
import sys
from contextlib import ExitStack
from typing import Any

import numweld
from numweld.scripts.device_name import describe_device
from numweld.scripts.subprocesses import redirected

_loaded = ExitStack()


def load_ipython_extension(shell: Any) -> None:
    import numpy

    _loaded.close()
    print(f"numweld: using {describe_device()}", file=sys.stderr)
    _loaded.enter_context(redirected(os.getcwd()))
    _rebind(shell.user_ns, numpy, numweld)  # A notebook's first cell has usually imported NumPy already.
    _loaded.callback(_rebind, shell.user_ns, numweld, numpy)


def unload_ipython_extension(shell: Any) -> None:
    _loaded.close()


def _rebind(namespace: dict[str, Any], old: object, new: object) -> None:
    """Rebind only `np` and `numpy`. Under any other name, the user may want the real NumPy."""
    namespace.update({name: new for name in ("np", "numpy") if namespace.get(name) is old})
