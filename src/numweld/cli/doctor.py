"""`numweld doctor`: what this machine has, whether a kernel runs on it, and how to mend what is wrong."""

import platform
import sys
from dataclasses import asdict, replace
from typing import Any

import click

from numweld import settings
from numweld.cli._deadlines import SECONDS
from numweld.cli._wheels_output import say, say_json
from numweld.leases.checkup import MEND_THE_FILE, lease_problems
from numweld.settings import format_size
from numweld.wheels.archs import dotted
from numweld.wheels.diagnosis import Problem, diagnose
from numweld.wheels.survey import PASSED, Survey, take_survey

_LONGEST_TIMEOUT = 86400


@click.command("doctor")
@click.option(
    "--timeout",
    type=SECONDS,
    default=60,
    show_default=True,
    help="Time allowed for the test kernel on each device.",
)
@click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
def command(timeout: float, as_json: bool) -> None:
    """Check the GPU, driver, CUDA libraries and torch, and say how to mend each problem."""
    survey = take_survey(min(timeout, _LONGEST_TIMEOUT))
    problems = _problems(survey)
    report = _report(survey)
    if as_json:
        say_json({**report, "problems": [asdict(problem) for problem in problems]})
    else:
        for label, lines in _rows(report).items():
            for index, line in enumerate(lines or ["none"]):
                say(f"{'' if index else label:<16}{line}")
        for problem in problems:
            say(f"\nProblem: {problem.problem}\nFix:     {problem.fix}")
        if not problems:
            say("\nNo problems found." + ("" if "cuda" in survey.kernels else " numweld will use the CPU."))
    sys.exit(1 if problems else 0)


def _problems(survey: Survey) -> list[Problem]:
    # Without the inventory, this user would lease GPUs that the administrator has not offered.
    inventory = survey.bad_settings.get(settings.INVENTORY.name)
    problems = [replace(each, fix=MEND_THE_FILE) if each.problem == inventory else each for each in diagnose(survey)]
    return problems + [Problem(problem, fix) for problem, fix in lease_problems()]


def _report(survey: Survey) -> dict[str, Any]:
    driver, torch, compiler = survey.driver, survey.torch, survey.compiler
    return {
        "python": {"version": platform.python_version(), "executable": sys.executable},
        "notebook": survey.notebook,
        "gpus": [
            {
                "index": gpu.index,
                "name": gpu.name,
                "capability": gpu.capability and dotted(gpu.capability),
                "memory": gpu.memory,
                "visible": any(gpu.uuid == seen.uuid for seen in survey.visible),
            }
            for gpu in survey.gpus
        ],
        "driver": driver and {"version": driver.version, "cuda": dotted(driver.cuda)},
        "libraries": [
            {"name": found.name, "major": found.major, "path": str(found.path)} for found in survey.libraries
        ],
        "packages": survey.packages,
        "nvcc": compiler and {"version": dotted(compiler.version), "path": str(compiler.path)},
        "torch": torch
        and {"version": str(torch.version), "cuda": torch.cuda and dotted(torch.cuda), "cxx11abi": torch.cxx11abi},
        "kernels": survey.kernels,
    }


def _rows(report: dict[str, Any]) -> dict[str, list[str]]:
    driver, torch, nvcc = report["driver"], report["torch"], report["nvcc"]
    libraries = ", ".join(f"{library['name']} {library['major']}" for library in report["libraries"])
    packages = ", ".join(f"{name} {version}" for name, version in report["packages"].items())
    return {
        "Python": ["{version} at {executable}".format(**report["python"])],
        "Notebook": [report["notebook"] or "neither Colab nor Kaggle"],
        "GPU": [_gpu_line(gpu) for gpu in report["gpus"]],
        "Driver": driver and ["{version}, for CUDA up to {cuda}".format(**driver)],
        "CUDA libraries": [libraries or "none"],
        "CUDA packages": [packages or "none"],
        "nvcc": nvcc and ["{version} at {path}".format(**nvcc)],
        "torch": torch and [f"{torch['version']}, CUDA {torch['cuda'] or 'none'}, cxx11abi={torch['cxx11abi']}"],
        "Test kernel": [
            f"{device}: {text if text == PASSED else 'failed'}" for device, text in report["kernels"].items()
        ],
    }


def _gpu_line(gpu: dict[str, Any]) -> str:
    memory = "unknown memory" if gpu["memory"] is None else format_size(gpu["memory"])
    hidden = "" if gpu["visible"] else ", hidden by CUDA_VISIBLE_DEVICES"
    return f"{gpu['index']}: {gpu['name']}, compute capability {gpu['capability'] or 'unknown'}, {memory}{hidden}"
