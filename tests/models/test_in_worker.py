import os

import numpy
import pytest
from models.nets import assert_close, expected, noise, save

from numweld.models import ModelError
from numweld.tasks import TaskCrash, TaskError, TaskTimeout, Worker, remote_model

IMAGES = noise(2, 3, 32, 32)
COUNTER = """(int64 turns) => (float y) <bool on = {1}, float one = {1}> {
    y = Loop(turns, on, one) <body = step (int64 i, bool a, float x) => (bool b, float z) {
        b = Identity(a)
        z = Add(x, one)
    }>
}"""


@pytest.fixture(scope="module")
def worker():
    with Worker("vision", gpus=0) as worker:
        yield worker


def test_all_three_modes_work_through_a_worker(worker, resnet, tmp_path):
    with worker.load(resnet) as model:
        assert (model.engine, model.device) == ("onnxruntime", "CPUExecutionProvider")
        tasks = [model.task(mode, folder=tmp_path) for mode in ("normal", "profile", "debug")]
        for task in tasks:
            assert_close(task.run(IMAGES, timeout=60), expected(resnet, IMAGES))
    assert tasks[0].profile is None and tasks[1].profile.layers and tasks[2].dump.folder.parent == tmp_path
    assert worker.call(lambda: len(remote_model._sessions)) == 0


def test_a_model_that_hangs_is_reported_and_all_are_loaded_again(worker, resnet, tmp_path):
    counter, classifier = worker.load(save(tmp_path, COUNTER)).task(), worker.load(resnet, engine="native").task()
    with pytest.raises(TaskTimeout, match=r'net\.onnx in "vision" passed its limit of 0\.3 s while running') as caught:
        counter.run(numpy.int64(10**15), timeout=0.3)
    assert caught.value.report.step.name == "ONNX Runtime" and caught.value.report.step.place is None
    assert counter.run(numpy.int64(3), timeout=60)["y"] == 4
    with pytest.raises(TaskCrash):
        worker.call(os.abort)
    assert_close(classifier.run(IMAGES, timeout=60), expected(resnet, IMAGES))


def test_the_native_engine_s_report_names_the_layer(worker, resnet):
    def stall_after(calls):
        from numweld.runtime import activity

        class Stall:
            keeps_time, left = False, calls

            def began(self, work):
                self.left -= work.kind == "library"
                while not self.left:
                    pass

            def ended(self, work):
                pass

        activity.watchers.append(Stall())

    task = worker.load(resnet, engine="native").task()
    task.run(IMAGES)
    worker.call(stall_after, 2)
    with pytest.raises(TaskTimeout) as caught:
        task.run(IMAGES, timeout=1)
    assert caught.value.report.step.layers == ["stages.0.layers.0.layer.1.convolution"]


def test_errors_cross_and_a_closed_worker_is_named(resnet, tmp_path):
    with Worker("brief", gpus=0) as worker:
        with pytest.raises(ModelError, match="no such file"):
            worker.load(tmp_path / "none.onnx")
        model = worker.load(resnet)
    with pytest.raises(TaskError, match='"brief" is closed'):
        model.task().run(IMAGES)
    model.close()
