"""Loops over single elements and short slices of large arrays."""

import numpy
import pytest
from oracle import check, run_python, sample

import numweld as np
from numweld.arrays.core.config import config


def test_loops_over_elements_and_small_slices_copy_little(either_way):
    def program(np, a):
        a *= 2
        for k in range(1, 300):
            a[k] = a[k - 1] + a[k + 1]
            a[k : k + 8] -= a[k + 20 : k + 28] * k

    data = sample(1 << 22, "int64")
    profile = check(program, data)
    assert profile.compiles <= 12
    assert profile.bytes_uploaded + profile.bytes_downloaded <= 3 * data.nbytes


def test_short_slices_of_an_array_on_the_host_mix_with_fused_work(either_way):
    def program(np, u):
        before, fixed = u * 2, u[::2]
        fixed.flags.writeable = False
        for k in range(1, 200):
            u[k, :16] += 3 * u[k - 1, 16:32] - np.dot(u[k, 40:44], fixed[k // 2, :4])
            u[k, 50:53] = u[k, 51:54]
            u[k, 60:] = k
            if k % 50 == 0:
                u %= 1000
        with pytest.raises(ValueError, match="read-only"):
            fixed[3, :4] += 1
        return before, u[5, :3] + u[6, :3], u[7].max(), np.add(u[8], 1, u[9]), u + 1

    check(program, sample((1024, 64), "int64"))


def test_a_loop_that_only_reads_large_arrays_is_given_to_numpy():
    def program(xp, step):
        values, matrix = xp.arange(1 << 16) * 0.5, xp.arange(1 << 16).reshape(256, 256) + 1.0
        places, found = xp.arange(1 << 16) * 7 % (1 << 16), []
        for i in range(0, 200, step):
            few = values[places[i : i + 5]]
            found.append(few @ values[i : i + 5] + xp.dot(matrix[i:, i], matrix[i, i:]))
            found.append(xp.sum(matrix[:200, :2, None] * matrix[i, :9], axis=(0, 1))[3])
        values[:] = -1
        return found, few

    def launches(step):
        with np.profile() as seen:
            found, few = program(np, step)
        wanted, wanted_few = program(numpy, step)
        assert found == wanted and few.tolist() == wanted_few.tolist()
        return seen.kernels + seen.library_calls + seen.fallbacks

    assert launches(1) <= launches(4) or not config.small


KEYS = """
    (k,), 1;  (1, 2), (3, 4);  :, (1, 2);  range(3), range(3);  (), 1;  ((0, 1), (2, 3)), ;  (k, k), ;  z, z;  z;  z, :2
    (True,) * len(x), 0;  range(len(x)), :;  (np.arange(len(x)),), :;  (1, 10**6), 0;  (1.5,), 0;  np.array(1.0)
"""


@pytest.mark.parametrize("n", [6, 400])
@pytest.mark.parametrize("key", [key.strip() for line in KEYS.strip().splitlines() for key in line.split(";")])
def test_tuples_ranges_and_arrays_with_no_axes_as_indices(n, key):
    def program(np, x):
        names = {"np": np, "x": x, "k": np.array([1, 2]), "z": np.array(1)}
        found = eval(f"x[{key}]", names)
        exec(f"x[{key}] += 1", names)
        return found, list(x[:3]), list(x[0, :3])

    check(program, sample((n, n), "int64"))


def test_such_an_index_into_a_small_array_runs_no_python():
    code = """
        import sys, numweld as np

        x, k, z, calls = np.ones((5, 5)), np.array([1, 2]), np.array(1), []
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
        x[(k,), 1], x[:, (1, 2)], x[range(3), range(3)], x[z, z]
        sys.setprofile(None)
        print(calls)
    """
    assert run_python(code, NUMWELD_DEVICE="cpu", NUMWELD_FUSE="auto").split() == ["[]"]


@pytest.mark.parametrize(
    "line",
    ["x[e, e]", "x[e.reshape(0, 5), 3]", "x[:, e]", "x[e, 900]", "x[e, e] = 3", "x[e] = x[e] + 1", "x[e] = [1, 2]"],
)
def test_an_empty_index_moves_nothing(as_on_gpu, line):
    def program(np, x):
        exec(line if " = " in line else f"found = {line}", names := {"x": x, "e": np.zeros(0, int)})
        return names.get("found")

    profile = check(program, sample((300, 400)))
    assert not profile.bytes_downloaded or line in ("x[e, 900]", "x[e] = [1, 2]")
