"""When loops are compiled and when they are not, what the profile says of them, and how they share the process."""

import ast
import gc
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import cloudpickle
import numpy
import pytest
from loops.running import code_of, compare, eagerly
from scripts.running import run, write

import numweld
from numweld import loops, thresholds
from numweld.codegen.llvm import background, loop_compiler
from numweld.embedding import Constants
from numweld.loops import arrays, budget

TOTAL = "def total(n):\n    s = 0\n    for i in range(n):\n        s += i * i % 7\n    return s\n"


def defined(source, **names):
    exec(code_of(source, True), namespace := {"np": numweld, **names})
    return namespace


def test_instrumenting_loads_no_compiler_and_adds_no_name():
    script = f"""if True:
        import ast, sys, numweld.loops, numweld.embedding
        constants, names = numweld.embedding.Constants(), {{}}
        exec(constants.compile(numweld.loops.instrument(ast.parse({TOTAL!r}), constants, "x"), "x"), names)
        total = names["total"]
        print(total(5), total.__code__.co_varnames, *names, {{"numpy", "llvmlite"}} & {{*sys.modules}})
    """
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed == "9 ('n', 's', 'i') __builtins__ total set()\n"


def test_a_long_loop_is_compiled_with_the_shipped_settings():
    script = f"""if True:
        import ast, numpy, numweld.loops, numweld.embedding
        constants, names = numweld.embedding.Constants(), {{}}
        exec(constants.compile(numweld.loops.instrument(ast.parse({TOTAL!r}), constants, "x"), "x"), names)
        total = names["total"](7 * 10**7)
        print(total, [x.driver.entries > 0 for x in names["total"].__code__.co_consts if hasattr(x, "driver")][0])
    """
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed == "140000000 True\n"


def test_a_compile_beyond_the_budget_is_done_in_another_process_while_the_loop_goes_on(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMWELD_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("NUMWELD_THREADS", "2")
    monkeypatch.setattr(loop_compiler.Compiler, "__call__", lambda *args: pytest.fail("it was compiled here"))
    total = defined(TOTAL.replace("% 7", "% 13"))["total"]
    with eagerly() as fared, mock.patch.object(budget.Budget, "allowed", lambda *args: 0):
        for _ in range(5000):
            assert total(200_000) == 1_200_001
            if fared().entries:
                break
    assert fared().entries


@pytest.mark.parametrize("is_in_time", [True, False])
def test_a_compile_that_the_program_does_not_outlast_is_remembered(is_in_time, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMWELD_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("NUMWELD_THREADS", "2")
    monkeypatch.setattr(background, "_CODE", "pass" if is_in_time else "import time; time.sleep(60)")
    monkeypatch.setattr("atexit.register", at_exit := mock.Mock())
    with eagerly(), mock.patch.object(budget.Budget, "allowed", lambda *args: 0):
        defined(TOTAL.replace("% 7", "% 17"))["total"](1000)
    if is_in_time:
        background._running[-1].wait()
    with mock.patch("numweld.loops.sites.Site.note_as_vain") as noted:
        function, *args = at_exit.call_args.args
        function(*args)
    background._stop_all()
    assert noted.called != is_in_time


def test_the_budget_bets_little_on_a_loop_that_has_cost_little(monkeypatch):
    monkeypatch.setattr(budget, "perf_counter", lambda: now)
    now = 0.0
    fresh = budget.Budget()
    assert fresh.allowed(0.002, 0) < 0.02 < fresh.allowed(0.05, 0) <= thresholds.COMPILE_ALLOWANCE
    with fresh.charged():
        now = 1.0
    assert fresh.allowed(0.05, 0) < 0.01
    assert fresh.allowed(0.05, 3) > 3
    now = 60.0
    assert fresh.allowed(0.05, 0) > thresholds.COMPILE_ALLOWANCE


def test_code_that_is_not_loaded_is_found_on_disk(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMWELD_CACHE_DIR", str(tmp_path))
    source = TOTAL.replace("% 7", "% 11")
    for compiles in 1, 0:
        monkeypatch.setattr(loop_compiler, "_loaded", {})
        monkeypatch.setattr(loop_compiler.linker, "link", _linked_once(loop_compiler.linker.link))
        with eagerly(), numweld.profile() as seen:
            assert defined(source)["total"](100) == sum(i * i % 11 for i in range(100))
        assert seen.compiles == compiles


def _linked_once(link):
    return lambda binary, name: loop_compiler.linker._engine().get_function_address(name) or link(binary, name)


def test_an_instrumented_function_pickles():
    with eagerly() as fared:
        assert cloudpickle.loads(cloudpickle.dumps(defined(TOTAL)["total"]))(5) == 9
    assert fared().entries == 1


def test_the_interactive_prompt_still_echoes(capsys):
    constants, tree = Constants(), ast.parse("for i in range(3): i + 1\n\n", mode="single")
    with eagerly():
        exec(constants.compile(loops.instrument(tree, constants, "<cell>"), "<cell>"), {})
    assert capsys.readouterr().out == "1\n2\n3\n"


def test_the_rest_of_an_iteration_is_rewritten_too():
    def rewrite(tree, constants):
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and node.value == "plain":
                node.value = "rewritten"
        return tree

    constants, tree = Constants(), ast.parse("for i in range(3):\n    if i == 1: word = 'plain'")
    with eagerly():
        exec(constants.compile(loops.instrument(tree, constants, "<cell>", rewrite), "<cell>"), namespace := {})
    assert namespace["word"] == "rewritten"


def test_a_function_that_was_defined_again_is_not_guessed_at():
    with eagerly():
        exec(code_of("def f(x): return x + 1", True, "<twice>"), namespace := {})
        exec(code_of("def f(x): return x + 2", True, "<twice>"), {})
        assert defined("s = 0\nfor i in range(3): s += f(i)", f=namespace["f"])["s"] == 6


def test_a_debugger_keeps_loops_in_python():
    with eagerly() as fared:
        sys.settrace(lambda *event: None)
        assert defined(TOTAL)["total"](5) == 9
    assert [refusal.reason for refusal in fared().refusals] == ["a debugger or a coverage tool is active"]


def test_the_profile_names_the_loop_the_line_and_the_reason():
    source = "for i in range(5):\n    for j in range(5):\n        x = i * j\n    text = str(x)"
    with eagerly() as fared, numweld.profile() as seen:
        exec(code_of(source, True, "steps.py"), {})
    assert "the loop at steps.py:1 stays in Python: at line 4, it calls `str`" in seen.table()
    assert fared().entries == 5  # the inner loop


def test_a_loop_that_keeps_leaving_goes_back_to_python():
    fared = compare("for i in range(500):\n    if i >= 0: text = str(i)", persists=False)
    assert 0 < fared.entries < 100
    assert [refusal.reason for refusal in fared.refusals] == ["too often, it calls `str`"]


@pytest.mark.parametrize(
    "lines",
    [
        ("if i > 400: x = i", "total += x"),
        ("for j in range(i // 400): x = j", "total += x"),
        ("total += x", "x = i"),
        ("if i > 400: x = i", "else: total += x"),
    ],
)
def test_a_variable_that_is_assigned_only_later_or_on_some_paths_is_passed_in(lines):
    fared = compare("x, total = 7, 0\nfor i in range(500):\n    " + "\n    ".join(lines))
    assert fared.entries and not fared.exits


def test_a_call_with_too_many_writes_to_undo_compiles_by_itself():
    source = """if True:
        def fill(a):
            for k in range(400_000): a[k % 9] += k
        a = np.zeros(9)
        for i in range(2): fill(a)
    """
    fared = compare(source)
    assert [(x.line, x.reason) for x in fared.refusals] == [
        (5, "it calls a function that writes too much to be undone")
    ]
    assert fared.entries == 3


@pytest.mark.parametrize("statement", ["u += 1", "u[1:n] = u[: n - 1]", "t = u[i : i + n].sum()", "if i: u *= 2"])
def test_large_statements_stay_with_the_recorder(statement, monkeypatch):
    monkeypatch.setattr("numweld.loops.arrays.borrow", lambda x: pytest.fail("an array was moved to the host"))
    source = f"n = {2 * thresholds.SMALL}\nu = np.ones(n + 9)\nfor i in range(3):\n    {statement}"
    assert ["large arrays" in refusal.reason for refusal in compare(source, numweld).refusals] == [True]


@pytest.mark.parametrize("loop", ["for i in range(40):", "while (i := i + 1) < 40:"])
def test_a_loop_over_large_arrays_does_not_load_the_compiler(loop, tmp_path):
    source = f"""if True:
        import sys, numpy as np
        x, i = np.ones(100_000), 0
        {loop}
            x = x * 0.5 + sum(range(200_000))
        print("numweld.loops.driver" in sys.modules)
    """
    write(tmp_path, {"steps.py": source})
    assert run(tmp_path, "steps.py", env={"NUMWELD_FUSE": "always"}).stdout == "False\n"


def test_elements_of_a_large_array_and_a_rare_large_statement():
    source = f"""if True:
        u = np.arange({2 * thresholds.SMALL}.0).reshape(-1, 8) + 1
        for i in range(1, 300):
            u[i, 0] += u[i - 1, 0]
            if i % 100 == 0: largest = u.max()
        doubled = (2 * u)[:300]
        del u
    """
    assert compare(source, numweld)[:2] == (3, 2)


def test_small_arrays_on_the_device_are_left_to_its_kernels(fused):
    with numweld.Device("cpu"):  # whose elements a compiled loop can reach
        fared = compare("x = np.ones(3)\nfor i in range(3): x = np.exp(x / 9)\nfor i in range(3): x[i] += i", numweld)
    assert ([refusal.line for refusal in fared.refusals], fared.entries) == ([2], 1)


def test_arrays_that_come_back_are_numwelds():
    if arrays.obstacle(has_array_statements=True):
        pytest.skip("small arrays are on the device")
    with eagerly() as fared:
        names = defined("A = np.ones((3, 3))\nfor i in range(3):\n    row = A[i]\n    new = np.zeros(3) + row")
    assert fared().entries == 1
    assert type(names["row"]) is type(names["new"]) is type(names["A"])
    assert names["row"].base is names["A"]


@pytest.mark.timeout(60)
def test_ctrl_c_leaves_variables_and_arrays_in_step():
    source = """def spin(counts):
        while True:
            for j in range(10**15):
                counts[0] += 1
                n = counts[0]
    """
    counts = numpy.zeros(1, int)

    def interrupt():
        while not counts[0]:
            threading.Event().wait(0.001)
        signal.raise_signal(signal.SIGINT)

    with eagerly() as fared, pytest.raises(KeyboardInterrupt) as caught:
        spin = defined(source)["spin"]
        threading.Thread(target=interrupt).start()
        spin(counts)
    variables = caught.traceback[1].frame.f_locals
    assert fared().entries
    assert variables["n"] == variables["j"] + 1 == counts[0]


def test_threads_share_a_loop_and_keep_their_own_results():
    source = """def search(k):
        t = np.zeros(3)
        for i in range(10**6):
            t = t + k
            if i == 300_000 + k: return t[0]
    """
    search = defined(source, np=numpy)["search"]
    with eagerly() as fared, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(search, range(8))) == [k * (300_001 + k) for k in range(8)]
    assert fared().entries


@pytest.mark.timeout(60)
def test_a_loop_sees_a_flag_that_another_thread_sets():
    counts = numpy.zeros(1, int)
    names = defined("stop = False\ndef spin():\n    while not stop:\n        counts[0] += 1", counts=counts)
    with eagerly() as fared:
        (thread := threading.Thread(target=names["spin"], daemon=True)).start()
        while not counts[0]:
            threading.Event().wait(0.001)
        names["stop"] = True
        thread.join()
    assert fared().entries


@pytest.mark.parametrize("line", ["pass", "if i == 50: str(total)", "str(total)"])
def test_a_loop_keeps_no_array_alive_whether_or_not_it_compiles(line):
    source = f"""if True:
        def work(refer):
            used, unused, total = np.ones(100), np.ones(5), 0.0
            for i in range(100):
                total += used[i]
                {line}
            return refer(used), refer(unused)
    """
    exec(code_of(source, True), names := {"np": numpy})
    gc.disable()
    try:
        with eagerly():
            assert [reference() for reference in names["work"](weakref.ref)] == [None, None]
    finally:
        gc.enable()


def test_a_short_run_does_not_load_the_compiler_for_a_loop_that_it_refused_before(tmp_path):
    source = """
        import sys, time

        for step in range(50):
            time.sleep(0.01)
            {step: step}.pop(step)
        print("numweld.loops.driver" in sys.modules)
    """
    write(tmp_path, {"naps.py": source})
    runs = [run(tmp_path, *flags, "naps.py", env={"NUMWELD_CACHE_DIR": tmp_path}) for flags in ([], [], ["--profile"])]
    assert [done.stdout for done in runs] == ["True\n", "False\n", "True\n"]
    assert "stays in Python" in runs[2].stderr
