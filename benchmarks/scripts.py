"""Time every script in a folder as a whole process: on NumPy, and on numweld with an empty cache and a warm one.

    python benchmarks/scripts.py FOLDER [NAME]...

The scripts are anybody's, and run unmodified in their folder. Each must print its results, which are compared with
NumPy's. The three ways take turns, and the least time of each is shown. Names that begin with `_` are left out.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import timing

from numweld.scripts.compare_outputs import compare_outputs

NUMWELD = [sys.executable, "-m", "numweld", "run"]
LONG = 20  # seconds on NumPy; a longer script is timed only once


def timed(command, script, cache=""):
    """The seconds that the script takes, and what it prints."""
    options = {"cwd": script.parent, "env": os.environ | {"NUMWELD_CACHE_DIR": cache}, "capture_output": True}
    done, seconds = timing.timed(lambda: subprocess.run([*command, script.name], **options))
    if done.returncode:
        raise click.ClickException(f"{script.name} failed:\n{done.stderr.decode(errors='replace')}")
    return seconds, done.stdout.decode(errors="replace")


def measure(script, rounds, rtol):
    """The least times on NumPy, cold and warm; and what is wrong with the output, if anything."""
    times, outputs = [], set()
    while len(times) < rounds and not (times and times[0][0] > LONG):
        with tempfile.TemporaryDirectory() as cache:
            (theirs, expected), *ours = timed([sys.executable], script), *(timed(NUMWELD, script, cache) for _ in "cw")
        times.append([theirs, *(seconds for seconds, _ in ours)])
        outputs.update(output for _, output in ours)
    fault = "it prints nothing to check" if not expected.strip() else None
    if len(outputs) > 1:
        fault = "its output changes from run to run"
    elif compare_outputs(outputs.pop(), expected, rtol, 1e-12).differing:
        fault = "its output is not NumPy's"
    return [min(column) for column in zip(*times, strict=True)], fault


@click.command(help=__doc__.replace("\n\n    ", "\n\n\b\n    "), context_settings={"show_default": True})
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("names", nargs=-1)
@click.option("--rounds", default=3, type=click.IntRange(1), help="How often to run each script in each way.")
@click.option("--rtol", default=1e-5, help="The relative tolerance for the numbers that a script prints.")
def main(folder, names, rounds, rtol):
    found = {script.stem: script for script in sorted(folder.resolve().glob("[!_]*.py"))}
    for name in names or found or ["*"]:
        if name not in found:
            raise click.UsageError(f"{str(folder)!r} has no script {name}.py")
    click.echo(f"{'seconds':28}{'NumPy':>9}{'first':>9}{'warm':>9}{'× first':>9}{'× warm':>9}")
    ratios, faults = [], 0
    for name in names or found:
        (theirs, cold, warm), fault = measure(found[name], rounds, rtol)
        ratios.append((theirs / cold, theirs / warm))
        faults += fault is not None
        row = f"{name:28}{theirs:9.3f}{cold:9.3f}{warm:9.3f}{theirs / cold:9.2f}{theirs / warm:9.2f}"
        click.echo(f"{row}  {fault or ''}".rstrip())
    for label, summary in (("geometric mean", statistics.geometric_mean), ("worst", min)):
        click.echo(f"{label:55}" + "".join(f"{summary(column):9.2f}" for column in zip(*ratios, strict=True)))
    sys.exit(f"{faults} of the scripts could not be shown to be right" if faults else 0)


if __name__ == "__main__":
    main()
