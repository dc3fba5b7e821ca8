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

    from numweld.scripts.cell_magic import cell_magic  # They import IPython, which only a notebook has.
    from numweld.scripts.timed_magics import replace_magics

    _loaded.close()
    print(f"numweld: using {describe_device()}", file=sys.stderr)
    _loaded.enter_context(redirected(os.getcwd()))
    _rebind(shell.user_ns, numpy, numweld)  # A notebook's first cell has usually imported NumPy already.
    _loaded.callback(_rebind, shell.user_ns, numweld, numpy)
    _loaded.enter_context(replace_magics(shell))
    shell.register_magic_function(cell_magic(shell, _loaded.close), "cell", "numweld")
    _loaded.callback(shell.magics_manager.magics["cell"].pop, "numweld", None)


def unload_ipython_extension(shell: Any) -> None:
    _loaded.close()


def _rebind(namespace: dict[str, Any], old: object, new: object) -> None:
    """Rebind only `np` and `numpy`. Under any other name, the user may want the real NumPy."""
    namespace.update({name: new for name in ("np", "numpy") if namespace.get(name) is old})
