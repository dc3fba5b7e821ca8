"""Waiters that are stopped, GPUs that are kept, and who may use them meanwhile."""

import os
import signal
import sys

import pytest
from leases.machine import LEASE, NUMWELD, PATIENCE, enqueue, holders, queue, suspend, until

from numweld.errors import LeaseError
from numweld.leases import acquire
from numweld.leases.status import machine_status


def stopped():
    return [job["name"] for job in machine_status()["queue"] if job["stopped"]]


def test_a_suspended_waiter_is_passed_over_and_keeps_its_place(machine):
    machine.declare(2)
    sleeper, second, third, first = machine.actor(), machine.actor(), machine.actor(), acquire("first", 2)
    for actor, name in ((sleeper, "sleeper"), (second, "second"), (third, "third")):
        enqueue(actor, name, "2, wait='10m'")
    suspend(sleeper.pid)
    assert "sleeper" in stopped()
    assert " stopped " in next(row for row in machine.run(*NUMWELD, "ps").stdout.splitlines() if "sleeper: " in row)
    first.release()
    assert second.answer() == ["cuda:0", "cuda:1"]
    os.kill(sleeper.pid, signal.SIGCONT)
    until(lambda: not stopped())
    second("held.release()")
    assert sleeper.answer() == ["cuda:0", "cuda:1"]
    assert queue() == ["third"]


def test_a_waiter_that_is_stuck_is_passed_over_too(machine):
    waiter, first = machine.actor(), acquire("first", 4)
    waiter(
        "import signal\nsignal.signal(signal.SIGUSR1, lambda *_: (print('{\"value\": 0}', flush=True), input()))\nNone"
    )
    enqueue(waiter, "stuck", "4, wait=600")
    os.kill(waiter.pid, signal.SIGUSR1)
    waiter.answer()
    first.release()
    assert len(acquire("next", 4, wait=PATIENCE).devices) == 4
    assert stopped() == ["stuck"]


# Suspends itself at the worst moment: it has found a GPU free, and has yet to say that it takes it.
STOP_BEFORE_PUBLISHING = """
import signal
from numweld.leases.folder import Folder
publish = Folder.publish
def stop_first(*arguments):
    Folder.publish = publish
    os.kill(os.getpid(), signal.SIGSTOP)
    return publish(*arguments)
Folder.publish = stop_first
acquire("slow")"""


def test_a_process_suspended_in_the_middle_of_a_grant_neither_blocks_nor_overlaps(machine):
    slow = machine.actor()
    slow.send(STOP_BEFORE_PUBLISHING)
    os.waitid(os.P_PID, slow.pid, os.WSTOPPED)
    assert acquire("quick").devices == ["cuda:0"]
    os.kill(slow.pid, signal.SIGCONT)
    assert slow.answer() == ["cuda:1"]
    assert holders() == [["quick"], ["slow"], [], []]


def test_a_gpu_is_kept_for_a_larger_request_and_nobody_risks_delaying_it(machine):
    machine.declare(2)
    acquire("idle holder")
    enqueue(machine.actor(), "large", "2, wait=600")
    assert [gpu["kept_for"] and gpu["kept_for"]["name"] for gpu in machine_status()["gpus"]] == [None, "large"]
    for limit in ([], ["--timeout", "10"]):  # With no limit of its own, the holder may end at any moment.
        refused = machine.run(*LEASE, "--memory", "1GB", *limit, "--", "true")
        assert refused.returncode == 1 and 'GPU 1 (H100): kept for "large"' in refused.stderr


def test_a_job_with_a_time_limit_uses_a_kept_gpu_if_it_will_be_gone_in_time(machine):
    machine.declare(2)
    holder, large, long, short = (machine.actor() for _ in range(4))
    holder("held = acquire('holder', timeout='1h')\nheld")
    enqueue(large, "large", "2, wait=600")
    enqueue(long, "long", "timeout='2h', wait=600")
    assert 3000 < machine_status()["gpus"][1]["kept_for"]["needed_in"] < 3600
    with pytest.raises(LeaseError, match=r'kept for "large".*whose timeout ends it within 5\d min may use it'):
        acquire("unlimited")
    assert short("held = acquire('short', timeout='30m')\nheld") == ["cuda:1"]
    assert queue() == ["large", "long"]
    for actor in (holder, short):
        actor("held.release()")
    assert large.answer() == ["cuda:0", "cuda:1"]


def test_a_short_job_delays_no_waiter_further_back_either(machine):
    far, near, large, medium, short = (machine.actor() for _ in range(5))
    far("acquire('far', 2, timeout='10h')")
    near("acquire('near', timeout='1h')")
    enqueue(large, "large", "4, wait=600")
    enqueue(medium, "medium", "2, timeout='1h', wait=600")  # It can start on two kept GPUs in an hour.
    enqueue(short, "too long", "timeout='5h', wait=600")
    assert machine.actor()("acquire('brief', timeout='20m')") == ["cuda:3"]
    assert queue() == ["large", "medium", "too long"]


def test_a_sweep_started_with_ampersands_is_readable_in_order_and_remembered(machine):
    machine.declare(1)
    (machine.root / "train.py").write_text("import sys\nprint(sys.argv[1])\nsys.exit(3 * (sys.argv[1] == '0.5'))")
    rates, first = [f"0.{n}" for n in range(1, 9)], acquire("first")
    loop = f'for rate in {" ".join(rates)}; do "$@" $rate & done; wait'
    job = *LEASE, "--wait", "inf", "--", sys.executable, "train.py"
    sweep = machine.start("sh", "-c", loop, "sh", *job, cwd=machine.root)
    until(lambda: len(queue()) == 8)
    rows = [row.split() for row in machine.run(*NUMWELD, "ps").stdout.splitlines()[-8:]]
    assert [(row[0], *row[-2:]) for row in rows] == [(str(n), "train.py", rate) for n, rate in enumerate(rates, 2)]
    until(lambda: not stopped())
    first.release()
    assert sweep.communicate(timeout=PATIENCE)[0].split() == rates
    (failed,) = (row for row in machine.run(*NUMWELD, "history").stdout.splitlines()[1:] if " done " not in row)
    assert " failed (3) " in failed and failed.split()[-1] == "0.5"
