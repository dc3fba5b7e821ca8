"""Each operation, on each kind of number and on its awkward values, gives Python's or NumPy's own answer.

`python -m loops.test_operations` tries every pair of types. The suite tries a few for each operation.
"""

import itertools
import math
import random
import re
import sys
import warnings

import numpy
import pytest
from loops.running import bits, code_of, eagerly

TYPES = [bool, int, float, complex, *(numpy.dtype(code).type for code in "?bilBILfdFD")]
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "^", "<", ">=", "==", "!="]
BINARY = [f"x {operator} y" for operator in OPERATORS] + ["max(x, y)", "divmod(x, y)", "math.atan2(x, y)"]
BINARY += [f"np.{name}(x, y)" for name in ("add", "divide", "minimum", "power", "hypot", "less", "remainder")]
BINARY += ["complex(x, y)", "stored(x, y)", "np.array([x, y])", "math.copysign(x, y)", "x in (y, 3)"]
BINARY += [f"np.array([x, x, y], type_of_x) {operator} y" for operator in ("+", "*", "/", "//", "**", "<", "<<")]
UNARY = ["-x", "+x", "~x", "not x", "abs(x)", "x ** 2", "x ** 3", "x ** -1", "x ** 0.5", "2 ** x", "x.real", "x.imag"]
UNARY += [f"{name}(x)" for name in ("int", "float", "bool", "complex", "round", "np.float32", "np.uint8", "np.int32")]
UNARY += [f"math.{name}(x)" for name in ("sqrt", "log", "exp", "floor", "trunc", "isnan", "acos", "radians", "gamma")]
UNARY += [f"np.{name}(x)" for name in ("sqrt", "exp", "log", "abs", "rint", "sign", "square", "tan", "isinf", "floor")]
UNARY += ["x.conjugate()", "np.full(3, x) ** 2", "np.full(3, x) ** 0.5", "np.full(9, x).sum()", "np.full(3, x).mean()"]
PROGRAM = """
def stored(x, y):
    row = np.zeros(2, type_of_x)
    row[0] = y
    return row[0]

def once(x, y):
    for _ in range(1):
        result = {}
    return result
"""


def values_of(kind):
    dtype = numpy.dtype(kind)
    if dtype.kind == "b":
        return [kind(False), kind(True)]
    if dtype.kind in "iu":
        least, most = int(numpy.iinfo(dtype).min), int(numpy.iinfo(dtype).max)
        whole = {0, 1, 2, 7, 63, 100, -1, -3, 2**53 + 1, 2**24 + 1, least, most, most // 2 + 1}
        return [kind(x) for x in sorted(whole) if least <= x <= most]
    largest = float(numpy.finfo(dtype).max)
    reals = [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 2.5, -7.3, 0.1, 1.37, 1e-30, 300.7, 2.0**53]
    reals += [largest, math.inf, -math.inf, math.nan]
    return list(map(kind, reals if dtype.kind == "f" else map(complex, reals + reals, reals[1::2] * 5)))


def answer(function, x, y):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            result = bits(function(x, y))
        except Exception as error:
            result = type(error), str(error)
    return result, [str(warning.message) for warning in warned]


def check(expression, first, second):
    """The number of values that machine code answered for."""
    spaces = [{"np": numpy, "math": math, "type_of_x": first} for _ in range(2)]
    for is_instrumented, namespace in enumerate(spaces):
        exec(code_of(PROGRAM.format(expression), is_instrumented), namespace)
    with eagerly() as fared:
        for x, y in itertools.product(values_of(first), values_of(second) if second else [0]):
            power = y if second else x
            if not (re.search(r"\*\*|<<", expression) and type(power) is int and power > 1000):  # it would never end
                expected, found = (answer(namespace["once"], x, y) for namespace in spaces)
                assert found == expected, f"{expression} of {x!r} and {y!r} is {expected}, not {found}"
    return fared().entries - 2 * fared().exits  # after an exit, the code is entered again to end the loop


@pytest.mark.parametrize("expression", BINARY)
def test_binary(expression):
    pairs = [(numpy.int64, int), *random.Random(expression).sample(list(itertools.product(TYPES, TYPES)), 2)]
    assert sum(check(expression, *pair) for pair in [*pairs, (numpy.float64, float)])


@pytest.mark.parametrize("expression", UNARY)
def test_unary(expression):
    kinds = [int, numpy.complex128, numpy.float64, random.Random(expression).choice(TYPES)]
    assert sum(check(expression, kind, None) for kind in kinds)


if __name__ == "__main__":
    cases = [*itertools.product(UNARY, TYPES, [None]), *itertools.product(BINARY, TYPES, TYPES)]
    for case in [case for case in cases if all(word in case[0] for word in sys.argv[1:])]:
        try:
            check(*case)
        except AssertionError as error:
            print(error, flush=True)
