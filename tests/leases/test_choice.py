"""Which GPUs a job gets, what it is told about them, and when it may have the CPU instead."""

import math
import sys
from datetime import timedelta

import pytest
from leases.machine import LEASE, NUMWELD, SHOW, ActorError, enqueue

from numweld.errors import LeaseError
from numweld.leases import acquire
from numweld.leases.durations import parse_duration

GB = 10**9
MIXED = [("Tesla T4", "16GB"), ("NVIDIA H100 80GB HBM3", "80GB"), ("NVIDIA H100 80GB HBM3", "80GB")]


def shown(machine, *flags, **env):
    done = machine.run(*LEASE, *flags, "--", *SHOW, env=env)
    return done.stdout.strip() if done.returncode == 0 else done.stderr


@pytest.mark.parametrize(
    ("flags", "gpus"),
    [
        ("--gpus 2", "1,2"),
        ("--gpus all --wait 2h", "0,1,2"),
        ("--gpus all --kind h100", "1,2"),
        ("--min-memory 40GB", "1"),
        ("--index 2,0", "0,2"),
        ("--index 1,2 --gpus 1", "1"),
    ],
)
def test_a_command_chooses(machine, flags, gpus):
    machine.declare(MIXED)
    assert shown(machine, *flags.split()) == gpus


def test_a_kind_is_matched_by_whole_words(machine):
    machine.declare([("NVIDIA A100-SXM4-40GB", "40GB"), ("NVIDIA A10", "24GB"), ("GeForce RTX 4090", "24GB")])
    for kind, device in (("a10", "cuda:1"), ("A100 40GB", "cuda:0"), ("rtx4090", "cuda:2")):
        assert acquire("job", kind=kind).devices == [device]


@pytest.mark.parametrize(
    "choice", [{"kind": "B200"}, {"min_memory": "90GB"}, {"index": 7}, {"gpus": "all", "index": 7}]
)
def test_a_choice_that_nothing_suits_lists_the_gpus_at_once(machine, choice):
    machine.declare(MIXED)
    with pytest.raises(LeaseError, match=r"can never be met.*GPU 0 \(Tesla T4\) with 16 GB"):
        acquire("job", wait=math.inf, **choice)


def test_a_waiter_holds_out_for_one_kind_and_a_job_that_cannot_wait_is_warned(machine):
    machine.declare(MIXED)
    held, waiter = acquire("first", index=1), machine.actor()
    mixed = machine.run(*LEASE, "--gpus", "2", "--", *SHOW)
    assert mixed.stdout == "0,2\n" and "has unlike GPUs" in mixed.stderr
    enqueue(waiter, "pair", "2, wait=600")
    assert acquire("small").devices == ["cuda:0"]
    held.release()
    assert waiter.answer() == ["cuda:1", "cuda:2"]


def test_each_sharer_has_room_for_its_context(machine):
    machine.declare(1)
    for _ in range(3):
        machine.actor()("acquire('sharer', memory='20GB')")
    assert "600 MB for its CUDA context" in shown(machine, "--memory", "20GB")
    assert shown(machine, "--memory", "17.6GB") == "0"


def test_a_lone_budget_may_be_the_whole_card(machine):
    assert acquire("job", memory="80GB").devices == ["cuda:0"]


def test_other_allocators_are_told_the_budget(machine):
    def variables(*flags, **env):
        lines = machine.run(*LEASE, *flags, "--", "env", "-0", env=env).stdout.split("\0")
        return dict(line.split("=", 1) for line in lines if line.startswith(("CUPY_GPU_", "XLA_", "TF_")))

    assert variables("--memory", "10GB").items() - variables().items() == {
        ("CUPY_GPU_MEMORY_LIMIT", "10000000000"),
        ("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.125000"),
        ("TF_FORCE_GPU_ALLOW_GROWTH", "true"),
        ("TF_PER_DEVICE_MEMORY_LIMIT_MB", "9536"),
    }
    newer = variables("--memory", "10GB", XLA_CLIENT_MEM_FRACTION="0.9")  # JAX refuses to have both names.
    assert newer["XLA_CLIENT_MEM_FRACTION"] == "0.125000" and "XLA_PYTHON_CLIENT_MEM_FRACTION" not in newer


def test_the_cpu_can_be_ruled_out(machine):
    machine.simulate()  # No driver answers.
    (machine.root / "script.py").write_text("print('ran')")
    for command, env in [
        ([*LEASE, "--gpus", "2", "--", *SHOW], {"NUMWELD_DEVICE": "cuda"}),
        ([*LEASE, "--fallback", "none", "--background", "--", *SHOW], {}),
        ([*NUMWELD, "run", "--fallback", "none", machine.root / "script.py"], {}),
    ]:
        done = machine.run(*command, env=env)
        assert (done.returncode, done.stdout) == (1, "") and "no NVIDIA GPU" in done.stderr, done.stderr
        assert "Traceback" not in done.stderr
    assert shown(machine, "--fallback", "cpu", NUMWELD_DEVICE="cuda") == ""
    with pytest.raises(ActorError, match="The CPU is ruled out"):
        machine.actor()("acquire('job', fallback='none')")


def test_share_takes_a_gpu_with_unleased_use_but_never_a_held_one(machine):
    notebook = machine.start("cat").pid
    machine.simulate(f"gpu GPU-a H100 {80 * GB}", f"gpu GPU-b H100 {80 * GB}", f"compute GPU-a {notebook} {5 * GB}")
    assert shown(machine, "--share") == "1"
    machine.actor()("acquire('other')")
    assert "--share takes its GPU" in shown(machine)
    assert machine.actor()("acquire('sharer', share=True)") == ["cuda:0"]
    assert 'held by "sharer"' in shown(machine, "--share")


def test_a_card_that_the_user_may_not_open_does_not_shift_the_others(machine):
    machine.simulate(*(f"gpu GPU-{n} H100 {80 * GB}" for n in "abc"), "closed GPU-b - 0")
    seen = "os.environ['CUDA_VISIBLE_DEVICES'], [gpu.uuid for gpu in gpus.visible_gpus()]"
    assert machine.actor(*LEASE, "--")(seen) == ["0", ["GPU-a"]]
    assert machine.actor(*LEASE, "--")(seen) == ["GPU-c", ["GPU-c"]]


@pytest.mark.parametrize(("capability", "driver", "major"), [(60, 13000, 12), (75, 13000, 13), (90, 12080, 12)])
def test_the_advised_cuda_can_compile_for_the_gpu(machine, capability, driver, major):
    machine.simulate(f"gpu GPU-a card {16 * GB}", f"capability - - {capability}", f"driver - - {driver}")
    code = "import sys; sys.modules['cupy'] = None; import numweld; numweld.Device('cuda')"
    assert f'pip install "cupy-cuda{major}x[ctk]"' in machine.run(sys.executable, "-c", code).stderr


@pytest.mark.parametrize(
    ("slurm", "gpus"),
    [
        ({"SLURM_JOB_GPUS": "1,3", "CUDA_VISIBLE_DEVICES": "1,3"}, "1,3"),
        ({"SLURM_JOB_GPUS": "1,3", "CUDA_VISIBLE_DEVICES": "0,1,2,3"}, "1,3"),
        ({"SLURM_JOB_GPUS": "1,3", "SLURM_STEP_GPUS": "3"}, "3"),
        ({"CUDA_VISIBLE_DEVICES": "2"}, "2"),
    ],
)
def test_a_slurm_job_keeps_to_its_gpus(machine, slurm, gpus):
    machine.simulate(*[f"gpu GPU-{letter} H100 {80 * GB}" for letter in "abcd"])  # a real GPU would count too
    assert shown(machine, "--gpus", "all", SLURM_JOB_ID="77", **slurm) == gpus


def test_a_slurm_job_with_no_gpu_takes_none(machine):
    assert "Slurm gave job '77' none" in shown(machine, "--fallback", "none", SLURM_JOB_ID="77")


def test_slurm_s_ids_mean_nothing_where_it_hides_the_other_gpus(machine):
    machine.simulate(f"gpu GPU-a H100 {80 * GB}")
    assert shown(machine, SLURM_JOB_ID="77", SLURM_JOB_GPUS="3", CUDA_VISIBLE_DEVICES="0") == "0"


def test_durations_as_people_type_them():
    typed = {"90": 90, " 1.5 ": 1.5, "30m": 1800, "2H": 7200, "1:00:00": 3600, "1:30": 90, "1h30m": 5400, "0": 0}
    typed |= {"2 hours": 7200, "1-12:00:00": 129600, "inf": math.inf, 10**400: math.inf, timedelta(minutes=1): 60}
    assert {text: parse_duration(text) for text in typed} == typed
