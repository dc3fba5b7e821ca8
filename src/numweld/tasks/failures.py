"""The public `Report`, and the two errors that carry one."""

from typing import Any

from numweld.errors import TaskError
from numweld.tasks import wording
from numweld.tasks.report import Facts


class Report(Facts):
    """What a watchdog saw. Print it, read its fields, or `save` it for `numweld explain`."""

    def summary(self) -> str:
        """Just the opening sentences."""
        return "\n".join(wording.sentences(self))

    def __str__(self) -> str:
        return "\n".join([self.summary(), "", *wording.details(self)])


class _Reported(TaskError):
    def __init__(self, report: Report) -> None:
        super().__init__(str(report))
        self.report = report

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.report,)


class TaskTimeout(_Reported, TimeoutError):
    """A call passed its deadline, and its process was ended. `report` says where it was."""


class TaskCrash(_Reported):
    """The process died during a call. `report` says how and where."""
