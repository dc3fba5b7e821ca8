"""Time and idle limits, and the administrator's defaults for them."""

import json
import os
import signal
import subprocess
import sys

import pytest
from leases.machine import LEASE, NUMWELD, PATIENCE, holders, read_line, until

from numweld.errors import LeaseError, SettingError
from numweld.hardware.processes import process
from numweld.leases import acquire, acquire_for_command, run_command
from numweld.leases.limits import Limits, default_limits
from numweld.leases.status import machine_status

CARD = "gpu GPU-a H100 80000000000"


@pytest.fixture
def limits(machine, monkeypatch):
    path = machine.root / "limits.toml"
    monkeypatch.setenv("NUMWELD_LIMITS", str(path))
    return path.write_bytes


def history(machine):
    return json.loads(machine.run(*NUMWELD, "history", "--json").stdout)["jobs"]


@pytest.mark.parametrize("gpus", ["0", "1"])
def test_a_job_is_warned_and_then_ended(machine, gpus):
    done = machine.run(*LEASE, "--gpus", gpus, "--timeout", "0.5s", "--", "sleep", "600")
    warning, ending = done.stderr.splitlines()[-2:]
    assert done.returncode == 124 and "will be ended in" in warning and "its time limit is 0.5 s" in ending
    assert [(job["state"], job["status"]) for job in history(machine)] == [("timeout", 124)]


def test_the_gpu_is_not_given_away_while_any_process_of_the_job_lives(machine):
    machine.declare(1)
    deaf = "(trap '' TERM; exec env -i setsid sleep 600) & echo $!; wait"
    job = machine.start(*LEASE, "--timeout", "2", "--", "sh", "-c", deaf)
    pid = int(read_line(job))
    acquire("next", wait=PATIENCE)
    assert process(pid) is None
    assert job.wait(PATIENCE) == 124


def test_a_suspended_holder_keeps_its_gpu_past_its_limit(machine):
    machine.declare(1)
    job = machine.start(*LEASE, "--timeout", "2", "--", "sh", "-c", "kill -STOP 0; sleep 600")
    until(lambda: [each for each in machine_status()["gpus"][0]["holders"] if each["stopped"] and each["age"] > 2.5])
    with pytest.raises(LeaseError, match="held by"):
        acquire("next")
    os.killpg(job.pid, signal.SIGCONT)
    assert job.wait(PATIENCE) == 124


def test_a_forgotten_notebook_is_warned_and_then_gives_way(machine, limits):
    limits(b'idle_timeout = "1s"')
    machine.simulate(CARD)
    notebook, waiter = machine.actor(stderr=subprocess.PIPE), machine.actor()
    notebook("acquire('notebook')")
    waiter.send("acquire('next', wait=600, idle_timeout='inf')")
    until(lambda: [job for job in notebook("machine_status()")["queue"] if job["age"] > 1.5])  # Busy, so it stays.
    machine.simulate(CARD, "load GPU-a - 0")
    assert waiter.answer() == ["cuda:0"]
    assert notebook.process.wait(PATIENCE) == -signal.SIGTERM
    warning, ending = notebook.process.stderr.read().splitlines()[-2:]
    assert '("notebook") will be ended in' in warning and "idle" in ending


def test_a_program_that_gives_its_gpu_back_when_told_lives_on(machine):
    program = machine.actor()
    program("import signal\nsignal.signal(signal.SIGTERM, lambda *_: held.release())\nNone")
    program("held = acquire('polite', timeout=0.3)\nNone")
    until(lambda: holders()[0] == [])
    until(lambda: program("import threading\nthreading.active_count()") == 1)
    assert program("held.expired") == "timeout"


def test_a_program_that_ignores_the_signal_is_killed_with_its_children(machine):
    program = machine.actor()
    program("import signal, subprocess\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\nNone")
    child = program("child = subprocess.Popen(['sleep', '600'])\nacquire('deaf', timeout=0.3)\nchild.pid")
    assert program.process.wait(PATIENCE) == -signal.SIGKILL
    assert process(child) is None


def test_a_lease_for_other_processes_ends_them_and_spares_its_owner(machine):
    bystander, lease = machine.start("cat"), acquire_for_command("worker", timeout=2)
    assert run_command(lease, ["sleep", "600"]) < 0
    until(lambda: holders()[0] == [])
    assert bystander.poll() is None
    with pytest.raises(LeaseError, match="has reached its limit"):
        run_command(lease, ["true"])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start another user's process")
def test_another_user_s_process_is_waited_for_and_never_signalled(machine):
    machine.declare(1)
    other = "import os; os.setuid(61001); print(flush=True); input(); print('unharmed')"
    job = machine.start(*LEASE, "--timeout", "2", "--", sys.executable, "-Ic", other)
    read_line(job)
    until(lambda: machine_status()["gpus"][0]["holders"][0]["age"] > 3.5)
    assert job.communicate("\n", PATIENCE)[0] == "unharmed\n"


def test_the_defaults_yield_to_a_job_s_own_limit_and_to_an_outer_lease(machine, limits):
    limits(b'timeout = "12h"')
    machine.actor()("acquire('default')")
    machine.actor()("acquire('unlimited', timeout='inf')")
    machine.actor(*LEASE, "--timeout", "2d", "--")("acquire('inner')")
    (machine.root / "script.py").write_text("print(flush=True); input()")
    read_line(machine.start(*NUMWELD, "run", "--timeout", "1h", machine.root / "script.py"))
    timeouts = [holder["timeout"] for gpu in machine_status()["gpus"] for holder in gpu["holders"]]
    assert timeouts == [43200, None, 172800, None, 3605]


def test_the_file_as_people_write_it(limits):
    for content in (
        b'version = 1\ntimeout = "12h"\nidle_timeout = "30 minutes"',
        b"\xef\xbb\xbf# Limits\r\ntimeout = 12:00:00\r\nidle_timeout = 1800\r\n",
    ):
        limits(content)
        assert default_limits() == Limits(43200, 1800)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"timeout = 12h", "is not TOML.*line 1"),
        ('timeout = "12h"'.encode("utf-16"), "is not TOML.*utf-8"),
        (b'timeout = "soon"', "timeout: expected .* a duration"),
        (b"idle_timeout = 0", "idle_timeout: .*above 0"),
        (b'[limits]\ntimeout = "1h"', "unknown key 'limits'"),
        (b"version = 2", "version 2"),
    ],
)
def test_a_bad_file_names_its_fault_and_grants_nothing(machine, limits, content, complaint):
    limits(content)
    with pytest.raises(SettingError, match=f"limits.toml.*{complaint}"):
        acquire("job", fallback="cpu")
    assert machine.records() == []
