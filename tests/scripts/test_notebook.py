"""The notebook extension, in a real Jupyter kernel."""

import re
import sys
from typing import NamedTuple

import pytest
from scripts.running import PATIENCE, environment, on_test_device

import numweld

jupyter_client = pytest.importorskip("jupyter_client")

# It notes each kernel's launch, and each reading of the clock that `%time` and `%timeit` go by.
SPY = """
import time, timeit, numweld
from numweld.runtime import activity
events = []
class Spy:
    keeps_time = False
    def began(self, work): pass
    def ended(self, work): events.append(work.kind[0] if work.kind == "kernel" else "")
activity.watchers.append(Spy())
import IPython.core.magics.execution as execution, IPython.utils.timing as timing
def noting(clock): return lambda: events.append("|") or clock()
timeit.default_timer = noting(timeit.default_timer)
timing.clock2 = execution.clock2 = noting(timing.clock2)
"""


class Cell(NamedTuple):
    number: int
    text: str
    html: str


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    manager = jupyter_client.KernelManager(transport="ipc", ip="kernel", connection_file=str(folder / "kernel.json"))
    manager.ip = str(folder / "k")
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=folder, env=environment(folder, IPYTHONDIR=folder, **on_test_device(folder)))
    client = manager.client()
    client.start_channels()

    def run(source):
        messages = []
        reply = client.execute_interactive(
            source, timeout=PATIENCE, output_hook=lambda x: messages.append(x["content"])
        )
        shown = [x.get("data", {"text/plain": x.get("text") or x.get("evalue", "")}) for x in messages]
        text, html = ("".join(x.get(kind, "") for x in shown) for kind in ("text/plain", "text/html"))
        return Cell(reply["content"]["execution_count"], text, html)

    try:
        client.wait_for_ready(PATIENCE)
        assert (
            f"numweld: using {numweld.Device().kind}"
            in run("import numpy as np\n%load_ext numweld\nx = np.arange(1e5) / 1e5").text
        )
        assert not run(SPY).text
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.parametrize(
    ("cell", "order"),
    [
        ("%time z = np.exp(x) * np.sin(x)", "|k|"),
        ("%time np.exp(x);", "|k|"),
        ("%%time\nz = np.exp(x)\nz *= 2", "|k|"),
        ("%timeit -n 3 -r 2 np.exp(x)", "|kkk||kkk|"),
        ("%%timeit -n 2 -r 1 y = x + 1\nz = y * y", "k|kk|"),
    ],
)
def test_the_timed_work_runs_while_the_clock_does(notebook, cell, order):
    notebook("np.synchronize(); earlier = np.cos(x); events.clear()")
    assert re.search("Wall time|per loop", notebook(cell).text)
    assert notebook("print(''.join(events))").text.strip() == "k" + order


def test_time_keeps_its_value_and_the_callers_variables(notebook):
    cell = "def f(k):\n    total = %time (x * 0 + k).sum()\n    return total\nprint(f(2))"
    assert notebook(cell).text.endswith("200000.0\n")


def test_profiles_are_tables_that_name_cells(notebook):
    defined = notebook("def f(x):\n    return np.tanh(x) + 1")
    cell = notebook("%%numweld\ny = f(x)\nnp.synchronize(y)\n\nz = np.sqrt(y)\n'<last>'")
    assert f">In[{defined.number}]:2</td>" in cell.html and f">In[{cell.number}]:5</td>" in cell.html
    assert "The lines that cost most" in cell.html and cell.text.endswith("'<last>'")
    cell = notebook("with np.profile() as seen:\n    exec(compile('y = x * 3', '<b>', 'exec'))\n    z = x.max()\nseen")
    assert f"In[{cell.number}]:3" in cell.text and "<table>" in cell.html and "<b>" not in cell.html


def test_a_semicolon_hides_the_cells_value(notebook):
    assert "hidden" not in notebook("%%numweld\n'hid' + 'den';").text


def test_compare_changes_the_notebook_once(notebook):
    notebook("a = np.ones(100_000); part = a[1:]; log = []; rng = np.random.default_rng(0)")
    text = notebook("%%numweld --compare\npart += rng.random(99_999)\nlog.append(a.sum())\nprint(a.max())").text
    assert "speed-up" in text and "The results agree: 3 arrays and numbers, and 1 printed." in text
    assert notebook("print(len(log), a.max() < 2, np.__name__)").text == "1 True numweld\n"


def test_compare_names_what_differs(notebook):
    text = notebook("%%numweld --compare\nb = x * 1\nb[7] = np.__name__ == 'numpy'\nprint(len(np.__name__))").text
    assert "b: 0.0 on numweld, 1.0 on NumPy at [7]; 1 of 100,000 differ" in text
    assert "line 1 of the output: 7 on numweld, 5 on NumPy" in text
    assert "on NumPy, the cell raised AttributeError" in notebook("%%numweld --compare\nnp.synchronize()").text
    assert "Nothing was compared" in notebook("%%numweld --compare\npass").text
    assert "unrecognized arguments: --fast" in notebook("%%numweld --fast\npass").text
