"""`compile_loops`, on functions in a real file."""

import ast
import importlib.util
import inspect
import linecache

import pytest
from loops.running import eagerly

import numweld as np

MODULE = '''
import numweld as np

def square(x):
    return x * x

def make(offset):
    @np.compile_loops
    def total(row, start=0, *, step=1):
        """Adds squares."""
        for i in range(start, len(row), step):
            start += square(row[i]) + offset
        return start
    return total

class Base:
    def size(self):
        return 4

class Counter(Base):
    __step = 2

    @np.compile_loops
    def count(self):
        n, step = 0, self.__step
        for _ in range(super().size()):
            n += step
        return n

def undecorated(n):
    for i in range(n):
        n += i
    return n
'''


@pytest.fixture
def module(tmp_path):
    (path := tmp_path / "kernels.py").write_text(MODULE)
    spec = importlib.util.spec_from_file_location("kernels", path)
    spec.loader.exec_module(loaded := importlib.util.module_from_spec(spec))
    return loaded


def test_a_closure_that_calls_a_plain_function(module):
    total = module.make(10)
    with np.Device("cpu"), eagerly() as fared:  # a named GPU holds even small arrays
        assert total(np.arange(5), step=2) == 0 + 4 + 16 + 30
    assert fared() == (1, 0, [])
    assert (total.__qualname__, total.__doc__) == ("make.<locals>.total", "Adds squares.")
    assert str(inspect.signature(total)) == "(row, start=0, *, step=1)"


def test_a_method_with_super_and_a_private_name(module):
    with eagerly() as fared:
        assert module.Counter().count() == 8
    assert fared() == (1, 0, [])


def test_a_file_that_has_changed_is_not_trusted(module, tmp_path):
    (tmp_path / "kernels.py").write_text(MODULE.replace("n += i", "n -= 2 * i"))
    assert np.compile_loops(module.undecorated) is module.undecorated


def test_a_cell_whose_statements_were_compiled_one_by_one():
    cell = "import math\ndef roots(s):\n    for i in range(4): s += math.sqrt(i * i)\n    return s\n"
    linecache.cache["<cell>"], names = (len(cell), None, cell.splitlines(keepends=True), "<cell>"), {}
    for statement in ast.parse(cell).body:
        exec(compile(ast.Module([statement], []), "<cell>", "exec"), names)
    with eagerly() as fared:
        assert np.compile_loops(names["roots"])(0) == 6
    assert fared().entries == 1


def test_it_takes_only_functions():
    with pytest.raises(TypeError, match="directly above the def"):
        np.compile_loops(staticmethod(len))
