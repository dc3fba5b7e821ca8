"""Supervised work: a process with a lease and deadlines, and a report that names the place when it hangs."""

from numweld.errors import TaskError
from numweld.tasks.failures import Report, TaskCrash, TaskTimeout
from numweld.tasks.worker import Worker

__all__ = ["Report", "TaskCrash", "TaskError", "TaskTimeout", "Worker"]
