"""The time that a process may spend on compiling loops which have not paid for it yet."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from numweld import thresholds

_SHARE = 0.15  # of the process's time, on top of the first allowance
_STAKE = 8  # times what a loop has cost so far: the most that is bet on its running again


class Budget:
    def __init__(self) -> None:
        self._started = perf_counter()
        self._spent = self._refunded = 0.0

    def clock(self) -> float:
        """The program's own time, without that of compiling."""
        return perf_counter() - self._started - self._spent

    def allowed(self, seconds: float, foreseen: float) -> float:
        """For a loop that has taken Python `seconds`, and will take it `foreseen` more before this run ends."""
        left = thresholds.COMPILE_ALLOWANCE + _SHARE * self.clock() + self._refunded - self._spent
        return foreseen + max(min(left, _STAKE * (seconds + foreseen)), _SHARE * seconds)

    def refund(self, seconds: float) -> None:
        """Compiling has saved this much."""
        self._refunded += seconds

    @contextmanager
    def charged(self) -> Iterator[None]:
        start = perf_counter()
        try:
            yield
        finally:
            self._spent += perf_counter() - start


budget = Budget()
