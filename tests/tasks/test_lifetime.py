import gc
import os
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from leases.machine import holders, read_line, until
from tasks import calls

from numweld.errors import LeaseError
from numweld.leases import acquire
from numweld.tasks import TaskError, TaskTimeout, Worker

OWNER = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parent.parent)!r})
import numpy
from numweld.tasks import Worker
from tasks import calls
worker = Worker("vision")
worker.call(len, numpy.ones(10**6))
print(*worker.call(calls.starts_children), flush=True)
"""


def test_close_leaves_nothing_and_later_use_is_an_error(machine):
    def open_files():
        return Counter(map(os.path.realpath, Path("/proc/self/fd").iterdir()))

    # A process keeps two things from its first lease: the driver's files, and the record of its idle CUDA context.
    acquire("first", gpus=2).release()
    before = open_files()
    with Worker("vision", gpus=2) as worker:
        pids = worker.call(calls.starts_children)
        assert all(map(calls.is_alive, pids)) and holders() == [["vision"], ["vision"]]
        assert worker.call(len, bytearray(10**6)) == 10**6
        with pytest.raises(LeaseError, match="vision"):
            Worker("second")
    assert not any(map(calls.is_alive, pids)) and holders() == [[], []]
    assert not open_files() - before
    worker.close()
    with pytest.raises(TaskError, match='The worker "vision" is closed'):
        worker.call(int)


def test_a_timeout_ends_the_children_and_keeps_the_lease(machine):
    with Worker("vision") as worker:
        pids = worker.call(calls.starts_children)
        with pytest.raises(TaskTimeout):
            worker.call(calls.sleeps, timeout=0.1)
        until(lambda: not any(map(calls.is_alive, pids)))
        assert holders() == [["vision"], []]


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_nothing_outlives_an_owner_that_is_killed(machine, kill):
    owner = machine.start(sys.executable, "-c", OWNER + "worker.call(calls.holds_the_gil)")
    pids = [int(pid) for pid in read_line(owner).split()]
    until(lambda: Path(f"/proc/{pids[0]}/stat").read_text().rpartition(")")[2].split()[0] == "R")
    assert "/dev/shm" not in Path(f"/proc/{pids[0]}/maps").read_text()  # only memory without a name, which dies with it
    kill(owner.pid, signal.SIGKILL)
    until(lambda: not any(map(calls.is_alive, pids)) and holders() == [[], []])


def test_an_owner_that_forgets_to_close_exits_cleanly(machine):
    done = machine.run(sys.executable, "-W", "error::ResourceWarning:numweld", "-c", OWNER)
    assert (done.returncode, done.stderr) == (0, "")
    assert not any(calls.is_alive(pid) for pid in done.stdout.split())


def test_ctrl_c_ends_the_call_and_the_next_one_works(machine):
    script = "def naps():\n print('napping', flush=True); calls.sleeps()\n"
    script += "try: worker.call(naps)\nexcept KeyboardInterrupt: print(worker.call(abs, -3))"
    owner = machine.start(sys.executable, "-c", OWNER + script, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL))
    pids = owner.stdout.readline().split()
    assert owner.stdout.readline() == "napping\n"
    os.killpg(owner.pid, signal.SIGINT)
    assert owner.communicate(timeout=120)[0] == "3\n" and not any(map(calls.is_alive, pids))


def test_a_forked_child_cannot_use_or_end_its_parent_s_worker(machine):
    script = "import os\nif not os.fork():\n try: worker.call(int)\n except Exception as e: sys.exit(str(e))\n"
    done = machine.run(sys.executable, "-c", OWNER + script + "os.wait(); print(worker.call(os.getpid))")
    assert "forked" in done.stderr and done.stdout.split()[0] == done.stdout.split()[-1]


def test_a_worker_outlives_the_thread_that_made_it_but_not_its_last_reference():
    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(Worker, "vision", 0).result()
    pid = worker.pid
    worker.call(time.sleep, 0.1)
    assert worker.call(os.getpid) == pid
    del worker
    gc.collect()
    assert not calls.is_alive(pid)


def test_closing_from_another_thread_ends_a_call(tmp_path):
    worker, begun = Worker("vision", gpus=0), tmp_path / "begun"
    threading.Thread(target=lambda: until(begun.exists) and worker.close()).start()
    with pytest.raises(TaskError, match="is closed"):
        worker.call(lambda: begun.touch() or calls.sleeps())


def test_a_process_that_died_while_idle_is_replaced(worker, caplog):
    pid, reaper = worker.call(lambda: (os.getpid(), os.getppid()))
    os.kill(pid, signal.SIGKILL)
    until(lambda: not calls.is_alive(reaper))
    assert worker.call(os.getpid) != pid and "died between two calls" in caplog.text
