"""After two runs have differed, runs both again line by line, to name the first line whose result differs."""

import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from numweld.leases.wording import plain
from numweld.scripts.comparison import Comparison
from numweld.scripts.launch import Runner, launch
from numweld.scripts.project import Project
from numweld.scripts.streams import Capture


class Search(NamedTuple):
    found: dict[str, Any] | None  # the line's `file`, `line` and `source`, and `what` differs
    killed: int  # minus the signal that cut the search short, or 0

    def describe(self) -> str:
        if self.killed:
            return "The search for the first line that differs was cut short."
        if self.found is None:
            return (
                "No line differs when each is checked as it ends. That keeps lines from fusing, and leaves out other "
                "threads and processes. Try NUMWELD_FUSE=never."
            )
        place = f"{self.found['file'].removeprefix(os.getcwd() + os.sep)}:{self.found['line']}"
        lines = f"The first line that differs is {place}:", f"    {self.found['source']}", f"  {self.found['what']}"
        return "\n".join(plain(line) for line in lines if line.strip())


def find_first_line(runner: Runner, argv: Sequence[str], project: Project, runs: Comparison) -> Search:
    """Run both again, traced."""

    def same_hashes(words: Sequence[str]) -> int:  # Both must take the items of a set in one order.
        return runner(["env", f"PYTHONHASHSEED={os.environ.get('PYTHONHASHSEED') or 0}", *words])

    with tempfile.TemporaryDirectory(prefix="numweld-") as folder, open(os.devnull, "rb") as nothing:
        saving, answer = {"steps": f"{folder}/steps"}, Path(folder, "answer")
        checking = saving | {"answer": str(answer), "rtol": runs.rtol, "atol": runs.atol}
        for lines in (saving, checking):
            with runs.replay.stdin() as stdin, Capture().stdout(shown=False) as stdout:
                given = nothing.fileno() if os.isatty(0) else stdin  # Its prompts are not shown.
                is_ours = lines is checking
                run = launch(
                    same_hashes, argv, project=project, redirect=is_ours, lines=lines, stdin=given, stdout=stdout
                )
            if answer.exists():
                return Search(json.loads(answer.read_bytes()), 0)
            if run.status < 0:
                return Search(None, run.status)
    return Search(None, 0)
