"""What both styles of random program share: shapes about each threshold, names, reads, loops and the last checks.

A program is written a statement at a time, on NumPy alone, so a seed's text never depends on numweld.
"""

import math
import random
import warnings

import numpy
from programs.script import EXPECTED_ERRORS, SCALED, Script, namespace

from numweld import thresholds

_SHORT_AXES = [1, 2, 2, 3, 3, 4, 5, 6, 8, 9, 16, 17, 33, 64, 65]


class Writer:
    """A style supplies `makers`, which return expressions, and `changers`, which return statements."""

    helpers = ""
    tolerance = 0.0

    def __init__(self, rng: random.Random, scaled):
        self.rng, self.scaled = rng, scaled
        self.lines, self.names, self.scalars, self.count = [], [], [], 0
        self.space = namespace(numpy, self.helpers)
        self.forgetfulness = rng.choice([0, 0, 0.5, 0.9])
        self.shape = self.near_a_threshold()
        self.most = 8 * math.prod(self.shape) + 2000

    def near_a_threshold(self):
        """One axis, or the whole size, is just under, at or over a small multiple of one of numweld's thresholds."""
        rng, most = self.rng, 6000 if self.scaled else 150_000
        while True:
            name = rng.choice(sorted(SCALED))
            size = (SCALED[name] if self.scaled else getattr(thresholds, name)) * rng.choice([1, 1, 2, 2, 4, 16, 32])
            shape = rng.choices(_SHORT_AXES, k=rng.choice([0, 1, 1, 1, 1, 2, 2, 3]))
            long = size // math.prod(shape) if rng.random() < 0.3 else size
            shape.insert(rng.randrange(len(shape) + 1), long + rng.choice([-1, 0, 0, 1, 1, 7]))
            if min(shape) > 0 and (2 if self.scaled else 8000) <= math.prod(shape) <= most:
                return tuple(shape)

    def write(self, steps, fuse):
        with warnings.catch_warnings(action="ignore"):
            self.define(self.fresh())
            for _ in range(steps):
                roll = self.rng.random()
                if roll < 0.64:
                    self.define(self.rng.choice(self.makers())())
                elif roll < 0.86:
                    self.line(self.rng.choice(self.changers())())
                elif roll < 0.91:
                    self.line(self.loop())
                else:
                    self.line(self.read())
        if self.rng.random() < 0.3:
            self.lines.append("force()")
        self.lines += [f"check({name})" for name in self.rng.sample(self.names, len(self.names))]
        return Script(tuple(self.lines), self.helpers, self.tolerance, fuse, self.scaled)

    def line(self, text):
        self.lines.append(text)
        try:
            exec(text, self.space)
        except EXPECTED_ERRORS:
            return False
        return True

    def define(self, expression):
        """Returns the new name, if it is one that later statements may use."""
        self.count += 1
        name = f"v{self.count}"
        if not self.line(f"{name} = {expression}"):
            return None
        made = self.space[name]
        if not (isinstance(made, numpy.ndarray) and made.ndim and 0 < made.size <= self.most and self.is_usable(made)):
            self.lines.append(f"check({name})")
            if isinstance(made, numpy.generic) and self.is_usable(made):
                self.scalars.append(name)
            return None
        self.names.append(name)
        if len(self.names) > 2 and self.rng.random() < self.forgetfulness:  # as if it were one long expression
            self.line(f"del {self.names.pop(-2)}")
        return name

    def is_usable(self, made):
        return True

    def of(self, expression):
        return eval(expression, self.space)

    def pick(self, shape=None):
        """A name, most often a recent or a large one; or, given a `shape`, something that broadcasts to it."""
        if shape is None:
            large = [name for name in self.names if self.of(name).size >= math.prod(self.shape)]
            return self.rng.choice(self.rng.choice([self.names[-2:], self.names, large or self.names]))
        fitting = [name for name in self.names if _broadcasts(self.of(name).shape, shape)]
        smaller = [name for name in fitting if self.of(name).size < math.prod(shape)]
        if fitting and self.rng.random() < 0.85:
            return self.rng.choice(smaller if smaller and self.rng.random() < 0.6 else fitting)
        return self.fresh(tuple(1 if self.rng.random() < 0.2 else n for n in shape))

    def axis(self, name):
        return self.rng.randrange(-self.of(name).ndim, self.of(name).ndim)

    def reduced_axes(self, name, keepdims=0.4):
        """Arguments for a reduction. The longest axis is favoured, since that is the one that is cut into pieces."""
        shape = self.of(name).shape
        pair = tuple(self.rng.sample(range(len(shape)), min(2, len(shape))))
        axes = self.rng.choice([None, self.axis(name), shape.index(max(shape)), 0, pair])
        return f"axis={axes}, keepdims={self.rng.random() < keepdims}"

    def slices(self, shape):
        def one(n):
            start, stop = sorted(self.rng.sample(range(n + 1), 2))
            return self.rng.choice(
                [":", ":", "1:", ":-1", "1:-1", "::2", "::-1", "1::3", f"{start}:{stop}", str(start)]
            )

        return ", ".join(map(one, shape)) + ", ..."

    def view(self):
        a = self.pick()
        shape = self.of(a).shape
        order = tuple(self.rng.sample(range(len(shape)), len(shape)))
        factor = self.rng.choice([k for k in (1, 2, 3, 4, 5, 8) if math.prod(shape) % k == 0])
        return self.rng.choice(
            [f"{a}[{self.slices(shape)}]"] * 4
            + [f"{a}.transpose({order})", f"{a}.T", f"{a}.reshape(-1, {factor})", f"{a}.reshape({factor}, -1)"]
            + [f"{a}.ravel()", f"{a}[:, None]", f"{a}.real", f"{a}.imag", f"np.broadcast_to({a}, {(2, *shape)})"]
            + [f"{a}.diagonal()", f"{a}.copy()"]
        )

    def read(self):
        """Each way in which a program looks at a value forces its own part of the work, and may move it."""
        a = self.pick()
        place = tuple(self.rng.randrange(n) for n in self.of(a).shape)
        return self.rng.choice(
            [f"check({a})"] * 3
            + [f"force({a})", f"check({a}[{place}])", f"check([{a}[{place}] for _ in range(8)])"]
            + [f"lent = numpy.asarray({a})", f"kept.append(failure(lambda: {a}[10**9]))"]
        )

    def loop(self):
        body = "\n    ".join(self.loop_step() for _ in range(self.rng.choice([1, 1, 2])))
        return f"for i in range({self.rng.choice([2, 3, 9, 20])}):\n    {body}"

    def drop(self):
        if len(self.names) < 3:
            return "pass"
        return f"del {self.names.pop(self.rng.randrange(len(self.names) - 1))}"


def _broadcasts(shape, to):
    return len(shape) <= len(to) and all(n in (1, m) for n, m in zip(shape[::-1], to[::-1], strict=False))
