"""Inside a script's own process: run it as Python would, redirected and measured as its parent asked."""

import json
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

from numweld import settings
from numweld.scripts import program, rewriting, subprocesses, tiering
from numweld.scripts.device_name import describe_device
from numweld.scripts.frames import hide_from_debuggers, show_trimmed
from numweld.scripts.project import Project
from numweld.scripts.user_code import UserCode


class Options(NamedTuple):
    """See `launch.launch`."""

    project: Project
    is_tiered: bool  # whether work starts on NumPy, as it does unless a device is named
    redirect: bool = True
    cupy: bool = False
    report: str | None = None
    trace: str | None = None
    recording: dict[str, Any] | None = None
    lines: dict[str, Any] | None = None
    stdin: int | None = None
    stdout: int | None = None


def main() -> None:
    options = json.loads(sys.argv[1])
    run(Options(**options | {"project": Project(*options["project"])}), sys.argv[2:])


def run(options: Options, argv: Sequence[str]) -> None:
    try:
        _run(options, argv)
    except BaseException as error:  # Re-raised, so that the exit status, hooks and Ctrl-C behave as in plain Python.
        show_trimmed(error)
        raise


def _run(options: Options, argv: Sequence[str]) -> None:
    subprocesses.inherited.close()  # The parent may be redirected itself, as when a test suite runs `numweld run`.
    _set_streams(options)
    if settings.WATCHDOG.get():
        from numweld.tasks.watched import publish_progress  # A run with no deadline need not load all this.

        publish_progress()
    left_alone = set[str]()
    if options.redirect:
        print(f"numweld: using {describe_device()}", file=sys.stderr, flush=True)
        redirect = subprocesses.redirected(options.project, options.recording, cupy=options.cupy).redirect
        if options.is_tiered and not options.cupy:
            tiering.begin(on_numpy=True)
        elif settings.DEVICE.get().startswith("cuda"):
            from numweld.scripts import early_start

            early_start.begin(argv)
            if not (options.cupy or options.recording):
                tiering.begin(on_numpy=False)
        hide_from_debuggers(redirect.own)
        left_alone = redirect.left_alone
    with _measured(options, left_alone) if options.report else nullcontext(), _traced(options):
        program.run_as_main(argv, *[rewriting.compiled_module] if options.redirect and not options.cupy else [])


def _set_streams(options: Options) -> None:
    if options.lines is not None:  # The user has seen it all twice already.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
    for standard, descriptor in enumerate((options.stdin, options.stdout)):
        if descriptor is not None:
            os.dup2(descriptor, standard)
            os.close(descriptor)
    if options.stdin is not None:  # Python's own streams remember what kind of file they were opened on.
        sys.stdin = sys.__stdin__ = _reopened(sys.stdin, "r")  # type: ignore[misc]
    if options.stdout is not None:
        sys.stdout = sys.__stdout__ = _reopened(sys.stdout, "w")  # type: ignore[misc]


def _traced(options: Options) -> AbstractContextManager[None]:
    if options.lines is None:
        return nullcontext()
    from numweld.scripts.first_difference import checking, saving  # It loads NumPy, which a timed run must do itself.

    return (checking if options.redirect else saving)(UserCode(options.project), **options.lines)


def _reopened(stream: Any, mode: str) -> Any:
    buffering = 1 if stream.line_buffering or stream.write_through else -1
    return open(stream.fileno(), mode, buffering, stream.encoding, stream.errors, "\n", closefd=False)


@contextmanager
def _measured(options: Options, left_alone: set[str]) -> Iterator[None]:
    """Time the script. The clock starts before NumPy or numweld is imported, so each run includes its import."""
    start, process = time.perf_counter(), os.getpid()
    profile = None
    if options.redirect:
        from numweld.control.profiling import SampledProfile

        profile = SampledProfile().__enter__()
    try:
        yield
    finally:
        if os.getpid() == process:
            _report(options, profile, start, left_alone)


def _report(options: Options, profile: Any, start: float, left_alone: set[str]) -> None:
    if profile is not None:
        profile.__exit__(None, None, None)  # A run that ends in an error or `sys.exit` has a profile too.
    seconds = time.perf_counter() - start
    report: dict[str, Any] = {"seconds": seconds, "used_numweld": "numweld.arrays" in sys.modules}
    report["left_alone"] = sorted(left_alone)
    if profile is not None:
        profile.total = seconds
        report |= {"device": describe_device(), "phases": profile.seconds, "table": profile.table()}
        report |= {count: getattr(profile, count) for count in ("kernels", "compiles", "fallbacks")}
        if options.trace:
            profile.export_chrome_trace(options.trace)
    with open(str(options.report), "w") as file:
        json.dump(report, file)
