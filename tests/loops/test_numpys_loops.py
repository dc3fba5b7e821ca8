"""Functions whose last bit depends on the path that NumPy takes get the same path, whatever the layout.

`python -m loops.test_numpys_loops` tries every function with every dtype. The suite tries one dtype for each.
"""

import itertools
import random
import sys

import pytest
from loops.running import compare

DTYPES = ["float64", "float32", "complex128", "complex64"]
UNARY = "exp log sin cos tan tanh arctan arcsinh log1p expm1 sqrt abs square reciprocal sign cbrt"
EXPRESSIONS = [f"np.{name}(x)" for name in UNARY.split()]
EXPRESSIONS += ["x * y", "x / y", "x ** y", "x ** 2", "x ** 1.7", "1.3 ** x", "np.arctan2(x, y)", "np.hypot(x, y)"]
EXPRESSIONS += ["np.dot(x, y.T)", "x @ y.T", "np.dot(x.T, x)", "x.sum()", "(x * x).mean()", "np.linalg.norm(x)"]
EXPRESSIONS += ["x.prod()", "np.multiply(x, y, out=x)", "np.exp(x, out=x)", "x * y[..., :1]", "x * y.sum()"]
EXPRESSIONS += ["x.sum(axis=0)", "x.sum(axis=-1)", "(x * y).mean(axis=0)", "np.mean(x, -1)", "x.max(axis=0)"]
EXPRESSIONS += ["(x[..., None, None] * y[0]).sum(axis=(0, -2))", "np.clip(x, 0.7, y)"]
KEYS = ["0", "1, :1", "2, ::3", "3, ::-1", ":, 4", "5:9", "9:14, 2:9", "::2, ::-2", "3, 3", ":", ":, 2:3"]
PROGRAM = """
rng = np.random.default_rng(0)
def made():
    return (rng.uniform(0.5, 1.5, (20, 37)) + {imaginary} * rng.normal(size=(20, 37))).astype("{dtype}")
def once(x, y):
    for _ in range(1):
        result = {expression}
    return result
results = []
for key in {keys}:
    try:
        results.append(once(made()[key], made()[key]))
    except (TypeError, ValueError, IndexError) as error:
        results.append(str(error))
"""


def check(expression, dtype, keys):
    listed = f"[{', '.join(f'np.s_[{key}]' for key in keys for _ in range(4))}]"
    fared = compare(PROGRAM.format(expression=expression, dtype=dtype, keys=listed, imaginary=1j * ("x" in dtype) or 0))
    return fared.entries - fared.exits


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_layouts(expression):
    chance = random.Random(expression)
    assert check(expression, "float64", KEYS[:1]) + check(expression, chance.choice(DTYPES), chance.sample(KEYS, 2))


if __name__ == "__main__":
    for expression, dtype, key in itertools.product(EXPRESSIONS, DTYPES, KEYS):
        if not all(word in expression for word in sys.argv[1:]):
            continue
        try:
            check(expression, dtype, [key])
        except AssertionError:
            print(f"{expression} differs for {dtype}[{key}]", flush=True)
