"""Leases between real processes: the queue, kills, descendants, forks and users."""

import os
import tempfile
from pathlib import Path

import pytest
from leases.machine import ActorError, Machine, enqueue, holders, queue, until

from numweld.errors import LeaseError
from numweld.leases import acquire

GB = 10**9


def test_a_killed_holder_frees_its_gpus_and_a_killed_waiter_its_place(machine):
    holder, waiter = machine.actor(), machine.actor()
    holder("acquire('holder', 4)")
    enqueue(waiter, "waiter", "4, wait=float('inf')")
    for actor in (waiter, holder):
        actor.process.kill()
        actor.process.wait()
    with acquire("next", 4):
        assert len(machine.records()) == 1


def test_a_large_request_is_not_overtaken(machine):
    large, small = machine.actor(), machine.actor()
    first = acquire("first")
    enqueue(large, "large", "4, wait=60")
    with pytest.raises(LeaseError, match='Ahead in the queue: "large"'):
        acquire("jumper")
    enqueue(small, "small", "memory='1GB', wait=60")
    assert queue() == ["large", "small"]
    first.release()
    assert len(large.answer()) == 4
    assert queue() == ["small"]
    large("held.release()")
    assert small.answer() == ["cuda:0"]


def test_a_waiter_keeps_nobody_from_gpus_that_it_cannot_use(machine):
    acquire("first")
    enqueue(machine.actor(env={"CUDA_VISIBLE_DEVICES": "0"}), "picky", "wait=60")
    assert acquire("other", 3).devices == ["cuda:1", "cuda:2", "cuda:3"]


def test_descendants_lease_from_the_grant_ahead_of_outsiders(machine):
    machine.declare(2)
    outsider = machine.actor()
    outsider("acquire('other')")
    parent = acquire("parent")
    enqueue(outsider, "outsider", "wait=60")
    child, sibling = machine.descendant(), machine.descendant()
    with pytest.raises(ActorError, match='never be met: it runs under the lease "parent", which gives it 1 GPU'):
        child("acquire('worker', 2, wait=30)")
    assert child("held = acquire('worker')\nheld") == ["cuda:1"]
    with pytest.raises(ActorError, match=r'0 of 1 are free.\n.*held by "worker".*\nQueue'):
        sibling("acquire('second')")

    parent.release()
    assert holders() == [["other"], ["worker"]]
    with pytest.raises(LeaseError, match='held by "worker"'):
        acquire("late")
    child("held.release()")
    assert outsider.answer() == ["cuda:1"]


def test_descendants_divide_their_parent_s_budget(machine):
    machine.declare(1)
    parent = acquire("parent", memory="20GB")
    child = machine.descendant()
    assert child("memory_budget(0)") == 20 * GB
    assert child("with acquire('all of it'): budget = memory_budget(0)\nbudget") == 20 * GB
    with pytest.raises(ActorError, match=r"never be met.*with 20 GB"):
        child("acquire('big', memory='21GB')")
    assert child("acquire('a', memory='15GB')\nmemory_budget(0)") == 15 * GB
    with pytest.raises(ActorError, match="0 of 1"):
        child("acquire('b', memory='4.5GB')")

    acquire("the rest", memory="58GB")
    parent.release()
    assert acquire("too much", memory="6GB", fallback="cpu").devices == ["cpu"]
    assert acquire("what is left", memory="5GB").devices == ["cuda:0"]


FORK = """
import json
held = acquire('parent', memory='20GB')
done, report = os.pipe()
if (pid := os.fork()) == 0:
    try:
        held.release()
        budget = memory_budget(0)
        with acquire('forked') as own:
            os.write(report, json.dumps([budget, own.devices]).encode())
        os.read(0, 1)
    finally:
        os._exit(0)
os.close(report)
pid, json.loads(os.read(done, 100))"""


def test_a_forked_child_neither_drops_nor_keeps_the_lease(machine):
    machine.declare(1)
    parent = machine.actor()
    child, seen = parent(FORK)
    assert seen == [20 * GB, ["cuda:0"]]
    until(lambda: holders() == [["parent"]])
    parent.process.kill()
    parent.process.wait()
    assert acquire("next").devices == ["cuda:0"]
    assert Path(f"/proc/{child}/cmdline").read_bytes()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become two other users")
def test_two_users_share_a_machine(monkeypatch):
    with tempfile.TemporaryDirectory() as root, Machine(Path(root), monkeypatch) as machine:
        machine.declare(2)
        os.chmod(root, 0o1777)
        os.chmod(machine.root / "inventory.json", 0o644)
        ann, bob = machine.actor(), machine.actor()
        for actor, uid in ((ann, 61001), (bob, 61002)):
            # Whatever is imported late comes first, since these users may be unable to read Python's files.
            actor("import encodings.utf_8_sig; gpus.all_gpus()\nNone")
            actor(f"os.umask(0o077); os.setgroups([]); os.setgid({uid}); os.setuid({uid})\nNone")
        assert ann("acquire('anns')") == ["cuda:0"]
        assert machine.folder.stat().st_uid == 61001
        ann(f"open('{machine.folder}/{'0' * 16}.lease', 'w').close()")
        assert bob("acquire('bobs')") == ["cuda:1"]
        assert [gpu["holders"][0]["user"] for gpu in bob("machine_status()")["gpus"]] == ["uid 61001", "uid 61002"]
        with pytest.raises(ActorError, match=r'held by "bobs" \(uid 61002'):
            ann("acquire('more')")

        enqueue(bob, "more", "wait=60")
        ann.process.kill()
        assert bob.answer() == ["cuda:0"]

        (machine.root / "closed").mkdir(mode=0o755)
        (machine.root / "link").symlink_to(machine.folder)
        os.lchown(machine.root / "link", 61001, 61001)
        for name, complaint in (("closed", "Permission denied.*1777"), ("link", "another user's symbolic link")):
            with pytest.raises(ActorError, match=complaint):
                bob(f"os.environ['NUMWELD_LEASE_DIR'] = '{root}/{name}'\nacquire('job')")
