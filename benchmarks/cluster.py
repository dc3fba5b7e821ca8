"""Time `pack` and `unpack` on ResNet-50's 161 parameter arrays, beside a loop of CuPy's (or NumPy's) copies.

Under `mpiexec`, or with --allreduce, it times `Communicator.allreduce` on them too.
"""

import argparse
import math
import os

import numpy
import timing

import numweld as np
from numweld import cluster
from numweld.thresholds import SMALL


def resnet50_shapes():
    shapes, inputs = [(64, 3, 7, 7), (64,), (64,)], 64
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            layers = [(width, inputs, 1, 1), (width, width, 3, 3), (4 * width, width, 1, 1)]
            for shape in layers + [(4 * width, inputs, 1, 1)] * (block == 0):
                shapes += [shape, shape[:1], shape[:1]]
            inputs = 4 * width
    return [*shapes, (1000, 2048), (1000,)]


def milliseconds(work, wait, repeats):
    return 1000 * timing.median(work, repeats, warm_up=2, wait=lambda values: wait())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--allreduce", action="store_true")
    launched = "PMI_SIZE" in os.environ or "OMPI_COMM_WORLD_SIZE" in os.environ
    world = cluster.Communicator() if parser.parse_args().allreduce or launched else None
    say = print if world is None or world.rank == 0 else lambda *_: None

    device = np.Device()
    library = __import__("cupy") if device.kind == "cuda" else numpy
    wait = library.cuda.Stream.null.synchronize if device.kind == "cuda" else lambda: None
    repeats = 50 if device.kind == "cuda" else 5
    random = numpy.random.default_rng(0)
    hosts = [random.standard_normal(shape, "float32") for shape in resnet50_shapes()]
    ours, theirs = [np.array(host) for host in hosts], [library.array(host) for host in hosts]
    size = sum(host.size for host in hosts)
    say(f"{len(hosts)} float32 arrays, {size:,} elements, as float16 on {device.properties['name']}")

    # The loop gets its best case: the buffer and its views are made beforehand.
    flat, places = library.empty(size, "float16"), numpy.cumsum([0] + [host.size for host in hosts]).tolist()
    pairs = [(x, flat[at : at + x.size].reshape(x.shape)) for x, at in zip(theirs, places, strict=False)]

    def loop():
        for x, piece in pairs:
            library.copyto(piece, x)
        for x, piece in pairs:
            library.copyto(x, piece)

    def packed():
        cluster.unpack(cluster.pack(ours, "float16"), ours)

    slow, quick = milliseconds(loop, wait, repeats), milliseconds(packed, wait, repeats)
    for x, y, host in zip(ours, theirs, hosts, strict=True):
        assert (np.to_numpy(x) == host.astype("float16")).all() and math.isclose(float(y.max()), float(x.max()))
    with np.profile() as seen:
        packed()
    buffer = cluster.pack(ours, "float16")
    say(f"loop of {library.__name__} copies  {slow:8.3f} ms")
    say(f"pack and unpack       {quick:8.3f} ms  {slow / quick:.1f}x, in {seen.kernels} kernels")
    say(f"  pack alone          {milliseconds(lambda: cluster.pack(ours, 'float16'), wait, repeats):8.3f} ms")
    say(f"  unpack alone        {milliseconds(lambda: cluster.unpack(buffer, ours), wait, repeats):8.3f} ms")
    if device.kind == "cuda":
        mixed = [x if x.size >= SMALL else host for x, host in zip(ours, hosts, strict=True)]
        taken = milliseconds(lambda: cluster.unpack(cluster.pack(mixed, "float16"), mixed), wait, repeats)
        say(f"small ones on host    {taken:8.3f} ms  {slow / taken:.1f}x, as NUMWELD_DEVICE=auto leaves them")
    for dtype in ("float32", "float16") if world else ():
        taken = milliseconds(lambda dtype=dtype: world.allreduce(ours, dtype=dtype), wait, repeats)
        say(f"allreduce as {dtype}  {taken:8.3f} ms  {world.size} ranks over {world.transport}")


if __name__ == "__main__":
    main()
