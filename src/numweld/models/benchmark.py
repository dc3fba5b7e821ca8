"""Times a model's runs after a warm-up, and sums them up as percentiles and throughput."""

import itertools
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy

from numweld.models.description import Arrays
from numweld.models.model import Model

_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}


@dataclass(frozen=True)
class Benchmark:
    seconds: list[float]  # of each run after the warm-up
    warmup: int
    batch: int | None  # the first axis of the first input, if that has two or more

    @property
    def latency(self) -> dict[str, float]:
        """In seconds. Percentiles are nearest-rank, so each is the time of a real run."""
        values = numpy.percentile(self.seconds, list(_PERCENTILES.values()), method="inverted_cdf")
        return dict(zip(_PERCENTILES, values.tolist(), strict=True)) | {"mean": 1 / self.runs_per_second}

    @property
    def runs_per_second(self) -> float:
        return len(self.seconds) / sum(self.seconds)

    @property
    def items_per_second(self) -> float | None:
        return None if self.batch is None else self.batch * self.runs_per_second

    def __str__(self) -> str:
        latency = "  ".join(f"{name} {seconds * 1000:.3f}" for name, seconds in self.latency.items())
        items = f", {self.items_per_second:,.1f} items/s at batch {self.batch}" if self.batch else ""
        return (
            f"runs        {len(self.seconds)}, after {self.warmup} to warm up\n"
            f"latency ms  {latency}\n"
            f"throughput  {self.runs_per_second:,.1f} runs/s{items}"
        )


def measure(
    model: Model, inputs: Arrays, runs: int, warmup: int, timeout: float | None, after_each: Callable[[], object]
) -> Benchmark:
    """`timeout` limits each run. The runs are timed where the model is, so transfers to a worker do not count."""
    seconds = []
    with closing(model._open_runner().timed_runs(inputs, timeout)) as times:
        for time in itertools.islice(times, warmup + runs):
            seconds.append(time)
            after_each()
    shape: tuple[int, ...] = getattr(next(iter(inputs.values()), None), "shape", ())
    return Benchmark(seconds[warmup:], warmup, shape[0] if len(shape) > 1 else None)
