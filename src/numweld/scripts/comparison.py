"""Runs a script on numweld and then on NumPy, and sets the two runs side by side."""

import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from numweld.errors import ScriptError
from numweld.leases.wording import plain
from numweld.scripts import program
from numweld.scripts.compare_outputs import OutputDiff, compare_outputs
from numweld.scripts.launch import Run, Runner, launch
from numweld.scripts.project import Project
from numweld.scripts.streams import Capture, Replay


@dataclass(frozen=True)
class Comparison:
    ours: Run
    theirs: Run | None  # None if the first run was killed
    diff: OutputDiff
    rtol: float
    atol: float
    replay: Replay

    @property
    def differs(self) -> bool:
        """Whether both runs came to an end, and a different one."""
        if self.theirs is None or self.theirs.status < 0:
            return False
        return self.ours.status != self.theirs.status or self.diff.differing > 0

    @property
    def problem(self) -> str | None:
        """Why the runs are not shown to agree."""
        if self.theirs is None or self.theirs.status < 0:
            return "Nothing was compared: a run was killed."
        if self.ours.status != self.theirs.status:
            return (
                f"The runs DIFFER: the exit status is {self.ours.status} on numweld and {self.theirs.status} on NumPy."
            )
        if self.theirs.report and self.theirs.report["used_numweld"]:
            return (
                "Nothing was compared: the script imports numweld itself, so both runs used it. Import numpy instead."
            )
        if self.diff.differing:
            lines = [f"The outputs DIFFER (rtol {self.rtol:g}, atol {self.atol:g}):"]
            for line, ours, theirs in self.diff.differences:
                lines.append(f"  line {line}: {_shown(ours)} on numweld, {_shown(theirs)} on NumPy")
            if more := self.diff.differing - len(self.diff.differences):
                lines.append(f"  and {more} more")
            return "\n".join([*lines, "Times, and numbers drawn without a seed, belong on standard error."])
        if not self.diff.numbers:
            return "Nothing was compared: the script printed no number on standard output."
        return None

    @property
    def status(self) -> int:
        """The script's own if it failed, else 1 unless the runs agree."""
        if self.theirs is not None and self.theirs.status < 0:
            return self.theirs.status
        return self.ours.status or int(self.problem is not None)

    def facts(self) -> dict[str, Any]:
        ours, theirs = self.ours.report, self.theirs and self.theirs.report
        return {
            **asdict(self.diff),
            "differences": [difference._asdict() for difference in self.diff.differences],
            "agree": self.problem is None,
            "problem": self.problem,
            "rtol": self.rtol,
            "atol": self.atol,
            "numpy_status": self.theirs.status if self.theirs else None,
            "numpy_seconds": theirs["seconds"] if theirs else None,
            "speedup": theirs["seconds"] / ours["seconds"] if ours and theirs else None,
        }

    def table(self) -> str:
        lines, ours, facts = [], self.ours.report, self.facts()
        if ours and facts["speedup"]:
            lines.append(f"NumPy      {facts['numpy_seconds']:9.3f} s")
            lines.append(f"numweld    {ours['seconds']:9.3f} s  on {ours['device']}")
            for phase, seconds in ours["phases"].items():
                if phase != "fallback" or ours["fallbacks"]:
                    lines.append(f"  {phase:<9}{seconds:9.3f} s")
            lines.append(f"speed-up   {facts['speedup']:9.2f} x")
        count, largest = self.diff.numbers, self.diff.largest_relative_difference
        agreed = f"The outputs agree: {count} number{'s' * (count != 1)}, largest relative difference {largest:.2g}."
        return "\n".join([*lines, self.problem or agreed])


def compare(
    runner: Runner, argv: Sequence[str], trace: Path | None, rtol: float, atol: float, project: Project | None = None
) -> Comparison:
    """Only numweld's output is shown. Both runs' standard error is."""
    if sys.stdout is None:
        raise ScriptError("--compare needs a standard output, and it is closed")
    if argv[0] == "-" and os.isatty(0):
        raise ScriptError("--compare reads the script twice, so it cannot be typed at a terminal")
    if program.is_file(argv) and not Path(argv[0]).is_file():
        raise ScriptError(f"--compare reads the script twice, so {argv[0]!r} must be an ordinary file")
    replay, ours, theirs = Replay(), Capture(), Capture()
    with replay.stdin() as stdin, ours.stdout(shown=True) as stdout:
        first = launch(runner, argv, project=project, measure=True, trace=trace, stdin=stdin, stdout=stdout)
    if first.status < 0:
        return Comparison(first, None, OutputDiff(), rtol, atol, replay)
    print("numweld: running it again on NumPy", file=sys.stderr, flush=True)
    with replay.stdin() as stdin, theirs.stdout(shown=False) as stdout:
        second = launch(runner, argv, project=project, redirect=False, measure=True, stdin=stdin, stdout=stdout)
    return Comparison(first, second, compare_outputs(ours.text, theirs.text, rtol, atol), rtol, atol, replay)


def _shown(token: str | None) -> str:
    return "the end of the output" if token is None else plain(token[:60])
