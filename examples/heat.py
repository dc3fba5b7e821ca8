"""Heat spreads over a metal plate from three hot spots, and the result is saved as a picture.

numweld run --compare examples/heat.py
"""

import argparse
import struct
import sys
import time
import zlib

import numpy as np

SPOTS = [(0.4, 0.4, 0.05, 100.0), (0.54, 0.45, 0.04, 80.0), (0.47, 0.6, 0.08, 60.0)]  # x, y, radius, degrees
PALETTE = [(0, 0, 4), (87, 16, 110), (188, 55, 84), (249, 142, 9), (252, 255, 164)]  # from cold to hot


def heated_plate(size):
    y, x = np.linspace(0, 1, size)[:, None], np.linspace(0, 1, size)[None, :]
    plate = np.zeros((size, size))
    for centre_x, centre_y, radius, degrees in SPOTS:
        plate[(x - centre_x) ** 2 + (y - centre_y) ** 2 < radius**2] = degrees
    return plate


def diffuse(u, steps):
    """Explicit Euler steps, just inside the limit of stability. The edges stay at 0 degrees."""
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.24 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])


def save_png(path, values):
    """An 8-bit picture with a palette. Each row starts with a zero byte, which means that it is not filtered."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    shades = np.linspace(0, len(PALETTE) - 1, 256)
    colours = [np.interp(shades, range(len(PALETTE)), channel) for channel in zip(*PALETTE, strict=True)]
    rows = np.pad((255 * values / values.max()).astype(np.uint8), ((0, 0), (1, 0)))
    with open(path, "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        file.write(chunk(b"IHDR", struct.pack(">2I5B", values.shape[1], values.shape[0], 8, 3, 0, 0, 0)))
        file.write(chunk(b"PLTE", np.stack(colours, axis=1).astype(np.uint8).tobytes()))
        file.write(chunk(b"IDAT", zlib.compress(rows.tobytes())))
        file.write(chunk(b"IEND", b""))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=1024, help="points along each side, 16 or more")
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--out", default="heat.png")
    args = parser.parse_args()
    if args.size < 16:
        parser.error("--size must be 16 or more")

    start = time.perf_counter()
    plate = heated_plate(args.size)
    diffuse(plate, args.steps)
    print(f"hottest point: {plate.max():.6f} degrees")
    print(f"mean: {plate.mean():.6f} degrees")
    print(f"above 40 degrees: {(plate > 40).sum()} points")
    print(f"{args.steps} steps took {time.perf_counter() - start:.2f} s", file=sys.stderr)
    save_png(args.out, plate)
    print(f"saved {args.out}", file=sys.stderr)


if __name__ == "__main__":
    main()
