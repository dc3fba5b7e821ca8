"""Each example, small, under `--compare`."""

import re
from pathlib import Path

import pytest
from scripts.running import on_test_device, report, run

EXAMPLES = Path(__file__).parents[2] / "examples"


def compared(folder, name, *arguments):
    done = run(folder, "--compare", "--json", EXAMPLES / name, *arguments, env=on_test_device(folder))
    assert done.returncode == 0 and report(done)["kernels"] > 0, done.stderr
    return done.stdout


def test_heat(tmp_path):
    compared(tmp_path, "heat.py", "--size", "256", "--steps", "20")
    with pytest.importorskip("PIL.Image").open(tmp_path / "heat.png") as picture:
        assert picture.size == (256, 256) and picture.getextrema() == (0, 255)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_quantum(tmp_path, dtype):
    output = compared(tmp_path, "quantum.py", "--qubits", "15", "--layers", "1", "--dtype", dtype)
    assert float(output.split()[-1]) == pytest.approx(1, abs=2e-4)


def test_sparse_coding(tmp_path):
    output = compared(tmp_path, "sparse_coding.py", "--size", "128", "--rounds", "20")
    noisy, restored = map(float, re.findall(r"([\d.]+) dB", output))
    assert restored > noisy + 2


def test_matmul(tmp_path):
    output = compared(tmp_path, "matmul.py", "--size", "200", "--repeats", "2")
    assert float(output.split()[1]) == pytest.approx(200**3 / 8, rel=0.05)  # Its entries average a half.
