"""The pytest plugin that `runner.py` loads: `numpy` means numweld inside the copied test modules, and nowhere else."""

import json
import os
import resource

import hypothesis

from numweld.scripts.redirect import Redirect

_MOST_MEMORY = 6 << 30  # some tests ask for terabytes, and expect a refusal
_outcomes = {}


def pytest_addoption(parser):
    parser.addoption("--outcomes", help="a JSON file for each test's outcome")
    parser.addoption("--on-numpy", action="store_true", help="leave `numpy` alone")


def pytest_configure(config):
    hypothesis.settings.register_profile(
        "seeded", derandomize=True, database=None, deadline=None, max_examples=20,
        suppress_health_check=list(hypothesis.HealthCheck),
    )  # fmt: skip
    hypothesis.settings.load_profile("seeded")
    if not os.environ.get("NUMWELD_DEVICE", "").startswith("cuda"):  # CUDA reserves far more address space
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    if not config.getoption("--on-numpy"):
        Redirect(str(config.rootpath))


def pytest_collectreport(report):
    if report.failed:
        _outcomes[report.nodeid] = ["failed", report.longreprtext]


def pytest_runtest_logreport(report):
    if report.failed or (report.nodeid not in _outcomes and (report.when == "call" or report.skipped)):
        _outcomes[report.nodeid] = [report.outcome, report.longreprtext[-2500:] if report.failed else ""]


def pytest_sessionfinish(session):
    if not hasattr(session.config, "workerinput"):
        with open(session.config.getoption("--outcomes"), "w") as file:
            json.dump(_outcomes, file)
