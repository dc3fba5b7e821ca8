"""When two outputs count as the same."""

import numpy
import pytest

from numweld.scripts.compare_outputs import compare_outputs


@pytest.mark.parametrize(
    ("ours", "theirs", "numbers"),
    [
        ("energy 1.0000001", "energy 1.0", 1),
        ("1e-16", "-3e-17", 1),
        ("0.1235 1.235e+20", "0.1234 1.234e+20", 2),
        ("nan -inf -0. 0", "nan -inf 0. -0", 4),
        ("float64 info 7", "float64 info 7", 1),
        ("(nan+infj)", "(nan+infj)", 2),
        (str(numpy.array([1 + 1e-17j, 2 - 3j])), str(numpy.array([1 - 0j, 2 - 3j])), 4),
        (str(numpy.linspace(0, 1, 41) + 1e-15), str(numpy.linspace(0, 1, 41)), 41),
        ("9" * 5000, "9" * 5000, 1),
        ("", "", 0),
    ],
    ids=lambda value: str(value)[:20],
)
def test_agreeing(ours, theirs, numbers):
    found = compare_outputs(ours, theirs, 1e-5, 1e-12)
    assert (found.differing, found.numbers) == (0, numbers)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("1.001000", "1.000000"),
        ("0.6", "0.5"),
        ("0.1236", "0.1234"),
        ("1001.", "1000."),
        ("123456789", "123456788"),
        ("-1.5", "1.5"),
        ("1.+2.j", "1.-2.j"),
        ("nan", "1.0"),
        ("inf", "-inf"),
        ("1e308", "inf"),
        ("True 1", "False 1"),
        ("float32 1", "float64 1"),
        ("1 2", "1 2 3"),
        ("1 2 3", "1 2"),
    ],
)
def test_differing(ours, theirs):
    assert compare_outputs(ours, theirs, 1e-5, 1e-12).differing == 1


def test_the_first_differences_are_kept_with_their_lines():
    found = compare_outputs("same 1.00\n" + "2.0\n" * 9, "same 1.01\n" + "3.0\n" * 9, 0.1, 0)
    assert (found.differing, len(found.differences), found.differences[0]) == (9, 5, (2, "2.0", "3.0"))
    assert found.largest_relative_difference == pytest.approx(0.01 / 1.01)
