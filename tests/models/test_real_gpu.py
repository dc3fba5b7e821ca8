"""What only a GPU shows of the native engine: cuDNN, replays, and the layer named in a replay's report."""

import importlib.util
import json

import numpy
import pytest
from click.testing import CliRunner
from leases.machine import Machine
from models.nets import assert_close, expected, noise

import numweld
from numweld.cli._group import commands
from numweld.hardware.gpus import has_real_gpu
from numweld.models import load
from numweld.runtime import activity
from numweld.tasks import TaskTimeout, Worker

pytestmark = pytest.mark.skipif(
    not has_real_gpu() or not importlib.util.find_spec("cudnn"), reason="needs a GPU and cuDNN's front end"
)
IMAGES = noise(2, 3, 32, 32)


class Log(list):
    keeps_time = False
    began = list.append

    def ended(self, work):
        pass


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 5e-3)])
def test_a_warm_run_is_one_replay_whose_memory_nothing_else_takes(resnet, dtype, tolerance):
    with numweld.Device("cuda"):
        task, log = load(resnet, dtype=dtype).task(), Log()
        task.run(IMAGES * 0)
        task.run(noise(1, 3, 32, 32))
        others = [numweld.full(1 << power, 7.0) for power in range(4, 20) for _ in range(4)]
        numweld.synchronize(*others)
        activity.watchers.append(log)
        try:
            with numweld.Stream():
                got = task.run(IMAGES)
        finally:
            activity.watchers.remove(log)
    assert [work.name for work in log] == ["upload", "CUDA graph", "download"]
    assert_close(got, expected(resnet, IMAGES), tolerance)
    assert all(numweld.all(each == 7) for each in others)


def test_a_report_names_the_layers_in_which_a_replay_is_stuck(resnet, tmp_path, monkeypatch):
    def stall_pooling():
        from tasks.test_real_gpu import launch

        from numweld.models.native.operators import OPERATORS

        pool, passes = OPERATORS["GlobalAveragePool"], iter([0, 0, 5e9])  # Only the last pass is recorded.
        OPERATORS["GlobalAveragePool"] = lambda *given: launch("spin", next(passes)) or pool(*given)

    Machine(tmp_path, monkeypatch).declare(1)  # stands for the first real GPU, which other tests may be using
    with Worker("vision") as worker:
        worker.call(stall_pooling)
        model = worker.load(resnet, dtype="float16")
        with pytest.raises(TaskTimeout) as caught:
            model.task().run(IMAGES, timeout=1)
        print(report := caught.value.report)
        assert model.engine == "native" and (report.step.name, report.step.place) == ("CUDA graph", None)
        assert "pooler" in report.step.layers and "embedder.pooler" not in report.step.layers
        got = model.task().run(IMAGES, timeout=60)
    assert_close(got, expected(resnet, IMAGES), 5e-3)
    assert type(got["logits"]) is numpy.ndarray


def test_infer_benchmarks_and_profiles_the_native_engine(resnet, tmp_path, monkeypatch):
    Machine(tmp_path, monkeypatch).declare(1)
    arguments = ["infer", str(resnet), "--batch", "4", "--runs", "20", "--mode", "profile", "--json"]
    document = json.loads(CliRunner().invoke(commands, arguments, catch_exceptions=False).stdout)
    print(document["device"], document["benchmark"]["latency"])
    assert document["engine"] == "native" and document["device"].startswith("cuda")
    assert (len(document["benchmark"]["seconds"]), document["benchmark"]["batch"]) == (20, 4)
    assert sum(each["layers"] for each in document["batches"][0]["operators"] if "Conv" in each["operator"]) == 12
