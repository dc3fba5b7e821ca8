"""Ten programs that NumPy cannot vectorise, with their loops interpreted and compiled. The bits must be the same.

    python benchmarks/loops.py [names]

The first compiled run starts with an empty cache. The other times are the least of a few warm runs.
"""

import math
import os
import sys
import tempfile

import numpy as np
import timing

import numweld


def ising(size=32, sweeps=60, temperature=2.3):
    rng = np.random.default_rng(0)
    spins = 2 * rng.integers(0, 2, (size, size)) - 1
    for _ in range(sweeps * size * size):
        i, j = rng.integers(size), rng.integers(size)
        field = spins[(i + 1) % size, j] + spins[i - 1, j] + spins[i, (j + 1) % size] + spins[i, j - 1]
        cost = 2 * spins[i, j] * field
        if cost <= 0 or rng.random() < np.exp(-cost / temperature):
            spins[i, j] *= -1
    return spins


def alignment(length=500, gap=2):
    first, second = np.random.default_rng(1).integers(0, 4, (2, length))
    score = np.zeros((length + 1, length + 1), dtype=np.int64)
    for i, a in enumerate(first, 1):
        for j, b in enumerate(second, 1):
            match = score[i - 1, j - 1] + (3 if a == b else -1)
            score[i, j] = max(0, match, score[i - 1, j] - gap, score[i, j - 1] - gap)
    return score


def lorenz(state, sigma=10.0, rho=28.0, beta=8 / 3):
    x, y, z = state
    return np.array([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])


def runge_kutta(steps=20_000, dt=1e-3):
    path = np.ones((steps + 1, 3))
    for n in range(steps):
        state = path[n]
        k1 = lorenz(state)
        k2 = lorenz(state + dt / 2 * k1)
        k3 = lorenz(state + dt / 2 * k2)
        k4 = lorenz(state + dt * k3)
        path[n + 1] = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return path


def implicit_heat(points=400, steps=400, r=0.8):
    u = np.sin(np.linspace(0, np.pi, points))
    upper, right = np.zeros(points), np.zeros(points)
    for _ in range(steps):
        for i in range(1, points - 1):
            pivot = 1 + 2 * r + r * upper[i - 1]
            upper[i] = -r / pivot
            right[i] = (u[i] + r * right[i - 1]) / pivot
        for i in range(points - 2, 0, -1):
            u[i] = right[i] - upper[i] * u[i + 1]
    return u


def cell_list(count=3000, cells=20):
    position = np.random.default_rng(2).random((count, 2)) * cells
    head, following, force = np.full((cells, cells), -1), np.full(count, -1), np.zeros((count, 2))
    for p, (x, y) in enumerate(position):
        following[p] = head[int(x), int(y)]
        head[int(x), int(y)] = p
    for p, (x, y) in enumerate(position):
        for dx in (-1, 0, 1):
            for dy in (-1, 0, 1):
                q = head[(int(x) + dx) % cells, (int(y) + dy) % cells]
                while q >= 0:
                    apart = position[p] - position[q]
                    square = apart @ apart
                    if 0 < square < 1:
                        force[p] += apart * (1 - math.sqrt(square))
                    q = following[q]
    return force


def escape_time(c, limit):
    z = 0j
    for n in range(limit):
        z = z * z + c
        if z.real * z.real + z.imag * z.imag > 4:
            return n
    return limit


def mandelbrot(size=200, limit=200):
    image = np.zeros((size, size), dtype=np.int32)
    for i, y in enumerate(np.linspace(-1.2, 1.2, size)):
        for j, x in enumerate(np.linspace(-2, 0.6, size)):
            image[i, j] = escape_time(complex(x, y), limit)
    return image


def epidemic(people=100_000, infection=1.8, recovery=1.0):
    rng = np.random.default_rng(3)
    susceptible, infected, now, events = people - 50, 50, 0.0, 0
    history = np.zeros((2 * people, 2))
    while infected:
        catching, healing = infection * susceptible * infected / people, recovery * infected
        now += rng.exponential(1 / (catching + healing))
        if rng.uniform(0, catching + healing) < catching:
            susceptible, infected = susceptible - 1, infected + 1
        else:
            infected -= 1
        history[events] = now, infected
        events += 1
    return history[:events]


def viterbi(length=5000, states=12):
    rng = np.random.default_rng(4)
    moves, signs = np.log(rng.random((states, states))), np.log(rng.random((states, 5)))
    seen = rng.integers(0, 5, length)
    best, back = np.zeros((length, states)), np.zeros((length, states), dtype=int)
    for t in range(1, length):
        for s in range(states):
            candidates = best[t - 1] + moves[:, s]
            back[t, s] = np.argmax(candidates)
            best[t, s] = candidates.max() + signs[s, seen[t]]
    return best + back


def root_of(parent, node):
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def percolation(size=400, chance=0.59):
    is_open = np.random.default_rng(5).random((size, size)) < chance
    parent = np.arange(size * size)
    for i in range(size):
        for j in range(size):
            if is_open[i, j] and i and is_open[i - 1, j]:
                parent[root_of(parent, i * size + j)] = root_of(parent, (i - 1) * size + j)
            if is_open[i, j] and j and is_open[i, j - 1]:
                parent[root_of(parent, i * size + j)] = root_of(parent, i * size + j - 1)
    return parent


def adaptive_filter(length=60_000, taps=16, rate=0.01):
    signal = np.random.default_rng(6).standard_normal(length)
    wanted = np.convolve(signal, np.hanning(taps))
    weights, errors = np.zeros(taps), np.zeros(length)
    for n in range(taps, length):
        window = signal[n - taps : n]
        errors[n] = wanted[n - 1] - np.dot(weights, window)
        weights += rate * errors[n] * window / (1e-6 + np.sum(window**2))
    return errors


PROGRAMS = [ising, alignment, runge_kutta, implicit_heat, cell_list]
PROGRAMS += [mandelbrot, epidemic, viterbi, percolation, adaptive_filter]


def main(names):
    print(f"{'ms':16}{'NumPy':>9}{'first run':>11}{'warm':>9}{'speed-up':>10}")
    gains = []
    for program in [program for program in PROGRAMS if not names or program.__name__ in names]:
        compiled = numweld.compile_loops(program)
        first, *warm = timing.seconds(compiled, 8)
        plain = min(timing.seconds(program, 3))
        assert np.asarray(compiled()).tobytes() == program().tobytes(), program.__name__
        gains.append(plain / min(warm))
        print(f"{program.__name__:16}{plain * 1e3:9.1f}{first * 1e3:11.1f}{min(warm) * 1e3:9.2f}{gains[-1]:9.0f}×")
    print(f"geometric mean {math.prod(gains) ** (1 / len(gains)):.0f}×, least {min(gains):.0f}×")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["NUMWELD_CACHE_DIR"]:
        main(sys.argv[1:])
