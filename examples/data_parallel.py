"""Train a small classifier on several ranks, each taking a slice of every batch.

    python examples/data_parallel.py
    mpiexec -n 2 python examples/data_parallel.py

The mean of the slices' gradients is the whole batch's, so both commands learn the same weights.
"""

import argparse

import numweld as np
from numweld import cluster

CLASSES = 3


def spirals(random, count):
    labels, radius = random.integers(CLASSES, size=count), random.uniform(0.1, 1, count)
    angle = 2 * np.pi * labels / CLASSES + 4 * radius + random.normal(0, 0.15, count)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1), np.eye(CLASSES)[labels]


def predict(weights, points):
    w1, b1, w2, b2 = weights
    hidden = np.tanh(points @ w1 + b1)
    scores = hidden @ w2 + b2
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return hidden, odds / odds.sum(axis=1, keepdims=True)


def gradients(weights, points, targets):
    hidden, chances = predict(weights, points)
    outer = (chances - targets) / len(points)
    inner = (outer @ weights[2].T) * (1 - hidden * hidden)
    return [points.T @ inner, inner.sum(axis=0), hidden.T @ outer, outer.sum(axis=0)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--batch", type=int, default=1536)
    parser.add_argument("--hidden", type=int, default=128)
    parser.add_argument("--float16", action="store_true", help="send gradients as float16")
    parser.add_argument("--save", metavar="FILE.npz", help="where to keep the weights")
    options = parser.parse_args()

    world = cluster.Communicator()
    if options.batch < 1 or options.batch % world.size:
        parser.error(f"--batch must be a positive multiple of the {world.size} ranks")
    own, wide = np.random.default_rng(world.rank), options.hidden
    weights = [own.normal(0, 2, (2, wide)), own.normal(0, 1, wide), np.zeros((wide, CLASSES)), np.zeros(CLASSES)]
    world.broadcast(weights)
    speeds = [np.zeros_like(weight) for weight in weights]

    data, mine = np.random.default_rng(1000), slice(world.rank, None, world.size)
    for _ in range(options.steps):
        points, targets = spirals(data, options.batch)
        slopes = gradients(weights, points[mine], targets[mine])
        world.allreduce(slopes, dtype="float16" if options.float16 else None)
        for weight, speed, slope in zip(weights, speeds, slopes, strict=True):
            speed[...] = 0.9 * speed - 0.1 * slope
            weight += speed

    if world.rank == 0:
        points, targets = spirals(data, 5000)
        right = (predict(weights, points)[1].argmax(axis=1) == targets.argmax(axis=1)).mean()
        print(f"{world.size} rank(s) over {world.transport}: {right:.1%} of new points classified correctly")
        if options.save:
            np.savez(options.save, *weights)


if __name__ == "__main__":
    main()
