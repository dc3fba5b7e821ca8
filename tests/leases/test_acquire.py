"""What one process is granted or refused."""

import logging
import math
import os
import threading

import pytest
from leases.machine import holders, queue

from numweld.errors import LeaseError
from numweld.leases import acquire, memory_budget
from numweld.leases.unleased import gpus_in_use
from numweld.leases.wording import user_name

GB = 10**9


def test_several_named_leases_live_in_one_process(machine):
    with acquire("upscaler", gpus=2) as first, acquire("denoiser") as second:
        assert (first.name, first.devices, second.devices) == ("upscaler", ["cuda:0", "cuda:1"], ["cuda:2"])
        assert holders() == [["upscaler"], ["upscaler"], ["denoiser"], []]
        first.release()
        assert holders() == [[], [], ["denoiser"], []]
    assert len(machine.records()) <= len(gpus_in_use())  # an earlier test's CUDA context is noted as idle
    assert "NUMWELD_LEASE_PARENT" not in os.environ


def test_a_lease_that_is_not_kept_in_a_variable_is_still_held(machine):
    acquire("forgotten")
    assert holders()[0] == ["forgotten"]


def test_devices_are_numbered_for_this_process(machine, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,GPU-b")
    assert [acquire("x").devices, acquire("y").devices] == [["cuda:0"], ["cuda:1"]]
    assert holders() == [[], ["y"], [], ["x"]]


@pytest.mark.parametrize(
    ("declared", "visible", "gpus", "why"),
    [(4, "0", 0, "asked for no GPU"), (0, "0", 2, "declares no GPU"), (4, "", 1, "CUDA_VISIBLE_DEVICES='' hides")],
)
def test_the_cpu_is_given_with_a_reason(machine, monkeypatch, caplog, declared, visible, gpus, why):
    machine.declare(declared)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with caplog.at_level(logging.INFO), acquire("job", gpus) as held:
        assert held.devices == ["cpu"]
    assert why in caplog.text and why in held.reason
    assert not machine.folder.exists()


def test_a_refusal_takes_nothing_and_says_who_holds_the_rest(machine):
    acquire("trainer", 3)
    with pytest.raises(LeaseError) as refusal:
        acquire("late", 2)
    message = str(refusal.value)
    assert '"late" asked for 2 GPUs, and 1 of 4 is free' in message
    assert message.count(f'held by "trainer" ({user_name(os.geteuid())}, pid {os.getpid()}') == 3
    assert "wait=SECONDS" in message and 'memory="20GB"' in message
    assert holders()[3] == []


def test_a_wait_that_runs_out_leaves_the_queue(machine, caplog):
    acquire("trainer", 4)
    with pytest.raises(LeaseError, match=r"Gave up after 0\.05 s"):
        acquire("late", wait=0.05)
    assert queue() == []
    assert acquire("late", wait=0.05, fallback="cpu").devices == ["cpu"]
    assert 'held by "trainer"' in caplog.text


@pytest.mark.parametrize(
    ("request_", "found"),
    [({"gpus": 5}, "can use 4 GPUs"), ({"gpus": 10**30}, "4 GPUs"), ({"memory": "81GB"}, "80 GB")],
)
def test_the_impossible_does_not_wait(machine, request_, found):
    with pytest.raises(LeaseError, match=f"can never be met.*{found}"):
        acquire("greedy", wait=30, **request_)
    assert acquire("greedy", wait=math.inf, fallback="cpu", **request_).devices == ["cpu"]


@pytest.mark.parametrize(
    ("argument", "values"),
    [
        ("name", ["", " ", 2, "x" * 201]),
        ("gpus", [-1, 1.5, "2", True, "every"]),
        ("memory", ["lots", 0, -5, True, "9" * 400]),
        ("wait", [-1, math.nan, "soon", "-5m", True]),
        ("timeout", [0, "0s", "1,5h", "9" * 400 + "h"]),
        ("idle_timeout", [0, [1]]),
        ("kind", ["", "-", 100]),
        ("min_memory", ["lots", 0]),
        ("index", [-1, "0", [], [0, 0], [0.5], True]),
        ("share", ["yes", 1]),
        ("fallback", ["gpu", True]),
    ],
)
def test_a_bad_argument_is_named(machine, argument, values):
    for value in values:
        with pytest.raises(ValueError, match=argument):
            acquire(**{"name": "job", argument: value})


def test_budgets_fill_one_gpu_before_the_next(machine):
    machine.declare(2)
    assert [acquire(name, memory="30GB").devices for name in "ab"] == [["cuda:0"], ["cuda:0"]]
    with acquire("whole") as whole:
        assert whole.devices == ["cuda:1"]
        with pytest.raises(LeaseError, match="asked for 19 GB on 1 GPU, and 0 of 2 are free"):
            acquire("c", memory="19GB")
    assert acquire("c", memory=18 * GB).devices == ["cuda:0"]
    with pytest.raises(LeaseError, match="1 of 2 is free"):
        acquire("both", 2)


def test_the_budget_is_the_sum_of_this_process_s_leases(machine):
    assert memory_budget(1) is None
    with acquire("whole"), acquire("a", memory="10GB"):
        with acquire("b", memory="5GB"):
            assert [memory_budget(ordinal) for ordinal in (0, 1, 2, 9)] == [None, 15 * GB, None, None]
        assert memory_budget(1) == 10 * GB
    assert memory_budget(1) is None


def test_a_gpu_of_unknown_size_is_not_shared(machine):
    (machine.root / "inventory.json").write_text('[{"uuid": "GPU-a"}]')
    acquire("a", memory="1GB")
    assert memory_budget(0) == GB
    with pytest.raises(LeaseError, match="0 of 1"):
        acquire("b", memory="1GB")


def test_threads_get_different_gpus(machine):
    start, granted = threading.Barrier(4), []

    def take():
        start.wait()
        granted.extend(acquire("thread").devices)

    threads = [threading.Thread(target=take) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(granted) == [f"cuda:{n}" for n in range(4)]


def test_no_descriptor_is_left_open(machine):
    with acquire("warm", 4):
        pass
    before = os.listdir("/proc/self/fd")
    with acquire("job", 4):
        acquire("refused", wait=0.01, fallback="cpu")
    assert os.listdir("/proc/self/fd") == before
