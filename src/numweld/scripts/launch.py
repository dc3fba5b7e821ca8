"""Starts a script in a process of its own, and collects what that process measured."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from numweld import settings
from numweld.scripts import program
from numweld.scripts.project import Project, find_project

# Runs a command to its end, and gives its exit status or minus the signal that killed it.
Runner = Callable[[Sequence[str]], int]


class Run(NamedTuple):
    status: int
    report: dict[str, Any] | None  # None if it was not measured, or was killed


def launch(
    runner: Runner,
    argv: Sequence[str],
    *,
    project: Project | None = None,
    redirect: bool = True,
    cupy: bool = False,
    measure: bool = False,
    trace: Path | None = None,
    recording: dict[str, Any] | None = None,
    lines: dict[str, Any] | None = None,
    stdin: int | None = None,
    stdout: int | None = None,
) -> Run:
    """Run `argv`, as it would follow `python`. `stdin` and `stdout` are descriptors to use instead of ours.

    `lines` asks for a traced run, and holds the arguments for `first_difference`.
    """
    options: dict[str, Any] = {"project": project or find_project(program.folder_of(argv)), "cupy": cupy}
    options |= {"lines": lines, "recording": recording, "is_tiered": not recording and settings.DEVICE.get() == "auto"}
    options |= {"redirect": redirect, "trace": trace and str(trace.absolute()), "stdin": stdin, "stdout": stdout}
    for descriptor in (stdin, stdout):
        if descriptor is not None:
            os.set_inheritable(descriptor, True)

    def run(report: str | None) -> int:
        start = str(Path(__file__).with_name("start.py"))
        return runner([sys.executable, start, json.dumps(options | {"report": report}), *argv])

    if not measure:
        return Run(run(None), None)
    with tempfile.NamedTemporaryFile(prefix="numweld-", suffix=".json") as file:
        status = run(file.name)
        try:
            return Run(status, json.load(file))
        except ValueError:
            return Run(status, None)
