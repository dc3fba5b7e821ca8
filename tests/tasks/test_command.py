"""`supervise_command`, from a process of its own, since it takes over that process's signals."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
from leases.machine import read_line, until
from tasks import calls

LAUNCHER = """
import sys
from numweld.leases import acquire_for_command, exit_like
from numweld.tasks.command import supervise_command
status, report = supervise_command(acquire_for_command("job"), sys.argv[2:], task="job", timeout=float(sys.argv[1]))
print(report.to_json() if report else "", end="", file=sys.stderr)
exit_like(status)
"""
CHILD = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parent.parent)!r})
from numweld.tasks.watched import publish_progress
from tasks import calls
publish_progress()
"""


def supervised(timeout, *command):
    return sys.executable, "-c", LAUNCHER, str(timeout), *command


def test_input_output_and_status_pass_through(machine):
    done = machine.run(*supervised(600, "sh", "-c", "cat; exit 3"), input="hello")
    assert (done.returncode, done.stdout, done.stderr) == (3, "hello", "")


def test_a_command_that_publishes_nothing_is_still_ended(machine):
    done = machine.run(*supervised(0.2, "sleep", "600"))
    assert done.returncode == -signal.SIGKILL and json.loads(done.stderr)["threads"] == []


def test_a_crash_is_reported_and_its_signal_passes_through(machine):
    done = machine.run(*supervised(600, sys.executable, "-c", CHILD + "calls.segfaults()"))
    assert done.returncode == -signal.SIGSEGV
    assert json.loads(done.stderr)["place"]["line"] == calls.marked_line(calls.segfaults)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_launcher_leaves_no_process(machine, number):
    launcher = machine.start(
        *supervised(600, sys.executable, "-c", CHILD + "print(*calls.starts_children()); calls.holds_the_gil()")
    )
    pids = read_line(launcher).split()
    os.kill(launcher.pid, number)
    assert launcher.wait(120) == -number
    until(lambda: not any(map(calls.is_alive, pids)))
