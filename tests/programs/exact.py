"""Random programs in every dtype, with NaN and infinity, in which each line has one right answer, to the bit.

Values are made whole before they are summed or multiplied as complex numbers, since there NumPy's order of operations
is its own affair.
"""

import math

import numpy
from oracle import DTYPES
from programs.writer import Writer

_BINARY = ["+", "-", "*", "/", "//", "%", "<", "<=", "==", "!=", ">", "&", "|", "^", "<<", ">>"]
_UNARY = ["negative", "absolute", "square", "sqrt", "floor", "rint", "sign"]
_UNARY += ["isnan", "isfinite", "logical_not", "invert", "conj"]
_SCALARS = ["2", "1", "0", "-3", "0.5", "-1.25", "True", "np.float32(1.5)", "np.int16(7)", "np.uint8(3)", "200", "2j"]
_HELPERS = """
def whole(x):
    if x.dtype.kind == "c":
        return (whole(x.real) + 1j * whole(x.imag)).astype(x.dtype)
    if x.dtype.kind != "f":
        return x
    x = x.astype("f4") if x.dtype == "f2" else x
    return np.where(abs(x) < 8, np.rint(x), 1) + 0
def summable(x):
    return np.where(np.isfinite(x), whole(x), x) if x.dtype.kind == "f" else whole(x)
def small(x):
    return whole(x) % 9 if x.dtype.kind in "iu" else whole(x)
def ordered(x):
    return x.real + 0 if x.dtype.kind in "fc" else x
def castable(x, dtype):
    inexact = x.dtype.kind in "fc"
    x = x.real if np.dtype(dtype).kind != "c" else x
    return abs(whole(x)) if inexact and np.dtype(dtype).kind in "iu" else x
"""


class Exact(Writer):
    helpers = _HELPERS

    def __init__(self, rng, scaled):
        super().__init__(rng, scaled)
        self.dtypes = rng.sample(DTYPES, 2) + [numpy.dtype("float64")]

    def makers(self):
        plain = [self.fresh, self.view, self.binary, self.binary, self.unary, self.cast, self.move, self.join]
        sums = [self.reduce, self.statistic, self.statistic, self.against_statistic, self.normalise, self.scan]
        return plain + sums + [self.view, self.gather, self.stencil, self.outer, self.product, self.sort]

    def changers(self):
        return [self.assign, self.assign, self.in_place, self.masked, self.scatter, self.element, self.drop]

    def loop_step(self):
        a = self.pick()
        steps = [f"{a}[i % len({a})] = i", f"{a} = np.roll({a}, i, {self.axis(a)})", f"check(ordered({a}).max())"]
        return self.rng.choice([*steps, self.assign(), self.in_place(), self.in_place(), self.masked()])

    def fresh(self, shape=None):
        shape, dtype = shape or self.shape, self.rng.choice(self.dtypes).name
        special = self.rng.choice([0, 0, 0, 0.3, min(0.3, round(4 / math.prod(shape), 6))])
        data = f"sample({shape}, {dtype!r}, {self.rng.randrange(1000)}, {special})"
        return self.rng.choice(
            [f"np.array({data})"] * 6
            + [f"np.array({data}, order='F')", f"np.asarray({data})", f"np.zeros({shape}, {dtype!r})"]
            + [f"np.full({shape}, 3, {dtype!r})", f"np.arange({math.prod(shape)}).reshape({shape})"]
        )

    def operands(self, a, b, operator):
        if numpy.iscomplexobj(self.of(a)) or numpy.iscomplexobj(self.of(b)):
            operator = self.rng.choice(["+", "-", "==", "*"])
            if operator == "*":
                a, b = (f"whole({x})" if isinstance(self.of(x), numpy.ndarray) else x for x in (a, b))
        return a, b, operator

    def binary(self):
        a = self.pick()
        b = self.rng.choice(_SCALARS + self.scalars) if self.rng.random() < 0.3 else self.pick(self.of(a).shape)
        if self.rng.random() < 0.2:
            return self.rng.choice(
                [f"np.where({self.mask(a)}, {a}, {b})", f"ordered(np.maximum(ordered({a}), np.real({b})))"]
            )
        if self.rng.random() < 0.1:
            dtype = self.rng.choice(["float64", "float64", "float32", "int64"])
            return f"np.{self.rng.choice(['add', 'multiply'])}(np.real({a}), np.real({b}), dtype={dtype!r})"
        a, b, operator = self.operands(*self.rng.sample([a, b], 2), self.rng.choice(_BINARY[:4] * 2 + _BINARY))
        return f"({a}) {operator} ({b})"

    def mask(self, a):
        return f"(ordered({a}) > {self.rng.choice([0, 1, 2])})"

    def unary(self):
        a = self.pick()
        return f"np.{self.rng.choice(_UNARY)}({a}{'.real' * numpy.iscomplexobj(self.of(a))})"

    def cast(self):
        dtype = self.rng.choice(DTYPES).name
        return f"castable({self.pick()}, {dtype!r}).astype({dtype!r})"

    def reduce(self, a=None):
        a = a or self.pick()
        options = self.reduced_axes(a)
        return self.rng.choice(
            [f"summable({a}).sum({options})"] * 3
            + [f"ordered({a}).{name}({options})" for name in ("min", "max", "argmin", "argmax", "any", "all")]
            + [f"whole({a}.real).astype('i2').mean({options})", f"(whole({a}.real).astype('i4') | 1).prod({options})"]
        )

    def statistic(self, a=None):
        """An elementwise function of a reduction, as a mean or a deviation is."""
        a = a or self.pick()
        options = self.reduced_axes(a, keepdims=0.8)
        return self.rng.choice(
            [f"summable({a}.real.astype('f8')).mean({options})", f"np.sqrt(abs(whole({a}.real).sum({options})) + 1.0)"]
            + [f"ordered({a}).max({options}) * 2 + 1", f"whole({a}).sum({options}) - 3"]
        )

    def against_statistic(self):
        """A named statistic, or any smaller array, feeds another reduction, and is read again later."""
        a = self.pick()
        if self.rng.random() < 0.7:
            self.define(self.statistic(a))
        if a not in self.names:
            a = self.pick()
        expression = f"({a}.real {self.rng.choice('+-*/')} {self.pick(self.of(a).shape)}.real)"
        try:
            return self.reduce(expression)
        except TypeError:  # booleans cannot be subtracted
            return expression

    def outer(self):
        a, b = (f"{self.pick()}.real.ravel()[:{self.rng.choice([9, 40, math.isqrt(self.most)])}]" for _ in range(2))
        return self.rng.choice([f"{a}[:, None] * {b}", f"np.sqrt(abs({a}[:, None] * {b}) + 1) / ({b} * {b} + 1) // 3"])

    def product(self):
        a = self.pick()
        length, columns = self.of(a).shape[-1], self.rng.choice([(), (1,), (3,), (6,), (12,)])
        if length * math.prod(columns) > self.most:
            columns = ()
        b = f"small({self.fresh((length, *columns))})"
        forms = [f"small({a}) @ {b}", f"({b}.T @ small({a})[..., None])", f"np.dot(small({a}), {b})"]
        forms += [f"np.einsum('...i,i{'j' * len(columns)}->...{'j' * len(columns)}', small({a}), {b})"]
        return f"np.asarray({self.rng.choice(forms)} + 0, order='C')"

    def sort(self):
        a = self.pick()
        axis, keys = self.axis(a), f"ordered({a})"
        return self.rng.choice(
            [f"np.sort({keys}, {axis})", f"np.argsort({a}.real, {axis}, kind='stable')", f"np.unique({keys})"]
            + [f"np.sort({keys}, None).searchsorted({keys})", f"np.nonzero({a})[-1]"]
            + [f"np.bincount(whole({a}.real).astype('i8').ravel() % 9, whole({a}.real.astype('f4')).ravel())"]
        )

    def normalise(self):
        a = self.pick()
        statistic = self.rng.choice([f"whole({a}).sum", f"ordered({a}).max"])
        return f"{a} - {statistic}({self.axis(a)}, keepdims=True)"

    def scan(self):
        a = self.pick()
        axis = self.axis(a)
        return self.rng.choice(
            [f"whole({a}).cumsum({axis})", f"whole({a}).cumsum()", f"np.maximum.accumulate(ordered({a}), {axis})"]
            + [f"(whole({a}.real).astype('i8') | 1).cumprod({axis})"]
        )

    def move(self):
        a = self.pick()
        axis, by = self.axis(a), self.rng.randrange(-4, 5)
        width = self.rng.choice([1, 2, (0, 1), (2, 1)])
        mode = self.rng.choice(["constant", "constant", "wrap", "edge", "reflect", "symmetric"])
        return self.rng.choice(
            [f"np.roll({a}, {by}, {axis})"] * 2
            + [
                f"np.roll({a}, {by})",
                f"np.pad({a}, {width}, {mode!r})",
                f"np.repeat({a}, 2, {axis})",
                f"np.tile({a}, 2)",
            ]
            + [f"np.diff({a}, axis={axis})", f"np.flip({a}, {axis})"]
        )

    def stencil(self):
        a = self.pick()
        return self.rng.choice([f"{a}[2:] + {a}[:-2] - {a}[1:-1]", f"np.roll({a}, 1, 0) + np.roll({a}, -1, -1) + {a}"])

    def join(self):
        a = self.pick()
        same = [name for name in self.names if self.of(name).shape == self.of(a).shape]
        pieces = ", ".join(self.rng.choices(same, k=self.rng.randrange(1, 4)))
        return f"np.{self.rng.choice(['stack', 'concatenate'])}([{pieces}], {self.axis(a)})"

    def key(self, a):
        shape = self.of(a).shape
        count = self.rng.choice([(5,), (min(shape[0], self.most * min(shape) // math.prod(shape)),), (2, 3)])

        def index(n):
            limit = n + (self.rng.random() < 0.03)
            return f"np.array(sample({count}, 'i8', {self.rng.randrange(1000)}) * 977 % {limit + n} - {n})"

        items = [self.rng.choice([":", "::-1", "0", index(n)]) for n in shape]
        chosen = self.rng.randrange(len(shape))
        items[chosen] = index(shape[chosen])
        return ", ".join(items)

    def gather(self):
        a = self.pick()
        return self.rng.choice([f"{a}[{self.key(a)}]"] * 3 + [f"{a}[{self.mask(a)}]"])

    def value_for(self, target):
        try:
            shape, dtype = self.of(target).shape, self.of(target).dtype.name
        except IndexError:
            return "1"
        if self.rng.random() < 0.25 or 0 in shape or not shape:
            return self.rng.choice(["0", "1", "5"])
        return f"castable({self.pick(shape)}, {dtype!r})"

    def assign(self):
        a = self.pick()
        target = f"{a}[{self.slices(self.of(a).shape)}]"
        if self.rng.random() < 0.25:
            return self.rng.choice(
                [f"{a}[1:] = {a}[:-1]", f"{a}[...] = {a}[::-1]", f"{a}[:-1] += {a}[1:]", f"{a}[0] = {a}[-1]"]
            )
        return f"{target} = {self.value_for(target)}"

    def in_place(self):
        a = self.pick()
        target = self.rng.choice([a, f"{a}[{self.slices(self.of(a).shape)}]"])
        operator = "+" if numpy.iscomplexobj(self.of(a)) else self.rng.choice("+-*")
        return f"{target} {operator}= {self.value_for(target)}"

    def masked(self):
        a = self.pick()
        b = self.rng.choice([name for name in self.names if self.of(name).shape == self.of(a).shape])
        source = f"castable({b}, {self.of(a).dtype.name!r})"
        return f"m = {self.mask(b)}; " + self.rng.choice(
            [f"{a}[m] = 2", f"{a}[m] = {source}[m]", f"{a}[m] += {a}[m]", f"np.copyto({a}, {source}, 'unsafe', m)"]
            + [f"t = {a}[m]; {a}[...] = 1; {a}[m] = t", f"t = {a}[m]; m[...] = m[::-1]; {a}[m] = t"]
            + [
                f"np.add({a}, {a}, out={a}, where=m)",
                f"{a}[{self.mask(a)}] = {a}[{self.mask(a)}] + {a}[{self.mask(a)}]",
            ]
        )

    def scatter(self):
        a = self.pick()
        key = self.key(a)
        if self.rng.random() < 0.3 and self.of(a).flags.writeable:
            return f"np.add.at({a}, np.s_[{key}], {a}.dtype.type(1))"
        value = self.value_for(f"{a}[{key}]")
        return f"{a}[{key}] = {value if value.isdigit() else value + '.copy()'}"

    def element(self):
        a = self.pick()
        first, second = (tuple(self.rng.randrange(n) for n in self.of(a).shape) for _ in range(2))
        return f"{a}[{first}] = {a}[{second}]"
