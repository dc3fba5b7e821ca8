"""What there is to run, as Python's command line names it: a file, `-m MODULE`, `-c CODE` or `-`."""

import builtins
import importlib.util
import linecache
import os
import runpy
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import BuiltinImporter, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from numweld.errors import ScriptError

_UNCACHED = {"__cached__": None} if sys.version_info < (3, 15) else {}


def is_file(argv: Sequence[str]) -> bool:
    return argv[0] not in ("-m", "-c", "-")


def name_of(argv: Sequence[str]) -> str:
    """What others see it as in `numweld ps`."""
    return {"-c": "python -c", "-": "python -"}.get(argv[0]) or os.path.basename(argv[argv[0] == "-m"])[:200]


def folder_of(argv: Sequence[str]) -> str:
    """The folder that Python imports from first."""
    return os.path.dirname(os.path.realpath(argv[0])) if is_file(argv) else os.getcwd()


def check_script(script: str) -> None:
    if not os.path.exists(script):
        raise ScriptError(f"there is no script {script!r}")
    if os.path.isdir(script):
        raise ScriptError(f"{script!r} is a folder; name the Python file to run")
    if not os.access(script, os.R_OK):
        raise ScriptError(f"{script!r} cannot be read: permission denied")
    if script.endswith(".ipynb"):
        raise ScriptError(f"{script!r} is a notebook; put `%load_ext numweld` in its first cell instead")


def check_module(name: str) -> None:
    """Only its top package is looked for, since finding the rest would run that package's code."""
    if not is_importable(name, os.getcwd()):
        raise ScriptError(f"No module named {name!r}")


def is_importable(name: str, folder: str) -> bool:
    top = name.partition(".")[0]
    return bool(top) and bool(
        top in sys.modules or PathFinder.find_spec(top, [folder]) or importlib.util.find_spec(top)
    )


def _compiled(source: str | bytes, file: str) -> CodeType:
    return compile(source, file, "exec", dont_inherit=True)


def run_as_main(argv: Sequence[str], compiled: Callable[[str | bytes, str], CodeType] = _compiled) -> None:
    """Run it in this process, with the `sys.argv`, `sys.path` and `__main__` that Python would give it."""
    module = ModuleType("__main__")
    names = vars(module)
    names.update(__loader__=BuiltinImporter, __builtins__=builtins)
    if sys.version_info < (3, 14):
        names.update(__annotations__={})
    sys.modules["__main__"] = module
    if "__mp_main__" in sys.modules:  # `multiprocessing` looks there for the classes that its workers send back.
        sys.modules["__mp_main__"] = module
    sys.argv[:] = [argv[0], *argv[2:]] if argv[0] in ("-m", "-c") else argv
    if not sys.flags.safe_path:
        sys.path.insert(0, "" if argv[0] in ("-c", "-") else folder_of(argv))
    if argv[0] == "-m":
        runpy._run_module_as_main(argv[1])  # type: ignore[attr-defined]  # This is the call that Python makes.
    elif argv[0] == "-c":
        command = compiled(argv[1], "<string>")
        if hasattr(linecache, "_getline_from_code"):  # since 3.13.3, a traceback shows the command's lines
            linecache._register_code(command, argv[1], "<string>")  # type: ignore[attr-defined]
        exec(command, names)
    elif argv[0] == "-" and os.isatty(0):
        import code

        code.interact(banner="", local=names, exitmsg="")
    elif argv[0] == "-":
        names.update(_UNCACHED, __file__="<stdin>")
        exec(compiled(sys.stdin.buffer.read() if sys.stdin else b"", "<stdin>"), names)
    else:
        path = os.path.join(os.getcwd(), argv[0])
        with open(path, "rb") as file:
            main = compiled(file.read(), path)
        names.update(_UNCACHED, __file__=path, __loader__=SourceFileLoader("__main__", path))
        exec(main, names)
