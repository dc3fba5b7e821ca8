"""Convolutional sparse coding: write a noisy image as a few copies of small filters, which leaves the noise out.

It minimises  |sum_k d_k * x_k - s|^2 / 2 + weight * sum_k |x_k|  over the maps x_k by ADMM. In the frequency domain
each round's linear system is a multiple of the identity plus a matrix of rank one, so it has a closed form.

numweld run --compare examples/sparse_coding.py
"""

import argparse
import sys
import time

import numpy as np


def scene(size):
    """Overlapping discs, and a patch of stripes."""
    y, x = np.mgrid[:size, :size] / size
    image = np.where((x > 0.6) & (y > 0.6), 0.5 + 0.3 * np.sin(0.4 * size * (x + y)), 0.2 + 0.3 * x)
    for centre_x, centre_y, radius, shade in [(0.3, 0.3, 0.2, 0.9), (0.45, 0.5, 0.15, 0.1), (0.75, 0.25, 0.1, 0.7)]:
        image[np.hypot(x - centre_x, y - centre_y) < radius] = shade
    return image


def cosine_filters(side=8, frequencies=4):
    """The lowest two-dimensional cosines, each of length 1."""
    waves = np.cos(np.pi * np.arange(frequencies)[:, None] * (np.arange(side) + 0.5) / side)
    filters = (waves[:, None, :, None] * waves[None, :, None, :]).reshape(-1, side, side)
    return filters / np.sqrt((filters**2).sum(axis=(1, 2), keepdims=True))


def encode(image, spectra, rounds, weight=0.15, rho=4.0):
    correlations = np.conj(spectra) * np.fft.rfft2(image)
    gain = 1 / (rho + (np.abs(spectra) ** 2).sum(axis=0))
    maps = np.zeros((len(spectra), *image.shape), image.dtype)
    dual = np.zeros_like(maps)
    for _ in range(rounds):
        b = correlations + rho * np.fft.rfft2(maps - dual)
        fitted = np.fft.irfft2((b - np.conj(spectra) * (gain * (spectra * b).sum(axis=0))) / rho, image.shape)
        relaxed = 1.8 * fitted - 0.8 * maps + dual
        maps = np.sign(relaxed) * np.maximum(np.abs(relaxed) - weight / rho, 0)
        dual = relaxed - maps
    return maps


def psnr(image, truth):
    return -10 * np.log10(np.mean((image - truth) ** 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=512, help="pixels along each side, 8 or more")
    parser.add_argument("--rounds", type=int, default=60)
    args = parser.parse_args()
    if args.size < 8:
        parser.error("--size must be 8 or more")
    truth = scene(args.size)
    noisy = (truth + np.random.default_rng(0).normal(0, 0.08, truth.shape)).astype(np.float32)

    start = time.perf_counter()
    spectra = np.fft.rfft2(cosine_filters().astype(np.float32), truth.shape)
    maps = encode(noisy - noisy.mean(), spectra, args.rounds)
    restored = np.fft.irfft2((spectra * np.fft.rfft2(maps)).sum(axis=0), truth.shape) + noisy.mean()
    print(f"coefficients in use: {100 * (maps != 0).mean():.3f}%")
    print(f"noisy image: {psnr(noisy, truth):.3f} dB")
    print(f"restored image: {psnr(restored, truth):.3f} dB")
    print(f"{args.rounds} rounds took {time.perf_counter() - start:.2f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
