import json
import os
import pickle
import runpy
import signal

import pytest
from tasks import calls

from numweld import leases
from numweld.tasks import Report, TaskCrash, TaskTimeout, Worker
from numweld.tasks.report import Count, checked_fields

LIMIT = 0.5


def report_of(worker, function, kind=TaskTimeout, timeout=LIMIT):
    """Also checks that the process is gone, and that a fresh one takes the next call."""
    pid = worker.call(lambda: calls.os.getpid())  # imports the module, which is not what is being timed
    with pytest.raises(kind) as caught:
        worker.call(function, timeout=timeout)
    assert worker.pid is None
    assert worker.call(os.getpid) != pid and not calls.is_alive(pid)
    assert str(caught.value) == str(caught.value.report) == str(pickle.loads(pickle.dumps(caught.value)))
    return caught.value.report


@pytest.mark.parametrize("function", [calls.sleeps, calls.holds_the_gil, calls.waits_in_a_library])
def test_a_hang_is_reported_at_its_line(worker, function):
    report = report_of(worker, function)
    assert (report.place.file, report.place.line) == (calls.__file__, calls.marked_line(function))
    assert (report.task, report.phase, report.limit) == (f"{function.__name__}()", "running", LIMIT)
    assert report.elapsed >= LIMIT and report.step is None
    assert report.movement.verdict == "stuck" and (report.movement.state == "R") == (function is calls.holds_the_gil)
    assert str(report).startswith(f'{function.__name__}() in "vision" passed its limit of 0.5 s while running')
    assert report.place.source in report.summary()


@pytest.mark.parametrize(
    ("function", "number"), [(calls.segfaults, signal.SIGSEGV), (calls.aborts_in_a_thread, signal.SIGABRT)]
)
def test_a_crash_is_reported_at_its_line(worker, function, number):
    report = report_of(worker, function, TaskCrash, timeout=None)
    assert (report.place.file, report.place.line) == (calls.__file__, calls.marked_line(function))
    assert report.status == -number and number.name in report.summary()


def test_a_silent_exit_is_reported_with_its_status(worker):
    report = report_of(worker, lambda: os._exit(7), TaskCrash, timeout=None)
    assert "exited with status 7" in report.summary() and not report.threads


def test_a_process_that_cannot_answer_is_still_reported(worker):
    report = report_of(worker, calls.stops)
    assert "no Python stack" in report.summary() and "stopped by a signal" in report.summary()


def test_the_first_unfinished_step_is_named_and_the_report_is_saved(worker, tmp_path):
    report = report_of(worker, calls.hangs_in_a_step)
    counts = [report.counts[kind] for kind in ("upload", "kernel", "library", "download")]
    assert counts == [Count(2, 2), Count(3, 3), Count(2, 1), Count(0, 0)]
    assert (report.step.kind, report.step.name, report.step.layers) == ("library", "solve", ["block3/conv"])
    assert report.movement.verdict == "stuck"
    assert 'the library call "solve", in layer "block3/conv"' in report.summary()
    report.save(tmp_path / "hang.json")
    assert Report(**checked_fields(json.loads((tmp_path / "hang.json").read_text()))) == report


def test_work_that_keeps_finishing_is_slow_not_stuck(worker):
    report = report_of(worker, calls.crawls, timeout=1)
    assert report.movement.verdict == "slow" and report.counts["kernel"].finished > 1


def test_a_file_s_name_is_kept_and_cannot_drive_the_terminal(worker, tmp_path):
    script = tmp_path / "größe \x1b[2J.py"
    script.write_text("import time\ndef naps():\n    time.sleep(600)\n")
    report = report_of(worker, runpy.run_path(str(script))["naps"])
    assert (report.place.file, report.place.source) == (str(script), "time.sleep(600)")
    assert "größe" in str(report) and "\x1b" not in str(report)


def test_the_device_s_other_holders_are_named(machine):
    with leases.acquire("neighbour", memory="10GB"), Worker("vision", memory="20GB") as worker:
        assert worker.devices == ["cuda:0"] and worker.call(os.getenv, "CUDA_VISIBLE_DEVICES") == "0"
        with pytest.raises(TaskTimeout) as caught:
            worker.call(calls.sleeps, timeout=0.1)
    (device,) = caught.value.report.devices
    assert (device.name, device.model) == ("GPU 0", "H100")
    assert len(device.others) == 1 and device.others[0].startswith('"neighbour"')
