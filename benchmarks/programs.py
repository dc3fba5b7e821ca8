"""Six programs from fields that the workloads leave out, each written as it is in that field's own notebooks.

They have the shape of those in `workloads.py`.
"""

import math

import numpy
from workloads import Workload

VELOCITIES = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
WEIGHTS = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4
OPPOSITE = [0, 3, 4, 1, 2, 7, 8, 5, 6]


def lattice_boltzmann_inputs(n):
    ny = math.isqrt(n // 36)
    y, x = numpy.mgrid[:ny, : 4 * ny]
    f = numpy.array(WEIGHTS)[:, None, None] * numpy.random.default_rng(0).normal(1, 0.01, (9, ny, 4 * ny))
    f[1] *= 1.5
    return f, (x - ny) ** 2 + (y - ny / 2) ** 2 < (ny / 6) ** 2


def lattice_boltzmann(np, f, cylinder, tau=0.6):
    """Flow past a cylinder on the D2Q9 lattice: stream, collide, and bounce back from the wall."""
    for i, (cx, cy) in enumerate(VELOCITIES):
        f[i] = np.roll(f[i], (cy, cx), axis=(0, 1))
    c = np.array(VELOCITIES)
    rho = f.sum(axis=0)
    ux = (f * c[:, 0, None, None]).sum(axis=0) / rho
    uy = (f * c[:, 1, None, None]).sum(axis=0) / rho
    equilibrium = np.zeros_like(f)
    for i, (cx, cy) in enumerate(VELOCITIES):
        cu = cx * ux + cy * uy
        equilibrium[i] = WEIGHTS[i] * rho * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * (ux**2 + uy**2))
    after = f - (f - equilibrium) / tau
    for i in range(9):
        after[i][cylinder] = f[OPPOSITE[i]][cylinder]
    return after, cylinder


def fdtd_inputs(n):
    side = round((n / 4) ** (1 / 3))
    random = numpy.random.default_rng(0)
    fields = [random.normal(0, 1, (side, side, side)).astype("float32") for _ in range(6)]
    x, y, z = numpy.ogrid[:side, :side, :side]
    sphere = (x - side / 2) ** 2 + (y - side / 2) ** 2 + (z - side / 2) ** 2 < (side / 4) ** 2
    return *fields, numpy.where(sphere, 4, 1).astype("float32")


def fdtd(np, ex, ey, ez, hx, hy, hz, permittivity, courant=0.5):
    """Maxwell's equations on a Yee grid around a glass sphere, with a point source and a lossy wall."""
    hx[:, :-1, :-1] -= courant * (np.diff(ez, axis=1)[:, :, :-1] - np.diff(ey, axis=2)[:, :-1, :])
    hy[:-1, :, :-1] -= courant * (np.diff(ex, axis=2)[:-1, :, :] - np.diff(ez, axis=0)[:, :, :-1])
    hz[:-1, :-1, :] -= courant * (np.diff(ey, axis=0)[:, :-1, :] - np.diff(ex, axis=1)[:-1, :, :])
    gain = courant / permittivity
    ex[:, 1:, 1:] += gain[:, 1:, 1:] * ((hz[:, 1:, 1:] - hz[:, :-1, 1:]) - (hy[:, 1:, 1:] - hy[:, 1:, :-1]))
    ey[1:, :, 1:] += gain[1:, :, 1:] * ((hx[1:, :, 1:] - hx[1:, :, :-1]) - (hz[1:, :, 1:] - hz[:-1, :, 1:]))
    ez[1:, 1:, :] += gain[1:, 1:, :] * ((hy[1:, 1:, :] - hy[:-1, 1:, :]) - (hx[1:, 1:, :] - hx[1:, :-1, :]))
    source = ez.shape[0] // 8
    ez[source, source, source] += 1.0
    for field in (ex, ey, ez):
        field[-4:] *= 0.9
    return ex, ey, ez, hx, hy, hz, permittivity


def particle_in_cell_inputs(n):
    random = numpy.random.default_rng(0)
    beams = numpy.where(numpy.arange(n // 4) % 2, 3.0, -3.0)
    return random.uniform(0, 50, n // 4), beams + random.normal(0, 1, n // 4)


def particle_in_cell(np, x, v, cells=1024, length=50.0, dt=0.1):
    """The two-stream instability of a plasma: deposit the charge, solve for the field, push the particles."""
    dx = length / cells
    left = np.floor(x / dx).astype(int)
    share = x / dx - left
    left, right = left % cells, (left + 1) % cells
    density = np.bincount(left, weights=1 - share, minlength=cells) + np.bincount(right, weights=share, minlength=cells)
    density *= cells / len(x)
    k = 2 * np.pi * np.fft.rfftfreq(cells, dx)
    k[0] = 1
    potential = np.fft.irfft(np.fft.rfft(1 - density) / k**2, cells)
    field = (np.roll(potential, 1) - np.roll(potential, -1)) / (2 * dx)
    v -= dt * ((1 - share) * field[left] + share * field[right])
    return np.mod(x + dt * v, length), v


def edges_inputs(n):
    side = math.isqrt(n // 3)
    y, x = numpy.ogrid[:side, :side]
    tiles = 60 + 120 * ((x // 37 + y // 53) % 2) + 40 * numpy.sin(x / 90)
    noise = numpy.random.default_rng(0).integers(-15, 16, (side, side, 3))
    return ((tiles[:, :, None] + noise).astype("uint8"),)


def edges(np, photo):
    """Grey, equalise, blur, take Sobel's gradient, thin its ridges, and paint them red over the photo."""
    height, width, _ = photo.shape
    grey = (0.299 * photo[..., 0] + 0.587 * photo[..., 1] + 0.114 * photo[..., 2]).astype(np.uint8)
    cumulative = np.cumsum(np.bincount(grey.ravel(), minlength=256))
    image = (cumulative / cumulative[-1]).astype(np.float32)[grey]

    taps = [1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16]
    padded = np.pad(image, 2, mode="reflect")
    rows = sum(tap * padded[k : k + height] for k, tap in enumerate(taps))
    p = np.pad(sum(tap * rows[:, k : k + width] for k, tap in enumerate(taps)), 1, mode="edge")

    gx = p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:] - p[:-2, :-2] - 2 * p[1:-1, :-2] - p[2:, :-2]
    gy = p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:] - p[:-2, :-2] - 2 * p[:-2, 1:-1] - p[:-2, 2:]
    strength = np.sqrt(gx**2 + gy**2)
    s = np.pad(strength, 1)
    rival = np.where(
        np.abs(gx) > np.abs(gy), np.maximum(s[1:-1, :-2], s[1:-1, 2:]), np.maximum(s[:-2, 1:-1], s[2:, 1:-1])
    )
    painted = photo.copy()
    painted[(strength >= rival) & (strength > 0.4 * strength.max())] = np.array([255, 0, 0], np.uint8)
    return (painted,)


def classifier_inputs(n):
    random = numpy.random.default_rng(0)
    x = random.normal(0, 1, (n // 128, 32)).astype("float32")
    labels = numpy.argmax(x[:, :10] * x[:, 10:20], axis=1)
    w1, w2 = (random.normal(0, 0.1, shape).astype("float32") for shape in [(32, 128), (128, 10)])
    return x, labels, w1, numpy.zeros(128, "float32"), w2, numpy.zeros(10, "float32")


def classifier(np, x, labels, w1, b1, w2, b2, rate=0.5, decay=1e-4):
    """Gradient descent on a network with one hidden layer and a cross-entropy loss, differentiated by hand."""
    hidden = np.tanh(x @ w1 + b1)
    scores = hidden @ w2 + b2
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    d_scores = chances.copy()
    d_scores[np.arange(len(x)), labels] -= 1
    d_scores /= len(x)
    d_hidden = (d_scores @ w2.T) * (1 - hidden**2)
    w2 -= rate * (hidden.T @ d_scores + decay * w2)
    b2 -= rate * d_scores.sum(axis=0)
    w1 -= rate * (x.T @ d_hidden + decay * w1)
    b1 -= rate * d_hidden.sum(axis=0)
    return x, labels, w1, b1, w2, b2


def savings_inputs(n):
    assets, income = numpy.linspace(0, 20, math.isqrt(n // 7)), numpy.exp(numpy.linspace(-0.6, 0.6, 7))
    transition = numpy.exp(-(numpy.subtract.outer(range(7), range(7)) ** 2.0))
    value = numpy.log(income[:, None] + 0.03 * assets) / 0.04
    return assets, income, transition / transition.sum(axis=1, keepdims=True), value, numpy.zeros_like(value)


def savings(np, assets, income, transition, value, policy, interest=0.03, beta=0.96, gamma=2.5):
    """Dynamic programming in economics: iterate the Bellman equation of a household with uncertain income."""
    consumption = (1 + interest) * assets[None, :, None] + income[:, None, None] - assets[None, None, :]
    utility = np.where(consumption > 0, np.maximum(consumption, 1e-10) ** (1 - gamma) / (1 - gamma), -np.inf)
    total = utility + beta * (transition @ value)[:, None, :]
    return assets, income, transition, total.max(axis=2), assets[total.argmax(axis=2)]


PROGRAMS = {
    "lattice_boltzmann": Workload(lattice_boltzmann_inputs, lattice_boltzmann, 5, 1e-12),
    "fdtd": Workload(fdtd_inputs, fdtd, 10, 1e-5),
    "particle_in_cell": Workload(particle_in_cell_inputs, particle_in_cell, 5, 1e-9),
    "edges": Workload(edges_inputs, edges, 1, 1e-3),
    "classifier": Workload(classifier_inputs, classifier, 5, 1e-3),
    "savings": Workload(savings_inputs, savings, 5, 1e-9),
}
