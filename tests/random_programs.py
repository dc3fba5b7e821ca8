"""Build a seeded random program a line at a time, running each line on NumPy and on numweld.

Every line has one right answer, to the bit: values are made whole before they are summed or multiplied as complex
numbers, since there NumPy's order of operations is its own affair.
"""

import math
import random
import warnings

import numpy
from oracle import DTYPES, assert_same, sample

import numweld

_SHAPES = [
    (7,),
    (64,),
    (300,),
    (5, 9),
    (16, 8),
    (3, 70),
    (130, 3),
    (4, 6, 5),
    (2, 3, 4, 5),
    (1, 12),
    (6, 6),
    (3, 1, 33),
]
_LARGE_SHAPES = [(70001,), (1 << 16,), (130, 257), (256, 256), (20000, 3), (2, 40000), (12, 50, 64), (40, 2, 300)]
_BINARY = ["+", "-", "*", "/", "//", "%", "<", "<=", "==", "!=", ">", "&", "|", "^", "<<", ">>"]
_UNARY = [
    "negative",
    "absolute",
    "square",
    "sqrt",
    "floor",
    "rint",
    "sign",
    "isnan",
    "isfinite",
    "logical_not",
    "invert",
    "conj",
]
_SCALARS = ["2", "1", "0", "-3", "0.5", "-1.25", "True", "np.float32(1.5)", "np.int16(7)", "np.uint8(3)", "200", "2j"]
_HELPERS = """
def whole(x):
    if x.dtype.kind == "c":
        return (whole(x.real) + 1j * whole(x.imag)).astype(x.dtype)
    if x.dtype.kind != "f":
        return x
    x = x.astype("f4") if x.dtype == "f2" else x
    return np.where(abs(x) < 8, np.rint(x), 1) + 0
def ordered(x):
    return x.real + 0 if x.dtype.kind in "fc" else x
def castable(x, dtype):
    inexact = x.dtype.kind in "fc"
    x = x.real if np.dtype(dtype).kind != "c" else x
    return abs(whole(x)) if inexact and np.dtype(dtype).kind in "iu" else x
"""


class Program:
    def __init__(self, seed, large=False):
        self.rng = random.Random(seed)
        self.lines = []
        self.theirs = {"np": numpy, "sample": sample}
        self.ours = {"np": numweld, "sample": sample}
        self.names = []
        self.count = 0
        self.forgetfulness = self.rng.choice([0, 0.5, 0.9])
        for space in (self.theirs, self.ours):
            exec(_HELPERS, space)
        self.shape = self.rng.choice(_LARGE_SHAPES if large else _SHAPES)
        self.most = 8 * math.prod(self.shape) + 2000
        self.dtypes = self.rng.sample(DTYPES, 2) + [numpy.dtype("float64")]

    def run(self, steps=25):
        makers = [
            self.fresh,
            self.view,
            self.view,
            self.binary,
            self.binary,
            self.binary,
            self.unary,
            self.cast,
            self.reduce,
        ]
        makers += [self.normalise, self.scan, self.move, self.move, self.join, self.gather, self.stencil]
        changers = [
            self.assign,
            self.assign,
            self.in_place,
            self.masked,
            self.scatter,
            self.element,
            self.drop,
            self.drop,
        ]
        if self.rng.random() < 0.5:  # these force the work, and so keep the graphs shallow
            makers.remove(self.gather)
            changers = [self.assign, self.in_place, self.in_place]
        try:
            with warnings.catch_warnings(action="ignore"):
                self.define(self.fresh())
                self.define(self.fresh())
                for _ in range(steps):
                    roll = self.rng.random()
                    if roll < 0.6:
                        self.define(self.rng.choice(makers)())
                    elif roll < 0.94:
                        self.line(self.rng.choice(changers)())
                    else:
                        self.compare(self.pick())
                if self.rng.random() < 0.5:
                    self.lines.append("np.synchronize()")
                    numweld.synchronize()
                for name in self.rng.sample(self.names, len(self.names)):
                    self.compare(name)
        except Exception as error:
            error.add_note("\n".join(self.lines))
            raise

    def line(self, text):
        self.lines.append(text)
        try:
            exec(text, self.theirs)
        except (TypeError, ValueError, IndexError, OverflowError) as error:
            try:
                exec(text, self.ours)
            except type(error):
                self.lines[-1] += "  # raises"
                return False
            raise AssertionError(f"NumPy raised {error!r}") from None
        exec(text, self.ours)
        return True

    def define(self, expression):
        self.count += 1
        name = f"v{self.count}"
        if not self.line(f"{name} = {expression}"):
            return
        made = self.theirs[name]
        if isinstance(made, numpy.ndarray) and made.ndim and 0 < made.size <= self.most:
            self.names.append(name)
            if len(self.names) > 2 and self.rng.random() < self.forgetfulness:  # as if it were one long expression
                self.line(f"del {self.names.pop(-2)}")
        else:
            self.compare(name)

    def compare(self, name):
        self.lines.append(f"check({name})")
        assert_same(self.ours[name], self.theirs[name], note=name)

    def pick(self, shape=None):
        """A name, most often a recent one; or an expression of `shape`."""
        if shape is None:
            return self.rng.choice(self.names[-3:] if self.rng.random() < 0.6 else self.names)
        fitting = [name for name in self.names if _broadcasts(self.theirs[name].shape, shape)]
        if fitting and self.rng.random() < 0.85:
            return self.rng.choice(fitting)
        return self.fresh(tuple(1 if self.rng.random() < 0.2 else n for n in shape))

    def of(self, expression):
        return eval(expression, self.theirs)

    def axis(self, name):
        return self.rng.randrange(-self.of(name).ndim, self.of(name).ndim)

    def slices(self, shape):
        def one(n):
            start, stop = sorted(self.rng.sample(range(n + 1), 2))
            return self.rng.choice(
                [":", ":", "1:", ":-1", "1:-1", "::2", "::-1", "1::3", f"{start}:{stop}", str(start)]
            )

        return ", ".join(map(one, shape)) + ", ..."

    def fresh(self, shape=None):
        shape, dtype = shape or self.shape, self.rng.choice(self.dtypes).name
        data = f"sample({shape}, {dtype!r}, {self.rng.randrange(1000)}, {self.rng.random() < 0.4})"
        return self.rng.choice(
            [f"np.array({data})"] * 6
            + [f"np.array({data}, order='F')", f"np.asarray({data})", f"np.zeros({shape}, {dtype!r})"]
            + [f"np.full({shape}, 3, {dtype!r})", f"np.arange({math.prod(shape)}).reshape({shape})"]
        )

    def view(self):
        a = self.pick()
        shape = self.of(a).shape
        order = tuple(self.rng.sample(range(len(shape)), len(shape)))
        factor = self.rng.choice([k for k in (1, 2, 3, 4, 5, 8) if math.prod(shape) % k == 0])
        return self.rng.choice(
            [f"{a}[{self.slices(shape)}]"] * 4
            + [
                f"{a}.transpose({order})",
                f"{a}.T",
                f"{a}.reshape(-1, {factor})",
                f"{a}.reshape({factor}, -1)",
                f"{a}.ravel()",
            ]
            + [
                f"{a}[:, None]",
                f"{a}.real",
                f"{a}.imag",
                f"np.broadcast_to({a}, {(2, *shape)})",
                f"{a}.diagonal()",
                f"{a}.copy()",
            ]
        )

    def operands(self, a, b, operator):
        if numpy.iscomplexobj(self.of(a)) or numpy.iscomplexobj(self.of(b)):
            operator = self.rng.choice(["+", "-", "==", "*"])
            if operator == "*":
                a, b = (f"whole({x})" if isinstance(self.of(x), numpy.ndarray) else x for x in (a, b))
        return a, b, operator

    def binary(self):
        a = self.pick()
        b = self.rng.choice(_SCALARS) if self.rng.random() < 0.3 else self.pick(self.of(a).shape)
        if self.rng.random() < 0.2:
            return self.rng.choice(
                [f"np.where({self.mask(a)}, {a}, {b})", f"ordered(np.maximum(ordered({a}), np.real({b})))"]
            )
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

    def reduce(self):
        a = self.pick()
        ndim = self.of(a).ndim
        axes = self.rng.choice([None, self.axis(a), self.axis(a), tuple(self.rng.sample(range(ndim), min(2, ndim)))])
        options = f"axis={axes}, keepdims={self.rng.random() < 0.4}"
        return self.rng.choice(
            [f"whole({a}).sum({options})"] * 3
            + [f"ordered({a}).{name}({options})" for name in ("min", "max", "argmin", "argmax", "any", "all")]
            + [f"whole({a}.real).astype('i2').mean({options})", f"(whole({a}.real).astype('i4') | 1).prod({options})"]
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
            + [f"np.sort(ordered({a}), {axis})", f"np.diff({a}, axis={axis})", f"np.flip({a}, {axis})"]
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
            + [f"np.add({a}, {a}, out={a}, where=m)"]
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

    def drop(self):
        if len(self.names) < 3:
            return "pass"
        return f"del {self.names.pop(self.rng.randrange(len(self.names) - 1))}"


def _broadcasts(shape, to):
    return len(shape) <= len(to) and all(n in (1, m) for n, m in zip(shape[::-1], to[::-1], strict=False))
