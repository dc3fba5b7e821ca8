"""Real MPI ranks: their results, their disagreements, and the ways in which one can let the others down."""

import json
import re
import sys
from pathlib import Path

import numpy
import pytest
from cluster.launching import launch
from scripts.running import on_test_device

from numweld import cluster
from numweld.errors import ClusterError
from numweld.hardware.gpus import has_real_gpu

RANKS = Path(__file__).with_name("ranks.py")
EXAMPLE = Path(__file__).parents[2] / "examples" / "data_parallel.py"


@pytest.fixture(autouse=True)
def own_leases(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMWELD_LEASE_DIR", str(tmp_path / "leases"))


@pytest.mark.parametrize("size", [2, 3])
def test_results_equal_one_processs_and_disagreements_are_errors(size):
    done = launch(size, RANKS, "agreeing")
    assert sorted(done.stdout.splitlines()) == [f"rank {k} of {size} is right" for k in range(size)], done.stderr
    assert done.returncode == 0 and "numweld:" not in done.stderr


@pytest.mark.parametrize(
    ("fault", "size", "words"),
    [
        ("raises", 2, r"ZeroDivisionError: division by zero\nnumweld: rank 1 .* raised ZeroDivisionError"),
        ("exits", 2, r"rank 0 called allreduce .* rank 1 has finished"),
        ("killed", 3, r"numweld: rank 2 .* died"),
        ("sleeps", 3, r"waiting 1 s in allreduce.*\n  rank 2 has stalled at .*ranks\.py:\d+\n(?!  rank)"),
        ("stopped", 2, r"waiting 1 s in allreduce.*\n  rank 1 does not answer"),
    ],
)
def test_a_fault_ends_the_job_and_names_its_rank(fault, size, words):
    done = launch(size, RANKS, fault, NUMWELD_DEVICE="cpu")
    assert "went on" not in done.stdout
    assert done.returncode != 0 or fault == "killed"  # this launcher leaves signals out of its status
    assert re.search(words, done.stderr), done.stderr
    assert re.findall(r"rank (\d) .* died", done.stderr) == ["2"] * (fault == "killed")


def test_a_rank_that_never_arrives_ends_the_others():
    waiter = """
from numweld.cluster import communicator
import os, time
communicator._LEAST_TIME_TO_START = 0
communicator.Communicator(timeout=0.5) if os.environ["PMI_RANK"] == "0" else time.sleep(50)
"""
    done = launch(2, "-c", waiter)
    assert re.findall(r"rank (\d) has waited 0.5 s for the others", done.stderr) == ["0"], done.stderr


@pytest.mark.skipif(has_real_gpu(), reason="CUDA cannot open made-up GPUs")
def test_each_rank_leases_its_own_gpu(tmp_path):
    inventory = tmp_path / "gpus.json"
    inventory.write_text(json.dumps([{"uuid": f"GPU-{name}"} for name in "abc"]))
    done = launch(2, RANKS, "device_choice", NUMWELD_INVENTORY=str(inventory), NUMWELD_DEVICE="auto")
    assert (done.returncode, done.stdout) == (0, "2 leases\n" * 2), done.stderr


def test_a_rank_with_no_device_stops_all():
    done = launch(2, RANKS, "agreeing", NUMWELD_DEVICE="cuda", CUDA_VISIBLE_DEVICES="")
    assert done.returncode != 0 and "There is no device for rank 0: cuda:0 was asked for" in done.stderr


def test_two_ranks_learn_the_weights_that_one_does(tmp_path):
    for ranks in (0, 2):
        declared = {} if ranks else on_test_device(tmp_path)
        done = launch(ranks, EXAMPLE, "--steps", "150", "--save", tmp_path / f"{ranks}.npz", **declared)
        assert done.returncode == 0 and done.stdout.startswith(f"{ranks or 1} rank"), done.stderr
        assert float(re.search(r"([\d.]+)%", done.stdout)[1]) > 95
    with numpy.load(tmp_path / "0.npz") as alone, numpy.load(tmp_path / "2.npz") as together:
        assert len(alone) == 4
        for name in alone:
            numpy.testing.assert_allclose(together[name], alone[name], rtol=0, atol=1e-9)


def test_a_launcher_from_another_mpi_is_refused():
    done = launch(0, EXAMPLE, OMPI_COMM_WORLD_SIZE="4")
    assert "mpiexec started 4 ranks, but each is alone" in done.stderr


def test_missing_mpi_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", None)
    with pytest.raises(ClusterError, match=r'pip install "numweld\[mpich\]"'):
        cluster.Communicator()


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "5"])
def test_bad_timeouts(timeout):
    with pytest.raises(ValueError, match="positive number of seconds"):
        cluster.Communicator(timeout=timeout)
