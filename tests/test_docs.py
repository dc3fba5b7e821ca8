"""The docs' examples run, their links lead somewhere, and their generated and listed facts are current."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from cluster.launching import LOCAL_ONLY
from models.conftest import resnet  # noqa: F401
from scripts.running import call, on_test_device

from numweld import settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(fence):
    """Each page's blocks with this opening, as one program."""
    found = {page.name: re.findall(rf"^```{fence}\n(.*?)^```", page.read_text(), re.M | re.S) for page in PAGES}
    return pytest.mark.parametrize("source", [pytest.param("\n".join(b), id=name) for name, b in found.items() if b])


def run(folder, source, **variables):
    (folder / "example.py").write_text(source)
    done = call(folder, sys.executable, "example.py", env=variables)
    assert done.returncode == 0, done.stdout + done.stderr


@examples("python")
def test_examples_on_the_cpu(tmp_path, source, resnet):  # noqa: F811
    (tmp_path / "resnet50.onnx").symlink_to(resnet)
    run(tmp_path, source, CUDA_VISIBLE_DEVICES="", **LOCAL_ONLY)


@examples("python gpu")
def test_examples_on_a_gpu(tmp_path, source, gpu):
    run(tmp_path, source, **on_test_device(tmp_path))


@examples("ipython")
def test_examples_in_a_notebook(tmp_path, source):
    pytest.importorskip("IPython")
    (tmp_path / "cell.ipy").write_text(source + "assert np.__name__ == 'numweld'\n")
    done = call(tmp_path, sys.executable, "-m", "IPython", "cell.ipy", env={"IPYTHONDIR": tmp_path})
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_table_of_functions_is_current():
    """For the functions that both this NumPy and the table's have."""
    script = runpy.run_path(str(ROOT / "docs/list_functions.py"))
    sections = dict(re.findall(r"^## `(.*?)`\n(.*?)(?=^## |\Z)", (ROOT / "docs/functions.md").read_text(), re.M | re.S))
    for path, kinds in script["kinds"]().items():
        rows = re.findall(r"^\| (.*?) \| (.*?) \| (`.*) \|", sections[path], re.M)
        listed = {name.strip("`"): (cpu, gpu) for cpu, gpu, names in rows for name in names.split()}
        common = listed.keys() & kinds.keys()
        assert len(common) > 0.95 * len(kinds)
        assert {name: listed[name] for name in common} == {name: kinds[name] for name in common}


def test_the_architecture_page_shows_the_real_graph_and_plan(tmp_path):
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs/architecture.md").read_text(), re.M | re.S))
    (tmp_path / "example.py").write_text(blocks["python"])
    done = call(tmp_path, sys.executable, "example.py", env={"NUMWELD_DEBUG": "1", "NUMWELD_DEVICE": "cpu"})
    assert re.sub(r"(?m)^numweld: .*\n", "", done.stderr) == blocks["text"]


def test_every_setting_is_described():
    internal = {setting.name for setting in (settings.LEASE_PARENT, settings.WATCHDOG, settings.REDIRECT)}
    described = set(re.findall(r"NUMWELD_\w+", (ROOT / "docs/runtime.md").read_text()))
    assert described == settings.REGISTRY.keys() - internal


def test_the_chart_shows_the_current_figures():
    pytest.importorskip("matplotlib")
    script = runpy.run_path(str(ROOT / "docs/draw_chart.py"))
    wanted = [ratio for column in zip(*script["ratios"]().values(), strict=True) for ratio in column]
    assert len(wanted) == 20
    assert list(map(float, re.findall(r">(\d+\.\d)×<", (ROOT / "docs/speed.svg").read_text()))) == wanted
