"""A forked worker gets the values of the GPU's arrays, and goes on with the CPU."""

from pathlib import Path

from oracle import run_python


def test_forked_workers_read_the_gpus_arrays_and_subprocesses_download_nothing():
    assert run_python(Path(__file__).with_name("pooled.py").read_text()).split() == ["right"]
