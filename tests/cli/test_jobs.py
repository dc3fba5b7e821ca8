"""Background jobs: `numweld lease --background`, `cancel`, `wait`, `logs` and `history`."""

import importlib
import json
import os
import signal
import subprocess

import pytest
from click.testing import CliRunner
from leases.machine import LEASE, NUMWELD, PATIENCE, Machine, holders, queue, read_line, suspend, until

from numweld.errors import LeaseError
from numweld.hardware.processes import process
from numweld.leases import acquire, acquire_for_command, history, jobs
from numweld.leases.status import machine_status


@pytest.fixture
def machine(tmp_path, monkeypatch):
    with Machine(tmp_path, monkeypatch) as machine:
        machine.declare(1)
        yield machine


def numweld(name, *arguments):
    """In this process, which saves starting one."""
    command = importlib.import_module(f"numweld.cli.{name}").command
    return CliRunner().invoke(command, arguments, catch_exceptions=False)


def past(*keys):
    return [tuple(job[key] for key in keys) for job in json.loads(numweld("history", "--json").stdout)["jobs"]]


def first_line(job):
    return until(lambda: numweld("logs", job).stdout.partition("\n")[0])


def test_jobs_run_in_order_and_leave_their_logs_and_statuses(machine):
    first = acquire("first")
    script = "echo $0 >> order; cat; echo out $0; echo err $0 >&2; exit $0"
    ids = [machine.submit("--", "sh", "-c", script, status, cwd=machine.root) for status in "070"]
    assert ids == ["2", "3", "4"] and past("state") == [("waiting",)] * 3
    follower = machine.start(*NUMWELD, "logs", "--follow", "3")
    first.release()
    waited = machine.run(*NUMWELD, "wait", *ids)
    assert (waited.returncode, waited.stderr) == (7, "numweld: job 3: failed (7)\n")
    assert (machine.root / "order").read_text().split() == ["0", "7", "0"]
    assert follower.communicate(timeout=PATIENCE)[0].endswith("out 7\nerr 7\n")
    assert past("id", "state", "status", "gpus") == [(2, "done", 0, [0]), (3, "failed", 7, [0]), (4, "done", 0, [0])]
    assert all(submitted < started < ended for submitted, started, ended in past("submitted", "started", "ended"))
    assert numweld("wait", "2", "4").exit_code == numweld("wait").exit_code == 0
    assert [row.split()[:3] for row in numweld("history", "-n", "1").stdout.splitlines()][1:] == [["4", "done", "0"]]
    assert (
        history.folder().stat().st_mode & 0o777 == 0o700 and history.path_of(3, "log").stat().st_mode & 0o777 == 0o600
    )


def test_a_job_outlives_the_shell_that_submitted_it_even_on_the_cpu(machine):
    machine.declare(0)
    shell = machine.start(
        "sh", "-c", '"$@" <&- 2>&-; cat', "sh", *LEASE, "-b", "--", "sh", "-c", "echo $$; exec sleep 600"
    )
    job = read_line(shell)
    os.killpg(shell.pid, signal.SIGHUP)
    shell.communicate(timeout=PATIENCE)
    pid = int(until(lambda: numweld("logs", job).stdout.strip()))
    assert numweld("ps").stdout.splitlines()[-1].split()[:3] == [job, "running", "cpu"]
    numweld("cancel", job)
    assert process(pid) is None and past("state", "status") == [("cancelled", -signal.SIGTERM)]


def test_a_submission_that_cannot_work_fails_at_once(machine):
    done = machine.run(*LEASE, "--background", "--gpus", "2", "--", "true")
    assert (done.returncode, done.stdout) == (1, "") and "can never be met" in done.stderr
    (machine.root / "file").touch()
    done = machine.run(*LEASE, "--background", "--", "true", env={"XDG_STATE_HOME": str(machine.root / "file")})
    assert (done.returncode, done.stdout) == (1, "") and "cannot be written" in done.stderr
    assert machine.records() == past("id") == []


def test_a_history_that_cannot_be_written_does_not_stop_a_command(machine):
    (machine.root / "file").touch()
    done = machine.run(*LEASE, "--", "echo", "ran", env={"XDG_STATE_HOME": str(machine.root / "file")})
    assert (done.returncode, done.stdout, done.stderr.count("cannot be written")) == (0, "ran\n", 1)


def test_cancelling_a_sweep_starts_none_of_it_and_spares_other_jobs(machine):
    running = machine.submit("--", "sh", "-c", "setsid sleep 600 & echo $!; wait")
    waiting = [machine.submit("--", "touch", machine.root / "ran") for _ in range(2)]
    spared = machine.submit("--", "true")
    child = int(first_line(running))
    suspend(machine_status()["queue"][0]["pid"])
    os.killpg(os.getpgid(machine_status()["gpus"][0]["holders"][0]["pid"]), signal.SIGSTOP)
    assert numweld("cancel", running, *waiting).exit_code == 0
    assert process(child) is None
    assert numweld("wait", spared).exit_code == 0 and numweld("wait", running).exit_code == 128 + signal.SIGTERM
    assert past("state") == [("cancelled",)] * 3 + [("done",)] and not (machine.root / "ran").exists()
    assert "already ended" in numweld("cancel", spared).stderr


def test_a_cancelled_job_holds_its_gpu_until_its_last_process_is_killed(machine, monkeypatch):
    job = machine.submit("--", "sh", "-c", "sh -c 'trap \"\" TERM; echo $$; exec sleep 600' & wait")
    child, waiter = int(first_line(job)), machine.actor()
    waiter.send(f"from numweld.hardware.processes import process\nacquire('next', wait=600)\nprocess({child})")
    until(queue)
    monkeypatch.setattr(jobs, "CANCEL_GRACE", 0.5)
    numweld("cancel", job)
    assert waiter.answer() is None


def test_cancel_reaches_a_python_lease_and_a_command_whose_runner_was_killed(machine):
    machine.declare(2)
    notebook, job = machine.actor(), machine.submit("--", "sh", "-c", "echo $PPID; exec sleep 600")
    notebook("acquire('notebook')")
    os.kill(int(first_line(job)), signal.SIGKILL)
    assert machine.run(*NUMWELD, "cancel", "--all").returncode == 0
    assert holders() == [[], []] and notebook.process.wait(PATIENCE) == -signal.SIGTERM


def test_a_job_that_never_ran_or_was_killed_leaves_a_trace(machine):
    acquire("first")
    refused, killed = machine.submit("--wait", "0.1", "--", "true"), machine.submit("--", "true")
    os.kill(machine_status()["queue"][-1]["pid"], signal.SIGKILL)
    assert numweld("wait", refused, killed).exit_code == 1
    assert past("state") == [("refused",), ("lost",)] and "Gave up after 0.1 s" in numweld("logs", refused).stdout


def test_a_script_is_a_job_too(machine):
    (machine.root / "script.py").write_text("raise SystemExit(4)")
    assert machine.run(*NUMWELD, "run", "script.py", "--rate", "a b", cwd=machine.root).returncode == 4
    assert past("command", "status", "gpus") == [("script.py --rate 'a b'", 4, [0])]
    with pytest.raises(LeaseError, match="has no log"):
        numweld("logs", "1")


def test_the_history_is_bounded_and_ids_go_on_after_a_boot(machine, monkeypatch):
    monkeypatch.setattr(history, "MOST_JOBS", 3)
    running = machine.submit("--", "sleep", "600")
    numweld("wait", machine.submit("--gpus", "0", "--", "true"))
    for _ in range(4):
        next(machine.folder.glob("*.job")).unlink()
        acquire_for_command("job", 0, command=["true"]).release()
    assert past("id") == [(int(running),), (4,), (5,), (6,)]
    assert sorted(os.listdir(history.folder())) == ["1.json", "1.log", "4.json", "5.json", "6.json"]
    history.path_of(4, "json").write_text("")
    assert len(past("id")) == 3


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_only_its_owner_can_cancel_a_job_or_read_its_log(machine):
    other = machine.actor(stderr=subprocess.PIPE)
    other("held = acquire('theirs')\nos.fchown(held.child_descriptors()[0], 61001, -1)\nos.setuid(61001)")
    for command in ("cancel", "logs"):
        done = machine.run(*NUMWELD, command, "1")
        assert done.returncode == 1 and "job 1 is uid 61001's, and only its owner can" in done.stderr
    assert numweld("cancel", "--all").exit_code == 0
    assert other("held.devices") == ["cuda:0"]


@pytest.mark.parametrize("command", ["cancel", "wait", "logs"])
def test_an_unknown_id_is_named(machine, command):
    with pytest.raises(LeaseError, match="there is no job 99"):
        numweld(command, "99")
    assert numweld(command, "train").exit_code == 2


def test_a_job_waits_for_those_that_it_submits_and_not_for_itself(machine):
    script = '"$@" lease --background -- touch made && "$@" wait && test -e made && "$@" wait 1'
    done = machine.run(*LEASE, "--", "sh", "-c", script, "sh", *NUMWELD, cwd=machine.root)
    assert done.returncode == 1 and "runs under job 1, so it cannot wait for it" in done.stderr
