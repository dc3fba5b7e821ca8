"""GPUs that are in use without a lease, as a simulated driver reports them."""

import os

import pytest
from leases.machine import ActorError

MB, GB = 10**6, 10**9
CARDS = f"gpu GPU-a H100 {80 * GB}", f"gpu GPU-b H100 {80 * GB}"
ON_THE_HOST = 2**22 + 1  # No process here can have this id.
TRY = "with acquire('job') as held: pass\nheld"
UNLEASED = "machine_status()['gpus'][0]['unleased']"
MAKE_CONTEXT = "import ctypes\nctypes.CDLL('libcuda.so.1')\nos.environ['FAKE_CONTEXT'] = '0'\nNone"


def test_others_compute_is_passed_over_and_a_desktop_is_not(machine):
    machine.simulate(*CARDS)
    actor, other = machine.actor(), machine.start("cat").pid
    for lines, device in [
        ([f"compute GPU-a {other} {500 * MB}"], "cuda:1"),
        ([f"compute GPU-a {ON_THE_HOST} {500 * MB}"], "cuda:1"),
        ([f"graphics GPU-a {other} {5 * GB}"], "cuda:0"),
        ([f"graphics GPU-a {other} {200 * MB}", f"compute GPU-a {other} {200 * MB}"], "cuda:0"),
        ([f"graphics GPU-a {other} {5 * GB}", f"compute GPU-a {other} {5 * GB}"], "cuda:1"),
        ([f"compute GPU-a {actor.pid} {5 * GB}", f"compute GPU-a {os.getpid()} {5 * GB}"], "cuda:0"),
    ]:
        machine.simulate(*CARDS, *lines)
        assert actor(TRY) == [device], lines

    machine.simulate(*CARDS, f"compute GPU-a {other} {5 * GB}")
    with pytest.raises(ActorError, match=rf"GPU 0 \(H100\): busy with unleased process {other} \(5 GB\)"):
        actor("acquire('job', 2)")


def test_a_holder_s_own_processes_do_not_stop_sharing(machine):
    machine.simulate(*CARDS)
    holder, actor, other = machine.actor(), machine.actor(), machine.start("cat").pid
    worker = holder("import subprocess\nacquire('holder', memory='1GB')\nsubprocess.Popen(['sleep', '600']).pid")
    share = "with acquire('job', memory='1GB') as held: pass\nheld"

    machine.simulate(*CARDS, f"compute GPU-a {worker} {GB}")
    assert (actor(share), actor(UNLEASED)) == (["cuda:0"], [])
    machine.simulate(*CARDS, f"compute GPU-a {worker} {GB}", f"compute GPU-a {other} {GB}")
    assert (actor(share), [each["pid"] for each in actor(UNLEASED)]) == (["cuda:1"], [other])
    machine.simulate(*CARDS, f"compute GPU-a {ON_THE_HOST} {GB}")
    assert (actor(share), actor(UNLEASED)) == (["cuda:0"], None)


@pytest.mark.parametrize("in_container", [False, True])
def test_a_released_gpu_is_free_although_the_context_remains(machine, in_container):
    machine.simulate(*CARDS)
    notebook, actor = machine.actor(), machine.actor()
    pid = ON_THE_HOST if in_container else notebook.pid
    notebook(f"held = acquire('notebook')\n{MAKE_CONTEXT}")
    notebook("held.release()")

    machine.simulate(*CARDS, f"compute GPU-a {pid} {600 * MB}")
    assert (actor(TRY), notebook(TRY), actor(UNLEASED)) == (["cuda:0"], ["cuda:0"], [])
    machine.simulate(*CARDS, f"compute GPU-a {pid} {30 * GB}")
    assert (actor(TRY), notebook(TRY)) == (["cuda:1"], ["cuda:0"])
    machine.simulate(*CARDS, f"compute GPU-a {pid} {600 * MB}", f"compute GPU-a {ON_THE_HOST + 1} {600 * MB}")
    assert (actor(TRY), notebook(TRY)) == (["cuda:1"], ["cuda:1"])


def test_what_the_driver_will_not_tell_is_unknown_and_blocks_nothing(machine):
    machine.simulate("gpu GPU-a H100 0")
    actor = machine.actor()
    gpu = actor("machine_status()['gpus'][0]")
    assert [gpu[key] for key in ("memory", "memory_used", "load", "unleased")] == [None] * 4
    assert actor(TRY) == ["cuda:0"]
