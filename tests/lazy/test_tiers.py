"""Under `numweld run`, large work starts on NumPy, and is fused where that pays, by counts alone."""

import sys

import pytest
from scripts.running import call, run, write

from numweld.hardware.gpus import has_real_gpu

pytestmark = pytest.mark.skipif(has_real_gpu(), reason="`test_tiers_beside_a_gpu.py` has that case")

STEPS = """
    import sys
    import numpy as np

    {prelude}
    x = np.linspace(0, 1, 1_000_000)
    for step in range(int(sys.argv[1])):
        x = np.sin(x) * 0.5 + np.sqrt(x)
    print(float(x.sum()).hex(), "llvmlite" in sys.modules)
"""


def steps(folder, count, prelude="", **variables):
    write(folder, {"steps.py": STEPS.format(prelude=prelude)})
    done = run(folder, "steps.py", str(count), env={"NUMWELD_DEVICE": "auto", "NUMWELD_DEBUG": "1"} | variables)
    assert done.returncode == 0, done.stderr
    return *done.stdout.split(), done.stderr.count("fuses large work"), done.stderr.count("back to NumPy")


def test_a_little_large_work_has_numpys_bits_and_loads_no_compiler(tmp_path):
    ours = steps(tmp_path, 3)
    assert ours == (*call(tmp_path, sys.executable, "steps.py", "3").stdout.split(), 0, 0)


def test_a_long_loop_is_fused_at_the_same_turn_cold_and_warm(tmp_path):
    cold, warm = (steps(tmp_path, 20, NUMWELD_CACHE_DIR=tmp_path / "cache") for _ in range(2))
    assert cold == warm and cold[1:] == ("True", 1, 0)
    wanted = call(tmp_path, sys.executable, "steps.py", "20").stdout.split()[0]
    assert float.fromhex(cold[0]) == pytest.approx(float.fromhex(wanted), rel=1e-13)


@pytest.mark.parametrize(("function", "is_fused"), [("fft.fft", True), ("sort", True), ("negative", False)])
def test_a_transform_or_a_sort_counts_for_more_than_arithmetic(tmp_path, function, is_fused):
    source = f"import numpy as np\nx = np.ones((300, 1000))\nfor _ in range(80):\n    (np.{function}(x) + 1)[0, 0]"
    write(tmp_path, {"steps.py": source})
    done = run(tmp_path, "steps.py", env={"NUMWELD_DEVICE": "auto", "NUMWELD_DEBUG": "1"})
    assert (done.returncode, "fuses large work" in done.stderr) == (0, is_fused)


@pytest.mark.parametrize(("draw", "is_fused"), [("randn", True), ("rand", False)])
def test_a_normal_draw_counts_for_more_than_a_uniform_one(tmp_path, draw, is_fused):
    write(tmp_path, {"draws.py": f"import numpy as np\nfor _ in range(14):\n    np.random.{draw}(1_000_000).sum()"})
    done = run(tmp_path, "draws.py", env={"NUMWELD_DEVICE": "auto", "NUMWELD_DEBUG": "1"})
    assert (done.returncode, "fuses large work" in done.stderr) == (0, is_fused)


def test_sums_and_means_of_masks_are_numpys(tmp_path):
    source = """
        import numpy as np

        x = np.arange(300_000).reshape(500, 600) % 7
        for mask in x > 2, (x > 2)[::2, ::-1].T, x < 0, x.astype("B").view(bool):
            print([np.sum(mask), mask.sum(), np.mean(mask), mask.mean(), mask.sum(0)[5], mask.sum(dtype="f"), x.sum()])
    """
    write(tmp_path, {"masks.py": source})
    done = run(tmp_path, "masks.py", env={"NUMWELD_DEVICE": "auto"})
    assert done.stdout == call(tmp_path, sys.executable, "masks.py").stdout and "np.int64(171428)" in done.stdout


@pytest.mark.parametrize(
    ("prelude", "variables"),
    [
        ("", {"NUMWELD_DEVICE": "cpu"}),
        ("", {"NUMWELD_MEMORY_LIMIT": "1GB"}),
        ("np.Device('cpu')", {}),
        ("import threading; threading.Thread().start()", {}),
        ("import os; os.fork() and sys.exit(os.wait()[1])", {}),
        ("np.ones(1 << 24)", {}),
    ],
)
def test_what_fuses_from_the_start(tmp_path, prelude, variables):
    assert steps(tmp_path, 1, prelude, **variables)[1] == "True"


def test_work_that_fusing_slows_goes_back_to_numpy_with_the_same_values(tmp_path):
    source = """
        import numpy as np

        np.ones(1 << 24)
        x, total = np.arange(40_000) % 1000, 0
        for k in range(400):
            chosen = x[x > k]
            x[x > k] = chosen[::-1]
            total += int(x[chosen].sum())
        print(total, x[::997])
    """
    write(tmp_path, {"masks.py": source})
    done = run(tmp_path, "masks.py", env={"NUMWELD_DEVICE": "auto", "NUMWELD_DEBUG": "1"})
    assert done.stdout == call(tmp_path, sys.executable, "masks.py").stdout
    fused, back, rest = done.stderr.partition("back to NumPy")
    assert "cpu runs" in fused and back and rest.count("cpu runs") < 5


def test_a_profile_does_not_move_the_change_of_tier(tmp_path):
    source = """
        import numpy as np

        a, v = np.ones((1000, 1000)), np.ones(1000)
        for step in range(30):
            a = np.exp(-a) + (a @ v)[0] * 1e-6
        print(float(a.sum()).hex())
    """
    write(tmp_path, {"steps.py": source})
    variables = {"NUMWELD_DEVICE": "auto", "NUMWELD_DEBUG": "1"}
    runs = [run(tmp_path, *flags, "steps.py", env=variables) for flags in ([], ["--profile"])]
    plain, profiled = [(done.stdout, done.stderr.count("cpu runs")) for done in runs]
    assert plain == profiled and plain[1]


@pytest.mark.parametrize("size", [300_000, 750_000])
def test_shapes_that_never_repeat_go_back_to_numpy(tmp_path, size):
    """At the larger size, one run saves over half of what its plan costs."""
    source = f"""
        import numpy as np

        np.ones(1 << 24)
        x = np.arange({size})
        print(sum(int((x[k:] * 3).sum()) + len(repr(k)) for k in range(0, 40_000, 100)))
    """
    write(tmp_path, {"shrinking.py": source})
    done = run(tmp_path, "shrinking.py", env={"NUMWELD_DEVICE": "auto", "NUMWELD_DEBUG": "1"})
    assert done.stdout == call(tmp_path, sys.executable, "shrinking.py").stdout
    assert 16 < done.stderr.count("\nplan\n") < 100


@pytest.mark.parametrize(
    ("loop", "call", "turn"),
    [
        ("for step in range(40):", "main()", 1),
        ("for step in range(3):", "main()", None),
        ("for step in range(40):\n        if step < 0: break", "main()", 11),
        ("for step in range(40):", "[main() for _ in 'a']", 11),
        ("for step in range(40):", "main(); main", 11),
    ],
)
def test_a_long_main_loop_is_fused_from_its_second_turn(tmp_path, loop, call, turn):
    lines = ["import sys, numpy as np", "def main():", "    x = np.linspace(0, 1, 1_000_000)", f"    {loop}"]
    lines += ["        print('turn', file=sys.stderr)", "        x = np.sqrt(x * 0.5 + 1)", call]
    write(tmp_path, {"steps.py": "\n".join(lines)})
    done = run(tmp_path, "steps.py", env={"NUMWELD_DEVICE": "auto", "NUMWELD_DEBUG": "1"})
    before, fuses, _ = done.stderr.partition("fuses large work")
    assert (done.returncode, before.count("turn\n") - 1 if fuses else None) == (0, turn)
