"""The stopwatch that the benchmarks share."""

import statistics
import time


def seconds(run, repeats, *, warm_up=0, before=tuple, wait=lambda values: None):
    """The time of each `run(*before())` until `wait(result)` returns. Making its arguments and freeing are left out."""
    times = []
    for _ in range(warm_up + repeats):
        wait(given := before())
        start = time.perf_counter()
        wait(result := run(*given))
        times.append(time.perf_counter() - start)
        del given, result
    return times[warm_up:]


def median(run, repeats, *, warm_up=1, **options):
    return statistics.median(seconds(run, repeats, warm_up=warm_up, **options))
