"""`numweld lease`, with real commands."""

import fcntl
import os
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from click.testing import CliRunner
from leases.machine import LEASE, PATIENCE, Machine, holders, queue, read_line, until

from numweld.cli.lease import command
from numweld.leases import acquire

SHOW = ["sh", "-c", 'echo "[$CUDA_VISIBLE_DEVICES] $CUDA_DEVICE_ORDER"']
NAME_SIGNALS = """
import signal
numbers = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print("ready", flush=True)
while True:
    print(signal.Signals(signal.sigwait(numbers)).name, flush=True)
"""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    with Machine(tmp_path, monkeypatch) as machine:
        machine.declare(4)
        yield machine


def default_signals():
    """A test run in the background inherits some signals as ignored."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


def test_the_command_sees_its_gpus_within_an_inherited_restriction(machine):
    acquire("other", 2)
    result = machine.run(*LEASE, "--gpus", "2", "--", *SHOW, env={"CUDA_VISIBLE_DEVICES": "GPU-d,1,2"})
    assert (result.returncode, result.stdout, result.stderr) == (0, "[3,2] PCI_BUS_ID\n", "")


def test_arguments_streams_and_status_pass_through(machine):
    script = 'cat; printf "%s|" "$@"; yes | head -1; exit 7'
    result = machine.run(*LEASE, "sh", "-c", script, "sh", "--gpus", "$(a b)", "*", input="in\n")
    assert (result.returncode, result.stdout, result.stderr) == (7, "in\n--gpus|$(a b)|*|y\n", "")


@pytest.mark.parametrize("name", ["TERM", "KILL"])
def test_death_by_a_signal_passes_through(machine, name):
    assert machine.run(*LEASE, "--", "sh", "-c", f"kill -{name} $$").returncode == -signal.Signals[f"SIG{name}"]


def test_signals_are_relayed_and_ctrl_c_arrives_once(machine):
    keyboard, terminal = os.openpty()

    def take_terminal():
        default_signals()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    job = machine.start(*LEASE, "--", sys.executable, "-c", NAME_SIGNALS, stdin=terminal, preexec_fn=take_terminal)
    assert read_line(job) == "ready"
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1):
        job.send_signal(number)
        assert read_line(job) == number.name
    for _ in range(10):
        until(lambda: ") S " in Path(f"/proc/{job.pid}/stat").read_text())  # It is done with the last signal.
        os.write(keyboard, b"\x03")
        assert read_line(job) == "SIGINT"
        job.send_signal(signal.SIGTERM)
        assert read_line(job) == "SIGTERM"
    assert holders()[0] == [os.path.basename(sys.executable)]
    os.close(keyboard)
    os.close(terminal)


def test_nohup_is_respected(machine):
    assert machine.run("nohup", *LEASE, "--", "sh", "-c", "kill -HUP $$; echo alive").stdout == "alive\n"


def test_the_lease_outlives_a_killed_wrapper_and_ends_with_the_command(machine):
    job = machine.start(*LEASE, "--name", "job", "--", "sh", "-c", "exec 3>&- 4>&- 5>&-; echo $$; exec cat")
    pid = int(read_line(job))
    job.kill()
    job.wait()
    assert holders()[0] == ["job"]
    os.kill(pid, signal.SIGKILL)
    until(lambda: holders()[0] == [])


@pytest.mark.parametrize("start", ["nohup sleep 600", "env -i setsid sleep 600"])
def test_what_the_command_leaves_running_loses_the_lease_with_a_warning(machine, start):
    job = machine.start(*LEASE, "--", "sh", "-c", f"{start} >/dev/null 2>&1 & echo $!", stderr=subprocess.PIPE)
    pid = int(read_line(job))
    try:
        assert job.wait(PATIENCE) == 0
        assert holders()[0] == []
        assert f"process {pid} (sleep 600) ran under it and goes on without one" in job.stderr.read()
    finally:
        os.kill(pid, signal.SIGKILL)


def test_a_script_leases_from_its_command_s_grant_and_has_its_budget(machine):
    acquire("other", 3)
    script = machine.actor(*LEASE, "--name", "job", "--memory", "20GB", "--")
    assert script("memory_budget(0)") == 20 * 10**9
    assert script("acquire('worker')") == ["cuda:0"]
    assert holders()[3] == ["job", "worker"]


def test_a_full_machine_refuses_falls_back_or_queues(machine):
    held = acquire("trainer", 4)
    refused = machine.run(*LEASE, "--", *SHOW)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert all(part in refused.stderr for part in ('held by "trainer"', "--wait SECONDS", "--memory"))
    assert "Traceback" not in refused.stderr

    on_cpu = machine.run(*LEASE, "--fallback", "cpu", "--", *SHOW)
    assert on_cpu.stdout.startswith("[] ") and "runs on the CPU" in on_cpu.stderr

    waiting = {"stderr": subprocess.PIPE, "preexec_fn": default_signals}
    patient, impatient = (machine.start(*LEASE, "--wait", "inf", "--", *SHOW, **waiting) for _ in range(2))
    until(lambda: queue() == ["sh", "sh"])
    impatient.send_signal(signal.SIGINT)
    assert impatient.wait(PATIENCE) == -signal.SIGINT
    held.release()
    out, err = patient.communicate(timeout=PATIENCE)
    assert out.startswith("[0] ") and "Waiting" in err


def test_a_file_that_is_no_program_gives_126(machine):
    (machine.root / "junk").write_bytes(b"\0\0\0\0")
    (machine.root / "junk").chmod(0o755)
    result = machine.run(*LEASE, "--", machine.root / "junk")
    assert result.returncode == 126 and "Exec format error" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ([], 2, "COMMAND"),
        (["--gpus", "-1", "true"], 2, "--gpus"),
        (["--memory", "lots", "true"], 2, "expected a size"),
        (["--memory", "20", "true"], 2, "with its unit"),
        (["--wait", "soon", "true"], 2, "--wait"),
        (["--timeout", "0", "true"], 2, "above 0"),
        (["--index", "0;1", "true"], 2, "--index"),
        (["--min-memory", "40", "true"], 2, "with its unit"),
        (["--fallback", "tpu", "true"], 2, "--fallback"),
        (["--wait", "inf", "no-such-program"], 127, "command not found"),
        ([os.devnull], 126, "not an executable file"),
    ],
)
def test_a_mistake_is_named_before_anything_is_leased(machine, arguments, status, complaint):
    result = CliRunner().invoke(command, arguments)
    assert result.exit_code == status and complaint in result.stderr
    assert not machine.folder.exists()
