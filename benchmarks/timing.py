"""The stopwatch that the benchmarks share."""

import statistics
import time


def timed(run, *given, wait=lambda values: None):
    """The result of `run(*given)`, and the seconds until `wait(result)` returns."""
    start = time.perf_counter()
    wait(result := run(*given))
    return result, time.perf_counter() - start


def seconds(run, repeats, *, warm_up=0, before=tuple, wait=lambda values: None):
    """The time of each `run(*before())`. Making its arguments and freeing are left out."""
    times = []
    for _ in range(warm_up + repeats):
        wait(given := before())
        times.append(timed(run, *given, wait=wait)[1])
        del given
    return times[warm_up:]


def median(run, repeats, *, warm_up=1, **options):
    return statistics.median(seconds(run, repeats, warm_up=warm_up, **options))
