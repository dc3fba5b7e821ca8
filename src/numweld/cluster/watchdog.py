"""End the job, naming the rank at fault, when one raises, dies, or keeps the others waiting too long."""

import os
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from numweld.cluster.monitors import DeathNotifier

_QUESTION, _ANSWER = 1, 2
_POLL_SECONDS = 0.1
_TIME_TO_ANSWER = 2.0
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class RankStatus(NamedTuple):
    steps: int  # waits that the rank has begun
    is_waiting: bool
    place: str


class Watchdog:
    """A thread on each rank. When its own rank has waited too long, it asks the others' threads where they are."""

    def __init__(self, mpi: Any, world: Any, timeout: float) -> None:
        self._mpi, self._world, self._control, self._timeout = mpi, world, world.Dup(), timeout
        self._steps = 0
        self._wait: tuple[str, float] | None = None  # for what, and since when
        self._user = threading.get_ident()
        self._process = os.getpid()
        self._stopping = threading.Event()
        self._who = f"rank {world.rank} (pid {os.getpid()} on {socket.gethostname()})"
        self._notifier = DeathNotifier(f"numweld: {self._who} died, so the job ends.")
        self._earlier_hook, sys.excepthook = sys.excepthook, self._on_exception
        self._thread = threading.Thread(target=self._monitor, name="numweld-watch", daemon=True)
        self._thread.start()

    @contextmanager
    def waiting(self, what: str, unlimited: bool = False) -> Iterator[None]:
        """Mark a collective wait. All ranks make the same sequence of these, so the counts show who is behind."""
        self._steps += 1
        self._user = threading.get_ident()
        self._wait = what, float("inf") if unlimited else time.monotonic()
        try:
            yield
        finally:
            self._wait = None

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._notifier.dismiss()
        self._control.Free()
        if sys.excepthook == self._on_exception:
            sys.excepthook = self._earlier_hook

    def abort(self, message: str) -> None:
        with suppress(OSError, ValueError, RuntimeError):
            sys.stdout.flush()
        os.write(2, f"numweld: {message}\n".encode(errors="replace"))
        self._notifier.dismiss()
        time.sleep(_POLL_SECONDS)  # some launchers drop output that they have not passed on yet
        self._mpi.COMM_WORLD.Abort(1)

    def _on_exception(self, kind: Any, error: BaseException, trace: Any) -> None:
        try:
            self._earlier_hook(kind, error, trace)
            sys.stderr.flush()
        finally:
            if not self._stopping.is_set() and os.getpid() == self._process:
                self.abort(f"{self._who} raised {kind.__name__}, so the job ends.")

    def _monitor(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            self._answer()
            wait = self._wait
            if wait is not None and time.monotonic() - wait[1] > self._timeout:
                answers = self._poll_ranks()
                if self._wait is wait:
                    self.abort(self._stall_report(wait[0], answers))

    def _answer(self) -> None:
        while (question := self._control.improbe(tag=_QUESTION)) is not None:
            frame = sys._current_frames().get(self._user)
            lines = [each for each in traceback.extract_stack(frame) if not each.filename.startswith(_PACKAGE)]
            place = f"{lines[-1].filename}:{lines[-1].lineno}" if frame and lines else "no line of Python"
            answer = RankStatus(self._steps, self._wait is not None, place)
            self._control.send((self._world.rank, answer), question.recv(), _ANSWER)

    def _poll_ranks(self) -> dict[int, RankStatus | None]:
        rank = self._world.rank
        answers: dict[int, RankStatus | None] = {other: None for other in range(self._world.size) if other != rank}
        while (stale := self._control.improbe(tag=_ANSWER)) is not None:
            stale.recv()
        questions = [self._control.isend(rank, other, _QUESTION) for other in answers]
        deadline = time.monotonic() + _TIME_TO_ANSWER
        while None in answers.values() and time.monotonic() < deadline:
            self._mpi.Request.Testall(questions)
            self._answer()
            while (message := self._control.improbe(tag=_ANSWER)) is not None:
                answers.update([message.recv()])
            time.sleep(0.01)
        return answers

    def _stall_report(self, what: str, answers: dict[int, RankStatus | None]) -> str:
        faults = [
            f"  rank {rank} does not answer: it is stopped, dead or cut off, or one long call holds its GIL"
            if answer is None
            else f"  rank {rank} has stalled at {answer.place}"
            for rank, answer in answers.items()
            if answer is None or (answer.steps < self._steps and not answer.is_waiting)
        ]
        faults = faults or ["  every rank has got there, so the transfer itself is stuck or slow"]
        head = f"the job ends, after waiting {self._timeout:g} s in {what}. Communicator(timeout=...) allows longer."
        return "\n".join([head, *faults])
