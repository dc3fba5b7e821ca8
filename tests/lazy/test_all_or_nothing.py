"""After an interrupt, a signal handler or running out of memory, every statement that returned has happened once."""

import itertools
import mmap
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
from oracle import LARGE, assert_same, run_python, sample

import numweld as np
from numweld.arrays.core.array import layout_of
from numweld.arrays.dispatch import library
from numweld.graph.library import Routine
from numweld.runtime import selection


@pytest.mark.parametrize("kind", ["ctrl-c", "exit", "read and interrupt", "read and go on"])
def test_interrupts_at_random_moments(kind):
    count = os.environ.get("INTERRUPTS", "140")
    command = [sys.executable, str(Path(__file__).with_name("interrupted.py")), kind, count]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == f"{count} interrupts, 0 faults\n", done.stdout + done.stderr


def _sending(number, x):
    """A pending copy of `x`, which sends this process a signal in the middle of its plan."""

    def send(xp, out, x):
        signal.raise_signal(number)
        out[...] = x

    return library.record(Routine("send", send), selection.current_stream().device, layout_of(x), x)


def test_a_checkpoint_on_sigterm_sees_whole_values():
    saved, x = [], np.arange(LARGE) + 1
    before = signal.signal(signal.SIGTERM, lambda number, frame: saved.append(np.to_numpy(x)))
    try:
        x += _sending(signal.SIGTERM, x)
        np.synchronize(x)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert_same([x, *saved], [2 * numpy.arange(1, LARGE + 1)] * 2)


def test_ctrl_c_stops_a_plan_between_its_steps():
    x = np.array(numpy.ones((256, 256)))
    with np.profile() as profile:
        y = (_sending(signal.SIGINT, x) + 1) @ x + 1
        with pytest.raises(KeyboardInterrupt):
            np.synchronize(y)
        assert (profile.library_calls, profile.kernels) == (1, 0)
    assert (profile.library_calls, profile.kernels) == (2, 2) and (y == 513).all()


def test_programs_see_their_own_handlers():
    code = """
        import signal, numweld as np
        def early(number, frame): print("early")
        def late(number, frame): print("late", frame.f_code.co_name)
        signal.signal(signal.SIGUSR1, early)
        np.ones(100_000).sum()
        print(signal.getsignal(signal.SIGINT) is signal.default_int_handler, signal.getsignal(signal.SIGTERM).name)
        signal.raise_signal(signal.SIGUSR1)
        print(signal.signal(signal.SIGUSR1, late) is early, signal.getsignal(signal.SIGUSR1) is late)
        signal.raise_signal(signal.SIGUSR1)
    """
    assert run_python(code).splitlines() == ["True SIG_DFL", "early", "True True", "late <module>"]


STATEMENTS = [
    "x += 1",
    "m = x.mean(0, keepdims=True) // 1",
    "y = np.sort((x - m) @ x % 7, 0) + x",
    "x[:9] = y[-9:] + x[1:10]",
    "x += host",
    "z = (x * y).cumsum(1); x -= z % 5",
    "y[y > 3] *= 2",
    "np.synchronize()",
]


def test_running_out_of_memory_at_every_allocation():
    """A statement that raised has not happened, so the program frees something and tries it again."""
    wanted = {"np": numpy, "x": sample((256, 256), "int64") * 1.0, "host": numpy.ones((256, 256))}
    start = wanted["x"].copy()
    exec("\n".join(STATEMENTS[:-1]).replace("; ", "\n"), wanted)
    for failing in itertools.count():
        names, asked, failures = {"np": np, "x": np.array(start), "host": wanted["host"]}, itertools.count(), 0

        def allocate(nbytes, asked=asked, failing=failing):
            if next(asked) in (failing, failing + 1):  # a request that fails is tried once more
                raise MemoryError
            return mmap.mmap(-1, nbytes) if np.Device() == "cpu" else __import__("cupy").cuda.Memory(nbytes)

        with np.memory.allocator(allocate):
            for statement in "; ".join(STATEMENTS).split("; "):
                try:
                    exec(statement, names)
                except np.OutOfMemoryError:
                    failures += 1
                    exec(statement, names)
        assert_same([names[name] for name in "xmyz"], [wanted[name] for name in "xmyz"])
        if not failures:
            break
    assert failing >= 6
