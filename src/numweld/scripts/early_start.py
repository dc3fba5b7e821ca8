"""Starts a named GPU while the script is still importing, if the script could not tell.

After CUDA has started, a fork cannot use the GPU and a change of `CUDA_VISIBLE_DEVICES` does nothing. So it starts
early only for a script that imports nothing by which it could do either.
"""

import ast
import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import PathFinder

from numweld import settings
from numweld.runtime.cuda.starting import start_early
from numweld.scripts import program

_ARRAYS = {"numpy", "cupy"}
_HARMLESS = _ARRAYS | {"scipy", "matplotlib", "__future__", "argparse", "collections", "contextlib", "dataclasses"}
_HARMLESS |= {"functools", "itertools", "json", "math", "pathlib", "random", "sys", "time", "timeit", "typing"}


def begin(argv: Sequence[str]) -> None:
    if program.is_file(argv) and is_harmless(argv[0]):
        start_early(int(settings.DEVICE.get().partition(":")[2] or 0))


def is_harmless(script: str) -> bool:
    """Whether it uses arrays, and imports only modules that are known to neither fork nor choose GPUs."""
    if not os.path.isfile(script):  # a pipe can be read only once
        return False
    with suppress(OSError, SyntaxError, ValueError), open(script, "rb") as file:
        with warnings.catch_warnings(action="ignore"):  # they come again when it is compiled
            nodes = list(ast.walk(ast.parse(file.read())))
        names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        names += ["." * node.level + (node.module or "") for node in nodes if isinstance(node, ast.ImportFrom)]
        packages, folder = {name.partition(".")[0] for name in names}, program.folder_of([script])
        is_shadowed = any(PathFinder.find_spec(name, [folder]) for name in packages & _HARMLESS)
        return bool(packages & _ARRAYS) and packages <= _HARMLESS and not is_shadowed
    return False
