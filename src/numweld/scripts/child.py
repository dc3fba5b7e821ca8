"""Inside a script's own process: run it as Python would, redirected and measured as its parent asked."""

import builtins
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

import numweld
from numweld import settings
from numweld.scripts.device_name import describe_device
from numweld.scripts.subprocesses import redirected

_PACKAGE = os.path.dirname(numweld.__file__) + os.sep


def main() -> None:
    options = json.loads(sys.argv[1])
    del sys.argv[:2]
    for standard, name in enumerate(("stdin", "stdout")):
        if options[name] is not None:
            os.dup2(options[name], standard)
            os.close(options[name])
    if options["stdin"] is not None:  # Python's own streams remember what kind of file they were opened on.
        sys.stdin = sys.__stdin__ = _reopened(sys.stdin, "r")  # type: ignore[misc]
    if options["stdout"] is not None:
        sys.stdout = sys.__stdout__ = _reopened(sys.stdout, "w")  # type: ignore[misc]
    if settings.WATCHDOG.get():
        from numweld.tasks.watched import publish_progress  # A run with no deadline need not load all this.

        publish_progress()
    folder = os.path.dirname(os.path.realpath(sys.argv[0]))
    if options["redirect"]:
        print(f"numweld: using {describe_device()}", file=sys.stderr, flush=True)
        redirected(folder, options["recording"])
    with _measured(options) if options["report"] else nullcontext():
        if not sys.flags.safe_path:
            sys.path.insert(0, folder)
        _run_as_main(os.path.join(os.getcwd(), sys.argv[0]))


def trim_traceback(error: BaseException) -> None:
    """Remove numweld's frames, as NumPy's compiled code shows none. NUMWELD_DEBUG keeps them."""
    errors, seen = [] if settings.DEBUG.get() else [error], set()
    for each in errors:  # It grows as causes are found.
        seen.add(id(each))
        entries, entry = [], each.__traceback__
        while entry is not None:
            entries.append(entry)
            entry = entry.tb_next
        for earlier in reversed(entries):
            if not earlier.tb_frame.f_code.co_filename.startswith(_PACKAGE):
                earlier.tb_next, entry = entry, earlier
        each.__traceback__ = entry
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        errors += [x for x in (each.__cause__, each.__context__, *members) if x is not None and id(x) not in seen]


def _reopened(stream: Any, mode: str) -> Any:
    buffering = 1 if stream.line_buffering or stream.write_through else -1
    return open(stream.fileno(), mode, buffering, stream.encoding, stream.errors, "\n", closefd=False)


def _run_as_main(path: str) -> None:
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    module = ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(module).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins, __annotations__={})
    sys.modules["__main__"] = module
    if "__mp_main__" in sys.modules:  # `multiprocessing` looks there for the classes that its workers send back.
        sys.modules["__mp_main__"] = module
    exec(code, vars(module))


@contextmanager
def _measured(options: dict[str, Any]) -> Iterator[None]:
    """Time the script. The clock starts before NumPy or numweld is imported, so each run includes its import."""
    start, process = time.perf_counter(), os.getpid()
    profile = numweld.profile().__enter__() if options["redirect"] else None
    try:
        yield
    finally:
        if os.getpid() == process:
            _report(options, profile, start)


def _report(options: dict[str, Any], profile: Any, start: float) -> None:
    if profile is not None:
        profile.__exit__(None, None, None)  # A run that ends in an error or `sys.exit` has a profile too.
    seconds = time.perf_counter() - start
    report: dict[str, Any] = {"seconds": seconds, "used_numweld": "numweld.arrays" in sys.modules}
    if profile is not None:
        profile.total = seconds
        report |= {"device": describe_device(), "phases": profile.seconds, "table": profile.table()}
        report |= {count: getattr(profile, count) for count in ("kernels", "compiles", "fallbacks")}
        if options["trace"]:
            profile.export_chrome_trace(options["trace"])
    with open(options["report"], "w") as file:
        json.dump(report, file)
