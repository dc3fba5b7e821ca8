"""The random program of each seed. Many at once: `PYTHONPATH=tests python -m programs.seeds 0:50000 --jobs 16`."""

import argparse
import contextlib
import faulthandler
import os
import random
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest import mock

from programs import script
from programs.exact import Exact
from programs.smooth import Smooth

from numweld.codegen import targets
from numweld.codegen.llvm.backend import CpuBackend
from numweld.lazy import pieces
from numweld.runtime import selection, spilling

_SEEDS_A_WORKER = 2000


def program(seed):
    rng = random.Random(seed)
    style, scaled = rng.choice([Exact, Exact, Smooth]), rng.random() < 0.85
    steps = rng.choice([2, 2, 3, 3, 3, 4, 4, 5, 6, 8, 12, 25])
    written = style(rng, scaled).write(steps, rng.choice(["auto"] * 9 + ["always"] * 10 + ["never"]))
    return written._replace(tiered=written.fuse == "auto" and rng.random() < 0.5)


def check(seed, other_backend=None):
    whole = program(seed)
    try:
        script.run(whole, other_backend)
    except Exception as error:
        error.add_note(f"Seed {seed} shrinks to:\n{script.shrunk(whole, other_backend)}")
        raise


@contextlib.contextmanager
def all_spilled(device):
    """The GPU has room only for the copies that work in pieces runs on, and products are cut into small tiles."""
    stream = type(device.default_stream)
    with (
        mock.patch.dict(os.environ, NUMWELD_SPILL="always"),
        mock.patch.object(spilling, "clocks", {device: 0}),
        mock.patch.object(pieces, "_WORTH_A_COPY", 0.1),
        mock.patch.multiple(stream, room=lambda self, briefly=False: briefly << 30, capacity=lambda self: 1 << 14),
    ):
        yield


def _report(seed):
    try:
        check(seed)
    except Exception as error:
        return "".join(traceback.format_exception(error, limit=-3))[-4000:]
    return None


def _start_worker(model):
    faulthandler.enable()
    if model:
        cpu = selection.device_named("cpu")
        targets.backends[cpu] = CpuBackend(cpu, model)


def _reports(seeds, jobs, model):
    """Workers are renewed, since they keep every kernel. A crash of one ends the run, where `Pool` would hang."""
    for first in range(0, len(seeds), _SEEDS_A_WORKER * jobs):
        with ProcessPoolExecutor(jobs, get_context("spawn"), _start_worker, (model,)) as pool:
            yield from pool.map(_report, seeds[first : first + _SEEDS_A_WORKER * jobs], chunksize=10)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", help="a range, such as 0:2000")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop early, and say how far it got")
    parser.add_argument("--tune", metavar="MODEL", help="compile as for another processor, such as sapphirerapids")
    arguments = parser.parse_args()
    os.environ.setdefault("NUMWELD_VERIFY", "1")
    seeds, start, failures = range(*map(int, arguments.seeds.split(":"))), time.monotonic(), 0
    for done, report in enumerate(_reports(seeds, arguments.jobs, arguments.tune), 1):  # noqa: B007
        if report:
            failures += 1
            print(report, flush=True)
        if time.monotonic() - start > arguments.seconds:
            break
    print(f"seeds {seeds.start}:{seeds.start + done}: {failures} of {done} fail ({time.monotonic() - start:.0f} s)")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
