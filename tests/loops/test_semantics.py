"""Compiled loops keep Python's and NumPy's semantics, and the forms that should compile do."""

import textwrap

import pytest
from loops.running import compare

SETUP = "a = np.linspace(-2, 3, 12); b = np.arange(12); A = np.cos(np.arange(36.0)).reshape(6, 6)\n"


def cases(**sources):
    return pytest.mark.parametrize("source", [pytest.param(textwrap.dedent(x), id=name) for name, x in sources.items()])


def in_function(source):
    return f"def main():\n  try:\n{textwrap.indent(SETUP + source, '    ')}\n  finally:\n    keep()\nmain()"


@cases(
    sum_changes_type="""
        for i in range(6):
            s = 0
            for j in range(i):
                s += A[i, j]
            a[i] = s""",
    break_continue_else="""
        for i in range(9):
            for j in range(i):
                if j == 2: continue
                if i * j == 12: break
                b[j] += i
            else:
                a[i] = 0
            if i == 7: break
        else:
            b[0] = -1""",
    combined_iterables="""
        for k, (x, n) in enumerate(zip(a, reversed(b), strict=True), start=3):
            for dx, dy in [(0, 1), (-1, 0.5)]:
                A[k % 6, dx] = x * n + dy""",
    overlap="""
        for i in range(3):
            b[1:] += b[:-1]
            a[::-1] = a
            A[:] = A.T""",
    swapped_arrays_and_views="""
        old = a
        for i in range(5):
            a, old = old * 0.5 + 1, a
            row, column, again, twin = A[i], A[::-2, i], a, A[i]
            same = row
            inner = a[1:-1]""",
    long_sums="""
        x = np.sin(np.arange(5000.0)) * 1e3; y = x.astype("f")
        for i in range(12):
            a[i] = x[i:].sum() + y[:: i + 1].mean() + A[1:5].sum()
            a[i] += x[i:300] @ x[300 + i : 600] + np.dot(y[::-1], y)""",
    infinities_in_a_table="""
        A[A < 0] = np.inf; A[0, 0] = np.nan
        for k in range(6):
            for i in range(6):
                for j in range(6):
                    A[i, j] = min(A[i, j], A[i, k] + 2 * A[k, j])""",
    wrapping_when_allowed="""
        state = np.uint32(7)
        with np.errstate(over="ignore"):
            for i in range(12):
                state = state * np.uint32(1664525) + np.uint32(1013904223)
                b[i] = state""",
    objects_and_settings="""
        class Spring:
            __slots__ = "k", "x"
            def force(self, i, damping=0.5): return -self.k * self.x[i] * damping
        spring = Spring(); spring.k, spring.x = 3, a
        settings, mode, scale = {"dt": 0.1}, "fast", lambda v: v * b[3]
        for i in range(12):
            if mode == "fast" and settings is not None:
                a[i] += scale(settings["dt"] * spring.force(i))""",
    draws="""
        np.random.seed(3); rng = np.random.default_rng(1); other = np.random.Generator(np.random.Philox(2))
        for i in range(700):
            a[i % 12] += np.random.rand() + np.random.normal(1, 2) + rng.normal() * other.uniform(2, 3)
            n, m = np.random.randint(100), rng.integers(2**40)
            x, y = np.random.randint(0, 9, 2) * rng.normal(size=2)
        after = np.random.randn(), np.random.rand()""",
    draws_with_arrays_of_parameters="""
        np.random.seed(3); rng = np.random.default_rng(1); column, low = a[:6].reshape(6, 1), b.astype("f4")
        for i in range(50):
            a += np.random.normal(a, 0.1 * b) / 9 + rng.uniform(low, high=b + 1) + rng.exponential(b)
            B, counts = rng.normal(A.T, abs(column)), np.random.poisson(b[::-1]) + np.random.uniform(-1, b)
        after = np.random.randn(), rng.random()""",
    masks_and_indices="""
        for i in range(4):
            A[A > 0.5] = np.sqrt(A[A > 0.5] - 0.1)
            a[b[:4] + i] += A.sum(axis=0)[:4] * np.clip(A, 0, 0.7).mean(axis=1)[b[2:6]]""",
    masks_over_dense_and_strided_arrays="""
        long = np.sin(np.arange(600.0)); small, wide = (long * 99).astype("i2"), long + 1j
        for i in range(6):
            chosen = long > i / 3 - 1.1
            long[chosen] = long[::-1][chosen] * 0.9
            small[chosen] = small[chosen][::-1]
            wide[::2][chosen[:300]] = wide[300:][chosen[:300]] + wide[:300][chosen[1::2]].sum()""",
    callee_reads_the_loops_variables="""
        def force(): return -x * i
        def move(dt): return x + force() * dt
        x = 1.0
        for i in range(9):
            x = move(0.1)
            a[i] = force()""",
    appends="""
        times = same = [0]; points = []
        for i in range(12):
            times.append(i / 4)
            points.append((a[i], i > 3))
            same.append(a[i] if i % 2 else 1j)""",
    functions_called_back="""
        for i in range(6):
            for j in range(200):
                a[j % 12] += A[i, j % 6] * 0.01
            A[i] = np.linalg.solve(A + 3 * np.eye(6), np.sort(a[:6])) + math.hypot(i, 2)""",
)
def test_all_of_it_is_compiled(source):
    for program in SETUP + source, in_function(source):
        fared = compare(program)
        assert (fared.entries, fared.exits, fared.refusals) == (1, 0, [])


@cases(
    bad_scale_leaves_the_stream_as_it_was="""
        np.random.seed(3); scales = np.ones(5)
        try:
            for i in range(9):
                scales[3] -= 0.2
                x = np.random.normal(a[:5], scales)
        except ValueError:
            after = np.random.randn(3)""",
    integer_grows="""
        n = 1
        for i in range(30):
            b[i % 12] = i
            n *= 1000""",
    numpy_integer_overflows="""
        n = np.int8(1)
        for i in range(9):
            n *= 3""",
    index_error_after_writes="""
        for i in range(4):
            for j in range(5):
                b[j] += 1
                last = a[-i * j - 3]""",
    division_by_zero="""
        for i in range(5):
            a[i] = a[i] / (i - 1)
            b[i] = 7 // (i - 3)""",
    error_in_a_slice_is_warned_of_once="""
        for i in range(4):
            a[1:] += np.log(b[:-1] + i)""",
    constant_error="""
        for i in range(3):
            a[i] = 0
            t = np.zeros(2)
            u = 1 / t if i == 1 else t
            if i == 2: x = 1 / a[i]""",
    warning_as_error="""
        with np.errstate(all="raise", under="ignore"):
            for i in range(9):
                a *= 1e60""",
    second_target_fails="""
        for i in range(14):
            a[0], b[i] = a[0] + 1, 5""",
    callee_writes_then_fails="""
        def spread(n):
            for k in range(n):
                a[k] += 1
                A[:, k % 6] *= 2
        for i in range(9, 20):
            spread(i)""",
    rare_statement_reads_a_growing_list="""
        found = []
        for i in range(12):
            if i % 3 == 0: print(len(found), found)
            found.append(i)""",
    more_appends_than_fit="""
        found = []
        for i in range(20_000): found.append(i)""",
    draw_then_failure="""
        rng, old = np.random.default_rng(0), np.random.RandomState(0)
        for i in range(900):
            x = (rng.integers(9) + old.randn() + old.rand()) * 10 ** (i % 21)""",
    unbound="""
        for i in range(5):
            if i == 3: x = missing
            if i == 4: missing = 1""",
    rare_print_sees_the_variables="""
        def report(): print(i, total)
        total = 0.0
        for i in range(20):
            for x in a:
                total += x * i
                if i % 7 == 0 and x > 2.9: report()""",
    rare_call_changes_a_variable="""
        step = [1]
        def faster(): step[0] = f"{step[0]}" and step[0] * 2
        for i in range(12):
            b[i] = step[0]
            if i % 4 == 0: faster()""",
    own_exception="""
        try:
            raise KeyError
        except KeyError:
            for i in range(9):
                assert i < 20
                if a[i] > 0: raise StopIteration(i)""",
    annotated="""
        def annotated():
            x = 0
            def peek(): return f"{x}"
            for i in range(9):
                if i == 4: print(peek())
                x: int = x + i
            return x
        result = annotated()""",
)
def test_python_takes_over(source):
    for program in SETUP + source, in_function(source):
        fared = compare(program)
        assert fared.exits
        assert not fared.refusals


@cases(
    returns="""
        def first_above(limit):
            for i, x in enumerate(a):
                for j in range(3):
                    if x + j > limit: return i, j
        def nothing():
            while True:
                b[0] += 1
                if b[0] > 5: return
        found = first_above(2), first_above(99), nothing()""",
    closure="""
        def outer():
            total = 0
            def add(n):
                nonlocal total
                for i in range(n): total += i
            add(5); add(9)
            return total
        result = outer()""",
    generator="""
        def sums():
            for n in range(4):
                s = 0
                for i in range(n): s += a[i]
                yield s
        result = list(sums())""",
    class_body_and_method="""
        class Table:
            squares = []
            for n in range(4): squares.append(n * n)
            def total(self, s=0):
                for i in range(4): s += self.squares[i]
                return s
        result = Table().total(), Table.n""",
    coroutine="""
        async def total(s=0):
            for i in range(9): s += i
            return s
        total().send(None)""",
    shadowed_builtins="""
        def zip(*args): return list(args[0])[:2]
        def abs(x): return 7
        for x in zip(enumerate(b)): y = x
        for x in a: y = abs(x)""",
    comprehension_hides_a_global="""
        x = 2
        def total(s=0):
            squares = [x * x for x in range(3)]
            for i in range(9):
                if i: s += x
            return s
        result = total()
        for i in range(3): a[i] = 0""",
    other_types_on_a_later_call="""
        def total(row):
            s = 0
            for i in range(len(row)): s += row[i]
            return s
        result = [total(row) for row in (a, b, a[::2], a.astype("f"), (1, 2.5), A, a > 0)]""",
)
def test_scopes(source):
    assert compare(SETUP + source).entries
