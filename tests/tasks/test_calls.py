import os
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

from numweld.tasks import TaskError, Worker


def test_a_closure_runs_in_another_process_that_lasts(worker):
    offset = 5
    assert worker.call(lambda a, *, b: (a + b + offset, os.getpid()), 1, b=2, timeout=60) == (8, worker.pid)
    assert worker.call(os.getpid) == worker.pid != os.getpid()


def test_arrays_keep_their_values_order_and_independence(worker):
    large = numpy.random.default_rng(0).random((1500, 1000))
    arrays = [large, large.T, large[::3, 1::2], numpy.empty((0, 3)), numpy.array(["a", None]), numpy.float16(2)]
    back = worker.call(lambda arrays: arrays, arrays)
    worker.call(numpy.zeros_like, large)  # reuses the shared memory
    for got, sent in zip(back, arrays, strict=True):
        numpy.testing.assert_array_equal(got, sent, strict=True)
    assert back[1].flags.f_contiguous and back[0].flags.writeable


@pytest.mark.parametrize(
    "part",
    [lambda x: x, lambda x: x[::-2], lambda x: x.data, numpy.from_dlpack, lambda x: x.view(numpy.recarray)],
    ids=["whole", "view", "buffer", "dlpack", "subclass"],
)
def test_later_calls_change_nothing_that_either_side_kept(worker, part):
    def keeps(array):
        vars(sys).setdefault("kept", []).append(part(array))
        return array

    arrays = numpy.random.default_rng(0).random((4, 1_100_001))
    kept = [part(worker.call(keeps, array)) for array in arrays]
    for _ in range(3):
        worker.call(numpy.negative, arrays[0])
    there = worker.call(lambda: list(map(numpy.array, vars(sys).pop("kept"))))
    for array, *found in zip(arrays, kept, there, strict=True):
        assert all(numpy.array_equal(each, part(array)) for each in found)


def test_a_message_larger_than_the_memory_that_is_kept(worker):
    sent = [numpy.arange(33_000_001), numpy.arange(2_000_003), numpy.arange(100_000), numpy.arange(5)]
    for arrays in (sent, sent[1:], sent):
        assert all(map(numpy.array_equal, worker.call(list, arrays), arrays))


def test_arrays_travel_under_a_limit_on_file_size():
    script = "import numpy, resource; from numweld.tasks import Worker; x = numpy.arange(2_000_000)\n"
    script += "resource.setrlimit(resource.RLIMIT_FSIZE, (2**25, 2**25))\n"
    script += "assert numpy.array_equal(Worker('limited', gpus=0).call(numpy.negative, x), -x)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_kept_results_hold_no_descriptors(worker):
    worker.call(numpy.zeros, 100_000)  # maps the shared memory
    before = len(os.listdir("/proc/self/fd"))
    kept = [worker.call(numpy.full, 100_000, n) for n in range(20)]
    assert [each[-1] for each in kept] == list(range(20))
    assert len(os.listdir("/proc/self/fd")) == before


def test_an_exception_comes_back_with_its_traceback_and_cause(worker):
    def fails():
        try:
            return {}["key"]
        except KeyError as error:
            raise ValueError("no good") from error

    pid = worker.pid
    with pytest.raises(ValueError, match=r"^no good$") as caught:
        worker.call(fails)
    text = "".join(traceback.format_exception(caught.value))
    assert 'return {}["key"]' in text and "KeyError: 'key'" in text and f'File "{__file__}"' in text
    assert worker.pid == pid


def test_exceptions_with_their_own_parameters_keep_type_and_message(worker):
    class TwoPartError(Exception):
        def __init__(self, code, place="here"):
            super().__init__(f"{code} at {place}")
            self.code = code

    def fails():
        raise TwoPartError(7, "home")

    with pytest.raises(TwoPartError, match=r"^7 at home$") as caught:
        worker.call(fails)
    assert caught.value.code == 7
    with pytest.raises(FileNotFoundError) as missing:
        worker.call(open, "/no/such/file")
    assert missing.value.filename == "/no/such/file"


def test_what_cannot_travel_is_named_and_the_worker_goes_on(worker):
    def raises_a_lock():
        raise ValueError(threading.Lock())

    pid = worker.pid
    with pytest.raises(TaskError, match=r"id\(\) cannot be sent.*lock"):
        worker.call(id, threading.Lock())
    with pytest.raises(TaskError, match=r"result cannot be sent back.*lock"):
        worker.call(lambda: threading.Lock())
    with pytest.raises(TaskError, match="raised ValueError"):
        worker.call(raises_a_lock)
    with pytest.raises(TaskError, match="raised SystemExit: 3"):
        worker.call(sys.exit, 3)
    assert worker.call(os.getpid) == pid


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "5", True])
def test_a_senseless_timeout_is_refused(worker, timeout):
    with pytest.raises(ValueError, match="timeout must be"):
        worker.call(int, timeout=timeout)


def test_a_result_in_place_of_a_function_is_refused(worker):
    with pytest.raises(TypeError, match="takes a function"):
        worker.call(3)


def test_the_worker_follows_the_folder_and_the_import_path(worker, tmp_path, monkeypatch):
    (tmp_path / "late_module.py").write_text("ANSWER = 42")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert worker.call(lambda: (os.getcwd(), __import__("late_module").ANSWER)) == (str(tmp_path), 42)


def test_threads_get_their_own_answers(worker):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: worker.call(pow, n, 2), range(100))) == [n * n for n in range(100)]


def test_a_call_that_forks_answers_once(worker):
    assert worker.call(os.fork) != 0
    assert worker.call(abs, -4) == 4


def test_a_notebook_s_functions_run_and_are_quoted():
    pytest.importorskip("IPython")
    cells = [
        "import time, traceback\nfrom numweld.tasks import *\nworker = Worker('cells', gpus=0)",
        "def naps():\n    print('awake')\n    time.sleep(600)\ndef fails():\n    return 1 / 0",
        "try: worker.call(fails)\nexcept ZeroDivisionError as error: print(error.__cause__)",
        "try: worker.call(naps, timeout=1)\nexcept TaskTimeout as error: print(error.report.place)",
    ]
    script = f"from IPython import InteractiveShell as S\nfor cell in {cells!r}: S.instance().run_cell(cell)"
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120).stdout
    assert "in fails\n    return 1 / 0\n" in out and "awake" in out
    assert "line=3, function='naps', source='time.sleep(600)'" in out


def test_a_python_without_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    with Worker("conda", gpus=0) as worker:
        assert worker.call(abs, -3) == 3
