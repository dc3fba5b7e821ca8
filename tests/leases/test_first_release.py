"""This release and the first on one machine: against a stand-in, and against the real one where git has it."""

import fcntl
import subprocess
from pathlib import Path

import pytest
from leases import first_release
from leases.machine import NUMWELD, ActorError, enqueue, holders, suspend

from numweld.errors import LeaseError
from numweld.leases import acquire
from numweld.leases.status import machine_status

COMMIT = "76a3fe3"
ROOT = Path(__file__).parents[2]

# Creating a folder fails if it exists, which is what an overlap would look like.
CONTEND = """
import time
grants = 0
while grants < 100:
    try:
        held = acquire("contender")
    except RuntimeError:
        continue
    os.mkdir(held.devices[0]); time.sleep(0.001); os.rmdir(held.devices[0])
    held.release()
    grants += 1
grants"""


@pytest.fixture
def real(machine):
    archive = subprocess.run(f"git archive {COMMIT} src", shell=True, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("git does not have the first release")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=machine.root, check=True)

    def start():
        actor = machine.actor(env={"PYTHONPATH": str(machine.root / "src")}, cwd=machine.root)
        assert actor("__import__('numweld').__file__").startswith(str(machine.root))
        return actor

    return start


@pytest.fixture
def stand_in(machine):
    def start():
        machine.folder.mkdir(exist_ok=True)
        actor = machine.actor(cwd=machine.root)
        actor("from first_release import Lease as acquire\nNone")
        return actor

    return start


@pytest.fixture(params=["stand_in", "real"])
def old(request):
    return request.getfixturevalue(request.param)


def test_its_records_still_open(machine):
    machine.declare(2)
    machine.folder.mkdir()
    with open(machine.folder / f"{1:016}.lease", "w") as holder, open(machine.folder / f"{2:016}.lease", "w") as waiter:
        for file, text in ((holder, first_release.HOLDER), (waiter, first_release.WAITER)):
            fcntl.flock(file, fcntl.LOCK_EX)
            print(text, file=file, flush=True)
        status = machine_status()
        (held,), (waiting,) = status["gpus"][0]["holders"], status["queue"]
        assert (held["name"], held["pid"], held["id"], waiting["gpus"], waiting["stopped"]) == (
            "old",
            4284,
            None,
            2,
            False,
        )
        assert "kept for old waiter" in machine.run(*NUMWELD, "ps").stdout
        with pytest.raises(LeaseError, match=r'held by "old"(.|\n)*kept for "old waiter"'):
            acquire("new")


def test_each_keeps_off_the_other_s_gpus(machine, old):
    machine.declare(2)
    other = old()
    assert acquire("new", timeout="1h").devices == ["cuda:0"]
    assert other("held = acquire('old')\nheld") == ["cuda:1"]
    with pytest.raises(ActorError, match="held by"):
        other("acquire('more')")
    with pytest.raises(LeaseError, match='held by "old"'):
        acquire("more")


def test_they_never_overlap_when_they_race(machine, old):
    machine.declare(2)
    actors = [old(), old(), machine.actor(cwd=machine.root), machine.actor(cwd=machine.root)]
    for actor in actors:
        actor("None")
    for actor in actors:
        actor.send(CONTEND)
    assert [actor.answer() for actor in actors] == [100] * 4


def test_they_share_one_queue_in_which_a_suspended_old_waiter_is_passed_over(machine, real):
    machine.declare(1)
    first, new, old, sleeper, last = acquire("first"), machine.actor(), real(), real(), machine.actor()
    for actor, name in ((new, "new"), (old, "old"), (sleeper, "sleeper"), (last, "last")):
        enqueue(actor, name, "wait=600")
    assert [job["name"] for job in real()("machine_status()")["queue"]] == ["new", "old", "sleeper", "last"]
    suspend(sleeper.pid)
    first.release()
    for actor, name in ((new, "new"), (old, "old"), (last, "last")):
        assert actor.answer() == ["cuda:0"] and holders() == [[name]]
        actor("held.release()")
